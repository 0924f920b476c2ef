"""What kind of trait this is, and the scale on which it is tested."""

import numpy as np
from scipy.special import ndtri

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.null.whitening import orthonormal_basis
from gwaskpsi.settings import Settings

# A trait is tied once its commonest value is held by three samples and more than this share of them.
TIED_SHARE = 0.1
# A trait is ranked first too if that lowers the chi-square for unequal variances by more than this.
CLEARLY_EVENER = 2.0
HUBER = 4.0  # robust standard deviations, beyond which a residual's pull on the fit stops growing
OUTLYING = 3.0  # an outlier's residual is twice as far out, and this many times that of any other sample


def trait_kind(y: Floats, settings: Settings) -> str:
    """Classify a trait by its values, unless `trait_type` is `continuous`, which always holds.

    Otherwise a trait with exactly two values is `binary`. Any other is `tied` if its commonest value is
    shared by more than a tenth of the samples (`TIED_SHARE`) and by at least three, as with counts, ordinal
    scores and traits with a floor or a ceiling; or if `trait_type` is `discrete`. The rest are `continuous`.

    Parameters
    ----------
    y : ndarray
        Without missing values.
    settings : Settings

    Returns
    -------
    {"continuous", "binary", "tied"}
    """
    if settings.trait_type == "continuous":
        return "continuous"
    counts = np.unique(y, return_counts=True)[1]
    if len(counts) == 2:
        return "binary"
    tied = counts.max() > max(TIED_SHARE * len(y), 2)
    return "tied" if tied or settings.trait_type == "discrete" else "continuous"


def normal_scores(values: Floats) -> Floats:
    """The rank-based inverse normal transform. Ties share their mean rank; rounding error breaks no tie.

    Parameters
    ----------
    values : ndarray

    Returns
    -------
    ndarray
        The normal quantiles of (rank - 1/2) / n.
    """
    order = np.argsort(values, kind="stable")
    ranked = values[order]
    tolerance = 1e-12 * (np.abs(ranked[1:]) + np.median(np.abs(ranked)))
    group = np.concatenate([[0], np.cumsum(np.diff(ranked) > tolerance)])
    sizes = np.bincount(group)
    scores = np.empty(len(values))
    scores[order] = ndtri((np.cumsum(sizes) - sizes / 2) / len(values))[group]
    return scores


def transformed(y: Floats, design: Floats, kind: str, settings: Settings) -> Floats:
    """The trait as it is tested, given an orthonormal basis of the intercept and the covariates.

    A continuous trait is ranked after its covariates are removed. A tied one is ranked as it is: otherwise
    the covariates would break its ties, and their order would pass for the trait's.

    Parameters
    ----------
    y : ndarray
        0 or 1 if it is binary.
    design : ndarray
        An orthonormal basis of the intercept and the covariates.
    kind : str
        From `trait_kind`.
    settings : Settings

    Returns
    -------
    ndarray
    """
    if kind == "binary":
        return y
    if settings.transform == "none":
        return y - y.mean()
    if kind == "tied" or design.shape[1] == 1:
        return normal_scores(y)
    # Covariates that multiply a skewed trait also widen its residuals, and ranking these does not undo that.
    # Ranking the trait first does, but would distort one that the covariates only shift.
    ranked = normal_scores(y)
    plain, twice = (normal_scores(robust_residual(values, design)) for values in (y, ranked))
    fitted = ranked - residual(ranked, design)
    return twice if _unevenness(plain, fitted) > _unevenness(twice, fitted) + CLEARLY_EVENER else plain


def residual(y: Floats, design: Floats) -> Floats:
    """What is left of y beside an orthonormal design.

    Parameters
    ----------
    y : ndarray
    design : ndarray
        An orthonormal basis of the intercept and the covariates.

    Returns
    -------
    ndarray
    """
    return y - design @ (design.T @ y)


def robust_residual(y: Floats, design: Floats) -> Floats:
    """The residuals of Huber's regression, which is least squares unless some of them are far out.

    Parameters
    ----------
    y : ndarray
    design : ndarray
        An orthonormal basis of the intercept and the covariates.

    Returns
    -------
    ndarray
    """
    centred = y - np.median(y)
    residuals = residual(centred, design)
    for _ in range(100):
        sizes = np.abs(residuals - np.median(residuals))
        limit = HUBER * 1.4826 * np.median(sizes)
        if sizes.max() <= limit or limit <= 1e-12 * sizes.max():
            break
        weighted = design * (limit / np.maximum(sizes, limit))[:, None]
        previous, residuals = (
            residuals,
            centred - design @ np.linalg.solve(weighted.T @ design, centred @ weighted),
        )
        if np.abs(residuals - previous).max() < 1e-6 * limit:
            break
    return residuals


def outliers(y: Floats, design: Floats) -> Ints:
    """The few samples, if any, whose values look mistyped; the farthest first.

    Parameters
    ----------
    y : ndarray
    design : ndarray
        An orthonormal basis of the intercept and the covariates.

    Returns
    -------
    ndarray of int
        At most one sample in fifty, and one more.
    """
    residuals = robust_residual(y, design)
    sizes = np.abs(residuals - np.median(residuals))
    order = np.argsort(-sizes)
    top = sizes[order[: len(y) // 50 + 2]]
    apart = (top[:-1] > OUTLYING * top[1:]) & (top[:-1] > 2 * HUBER * 1.4826 * np.median(sizes))
    return order[: np.flatnonzero(apart).max(initial=-1) + 1] if len(y) >= 20 + design.shape[1] else order[:0]


def _unevenness(scores: Floats, fitted: Floats) -> float:
    """Breusch and Pagan's chi-square, for a variance of normal scores that is quadratic in a fit's ranks."""
    basis = orthonormal_basis(np.vander(normal_scores(np.round(fitted, 9)), 3))
    return float(np.sum((basis.T @ (scores**2 - np.mean(scores**2))) ** 2)) / 2
