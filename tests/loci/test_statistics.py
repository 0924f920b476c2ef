"""Bayes factors against dense densities, sets against their level, and effects against simulation."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from gwaskpsi.loci import probabilities as pr
from gwaskpsi.loci.effects import selective_estimate


def dense_log_factor(residual, columns, variances, known):
    """The likelihood ratio of r ~ N(0, s2 (I + X D X')), with s2 = 1 or integrated out."""
    covariance = np.eye(len(residual)) + (columns * variances) @ columns.T
    form, plain = residual @ np.linalg.solve(covariance, residual), residual @ residual
    fit = plain - form if known else len(residual) * np.log(plain / form)
    return (fit - np.linalg.slogdet(covariance)[1]) / 2


@pytest.mark.parametrize("known", [False, True])
def test_each_model_is_the_mean_of_dense_likelihood_ratios(rng, known):
    columns = rng.standard_normal((40, 7)) + rng.standard_normal((40, 1))
    residual = columns[:, 2] + rng.standard_normal(40)
    residual /= np.sqrt(np.mean(residual**2))
    scores = pr.IntervalScores(residual @ columns, columns, np.arange(7) * 1500, np.inf if known else 40)
    start, end = np.array([500, 6000]), np.array([3500, 8000])
    models = pr._log_likelihoods(scores, start, end, None, [])
    unit, signal, one = columns / np.linalg.norm(columns, axis=0), scores.signal, np.eye(7)
    own, _, tags = pr._snp_priors(scores, start, end, (unit[:, 2] @ unit) ** 2, None)

    def mean(variances, weights):
        return logsumexp([dense_log_factor(residual, unit, signal * v, known) for v in variances], b=weights)

    for gene in range(2):
        share = pr.HAPLOTYPE_SHARE
        expected = {
            "own": mean(one, own[gene]),
            "tag": mean(one, tags[gene]),
            "alleles": mean([own[gene] / own[gene].sum()], own[gene].sum() ** 3),
            "haplotype": mean((1 - share) * one + share * tags[gene] / tags[gene].sum(), tags[gene]),
            "two tags": mean(((one[:, None] + one) / 2).reshape(-1, 7), np.outer(*[tags[gene]] * 2).ravel()),
        }
        assert {name: models[name][gene] for name in expected} == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("removed", [False, True])
def test_the_set_holds_the_gene_whether_or_not_its_cause_was_typed(inbred, rng, removed):
    columns, pos = inbred.dosages[:, :300] - inbred.dosages[:, :300].mean(axis=0), np.arange(300) * 2000
    held, sizes = [], []
    while len(held) < 100:
        gene = rng.integers(60)
        cause = 5 * gene + rng.integers(1, 4)
        residual = inbred.effect(cause, 0.5) + rng.standard_normal(len(columns))
        kept = np.arange(300) != (cause if removed else -1)
        scores = pr.IntervalScores(
            residual / residual.std() @ columns[:, kept], columns[:, kept], pos[kept], 239
        )
        if np.abs(scores.z).max() > 4.5:
            chosen = pr.credible_set(pr.gene_probabilities(scores, pos[1::5], pos[3::5]))
            held.append(chosen[gene])
            sizes.append(chosen.sum())
    assert np.mean(held) >= 0.85 and np.median(sizes) <= 5


def test_independent_traits_add_their_evidence(inbred, rng):
    columns, pos = inbred.dosages[:, :300] - inbred.dosages[:, :300].mean(axis=0), np.arange(300) * 2000
    u = columns.T @ (inbred.effect(152, 0.03)[:, None] + rng.standard_normal((len(columns), 8)))
    joint, *alone = (
        pr.gene_probabilities(pr.IntervalScores(v, columns, pos), pos[1::5], pos[3::5]) for v in (u, *u.T)
    )
    assert joint.argmax() == 30 and joint[30] > np.mean(alone, axis=0)[30] + 0.2


def test_a_tags_rate_is_averaged_over_the_gene():
    rates, pos = 1 / (1 + pr.DISTANCES / 5000), np.array([10, 40_000, 250_000, 900_000])
    places = np.arange(30_000, 530_000)[:, None]
    each = np.exp(np.interp(np.log1p(np.abs(places - pos)), np.log(pr.DISTANCES), np.log(rates)))
    mean = pr._mean_rates(rates, np.array([30_000]), np.array([530_000]), pos)
    assert mean[0] == pytest.approx(each.mean(axis=0), rel=0.02)


def test_genes_that_tie_enter_the_set_together():
    assert pr.credible_set(np.array([0.07, 0.85, 0.07, 0.01])).tolist() == [True, True, True, False]


@pytest.mark.parametrize("mean", [0.0, 2.5, 3.0, 4.0, 5.0, 8.0, -3.5])
def test_selected_effects_are_covered_and_less_biased(mean):
    cutoff, quantiles = 4.6, (np.arange(400) + 0.5) / 400
    below, above = stats.norm.cdf(-cutoff - mean), stats.norm.sf(cutoff - mean)
    tails = quantiles * (below + above)
    z = mean + np.where(tails < below, stats.norm.ppf(tails), stats.norm.isf(tails[::-1]))
    estimate, low, high = np.array([selective_estimate(value, cutoff) for value in z]).T
    assert 0.95 <= np.mean((low <= mean) & (mean <= high)) <= 0.98
    assert ((low < estimate) & (estimate < high)).all()
    if 2.5 <= abs(mean) <= 4:
        assert abs(estimate.mean() - mean) < abs(z.mean() - mean) / 2


def test_an_effect_far_past_the_cutoff_is_left_alone():
    assert selective_estimate(-40, 5) == pytest.approx((-40, -41.96, -38.04), abs=1e-3)
    assert selective_estimate(1, 0) == pytest.approx((1, -0.96, 2.96), abs=1e-3)
