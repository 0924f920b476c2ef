"""The mixed model against GEMMA's frozen output on simulated data (scripts/validation/freeze_gemma.py)."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gwaskpsi.null import Cohort, TraitNull
from gwaskpsi.settings import Settings

FROZEN = Path(__file__).with_name("gemma")


def fitted(given=()):
    study = pd.read_csv(FROZEN / "study.tsv", sep="\t", dtype={"calls": str})
    calls = np.array([list(sample) for sample in study["calls"]], dtype=np.float32)
    covariates, settings = np.c_[study["covariate"], calls[:, list(given)]], Settings(transform="none")
    cohort = Cohort(lambda snps: calls[:, snps], ["1"] * calls.shape[1], covariates, None, settings)
    null = TraitNull(cohort, study["y"].to_numpy())
    assert null.summary()["adjustments"] == []
    design = np.c_[np.ones(len(study)), covariates]
    unit = np.trace(cohort.kinship(0) - design @ np.linalg.pinv(design) @ cohort.kinship(0)) / (
        len(study) - design.shape[1]
    )
    return null.model(0), calls, unit


def test_the_variance_components_are_gemmas():
    model, _, unit = fitted()
    genetic, noise = map(float, re.findall(r"null model = (\S+)", (FROZEN / "null.txt").read_text()))
    assert 0.2 < model.heritability < 0.9
    assert model.scale**2 * model.heritability / unit == pytest.approx(genetic, rel=1e-4)
    assert model.scale**2 * (1 - model.heritability) == pytest.approx(noise, rel=1e-4)


def test_the_snps_tests_are_gemmas():
    model, calls, unit = fitted()
    gemma = pd.read_csv(FROZEN / "tests.tsv", sep="\t")
    whitened = model.whiten(calls)
    lengths, scores = (whitened**2).sum(axis=0), model.score(whitened)
    beta = scores / lengths * model.scale
    se = np.sqrt((model.dof - scores**2 / lengths) / (model.dof - 1) / lengths) * model.scale
    log_p = np.log10(2 * stats.t.sf(np.abs(beta / se), model.dof - 1))

    # GEMMA estimates the variance ratio anew for each SNP. Where that does not move it, the tests are one.
    ratio = model.heritability / (1 - model.heritability) / unit
    same = np.abs(gemma["l_remle"] / ratio - 1) < 0.005
    assert same.sum() >= 20
    np.testing.assert_allclose(beta[same], gemma["beta"][same], atol=5e-4)
    np.testing.assert_allclose(se[same], gemma["se"][same], rtol=1e-3)
    np.testing.assert_allclose(log_p[same], np.log10(gemma["p_wald"][same]), atol=2e-3)


def test_the_best_snp_as_a_covariate_gives_gemmas_variance_ratio():
    gemma = pd.read_csv(FROZEN / "tests.tsv", sep="\t")
    best = gemma["p_wald"].argmin()
    model, _, unit = fitted(given=[best])
    assert gemma["p_wald"][best] < 1e-6
    assert model.heritability / (1 - model.heritability) / unit == pytest.approx(gemma["l_remle"][best], 1e-3)
