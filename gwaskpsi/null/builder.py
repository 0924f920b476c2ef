"""Grow a null model by the weights, covariates, variances and components that a trait calls for."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from gwaskpsi.arrays import Bools, Floats
from gwaskpsi.errors import InputError
from gwaskpsi.null.candidates import (
    ANCESTRY_EVIDENCE,
    COVARIATE_EVIDENCE,
    MIN_GROUP,
    VARIANCE_EVIDENCE,
    Candidates,
    choose_covariates,
    choose_variance_groups,
    group_variances,
    splits,
    without_outliers,
)
from gwaskpsi.null.components import MAX_COMPONENTS, combined, next_component
from gwaskpsi.null.lines import Lines, find_lines, line_covariates
from gwaskpsi.null.logistic import fit_logistic
from gwaskpsi.null.profile import Profile
from gwaskpsi.null.relatives import Relatives
from gwaskpsi.null.specification import MIN_DOF, LinearFit, Specification, check_trait
from gwaskpsi.null.transform import normal_scores, outliers, residual, trait_kind, transformed
from gwaskpsi.null.whitening import orthonormal_basis
from gwaskpsi.settings import Settings

MIN_SAMPLES = 30  # fewer cannot show what the model lacks
ERROR_SHARES = (0.0, 0.5, 0.8, 0.95, 1.0)  # of the noise, that is error of measurement
NEARLY_EQUAL = 0.15  # error variances with a smaller coefficient of variation are taken as equal
NEARLY_BINARY = 0.9  # lines' shares of cases with this much of a binary trait's variance stay binary


def sets_aside(settings: Settings) -> bool:
    """Whether a value that looks mistyped is taken out of the tests.

    Parameters
    ----------
    settings : Settings

    Returns
    -------
    bool
    """
    return settings.null_model == "auto" and settings.transform == "rint"


class Builder:
    """A null model that grows while it is tried against the trait. `form` is its present state.

    Parameters
    ----------
    y : ndarray
        The trait; 0 or 1 if it is binary.
    kind : str
    covariates : ndarray
        Samples x columns, without the intercept.
    errors : ndarray
        The relative variances of the measurements.
    relatives : Relatives or None
    profile : Profile
    settings : Settings
    """

    def __init__(
        self,
        y: Floats,
        kind: str,
        covariates: Floats,
        errors: Floats,
        relatives: Relatives | None,
        profile: Profile,
        settings: Settings,
    ) -> None:
        self.y, self.covariates, self.errors = y, covariates, errors
        self.relatives, self.profile, self.settings = relatives, profile, settings
        self.kinship = None if relatives is None else relatives.kinship
        self.notes: list[str] = []
        self.added: list[tuple[str, Floats]] = []
        design = check_trait(y, covariates)
        # An outlier gets a covariate of its own: even its rank would add to the noise.
        far = outliers(y, design) if kind == "continuous" and sets_aside(settings) else np.empty(0)
        self.set_aside = np.arange(len(y))[:, None] == far
        design = check_trait(y, np.c_[covariates, self.set_aside]) if len(far) else design
        self.form = Specification(kind, transformed(y, design, kind, settings), design)
        self.active = len(y) - design.shape[1] >= MIN_SAMPLES and settings.null_model == "auto"

    def add_means_and_variances(self, trusted: bool) -> None:
        """Add the weights, covariates and unequal variances that the trait calls for.

        Parameters
        ----------
        trusted : bool
            If true, it takes evidence to doubt the observations' error variances, `errors`; otherwise it
            takes evidence to use them.
        """
        kind, errors = self.form.kind, self.errors
        if kind == "continuous" and errors.std() > NEARLY_EQUAL * errors.mean():
            self._weigh_measurements(trusted)
        if self.active:
            self._add_covariates()
            if kind != "binary" and self._add_variances():
                self._add_covariates()

    def sentences(self) -> list[str]:
        """Say what has been added to the model, and why.

        Returns
        -------
        list of str
        """
        if not self.added:
            return self.notes
        return [f"The covariates also hold {_listed(self.added)}, on which the trait depends.", *self.notes]

    def _change(self, **changes: Any) -> None:
        self.form = replace(self.form, **changes)
        for stale in ("mixed_kinship", "working", "fit"):
            self.__dict__.pop(stale, None)

    @cached_property
    def mixed_kinship(self) -> Floats | None:
        """The whole genome's kinship, with the present components."""
        return (
            None if self.kinship is None else combined(self.kinship, self.form.components, self.form.kernels)
        )

    @cached_property
    def working(self) -> Specification:
        """The normal model that stands in for the present one. Additions are judged against it."""
        form = self.form
        if form.kind == "binary":
            logistic = fit_logistic(form.tested, form.design, self.mixed_kinship)
            variances = expit(logistic.logits) * expit(-logistic.logits)
            return replace(
                form, kind="continuous", tested=logistic.response, noise=1 / variances, known_scale=True
            )
        if form.kind == "tied":
            variances = form.tied_variances(form.fit_linear(self.mixed_kinship).whitener)
            return replace(form, kind="continuous", scales=np.sqrt(variances))
        return form

    @cached_property
    def fit(self) -> LinearFit:
        """The working model's fit."""
        return self.working.fit_linear(self.mixed_kinship)

    @property
    def dispersion(self) -> float:
        """How far the working model of a discrete trait overstates the evidence that a few samples give.

        Its tails are too light, and it underrates the heritability.
        """
        y = self.form.tested - self.form.tested.mean()
        return 1.0 if self.form.kind == "continuous" else max((np.mean(y**4) / y.var() ** 2 - 1) / 2, 2.0)

    def _retransform(self) -> None:
        """Rank the trait again, under the present covariates and variances."""
        form = self.form
        design = check_trait(
            self.y, np.column_stack([self.covariates, self.set_aside, *(c for _, c in self.added)])
        )
        tested = transformed(self.y, design, form.kind, self.settings)
        weighted = form.scales is not None or form.noise is not None
        if weighted and form.kind == "continuous" and self.settings.transform == "rint":
            # Pooled ranks would leave the samples of large variance with tails that are too heavy.
            spread = np.ones(len(tested)) if form.scales is None else form.scales
            if form.noise is not None:
                share = self.fit.heritability or 0.0
                spread = spread * np.sqrt(share / np.mean(1 / form.noise) + (1 - share) * form.noise)
            basis = orthonormal_basis(design / spread[:, None])
            tested = spread * normal_scores(residual(tested / spread, basis))
        self._change(design=design, tested=tested)

    def _weigh_measurements(self, trusted: bool) -> None:
        """Only a share of the noise is error of measurement. The rest is equal for all lines."""
        errors = self.errors / self.errors.mean()
        forms = [replace(self.form, noise=1 + share * (errors - 1)) for share in ERROR_SHARES]
        deviances = np.array([form.fit_linear(self.kinship, whiten=False).deviance for form in forms])
        deviances[-1 if trusted else 0] -= 2
        best = int(deviances.argmin())
        if best:
            self._change(noise=forms[best].noise)
            self._retransform()
            self.notes.append(
                f"Lines are weighted by the precision of their means, whose errors make "
                f"{ERROR_SHARES[best]:.0%} of the residual variance."
            )

    def _add_covariates(self) -> None:
        candidates = [without_outliers(column) for column in self.covariates.T]
        for name, values in self.profile.features.items():
            candidates.append(Candidates(name, values[:, None], COVARIATE_EVIDENCE))
            candidates.append(splits(name, values, 20, (COVARIATE_EVIDENCE + 2) * self.dispersion))
        self._take_up(candidates)

    def add_ancestry(self) -> None:
        """Add the axes and clusters along which the trait differs more than the kinship allows."""
        if not self.active:
            return
        evidence, candidates = ANCESTRY_EVIDENCE * self.dispersion, []
        for name, values in self._axes().items():
            candidates.append(Candidates(name, values[:, None], evidence))
            candidates.append(splits(name, values, 19, evidence - 2))
        candidates += self._clades(evidence - 3)
        self._take_up(candidates)

    def _take_up(self, candidates: list[Candidates]) -> None:
        for _ in range(2):  # a second time, as the heritability may have stood in for a covariate
            chosen = choose_covariates(self.working.tested, self.fit.whitener, candidates)
            if not chosen:
                return
            self.added += chosen
            self._retransform()

    def _axes(self) -> dict[str, Floats]:
        if self.relatives is None:
            return {}
        axes = self.relatives.axes
        return {f"principal component {i + 1}": axes[:, i] for i in range(axes.shape[1])}

    def _clades(self, evidence: float) -> list[Candidates]:
        if self.relatives is None:
            return []
        clades = self.relatives.tree.clades(MIN_GROUP)
        return [Candidates("clusters of relatives", clades, evidence + 2 * np.log(max(clades.shape[1], 8)))]

    def _add_variances(self) -> bool:
        def each(family: Collection[tuple[str, Floats]]) -> list[Candidates]:
            evidence = VARIANCE_EVIDENCE + 2 * np.log(max(len(family), 1))
            return [splits(name, values, 7, evidence) for name, values in family]

        given = list(self.covariates.T)
        indicators = [column == column.max() for column in given if len(np.unique(column)) == 2]
        if len(indicators) > 1:  # the first category has no column of its own
            given.append(np.any(indicators, axis=0) * 1.0)
        if len(given) > 1:
            scores = normal_scores(self.y)
            given.append(scores - residual(scores, self.form.design))
        candidates = each([("the given covariates", column) for column in given])
        candidates += each(self.profile.features.items()) + each(self._axes().items())
        candidates += each([("the precision of the measurement", self.errors)])
        candidates += self._clades(VARIANCE_EVIDENCE)
        # What shifts a trait often scales it too.
        candidates += [splits(name, values, 3, COVARIATE_EVIDENCE) for name, values in self.added]

        groups: list[tuple[str, Bools]] = []
        for _ in range(3):  # residuals borrow from relatives, so unequal variances show only in part at first
            squares = self._squared_errors()
            more = choose_variance_groups(squares, candidates)
            if not groups + more:
                break
            factors = group_variances(squares, [members for _, members in groups + more])
            if not self._scale_variances(factors, COVARIATE_EVIDENCE if more else 1.0):
                break
            groups += more
        if groups:
            self.notes.append(
                f"The trait's variance is modelled as unequal, because it depends on {_listed(groups)}."
            )
        return bool(groups)

    def _scale_variances(self, factors: Floats, evidence: float) -> bool:
        """Multiply the whole variances or only the noise, whichever fits better, if either helps."""

        def scaled(form: Specification, name: str, power: float) -> dict[str, Any]:
            values = factors**power * (1 if getattr(form, name) is None else getattr(form, name))
            return {name: values / values.mean()}

        ways = [("scales", 0.5)]
        if self.form.kind == "continuous" and (self.fit.heritability or 0) > 0.1:
            ways.append(("noise", 1.0))
        trials = [replace(self.working, **scaled(self.working, *way)) for way in ways]
        deviances = [trial.fit_linear(self.mixed_kinship, whiten=False).deviance for trial in trials]
        if min(deviances) > self.fit.deviance - evidence:
            return False
        self._change(**scaled(self.form, *ways[int(np.argmin(deviances))]))
        self._retransform()
        return True

    def _squared_errors(self) -> Floats:
        """Each sample's squared error of prediction by the others, over its variance in the working model."""
        precisions = self.fit.whitener.precisions()
        squares = self.fit.whitener.prediction_errors(self.working.tested) ** 2 * precisions
        return np.where(precisions > 1e-4 * np.median(precisions), squares, np.nan)

    def lines(self) -> Lines | None:
        """Find the samples that are replicates of one line, and should be averaged.

        Returns
        -------
        Lines or None
            None if the samples are to be kept apart.
        """
        if self.relatives is None or self.settings.null_model == "plain":
            return None
        residuals = residual(self.form.tested, self.form.design)
        residuals /= 1 if self.form.scales is None else self.form.scales
        residuals /= 1 if self.form.noise is None else np.sqrt(self.form.noise)
        return find_lines(self.relatives.tree, residuals, normal_scores(self.y))

    def of_lines(self, lines: Lines) -> Builder:
        """Begin again, with the lines' means.

        Parameters
        ----------
        lines : Lines

        Returns
        -------
        Builder
            A new one, with an observation for each line.
        """
        assert self.kinship is not None
        y, covariates, kind = (
            lines.means(self.y),
            line_covariates(lines, self.y, self.covariates),
            self.form.kind,
        )
        rank = orthonormal_basis(np.c_[np.ones(len(y)), covariates]).shape[1]
        if len(y) < rank + MIN_DOF:
            raise InputError(
                f"The samples are replicates of only {len(y)} lines, too few for {rank - 1} columns of "
                "covariates. Use fewer covariates, or give each line's adjusted mean."
            )
        if kind != "binary":
            kind = "tied" if trait_kind(y.round(12), self.settings) != "continuous" else "continuous"
        elif y.var() < NEARLY_BINARY * y.mean() * (1 - y.mean()):
            kind = "tied"
        profile = Profile(
            {name: lines.means(values) for name, values in self.profile.features.items()},
            {name: lines.covariance(kernel) for name, kernel in self.profile.kernels.items()},
        )
        errors, relatives = lines.means(self.errors) / lines.counts, Relatives(lines.covariance(self.kinship))
        return Builder(y, kind, covariates, errors, relatives, profile, self.settings)

    def add_components(self) -> None:
        """Add variance components while the trait calls for them."""
        if self.relatives is None or not self.active:
            return

        def deviance(kinship: Floats) -> float:
            return self.working.fit_linear(kinship, whiten=False).deviance / self.dispersion

        while len(chosen := self.form.components) < MAX_COMPONENTS:
            kinship, families, kernels = self.relatives.kinship, self.relatives.families, self.profile.kernels
            found = next_component(
                self.working.tested, self.fit.whitener, deviance, kinship, chosen, families, kernels
            )
            if found is None:
                return
            components = (*chosen, found)
            self._change(
                components=components,
                kernels={c.name: kernels[c.name] for c in components if c.name in kernels},
            )
            self.notes.append(
                f"A variance component was added for {found.source}, because the kinship alone does not "
                "explain how the samples resemble each other."
            )


def _listed(chosen: Sequence[tuple[str, Any]]) -> str:
    *others, last = dict.fromkeys(name for name, _ in chosen)
    return f"{', '.join(others)} and {last}" if others else last
