"""A locus' LD, and the trait by its genotypes and haplotypes."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.special import stdtrit

from gwaskpsi.reporting import facts
from gwaskpsi.reporting.findings import loci_of
from gwaskpsi.reporting.genome import megabase_axis
from gwaskpsi.reporting.labels import shorten
from gwaskpsi.reporting.style import (
    BLACK,
    COLUMN,
    GREY,
    SKY,
    SMALL,
    VERMILION,
    house_style,
    panel,
    round_ticks,
)
from gwaskpsi.results.folder import TraitResult

MOST_GROUPS = 9  # of a panel
FEWEST_FOR_INTERVAL = 3  # samples of a genotype


@house_style()
def effect_plot(result: TraitResult, locus: int) -> Figure:
    """Draw the samples' trait values by genotype at a locus' lead SNP, and by haplotype of one gene.

    Parameters
    ----------
    result : TraitResult
    locus : int
        A row's `locus` in `result.loci`.

    Returns
    -------
    Figure
        The gene is the candidate, or the one that was followed up. Each group has its mean and
        that mean's 95% interval. A haplotype's is adjusted for structure.
    """
    row = loci_of(result).set_index("locus").loc[locus]
    samples = facts.of_locus(result.locus_samples, locus)
    genotypes, haplotypes = (
        facts.of_locus(table, locus) for table in (result.locus_genotypes, result.haplotypes)
    )
    panels = [("genotype", genotypes, f"at {shorten(row['lead_snp'], 28)}", "plain mean")]
    if len(haplotypes):
        gene = facts.gene_labels(result.genes, result.candidates).get(haplotypes["gene"].iat[0], row["label"])
        panels.append(("haplotype", haplotypes, f"of {shorten(gene, 28)}", "mean adjusted for structure"))
    figure = Figure(figsize=(COLUMN, 1.85 * len(panels)))
    binary = result.run["null"].get("trait_type") == "binary"
    for index, (column, groups, subject, mean) in enumerate(panels):
        axes = panel(figure, 0.58, 0.35 + 1.85 * index, COLUMN - 0.68, 1.17)
        _draw_groups(axes, samples, groups.head(MOST_GROUPS), column, binary=binary)
        axes.set_title(f"By {column} {subject}", pad=14)
        axes.set_ylabel("Share of cases" if binary else shorten(result.name, 20))
        axes.legend(
            axes.lines,
            ["sample", f"{mean}, 95% interval"],
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=2,
            columnspacing=0.7,
        )
    return figure


def _draw_groups(
    axes: Axes, samples: pd.DataFrame, groups: pd.DataFrame, column: str, *, binary: bool
) -> None:
    places = pd.Index(groups[column]).get_indexer(samples[column])
    values = samples["value"].to_numpy(float)
    rng = np.random.default_rng(0)
    x = places + rng.uniform(-0.25, 0.15, len(places))
    if binary:
        values = (values == values.max()) + rng.uniform(-0.06, 0.06, len(values))
    many = len(values) > 2000
    shown = places >= 0
    axes.plot(
        x[shown], values[shown], "o", color=SKY, markersize=1 if many else 2, alpha=0.8, rasterized=many
    )
    # A genotype's error is from its own samples, and a haplotype's from all.
    n = groups["n"].to_numpy(float)
    dof = np.where(n >= FEWEST_FOR_INTERVAL, n - 1, np.nan) if column == "genotype" else len(values)
    means, half = groups["mean"].to_numpy(float), stdtrit(dof, 0.975) * groups["se"].to_numpy(float)
    ends = np.clip([means - half, means + half], *((0, 1) if binary else (-np.inf, np.inf)))
    if binary and column == "genotype":  # Wilson's interval, which has a width even if no sample is a case
        half = 1.96 * np.sqrt(n * means * (1 - means) + 1.96**2 / 4)
        ends = (n * means + 1.96**2 / 2 + np.array([-half, half])) / (n + 1.96**2)
    centres = np.arange(len(groups)) + 0.27
    axes.vlines(centres, *ends, color=BLACK, linewidth=0.7)
    axes.plot(centres, np.clip(means, 0, 1) if binary else means, "o", color=BLACK, markersize=2.8)
    room, prefix = 44 // len(groups), "n = " if len(groups) < 6 else ""
    names = [
        f"{shorten(name, max(room, 5))}\n{prefix}{size:,}"
        for name, size in zip(groups[column], groups["n"], strict=True)
    ]
    axes.set_xticks(range(len(groups)), names)
    axes.set_xlim(-0.6, len(groups) - 0.4)
    axes.ticklabel_format(axis="y", scilimits=(-3, 5))
    round_ticks(axes.yaxis)


@house_style()
def ld_plot(result: TraitResult, locus: int) -> Figure:
    """Draw r² between a locus' SNPs as a triangle, below their places on the chromosome.

    Parameters
    ----------
    result : TraitResult
    locus : int
        A row's `locus` in `result.loci`.

    Returns
    -------
    Figure
    """
    row = loci_of(result).set_index("locus").loc[locus]
    subject = result.run.get("target", {}).get("title", row["label"])
    pairs = facts.of_locus(result.locus_ld, locus)
    sides = (pairs[[f"snp_{side}", f"pos_{side}"]].set_axis(["snp", "pos"], axis=1) for side in "ab")
    snps = pd.concat(sides).drop_duplicates("snp").sort_values("pos", kind="stable")
    count, order = len(snps), pd.Index(snps["snp"])
    a, b = np.sort([order.get_indexer(pairs["snp_a"]), order.get_indexer(pairs["snp_b"])], axis=0)
    r2 = np.full((count, count), np.nan)
    r2[a, b] = pairs["r2"]

    width = COLUMN - 0.4
    figure = Figure(figsize=(COLUMN, width / 2 + 0.85))
    ruler, axes = panel(figure, 0.2, 0.47, width, 0.3), panel(figure, 0.2, 0.77, width, width / 2)
    margin = max(0.02 * np.ptp(snps["pos"]), 100)
    megabase_axis(ruler, row["chrom"], snps["pos"].min() - margin, snps["pos"].max() + margin)
    ruler.xaxis.set(ticks_position="top", label_position="top")
    ruler.set(ylim=(0, 1), yticks=[])
    ruler.spines[["left", "bottom"]].set_visible(False)
    ruler.spines["top"].set_visible(True)
    figure.text(0.02, 1 - 0.14 / figure.get_figheight(), f"LD near {shorten(subject, 28)}")
    left, right = ruler.get_xlim()
    feet = left + (np.arange(count) + 0.5) / count * (right - left)
    lines = [[(pos, 1), (pos, 0.75), (foot, 0)] for pos, foot in zip(snps["pos"] / 1e6, feet, strict=True)]
    lead = order == row["lead_snp"]
    ruler.add_collection(
        LineCollection(lines, colors=np.where(lead, VERMILION, GREY), linewidths=np.where(lead, 1, 0.3))
    )

    rows, columns = np.mgrid[: count + 1, : count + 1]  # the cells' corners, to be turned by 45 degrees
    cells = axes.pcolormesh((rows + columns) / 2, (rows - columns) / 2, r2, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlim=(0, count), ylim=(-count / 2, 0))
    axes.set_axis_off()
    scale = panel(figure, COLUMN - 1.0, width / 2 + 0.5, 0.8, 0.06)
    figure.colorbar(cells, scale, orientation="horizontal", ticks=[0, 0.5, 1])
    scale.set_title("r²", loc="center", size=SMALL, pad=2)
    return figure
