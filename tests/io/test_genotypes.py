"""PLINK filesets, VCF and pysnptools readers, against the arrays that they were written from."""

import bz2
import gzip
import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gwaskpsi.errors import InputError
from gwaskpsi.io import calls
from gwaskpsi.io.genotypes import open_genotypes
from gwaskpsi.io.snp_filter import filter_snps
from gwaskpsi.settings import Settings

from .panels import Folder, Panel, make_panel, read_all, tsv, values_by_id, write

PANEL = make_panel()


def assert_is_panel(genotypes, panel=PANEL):
    assert genotypes.samples["iid"].tolist() == panel.ids
    assert genotypes.snps["pos"].tolist() == [row[3] for row in panel.bim]
    assert genotypes.snps["effect_allele"].tolist() == [max(row[4:]) for row in panel.bim]
    assert_array_equal(read_all(genotypes), panel.dosages())


def edit(path, change):
    path.write_bytes(change(path.read_text()).encode())


@pytest.fixture
def prefix(tmp_path):
    return PANEL.write_bed(tmp_path / "panel")


@pytest.fixture(params=["bfile", "vcf"])
def genotypes(request, prefix):
    if request.param == "bfile":
        return open_genotypes(bfile=prefix)
    return open_genotypes(vcf=write(prefix.with_suffix(".vcf"), PANEL.vcf_text()))


def test_any_slice_is_read_as_float32_in_fortran_order(genotypes):
    assert_is_panel(genotypes)
    snps, samples = np.array([70, 3, 4, 41]), np.array([29, 0, 7])
    block = genotypes.read(snps, samples)
    assert block.dtype == np.float32 and block.flags.f_contiguous
    assert_array_equal(block, PANEL.dosages()[np.ix_(samples, snps)])
    assert genotypes.read(snps[:0], samples).shape == (3, 0)


def test_a_subset_travels_small_and_to_another_directory(tmp_path, monkeypatch):
    panel = make_panel(per_chromosome=2000)
    monkeypatch.chdir(tmp_path)
    panel.write_bed(tmp_path / "large")
    parcel = pickle.dumps(open_genotypes(bfile="large").subset(np.array([5, 3000, 3001])))
    monkeypatch.chdir("/")
    assert len(parcel) < 2000
    assert_array_equal(
        pickle.loads(parcel).read(np.array([2, 0]), np.arange(30)), panel.dosages()[:, [3001, 5]]
    )


@pytest.mark.parametrize("suffix", [".bim", ".fam"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\t", " "),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("\t", "   ").replace("\n", " \n"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.rstrip("\n"),
        lambda text: text + "\n",
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" 0 -9", " NA -9"),
        lambda text: text.replace("\n", " 7 x\n"),
    ],
    ids=["spaces", "tabs", "aligned", "crlf", "no newline", "blank line", "bom", "sex NA", "extra columns"],
)
def test_forms_of_bim_and_fam(prefix, suffix, change):
    edit(prefix.with_suffix(suffix), change)
    assert_is_panel(open_genotypes(bfile=prefix))


def test_ids_stay_text(tmp_path):
    ids = ["007", "7", "10E1", "NA", "a#b", "#c", '"q', "Bå1-2", *PANEL.ids[8:]]
    bim = [
        (row[0], name, *row[2:]) for row, name in zip(PANEL.bim, ["rs#1", "NA", "1e3", '"x'], strict=False)
    ]
    panel = replace(PANEL.with_ids(ids), bim=bim + PANEL.bim[4:])
    genotypes = open_genotypes(bfile=panel.write_bed(tmp_path / "p"))
    assert_is_panel(genotypes, panel)
    assert genotypes.snps["snp"][:4].tolist() == ["rs#1", "NA", "1e3", '"x']


def test_positions_are_exact_beside_one_in_exponent_form(tmp_path):
    bim = [
        ("1", f"s{i}", 0, pos, "T", "A") for i, pos in enumerate(["1.6e+07", 16777217, 830829763, 2**33 + 1])
    ]
    genotypes = open_genotypes(bfile=replace(PANEL.take(snps=range(4)), bim=bim).write_bed(tmp_path / "p"))
    assert genotypes.snps["pos"].tolist() == [16000000, 16777217, 830829763, 2**33 + 1]


def test_unplaced_snps_are_counted_and_skipped(tmp_path):
    lost = [("0", "a", 0, 5, "A", "C"), ("1", "b", 0, 0, "A", "C"), ("2", "c", 0, -4, "A", "C")]
    panel = replace(PANEL, bim=lost + PANEL.bim, calls=np.hstack([PANEL.calls[:, :3], PANEL.calls]))
    study = Folder(tmp_path, panel).load()
    assert_is_panel(study.genotypes)
    assert study.counts["genotypes"]["snps_unplaced"] == 3
    assert "skipped 3 SNPs" in study.notes[0]


