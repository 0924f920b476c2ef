"""The results of a GWAS, read by their headers."""

import csv
import os
import re
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp

from gwaskpsi.arrays import Floats
from gwaskpsi.errors import InputError
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.tables import is_path, plain
from gwaskpsi.io.text import checksum, examples, open_bytes

# Each field's headers without case or punctuation, in order of preference. So GENPOS is regenie's position,
# but not BOLT-LMM's, where it is in morgans and BP is present.
HEADERS = {
    "snp": "snp rs rsid id variantid snpid markername markerid marker",
    "chrom": "chr chrom chromosome",
    "pos": "bp ps pos position basepairlocation genpos",
    "effect_allele": "effectallele a1 allele1 ea alt",
    "other_allele": "otherallele omitted allele0 a2 allele2 a0 nea ref",
    "frequency": "effectallelefrequency a1freq af af1 eaf freq1 afallele2",
    "n": "obsct n nobs nmiss",
    "test": "test",
    "beta": "beta effect b",
    "ratio": "or oddsratio hazardratio",
    "se": "se standarderror stderr logorse",
    "z": "z zscore zstat tstat",
    "chi_square": "chisqboltlmm",
    "neg_log10_p": "log10p neglog10p neglog10pvalue mlog10p",
    "p": "pboltlmm pboltlmminf pwald plrt pscore pvalue p pval",
}
TEXT = ("snp", "chrom", "effect_allele", "other_allele", "test")
MISSING = ["", ".", "NA", "#NA", "N/A", "NaN", "nan", "-nan", "NULL"]
ADDITIVE = r"ADD($|-WGR)"  # PLINK and regenie also write rows for covariates and other models
_RMVP_P = re.compile(r".+\.(GLM|MLM|FarmCPU)")  # rMVP names its p-values after the trait and the model
_LOG_SMALLEST = np.log(np.finfo(float).smallest_subnormal)


def label_of(source: Any) -> str:
    """What messages call the summary statistics.

    Parameters
    ----------
    source : path or DataFrame

    Returns
    -------
    str
    """
    return os.fspath(source) if is_path(source) else "The sumstats table"


def read_sumstats(source: Any, ledger: Ledger) -> pd.DataFrame:
    """Read the output of GEMMA, PLINK, regenie, BOLT-LMM, GAPIT or rMVP, or the GWAS Catalog's format.

    Parameters
    ----------
    source : path or DataFrame
        A file may be gzipped.
    ledger : Ledger
        Receives the columns that were used, and the counts of the rows that were not.

    Returns
    -------
    DataFrame
        A row for each additive test with a result. `size` is the absolute normal deviate of its p-value.
        `sign`, `beta`, `se`, `n`, `frequency`, `snp`, `chrom`, `pos`, `effect_allele` and `other_allele`
        are present if the source has them.
    """
    label = label_of(source)
    raw, columns = _read(source, ledger)
    table = pd.DataFrame({field: _typed(raw[column], field, label) for field, column in columns.items()})
    if "other_allele" in table and {"ref", "alt"} <= (named := {plain(c): c for c in raw}).keys():
        # PLINK 2 tests A1, which may be either of REF and ALT.
        alt = _typed(raw[named["alt"]], "other_allele", label)
        table["other_allele"] = table["other_allele"].mask(
            table["other_allele"] == table["effect_allele"], alt
        )
    if "test" in table:
        table = table[table.pop("test").str.upper().str.match(ADDITIVE, na=False)]
    n_additive = len(table)

    if "ratio" in table and ("beta" not in table or table["beta"].isna().all()):
        table["beta"] = np.log(table["ratio"].where(table["ratio"] > 0))
    table["size"] = _size(table, label)
    if directions := [name for name in ("beta", "z") if name in table and table[name].notna().any()]:
        # An effect that was rounded to 0 keeps its sign bit.
        table["sign"] = np.copysign(1, table[directions[0]]).where(table[directions[0]].notna())
    table = table.dropna(subset=[name for name in ("size", "sign") if name in table]).dropna(
        axis=1, how="all"
    )
    ledger.count(
        "sumstats",
        columns=columns,
        rows=len(raw),
        other_tests=len(raw) - n_additive,
        without_result=n_additive - len(table),
    )
    if table.empty:
        raise InputError(f"{label}: none of its {len(raw):,} rows is an additive test with a p-value.")
    return table.reset_index(drop=True)


