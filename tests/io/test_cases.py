"""Inputs that tools have misread. Each folder's case.txt gives a command and its right answer."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import gwaskpsi
from gwaskpsi.errors import InputError

CASES = Path(__file__).parent / "cases"
CHECKS = {}


def scan(**changes):
    """The only trait's result from the command in ./case.txt, or all of them with --trait all."""
    words = shlex.split(Path("case.txt").read_text().split("\n")[1])[2:]
    values = (True if word.startswith("--") else word for word in words[1:])
    options = {k[2:].replace("-", "_"): v for k, v in zip(words, values, strict=False) if k.startswith("--")}
    options = {k: v for k, v in options.items() if k not in ("out", "jobs", "no_report")} | changes
    results = gwaskpsi.scan(**{name: value for name, value in options.items() if value is not None})
    return results if len(results) > 1 else next(iter(results.values()))


def expect(result, gene="G1a", p=4.71e-05, n_samples=48, n_genes=6):
    best = result.genes.iloc[0]
    assert (best["gene"], result.run["n_samples"], result.genes["p"].count()) == (gene, n_samples, n_genes)
    assert best["p"] == pytest.approx(p, rel=0.01)


def n_snps(result):
    return result.genes.set_index("gene")["n_snps"].to_dict()


def refused(message, **changes):
    with pytest.raises(InputError, match=message):
        scan(**changes)


def case(check):
    CHECKS[check.__name__] = check


for name in (
    "arapheno_study_plink",
    "gff_transcripts_with_parent",
    "plink_split_some_ids",
    "saige_group_file",
    "vcf_position_past_2g",
    "vcf_position_scientific",
):
    CHECKS[name] = lambda: expect(scan())


@case
def augustus_gtf_genes_twice():
    expect(result := scan(), "g1")
    assert sorted(result.genes["gene"]) == [f"g{i}" for i in range(1, 7)]
    assert result.genes["p_bonferroni"].iloc[0] == pytest.approx(2.83e-04, rel=0.01)


@case
def bim_five_columns():
    assert scan().genes["p"].notna().all()


@case
def breedbase_vcf_na_calls():
    with TemporaryDirectory() as folder:
        (clean := Path(folder, "clean.vcf")).write_text(Path("panel.vcf").read_text().replace("NA/NA", "./."))
        assert scan().genes.equals(scan(vcf=clean).genes)


@case
def chromosome_prefix_gm():
    refused("--chr-map")
    expect(scan(chr_map=[(i, f"Gm0{i}") for i in (1, 2, 3)]))


@case
def fam_case_control_decimals():
    known = [line for line in Path("panel.fam").read_text().splitlines() if not line.endswith("0.0")]
    result = scan()
    assert (result.run["null"]["trait_type"], result.run["n_samples"]) == ("binary", len(known))


@case
def gbs_missing_called_sparse():
    notes = " ".join(scan().run["notes"])
    assert "drop 44 of 48 SNPs" in notes and "Raise --max-missing" in notes
    assert "67% hold none" in notes and "sparse" not in notes
    expect(scan(max_missing=0.3), p=2.29e-04)


@case
def gtf_copies():
    assert n_snps(scan()) == {"MIR1:1:1950": 1, "MIR1:1:28950": 1}


@case
def hapmap_genotypes():
    expect(scan())
    expect(scan(vcf=None, genotypes="g.hmp.txt"))


@case
def kinship_numbered_header():
    expect(scan(), p=2.45e-03)


@case
def kinship_of_more_samples():
    for kinship in ("all.grm.bin", "all.rel"):
        assert scan(kinship=kinship).run["n_samples"] == 21


@case
def one_file_pheno_and_covar():
    refused("--covar-name, among age")
    assert scan(covar_name="age").run["counts"]["covar"]["numeric"] == ["age"]


@case
def phytozome_ids():
    expect(scan(), "Spec.01G000100", n_genes=2)


@case
def pseudoautosomal():
    pytest.importorskip("pgenlib")
    for source in ({}, {"bfile": None, "vcf": "a.vcf"}, {"bfile": None, "pgen": "plink2"}):
        assert n_snps(scan(**source)) == {"SHOX": 3, "OTHER": 2}


@case
def q_matrix_rounded():
    expect(result := scan(), p=1.57e-04)
    assert any("follow from the others: Q3" in note for note in result.run["notes"])


@case
def sheep_x():
    assert n_snps(scan()) == {"A": 2, "XGENE": 0}


@case
def tassel_999_centred_trait():
    refused("--missing=-999")
    expect(scan(missing="-999"), p=5.97e-05, n_samples=44)


@case
def tassel_env_header():
    results = scan()
    assert list(results) == ["height_LocA", "height_LocB", "mass_LocA", "mass_LocB"]
    expect(results["height_LocA"])


@case
def trial_unbalanced_environments():
    refused("--environment env")
    refused("--environment env", average_replicates=None)
    best = scan(environment="env").genes.iloc[0]
    assert best["gene"] == "G1a" and best["p"] == pytest.approx(4.71e-05, rel=0.3)  # six lines weigh more


@case
def vcf_bad_first_call():
    assert scan().genes["p"].notna().any()


@case
def vcf_unseen_allele():
    assert n_snps(scan()) == {"G1": 2, "G2": 2, "G3": 0, "G4": 0}


@case
def wheat_split_chromosomes():
    refused("67% of the SNPs match no gene's.*shifted")
    result = scan(chr_map=[("chr1A_part1", "chr1A", 0), ("chr1A_part2", "chr1A", 471_304_005)])
    assert result.genes["gene"].iloc[0] == "G1a" and set(n_snps(result).values()) == {8}


@case
def workbook_hidden_sheet():
    assert scan().run["trait"] == "height"
    refused("formula with no stored value", pheno="formula.xlsx")


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_each_case_gives_its_right_answer(name, monkeypatch):
    monkeypatch.chdir(CASES / name)
    CHECKS[name]()
