"""The searches against brute force, and the invariances that they promise."""

import math
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from windows import block_of, gene_of

from gwaskpsi import analyse_gene
from gwaskpsi.association import search as searches
from gwaskpsi.association import search_interaction
from gwaskpsi.association.methods import METHODS
from gwaskpsi.association.search_linear import SIGNAL
from gwaskpsi.null import fit_null
from gwaskpsi.settings import Settings

RAW = Settings(transform="none")


SEARCHES = {method.name: method.test for method in METHODS if method.draw_effect and not method.reference}


def search(gene):
    return {name: test(gene, RAW) for name, test in SEARCHES.items()}


def run(dosages, y, covariates=None, kinship=None, settings=RAW):
    model = fit_null(y, covariates, kinship=kinship, settings=settings)
    return search(gene_of(dosages, model))


def inbred(rng, n, m):
    return 2.0 * (rng.random((n, m)) < rng.uniform(0.25, 0.5, m))


def combined(p_values):
    return stats.cauchy.sf(np.mean(1 / np.tan(np.pi * np.minimum(p_values, 0.99))))


@pytest.mark.parametrize("outbred", [False, True])
def test_pair_searches_are_cauchy_sums_of_regressions(outbred, monkeypatch):
    monkeypatch.setattr(search_interaction, "EXPECTED", 1000)
    monkeypatch.setattr(search_interaction, "TESTED", 1000)
    rng = np.random.default_rng(0)
    dosages = (2.0 - outbred) * rng.binomial(1 + outbred, 0.25, (90, 7))
    covariates = rng.normal(size=(90, 2))
    y = 0.4 * dosages[:, 1] + rng.normal(size=90)
    null = sm.OLS(y, sm.add_constant(covariates)).fit()

    def f_test(*columns):
        return sm.OLS(y, np.column_stack([null.model.exog, *columns])).fit().compare_f_test(null)[1]

    found = run(dosages, y, covariates)
    both = list(combinations(dosages.T, 2))
    assert found["pairs"].p == pytest.approx(combined([f_test(a, b) for a, b in both]))
    products = {
        "both alleles": lambda a, b: (a > 0) & (b > 0),
        "either allele": lambda a, b: (a > 0) | (b > 0),
        "exclusive or": lambda a, b: (a > 0) ^ (b > 0),
        "the first without the second": lambda a, b: (a > 0) & (b == 0),
        "the second without the first": lambda a, b: (a == 0) & (b > 0),
        "product of centred dosages": lambda a, b: (a - a.mean()) * (b - b.mean()),
        "product of dosages": lambda a, b: a * b,
    }
    statistic = sum(
        form.weight * np.mean([1 / np.tan(np.pi * min(f_test(products[name](a, b)), 0.99)) for a, b in both])
        for name, form in search_interaction.FORMS.items()
    )
    assert found["interaction"].p == pytest.approx(stats.cauchy.sf(statistic), rel=1e-4)


def test_the_sets_of_carriers_have_weights_that_sum_to_one():
    rng = np.random.default_rng(7)
    dosages = 2.0 * (rng.random((200, 7)) < 0.08)
    carried = dosages[:, [1, 3, 4]].any(axis=1)
    y = 3 * carried + rng.normal(size=200)
    weights = {
        members: share / ((span := members[-1] - members[0]) * math.comb(span - 1, size - 2))
        for size, share in {3: 0.5, 4: 0.3, 5: 0.2}.items()
        for members in combinations(range(7), size)
    }
    log_p = [
        np.log(weight) - np.log(stats.pearsonr(dosages[:, list(m)].any(axis=1) * 1.0, y).pvalue)
        for m, weight in weights.items()
    ]
    outcome = run(dosages, y)["carriers"]
    assert outcome.selected == (1, 3, 4)
    assert outcome.log_p == pytest.approx(
        np.log(sum(weights.values())) - np.logaddexp.reduce(log_p), abs=1e-3
    )


def test_interaction_drives_only_where_the_genotypes_show_it():
    rng = np.random.default_rng(8)
    lineage = rng.integers(5, size=300)
    apart = 2.0 * np.column_stack([lineage == 0, lineage == 1])  # the minor alleles never occur together
    for dosages, shown in ((apart, False), (inbred(rng, 300, 2), True)):
        y = 1.5 * (dosages[:, 0] != dosages[:, 1]) + rng.normal(size=300)
        fit = analyse_gene(dosages, y)
        assert fit.p["interaction"] < fit.p["pairs"] < 1
        assert (fit.driver == "interaction", fit.driver_snps) == (shown, [0, 1])


@pytest.mark.parametrize("name", ["ridge", "haplotype"])
def test_ridge_tests_match_simulation(name):
    rng = np.random.default_rng(1)
    dosages = inbred(rng, 50, 4)
    y = 0.3 * dosages[:, 0] + rng.normal(size=50)
    labels = np.unique(dosages, axis=0, return_inverse=True)[1]
    features = dosages if name == "ridge" else np.eye(labels.max() + 1)[labels]
    features = features - features.mean(axis=0)
    kernel = features @ features.T
    hat = kernel @ np.linalg.inv(kernel + np.trace(kernel) / SIGNAL * np.eye(50))
    traits = np.vstack([y, rng.normal(size=(40_000, 50))])
    traits -= traits.mean(axis=1, keepdims=True)
    values = 49 * ((traits @ hat) * traits).sum(axis=1) / (traits**2).sum(axis=1)
    outcome = run(dosages, y)[name]
    assert outcome.statistic == pytest.approx(values[0])
    assert outcome.p == pytest.approx(np.mean(values[1:] >= values[0]), abs=4 * (outcome.p / 40_000) ** 0.5)


