"""Lists of samples and of genes, and sets of SNPs given by id."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Bools, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.annotation import in_genome_order
from gwaskpsi.io.genetable import COLUMN_NAMES
from gwaskpsi.io.genotypes import Genotypes
from gwaskpsi.io.gff import TRANSCRIPT_SUFFIX
from gwaskpsi.io.layout import headed_table, join_by_id
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.samples import Roster, n_matched
from gwaskpsi.io.tables import Grid, plain, read_grid
from gwaskpsi.io.text import examples

_MEMBER = re.compile(r"[0-9]{1,2}[A-Za-z]?")  # what follows the semicolon in a symbol such as PHT1;4
_BETWEEN_IDS = re.compile(rf"(?:[\s,]|(?<![0-9]);|;(?!{_MEMBER.pattern}(?:[\s,;]|$)))+")
_GENE_HEADERS = {*COLUMN_NAMES["gene"].split(), *COLUMN_NAMES["name"].split(), "genelist", "x"}
_SET_HEADERS = {"set", "setid", "setname", "group", *_GENE_HEADERS}


def read_sample_list(source: Any, role: str, roster: Roster, ledger: Ledger) -> Bools:
    """Read --keep or --remove. Only --remove may name no sample.

    Parameters
    ----------
    source : path, DataFrame or list
    role : {"keep", "remove"}
    roster : Roster
    ledger : Ledger

    Returns
    -------
    ndarray of bool
        Whether each genotyped sample is listed.
    """
    grid, listed = read_grid(source, role, ledger, may_be_empty=role == "remove"), np.zeros(len(roster), bool)
    if len(grid.rows) <= grid.headed and role == "remove":
        return listed
    top, whole = grid.rows[0], [" ".join(row) for row in grid.rows]
    if len(grid.rows) == 1 and n_matched(roster.find(top)) > 1 and tuple(top[:2]) not in roster.by_pair:
        grid = Grid(grid.label, None, grid.lines * len(top), [[cell] for cell in top])
    elif grid.separator == " " and n_matched(roster.find(whole)):  # ids with spaces, as VCF allows
        grid = replace(grid, rows=[[name] for name in whole])
    table = grid.table(0, 1) if grid.headed else headed_table(grid, roster)
    joined = join_by_id(table, grid.label, roster, with_values=False)
    unknown = [name for name, row in zip(joined.ids, joined.found, strict=True) if row < 0]
    if len(unknown) == len(joined.ids) and role != "remove":
        raise InputError(roster.mismatch(grid.label, joined.ids))
    if unknown:
        ledger.note(f"{grid.label}: {len(unknown):,} rows name no genotyped sample ({examples(unknown)}).")
    listed[joined.found[joined.found >= 0]] = True
    ledger.count(
        role, rows=len(joined.ids), samples_matched=int(listed.sum()), rows_not_genotyped=len(unknown)
    )
    return listed


class GeneFinder:
    """Find genes by id, by id in any letter case, by symbol, or by id with or without a suffix.

    Parameters
    ----------
    genes : DataFrame
        With the columns gene and name.

    Attributes
    ----------
    families : set of str
        What comes before the semicolon in symbols such as PHT1;4, in lower case.
    """

    def __init__(self, genes: pd.DataFrame) -> None:
        self._levels: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(4)]
        for row, (gene, name) in enumerate(zip(genes["gene"].tolist(), genes["name"].tolist(), strict=True)):
            keys = (gene, gene.lower(), name.lower(), TRANSCRIPT_SUFFIX.sub("", gene.lower()))
            for level, key in zip(self._levels, keys, strict=True):
                level[key].append(row)
        self.families = {key.partition(";")[0] for level in self._levels[1:3] for key in level if ";" in key}

    def __call__(self, text: str) -> list[int]:
        """The rows of the genes that `text` names: none, one, or several that share a symbol."""
        exact, caseless, symbols, stems = self._levels
        name = re.sub("^gene[:-]", "", text.lower())
        stem = TRANSCRIPT_SUFFIX.sub("", name)
        found = (
            exact.get(text)
            or caseless.get(name)
            or symbols.get(name)
            or caseless.get(stem)
            or stems.get(stem)
        )
        while not found and "." in name and not _BETWEEN_IDS.search(name):  # a release, as in X.1.v2.1
            name = name.rpartition(".")[0]
            found = None if name.isdigit() else caseless.get(name)
        return found or []


def read_gene_list(source: Any, genes: pd.DataFrame, ledger: Ledger) -> Bools:
    """Read a list of genes' ids or symbols.

    Parameters
    ----------
    source : path, DataFrame or list
    genes : DataFrame
        The annotation.
    ledger : Ledger
        Told of the entries that match no gene, or several.

    Returns
    -------
    ndarray of bool
        Whether each gene is listed.
    """
    grid, find = read_grid(source, "gene_list", ledger), GeneFinder(genes)
    listed = np.zeros(len(genes), bool)
    unknown, ambiguous = [], []
    entries = list(dict.fromkeys(_entries(grid, find)))
    for entry in entries:
        rows = find(entry)
        if len(rows) == 1:
            listed[rows] = True
        elif rows:
            ambiguous.append(f"{entry} ({' or '.join(genes['gene'].iloc[rows[:3]])})")
        else:
            unknown.append(entry)
    if ambiguous:
        ledger.note(
            f"{grid.label}: left out as they name several genes: {examples(ambiguous, 50)}. Give their ids."
        )
    if not listed.any():
        raise InputError(
            f"{grid.label}: no entry names exactly one gene of the annotation. "
            f"It has {examples(ambiguous + unknown)}; the annotation has {examples(genes['gene'])}. "
            "List ids of that kind."
        )
    if unknown:
        ledger.note(
            f"{grid.label}: {len(unknown):,} entries are not in the annotation: {examples(unknown, 50)}."
        )
    ledger.count(
        "gene_list",
        entries=len(entries),
        genes_matched=int(listed.sum()),
        unknown=unknown,
        ambiguous=ambiguous,
    )
    return listed


def _entries(grid: Grid, find: GeneFinder) -> list[str]:
    """A table's column that names most genes; or every word, where the file is nothing but genes."""
    if grid.separator == ";":
        grid = replace(grid, rows=[_whole_symbols(row, find, grid.width) for row in grid.rows])
    words = [word for row in grid.rows for cell in row for word in _BETWEEN_IDS.split(cell) if word]
    headers = [
        i
        for i, row in enumerate(grid.rows[:5])
        if any(plain(c) in _GENE_HEADERS and not find(c) for c in row)
    ]
    rows = (
        grid.rows[headers[0] + 1 :]
        if headers and not any(map(find, sum(grid.rows[: headers[0]], [])))
        else grid.rows
    )
    columns = [
        [row[i] for row in rows if i < len(row) and row[i]] for i in range(max(map(len, rows), default=1))
    ]
    best = max(
        columns, key=lambda cells: len({tuple(found) for found in map(find, cells) if len(found) == 1})
    )
    entries = [
        cell if find(cell) or not find(first := _BETWEEN_IDS.split(cell)[0]) else first for cell in best
    ]
    genes = [word for word in words if find(word) and not word.isdigit()]  # a number may be a chromosome
    if rows is grid.rows and (len(rows) == 1 or 3 * len(genes) > 2 * len(words)):
        return entries if len(words) == len(rows) else words
    return entries


