"""The form of a trait's null model, and its fit with a kinship."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gwaskpsi.arrays import Floats
from gwaskpsi.errors import InputError
from gwaskpsi.null.components import Component, combined
from gwaskpsi.null.discrete import Law, relative_variances
from gwaskpsi.null.lines import Lines
from gwaskpsi.null.logistic import fit_logistic
from gwaskpsi.null.model import NullModel
from gwaskpsi.null.reml import MAX_HERITABILITY, Likelihood, decorrelation
from gwaskpsi.null.transform import residual
from gwaskpsi.null.whitening import Rotation, Whitener, orthonormal_basis

MIN_DOF = 5


def design_basis(n: int, covariates: Floats | None) -> Floats:
    """An orthonormal basis of the intercept and the covariates.

    Parameters
    ----------
    n : int
        The number of samples.
    covariates : ndarray or None
        Samples x columns, which may be redundant.

    Returns
    -------
    ndarray
        Samples x rank.
    """
    columns = np.empty((n, 0)) if covariates is None else np.asarray(covariates, dtype=float)
    columns = columns[:, None] if columns.ndim == 1 else columns
    if len(columns) != n or not np.isfinite(columns).all():
        raise InputError(f"The covariates must be finite numbers, with one row for each of the {n} samples.")
    columns = columns[:, np.ptp(columns, axis=0) > 1e-12 * np.abs(columns).max(axis=0, initial=0)]
    design = orthonormal_basis(np.column_stack([np.ones(n), columns - columns.mean(axis=0)]))
    if n - design.shape[1] < MIN_DOF:
        raise InputError(
            f"{n} samples are too few for an intercept and {design.shape[1] - 1} covariates: "
            f"at least {design.shape[1] + MIN_DOF} are needed. Add samples or drop covariates."
        )
    return design


def check_trait(y: Floats, covariates: Floats | None) -> Floats:
    """`design_basis`, once it is clear that it leaves something of the trait.

    Parameters
    ----------
    y : ndarray
    covariates : ndarray or None

    Returns
    -------
    ndarray
    """
    if y.ndim != 1 or not np.isfinite(y).all():
        raise InputError("The trait must be one finite number for each sample. Drop the samples without it.")
    design = design_basis(len(y), covariates)
    centred = y - y.mean()
    if np.ptp(y) == 0:
        raise InputError(f"The trait is constant among its {len(y):,} samples, so there is nothing to test.")
    if np.linalg.norm(residual(centred, design)) < 1e-5 * np.linalg.norm(centred):  # sheets hold six digits
        raise InputError("The covariates explain the trait entirely. Check that it is not among them.")
    return design


class LinearFit(NamedTuple):
    """A REML fit."""

    whitener: Whitener
    heritability: float | None  # the share of the variance that is not noise; None without a kinship
    deviance: float
    genetic: float = 0.0  # the kinship's coefficient in the covariance that the whitener undoes


@dataclass(frozen=True)
class Specification:
    """tested ~ N(design b, s2 S (h2 K + (1 - h2) diag(noise)) S), where S = diag(scales).

    All that is left to estimate is b, s2 and h2. K is a kinship mixed with the `components`. If there are
    `lines`, every array here has a row for each line.
    """

    kind: str  # continuous, binary or tied
    tested: Floats
    design: Floats  # orthonormal
    scales: Floats | None = None
    noise: Floats | None = None
    known_scale: bool = False  # whether s2 (1 - h2) is 1, as in the working model of a binary trait
    components: tuple[Component, ...] = ()
    kernels: Mapping[str, Floats] = field(default_factory=dict)
    lines: Lines | None = None
    adjustments: tuple[str, ...] = ()  # what was added to the plain model, and why

    def fit(self, kinship: Floats | None) -> NullModel:
        """Fit the model.

        Parameters
        ----------
        kinship : ndarray or None
            Samples x samples.

        Returns
        -------
        NullModel
        """
        if kinship is not None:
            kinship = kinship if self.lines is None else self.lines.covariance(kinship)
            kinship = combined(kinship, self.components, self.kernels)

        response, logistic, law = self.tested, None, None
        if self.kind == "binary":
            logistic = fit_logistic(self.tested, self.design, kinship)
            whitener, response, explained = logistic.whitener, logistic.response, logistic.heritability
            law, genetic = Law.bernoulli(logistic.logits), logistic.genetic
        else:
            whitener, explained, _, genetic = self.fit_linear(kinship)
        if self.kind == "tied":
            variances = self.tied_variances(whitener)
            gap = float(np.diff(np.unique(self.tested)).max())
            residuals = residual(self.tested, self.design)
            law = Law.empirical(residuals, gap, explained or 0.0, variances / variances.mean())

        whitened = whitener.apply(response[:, None])
        scale = float(np.sqrt(np.mean(whitened**2)))
        whitened /= scale
        whitener = replace(whitener, lines=self.lines)
        additive = float(np.prod([1 - component.share for component in self.components]))
        return NullModel(
            self.kind,
            whitener,
            whitened[:, 0],
            scale,
            None if explained is None else explained * additive,
            whitener.transpose(whitened)[:, 0],
            law,
            at_cap=explained is not None and explained > MAX_HERITABILITY - 1e-3,
            logistic=logistic,
            genetic=genetic * additive,
        )

    def fit_linear(self, kinship: Floats | None, *, whiten: bool = True) -> LinearFit:
        """Fit the model as if the trait were normal.

        Parameters
        ----------
        kinship : ndarray or None
            With a row for each line, and mixed with the components.
        whiten : bool
            If not, the whitener ignores the kinship, which is quicker.

        Returns
        -------
        LinearFit
        """
        scales = self.scales if self.kind == "continuous" else None  # a tied trait's are in its law
        y, design, weights, jacobian = self.tested, self.design, None, 0.0
        if scales is not None or self.noise is not None:
            roots = np.ones(len(y)) if self.noise is None else self.noise**-0.5
            weights = roots if scales is None else roots / scales
            y, design = y * weights, design * weights[:, None]
            jacobian = np.linalg.slogdet(design.T @ design)[1] - 2 * np.log(weights).sum()
            if kinship is not None and self.noise is not None:
                kinship = kinship * roots.astype(kinship.dtype)
                kinship *= roots.astype(kinship.dtype)[:, None]
        rotation = Rotation.of(design)
        if kinship is None:
            left = rotation.drop(y[:, None])
            deviance = len(left) * np.log(np.sum(left**2)) + jacobian
            return LinearFit(Whitener(rotation, weights, scales=scales), None, deviance)
        likelihood = Likelihood(y, design, kinship)
        objective = likelihood.unit if self.known_scale else likelihood.profiled
        ratio = likelihood.best_ratio(objective)
        heritability = likelihood.heritability(ratio)
        root = decorrelation(kinship, rotation, ratio, noise=1 - heritability) if whiten else None
        whitener = Whitener(rotation, weights, root, scales=scales)
        return LinearFit(whitener, heritability, objective(ratio) + jacobian, ratio * (1 - heritability))

    def tied_variances(self, whitener: Whitener) -> Floats:
        """A tied trait's relative variances, given its linear fit: what its means imply, and `scales`.

        Parameters
        ----------
        whitener : Whitener
            That of the linear fit.

        Returns
        -------
        ndarray
            One for each observation.
        """
        variances = relative_variances(self.tested, self.tested - whitener.prediction_errors(self.tested))
        return variances if self.scales is None else variances * self.scales**2
