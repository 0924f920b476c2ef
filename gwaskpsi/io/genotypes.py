"""Genotypes from any source, in one order and one allele coding whatever the files' own."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io import chromosomes
from gwaskpsi.io.calls import Fileset, Reader, chunks, encode
from gwaskpsi.io.effects import match_effects, read_effects
from gwaskpsi.io.formats import read_filesets
from gwaskpsi.io.tables import is_path
from gwaskpsi.io.text import FilePath, checksum, examples
from gwaskpsi.io.variants import by_name, unique_names

# Minimac says in FILTER how it got a variant, which is no failure.
_PASSING = {"PASS", ".", "", "NA", "GENOTYPED", "GENOTYPED_ONLY", "IMPUTED"}


@dataclass(frozen=True, eq=False)
class Genotypes:
    """Placed SNPs in genome order. A site with several alternative alleles has a SNP for each.

    The effect allele is the later of the two in the alphabet. PLINK 1.9 puts the minor allele first and
    VCF the reference, so no choice by column would survive a change of format.
    """

    label: str
    samples: pd.DataFrame  # fid, iid, sex (1 male, 2 female, 0 unknown)
    snps: pd.DataFrame  # snp, chrom, pos, effect_allele, other_allele
    reader: Reader
    traits: pd.DataFrame  # the trait columns of the .fam, .psam or .ped, as text
    traits_label: str  # that file
    file_ids: pd.Series  # the ids of the SNPs that were renamed, by index
    files: list[Path]  # the absolute paths of all that were read
    counts: dict[str, int]
    notes: list[str]  # what the user should be told about the files
    source: str  # the option that gave them: bfile, vcf, pgen or genotypes
    # A row for each SNP and gene: snp (row of `snps`), gene (as the file names it, or ""), consequence
    # (lof, missense or other) and terms (joined by &)
    effects: pd.DataFrame | None = None
    in_memory: bool = False  # whether any of the inputs was not a file

    @property
    def ploidy(self) -> int:
        """Chromosome copies in a sample. Dosages run from 0 to 2 whatever it is."""
        return self.reader.ploidy

    def read(self, snps: Ints, samples: Ints) -> Floats:
        """Read dosages of the effect allele. See `Reader.read`.

        Parameters
        ----------
        snps : ndarray of int
            Rows of `self.snps`.
        samples : ndarray of int
            Rows of `self.samples`.

        Returns
        -------
        ndarray
            float32, samples x SNPs, from 0 to 2 and NaN for missing.
        """
        return self.reader.read(snps, samples)

    def subset(self, snps: Ints) -> Reader:
        """Make a reader of some SNPs, to send to a worker.

        Parameters
        ----------
        snps : ndarray of int
            Rows of `self.snps`.

        Returns
        -------
        Reader
            ``subset(snps).read(i, samples)`` is ``read(snps[i], samples)``.
        """
        return self.reader.subset(snps)

    def locate(self, names: Sequence[str]) -> pd.DataFrame:
        """Find SNPs by name.

        Parameters
        ----------
        names : sequence of str
            Each as in our tables, as in the file, as either part of a joined id such as ``rs1;rs2``, or as
            ``chrom:pos``, ``chrom:pos:ref:alt`` or ``chrom:pos_ref/alt``.

        Returns
        -------
        DataFrame
            A row for each match: query (index into `names`) and snp (row of `snps`).
        """
        return by_name(self.snps, self.file_ids, names)

    def moved(self, chrom: ArrayLike, pos: ArrayLike) -> Genotypes:
        """Put the SNPs at other places.

        Parameters
        ----------
        chrom, pos : array_like
            One for each row of `snps`.

        Returns
        -------
        Genotypes
            In genome order again. The SNPs keep their names.
        """
        snps = self.snps.assign(chrom=pd.Series(np.asarray(chrom, object), dtype=object), pos=np.asarray(pos))
        order = np.lexsort([snps["pos"], chromosomes.ranks(snps["chrom"])])
        new_row, old, effects = np.argsort(order), self.reader, self.effects
        if effects is not None:
            effects = effects.assign(snp=new_row[effects["snp"]]).sort_values(
                ["snp", "gene"], ignore_index=True
            )
        return replace(
            self,
            snps=snps.iloc[order].reset_index(drop=True),
            reader=replace(
                old, store_of=old.store_of[order], row_of=old.row_of[order], flipped=old.flipped[order]
            ),
            file_ids=self.file_ids.set_axis(new_row[self.file_ids.index]),
            effects=effects,
        )

    def checksum(self) -> str:
        """Compute the SHA-256 of the files or, if any input was not a file, of the tables and dosages.

        Returns
        -------
        str
            In hexadecimal.
        """
        if not self.in_memory:
            return checksum(self.files)
        tables = (self.samples, self.snps, self.traits, self.effects)
        digest = hashlib.sha256("".join(table.to_csv() for table in tables if table is not None).encode())
        everyone, snps = np.arange(len(self.samples)), np.arange(len(self.snps))
        for part in chunks(len(snps), len(everyone)):
            digest.update(encode(self.read(snps[part], everyone)).tobytes("F"))
        return digest.hexdigest()


def open_genotypes(
    *,
    bfile: Any = None,
    vcf: Any = None,
    pgen: Any = None,
    genotypes: Any = None,
    map: Any = None,
    effects: Any = None,
    ploidy: int | None = None,
    coding: str | None = None,
    progress: bool = False,
) -> Genotypes:
    """Open one source of genotypes.

    Parameters
    ----------
    bfile, vcf, pgen, genotypes : optional
        Exactly one: a path, several, or a pattern with ``{chr}`` or ``*``. `genotypes` takes every format,
        and also a DataFrame. It and `bfile` take a pysnptools reader.
    map : path or DataFrame, optional
        SNP, chromosome and position, for a table that lacks them.
    effects : path or DataFrame, optional
        The variants' consequences. By default, those in the VCF or .pvar.
    ploidy : int, optional
        By default, that of the calls.
    coding : str, optional
        The genotypes of a numeric table, such as ``-1/0/1``. By default, what its values imply.
    progress : bool
        Report on standard error how far a long file has been read.

    Returns
    -------
    Genotypes
    """
    sources = {"bfile": bfile, "vcf": vcf, "pgen": pgen, "genotypes": genotypes}
    given = [option for option, source in sources.items() if source is not None]
    if len(given) != 1:
        raise InputError("Give the genotypes with exactly one of --bfile, --vcf, --pgen and --genotypes.")
    filesets = read_filesets(given[0], sources[given[0]], map, ploidy, coding, progress)
    opened = _join(filesets, given[0])
    if ploidy and ploidy != opened.ploidy and max(ploidy, opened.ploidy) > 2:
        raise InputError(
            f"--ploidy is {ploidy}, but the calls of {opened.label} have {opened.ploidy} alleles. Drop it."
        )
    annotated = [part.effects for part in filesets if part.effects is not None]
    if effects is not None:
        opened = replace(opened, effects=read_effects(effects, opened))
    elif annotated:
        opened = replace(opened, effects=match_effects(pd.concat(annotated, ignore_index=True), opened))
    extras = [extra for extra in (map, effects) if extra is not None]
    files = opened.files + [_file_of(extra) for extra in extras if is_path(extra)]
    in_memory = not (opened.files and all(is_path(extra) for extra in extras))
    return replace(opened, files=files, in_memory=in_memory, **_described_effects(opened))


def _file_of(source: FilePath) -> Path:
    """A workbook's path may end in #sheet."""
    return Path(source if os.path.exists(source) else os.fspath(source).rpartition("#")[0]).absolute()


