"""Kendall's τ between a scan's methods and another tool's gene results."""

from pathlib import Path

import numpy as np
import pandas as pd

from gwaskpsi.errors import InputError
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.numbers import decimal_marks, is_missing, to_numbers
from gwaskpsi.io.tables import HEAD_ROWS, Grid, plain, read_grid
from gwaskpsi.io.text import examples
from gwaskpsi.results.concordance import kendall_tau
from gwaskpsi.results.folder import finished_traits, read_trait

# Column names in order of preference, without case or punctuation. MAGMA writes GENE and P, or P_MULTI.
GENE_COLUMNS = ("gene", "geneid", "setid", "set", "region", "id", "genename", "symbol", "name")
P_COLUMNS = ("p", "pvalue", "pval", "pmulti", "pjoint")


def compare(
    folder: str | Path,
    other: str | Path | pd.DataFrame,
    *,
    trait: str | None = None,
    gene_column: str | None = None,
    p_column: str | None = None,
) -> pd.DataFrame:
    """Compute Kendall's τ-b between each method's p-values and another tool's.

    Genes are matched by id, or else by a symbol that only one gene has.

    Parameters
    ----------
    folder : str or Path
        A scan's `out`.
    other : str, Path or DataFrame
        The other tool's table of genes, with a header.
    trait : str, optional
        By default, every trait.
    gene_column, p_column : str, optional
        The columns of `other`, if they are not among GENE_COLUMNS and P_COLUMNS.

    Returns
    -------
    DataFrame
        A row for each trait and method, with the columns trait, method, other, tau and n_genes.
    """
    traits = finished_traits(folder)
    if trait is not None and trait not in traits:
        raise InputError(f"{folder} has no finished trait {trait}. Give one of {examples(traits, 20)}.")
    grid = read_grid(other, "other", Ledger())
    theirs = _read_p_values(grid, gene_column, p_column)
    rows = []
    for name in traits if trait is None else [trait]:
        result = read_trait(traits[name])
        matched = _by_gene(theirs, result.genes, grid.label)
        ours = result.tests.pivot(index="gene", columns="method", values="neg_log10_p")
        ours = ours.reindex(index=matched.index, columns=result.run["methods"])
        if result.run.get("n_first_pass"):  # the other fully tested genes were selected for significance
            sampled = result.genes["gene"][result.genes["sampled"]] if "sampled" in result.genes else []
            ours.loc[~ours.index.isin(sampled)] = np.nan
        # Under --screen, a gene that got only the first pass has its p-value in no row of tests.tsv.
        ours[result.run["primary"]] = result.genes.set_index("gene")["neg_log10_p"]
        rows += [
            (name, method, theirs.name, *kendall_tau(-ours[method].to_numpy(float), matched.to_numpy()))
            for method in ours
        ]
    return pd.DataFrame(rows, columns=["trait", "method", "other", "tau", "n_genes"])


def _find(header: list[str], given: str | None, usual: tuple[str, ...]) -> int | None:
    if given in header:
        return header.index(given)
    names = [plain(name) for name in header]
    return next((names.index(name) for name in ([plain(given)] if given else usual) if name in names), None)


def _read_p_values(grid: Grid, gene_column: str | None, p_column: str | None) -> pd.Series:
    """The p-values that are present, indexed by gene as spelt there and named after their column."""
    for header, row in enumerate(grid.rows[:HEAD_ROWS]):  # noqa: B007
        gene, p = _find(row, gene_column, GENE_COLUMNS), _find(row, p_column, P_COLUMNS)
        if gene is not None and p is not None:
            break
    else:
        raise InputError(
            f"{grid.label} has no header with the columns {gene_column or 'GENE'} and {p_column or 'P'}. "
            f"Its first row has {examples(grid.rows[0], 15)}. Name them with --gene-column and --p-column."
        )
    table = grid.table(header, header + 1)
    table = table.loc[:, ~table.columns.duplicated()]
    cells = table[row[p]][~table[row[p]].map(is_missing).astype(bool)]
    mark = "," if decimal_marks(cells) == {","} else "."
    values = to_numbers(cells.tolist(), mark)
    if (bad := ~((values >= 0) & (values <= 1))).any():
        raise InputError(
            f"{grid.label}, line {cells.index[bad][0]}, column {row[p]}: '{cells[bad].iloc[0][:40]}' is not "
            f"a p-value ({bad.sum():,} such cells). Correct it, or name the right column with --p-column."
        )
    genes = table.loc[cells.index, row[gene]]
    if len(repeats := genes[genes.duplicated()]):
        raise InputError(
            f"{grid.label}, line {repeats.index[0]}: the gene {repeats.iloc[0]} is listed again "
            f"({len(repeats):,} such lines). Keep one row for each gene."
        )
    return pd.Series(values, genes.to_numpy(), name=row[p])


def _by_gene(theirs: pd.Series, genes: pd.DataFrame, label: str) -> pd.Series:
    """Their p-values, indexed by our gene ids."""
    ids = pd.Series(theirs.index, dtype=object)
    found = ids.where(ids.isin(genes["gene"]))
    for column in ("gene", "name"):
        keys = genes[column].dropna().str.lower().drop_duplicates(keep=False)
        loose = ids.str.lower().map(dict(zip(keys, genes["gene"][keys.index], strict=True)))
        found = found.where(found.notna() | loose.isin(found) | loose.duplicated(keep=False), loose)
    if found.count() < 2:
        raise InputError(
            f"{label} shares {found.count()} genes with the scan, and τ needs two. It has {examples(ids)}; "
            f"the scan has {examples(genes['gene'])}. Name a column of such ids with --gene-column."
        )
    return theirs.set_axis(found)[found.notna().to_numpy()]
