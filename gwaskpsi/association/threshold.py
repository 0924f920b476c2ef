"""The effective number of tests, from null traits drawn given that one gene passes the threshold.

Overlapping windows and LD make genes pass together. If G genes each pass with probability t, and a gene
that passes does so with N in all, false findings arise at the rate G t E[1 / N] (Owen, Maximov and Chertkov
2019). So G E[1 / N] independent tests would err as often.

A Cauchy combination is small through one of its candidates, in proportion to their weights. So a null trait
that makes a gene pass is drawn by choosing a candidate, and making the residual extreme along it. The first
pass then gives the p-values of the genes around it. In the tail their ratios hardly depend on the level, and
averaging over the level replaces 1 / N by the best gene's share of the sum of 1 / p, which varies far less.

A gene does not pass with probability t exactly. A discrete trait's own values reach a level less often, and
polygenes on a chromosome that is left out of the kinship reach it more often. Each draw is weighted for both.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gwaskpsi.arrays import Floats
from gwaskpsi.association.block import Block, Findings
from gwaskpsi.association.methods import ChosenMethods, choose_methods
from gwaskpsi.association.search import Windows
from gwaskpsi.null import NullModel
from gwaskpsi.null.discrete import Law
from gwaskpsi.null.tails import Tails
from gwaskpsi.scores import BlockScores
from gwaskpsi.settings import Settings

TESTED = 32  # candidates, for each null trait
ALWAYS_DRAWN = 0.2  # a part with less weight is drawn for fewer genes, and counts for more in those
RANDOM_DIRECTIONS = 32  # that give the residual's mean variance
# Polygenes multiply a rate by more only where LD reaches past the neighbours, and its genes pass together.
MOST_EXCESS = 10.0
LD_GAIN = 0.8  # with those in LD with it, a candidate of weight w weighs about w ** LD_GAIN


@dataclass(frozen=True, eq=False)
class Draws:
    """The null traits of one group of chromosomes: a part of the work, like a block."""

    name: str
    group: int
    neighbourhoods: Sequence[tuple[Block, int]]  # a random window, by its place among those around it
    level: float  # roughly, the threshold
    n_genes = 0


def draw_null_traits(
    models: Mapping[str, NullModel],
    block: Draws,
    traits: Sequence[str],
    settings: Settings,
    left_out: Floats | None = None,
) -> dict[str, Findings]:
    """Find what share of a test each of some random genes is worth.

    Parameters
    ----------
    models : dict of NullModel
        By trait.
    block : Draws
    traits : sequence of str
    settings : Settings
    left_out : ndarray, optional
        From `Cohort.left_out`.

    Returns
    -------
    dict
        By trait, the table `draws`, with a `share` for each gene.
    """
    methods, shares = choose_methods(settings), dict[str, list[float]]()
    rates = {trait: _Rates(models[trait], settings, left_out) for trait in traits}
    for around, target in block.neighbourhoods:
        genotypes = around.read()
        for trait in traits:
            rng = np.random.default_rng(
                [settings.seed, around.windows[target], len(shares.setdefault(trait, []))]
            )
            scores = BlockScores(genotypes, models[trait], settings.sigma, additive=True)
            shares[trait].append(_share(scores, around, target, methods, block.level, rates[trait], rng))
    return {trait: {"draws": pd.DataFrame({"share": shares[trait]})} for trait in traits}


def _share(
    scores: BlockScores,
    around: Block,
    target: int,
    methods: ChosenMethods,
    level: float,
    rates: _Rates,
    rng: np.random.Generator,
) -> float:
    """The weighted mean over the parts of the gene's p-value. One that cannot be drawn counts as the mean."""
    gene, total, weights = scores.gene(np.arange(around.begin[target], around.end[target])), 0.0, 0.0
    windows = Windows(around.begin, around.end, min(30 * level, 0.1), TESTED)
    for name, weight in methods.weights.items():
        method = methods.needed[name]
        if rng.random() * ALWAYS_DRAWN > weight:
            continue
        weight = max(weight, ALWAYS_DRAWN)
        drawn = method.draw_effect(gene, rng) if method.draw_effect else None
        if drawn is None or method.first_pass is None or drawn[0] @ drawn[0] < 1e-6:
            continue
        p = level * drawn[1] ** LD_GAIN
        direction = drawn[0] / np.linalg.norm(drawn[0])
        log_p = method.first_pass(scores.with_residual(_extreme(scores, direction, p, rng)), windows)
        odds = np.nan_to_num(np.exp(np.nanmin(log_p) - log_p))
        rate = rates.discrete(direction, p, single=name == "acat") * rates.polygenic(direction, p)
        total += weight * rate / float(odds @ around.requested)
        weights += weight
    return total / weights if weights else np.nan


