"""`skat` with sigma known against frozen answers of R's SKAT (IBS kernel, unit weights)."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

from gwaskpsi import analyse_gene
from gwaskpsi.kernels import ibs

FOLDER = Path(__file__).parent / "skat"
SAMPLES = pd.read_table(FOLDER / "samples.tsv")
CASES = pd.read_table(FOLDER / "expected.tsv").query("p > 1e-4")  # below, R's absolute error of 1e-6 shows


def our_p(case):
    genotypes = SAMPLES.loc[:, f"snp.{case.first}" : f"snp.{case.last}"]
    covariates = SAMPLES.filter(like="covariate") if case.adjusted else None
    options = {"methods": "skat", "sigma": 1, "transform": "none", "maf": 0}
    return analyse_gene(genotypes, SAMPLES[f"y.{case.trait}"], covariates, **options).p["skat"]


def test_skat_matches_r():
    cases = CASES.query("converged == 1")
    assert len(cases) > 80 and cases["p"].min() < 2e-4
    assert [our_p(case) for case in cases.itertuples()] == pytest.approx(list(cases["p"]), rel=1e-3)


@pytest.mark.parametrize("case", list(CASES.query("converged == 0").itertuples()))
def test_skat_is_exact_where_r_falls_back_on_moments(case):
    """R's Davies method fails for some single SNPs. Their kernel has rank 2, so the tail is one integral."""
    assert case.first == case.last
    design = np.column_stack([np.ones(len(SAMPLES)), SAMPLES.filter(like="covariate")])
    design = design if case.adjusted else design[:, :1]
    projector = np.eye(len(design)) - design @ np.linalg.pinv(design)
    kernel = projector @ ibs(SAMPLES[f"snp.{case.first}"]) @ projector
    residual = projector @ SAMPLES[f"y.{case.trait}"].to_numpy()
    statistic = residual @ kernel @ residual / (residual @ residual / np.trace(projector))
    a, b = np.linalg.eigvalsh(kernel)[-2:]
    tail, _ = integrate.quad(lambda t: np.exp(-statistic / 2 / (a + (b - a) * np.sin(t) ** 2)), 0, np.pi / 2)
    assert our_p(case) == pytest.approx(tail * 2 / np.pi, rel=1e-6)
