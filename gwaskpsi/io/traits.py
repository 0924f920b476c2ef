"""Traits and covariates, from a sheet's columns to numbers."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.genotypes import Genotypes
from gwaskpsi.io.layout import is_id_name
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.numbers import is_number, to_numbers
from gwaskpsi.io.repeats import STATUS_WORDS, label_columns
from gwaskpsi.io.sheets import Sheet
from gwaskpsi.io.text import examples
from gwaskpsi.null.whitening import independent_columns
from gwaskpsi.settings import Settings


def fam_sheet(genotypes: Genotypes, ids: list[str], settings: Settings) -> Sheet:
    """Take the traits of the .fam or .psam, where 1 is a control, 2 a case and 0 unknown.

    Parameters
    ----------
    genotypes : Genotypes
    ids : list of str
        The samples' IIDs.
    settings : Settings

    Returns
    -------
    Sheet
    """
    cells = genotypes.traits.set_axis(np.arange(len(ids)) + 1).replace("NONE", "NA").astype(object)
    label = genotypes.traits_label
    sheet = Sheet(label, " ", cells, np.arange(len(ids)), np.array(ids, object), len(ids), settings.missing)
    codes = {name: to_numbers([cell or "-9" for cell in sheet.text(name)], ".") for name in cells}
    if all(set(values) <= {0, -9} for values in codes.values()):
        raise InputError(f"{genotypes.label} comes with no trait. Give a table of traits with --pheno.")
    status = [name for name, values in codes.items() if {1, 2} <= set(values) <= {0, 1, 2, -9}]
    return replace(
        sheet, cells=cells.assign(**{name: cells[name].mask(codes[name] == 0, "") for name in status})
    )


def choose_traits(
    sheet: Sheet, wanted: str | Iterable[str] | None, others: Collection[str], ledger: Ledger
) -> list[str]:
    """Find the columns that --trait names.

    Parameters
    ----------
    sheet : Sheet
    wanted : str, iterable of str or None
        Names, or `all`. None is the only column that can be a trait.
    others : collection of str
        The columns that are labels or covariates.
    ledger : Ledger

    Returns
    -------
    list of str
    """
    columns = list(sheet.cells.columns)
    if isinstance(wanted, str) and wanted.lower() == "all":
        if "all" in map(str.lower, columns) and len(columns) > 1:
            ledger.note(
                f"{sheet.label}: --trait all scans every trait. For the one called all, add a comma: all,"
            )
    elif wanted:
        if isinstance(wanted, str):
            wanted = [wanted] if wanted in columns else list(filter(None, map(str.strip, wanted.split(","))))
        if chosen := list(dict.fromkeys(sheet.column(str(name)) for name in wanted)):
            return chosen
    names = [name for name in columns if name not in others] or columns
    if len(names) < len(columns):
        ledger.note(
            f"{sheet.label}: these columns hold labels or covariates, not traits: {examples(others, 10)}. "
            "Only those that --covar-name or --environment names enter the model."
        )
    if not wanted and len(names) > 1:
        raise InputError(
            f"{sheet.label} has {len(names)} traits: {examples(names, 10)}. "
            "Choose with --trait NAME, or --trait all."
        )
    return names


def trait_values(sheet: Sheet, name: str) -> Floats:
    """Read a trait's column. Cases are 1 and controls 0, however they were coded.

    Parameters
    ----------
    sheet : Sheet
    name : str

    Returns
    -------
    ndarray
        A value or NaN for each row of the sheet.
    """
    if sheet.is_text(name) and not is_number(sheet.cells[name].iloc[0].removeprefix("-9")):
        cells = sheet.text(name)
        if all(cell.lower() in STATUS_WORDS or cell in ("", "-9") for cell in cells):
            return np.array([STATUS_WORDS.get(cell.lower(), np.nan) for cell in cells])
    values = sheet.numbers(name)
    return values - 1 if np.array_equal(np.unique(values[np.isfinite(values)]), [1, 2]) else values


@dataclass(frozen=True)
class Covariate:
    """A covariate of every genotyped sample."""

    name: str
    values: Floats  # NaN for missing; for a category, the index of its level
    levels: tuple[str, ...] | None = None


def read_covariates(sheet: Sheet, names: list[str], settings: Settings, ledger: Ledger) -> list[Covariate]:
    """Read covariates: a column of text, or one named by --categorical, holds categories.

    Parameters
    ----------
    sheet : Sheet
    names : list of str
        The columns to read.
    settings : Settings
    ledger : Ledger

    Returns
    -------
    list of Covariate
    """
    forced, labels = {sheet.column(name) for name in settings.categorical}, label_columns(sheet)
    covariates = []
    for name in names:
        cells = [cell for cell in sheet.text(name) if cell not in ("", "-9")]
        if not cells or (name not in forced and is_id_name(name) and len(set(cells)) == len(cells)):
            ledger.note(
                f"{sheet.label}: column {name} holds {'ids' if cells else 'no values'}, and is left out."
            )
            continue
        if name in forced or (sheet.is_text(name) and 2 * sum(map(is_number, cells)) < len(cells)):
            values, levels = _categories(sheet, name, ledger)
        else:
            try:
                values, levels = sheet.numbers(name), None
            except InputError as error:
                raise InputError(
                    f"{error} If the column holds categories, pass --categorical {name}."
                ) from None
        spread = pd.Series(values).groupby(sheet.samples).transform("nunique") * (sheet.samples >= 0)
        if (levels or name in labels) and spread.max() > 1:
            raise InputError(
                f"{sheet.place(name, int(spread.argmax()))}: rows of this sample are in different "
                "categories, "
                "which cannot be averaged. Give one row for each sample, or name the column in --environment."
            )
        covariates.append(Covariate(name, sheet.by_sample(values), levels))
    ledger.count(
        "covar",
        numeric=[c.name for c in covariates if c.levels is None],
        categorical=[c.name for c in covariates if c.levels is not None],
    )
    return covariates


def _categories(sheet: Sheet, name: str, ledger: Ledger) -> tuple[Floats, tuple[str, ...]]:
    """Each row's level as an index or NaN, and the levels."""
    cells = sheet.levels(name)
    rows = ~np.isin(cells, ["", "-9", "-9.0", "-99", "-999"] if sheet.missing is None else [""])
    caseless = [cell.casefold().rstrip(".") for cell in cells[rows]]
    levels, codes, counts = np.unique(np.array(caseless, object), return_inverse=True, return_counts=True)
    if (cells != sheet.text(name)).any():
        ledger.note(
            f"{sheet.label}: categories of {name} that differ only in case or a final point are taken as one."
        )
    if len(levels) > 2 and 3 * len(levels) > 2 * len(codes):
        raise InputError(
            f"{sheet.label}, column {name}: {len(levels):,} different texts in {len(codes):,} rows "
            f"({examples(cells[rows], 3)}) are neither numbers nor categories. Correct the column, or choose "
            "the others with --covar-name."
        )
    if len(lone := levels[counts == 1]):
        ledger.note(f"{sheet.label}: these categories of {name} occur only once: {examples(lone)}.")
    values = np.full(len(cells), np.nan)
    values[rows] = codes
    return values, tuple(levels)


