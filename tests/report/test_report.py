"""write_report on whole folders, odd ones included."""

import html
import re
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

import gwaskpsi
import gwaskpsi.loci
from gwaskpsi.cli.closing import describe, describe_all
from gwaskpsi.errors import InputError
from gwaskpsi.reporting import api
from gwaskpsi.reporting.api import write_report
from gwaskpsi.reporting.findings import loci_of
from gwaskpsi.reporting.followup import write_follow_up
from gwaskpsi.reporting.verdict import judge
from gwaskpsi.results.derived import remove_derived
from gwaskpsi.results.folder import TABLES, remove_tables
from gwaskpsi.results.tsv import read_table
from gwaskpsi.simulation import Design, simulate

SMALL = Design(samples=120, snps=900, genes=60, planted=0)


def words(page):
    text = re.sub(r"<(script|style).*?</\1>|<[^>]*>", "", page.read_text("utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(text).split())


def figures(scan):
    return {path.stem for path in (scan.result.folder / "figures").iterdir()}


def test_every_link_leads_to_a_file_or_a_section(usual, awkward):
    for page in (usual.page, awkward.page, awkward.results["../up"].folder / "report.html"):
        text = page.read_text("utf-8")
        for target in re.findall(r'<a href="([^"]*)"', text):
            file, _, anchor = target.partition("#")
            file = page.parent / unquote(file or page.name)
            assert file.is_file() and (not anchor or f'id="{anchor}"' in file.read_text("utf-8"))
            assert file.suffix != ".tsv" or len(file.read_bytes().splitlines()) > 1


def test_nothing_lands_outside_out(awkward):
    out = awkward.root / "out"
    assert {path.name for path in awkward.root.iterdir()} == {"input", "out"}
    assert {page.parent.parent for page in out.rglob("*/report.html")} == {out}
    assert len(list(out.glob("*/report.html"))) == len(awkward.results)


def test_a_moved_folder_gives_the_same_page_and_all_of_it_can_be_removed(large, tmp_path):
    ignore = shutil.ignore_patterns("figures", "tables", "report.html", ".*")
    folder = shutil.copytree(large.result.folder, tmp_path / "moved", ignore=ignore)
    assert write_report(folder).read_bytes() == large.page.read_bytes()
    remove_derived(folder)
    remove_tables(folder)
    assert {path.name for path in folder.iterdir()} == {".lock", "run.json"}


def test_no_significant_gene(scan_and_report):
    scan = scan_and_report(SMALL, methods="skat,acat", alpha=1e-6)
    assert "none significant" in words(scan.page)
    assert f"The best is {scan.result.genes['name'][0]}," in words(scan.page)
    assert {"manhattan", "qq", "best_gene"} <= figures(scan)
    for page in (words(scan.page), " ".join(describe(scan.result.folder).split())):
        assert re.search(r"no proof of no effect. With 120 samples, .* must explain about \d\d%", page)
    assert "What to try next" in words(scan.page) and "Significant genes stand" not in words(scan.page)


def test_one_listed_gene_is_judged_by_the_background(scan_and_report):
    scan = scan_and_report(SMALL, gene_list=["G00007"], precision=0.3, window="5kb")
    assert "1 gene tested" in words(scan.page)
    assert "background genes drawn from the whole genome" in words(scan.page)
    assert not {"mds", "concordance_small", "concordance_large"} & figures(scan)


def test_an_annotation_of_one_gene_with_one_snp(scan_and_report):
    scan = scan_and_report(
        Design(samples=60, snps=1, genes=1, chromosomes=1, planted=0), maf=0, structure="none"
    )
    assert "1 gene tested" in words(scan.page) and "Too few genes to judge" in words(scan.page)


def test_no_gene_has_a_p_value(scan_and_report):
    scan = scan_and_report(Design(samples=60, snps=90, genes=5, planted=0, cases=0.3), methods="kpcr")
    assert "No gene has a p-value" in words(scan.page)
    assert figures(scan) <= {"trait", "components", "ld_decay"}
    assert [file.name for file in (scan.result.folder / "tables").iterdir()] == ["methods.txt"]


def test_the_overview_corrects_for_all_traits(awkward):
    best = max(awkward.results.values(), key=lambda result: result.genes["neg_log10_p"][0])
    cells = re.findall(r"<td.*?>(.*?)</td>", awkward.page.read_text("utf-8"), re.DOTALL)
    assert html.escape(best.name) in cells[0]
    summary = read_table(awkward.page.parent / "summary.tsv")
    assert float(cells[5]) == pytest.approx(summary["p_study"].min(), rel=0.05, abs=0)
    assert f"<i>{html.escape(loci_of(best)['label'][0])}</i>" in cells[2]


def test_among_many_traits_only_those_with_a_finding_get_a_page_unasked(tmp_path, monkeypatch):
    panel = simulate(
        tmp_path / "p", Design(samples=100, snps=60, genes=4, chromosomes=1, planted=1, effect=0.5)
    )
    pheno = pd.read_csv(panel.pheno, sep="\t")
    pheno = pheno.assign(**{f"noise{k}": np.random.default_rng(k).random(100) for k in range(3)})
    out = tmp_path / "out"
    gwaskpsi.scan(
        **panel.inputs | {"pheno": pheno}, trait="all", methods="skat", structure="none", alpha=1e-3, out=out
    )
    monkeypatch.setattr(api, "MANY_TRAITS", 3)
    assert "gwaskpsi report DIR --trait NAME" in words(write_report(out))
    assert [page.parent.name for page in out.glob("*/report.html")] == ["trait"]
    assert 'href="noise1/report.html"' in write_report(out, traits=["noise1"]).read_text("utf-8")
    assert "1 of 4 traits have a significant gene" in describe_all(
        [file.parent for file in out.glob("*/run.json")]
    )


def test_the_page_and_the_terminal_say_the_same(usual):
    result = usual.result
    verdict = judge(result.run, result.genes, result.background)
    for text in (words(usual.page), " ".join(describe(result.folder).split())):
        assert verdict.headline in text and verdict.evidence in text
        assert all(locus.candidate in text and locus.label in text for locus in loci_of(result).itertuples())
        assert "not genome-wide" not in text
    assert (
        words(usual.page).count((result.folder / "tables" / "methods.txt").read_text("utf-8").split("\n")[0])
        == 1
    )


def test_the_page_of_one_locus(usual, tmp_path):
    result = usual.result
    near = result.candidates.query("locus == 2")
    gene, neighbour = near[["gene", "name"]].iloc[-1]
    run = result.run | {"target": {"title": neighbour, "gene": gene}}
    page = write_follow_up(replace(result, run=run, loci=result.loci[1:2], candidates=near), tmp_path / "one")
    assert f"ranks {len(near)} of {len(near)}" in words(page) and f"<i>{neighbour}</i>" in page.read_text(
        "utf-8"
    )
    assert words(page).count(f"{neighbour} and trait") == 2 and result.loci["candidate"][1] in words(page)
    assert {file.stem for file in page.parent.glob("*.pdf")} == {"locus", "locus_effect", "locus_ld"}


def test_gene_sets_get_a_table_and_a_figure(usual, tmp_path):
    folder = shutil.copytree(usual.result.folder, tmp_path / "trait")
    genes = list(usual.result.genes["gene"])
    best = gwaskpsi.enrich(folder, {"<i>first": genes[:20], "last & least": genes[-20:]})["trait"].iloc[0]
    text = words(write_report(folder))
    assert f"<i>first20{best['p']:.2g}" in text and "rotations" in text
    assert (folder / "figures" / "gene_sets.pdf").exists()
    assert r"last \& least" in (folder / "tables" / "gene_sets.tex").read_text()


def test_a_joint_scan_and_summary_statistics_make_reports(tmp_path):
    panel = simulate(tmp_path / "p", Design(snps=600, genes=24, planted=1, effect=0.25, traits=2))
    first = gwaskpsi.scan(**panel.inputs, trait="all", joint=True, screen=True, out=tmp_path / "joint")[
        "trait1"
    ]
    assert "joint" in words(write_report(tmp_path / "joint", traits="joint"))
    text = words(tmp_path / "joint" / "joint" / "report.html")
    assert (
        "for trait1 and trait2 together" in text
        and "effects differ" in text
        and "the test " not in text.split("Methods")[-1]
    )

    snps = first.snps.rename(columns={"snp": "rsid", "chrom": "chromosome", "pos": "base_pair_location"})
    snps = snps.rename(columns={"se": "standard_error", "p": "p_value"}).drop(columns=["neg_log10_p", "note"])
    snps.to_csv(tmp_path / "gwas.tsv", sep="\t", index=False)
    inputs = {"bfile": panel.bfile, "genes": panel.genes, "sumstats": tmp_path / "gwas.tsv"}
    (result,) = gwaskpsi.scan(**inputs, methods="omnibus,skat", out=tmp_path / "gwas").values()
    for text in (words(write_report(result.folder)), describe(result.folder)):
        assert panel.planted["gene"].item() in text and " nan" not in text and "None" not in text
    assert "missing calls in the reference" in words(result.folder / "report.html")
    assert "corrected for selection" not in words(result.folder / "report.html")
    assert not (result.folder / "figures" / "trait.pdf").exists()


def test_mistakes(usual, tmp_path):
    with pytest.raises(InputError, match="holds no scan"):
        write_report(tmp_path)
    with pytest.raises(InputError, match="no finished trait height"):
        write_report(usual.root / "out", traits=["height"])


def test_the_manual_explains_every_column(usual):
    manual = (Path(__file__).parents[2] / "docs" / "results.md").read_text("utf-8")
    sections = dict(re.findall(r"^### `(\w+)\.tsv`\n(.*?)(?=^##)", manual, re.DOTALL | re.MULTILINE))
    by_method = {f"p_{method}" for method in usual.result.run["methods"]}
    for table in set(TABLES) - {*gwaskpsi.loci.TABLES, "trait_effects"}:  # in docs/loci.md and joint.md
        assert set(getattr(usual.result, table)) - by_method <= set(
            re.findall(r"`(\w+)`", sections[table])
        ), table
    assert [key for key in usual.result.run if f"`{key}`" not in manual] == []
