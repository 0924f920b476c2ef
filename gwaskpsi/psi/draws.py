"""The sampler: a tilt and an event, laid out for `blocks.draw_blocks`."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.psi.blocks import BLOCK, comparison_steps, draw_blocks, split_loadings
from gwaskpsi.psi.forms import LENGTH
from gwaskpsi.psi.lanes import LANES
from gwaskpsi.psi.problem import Problem
from gwaskpsi.psi.tilt import Tilt

POOL = 1 << 16
FEW_OTHERS = 128  # up to this many coordinates, summing squared normals is quicker than drawing a chi-square


@cache
def _pools(dtype: type) -> tuple[Floats, Floats]:
    """The normal's and the exponential's quantiles, shuffled: their moments have no sampling error."""
    shares = np.random.default_rng(0).permutation((np.arange(POOL) + 0.5) / POOL)
    pools = np.array([ndtri(shares) / ndtri(shares).std(), -np.log(shares)])
    normals, exponentials = np.concatenate([pools, pools[:, :BLOCK]], axis=1).astype(dtype)
    return normals, exponentials


class Draws(NamedTuple):
    """The draws that were kept, as `blocks.draw_blocks` describes them."""

    values: Floats  # draws x (M + 2)
    weights: Floats
    halves: Ints
    blocks: int


class Sampler:
    """Draws from a tilt, within a problem's event.

    Parameters
    ----------
    problem : Problem
    tilt : Tilt
    thinning : float
        The value of the tilt's exponent above which the first block's draws are thinned. It then adapts.
    boundary : (M + 2,) array, optional
        A row. Draws on its negative side are thinned the more.
    """

    def __init__(self, problem: Problem, tilt: Tilt, thinning: float, boundary: Floats | None = None) -> None:
        forms, dtype = problem.forms, problem.dtype
        self.forms, self.tilt, self.thinning = forms, tilt, thinning
        rows, early = np.zeros((2, len(tilt.exponent))), len(problem.offsets)
        rows[0] = tilt.exponent
        if boundary is not None:
            rows[1] = boundary
            early = max(early, 1 + int(rows[:, :LENGTH].nonzero()[1].max(initial=0)))
        columns: Floats = np.ascontiguousarray(tilt.whitened, dtype)
        first_late = forms.spans[early, 0] if early < len(forms.spans) else columns.shape[1]
        loadings = split_loadings(columns, forms.weights[early:], first_late)
        self._draw = partial(
            draw_blocks,
            *loadings,
            forms.spans[:early],
            forms.weights.astype(dtype),
            comparison_steps(problem.pairs, len(problem.offsets)),
            problem.offsets.astype(dtype),
            rows,
            forms.dof,
            forms.known,
            *_pools(dtype),
        )

    def draw(self, blocks: int, rng: np.random.Generator) -> Draws:
        """Draw some blocks.

        Parameters
        ----------
        blocks : int
            The most to draw.
        rng : numpy.random.Generator

        Returns
        -------
        Draws
        """
        forms, shape = self.forms, (blocks, 2, LANES)
        pooled = forms.dof if forms.dof - forms.size <= FEW_OTHERS else forms.size
        picks = (rng.random((blocks, pooled + 1)) * POOL).astype(np.int64)
        others = rng.chisquare((forms.dof - pooled) / 2, shape) if pooled < forms.dof else np.zeros(shape)
        values, weights, halves, blocks, self.thinning = self._draw(picks, others, self.thinning)
        return Draws(values.T, weights, halves, blocks)
