"""Figures: their text stays on the canvas and off other text, and they show what the tables say."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

from gwaskpsi.errors import InputError
from gwaskpsi.reporting.agreement import embed, heat_map, mds_map, tau_matrix
from gwaskpsi.reporting.effects import effect_plot, ld_plot
from gwaskpsi.reporting.figures import draw_figures
from gwaskpsi.reporting.findings import loci_of, name_loci
from gwaskpsi.reporting.genome import loci_by_trait, manhattan
from gwaskpsi.reporting.locus import locus_plot
from gwaskpsi.reporting.style import VERMILION, house_style
from gwaskpsi.reporting.track import first_free_rows
from gwaskpsi.simulation import Design


@house_style()
def legible_texts(figure):
    """The texts that are really drawn, after checking that none is clipped, tiny or covered by another."""
    figure.set_dpi(300)
    canvas, drawn, draw = FigureCanvasAgg(figure), [], Text.draw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", lambda text, renderer: (drawn.append(text), draw(text, renderer)))
        canvas.draw()
    texts = [text for text in drawn if text.get_visible() and text.get_text()]
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in texts]
    assert [name for name, box in boxes if not all(figure.bbox.contains(*p) for p in box.get_points())] == []
    assert [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)] == []
    assert min(text.get_size() for text in texts) >= 5
    return [name for name, _ in boxes]


def test_every_figure_of_a_usual_scan_is_legible(usual):
    texts = {stem: legible_texts(figure) for stem, figure, _ in draw_figures(usual.result)}
    assert {"manhattan", "qq", "locus_1", "locus_2", "concordance_small", "concordance_large", "mds"} <= set(
        texts
    )
    assert set(loci_of(usual.result)["label"]) <= set(texts["manhattan"])
    assert "60 genes" in texts["qq"]
    assert {name for name, value in usual.result.run["lambda_gc"].items() if value is not None} >= (
        shown := set(usual.result.run["methods"]) & set(texts["qq_methods"])
    )
    assert len(shown) > 25 and not any("λ" in text for text in texts["qq_methods"])  # too few genes for one


def test_a_locus_without_a_candidate_is_called_after_its_nearest_gene_only_if_that_is_significant(usual):
    loci = usual.result.loci[:2].assign(lead_gene=["a", "c"], nearest_gene=["b", "e"], genes=["a,b", "c,d"])
    assert list(name_loci(loci.assign(candidate=None), usual.result.genes)["candidate"]) == ["b", "c"]


def test_chosen_genes_are_marked_and_drawn_by_symbol(usual):
    assert {"SIM3", "SIM58"} <= set(legible_texts(manhattan(usual.result, mark=["sim3", "G00058"])))
    neighbour = usual.result.genes["name"][1]
    assert locus_plot(usual.result, neighbour.lower()).axes[0].get_title("left").split(",")[0] == neighbour
    with pytest.raises(InputError, match="no gene RPM1"):
        locus_plot(usual.result, "RPM1")


def test_loci_by_trait_are_at_their_lead_snps_on_the_whole_axis():
    loci = pd.DataFrame({"trait": ["a", "b"], "chrom": "1", "lead_pos": [2e6, 9e6], "neg_log10_p": 9.0})
    axes = loci_by_trait(loci, pd.DataFrame({"chrom": "1", "pos": [1e5, 3e7]})).axes[0]
    assert list(axes.lines[0].get_xdata()) == [2, 9] and axes.get_xlim()[1] > 30


def test_awkward_names_are_drawn_as_they_are(awkward):
    result = awkward.results["$x^$"]
    assert "$x^$" in legible_texts(manhattan(result))
    track = set(legible_texts(locus_plot(result, "$x^$")))
    assert set(result.genes["gene"]) <= track
    loci = pd.concat(one.loci.assign(trait=name) for name, one in awkward.results.items())
    assert set(awkward.results) <= set(legible_texts(loci_by_trait(loci)))


def test_30000_genes_are_legible_and_make_a_small_pdf(large):
    for stem, figure, _ in draw_figures(large.result):
        texts = legible_texts(figure)
        assert stem != "qq_methods" or f"skat, λ = {large.result.run['lambda_gc']['skat']:.2f}" in texts
        assert figure.get_figheight() < 9
    assert (large.result.folder / "figures" / "manhattan.pdf").stat().st_size < 500_000


def test_500_scaffolds(scan_and_report):
    def rename(panel):
        for path, column, header in ((f"{panel.bfile}.bim", 0, None), (panel.genes, "chrom", 0)):
            table = pd.read_csv(path, sep="\t", header=header)
            table[column] = "scaffold_" + table[column].astype(str)
            table.to_csv(path, sep="\t", index=False, header=header == 0)
        return {}

    design = Design(samples=150, snps=2500, genes=500, chromosomes=500, planted=1, effect=0.4)
    scan = scan_and_report(design, rename, report=False, methods="skat")
    texts = legible_texts(manhattan(scan.result))
    assert "Chromosome (500 in all)" in texts
    assert 2 <= sum(text.startswith("scaffold_") for text in texts) <= 10


def test_the_locus_figure_marks_the_clusters_of_the_best_selective_test(usual):
    result, gene = usual.result, usual.result.loci["lead_gene"][0]
    tests = result.tests[result.tests["gene"] == gene]
    tests = tests[tests["method"].str.match("(hsic|krr|kpcr)_")]
    best = tests.sort_values("neg_log10_p", ascending=False, kind="stable").iloc[0]
    clusters = locus_plot(result, gene).axes[-2]
    marked = {text.get_text() for text in clusters.texts if text.get_color() == VERMILION}
    assert marked == set(best["selected"].split(","))


def test_p_values_too_small_for_a_float_are_drawn_in_full(usual):
    genes = usual.result.genes.copy()
    genes.loc[0, "neg_log10_p"] = 1234.5
    result = replace(usual.result, genes=genes)
    assert manhattan(result).axes[0].get_ylim()[1] > 1234.5
    assert any(text.endswith("p = 3.2e-1235") for text in legible_texts(locus_plot(result, genes["gene"][0])))


def test_mds_recovers_points_in_a_plane_from_the_order_of_their_distances():
    distances = pdist(np.random.default_rng(0).random((12, 2)))
    points, stress = embed(pd.DataFrame(1 - squareform(distances**3)))
    assert spearmanr(pdist(points), distances)[0] > 0.99
    assert stress < 0.03


@pytest.mark.parametrize("count", [2, 3, 4, 30])
def test_methods_that_agree_fully_are_all_named(count):
    names = [f"kpcr_{number}" for number in range(count)]
    tau = pd.DataFrame(1.0, names, names)
    tau.iloc[0, 1:] = tau.iloc[1:, 0] = -0.2
    for figure in (mds_map({"genes": tau}), heat_map(tau)):
        assert set(names) <= set(legible_texts(figure))


def test_tau_matrix_is_symmetric_and_drops_methods_without_values():
    rows = [
        ("small", "skat", "hsic_1", 0.5),
        ("small", "skat", "hsic_3", np.nan),
        ("large", "skat", "acat", 0.1),
    ]
    tau = tau_matrix(pd.DataFrame(rows, columns=["group", "method_a", "method_b", "tau"]), "small")
    assert tau.to_dict() == {"hsic_1": {"hsic_1": 1, "skat": 0.5}, "skat": {"hsic_1": 0.5, "skat": 1}}


def test_genes_in_one_row_of_a_track_do_not_overlap_and_the_first_is_on_top():
    rng = np.random.default_rng(0)
    starts = rng.random(60)
    ends = starts + 0.2 * rng.random(60)
    rows = np.array(first_free_rows(starts, ends))
    covers = (starts <= starts[:, None]) & (starts[:, None] <= ends)
    assert rows[0] == 0 and all(len(set(rows[cover])) == cover.sum() for cover in covers)


def test_the_regional_plot_shows_the_locus_tables(usual):
    result, candidate = usual.result, usual.result.loci["candidate"][0]
    snps, _, probabilities, *_ = locus_plot(result, candidate).axes
    drawn = np.column_stack([snps.collections[0].get_offsets(), snps.collections[0].get_array()])
    table = result.locus_snps.query("locus == 1").dropna(subset="neg_log10_p").sort_values("pos")
    expected = table[["pos", "neg_log10_p", "r2"]].to_numpy(float) / [1e6, 1, 1]
    assert np.allclose(drawn[np.argsort(drawn[:, 0], kind="stable")], expected)
    heights = probabilities.collections[1].get_offsets()[:, 1]
    assert sorted(heights) == sorted(result.candidates.query("locus == 1")["probability"])


def test_a_candidate_that_was_not_scanned_is_drawn_without_a_window(usual):
    result, candidate = usual.result, usual.result.loci.iloc[0]
    result = replace(result, genes=result.genes[result.genes["gene"] != candidate["candidate"]])
    texts = legible_texts(locus_plot(result, candidate["candidate_name"]))
    assert candidate["candidate_name"] in texts and not any(text.startswith("Window") for text in texts)


def test_the_effect_plot_shows_each_sample_in_its_group(usual):
    result = usual.result
    samples = result.locus_samples.query("locus == 1")
    for axes, column in zip(effect_plot(result, 1).axes, ("genotype", "haplotype"), strict=True):
        groups = np.array([label.get_text().split()[0] for label in axes.get_xticklabels()])
        x, y = axes.lines[0].get_data()
        drawn = pd.Series(y).groupby(groups[np.round(x).astype(int)]).mean()
        assert drawn.to_dict() == pytest.approx(samples.groupby(column)["value"].mean().to_dict())


def test_the_ld_triangle_has_each_pair_between_its_two_snps(usual):
    pairs = usual.result.locus_ld.query("locus == 1")
    places = np.unique(pairs[["pos_a", "pos_b"]])
    cells = ld_plot(usual.result, 1).axes[1].collections[0]
    corners, r2 = cells.get_coordinates(), cells.get_array()
    x, y = ((corners[:-1, :-1] + corners[1:, 1:]) / 2)[~r2.mask].T
    a, b = (places[np.round(x + sign * y - 0.5).astype(int)] for sign in (1, -1))
    assert sorted(zip(a, b, r2.compressed(), strict=True)) == sorted(
        map(tuple, pairs[["pos_a", "pos_b", "r2"]].values)
    )


def test_the_samples_components_separate_the_simulated_populations(usual):
    samples = usual.result.samples
    population = (samples["sample"].str[1:].astype(int) - 1) % 3
    for component in ("pc1", "pc2"):
        assert samples[component].groupby(population).transform("mean").var() > 0.5 * samples[component].var()
