"""The libraries that only some genotype formats need."""

from importlib import import_module
from typing import Any

from gwaskpsi.errors import InputError


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional library, or say how to install it.

    Parameters
    ----------
    module : str
    extra : str
        The extra of gwaskpsi that brings it.
    purpose : str
        The format that needs it.

    Returns
    -------
    module
    """
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"Reading {purpose} needs the package {module}, which comes with the extra gwaskpsi[{extra}]. "
            f"Install it with: python -m pip install {module}"
        ) from None
