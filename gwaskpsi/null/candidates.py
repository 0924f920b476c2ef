"""Covariates and groups that the null model may take up, and the evidence that each must bring."""

from typing import NamedTuple

import numpy as np

from gwaskpsi.arrays import Bools, Floats
from gwaskpsi.null.whitening import Whitener

MIN_GROUP = 8  # samples on each side of a split
# Chi-squares that a lone candidate needs. One of k alike needs 2 log k more.
COVARIATE_EVIDENCE = 3.84  # a needless covariate costs one degree of freedom
ANCESTRY_EVIDENCE = 12.0  # a needless principal component also takes a part of every gene's signal
VARIANCE_EVIDENCE = 7.0
FURTHER_VARIANCE_DISCOUNT = 4.0  # once the variances are known to differ
MAX_COVARIATES, MAX_VARIANCE_GROUPS = 8, 8
PRIOR_SAMPLES = 2  # of the common variance, that each group's estimate is shrunk with


class Candidates(NamedTuple):
    """Columns over the samples that have one description, and the chi-square that each needs."""

    name: str
    columns: Floats | Bools
    evidence: float


def splits(name: str, values: Floats, count: int, evidence: float) -> Candidates:
    """The ways to part the samples with high values from the others.

    Parameters
    ----------
    name : str
    values : ndarray
    count : int
        How many quantiles to cut at. The widest gap is cut at too. Neither depends on the values' sign.
    evidence : float
        What a lone split would need.

    Returns
    -------
    Candidates
    """
    ranked, n = np.sort(values), len(values)
    gaps = np.diff(ranked)
    sizes = 1 + np.flatnonzero(gaps > 1e-5 * np.ptp(values))  # of the lower side
    sizes = sizes[(sizes >= MIN_GROUP) & (sizes <= n - MIN_GROUP)]
    if len(sizes) > count:
        misses = np.abs(sizes[:, None] * (count + 1) - n * np.arange(1, count + 1))
        nearest = (misses == misses.min(axis=0)).any(axis=1)
        sizes = sizes[nearest | (gaps[sizes - 1] >= gaps[sizes - 1].max() * (1 - 1e-6))]
    return Candidates(
        name, values[:, None] >= ranked[sizes], evidence + 2 * np.log(np.clip(len(sizes), 1, count))
    )


def choose_covariates(
    y: Floats, whitener: Whitener, candidates: list[Candidates]
) -> list[tuple[str, Floats]]:
    """Select covariates forward, by their generalised least squares tests.

    Parameters
    ----------
    y : ndarray
    whitener : Whitener
        Of the model without them.
    candidates : list of Candidates

    Returns
    -------
    list of (str, ndarray)
        The name and the column of each that is needed.
    """
    names, columns, needed = _side_by_side(candidates, len(y))
    whitened, residual = whitener.apply(columns), whitener.apply(y[:, None])[:, 0]
    least = 1e-6 * len(y) * columns.var(axis=0) + 1e-300
    chosen: list[tuple[str, Floats]] = []
    while names and len(chosen) < min(MAX_COVARIATES, len(residual) // 10 - 1):
        lengths = np.einsum("ij,ij->j", whitened, whitened)
        shares = (
            (residual @ whitened) ** 2 / np.where(lengths > least, lengths, np.inf) / (residual @ residual)
        )
        excess = -(len(residual) - len(chosen) - 1.5) * np.log1p(-np.minimum(shares, 1 - 1e-9)) - needed
        best = int(excess.round(6).argmax())
        if excess[best] <= 0 or shares[best] > 1 - 1e-6:
            break
        chosen.append((names[best], columns[:, best]))
        unit = whitened[:, best] / np.sqrt(lengths[best])
        residual, whitened = residual - unit * (unit @ residual), whitened - np.outer(unit, unit @ whitened)
    return chosen


def choose_variance_groups(squares: Floats, candidates: list[Candidates]) -> list[tuple[str, Bools]]:
    """Select groups whose variance differs from the others', forward, by Bartlett's likelihood ratio.

    Parameters
    ----------
    squares : ndarray
        The samples' squared residuals, each over its expectation. NaN if the covariates fit it exactly.
    candidates : list of Candidates
        With columns of truth values.

    Returns
    -------
    list of (str, ndarray)
        The name and the members of each group.
    """
    names, members, needed = _side_by_side(candidates, len(squares))
    known = np.isfinite(squares)
    inside = members[known].sum(axis=0)
    sizes = np.array([inside, known.sum() - inside])
    chosen: dict[int, Bools] = {}
    while names and len(chosen) < MAX_VARIANCE_GROUPS:
        left = (squares / group_variances(squares, list(chosen.values())))[known]
        left /= left.mean()
        sums = left @ members[known]
        variances = (np.array([sums, len(left) - sums]) + PRIOR_SAMPLES) / (sizes + PRIOR_SAMPLES)
        # Heavy tails within the groups, as of counts, spread the ratio wider than a chi-square.
        fourth = left**2 @ members[known]
        kurtosis = np.sum(np.array([fourth, left @ left - fourth]) / variances**2, axis=0) / len(left)
        ratios = -np.sum((sizes + PRIOR_SAMPLES) * np.log(variances), axis=0) / np.maximum(
            (kurtosis - 1) / 2, 1
        )
        excess = ratios - needed + FURTHER_VARIANCE_DISCOUNT * bool(chosen)
        best = int(excess.round(6).argmax())
        if excess[best] <= 0 or best in chosen:
            break
        chosen[best] = members[:, best] > 0
    return [(names[index], group) for index, group in chosen.items()]


def group_variances(squares: Floats, groups: list[Bools]) -> Floats:
    """Fit variances that are products of a factor for each group that a sample is in.

    Parameters
    ----------
    squares : ndarray
        As for `choose_variance_groups`.
    groups : list of ndarray

    Returns
    -------
    ndarray
        Each sample's variance, with a mean of 1.
    """
    known = np.isfinite(squares)
    variances = np.full(len(squares), squares[known].mean())
    for _ in range(10):
        for side in (side for group in groups for side in (group, ~group)):
            ratios = (squares / variances)[side & known]
            prior = PRIOR_SAMPLES * np.mean(squares[known].mean() / variances[side]).clip(max=1)
            variances[side] *= (ratios.sum() + prior) / (len(ratios) + PRIOR_SAMPLES)
    return variances / variances.mean()


def without_outliers(covariate: Floats) -> Candidates:
    """A copy of a covariate with the median in place of its outliers, if it has any.

    One mistyped value flattens a covariate's slope, which leaves all the other samples unadjusted.

    Parameters
    ----------
    covariate : ndarray

    Returns
    -------
    Candidates
        One column, or none.
    """
    low, middle, high = np.quantile(covariate, [0.1, 0.5, 0.9])
    far = (covariate < low - 2 * (high - low)) | (covariate > high + 2 * (high - low))
    mended = np.where(far, middle, covariate)[:, None]
    columns = mended if low < high and far.any() else mended[:, :0]
    return Candidates("a given covariate without its outliers", columns, COVARIATE_EVIDENCE)


def _side_by_side(candidates: list[Candidates], n: int) -> tuple[list[str], Floats, Floats]:
    names = [candidate.name for candidate in candidates for _ in candidate.columns.T]
    needed = np.array([candidate.evidence for candidate in candidates for _ in candidate.columns.T])
    columns = np.column_stack([np.empty((n, 0)), *(candidate.columns for candidate in candidates)])
    return names, np.asarray(columns, dtype=float), needed