def design(covariates: list[Covariate], samples: Ints) -> tuple[Floats, list[str]]:
    """Encode the covariates of some samples, less each column that follows from those before it.

    Parameters
    ----------
    covariates : list of Covariate
    samples : ndarray of int

    Returns
    -------
    columns : ndarray
        Samples x columns, without the intercept.
    dropped : list of str
        The names of the redundant columns.
    """
    names, columns = [], [np.empty((len(samples), 0))]
    for covariate in covariates:
        values = covariate.values[samples, None]
        if covariate.levels is None:
            names.append(covariate.name)
            absent = np.isnan(values)  # only a SNP of --condition may lack values: they get its mean
            columns.append(np.where(absent, 0 if absent.all() else np.nanmean(values), values))
        else:
            present = np.unique(values)[1:]
            names += [f"{covariate.name}={covariate.levels[int(code)]}" for code in present]
            columns.append((values == present).astype(float))
    matrix = np.hstack(columns)
    varies = np.ptp(matrix, axis=0) > 1e-12 * np.abs(matrix).max(axis=0)
    tolerance = np.array([_rounding_error(column, i) for i, column in enumerate(matrix.T, 1)])
    kept = independent_columns((matrix - matrix.mean(axis=0)) * varies, tolerance)
    return matrix[:, kept], [name for name, keep in zip(names, kept, strict=True) if not keep]


def _rounding_error(column: Floats, n_terms: int) -> float:
    """How far, in its own standard deviations, a rounded column may lie from a sum of rounded others.

    Ancestry fractions with three decimals add up to 0.999 or 1.001: the last is redundant all the same.
    """
    digits = next((d for d in range(6) if np.allclose(column, column.round(d), 1e-7, 1e-12)), None)
    if digits is None or len(np.unique(column)) <= 3:
        return 1e-5
    return float(np.clip(10.0**-digits * np.sqrt(n_terms) / 2 / column.std(), 1e-5, 0.2))
