import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gwaskpsi.errors import InputError
from gwaskpsi.io.genotypes import open_genotypes
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.sumstats.matching import COMPLEMENT, match_snps
from gwaskpsi.sumstats.reading import read_sumstats

M = 200
# Each program's header, and the field that it writes under each name.
LAYOUTS = {
    "gemma": (
        "\t",
        "chr rs ps n_miss allele1 allele0 af beta se logl_H1 l_remle p_wald",
        "chrom snp pos 0 a b f beta se 1 1 p",
    ),
    "plink2": (
        "\t",
        "#CHROM POS ID REF ALT A1 TEST OBS_CT BETA SE T_STAT P ERRCODE",
        "chrom pos snp ref alt a ADD 500 beta se z p .",
    ),
    "plink2 logistic": (
        "\t",
        "#CHROM POS ID REF ALT PROVISIONAL_REF? A1 OMITTED A1_FREQ TEST OBS_CT OR "
        "LOG(OR)_SE Z_STAT NEG_LOG10_P",
        "chrom pos snp ref alt Y a b f ADD 500 odds se z log",
    ),
    "regenie": (
        " ",
        "CHROM GENPOS ID ALLELE0 ALLELE1 A1FREQ N TEST BETA SE CHISQ LOG10P EXTRA",
        "chrom pos . b a f 500 ADD beta se chi log NA",
    ),
    "bolt": (
        "\t",
        "SNP CHR BP GENPOS ALLELE1 ALLELE0 A1FREQ BETA SE P_BOLT_LMM_INF CHISQ_BOLT_LMM P_BOLT_LMM",
        "snp chrom pos 0.4 a b f beta se 0.5 chi 0.5",
    ),
    "rmvp": (",", '"SNP" "CHROM" "POS" "REF" "ALT" "Effect" "SE" "yield.MLM"', "snp chrom pos b a beta se p"),
    "catalog": (
        "\t",
        "chromosome base_pair_location effect_allele other_allele beta standard_error "
        "effect_allele_frequency p_value rsid",
        "chrom pos a b beta se f p #NA",
    ),
    "saige": (
        "\t",
        "CHR POS MarkerID Allele1 Allele2 AF_Allele2 BETA SE Tstat p.value",
        "chrom pos snp b a f beta se 9 p",
    ),
    "gapit": (",", "SNP Chr Pos P.value MAF nobs H&B.P.Value Effect", "snp chrom pos p 0.3 500 1 beta"),
}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A panel in which every fourth SNP is A/T, its frequencies, and the truth about its effect alleles."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("reference") / "panel"
    from bed_reader import to_bed

    calls = rng.binomial(2, rng.uniform(0.1, 0.9, M), (300, M)).astype(float)
    snps = {
        "sid": [f"rs{i}" for i in range(M)],
        "chromosome": ["3"] * M,
        "bp_position": 100 * np.arange(1, M + 1),
    }
    to_bed(f"{path}.bed", calls, properties=snps | {"allele_1": list("GCGT" * 50), "allele_2": ["A"] * M})
    return open_genotypes(bfile=path), calls.mean(axis=0) / 2, rng.normal(0, 2, M)


def results(reference, flipped=()):
    """A GWAS's fields. It counts the other allele of every third SNP, and reads some on the other strand."""
    genotypes, frequency, z = reference
    snps, swap = genotypes.snps, np.arange(M) % 3 == 0
    alleles = snps[["effect_allele", "other_allele"]].astype(object)
    alleles.iloc[list(flipped)] = alleles.iloc[list(flipped)].map(COMPLEMENT.get)
    alt, ref = alleles.to_numpy().T
    z, p = np.where(swap, -z, z), 2 * stats.norm.sf(np.abs(z))
    return snps[["snp", "pos"]].assign(
        chrom="chr3",
        alt=alt,
        ref=ref,
        a=np.where(swap, ref, alt),
        b=np.where(swap, alt, ref),
        f=np.where(swap, 1 - frequency, frequency),
        z=z,
        beta=z / 10,
        se=0.1,
        p=p,
        odds=np.exp(z / 10),
        log=-np.log10(p),
        chi=z * z,
    )


def text(fields, program):
    separator, header, layout = LAYOUTS[program]
    table = pd.DataFrame({i: fields.get(name, name) for i, name in enumerate(layout.split())})
    return separator.join(header.split()) + "\n" + table.to_csv(sep=separator, header=False, index=False)


