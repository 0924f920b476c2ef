"""A locus' effect in the trait's own units, corrected for its having been selected."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtri, ndtri_exp

from gwaskpsi.arrays import Floats
from gwaskpsi.loci.data import TraitData, chi_squares, whitened
from gwaskpsi.loci.signals import Signal, log_p_of
from gwaskpsi.null import NullModel
from gwaskpsi.null.logistic import LOGISTIC_VARIANCE

TAIL = 0.025  # beyond each end of the interval


def selective_estimate(z: float, cutoff: float) -> tuple[float, float, float]:
    """Estimate the mean of Z ~ N(mean, 1), which was reported only because |Z| exceeded a cutoff.

    The estimate is the mean of the conditional likelihood, phi(z - mean) / P(|Z| > cutoff), under Jeffreys'
    prior for a truncated normal. Its maximum would fall to nearly 0 for any z just past the cutoff.

    The limit nearer to 0 inverts the conditional distribution of Z. The other is the usual one: selection
    only inflates |Z|, so that limit keeps its level, and the conditional one would fall to nearly 0.

    Parameters
    ----------
    z : float
    cutoff : float
        From 0, for no selection, to |z|.

    Returns
    -------
    estimate, low, high : float
        With a 95% interval.
    """
    size, margin = abs(z), -float(ndtri(TAIL))
    if cutoff <= 0 or size > cutoff + 8:
        return z, z - margin, z + margin

    def log_selected(mean: Any) -> Any:
        return np.logaddexp(log_ndtr(mean - cutoff), log_ndtr(-mean - cutoff))

    means = np.linspace(-8, size + 8, 2001)
    gap = cutoff - np.abs(means)
    hazard = np.exp(-(gap**2) / 2 - log_ndtr(-gap)) / np.sqrt(2 * np.pi)
    log_likelihood = -((size - means) ** 2) / 2 - log_selected(means)
    weights = np.exp(log_likelihood - log_likelihood.max()) * np.sqrt(1 + gap * hazard - hazard**2)
    estimate = min(float(weights @ means / weights.sum()), size)
    low = brentq(lambda mean: log_ndtr(mean - size) - log_selected(mean) - np.log(TAIL), -10, size)
    return (estimate, low, size + margin) if z > 0 else (-estimate, -size - margin, -low)


def plain_effect(y: Floats, model: NullModel, dosage: Floats) -> tuple[float, float]:
    """The effect per unit of dosage in the trait's own units, or on the log odds, and its standard error.

    Parameters
    ----------
    y : (n,) array
        The trait.
    model : NullModel
    dosage : (n, 1) array

    Returns
    -------
    effect, se : float
        By generalised least squares with the model's covariance, or by Firth's logistic regression.
    """
    if model.kind == "binary":
        fit = model.firth(dosage - dosage.min())
        return float(fit.beta[0]), float(fit.se[0])
    x, y = model.whiten(np.column_stack([dosage, y - y.mean()])).T
    effect = x @ y / (x @ x)
    return float(effect), float(np.sqrt(np.sum((y - effect * x) ** 2) / (model.dof - 1) / (x @ x)))


def get_effect_unit(model: NullModel) -> str:
    """Return the `effect_unit` of a trait's effects."""
    return "odds ratio" if model.kind == "binary" else "trait units"


def to_reported_scale(model: NullModel, effects: Floats) -> Floats:
    """Turn a binary trait's log odds ratios into odds ratios, and leave other effects as they are."""
    return np.exp(np.minimum(effects, 700)) if model.kind == "binary" else effects


