"""VCF and BCF. The file is parsed once, so workers need no index.

Text is split by Arrow, not by htslib: that can crash the process on a bad record, does not say which value
it refuses, and through cyvcf2 cuts positions to 32 bits. It serves only to turn BCF into text.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from sys import intern
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.calls import Fileset, Parsed, allele_shares, encode
from gwaskpsi.io.consequences import Annotations
from gwaskpsi.io.extras import require
from gwaskpsi.io.stream import Block, Line, distinct, first_bytes, positions, read_blocks, read_lines
from gwaskpsi.io.text import examples

_COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_NOT_ALLELES = frozenset({"<*>", "<NON_REF>", "<X>", "*", "."})  # unseen alleles, and overlapping deletions
_ABSENT = frozenset({"", ".", "NA", "NaN", "nan"})


def tested_alleles(alt: str) -> list[tuple[int, str]]:
    """List the alleles of an ALT column that each get a SNP.

    Parameters
    ----------
    alt : str

    Returns
    -------
    list of (int, str)
        Each allele's number, from 1, and its name. A site without any keeps one SNP, which does not vary.
    """
    alleles = [(i, intern(name)) for i, name in enumerate(alt.split(","), 1) if name not in _NOT_ALLELES]
    return alleles or [(0, ".")]


def vcf_lines(path: Path, progress: bool = False) -> tuple[list[str], list[str], Iterator[Line]]:
    """Open a VCF or BCF file.

    Parameters
    ----------
    path : Path
    progress : bool

    Returns
    -------
    header : list of str
        The ## lines.
    columns : list of str
        The cells of the #CHROM line.
    records : iterator of (int, str)
    """
    binary = first_bytes(path).startswith(b"BCF")
    with open(path, "rb") as raw:  # a file that was cut between two blocks unzips without complaint
        blocked = raw.read(14)[12:] == b"BC"
        raw.seek(max(0, path.stat().st_size - len(_BGZF_END)))
        if blocked and raw.read() != _BGZF_END:
            raise InputError(f"{path} is truncated. Copy or download it again.")
    lines = _bcf_lines(path) if binary else read_lines(path, progress)
    header: list[str] = []
    for _, line in lines:
        if line.startswith("#CHROM"):
            return header, line.rstrip().split("\t"), lines
        if not line.startswith("#"):
            break
        header.append(line)
    if not header:
        raise InputError(
            f"{path} is not VCF or BCF: it does not start with ##fileformat=VCF. Give HapMap, .ped, BGEN "
            "and tables with --genotypes."
        )
    raise InputError(f"{path} has no #CHROM line above its records. Copy or export it again.")


def _bcf_lines(path: Path) -> Iterator[Line]:
    cyvcf2, number = require("cyvcf2", "vcf", "BCF"), 0
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    try:
        file = cyvcf2.VCF(str(path.absolute()))  # an absolute path is never taken for a URL
        for part in (file.raw_header.splitlines(), file):
            for record in part:
                yield (number := number + 1), str(record)
    except Exception:  # cyvcf2 raises bare Exceptions
        raise InputError(
            f"{path} is damaged after line {number} of what `bcftools view` prints. Copy or export it again."
        ) from None


def read_vcf(path: Path, ploidy: int | None = None, progress: bool = False) -> Fileset:
    """Read the dosage of each ALT allele from DS, or else from GP, or else from GT.

    A call is scaled by its own ploidy, so a haploid one counts as homozygous. A half call is missing.

    Parameters
    ----------
    path : Path
    ploidy : int, optional
        What DS is out of. By default, the number of alleles in GT, or else 2.
    progress : bool

    Returns
    -------
    Fileset
    """
    header, columns, lines = vcf_lines(path, progress)
    if columns[:8] != _COLUMNS[:8] or columns[8:9] not in ([], ["FORMAT"]):
        raise InputError(
            f"{path}: the #CHROM line must have the columns {' '.join(_COLUMNS)} and then the samples, "
            f"separated by tabs, but it starts '{' '.join(columns)[:70]}'. Export it again."
        )
    ids = columns[9:]
    if not ids:
        raise InputError(f"{path} has no samples. Give a VCF with genotypes, not one of sites alone.")
    if twice := [name for name, count in Counter(ids).items() if count > 1]:
        raise InputError(
            f"{path} names a sample twice: {examples(twice)}. Rename or drop one with `bcftools reheader`."
        )
    records = _Records(str(path), ids, ploidy, Annotations(header))
    store = Parsed.collect(map(records.read, read_blocks(lines, str(path), 9, len(ids))), len(ids))
    if not records.snps:
        raise InputError(f"{path} has no records below its header. Export it again.")
    return Fileset(
        str(path),
        pd.DataFrame({"fid": "0", "iid": ids}, dtype=object),
        pd.concat(records.snps, ignore_index=True),
        store,
        [path],
        records.found_ploidy or 2,
        records.multiallelic,
        records.annotations.table(),
        [f"{path}: read dosages from {' and '.join(sorted(records.fields))}."] * bool(records.fields),
    )


class _Records:
    """Turns blocks of records into dosages, and gathers what else they say."""

    def __init__(self, label: str, samples: list[str], ploidy: int | None, annotations: Annotations) -> None:
        self.label, self.samples, self.ploidy, self.annotations = label, samples, ploidy, annotations
        self.snps: list[pd.DataFrame] = []
        self.fields: set[str] = set()
        self.found_ploidy = self.multiallelic = 0

    def read(self, block: Block) -> Ints:
        """A row of dosages for each ALT allele. Records with the same FORMAT and alleles go together."""
        places = positions([cells[1] for cells in block.leading], block.lines, self.label).tolist()
        snps: list[tuple[Any, ...]] = []
        groups: dict[tuple[str, int, tuple[int, ...]], list[tuple[int, int]]] = {}
        for row, (chrom, _, name, ref, alt, _, verdict, info, keys) in enumerate(block.leading):
            alleles, chrom, ref = tested_alleles(alt), intern(chrom), intern(ref)
            kind = keys, 1 if alt == "." else alt.count(",") + 2, tuple(number for number, _ in alleles)
            groups.setdefault(kind, []).append((row, len(snps)))
            snps += [(chrom, name or ".", places[row], one, ref, intern(verdict)) for _, one in alleles]
            self.multiallelic += len(alleles) > 1
            self.annotations.add(chrom, places[row], ref, alt, info)
        table = pd.DataFrame(snps, columns=["chrom", "id", "pos", "counted", "other", "filter"], dtype=object)
        self.snps.append(table.astype({"pos": np.int64}))
        out = np.empty((len(snps), len(self.samples)), np.uint16)
        for (keys, n_alleles, numbers), members in groups.items():
            rows, first = np.array(members).T
            shares, which = self._shares(block, rows, keys.split(":"), n_alleles)
            for offset, number in enumerate(numbers):
                out[first + offset] = encode(2 * shares[:, number] * (number > 0)).take(which)
        return out

    def _shares(self, block: Block, rows: Ints, keys: list[str], n_alleles: int) -> tuple[Floats, Ints]:
        """Each allele's share in each distinct call of these records, and the call of each sample."""
        import pyarrow.compute as pc

        n = len(self.samples)
        # Without GT, only GP tells the ploidy.
        order = [key for key in (["GT", "DS", "GP"] if "GT" in keys else ["GP", "DS"]) if key in keys]
        order = order[: 1 + ("GT" in keys)]
        if not order:
            raise InputError(
                f"{self._where(block, rows[0])}: its FORMAT '{':'.join(keys)[:40]}' has none of GT, DS and "
                "GP. Call genotypes first, as with `bcftools call`."
            )
        cells = block.calls
        if len(rows) < len(block.lines):
            cells = cells.take((rows[:, None] * n + np.arange(n)).ravel())
        if len(order) < len(keys):  # depths and qualities would make nearly every cell distinct
            parts = pc.split_pattern(cells, ":", max_splits=max(map(keys.index, order)) + 1)
            picked = [_field(parts, keys.index(key)) for key in order]
            colon = pc.cast(":", picked[0].type)
            cells = pc.binary_join_element_wise(*picked, colon) if picked[1:] else picked[0]
            keys = order
        words, which = distinct(cells)
        shares = np.empty((len(words), n_alleles))
        disagree = np.zeros((len(words), 2))
        fields = [dict(zip(keys, word.split(":"), strict=False)) for word in words]
        # Whole genotypes go first: they tell what a dosage without one is out of.
        for index in sorted(range(len(words)), key=lambda i: "." in fields[i].get("GT", ".")):
            try:
                shares[index], disagree[index] = self._call(fields[index], n_alleles)
            except ValueError as error:
                row, sample = divmod(int(np.argmax(which == index)), n)
                raise InputError(
                    f"{self._where(block, rows[row])}, sample {self.samples[sample]}: {error}."
                ) from None
        opposite, compared = np.bincount(which) @ disagree if disagree.any() else (0, 0)
        if opposite > max(10, 0.75 * compared):
            raise InputError(
                f"{self._where(block, rows[0])} and on: {order[1]} contradicts GT, as if it counted the REF "
                f"allele. Drop it with `bcftools annotate -x FORMAT/{order[1]}`."
            )
        return shares, which.reshape(-1, n)

    def _call(self, fields: dict[str, str], n_alleles: int) -> tuple[Any, tuple[bool, bool]]:
        """The alleles' shares; and whether a dosage contradicts a homozygous GT, and could have."""
        called, copies = _genotype(fields.get("GT", ".").strip(), n_alleles)
        shares = called
        for key, parse in _DOSAGE_FIELDS.items():
            if n_alleles > 1 and _ABSENT.isdisjoint(cells := fields.get(key, "").strip().split(",")):
                try:
                    values = [float(cell) for cell in cells]
                except ValueError:
                    raise ValueError(f"its {key} '{fields[key][:40]}' is not a number. Correct it") from None
                usual = self.ploidy or copies or max(self.found_ploidy, 2)
                shares, copies = parse(values, n_alleles, 1 if copies == 1 else usual)
                self.fields.add(key)
                break
        self.found_ploidy = max(self.found_ploidy, copies)
        comparable = shares is not called and called[0] in (0, 1)
        return shares, (comparable and abs(shares[0] - called[0]) > 0.75, comparable)

    def _where(self, block: Block, row: int) -> str:
        return f"{self.label}, line {block.lines[row]} ({':'.join(block.leading[row][:2])[:60]})"


