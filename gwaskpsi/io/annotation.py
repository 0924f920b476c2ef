"""The annotation as one table: unique ids, the genotypes' chromosome names, genome order."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.io import chromosomes
from gwaskpsi.io.genetable import read_gene_table
from gwaskpsi.io.genotypes import Genotypes
from gwaskpsi.io.gff import COLUMNS, Annotation, is_gff, merge_spans, read_gff
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.placement import match_chromosomes
from gwaskpsi.io.tables import is_path
from gwaskpsi.io.text import checksum, examples


def read_annotation(source: Any, genotypes: Genotypes, ledger: Ledger) -> pd.DataFrame:
    """Read an annotation and put it on the genotypes' chromosomes, where no SNP needs moving.

    Parameters
    ----------
    source : path or DataFrame
    genotypes : Genotypes
    ledger : Ledger

    Returns
    -------
    DataFrame
        As from `place_genes`.
    """
    found = read_genes(source, ledger)
    return place_genes(found, match_chromosomes(found, genotypes, {}, ledger)[1], genotypes, ledger)


def read_genes(source: Any, ledger: Ledger) -> Annotation:
    """Read the genes of --genes, in any format.

    Parameters
    ----------
    source : path or DataFrame
    ledger : Ledger

    Returns
    -------
    Annotation
        Positions are 1-based, with both ends included. `name` is the id where there is no symbol.
    """
    if is_path(source) and is_gff(source):
        found = read_gff(source)
        ledger.checksums["genes"] = checksum([source])
    else:
        found = read_gene_table(source, ledger)
    genes = found.genes.astype({name: object for name in COLUMNS if name not in ("start", "end")})
    for column in ("gene", "name", "description"):  # one line of a tab-separated table each
        genes[column] = pd.Series([" ".join(text.split()) for text in genes[column]], genes.index, object)
    genes["name"] = genes["name"].where(genes["name"] != "", genes["gene"])
    genes["strand"] = genes["strand"].where(genes["strand"].isin(["+", "-"]), ".")
    return replace(found, genes=genes.reset_index(drop=True))


def place_genes(
    found: Annotation, spelling: dict[str, str], genotypes: Genotypes, ledger: Ledger
) -> pd.DataFrame:
    """Put an annotation on the genotypes' chromosomes.

    Parameters
    ----------
    found : Annotation
    spelling : dict
        The genotypes' name for each of its chromosomes that has SNPs.
    genotypes : Genotypes
    ledger : Ledger

    Returns
    -------
    DataFrame
        A row for each gene, in genome order, with the columns gene (unique), name, chrom, start, end,
        strand and description.
    """
    names, typed = found.genes["chrom"], set(spelling.values())
    # A chromosome without SNPs must not pass for another that --chr-map gave the same name in the genotypes.
    others = {name: name + " (annotation)" * (name in typed) for name in names.unique()}
    genes = _one_row_each(found.genes.assign(chrom=names.map(others | spelling)), found.label, ledger)
    off = int((~genes["chrom"].isin(typed)).sum())
    ledger.count("genes", format=found.kind, read=len(genes), on_chromosomes_without_snps=off)
    _compare_extents(genes, found, spelling, genotypes, ledger)
    return in_genome_order(genes)


def in_genome_order(genes: pd.DataFrame) -> pd.DataFrame:
    """Sort an annotation's genes by chromosome and position.

    Parameters
    ----------
    genes : DataFrame

    Returns
    -------
    DataFrame
        Only the columns in `COLUMNS`, with a new index.
    """
    rank = chromosomes.ranks(genes["chrom"])
    return genes.assign(rank=rank).sort_values(["rank", "start", "end", "gene"], ignore_index=True)[COLUMNS]


def _one_row_each(genes: pd.DataFrame, label: str, ledger: Ledger) -> pd.DataFrame:
    """Merge overlapping rows of one id, such as transcripts. Copies elsewhere become id:chrom:start."""
    repeated = genes["gene"].duplicated(keep=False)
    if not repeated.any():
        return genes
    copies = merge_spans(genes[repeated], ["gene", "chrom"])
    apart = copies["gene"].duplicated(keep=False)
    if apart.any():
        shared = examples(copies["gene"][apart].unique())
        ledger.note(
            f"{label}: ids that stand at several places ({shared}) are tested at each, as id:chrom:start."
        )
        placed = [
            f"{g}:{c}:{s}" for g, c, s in zip(copies["gene"], copies["chrom"], copies["start"], strict=True)
        ]
        copies["gene"] = copies["gene"].where(~apart, placed)
    ledger.count("genes", rows_merged_by_id=int(repeated.sum()) - len(copies))
    return pd.concat([genes[~repeated], copies]).drop_duplicates("gene")


def _compare_extents(
    genes: pd.DataFrame, found: Annotation, spelling: dict[str, str], genotypes: Genotypes, ledger: Ledger
) -> None:
    """Warn of another assembly: SNPs past a stated end, or either file running on well past the other."""
    lengths = {spelling[name]: length for name, length in found.lengths.items() if name in spelling}
    positions, gene_ends = genotypes.snps["pos"].to_numpy(), genes["end"].to_numpy()
    snp_rows, signs = genotypes.snps.groupby("chrom", sort=False).indices, []
    for chrom, rows in sorted(genes.groupby("chrom", sort=False).indices.items()):
        if chrom not in snp_rows:
            continue
        snps, ends = positions[snp_rows[chrom]], np.sort(gene_ends[rows])
        if snps[-1] > lengths.get(chrom, snps[-1]):
            signs.append(f"{chrom} is {lengths[chrom]:,} bases long but has a SNP at {snps[-1]:,}")
            continue
        short, long = sorted((snps, ends), key=lambda places: places[-1])
        # The last of many places falls short of the end by about one gap, and seldom by twice the widest.
        if len(short) >= 20 and long[-1] - short[-1] > max(2 * np.diff(short).max(), 0.01 * long[-1]):
            signs.append(f"on {chrom} the genes end at {ends[-1]:,} and the SNPs at {snps[-1]:,}")
    if signs:
        ledger.note(
            f"{found.label} and {genotypes.label} may be on different assemblies: {'; '.join(signs[:3])}. "
            "Check this, unless one of them was cut to a region."
        )
