"""Follow a signal along its chromosome: the SNPs that are linked to it, and the best of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtr

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.io.calls import chunks
from gwaskpsi.loci.data import TraitData, unit_columns, whitened
from gwaskpsi.null import NullModel

# From m rows of SNPs to their z-scores (m x t, for t independent traits) and to columns of unit length
# (k x m) whose products are the correlations of those z-scores.
type Scorer = Callable[[Ints], tuple[Floats, Floats]]

CHANCE_Z = 4.0  # a z-score, or a correlation over its standard error, that chance seldom reaches
MIN_LINKED_R2, TIGHT_R2 = 0.05, 0.5
SUPPORT_DROP = 2 * np.log(1000)  # a SNP whose chi-square is this far below the lead's has 1/1000 of its odds
MIN_GAP = 50  # SNPs without a trace of a signal, after which it has ended


@dataclass(frozen=True)
class Neighbourhood:
    """The SNPs around a lead SNP, as far as its signal extends.

    Attributes
    ----------
    rows : (m,) array
    z : (m, t) array
    r : (m,) array
        The correlation of each SNP's z-scores with the lead's.
    lead_z : (t,) array
    chance_r : float
        The largest |r| that two unlinked SNPs are likely to have.
    """

    rows: Ints
    z: Floats
    r: Floats
    lead_z: Floats
    chance_r: float

    @property
    def chi_squares(self) -> Floats:
        return np.sum(self.z**2, axis=1)

    @property
    def linked_mask(self) -> Bools:
        """The SNPs in tight LD with the lead, and those in LD that are strong enough to be its cause."""
        lead_chi_square = float(self.lead_z @ self.lead_z)
        min_r2 = np.clip(self.chance_r**2, MIN_LINKED_R2, TIGHT_R2)
        min_chi_square = min(lead_chi_square / 2, lead_chi_square - SUPPORT_DROP)
        return (self.r**2 >= TIGHT_R2) | ((self.r**2 >= min_r2) & (self.chi_squares >= min_chi_square))

    @property
    def signal_mask(self) -> Bools:
        """The linked SNPs, and those whose z-scores may come from LD that is too weak to be seen in r."""
        return self.linked_mask | (self.chi_squares > chdtri(self.z.shape[1], 2 * ndtr(-CHANCE_Z)))


def make_scorer(data: TraitData, model: NullModel) -> Scorer:
    """Return the `Scorer` of one trait under a null model."""

    def score_snps(rows: Ints) -> tuple[Floats, Floats]:
        columns = whitened(model, data.dosages(rows))
        lengths = np.maximum(np.linalg.norm(columns, axis=0), 1e-15)
        return (model.score(columns) / lengths)[:, None], unit_columns(columns)

    return score_snps


def find_neighbourhood(data: TraitData, scorer: Scorer, lead: int, seeds: Ints) -> Neighbourhood:
    """Score SNPs outward from `lead` until the signal has ended on both sides.

    It has ended after a gap of `MIN_GAP` SNPs, or of as many as lie between `lead` and the farthest linked
    SNP on that side. So the extent adapts to the panel's LD and density, and has no limit in bases.
    `seeds` are SNPs of the chromosome that are scored at any distance; a linked one extends the search.
    """
    chromosome, (lead_z, lead_column) = data.chromosomes[data.chrom_of(lead)], scorer(np.array([lead]))
    rows, z, r = np.zeros(0, int), lead_z[:0], np.zeros(0)
    pending = np.union1d(seeds, [lead]).astype(int)
    while len(pending):
        for part in chunks(len(pending), len(data.y)):
            part_z, columns = scorer(pending[part])
            z, r = np.vstack([z, part_z]), np.r_[r, lead_column[:, 0] @ columns]
        rows = np.r_[rows, pending]
        neighbourhood = Neighbourhood(rows, z, r.clip(-1, 1), lead_z[0], CHANCE_Z / np.sqrt(len(data.y)))
        first, last = find_extent(neighbourhood, lead)
        pending = np.setdiff1d(np.arange(max(first, chromosome[0]), min(last, chromosome[-1]) + 1), rows)
    return neighbourhood


def find_extent(neighbourhood: Neighbourhood, lead: int) -> tuple[int, int]:
    """Return the first and last row of a signal's extent, with the gap that ends it on each side."""
    limits = []
    for direction in (-1, 1):
        offsets = direction * (neighbourhood.rows - lead)
        linked_offset = int(offsets[neighbourhood.linked_mask].max(initial=0))
        gap = max(MIN_GAP, linked_offset)
        hits = np.sort(np.r_[linked_offset, offsets[neighbourhood.signal_mask & (offsets > linked_offset)]])
        last_hit = hits[np.argmax(np.diff(hits, append=np.inf) > gap)]
        limits.append(int(lead + direction * (last_hit + gap)))
    return limits[0], limits[1]


def find_best_snp(
    data: TraitData, scorer: Scorer, start: int, seeds: Ints, threshold: float, r_error: float = 0.0
) -> int:
    """Move from the SNP `start` to the best SNP of the same signal, whether or not a window holds that.

    A stronger SNP shows the same signal if the two are in tight LD, or if they are in LD beyond chance and
    conditioning on it weakens the lead to a p-value above `threshold`.
    `r_error` is the standard error of the scorer's correlations, and `seeds` are as for `find_neighbourhood`.
    """
    lead = start
    while True:
        neighbourhood = find_neighbourhood(data, scorer, lead, seeds)
        chi_squares, r, lead_z = neighbourhood.chi_squares, neighbourhood.r, neighbourhood.lead_z
        lead_chi_square, (first, last) = float(lead_z @ lead_z), find_extent(neighbourhood, lead)
        residuals = np.sum((lead_z - r[:, None] * neighbourhood.z) ** 2, axis=1)
        variances = 1 - r**2 + r_error**2 * chi_squares
        explains = residuals < variances * min(lead_chi_square, chdtri(len(lead_z), threshold))
        is_near = (neighbourhood.rows >= first) & (neighbourhood.rows <= last)
        in_ld = np.abs(r) >= neighbourhood.chance_r - CHANCE_Z * r_error * is_near
        eligible = (chi_squares > lead_chi_square * (1 + 1e-6)) & ((r**2 >= TIGHT_R2) | (in_ld & explains))
        if not eligible.any():
            return lead
        # Among SNPs that tie, position decides, and not rounding error.
        lead = int(
            neighbourhood.rows[eligible & (chi_squares >= chi_squares[eligible].max() * (1 - 1e-6))].min()
        )
