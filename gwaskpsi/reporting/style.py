"""What all figures share: sizes, colours, fixed layouts in inches, and saving."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gwaskpsi.results.storage import atomic

# A journal's single and double column, 89 and 183 mm, in inches.
COLUMN = 3.5
PAGE = 7.2
SMALL = 6.0  # points: labels and legends

# Okabe and Ito's palette, which stays distinct in all common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
SKY, PURPLE, BLACK = "#56B4E9", "#CC79A7", "#000000"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, SKY, PURPLE, BLACK)
GREY, PALE = "#8C8C8C", "#E4E4E4"
R2_COLOURS = ListedColormap(["#B8B8B8", SKY, BLUE, ORANGE, VERMILION])  # r² in steps of 0.2

LOG_P = "−log₁₀ p"

_PARAMETERS = {
    "text.parse_math": False,  # a gene called $x^$ is text
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.labelpad": 2,
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-9, 12),
    "lines.linewidth": 0.6,
    "lines.markeredgewidth": 0,
    "legend.fontsize": SMALL,
    "legend.frameon": False,
    "legend.handlelength": 0.9,
    "legend.handletextpad": 0.3,
    "legend.labelspacing": 0.2,
    "legend.columnspacing": 0.9,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0.2,
    "pdf.fonttype": 42,  # journals ask for embedded TrueType
    "savefig.dpi": 300,
    **{
        f"{axis}tick.{key}": value
        for axis in "xy"
        for key, value in {"labelsize": SMALL, "major.size": 2, "major.width": 0.5, "major.pad": 1.5}.items()
    },
}


@contextmanager
def house_style() -> Iterator[None]:
    """Draw in the report's style, whatever the user's matplotlibrc says. Also a decorator."""
    with matplotlib.style.context(["default", _PARAMETERS]):
        yield


def panel(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Add axes at a fixed place.

    A fixed layout draws much faster than a constrained one, and lets labels be placed before drawing.

    Parameters
    ----------
    figure : Figure
    left, top, width, height : float
        In inches, from the figure's top left corner.

    Returns
    -------
    Axes
    """
    wide, high = figure.get_size_inches()
    return figure.add_axes((left / wide, 1 - (top + height) / high, width / wide, height / high))


def round_ticks(axis: Axis, most: int = 4, *, integer: bool = False) -> None:
    """Put up to about `most` ticks on an axis, at round numbers.

    Parameters
    ----------
    axis : Axis
    most : int, optional
    integer : bool, optional
        Whether to keep to whole numbers.
    """
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=integer))


def threshold_line(axes: Axes, height: float) -> None:
    """Draw the dashed line of a significance threshold.

    Parameters
    ----------
    axes : Axes
    height : float
        In the units of the y axis.
    """
    axes.axhline(height, color=BLACK, linestyle=(0, (4, 3)), linewidth=0.5)


@house_style()
def save(figure: Figure, stem: str | Path) -> list[Path]:
    """Save a figure as PDF, with embedded fonts, and as PNG at 300 dpi.

    Parameters
    ----------
    figure : Figure
    stem : str or Path
        The files' path without its suffix.

    Returns
    -------
    list of Path
        The PDF and the PNG.
    """
    paths = {kind: Path(f"{stem}.{kind}") for kind in ("pdf", "png")}
    for kind, path in paths.items():
        with atomic(path) as file:
            figure.savefig(file, format=kind, metadata={"CreationDate": None})
    return list(paths.values())