def _field(parts: Any, index: int) -> Any:
    """One field of each cell. A cell may leave off its trailing fields."""
    import pyarrow as pa

    offsets = parts.offsets.to_numpy()
    places = offsets[:-1] + index
    return parts.values.take(pa.array(places, mask=places >= offsets[1:])).fill_null(".")


@lru_cache(maxsize=4096)
def _genotype(text: str, n_alleles: int) -> tuple[tuple[float, ...], int]:
    """The alleles' shares in a GT, and its ploidy, which is 0 if an allele is missing."""
    alleles = re.split("[/|]", text[1:] if text[:1] in ("/", "|") else text)
    for allele in alleles:
        if allele not in _ABSENT and not (allele.isascii() and allele.isdigit()) or "" in alleles[1:]:
            raise ValueError(f"its GT '{text[:40]}' is not a genotype. Correct it, or write ./. for no call")
        if allele not in _ABSENT and int(allele) >= n_alleles:
            raise ValueError(
                f"its GT '{text[:40]}' names an allele that ALT does not list. Correct the record"
            )
    if not _ABSENT.isdisjoint(alleles):
        return (np.nan,) * n_alleles, 0
    return tuple(np.bincount(list(map(int, alleles)), minlength=n_alleles) / len(alleles)), len(alleles)