def _whole_symbols(row: list[str], find: GeneFinder, width: int) -> list[str]:
    """Join again the symbols that were cut at their semicolon."""
    cells = row[:1]
    for cell in row[1:]:
        family = cells[-1].split()[-1].rpartition(",")[2] if cells[-1] else ""
        symbol = family.lower() in find.families or (family[-1:].isdigit() and len(row) > width)
        if symbol and ";" not in family and _MEMBER.fullmatch(_BETWEEN_IDS.split(cell)[0]):
            cells[-1] += f";{cell}"
        else:
            cells.append(cell)
    return cells


@dataclass(frozen=True)
class SnpSets:
    """The sets of --sets, in genome order."""

    genes: pd.DataFrame  # as an annotation: each set on the chromosome that holds most of its SNPs
    snps: list[Ints]


def read_sets(source: Any, genotypes: Genotypes, annotation: pd.DataFrame | None, ledger: Ledger) -> SnpSets:
    """Read sets of SNPs.

    Parameters
    ----------
    source : path, DataFrame or list
    genotypes : Genotypes
    annotation : DataFrame or None
        A set that bears a gene's id takes its symbol and description.
    ledger : Ledger

    Returns
    -------
    SnpSets
    """
    grid = read_grid(source, "sets", ledger)
    pairs = pd.DataFrame(_set_members(grid), columns=["gene", "id"], dtype=object).drop_duplicates(
        ignore_index=True
    )
    found = genotypes.locate(pairs["id"].tolist())
    if found.empty:
        raise InputError(
            f"{grid.label}: no SNP matches those of {genotypes.label}. It has {examples(pairs['id'])}; "
            f"the genotypes have {examples(genotypes.snps['snp'])}. "
            "Put the set's name first, then SNP ids or chrom:pos."
        )
    members = genotypes.snps.iloc[found["snp"]][["chrom", "pos"]].assign(
        gene=pairs["gene"].to_numpy()[found["query"]]
    )
    members = members.reset_index(names="snp").drop_duplicates(["gene", "snp"]).sort_values("snp")
    spans = members.groupby(["gene", "chrom"], sort=False)["pos"].agg(["size", "min", "max"]).reset_index()
    homes = spans.sort_values("size", ascending=False, kind="stable").drop_duplicates("gene")
    genes = (
        homes.rename(columns={"min": "start", "max": "end"}).set_index("gene").reindex(pairs["gene"].unique())
    )
    genes = genes.fillna({"chrom": ".", "start": 0, "end": 0}).astype({"start": np.int64, "end": np.int64})
    known = annotation.set_index("gene") if annotation is not None else pd.DataFrame()
    genes = genes.join(known.reindex(columns=["name", "strand", "description"]).astype(object))
    genes = genes.reset_index(names="gene").fillna({"strand": ".", "description": ""})
    genes = in_genome_order(genes.assign(name=genes["name"].fillna(genes["gene"])))

    unknown = pairs["id"].drop(found["query"]).unique()
    ledger.count("sets", read=len(genes), snps_matched=int(found["snp"].nunique()), ids_unknown=len(unknown))
    if len(unknown):
        ledger.note(
            f"{grid.label}: {len(unknown):,} ids are not among the placed SNPs ({examples(unknown)})."
        )
    if len(spread := spans["gene"][spans["gene"].duplicated()].unique()):
        ledger.note(
            f"{grid.label}: {len(spread):,} sets span chromosomes ({examples(spread)}). "
            "The mixed model leaves out only the chromosome that holds most of a set, which costs some power."
        )
    indices, rows = members["snp"].to_numpy(), members.groupby("gene").indices
    return SnpSets(genes, [indices[rows.get(gene, [])] for gene in genes["gene"]])


