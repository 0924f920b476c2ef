"""Real scans of small simulated panels, each with its report."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

import gwaskpsi
from gwaskpsi.reporting.api import write_report
from gwaskpsi.simulation import Design, simulate

AWKWARD = ["<b>x</b>", "=1+1", "a_b&c", "$x^$", "../up", "SEP3", "</script><i>"]


@dataclass
class Scan:
    root: Path  # holds `input` and `out`, and must hold nothing else
    results: dict
    page: Path

    @property
    def result(self):
        return next(iter(self.results.values()))


@pytest.fixture(scope="session")
def scan_and_report(tmp_path_factory):
    def run(design, edit=lambda panel: {}, report=True, **options):
        root = tmp_path_factory.mktemp("scan")
        panel = simulate(root / "input" / "panel", design)
        results = gwaskpsi.scan(**panel.inputs | edit(panel) | options, out=root / "out")
        return Scan(root, results, write_report(root / "out") if report else None)

    return run


@pytest.fixture(scope="session")
def usual(scan_and_report):
    """Every method, on two planted genes."""
    return scan_and_report(Design(snps=1500, genes=60, planted=2, effect=0.2), precision=0.3)


@pytest.fixture(scope="session")
def awkward(scan_and_report):
    """Traits and genes whose names mean something to HTML, Excel, LaTeX, mathtext or the file system."""

    def rename(panel):
        genes, pheno = pd.read_csv(panel.genes, sep="\t"), pd.read_csv(panel.pheno, sep="\t")
        genes = genes.assign(gene=AWKWARD, name=AWKWARD, description=AWKWARD[::-1])
        return {"genes": genes, "pheno": pheno.set_axis(["FID", "IID", "<b>x</b>", "$x^$", "../up"], axis=1)}

    design = Design(snps=60, genes=len(AWKWARD), chromosomes=1, planted=1, effect=0.4, traits=3)
    return scan_and_report(design, rename, trait="all", methods="skat", structure="none", window="60kb")


@pytest.fixture(scope="session")
def large(scan_and_report):
    """30,000 genes, which are quick to scan as most share their SNPs."""
    design = Design(snps=600, genes=30_000, planted=1, effect=0.2)
    return scan_and_report(design, methods="skat", window="3kb")
