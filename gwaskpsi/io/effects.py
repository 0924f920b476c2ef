"""The variants' predicted consequences as one table, and the genes that they belong to."""

import re
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gwaskpsi.errors import InputError
from gwaskpsi.io.consequences import Annotations, consequence_class, split_terms
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.stream import first_bytes, positions, read_blocks
from gwaskpsi.io.tables import is_path, plain, read_rows
from gwaskpsi.io.text import examples
from gwaskpsi.io.variants import at_places
from gwaskpsi.io.vcf import vcf_lines

if TYPE_CHECKING:
    from gwaskpsi.io.genotypes import Genotypes

_COLUMNS = {  # each in order of preference
    "snp": "snp snpid uploadedvariation variant variantid id marker rs rsid",
    "location": "location",
    "chrom": "chrom chr chromosome",
    "pos": "pos position bp",
    "alt": "alt allele",
    "gene": "gene geneid anngeneid genename symbol anngene locus",
    "terms": "consequence consequences effect anneffect annotation anno terms type class impact",
}


def read_effects(source: Any, genotypes: Genotypes) -> pd.DataFrame:
    """Read the table or annotated VCF of --effects.

    Parameters
    ----------
    source : path or DataFrame
    genotypes : Genotypes

    Returns
    -------
    DataFrame
        As `Genotypes.effects`.
    """
    if is_path(source) and first_bytes(Path(source)).startswith((b"##fileformat=VCF", b"BCF", b"##INFO")):
        label, table = str(source), _vcf_effects(Path(source))
    else:
        label, table = _table_effects(source)
    effects = match_effects(table, genotypes)
    if effects.empty:
        named = table["snp"] if "snp" in table else table["chrom"] + ":" + table["pos"].astype(str)
        raise InputError(
            f"{label}: no variant is among the genotypes. It has {examples(named, 3)}; they have "
            f"{examples(genotypes.snps['snp'], 3)}. Name variants by id or as chrom:pos."
        )
    return effects


def match_effects(table: pd.DataFrame, genotypes: Genotypes) -> pd.DataFrame:
    """Give consequences to the SNPs that they name.

    Parameters
    ----------
    table : DataFrame
        Columns gene and terms; snp, or chrom and pos, or all three; and perhaps ref and alt.
    genotypes : Genotypes

    Returns
    -------
    DataFrame
        As `Genotypes.effects`.
    """
    pairs = genotypes.locate(table["snp"].tolist() if "snp" in table else [])
    if "pos" in table:
        rest = table[~table.index.isin(pairs["query"])]
        pairs = pd.concat([pairs, at_places(genotypes.snps, rest)], ignore_index=True)
    if "alt" in table:  # the id or place of a site with several alleles finds the SNP of each
        alt, snps = table["alt"].to_numpy()[pairs["query"]], genotypes.snps.iloc[pairs["snp"]]
        same = pd.Series((snps["effect_allele"].to_numpy() == alt) | (snps["other_allele"].to_numpy() == alt))
        pairs = pairs[(same | ~same.groupby(pairs["query"].to_numpy()).transform("any")).to_numpy()]
    rows = table.iloc[pairs["query"]]
    return _merged(pairs["snp"].to_numpy(), rows["gene"].to_numpy(), rows["terms"].to_numpy())


def _merged(snps: Any, genes: Any, terms: Any) -> pd.DataFrame:
    """A row for each SNP and gene, with the terms of all its transcripts."""
    table = pd.DataFrame({"snp": snps, "gene": genes, "terms": pd.Series(terms, dtype=object)})
    table = table.drop_duplicates().sort_values(["snp", "gene"], ignore_index=True)
    first = np.flatnonzero(~table.duplicated(["snp", "gene"]))
    joined: Any = np.add.reduceat((table["terms"] + "&").to_numpy(object), first) if len(first) else []
    codes, texts = pd.factorize(np.asarray(joined, object))
    tidy = np.array(["&".join(sorted(set(split_terms(text)))) for text in texts], object)
    classes = np.array([consequence_class(text) for text in tidy], object)
    table = table.iloc[first].reset_index(drop=True)
    return table[["snp", "gene"]].assign(consequence=classes[codes], terms=tidy[codes])


