"""Figures along the genome: Manhattan plots of genes and of SNPs, and the loci of several traits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.io.chromosomes import in_order
from gwaskpsi.reporting import facts
from gwaskpsi.reporting.findings import find_gene, loci_of
from gwaskpsi.reporting.labels import label_points, shorten, size_in_points, text_width
from gwaskpsi.reporting.style import (
    BLACK,
    BLUE,
    COLUMN,
    LOG_P,
    PAGE,
    PALE,
    SKY,
    SMALL,
    VERMILION,
    house_style,
    panel,
    round_ticks,
    threshold_line,
)
from gwaskpsi.results.folder import TraitResult

LABELS_PER_INCH = 3
MOST_TRAITS = 60
_MANY_POINTS = 3000  # from here on the points are one image in the PDF, which keeps it small and quick


def megabase_axis(axes: Axes, chrom: str, start: float, end: float) -> None:
    """Make the x axis run over these bases of one chromosome, in Mb.

    Parameters
    ----------
    axes : Axes
    chrom : str
    start, end : float
        In bases.
    """
    axes.set(xlim=(start / 1e6, end / 1e6), xlabel=f"Chromosome {shorten(chrom, 30)} (Mb)")
    round_ticks(axes.xaxis, 5)


def _genome_axis(axes: Axes, chroms: pd.Series, positions: pd.Series) -> tuple[Floats, Ints]:
    """Lay chromosomes end to end on the x axis. Returns each position's x, and its chromosome's number."""
    middles = positions.to_numpy(float)
    names = in_order(chroms.unique())
    numbers = pd.Index(names).get_indexer(chroms)
    if len(names) == 1:
        margin = max(0.03 * np.ptp(middles), 10_000)
        megabase_axis(axes, names[0], max(middles.min() - margin, 0), middles.max() + margin)
        return middles / 1e6, numbers
    extents = pd.Series(middles).groupby(numbers).agg(["min", "max"]).to_numpy()
    lengths = extents[:, 1] - extents[:, 0]
    bands = lengths + max(lengths.sum(), 1) * min(0.015, 0.3 / len(names))
    centres = np.cumsum(bands) - bands / 2
    total = bands.sum()
    ticks, reached = {}, -np.inf
    for centre, name in zip(centres, map(shorten, names), strict=True):
        half = (text_width(name) + 2) / 2 * total / size_in_points(axes)[0]
        if reached < centre - half and centre + half < 1.02 * total and centre - half > -0.08 * total:
            ticks[centre], reached = name, centre + half
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_xlim(-0.005 * total, 1.005 * total)
    axes.set_xlabel("Chromosome" if len(ticks) == len(names) else f"Chromosome ({len(names):,} in all)")
    return middles + (centres - extents.mean(axis=1))[numbers], numbers


def _manhattan_axes(
    table: pd.DataFrame, positions: pd.Series, threshold: float, title: str, width: float
) -> tuple[Figure, Axes, Floats]:
    """Draw a table's `neg_log10_p` along the genome, orange past the threshold. Also returns the points."""
    height = 1.3 + 0.14 * width
    figure = Figure(figsize=(width, height + 0.55))
    axes = panel(figure, 0.42, 0.2, width - 0.52, height)
    x, numbers = _genome_axis(axes, table["chrom"], positions)
    points, line = np.column_stack([x, table["neg_log10_p"]]), -np.log10(threshold)
    top = 1.2 * max(points[:, 1].max(), line, 1)
    axes.set(ylim=(-0.015 * top, top), ylabel=LOG_P, title=shorten(title, int(12 * width)))
    round_ticks(axes.yaxis, 6)
    threshold_line(axes, line)
    # One point is enough for each pixel of the saved figure.
    pixels = np.round(axes.transLimits.transform(points) * [300 * width, 300 * height])
    visible = ~pd.DataFrame(pixels).duplicated().to_numpy()
    hits = points[:, 1] > line
    size = 1.6 if len(points) > _MANY_POINTS else 2.6
    for shown, colour, markersize in (
        (~hits & (numbers % 2 == 0), BLUE, size),
        (~hits & (numbers % 2 == 1), SKY, size),
        (hits, VERMILION, 2.8),
    ):
        drawn = points[shown & visible]
        axes.plot(
            *drawn.T, "o", color=colour, markersize=markersize, rasterized=len(drawn) > _MANY_POINTS / 2
        )
    return figure, axes, points