class _Rates:
    """How often a null trait reaches a p-value along a direction of its residual, as a multiple of p."""

    def __init__(self, model: NullModel, settings: Settings, left_out: Floats | None) -> None:
        self.model, self.ranked, self.left_out = model, settings.transform == "rint", left_out
        self.tails, self.absorbed = Tails(model.dof), 0.0
        if left_out is not None:  # what the polygenes add in all directions is in the model's scale
            noise = np.random.default_rng(settings.seed).standard_normal((model.dof, RANDOM_DIRECTIONS))
            directions = noise / np.linalg.norm(noise, axis=0)
            self.absorbed = float(model.added_variances(directions, left_out).mean())

    def discrete(self, direction: Floats, p: float, single: bool) -> float:
        """Given the trait's own values. A fit of several SNPs is found to lose about twice what one does."""
        model, z = self.model, np.sqrt(self.tails.quantile(p, 1))
        if model.law is not None:
            weights = model.whitener.observation_weights(direction[:, None])[:, 0]
            return model.law.attained_share(weights, z, model.dof) ** (1 if single else 2)
        if not self.ranked:
            return 1.0
        # Where relatives predict part of each value, a smaller departure of the values gives the same score.
        weights = model.whitener.transpose(direction[:, None])[:, 0]
        z *= min(model.scale / np.linalg.norm(weights), 1)
        return _normal_scores(model.n).attained_share(weights, z, model.dof)

    def polygenic(self, direction: Floats, p: float) -> float:
        """Given that the tested chromosome has polygenes like those of the others."""
        if self.left_out is None:
            return 1.0
        added = self.model.added_variances(direction[:, None], self.left_out)
        variance = np.maximum((1 + added) / (1 + self.absorbed), 0.5)
        return min(np.exp(self.tails.projection(self.tails.quantile(p, 1) / variance, 1)[0]) / p, MOST_EXCESS)


@lru_cache
def _normal_scores(n: int) -> Law:
    return Law.empirical(ndtri((np.arange(n) + 0.5) / n), 0.1, 0.0, None)


def _extreme(scores: BlockScores, direction: Floats, p: float, rng: np.random.Generator) -> Floats:
    """A null residual, given that its test along a unit direction has this p-value."""
    explained, noise = scores.tails.quantile(p, 1), rng.standard_normal(len(direction))
    noise -= direction * (direction @ noise)
    if not scores.tails.known:
        noise *= np.sqrt(max(scores.tails.dof - explained, 1e-9)) / np.linalg.norm(noise)
    return noise + np.sqrt(explained) * direction


def effective_tests(genes: pd.DataFrame, draws: pd.DataFrame) -> float:
    """Count the independent tests that would give a false gene as often as this scan.

    Parameters
    ----------
    genes : DataFrame
        The scanned genes, with `p` and `window`. `own_share`, if there, is the share of a gene's weight
        that goes to tests of its own variants, which no other gene shares.
    draws : DataFrame
        From `draw_null_traits`.

    Returns
    -------
    float
        Without draws, as for a method that has no first pass, it is the number of distinct windows.
    """
    windows = genes.loc[genes["p"].notna(), "window"]
    own = np.sum(genes.loc[windows.index].get("own_share", 0))
    estimate = own + (len(windows) - own) * draws["share"].mean() if draws["share"].notna().any() else np.inf
    return float(max(min(estimate, windows.nunique()), 1))
