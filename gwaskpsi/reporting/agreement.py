"""How far methods agree in ranking genes: heat maps of Kendall's τ, and a non-metric MDS of 1 − τ."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gwaskpsi.arrays import Floats
from gwaskpsi.reporting import facts
from gwaskpsi.reporting.labels import label_points, text_width
from gwaskpsi.reporting.style import COLUMN, GREY, PALETTE, SMALL, house_style, panel

_MARKERS = "*os^Dv<>"


def tau_matrix(concordance: pd.DataFrame, group: str) -> pd.DataFrame:
    """Arrange one gene group's τ as a square table.

    Parameters
    ----------
    concordance : DataFrame
        A result's `concordance`.
    group : {"small", "large", "all"}

    Returns
    -------
    DataFrame
        Methods by methods, without those that have no τ.
    """
    pairs = concordance[(concordance["group"] == group) & concordance["tau"].notna()]
    methods = pd.Index(pd.concat([pairs["method_a"], pairs["method_b"]]).unique())
    a, b = methods.get_indexer(pairs["method_a"]), methods.get_indexer(pairs["method_b"])
    tau = np.where(np.eye(len(methods)), 1.0, np.nan)
    tau[a, b] = tau[b, a] = pairs["tau"]
    order = list(facts.methods(methods))
    return pd.DataFrame(tau, index=methods, columns=methods).loc[order, order]


@house_style()
def heat_map(tau: pd.DataFrame, title: str = "") -> Figure:
    """Draw τ as colours. The values are printed too where the cells can hold them.

    Parameters
    ----------
    tau : DataFrame
        As `tau_matrix` gives it.
    title : str

    Returns
    -------
    Figure
    """
    count = len(tau)
    margin = max(map(text_width, tau.index)) / 72 + 0.08
    side = min(COLUMN - margin - 0.05, 0.4 * count)
    figure = Figure(figsize=(COLUMN, side + margin + 0.42))
    axes = panel(figure, margin, 0.42, side, side)
    cells = axes.pcolormesh(tau.to_numpy(), cmap="RdBu_r", vmin=-1, vmax=1)
    axes.set(xticks=[], yticks=[], ylim=(count, 0), facecolor=GREY)
    axes.spines[:].set_visible(False)
    pitch = 72 * side / count
    font = {"size": min(SMALL, pitch / 1.1)}
    for index, method in enumerate(tau.index):
        axes.text(-2 / pitch, index + 0.5, method, font, ha="right", va="center")
        axes.text(index + 0.5, count + 2 / pitch, method, font, ha="center", va="top", rotation=90)
    if pitch > text_width("−0.00"):
        for (row, column), value in np.ndenumerate(tau.to_numpy()):
            text = "NA" if np.isnan(value) else f"{value:.2f}".replace("-", "−")
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(column + 0.5, row + 0.5, text, font, ha="center", va="center", color=colour)
    scale = panel(figure, COLUMN - 1.25, 0.17, 1.15, 0.07)
    figure.colorbar(cells, scale, orientation="horizontal", ticks=[-1, 0, 1])
    scale.set_title("Kendall's τ", loc="center", size=SMALL, pad=2)
    figure.text(0.02, 1 - 0.2 / figure.get_figheight(), title, va="center")
    return figure


def embed(tau: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """Place the methods in a plane by non-metric multidimensional scaling of 1 − τ.

    It starts from classical scaling, so nothing is random. Methods with missing τ are dropped, worst first.

    Parameters
    ----------
    tau : DataFrame
        As `tau_matrix` gives it.

    Returns
    -------
    coordinates : DataFrame
        Two for each method.
    stress : float
        Kruskal's stress-1. It is NaN if the coordinates are those of classical scaling, because the
        non-metric ones collapsed: a few outlying methods can let all others fall on one point.
    """
    from scipy.spatial.distance import pdist
    from sklearn.manifold import smacof

    while (missing := tau.isna().sum()).any():
        tau = tau.drop(index=missing.idxmax(), columns=missing.idxmax())
    distance = 1 - tau.to_numpy()
    points, stress = _classical_scaling(distance), 0.0
    if len(tau) > 3 and distance.max() > 1e-9:  # three points always fit in the plane
        # scikit-learn takes a distance of 0 as missing, so methods that agree fully get a tiny one.
        distance = np.maximum(distance, 1e-9 * (1 - np.eye(len(tau))))
        refined, stress = smacof(
            distance, metric=False, init=points, n_init=1, max_iter=100, eps=1e-5, normalized_stress=True
        )
        gaps = pdist(refined)
        collapsed = np.median(gaps) / gaps.max() < 0.1 * np.median(distance) / distance.max()
        points, stress = (points, np.nan) if collapsed else (refined, stress)
    return pd.DataFrame(points - points.mean(axis=0), index=tau.index), float(stress)


def _classical_scaling(distance: Floats) -> Floats:
    centring = np.eye(len(distance)) - 1 / len(distance)
    values, vectors = np.linalg.eigh(-0.5 * centring @ distance**2 @ centring)
    points = np.zeros((len(distance), 2))
    points[:, : len(values)] = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :2]
    return points


@house_style()
def mds_map(groups: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw a map on which methods that rank genes alike lie close together.

    Parameters
    ----------
    groups : mapping of str to DataFrame
        Each panel's title, and its τ as `tau_matrix` gives it.

    Returns
    -------
    Figure
    """
    width, height, step = COLUMN - 0.2, 2.6, 2.85
    figure = Figure(figsize=(COLUMN, step * len(groups) + 0.25))
    methods = facts.methods(dict.fromkeys(name for tau in groups.values() for name in tau.index))
    families = dict.fromkeys(method.family for method in methods.values())
    handles = {}
    for row, (title, tau) in enumerate(groups.items()):
        coordinates, stress = embed(tau)
        points = coordinates.to_numpy()
        axes = panel(figure, 0.1, 0.2 + step * row, width, height)
        for name, marker, colour in zip(families, cycle(_MARKERS), cycle(PALETTE)):
            if any(members := [methods[method].family == name for method in coordinates.index]):
                size = 6 if marker == "*" else 3.2
                (handles[name],) = axes.plot(*points[members].T, marker, color=colour, markersize=size)
        box = np.array([width, height])
        half = box * max(0.62 * (np.ptp(points, axis=0) / box).max(), 1e-6)  # one scale for both axes
        middle = (points.min(axis=0) + points.max(axis=0)) / 2
        axes.set(xlim=middle[0] + half[0] * np.array([-1, 1]), ylim=middle[1] + half[1] * np.array([-1, 1]))
        fit = "classical scaling" if np.isnan(stress) else f"stress {stress:.2f}"
        axes.set(xticks=[], yticks=[], title=title)
        axes.text(0.99, 0.01, fit, size=SMALL, ha="right", va="bottom", transform=axes.transAxes)
        axes.spines[:].set_visible(True)
        crowding = np.exp(-np.square((points[:, None] - points) / half * 6).sum(axis=2)).sum(axis=1)
        order = np.argsort(-crowding, kind="stable")
        label_points(axes, points[order], list(coordinates.index[order]))
    figure.legend(handles.values(), handles.keys(), loc="lower center", ncols=3)
    return figure
