"""The posterior probability that each gene near a signal is its cause, from scores and their covariance.

A gene's prior probability grows slowly with its length. Its likelihood is a mean of Bayes factors over the
ways in which it can act, each with normal effects on standardised genotypes:

own
    One typed SNP in or beside the gene.
regulatory
    One typed SNP further away.
alleles
    Several typed SNPs in or beside the gene.
tag
    An untyped variant, seen through one SNP.
haplotype
    An untyped variant, seen through one SNP and small effects of those around the gene.
two tags
    Untyped variants, seen through two SNPs.
interaction
    The joint genotypes of a few SNPs that a gene's test chose.
burden
    The gene's damaging variants together, rare ones included, if consequences are known.

How far a tag lies from its variant is learnt from the panel, by leaving out typed SNPs in turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import isotonic_regression
from scipy.special import logsumexp, softmax

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.null.structure import thinned

LEVEL = 0.9  # of the credible set
# A longer gene is a larger target for mutations, though less than in proportion.
LENGTH_POWER, BOTH_FLANKS = 0.3, 2000
PRIORS = {  # relative weights
    "own": 0.38,
    "regulatory": 0.02,
    "alleles": 0.25,
    "tag": 0.01,
    "haplotype": 0.19,
    "two tags": 0.25,
    "interaction": 0.05,
    "burden": 0.25,
}
# A SNP just beside a gene counts this much against one inside it, and half of that this many bases away.
BESIDE, FLANK = 0.45, 1500
REGULATORY_REACH = 10_000  # bases, or the genes' spacing if that is more
UNTYPED = 0.2  # a gene's SNPs share its prior with this much of an untyped one, which matters if it has none
LEAST_SIGNAL = 15.0  # the prior's non-centrality is the best SNP's chi-square, but at least this
HAPLOTYPE_SHARE = 0.2  # of an untyped variant's variance that its tag misses and nearby SNPs capture
# Models with several SNPs also fit the tags of an untyped variant, and then favour the gene that happens to
# hold the tags. So up to this share of the posterior comes from the models with one SNP, under these priors.
ONE_SNP_SHARE = 0.5
ONE_SNP_PRIORS = {"own": 0.68, "regulatory": 0.03, "tag": 0.29}

LEFT_OUT = 160  # SNPs that calibrate the distance of a tag
WEAKEST_TAG = 0.2  # the r2 below which a SNP does not show a variant's signal
DISTANCES = 500 * 2.0 ** np.arange(21)  # the points at which that is estimated
BEST_SNPS, BEST_GENES, NEIGHBOURS = 60, 80, 32  # sums over models with several SNPs keep to these


@dataclass(frozen=True, eq=False)
class IntervalScores:
    """The SNPs around a signal.

    Attributes
    ----------
    u : (m,) or (m, t) array
        The SNPs' scores, for one trait or for t independent traits.
    factor : (k, m) array
        F such that the scores' covariance is F'F: whitened genotypes, or those of an LD reference.
    pos : (m,) array
        Positions.
    dof : float
        The dimension of the residual if its variance was estimated, and else infinity.
    counts : (m,) array, optional
        The number of SNPs that each stands for, if they were thinned.
    """

    u: Floats
    factor: Floats
    pos: Ints
    dof: float = np.inf
    counts: Floats | None = None

    @cached_property
    def lengths(self) -> Floats:
        """The scores' standard deviations; infinite for a SNP that the covariates explain."""
        lengths = np.linalg.norm(self.factor, axis=0)
        return np.where(lengths > 0, lengths, np.inf)

    @cached_property
    def unit(self) -> Floats:
        """The factor of the scores' correlation, a row for each SNP."""
        return np.ascontiguousarray((self.factor / self.lengths).T, dtype=np.float32)

    @cached_property
    def z(self) -> Floats:
        """Standardised scores, t x m."""
        return np.atleast_2d(np.asarray(self.u, float).T) / self.lengths

    @cached_property
    def signal(self) -> float:
        """The prior variance of a standardised effect on each trait."""
        return max(float((self.z**2).sum(axis=0).max()), LEAST_SIGNAL) / len(self.z)

    def log_bayes_factor(self, explained: Floats, log_determinant: Floats | float) -> Floats:
        """The log Bayes factor of normal effects with prior covariance D, against no effect.

        Parameters
        ----------
        explained : ndarray
            z'(R + D^-1)^-1 z, for z-scores z with correlations R. The first axis runs over the traits.
        log_determinant : ndarray or float
            log det(I + RD).

        Returns
        -------
        ndarray
            Summed over the traits, which are independent.
        """
        return log_bayes_factor(explained, log_determinant, self.dof).sum(axis=0)


