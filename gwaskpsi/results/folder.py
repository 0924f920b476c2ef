"""The run folder: one subfolder per trait, with its tables and run.json.

A trait is finished once its run.json says so. That is written last, with a checksum of each table.
"""

import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from gwaskpsi.errors import InputError
from gwaskpsi.results.storage import checksum, write_text
from gwaskpsi.results.tsv import LABELS, TEXT, read_table, to_text, typed

FORMAT_VERSION = 3
RUN = "run.json"
SUMMARY = "summary.tsv"
JOINT = "joint"  # the name and the directory of the joint test

UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^[. ]|[. ]$|\.(?=tsv$|html$|pdf$|png$)', re.IGNORECASE)
TRAITS_IN_MEMORY = 20
LONGEST_NAME = 200  # bytes; file systems allow 255


@dataclass(frozen=True, repr=False)
class TraitResult:
    """A finished trait: run.json as a dictionary, and each table as a DataFrame.

    docs/results.md gives the columns. A table that the scan did not write is empty.
    """

    name: str
    folder: Path | None  # None after a scan with out=None
    run: dict[str, Any]
    tests: pd.DataFrame
    clusters: pd.DataFrame
    snps: pd.DataFrame
    ld: pd.DataFrame
    loci: pd.DataFrame
    candidates: pd.DataFrame
    haplotypes: pd.DataFrame
    locus_genotypes: pd.DataFrame
    locus_samples: pd.DataFrame
    locus_snps: pd.DataFrame
    locus_ld: pd.DataFrame
    concordance: pd.DataFrame
    background: pd.DataFrame
    samples: pd.DataFrame
    ld_decay: pd.DataFrame
    means: pd.DataFrame
    trait_effects: pd.DataFrame
    genes: pd.DataFrame

    def __repr__(self) -> str:
        return f"<TraitResult {self.name!r}: {len(self.genes)} genes, {len(self.loci)} loci>"


# In the order of writing: where genes.tsv is, the others are too.
TABLES = tuple(field.name for field in fields(TraitResult) if field.type is pd.DataFrame)


class StoredResults(Mapping[str, TraitResult]):
    """The results of many traits by name, each read from its folder when it is asked for."""

    def __init__(self, folders: dict[str, Path]) -> None:
        self._folders = folders

    def __getitem__(self, name: str) -> TraitResult:
        return read_trait(self._folders[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._folders)

    def __len__(self) -> int:
        return len(self._folders)


def trait_folder(out: Path, trait: str) -> Path:
    """Name a trait's folder.

    Parameters
    ----------
    out : Path
    trait : str

    Returns
    -------
    Path
        Characters that could lead out of `out`, or onto its own files, become %XX.
    """
    name = UNSAFE.sub(lambda match: f"%{ord(match.group()):02X}", trait) or "%"
    encoded = name.encode()
    if len(encoded) > LONGEST_NAME:
        name = f"{encoded[:LONGEST_NAME].decode(errors='ignore')}%{zlib.crc32(encoded):08X}"
    return out / name


def read_record(folder: Path) -> dict[str, Any]:
    """Read a trait's run.json.

    Parameters
    ----------
    folder : Path

    Returns
    -------
    dict
        A record of format 1 gains the keys that say what its significance meant.
    """
    path = folder / RUN
    try:
        record = json.loads(path.read_bytes())
        version = record["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged or was not written by gwaskpsi. Scan this trait again with --overwrite."
        ) from error
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version}, and this gwaskpsi reads up to {FORMAT_VERSION}. "
            "Use the gwaskpsi that wrote it, or scan this trait again with --overwrite."
        )
    if version == 1 and record["finished"]:
        settings = record["settings"]
        settings["correction"] = "bonferroni"
        record["threshold"] = settings["alpha"] / max(record["n_corrected"], 1)
        partial = settings["chromosomes"] or "gene_list" in record["inputs"]
        record["scope"] = f"{record['n_genes']:,} chosen genes" if partial else None
    return record


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    """Write a trait's run.json.

    Parameters
    ----------
    folder : Path
    record : dict
    """
    write_text(folder / RUN, [json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False), "\n"])


def trait_folders(path: str | Path) -> list[Path]:
    """List the folders of all traits, finished or not.

    Parameters
    ----------
    path : str or Path
        A scan's `out`, or one trait's folder in it.

    Returns
    -------
    list of Path
    """
    path = Path(path)
    folders = [path] if (path / RUN).is_file() else sorted(file.parent for file in path.glob(f"*/{RUN}"))
    if not folders:
        raise InputError(f"{path} holds no scan. Give the folder that `gwaskpsi scan` had as --out.")
    return folders


