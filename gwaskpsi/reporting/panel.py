"""The study itself: the trait's distribution, the samples' principal components, and the decay of LD."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from gwaskpsi.reporting.labels import shorten
from gwaskpsi.reporting.style import BLUE, COLUMN, GREY, SMALL, VERMILION, house_style, panel, round_ticks
from gwaskpsi.results.folder import TraitResult

_LOW_TO_HIGH = LinearSegmentedColormap.from_list("trait", [BLUE, "#B8B8B8", VERMILION])
_MOST_LEVELS = 12  # a trait with so few values gets a bar for each


@house_style()
def trait_histogram(result: TraitResult) -> Figure:
    """Draw the distribution of the trait in its own units, over the samples that were scanned.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    Figure
    """
    values = result.samples["value"].dropna().to_numpy(float)
    figure = Figure(figsize=(COLUMN, 1.9))
    axes = panel(figure, 0.5, 0.2, COLUMN - 0.75, 1.35)
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= _MOST_LEVELS:
        axes.bar(levels, counts, 0.7 * min(np.diff(levels), default=1), color=BLUE)
    else:
        axes.hist(values, int(np.clip(2 * np.sqrt(len(values)), 10, 60)), color=BLUE, rwidth=0.9)
    round_ticks(axes.xaxis, 5, integer=bool(np.all(levels % 1 == 0)))
    round_ticks(axes.yaxis, integer=True)
    axes.ticklabel_format(axis="x", scilimits=(-3, 6))
    axes.set(xlabel=shorten(result.name, 36), ylabel="Samples", title=f"{len(values):,} samples")
    return figure


@house_style()
def components_plot(result: TraitResult) -> Figure:
    """Draw the samples on the genotypes' first four principal components, coloured by the trait's rank.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    Figure
    """
    samples = result.samples
    pairs = [(a, a + 1) for a in (1, 3) if samples[f"pc{a + 1}"].notna().any()]
    figure = Figure(figsize=(COLUMN, 2.05))
    ranks = samples["value"].rank(method="dense").to_numpy(float)
    look: dict[str, Any] = {
        "s": 5 if len(samples) < 1000 else 1.5,
        "linewidths": 0,
        "rasterized": len(samples) > 3000,
    }
    for index, (a, b) in enumerate(pairs):
        axes = panel(figure, 0.22 + 1.72 * index, 0.36, 1.48, 1.48)
        dots = axes.scatter(samples[f"pc{a}"], samples[f"pc{b}"], c=ranks, cmap=_LOW_TO_HIGH, **look)
        axes.set(xlabel=f"PC{a}", ylabel=f"PC{b}", xticks=[], yticks=[])
    scale = panel(figure, COLUMN - 1.15, 0.08, 0.9, 0.06)
    bar = figure.colorbar(dots, scale, orientation="horizontal")
    bar.set_ticks(list(dots.get_clim()), labels=["low", "high"])
    scale.set_ylabel(shorten(result.name, 28), rotation=0, ha="right", va="center", size=SMALL, labelpad=5)
    return figure


@house_style()
def ld_decay_plot(result: TraitResult) -> Figure:
    """Draw the mean r² between SNPs against their distance.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    Figure
    """
    decay = result.ld_decay
    figure = Figure(figsize=(COLUMN, 1.9))
    axes = panel(figure, 0.5, 0.2, COLUMN - 0.7, 1.35)
    axes.plot(decay["distance"].to_numpy(float) / 1000, decay["r2"], "o-", color=BLUE, markersize=2.4)
    axes.axhline(decay["background"].iloc[0], color=GREY, linestyle=(0, (4, 3)), label="unlinked SNPs")
    axes.set(xscale="log", xlabel="Distance (kb)", ylabel="Mean r²", title="Decay of LD")
    axes.set_ylim(0, 1.2 * max(decay["r2"].max(), decay["background"].iloc[0]))
    axes.set_xlim(10 ** np.floor(np.log10(axes.get_xlim()[0])), None)
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter("")
    round_ticks(axes.yaxis)
    axes.legend(loc="upper right")
    return figure
