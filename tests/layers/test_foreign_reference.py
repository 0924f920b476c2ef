"""--sumstats with an LD reference that is not the GWAS's sample."""

import numpy as np
import pytest
from validation import sumstats_loci

from gwaskpsi.loci.data import unit_columns
from gwaskpsi.zscores.scores import ZScores


@pytest.fixture(scope="module")
def gwas():
    rng = np.random.default_rng(0)
    return sumstats_loci.Gwas(rng, sumstats_loci.load_population(rng, snp_count=900))


@pytest.fixture(autouse=True)
def seeded_gwas(gwas):
    gwas.rng = np.random.default_rng(1)


@pytest.mark.parametrize(("z", "reference_size"), [(40, 500), (60, 100)])
def test_one_strong_snp_is_one_locus_at_its_gene(gwas, z, reference_size):
    trials = [sumstats_loci.measure_loci(gwas, z, reference_size, methods="omnibus") for _ in range(6)]
    one_locus, covered, is_candidate = np.sum(trials, axis=0)
    assert one_locus >= 5 and covered == 6 and is_candidate >= 5


def test_a_strong_snp_does_not_hide_a_distant_signal(gwas):
    trials = [sumstats_loci.measure_loci(gwas, 30, 500, second_z=15, methods="omnibus") for _ in range(4)]
    assert all(has_two_loci for has_two_loci, *_ in trials)


def test_pairs_has_no_p_value_and_says_why(gwas):
    result = gwas.scan_results(gwas.simulate_results({}), 200, methods="acat,pairs")
    assert result.genes["p_pairs"].isna().all() and result.genes["p_acat"].notna().all()
    assert set(result.tests.query("method == 'pairs'")["note"]) == {"needs the LD of the GWAS's own samples"}


@pytest.mark.parametrize("frequency", [0.1, 0.4])
def test_conditional_z_scores_are_at_most_standard_normal_over_references(frequency):
    """The lead is causal with z = 50, and the SNP shares its allele in 30% of the haplotypes, so r = 0.3."""
    rng, reference_size, residuals = np.random.default_rng(0), 400, []
    for _ in range(1000):
        alleles = rng.random((reference_size, 2)) < frequency
        alleles[:, 1] = np.where(rng.random(reference_size) < 0.3, alleles[:, 0], alleles[:, 1])
        columns = unit_columns(alleles - alleles.mean(axis=0))
        z = rng.multivariate_normal([50, 15], [[1, 0.3], [0.3, 1]])[:, None]
        scores = ZScores(
            lambda rows, z=z, x=columns: (z[rows], x[:, rows]), None, r_error=reference_size**-0.5
        )
        residuals.append(scores.condition_on([0], np.ones((1, 1)), np.array([1]))[0].item())
    assert 0.85 < np.std(residuals) < 1.1


def test_the_validation_script_measures_null_rates(capsys):
    sumstats_loci.main(["--null", "--traits", "1", "--references", "100", "--methods", "acat"])
    assert "p_acat" in capsys.readouterr().out