def finished_traits(path: str | Path) -> dict[str, Path]:
    """Find the finished traits.

    Parameters
    ----------
    path : str or Path
        A scan's `out`, or one trait's folder in it.

    Returns
    -------
    dict
        The folder of each, by name. There is at least one.
    """
    records = {folder: read_record(folder) for folder in trait_folders(path)}
    finished = {record["trait"]: folder for folder, record in records.items() if record["finished"]}
    if not finished:
        raise InputError(
            f"No trait in {path} is finished. Run the same scan again to resume it, "
            f"or `gwaskpsi merge {path}` if it ran in shards."
        )
    return finished


def read_trait(folder: Path) -> TraitResult:
    """Read one finished trait.

    Parameters
    ----------
    folder : Path

    Returns
    -------
    TraitResult
    """
    record, tables = read_record(folder), {}
    for name, facts in record["tables"].items():
        tables[name] = read_table(
            folder / f"{name}.tsv", guarded=TEXT if record["format_version"] > 1 else LABELS
        )
        if len(tables[name]) != facts["rows"]:
            raise InputError(
                f"{folder / name}.tsv has {len(tables[name])} rows, but the scan wrote {facts['rows']}. "
                "Run the same scan again to rebuild it."
            )
    return _result(folder, record, tables)


def as_result(tables: Mapping[str, pd.DataFrame], record: Mapping[str, Any]) -> TraitResult:
    """Finish a trait without writing it.

    Parameters
    ----------
    tables : dict of DataFrame
    record : dict
        Its run.json.

    Returns
    -------
    TraitResult
    """
    finished = {**record, "finished": True, "tables": {name: {"rows": len(tables[name])} for name in tables}}
    return _result(None, json.loads(json.dumps(finished)), {name: typed(tables[name]) for name in tables})


def _result(folder: Path | None, record: dict[str, Any], tables: dict[str, pd.DataFrame]) -> TraitResult:
    return TraitResult(
        record["trait"], folder, record, **{name: tables.get(name, pd.DataFrame()) for name in TABLES}
    )


def read_traits(folders: dict[str, Path]) -> Mapping[str, TraitResult]:
    """Read finished traits.

    Parameters
    ----------
    folders : dict
        By trait.

    Returns
    -------
    mapping of TraitResult
        A dict or, for more traits than are safe to hold in memory, a mapping that reads each on access.
    """
    return dict(StoredResults(folders)) if len(folders) <= TRAITS_IN_MEMORY else StoredResults(folders)


def read_run(path: str | Path) -> Mapping[str, TraitResult]:
    """Read the tables of a finished scan, of this or an earlier release.

    Parameters
    ----------
    path : str or Path
        The scan's `out`, or one trait's folder in it.

    Returns
    -------
    mapping of TraitResult
        Every finished trait, by name. With more than 20, each is read when it is asked for.
    """
    return read_traits(finished_traits(path))


def write_trait(folder: Path, tables: Mapping[str, pd.DataFrame], record: Mapping[str, Any]) -> None:
    """Write a trait's tables, then mark it as finished.

    Parameters
    ----------
    folder : Path
    tables : dict of DataFrame
        By their names in `TABLES`.
    record : dict
        Its run.json.
    """
    written = {}
    for name in filter(tables.__contains__, TABLES):
        path = folder / f"{name}.tsv"
        write_text(path, to_text(tables[name]))
        written[name] = {"rows": len(tables[name]), "crc32": checksum(path)}
    write_record(folder, {**record, "finished": True, "tables": written})


def is_intact(folder: Path, record: Mapping[str, Any]) -> bool:
    """Check a trait's tables against their checksums.

    Parameters
    ----------
    folder : Path
    record : dict
        Its run.json.

    Returns
    -------
    bool
        Whether it is finished, and its tables are still as they were written.
    """
    return record["finished"] and all(
        checksum(folder / f"{name}.tsv") == facts["crc32"] for name, facts in record["tables"].items()
    )


def remove_tables(directory: Path) -> None:
    """Remove the tables that a trait's run.json lists, or all if it lists none, and no file of the user's."""
    names = TABLES
    with suppress(FileNotFoundError, InputError):
        names = read_record(directory).get("tables", TABLES)
    for name in filter(names.__contains__, reversed(TABLES)):
        (directory / f"{name}.tsv").unlink(missing_ok=True)
