"""Each statement of a report is true of the scan, and each number belongs to its label."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from scipy import stats

from gwaskpsi.cli.closing import describe, describe_all
from gwaskpsi.reporting import facts
from gwaskpsi.reporting.api import write_report
from gwaskpsi.reporting.compare import compare
from gwaskpsi.reporting.figures import draw_figures, locus_figures
from gwaskpsi.reporting.paragraph import methods_paragraph
from gwaskpsi.simulation import Design

DESIGN = Design(samples=150, snps=2400, genes=240, planted=1, effect=0.25, spacing=1500)
METHODS = "omnibus,skat,acat,ridge,hsic_1"


@pytest.fixture(scope="module")
def screened(scan_and_report):
    def rename_sample(panel):
        """It makes a note that names the file of traits."""
        panel.pheno.write_text(panel.pheno.read_text().replace("s1\ts1\t", "unknown\tunknown\t"))
        return {}

    return scan_and_report(DESIGN, rename_sample, methods=METHODS, screen=True, precision=0.3)


def test_tau_under_screen_is_over_a_random_sample_and_near_that_of_all_genes(screened, scan_and_report):
    result = screened.result
    sample = result.genes.query("sampled")
    assert len(sample) == result.run["n_sampled"] == 150 and (sample["driver"] != "first_pass").all()
    assert stats.kstest(sample["rank"] / 240, "uniform").pvalue > 0.001
    pair = "group == 'all' and method_a == 'skat' and method_b == 'acat'"
    (row,), sample = result.concordance.query(pair).itertuples(), sample.query("n_clusters > 1")
    assert (row.n_genes, row.n_sampled) == (len(sample), 150)
    assert row.tau == pytest.approx(stats.kendalltau(sample["p_skat"], sample["p_acat"]).statistic, abs=2e-3)
    unscreened = scan_and_report(DESIGN, report=False, methods="skat,acat").result
    assert row.tau == pytest.approx(unscreened.concordance.query(pair)["tau"].item(), abs=0.1)
    other = compare(result.folder, unscreened.genes[["gene", "p"]]).set_index("method")
    assert other.at["acat", "n_genes"] == 150


def test_each_table_and_figure_of_tau_states_the_size_of_the_sample(screened):
    directory = screened.result.folder / "tables"
    texts = [file.read_text("utf-8") for file in directory.glob("concordance_*.tex")]
    texts += [
        sheet["A1"].value
        for sheet in openpyxl.load_workbook(directory / "tables.xlsx")
        if "Concordance" in sheet.title
    ]
    assert len(texts) >= 4 and all("of a random sample of 150" in text for text in texts)
    figures = {stem: (figure, caption) for stem, figure, caption in draw_figures(screened.result)}
    figure, caption = figures["concordance_large"]
    assert "of 150 sampled" in figure.texts[0].get_text() and "random sample of 150" in caption
    assert "of 150 sampled" in figures["mds"][0].axes[0].get_title("left")


def test_a_screened_scan_of_format_2_shows_no_tau_and_no_pooled_effect(tmp_path):
    out = shutil.copytree(Path(__file__).parents[1] / "results" / "stored" / "format-2", tmp_path / "out")
    write_report(out)
    assert not list(out.glob("*/*/concordance*"))
    assert "tested scale" not in (out / "joint" / "report.html").read_text("utf-8")


def test_the_page_names_files_without_their_directories(screened):
    page = screened.page.read_text("utf-8")
    assert any(str(screened.root) in note for note in screened.result.run["notes"])
    assert "panel.pheno.tsv" in page and screened.root.name not in page


@pytest.mark.parametrize("path", ["/home/a b/x.tsv", "../data/x.tsv", "./data//x.tsv", "data/x.tsv"])
def test_directories_are_stripped_however_a_path_was_given(path):
    run = {"inputs": {"pheno": path, "vcf": ["a.vcf", "data/b.vcf"]}}
    assert (
        facts.strip_directories(f"{path}: see data/b.vcf and metadata/y", run)
        == "x.tsv: see b.vcf and metadata/y"
    )


def test_the_methods_text_omits_tests_that_ran_on_no_gene(scan_and_report):
    design = Design(samples=100, snps=900, genes=300, planted=0)
    result = scan_and_report(design, report=False, methods="omnibus", screen=True, alpha=1e-6).result
    run = result.run | {"n_first_pass": result.run["n_corrected"]}
    text, references = methods_paragraph(replace(result, run=run))
    assert "No gene was promising enough" in text and "interaction" not in result.run["methods"]
    assert not any(
        phrase in text + " ".join(references) for phrase in ("kernelPSI", "selective", "Monte Carlo")
    )


def test_the_methods_text_counts_the_fully_tested_genes_and_cites_the_mixed_model(screened):
    text, references = methods_paragraph(screened.result)
    assert f"Only {screened.result.tests['gene'].nunique()} genes got every test" in text
    assert "mixed model (Kang et al. 2010; REML; h² = " in text
    assert any(reference.startswith("Kang HM") for reference in references)
    text, _ = methods_paragraph(replace(screened.result, run=screened.result.run | {"h2": 0.9999}))
    assert "h²" not in text


def test_a_candidate_is_shown_with_its_own_p_value(screened, tmp_path):
    directory = shutil.copytree(screened.result.folder, tmp_path / "trait")
    loci, genes = pd.read_csv(directory / "loci.tsv", sep="\t"), screened.result.genes
    candidate, best = genes.dropna(subset="p").iloc[20], genes.iloc[0]
    loci.assign(candidate=candidate["gene"], candidate_name=candidate["name"]).to_csv(
        directory / "loci.tsv", sep="\t", index=False
    )
    own_p, best_p = (facts.p_text(gene["neg_log10_p"]) for gene in (candidate, best))
    assert re.search(rf"{candidate['name']} +{own_p} .* {best['name']} \({best_p}\)", describe(directory))
    assert re.search(
        rf"{best['name']} +{best_p} +{candidate['name']} +{own_p} ", describe_all([directory] * 4)
    )
    for page in (write_report(directory), write_report(tmp_path, traits=[])):
        assert re.search(
            rf"<i>{candidate['name']}</i>((?!</td>).)*its own p = {own_p}<",
            page.read_text("utf-8"),
            re.DOTALL,
        )


def test_the_effect_figure_compares_one_copy_with_one_copy(screened):
    page = screened.page.read_text("utf-8")
    assert "is that of one copy of the allele, and the outer genotypes differ by 2 copies" in page


@pytest.mark.parametrize("driver_snps", [None, "lead_snp"])
def test_the_regional_caption_mentions_rings_only_if_they_are_drawn(screened, driver_snps):
    genes = screened.result.genes
    result = replace(screened.result, genes=genes.assign(driver="acat", driver_snps=genes.get(driver_snps)))
    _, _, caption = next(locus_figures(result, 1, genes.at[0, "gene"], "locus"))
    assert ("rings mark" in caption.lower()) == (driver_snps is not None)