@house_style()
def manhattan(result: TraitResult, width: float = COLUMN, *, mark: Iterable[str] = ()) -> Figure:
    """Draw each tested gene's p-value along the genome, with each of the best loci named after its candidate.

    Parameters
    ----------
    result : TraitResult
    width : float
        In inches.
    mark : iterable of str
        Ids or symbols of tested genes to ring and name.

    Returns
    -------
    Figure
    """
    genes, threshold = facts.tested(result.genes), result.run["threshold"]
    middles = (genes["start"] + genes["end"]) / 2
    figure, axes, points = _manhattan_axes(genes, middles, threshold, result.name, width)
    marked = [find_gene(genes, name, "tested gene") for name in ([mark] if isinstance(mark, str) else mark)]
    labels, rows = facts.gene_labels(genes), pd.Index(genes["gene"])
    if marked:
        ring: dict[str, Any] = {"markerfacecolor": "none", "markeredgewidth": 0.6, "markersize": 4.5}
        axes.plot(*points[rows.get_indexer(marked)].T, "o", color=BLACK, **ring)
    named = {gene: labels[gene] for gene in marked}  # the gene whose point is labelled, and the label
    loci = loci_of(result).head(int(LABELS_PER_INCH * width))
    for locus in loci[~loci["candidate"].isin(marked)].itertuples():
        # A candidate may be untested, or far below its locus' peak.
        at_peak = genes["gene"][genes["locus"].eq(locus.locus).fillna(False)].eq(locus.candidate).any()
        named.setdefault(locus.candidate if at_peak else locus.lead_gene, locus.label)
    named = named or labels[:1].to_dict()
    rule = np.column_stack([np.linspace(*axes.get_xlim(), 150), np.full(150, -np.log10(threshold))])
    names = [shorten(name) for name in named.values()]
    taken = np.vstack([points, rule])
    label_points(axes, points[rows.get_indexer(list(named))], names, avoid=taken, style="italic")
    return figure


@house_style()
def snp_manhattan(result: TraitResult, width: float = COLUMN) -> Figure:
    """Draw the single-SNP p-values along the genome, with Bonferroni's threshold for those SNPs.

    Parameters
    ----------
    result : TraitResult
    width : float
        In inches.

    Returns
    -------
    Figure
    """
    snps = result.snps.dropna(subset="neg_log10_p")
    threshold = facts.snp_threshold(snps, result.run)
    return _manhattan_axes(snps, snps["pos"], threshold, f"{shorten(result.name, 28)}: single SNPs", width)[0]


@house_style()
def loci_by_trait(loci: pd.DataFrame, genome: pd.DataFrame | None = None) -> Figure:
    """Draw a row for each of the MOST_TRAITS traits with the strongest loci, and a mark at each lead SNP.

    Parameters
    ----------
    loci : DataFrame
        The rows of several traits' loci.tsv, with a column `trait`.
    genome : DataFrame, optional
        The columns `chrom` and `pos`: further positions that the axis must cover.

    Returns
    -------
    Figure
    """
    traits = loci.groupby("trait")["neg_log10_p"].max().nlargest(MOST_TRAITS).index
    loci = loci[loci["trait"].isin(traits)]
    names = [shorten(trait, 30) for trait in traits]
    margin, height = max(map(text_width, names)) / 72 + 0.1, 0.13 * len(traits) + 0.1
    figure = Figure(figsize=(PAGE, height + 0.42))
    axes = panel(figure, margin, 0.08, PAGE - margin - 0.15, height)
    places = pd.concat([loci[["chrom", "lead_pos"]].rename(columns={"lead_pos": "pos"}), genome])
    x, numbers = _genome_axis(axes, places["chrom"], places["pos"])
    for start, end in pd.Series(x).groupby(numbers).agg(["min", "max"]).to_numpy()[1:100:2]:
        axes.axvspan(start, end, color=PALE, alpha=0.5, linewidth=0)
    axes.hlines(range(len(traits)), *axes.get_xlim(), color=PALE, linewidth=0.5)
    axes.plot(
        x[: len(loci)], traits.get_indexer(loci["trait"]), "o", color=BLUE, markersize=3.5, clip_on=False
    )
    axes.set_yticks(range(len(traits)), names, size=SMALL)
    axes.set_ylim(len(traits) - 0.2, -0.8)
    return figure