def _read(source: Any, ledger: Ledger) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns that may be needed, and the name of each field's."""
    label = label_of(source)
    if isinstance(source, pd.DataFrame):
        raw = source.reset_index(drop=source.index.name in (None, *source.columns)).rename(columns=str)
        ledger.checksums["sumstats"] = f"{pd.util.hash_pandas_object(raw).sum():016x}"
        return raw, _columns(list(raw), label)
    if not is_path(source):
        raise InputError(f"sumstats must be one path or a DataFrame, not {type(source).__name__}.")
    with open_bytes(source) as stream:
        lines = (line.decode("utf-8-sig", "replace").strip("\r\n") for line in stream)
        header = next((line for line in lines if line.strip() and not line.startswith(("##", "# "))), "")
        separator = next((mark for mark in "\t,;" if mark in header), None)
        cells = next(csv.reader([header if separator else header.strip()], delimiter=separator or " "), [])
        names = [cell.strip() or f"column {i}" for i, cell in enumerate(cells) if cell or separator]
        columns = _columns(names, label)
        try:
            raw = pd.read_csv(
                stream,
                sep=separator or r"\s+",
                decimal="," if separator == ";" else ".",
                names=names,
                usecols=None if len(names) < 20 else [*columns.values()],
                dtype={columns[field]: str for field in TEXT if field in columns},
                keep_default_na=False,
                na_values=MISSING,
                encoding_errors="replace",
                low_memory=False,
            )
        except ValueError as error:
            raise InputError(f"{label} cannot be read: {error}. Give the program's own output.") from None
    ledger.checksums["sumstats"] = checksum([source])
    return raw.reset_index(drop=True), columns


def _columns(names: list[str], label: str) -> dict[str, str]:
    """The column that holds each field."""
    named = {plain(name): name for name in reversed(names)}
    if "afallele2" in named and "allele2" in named:  # SAIGE tests its second allele
        named["effectallele"], named["otherallele"] = named["allele2"], named.get("allele1", "")
    if "ps" in named:  # in GEMMA's output this counts the missing samples, and in PLINK 1.9's the others
        named.pop("nmiss", None)
    found = {field: [named[h] for h in headers.split() if named.get(h)] for field, headers in HEADERS.items()}
    models = [name for name in names if _RMVP_P.fullmatch(name)]
    if len(models) > 1 and not found["p"]:
        raise InputError(f"{label} has several columns of p-values ({examples(models)}). Name one of them P.")
    found["p"] += models
    columns = {field: options[0] for field, options in found.items() if options}
    present = columns.keys()
    if not ({"p", "neg_log10_p", "z"} & present or {"beta", "se"} <= present):
        lacking = "p-values (such as P, p_wald or LOG10P), z-scores, or BETA and SE"
    elif not ("snp" in present or {"chrom", "pos"} <= present):
        lacking = "SNP ids (such as SNP, rs or ID), or CHR and POS"
    else:
        return columns
    raise InputError(
        f"{label} has no columns of {lacking}. Its header has {examples(names, 20)}. Rename them."
    )


def _typed(column: pd.Series, field: str, label: str) -> pd.Series:
    column = column.mask(column.isin(MISSING)) if not pd.api.types.is_numeric_dtype(column) else column
    if field in TEXT:
        text = column.astype(str).str.strip().where(column.notna())
        return text.str.upper() if field.endswith("allele") else text
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    if len(bad := column[numbers.isna() & column.notna()]) and field not in ("frequency", "n"):
        raise InputError(
            f"{label}: column {column.name} has {len(bad):,} values that are not numbers, such as "
            f"{bad.iloc[0]!r} in row {bad.index[0] + 1:,}. If files were joined, keep only the first header."
        )
    return numbers


def _size(table: pd.DataFrame, label: str) -> Floats:
    """Each test's |z|. The p-value comes first, since it holds the program's own small-sample correction."""
    ratio = table["z"] if "z" in table else pd.Series(np.nan, table.index)
    if "beta" in table and "se" in table:
        ratio = ratio.fillna(table["beta"] / table["se"].where(table["se"] > 0))
    ratio = ratio.abs().where(np.isfinite(ratio)).to_numpy()
    if "chi_square" in table:  # BOLT-LMM's p-values have only two digits
        return np.sqrt(table["chi_square"].clip(lower=0).to_numpy())
    if "neg_log10_p" in table and table["neg_log10_p"].notna().any():
        log_p = -np.log(10) * table["neg_log10_p"].abs().to_numpy()
    elif "p" in table and table["p"].notna().any():
        if len(bad := table["p"][(table["p"] < 0) | (table["p"] > 1)]):
            raise InputError(
                f"{label}: {len(bad):,} p-values are not from 0 to 1, such as {bad.iloc[0]:g}. "
                "If the column holds -log10 p, name it LOG10P."
            )
        with np.errstate(divide="ignore"):
            log_p = np.log(table["p"].to_numpy())
    else:
        return ratio
    underflow = np.isneginf(log_p)
    size = np.abs(ndtri_exp(np.where(underflow, _LOG_SMALLEST, log_p) - np.log(2)))
    return np.where(underflow, np.fmax(size, ratio), size)
