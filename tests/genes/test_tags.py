"""Large windows are tested through tag SNPs."""

import numpy as np
import pytest
from scipy import stats
from windows import gene_of

from gwaskpsi import null
from gwaskpsi.association import baselines, tags
from gwaskpsi.association.gene import run_tests
from gwaskpsi.association.methods import choose_methods
from gwaskpsi.scores import GeneScores
from gwaskpsi.settings import Settings

METHODS = ("skat", "pcr", "protools", "protolasso", "hsic", "hsic_1", "krr_3")


@pytest.fixture(autouse=True)
def few_tags(monkeypatch):
    monkeypatch.setattr(tags, "MOST_SNPS", 20)
    monkeypatch.setattr(baselines, "SKAT_ROWS", 20)


def fit_null(y):
    return null.fit_null(y, settings=Settings())


def run(gene, methods=METHODS, **options):
    settings = Settings(methods=methods, **options)
    return run_tests(gene, choose_methods(settings), settings, 24)


def proxies(rng, sources, changed):
    """150 samples at SNPs that repeat independent ones, with this share of their calls drawn anew."""
    dosages = rng.binomial(2, 0.4, (150, sources.max() + 1))[:, sources].astype(float)
    return np.where(rng.random(dosages.shape) < changed, rng.binomial(2, 0.4, dosages.shape), dosages)


@pytest.mark.parametrize("kernel", ["ibs", "weighted_ibs", "linear"])
def test_tags_of_perfect_proxies_give_the_kernels_of_all_snps(kernel, monkeypatch):
    rng = np.random.default_rng(0)
    dosages = proxies(rng, np.sort(rng.integers(0, 11, 100)), 0)
    model = fit_null(0.3 * dosages[:, 70] + rng.normal(size=150))
    tagged = run(gene_of(dosages, model), kernel=kernel)
    monkeypatch.setattr(tags, "MOST_SNPS", 100)
    monkeypatch.setattr(baselines, "SKAT_ROWS", 1000)
    whole = run(gene_of(dosages, model), kernel=kernel)
    assert [list(snps) for snps in tagged.clusters] == [list(snps) for snps in whole.clusters]
    np.testing.assert_allclose(tagged.cluster_scores, whole.cluster_scores, rtol=1e-5)
    for name in ("skat", "protools", "protolasso", "hsic"):
        assert tagged.outcomes[name].log_p == pytest.approx(whole.outcomes[name].log_p, abs=1e-5)
        assert tagged.outcomes[name].selected == whole.outcomes[name].selected
        assert "tag SNPs" in tagged.outcomes[name].note and not whole.outcomes[name].note


def test_each_snp_gets_a_near_proxy_with_or_without_the_samples():
    rng = np.random.default_rng(1)
    sources = np.sort(rng.integers(0, 8, 300))
    gene = gene_of(proxies(rng, sources, 0.02), fit_null(rng.normal(size=150)))
    chosen = tags.choose_tags(gene)
    assert len(chosen.snps) <= 20 and (sources[chosen.snps[chosen.of_snp]] == sources).all()
    alone = GeneScores(gene.u, gene.cov, gene.ld, gene.weights, gene.n, snp_of=gene.snp_of)
    for name, outcome in run(alone, METHODS[:5]).outcomes.items():
        assert outcome.log_p == pytest.approx(run(gene, (name,)).outcomes[name].log_p, abs=1e-6)


def test_p_values_are_uniform_even_if_the_tags_are_poor():
    rng = np.random.default_rng(2)
    dosages, names = proxies(rng, np.arange(60), 0), ("skat", "pcr", "hsic_1")
    results = [run(gene_of(dosages, fit_null(y)), names) for y in rng.normal(size=(150, 150))]
    for name in names:
        assert stats.kstest([result.outcomes[name].p for result in results], "uniform").pvalue > 1e-3
