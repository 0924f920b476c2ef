"""The threshold's allowance for the polygenes of a chromosome that is left out of the kinship."""

import numpy as np
import pandas as pd
import pytest

import gwaskpsi
from gwaskpsi.null import Cohort, TraitNull
from gwaskpsi.settings import Settings

N, CHROMOSOMES, SNPS = 300, 5, 120


def long_ld(rng):
    """Inbred lines whose neighbouring SNPs differ in 4% of them."""
    flips = rng.random((N, CHROMOSOMES, SNPS)) < np.r_[0.5, np.full(SNPS - 1, 0.04)]
    return 2.0 * (flips.cumsum(axis=2) % 2).reshape(N, -1)


def polygenic(dosages, count, rng):
    values = (dosages - dosages.mean(axis=0)) @ rng.normal(size=(dosages.shape[1], count))
    return 0.3**0.5 * values / values.std(axis=0) + 0.7**0.5 * rng.normal(size=(N, count))


def test_the_added_variance_is_that_of_the_whole_genomes_model():
    rng = np.random.default_rng(0)
    dosages, chromosomes = long_ld(rng), np.repeat(list("12345"), SNPS)
    cohort = Cohort(lambda rows: dosages[:, rows], chromosomes, None, None, Settings(null_model="plain"))
    model = TraitNull(cohort, polygenic(dosages, 1, rng)[:, 0]).model(0)
    scaled = (dosages - dosages.mean(axis=0)) / dosages.std(axis=0)
    h2, directions = model.heritability, model.whiten(scaled[:, :SNPS:10])
    directions /= np.linalg.norm(directions, axis=0)
    weights = model.whitener.transpose(directions)
    variances = (1 - h2) * np.sum(weights**2, axis=0) + h2 * np.mean((scaled.T @ weights) ** 2, axis=0)
    assert variances.min() > 1.2
    assert 1 + model.added_variances(directions, cohort.left_out(0)) == pytest.approx(variances, rel=0.01)


def test_polygenes_in_long_ld_make_the_threshold_stricter(monkeypatch):
    rng = np.random.default_rng(1)
    dosages, ids = long_ld(rng), [f"s{index}" for index in range(N)]
    chromosomes, positions = np.repeat(list("12345"), SNPS), np.tile(1000 * np.arange(1, SNPS + 1), 5)
    snps = pd.DataFrame({"snp": np.arange(5 * SNPS).astype(str), "chrom": chromosomes, "pos": positions})
    inputs = {
        "genotypes": snps.join(pd.DataFrame(dosages.T, columns=ids)),
        "genes": pd.DataFrame(
            {"gene": snps["snp"], "chrom": chromosomes, "start": positions, "end": positions}
        ),
        "pheno": pd.DataFrame({"IID": ids, "y": polygenic(dosages, 1, rng)[:, 0]}),
    }
    allowed = gwaskpsi.scan(**inputs, methods="acat", screen=True)["y"].run
    monkeypatch.setattr(Cohort, "left_out", lambda self, group: None)
    ignored = gwaskpsi.scan(**inputs, methods="acat", screen=True)["y"].run
    assert 2 * ignored["n_effective"] < allowed["n_effective"] <= 5 * SNPS
