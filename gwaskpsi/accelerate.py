"""The one place that sets numba's options."""

from collections.abc import Callable
from typing import Any, cast

import numba


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and cache on disk. Sums may be reordered; NaN and infinity keep their meaning.

    Parameters
    ----------
    function : callable
        Written in the subset of Python that numba compiles.

    Returns
    -------
    callable
        It releases the GIL.
    """
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    }
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the install nor the user's cache folder can be written, as in a container
        return cast(Function, numba.njit(**options)(function))
