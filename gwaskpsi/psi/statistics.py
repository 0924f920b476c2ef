"""The test statistics of the summed selected kernel, and their tails."""

import math
from typing import NamedTuple

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats
from gwaskpsi.psi.forms import CONSTANT
from gwaskpsi.psi.linalg import eigenvalues
from gwaskpsi.psi.problem import Curved, Flat, Tail
from gwaskpsi.psi.prototype import likelihood_ratio, mirrored_sum_of_squares, projector_test, typical_theta
from gwaskpsi.psi.scores import Kernels, Score, Subset
from gwaskpsi.psi.tails import quadratic_tail

STATISTICS = ("hsic", "krr", "kpcr")
DEEPEST_FIT = 10.0  # the largest T / rank that is sampled on the lower side, where r'Hr is 2e-5 of its mean
NO_VARIATION = "the selected kernels do not vary"
NO_COMPONENT = "the selected kernels have no principal component above the floor"
CONSTANT_STATISTIC = "the selected kernels span every dimension, so the statistic is constant"


def why_hsic_undefined(score: Score, subset: Subset) -> str:
    """Tell why the HSIC statistic of a summed kernel has no p-value: it is 0, or the same for every trait.

    Parameters
    ----------
    score : Score
        An HSIC score.
    subset : set of int
        The kernels to sum.

    Returns
    -------
    str
        Empty if it has one.
    """
    kernels = score.kernels
    if not any(kernels.varies[index] for index in subset):
        return NO_VARIATION
    width = sum(len(score.single_forms[index].weights) for index in subset)
    if 0 < min(width, len(kernels.x)) < kernels.dof:
        return ""
    matrix = score.form(subset).matrix()
    scale = score.hsic_factor * np.abs(kernels.joined(subset)).max() ** 2
    if kernels.standardised:
        matrix -= np.trace(matrix) / len(matrix) * np.eye(len(matrix))
    return "" if np.abs(matrix).max() > 1e-9 * scale else CONSTANT_STATISTIC


def hsic_tail(score: Score, subset: Subset) -> float:
    """Test a summed kernel by HSIC, without selection.

    Parameters
    ----------
    score : Score
        An HSIC score.
    subset : set of int
        The kernels to sum.

    Returns
    -------
    float
        The exact log p-value.
    """
    kernels = score.kernels
    if score.name == "unbiased":
        spectrum = eigenvalues(score.form(subset).matrix())
    else:
        spectrum = kernels.spectrum(subset)[0] * score.hsic_factor
    shift = sum(score.single_forms[index].shift for index in sorted(subset)) / kernels.dof
    return quadratic_tail(spectrum + shift, score.observed(subset), kernels.dof, kernels.known, shift)


@compiled
def _hat_forms(h: Floats, coordinates: Floats) -> tuple[float, float]:
    """r'Hr and r'H^2 r, kept above 0, given r along the eigenvectors of H."""
    a = b = 0.0
    for i in range(len(h)):
        term = h[i] * (coordinates[i] ** 2 + 1e-30)
        a, b = a + term, b + h[i] * term
    return a, b


