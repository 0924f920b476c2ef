"""Genes from a table: one with a header, or BED, MAGMA's .gene.loc and PLINK's glist, which have none."""

import os
from typing import Any

import pandas as pd

from gwaskpsi.errors import InputError
from gwaskpsi.io.frames import as_text, is_frame, read_frame
from gwaskpsi.io.gff import Annotation
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.numbers import is_missing, is_number, parse_positions
from gwaskpsi.io.tables import HEAD_ROWS, Grid, is_path, plain, read_grid
from gwaskpsi.io.text import examples

# Each column's usual names, as `plain` leaves them, best first.
COLUMN_NAMES = {
    "gene": "genestableid ensemblgeneid geneid locustag locusid locus agi gene genes id entrezgeneid",
    "name": "genename genesymbol symbol externalgenename hgncsymbol name2 name",
    "chrom": "chrom chr chromosome chromosomename chromosomescaffoldname seqid seqname seqnames contig",
    "start": "genestartbp genestart start startposition startpos startbp begin from chromstart txstart",
    "end": "geneendbp geneend end stop endposition endpos endbp stopposition to chromend txend",
    "strand": "strand orientation",
    "description": "description genedescription note annotation function product",
}
_ZERO_BASED_NAMES = ("chromstart", "txstart")  # UCSC's
_STRANDS = {"+": "+", "1": "+", "+1": "+", "plus": "+", "forward": "+"}
_STRANDS |= {"-": "-", "-1": "-", "\u2212": "-", "\u22121": "-", "minus": "-", "reverse": "-"}


def read_gene_table(source: Any, ledger: Ledger) -> Annotation:
    """Read genes from a table, by its header or else by its shape.

    Parameters
    ----------
    source : path or DataFrame
    ledger : Ledger

    Returns
    -------
    Annotation
    """
    file_name = os.path.basename(source).lower().removesuffix(".gz") if is_path(source) else ""
    if is_frame(source):
        (label, table), kind = read_frame(source, "genes", ledger), "table"
    else:
        grid = read_grid(source, "genes", ledger)
        header = next((i for i, row in enumerate(grid.rows[:HEAD_ROWS]) if _is_header(row)), None)
        table, kind = (
            _without_header(grid, file_name, ledger)
            if header is None
            else (grid.table(header, header + 1), "table")
        )
        label = grid.label
    places = _places(list(table.columns))
    if not _is_header(list(table.columns)):
        raise _unknown_columns(label, list(table.columns))
    if table.columns[0] == "" and "gene" not in places and not all(map(is_number, as_text(table.iloc[:, 0]))):
        places["gene"] = 0  # row names
    if kind == "table" and (
        plain(table.columns[places["start"]]) in _ZERO_BASED_NAMES or file_name.endswith(".bed")
    ):
        kind = "BED"
    if kind == "table" and not places.keys() & {"gene", "name"}:
        raise InputError(
            f"{label}: no column of {examples(table.columns, 12)} names the genes. Head it 'gene'."
        )
    text = {role: as_text(table.iloc[:, i]) for role, i in places.items() if role not in ("start", "end")}
    cells = pd.DataFrame(dict.fromkeys(COLUMN_NAMES, "") | text, table.index, dtype=object)
    cells = cells.assign(start=table.iloc[:, places["start"]], end=table.iloc[:, places["end"]])

    unplaced = (
        cells[["start", "end"]].map(lambda c: is_missing(c) if isinstance(c, str) else pd.isna(c)).all(axis=1)
    )
    unplaced |= cells["gene"].str.lower().isin(["total", "sum"]) & (cells.index == cells.index[-1])
    if unplaced.any():
        ledger.count("genes", without_position=int(unplaced.sum()))
        ledger.note(f"{label}: skipped rows without a position, on lines {examples(cells.index[unplaced])}.")
        cells = cells[~unplaced]
    start, end = (parse_positions(cells[side], label, side) for side in ("start", "end"))
    strand = cells["strand"].map(lambda cell: _STRANDS.get(cell.lower().removesuffix(".0"), "."))
    bad = ((start > end) & (strand != "-")) | (cells["chrom"] == "")
    if bad.any() or cells.empty:
        place = f", line {cells.index[bad][0]}" if bad.any() else ""
        raise InputError(
            f"{label}{place}: a gene needs a chromosome, and a start not after its end. Correct it."
        )
    start, end = start.where(start <= end, end) + (kind == "BED"), end.where(start <= end, start)
    names = cells["name"].where(~cells["name"].isin([".", "NA"]), "")
    ids = cells["gene"].where(~cells["gene"].isin(["", "."]), names)
    ids = [name or f"{c}:{s}-{e}" for name, c, s, e in zip(ids, cells["chrom"], start, end, strict=True)]
    chrom = cells["chrom"].str.normalize("NFKC").str.replace(r"^([0-9]+)\.0$", r"\1", regex=True)
    end = end.clip(lower=start)
    return Annotation(
        label, kind, cells.assign(gene=ids, name=names, chrom=chrom, start=start, end=end, strand=strand)
    )


