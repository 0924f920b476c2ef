"""How well the LD of a reference describes a GWAS's z-scores, and the covariance that is safe to give them.

Under the null, z-scores are normal with the LD of the GWAS's samples after its own adjustment for structure.
A reference has neither those samples nor that adjustment. So z is taken as N(0, R + noise I), where R is the
reference's LD after the adjustment that fits z best, and `noise` is the variance that R fails to describe.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.genes.genotypes import BlockGenotypes
from gwaskpsi.null.structure import cross_product, leading_vectors, thinned
from gwaskpsi.null.whitening import Rotation, Whitener
from gwaskpsi.psi.linalg import eigenpairs
from gwaskpsi.zscores.steps import whitener_of

Read = Callable[[Ints], Floats]  # the reference's dosages at some SNPs

NOISES, SIGNALS = np.geomspace(1e-4, 1, 25), np.r_[0, np.geomspace(0.05, 50, 7)]
EXACT = 1e-3  # with less noise than this, the reference is the GWAS's own sample, and the rest is rounding
HERITABILITIES, COMPONENTS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.98), (2, 5, 10)  # the adjustments that are tried
CLEAR_DEVIANCE = 15.0  # a difference in -2 log likelihood that chance does not give
MOST_ADJUSTED_SAMPLES = 3000
KINSHIP_SNPS = 20_000
RUN_SNPS, N_RUNS = 40, 150  # the fit takes this many runs of consecutive SNPs
TAG_R2, TAG_REACH = 0.8, 50  # a SNP's tags are among this many SNPs on each side
LINKED_R2, LINKED_REACH = 0.25, 3  # weaker pairs serve to judge the reference as a whole
CHUNK_SNPS = 400
DISAGREEMENT = 5.0  # standard deviations


@dataclass(frozen=True)
class Adjustment:
    """An adjustment of the reference for structure, and the noise that it leaves in the z-scores.

    Attributes
    ----------
    whitener : Whitener
    heritability : float
        Of the mixed model; 0 for none.
    n_pcs : int
        The principal components that are removed.
    noise : float
    """

    whitener: Whitener
    heritability: float = 0.0
    n_pcs: int = 0
    noise: float = 0.0

    def whiten(self, dosages: Floats) -> tuple[Floats, Floats]:
        """Adjust the reference's dosages for structure, and scale each SNP to length 1.

        Parameters
        ----------
        dosages : ndarray
            Samples x SNPs, NaN for missing.

        Returns
        -------
        columns : ndarray
            N x SNPs. Their products are the LD matrix R.
        lengths : ndarray
            Each column's length before it was scaled.
        """
        columns = self.whitener.apply(BlockGenotypes(dosages).dosages)
        lengths = np.maximum(np.linalg.norm(columns, axis=0), 1e-6)
        return columns / lengths, lengths


def snp_runs(chromosomes: Ints) -> list[Ints]:
    """Pick runs of consecutive SNPs, evenly spread over the genome.

    Parameters
    ----------
    chromosomes : ndarray of int
        The number of each SNP's chromosome, in genome order.

    Returns
    -------
    list of ndarray of int
        Up to `N_RUNS` runs of indices, each of at most `RUN_SNPS` SNPs on one chromosome.
    """
    breaks = np.union1d(np.arange(0, len(chromosomes), RUN_SNPS), np.flatnonzero(np.diff(chromosomes)) + 1)
    runs = np.split(np.arange(len(chromosomes)), breaks[1:])
    return [runs[index] for index in thinned(len(runs), N_RUNS)]


def adjustments(read: Read, snps: Ints, n: int) -> Iterator[Adjustment]:
    """List the ways in which a GWAS may have allowed for structure.

    Parameters
    ----------
    read : callable
        Gives the reference's dosages at some SNPs.
    snps : ndarray of int
        Those from which the kinship may be computed.
    n : int
        The number of reference samples.

    Yields
    ------
    Adjustment
        Mixed models of several heritabilities, then several numbers of principal components. Nothing if `n`
        exceeds `MOST_ADJUSTED_SAMPLES`.
    """
    if n <= MOST_ADJUSTED_SAMPLES:
        kinship = cross_product(read, snps[thinned(len(snps), KINSHIP_SNPS)], n).astype(float)
        for h2 in HERITABILITIES:
            yield Adjustment(whitener_of(kinship, n, h2), h2)
        components = leading_vectors(kinship, min(COMPONENTS[-1], n // 4))
        for count in (count for count in COMPONENTS if count <= components.shape[1]):
            yield Adjustment(Whitener(Rotation.of(np.c_[np.ones(n), components[:, :count]])), n_pcs=count)


def deviances(z: Floats, ld: Floats) -> Floats:
    """-2 log likelihood of z under N(0, R + signal R^2 + noise I), up to a constant, for each of `NOISES`.

    The second term is that of true effects, which must not pass for noise. It is fitted too.

    Parameters
    ----------
    z : ndarray
        The z-scores of m SNPs.
    ld : ndarray
        R, m x m.

    Returns
    -------
    ndarray
        One for each of `NOISES`, at the best of `SIGNALS`.
    """
    values, vectors = np.linalg.eigh(ld)
    values = np.maximum(values, 0)
    variances = values + SIGNALS[:, None, None] * values**2 + NOISES[:, None]
    return np.sum(np.log(variances) + (z @ vectors) ** 2 / variances, axis=2).min(axis=0)


def best_adjustment(z: Floats, runs: list[Ints], read: Read, candidates: Iterable[Adjustment]) -> Adjustment:
    """Choose the adjustment and the noise by maximum likelihood.

    Parameters
    ----------
    z : ndarray
        Signed z-scores of the matched SNPs.
    runs : list of ndarray
        From `snp_runs`.
    read : callable
    candidates : iterable of Adjustment
        The first is taken unless another fits clearly better.

    Returns
    -------
    Adjustment
        The noise is the least that fits the runs. Each run's say is bounded, so that a strong locus or a
        wrong allele does not set it.
    """
    dosages, ends = read(np.concatenate(runs)), np.cumsum([len(run) for run in runs])[:-1]
    fits: list[tuple[float, Adjustment]] = []
    for candidate in candidates:
        parts = np.split(candidate.whiten(dosages)[0], ends, axis=1)
        table = np.array([deviances(z[run], part.T @ part) for run, part in zip(runs, parts, strict=True)])
        misfit = np.minimum(table - table.min(axis=1, keepdims=True), CLEAR_DEVIANCE).sum(axis=0)
        noise = float(NOISES[np.argmax(misfit < misfit.min() + 4)])
        fits.append((table.min(axis=1).sum() + CLEAR_DEVIANCE * bool(fits), replace(candidate, noise=noise)))
    return min(fits, key=lambda fit: fit[0])[1]


def window_noise(z: Floats, ld: Floats, least_noise: float) -> float:
    """The variance of one window's z-scores that the reference does not describe.

    Parameters
    ----------
    z : ndarray
    ld : ndarray
        R of the window's SNPs.
    least_noise : float
        The genome's. A window whose own z-scores show more gets more.

    Returns
    -------
    float
        0 if R describes them exactly.
    """
    misfit = deviances(z, ld)
    if least_noise < EXACT and misfit[NOISES < EXACT].min() < misfit.min() + CLEAR_DEVIANCE:
        return 0.0
    return max(float(NOISES[misfit.argmin()]), least_noise)


def on_sphere(scores: Floats, ld: Floats, dof: int) -> bool:
    """Whether these standardised scores can be those of the reference's own samples for some residual.

    Parameters
    ----------
    scores : ndarray
        Of m SNPs.
    ld : ndarray
        Their correlations, m x m.
    dof : int
        The dimension of the residual, which bounds the scores' chi-square.

    Returns
    -------
    bool
    """
    values, vectors = eigenpairs(ld)
    return float(np.sum((scores @ vectors) ** 2 / values)) < 0.99 * dof and window_noise(scores, ld, 0.0) == 0


def linked_pairs(read: Read, chromosomes: Ints, adjustment: Adjustment) -> tuple[Ints, Ints, Floats]:
    """Find the pairs of nearby SNPs in LD, each once.

    Parameters
    ----------
    read : callable
        Gives the reference's dosages at some SNPs.
    chromosomes : ndarray of int
        The number of each SNP's chromosome, in genome order.
    adjustment : Adjustment

    Returns
    -------
    first, second : ndarray of int
        The SNPs of each pair, with first < second.
    correlations : ndarray
        Signed, after the adjustment.
    """
    pairs = []
    for start in range(0, len(chromosomes), CHUNK_SNPS):
        rows = np.arange(start, min(start + CHUNK_SNPS + TAG_REACH, len(chromosomes)))
        columns = adjustment.whiten(read(rows))[0].astype(np.float32)
        r = columns[:, :CHUNK_SNPS].T @ columns
        a, b = np.nonzero(r * r >= LINKED_R2)
        reach = np.where(r[a, b] ** 2 >= TAG_R2, TAG_REACH, LINKED_REACH)
        near = (a < b) & (b <= a + reach) & (chromosomes[rows[a]] == chromosomes[rows[b]])
        pairs.append((rows[a[near]], rows[b[near]], r[a[near], b[near]]))
    first, second, correlations = map(np.concatenate, zip(*pairs, strict=True))
    return first, second, correlations


def agreement(first: Floats, second: Floats, expected: Floats) -> tuple[float, float]:
    """How much of the correlation that the reference predicts is seen between pairs of statistics.

    Parameters
    ----------
    first, second : ndarray
        A statistic of each pair's SNPs.
    expected : ndarray
        Their correlation if the reference fits.

    Returns
    -------
    share, error : float
        About 1 if it fits and 0 if it is unrelated; and roughly its standard error.
    """
    if len(first) < 10 or first.std() * second.std() == 0:
        return 1.0, np.inf
    seen = np.corrcoef(first.clip(-4, 4), second.clip(-4, 4))[0, 1]
    return float(seen / expected.mean()), float(1 / expected.mean() / np.sqrt(len(np.unique(first))))


def disagreeing(z: Floats, first: Ints, second: Ints, r: Floats, noise: float) -> Bools:
    """Find the SNPs whose z-scores contradict most of their tags', as a wrong allele or a bad call does.

    Parameters
    ----------
    z : ndarray
    first, second, r : ndarray
        From `linked_pairs`.
    noise : float
        From `best_adjustment`.

    Returns
    -------
    ndarray of bool
        A causal SNP is spared, since its tags have about r times its z. Of two SNPs that contradict each
        other with no third to decide, the weaker is taken.
    """
    tight = r * r >= TAG_R2
    first, second, r = first[tight], second[tight], r[tight]
    a, b = z[first], z[second]
    gap = np.minimum(np.abs(a - r * b), np.abs(b - r * a))
    # The reference's r has an error, which matters in proportion to z.
    variance = 1 - r * r + 2 * noise + 0.1 + 0.01 * np.maximum(a * a, b * b)
    conflict = gap * gap > DISAGREEMENT**2 * variance

    def votes(pairs: Bools) -> Ints:
        return np.bincount(first[pairs], minlength=len(z)) + np.bincount(second[pairs], minlength=len(z))

    share = votes(conflict) / np.maximum(votes(np.ones(len(r), bool)), 1)
    blame = share - 1e-9 * np.abs(z)
    blamed = np.where(blame[first] > blame[second], first, second)[conflict]
    return (np.bincount(blamed, minlength=len(z)) > 0) & (share >= 0.5)
