"""Awkward studies without a causal gene: the plain mixed model is inflated, and the chosen one is not."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import STUDIES
from trials import Panel

from gwaskpsi.null import Cohort, TraitNull, check_trait, fit_null
from gwaskpsi.null.specification import Specification
from gwaskpsi.null.transform import normal_scores, residual
from gwaskpsi.settings import Settings


@pytest.fixture(scope="module")
def panel():
    """120 inbred lines of two subpopulations, with runs of LD. Ten of them nearly repeat another."""
    rng = np.random.default_rng(0)
    frequencies = np.clip(rng.uniform(0.2, 0.8, 400) + 0.3 * rng.normal(size=(2, 400)), 0.02, 0.98)
    blocks = rng.random((120, 400)) < frequencies[1 * (np.arange(120) % 10 < 4)]
    calls = np.repeat(blocks, 3, axis=1) ^ (rng.random((120, 1200)) < 0.03)
    calls[110:] = calls[:10] ^ (rng.random((10, 1200)) < 0.02)
    return Panel(np.float32(2) * calls, np.repeat(["1", "2", "3"], 400), np.tile(np.arange(400) * 2000, 3))


def cohort_of(study, **options):
    calls = study.panel.calls
    kept = np.abs(np.nanmean(calls, axis=0) - 1) <= 0.9
    calls, chromosomes = calls[:, kept], study.panel.chromosomes[kept]
    covariates = pd.get_dummies(pd.DataFrame(study.covariates)).to_numpy(float) if study.covariates else None
    options = {"sex": study.panel.sex} | options
    cohort = Cohort(lambda snps: calls[:, snps], chromosomes, covariates, None, Settings(), **options)
    return cohort, cohort.group_of(chromosomes[-1]), calls[:, chromosomes == chromosomes[-1]]


def plain_model(cohort, y, group):
    """Ranks of the least-squares residuals, one kinship and one residual variance."""
    design = check_trait(y, cohort.covariates)
    return Specification("continuous", normal_scores(residual(y, design)), design).fit(cohort.kinship(group))


def p_values(model, calls):
    """Of dosages, of heterozygosity, and of the products of neighbouring SNPs."""
    calls = np.where(np.isnan(calls), np.nanmean(calls, axis=0), calls) - 1
    whitened = model.whiten(np.c_[calls, np.abs(calls), calls[:, 1:] * calls[:, :-1]])
    whitened = whitened[:, (whitened**2).sum(axis=0) > 1e-4]
    shares = model.score(whitened) ** 2 / (whitened**2).sum(axis=0) / model.dof
    return stats.beta.sf(shares, 0.5, (model.dof - 1) / 2)


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("replicates", "360 samples were averaged into 120 lines"),
        ("mistyped", "as if mistyped"),
        ("copies", "144 samples were averaged into 120 lines"),
        ("poor_batch", "the share of missing calls"),
        ("hybrids", "heterozygosity"),
        ("sexes", "also hold sex"),
        ("unequal_variance", "variance is modelled as unequal"),
        ("families", "families"),
        ("clones", "averaged into"),
        ("two_arrays", "missing calls"),
        ("unknown_sexes", "sex as inferred"),
    ],
)
def test_the_model_mends_the_study_and_says_how(panel, name, sentence):
    study = STUDIES[name](panel, 100 if name == "unequal_variance" else 12, np.random.default_rng(1))
    cohort, group, calls = cohort_of(study)
    if name == "unequal_variance":  # which inflates the SNPs that vary in the noisy samples alone
        noisy = study.precisions < 1
        calls = calls[:, calls[noisy].var(axis=0) > 3 * calls[~noisy].var(axis=0)]
    nulls = [TraitNull(cohort, y) for y in study.recorded.T]
    mended = np.concatenate([p_values(null.model(group), calls) for null in nulls])
    plain = np.concatenate([p_values(plain_model(cohort, y, group), calls) for y in study.recorded.T])
    assert 0.004 < np.mean(mended < 0.01) < 0.015
    assert np.mean(mended < 0.001) < 0.0025 < np.mean(plain < 0.001)
    assert np.mean([sentence in " ".join(null.summary()["adjustments"]) for null in nulls]) >= 0.75


def test_clean_traits_keep_the_plain_model(panel):
    study = STUDIES["polygenic"](panel, 40, np.random.default_rng(2))
    cohort, group, _ = cohort_of(study)
    untouched = [y for y in study.traits.T if not TraitNull(cohort, y).summary()["adjustments"]]
    assert len(untouched) >= 34
    found, plain = TraitNull(cohort, untouched[0]).model(group), plain_model(cohort, untouched[0], group)
    np.testing.assert_allclose(found.residual, plain.residual, atol=1e-6)


@pytest.mark.parametrize("name", ["replicated_poor_batch", "mistyped_hybrids", "families", "unequal_scores"])
def test_neither_the_order_of_the_samples_nor_the_coding_of_alleles_matters(panel, name):
    rng = np.random.default_rng(3)
    study = STUDIES[name](panel, 1, rng)
    order, flipped = rng.permutation(study.panel.n), rng.random(1200) < 0.5
    other = replace(study.panel, calls=np.where(flipped, 2 - study.panel.calls, study.panel.calls)[order])
    other = replace(study, panel=other, covariates={k: v[order] for k, v in study.covariates.items()})
    (first, group, _), (second, *_) = cohort_of(study), cohort_of(other)
    one, two = TraitNull(first, study.recorded[:, 0]), TraitNull(second, study.recorded[order, 0])
    model = pickle.loads(pickle.dumps(two.model(group)))
    assert len(one.summary()["adjustments"]) == len(two.summary()["adjustments"]) > 0
    np.testing.assert_allclose(one.model(group).sample_residual[order], model.sample_residual, atol=1e-3)


def test_replicates_are_tested_as_their_means_without_the_genome(panel):
    study = STUDIES["replicates"](panel, 1, np.random.default_rng(4))
    y, means = study.traits[:, 0], study.told().traits[:, 0]
    kinship = np.cov(study.panel.calls - study.panel.calls.mean(axis=0))
    found = p_values(fit_null(y, kinship=kinship, settings=Settings()), study.panel.calls)
    expected = p_values(fit_null(means, kinship=kinship[::3, ::3], settings=Settings()), panel.calls)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_many_trays_cost_the_lines_one_degree_of_freedom(panel):
    rng = np.random.default_rng(5)
    study, tray = STUDIES["replicates"](panel, 1, rng), rng.integers(40, size=360)
    cohort, group, _ = cohort_of(replace(study, covariates={"tray": tray.astype(str)}))
    model = TraitNull(cohort, study.traits[:, 0] + 5 * rng.normal(size=40)[tray]).model(group)
    assert model.dof >= 116
    assert np.corrcoef(model.sample_residual[::3], study.told().traits[:, 0])[0, 1] > 0.9


def test_a_mistyped_value_is_named_and_has_no_weight(panel):
    study = STUDIES["mistyped"](panel, 1, np.random.default_rng(6))
    cohort, group, _ = cohort_of(study)
    null, wrong = (
        TraitNull(cohort, study.recorded[:, 0], ids=[f"s{i}" for i in range(120)]),
        study.mistakes.argmax(),
    )
    assert f"s{wrong} (" in null.summary()["adjustments"][0]
    assert null.model(group).sample_residual[wrong] == pytest.approx(0, abs=1e-9)


def test_a_covariate_still_adjusts_the_others_if_one_value_is_mistyped(panel):
    study = STUDIES["covariate_outlier"](panel, 1, np.random.default_rng(7))
    model = fit_null(study.traits[:, 0], study.covariates["age"], settings=Settings())
    assert abs(np.corrcoef(model.sample_residual, study.hidden["age"])[0, 1]) < 1e-6


def test_known_precisions_give_weighted_least_squares(panel):
    rng = np.random.default_rng(8)
    weights, snp = rng.choice([0.2, 1.0, 5.0], 120), panel.calls[:, 5].astype(float)
    y = snp / 8 + rng.normal(size=120) / np.sqrt(weights)
    settings = Settings(structure="none", transform="none")
    cohort = Cohort(lambda snps: panel.calls[:, snps], panel.chromosomes, None, None, settings)
    model = TraitNull(cohort, y, weights=weights).model(0)
    whitened = model.whiten(snp[:, None])[:, 0]
    slope = np.polyfit(snp, y, 1, w=np.sqrt(weights))[0]
    assert whitened @ model.residual * model.scale / (whitened @ whitened) == pytest.approx(slope)


def test_family_ids_mark_a_shared_environment(panel):
    rng = np.random.default_rng(9)
    family = rng.integers(12, size=120)
    cohort, *_ = cohort_of(STUDIES["clean"](panel, 1, rng), families=family.astype(str))
    null = TraitNull(cohort, rng.normal(size=12)[family] + rng.normal(size=120))
    assert "each family id" in " ".join(null.summary()["adjustments"])


def test_a_cluster_that_differs_more_than_its_kinship_allows_is_a_covariate(panel):
    rng = np.random.default_rng(10)
    calls = np.r_[
        panel.calls,
        np.where(rng.random((20, 1200)) < 0.7, panel.calls[50], panel.calls[rng.integers(120, size=20)]),
    ]
    cohort, group, _ = cohort_of(STUDIES["clean"](replace(panel, calls=calls), 1, rng))
    cluster = 1.0 * (np.arange(140) >= 120)
    model = TraitNull(cohort, 4 * cluster + rng.normal(size=140)).model(group)
    assert model.heritability < 0.4


def test_the_plain_model_adds_nothing(panel):
    study = STUDIES["replicated_poor_batch"](panel, 1, np.random.default_rng(11))
    cohort, group, _ = cohort_of(study)
    y, settings = study.traits[:, 0], Settings(null_model="plain")
    found = fit_null(y, kinship=cohort.kinship(group), settings=settings)
    np.testing.assert_allclose(found.residual, plain_model(cohort, y, group).residual, atol=1e-6)
