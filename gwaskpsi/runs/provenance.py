"""What identifies a run, as run.json records it, and how two runs differ."""

import hashlib
import json
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from gwaskpsi.errors import RunError
from gwaskpsi.results.folder import FORMAT_VERSION
from gwaskpsi.settings import Sources, flag, spell
from gwaskpsi.study import Study, Trait

PACKAGES = (
    "gwaskpsi",
    "numpy",
    "scipy",
    "pandas",
    "numba",
    "statsmodels",
    "scikit-learn",
    "pysnptools",
    "joblib",
)
# These files are compared by what was read from them, so that a new column leaves old traits valid.
COMPARED_AS_READ = ("pheno", "covar", "kinship", "keep", "remove")
CONTENT_NAMES = {
    "samples": "the trait's samples (--pheno, --covar, --keep, --remove)",
    "trait": "the trait's values (--pheno)",
    "covariates": "the covariates (--covar, --condition)",
    "kinship": "the kinship (--kinship)",
    "parts": "the traits that are tested together (--trait, --pheno, --covar)",
}


def new_record(sources: Sources, study: Study, trait: Trait) -> dict[str, Any]:
    """Make run.json as it stands before any gene is tested.

    Parameters
    ----------
    sources : Sources
    study : Study
    trait : Trait

    Returns
    -------
    dict
    """
    given = {name: value for name, value in vars(sources).items() if value is not None and name != "trait"}
    return {
        "format_version": FORMAT_VERSION,
        "trait": trait.name,
        "finished": False,
        "versions": _versions(),
        "settings": study.settings.to_json() | {"joint": bool(trait.parts)},  # --joint changes no other trait
        "inputs": {name: _describe(value, Path) for name, value in given.items()},
        "input_paths": {name: _describe(value, os.path.abspath) for name, value in given.items()},
        "checksums": study.checksums,
        "content": _content(trait),
        "counts": study.counts | {"traits": {trait.name: study.counts["traits"][trait.name]}},
        "notes": study.notes,
        "n_samples": len(trait.samples),
    } | ({"sources": _digest_single_traits(study)} if trait.parts else {})


def record_of_all(records: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Make one record for a run that tests many traits into one table.

    Parameters
    ----------
    records : dict
        Each trait's, from `new_record`.

    Returns
    -------
    dict
    """
    first, contents = next(iter(records.values())), [record["content"] for record in records.values()]
    content = {name: _digest(np.array([str(each[name]) for each in contents])) for name in first["content"]}
    return first | {"trait": _digest(np.array(list(records))), "content": content}


def _digest_single_traits(study: Study) -> dict[str, Any]:
    """Return the content of each trait that a joint test is made from. A trial counts as one."""
    return {name: _content(trait) for name, trait in study.traits.items() if not trait.parts}


def _content(trait: Trait) -> dict[str, Any]:
    kinship = trait.kinship
    return {
        "samples": _digest(trait.samples.astype(np.int64)),
        "trait": _digest(trait.y if trait.weights is None else np.c_[trait.y, trait.weights]),
        "covariates": _digest(trait.covariates),
        "kinship": None if kinship is None else _digest(kinship),
        **({"parts": {part.name: _content(part) for part in trait.parts}} if trait.parts else {}),
    }


def _identity(record: dict[str, Any]) -> dict[str, Any]:
    """All that the results depend on, under the names that a refusal uses."""
    return {
        "the trait's name": record["trait"],
        "the version of gwaskpsi": record["versions"]["gwaskpsi"],
        "the folder's format": record["format_version"],
        **{flag(name): value for name, value in record["settings"].items()},
        **_contents(record),
    }


def _contents(record: dict[str, Any]) -> dict[str, Any]:
    files = {name: value for name, value in record["checksums"].items() if name not in COMPARED_AS_READ}
    named = {f"the content of {flag(name)}": value for name, value in files.items()}
    return named | {CONTENT_NAMES[name]: value for name, value in record["content"].items()}


def changed_inputs(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Name the inputs whose content differs between two runs.

    Parameters
    ----------
    stored, wanted : dict
        Their run.json.

    Returns
    -------
    list of str
    """
    return [name for name, value in _contents(stored).items() if _contents(wanted).get(name) != value]


def invalidates_joint(record: dict[str, Any], joint_record: dict[str, Any]) -> bool:
    """Return whether the joint test of `joint_record` took the trait of `record` from other data."""
    if "parts" not in joint_record.get("content", {}):
        return False
    name, sources = record["trait"], joint_record.get("sources")
    if sources is None:  # format 2 lists only the parts, which for a trial are its environments
        sources = joint_record["content"]["parts"]
        if joint_record["settings"]["environment"] and any(part.startswith(f"{name}_") for part in sources):
            return any(
                record["checksums"].get(key) != value for key, value in joint_record["checksums"].items()
            )
    files = record["checksums"].keys() & joint_record["checksums"].keys() - {*COMPARED_AS_READ, "gene_list"}
    changed = any(record["checksums"][key] != joint_record["checksums"][key] for key in files)
    return name in sources and (changed or sources[name] != record["content"])


def fingerprint(record: dict[str, Any]) -> str:
    """Name a run by all that its results depend on.

    Parameters
    ----------
    record : dict
        Its run.json.

    Returns
    -------
    str
        Twelve hexadecimal digits.
    """
    return hashlib.sha256(json.dumps(_identity(record), sort_keys=True).encode()).hexdigest()[:12]


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Say how two runs differ.

    Parameters
    ----------
    stored, wanted : dict
        Their run.json.

    Returns
    -------
    list of str
        Empty if they would give the same results.
    """
    if stored["format_version"] != wanted["format_version"]:
        return ["the version of gwaskpsi"]
    old, new = _identity(stored), _identity(wanted)
    return [
        f"{name} was {spell(old.get(name))} and is now {spell(new.get(name))}"
        if name.startswith("--")
        else name
        for name in old | new
        if old.get(name) != new.get(name)
    ]


class Stamps:
    """Notices that a file which is read bit by bit, as genotypes are, has been written to.

    Parameters
    ----------
    files : iterable of Path
    """

    def __init__(self, files: Iterable[Path]) -> None:
        self._stamps = {file: _stamp(file) for file in files}

    def check(self) -> None:
        """Raise a RunError if any of the files has changed."""
        for file, stamp in self._stamps.items():
            if _stamp(file) != stamp:
                raise RunError(
                    f"{file} changed while it was being scanned. Nothing that was read since is stored. "
                    "Restore it and run the same command to resume, or add --overwrite to scan the new file."
                )

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report a changed file in place of whatever error it causes.

        Yields
        ------
        None
        """
        try:
            yield
        except Exception:
            self.check()
            raise


def _stamp(file: Path) -> tuple[int, ...]:
    """A copy can keep the time of modification, but not the time of the last change."""
    try:
        status = file.stat()
    except FileNotFoundError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES} | {"python": platform.python_version()}


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).ravel().data).hexdigest()[:16]


def _describe(source: Any, spelling: Callable[[Any], Any]) -> Any:
    """A path; for an object in memory, its type."""
    if isinstance(source, str | os.PathLike):
        return str(spelling(source))
    if isinstance(source, list | tuple):
        return [_describe(item, spelling) for item in source]
    return f"<{type(source).__name__}>"
