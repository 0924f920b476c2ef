import pandas as pd
import pytest

import gwaskpsi
from gwaskpsi.results.tsv import read_table
from gwaskpsi.runs import estimate
from gwaskpsi.settings import split_options
from gwaskpsi.study import load_study


def test_each_trait_gets_its_own_gene_s_row_of_a_whole_scan(small, tmp_path):
    sheet = pd.read_csv(small["pheno"], sep="\t")
    sheet = sheet.assign(G00016=sheet["trait1"], SIM3=sheet["trait2"], far=sheet["trait2"])
    genes = pd.read_csv(small["genes"], sep="\t")
    genes = pd.concat([genes, genes[:1].assign(gene="far", name="far", start=10**7, end=10**7)])
    options = small | {"pheno": sheet, "genes": genes, "trait": "all", "cis": True}
    table = gwaskpsi.scan(**options, out=tmp_path).cis
    assert table[["trait", "gene", "status"]].to_numpy().tolist() == [
        ["G00016", "G00016", "ok"],
        ["SIM3", "G00003", "ok"],
        ["far", "far", "no SNPs"],
    ]
    for row, trait in zip(table[:2].itertuples(), ("trait1", "trait2"), strict=True):
        whole = gwaskpsi.scan(**small | {"trait": trait})[trait]
        gene, snp = whole.genes.set_index("gene").loc[row.gene], whole.snps.set_index("snp").loc[row.lead_snp]
        assert (row.p, row.p_acat, row.beta) == pytest.approx((gene["p"], gene["p_acat"], snp["beta"]))
        assert row.p_bonferroni == pytest.approx(min(2 * row.p, 1))
    pd.testing.assert_frame_equal(read_table(tmp_path / "cis.tsv"), table, rtol=1e-5, atol=0)
    with pytest.raises(gwaskpsi.InputError, match="another cis.tsv"):
        gwaskpsi.scan(**options, maf=0.2, out=tmp_path)
    with pytest.raises(gwaskpsi.InputError, match="not named after exactly one gene"):
        gwaskpsi.scan(**small, cis=True)


def test_a_long_scan_says_what_the_screen_would_save(small, monkeypatch, capfd):
    options = small | {"methods": None, "gene_list": ["G00016"], "progress": True}
    gwaskpsi.scan(**options)
    assert "--screen" not in capfd.readouterr().err
    monkeypatch.setattr(estimate, "EVERY_TEST", (1200, 0, 0))
    gwaskpsi.scan(**options)
    assert "about 20 minutes. With --screen" in capfd.readouterr().err


def test_the_default_workers_fit_in_the_memory_that_slurm_allots(small, monkeypatch):
    study = load_study(*split_options(small))
    need = estimate.worker_bytes(study)
    for megabytes, expected in [(100, 1), (3.9 * need / 2**20, 3)]:
        monkeypatch.setenv("SLURM_MEM_PER_NODE", str(int(megabytes)))
        assert estimate.jobs_that_fit(study, 8) == expected
