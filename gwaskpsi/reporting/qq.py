"""Q-Q plots: of the genes' p-values, of the SNPs', and of every method's."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.reporting import facts
from gwaskpsi.reporting.labels import LINE, shorten
from gwaskpsi.reporting.style import (
    BLUE,
    COLUMN,
    GREY,
    LOG_P,
    PALE,
    PALETTE,
    house_style,
    panel,
    round_ticks,
)
from gwaskpsi.results.concordance import lambda_gc
from gwaskpsi.results.folder import TraitResult

FEWEST_FOR_LAMBDA = 100  # p-values; with fewer, chance alone moves λ_GC by a factor of 1.6
BACKGROUND = "Background genes"
_MARKERS = "os^Dv<>"


@house_style()
def gene_qq(result: TraitResult) -> Figure:
    """Draw the Q-Q plot of the genes' `p` alone.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    Figure
    """
    genes = facts.tested(result.genes)
    return _single(genes["neg_log10_p"], f"{len(genes):,} genes", shorten(result.name, 40))


@house_style()
def snp_qq(result: TraitResult) -> Figure:
    """Draw the Q-Q plot of the single-SNP p-values, with their λ_GC.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    Figure
    """
    snps = result.snps.dropna(subset="neg_log10_p")
    label = _with_lambda(f"{len(snps):,} SNPs", snps["p"].to_numpy())
    return _single(snps["neg_log10_p"], label, f"{shorten(result.name, 28)}: single SNPs")


def _single(neg_log10_p: pd.Series, label: str, title: str) -> Figure:
    figure = Figure(figsize=(COLUMN, 3.0))
    axes = panel(figure, 0.45, 0.2, COLUMN - 0.6, 2.45)
    _draw_band(axes, len(neg_log10_p))
    axes.plot(*_points(neg_log10_p.to_numpy()), "o", color=BLUE, markersize=2.6, label=label)
    expected = np.log10(len(neg_log10_p) + 1)
    top = max(expected + 1.6, neg_log10_p.max())
    axes.set(xlim=(0, 1.05 * expected), ylim=(0, 1.08 * top), title=title)
    axes.set(xlabel=f"Expected {LOG_P}", ylabel=f"Observed {LOG_P}")
    round_ticks(axes.yaxis, 7)
    axes.legend(loc="upper left", markerscale=1.4)
    return figure


def _p_values(genes: pd.DataFrame, methods: list[str]) -> dict[str, Floats]:
    """The p-values of each method that has enough."""
    columns = {name: genes[f"p_{name}"].dropna().to_numpy() for name in methods if f"p_{name}" in genes}
    return {name: p for name, p in columns.items() if len(p) >= facts.FEWEST_GENES}


def method_panels(result: TraitResult) -> dict[str, dict[str, Floats]]:
    """Choose what `qq_plot` draws.

    Under `--screen`, a method that ran on the promising genes alone cannot follow the diagonal, and is left
    out.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    dict
        By panel's title and by method, the p-values.
    """
    scanned = _p_values(result.genes, result.run["methods"])
    if result.run["settings"].get("screen"):
        scanned = {name: p for name, p in scanned.items() if len(p) > 0.9 * result.run["n_corrected"]}
    families: dict[str, list[str]] = {}
    for method in facts.methods(scanned).values():
        families.setdefault(method.family, []).append(method.name)
    panels = {BACKGROUND: _p_values(result.background, list(result.run["lambda_gc"]))}
    for name, members in families.items():
        for first in range(0, len(members), len(PALETTE)):
            title = f"{name} ({first // len(PALETTE) + 1})" if first else name
            panels[title] = {method: scanned[method] for method in members[first : first + len(PALETTE)]}
    return {title: methods for title, methods in panels.items() if methods}


@house_style()
def qq_plot(result: TraitResult) -> Figure:
    """Draw a Q-Q plot for each family of methods, and first one for the background genes if there are any.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    Figure
    """
    panels = method_panels(result)
    uniform = not (facts.is_chosen(result.run) or result.run.get("n_first_pass"))  # if nothing is inflated
    longest = max(len(p) for methods in panels.values() for p in methods.values())
    expected = np.log10(longest + 1)
    observed = max(-np.log10(p.min()) for methods in panels.values() for p in methods.values())
    top = float(np.clip(observed, expected + 2, 2 * expected + 4))

    # One panel a row with its legend at the side would be too tall, so legends go above the points.
    width, height = (1.38, 1.0) if len(panels) > 1 else (3.0, 2.2)
    rows = [list(panels)[first : first + 2] for first in range(0, len(panels), 2)]
    legends = [max(len(panels[title]) for title in row) * LINE / 72 + 0.03 for row in rows]
    tops = np.cumsum([0.18, *(legend + height + 0.34 for legend in legends)])
    figure = Figure(figsize=(COLUMN, tops[-1] - 0.03))
    for row, legend, start in zip(rows, legends, tops, strict=False):
        for column, title in enumerate(row):
            axes = panel(figure, 0.36 + 1.68 * column, start + legend, width, height)
            _draw_methods(axes, panels[title], top, with_lambda=uniform or title == BACKGROUND)
            axes.set(xlim=(0, 1.05 * expected), ylim=(0, 1.05 * top))
            axes.set_title(title, y=1 + legend / height, pad=2)
            axes.legend(
                loc="upper left", bbox_to_anchor=(0, 1 + legend / height), markerscale=1.4, labelspacing=0.15
            )
    figure.supxlabel(f"Expected {LOG_P}", y=0.03 / tops[-1], size=7)
    figure.supylabel(f"Observed {LOG_P}", x=0.01, size=7)
    return figure


def _ranks(count: int) -> Ints:
    """Ranks from 1, thinned where the points of a Q-Q plot would cover each other."""
    return np.unique(np.geomspace(1, count, 300).round().astype(int))


def _points(neg_log10_p: Floats) -> tuple[Floats, Floats]:
    """Expected and observed −log10 p."""
    ranks = _ranks(len(neg_log10_p))
    return -np.log10(ranks / (len(neg_log10_p) + 1)), np.sort(neg_log10_p)[-ranks]


def _with_lambda(label: str, p: Floats) -> str:
    return f"{label}, λ = {lambda_gc(p):.2f}" if len(p) >= FEWEST_FOR_LAMBDA else label


def _draw_band(axes: Axes, count: int) -> None:
    """The diagonal, and the pointwise 95% band of `count` independent uniform p-values."""
    ranks = _ranks(count)
    low, high = -np.log10(betaincinv(ranks, count + 1 - ranks, [[0.975], [0.025]]))
    axes.fill_between(-np.log10(ranks / (count + 1)), low, high, color=PALE, linewidth=0)
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.5)
    round_ticks(axes.xaxis)
    round_ticks(axes.yaxis)


def _draw_methods(axes: Axes, methods: dict[str, Floats], top: float, *, with_lambda: bool) -> None:
    _draw_band(axes, max(map(len, methods.values())))
    for (method, p), colour, marker in zip(methods.items(), PALETTE, _MARKERS, strict=False):
        x, y = _points(-np.log10(p))
        label = _with_lambda(method, p) if with_lambda else method
        axes.plot(x[y <= top], y[y <= top], marker, color=colour, markersize=1.9, label=label)
        if (y > top).any():
            axes.plot(x[y > top], np.full(np.sum(y > top), top), "2", color=colour, markersize=4, mew=0.5)
