"""The scripts that reproduce the paper's simulations and case study."""

import case_study
import numpy as np
import pandas as pd
import pytest
import simulations
from designs import DESIGNS, signal
from recovery import SIZES, recovery, selections

from gwaskpsi import kernel_psi
from gwaskpsi.simulation import Design, simulate


@pytest.mark.parametrize("name", ["gaussian", "binary"])
def test_designs_have_the_stated_correlation(name):
    rng = np.random.default_rng(0)
    variables = np.concatenate([DESIGNS[name].variables(rng) for _ in range(50)]).reshape(-1, 5)
    distance = abs(np.subtract.outer(range(5), range(5)))
    np.testing.assert_allclose(np.corrcoef(variables.T), 0.6**distance, atol=0.02)
    np.testing.assert_allclose(variables.mean(axis=0), 0.4 if name == "binary" else 0, atol=0.02)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_tables_select_as_kernel_psi_does(name):
    rng = np.random.default_rng(0)
    _, grams = DESIGNS[name].draw(rng)
    traits = np.outer(DESIGNS[name].effects[:3], signal(grams)) + rng.normal(size=(3, 100))
    for size, chosen in zip(SIZES, selections(grams, traits), strict=True):
        for y, mask in zip(traits, chosen.T, strict=True):
            fit = kernel_psi(y, grams, size, score="unbiased", statistics=[])
            assert sorted(fit.selected) == list(np.flatnonzero(mask))


def test_table_1_matches_the_paper():
    table = recovery("binary", draws=400, seed=0).eval("gap = abs(ours - paper)")
    assert table[(table["measure"] == "recall") & (table["size"] == 1)]["gap"].max() < 0.02
    assert table[table["theta"] <= 0.02]["gap"].max() < 0.05


def test_quick_simulations_make_every_figure_and_table(tmp_path):
    simulations.main(["--quick", "--precision", "0.3", "--out", str(tmp_path)])
    for number in range(1, 7):
        assert (tmp_path / f"figure{number}.png").stat().st_size > 10_000
    assert [len(pd.read_table(tmp_path / f"table{number}.tsv")) for number in (1, 2)] == [56, 48]
    p = pd.read_table(tmp_path / "p_values.tsv", index_col=["design", "theta"])
    assert p.shape[1] == 18 and set(p.index.get_level_values("design")) == set(DESIGNS)
    p = p.drop(columns=p.filter(like="kpcr"))  # undefined where the kernels have full rank
    assert ((p > 0) & (p <= 1)).all(axis=None)


def test_the_case_study_finds_a_planted_gene(tmp_path):
    design = Design(samples=80, snps=300, genes=6, chromosomes=2, inbred=True, planted=1, effect=0.5)
    panel = simulate(tmp_path / "panel", design)
    inputs = [f"--{name}={panel.inputs[name]}" for name in ("bfile", "genes", "pheno")]
    case_study.main([*inputs, "--out", str(tmp_path), "--seeds", "0", "1", "--jobs", "1"])
    significant = pd.read_table(tmp_path / "table5.tsv", index_col="method")
    assert panel.planted["gene"][0] in significant.loc["kernelpsi", "genes"]
    for number in (3, 4):
        tau = pd.read_table(tmp_path / f"table{number}.tsv", index_col="method")
        assert {"hsic_1", "skat"} <= set(tau.index)
        np.testing.assert_array_equal(tau, tau.T)
    assert (tmp_path / "figure7.png").exists()
    assert pd.read_table(tmp_path / "seeds.tsv", index_col="method").loc["skat", "tau"] == 1
