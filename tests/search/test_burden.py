"""Burden tests, against least squares and against the permutation of a few carriers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from windows import block_of

import gwaskpsi
from gwaskpsi.association.burden import burden_tests, burdens
from gwaskpsi.errors import InputError
from gwaskpsi.null import fit_null
from gwaskpsi.settings import Settings

N = 600
PLAIN = Settings(structure="none", transform="none")


def carriers(*groups):
    return np.column_stack([2.0 * np.isin(np.arange(N), group) for group in groups])


def burden_test(dosages, block):
    return burden_tests([burdens(dosages)], block)[0]


def block(y):
    return block_of(carriers(range(300)), fit_null(y, settings=PLAIN))


def test_a_burden_counts_minor_alleles_once_and_for_each_limit():
    dosages = carriers([0, 1], [1, 2], range(2, 20), range(100, 300))
    dosages[:, 1] = 2 - dosages[:, 1]
    assert_allclose(burdens(dosages), carriers(range(3), range(20), [*range(20), *range(100, 300)]))
    dosages[50, 0] = np.nan
    assert burdens(dosages[:, :1])[[0, 50, 51], 0] == pytest.approx([2, 4 / 599, 0])


def test_a_normal_trait_gives_the_t_test_of_the_carriers():
    y = np.random.default_rng(0).permutation(stats.norm.ppf((np.arange(N) + 0.5) / N))
    y[:60] += 0.5
    outcome = burden_test(carriers(range(60)), block(y))
    expected = stats.ttest_ind(y[:60], y[60:])
    assert expected.pvalue < 1e-3 and outcome.statistic > 0
    assert expected.pvalue <= outcome.p * (1 + 1e-6) < 1.3 * expected.pvalue
    assert not burden_test(np.zeros((N, 0)), block(y)).defined
    assert not burden_test(np.zeros((N, 2)), block(y)).defined


@pytest.mark.parametrize("n_carriers", [1, 3, 8])
@pytest.mark.parametrize("trait", ["skewed", "binary"])
def test_few_carriers_are_calibrated_when_the_trait_is_not_normal(n_carriers, trait):
    rng = np.random.default_rng(n_carriers)
    y = rng.lognormal(size=N) if trait == "skewed" else 1.0 * (np.arange(N) < 30)
    scores, draws = block(y), np.array([rng.permutation(N)[:n_carriers] for _ in range(20_000)])
    sums = y[draws].sum(axis=1)
    # The carriers' sum that one draw in 500 exceeds cannot have a p-value much below that.
    group = draws[np.argsort(sums)[-40]]
    exact = (np.mean(sums >= y[group].sum()) + np.mean(sums > y[group].sum())) / 2  # the mid-p-value
    assert stats.ttest_ind(y[group], np.delete(y, group)).pvalue < exact / 10
    # Carriers that owe their sum to one outlier also vary more, so a skewed trait's p may be far larger.
    assert exact / 1.5 < burden_test(carriers(group), scores).p < (3 * exact if trait == "binary" else 1)


@pytest.fixture(scope="module")
def study():
    """Two genes with one window. Six rare losses of A, at the first six SNPs, each raise the trait."""
    rng = np.random.default_rng(0)
    rare = carriers(*np.arange(72).reshape(12, 6))
    dosages = np.column_stack([rare, rng.binomial(2, 0.3, (N, 28))])
    names = [f"s{i}" for i in range(40)]
    ids = pd.Index([f"L{i}" for i in range(N)], name="IID")
    terms = ["stop_gained"] * 6 + ["missense_variant"] * 6 + ["missense_variant"]
    return {
        "genotypes": pd.DataFrame(dosages, ids, names),
        "map": pd.DataFrame({"snp": names, "chrom": "1", "pos": np.r_[1:21, 1001:1011, 2001:2011]}),
        "genes": pd.DataFrame({"gene": list("ABCD"), "chrom": "1", "start": [1, 1, 1001, 2001]}).assign(
            end=[20, 20, 1010, 2010]
        ),
        "effects": pd.DataFrame({"snp": names[:13], "gene": ["A"] * 6 + ["B"] * 7, "consequence": terms}),
        "pheno": pd.DataFrame({"y": rng.normal(size=N) + 0.6 * rare[:, :6].sum(axis=1)}, ids),
        "window": 0,
        "structure": "none",
    }


def test_a_scan_finds_the_gene_whose_own_rare_alleles_act(study):
    result = gwaskpsi.scan(**study)["y"]
    genes = result.genes.set_index("gene")
    y = stats.norm.ppf((study["pheno"]["y"].rank() - 0.5) / N)
    assert np.log(genes["p_burden_lof"]["A"]) == pytest.approx(
        np.log(stats.ttest_ind(y[:36], y[36:]).pvalue), 0.05
    )
    assert genes["driver"]["A"].startswith("burden") and genes["p_genome"]["A"] < 1e-4 < genes["p"]["B"]
    assert genes["p_burden_lof"].isna().tolist() == [gene != "A" for gene in genes.index]
    assert genes["p_burden_coding"].isna().tolist() == [gene in "CD" for gene in genes.index]

    screened = gwaskpsi.scan(**study, screen=True, alpha=1e-5)["y"].genes.set_index("gene")
    assert (
        screened["p"]["A"] == pytest.approx(genes["p"]["A"], 0.01) and screened["driver"]["B"] == "first_pass"
    )

    plain = gwaskpsi.scan(**study | {"effects": None})["y"].genes.set_index("gene")
    assert "p_burden_lof" not in plain and plain["p"]["A"] == plain["p"]["B"] > 1e-3
    assert plain["p"]["C"] == pytest.approx(genes["p"]["C"], 1e-6)
    with pytest.raises(InputError, match="--effects"):
        gwaskpsi.scan(**study | {"effects": None}, methods="burden_lof")


def test_carriers_whose_trait_varies_more_lose_most_of_their_excess_of_small_p():
    """Not all of it: the variance of 25 carriers is itself uncertain. The null model must do the rest."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=N) * np.where(np.arange(N) < 150, 1.5, 1)
    y[:150] -= y[:150].mean()
    y[150:] -= y[150:].mean()
    groups = [rng.permutation(150)[:25] for _ in range(1500)]
    plain = np.array([stats.pearsonr(y, carriers(group)[:, 0]).pvalue for group in groups])
    ours = np.array([x.p for x in burden_tests([burdens(carriers(group)) for group in groups], block(y))])
    excess = np.mean(plain < 0.01) - 0.01
    assert excess > 0.01 and np.mean(ours < 0.01) - 0.01 < excess / 2
