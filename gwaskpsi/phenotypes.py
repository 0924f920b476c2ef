"""The traits of a study: each with its samples, values and covariates."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.genotypes import Genotypes
from gwaskpsi.io.kinship import Kinship, read_kinship
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.limits import MIN_SAMPLES, check_sample_size
from gwaskpsi.io.lists import read_sample_list
from gwaskpsi.io.repeats import check_repeats, label_columns, pivot_long
from gwaskpsi.io.samples import Roster
from gwaskpsi.io.sheets import Sheet, read_sheet
from gwaskpsi.io.tables import is_path
from gwaskpsi.io.text import examples
from gwaskpsi.io.traits import Covariate, choose_traits, design, fam_sheet, read_covariates, trait_values
from gwaskpsi.null import check_trait
from gwaskpsi.settings import Settings, Sources
from gwaskpsi.trials import Trial, fit_trial, is_block

UNEXPLAINED_BY_KINSHIP = 0.25  # of the lines' genetic variance: dominance, epistasis, the chromosome left out


@dataclass(frozen=True, eq=False)
class Trait:
    """One trait. Its samples are in the order of their ids, so that no result depends on that of a file.

    Attributes
    ----------
    name : str
    samples : ndarray of int
        Rows of the genotypes.
    y : ndarray
    covariates : ndarray
        Samples x columns: encoded, independent, and without the intercept.
    relatedness : Kinship or None
        From --kinship.
    ids : tuple of str
        The samples' IIDs, or FID_IID where IIDs repeat.
    weights : ndarray or None
        The relative precision of each sample's value, with a mean of 1. None if all are equal.
    trial : Trial or None
        With --environment, the fit that gave `y`.
    available : ndarray of bool or None
        With --sumstats, the SNPs that have a result.
    parts : tuple of Trait
        With --joint, the traits that this one tests together.
    """

    name: str
    samples: Ints
    y: Floats
    covariates: Floats
    relatedness: Kinship | None = None
    ids: tuple[str, ...] = ()
    weights: Floats | None = None
    trial: Trial | None = None
    available: Bools | None = None
    parts: tuple[Trait, ...] = ()

    @property
    def kinship(self) -> Floats | None:
        """The given kinship of these samples, cut out on each use, as many would not fit in memory."""
        return None if self.relatedness is None else self.relatedness.among(self.samples)


class Phenotypes:
    """The files about the samples, from which traits are made.

    Parameters
    ----------
    sources : Sources
    genotypes : Genotypes
    settings : Settings
    ledger : Ledger

    Attributes
    ----------
    samples : ndarray of int
        The rows of the genotypes that --keep and --remove leave, in the order of their ids.
    """

    def __init__(self, sources: Sources, genotypes: Genotypes, settings: Settings, ledger: Ledger) -> None:
        self._sources, self._genotypes, self._settings, self._ledger = sources, genotypes, settings, ledger
        self._roster = roster = Roster(genotypes.samples, genotypes.label)
        self._ids = np.array(roster.ids, object)
        self._allowed: dict[str, Bools] = {}  # the samples that each reason for dropping spares
        if sources.keep is not None:
            self._allowed["not_kept"] = read_sample_list(sources.keep, "keep", roster, ledger)
        if sources.remove is not None:
            self._allowed["removed"] = ~read_sample_list(sources.remove, "remove", roster, ledger)
        order = np.lexsort((roster.fid, roster.iid))
        self.samples = order[[all(spared[row] for spared in self._allowed.values()) for row in order]]
        self._covariates: list[Covariate] = []
        self._kinship: Kinship | None = None
        self._cohorts: dict[bytes, tuple[Ints, Floats, tuple[str, ...]]] = {}

    def load_traits(self) -> tuple[dict[str, Trait], dict[str, str]]:
        """Read the traits that --trait names, with their covariates and kinship.

        Returns
        -------
        traits : dict of Trait
        failed : dict of str
            The traits that cannot be used, and why. If that is all of them, InputError is raised.
        """
        sheet, names = self._read_sheets()
        typed = np.flatnonzero(sheet.samples >= 0)
        keys = sorted(
            (sheet.ids[row], self._roster.fid[sheet.samples[row]], sheet.samples[row]) for row in typed
        )
        self._label, self._order = sheet.label, pd.unique(np.array([sample for *_, sample in keys], np.intp))
        traits, failed = {}, {}
        for name in names:
            try:
                values = trait_values(sheet, name)
                trial = self._settings.environment
                traits[name] = (
                    self._from_trial(sheet, name, values)
                    if trial
                    else self._trait(name, sheet.by_sample(values))
                )
            except InputError as error:
                failed[name] = str(error)
        if not traits:
            others = f" The other {len(failed) - 1} traits cannot be used either." * (len(failed) > 1)
            raise InputError(failed[names[0]] + others)
        scores = [name for name, trait in traits.items() if np.array_equal(np.unique(trait.y), [0, 1, 2])]
        if scores and self._settings.missing is None:
            self._ledger.note(
                f"{sheet.label}: read as a score of 0, 1 or 2: {examples(scores)}. If it is PLINK's "
                "case-control code, in which 0 is unknown, pass --missing 0,-9."
            )
        return traits, failed

    def by_environment(self, trait: Trait) -> dict[str, Trait]:
        """Split a trial's trait into one for each environment.

        Parameters
        ----------
        trait : Trait
            From `load_traits`, with --environment.

        Returns
        -------
        dict of Trait
            Named trait_environment. The values are the lines' means there, less the blocks' effects. An
            environment with too few genotyped lines is left out, with a note.
        """
        assert trait.trial is not None
        traits, rows = {}, trait.trial.by_environment.index.get_indexer(self._ids)
        for environment, means in trait.trial.by_environment.items():
            name = f"{trait.name}_{environment}"
            try:
                traits[name] = self._trait(name, np.append(means, np.nan)[rows])
            except InputError as error:
                self._ledger.note(f"Left out an environment. {error}")
        return traits

    def _read_sheets(self) -> tuple[Sheet, list[str]]:
        """Read the covariates and the kinship; return the traits' sheet, and the traits' names."""
        sources, settings, ledger, roster = self._sources, self._settings, self._ledger, self._roster

        def read(source: Any, role: str) -> Sheet:
            return pivot_long(read_sheet(source, role, roster, settings, ledger), ledger)

        sheet = (
            fam_sheet(self._genotypes, roster.iid, settings)
            if sources.pheno is None
            else read(sources.pheno, "pheno")
        )
        shared = _same_source(sources.pheno, sources.covar) or (sources.covar is None and settings.covar_name)
        covar = sheet if shared else None if sources.covar is None else read(sources.covar, "covar")
        chosen = [covar.column(name) for name in settings.covar_name or ()] if covar else []
        labels = label_columns(sheet)
        factors = [sheet.column(name) for name in settings.environment]
        declared = [name for name, kind in sheet.types.items() if kind == "covariate"]
        others = dict.fromkeys(labels + factors + declared + (chosen if shared else []))
        names = choose_traits(sheet, sources.trait, others, ledger)
        exempt = {
            *names,
            *(chosen if shared else ()),
        }  # a covariate that differs among a sample's rows is refused later
        check_repeats(sheet, [name for name in labels if name not in exempt], factors, settings, ledger)
        if shared and not (chosen := chosen or [name for name in sheet.cells.columns if name in declared]):
            rest = examples((name for name in sheet.cells.columns if name not in names), 20)
            raise InputError(
                f"{sheet.label} holds both traits and covariates. Name the covariates with --covar-name, "
                f"among {rest}."
            )
        if covar:
            if not shared:
                check_repeats(covar, [], [], settings, ledger)
            chosen = chosen or [name for name in covar.cells.columns if name not in factors]
            self._covariates = read_covariates(covar, chosen, settings, ledger)
        if self._covariates:
            self._allowed["without_covariates"] = np.isfinite(sum(c.values for c in self._covariates))
        self._covariates += _conditioning_snps(settings.condition, self._genotypes)
        if sources.kinship is not None:
            self._kinship = read_kinship(sources.kinship, roster, settings.row_order, ledger)
            self._allowed["without_kinship"] = self._kinship.rows >= 0
        return sheet, names

    def _from_trial(self, sheet: Sheet, name: str, values: Floats) -> Trait:
        """A trait of the lines' adjusted means."""
        factors = pd.DataFrame(
            {column: sheet.levels(column) for column in map(sheet.column, self._settings.environment)}
        )
        for column in factors:
            blank = np.isfinite(values) & (factors[column] == "").to_numpy() & (not is_block(column))
            if (lost := blank & (sheet.samples >= 0)).any():
                raise InputError(
                    f"{sheet.place(column, int(lost.argmax()))}: a plot with a value of {name} has no "
                    f"{column} "
                    f"({lost.sum():,} such rows). Fill it in on every row."
                )
            values = np.where(blank, np.nan, values)  # a total, or a row of units
        try:
            trial = fit_trial(
                values, np.where(sheet.samples >= 0, self._ids[sheet.samples], sheet.ids), factors
            )
        except InputError as error:
            raise InputError(f"{sheet.label}, trait {name}: {error}") from None
        if trial.summary["n_unlinked_groups"] > 1:
            self._ledger.note(
                f"{sheet.label}: some environments share no line with the others, so the lines of each such "
                "group are taken to be equally good on average."
            )
        rows = pd.Index(trial.means["sample"]).get_indexer(self._ids)
        trait = self._trait(name, np.append(trial.means["mean"], np.nan)[rows])
        weights = trial.precision(UNEXPLAINED_BY_KINSHIP if self._settings.structure == "lmm" else 1)
        weights = weights[rows[trait.samples]] / weights[rows[trait.samples]].mean()
        return replace(trait, weights=weights if np.ptp(weights) > 1e-6 else None, trial=trial)

    def _trait(self, name: str, values: Floats) -> Trait:
        """A trait from each genotyped sample's value or NaN, if it leaves something to test."""
        samples, lost = self._order, {}
        for reason, spared in ({"missing": np.isfinite(values)} | self._allowed).items():
            lost[reason] = int((~spared[samples]).sum())
            samples = samples[spared[samples]]
        self._ledger.count("traits", **{name: {"samples": len(samples)} | lost})
        subject = f"{self._label}: trait {name}"
        if len(samples) < MIN_SAMPLES:
            why = "".join(
                f"; {count:,} {reason.replace('_', ' ')}" for reason, count in lost.items() if count
            )
            raise InputError(
                f"{subject} has too few samples ({len(samples)}{why}). A scan needs {MIN_SAMPLES}."
            )
        check_sample_size(len(samples), name, self._settings)
        if (key := samples.tobytes()) not in self._cohorts:
            columns, redundant = design(self._covariates, samples)
            self._cohorts[key] = samples, columns, tuple(self._ids[samples])
            if redundant:
                self._ledger.note(
                    "Dropped covariates that are constant or follow from the others: "
                    f"{examples(redundant, 10)}."
                )
        samples, columns, ids = self._cohorts[key]
        if len(samples) - columns.shape[1] < MIN_SAMPLES:
            raise InputError(
                f"{subject} has too few samples ({len(samples)}) for {columns.shape[1]} columns of "
                "covariates. Use fewer covariates or categories."
            )
        try:
            check_trait(values[samples], columns)
        except InputError as error:
            cause = re.sub("[Tt]he trait", lambda _: f"trait {name}", str(error), count=1)
            raise InputError(f"{self._label}: {cause[0].lower()}{cause[1:]}") from None
        return Trait(name, samples, values[samples], columns, self._kinship, ids)


def _same_source(one: Any, two: Any) -> bool:
    if is_path(one) and is_path(two):
        return os.path.realpath(one) == os.path.realpath(two)
    return one is two is not None


def _conditioning_snps(names: tuple[str, ...], genotypes: Genotypes) -> list[Covariate]:
    if not names:
        return []
    found, covariates = genotypes.locate(names), []
    for query, name in enumerate(names):
        snps = found["snp"][found["query"] == query].to_numpy()
        if len(snps) != 1:
            cause = f"has {len(snps)} such SNPs" if len(snps) else "has no such SNP"
            ids = genotypes.snps["snp"].iloc[snps] if len(snps) else genotypes.snps["snp"]
            raise InputError(
                f"--condition {name}: {genotypes.label} {cause}. Give an id such as {examples(ids, 3)}."
            )
        covariates.append(
            Covariate(name, genotypes.read(snps, np.arange(len(genotypes.samples)))[:, 0].astype(float))
        )
    return covariates
