"""The independent signals of one chromosome, by stepwise conditioning on the genes' own test."""

import heapq
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.loci.data import TraitData, sums_of_squares, variance_dof, whitened
from gwaskpsi.loci.linkage import CHANCE_Z, find_best_snp, make_scorer
from gwaskpsi.loci.probabilities import LEAST_SIGNAL, log_bayes_factor
from gwaskpsi.loci.terms import Term, find_joint_genotypes, select_term
from gwaskpsi.null import NullModel
from gwaskpsi.null.whitening import independent_columns, orthonormal_basis

NONADDITIVE = 2.0  # the log Bayes factor by which joint genotypes must beat additive effects
LEAST_DOF = 10  # conditioning stops before it uses up the samples


@dataclass(eq=False)
class Signal:
    """An association that survives conditioning on the stronger ones.

    Attributes
    ----------
    gene : namedtuple
        The row of the gene that showed it.
    lead : int
        Its best SNP, given the stronger signals.
    log_p : float
        The gene's log p-value, given the stronger signals.
    columns : (n, k) array
        The covariates that remove it: dosages, or indicators of joint genotypes.
    members : list
        The labels of the significant genes that it explains.
    term : Term or None
        What drives it. None in a scan of z-scores.
    """

    gene: Any
    lead: int
    log_p: float
    columns: Floats
    members: list[Any] = field(default_factory=list)
    term: Term | None = None


def given(model: NullModel, signals: list[Signal]) -> NullModel:
    """The null model with the signals as covariates.

    Parameters
    ----------
    model : NullModel
    signals : list of Signal

    Returns
    -------
    NullModel
        With the same variance components.
    """
    if not signals:
        return model
    columns = np.hstack([signal.columns for signal in signals])
    return model.given(columns[:, independent_columns(columns)])


def span(model: NullModel, signal: Signal) -> Floats:
    """An orthonormal basis of a signal's whitened columns.

    Parameters
    ----------
    model : NullModel
    signal : Signal

    Returns
    -------
    (N, k) array
    """
    return orthonormal_basis(whitened(model, signal.columns[:, independent_columns(signal.columns)]))


def find_signals(data: TraitData, model: NullModel, genes: pd.DataFrame, threshold: float) -> list[Signal]:
    """Separate the significant genes of a chromosome into independent signals.

    The best gene gives the first signal. The others are tested again with it as a covariate, the best one
    that is still significant gives the next, and so on. Conditioning seldom makes a gene much more
    significant, so a gene is tested again only when its last p-value is the best that is left.

    Parameters
    ----------
    data : TraitData
    model : NullModel
        The chromosome's.
    genes : DataFrame
        Its significant genes, best first, as `describe_loci` takes them.
    threshold : float
        The p-value below which a gene is significant.

    Returns
    -------
    list of Signal
        In the order in which they were found. Each gene is a member of one.
    """
    rows = list(genes.itertuples())
    windows: dict[bytes, list[Any]] = {}  # genes with the same SNPs and p-value share a test
    for gene in rows:
        windows.setdefault(np.r_[gene.snps, gene.neg_log10_p].tobytes(), []).append(gene)
    queue = [(log_p_of(same[0]), order, 0, same) for order, same in enumerate(windows.values())]
    heapq.heapify(queue)
    signals: list[Signal] = []
    current, explained = model, []
    while queue:
        log_p, order, tested_given, same = heapq.heappop(queue)
        if tested_given == len(signals):
            signals.append(signal_of(data, current, same[0], log_p, threshold, genes["lead"].to_numpy(int)))
            signals[-1].members += [gene.Index for gene in same]
            current = given(model, signals)
            continue
        log_p = _conditional_log_p(data, model, current, same[0], threshold)
        if log_p < np.log(threshold):
            heapq.heappush(queue, (log_p, order, len(signals), same))
        else:
            explained.append(same)

    bases = [span(model, signal) for signal in signals]
    for same in explained:
        best = 0
        if len(signals) > 1:
            fit = _fit(model, _features(data, same[0]))
            best = int(np.argmax([np.sum((fit @ basis) ** 2) for basis in bases]))
        signals[best].members += [gene.Index for gene in same]
    return signals


def log_p_of(gene: Any) -> float:
    """The natural log of a gene's p-value in the scan.

    Parameters
    ----------
    gene : namedtuple
        A row of the genes' table.

    Returns
    -------
    float
    """
    return -float(gene.neg_log10_p) * np.log(10)


