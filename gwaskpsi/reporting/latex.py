"""Tables as LaTeX that needs only the kernel and the longtable package."""

import re
from collections.abc import Sequence

import pandas as pd

# pandas' Styler escapes none of < > | [ -- or Greek, which are common in the names of genes.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
_SYMBOLS = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"[": "{[}", "*": "{*}"}  # after a row's end, these would be taken for its arguments
    | {chr(0x3B1 + index): f"$\\{name}$" for index, name in enumerate(_GREEK.split()) if name != "o"}
    | {"−": "$-$", "′": "$'$"}
)


class Maths(str):
    """A cell that is LaTeX mathematics already."""


def escape(text: object) -> str:
    """LaTeX that prints this text as it is.

    Parameters
    ----------
    text : object
        A `Maths` is set as mathematics, unescaped.

    Returns
    -------
    str
    """
    if isinstance(text, Maths):
        return f"${text}$"
    plain = re.sub(r"[\x00-\x20\x7f]+", " ", str(text))
    return re.sub(r"-(?=-)", "-{}", plain.translate(_SYMBOLS))


def latex_table(frame: pd.DataFrame, caption: str = "", *, columns: Sequence[str] | None = None) -> str:
    """Write a table as a longtable.

    Parameters
    ----------
    frame : DataFrame
        Floats get two decimals, and all else is escaped unless it is `Maths`.
    caption : str
    columns : sequence of str, optional
        LaTeX's specification of each column. By default numbers go right and text left.

    Returns
    -------
    str
    """
    if columns is None:
        columns = ["r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in frame.dtypes]
    header = " & ".join(map(escape, frame.columns))
    rows = [" & ".join(map(_cell, row)) + r" \\" for row in frame.itertuples(index=False)]
    head = [r"\hline", rf"{header} \\", r"\hline"]
    return "\n".join(
        [
            r"% Needs \usepackage{longtable}",
            r"\begingroup\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.25}",
            rf"\begin{{longtable}}{{{''.join(columns)}}}",
            *([rf"\caption{{{escape(caption)}}} \\"] if caption else []),
            *[*head, r"\endfirsthead", *head, r"\endhead", *rows, r"\hline"],
            r"\end{longtable}",
            "\\endgroup\n",
        ]
    )


def _cell(value: object) -> str:
    if pd.isna(value):
        return "--"
    return escape(Maths(f"{value:.2f}") if isinstance(value, float) else value)
