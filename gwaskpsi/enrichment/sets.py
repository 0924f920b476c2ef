"""Gene sets from GMT and GAF files, tables of genes and sets, and plain lists of genes."""

import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.lists import GeneFinder, read_gene_list
from gwaskpsi.io.tables import is_path, plain, read_grid
from gwaskpsi.io.text import examples, read_text

Finder = Callable[[str], list[int]]
Membership = tuple[str, str, list[str]]  # a set's id, its name, and the spellings of one gene in it

_TERM = re.compile(r"[A-Za-z]+:[0-9]+")  # such as GO:0009908
_BETWEEN_ITEMS = re.compile(r"\s*[,;|]\s*|\s+")
_NO_SET = {"", "-", ".", "na", "nan", "none"}
# A table with one of these columns describes the genes of a list, and does not assign them to sets.
_GENE_ATTRIBUTES = {"chr", "chrom", "chromosome", "strand", "start", "end", "symbol", "genesymbol", "alias"}
_GENE_ATTRIBUTES |= {"name", "genename", "description", "genedescription", "note", "notes", "reference"}


@dataclass(frozen=True)
class GeneSet:
    """A set's id, its name, and its members as ascending rows of the scan's genes."""

    id: str
    name: str
    members: Ints


def read_sets(source: Any, genes: pd.DataFrame, ledger: Ledger) -> list[GeneSet]:
    """Read gene sets, and find their members among the genes of a scan, by id or by symbol.

    Parameters
    ----------
    source : path, DataFrame, mapping or list
        A GMT or GAF file, a table with a column of genes and a column of sets, a mapping from each set's
        name to its genes, or a list of genes, which is one set.
    genes : DataFrame
        The scan's genes, with the columns `gene` and `name`.
    ledger : Ledger
        Receives a note on the entries that match no gene, or several.

    Returns
    -------
    list of GeneSet
        In the order of the source. Rows that share a set's id are one set.
    """
    find = cache(GeneFinder(genes))
    label = os.fspath(source) if is_path(source) else "The gene sets"
    memberships = _memberships(source, find, ledger)
    if memberships is None:
        name = Path(label).name.removesuffix(".gz").rsplit(".", 1)[0] if is_path(source) else "list"
        return [GeneSet(name, name, np.flatnonzero(read_gene_list(source, genes, ledger)))]

    names: dict[str, str] = {}
    members: dict[str, set[int]] = {}
    unmatched: dict[str, None] = {}
    for key, name, spellings in memberships:
        names.setdefault(key, name or key)
        found = members.setdefault(key, set())
        rows = next((rows for rows in map(find, spellings) if len(rows) == 1), [])
        found.update(rows)
        if not rows:
            unmatched[spellings[0]] = None
    if not any(members.values()):
        raise InputError(
            f"{label}: no entry names exactly one gene of the scan. It has {examples(unmatched)}; the scan "
            f"has {examples(genes['gene'])}. Give sets with ids or symbols of the scan's annotation."
        )
    if unmatched:
        ledger.note(
            f"{label}: matched {len(set().union(*members.values())):,} genes. Left out {len(unmatched):,} "
            f"entries that name no gene of the scan, or several: {examples(unmatched)}."
        )
    return [GeneSet(key, names[key], np.array(sorted(rows), np.int64)) for key, rows in members.items()]


def _memberships(source: Any, find: Finder, ledger: Ledger) -> Iterable[Membership] | None:
    """The source's pairs of a set and a gene; None if it is a list of genes."""
    if isinstance(source, Mapping):
        return [
            (str(key), "", [gene])
            for key, listed in source.items()
            for gene in (_genes_in(listed, find) if isinstance(listed, str) else map(str, listed))
        ]
    if is_path(source) and ".xls" not in Path(source).name.lower():
        lines = [line for line in read_text(source).split("\n") if line.strip() and line[0] != "#"]
        # Each line is parsed alone, so that a stray quote cannot swallow the next.
        rows = [[cell.strip() for cell in _cells(line)] for line in lines if line[0] != "!"]
        if rows and all(len(row) >= 13 and _TERM.fullmatch(row[4]) for row in rows[:20]):
            return _from_gaf(rows, source)
        if ".gmt" in Path(source).name.lower() or _has_rows_of_genes(rows[:200], find):
            return _from_gmt(rows, find)
    return _from_table(read_grid(source, "gene_sets", ledger).rows, find)