@dataclass(frozen=True)
class Interaction:
    """A non-additive effect of some SNPs, which their scores do not show.

    Attributes
    ----------
    snps : array
        The SNPs, as indices into the interval.
    log_bayes_factor : float
    """

    snps: Ints
    log_bayes_factor: float


def log_bayes_factor(explained: Floats, log_determinant: Floats | float, dof: float) -> Floats:
    """The log Bayes factor of a linear model with normal effects against the null model.

    Parameters
    ----------
    explained : array
        u'(V + D^-1)^-1 u for scores u with covariance V, and effects with prior covariance D.
    log_determinant : array
        log det(I + VD).
    dof : float
        The dimension of the residual, whose variance is integrated out; infinity if that is known.

    Returns
    -------
    array
    """
    fit = explained if np.isinf(dof) else -dof * np.log1p(-np.minimum(explained / dof, 0.999))
    return (fit - log_determinant) / 2


def gene_probabilities(
    scores: IntervalScores,
    start: Ints,
    end: Ints,
    *,
    impacts: Floats | None = None,
    interactions: Sequence[Interaction] = (),
    burdens: Floats | None = None,
) -> Floats:
    """The posterior probability of each gene, given that one of them causes the signal.

    Parameters
    ----------
    scores : IntervalScores
    start, end : (g,) array
        The spans of all annotated genes in the interval.
    impacts : (g, m) array, optional
        How many times likelier than an ordinary SNP each SNP is to alter each gene.
    interactions : sequence of Interaction
    burdens : (g,) array, optional
        The log Bayes factor of each gene's burden; minus infinity if it has none.

    Returns
    -------
    (g,) array
        The probabilities, which add up to 1.
    """
    if len(start) == 0:
        return np.zeros(0)
    models = _log_likelihoods(scores, start, end, impacts, interactions)
    models["burden"] = np.full(len(start), -np.inf) if burdens is None else burdens
    every, single = (
        logsumexp([models[name] + np.log(prior) for name, prior in priors.items()], axis=0)
        for priors in (PRIORS, ONE_SNP_PRIORS)
    )
    # The share falls with the part of the evidence that one SNP shows.
    share = ONE_SNP_SHARE * np.clip(single.max() / max(every.max(), 1.0), 0, 1) ** 2
    prior = LENGTH_POWER * np.log(end - start + BOTH_FLANKS)
    return (1 - share) * softmax(prior + every) + share * softmax(prior + single)


def _log_likelihoods(
    scores: IntervalScores,
    start: Ints,
    end: Ints,
    impacts: Floats | None,
    interactions: Sequence[Interaction],
) -> dict[str, Floats]:
    """Each gene's log Bayes factor under each model of `PRIORS` that the scores decide."""
    signal = scores.signal
    single = scores.log_bayes_factor(scores.z**2 * signal / (1 + signal), np.log1p(signal))
    best = np.argsort(-np.round(single, 6), kind="stable")[:BEST_SNPS]
    correlation = (scores.unit[best] @ scores.unit.T).astype(float)
    own, regulatory, tags = _snp_priors(scores, start, end, correlation[0] ** 2, impacts)
    nothing = np.full(len(start), -np.inf)
    models = {
        "own": _log_mean(own, single),
        "regulatory": _log_mean(regulatory, single),
        "alleles": nothing.copy(),
        "tag": _log_mean(tags, single),
        "two tags": _two_tags(scores, tags, best, correlation),
        "interaction": np.max([nothing, *(_interaction(scores, own + tags, one) for one in interactions)], 0),
    }
    likeliest = np.argsort(-np.logaddexp(models["own"], models["two tags"]), kind="stable")[:BEST_GENES]
    for genes in _split_genes(likeliest):
        models["alleles"][genes] = _several_alleles(scores, own[genes])
    # This model changes slowly along the chromosome. In a cross, hundreds of genes fit it about equally
    # well, so it is interpolated for the genes that are not evaluated.
    centres = (start + end) / 2
    order = np.argsort(centres, kind="stable")
    evaluated = order[np.isin(order, np.r_[likeliest, order[thinned(len(order), BEST_GENES)]])]
    log_factors = np.concatenate(
        [_tag_and_haplotypes(scores, tags[genes], best, correlation) for genes in _split_genes(evaluated)]
    )
    gains = np.interp(centres, centres[evaluated], log_factors - models["two tags"][evaluated])
    models["haplotype"] = models["two tags"] + gains
    models["haplotype"][evaluated] = log_factors
    return models