def test_order_and_allele_coding_of_the_file_leave_no_trace(tmp_path):
    rng = np.random.default_rng(1)
    tied = replace(PANEL, bim=[(*row[:3], 1 + row[3] // 2000, *row[4:]) for row in PANEL.bim])
    swap = rng.random(80) < 0.5
    bim = [(*row[:4], *(row[:3:-1] if flip else row[4:])) for row, flip in zip(tied.bim, swap, strict=True)]
    other = replace(tied, bim=bim, calls=np.where(swap, 2 - tied.calls, tied.calls)).take(
        snps=rng.permutation(80)
    )
    first, second = (
        open_genotypes(bfile=p.write_bed(tmp_path / name)) for p, name in ((tied, "a"), (other, "b"))
    )
    assert first.snps.equals(second.snps)
    assert_array_equal(read_all(first), read_all(second))


def test_snps_without_a_unique_id_are_named_by_place(tmp_path):
    rows = [
        (".", 10, "T"),
        ("dup", 20, "T"),
        ("dup", 30, "T"),
        ("ok", 40, "T"),
        (".", 50, "C"),
        (".", 50, "T"),
    ]
    bim = [("1", name, 0, pos, allele, "A") for name, pos, allele in rows]
    genotypes = open_genotypes(bfile=replace(PANEL.take(snps=range(6)), bim=bim).write_bed(tmp_path / "p"))
    assert genotypes.snps["snp"].tolist() == ["1:10", "1:20", "1:30", "ok", "1:50:A:C", "1:50:A:T"]
    found = genotypes.locate(["dup", "chr1:40", ".", "1:50:A:T", "nowhere:1"])
    assert found.to_numpy().tolist() == [[0, 1], [0, 2], [1, 3], [3, 5]]


@pytest.mark.parametrize("suffix", [".bed", ".bim", ".fam"])
def test_a_file_name_serves_as_the_prefix(prefix, suffix):
    assert_is_panel(open_genotypes(bfile=f"{prefix}{suffix}"))


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".bed", lambda data: data[:-5], r"panel.bed has 638 bytes.* need 643.* truncated"),
        (".bed", lambda data: b"1\t0\t100\n", "not a SNP-major PLINK"),
        (".bed", gzip.compress, "Unzip"),
        (".bim", lambda data: data.split(b"\n", 1)[1], "79 SNPs in panel.bim"),
        (".bim", lambda data: data.replace(b"\t1000\t", b"\tx\t", 1), "panel.bim, line 2: position 'x'"),
        (".bim", lambda data: data[:-5], "panel.bim, line 80: a column is missing"),
        (".bim", lambda data: b"", "panel.bim is empty"),
        (".fam", lambda data: data.split(b"\n", 4)[4], "26 samples in panel.fam"),
        (".fam", lambda data: data.split(b"\n", 1)[1], "more samples than the 29 of panel.fam"),
        (".fam", lambda data: data.replace(b"F001 S001", b"F000 S000"), "same sample twice: F000 S000"),
        (".fam", lambda data: data.replace(b"S001", b"S 001"), "panel.fam, line 2: 7 columns"),
    ],
)
def test_a_damaged_fileset_is_refused(prefix, suffix, change, message):
    write(prefix.with_suffix(suffix), change(prefix.with_suffix(suffix).read_bytes()))
    with pytest.raises(InputError, match=message):
        open_genotypes(bfile=prefix)


def test_absent_and_zipped_files_are_named(prefix):
    prefix.with_suffix(".bed").rename(f"{prefix}.bed.gz")
    for given in (prefix, f"{prefix}.bed.gz"):
        with pytest.raises(InputError, match="gunzip .*panel.bed.gz"):
            open_genotypes(bfile=given)
    with pytest.raises(InputError, match="other.bed does not exist"):
        open_genotypes(bfile=prefix.with_name("other"))
    with pytest.raises(InputError, match="exactly one of"):
        open_genotypes(bfile=prefix, vcf=prefix)


