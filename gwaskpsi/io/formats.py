"""From an option's value to filesets: which files it names, and which reader each needs."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from gwaskpsi.errors import InputError
from gwaskpsi.io.bgen import read_bgen
from gwaskpsi.io.calls import Fileset
from gwaskpsi.io.pgen import read_pgen
from gwaskpsi.io.plink import read_bed
from gwaskpsi.io.snpreader import read_snpreader
from gwaskpsi.io.stream import first_bytes
from gwaskpsi.io.tabular import read_tables
from gwaskpsi.io.text import FilePath
from gwaskpsi.io.vcf import read_vcf

_SIDE_FILES = (".tbi", ".csi", ".bgi", ".sample", ".map", ".bim", ".fam", ".pvar", ".psam", ".log", ".nosex")


def read_filesets(
    option: str, source: Any, snp_map: Any, ploidy: int | None, coding: str | None, progress: bool
) -> list[Fileset]:
    """Read what one option names.

    Parameters
    ----------
    option : str
        bfile, vcf, pgen or genotypes. The last takes every format, known by its content.
    source : path, list of paths, DataFrame or pysnptools reader
    snp_map, ploidy, coding, progress
        As for `open_genotypes`.

    Returns
    -------
    list of Fileset
    """
    if isinstance(source, pd.DataFrame):
        return read_tables([source], snp_map, ploidy, coding, progress)
    if hasattr(source, "sid_count"):
        filesets = [read_snpreader(source, ploidy)]
    else:
        suffix = {"bfile": ".bed", "pgen": ".pgen"}.get(option, "")
        paths = [Path(path) for path in _expand(source, suffix, option)]
        kinds = [option] * len(paths) if suffix else [_kind(path, option) for path in paths]
        if len(set(kinds)) > 1:
            other = next(path for path, kind in zip(paths, kinds, strict=True) if kind != kinds[0])
            raise InputError(f"{paths[0]} and {other} are of different formats. Name files of one format.")
        if kinds[0] == "table":
            return read_tables(paths, snp_map, ploidy, coding, progress)
        readers = {
            "bfile": read_bed,
            "pgen": read_pgen,
            "vcf": lambda path: read_vcf(path, ploidy, progress),
            "bgen": lambda path: read_bgen(path, progress),
        }
        filesets = [readers[kinds[0]](path) for path in paths]
    for name, value in (("map", snp_map), ("coding", coding)):
        if value is not None:
            raise InputError(
                f"--{name} is for tables of genotypes, and {filesets[0].label} is not one. Drop it."
            )
    return filesets


def _kind(path: Path, option: str) -> str:
    if option == "genotypes":
        for kind, suffixes in (("bfile", (".bed", ".bim", ".fam")), ("pgen", (".pgen", ".pvar", ".psam"))):
            if path.suffix in suffixes or not path.exists() and Path(f"{path}{suffixes[0]}").exists():
                return kind
    start = first_bytes(path).removeprefix(b"\xef\xbb\xbf")
    if start.startswith((b"##fileformat=VCF", b"#CHROM\tPOS\tID", b"BCF")):
        return "vcf"
    if start[16:20] == b"bgen" or path.suffix == ".bgen":
        return "bgen"
    is_hapmap = re.match(rb'"?rs#?"?\s"?alleles', start)
    return "table" if option == "genotypes" or is_hapmap else "vcf"


def _expand(source: FilePath | Sequence[FilePath], suffix: str, option: str) -> list[str]:
    items = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(items, Sequence) or not all(isinstance(item, str | os.PathLike) for item in items):
        raise InputError(
            f"{option} must be a path, a list of paths, a DataFrame or a pysnptools reader, not "
            f"{type(source).__name__}. Put an array in a DataFrame that names its samples and SNPs."
        )
    paths: list[str] = []
    for item in items:
        parts = re.split(r"\{chr\}|\*", os.fspath(item))
        if len(parts) == 1 or os.path.exists(f"{item}{suffix}"):
            paths.append(os.fspath(item))
            continue
        pattern = "*".join(map(glob.escape, parts)).removesuffix(suffix) + suffix
        found = [path for path in sorted(glob.glob(pattern)) if not path.endswith(_SIDE_FILES)]
        if not found:
            raise InputError(
                f"No file matches {pattern}. Check the pattern, in which {{chr}} stands for any text."
            )
        paths += found
    if not paths:
        raise InputError("The list of genotype files is empty. Name at least one.")
    return list(dict.fromkeys(paths))
