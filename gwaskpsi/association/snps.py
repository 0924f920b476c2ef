"""Single-SNP tests, and their combination over a window."""

import numpy as np

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.association.combine import cauchy_log_p, index_of_max
from gwaskpsi.association.search import Candidates, Windows
from gwaskpsi.null.firth import Effects
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.scores import BlockScores, GeneScores
from gwaskpsi.settings import Settings

REFITTED_BELOW = 1e-3  # the p-value from which a binary trait's effect is refitted
NOTHING_LEFT = "the covariates explain every SNP"


def snp_tests(block: BlockScores) -> tuple[Floats, Floats, Floats]:
    """Test each SNP of a block alone.

    Parameters
    ----------
    block : BlockScores

    Returns
    -------
    beta, se, log_p : ndarray
        NaN if the covariates explain the SNP. Effects per copy are generalised least squares estimates on
        the scale of the tested trait, and for a binary trait log odds ratios: one-step estimates, or Firth's
        if p is small. Where a one-step score was corrected, so is its standard error.
    """
    size, model, tails = block.genotypes.size, block.model, block.tails
    variances = np.where(block.variances[:size] > 0, block.variances[:size], np.nan)
    slopes = (model.residual @ block.whitened[:, :size]) / variances
    chi_squares = block.u[:size] ** 2 / variances
    noise = tails.unit**2 if tails.known else np.maximum(tails.dof - chi_squares, 0) / (tails.dof - 1)
    errors = np.sqrt(noise / variances)
    if not model.gaussian:
        errors *= np.divide(
            np.abs(slopes),
            np.sqrt(chi_squares / variances) * tails.unit,
            out=np.full(size, 1 / model.scale),
            where=chi_squares > 1e-12,
        )
    beta, se = slopes * model.scale, errors * model.scale
    refitted, effects = block.once(_refit)
    if effects is not None:
        beta[refitted], se[refitted] = effects.beta, effects.se
    per_copy = 2 / block.genotypes.ploidy  # dosages run from 0 to 2 at any ploidy
    return beta * per_copy, se * per_copy, tails.projection(chi_squares, 1)


def snp_notes(block: BlockScores) -> np.ndarray:
    """Say which effects of `snp_tests` were refitted.

    Parameters
    ----------
    block : BlockScores

    Returns
    -------
    ndarray
        Text or None for each SNP. A cell is empty if the carriers of an allele are all cases or all controls.
    """
    notes, (refitted, effects) = np.full(block.genotypes.size, None), block.once(_refit)
    if effects is not None:
        notes[refitted] = np.where(effects.empty_cell, "Firth fit; empty cell", "Firth fit")
    return notes


def _refit(block: BlockScores) -> tuple[Ints, Effects | None]:
    """One step from the null model is far off for a large log odds ratio."""
    size = block.genotypes.size
    snps = np.flatnonzero(
        block.u[:size] ** 2 > block.variances[:size] * block.tails.quantile(REFITTED_BELOW, 1)
    )
    binary = block.model.kind == "binary" and len(snps) > 0
    return snps, block.model.firth(block.genotypes.raw[:, snps]) if binary else None


def acat(gene: GeneScores, settings: Settings) -> Outcome:
    """The Cauchy combination of a window's single-SNP tests, with equal weights (Liu et al. 2019).

    Parameters
    ----------
    gene : GeneScores
    settings : Settings

    Returns
    -------
    Outcome
        It selects the best SNP, and the statistic is that SNP's u^2 / V.
    """
    snps = np.flatnonzero(gene.snp_variances > 0)
    if len(snps) == 0:
        return Outcome.undefined(NOTHING_LEFT)
    chi_squares = gene.snp_scores[snps] ** 2 / gene.snp_variances[snps]
    best = index_of_max(chi_squares)
    combined = cauchy_log_p(gene.tails.projection(chi_squares, 1), np.full(len(snps), 1 / len(snps)))
    return Outcome(combined, statistic=float(chi_squares[best]), selected=(int(snps[best]),))


def acat_first_pass(block: BlockScores, windows: Windows) -> Floats:
    """`acat` for all the windows of a block.

    Parameters
    ----------
    block : BlockScores
    windows : Windows

    Returns
    -------
    ndarray
        Log p-values.
    """
    snps = np.flatnonzero(block.variances[: block.genotypes.size] > 0)
    chi_squares = block.u[snps] ** 2 / block.variances[snps]
    found = Candidates(snps[:, None], np.ones(len(snps)), block.tails.projection(chi_squares, 1), chi_squares)
    return found.by_window(np.searchsorted(snps, windows.end) - np.searchsorted(snps, windows.begin), windows)


def acat_effect(gene: GeneScores, rng: np.random.Generator) -> tuple[Floats, float] | None:
    """Draw one SNP.

    Parameters
    ----------
    gene : GeneScores
    rng : Generator

    Returns
    -------
    tuple
        Its whitened dosage, and its weight.
    """
    return gene.whitened(rng.integers(gene.size, size=1))[:, 0], 1 / gene.size
