"""Files that appear whole or not at all."""

import io
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import FileLock, Timeout
from pyarrow import feather

TEMPORARY = ".gwaskpsi-*.tmp"
LOCK = ".lock"


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes its name only once all of it is on disk.

    Parameters
    ----------
    path : Path

    Yields
    ------
    file
        Open for writing bytes.
    """
    temporary = path.parent / TEMPORARY.replace("*", uuid.uuid4().hex)
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def stage_files(parent: Path) -> Iterator[Path]:
    """Yield a temporary directory in `parent`, for files that must all be complete before any is moved there.

    Enter it with the lock of `parent` held. What a killed process has left there is removed first.
    """
    remove_temporaries(parent)
    staging = parent / TEMPORARY.replace("*", uuid.uuid4().hex)
    staging.mkdir()
    try:
        with FileLock(staging / LOCK):
            yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def remove_temporaries(directory: Path) -> None:
    """Remove the temporary files in `directory`, and the staging directories that no process has locked."""
    for path in directory.glob(TEMPORARY):
        if not path.is_dir():
            path.unlink(missing_ok=True)
            continue
        with suppress(Timeout, FileNotFoundError):
            with FileLock(path / LOCK, blocking=False):
                pass
            shutil.rmtree(path, ignore_errors=True)


def write_text(path: Path, pieces: Iterable[str]) -> None:
    """Write text as UTF-8, whole or not at all.

    Parameters
    ----------
    path : Path
    pieces : iterable of str
    """
    with atomic(path) as file:
        for piece in pieces:
            file.write(piece.encode())


def save_tables(path: Path, tables: Mapping[str, Any]) -> None:
    """Store tables exactly, in a zip file, whose checksums reveal damage.

    Parameters
    ----------
    path : Path
    tables : dict
        DataFrames, which are stored as Feather without their index, or arrays.
    """
    with atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, table in tables.items():
            is_frame = isinstance(table, pd.DataFrame)
            with archive.open(name + (".feather" if is_frame else ".npy"), "w", force_zip64=True) as member:
                if is_frame:
                    columns = {name: pa.array(column) for name, column in table.items()}
                    feather.write_feather(pa.table(columns), member, compression="uncompressed")
                else:
                    np.save(member, table, allow_pickle=False)


def load_tables(path: Path) -> dict[str, Any] | None:
    """Read what `save_tables` stored.

    Parameters
    ----------
    path : Path

    Returns
    -------
    dict or None
        None if the file is missing or damaged.
    """
    tables = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                name, kind = member.rsplit(".", 1)
                data = io.BytesIO(archive.read(member))
                tables[name] = (
                    np.load(data) if kind == "npy" else feather.read_feather(data, use_threads=False)
                )
    except FileNotFoundError, zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, ValueError:
        return None
    return tables


def checksum(path: Path) -> str | None:
    """Take the CRC-32 of a file that we wrote, to notice damage.

    Parameters
    ----------
    path : Path

    Returns
    -------
    str or None
        None if the file is not there.
    """
    value = 0
    try:
        with path.open("rb") as file:
            while piece := file.read(1 << 22):
                value = zlib.crc32(piece, value)
    except FileNotFoundError:
        return None
    return f"{value:08x}"