def _described_effects(genotypes: Genotypes) -> dict[str, Any]:
    """The counts and notes, with those of the consequences."""
    if (effects := genotypes.effects) is None:
        return {}
    counts = {kind: effects["snp"][effects["consequence"] == kind].nunique() for kind in ("lof", "missense")}
    note = (
        "No consequence is a loss of function or a missense variant, so there are no burden tests. "
        f"They are {examples(effects['terms'].unique())}; use Sequence Ontology terms such as stop_gained."
    )
    return {
        "counts": genotypes.counts | counts,
        "notes": genotypes.notes + [note] * (not any(counts.values())),
    }


def _join(filesets: list[Fileset], source: str) -> Genotypes:
    first = filesets[0]
    label = first.label + (f" and {len(filesets) - 1} more" if filesets[1:] else "")
    sample_rows = _align_samples(filesets)
    table = pd.concat(
        [
            part.snps.assign(store=np.int32(i), row=np.arange(len(part.snps)))
            for i, part in enumerate(filesets)
        ],
        ignore_index=True,
    )
    table["rank"] = chromosomes.ranks(table["chrom"])
    _refuse_repeats(table, filesets)
    table, counts, notes = _usable(table, label)
    counts["multiallelic"] = sum(part.multiallelic for part in filesets)
    if counts["multiallelic"]:
        notes.append(
            f"{label}: sites with more than two alleles ({counts['multiallelic']:,}) are tested allele by "
            "allele."
        )
    counted, other = table.pop("counted").to_numpy(object), table.pop("other").to_numpy(object)
    table["flipped"] = flipped = counted < other
    for name, values in (("effect_allele", (other, counted)), ("other_allele", (counted, other))):
        table[name] = pd.Series(np.where(flipped, *values), table.index, object)
    tied = table.duplicated(["rank", "pos"]).any()
    table = table.sort_values(
        ["rank", "pos"] + ["effect_allele", "other_allele", "id"] * bool(tied), ignore_index=True
    )
    table["snp"] = unique_names(table)
    renamed = table["snp"] != table["id"]
    return Genotypes(
        label=label,
        samples=first.samples.reindex(columns=["fid", "iid", "sex"], fill_value=0),
        snps=table[["snp", "chrom", "pos", "effect_allele", "other_allele"]],
        reader=Reader(
            tuple(part.store for part in filesets),
            sample_rows,
            table["store"].to_numpy(),
            table["row"].to_numpy(),
            table["flipped"].to_numpy(),
            max(part.ploidy for part in filesets),
        ),
        traits=first.samples.drop(columns=["fid", "iid", "sex"], errors="ignore"),
        traits_label=next((str(x) for x in first.files if x.suffix in (".fam", ".psam")), first.label),
        file_ids=table["id"][renamed],
        files=[path.absolute() for part in filesets for path in part.files],
        counts=counts | {"renamed": int(renamed.sum()), "usable": len(table)},
        notes=[note for part in filesets for note in part.notes][:3] + notes,
        source=source,
    )