class Prototype(NamedTuple):
    """A prototype's likelihood ratio, as observed."""

    h: Floats  # along the summed kernel's principal axes
    a: float  # r'Hr
    ratio: float  # T, with the sign of theta
    theta: float
    projects: bool = False  # whether H is a projector
    why_undefined: str = ""  # empty if it is defined

    @classmethod
    def of(cls, kernels: Kernels, name: str, subset: Subset) -> Prototype:
        """Fit the prototype of a summed kernel to the observed residual.

        Parameters
        ----------
        kernels : Kernels
        name : {"krr", "kpcr"}
        subset : set of int
            The kernels to sum.

        Returns
        -------
        Prototype
        """
        h = kernels.hat(name, subset)
        if not len(h) or h[-1] == 0:
            return cls(h, 0.0, 0.0, 0.0, why_undefined=NO_COMPONENT if len(h) else NO_VARIATION)
        if kernels.standardised and len(h) == kernels.dof and h[0] > h[-1] * (1 - 1e-9):
            return cls(h, 0.0, 0.0, 0.0, why_undefined=CONSTANT_STATISTIC)
        a, b = _hat_forms(h, kernels.x @ kernels.spectrum(subset)[1])
        return cls(h, a, *likelihood_ratio(h, a, b, 0.0), projects=name == "kpcr")

    def statistic(self, two_sided: bool) -> float:
        """Give the statistic that is reported.

        Parameters
        ----------
        two_sided : bool
            Whether a fit worse than chance counts too.

        Returns
        -------
        float
            T; 0 for a fit worse than chance, if one-sided.
        """
        return abs(self.ratio) if two_sided else max(self.ratio, 0.0)

    def exact(self, kernels: Kernels, two_sided: bool) -> float | None:
        """Test without selection, where the tail depends on r'Hr alone.

        Parameters
        ----------
        kernels : Kernels
        two_sided : bool
            Whether a fit worse than chance counts too.

        Returns
        -------
        float or None
            The exact log p-value; None if the tail must be sampled.
        """
        if self.projects:
            return projector_test(self.a, int(self.h.sum()), kernels.dof, kernels.known, two_sided)[1]
        return None if self._curved(two_sided) else quadratic_tail(self.h, self.a, kernels.dof, kernels.known)

    def compute_tail_bound(self, kernels: Kernels, two_sided: bool) -> float:
        """Compute an upper bound on log P(T >= T observed) without selection, in closed form.

        Along the axes of H, T = sum_i 2 log(s_i) + (1 - s_i^2) x_i^2, with s_i = 1 - theta h_i. For
        theta > 0, a term is at most (1 - (1 - h_i / max(h))^2) x_i^2. For theta < 0, it is at most
        max(-log(x_i^2), 0), so some |x_i| is at most exp(-T / (2 rank)), which also bounds that probability.
        """
        threshold, rank = self.statistic(two_sided), int(np.count_nonzero(self.h))
        log_p = quadratic_tail(1 - (1 - self.h / self.h[-1]) ** 2, threshold, kernels.dof, kernels.known)
        if two_sided:
            log_p = float(np.logaddexp(log_p, math.log(rank) - threshold / (2 * rank)))
        return min(log_p, 0.0)

    def weights(self, two_sided: bool) -> list[Floats]:
        """List the forms that the tail depends on: r'Hr, and r'H^2 r if the tail is curved.

        Parameters
        ----------
        two_sided : bool
            Whether a fit worse than chance counts too.

        Returns
        -------
        list of (rank,) arrays
            Their weights along the kernel's principal axes.
        """
        return [self.h, self.h**2] if self._curved(two_sided) else [self.h]

    def _curved(self, two_sided: bool) -> bool:
        return not self.projects and (two_sided or self.ratio > 0)

    def tail(self, at: int, width: int, two_sided: bool) -> Tail:
        """Describe the outcomes that are at least as extreme as the observed one.

        One-sided, the outcomes with T = 0 are ranked by r'Hr, so that p stays uniform.

        Parameters
        ----------
        at : int
            The place of the first form of `weights` among the values.
        width : int
            The number of values.
        two_sided : bool
            Whether a fit worse than chance counts too.

        Returns
        -------
        Tail
        """

        def beyond(bound: float, sign: float, log_share: float = 0.0) -> Flat:
            row = np.zeros(width)
            row[at], row[CONSTANT] = sign, -sign * bound
            return Flat(row, log_share)

        curved = self._curved(two_sided)
        if not two_sided:
            return [Curved(self.h, at, width, self.ratio, self.theta) if curved else beyond(self.a, 1.0)]

        # Far out on the lower side, r'Hr is too small for floating point, but the probability is known to
        # fall as exp(-T / 2).
        threshold, rank = abs(self.ratio), np.count_nonzero(self.h)
        lower = min(threshold, DEEPEST_FIT * rank)
        log_share = (lower - threshold) / 2
        if curved:
            above = self.theta if self.ratio > 0 else typical_theta(self.h, threshold, 1)
            below = typical_theta(self.h, lower, -1) if self.ratio > 0 or log_share else self.theta
            sides: Tail = [
                Curved(self.h, at, width, threshold, above),
                Curved(self.h, at, width, lower, below, log_share),
            ]
        else:
            low, high = sorted((self.a, mirrored_sum_of_squares(self.a, int(rank))))
            sides = [
                beyond(high, 1.0),
                beyond(rank * math.exp(-1 - DEEPEST_FIT) if log_share else low, -1.0, log_share),
            ]
        return sides if self.ratio > 0 else sides[::-1]
