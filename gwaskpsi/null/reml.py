"""Restricted maximum likelihood for one variance component."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack
from scipy.optimize import minimize_scalar

from gwaskpsi.arrays import Floats
from gwaskpsi.errors import InputError
from gwaskpsi.null.whitening import Rotation, inverse_root

MAX_HERITABILITY = 0.9999


class Likelihood:
    """The restricted likelihood of y ~ N(C b, s2 (I + ratio K)), at a cost of O(n) for each ratio.

    K is reduced to a tridiagonal T in a basis whose first vector is the residual of y on C. Then the
    determinant is the product of the pivots of I + ratio T, and y'Py is the residual's squared length over
    the last pivot. That takes a fraction of the time and memory of an eigendecomposition.
    """

    def __init__(self, y: Floats, design: Floats, kinship: Floats) -> None:
        rank = design.shape[1]
        self.dof = len(y) - rank
        rotation = Rotation.of(np.column_stack([design, y]))
        self.sum_of_squares = float((y[rank] - rotation.reflectors[rank] @ (y @ rotation.pivots)) ** 2)
        reduce, query = lapack.get_lapack_funcs(("sytrd", "sytrd_lwork"), (kinship,))
        space = int(query(self.dof, lower=True)[0])
        _, diagonal, beside, _, _ = reduce(
            rotation.compress(kinship, rank), lower=True, lwork=space, overwrite_a=True
        )
        self.diagonal, self.beside = diagonal[::-1].astype(float), beside[::-1].astype(float)
        self.mean_eigenvalue = float(self.diagonal.mean())
        lowest = eigvalsh_tridiagonal(self.diagonal, self.beside, select="i", select_range=(0, 0))[0]
        if lowest < -max(abs(self.mean_eigenvalue), 1e-6):
            raise InputError(
                f"The kinship matrix has an eigenvalue of {lowest:.3g}, so it is not a covariance. "
                "Give similarities between samples, not distances."
            )
        # Stay clear of eigenvalues below 0, which come from rounding or from missing calls.
        floor = (1 / MAX_HERITABILITY - 1) * self.mean_eigenvalue
        self.max_ratio = 1 / (floor - 2 * min(lowest, 0.0)) if self.mean_eigenvalue > 1e-9 else 0.0

    def _terms(self, ratio: float) -> tuple[float, float]:
        pivots = lapack.dpttrf(1 + ratio * self.diagonal, ratio * self.beside)[0]
        return float(np.log(pivots).sum()), self.sum_of_squares / pivots[-1]

    def profiled(self, ratio: float) -> float:
        """-2 log likelihood, up to a constant, at the best s2.

        Parameters
        ----------
        ratio : float
            The genetic variance over the residual variance.

        Returns
        -------
        float
        """
        log_determinant, sum_of_squares = self._terms(ratio)
        return log_determinant + self.dof * float(np.log(sum_of_squares))

    def unit(self, ratio: float) -> float:
        """-2 log likelihood, up to a constant, at s2 = 1.

        Parameters
        ----------
        ratio : float
            The genetic variance over the residual variance.

        Returns
        -------
        float
        """
        return sum(self._terms(ratio))

    def best_ratio(self, deviance: Callable[[float], float]) -> float:
        """Minimise a deviance: on a grid, since it can have two modes, then by Brent's method.

        Parameters
        ----------
        deviance : callable
            A function of the ratio, such as `profiled` or `unit`.

        Returns
        -------
        float
            The ratio of genetic to residual variance at the minimum, which may be 0.
        """
        if self.max_ratio == 0:
            return 0.0
        grid = np.linspace(np.log(1e-4 / self.mean_eigenvalue), np.log(self.max_ratio), 25)
        values = [deviance(np.exp(point)) for point in grid]
        best = int(np.argmin(values))
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        fit = minimize_scalar(lambda point: deviance(np.exp(point)), bounds=bounds, options={"xatol": 1e-7})
        if deviance(0.0) <= fit.fun + 1e-9:
            return 0.0
        return float(np.exp(fit.x if fit.fun < values[best] else grid[best]))

    def heritability(self, ratio: float) -> float:
        """The share of the variance that K explains once it is scaled to a mean eigenvalue of 1.

        Parameters
        ----------
        ratio : float
            The genetic variance over the residual variance.

        Returns
        -------
        float
        """
        return 1 - 1 / (1 + ratio * self.mean_eigenvalue)


def decorrelation(kinship: Floats, rotation: Rotation, ratio: float, noise: float = 1.0) -> Floats | None:
    """The inverse Cholesky factor of noise * (I + ratio K) in the complement of the design; None for I.

    Parameters
    ----------
    kinship : ndarray
    rotation : Rotation
        Of the design.
    ratio : float
        The genetic variance over that of the noise.
    noise : float
        The variance of the noise.

    Returns
    -------
    ndarray or None
        N x N, lower triangular.
    """
    if ratio == 0:
        return None
    covariance = rotation.compress(kinship, rotation.rank)
    covariance *= ratio * noise
    covariance[np.diag_indices_from(covariance)] += noise
    return inverse_root(covariance)
