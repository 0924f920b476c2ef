"""The competitive test: a set's sum of gene scores, against the same sum on rearranged genomes.

Genes are in genome order throughout. A rearrangement moves long runs of scores past the genes, which keeps
the correlation that LD and overlapping windows give to neighbours, the clustering of each set's members,
and the overlap of the sets. It extends the circular permutation of Cabrera et al. (2012).
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints

N_ROTATIONS = 8000
N_RUNS = 8  # a rearranged genome is made of this many runs of genes
TOP_SHARE = 0.005  # genes in this top share all score alike, so that one strong locus cannot carry a set
STRATUM_GENES, MOST_STRATA = 1000, 10
TANDEM_GENES = 25  # members this close share one locus' weight, however weak the correlation of the scores
CORRELATED = 0.1


def gene_scores(genes: pd.DataFrame) -> tuple[Floats, Floats]:
    """Score each gene by its rank, so that nothing depends on the distribution of the p-values.

    A gene is ranked among genes with about as many SNPs. Its score is -log(rank / genes), capped, less its
    regression on the gene's number of SNPs, its length and the density of genes around it.

    Parameters
    ----------
    genes : DataFrame
        Tested genes in genome order, with `chrom`, `start`, `end`, `n_snps` and `neg_log10_p`.

    Returns
    -------
    scores : ndarray
        With mean 0.
    share : ndarray
        The share of comparable genes that are at least as strongly associated.
    """
    n_strata = np.clip(len(genes) // STRATUM_GENES, 1, MOST_STRATA)
    strata = (genes["n_snps"].rank() * n_strata // (len(genes) + 1)).to_numpy()
    by_stratum = genes["neg_log10_p"].groupby(strata)
    share = ((by_stratum.rank(ascending=False) - 0.5) / by_stratum.transform("size")).to_numpy()
    scores = -np.log(np.maximum(share, TOP_SHARE))

    starts = genes.groupby("chrom", sort=False)["start"]
    spacing = starts.transform(lambda start: start.diff().rolling(11, 1, center=True).mean()).fillna(0)
    sizes = np.log1p(np.column_stack([genes["n_snps"], genes["end"] - genes["start"], spacing]).astype(float))
    sizes -= sizes.mean(axis=0)
    within = np.equal.outer(strata, np.unique(strata))  # each stratum has its own slope on the SNP count
    design = np.column_stack([within, within * sizes[:, :1], sizes[:, 1:], sizes**2])
    return scores - design @ np.linalg.lstsq(design, scores, rcond=1e-9)[0], share


def locus_reach(scores: Floats) -> int:
    """How many genes apart two members of a set may be and still count as one locus.

    Parameters
    ----------
    scores : ndarray
        The genes' scores, in genome order.

    Returns
    -------
    int
        The lag at which the scores' autocorrelation falls below 0.1, or the length of a tandem array.
    """
    longest, lag = max(len(scores) // 40, TANDEM_GENES // 2), TANDEM_GENES
    while lag < longest and scores[lag:] @ scores[:-lag] > CORRELATED * (scores @ scores):
        lag += 1
    return min(lag, longest)


def member_weights(places: Ints, reach: int) -> Floats:
    """One over the number of members within reach of each member, so that a cluster weighs one in all.

    Parameters
    ----------
    places : ndarray
        The members' ascending ranks in the genome, with gaps between chromosomes.
    reach : int

    Returns
    -------
    ndarray
    """
    return 1 / (np.searchsorted(places, places + reach, "right") - np.searchsorted(places, places - reach))


def rotation_test(
    scores: Floats, members: Sequence[Ints], weights: Sequence[Floats], seed: int
) -> tuple[Floats, Floats, Floats]:
    """Test each set's weighted sum of scores.

    The sum's tail is that of a gamma law with its variance and skewness over the rearrangements. The
    family-wise p-value is the share of rearrangements in which any set does as well (Westfall and Young's
    minP), so it does not rest on that approximation.

    Parameters
    ----------
    scores : ndarray
        The genes' scores, in genome order, with mean 0.
    members, weights : sequence of ndarray
        Each set's genes and their weights.
    seed : int

    Returns
    -------
    z, p, p_adjusted : ndarray
        For each set: the normal deviate of its p-value, that p-value, and the family-wise one.
    """
    # Neighbouring shifts are nearly the same, so a long genome is shifted by several genes at a time. Row r
    # of `track` holds every `step`-th score from the r-th on, so each gene's null scores lie side by side.
    step = max(len(scores) // N_ROTATIONS, 1)
    width = N_ROTATIONS + len(scores) // step + 1
    track = _rearranged(scores, width * step, np.random.default_rng(seed)).reshape(width, step).T
    track = np.ascontiguousarray(track, np.float32)
    best = np.full(N_ROTATIONS, -np.inf)
    z = np.array(
        [
            _deviate(track, rows, weight.astype(np.float32), float(weight @ scores[rows]), best)
            for rows, weight in zip(members, weights, strict=True)
        ]
    )
    p = ndtr(-z)
    as_good = N_ROTATIONS - np.searchsorted(np.sort(best), z)
    # Beyond the reach of the rearrangements, Bonferroni's bound is the finer one.
    adjusted = np.minimum((as_good + 1) / (N_ROTATIONS + 1), np.where(as_good, 1, p * len(p)))
    return z, p, np.maximum(adjusted, p)


def _rearranged(scores: Floats, length: int, rng: np.random.Generator) -> Floats:
    """Copies of the genome end to end, each rotated and cut into runs that are shuffled and turned."""
    n_runs = int(np.clip(len(scores) // (2 * TANDEM_GENES), 1, N_RUNS))
    runs = []
    for _ in range(math.ceil(length / len(scores))):
        cut = np.array_split(np.roll(scores, rng.integers(len(scores))), n_runs)
        runs += [cut[index][:: rng.choice([-1, 1])] for index in rng.permutation(n_runs)]
    return np.concatenate(runs)[:length]


@compiled
def _deviate(track: Floats, members: Ints, weights: Floats, observed: float, best: Floats) -> float:
    """One set's normal deviate. Each rearrangement's `best` is raised to this set's deviate in it."""
    step, count = len(track), len(best)
    sums = np.zeros(count, np.float32)
    for index in range(len(members)):
        null, weight = track[members[index] % step, members[index] // step :], weights[index]
        for shift in range(count):
            sums[shift] += weight * null[shift]
    halves, variance, third = sums.reshape(2, -1), np.full(2, 1e-12), np.zeros(2)
    for half in range(2):
        halves[half] -= halves[half].mean()
        for value in halves[half]:
            variance[half] += value * value * 2 / count
            third[half] += value * value * value * 2 / count
    # Each half is judged by the other's moments. Its own would be raised by its extreme values, which
    # would then seem less extreme than the same value does when it is observed.
    for half in range(2):
        sd = math.sqrt(variance[1 - half])
        skewness, own = max(third[1 - half] / sd**3, 1e-3), best.reshape(2, -1)[half]
        for shift, value in enumerate(halves[half]):
            if value / sd + skewness / 6 > own[shift]:  # the deviate is at most this, so most are skipped
                own[shift] = max(own[shift], _gamma_deviate(value / sd, skewness))
    sd = math.sqrt(variance.mean())
    return _gamma_deviate(observed / sd, max(third.mean() / sd**3, 1e-3))


@compiled
def _gamma_deviate(standardised: float, skewness: float) -> float:
    """Wilson and Hilferty's normal deviate for a standardised gamma variable."""
    return 6 / skewness * (np.cbrt(max(1 + skewness * standardised / 2, 0.0)) - 1) + skewness / 6