def test_a_fileset_per_chromosome_with_samples_in_any_order(tmp_path):
    parts = [
        PANEL.take(snps=range(40)).write_bed(tmp_path / "chr1"),
        PANEL.take(np.arange(30)[::-1], range(40, 80)).write_bed(tmp_path / "chr2"),
    ]
    for source in (parts, f"{tmp_path}/chr{{chr}}", f"{tmp_path}/chr*.bed"):
        genotypes = open_genotypes(bfile=source)
        assert_is_panel(genotypes)
    assert_array_equal(
        genotypes.subset(np.array([50, 2])).read([0, 1], [3, 4]), PANEL.dosages()[3:5, [50, 2]]
    )

    PANEL.write_bed(tmp_path / "chrAll")
    with pytest.raises(InputError, match="both hold the SNP at 1:500"):
        open_genotypes(bfile=f"{tmp_path}/chr*")
    PANEL.take(range(28), range(40, 80)).write_bed(parts[1])
    with pytest.raises(InputError, match="differ in 2 samples: F028 S028"):
        open_genotypes(bfile=parts)
    with pytest.raises(InputError, match="No file matches"):
        open_genotypes(bfile=f"{tmp_path}/none{{chr}}")


def test_pysnptools_readers(folder):
    from pysnptools.snpreader import Bed, SnpData

    panel = folder.panel
    places = [(int(row[0]), 0, row[3]) for row in panel.bim]
    data = SnpData(iid=panel.fam, sid=[row[1] for row in panel.bim], pos=places, val=panel.calls)
    for reader in (data, Bed(str(folder.sources["bfile"]), count_A1=True)):
        study = folder.load(bfile=reader)
        assert_array_equal(read_all(study.genotypes), panel.calls)
        assert values_by_id(study) == values_by_id(folder.load())
    assert folder.load(bfile=data).checksums["bfile"] != folder.load(bfile=data[:, 1:]).checksums["bfile"]
    with pytest.raises(InputError, match="do not standardise"):
        folder.load(bfile=data.read().standardize())


def test_vcf_calls_of_every_kind(tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "_CHUNK_CALLS", 10)
    head = PANEL.take(range(5), range(1)).vcf_text().rsplit("\n", 2)[0]
    rows = [
        "1 10 a A T . . . GT 0|1 1|0 1|1 0|0 .|.",
        "1 20 b A T . . . GT 0 1 . 1 0",
        "1 30 c A T . . . GT:DP 0/.:3 ./1:3 1/1:3 . 1",
        "1 40 d A C,T . . . GT 0/1 0/2 1/2 2/2 0/0",
        "1 50 e AT A . . . GT 0/0 0/1 1/1 1/1 1/1",
    ]
    path = write(tmp_path / "x.vcf.gz", gzip.compress(f"{head}\n{tsv(map(str.split, rows))}".encode()))
    genotypes, nan = open_genotypes(vcf=path), np.nan
    expected = [[1, 1, 2, 0, nan], [0, 2, nan, 2, 0], [nan, nan, 2, nan, 2]]
    expected += [[1, 0, 1, 0, 0], [0, 1, 1, 2, 0], [2, 1, 0, 0, 0]]
    assert_array_equal(read_all(genotypes).T, expected)
    assert genotypes.counts["multiallelic"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-30], "line 85: the file is truncated"),
        (lambda text: text[:-3], "line 85: the file is truncated"),
        (lambda text: text[:-29], "line 85: 32 columns where 39 were expected"),
        (lambda text: text.replace("\tGT\t", "\tGT\t0/0\t", 1), "line 6: 40 columns"),
        (lambda text: text.replace("0/1", "A/G", 1), r"line 6 \(1:500\), sample S0..: its GT 'A/G'"),
        (lambda text: text.replace("0/1", "0/2", 1), "'0/2' names an allele that ALT does not list"),
        (lambda text: text.replace("0/1", "-1/0", 1), "its GT '-1/0'"),
        (lambda text: text.replace("\t1000\t", "\t10x0\t", 1), "line 7: position '10x0'"),
        (lambda text: text.replace("\tGT\t", "\tDS\t"), "its DS '1/1' is not a number"),
        (lambda text: text.replace("\tGT\t", "\tPL\t"), "FORMAT 'PL' has none of GT, DS and GP"),
        (lambda text: text.replace("\t.\t.\tGT", "\tq10\t.\tGT"), r"fail FILTER \(q10 80\).* None is left"),
        (lambda text: text.replace("\t", " "), "separated by tabs"),
        (lambda text: text.split("\n1\t")[0], "no records"),
        (lambda text: text.replace("#CHROM", "CHROM"), "no #CHROM line"),
        (lambda text: bz2.compress(text.encode()), "bunzip2"),
        (lambda text: text.replace("S001", "S000"), "names a sample twice: S000"),
        (lambda text: tsv(line.split("\t")[:8] for line in text.splitlines()), "no samples"),
        (lambda text: "a,b\n", "is not VCF"),
    ],
)
def test_a_vcf_that_cannot_be_used(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        open_genotypes(vcf=write(tmp_path / "x.vcf", change(PANEL.vcf_text())))


@pytest.mark.parametrize(("option", "module"), [("vcf", "cyvcf2"), ("pgen", "pgenlib"), ("bgen", "bgen")])
def test_a_missing_extra_says_how_to_install_it(tmp_path, monkeypatch, option, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"gwaskpsi\[{option}\].*pip install {module}"):
        open_genotypes(genotypes=write(tmp_path / f"x.{option}", b"BCF" * (option == "vcf")))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("./.", "NA"),
        lambda text: text.replace("./.", "NA/NA"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\t\n") + "\n",
        lambda text: text.rstrip("\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\t1000\t", "\t1e+03\t"),
        lambda text: text.replace("\t.\t.\t.\tGT", ",<NON_REF>\t.\tPASS\t.\tGT"),
        lambda text: text.replace("\t.\t.\t.\tGT", ",*,<*>\t.\tPASS;GENOTYPED\t.\tGT"),
        lambda text: text.replace("\tGT\t", "\tGT:AD:DS\t").replace("0/1", "0/1:3,4:NA"),
        lambda text: text.replace("\t0/1", "\t|0|1"),
    ],
)
def test_forms_of_vcf(tmp_path, change):
    assert_is_panel(open_genotypes(vcf=write(tmp_path / "x.vcf", change(PANEL.vcf_text()))))


