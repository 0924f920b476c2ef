"""Tables of linkage disequilibrium."""

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Ints
from gwaskpsi.loci.columns import TABLES
from gwaskpsi.loci.data import TraitData, unit_columns
from gwaskpsi.loci.interval import Interval

REACH, LEAST_R2 = 250_000, 0.2  # of the pairs in ld.tsv
HEAT_MAP_SNPS = 40
HEAT_MAP_MARGIN = 10_000


def linked_snps(data: TraitData, leads: Ints) -> pd.DataFrame:
    """Each lead SNP with each SNP that is near it and in LD with it.

    Parameters
    ----------
    data : TraitData
    leads : array
        Rows of the SNPs.

    Returns
    -------
    DataFrame
        ``ld.tsv``.
    """
    leads, pairs = np.unique(leads), [np.zeros((3, 0))]
    places = pd.DataFrame(
        {"chrom": data.snps["chrom"].iloc[leads].to_numpy(), "bin": data.pos[leads] // REACH}
    )
    for (chrom, _), group in places.groupby(["chrom", "bin"], sort=False).indices.items():
        own, centres = unit_columns(data.dosages(leads[group])), data.pos[leads[group]]
        rows = data.between(chrom, centres[0] - REACH, centres[-1] + REACH)
        r2 = np.round(np.hstack([own.T @ unit_columns(part) for part in data.in_chunks(rows)]) ** 2, 9)
        a, b = np.nonzero((r2 >= LEAST_R2) & (np.abs(data.pos[rows] - centres[:, None]) <= REACH))
        pairs.append(np.array([leads[group][a], rows[b], r2[a, b]]))
    first, second, values = np.hstack(pairs)
    columns = data.ids[first.astype(int)], data.ids[second.astype(int)], values
    return pd.DataFrame(dict(zip(TABLES["ld"], columns, strict=True)))


def heat_map(data: TraitData, interval: Interval, lead: int, first: int, last: int) -> pd.DataFrame:
    """The r2 between the lead SNP and the strongest SNP of each of some equal runs of a stretch's SNPs.

    Parameters
    ----------
    data : TraitData
    interval : Interval
    lead : int
    first, last : int
        The stretch, in bases. It is widened if it has few SNPs.

    Returns
    -------
    DataFrame
        The rows of ``locus_ld.tsv``, without the locus.
    """
    pos = data.pos[interval.rows]
    gaps = np.maximum(np.maximum(min(first, data.pos[lead]) - pos, pos - max(last, data.pos[lead])), 0)
    inside = np.flatnonzero(gaps <= max(HEAT_MAP_MARGIN, np.sort(gaps)[: HEAT_MAP_SNPS // 2][-1]))
    runs = np.array_split(inside, min(HEAT_MAP_SNPS - 1, len(inside)))
    best = [run[np.round(interval.log_p[run], 6).argmin()] for run in runs]
    rows = np.union1d(interval.rows[best], [lead])
    columns = unit_columns(data.dosages(rows))
    a, b = np.triu_indices(len(rows), 1)
    return pd.DataFrame(
        {
            "snp_a": data.ids[rows[a]],
            "snp_b": data.ids[rows[b]],
            "pos_a": data.pos[rows[a]],
            "pos_b": data.pos[rows[b]],
            "r2": np.round((columns.T @ columns)[a, b] ** 2, 4),
        }
    )
