"""A gene track: every gene of a region as an arrow, with as many names as fit."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gwaskpsi.arrays import Floats
from gwaskpsi.reporting import facts
from gwaskpsi.reporting.labels import LINE, shorten, text_width
from gwaskpsi.reporting.style import SMALL

MOST_ROWS = 5


def lay_out_track(genes: pd.DataFrame, named: int, span: tuple[float, float], width: float) -> pd.DataFrame:
    """Give each gene a row in which it and its name overlap no other.

    Genes that are not to be named, or that find no room in MOST_ROWS rows, share one last row without names.

    Parameters
    ----------
    genes : DataFrame
        With the columns gene, name, start, end, strand and colour. Earlier genes get room first.
    named : int
        How many of the first genes to name.
    span : tuple of float
        The ends of the axis, in the unit of the genes' positions.
    width : float
        Of the axis, in inches.

    Returns
    -------
    DataFrame
        The genes in the span, cut to it, with `row` and, if named, the name's `label` and `centre`.
    """
    start, end = span
    genes = genes[(genes["end"] >= start) & (genes["start"] <= end)]
    genes = genes.assign(start=genes["start"].clip(start, end), end=genes["end"].clip(start, end))
    wanted = genes.head(named)
    labels = [shorten(name) for name in facts.gene_labels(wanted)]
    left, right = wanted["start"].to_numpy(), wanted["end"].to_numpy()
    point = (end - start) / (72 * width)
    half = np.array([text_width(label) / 2 + 1 for label in labels]) * point
    centre = np.clip((left + right) / 2, start + half, end - half)
    low, high = np.minimum(left - 3 * point, centre - half), np.maximum(right + 3 * point, centre + half)
    rows = pd.Series(first_free_rows(low, high), wanted.index, dtype=float)
    places = pd.DataFrame({"label": labels, "centre": centre, "row": rows}, wanted.index)[rows < MOST_ROWS]
    return genes.join(places).fillna({"row": max(places["row"], default=-1) + 0.6})


def first_free_rows(starts: Floats, ends: Floats) -> list[int]:
    """For each interval in turn, the first row in which it overlaps no earlier one.

    Parameters
    ----------
    starts : ndarray
        The intervals' left ends.
    ends : ndarray
        Their right ends. Intervals that touch overlap.

    Returns
    -------
    list of int
        Counted from 0.
    """
    rows: list[int] = []
    for start, end in zip(starts, ends, strict=True):
        taken = {
            row
            for row, first, last in zip(rows, starts, ends, strict=False)
            if first <= end and start <= last
        }
        rows.append(min(set(range(len(taken) + 1)) - taken))
    return rows


def track_height(track: pd.DataFrame) -> float:
    """The height in inches of a track from `lay_out_track`.

    Parameters
    ----------
    track : DataFrame

    Returns
    -------
    float
    """
    return max((max(track["row"], default=0) + 1.15) * (LINE + 6) / 72, 0.32)


def draw_track(axes: Axes, track: pd.DataFrame) -> None:
    """Draw a track from `lay_out_track` on axes whose x limits are its span.

    Parameters
    ----------
    axes : Axes
    track : DataFrame
    """
    track = track[::-1]
    y, colours = track["row"].to_numpy(float) + 0.78, track["colour"].to_numpy()
    width = np.ptp(axes.get_xlim())
    axes.hlines(
        y, track["start"], np.maximum(track["end"], track["start"] + width / 500), list(colours), lw=2.2
    )
    for strand, tip, marker in (("+", "end", ">"), ("-", "start", "<")):
        ends = (track["strand"].eq(strand) & track["label"].notna()).to_numpy(bool)
        axes.scatter(track[tip][ends], y[ends], 12, list(colours[ends]), marker=marker, linewidths=0)
    for gene in track.dropna(subset="label").itertuples():
        axes.text(
            gene.centre, gene.row + 0.38, gene.label, ha="center", va="center", size=SMALL, style="italic"
        )
    axes.set(ylim=(max(track["row"], default=0) + 1.15, 0), yticks=[])
    axes.set_ylabel("Genes", labelpad=14)
