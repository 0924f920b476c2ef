"""Small facts that several parts of a report read off a result, and how they are spelt."""

import math
import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.association.methods import Method, method_table
from gwaskpsi.joint.methods import TABLE as JOINT_METHODS
from gwaskpsi.results.folder import TraitResult
from gwaskpsi.results.tables import FIRST_PASS
from gwaskpsi.settings import Settings

FEWEST_GENES = 5  # for a Q-Q plot or a τ to be worth drawing
H2_CAP = 0.99  # an estimate of h² from here up lies at the bound of the fit
_FIRST_PASS = Method(
    FIRST_PASS, "Other", "the first pass of --screen, whose p-value is valid but may be too large"
)


def methods(names: Iterable[str]) -> dict[str, Method]:
    """The rows of the table of methods with these names, grouped by family.

    A name that the table lacks, as in a folder from another release, gets a row of its own.

    Parameters
    ----------
    names : iterable of str

    Returns
    -------
    dict of Method
        By name.
    """
    names = list(names)
    sizes = tuple(int(size) for name in names if (size := name.rpartition("_")[2]).isdecimal())
    known = method_table(Settings(n_select=(sizes, sizes))) | JOINT_METHODS | {FIRST_PASS: _FIRST_PASS}
    rows = [known.get(name) or Method(name, "Other", f"the test {name}") for name in names]
    families = [method.family for method in (*known.values(), *rows)]
    return {method.name: method for method in sorted(rows, key=lambda method: families.index(method.family))}


def methods_run(result: TraitResult) -> list[str]:
    """The names of a result's methods that gave any gene a p-value.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    list of str
    """
    return [name for name in result.run["methods"] if result.genes[f"p_{name}"].count()]


def correction(run: dict[str, Any]) -> tuple[str, str]:
    """Say which correction for multiple testing a scan used.

    Parameters
    ----------
    run : dict
        The content of run.json.

    Returns
    -------
    column : str
        The column of genes.tsv that `--alpha` applies to.
    name : str
        What prose calls the correction.
    """
    return {
        "genome": ("p_genome", "scan-wide" if run["scope"] else "genome-wide"),
        "bonferroni": ("p_bonferroni", "Bonferroni"),
        "fdr": ("q", "false discovery rate"),
    }[run["settings"]["correction"]]


def scope_warning(run: dict[str, Any]) -> str:
    """A sentence saying that the scan is not genome-wide.

    Parameters
    ----------
    run : dict
        The content of run.json.

    Returns
    -------
    str
        Empty if it is genome-wide.
    """
    if not run["scope"]:
        return ""
    return (
        f"This scan is not genome-wide: it covers {run['scope']}, and its threshold corrects for that alone."
    )


def is_chosen(run: dict[str, Any]) -> bool:
    """Whether the scanned genes were picked by a list or a region.

    Parameters
    ----------
    run : dict
        The content of run.json.

    Returns
    -------
    bool
    """
    return "gene_list" in run["inputs"] or bool(run["settings"].get("region"))


def sample_size(run: dict[str, Any]) -> int | None:
    """The number of samples whose trait was measured.

    Parameters
    ----------
    run : dict
        The content of run.json.

    Returns
    -------
    int or None
        None if summary statistics do not say.
    """
    size = run["sumstats"]["n"] if run.get("sumstats") else run["n_samples"]
    return size and round(size)


def in_samples(run: dict[str, Any]) -> str:
    """A phrase such as ` in 300 samples`, with its leading space.

    Parameters
    ----------
    run : dict
        The content of run.json.

    Returns
    -------
    str
        Empty if their number is unknown.
    """
    return f" in {counted(size, 'sample')}" if (size := sample_size(run)) else ""


def inflation(run: dict[str, Any]) -> tuple[str, float] | None:
    """Choose the method whose λ_GC stands for the scan: the first that is fit to measure inflation.

    Parameters
    ----------
    run : dict
        The content of run.json.

    Returns
    -------
    (str, float) or None
        Its name and λ_GC; None if no such method has one.
    """
    known = {name: value for name, value in run["lambda_gc"].items() if value is not None}
    fit = [method for method in methods(known).values() if method.judges_inflation]
    # A test without selection comes first: its p-values have no Monte Carlo error.
    best = min(fit, key=lambda method: method.n_select is not None, default=None)
    return None if best is None else (best.name, known[best.name])


def is_h2_at_cap(run: dict[str, Any]) -> bool:
    """Return whether the estimate of h² lies at its upper bound, and so must not be quoted."""
    return (run.get("h2") or 0) >= H2_CAP


def format_h2(run: dict[str, Any]) -> str | None:
    """Return the estimate of h² as text, or None without a mixed model."""
    if run.get("h2") is None:
        return None
    return "at its upper bound" if is_h2_at_cap(run) else f"{run['h2']:.2f}"


def get_concordance(result: TraitResult) -> pd.DataFrame:
    """Return the rows of concordance.tsv that can be shown.

    In format 2, a screened scan's τ is over the genes that passed the screen, and none of it can.
    """
    is_biased = result.run.get("n_first_pass") and "n_sampled" not in result.run
    return result.concordance[:0] if is_biased else result.concordance


def count_tau_genes(result: TraitResult, group: str) -> int:
    """Return the largest number of genes behind any τ of a group of concordance.tsv."""
    return int(result.concordance["n_genes"][result.concordance["group"] == group].max())


