"""Small seeded runs of the validation scripts, which go through `gwaskpsi.scan`."""

import io
import json

import calibration
import far_tail
import hard_studies
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import STUDIES
from trials import Panel, p_values

from gwaskpsi.simulation import Design, simulate


@pytest.fixture(scope="module")
def bfile(tmp_path_factory):
    design = Design(samples=120, snps=3000, spacing=4000, fst=0.15, inbred=True, planted=0)
    return str(simulate(tmp_path_factory.mktemp("validation") / "panel", design).bfile)


@pytest.fixture(scope="module")
def panel(bfile):
    return Panel.read(bfile)


@pytest.mark.parametrize("kind", ["lognormal", "polygenic_cases_10"])
def test_the_omnibus_holds_its_level(panel, kind):
    p = calibration.null_tests(panel, kind, 6, 50, methods="omnibus", precision=0.5)["omnibus"].dropna()
    assert len(p) > 280
    assert ((p > 0) & (p <= 1)).all()
    assert (p < 0.05).sum() <= stats.binom.ppf(0.999, len(p), 0.05)
    assert (p < 0.001).sum() <= stats.binom.ppf(0.999, len(p), 0.001)
    if kind == "lognormal":
        assert (p < 0.05).sum() >= stats.binom.ppf(0.001, len(p), 0.025)


def test_a_wrong_null_model_is_caught(panel):
    right, wrong = (
        calibration.null_tests(panel, "polygenic_normal", 6, 150, methods="acat", structure=structure)
        for structure in ("lmm", "none")
    )
    assert (right < 0.001).mean(axis=None) < 0.005 < (wrong < 0.001).mean(axis=None)


@pytest.mark.parametrize(("name", "words"), [("sexes", "also hold sex"), ("poor_batch", "missing calls")])
def test_a_scan_adjusts_for_what_the_genotype_files_say(panel, name, words, tmp_path):
    study = STUDIES[name](panel, 2, np.random.default_rng(0))
    scan, methods = (study.traits, study.panel.genes(100)), "skat,interaction,haplotype"
    assert (p_values(study.panel.scan(*scan, methods=methods, out=tmp_path)) < 0.01).mean(axis=None) < 0.025
    assert words in json.loads((tmp_path / "t0" / "run.json").read_text())["null"]["adjustments"][0]
    if name == "sexes":
        plain = p_values(study.panel.scan(*scan, methods=methods, null_model="plain", alpha=1e-300))
        assert (plain < 0.01).mean(axis=None) > 0.05


def test_the_commands_print_their_tables(bfile, capsys):
    def run(script, *options):
        script.main(["--set", "methods=acat", "--bfile", bfile, "--traits", "2", "--genes", "5", *options])
        return pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t")

    assert run(calibration, "--kinds", "counts", "--covariates")["tests"].tolist() == [10] * 2
    assert run(far_tail, "--kinds", "cases_5")["alpha"].min() == 1e-5
    once = "--studies", "unequal_variance", "--seeds", "1"
    assert run(hard_studies, "null", *once)["tests"].tolist() == [10]
    assert run(hard_studies, "power", *once)["found_if_told"].item() > 0
