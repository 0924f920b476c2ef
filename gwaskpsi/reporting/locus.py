"""One locus: its SNPs, its genes and their probabilities, then a window with its selected clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gwaskpsi.reporting import facts
from gwaskpsi.reporting.findings import find_gene
from gwaskpsi.reporting.genome import megabase_axis
from gwaskpsi.reporting.labels import label_points, shorten
from gwaskpsi.reporting.style import (
    BLACK,
    BLUE,
    COLUMN,
    GREY,
    LOG_P,
    PALE,
    R2_COLOURS,
    SKY,
    SMALL,
    VERMILION,
    house_style,
    panel,
    round_ticks,
    threshold_line,
)
from gwaskpsi.reporting.track import draw_track, lay_out_track, track_height
from gwaskpsi.results.folder import TraitResult

_LEFT, _WIDTH = 0.54, COLUMN - 0.74
GENE_LABEL, CLUSTERS_LABEL, DRIVER_LABEL = "gene", "kernelPSI's clusters", "driver's SNPs"
_NAMED_PROBABILITIES = 4
_ALL_NAMED = 30  # among more genes, the region's track names only the title's


@dataclass(frozen=True)
class _Region:
    """What the upper panels show. Positions are in Mb."""

    chrom: str
    span: tuple[float, float]
    snps: pd.DataFrame  # snp, pos, neg_log10_p, and r2 with the lead SNP
    lead_snp: str
    tested: pd.DataFrame  # rows of genes.tsv
    genes: pd.DataFrame  # gene, name, start, end, strand, probability, in_set, colour; most relevant first


@dataclass(frozen=True)
class _Window:
    """What the lower panels show. Positions are in Mb."""

    gene: pd.Series  # its row of genes.tsv
    span: tuple[float, float]
    snps: pd.DataFrame  # indexed by id
    clusters: pd.DataFrame  # with the column `selected`
    selector: str | None  # the gene's most significant selective test


@house_style()
def locus_plot(result: TraitResult, gene: str, *, locus: int | None = None) -> Figure:
    """Draw the region round a gene and, if the gene was tested, its window with the selected clusters.

    Parameters
    ----------
    result : TraitResult
    gene : str
        The id or symbol of a scanned gene, or of a gene in `candidates`. The figure is titled after it.
    locus : int, optional
        The locus to show. By default, the one in which the gene is likeliest, if there is one.

    Returns
    -------
    Figure
    """
    gene = find_gene(facts.gene_names(result.genes, result.candidates), gene)
    label = shorten(facts.gene_labels(result.genes, result.candidates)[gene])
    locus = _locus_of(result, gene) if locus is None else locus
    region, window = _region(result, gene, locus), _window(result, gene)
    named = len(region.genes) if len(region.genes) <= _ALL_NAMED else 1
    tracks = {"genes": lay_out_track(region.genes, named, region.span, _WIDTH)}
    if window:
        tracks["window genes"] = lay_out_track(region.genes, _ALL_NAMED, window.span, _WIDTH)

    panels = {  # the gap above each and its height, in inches
        "snps": (0.36, 1.15),
        "tests": (0.1, 0.5 * (len(region.tested) > 0)),
        "probabilities": (0.1, 0.6 * region.genes["probability"].notna().any()),
        "genes": (0.05, track_height(tracks["genes"])),
        "window": (0.76, 0 if window is None else 0.7),
        "clusters": (0.06, 0 if window is None else min(0.095 * len(window.clusters), 1.5)),
        "window genes": (0.05, 0 if window is None else track_height(tracks["window genes"])),
    }
    panels = {name: sizes for name, sizes in panels.items() if sizes[1]}
    bottoms = np.cumsum([sum(sizes) for sizes in panels.values()])
    figure = Figure(figsize=(COLUMN, bottoms[-1] + 0.34))
    axes = {
        name: panel(figure, _LEFT, bottom - height, _WIDTH, height)
        for (name, (_, height)), bottom in zip(panels.items(), bottoms, strict=True)
    }
    for name, one in axes.items():
        span = window.span if window and name in ("window", "clusters", "window genes") else region.span
        megabase_axis(one, region.chrom, span[0] * 1e6, span[1] * 1e6)
        if name not in ("genes", list(axes)[-1]):
            one.set(xticks=[], xlabel="")

    # `gwaskpsi locus` calls its one locus 1, whatever the scan's tables call it.
    members = result.genes["gene"][result.genes["locus"].isin([locus]) & result.genes["locus"].notna()]
    numbered = facts.of_locus(result.loci, locus)["lead_gene"].isin(members).any()
    axes["snps"].set_title(label + (f", locus {locus}" if numbered else ""), pad=15)
    _draw_snps(axes["snps"], region)
    if "tests" in axes:
        _draw_tests(axes["tests"], region, gene, result.run["threshold"])
    if "probabilities" in axes:
        _draw_probabilities(axes["probabilities"], region)
    for name, track in tracks.items():
        draw_track(axes[name], track)
    if window:
        p = facts.p_text(window.gene["neg_log10_p"])
        axes["window"].set_title(f"Window of {shorten(label, 18)}, p = {p}", pad=14)
        _draw_window(axes["window"], window)
        if "clusters" in axes:
            _draw_clusters(axes["clusters"], window)
    return figure


def _locus_of(result: TraitResult, gene: str) -> int | None:
    near = result.candidates.reindex(columns=["locus", "gene", "probability"]).query("gene == @gene")
    if len(near):
        return near.sort_values("probability", ascending=False, kind="stable")["locus"].iloc[0]
    return next(iter(result.genes["locus"][result.genes["gene"] == gene].dropna()), None)


def _in_megabases(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: table[name] / 1e6 for name in ("start", "end", "pos") if name in table})


def _region(result: TraitResult, gene: str, number: int | None) -> _Region:
    """A locus' whole interval, or for a gene without candidates round it, a little more than its window."""
    genes, snps = facts.of_locus(result.candidates, number), facts.of_locus(result.locus_snps, number)
    if len(genes):
        locus = facts.of_locus(result.loci, number).iloc[0]
        chrom, lead, start, end = locus[["chrom", "lead_snp", "interval_start", "interval_end"]]
        last = max([genes["end"].max(), *snps["pos"]])  # the interval may run past the chromosome's end
        end = min(end, last + 0.02 * (last - start))
    else:
        row = result.genes[result.genes["gene"] == gene].iloc[0]
        chrom, lead = row[["chrom", "lead_snp"]]
        members = result.genes[result.genes["locus"].eq(number).fillna(False)] if number else result.genes[:0]
        start, end = min([row["window_start"], *members["start"]]), max([row["window_end"], *members["end"]])
        start, end = max(start - 0.3 * (end - start) - 500, 0), end + 0.3 * (end - start) + 500
        snps = result.snps[(result.snps["chrom"] == chrom) & result.snps["pos"].between(start, end)]
        linked = result.ld[result.ld["snp_a"] == lead].set_index("snp_b")["r2"]
        snps = snps.assign(r2=snps["snp"].map(linked) if len(linked) else np.nan)
    scanned = result.genes.query("chrom == @chrom and end >= @start and start <= @end")
    if genes.empty:
        genes = scanned.assign(probability=np.nan, in_set=False)
    asked = (genes["gene"] == gene).to_numpy()
    genes = genes.assign(colour=np.select([asked, genes["in_set"].to_numpy(bool)], [VERMILION, BLUE], SKY))
    genes = pd.concat([genes[asked], genes[~asked]], ignore_index=True)
    snps, tested, genes = map(
        _in_megabases, (snps.dropna(subset="neg_log10_p"), facts.tested(scanned), genes)
    )
    return _Region(chrom, (start / 1e6, max(end, start + 1000) / 1e6), snps, lead, tested, genes)


