"""What the searches share: candidates with prior weights, and their combination over windows.

A search gives each of its candidates, such as a pair of SNPs, a weight that does not depend on the trait.
It screens them all roughly, tests the best exactly, and takes the Cauchy combination. A candidate that is
not tested counts as p = `UNTESTED`, so a poor screen costs power and never validity.

One compiled screen serves both for one gene and, in the first pass, for all the windows of a block.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.association.combine import cauchy_log_p, index_of_max
from gwaskpsi.genes.genotypes import BlockGenotypes, mean_imputed
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.scores import BlockScores

UNTESTED = 0.75  # puts a search's median p-value near one half
MAX_APART = 400  # SNPs farther apart than this many are not searched together, which keeps the cost linear
TOO_FEW = Outcome.undefined("fewer than two distinct SNPs")
SKEW_SHARE = 0.6  # of Bennett's correction; all of it would overstate the tail of a bounded trait


class Candidates(NamedTuple):
    """The candidates that were tested exactly."""

    snps: Ints  # a row for each, ascending; a short row repeats its last SNP
    weights: Floats  # prior weights, not normalised
    log_p: Floats
    statistics: Floats

    def outcome(self, total: float, snps: Ints) -> Outcome:
        """Combine them for one gene.

        Parameters
        ----------
        total : float
            The weight of all its candidates, tested or not.
        snps : ndarray
            The searched SNPs, as numbered within the gene.

        Returns
        -------
        Outcome
            With the SNPs and the statistic of the candidate that contributes most.
        """
        if len(self.log_p) == 0:
            return Outcome(math.log(UNTESTED), statistic=0.0)
        best = self.best()
        selected = tuple(sorted(set(snps[self.snps[best]].tolist())))
        log_p = _combined(self.log_p, self.weights / total)
        return Outcome(log_p, statistic=float(self.statistics[best]), selected=selected)

    def best(self) -> int:
        """Find the candidate that contributes most.

        Returns
        -------
        int
        """
        return index_of_max(np.log(self.weights) - self.log_p)

    def by_window(self, totals: Floats | Ints, windows: Windows) -> Floats:
        """Combine them for each window that holds them.

        Parameters
        ----------
        totals : ndarray
            The weight of all the candidates of each window.
        windows : Windows

        Returns
        -------
        ndarray
            Log p-values; NaN for a window without any candidate.
        """
        order = np.argsort(self.snps[:, 0], kind="stable")
        start, stop = np.searchsorted(self.snps[order, 0], [windows.begin, windows.end])
        found = self.snps[order, -1], self.weights[order], self.log_p[order]
        return _by_window(*found, start, stop, windows.end, totals.astype(float))


class Windows(NamedTuple):
    """The windows of a block, as a first pass sees them."""

    begin: Ints  # each one's first SNP,
    end: Ints  # and one past its last
    level: float  # p-values below this should come out nearly as the full test gives them
    most: int  # candidates to test exactly
    burdens: Sequence[Mapping[str, Floats]] = ()  # of each one's gene, by method

    def reach(self, size: int) -> Ints:
        """Find the SNPs that are searched together.

        Parameters
        ----------
        size : int
            The block's number of SNPs.

        Returns
        -------
        ndarray
            For each SNP, one past the last SNP that shares a window with it and is near enough.
        """
        reach = np.zeros(size, np.int64)
        np.maximum.at(reach, self.begin, self.end)
        return np.minimum(np.maximum.accumulate(reach), full_reach(size))

    def n_pairs(self) -> Floats:
        """Count the pairs of SNPs that are searched together.

        Returns
        -------
        ndarray
            For each window.
        """
        sizes = self.end - self.begin
        apart = np.minimum(sizes - 1, MAX_APART)
        return apart * sizes - apart * (apart + 1) / 2


def full_reach(size: int) -> Ints:
    """`Windows.reach` for one window.

    Parameters
    ----------
    size : int

    Returns
    -------
    ndarray
    """
    return np.minimum(np.arange(size) + MAX_APART + 1, size)


def pair_weight(weights: Floats) -> float:
    """Sum the prior weights of a gene's pairs of SNPs.

    Parameters
    ----------
    weights : ndarray
        Those of the SNPs. A pair has their product.

    Returns
    -------
    float
    """
    sums = weights.cumsum()
    return float(weights @ (sums[full_reach(len(weights)) - 1] - sums))


def screening_scales(block: BlockScores) -> tuple[Floats, Floats, float]:
    """Prepare to screen features of the samples without whitening them, which can cost n^2 each.

    A feature's score is its product with `residual`. Its variance is taken to be its sum of squares, as
    in unrelated samples, times a factor from each of its SNPs.

    Parameters
    ----------
    block : BlockScores

    Returns
    -------
    residual : ndarray
        For each sample.
    factors : ndarray
        For each SNP. It is below 1 for a SNP that follows the population's structure.
    skewness : float
        Of the residual if the trait is binary or tied, and otherwise 0.
    """
    residual, size = block.model.unit_residual, block.genotypes.size
    unrelated = block.genotypes.once(_sums_of_squares) * np.mean(block.model.sample_residual**2)
    factors = np.clip((block.variances[:size] / np.maximum(unrelated, 1e-300)) ** 0.25, 0.6, 1.1)
    skewness = 0.0 if block.model.gaussian else float(np.mean(residual**3))
    return residual.astype(np.float32), factors.astype(np.float32), skewness


def _sums_of_squares(genotypes: BlockGenotypes) -> Floats:
    return genotypes.dosages.var(axis=0) * len(genotypes.dosages)


def exact_tests(block: BlockScores, features: Floats, missing: Bools | None) -> tuple[Floats, Floats]:
    """Test features of the samples exactly, each alone.

    Parameters
    ----------
    block : BlockScores
    features : ndarray
        Samples x k.
    missing : ndarray of bool or None
        Where a call behind a feature is missing. The feature gets its mean there, so that it does not
        tell which samples were genotyped poorly.

    Returns
    -------
    log_p, chi_squares : ndarray
    """
    whitened, variances = block.whiten(features if missing is None else mean_imputed(features, missing))
    chi_squares = block.score(whitened) ** 2 / np.where(variances > 0, variances, np.inf)
    return block.tails.projection(chi_squares, 1), chi_squares


@compiled
def new_shortlist(most: int, width: int, least: float) -> Floats:
    """Start a list of the best candidates of a screen.

    Parameters
    ----------
    most : int
        How many are wanted.
    width : int
        The numbers that describe one, its screening statistic first.
    least : float
        The statistic that one must exceed.

    Returns
    -------
    ndarray
        Row 0 holds the number of entries and the statistic to exceed, and the entries follow.
    """
    shortlist = np.empty((4 * most + 1, width))
    shortlist[0, 0], shortlist[0, 1] = 0, least
    return shortlist


@compiled
def enlist(shortlist: Floats, statistic: float) -> int:
    """Add a candidate to a shortlist. A full list drops its worse half, and asks more from then on.

    Parameters
    ----------
    shortlist : ndarray
    statistic : float

    Returns
    -------
    int
        Its row, for the caller to fill in.
    """
    count = int(shortlist[0, 0])
    if count == len(shortlist) - 1:
        shortlist[0, 1], kept = np.sort(shortlist[1:, 0])[count // 2], 0
        for row in range(1, count + 1):
            if shortlist[row, 0] >= shortlist[0, 1] and kept < 3 * count // 4:
                kept += 1
                for column in range(shortlist.shape[1]):
                    shortlist[kept, column] = shortlist[row, column]
        count = kept
    shortlist[0, 0], shortlist[count + 1, 0] = count + 1, statistic
    return count + 1


def best_entries(shortlist: Floats) -> Floats:
    """Read a shortlist.

    Parameters
    ----------
    shortlist : ndarray

    Returns
    -------
    ndarray
        The rows of as many candidates as were wanted, in the order in which they were added.
    """
    entries, most = shortlist[1 : int(shortlist[0, 0]) + 1], len(shortlist) // 4
    if len(entries) <= most:
        return entries
    # Candidates that tie with the last one stay too, so that rounding error does not choose among them.
    return entries[entries[:, 0] >= np.partition(entries[:, 0], -most)[-most] * (1 - 1e-5)]


@compiled
def skew_corrected(score: float, variance: float, third: float, skewness: float) -> float:
    """Approximate the deviance of a score whose tail is heavier than a normal one, by Bennett's formula.

    Parameters
    ----------
    score, variance : float
    third : float
        The sum of the cubes of the centred feature.
    skewness : float
        Of the residual.

    Returns
    -------
    float
        At most score^2 / variance.
    """
    excess = SKEW_SHARE * skewness * third * score / variance**2
    if excess < 1e-3:
        return score * score / variance
    return 2 * score * score / variance * ((1 + excess) * math.log1p(excess) - excess) / excess**2


@compiled
def _combined(log_p: Floats, shares: Floats) -> float:
    rest = max(1 - float(shares.sum()), 0.0)
    return cauchy_log_p(np.append(log_p, math.log(UNTESTED)), np.append(shares, rest))


@compiled
def _by_window(
    last: Ints, weights: Floats, log_p: Floats, start: Ints, stop: Ints, end: Ints, totals: Floats
) -> Floats:
    result = np.full(len(end), np.nan)
    own, shares = np.empty(len(log_p)), np.empty(len(log_p))
    for window in range(len(end)):
        count = 0
        for index in range(start[window], stop[window]):
            if last[index] < end[window]:
                own[count], shares[count] = log_p[index], weights[index] / totals[window]
                count += 1
        if totals[window] > 0:
            result[window] = _combined(own[:count], shares[:count]) if count else math.log(UNTESTED)
    return result