def signal_of(
    data: TraitData, model: NullModel, gene: Any, log_p: float, threshold: float, seeds: Ints | None
) -> Signal:
    """A gene's signal under a model: its best SNP, its driver's joint genotypes, or its burden.

    Parameters
    ----------
    data : TraitData
    model : NullModel
    gene : namedtuple
        A row of the genes' table.
    log_p : float
        The gene's log p-value under the model.
    threshold : float
        The p-value below which a gene is significant.
    seeds : array or None
        The lead SNPs of the chromosome's significant genes. With None, the lead SNP stays in the window.

    Returns
    -------
    Signal
    """
    squares = data.chi_squares(model, gene.snps)
    # Among SNPs that tie, the scan's own lead comes first, and then position decides, not rounding error.
    tied = np.asarray(gene.snps)[squares >= squares.max() * (1 - 1e-6)]
    lead = window_lead = int(gene.lead if gene.lead in tied else tied[0])
    if seeds is not None:
        lead = find_best_snp(data, make_scorer(data, model), window_lead, seeds, threshold)
    term = select_term(data, model, gene.gene, driver_snps(gene), window_lead, lead)
    if term.kind == "burden":
        return Signal(gene, lead, log_p, term.column, term=term)
    if term.kind == "combination" and data.chi_squares(model, np.array([lead]))[0] < CHANCE_Z**2:
        # No single SNP shows the signal, so the window's best may have nothing to do with it.
        lead = int(driver_snps(gene)[np.round(data.chi_squares(model, driver_snps(gene)), 6).argmax()])
    columns = [data.dosages([lead])]
    joint = nonadditive(data, model, driver_snps(gene))
    if joint and joint[1] > evidence(model, columns[0]) + NONADDITIVE:
        columns.append(joint[0])
    if term.kind == "combination":
        columns.append(term.column)
    return Signal(gene, lead, log_p, np.hstack(columns), term=term)


def nonadditive(data: TraitData, model: NullModel, rows: Ints) -> tuple[Floats, float] | None:
    """The joint genotypes of some SNPs, if they fit clearly better than the SNPs' additive effects.

    Parameters
    ----------
    data : TraitData
    model : NullModel
    rows : array
        The SNPs.

    Returns
    -------
    tuple or None
        The genotypes' indicators (n x k), and their log Bayes factor against the model.
    """
    if not (classes := _joint_genotypes(data, rows)).size:
        return None
    joint = evidence(model, classes)
    return (classes, joint) if joint > evidence(model, data.dosages(rows)) + NONADDITIVE else None


def driver_snps(gene: Any) -> Ints:
    """The SNPs that a gene's driver chose, if any.

    Parameters
    ----------
    gene : namedtuple
        A row of the genes' table.

    Returns
    -------
    array
        Their rows, ascending.
    """
    chosen = gene.driver_snps
    return np.sort(np.asarray(chosen if np.ndim(chosen) else [], int))


def _joint_genotypes(data: TraitData, rows: Ints) -> Floats:
    """The centred indicators of `find_joint_genotypes`."""
    indicators = find_joint_genotypes(data, rows)[0]
    return indicators - indicators.mean(axis=0)


def evidence(model: NullModel, columns: Floats) -> float:
    """The log Bayes factor for normal effects of some columns (n x k) under a model.

    Parameters
    ----------
    model : NullModel
    columns : (n, k) array

    Returns
    -------
    float
    """
    features = whitened(model, columns)
    if not features.any():
        return 0.0
    fit, log_determinant = _ridge_fit(model, features)
    explained = np.abs(fit @ model.residual)
    if not model.gaussian and explained > 0:  # corrected as the score of the fit would be
        explained = model.score(fit[:, None])[0] ** 2 / explained
    return float(log_bayes_factor(explained, log_determinant, variance_dof(model)))


def _ridge_fit(model: NullModel, features: Floats) -> tuple[Floats, float]:
    """The residual's fit on whitened features with effects of a typical size, and log det(I + VD)."""
    variance = 2 * LEAST_SIGNAL / max(float(sums_of_squares(features).sum()), 1e-30)
    matrix = variance * features.T @ features + np.eye(features.shape[1])
    effects = variance * np.linalg.solve(matrix, model.residual @ features)
    return features @ effects, np.linalg.slogdet(matrix)[1]


def _fit(model: NullModel, columns: Floats) -> Floats:
    return _ridge_fit(model, whitened(model, columns))[0]


def _features(data: TraitData, gene: Any) -> Floats:
    """The columns that made a gene significant: its lead SNP, its burdens, and what its driver chose."""
    chosen = driver_snps(gene)
    columns = data.dosages(np.union1d(chosen[:: len(chosen) // 50 + 1], [gene.lead]))
    return np.hstack([columns, data.burdens_of(gene.gene), _joint_genotypes(data, chosen)])


def _conditional_log_p(
    data: TraitData, model: NullModel, current: NullModel, gene: Any, threshold: float
) -> float:
    """A gene's log p-value under the `current` model; 0, without a test, if its signal is clearly gone.

    It is gone if what made the gene significant has lost most of its fit, and neither that nor any SNP of the
    window comes near the threshold.
    """
    if current.dof < LEAST_DOF:
        return 0.0
    features, near = _features(data, gene), chdtri(1, threshold**0.6)
    before, after = (_fit(fitted, features) @ fitted.residual for fitted in (model, current))
    if after < min(before / 2, near) and data.chi_squares(current, gene.snps).max() < near:
        return 0.0
    return float(np.nan_to_num(data.test(np.asarray(gene.snps), current, gene.gene)))
