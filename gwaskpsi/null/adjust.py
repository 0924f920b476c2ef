"""Decide the form of a trait's null model, from the trait and from genome-wide summaries alone.

The plain model has the given covariates, the kinship, and one residual variance. Four things are added where
the trait calls for them: lines in place of their replicates, covariates, unequal variances, and variance
components. No gene is looked at.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gwaskpsi.arrays import Floats
from gwaskpsi.errors import InputError
from gwaskpsi.io.text import examples
from gwaskpsi.null.builder import Builder, sets_aside
from gwaskpsi.null.model import NullModel
from gwaskpsi.null.profile import Profile
from gwaskpsi.null.relatives import Relatives
from gwaskpsi.null.specification import Specification, check_trait
from gwaskpsi.null.transform import outliers, trait_kind
from gwaskpsi.null.whitening import working_type
from gwaskpsi.settings import Settings


def fit_null(
    y: Floats, covariates: Floats | None = None, *, kinship: Floats | None = None, settings: Settings
) -> NullModel:
    """Choose and fit the null model of a trait, as far as that can be done without the genome's SNPs.

    Parameters
    ----------
    y : ndarray
        (n,), finite.
    covariates : ndarray, optional
        n x c, without the intercept.
    kinship : ndarray, optional
        n x n, for a mixed model.
    settings : Settings

    Returns
    -------
    NullModel
    """
    if kinship is not None:
        kinship = checked_kinship(kinship, len(y))
    relatives = None if kinship is None else Relatives(kinship)
    return specify(y, covariates, relatives, Profile(), settings).fit(kinship)


def checked_kinship(kinship: Floats, n: int) -> Floats:
    """A given kinship, in the precision that is used for `n` samples.

    Parameters
    ----------
    kinship : array_like
    n : int

    Returns
    -------
    ndarray
    """
    kinship = np.asarray(kinship, dtype=working_type(n))
    if kinship.shape != (n, n) or not np.isfinite(kinship).all():
        raise InputError(f"The kinship must be a {n} x {n} matrix of finite numbers.")
    return kinship


def specify(
    y: Floats,
    covariates: Floats | None,
    relatives: Relatives | None,
    profile: Profile,
    settings: Settings,
    weights: Floats | None = None,
    ids: Sequence[str] | None = None,
) -> Specification:
    """Decide the form of a trait's null model.

    Parameters
    ----------
    y : ndarray
    covariates : ndarray or None
        Samples x columns, without the intercept.
    relatives : Relatives or None
        Of the whole genome's kinship, for a mixed model.
    profile : Profile
    settings : Settings
    weights : ndarray, optional
        Known relative precisions of the measurements.
    ids : sequence of str, optional
        To name samples by.

    Returns
    -------
    Specification
    """
    y = np.asarray(y, dtype=float)
    design, kind = check_trait(y, covariates), trait_kind(y, settings)
    columns = (
        np.empty((len(y), 0)) if covariates is None else np.asarray(covariates, float).reshape(len(y), -1)
    )
    if weights is not None and not (
        np.shape(weights) == y.shape and np.all((weights > 0) & (weights < np.inf))
    ):
        raise InputError(f"The weights must be positive numbers, one for each of the {len(y)} samples.")
    errors = np.ones(len(y)) if weights is None else 1 / np.asarray(weights, float)
    notes = []
    if kind == "continuous" and len(far := outliers(y, design)):
        names = [f"{ids[i] if ids is not None else f'number {i + 1}'} ({y[i]:g})" for i in far]
        fate = "Such a value is set aside" if sets_aside(settings) else "It stays in the tests"
        notes.append(
            f"The value of sample {examples(names, 5)} is far from all others, as if mistyped. {fate}."
        )
    if kind == "binary":
        y = (y == y.max()).astype(float)

    builder = Builder(y, kind, columns, errors, relatives, profile, settings)
    lines = builder.lines()
    if lines is None or not lines.identical:  # a subpopulation of small variance can pass for a clone
        builder.add_means_and_variances(trusted=weights is not None)
        lines = builder.lines()
    if lines is not None:
        builder = builder.of_lines(lines)
        builder.add_means_and_variances(trusted=weights is not None)
        notes.append(
            f"{len(y):,} samples were averaged into {len(lines.counts):,} lines, because samples of nearly "
            "the same genotype (replicates, clones or copied records) agree in the trait more than the "
            "kinship explains." + " The trait is each line's share of cases." * (kind == "binary")
        )
    builder.add_components()
    builder.add_ancestry()
    return replace(builder.form, lines=lines, adjustments=(*notes, *builder.sentences()))