def _window(result: TraitResult, gene: str) -> _Window | None:
    rows = facts.tested(result.genes[result.genes["gene"] == gene])
    if rows.empty:
        return None
    row = _in_megabases(rows).iloc[0]
    tests = result.tests[result.tests["gene"] == gene].dropna(subset=["neg_log10_p", "selected"])
    selective = [name for name, method in facts.methods(tests["method"]).items() if method.n_select]
    tests = tests[tests["method"].isin(selective)]
    best = tests.loc[tests["neg_log10_p"].idxmax()] if len(tests) else {"method": None, "selected": None}
    clusters = result.clusters[result.clusters["gene"] == gene]
    clusters = clusters.assign(selected=clusters["cluster"].astype(str).isin(facts.split(best["selected"])))
    start, end = row["window_start"], row["window_end"]
    snps = result.snps[(result.snps["chrom"] == row["chrom"]) & result.snps["pos"].between(start, end)]
    margin = max(0.02 * (end - start), 500)
    span = ((start - margin) / 1e6, (end + margin) / 1e6)
    return _Window(row, span, _in_megabases(snps).set_index("snp"), clusters, best["method"])


def _p_axis(axes: Axes, top: float, label: str, ticks: int = 4) -> None:
    axes.set(ylim=(-0.04 * top, top), ylabel=label)
    round_ticks(axes.yaxis, ticks)


def _legend(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, columnspacing=0.7)


def _draw_snps(axes: Axes, region: _Region) -> None:
    snps = region.snps.sort_values("r2", na_position="first", kind="stable")
    look: dict[str, Any] = {"s": 7, "linewidths": 0, "rasterized": len(snps) > 3000}
    dots = axes.scatter(snps["pos"], snps["neg_log10_p"], c=snps["r2"].fillna(0), cmap=R2_COLOURS, **look)
    dots.set_clim(0, 1)
    lead = snps[snps["snp"] == region.lead_snp]
    if len(lead):
        label = shorten(region.lead_snp, 24)
        axes.plot(lead["pos"], lead["neg_log10_p"], "D", color=BLACK, markersize=3.4, label=label)
    _p_axis(axes, 1.1 * max([1, *snps["neg_log10_p"]]), f"SNPs, {LOG_P}")
    _legend(axes)
    if snps["r2"].notna().any():
        scale = axes.inset_axes((0.7, 1.14, 0.3, 0.045))
        axes.figure.colorbar(dots, scale, orientation="horizontal", ticks=[0, 0.4, 0.8]).outline.set_visible(
            False
        )
        scale.tick_params(length=1, pad=0.5)
        scale.set_ylabel("r²", rotation=0, ha="right", va="center", size=SMALL)


