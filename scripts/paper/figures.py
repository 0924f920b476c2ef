"""The figures of simulations.py. Each takes tables with a row for each θ and a column a method."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gwaskpsi.reporting.style import BLACK, BLUE, GREEN, GREY, ORANGE, PAGE, PURPLE, VERMILION, house_style

ALPHA = 0.05
COLOURS = {
    "hsic": BLUE,
    "krr": VERMILION,
    "kpcr": GREEN,
    "skat": BLACK,
    "protools": ORANGE,
    "protolasso": PURPLE,
}
DASHES = {"": "-", "1": ":", "3": "--", "5": "-.", "adaptive": (0, (6, 1.2, 1, 1.2, 1, 1.2))}


@house_style()
def qq_by_method(p: pd.DataFrame, title: str) -> Figure:
    """A Q-Q panel for each selective test, with a line for each effect size."""
    methods = sorted((method for method in p if "_" in method), key=lambda method: method.partition("_")[0])
    figure, panels = _grid(len(methods), 4, title, "Uniform quantile", "p-value")
    effects = p.groupby("theta")
    for method, axes in zip(methods, panels, strict=True):
        for (theta, rows), shade in zip(effects, np.linspace(0, 0.9, len(effects)), strict=True):
            _qq(axes, rows[method], color=colormaps["viridis"](shade), label=f"θ = {theta:g}")
        axes.set_title(method)
    return _with_legend(figure, panels[0])


@house_style()
def qq_by_effect(p: pd.DataFrame, title: str) -> Figure:
    """A Q-Q panel for each effect size, with a line for each method."""
    effects = p.groupby("theta")
    figure, panels = _grid(len(effects), 3, title, "Uniform quantile", "p-value")
    for (theta, rows), axes in zip(effects, panels, strict=True):
        for method in _ordered(p):
            _qq(axes, rows[method], **_line(method))
        axes.set_title(f"θ = {theta:g}")
    return _with_legend(figure, panels[0])


@house_style()
def power_figure(powers: Mapping[str, pd.DataFrame]) -> Figure:
    """Power against the effect size, in a panel for each titled table."""
    figure, panels = _grid(len(powers), 2, "", "Effect size θ", f"Power at {ALPHA}")
    for (title, power), axes in zip(powers.items(), panels, strict=True):
        axes.axhline(ALPHA, color=GREY, linewidth=0.4)
        for method in _ordered(power):
            axes.plot(power[method], **_line(method))
        axes.set_title(title)
    return _with_legend(figure, panels[0])


def _grid(count: int, across: int, title: str, x: str, y: str) -> tuple[Figure, list[Axes]]:
    side, rows, columns = (PAGE - 1.2) / across, -(-count // across), min(count, across)
    figure = Figure(figsize=(side * columns + 1.2, side * rows + 0.2), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1, ylim=(-0.02, 1.02)) for index in range(count)]
    figure.suptitle(title, size=8)
    figure.supxlabel(x, size=7)
    figure.supylabel(y, size=7)
    return figure, panels


def _with_legend(figure: Figure, axes: Axes) -> Figure:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", handlelength=3.2)
    return figure


def _qq(axes: Axes, p: pd.Series, **line: object) -> None:
    if not axes.lines:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.4)
    if p.count():
        axes.plot((np.arange(p.count()) + 0.5) / p.count(), np.sort(p.dropna()), **line)
    else:
        axes.plot([], [], **line | {"label": f"{line['label']} (NA)"})


def _ordered(table: pd.DataFrame) -> list[str]:
    return sorted(table, key=lambda method: (list(COLOURS).index(method.partition("_")[0]), method))


def _line(method: str) -> dict[str, object]:
    statistic, _, size = method.partition("_")
    return {"color": COLOURS[statistic], "linestyle": DASHES[size], "linewidth": 0.8, "label": method}