def _split_genes(genes: Ints) -> list[Ints]:
    """Split gene indices into batches of at most 16, which bounds the memory of the stacked factors."""
    return np.array_split(genes, -(-len(genes) // 16))


def credible_set(probabilities: Floats) -> Bools:
    """The fewest genes whose probabilities add up to `LEVEL`, and those that tie with the last of them.

    Parameters
    ----------
    probabilities : (g,) array

    Returns
    -------
    (g,) array of bool
    """
    ranked = np.sort(probabilities)[::-1]
    last = ranked[np.searchsorted(np.cumsum(ranked)[:-1], LEVEL)]
    return probabilities >= last * (1 - 1e-9)


def tag_rates(scores: IntervalScores, linkage: Floats) -> Floats:
    """How likely a SNP is to be the best tag of an untyped variant, by its distance from it.

    Each of some typed SNPs is left out in turn, and a signal as strong as this one is shared among the others
    by their r2 with it. Half of those SNPs are spread evenly, and half by their LD with the best SNP, since
    LD differs from one stretch of a chromosome to the next.

    Parameters
    ----------
    scores : IntervalScores
    linkage : (m,) array
        Each SNP's r2 with the best SNP.

    Returns
    -------
    array
        Relative rates at `DISTANCES`, which do not rise with distance.
    """
    shares = np.cumsum(linkage**2 / max(float((linkage**2).sum()), 1e-30) + 1 / len(linkage))
    left_out = np.unique(np.searchsorted(shares, (np.arange(LEFT_OUT) + 0.5) / LEFT_OUT * shares[-1]))
    r2 = (scores.unit[left_out] @ scores.unit.T) ** 2
    others = np.arange(len(linkage)) != left_out[:, None]
    r2 *= others
    best = r2.max(axis=1, keepdims=True)
    received = np.exp(min(scores.signal * len(scores.z), 60) / 2 * (r2 - best)) * others
    # A variant that no SNP tags well would seldom have given a signal, unless the panel tags none well.
    shown = np.maximum(best - min(WEAKEST_TAG, float(np.median(best)) / 3), 0) ** 2
    received *= shown / np.maximum(received.sum(axis=1, keepdims=True), 1e-30)
    apart = np.abs(scores.pos[left_out, None] - scores.pos)
    bins = np.searchsorted(DISTANCES[:-1] * np.sqrt(2), apart[others])
    hits, pairs = (
        np.convolve(np.bincount(bins, weights, len(DISTANCES)), [0.1, 1, 0.1], "same")
        for weights in (received[others], None)
    )
    rates = isotonic_regression(hits / (pairs + 1e-9), weights=pairs + 1e-9, increasing=False).x
    # No distance is ruled out because few SNPs were left out.
    return rates / max(rates[0], 1e-30) + 0.01 * (DISTANCES[0] / DISTANCES) ** 1.25


def _snp_priors(
    scores: IntervalScores, start: Ints, end: Ints, linkage: Floats, impacts: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """Genes x SNPs: the chance that a SNP is the gene's own variant, its regulatory variant, or its tag."""
    counts = np.ones(len(scores.pos)) if scores.counts is None else scores.counts
    gap = np.maximum(np.maximum(start[:, None] - scores.pos, scores.pos - end[:, None]), 0).astype(np.float32)
    own = counts * np.where(gap > 0, BESIDE / (1 + (gap / FLANK) ** 4), 1)
    if impacts is not None:
        own *= impacts
    spacing = float(np.median(np.diff(np.sort(start.astype(float))))) if len(start) > 1 else 0.0
    regulatory = counts * np.exp(-np.minimum(gap / max(REGULATORY_REACH, spacing), 50))
    tags = counts * _mean_rates(tag_rates(scores, linkage), start - FLANK // 2, end + FLANK // 2, scores.pos)
    own, regulatory, tags = (
        one / (one.sum(axis=1, keepdims=True) + UNTYPED) for one in (own, regulatory, tags)
    )
    return own, regulatory, tags


def _mean_rates(rates: Floats, start: Ints, end: Ints, pos: Ints) -> Floats:
    """Spans x SNPs: the mean of `tag_rates` over the places in a span at which a variant may lie."""
    grid = np.r_[0, np.geomspace(100, 1e9, 100)]
    on_grid = np.exp(np.interp(np.log1p(grid), np.log(DISTANCES), np.log(rates)))
    area = cumulative_trapezoid(on_grid, grid, initial=0)
    left, right = (
        np.sign(edge) * np.interp(np.abs(edge), grid, area)
        for edge in (start[:, None] - pos, end[:, None] - pos)
    )
    return np.maximum((right - left) / (end - start)[:, None], 1e-12)


def _log_mean(priors: Floats, log_factors: Floats) -> Floats:
    """log(priors @ exp(log_factors))."""
    top = log_factors.max()
    return np.log(priors @ np.exp(log_factors - top) + 1e-300) + top


def _two_tags(scores: IntervalScores, tags: Floats, best: Ints, r: Floats) -> Floats:
    """Each gene's log mean Bayes factor over pairs of tags, of which one is among the `best` SNPs."""
    diagonal = 1 + 2 / scores.signal
    first, second = scores.z[:, best, None], scores.z[:, None, :]
    determinant = diagonal**2 - np.minimum(r**2, 1)
    explained = (diagonal * (first**2 + second**2) - 2 * r * first * second) / determinant
    log_factors = scores.log_bayes_factor(explained, np.log(determinant * scores.signal**2 / 4))
    top = log_factors.max()
    factors = 2 * np.exp(log_factors - top)
    factors[:, best] /= 2  # these pairs are listed in both orders
    return np.log(((tags[:, best] @ factors) * tags).sum(axis=1) + 1e-300) + top


def _ridge(scores: IntervalScores, priors: Floats, signal: float) -> tuple[Ints, Floats, Floats]:
    """Give each gene's SNPs effects whose variances follow `priors` (genes x SNPs) and add up to `signal`.

    Returns the SNPs that matter most (g x k), (R + D^-1)^-1 among them (g x k x k), and log det(I + RD).
    """
    snps = np.argsort(-priors * (3 + (scores.z**2).mean(axis=0)), axis=1, kind="stable")[:, :NEIGHBOURS]
    roots = np.sqrt(signal * np.take_along_axis(priors / priors.sum(axis=1, keepdims=True), snps, axis=1))
    scale, columns = roots[:, :, None] * roots[:, None, :], scores.unit[snps]
    matrix = (columns @ columns.transpose(0, 2, 1)) * scale + np.eye(snps.shape[1])
    return snps, np.linalg.inv(matrix) * scale, np.linalg.slogdet(matrix)[1]


def _several_alleles(scores: IntervalScores, own: Floats) -> Floats:
    """Each gene's log Bayes factor for effects of all its SNPs."""
    snps, inverse, log_determinant = _ridge(scores, own, scores.signal)
    z = scores.z[:, snps]
    explained = np.einsum("tgi,gij,tgj->tg", z, inverse, z)
    # The power makes this model unlikely for a gene that has hardly one SNP.
    return scores.log_bayes_factor(explained, log_determinant) + 3 * np.log(own.sum(axis=1))


def _tag_and_haplotypes(scores: IntervalScores, tags: Floats, best: Ints, r: Floats) -> Floats:
    """Each gene's log mean Bayes factor for one of the `best` SNPs beside small effects of all its tags."""
    snps, inverse, log_determinant = _ridge(scores, tags, scores.signal * HAPLOTYPE_SHARE)
    signal, z, cross = scores.signal * (1 - HAPLOTYPE_SHARE), scores.z[:, snps], r.T[snps]
    effects = np.einsum("gij,tgj->tgi", inverse, z)
    left = scores.z[:, None, best] - np.einsum("tgi,gib->tgb", effects, cross)
    variance = np.maximum(1 - (cross * (inverse @ cross)).sum(axis=1), 0)
    explained = (effects * z).sum(axis=2, keepdims=True) + left**2 / (variance + 1 / signal)
    log_factors = scores.log_bayes_factor(explained, log_determinant[:, None] + np.log1p(signal * variance))
    return logsumexp(log_factors, axis=1, b=tags[:, best])


def _interaction(scores: IntervalScores, priors: Floats, interaction: Interaction) -> Floats:
    """Each gene's term for an interaction, whose first and last SNPs are its own or its tags.

    A close proxy of either SNP would have served as well, so the gene's prior for those counts too.
    """
    r2 = np.minimum((scores.unit[interaction.snps[[0, -1]]] @ scores.unit.T).astype(float) ** 2, 1)
    shares = priors @ np.exp(max(interaction.log_bayes_factor, 5.0) * (r2 - 1)).T
    return np.log(shares.prod(axis=1) / 4 + 1e-300) + interaction.log_bayes_factor