def _cells(line: str) -> list[str]:
    return next(csv.reader([line], delimiter="\t")) if '"' in line else line.split("\t")


def _genes_in(cell: str, find: Finder) -> list[str]:
    """One gene or several. A symbol such as PIP1;2 is not split."""
    return [cell] if find(cell) else [item for item in _BETWEEN_ITEMS.split(cell) if item]


def _from_gaf(rows: list[list[str]], source: Any) -> Iterator[Membership]:
    """GO annotation: a gene may be the object's id, its name, its symbol or one of its synonyms."""
    for row in rows:
        if len(row) < 11:
            raise InputError(f"{source}: the GAF line of {examples(row, 3)} is cut short. Download it again.")
        if "NOT" not in row[3].split("|"):
            yield row[4], "", [row[1], row[9], row[2], *row[10].split("|")]


def _has_rows_of_genes(rows: list[list[str]], find: Finder) -> bool:
    """Whether rows start with something else than a gene, and then name several different genes."""
    several = [not find(row[0]) and len({tuple(find(cell)) for cell in row[1:]} - {()}) > 1 for row in rows]
    return 2 * sum(several) > len(rows)


def _from_gmt(rows: list[list[str]], find: Finder) -> Iterator[Membership]:
    """A set on each line: its id, its description, which some files lack, and its genes."""
    described = 2 * sum(len(row) > 1 and bool(find(row[1])) for row in rows) <= len(rows)
    for key, *cells in rows:
        name = cells.pop(0) if described and cells else ""
        if name.lower() in _NO_SET or name.startswith("http"):
            name = ""
        yield from ((key, name, [cell]) for cell in cells if cell)


def _from_table(rows: list[list[str]], find: Finder) -> list[Membership] | None:
    """The column that names most genes, with a column of sets. Either may hold several in a cell."""
    table = pd.DataFrame(rows, dtype=object).fillna("")
    found = {
        column: {row for cell in set(table[column]) for gene in _genes_in(cell, find) for row in find(gene)}
        for column in table
    }
    genes = max(table, key=lambda column: len(found[column]))
    header = dict.fromkeys(table, "")
    if len(table) > 1 and not any(map(find, _genes_in(table.at[0, genes], find))):
        header, table = table.iloc[0].map(plain).to_dict(), table.iloc[1:]
    others = [
        column
        for column in table
        if column != genes
        and 2 * len(found[column]) <= len(found[genes])
        and header[column] not in _GENE_ATTRIBUTES
    ]
    listed = [_genes_in(cell, find) for cell in table[genes]]
    terms = [column for column in others if table[column].map(_TERM.match).notna().mean() > 0.1]
    # A column of sets has fewer values than there are genes, and is not a measurement.
    labels = [
        column
        for column in others
        if 2 * table[column].nunique() <= sum(map(len, listed))
        and not table[column].str.fullmatch(r"[-+.]?|-?[0-9]*\.[0-9]+(e.*)?").all()
    ]
    if not (sets := terms or labels):
        return None
    keys = table[sets[0]]
    # The sets' names are in a column with one value for each set.
    names = [column for column in table if column not in (genes, sets[0])]
    names = [column for column in names if table[column].groupby(keys).nunique().max() == 1]
    names = [column for column in names if 2 * table[column].nunique() > keys.nunique()]
    return [
        (key, name, [gene])
        for cell, name, members in zip(
            keys, table[names[0]] if names else [""] * len(keys), listed, strict=True
        )
        for key in (_TERM.findall(cell) if terms else []) or [cell]
        if key.lower() not in _NO_SET
        for gene in members
    ]
