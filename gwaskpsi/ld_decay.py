"""How far linkage disequilibrium reaches in a panel, and the window that follows from it."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.io.genotypes import Genotypes

DISTANCES = np.array([step * 10**power for power in range(3, 8) for step in (1, 2, 3, 5)])
WANTED_SNPS = 12  # in the median window: the default number of clusters of a large gene
MOST_SNPS = 400  # in the median window of --window auto
_SAMPLES, _SPREAD_SNPS, _ANCHORS, _COMPONENTS = 500, 4_000, 600, 10
_MIN_MAF, _MIN_PAIRS = 0.05, 30


def ld_decay(genotypes: Genotypes, samples: Ints | None = None) -> pd.DataFrame:
    """Measure mean r² by distance, with population structure removed.

    The principal components that stand out, ten at most, are regressed out of each SNP. Pairs are formed
    between 600 evenly spread SNPs and those that follow them. SNPs with a minor allele frequency below 0.05
    are left out.

    Parameters
    ----------
    genotypes : Genotypes
    samples : ndarray of int, optional
        Rows of the genotypes, of which at most 500 are used. By default, all.

    Returns
    -------
    DataFrame
        A row for each class of distance with at least 30 pairs: `distance` (their mean, in bases), `r2`,
        `background` (mean r² of unlinked SNPs, the same in each row) and `n_pairs`. It may be empty.
    """
    samples = np.arange(len(genotypes.samples)) if samples is None else samples
    samples = samples[_evenly(len(samples), _SAMPLES)]
    chrom, pos = pd.factorize(genotypes.snps["chrom"])[0], genotypes.snps["pos"].to_numpy()
    spread = _evenly(len(pos), _SPREAD_SNPS)
    columns = _residuals(genotypes.read(spread, samples), np.empty((len(samples), 0)))
    common = columns.any(axis=0)
    # A component within the bulk of the eigenvalues is chance, and removing it would remove real LD.
    values, vectors = np.linalg.eigh(columns @ columns.T)
    bulk = values[-1 - min(len(samples), int(common.sum())) // 8]
    components = vectors[:, values > 2 * bulk][:, -_COMPONENTS:]
    anchors = spread[common][_evenly(int(common.sum()), _ANCHORS)]
    units = _residuals(genotypes.read(anchors, samples), components)

    # Unlinked: on different chromosomes or, if there is one, over a quarter of its length apart.
    unlinked = chrom[anchors, None] != chrom[anchors]
    if not unlinked.any():
        unlinked = np.abs(pos[anchors, None] - pos[anchors]) > np.ptp(pos) / 4
    background = np.mean((units.T @ units)[unlinked] ** 2) if unlinked.any() else 1 / len(samples)

    places, totals = _places(chrom, pos), np.zeros((3, len(DISTANCES) + 1))
    for offset in np.geomspace(100, DISTANCES[-5], 41).astype(np.int64):
        partners = np.searchsorted(places, places[anchors] + offset).clip(max=len(pos) - 1)
        distance = places[partners] - places[anchors]
        new = np.flatnonzero((distance >= offset) & (distance < offset * 1.32))  # each pair at one offset
        if len(new):
            others = _residuals(genotypes.read(partners[new], samples), components)
            r2, used = np.einsum("ij,ij->j", units[:, new], others) ** 2, others.any(axis=0)
            classes = np.searchsorted(DISTANCES, distance[new])
            totals += [np.bincount(classes, w * used, totals.shape[1]) for w in (1, distance[new], r2)]
    n_pairs, distance, r2 = totals[:, totals[0] >= _MIN_PAIRS]
    return pd.DataFrame(
        {"distance": distance / n_pairs, "r2": r2 / n_pairs, "background": float(background)}
        | {"n_pairs": n_pairs.astype(int)}
    )


def decay_distance(decay: pd.DataFrame, share: float = 0.5) -> float | None:
    """Find where r² above the background has fallen to a share of its value between the closest SNPs.

    Parameters
    ----------
    decay : DataFrame
        From `ld_decay`.
    share : float

    Returns
    -------
    float or None
        Bases; 0 if even the closest SNPs are hardly linked; None if the fall is not seen.
    """
    from scipy.optimize import isotonic_regression

    if decay.empty:
        return None
    excess = isotonic_regression(
        decay["r2"] - decay["background"], weights=decay["n_pairs"], increasing=False
    ).x
    if excess[0] < 0.02:
        return 0.0
    if excess[-1] > share * excess[0]:
        return None
    below = int(np.argmax(excess <= share * excess[0]))
    logs = np.log(decay["distance"].to_numpy()[[below, below - 1]])
    return float(np.exp(np.interp(share * excess[0], excess[[below, below - 1]], logs)))


def window_for_snps(genes: pd.DataFrame, snps: pd.DataFrame, n_snps: int) -> int | None:
    """Find the window that gives the median gene so many SNPs.

    Parameters
    ----------
    genes : DataFrame
        Those beyond the outermost SNPs of their chromosome are ignored, as the panel may be cut to a region.
    snps : DataFrame
        With the columns chrom and pos, in genome order.
    n_snps : int

    Returns
    -------
    int or None
        The least of `DISTANCES` that does, on each side.
    """
    codes, names = pd.factorize(snps["chrom"])
    places, chrom = _places(codes, snps["pos"]), names.get_indexer(genes["chrom"])
    start, end = _places(chrom, genes["start"]), _places(chrom, genes["end"])

    def count(first: Ints, last: Ints) -> Ints:
        return np.searchsorted(places, last, "right") - np.searchsorted(places, first)

    amid = (count(start - 2**40, end) > 0) & (count(start, end + 2**40) > 0)
    enough = (d for d in DISTANCES.tolist() if np.median(count(start[amid] - d, end[amid] + d)) >= n_snps)
    return next(enough, None) if amid.any() else None


def auto_window(decay: pd.DataFrame, genes: pd.DataFrame, snps: pd.DataFrame) -> int:
    """Choose the distance on each side of a gene.

    It is where LD above the background halves. On a sparse panel it grows until the median window holds 12
    SNPs, but not past the distance at which a tenth of that LD is left. On a dense one it shrinks until the
    median window holds about 400.

    Parameters
    ----------
    decay : DataFrame
        From `ld_decay`.
    genes, snps : DataFrame
        As for `window_for_snps`.

    Returns
    -------
    int
        One of `DISTANCES`.
    """
    half, tenth = decay_distance(decay), decay_distance(decay, 0.1)
    enough, most = (window_for_snps(genes, snps, n) for n in (WANTED_SNPS, MOST_SNPS))
    least = min(enough or np.inf, tenth or np.inf)
    distance = min(
        max(half or 0, least if least < np.inf else 20_000, DISTANCES[0]), most or np.inf, DISTANCES[-1]
    )
    return int(DISTANCES[np.argmin(np.abs(np.log(DISTANCES / distance)))])


def _places(chrom: Ints, pos: ArrayLike) -> Ints:
    """Positions on one axis, with the chromosomes far apart."""
    return (chrom.astype(np.int64) << 42) + np.asarray(pos, np.int64)


def _evenly(n: int, most: int) -> Ints:
    return np.linspace(0, n - 1, min(n, most)).round().astype(np.intp)


def _residuals(dosages: Floats, components: Floats) -> Floats:
    """SNPs centred, freed of the components and scaled to length 1; zero if rare or mostly missing."""
    called = ~np.isnan(dosages)
    mean = np.nansum(dosages, axis=0, dtype=float) / np.maximum(called.sum(axis=0), 1)
    usable = (np.abs(mean - 1) <= 1 - 2 * _MIN_MAF) & (called.mean(axis=0) > 0.5)
    centred = np.where(called & usable, dosages - mean, 0)
    centred -= components @ (components.T @ centred)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