def _unknown_columns(label: str, row: list[str]) -> InputError:
    return InputError(
        f"{label}: cannot tell its columns from '{' '.join(row)[:100]}'. Head them gene, chrom, start and "
        "end; or give GFF3, GTF, BED, MAGMA's .gene.loc or PLINK's glist."
    )


def _places(row: list[str]) -> dict[str, int]:
    names = [plain(cell) for cell in row]
    best = {
        role: next((n for n in usual.split() if n in names), None) for role, usual in COLUMN_NAMES.items()
    }
    places = {role: names.index(name) for role, name in best.items() if name}
    if best["gene"] in ("geneid", "locustag", "genestableid", "ensemblgeneid") and "gene" in names:
        places.setdefault("name", names.index("gene"))
    return places


def _is_header(row: list[str]) -> bool:
    return {"chrom", "start", "end"} <= _places(row).keys()


def _without_header(grid: Grid, file_name: str, ledger: Ledger) -> tuple[pd.DataFrame, str]:
    """The table with its columns named, and its format."""

    def spans(row: list[str], first: int) -> bool:
        return len(row) > first + 1 and is_number(row[first]) and is_number(row[first + 1])

    start = next((i for i, row in enumerate(grid.rows[:HEAD_ROWS]) if spans(row, 1) or spans(row, 2)), None)
    above = grid.rows[start - 1] if start else []
    headed = len(above) >= max(1, grid.width - 1) and all(above[1:]) and above[0] not in ("track", "browser")
    if start is None or (headed and grid.separator != " ") or len(_places(above)) > 1:
        raise _unknown_columns(grid.label, above or grid.rows[0])
    table = grid.table(None, start)
    rows, width = table.to_numpy()[: 20 * HEAD_ROWS].tolist(), table.shape[1]
    id_first, chrom_first = (2 * sum(spans(row, first) for row in rows) > len(rows) for first in (2, 1))
    if id_first and chrom_first and not file_name.endswith(".bed"):
        # Both ids and chromosomes are numbers. Chromosomes repeat, and a start lies near its end.
        repeats = table.iloc[:, 1].nunique() - table.iloc[:, 0].nunique()
        chrom_first = repeats > 0 or (repeats == 0 and any(len(row[1]) > 2 for row in rows))
    if not id_first and not chrom_first:
        raise _unknown_columns(grid.label, rows[0])
    stranded = width > 4 and table.iloc[:, 4].isin(["+", "-", "."] if chrom_first else [*_STRANDS, "."]).all()
    names, kind = ["gene", "chrom", "start", "end", *["strand"] * int(stranded), "name"], "gene.loc"
    if chrom_first:
        names = ["chrom", "start", "end", "gene", *["score"] * (width > 5 or not stranded), "strand"]
        tracked = any(row[0].startswith(("track", "browser")) for row in grid.rows[:start])
        bed = file_name.endswith(".bed") or ("glist" not in file_name and (tracked or width not in (4, 5)))
        kind = "BED" if bed else "glist"
    if kind == "glist" and "glist" not in file_name and grid.separator != " ":
        ledger.note(
            f"{grid.label}: starts are read as 1-based, as in a glist. If it is BED, end its name in .bed."
        )
    return table.iloc[:, : len(names)].set_axis(names[:width], axis=1), kind
