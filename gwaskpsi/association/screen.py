"""The first pass of `--screen`: a valid p-value for every window of a block at once.

Each part of the gene's p-value tests only its best candidates of the whole block, and a part that has no
first pass counts as untested. So the p-value is never too small, and is nearly the full one where small.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.association.combine import cauchy_log_p
from gwaskpsi.association.methods import ChosenMethods
from gwaskpsi.association.search import UNTESTED, Windows
from gwaskpsi.scores import BlockScores

PROMISING = 5e-4  # a gene with a smaller first p-value gets every test
MARGIN = 50  # ... and so does one within this factor of Bonferroni's threshold


def promising_level(alpha: float, n_genes: int) -> float:
    """Choose the first-pass p-value below which a gene gets every test.

    Parameters
    ----------
    alpha : float
    n_genes : int
        In the whole scan.

    Returns
    -------
    float
    """
    return min(max(PROMISING, MARGIN * alpha / max(n_genes, 1)), 1.0)


def first_pass(
    block: BlockScores,
    begin: Ints,
    end: Ints,
    methods: ChosenMethods,
    level: float,
    burdens: Sequence[Mapping[str, Floats]] = (),
) -> tuple[Floats, Ints]:
    """Test all the windows of a block roughly.

    Parameters
    ----------
    block : BlockScores
    begin, end : ndarray
        Each window's first SNP, and one past its last.
    methods : ChosenMethods
    level : float
        From `promising_level`.
    burdens : sequence of dict
        Those of each window's gene, by method.

    Returns
    -------
    log_p : ndarray
        Of the primary method; NaN if the covariates explain all the window's SNPs.
    lead : ndarray
        Each window's SNP with the smallest p-value.
    """
    size = block.genotypes.size
    windows = Windows(begin, end, min(4 * level, 1), max(size, 64), burdens)
    parts = [methods.needed[name] for name in methods.weights]
    untested = np.full(len(begin), math.log(UNTESTED))
    log_p = np.column_stack(
        [part.first_pass(block, windows) if part.first_pass else untested for part in parts]
    )
    chi_squares = np.where(block.variances > 0, block.u**2 / np.maximum(block.variances, 1e-300), -1.0)[:size]
    return _combine(log_p, np.array(list(methods.weights.values())), np.rint(chi_squares * 1e7), begin, end)


@compiled
def _combine(
    log_p: Floats, weights: Floats, chi_squares: Floats, begin: Ints, end: Ints
) -> tuple[Floats, Ints]:
    combined, lead = np.full(len(begin), np.nan), np.empty(len(begin), np.int64)
    for window in range(len(begin)):
        lead[window] = begin[window] + chi_squares[begin[window] : end[window]].argmax()
        defined = ~np.isnan(log_p[window])
        if chi_squares[lead[window]] >= 0 and defined.any():
            combined[window] = cauchy_log_p(log_p[window][defined], weights[defined] / weights[defined].sum())
    return combined, lead