@pytest.mark.parametrize("apart", [400, 20])
def test_each_search_names_the_snps_behind_its_signal(apart, monkeypatch):
    monkeypatch.setattr(searches, "MAX_APART", apart)
    rng = np.random.default_rng(2)
    dosages = inbred(rng, 300, 60)
    dosages[:, 44:50] = inbred(rng, 8, 6)[rng.integers(8, size=300)]
    signals = {
        "ridge": (dosages[:, 22] - dosages[:, 25] + dosages[:, 30], {22, 25, 30}),
        "pairs": (dosages[:, 23] - dosages[:, 37], {23, 37}),
        "interaction": (dosages[:, 41] != dosages[:, 58], {41, 58}),
    }
    for name, (signal, snps) in signals.items():
        outcome = run(dosages, signal / signal.std() + 1.5 * rng.normal(size=300))[name]
        assert set(outcome.selected) == snps
        assert outcome.p < 1e-9
    signal = rng.normal(size=8)[np.unique(dosages[:, 44:50], axis=0, return_inverse=True)[1]]
    outcome = run(dosages, signal / signal.std() + 1.5 * rng.normal(size=300))["haplotype"]
    assert len(set(outcome.selected) & set(range(44, 50))) >= 4
    assert outcome.p < 1e-9


@pytest.mark.parametrize("kind", ["continuous", "binary", "tied"])
def test_allele_coding_and_sample_order_do_not_matter(kind):
    rng = np.random.default_rng(3)
    dosages = rng.binomial(2, rng.uniform(0.1, 0.9, 40), size=(120, 40)) * 1.0
    dosages[:, 7] = np.repeat([0, 1, 2], [10, 100, 10])  # neither homozygote is the commoner
    dosages[:, 9] = 2 - dosages[:, 8]
    dosages[:, 20:][rng.random((120, 20)) < 0.03] = np.nan
    factors = rng.normal(size=(120, 30)) / 30**0.5
    y = factors @ rng.normal(size=30) + rng.normal(size=120)
    y = {"continuous": y, "binary": (y > 1) * 1.0, "tied": np.maximum(y, 0)}[kind]
    order = rng.permutation(120)
    recoded = np.where(rng.random(40) < 0.5, 2 - dosages, dosages)[order]
    first = run(dosages, y, kinship=factors @ factors.T, settings=Settings())
    second = run(recoded, y[order], kinship=factors[order] @ factors[order].T, settings=Settings())
    for name in SEARCHES:
        assert first[name].log_p == pytest.approx(second[name].log_p, rel=1e-4)
        assert first[name].selected == second[name].selected


@pytest.mark.parametrize("binary", [False, True])
def test_a_window_is_searched_alike_alone_and_among_overlapping_ones(binary):
    rng = np.random.default_rng(6)
    dosages = rng.binomial(2, rng.uniform(0.1, 0.9, 60), size=(100, 60)) * 1.0
    dosages[rng.random((100, 60)) < 0.02] = np.nan
    y = (rng.random(100) < 0.3) * 1.0 if binary else rng.normal(size=100)
    block = block_of(dosages, fit_null(y, settings=RAW))
    for columns in (np.r_[0:30], np.r_[10:40], np.r_[12:16], np.r_[5:20, 25:45], np.r_[30:60]):
        shared, alone = search(block.gene(columns)), run(dosages[:, columns], y)
        for name in SEARCHES:
            assert shared[name].log_p == pytest.approx(alone[name].log_p, nan_ok=True)
            assert shared[name].selected == alone[name].selected


def test_windows_with_nothing_to_search_say_why():
    rng = np.random.default_rng(4)
    snp, y = inbred(rng, 40, 1), rng.normal(size=40)
    found = run(np.hstack([snp, snp, 2 - snp]), y)
    assert found["ridge"].p == pytest.approx(stats.pearsonr(snp[:, 0], y).pvalue, rel=1e-5)
    for name in ("pairs", "interaction", "haplotype"):
        assert found[name].note == "fewer than two distinct SNPs"
    assert not any(outcome.defined for outcome in run(snp, y, covariates=snp).values())


def test_awkward_data_give_a_p_value_or_a_reason():
    rng = np.random.default_rng(5)
    for case in range(150):
        n, m = rng.choice([10, 14, 30, 80]), rng.choice([1, 2, 5, 7, 40])
        dosages = rng.binomial(2, rng.uniform(0.02, 0.98, m), size=(n, m)) * 1.0
        dosages[rng.random((n, m)) < rng.choice([0, 0.2])] = np.nan
        y = np.nan_to_num(dosages[:, 0]) * rng.choice([0, 1, 1000]) + rng.normal(size=n)
        y = [y, y == y.max(), y > np.median(y), np.maximum(y, np.sort(y)[-3])][case % 4] * 1.0
        factors = rng.normal(size=(n, rng.choice([0, 1, 200])))
        kinship = factors @ factors.T if case % 3 else None
        covariates = rng.normal(size=(n, rng.choice([0, 3])))
        for outcome in run(dosages, y, covariates, kinship, Settings()).values():
            assert -np.inf < outcome.log_p <= 0 or outcome.note
