"""Dosages, FILTER and predicted consequences, against values worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gwaskpsi.errors import InputError
from gwaskpsi.io.effects import of_genes
from gwaskpsi.io.genotypes import open_genotypes
from gwaskpsi.io.snp_filter import filter_dosages
from gwaskpsi.settings import Settings

from .panels import read_all, tsv, write

nan = np.nan


def vcf(path, records, header=""):
    rows = [record.split() for record in records]
    names = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *"abcdefghijklmnop"]
    return write(path / "x.vcf", f"##fileformat=VCFv4.2\n{header}" + tsv([names[: len(rows[0])], *rows]))


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("T . . . GT:DS 0/0:0.25 ./.:1.1 1/1:. 1:0.9", [[0.25, 1.1, 2, 1.8]]),
        ("T . . . GT:GQ:GP 0/0:9:0.7,0.2,0.1 ./.:9:0,0,0 0/1 0:9:0.8,0.2", [[0.4, nan, 1, 0.4]]),
        ("T . . . GP 0,10,1000 30,30,0 . .,.,.", [[1 / 11, 2.001 / 1.002, nan, nan]]),
        ("T . . . GP:DS 0,0.5,0.5,0,0:1.5 0,0,0,0,1:4 . .", [[0.75, 2, nan, nan]]),
        ("C,T . . . DS 0.5,1.25 0,2 . 1,0", [[0.5, 0, nan, 1], [1.25, 2, nan, 0]]),
        ("C,T . . . GP 0,0,.5,.5,0,0 0,0,0,0,1,0 0,1,0,0,0,0 .", [[1, 1, 1, nan], [0.5, 1, 0, nan]]),
        ("*,T . . . GT 0/1 1/2 2/2 0/0", [[0, 1, 2, 0]]),
    ],
)
def test_vcf_dosages(tmp_path, record, expected):
    genotypes = open_genotypes(vcf=vcf(tmp_path, [f"1 5 s A {record}"]))
    assert_allclose(read_all(genotypes).T, expected, atol=2e-5)


def test_dosages_of_the_reference_allele_are_refused(tmp_path):
    with pytest.raises(InputError, match="DS contradicts GT"):
        open_genotypes(vcf=vcf(tmp_path, ["1 5 s A T . . . GT:DS " + "0/0:2 1/1:0 " * 8]))


def test_records_that_fail_filter_are_counted(tmp_path):
    verdicts = ["PASS", "LowQual", ".", "q10;s50"]
    path = vcf(tmp_path, [f"1 {i + 1} s{i} A T . {word} . GT 0/1 1/1" for i, word in enumerate(verdicts)])
    genotypes = open_genotypes(vcf=path)
    assert genotypes.snps["snp"].tolist() == ["s0", "s2"] and genotypes.counts["failed_filter"] == 2


def test_bgen_of_any_ploidy_phase_and_number_of_alleles(tmp_path):
    bgen = pytest.importorskip("bgen")
    variants = [
        ("AT", [[0.2, 0.8, nan, nan, nan], [0, 0, 0, 1, 0]], {"ploidy": np.array([1, 4], np.uint8)}),
        ("AT", [[0.5, 0.5, 0, 1], [nan] * 4], {"phased": True}),
        ("ACT", [[0, 0, 0.5, 0.5, 0, 0], [0, 0, 0, 0, 1, 0]], {}),
    ]
    with bgen.BgenWriter(tmp_path / "x.bgen", 2, samples=["a", "b"]) as file:
        for pos, (alleles, probabilities, options) in enumerate(variants, 1):
            file.add_variant(
                "", f"s{pos}", "1", pos, list(alleles), np.array(probabilities), bit_depth=16, **options
            )
    genotypes = open_genotypes(genotypes=tmp_path / "x.bgen")
    assert_allclose(read_all(genotypes).T, [[1.6, 1.5], [1.5, nan], [1, 1], [0.5, 1]], atol=1e-4)
    assert genotypes.ploidy == 4 and genotypes.samples["iid"].tolist() == ["a", "b"]


@pytest.mark.parametrize("ploidy", [2, 4, 6])
def test_the_filter_counts_alleles_of_any_ploidy_and_ignores_rounding(ploidy):
    copies = np.arange(100)[:, None] < np.arange(40)  # column i has i copies
    dosages = np.column_stack([copies * 2 / ploidy, np.ones(100)]).astype(np.float32)
    noise = np.random.default_rng(0).uniform(-1e-4, 1e-4, dosages.shape)
    for values in (dosages, 2 - dosages, np.clip(dosages + noise, 0, 2)):
        result = filter_dosages(values, Settings(ploidy=ploidy))
        assert result.kept.tolist() == [count >= 5 * ploidy for count in range(40)] + [False]
        assert result.dropped == {"missing": 0, "monomorphic": 2, "rare": 5 * ploidy - 1}


CSQ = '##INFO=<ID=CSQ,Number=.,Type=String,Description="VEP. Format: Allele|Gene|Consequence">\n'
INFO = {
    "ANN": [
        "ANN=C|stop_gained|HIGH|ALPHA|G1|,C|intron_variant|MODIFIER|ALPHA|G1|,T|missense_variant|M|ALPHA|G1|,"
        "T|upstream_gene_variant|MODIFIER|BETA|G2|",
        "DP=3;ANN=A|frameshift_variant|HIGH|BETA|G2|;LOF=(x)",
    ],
    "CSQ": [
        "CSQ=C|G1|stop_gained,C|G1|intron_variant,T|G1|missense_variant,T|G2|upstream_gene_variant",
        "CSQ=-|G2|frameshift_variant",
    ],
    "EFF": [
        "EFF=STOP_GAINED(HIGH||||5|G1|||t|1|1),NON_SYNONYMOUS_CODING(MODERATE||||5|G1|||t|1|2),"
        "UPSTREAM(MODIFIER|||||G2|||t||T)",
        "EFF=FRAME_SHIFT(HIGH||||5|G2|||t|1|A)",
    ],
}
EXPECTED = [[0, "G1", "lof"], [1, "G1", "missense"], [1, "G2", "other"], [2, "G2", "lof"]]


def annotated(path, first=".", second="."):
    return vcf(path, [f"1 10 a A C,T . . {first} GT 0/1 2/2", f"1 50 b AT A . . {second} GT 0/1 0/0"], CSQ)


@pytest.mark.parametrize("field", INFO)
def test_consequences_go_to_their_allele_and_gene(tmp_path, field):
    path = annotated(tmp_path, *INFO[field])
    effects = open_genotypes(vcf=path).effects
    assert effects.iloc[:, :3].to_numpy().tolist() == EXPECTED
    assert field == "EFF" or effects["terms"][0] == "intron_variant&stop_gained"
    sites = write(tmp_path / "sites.vcf", tsv(line.split("\t")[:8] for line in path.read_text().splitlines()))
    assert open_genotypes(vcf=annotated(tmp_path)).effects is None
    assert open_genotypes(vcf=path, effects=sites).effects.equals(effects)


@pytest.mark.parametrize(
    "text",
    [
        "1:10:A:C G1 LoF\n1:10:A:T G1 missense\n1:10:T:A G2 synonymous\nb G2 LoF\n",
        "CHROM,POS,ALT,gene,effect\nchr1,10,C,G1,stop_gained\nchr1,10,T,G1,missense_variant\n"
        "chr1,10,T,G2,intron_variant\nchr1,50,A,G2,frameshift_variant\nchr1,99,A,G2,stop_gained\n",
        "## VEP\n#Uploaded_variation\tLocation\tAllele\tGene\tConsequence\na\t1:10\tC\tG1\tstop_gained,x\n"
        "a\t1:10\tT\tG1\tmissense_variant\n.\t1:10\tT\tG2\tintron_variant\nb\t1:51\t-\tG2\tframeshift_variant\n",
    ],
)
def test_tables_of_consequences(tmp_path, text):
    genotypes = open_genotypes(vcf=annotated(tmp_path), effects=write(tmp_path / "effects", text))
    assert genotypes.effects.iloc[:, :3].to_numpy().tolist() == EXPECTED
    with pytest.raises(InputError, match="no variant is among the genotypes"):
        open_genotypes(vcf=annotated(tmp_path), effects=write(tmp_path / "effects", "rs9 G1 LoF\n"))


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        (["gene:G2.1", "alpha"], [[0, 1], [1, 1], [2, 0]]),  # the names count, not the places
        (["unknown", "G2"], [[2, 1]]),
        (["", "G1"], [[0, 0], [1, 0], [2, 0]]),
        (["other1", "other2"], [[0, 0], [1, 0], [2, 1]]),
    ],
)
def test_consequences_find_their_genes_by_name_or_else_by_place(tmp_path, named, expected):
    genes = pd.DataFrame(
        [("G1", "ALPHA", "1", 1, 10), ("G2", "", "1", 50, 60)],
        columns=["gene", "name", "chrom", "start", "end"],
    )
    effects = pd.DataFrame({"snp": ["a", "b"], "gene": named, "consequence": "stop_gained"})
    table = of_genes(open_genotypes(vcf=annotated(tmp_path), effects=effects), genes)
    assert table[["snp", "gene"]].to_numpy().tolist() == expected
