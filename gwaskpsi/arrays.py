"""The array types in signatures, and the check that turns a caller's values into one."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gwaskpsi.errors import InputError

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def as_floats(values: ArrayLike, name: str, *, finite: bool = True) -> Floats:
    """Convert a user's array to float64, or raise an InputError.

    Parameters
    ----------
    values : array_like
    name : str
        What messages call it.
    finite : bool, optional
        Whether to refuse NaN and infinity.

    Returns
    -------
    ndarray
        Not a copy if `values` is already such an array.
    """
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers ({error}). Code it as numbers.") from None
    if finite and len(bad := np.argwhere(~np.isfinite(np.atleast_1d(array)))):
        raise InputError(
            f"{name} is not finite: it has {len(bad)} missing or infinite values, the first at "
            f"{bad[0].tolist()}. Impute or drop them."
        )
    return array
