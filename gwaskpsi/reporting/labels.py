"""Measure text, and place labels so that none overlaps another or leaves its axes."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import textalloc
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from gwaskpsi.arrays import Floats
from gwaskpsi.reporting.style import GREY, SMALL

LINE = 1.2 * SMALL  # height of a label, in points


def shorten(text: str, most: int = 20) -> str:
    """The text on one line, its middle cut out if it has more than `most` characters.

    Parameters
    ----------
    text : str
    most : int, optional

    Returns
    -------
    str
    """
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"


@lru_cache(maxsize=4096)
def text_width(text: str) -> float:
    """Width of a label in points, with a margin for hinting and italics.

    Parameters
    ----------
    text : str

    Returns
    -------
    float
    """
    font = FontProperties(family="DejaVu Sans", size=SMALL)
    return 1.04 * text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] + 1.5


def size_in_points(axes: Axes) -> Floats:
    """Measure the axes.

    Parameters
    ----------
    axes : Axes

    Returns
    -------
    ndarray
        Width and height, in points.
    """
    return np.array(axes.bbox.size) * 72 / axes.figure.dpi


def label_points(
    axes: Axes, points: Floats, names: Sequence[str], *, avoid: Floats | None = None, style: str = "normal"
) -> None:
    """Name each point at the nearest free spot, with a leader line.

    Earlier points choose first, and a label that fits nowhere is left out.

    Parameters
    ----------
    axes : Axes
        Its limits must be final.
    points : ndarray of shape (k, 2)
        In data coordinates.
    names : sequence of str
    avoid : ndarray of shape (m, 2), optional
        Further points that no label may cover.
    style : str
        The font's style.
    """
    size = size_in_points(axes)
    marks = points if avoid is None else np.vstack([points, avoid])
    marks = (
        np.unique(np.round(axes.transLimits.transform(marks) * size), axis=0) / size
    )  # one for each point²
    x, y = axes.transLimits.inverted().transform(marks).T
    textalloc.allocate(
        axes,
        points[:, 0],
        points[:, 1],
        list(names),
        x_scatter=x,
        y_scatter=y,
        textsize=SMALL,
        style=style,
        margin=1.5 / size[0],
        min_distance=3 / size[0],
        max_distance=0.5,
        nbr_candidates=1000,
        draw_all=False,
        linecolor=GREY,
        linewidth=0.3,
        plot_kwargs={"zorder": 3},
    )