def _usable(table: pd.DataFrame, label: str) -> tuple[pd.DataFrame, dict[str, int], list[str]]:
    """The SNPs that have a place and pass FILTER, with counts of the others and notes on them."""
    unplaced = (table["chrom"].isin(["0", ".", "", "NA"]) | (table["pos"] <= 0)).to_numpy()
    verdicts = table.pop("filter").fillna(".") if "filter" in table else pd.Series(".", table.index, object)
    failing = [word for word in verdicts.unique() if not _PASSING.issuperset(word.upper().split(";"))]
    failed = verdicts.isin(failing).to_numpy() & ~unplaced
    counts = {"read": len(table), "unplaced": int(unplaced.sum()), "failed_filter": int(failed.sum())}
    reasons = examples(f"{word} {count:,}" for word, count in Counter(verdicts[failed]).most_common())
    notes = [
        f"{label}: skipped {counts['unplaced']:,} SNPs without a chromosome or a position.",
        f"{label}: skipped {counts['failed_filter']:,} SNPs that fail FILTER ({reasons}). To test them, "
        "clear that column with `bcftools annotate -x FILTER`.",
    ]
    notes = [note for note, skipped in zip(notes, (unplaced, failed), strict=True) if skipped.any()]
    if (unplaced | failed).all():
        cure = " Place them on the annotation's assembly first." * (not failed.any())
        raise InputError(f"{' '.join(notes)} None is left.{cure}")
    return table[~(unplaced | failed)] if notes else table, counts, notes


def _align_samples(filesets: list[Fileset]) -> tuple[Ints | None, ...]:
    """Where the first fileset's samples are in each of them."""
    ids = [pd.MultiIndex.from_frame(part.samples[["fid", "iid"]]) for part in filesets]

    def named(pairs: Iterable[tuple[str, str]]) -> str:
        return examples(iid if fid == "0" else f"{fid} {iid}" for fid, iid in pairs)

    for part, index in zip(filesets, ids, strict=True):
        if index.has_duplicates:
            raise InputError(
                f"{part.label} has the same sample twice: {named(index[index.duplicated()])}. "
                "Give each genotyped sample an id of its own."
            )
        if index is not ids[0] and len(odd := index.symmetric_difference(ids[0])):
            raise InputError(
                f"{part.label} and {filesets[0].label} differ in {len(odd):,} samples: {named(odd)}. "
                "Write every file with the same samples (plink2 --keep)."
            )
    return tuple(None if index.equals(ids[0]) else index.get_indexer(ids[0]) for index in ids)


def _refuse_repeats(table: pd.DataFrame, filesets: list[Fileset]) -> None:
    """A pattern easily takes in the merged fileset too, which would count every SNP twice."""
    if len(filesets) == 1:
        return
    place = ["rank", "pos", "id"]
    distinct = table[table["pos"] > 0].drop_duplicates([*place, "store"])
    repeated = distinct[distinct.duplicated(place, keep=False)].sort_values(place)
    if len(repeated):
        one, two = repeated.iloc[0], repeated.iloc[1]
        raise InputError(
            f"{filesets[one['store']].label} and {filesets[two['store']].label} both hold the SNP at "
            f"{one['chrom']}:{one['pos']}. Name only filesets that do not overlap."
        )
