"""Left-out groups, kinships and principal components of a whole panel."""

import json
import pickle

import numpy as np
import pytest

from gwaskpsi.null import Cohort, TraitNull, fit_null, structure
from gwaskpsi.settings import Settings


def panel(n=90, m=600, seed=0, spread=0.2):
    """Three populations, a trait that differs between them, and a few missing calls."""
    rng = np.random.default_rng(seed)
    group = np.arange(n) % 3
    frequencies = np.clip(rng.uniform(0.2, 0.8, m) + spread * rng.normal(size=(3, m)), 0.05, 0.95)
    dosages = rng.binomial(2, frequencies[group]).astype(np.float32)
    dosages[rng.random((n, m)) < 0.02] = np.nan
    genetic = np.nan_to_num(dosages, nan=1) @ rng.normal(size=m)
    return dosages, genetic / genetic.std() + 0.7 * rng.normal(size=n)


def dense_kinship(dosages):
    centred = np.nan_to_num(dosages.astype(float) - np.nanmean(dosages.astype(float), axis=0))
    scaled = centred / centred.std(axis=0)
    return scaled @ scaled.T / dosages.shape[1]


def trait_null(y, dosages, chromosomes, kinship=None, **options):
    return TraitNull(
        Cohort(lambda snps: dosages[:, snps], chromosomes, None, kinship, Settings(**options)), y
    )


def assert_same(first, second):
    assert first.heritability == pytest.approx(second.heritability, abs=1e-5)
    np.testing.assert_allclose(first.sample_residual, second.sample_residual, atol=1e-4)


@pytest.mark.parametrize("cached_bytes", [0, 2**28])
def test_each_chromosome_is_left_out_of_its_own_kinship(cached_bytes, monkeypatch):
    monkeypatch.setattr("gwaskpsi.null.cohort.CACHED_BYTES", cached_bytes)
    dosages, y = panel()
    chromosomes = np.repeat(["1", "2", "X"], 200)
    null = trait_null(y, dosages, chromosomes)
    for chrom in ("X", "1"):
        expected = fit_null(y, kinship=dense_kinship(dosages[:, chromosomes != chrom]), settings=Settings())
        assert_same(pickle.loads(pickle.dumps(null.model(null.cohort.group_of(chrom)))), expected)
    assert json.loads(json.dumps(null.summary()))["kinship"] == "other chromosomes"


def test_a_single_chromosome_or_a_given_kinship_is_used_whole():
    dosages, y = panel()
    kinship = dense_kinship(dosages)
    expected = fit_null(y, kinship=kinship, settings=Settings())
    single = trait_null(y, dosages, ["5"] * 600)
    given = trait_null(y, dosages, np.repeat(["1", "5"], 300), kinship=7 * kinship)
    for null, source in ((single, "all SNPs"), (given, "given")):
        assert_same(null.model(null.cohort.group_of("5")), expected)
        assert null.summary()["kinship"] == source


def test_scafgroups_share_a_few_balanced_groups():
    dosages, y = panel()
    scafgroups = np.sort(np.random.default_rng(1).integers(150, size=600)).astype(str)
    null = trait_null(y, dosages, scafgroups)
    groups = np.array([null.cohort.group_of(name) for name in scafgroups])
    assert len(set(groups)) == 10
    assert np.ptp(np.bincount(groups)) <= 3
    assert_same(
        null.model(4), fit_null(y, kinship=dense_kinship(dosages[:, groups != 4]), settings=Settings())
    )


@pytest.mark.parametrize("exact_samples", [0, 2000])
def test_components_span_the_leading_eigenvectors(exact_samples, monkeypatch):
    monkeypatch.setattr(structure, "EXACT_SAMPLES", exact_samples)
    dosages, _ = panel(n=300, m=1000, spread=0.08)
    components = structure.principal_components(lambda snps: dosages[:, snps], 1000, 300, 5)
    leading = np.linalg.eigh(dense_kinship(dosages))[1][:, -2:]
    assert components.shape == (300, 5)
    assert np.linalg.svd(components[:, :2].T @ leading)[1].min() > 0.999


def test_components_are_added_until_the_inflation_is_gone():
    dosages, _ = panel(m=3000)
    y = np.arange(90) % 3 + 0.7 * np.random.default_rng(1).normal(size=90)
    chromosomes = np.repeat(["1", "2"], 1500)
    chosen = trait_null(y, dosages, chromosomes, structure="pcs", n_pcs=None).summary()
    inflation, count = chosen["snp_lambda_by_n_pcs"], chosen["n_pcs"]
    assert 1 <= count <= 3
    assert min(inflation[:count]) > 1.05 >= inflation[count]
    fixed = trait_null(y, dosages, chromosomes, structure="pcs", n_pcs=5)
    assert fixed.model(fixed.cohort.group_of("2")).dof == 90 - 6
    assert trait_null(y, dosages, chromosomes, structure="none").model(0).dof == 89
