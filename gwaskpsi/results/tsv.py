"""The types of the result tables' columns, and their text form: tab-separated, with NA for missing."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gwaskpsi.arrays import Floats
from gwaskpsi.errors import InputError

# Ids are always present, so that one may be spelt "NA".
IDS = {"gene", "chrom", "snp", "snp_a", "snp_b", "lead_gene", "trait", "sample", "set"}
LABELS = {"name", "description"}
TEXT = {*IDS, *LABELS, "strand", "status", "driver", "driver_snps", "lead_snp", "method", "selected", "note"}
TEXT |= {"snps", "effect_allele", "other_allele", "nearest_gene", "genes", "selected_snps", "selected_genes"}
TEXT |= {"group", "method_a", "method_b", "other", "beta_note", "candidate", "candidate_name", "effect_unit"}
TEXT |= {"conditioned_on", "consequences", "haplotype", "alleles", "samples", "genotype", "gene_names"}
TEXT |= {"traits", "effect_term"}
INTEGERS = {"start", "end", "pos", "n", "n_snps", "cluster", "n_genes", "n_corrected", "n_candidates"}
INTEGERS |= {"window_start", "window_end", "interval_start", "interval_end", "pos_a", "pos_b", "n_plots"}
INTEGERS |= {"n_sampled"}
OPTIONAL_INTEGERS = {"rank", "n_clusters", "lead_pos", "lead_distance", "locus", "distance", "n_loci"}
BOOLEANS = {"in_set", "sampled"}

ROWS_AT_ONCE = 50_000
# A spreadsheet would take this for a formula, or it is such text behind apostrophes. One more guards it.
FORMULA = r"'*[=+\-@]."
POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])


def to_text(table: pd.DataFrame) -> Iterator[str]:
    """Write a table as text, with Arrow: `to_csv` would take longer than a screened scan.

    Parameters
    ----------
    table : DataFrame

    Yields
    ------
    str
        The text, in pieces.
    """
    yield "\t".join(table.columns) + "\n"
    for first in range(0, len(table), ROWS_AT_ONCE):
        cells = [_cells(column) for _, column in table.iloc[first : first + ROWS_AT_ONCE].items()]
        lines = pc.binary_join_element_wise(*cells, "\t", null_handling="replace", null_replacement="NA")
        yield "\n".join(lines.to_pylist()) + "\n"


def _cells(column: pd.Series) -> pa.Array:
    if column.name in TEXT:
        return _protected(_strings(column))
    if column.name in BOOLEANS | INTEGERS | OPTIONAL_INTEGERS:
        return pa.array(column.astype(_dtype(str(column.name)))).cast(pa.string())
    return pa.array(_rounded(column.to_numpy(float, na_value=np.nan)), from_pandas=True).cast(pa.string())


def _rounded(values: Floats) -> Floats:
    """To six significant digits. Powers of ten are exact only up to 1e22, so other values go through text."""
    result, sizes = values.copy(), np.abs(values)
    plain, extreme = (sizes >= 1e-16) & (sizes < 1e6), ((sizes > 0) & (sizes < 1e-16)) | (sizes >= 1e6)
    scale = POWERS_OF_TEN[5 - np.floor(np.log10(sizes[plain])).astype(int)]
    result[plain] = np.rint(values[plain] * scale) / scale
    result[extreme] = [float(f"{value:.6g}") for value in values[extreme].tolist()]
    return result


def _protected(cells: pa.Array) -> pa.Array:
    """Keep each value within its own cell, and as text."""
    if pc.any(pc.match_substring_regex(cells, rf'^{FORMULA}|[\t\r\n"]')).as_py():
        for pattern, replacement in [
            (r"[\t\r\n]", " "),
            (f"^{FORMULA}", r"'\0"),
            ('"', '""'),
            ('^.*".*$', r'"\0"'),
        ]:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return pc.if_else(pc.equal(cells, ""), None, cells)


def read_table(
    path: Path, rows: int | None = None, columns: Sequence[str] | None = None, guarded: set[str] = TEXT
) -> pd.DataFrame:
    """Read a table that `to_text` wrote.

    Parameters
    ----------
    path : Path
    rows : int, optional
        Read only the first so many.
    columns : sequence of str, optional
        Read only these.
    guarded : set of str
        The columns in which formulas were given an apostrophe.

    Returns
    -------
    DataFrame
    """
    try:
        names = list(columns or pd.read_csv(path, sep="\t", nrows=0).columns)
        table = pd.read_csv(
            path,
            sep="\t",
            nrows=rows,
            usecols=names,
            dtype={name: _dtype(name) for name in names},
            keep_default_na=False,
            na_values={name: ["NA"] for name in names if name not in IDS},
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). Run the scan again to rebuild it.") from error
    for name in guarded.intersection(names):
        table[name] = table[name].str.replace(f"^'({FORMULA})", r"\1", regex=True)
    return table


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """Give a table in memory the types that it would have when read from a file.

    Parameters
    ----------
    table : DataFrame

    Returns
    -------
    DataFrame
    """
    table = table.reset_index(drop=True)
    for name, column in table.items():
        if name in TEXT - IDS:
            cells = _strings(column)
            table[name] = pc.if_else(pc.equal(cells, ""), None, cells).to_pandas()
        elif column.dtype != pd.api.types.pandas_dtype(kind := _dtype(str(name))):
            table[name] = column.astype(kind)
    return table


def _strings(column: pd.Series) -> pa.Array:
    return pa.array(column.astype("string"), pa.string())


def _dtype(column: str) -> type | str:
    if column in TEXT | BOOLEANS:
        return str if column in TEXT else bool
    return "int64" if column in INTEGERS else "Int64" if column in OPTIONAL_INTEGERS else "float64"
