"""The stage as a whole, on traits whose causes are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from gwaskpsi.errors import InputError
from gwaskpsi.loci import TABLES, describe_loci, follow_up

PLAIN = {"structure": "none", "transform": "none"}


def describe(panel, y, only=None, **options):
    data = panel.data(y, **options)
    return describe_loci(data, panel.scan(data, only), panel.threshold)


def test_one_cause_is_one_locus_and_the_tables_agree(inbred, noise):
    tables = describe(inbred, inbred.effect(52, 1) + noise)
    (locus,), candidates, genes = tables["loci"].itertuples(), tables["candidates"], tables["genes"]
    assert (locus.lead_snp, locus.candidate, locus.candidate_name) == ("s52", "G10", "Sym10")
    assert locus.p_conditional == locus.p and locus.n_genes == genes["locus"].count() > 1
    assert all(list(tables[name]) == columns for name, columns in TABLES.items())

    chosen = candidates[candidates["in_set"]]
    assert candidates["probability"].sum() == pytest.approx(1)
    assert candidates["probability"].is_monotonic_decreasing
    assert chosen["probability"].sum() >= 0.9 > chosen["probability"].iloc[:-1].sum()
    assert (locus.start, locus.end, locus.n_candidates) == (
        chosen["start"].min(),
        chosen["end"].max(),
        len(chosen),
    )
    assert genes.set_index("gene").at["G10", "probability"] == locus.candidate_probability

    r2 = np.corrcoef(inbred.dosages.T) ** 2
    snps, pairs, ld = tables["locus_snps"], tables["locus_ld"], tables["ld"]

    def rows(ids):
        return ids.str[1:].astype(int)

    np.testing.assert_allclose(snps["r2"], r2[52, rows(snps["snp"])], atol=1e-4)
    np.testing.assert_allclose(pairs["r2"], r2[rows(pairs["snp_a"]), rows(pairs["snp_b"])], atol=1e-4)
    assert rows(ld.query("snp_a == 's52'")["snp_b"]).tolist() == np.flatnonzero(r2[52, :178] >= 0.2).tolist()


def test_no_significant_gene_gives_empty_tables(inbred, noise):
    tables = describe(inbred, noise)
    assert all(tables[name].empty and list(tables[name]) == TABLES[name] for name in TABLES if name != "ld")
    assert tables["genes"][["locus", "probability"]].isna().all().all()


def test_signals_side_by_side_stay_two_and_are_conditioned_as_by_a_covariate(outbred, noise):
    y = outbred.effect(52, 1) + outbred.effect(72, 0.6) + outbred.effect(402, 0.7) + noise
    tables = describe(outbred, y, **PLAIN)
    loci = tables["loci"].set_index("candidate")
    assert sorted(loci.index) == ["G10", "G14", "G80"] and loci["p"].is_monotonic_increasing
    assert loci.at["G14", "conditioned_on"] == "s52" and pd.isna(loci.at["G80", "conditioned_on"])
    assert tables["genes"].set_index("gene")["locus"][loci.index].tolist() == loci["locus"].tolist()

    again = outbred.scan(outbred.data(y, covariates=outbred.dosages[:, [52]], **PLAIN)).set_index("gene")
    expected = again.at[loci.at["G14", "lead_gene"], "p"]
    assert loci.at["G14", "p_conditional"] == pytest.approx(expected, rel=1e-5, abs=0)


def test_the_lead_snp_is_the_best_of_the_locus_even_if_another_window_is_better(inbred, noise):
    inbred.dosages[20:, 112] = inbred.dosages[20:, 52]
    data = inbred.data(inbred.effect(52, 1.5) + noise)
    genes = inbred.scan(data, ["G10", "G22"])[::-1].reset_index(drop=True)
    genes[["p", "neg_log10_p"]] = genes[["p", "neg_log10_p"]].to_numpy()[::-1]
    assert genes["lead"].tolist() == [112, 52] and genes["significant"].all()
    (locus,) = describe_loci(data, genes, inbred.threshold)["loci"].itertuples()
    assert (locus.lead_gene, locus.lead_snp) == ("G22", "s52")


def test_a_distant_copy_of_the_cause_joins_its_locus(inbred, noise):
    inbred.dosages[12:, 282] = inbred.dosages[12:, 12]
    tables = describe(inbred, inbred.effect(12, 1.5) + noise)
    assert tables["loci"]["candidate"].tolist() == ["G2"] and "G56" in tables["loci"].at[0, "genes"].split(
        ","
    )


def test_two_alleles_of_a_gene_are_one_locus(inbred, noise, rng):
    inbred.dosages[:, [51, 53]] = 2 * (rng.random((len(noise), 2)) < 0.3)
    loci = describe(inbred, inbred.effect(51, 1) + inbred.effect(53, 1) + noise)["loci"]
    assert loci["candidate"].tolist() == ["G10"] and loci.at[0, "candidate_probability"] > 0.8


def test_an_interaction_that_no_snp_shows_is_one_locus_at_its_gene(inbred, noise, rng):
    inbred.dosages[:, [53, 55]] = 2 * (rng.random((len(noise), 2)) < 0.5)
    tables = describe(inbred, 1.5 * (inbred.dosages[:, 53] != inbred.dosages[:, 55]) + noise)
    assert tables["locus_snps"]["p"].min() > 1e-4
    assert tables["loci"]["n_genes"].tolist() == [2]
    assert set(tables["candidates"].query("in_set")["gene"]) == {"G10", "G11"}


def test_a_stronger_signal_that_was_not_scanned_does_not_take_the_candidate(outbred, noise):
    y = outbred.effect(52, 0.6) + outbred.effect(112, 1.5) + noise
    assert describe(outbred, y, only=["G10"])["loci"]["candidate"].tolist() == ["G10"]


def test_the_candidate_need_not_have_been_scanned(inbred, noise):
    loci = describe(inbred, inbred.effect(53, 1) + noise, only=["G11"])["loci"]
    assert loci[["lead_gene", "candidate"]].values.tolist() == [["G11", "G10"]]


def test_a_damaging_variant_decides_between_copies(inbred, noise):
    inbred.dosages[:, 62] = inbred.dosages[:, 52]
    y = inbred.effect(52, 1) + noise
    for row, gene in ((52, "G10"), (62, "G12")):
        damaging = pd.DataFrame([{"row": row, "gene": gene, "consequence": "lof", "terms": "stop_gained"}])
        best = describe(inbred, y, consequences=damaging)["candidates"].iloc[0]
        assert (best["gene"], best["consequences"]) == (gene, f"s{row} (stop_gained; r2=1.00)")


def test_a_burden_of_rare_variants_is_its_own_genes_signal(inbred, noise):
    burden = 2.0 * (np.arange(len(noise)) % 12 == 0)
    y = 2 * burden + inbred.effect(72, 1) + noise
    data = replace(
        inbred.data(y, **PLAIN), burdens=lambda gene: {"lof": burden[:, None]} if gene == "G10" else {}
    )
    genes = inbred.scan(data)
    genes.loc[genes["gene"] == "G10", ["p", "neg_log10_p", "significant"]] = 1e-40, 40, True
    loci = describe_loci(data, genes.sort_values("p"), inbred.threshold)["loci"]
    assert loci["candidate"].tolist() == ["G10", "G14"] and loci.at[0, "candidate_probability"] > 0.95
    assert loci.at[0, "effect_plain"] == pytest.approx(np.polyfit(burden, y, 1)[0])
    assert "damaged copy of G10" in loci.at[0, "beta_note"]


def test_effects_and_means_are_those_of_least_squares(outbred, noise):
    y = 30 + 4 * (outbred.effect(52, 1.5) + noise)
    tables, x = describe(outbred, y, structure="none"), outbred.dosages[:, 52]
    locus, fit = tables["loci"].iloc[0], sm.OLS(y, sm.add_constant(x)).fit()
    np.testing.assert_allclose(
        locus[["effect", "effect_se"]].astype(float), [fit.params[1], fit.bse[1]], 1e-4
    )
    np.testing.assert_allclose(locus[["effect_low", "effect_high"]].astype(float), fit.conf_int()[1], 2e-3)
    assert locus["variance_explained"] == pytest.approx(fit.rsquared, rel=1e-4)

    means = pd.Series(y).groupby(x).agg(["size", "mean", "sem"])
    np.testing.assert_allclose(tables["locus_genotypes"][["n", "mean", "se"]], means)
    assert tables["locus_genotypes"]["genotype"].tolist() == ["A/A", "A/G", "G/G"]

    haplotypes, samples = tables["haplotypes"].set_index("haplotype"), tables["locus_samples"]
    fit = sm.OLS(y, pd.get_dummies(samples["haplotype"], dtype=float)[haplotypes.index]).fit()
    np.testing.assert_allclose(haplotypes[["mean", "se"]], np.c_[fit.params, fit.bse])
    tetraploid = describe(outbred, y, structure="none", ploidy=4)
    assert tetraploid["loci"].at[0, "effect"] == pytest.approx(locus["effect"] / 2)
    assert tetraploid["locus_genotypes"]["genotype"].tolist() == ["A/A/A/A", "A/A/G/G", "G/G/G/G"]


def test_haplotypes_list_their_alleles_and_allow_for_covariates(inbred, noise):
    group = (inbred.dosages[:, 52] / 2 + (np.arange(len(noise)) % 3 == 0)) % 2
    y = inbred.dosages[:, 52] + 10 * group + noise / 2
    inbred.dosages[:5, 51] = np.nan
    haplotypes = describe(inbred, y, covariates=group[:, None], **PLAIN)["haplotypes"]
    assert haplotypes["n"].sum() == len(y)
    common = haplotypes[haplotypes["haplotype"] != "other"]
    snps = [int(snp[1:]) for snp in common["snps"].iat[0].split(",")]
    for haplotype in common.itertuples():
        calls = inbred.dosages[np.ix_([int(name[1:]) for name in haplotype.samples.split(",")], snps)]
        expected = 2 * (np.array(haplotype.alleles.split(",")) == "G")
        assert ((calls == expected) | np.isnan(calls)).all()
    carriers = common["alleles"].str.split(",").str[snps.index(52)] == "G"
    gaps = common[carriers][["mean", "raw_mean"]].mean() - common[~carriers][["mean", "raw_mean"]].mean()
    assert gaps["mean"] == pytest.approx(2, abs=0.4) and gaps["raw_mean"] > 3.5


def test_a_binary_trait_that_a_snp_separates_has_a_finite_odds_ratio(inbred, rng):
    y = 1.0 + (inbred.dosages[:, 52] == 2) * (rng.random(len(inbred.dosages)) < 0.8)
    tables = describe(inbred, y)
    (locus,) = tables["loci"].itertuples()
    assert (locus.candidate, locus.effect_unit) == ("G10", "odds ratio")
    assert 1 < locus.effect_low < locus.effect < locus.effect_high < 1e4
    assert tables["locus_genotypes"]["mean"].tolist() == [0, pytest.approx(0.8, abs=0.1)]


def test_thinning_a_dense_interval_keeps_its_probabilities(inbred, noise, monkeypatch):
    y = inbred.effect(152, 0.4) + noise
    whole = describe(inbred, y)["candidates"].set_index("gene")["probability"]
    monkeypatch.setattr("gwaskpsi.loci.interval.MAX_SNPS", 200)
    tables = describe(inbred, y)
    assert len(tables["locus_snps"]) == 200
    assert (tables["candidates"].set_index("gene")["probability"] - whole).abs().max() < 0.1


class TestFollowUp:
    @pytest.fixture
    def run(self, inbred, noise):
        data = inbred.data(inbred.effect(52, 1) + noise, **PLAIN)
        return data, inbred.scan(data), inbred.threshold

    def test_a_lead_gene_gives_its_locus_again(self, run):
        expected = describe_loci(*run)
        tables = follow_up(*run, expected["loci"].at[0, "lead_gene"])
        for name in ("loci", "candidates", "locus_snps"):
            pd.testing.assert_frame_equal(tables[name], expected[name])

    @pytest.mark.parametrize("target", ["G10", "sym10", "s52", "chr1:106,000", "1:100kb-110kb"])
    def test_a_target_has_many_spellings(self, run, target):
        assert follow_up(*run, target)["loci"][["lead_snp", "candidate"]].values.tolist() == [["s52", "G10"]]

    def test_a_gene_without_a_signal_has_its_own_haplotypes_and_a_wide_set(self, run):
        data, genes, threshold = run
        for scanned in (genes, genes[genes["gene"] != "G30"]):
            tables = follow_up(data, scanned, threshold, "Sym30")
            locus = tables["loci"].iloc[0]
            assert set(tables["haplotypes"]["gene"]) == {"G30"} and locus["n_candidates"] > 10
            assert locus["p"] == pytest.approx(genes.set_index("gene").at["G30", "p"])
            assert (locus["conditioned_on"], locus["n_genes"]) == ("s52", 0)

    def test_a_named_snp_is_not_corrected(self, run):
        locus = follow_up(*run, "s400")["loci"].iloc[0]
        fit = sm.OLS(run[0].y, sm.add_constant(run[0].read([400]))).fit()
        np.testing.assert_allclose([locus["effect"], locus["p"]], [fit.params[1], fit.pvalues[1]], 1e-5)

    @pytest.mark.parametrize(
        ("target", "message"),
        [
            ("Sym100x", "Did you mean Sym100"),
            ("7:1-100", "chromosomes 1, 2"),
            ("1:9Mb-10Mb", "within 1 Mb"),
            ("1:500-100", "start is after its end"),
            ("Twin", "2 genes are called Twin: G0, G1"),
        ],
    )
    def test_a_bad_target_is_explained(self, run, target, message):
        data, genes, threshold = run
        annotation = data.annotation.replace({"name": {"Sym0": "Twin", "Sym1": "Twin"}})
        with pytest.raises(InputError, match=message):
            follow_up(replace(data, annotation=annotation), genes, threshold, target)
