"""The best gene sets of `gwaskpsi enrich`."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gwaskpsi.reporting.labels import shorten, text_width
from gwaskpsi.reporting.style import (
    BLUE,
    LOG_P,
    PAGE,
    SMALL,
    VERMILION,
    house_style,
    panel,
    round_ticks,
)

TOP_SETS = 15


@house_style()
def gene_set_plot(gene_sets: pd.DataFrame, alpha: float = 0.05) -> Figure:
    """Draw the p-values of the TOP_SETS best gene sets.

    Parameters
    ----------
    gene_sets : DataFrame
        gene_sets.tsv, best first.
    alpha : float
        Sets whose `p_adjusted` is below it are orange.

    Returns
    -------
    Figure
    """
    sets = gene_sets.dropna(subset="p").head(TOP_SETS)
    titles = sets["name"].fillna(sets["set"])
    names = [f"{shorten(title, 70)} ({size:,})" for title, size in zip(titles, sets["n_genes"], strict=True)]
    margin, height = max(map(text_width, names)) / 72 + 0.1, 0.13 * len(sets) + 0.05
    width = max(PAGE, margin + 1)
    figure = Figure(figsize=(width, height + 0.42))
    axes = panel(figure, margin, 0.08, width - margin - 0.12, height)
    colours = np.where(sets["p_adjusted"] < alpha, VERMILION, BLUE)
    axes.barh(range(len(sets)), -np.log10(sets["p"].to_numpy(float)), 0.65, color=list(colours))
    axes.set_yticks(range(len(sets)), names, size=SMALL)
    axes.set(ylim=(len(sets) - 0.4, -0.6), xlim=(0, None), xlabel=LOG_P)
    round_ticks(axes.xaxis)
    return figure