def aligned(reference, content, tmp_path):
    (tmp_path / "gwas").write_bytes(content if isinstance(content, bytes) else content.encode())
    ledger = Ledger()
    table = match_snps(read_sumstats(tmp_path / "gwas", ledger), *reference[:2], 300, "gwas", ledger)
    return table, ledger


@pytest.mark.parametrize("program", LAYOUTS)
def test_every_program_gives_the_z_scores_of_the_reference_alleles(program, reference, tmp_path):
    plain = text(results(reference).sample(frac=1, random_state=0), program)
    for content in (plain, gzip.compress(plain.replace("\n", "\r\n").encode("utf-8-sig"))):
        table, _ = aligned(reference, content, tmp_path)
        np.testing.assert_allclose(table["size"], np.abs(reference[2]), atol=1e-6)
        if program != "gapit":  # which names no allele
            np.testing.assert_array_equal(table["sign"], np.sign(reference[2]))


def test_strands_are_aligned_and_what_is_dropped_is_counted(reference, tmp_path):
    fields = results(reference, flipped=range(100))
    fields.loc[100, "p"], fields.loc[101, ["snp", "pos"]], fields.loc[102, "a"] = np.nan, ("x", 7), "AT"
    rows = pd.concat([fields, fields.loc[[104]].assign(p=0.5), fields.loc[[105]]])
    table, ledger = aligned(reference, text(rows, "gemma"), tmp_path)
    np.testing.assert_allclose(table["size"] * table["sign"], reference[2][table.index], atol=1e-6)
    unclear = [snp for snp in range(3, M, 4) if 0.4 <= reference[1][snp] <= 0.6]
    assert sorted(set(range(M)) - set(table.index)) == sorted([100, 101, 102, 104, *unclear])
    causes = ("without_result", "not_in_reference", "other_alleles", "unknown_strand", "repeated")
    assert [ledger.counts["sumstats"][cause] for cause in causes] == [1, 1, 1, len(unclear), 3]


def test_rows_of_covariates_are_left_out(reference, tmp_path):
    snps = text(results(reference), "plink2")
    covariates = text(results(reference).assign(p=1e-9), "plink2").replace("ADD", "PC1").split("\n", 1)[1]
    table, ledger = aligned(reference, snps + covariates, tmp_path)
    np.testing.assert_allclose(table["size"], np.abs(reference[2]), atol=1e-6)
    assert ledger.counts["sumstats"]["other_tests"] == M


def test_another_assembly_is_matched_by_id_alone(reference, tmp_path):
    fields = results(reference)
    fields["pos"] += 100
    fields.loc[0, "snp"] = "unknown"
    table, ledger = aligned(reference, text(fields, "gemma"), tmp_path)
    np.testing.assert_allclose(table["size"], np.abs(reference[2][1:]), atol=1e-6)
    assert "another assembly" in ledger.notes[0]


def test_a_p_value_that_underflowed_is_taken_from_the_effect():
    table = pd.DataFrame({"SNP": ["a", "b"], "BETA": [-6.0, 1.0], "SE": [0.1, 1.0], "P": [0.0, 0.05]})
    np.testing.assert_allclose(read_sumstats(table, Ledger())["size"], [60, 1.96], rtol=1e-4)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.assign(snp="x" + t["snp"], pos=t["pos"] + 1), "only 0 of its 200 SNPs"),
        (lambda t: t.assign(a="1", b="2"), "200 of the 200 matched SNPs have other alleles"),
        (lambda t: t.assign(f=1 - t["f"]), "allele frequencies"),
        (lambda t: t.assign(p=t["log"]), "not from 0 to 1"),
        (lambda t: t.assign(p="<0.01"), "not numbers"),
        (lambda t: pd.concat([t, t.assign(p=t["p"] / 2)]), "several results"),
    ],
)
def test_results_that_do_not_fit_are_refused(spoil, message, reference, tmp_path):
    with pytest.raises(InputError, match=message):
        aligned(reference, text(spoil(results(reference)), "gemma"), tmp_path)


def test_a_file_without_p_values_is_refused(reference, tmp_path):
    with pytest.raises(InputError, match="no columns of p-values.*FID, IID, height"):
        aligned(reference, "FID IID height\n1 1 1.8\n", tmp_path)