def _draw_tests(axes: Axes, region: _Region, gene: str, threshold: float) -> None:
    genes = region.tested[::-1]
    colours = np.where(genes["gene"] == gene, VERMILION, GREY)
    last = np.argsort(colours == VERMILION, kind="stable")
    spans = genes[["neg_log10_p", "start", "end"]].to_numpy(float)[last].T
    axes.hlines(*spans, color=colours[last], linewidth=1.5, capstyle="projecting")
    threshold_line(axes, -np.log10(threshold))
    _p_axis(axes, 1.15 * max(-np.log10(threshold), 1, *genes["neg_log10_p"]), f"Genes,\n{LOG_P}", 3)


def _draw_probabilities(axes: Axes, region: _Region) -> None:
    genes = region.genes[::-1]
    x = ((genes["start"] + genes["end"]) / 2).clip(*region.span)
    axes.vlines(x, 0, genes["probability"], color=genes["colour"], linewidth=0.6)
    axes.scatter(x, genes["probability"], 5, genes["colour"], linewidths=0)
    top = 1.3 * max(genes["probability"].max(), 0.01)
    axes.set(ylim=(-0.04 * top, top), ylabel="Probability")
    round_ticks(axes.yaxis, 3)
    axes.set_yticks([tick for tick in axes.get_yticks() if 0 <= tick <= min(top, 1)])
    best = genes[genes["in_set"].to_numpy(bool)][::-1].nlargest(_NAMED_PROBABILITIES, "probability")
    best = best[best["probability"] >= best["probability"].max() / 4]
    points = np.column_stack([x[best.index], best["probability"]])
    stems = np.linspace(np.column_stack([x, 0 * x]), np.column_stack([x, genes["probability"]]), 30)
    names = [shorten(name) for name in facts.gene_labels(best)]
    label_points(axes, points, names, avoid=stems.reshape(-1, 2), style="italic")


def _draw_window(axes: Axes, window: _Window) -> None:
    snps = window.snps.dropna(subset="neg_log10_p")
    clusters = window.clusters[window.clusters["selected"]]
    picked = snps.index.isin([snp for cell in clusters["snps"] for snp in facts.split(cell)])
    driving = snps.index.isin(facts.split(window.gene["driver_snps"]))
    driving &= window.gene["driver"] != window.selector  # else they are the selected ones
    axes.axvspan(window.gene["start"], window.gene["end"], color=PALE, linewidth=0, label=GENE_LABEL)
    ring = {"markerfacecolor": "none", "markeredgewidth": 0.5, "markersize": 4.2}
    for chosen, label, look in (
        (~picked, None, {"color": GREY}),
        (picked, CLUSTERS_LABEL, {"color": VERMILION}),
        (driving, DRIVER_LABEL, {"color": BLACK, **ring}),
    ):
        if chosen.any():
            points = snps.loc[chosen, ["pos", "neg_log10_p"]].to_numpy(float).T
            axes.plot(*points, "o", label=label, **{"markersize": 2.4} | look)
    _p_axis(axes, 1.12 * max([1, *snps["neg_log10_p"]]), f"SNPs, {LOG_P}", 3)
    _legend(axes)


def _draw_clusters(axes: Axes, window: _Window) -> None:
    members = window.clusters.assign(snp=window.clusters["snps"].map(facts.split)).explode("snp")
    members = members.join(window.snps["pos"], on="snp", how="inner")
    for selected, colour in ((False, GREY), (True, VERMILION)):
        chosen = members[members["selected"] == selected]
        spans = chosen.groupby("cluster")["pos"].agg(["min", "max"])
        axes.hlines(spans.index, spans["min"], spans["max"], color=colour, linewidth=0.9 if selected else 0.3)
        axes.plot(chosen["pos"], chosen["cluster"], "|", color=colour, markersize=4, markeredgewidth=0.6)
    numbers = window.clusters["cluster"]
    step = -(-len(numbers) // 15)
    axes.set(ylim=(numbers.max() + 0.5, numbers.min() - 0.5), yticks=[])
    for number, selected in zip(numbers[::step], window.clusters["selected"][::step], strict=True):
        look = {"color": VERMILION if selected else BLACK}
        where = axes.get_yaxis_transform()
        axes.text(-0.012, number, number, look, transform=where, ha="right", va="center", size=SMALL)
    axes.set_ylabel("Cluster" if len(numbers) > 3 else "", labelpad=14)