def effect_columns(data: TraitData, model: NullModel, signal: Signal, threshold: float) -> dict[str, Any]:
    """The columns of ``loci.tsv`` on the effect of the term that drives the signal.

    Parameters
    ----------
    data : TraitData
    model : NullModel
        With the stronger signals as covariates, as when this one was selected.
    signal : Signal
    threshold : float
        The p-value below which a gene is significant.

    Returns
    -------
    dict
    """
    assert signal.term is not None
    dosage, binary = signal.term.column, model.kind == "binary"
    unit = {"effect_unit": get_effect_unit(model), "effect_term": signal.term.label}
    if not (column := whitened(model, dosage)).any():
        return unit | {"beta_note": "no effect can be estimated: the covariates explain this SNP"}
    z = -float(ndtri_exp(data.log_p(model, chi_squares(model, column))[0] - np.log(2)))
    cutoff, note = _cutoff(z, signal, threshold)
    if signal.term.kind != "allele":
        note += f"; effect is per {signal.term.label}, and beta is the lead SNP's"
    elif signal.columns.shape[1] > 1:
        note += "; this SNP shows only part of the signal"
    plain, se = plain_effect(data.y, model, dosage)
    se = max(se, 1e-12 * abs(plain))  # the SNP may explain the trait entirely
    if cutoff:  # the trait was tested on another scale: this estimate passed by that margin, or that ratio
        size = abs(plain / se)
        cutoff = float(np.clip(min(size - (z - cutoff), size * cutoff / z), 0, 2 * z))
    effects = se * np.array([*selective_estimate(plain / se, cutoff), plain / se])
    explained = effects[0] ** 2 * np.mean(dosage**2)
    total = explained + LOGISTIC_VARIANCE if binary else max(float(np.var(data.y)), explained)
    names = ("effect", "effect_low", "effect_high", "effect_plain")
    return unit | {
        **dict(zip(names, to_reported_scale(model, effects), strict=True)),
        "effect_se": se,
        "variance_explained": explained / total,
        "beta_note": note,
    }


def _cutoff(z: float, signal: Signal, threshold: float) -> tuple[float, str]:
    """The least |z| with which the term would still have been reported, and a note that says why.

    A gene's log p-value falls by about a half for each unit of its best SNP's chi-square, whichever test
    drives it. Even in a gene that would pass without it, that SNP is the best of its window.
    """
    n_snps = len(signal.gene.snps)
    best_of_window = -float(ndtri((1 - 0.5 ** (1 / n_snps)) / 2)) if n_snps > 1 else 0.0  # the null median
    margin = np.log(max(threshold, 1e-300)) - max(signal.log_p, log_p_of(signal.gene))
    if margin > -1e-6:
        cutoff = max(float(np.sqrt(max(z * z - 2 * margin, 0))), best_of_window)
        return min(cutoff, z), "beta is inflated by selection; effect is conditioned on passing the threshold"
    if n_snps > 1:
        return min(
            best_of_window, z
        ), "beta is inflated by selection; effect allows for choosing the best SNP"
    return 0.0, "not selected by its p-value; effect is not corrected"


def genotype_labels(data: TraitData, row: int) -> tuple[Floats, np.ndarray]:
    """Each sample's copies of a SNP's effect allele, and its genotype as text, such as ``A/G``.

    Parameters
    ----------
    data : TraitData
    row : int

    Returns
    -------
    copies : (n,) array
        The nearest whole number, or NaN for a missing call.
    labels : (n,) array of str
        None for a missing call.
    """
    copies = np.rint(data.read(np.array([row]))[:, 0] * data.ploidy / 2)
    effect, other = (str(data.snps[name].iat[row]) for name in ("effect_allele", "other_allele"))
    labels = [
        "/".join([other] * (data.ploidy - count) + [effect] * count) for count in range(data.ploidy + 1)
    ]
    return copies, np.array([*labels, None], object)[np.nan_to_num(copies, nan=-1).astype(int)]


def genotype_means(trait: Floats, copies: Floats, labels: np.ndarray) -> pd.DataFrame:
    """The count, mean and standard error of the trait in each genotype, given `genotype_labels`.

    Parameters
    ----------
    trait : (n,) array
    copies, labels : (n,) array

    Returns
    -------
    DataFrame
        The rows of ``locus_genotypes.tsv``, without the locus and the SNP.
    """
    rows = []
    for count in np.unique(copies[~np.isnan(copies)]):
        values = trait[copies == count]
        se = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
        rows.append((labels[copies == count][0], int(count), len(values), values.mean(), se))
    return pd.DataFrame(rows, columns=["genotype", "copies", "n", "mean", "se"])
