from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed

import gwaskpsi
from gwaskpsi.simulation import Design, simulate, simulate_dosages


def read(panel):
    bed = open_bed(f"{panel.bfile}.bed")
    return pd.DataFrame(bed.read(), columns=bed.sid), pd.read_csv(panel.pheno, sep="\t")


def test_ld_decays_with_distance():
    dosages = simulate_dosages(500, 1000)
    r2 = np.corrcoef(dosages[:, dosages.std(axis=0) > 0].T) ** 2
    near, middling, far = (np.diagonal(r2, lag).mean() for lag in (1, 15, 200))
    assert near > 0.15 > middling > 0.01 > far


@pytest.mark.parametrize("fst", [0.0, 0.05, 0.2])
def test_populations_have_the_fst_asked_for(tmp_path, fst):
    dosages, _ = read(simulate(tmp_path / "p", Design(samples=1000, populations=2, fst=fst)))
    a, b = dosages[::2].mean() / 2, dosages[1::2].mean() / 2
    hudson = ((a - b) ** 2 - (a * (1 - a) + b * (1 - b)) / 999).sum() / (a * (1 - b) + b * (1 - a)).sum()
    assert hudson == pytest.approx(fst, rel=0.25, abs=0.002)


def test_inbred_lines_missing_calls_and_cases(tmp_path):
    dosages, traits = read(simulate(tmp_path / "p", Design(inbred=True, missing=0.1, cases=0.2, traits=2)))
    assert not (dosages == 1).any(axis=None)
    assert dosages.isna().mean(axis=None) == pytest.approx(0.1, abs=0.002)
    assert traits[["trait1", "trait2"]].mean().tolist() == [0.2, 0.2]


def test_a_planted_gene_explains_its_share(tmp_path):
    panel = simulate(tmp_path / "p", Design(samples=5000, snps=600, genes=30))
    dosages, traits = read(panel)
    for snps in panel.planted["snps"]:
        design = dosages[snps.split(",")].assign(intercept=1.0)
        fitted = design @ np.linalg.lstsq(design, traits["trait"])[0]
        assert fitted.var() / traits["trait"].var() == pytest.approx(0.12, abs=0.03)


def test_an_interacting_gene_explains_its_share_through_no_single_snp(tmp_path):
    panel = simulate(tmp_path / "p", Design(samples=5000, snps=600, genes=30, planted=1, interacting=1))
    dosages, traits = read(panel)
    pair = dosages[panel.planted["snps"].item().split(",")]
    cells = traits["trait"].groupby([pair[snp] for snp in pair]).transform("mean")
    assert cells.var() / traits["trait"].var() == pytest.approx(0.12, abs=0.03)
    assert (pair.corrwith(traits["trait"]) ** 2).max() < 0.03


def test_the_example_is_what_its_readme_says(tmp_path):
    simulate(tmp_path / "example", Design(snps=4800, genes=200, spacing=1500))
    for file in tmp_path.iterdir():
        assert file.read_bytes() == (Path(__file__).parents[2] / "data" / file.name).read_bytes(), file.name


def test_the_same_seed_gives_the_same_files(tmp_path):
    for name in "ab":
        simulate(tmp_path / name / "p.v1", Design(samples=21, snps=35, genes=50, chromosomes=7))
    assert len(files := list((tmp_path / "a").iterdir())) == 7
    assert all(file.read_bytes() == (tmp_path / "b" / file.name).read_bytes() for file in files)


@pytest.mark.parametrize(
    "options", [{"samples": 0}, {"planted": 9}, {"cases": 1}, {"missing": 2}, {"snps": 2}]
)
def test_an_impossible_design_is_refused(options):
    with pytest.raises(gwaskpsi.InputError, match=f"--{next(iter(options))}"):
        Design(**options)


def test_the_example_holds_its_planted_genes():
    prefix = Path(__file__).parents[2] / "data" / "example"
    tables = {name: f"{prefix}.{name}.tsv" for name in ("genes", "pheno", "covar")}
    genes = gwaskpsi.scan(bfile=prefix, **tables, methods="acat")["trait"].genes
    assert sorted(pd.read_csv(f"{prefix}.planted.tsv", sep="\t").merge(genes, on="gene")["locus"]) == [
        1,
        2,
        3,
    ]
