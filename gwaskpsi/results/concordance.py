"""How well methods agree on the order of genes (Kendall's tau-b), and how inflated their p-values are."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import chdtri

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints

COLUMNS = ["group", "method_a", "method_b", "tau", "n_genes"]


def kendall_tau(first: Floats, second: Floats) -> tuple[float, int]:
    """Compare two rankings of the same genes.

    Parameters
    ----------
    first, second : ndarray
        NaN where a gene has no value.

    Returns
    -------
    tau : float
        Tau-b over the genes that have both values; NaN if either side is constant.
    n_genes : int
    """
    return _tau(*_ranked(first), _ranked(second)[1])


def concordance_table(log_p: pd.DataFrame, genes: pd.DataFrame, size_threshold: int) -> pd.DataFrame:
    """Compare every pair of methods, on small genes, on large genes and on all.

    Genes with one cluster stay out: they leave nothing to select, so most methods agree on them by design.

    Parameters
    ----------
    log_p : DataFrame
        A column for each method, and the rows of `genes`.
    genes : DataFrame
        With `n_snps` and `n_clusters`.
    size_threshold : int

    Returns
    -------
    DataFrame
    """
    included = ~(genes["n_clusters"].to_numpy(dtype=float, na_value=np.nan) == 1)
    large = genes["n_snps"].to_numpy() >= size_threshold
    rows = []
    for group, chosen in {"small": included & ~large, "large": included & large, "all": included}.items():
        ranks = {method: _ranked(log_p[method].to_numpy()[chosen]) for method in log_p}
        rows += [(group, a, b, *_tau(*ranks[a], ranks[b][1])) for a, b in combinations(ranks, 2)]
    return pd.DataFrame(rows, columns=COLUMNS)


def _ranked(values: Floats) -> tuple[Ints, Ints]:
    """The order of the values that exist, and each value's rank among the distinct ones, or 0 for NaN."""
    present, ranks = np.flatnonzero(~np.isnan(values)), np.zeros(len(values), np.int64)
    ranks[present] = np.unique(values[present], return_inverse=True)[1] + 1
    return present[np.argsort(ranks[present])], ranks


@compiled
def _tau(order: Ints, first: Ints, second: Ints) -> tuple[float, int]:
    """Count concordant pairs with a Fenwick tree. scipy would sort again for each of 1,500 comparisons."""
    tree, equal = np.zeros(len(second) + 1, np.int64), np.zeros(len(second) + 1, np.int64)
    order = order[second[order] > 0]
    balance = untied_first = tied_second = entered = 0
    for index in range(len(order) + 1):
        # A gene enters the tree once all those that tie with it on the first method have been counted.
        while entered < index and (index == len(order) or first[order[entered]] < first[order[index]]):
            node = second[order[entered]]
            tied_second += equal[node]
            equal[node] += 1
            while node < len(tree):
                tree[node] += 1
                node += node & -node
            entered += 1
        if index < len(order):
            below, node = 0, second[order[index]] - 1
            while node > 0:
                below += tree[node]
                node -= node & -node
            balance += 2 * below + equal[second[order[index]]] - entered
            untied_first += entered
    untied_second = len(order) * (len(order) - 1) // 2 - tied_second
    return balance / np.sqrt(float(untied_first) * untied_second), len(order)


def lambda_gc(p: Floats) -> float | None:
    """Measure genomic inflation.

    Parameters
    ----------
    p : ndarray
        NaN is passed over.

    Returns
    -------
    float or None
        The median p-value as a chi-square of one degree of freedom, over that distribution's median.
    """
    p = p[~np.isnan(p)]
    return float(chdtri(1, np.median(p)) / chdtri(1, 0.5)) if len(p) else None