def test_vcf_positions_of_any_size(tmp_path):
    bim = [("1", f"s{i}", 0, pos, "T", "A") for i, pos in enumerate([2**31 + 5, "NA", -1, 2**33 + 1])]
    path = write(tmp_path / "x.vcf", replace(PANEL.take(snps=range(4)), bim=bim).vcf_text())
    assert open_genotypes(vcf=path).snps["pos"].tolist() == [2**31 + 5, 2**33 + 1]


def test_a_bim_without_the_genetic_distance(prefix):
    rows = [(*row[:2], *row[3:]) for row in PANEL.bim]
    write(prefix.with_suffix(".bim"), tsv(rows))
    assert_is_panel(open_genotypes(bfile=prefix))
    write(prefix.with_suffix(".bim"), tsv(rows[:1] + PANEL.bim[1:]))
    with pytest.raises(InputError, match="do not all have the columns"):
        open_genotypes(bfile=prefix)


def test_snps_answer_to_the_parts_of_their_ids_and_to_their_alleles(tmp_path):
    bim = [("1", "rs1;rs2", 0, 10, "T", "A"), ("1", "b", 0, 20, "C", "A"), ("1", "c", 0, 20, "G", "A")]
    genotypes = open_genotypes(bfile=replace(PANEL.take(snps=range(3)), bim=bim).write_bed(tmp_path / "p"))
    found = genotypes.locate(["rs2", "rs1", "rs1;rs2", "chr1:20:G:A", "1:20_A/C", "1:20:A:T", "1:20"])
    assert found.to_numpy().tolist() == [[0, 0], [1, 0], [2, 0], [3, 2], [4, 1], [6, 1], [6, 2]]


def filtered(tmp_path, columns, samples=None, **options):
    n, m = columns.shape
    bim = [("1", f"s{i}", 0, i + 1, "T", "A") for i in range(m)]
    prefix = Panel([(i, i) for i in range(n)], bim, columns, np.zeros(n)).write_bed(tmp_path / "p")
    samples = np.arange(n) if samples is None else samples
    return filter_snps(
        open_genotypes(bfile=prefix).reader, np.arange(m), samples, Settings.from_options(**options)
    )


@pytest.mark.parametrize(
    ("options", "fewest"), [({}, 5), ({"maf": 0.1}, 10), ({"maf": 0.07}, 7), ({"preset": "paper"}, 11)]
)
def test_the_frequency_threshold_is_exact_for_either_allele(tmp_path, options, fewest):
    columns = (np.arange(50)[:, None] < np.arange(15)).astype(float)  # 0 to 14 copies in 100
    for coded in (columns, 2 - columns):
        assert filtered(tmp_path, coded, **options).kept.tolist() == [count >= fewest for count in range(15)]


def test_filters_see_only_the_samples_of_the_trait(tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "_CHUNK_CALLS", 25)
    columns = np.tile([0.0, 1, 2, 1], (5, 5)).T
    columns[:10, 0], columns[:10, 1], columns[:2, 2], columns[0, 3] = 2, 1, np.nan, np.nan
    result = filtered(tmp_path, columns, np.arange(10))
    assert result.kept.tolist() == [False, False, False, True, True]
    assert result.dropped == {"missing": 1, "monomorphic": 2, "rare": 0}
    assert result.frequency == pytest.approx(np.nanmean(columns[:10], axis=0) / 2)
    assert filtered(tmp_path, columns).kept.all()
    assert filtered(tmp_path, columns, np.arange(10), max_missing=0.2).kept[2]