def _from_dosages(values: list[float], n_alleles: int, ploidy: int) -> tuple[Any, int]:
    if len(values) != n_alleles - 1:
        raise ValueError(
            f"its DS has {len(values)} values for {n_alleles - 1} ALT alleles. Correct the record"
        )
    if not (min(values) >= 0 and sum(values) <= ploidy + 0.02):
        raise ValueError(
            f"its DS {','.join(f'{x:g}' for x in values)} is not between 0 and the ploidy, {ploidy}. "
            "If the samples have more chromosome copies, give --ploidy"
        )
    return [1 - sum(values) / ploidy, *(value / ploidy for value in values)], ploidy


_shares_by_genotype = lru_cache(maxsize=64)(allele_shares)


def _from_probabilities(values: list[float], n_alleles: int, ploidy: int) -> tuple[Any, int]:
    """The number of values gives the ploidy. Before VCF 4.3 they may be on the Phred scale."""
    ploidy = 1
    while len(shares := _shares_by_genotype(ploidy, n_alleles)) < len(values):
        ploidy += 1
    if len(shares) != len(values) or not (min(values) >= 0 and sum(values) < np.inf):
        raise ValueError(
            f"its GP {examples(values)} is not a probability for each genotype. Correct the record"
        )
    if sum(values) > 1.5:
        values = [10 ** ((min(values) - value) / 10) for value in values]
    return (values @ shares / sum(values) if any(values) else np.full(n_alleles, np.nan)), ploidy


_DOSAGE_FIELDS: dict[str, Callable[[list[float], int, int], tuple[Any, int]]] = {
    "DS": _from_dosages,
    "GP": _from_probabilities,
}
