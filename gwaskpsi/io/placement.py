"""Putting the SNPs and the genes on the same chromosomes."""

import re
from collections import Counter
from typing import Any

import pandas as pd

from gwaskpsi.errors import InputError
from gwaskpsi.io import chromosomes
from gwaskpsi.io.genotypes import Genotypes
from gwaskpsi.io.gff import Annotation
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.numbers import parse_positions
from gwaskpsi.io.tables import read_grid
from gwaskpsi.io.text import examples

_PART = re.compile(r"(?i)[_.-]?(part|seg)[_.-]?[0-9]+$")
_OFTEN_UNTYPED = {"x", "y", "z", "w", "mt", "pt"}


def apply_chr_map(source: Any, genotypes: Genotypes, ledger: Ledger) -> tuple[Genotypes, dict[str, str]]:
    """Read --chr-map: a chromosome of the genotypes, its name in the annotation, and perhaps a shift.

    Parameters
    ----------
    source : path, DataFrame, dict or list of rows
    genotypes : Genotypes
    ledger : Ledger

    Returns
    -------
    genotypes : Genotypes
        Pieces that are shifted or joined take the annotation's name. Other chromosomes keep theirs.
    names : dict
        The genotypes' name for each chromosome of the annotation that the map lists.
    """
    if isinstance(source, dict):
        source = [
            [name, *(rest if isinstance(rest, list | tuple) else [rest])] for name, rest in source.items()
        ]
    grid, present = read_grid(source, "chr_map", ledger), genotypes.snps["chrom"].unique()
    table = pd.DataFrame(
        [[*row, "", ""][:3] for row in grid.rows], grid.lines, ["snps", "genes", "shift"], object
    )
    spelling = chromosomes.match(table["snps"], present)
    if not spelling:
        raise InputError(
            f"{grid.label}: its first column ({examples(table['snps'])}) names no chromosome of "
            f"{genotypes.label} ({examples(present)}). Put the genotypes' name first, then the annotation's."
        )
    table = table.assign(snps=table["snps"].map(spelling)).dropna().drop_duplicates()
    if (bad := table["snps"].duplicated() | (table["genes"] == "")).any():
        raise InputError(
            f"{grid.label}, line {table.index[bad][0]}: give chromosome {table['snps'][bad].iloc[0]} one "
            "name in the annotation, in the second column."
        )
    shift = parse_positions(table["shift"].str.removeprefix("-").replace("", "0"), grid.label, "shift")
    shift = shift.mask(table["shift"].str.startswith("-"), -shift)
    pieces = table["genes"].duplicated(keep=False) | (shift != 0)
    if (twice := table.assign(shift=shift).duplicated(["genes", "shift"])).any():
        raise InputError(
            f"{grid.label}, line {table.index[twice][0]}: two pieces of "
            f"{table['genes'][twice].iloc[0]} start "
            "at the same place. In a third column, give the number of bases that come before each."
        )
    names = dict(zip(table["genes"], table["genes"].where(pieces, table["snps"]), strict=True))
    ledger.count("chr_map", chromosomes=len(table), moved=int(pieces.sum()))
    if not pieces.any():
        return genotypes, names
    moves, old = table.assign(shift=shift)[pieces].set_index("snps"), genotypes.snps["chrom"]
    positions = genotypes.snps["pos"] + old.map(moves["shift"]).fillna(0).astype("int64")
    if positions.min() < 1:
        raise InputError(f"{grid.label}: the shift of {old[positions < 1].iloc[0]} puts SNPs before base 1.")
    return genotypes.moved(old.map(moves["genes"]).fillna(old).to_numpy(object), positions.to_numpy()), names


def match_chromosomes(
    found: Annotation, genotypes: Genotypes, given: dict[str, str], ledger: Ledger
) -> tuple[Genotypes, dict[str, str]]:
    """Pair the annotation's chromosomes with the genotypes', and stop if most of both are left over.

    Parameters
    ----------
    found : Annotation
    genotypes : Genotypes
    given : dict
        The names from `apply_chr_map`, which come first.
    ledger : Ledger

    Returns
    -------
    genotypes : Genotypes
        With the pseudoautosomal SNPs on X, whose positions they have.
    spelling : dict
        The genotypes' name for each of the annotation's chromosomes that has SNPs.
    """
    n_genes, n_snps = (
        Counter(found.genes["chrom"]),
        genotypes.snps["chrom"].value_counts(sort=False).to_dict(),
    )
    mapped = {name: given[key] for name, key in chromosomes.match(n_genes, given, found.aliases).items()}
    meant = {name: chromosomes.key(found.aliases.get(name, name)) for name in n_genes}
    x = next((name for name in n_genes if meant[name] == "x"), None)
    extra = ["XY", "PAR1", "PAR2"] if x and {"xy", "par1", "par2"}.isdisjoint(meant.values()) else []
    spelling = chromosomes.match([*n_genes, *extra], n_snps.keys() - mapped.values(), found.aliases) | mapped
    if x and (pseudoautosomal := [spelling.pop(name) for name in extra if name in spelling]):
        names, target = genotypes.snps["chrom"], spelling.setdefault(x, x)
        names = names.mask(names.isin(pseudoautosomal), target)
        genotypes = genotypes.moved(names.to_numpy(object), genotypes.snps["pos"].to_numpy())
        n_snps = names.value_counts(sort=False).to_dict()
        ledger.note(
            f"{genotypes.label}: the pseudoautosomal SNPs of {examples(pseudoautosomal)} are on {target}."
        )
    keys = {name: chromosomes.key(target) for name, target in spelling.items() if name not in mapped}
    if coded := [
        f"{n} as {spelling[n]}" for n, key in keys.items() if key not in (meant[n], chromosomes.key(n))
    ]:
        ledger.note(
            f"{found.label}: chromosomes are matched by PLINK's numbering: {examples(sorted(coded))}."
        )

    no_snps = chromosomes.in_order(n_genes.keys() - spelling.keys())
    no_genes = chromosomes.in_order(n_snps.keys() - spelling.values())
    parts = chromosomes.match({_PART.sub("", name) for name in no_genes if _PART.search(name)}, n_genes)
    # An annotation of a few genes leaves most SNPs over too, but all its own chromosomes match.
    lost_genes = sum(n_genes[name] for name in no_snps if meant[name] not in _OFTEN_UNTYPED)
    lost_snps = sum(n_snps[name] for name in no_genes) / len(genotypes.snps)
    if not spelling or parts or (lost_snps > 0.5 and 4 * lost_genes > len(found.genes)):
        cure = "a line for each chromosome: its name in the genotypes, then in the annotation"
        if parts:
            cure += (
                ". The positions of a later part must be shifted too: add the bases before it as a "
                "third column"
            )
        raise InputError(
            f"{found.label} and {genotypes.label} name their chromosomes differently: {lost_snps:.0%} of the "
            f"SNPs match no gene's. The genes are on {examples(no_snps or n_genes, 12)}; the SNPs are on "
            f"{examples(no_genes, 12)}. Give --chr-map FILE, with {cure}."
        )
    off = sum(n_genes[name] for name in no_snps)
    if off:
        cure = f" If the genotypes call them otherwise ({examples(no_genes, 8)}), give --chr-map." * bool(
            no_genes
        )
        ledger.note(
            f"{found.label}: {off:,} genes are on chromosomes without SNPs ({examples(no_snps, 8)}).{cure}"
        )
    return genotypes, spelling