def _vcf_effects(path: Path) -> pd.DataFrame:
    header, columns, lines = vcf_lines(path)
    if absent := {"POS", "REF", "ALT", "INFO"} - set(columns):
        raise InputError(f"{path} has no column {examples(sorted(absent))}. Give a VCF from SnpEff or VEP.")
    annotations, width = Annotations(header), columns.index("INFO") + 1
    wanted = [columns.index(name) for name in ("REF", "ALT", "INFO")]
    sites = ((n, "\t".join(line.rstrip("\n").split("\t", width)[:width]) + "\t\n") for n, line in lines)
    for block in read_blocks(sites, str(path), width, 1):
        places = positions([cells[1] for cells in block.leading], block.lines, str(path))
        for cells, pos in zip(block.leading, places.tolist(), strict=True):
            annotations.add(cells[0], pos, *(cells[column] for column in wanted))
    if (table := annotations.table()) is None:
        raise InputError(f"{path} has no ANN, EFF or CSQ in its INFO column. Annotate it with SnpEff or VEP.")
    return table


def _table_effects(source: Any) -> tuple[str, pd.DataFrame]:
    label, _, rows = read_rows(source, "effects", Ledger())
    head = list(islice(rows, 1))
    names = [plain(cell) for _, cells in head for cell in cells]
    places = {
        role: names.index(found[0])
        for role, known in _COLUMNS.items()
        if (found := [name for name in known.split() if name in names])
    }
    if "terms" in places and ({"snp", "location"} & places.keys() or {"chrom", "pos"} <= places.keys()):
        head = []
    elif len(names) == 3 and not places:  # REGENIE's annotation file
        places = {"snp": 0, "gene": 1, "terms": 2}
    else:
        raise InputError(
            f"{label} must have the columns snp (or chrom and pos), gene and consequence, but it has "
            f"{examples(head[0][1] if head else [], 8)}. Name them so."
        )
    lines, cells = [], []
    for line, row in chain(head, rows):
        if len(row) <= max(places.values()):
            raise InputError(f"{label}, line {line}: {len(row)} columns where {len(names)} were expected.")
        lines.append(line)
        cells.append([row[place] for place in places.values()])
    table = pd.DataFrame(cells, columns=list(places), dtype=object)
    if "location" in table and "pos" not in table:
        table[["chrom", "pos"]] = table["location"].str.extract(r"^(.+):([0-9]+)").fillna("0")
    if {"chrom", "pos"} <= set(table):
        table["pos"] = positions(table["pos"], lines, label)
    else:
        table = table.drop(columns="pos", errors="ignore")
    table["gene"] = table["gene"].replace(["-", ".", "NA"], "") if "gene" in table else ""
    return label, table


def of_genes(genotypes: Genotypes, genes: pd.DataFrame) -> pd.DataFrame:
    """Give each consequence to its gene of the annotation.

    Genes are known by id or by symbol. A consequence that names no gene goes to those that span its SNP.
    So do all, if most of the genes named are not in the annotation, as when it has other ids or is a tiling.

    Parameters
    ----------
    genotypes : Genotypes
    genes : DataFrame
        Columns gene, name, chrom, start and end, with chromosomes spelt as in the genotypes.

    Returns
    -------
    DataFrame
        Columns snp (row of `genotypes.snps`), gene (row of `genes`), consequence and terms.
    """
    effects = genotypes.effects
    if effects is None:
        return _merged(np.zeros(0, int), np.zeros(0, int), [])
    symbols = genes["name"].reset_index(drop=True).dropna().drop_duplicates(keep=False)
    known = {str(name).lower(): row for row, name in chain(symbols.items(), enumerate(genes["gene"])) if name}
    codes, names = pd.factorize(effects["gene"])
    found = np.array([_gene_row(name, known) for name in names], int)
    unnamed = np.asarray(names == "")
    by_place = (unnamed if 2 * (found >= 0).sum() >= (~unnamed).sum() else found < 0)[codes]
    entries, rows = [np.flatnonzero(found[codes] >= 0)], [found[codes][found[codes] >= 0]]
    spots = genotypes.snps.iloc[effects["snp"][by_place]].assign(entry=np.flatnonzero(by_place))
    for chrom, part in spots.groupby("chrom"):
        here, entry = np.flatnonzero(genes["chrom"] == chrom), part["entry"].to_numpy()
        begin = part["pos"].searchsorted(genes["start"].to_numpy()[here])
        end = part["pos"].searchsorted(genes["end"].to_numpy()[here], "right")
        entries += [entry[a:b] for a, b in zip(begin, end, strict=True)]
        rows.append(np.repeat(here, end - begin))
    chosen = effects.iloc[np.concatenate(entries)]
    return _merged(chosen["snp"].to_numpy(), np.concatenate(rows), chosen["terms"].to_numpy())


def _gene_row(name: str, known: dict[str, int]) -> int:
    """Programs add a prefix such as gene: to an id, and versions or transcripts' numbers after dots."""
    name = name.lower()
    if name not in known:
        name = re.sub(r"^(gene|transcript)[:_-]", "", name)
    while name not in known and "." in name:
        name = name.rpartition(".")[0]
    return known.get(name, -1)