def describe_tau_genes(result: TraitResult, group: str) -> str:
    """Say which genes a group's τ is over, such as `up to 61 small genes of a random sample of 150`."""
    genes = counted(count_tau_genes(result, group), "gene" if group == "all" else f"{group} gene")
    sample_size = result.run.get("n_sampled")
    return f"up to {genes}" + (f" of a random sample of {sample_size:,}" if sample_size else "")


def strip_directories(text: str, run: dict[str, Any]) -> str:
    """Reduce the paths of a scan's inputs in `text` to file names, for a page that may be mailed."""
    values = [*run["inputs"].values(), *run.get("input_paths", {}).values()]
    paths = [path for value in values for path in (value if isinstance(value, list) else [value])]
    directories = {
        os.path.dirname(spelling(path)) for path in map(str, paths) for spelling in (str, os.path.normpath)
    }
    for directory in sorted(filter(None, directories), key=len, reverse=True):
        text = re.sub(rf"(?<![\w./\\]){re.escape(directory)}[/\\]+", "", text)
    return text


def of_locus(table: pd.DataFrame, locus: int | None) -> pd.DataFrame:
    """A table's rows for one locus. In a folder of format 1 the table may be empty, without columns.

    Parameters
    ----------
    table : DataFrame
    locus : int or None
        Its number.

    Returns
    -------
    DataFrame
    """
    return table[table["locus"].isin([locus])] if len(table) else table


def tested(genes: pd.DataFrame) -> pd.DataFrame:
    """The rows of genes.tsv that have a p-value.

    Parameters
    ----------
    genes : DataFrame

    Returns
    -------
    DataFrame
    """
    return genes[genes["neg_log10_p"].notna()]


def gene_names(*tables: pd.DataFrame) -> pd.DataFrame:
    """The columns gene, name and description of these tables, with each gene once.

    Parameters
    ----------
    *tables : DataFrame

    Returns
    -------
    DataFrame
    """
    named = (table.reindex(columns=["gene", "name", "description"]).astype(object) for table in tables)
    return pd.concat(named).drop_duplicates("gene")


def gene_labels(*tables: pd.DataFrame) -> pd.Series:
    """What to call each gene of these tables: its symbol, or else its id. Indexed by id.

    Parameters
    ----------
    *tables : DataFrame

    Returns
    -------
    Series
    """
    genes = gene_names(*tables)
    return genes["name"].fillna(genes["gene"]).set_axis(genes["gene"])


def split(cell: object) -> list[str]:
    """The items of a cell that lists them with commas.

    Parameters
    ----------
    cell : object

    Returns
    -------
    list of str
        Empty if the cell is not text.
    """
    return cell.split(",") if isinstance(cell, str) else []


def listed(items: Iterable[object], last: str = "and") -> str:
    """Items as prose: `a, b and c`.

    Parameters
    ----------
    items : iterable of object
        At least one.
    last : str, optional
        The word before the final item.

    Returns
    -------
    str
    """
    *first, final = map(str, items)
    return f"{', '.join(first)} {last} {final}" if first else final


def scientific(neg_log10_p: float) -> tuple[str, int]:
    """Write a p-value in scientific notation. It may be far too small for a float.

    Parameters
    ----------
    neg_log10_p : float

    Returns
    -------
    mantissa : str
        To two digits.
    exponent : int
    """
    whole = math.floor(-neg_log10_p)
    mantissa, _, carry = f"{10 ** (-neg_log10_p - whole):.1e}".partition("e")
    return mantissa, whole + int(carry)


def p_text(neg_log10_p: float) -> str:
    """A p-value as 0.012 or 3.4e-567.

    Parameters
    ----------
    neg_log10_p : float

    Returns
    -------
    str
        `NA` for NaN.
    """
    if pd.isna(neg_log10_p):
        return "NA"
    return f"{10**-neg_log10_p:.2g}" if neg_log10_p < 3 else "{}e{}".format(*scientific(neg_log10_p))


def corrected(neg_log10_p: Any, tests: int) -> Any:
    """Apply Bonferroni's correction.

    Parameters
    ----------
    neg_log10_p : float or array_like
    tests : int
        How many were made.

    Returns
    -------
    float or array_like
        −log10 of the corrected p-value, at least 0.
    """
    return np.maximum(neg_log10_p - math.log10(max(tests, 1)), 0.0)


def snp_threshold(snps: pd.DataFrame, run: dict[str, Any]) -> float:
    """Bonferroni's threshold for the single SNPs that have a p-value.

    Parameters
    ----------
    snps : DataFrame
        With the column neg_log10_p of snps.tsv.
    run : dict
        The content of run.json.

    Returns
    -------
    float
    """
    return run["settings"]["alpha"] / max(snps["neg_log10_p"].count(), 1)


def counted(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun: `1 gene`, `2,000 genes`.

    Parameters
    ----------
    count : int
    noun : str
    plural : str, optional
        By default, the noun with an s.

    Returns
    -------
    str
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def figure(value: float) -> str:
    """A number to three digits, without an exponent unless it is tiny or huge.

    Parameters
    ----------
    value : float

    Returns
    -------
    str
    """
    return f"{float(f'{value:.3g}'):,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def probability_text(value: float) -> str:
    """A probability to two decimals, never rounded to certainty.

    Parameters
    ----------
    value : float

    Returns
    -------
    str
        `<0.01` or `>0.99` at the ends, and `NA` for NaN.
    """
    return (
        "NA"
        if pd.isna(value)
        else "<0.01"
        if value < 0.005
        else ">0.99"
        if value >= 0.995
        else f"{value:.2f}"
    )
