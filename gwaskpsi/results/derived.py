"""Files that are made from a scan's tables, such as its report. They are removed when those tables are."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock

from gwaskpsi.errors import RunError
from gwaskpsi.results.folder import RUN, read_record
from gwaskpsi.results.storage import LOCK, stage_files, write_text

MANIFEST = ".derived.json"
# The only files that a directory owns outside itself: `locus` for one environment of a joint scan.
SIBLING_PATTERN = "../*/locus_*/*"


@contextmanager
def publish_derived_files(
    owner: Path, record: Mapping[str, Any] | None = None, destination: Path | None = None
) -> Iterator[Path]:
    """Yield a temporary directory, whose files are registered and moved to `destination` at the end.

    Parameters
    ----------
    owner : Path
        The directory of the tables that the files are made from. It is also the default `destination`.
    record : dict, optional
        Its run.json when the tables were read. If they have been replaced since, RunError is raised.
    destination : Path, optional
    """
    with ExitStack() as stack:
        with FileLock(owner / LOCK):
            staging = stack.enter_context(stage_files(owner))
        yield staging
        sources = [file for file in staging.rglob("[!.]*") if file.is_file()]
        targets = [(destination or owner) / file.relative_to(staging) for file in sources]
        with FileLock(owner / LOCK):
            if record and not (
                (owner / RUN).exists() and read_record(owner).get("tables") == record["tables"]
            ):
                raise RunError(
                    f"A scan has replaced the tables in {owner} meanwhile. Run this command again."
                )
            register_derived(owner, targets)
            for source, target in zip(sources, targets, strict=True):
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)


def register_derived(owner: Path, files: Iterable[Path]) -> None:
    """Add files to the manifest of `owner`. Call it before they are written, with the lock held."""
    names = {*_read_manifest(owner), *(Path(os.path.relpath(file, owner)).as_posix() for file in files)}
    write_text(owner / MANIFEST, [json.dumps(sorted(names), indent=1)])


def remove_derived(owner: Path, patterns: Iterable[str] | None = None) -> None:
    """Remove the registered files, or those that match `patterns`, and the directories that this empties."""
    owner = owner.resolve()
    for name in map(PurePosixPath, _read_manifest(owner)):
        root, directory = (
            owner.parent if name.full_match(SIBLING_PATTERN) else owner,
            (owner / name).parent.resolve(),
        )
        if directory.is_relative_to(root) and (patterns is None or any(map(name.full_match, patterns))):
            (directory / name.name).unlink(missing_ok=True)
            with suppress(OSError):
                while directory != root:
                    directory.rmdir()
                    directory = directory.parent
    if patterns is None:
        (owner / MANIFEST).unlink(missing_ok=True)


def _read_manifest(owner: Path) -> list[str]:
    try:
        return json.loads((owner / MANIFEST).read_bytes())
    except FileNotFoundError, ValueError:
        return []
