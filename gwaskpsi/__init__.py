"""Gene-level association tests with kernel selection and valid post-selection inference."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gwaskpsi.api import merge, scan  # noqa: F401
    from gwaskpsi.association.analyse import analyse_gene  # noqa: F401
    from gwaskpsi.enrichment.api import enrich  # noqa: F401
    from gwaskpsi.errors import InputError, RunError  # noqa: F401
    from gwaskpsi.follow_up import locus  # noqa: F401
    from gwaskpsi.psi.api import kernel_psi, selection_event  # noqa: F401
    from gwaskpsi.results.folder import read_run  # noqa: F401

# Imported on use, so that `gwaskpsi --help` does not wait for numpy.
_HOMES = {
    "InputError": "errors",
    "RunError": "errors",
    "analyse_gene": "association.analyse",
    "enrich": "enrichment.api",
    "kernel_psi": "psi.api",
    "locus": "follow_up",
    "merge": "api",
    "read_run": "results.folder",
    "scan": "api",
    "selection_event": "psi.api",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