def _set_members(grid: Grid) -> list[tuple[str, str]]:
    """Pairs (set, SNP) from PLINK's .set, or from lines that start with the set's name."""
    between = ";" if grid.separator == ";" else " "
    rows = [[word for word in _BETWEEN_IDS.split(between.join(row)) if word] or [""] for row in grid.rows]
    pairs: list[tuple[str, str]] = []
    if rows[-1][-1] == "END":
        name = None
        for word in (word for row in rows for word in row):
            if name is None or word == "END":
                name = None if word == "END" else word
            else:
                pairs.append((name, word))
        return pairs
    headed = grid.headed or (len(rows[0]) == 2 and plain(rows[0][0]) in _SET_HEADERS)
    for cells, words in zip(grid.rows[headed:], rows[headed:], strict=True):
        name = cells[0] if grid.separator in (None, "\t") and len(cells) > 1 and cells[0] else words[0]
        ids = words[len(_BETWEEN_IDS.split(name)) :]
        if ids[:1] in (["var"], ["anno"], ["weight"]):
            ids = ids[1:] if ids[0] == "var" else []  # SAIGE: a line of variants, then lines about them
        elif len(ids) > 2 and ids[1].isdigit() and not ids[2].isdigit():
            ids = ids[2:]  # regenie: name, chromosome, position, ids
        elif ids and re.fullmatch(r"[^:]+:[0-9]+:[0-9]+", ids[0]):
            ids = ids[1:]  # MAGMA: name, chrom:start:end, ids
        pairs += [(" ".join(name.split()), snp) for snp in ids]
    return pairs
