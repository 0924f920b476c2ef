"""The logistic null model of a binary trait, with a polygenic effect by penalised quasi-likelihood."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from gwaskpsi.arrays import Floats
from gwaskpsi.null.reml import Likelihood, decorrelation
from gwaskpsi.null.whitening import Rotation, Whitener

MAX_LOGIT = 15.0  # samples that the covariates classify perfectly keep a tiny weight
MAX_VARIANCE = 10.0  # of the polygenic effect, on the logit scale
TOLERANCE = 0.01  # on the logits
MAX_STEPS = 30
DAMPING = 0.7
LOGISTIC_VARIANCE = np.pi**2 / 3


@dataclass(frozen=True)
class LogisticFit:
    """The linear model that approximates the logistic one (Breslow and Clayton 1993).

    It is linearised at what the other samples predict for each. At the fitted values, a case's own
    polygenic effect would raise its variance, most where many carriers are cases, and so cost power.
    """

    cases: Floats  # 1 for a case and 0 for a control; for a line, its share of cases
    design: Floats
    whitener: Whitener
    response: Floats  # the working response, whose whitened form has variance 1
    logits: Floats  # where it is linearised: with the polygenic effect that the others predict
    heritability: float | None  # on the scale of the logistic liability
    genetic: float = 0.0  # the kinship's coefficient in the covariance that the whitener undoes


def fit_logistic(y: Floats, design: Floats, kinship: Floats | None) -> LogisticFit:
    """Fit logit P(y = 1) = C b + g, with g ~ N(0, variance K) if there is a kinship.

    Parameters
    ----------
    y : ndarray
        1 for a case and 0 for a control.
    design : ndarray
        An orthonormal basis of the intercept and the covariates.
    kinship : ndarray or None

    Returns
    -------
    LogisticFit
    """
    logits = _fixed_logits(y, design)
    if kinship is None:
        weights, response = _linearise(y, logits)
        return LogisticFit(
            y, design, Whitener(Rotation.of(design * weights[:, None]), weights), response, logits, None
        )

    unit = float(np.trace(kinship) - np.sum(design * (kinship @ design.astype(kinship.dtype))))
    unit /= len(y) - design.shape[1]
    for step in range(MAX_STEPS):
        weights, response = _linearise(y, logits)
        weighted = kinship * weights.astype(kinship.dtype)
        weighted *= weights.astype(kinship.dtype)[:, None]
        likelihood = Likelihood(response * weights, design * weights[:, None], weighted)
        variance = min(likelihood.best_ratio(likelihood.unit), MAX_VARIANCE / max(unit, 1e-9))
        rotation = Rotation.of(design * weights[:, None])
        whitener = Whitener(rotation, weights, decorrelation(weighted, rotation, variance))
        change = _predicted_logits(y, design, whitener, response) - logits
        if np.abs(change * weights).max() < TOLERANCE * weights.max():
            break
        logits = logits + np.clip(change, -2, 2) * (DAMPING if step < 10 else DAMPING / 2)
    heritability = variance * unit / (variance * unit + LOGISTIC_VARIANCE)
    return LogisticFit(y, design, whitener, response, logits, heritability, variance)


def _predicted_logits(y: Floats, design: Floats, whitener: Whitener, response: Floats) -> Floats:
    """The working model's fit, less what each sample adds to its own polygenic effect."""
    assert whitener.weights is not None
    residuals = whitener.transpose(whitener.apply(response[:, None]))[:, 0]
    related, unrelated = (
        np.maximum(one.precisions(), 1e-9) for one in (whitener, replace(whitener, inverse_root=None))
    )
    logits = response - residuals * (1 / whitener.weights**2 + 1 / related - 1 / unrelated)
    logits = np.clip(logits, -MAX_LOGIT, MAX_LOGIT)
    weights, response = _linearise(y, logits)  # one step that refits the covariates
    shift = design @ np.linalg.lstsq(design * weights[:, None], (response - logits) * weights)[0]
    return np.clip(logits + np.clip(shift, -2, 2), -MAX_LOGIT, MAX_LOGIT)


def _fixed_logits(y: Floats, design: Floats) -> Floats:
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # separation, which MAX_LOGIT settles
        fit = GLM(y, design, family=Binomial()).fit(maxiter=30)
    return np.clip(design @ fit.params, -MAX_LOGIT, MAX_LOGIT)


def _linearise(y: Floats, logits: Floats) -> tuple[Floats, Floats]:
    """The roots of the working weights, and the working response."""
    variances = expit(logits) * expit(-logits)
    return np.sqrt(variances), logits + (y - expit(logits)) / variances
