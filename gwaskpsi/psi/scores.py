"""Kernels as low-rank factors, and the association scores of their sums."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from gwaskpsi.arrays import Floats
from gwaskpsi.psi.forms import Form, Forms
from gwaskpsi.psi.linalg import gram, principal_axes, root, signed_factor
from gwaskpsi.psi.prototype import hat_spectrum

HSIC_SCORES = ("centred", "biased", "unbiased")
TIE = 1e-9  # scores this close, relatively, are equal
LEAST_NOISE = 1e-5  # share of the residual that is taken to lie outside the kernels' span
CACHED_NUMBERS = 5e7  # in the spectra of summed kernels

Subset = frozenset[int]


def tie_floor(best: Any) -> Any:
    """Give the lowest score that counts as tied with the best.

    Parameters
    ----------
    best : float or array

    Returns
    -------
    float or array
    """
    return best - TIE * abs(best)


@dataclass
class Kernels:
    """Centred kernels K_j = F_j F_j' and the residual r, in d coordinates that span the kernels."""

    factors: Sequence[Floats]  # d x k_j
    x: Floats  # (d,) the coordinates of r
    n: int  # samples
    dof: int  # N, the dimension of r
    known: bool  # whether sigma is known; if not, r lies on the sphere of squared radius N
    rho: float = 1.0  # |r|^2 / N
    standardised: bool = True  # whether r was scaled to |r|^2 = N, so that its length is no evidence
    sums_of_squares: Floats | None = None  # r'K_j r, if corrected for a trait that is not Gaussian
    unbiased: Sequence[Floats] = ()  # each kernel's `unbiased_matrix` (d = N), for that score alone
    components: int | None = None  # of KPCR; None keeps all above the floor
    _spectra: dict[Subset, tuple[Floats, Floats]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        share = float(self.x @ self.x) / self.dof
        if not self.known and len(self.x) < self.dof and 1 - LEAST_NOISE < share < 1 + LEAST_NOISE:
            # If the kernels' span holds all of r, p is 0. Leave a little outside, for the samplers.
            self.x = self.x * np.sqrt((1 - LEAST_NOISE) / share)
            self.sums_of_squares = (
                None if self.sums_of_squares is None else self.sums_of_squares * (1 - LEAST_NOISE) / share
            )
        self.factors = [
            root(gram(factor))[0] if factor.shape[1] > len(factor) > 0 else factor for factor in self.factors
        ]

    def __len__(self) -> int:
        return len(self.factors)

    @cached_property
    def singletons(self) -> tuple[Subset, ...]:
        """Each kernel, as a subset."""
        return tuple(frozenset([index]) for index in range(len(self)))

    @cached_property
    def varies(self) -> list[bool]:
        """Whether each centred kernel differs from 0."""
        return [bool(np.count_nonzero(factor)) for factor in self.factors]

    def joined(self, subset: Iterable[int]) -> Floats:
        """Give a factor F of the summed kernel FF'.

        Parameters
        ----------
        subset : set of int
            The kernels to sum.

        Returns
        -------
        (d, k) array
        """
        return np.concatenate([self.factors[index] for index in sorted(subset)], axis=1)

    def spectrum(self, subset: Subset) -> tuple[Floats, Floats]:
        """Diagonalise the summed kernel.

        Parameters
        ----------
        subset : set of int
            The kernels to sum.

        Returns
        -------
        values : (rank,) array
            Its positive eigenvalues, ascending.
        vectors : (d, rank) array
        """
        if subset not in self._spectra:
            if len(self._spectra) * len(self.x) ** 2 > CACHED_NUMBERS:
                self._spectra.clear()
            self._spectra[subset] = principal_axes(self.joined(subset))
        return self._spectra[subset]

    def hat(self, name: str, subset: Subset) -> Floats:
        """Give the eigenvalues of the summed kernel's hat matrix.

        Parameters
        ----------
        name : {"krr", "kpcr"}
        subset : set of int
            The kernels to sum.

        Returns
        -------
        (rank,) array
            Along the vectors of `spectrum`.
        """
        return hat_spectrum(name, self.spectrum(subset)[0], self.n, self.components)


def span(products: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Express features F and the residual r in an orthonormal basis of the features' span.

    With F'F = LL', the features' coordinates are L', and those of r solve Lx = F'r. No samples are needed.

    Parameters
    ----------
    products : (k, k) array
        F'F.
    scores : (k,) array
        F'r.

    Returns
    -------
    features : (rank, k) array
    x : (rank,) array
    """
    factor, pivots = root(products)
    if not len(pivots):
        return np.zeros((1, len(products))), np.zeros(1)
    return factor.T, lapack.dtrtrs(factor[pivots], scores[pivots], lower=1)[0]


def unbiased_matrix(kernel: Floats) -> Floats:
    """Give Q such that y'Qy is the unbiased HSIC of a kernel and yy' (Slim et al. 2019, Lemma 1).

    Q is the kernel without its diagonal, centred so that its rows sum to zero with the diagonal still zero.

    Parameters
    ----------
    kernel : (n, n) array
        Uncentred.

    Returns
    -------
    (n, n) array
    """
    n = len(kernel)
    hollow = kernel - np.diag(kernel.diagonal())
    sums = hollow.sum(axis=0)
    matrix = hollow - (sums + sums[:, None]) / (n - 2) + sums.sum() / ((n - 1) * (n - 2))
    np.fill_diagonal(matrix, 0)
    return matrix / (n * (n - 3))


@dataclass
class Score:
    """The score that selects kernels: r'Q(K)r - penalty * (the number of kernels summed in K).

    Parameters
    ----------
    kernels : Kernels
    name : {"centred", "biased", "unbiased", "krr", "kpcr"}
        Which Q: one of three estimators of HSIC, or the squared hat matrix of a prototype.
    penalty : float
    """

    kernels: Kernels
    name: str
    penalty: float = 0.0
    # What `inference.compared_scores` has built for some sums of kernels, which selections share.
    compared: dict[tuple[Subset, ...], tuple[Forms, Floats, tuple[Floats, Floats]]] = field(
        default_factory=dict
    )

    @property
    def additive(self) -> bool:
        """Whether the score of a sum of kernels is the sum of their scores."""
        return self.name in HSIC_SCORES

    @property
    def hsic_factor(self) -> float:
        """1 / (n - 1)^2, which turns r'Kr into the biased HSIC."""
        return (self.kernels.n - 1.0) ** -2

    def form(self, subset: Subset) -> Form:
        """Give r'Q(K)r as a function of r, without the penalty.

        Parameters
        ----------
        subset : set of int
            The kernels to sum.

        Returns
        -------
        Form
        """
        if not self.additive:
            return Form(self.kernels.spectrum(subset)[1], self.kernels.hat(self.name, subset) ** 2)
        if len(subset) == 1:
            return self.single_forms[min(subset)]
        columns, weights, shifts = zip(*(self.single_forms[index] for index in sorted(subset)), strict=True)
        return Form(np.concatenate(columns, axis=1), np.concatenate(weights), sum(shifts))

    def observed(self, subset: Subset) -> float:
        """Give r'Q(K)r at the observed residual, without the penalty.

        Parameters
        ----------
        subset : set of int
            The kernels to sum.

        Returns
        -------
        float
        """
        if self.additive:
            return sum(self.singles[index] for index in subset)
        return float(self.form(subset).at(self.kernels.x, self.kernels.rho))

    @cached_property
    def singles(self) -> list[float]:
        """The observed r'Q(K_j)r of each kernel, without the penalty."""
        kernels = self.kernels
        if kernels.sums_of_squares is None or self.name not in ("centred", "biased"):
            forms = [self.form(subset) for subset in kernels.singletons]
            return [float(form.at(kernels.x, kernels.rho)) for form in forms]
        pairs = zip(kernels.sums_of_squares.tolist(), self.single_forms, strict=True)
        return [squares * self.hsic_factor + form.shift * kernels.rho for squares, form in pairs]

    @cached_property
    def ranking(self) -> list[int]:
        """The kernels by their own scores, best first; among equals, the lowest index first."""
        left, ranking = dict(enumerate(self.singles)), []
        while left:
            floor = tie_floor(max(left.values()))
            ranking.append(next(index for index, value in left.items() if value >= floor))
            del left[ranking[-1]]
        return ranking

    @cached_property
    def single_forms(self) -> list[Form]:
        """Each kernel's `form`, for an additive score."""
        if self.name == "unbiased":
            return [Form(*signed_factor(matrix)) for matrix in self.kernels.unbiased]
        mean = self.hsic_factor if self.name == "centred" else 0.0
        return [
            Form(
                factor, np.full(factor.shape[1], self.hsic_factor), -mean * float(np.vdot(factor.T, factor.T))
            )
            for factor in self.kernels.factors
        ]
