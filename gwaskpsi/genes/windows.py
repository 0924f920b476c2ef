"""Which SNPs lie in each gene's window. Positions are 1-based, with both ends included."""

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Ints


def window_bounds(genes: pd.DataFrame, upstream: int, downstream: int) -> tuple[Ints, Ints]:
    """Find the first and last base of each gene's window.

    Parameters
    ----------
    genes : DataFrame
        With start, end and strand. An unknown strand is taken as +.
    upstream : int
        Bases added before the gene, along its strand.
    downstream : int
        Bases added after it.

    Returns
    -------
    first, last : ndarray of int
        1-based, and both included.
    """
    reverse = (genes["strand"] == "-").to_numpy()
    first = genes["start"].to_numpy() - np.where(reverse, downstream, upstream)
    last = genes["end"].to_numpy() + np.where(reverse, upstream, downstream)
    return np.maximum(first, 1), last


def window_ranges(
    genes: pd.DataFrame, snps: pd.DataFrame, upstream: int, downstream: int
) -> tuple[Ints, Ints]:
    """Find the SNPs in each gene's window.

    Parameters
    ----------
    genes : DataFrame
        With chrom, start, end and strand.
    snps : DataFrame
        With chrom and pos, in genome order.
    upstream, downstream : int
        As for `window_bounds`.

    Returns
    -------
    begin, end : ndarray of int
        Gene i has the rows ``begin[i]:end[i]`` of `snps`.
    """
    first, last = window_bounds(genes, upstream, downstream)
    begin, end = np.zeros((2, len(genes)), np.int64)
    positions, snp_rows = snps["pos"].to_numpy(), snps.groupby("chrom", sort=False).indices
    for chrom, gene_rows in genes.groupby("chrom", sort=False).indices.items():
        if (rows := snp_rows.get(chrom)) is not None:
            begin[gene_rows] = rows[0] + np.searchsorted(positions[rows], first[gene_rows], "left")
            end[gene_rows] = rows[0] + np.searchsorted(positions[rows], last[gene_rows], "right")
    return begin, end
