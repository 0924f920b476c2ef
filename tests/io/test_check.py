"""What `gwaskpsi check` says, and the advice on sparse panels."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gwaskpsi import check
from gwaskpsi.ld_decay import decay_distance
from gwaskpsi.runs.estimate import worker_bytes

from .panels import Folder, make_panel, tsv


def test_it_accounts_for_every_file(folder):
    sheet = [(*row, "flat" if i == 0 else 1) for i, row in enumerate(folder.panel.sheet())]
    sheet[1] = (*sheet[1][:2], "NA", 1)
    study = folder.load(
        pheno=tsv([*sheet, ("x", "x", 1, 1)]), trait="all", remove="S001", gene_list="G1\nG3\nG9", maf=0.3
    )
    text, trait = check.check_study(study), study.traits["height"]
    kept = study.snp_filter(trait).kept
    sizes = [len(study.members(kept)[gene]) for gene in (0, 2)]
    for expected in (
        "genotypes: samples 30, SNPs read 80",
        "pheno: rows 31, samples matched 30, rows not genotyped 1",
        "height: samples 28, missing 1, removed 1",
        f"SNPs kept {kept.sum()}; dropped: ",
        f"range {min(sizes)} to {max(sizes)}",
        "flat: cannot be scanned",
        "unknown (G9)",
        "up to 2 gene tests",
        "null model: ",
        "2kb on each side",
        f"memory: about {worker_bytes(study) / 1e9:.1f} GB",
    ):
        assert expected in text
    assert "sparse" not in text


def test_a_large_panel_is_sampled_and_says_so(tmp_path, monkeypatch):
    study = Folder(tmp_path, make_panel(per_chromosome=1000)).load(maf=0.4)
    monkeypatch.setattr(check, "_EXACT_CALLS", 15000)
    estimate = re.search(r"SNPs kept ([\d,]+).*estimated from 1 SNP in 4", check.check_study(study))[1]
    assert int(estimate.replace(",", "")) == pytest.approx(
        study.snp_filter(study.traits["height"]).kept.sum(), rel=0.1
    )


def test_oversized_windows_are_named(folder, monkeypatch):
    monkeypatch.setattr(check, "MAX_WINDOW_SNPS", 12)
    assert "1 genes (G2) have more than" in check.check_study(folder.load(max_missing=1))


def spaced_genes():
    starts = np.arange(100_000, 1_400_000, 70_001)
    return pd.DataFrame({"gene": starts, "chrom": 1, "start": starts, "end": starts + 2000})


@pytest.mark.parametrize(("switch", "advice"), [(0.15, "Try --window auto"), (1, "A wider window would")])
def test_a_sparse_panel_gets_a_window_from_spacing_and_ld(tmp_path, switch, advice):
    panel = make_panel(n=200, per_chromosome=100, spacing=15_000, switch=switch)
    study = Folder(tmp_path, panel).load(genes=spaced_genes(), window="20kb")
    trait = study.traits["height"]
    kept = study.snp_filter(trait).kept
    (note,) = check.window_advice(study, trait, kept, study.members(kept))
    assert "median window holds 3 SNPs" in note and "it would take --window 100kb" in note and advice in note


@pytest.mark.parametrize("divergence", [0, 0.3])
def test_ld_decays_as_in_the_chain_that_made_it_whatever_the_structure(tmp_path, divergence):
    """Each allele repeats the last with probability 0.9, so k SNPs apart r2 is 0.81^k within a population."""
    rng, n, m = np.random.default_rng(0), 200, 4000
    panel, latent = make_panel(n=n, per_chromosome=m // 2, spacing=1000), rng.random((2 * n, m))
    for snp in range(1, m):
        latent[:, snp] = np.where(rng.random(2 * n) < 0.9, latent[:, snp - 1], latent[:, snp])
    frequency = 0.5 + divergence * np.tile(np.repeat([-1, 1], n // 2), 2)[:, None]
    panel = replace(panel, calls=(latent < frequency).reshape(2, n, m).sum(axis=0).astype(float))
    decay = Folder(tmp_path, panel).load().ld_decay
    assert decay["r2"].to_numpy() == pytest.approx(0.81 ** (decay["distance"] / 1000) + 1 / n, abs=0.035)
    assert decay["background"].iloc[0] == pytest.approx(1 / n, rel=0.3)
    assert decay_distance(decay) == pytest.approx(1000 * (1 + np.log(0.5) / np.log(0.81)), rel=0.15)


def test_the_automatic_window_follows_ld_and_not_the_traits(tmp_path):
    windows = []
    for switch in (0.3, 0.04):
        folder = Folder(tmp_path, make_panel(n=100, per_chromosome=3000, spacing=1000, switch=switch))
        studies = [
            folder.load(genes=spaced_genes(), window="auto", pheno=tsv(folder.panel.sheet()[:rows]))
            for rows in (20, None)
        ]
        assert studies[0].settings == studies[1].settings
        assert studies[0].settings.upstream == studies[0].settings.downstream
        windows.append(studies[0].settings.upstream)
    assert windows == [5_000, 10_000]  # for 12 SNPs; then because r2 halves in 9 SNPs
