"""Tests that take scores alone, the table of methods, and labelled inputs."""

import numpy as np
import pandas as pd
import pytest
from windows import gene_of

import gwaskpsi
from gwaskpsi import InputError, analyse_gene, kernels
from gwaskpsi.association import methods
from gwaskpsi.association.gene import run_tests
from gwaskpsi.genes.genotypes import FEATURE_WEIGHT, BlockGenotypes
from gwaskpsi.null import fit_null
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.reporting.api import write_report
from gwaskpsi.scores import GeneScores
from gwaskpsi.settings import Settings
from gwaskpsi.simulation import Design, simulate, simulate_dosages


def study(samples=150, snps=40, inbred=False):
    dosages = simulate_dosages(samples, snps, inbred=inbred, seed=4).astype(float)
    dosages = dosages[:, np.abs(dosages.mean(axis=0) - 1) <= 0.88]
    return dosages, np.random.default_rng(4).standard_normal(samples) + 0.4 * dosages[:, 3]


@pytest.mark.parametrize("shape", [{"inbred": True}, {}, {"samples": 40, "snps": 120, "inbred": True}])
def test_scores_their_covariance_and_ld_give_what_the_genotypes_give(shape):
    dosages, y = study(**shape)
    settings = Settings(transform="none")
    extra = np.flatnonzero((dosages == 1).any(axis=0))
    features = np.column_stack([dosages, dosages[:, extra] == 1])
    features -= features.mean(axis=0)
    bare = GeneScores(
        features.T @ (y - y.mean()) / y.std(ddof=1),
        features.T @ features,
        np.corrcoef(dosages.T),
        np.full(features.shape[1], 0.5),
        len(y),
        snp_of=np.r_[: dosages.shape[1], extra],
    )
    chosen = methods.choose_methods(settings)
    ours, theirs = (
        run_tests(gene, chosen, settings, 58).outcomes
        for gene in (bare, gene_of(dosages, fit_null(y, settings=settings)))
    )
    for name, method in chosen.needed.items():
        if method.needs_samples:
            assert ours[name].note == "needs the samples' genotypes"
        elif name != "omnibus":
            assert (ours[name].defined, ours[name].selected) == (theirs[name].defined, theirs[name].selected)
            allowed = 4 * np.hypot(ours[name].error, theirs[name].error)
            assert not abs(ours[name].log_p - theirs[name].log_p) > allowed


@pytest.mark.parametrize("ploidy", [2, 3, 4, 6])
def test_the_features_give_the_ibs_kernel_at_any_ploidy(ploidy):
    dosages = np.random.default_rng(ploidy).binomial(ploidy, 0.4, (30, 5)) * 2 / ploidy
    features, centre = BlockGenotypes(dosages, ploidy).features[0], np.eye(30) - 1 / 30
    expected = centre @ kernels.ibs(dosages) @ centre
    ours = centre @ (FEATURE_WEIGHT * features @ features.T) @ centre / 5
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_results_do_not_jump_with_the_last_digits_of_the_calls():
    dosages, y = study(samples=60, inbred=True)
    moved = (
        np.abs(np.abs(dosages - 1) - 1e-4 * np.random.default_rng(0).random(dosages.shape))
        * np.sign(dosages - 1)
        + 1
    )
    assert analyse_gene(moved, y).p == pytest.approx(analyse_gene(dosages, y).p, nan_ok=True)


def test_a_new_method_is_one_function_and_one_row(monkeypatch, tmp_path):
    def first_snp(gene, settings):
        chi_square = gene.snp_scores[:1] ** 2 / gene.snp_variances[:1]
        return Outcome(float(gene.tails.projection(chi_square, 1)[0]), selected=(0,))

    row = methods.Method("toy", "Toys", "a test of the leftmost SNP", first_snp, selects_snps=True)
    monkeypatch.setattr(methods, "METHODS", [*methods.METHODS, row])
    panel = simulate(tmp_path / "panel", Design(samples=100, snps=300, genes=20, planted=1))
    result = gwaskpsi.scan(**panel.inputs, methods="skat,toy", out=tmp_path / "out")["trait"]
    tests = result.tests[result.tests["method"] == "toy"]
    assert tests["p"].tolist() == result.genes["p_toy"].tolist()
    assert tests["p"].tolist() == pytest.approx(
        result.snps.set_index("snp")["p"][tests["selected"]].tolist(), rel=1e-5
    )
    assert "toy" in set(result.concordance["method_b"])
    assert row.description in write_report(tmp_path / "out").read_text()


def test_labelled_inputs_are_matched_by_their_labels():
    dosages, y = study()
    rng, names = np.random.default_rng(1), [f"line{i}" for i in range(len(y))]
    covariate, factors = rng.normal(size=len(y)), rng.normal(size=(len(y), 200))
    expected = analyse_gene(dosages, y, covariate, factors @ factors.T, methods="skat").p
    table, trait = pd.DataFrame(dosages, names), pd.Series(y, names)
    kinship = pd.DataFrame(factors @ factors.T, names, names).sort_index()[names[::-1]]
    fit = analyse_gene(table, trait.sort_values(), pd.Series(covariate, names)[::-1], kinship, methods="skat")
    assert fit.p == pytest.approx(expected)
    for inputs, message in [
        ((table, trait.rename({"line3": "other"})), "label their rows differently"),
        ((table, pd.Series(y)), "label their rows differently"),
        ((table, trait.sort_values(), covariate), "covariates has no labels"),
        ((dosages, pd.Series(y).sort_values()), "out of order"),
    ]:
        with pytest.raises(InputError, match=message):
            analyse_gene(*inputs)
