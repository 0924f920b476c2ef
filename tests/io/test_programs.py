"""One panel as the real plink1.9, plink2 and bcftools write it. Skipped where they are not installed."""

import pickle
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gwaskpsi
from gwaskpsi.errors import InputError
from gwaskpsi.io.genotypes import open_genotypes

from .panels import Folder, make_panel, read_all, values_by_id, write

pytest.importorskip("cyvcf2")
pytest.importorskip("pgenlib")
pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("plink1.9", "plink2", "bcftools"))),
    reason="needs plink1.9, plink2 and bcftools",
)

SMALL = "--memory 640 --threads 1"
COMMANDS = [
    f"plink1.9 {SMALL} --bfile panel --make-bed --out one",  # it puts the minor allele first
    f"plink1.9 {SMALL} --bfile panel --recode vcf --out one",  # it joins FID and IID
    f"plink1.9 {SMALL} --bfile panel --make-rel --out one",
    f"plink1.9 {SMALL} --bfile panel --make-grm-bin --out one",
    f"plink2 {SMALL} --bfile panel --make-pgen --out two",
    f"plink2 {SMALL} --pfile two --make-bed --out two",
    f"plink2 {SMALL} --pfile two --export vcf bgz id-paste=iid --out two",
    f"plink2 {SMALL} --pfile two --make-rel square --out two",
    "bcftools view two.vcf.gz -Oz -o indexed.vcf.gz",
    "bcftools index indexed.vcf.gz",
    "bcftools view two.vcf.gz -Ob -o three.bcf",
    "bcftools view indexed.vcf.gz -r 1 -Oz -o part1.vcf.gz",
    "bcftools view indexed.vcf.gz -r 2 -Oz -o part2.vcf.gz",
    "bcftools index -t part1.vcf.gz",
    f"plink2 {SMALL} --bcf three.bcf --make-pgen --out back",  # no FID, and a VCF header in the .pvar
]
SOURCES = [
    ("bfile", "one"),
    ("bfile", "two"),
    ("pgen", "two"),
    ("pgen", "back.pgen"),
    ("vcf", "one.vcf"),
    ("vcf", "two.vcf.gz"),
    ("vcf", "indexed.vcf.gz"),
    ("vcf", "three.bcf"),
    ("vcf", "part{chr}.vcf.gz"),
]


def run(command, where):
    subprocess.run(command.split(), cwd=where, check=True, capture_output=True)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("programs"), make_panel(n=61))
    for command in COMMANDS:
        run(command, folder.path)
    return folder


def scan(folder, **source):
    sources = {name: path for name, path in folder.sources.items() if name != "bfile"}
    return gwaskpsi.scan(**sources, **source, window=2000, precision=0.5)["height"]


@pytest.fixture(scope="module")
def reference(written):
    return scan(written, bfile=written.sources["bfile"])


@pytest.mark.parametrize(("option", "name"), SOURCES)
def test_every_format_gives_the_same_calls_and_tables(written, reference, option, name):
    study, clean = written.load(**{option: written.path / name}), written.load()
    assert study.genotypes.snps.to_numpy().tolist() == clean.genotypes.snps.to_numpy().tolist()
    assert_array_equal(read_all(study.genotypes), written.panel.dosages())
    parcel = pickle.loads(pickle.dumps(study.genotypes.subset(np.array([70, 2]))))
    assert_array_equal(parcel.read([0, 1], [60, 1]), written.panel.dosages()[np.ix_([60, 1], [70, 2])])

    result = scan(written, **{option: written.path / name})
    assert (result.genes["status"] == "ok").all()
    for table in ("genes", "tests", "clusters", "snps", "loci", "concordance"):
        pd.testing.assert_frame_equal(getattr(result, table), getattr(reference, table), check_exact=True)


@pytest.mark.parametrize("name", ["one.rel", "one.grm.bin", "two.rel"])
def test_kinships_that_plink_writes(written, name):
    calls = written.panel.calls
    frequency = np.nanmean(calls, axis=0) / 2
    scaled, called = (
        np.nan_to_num((calls - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency))),
        1.0 * ~np.isnan(calls),
    )
    kinship = written.load(kinship=written.path / name).traits["height"].kinship
    assert_allclose(kinship, scaled @ scaled.T / (called @ called.T), atol=1e-5)


