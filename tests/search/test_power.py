"""Small seeded runs of the scripts behind docs/power.md, on a simulated outbred panel."""

import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from gwaskpsi.simulation import Design, simulate

SCRIPTS = Path(__file__).parents[2] / "scripts" / "validation"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    design = Design(samples=200, snps=900, genes=60, spacing=2000, planted=0)
    panel = simulate(tmp_path_factory.mktemp("power") / "panel", design)

    def run(script, *options):
        command = [sys.executable, SCRIPTS / script, "--bfile", panel.bfile, "--genes", panel.genes, *options]
        return pd.read_csv(io.StringIO(subprocess.check_output(command, text=True)), sep="\t", index_col=0)

    return run


def test_the_gene_scan_finds_what_a_snp_scan_misses_and_keeps_up_on_one_snp(run):
    thresholds = ["--threshold=1e-5", "--snp-threshold=5e-7", "--variance=0.25", "--traits=15"]
    table = run("power.py", *thresholds, "--architectures", "one_snp", "product", "exclusive_or")
    assert table.at["one_snp", "gene_scan"] >= 0.85 * table.at["one_snp", "snp_scan"] > 0.6
    assert (table["gene_scan"] - table["snp_scan"])[["product", "exclusive_or"]].min() > 0.25


def test_null_traits_rarely_have_a_significant_gene(run):
    scans = run(
        "error_rate.py", "--traits=20", "--heritability=0"
    )  # in so small a genome, polygenes are signals
    assert len(scans) == 20 and (scans["p_genome"] < 0.05).sum() <= 4
    assert 0.25 < scans["p_genome"].median() < 0.9
