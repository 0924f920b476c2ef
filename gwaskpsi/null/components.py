"""Variance components beside the kinship: shared environments, dominance, epistasis and missing calls.

A mixed model calibrates the tests of dosages because its kinship is the covariance of dosages. The tests also
look at heterozygosity and at products of SNPs, and relatives share more than alleles. Each such source of
resemblance has a kernel, which joins the kinship if the trait shows it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.null.profile import DOMINANCE, MISSINGNESS, NAMED_FAMILIES
from gwaskpsi.null.whitening import Whitener

FAMILIES, EPISTASIS = "families", "epistasis"
SOURCES = {
    FAMILIES: "an effect that each of {count} families or clusters of relatives shares",
    NAMED_FAMILIES: "an effect that the samples of each family id share",
    EPISTASIS: "interactions across the genome (the kinship's entries, squared)",
    DOMINANCE: "dominance across the genome",
    MISSINGNESS: "the pattern of missing calls, which marks genotyping batches",
}
# The fall in deviance that a kernel must bring. Those that could take a part of a gene's signal need more.
EVIDENCE = {FAMILIES: 9.0, EPISTASIS: 7.0, NAMED_FAMILIES: 3.0, DOMINANCE: 3.0, MISSINGNESS: 3.0}
PROMISING = 0.7  # a kernel is fitted if its score test gives this share of that
MAX_COMPONENTS = 3
MAX_SHARE = 0.98


@dataclass(frozen=True)
class Component:
    """A kernel, and its share of the variance that it explains together with the kernels before it."""

    name: str
    clusters: Ints | None = None  # of FAMILIES
    share: float = 0.0

    def kernel(self, kinship: Floats, kernels: Mapping[str, Floats]) -> Floats:
        """Build this variance component's covariance.

        Parameters
        ----------
        kinship : ndarray
            Samples x samples.
        kernels : mapping of ndarray
            Other such matrices, by name of component.

        Returns
        -------
        ndarray
            A new matrix, samples x samples, whose centred diagonal has a mean of 1.
        """
        if self.clusters is not None:
            matrix = (self.clusters[:, None] == self.clusters).astype(kinship.dtype)
        elif self.name == EPISTASIS:
            means = kinship.mean(axis=0)
            matrix = kinship - means
            matrix -= (means - means.mean())[:, None]
            matrix *= matrix
        else:
            matrix = kernels[self.name].astype(kinship.dtype)
        matrix /= _variance(matrix)
        return matrix

    @property
    def source(self) -> str:
        """What the component stands for, in words."""
        count = 0 if self.clusters is None else np.count_nonzero(np.bincount(self.clusters) > 1)
        return SOURCES[self.name].format(count=count)


def combined(kinship: Floats, components: Sequence[Component], kernels: Mapping[str, Floats]) -> Floats:
    """Mix the components' kernels into a kinship.

    Parameters
    ----------
    kinship : ndarray
    components : sequence of Component
    kernels : mapping
        Those of `Profile`.

    Returns
    -------
    ndarray
        The kinship itself, if there is no component.
    """
    total = kinship
    for component in components:
        part = component.kernel(kinship, kernels)
        part *= component.share
        part += total * ((1 - component.share) / _variance(total))
        total = part
    return total


def next_component(
    y: Floats,
    whitener: Whitener,
    deviance: Callable[[Floats], float],
    kinship: Floats,
    chosen: Sequence[Component],
    families: Sequence[Ints],
    kernels: Mapping[str, Floats],
) -> Component | None:
    """Find the kernel that the model lacks most.

    Each is screened by its REML score test. The best is then fitted.

    Parameters
    ----------
    y : ndarray
        The trait as it is tested.
    whitener : Whitener
        Of the present model.
    deviance : callable
        The REML deviance of the model with another kinship.
    kinship : ndarray
    chosen : sequence of Component
        Those in the present model.
    families : sequence of ndarray
        Ways to sort the samples into families.
    kernels : mapping
        Those of `Profile`.

    Returns
    -------
    Component or None
    """
    names = {component.name for component in chosen}
    options = [Component(name) for name in (EPISTASIS, *kernels) if name not in names]
    options += [Component(FAMILIES, clusters) for clusters in families]

    present = combined(kinship, chosen, kernels)
    deviates = _score_tests(y, whitener, present, options, lambda option: option.kernel(kinship, kernels))
    needed = np.array([EVIDENCE[option.name] for option in options])
    excess = np.maximum(deviates, 0) ** 2 - PROMISING * needed
    if excess.max(initial=0) <= 0:
        return None

    best = options[int(excess.argmax())]
    fit = minimize_scalar(
        lambda share: deviance(combined(kinship, [*chosen, replace(best, share=share)], kernels)),
        bounds=(0, MAX_SHARE),
        options={"xatol": 0.05},
    )
    return (
        replace(best, share=round(float(fit.x), 3))
        if fit.fun < deviance(present) - EVIDENCE[best.name]
        else None
    )


def _score_tests(
    y: Floats,
    whitener: Whitener,
    present: Floats,
    options: list[Component],
    kernel: Callable[[Component], Floats],
) -> list[float]:
    """Each option's score, (y'PEPy - tr PE) / 2 for its kernel E, in standard errors.

    The information of two kernels is tr(PEPF) / 2. The part that the present kinship and the scale explain
    is taken off.
    """
    from scipy.sparse import csr_array

    def inner(first: Floats, second: Floats) -> float:
        return float(np.einsum("ij,ij->j", first, second).sum(dtype=float))

    whitened = whitener.apply(y[:, None])
    errors = whitener.transpose(whitened)[:, 0] / np.sqrt(np.mean(whitened**2))
    precision = whitener.precision(present.dtype)
    if whitener.scales is not None:  # they scale the kernels too
        errors *= whitener.scales
        precision *= whitener.scales
        precision *= whitener.scales[:, None]
    errors = errors.astype(present.dtype)
    sandwich = precision @ present @ precision
    trace = inner(precision, present)
    known = np.linalg.pinv([[len(whitened), trace], [trace, inner(sandwich, present)]], 1e-9)

    deviates = []
    for option in options:
        matrix = kernel(option)
        shared = np.array([inner(precision, matrix), inner(sandwich, matrix)])
        score = float(errors @ matrix @ errors) - shared[0]
        if option.clusters is None:
            matrix = precision @ matrix
        else:  # of low rank, which spares a product of n x n matrices
            members = csr_array((np.ones(len(y), present.dtype), (option.clusters, np.arange(len(y)))))
            matrix = members @ (members @ precision).T * matrix[0, 0]
        own = inner(matrix, matrix.T)
        information = own - shared @ known @ shared
        deviates.append(score / np.sqrt(2 * information) if information > 1e-4 * own > 0 else 0.0)
    return deviates


def _variance(kernel: Floats) -> float:
    """The variance among the samples that a kernel implies."""
    return max(float(kernel.diagonal().mean(dtype=float) - kernel.mean(dtype=float)), 1e-12)