def test_traits_in_the_psam(written):
    run(f"plink2 {SMALL} --pfile two --pheno traits.tsv --make-pgen --out with", written.path)
    assert values_by_id(written.load(pgen=written.path / "with", pheno=None), "height") == values_by_id(
        written.load()
    )


def test_multiallelic_variants_are_split_as_bcftools_does(written, tmp_path):
    lines = written.panel.vcf_text().splitlines()
    cells = lines[9].split("\t")
    cells[4], cells[9] = f"{cells[4]},GG", "1/2"
    write(tmp_path / "m.vcf", "\n".join([*lines[:9], "\t".join(cells), *lines[10:], ""]))
    run(f"plink2 {SMALL} --vcf m.vcf --make-pgen --out m", tmp_path)
    run("bcftools norm -m- m.vcf -o split.vcf", tmp_path)
    split = open_genotypes(vcf=tmp_path / "split.vcf")
    for genotypes in (open_genotypes(vcf=tmp_path / "m.vcf"), open_genotypes(pgen=tmp_path / "m")):
        assert genotypes.counts["multiallelic"] == 1
        assert len(genotypes.snps) == 81 and genotypes.snps.equals(split.snps)
        assert_array_equal(read_all(genotypes), read_all(split))


@pytest.mark.parametrize("name", ["two.pgen", "two.pvar", "two.psam", "two.vcf.gz", "three.bcf"])
def test_files_cut_anywhere_are_refused(written, tmp_path, name):
    for path in written.path.glob("two.p*"):
        shutil.copy(path, tmp_path)
    data = (written.path / name).read_bytes()
    for length in [*range(0, len(data) - 30, len(data) // 12), len(data) - 28]:
        path = write(tmp_path / name, data[:length])
        with pytest.raises(InputError, match="two|three"):
            open_genotypes(**{"pgen" if ".p" in name else "vcf": path})


@pytest.mark.parametrize(
    ("export", "name"),
    [
        ("plink1.9 --recode", "x.ped"),
        ("plink1.9 --recode tab", "x.ped"),
        ("plink1.9 --recode compound-genotypes", "x.ped"),
        ("plink1.9 --recode A-transpose", "x.traw"),
        ("plink2 --export bgen-1.1", "x.bgen"),
        ("plink2 --export bgen-1.2", "x.bgen"),
        ("plink2 --export bgen-1.3", "x.bgen"),
    ],
)
def test_what_plink_exports(written, tmp_path, export, name):
    if name.endswith("bgen"):
        pytest.importorskip("bgen")
    run(f"{export} {SMALL} --bfile {written.path}/panel --out x", tmp_path)
    genotypes = open_genotypes(genotypes=tmp_path / name)
    assert genotypes.snps.to_numpy().tolist() == written.load().genotypes.snps.to_numpy().tolist()
    assert [iid[-4:] for iid in genotypes.samples["iid"]] == written.panel.ids
    assert_array_equal(read_all(genotypes), written.panel.dosages())


def test_dosages_are_the_same_from_vcf_pgen_and_bgen(written, tmp_path):
    pytest.importorskip("bgen")
    calls = np.round(0.8 * written.panel.calls + np.random.default_rng(0).uniform(0, 0.4, (61, 80)), 3)
    panel = replace(written.panel, calls=calls)
    text = panel.vcf_text("DS", lambda x: "." if np.isnan(x) else x)
    write(tmp_path / "d.vcf", text.replace("ID=GT,Number=1,Type=String", "ID=DS,Number=A,Type=Float"))
    run(f"plink2 {SMALL} --vcf d.vcf dosage=DS --make-pgen --export bgen-1.2 ref-first --out d", tmp_path)
    from_vcf = read_all(open_genotypes(vcf=tmp_path / "d.vcf"))
    assert_allclose(from_vcf, panel.dosages(), atol=1e-6)
    assert_array_equal(read_all(open_genotypes(pgen=tmp_path / "d")), from_vcf)
    assert_allclose(read_all(open_genotypes(genotypes=tmp_path / "d.bgen")), from_vcf, atol=1e-4)
    data = (tmp_path / "d.bgen").read_bytes()
    for length in [*range(0, len(data), len(data) // 23), len(data) - 1]:
        with pytest.raises(InputError, match="d.bgen"):
            open_genotypes(genotypes=write(tmp_path / "d.bgen", data[:length]))
