"""Turn the values of options, as text or as Python objects, into checked settings.

Each parser takes the value last, returns it in its stored form, and raises ValueError with the cure.
"""

import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any


def parse_bases(value: Any) -> int:
    """Read a distance such as 20kb, 1.5Mb, 500bp or 20000.

    Parameters
    ----------
    value : str or int

    Returns
    -------
    int
        In bases.
    """
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d)?|\.\d+) *(?:([km])b?|bp?)?", str(value).strip().lower())
    bases = Decimal(match[1]) * {None: 1, "k": 1000, "m": 10**6}[match[2]] if match else None
    if bases is None or bases % 1 or bases > 10**12:
        raise ValueError("give a distance such as 20kb, 1.5Mb or 20000")
    return int(bases)


def parse_region(text: str) -> tuple[str, int, int]:
    """Read a region such as ``3:2,200,000-2,300,000`` or ``3:2.2Mb-2.3Mb``.

    Parameters
    ----------
    text : str

    Returns
    -------
    tuple of (str, int, int)
        The chromosome, and the first and last base.
    """
    match = re.fullmatch(r"(.+):([^:]+?)(?:-|\u2013|\.\.)([^:]+)", text.strip())
    if not match:
        raise ValueError("give a region as CHR:START-END, such as 3:2200000-2300000")
    start, end = (parse_bases(side.replace(",", "")) for side in match.groups()[1:])
    if start > end:
        raise ValueError("its start is after its end")
    return match[1], start, end


def regions(value: Any) -> tuple[str, ...]:
    """Parse one region, or several.

    Parameters
    ----------
    value : str or iterable of str

    Returns
    -------
    tuple of str
        Each spelt as CHR:START-END.
    """
    texts = [value] if isinstance(value, str) else value
    return tuple("{}:{}-{}".format(*parse_region(str(text))) for text in texts)


def _items(value: Any, separator: str = ",") -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(separator) if item.strip()]
    return list(value) if isinstance(value, Iterable) else [value]


def names(value: Any) -> tuple[str, ...]:
    """Parse a list of names.

    Parameters
    ----------
    value : str or iterable
        Text is split at commas.

    Returns
    -------
    tuple of str
        Each name once, in the order given.
    """
    return tuple(dict.fromkeys(map(str, _items(value))))


def some_names(value: Any) -> tuple[str, ...]:
    """Parse a list of names, which may not be empty.

    Parameters
    ----------
    value : str or iterable
        Text is split at commas.

    Returns
    -------
    tuple of str
        Each name once, in the order given.
    """
    if not _items(value):
        raise ValueError("give one or more names, separated by commas")
    return names(value)


def methods(value: Any) -> tuple[str, ...] | None:
    """Parse the names of methods, without checking that they exist.

    Parameters
    ----------
    value : str or iterable
        Text is split at commas.

    Returns
    -------
    tuple of str or None
        In lower case; None for `all`.
    """
    names = tuple(name.lower() for name in some_names(value))
    return None if names == ("all",) else names


def whole(least: int, value: Any) -> int:
    """Parse a whole number.

    Parameters
    ----------
    least : int
        The smallest that is allowed.
    value : int or str

    Returns
    -------
    int
    """
    if not re.fullmatch(r"\d+", str(value)) or int(value) < least:
        raise ValueError(f"give a whole number from {least}")
    return int(value)


def number(allowed: Callable[[float], bool], wanted: str, value: Any) -> float:
    """Parse a finite number.

    Parameters
    ----------
    allowed : callable
        Tells whether a number is in range.
    wanted : str
        That range in words, to follow "give a number".
    value : float or str

    Returns
    -------
    float
    """
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    if not (math.isfinite(number) and allowed(number)):
        raise ValueError(f"give a number {wanted}")
    return number


def switch(value: Any) -> bool:
    """Check that a value is True or False.

    Parameters
    ----------
    value : bool

    Returns
    -------
    bool
    """
    if value not in (True, False):
        raise ValueError("give True or False")
    return bool(value)


def choice(choices: tuple[str, ...], value: Any) -> str:
    """Parse one of several words.

    Parameters
    ----------
    choices : tuple of str
    value : str
        In any letter case. A hyphen stands for an underscore.

    Returns
    -------
    str
        As `choices` spells it.
    """
    choice = str(value).lower().replace("-", "_")
    if choice not in choices:
        raise ValueError(f"choose from {', '.join(choices)}")
    return choice


def _by_size(items: list[Any]) -> tuple[Any, Any]:
    if len(items) not in (1, 2):
        raise ValueError("give one value for all genes, or one for small genes and one for large genes")
    return items[0], items[-1]


def n_select(value: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Parse the numbers of kernels to select.

    Parameters
    ----------
    value : str, int or sequence
        Such as ``1,2,4/1,3,6``. A single list serves all genes.

    Returns
    -------
    small, large : tuple of int
        Ascending, for small genes and for large genes.
    """
    groups = _items(value, "/")
    if not any(isinstance(group, Iterable) for group in groups):
        groups = [groups]
    sizes = [tuple(sorted({whole(1, size) for size in _items(group)})) for group in groups]
    if not all(sizes):
        raise ValueError("give sizes such as 1,2,4/1,3,6")
    return _by_size(sizes)


def clusters(value: Any) -> tuple[int, int]:
    """Parse the numbers of clusters.

    Parameters
    ----------
    value : str, int or sequence
        One number for all genes, or two, which text separates by a slash.

    Returns
    -------
    small, large : int
        For small genes and for large genes.
    """
    return _by_size([whole(1, count) for count in _items(value, "/")])


def n_pcs(value: Any) -> int | None:
    """Parse a number of principal components.

    Parameters
    ----------
    value : int or str

    Returns
    -------
    int or None
        None for `auto`.
    """
    return None if value == "auto" else whole(0, value)
