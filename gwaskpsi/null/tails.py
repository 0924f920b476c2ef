"""The law of a whitened residual under the null, and the exact p-values that follow from it."""

from typing import NamedTuple

from scipy import special

from gwaskpsi.arrays import Floats
from gwaskpsi.psi.tails import projection_tail, quadratic_tail


class Tails(NamedTuple):
    """The null distribution of the residual, from which every exact p-value follows.

    Attributes
    ----------
    dof : int
        N, the residual's number of coordinates.
    sigma : float or None
        Their standard deviation, if it is known: they are then normal, and scores are divided by it.
        If it is not, the residual is uniform on the sphere of squared radius N.
    """

    dof: int
    sigma: float | None = None

    @property
    def known(self) -> bool:
        """Whether sigma is known."""
        return self.sigma is not None

    @property
    def unit(self) -> float:
        """What the residual is divided by."""
        return self.sigma or 1.0

    def projection(self, sums_of_squares: Floats, rank: int) -> Floats:
        """F tests, or chi-square tests if sigma is known.

        Parameters
        ----------
        sums_of_squares : ndarray
            The squared lengths of the residual's projections on some subspaces.
        rank : int
            The dimension of each subspace.

        Returns
        -------
        ndarray
            Log p-values.
        """
        return projection_tail(sums_of_squares, rank, self.dof, self.known)

    def quantile(self, p: float, rank: int) -> float:
        """Invert `projection`.

        Parameters
        ----------
        p : float
        rank : int

        Returns
        -------
        float
            The sum of squares that has this p-value.
        """
        if self.known:
            return float(special.chdtri(rank, p))
        return float(self.dof * special.betainccinv(rank / 2, (self.dof - rank) / 2, p))

    def quadratic(self, eigenvalues: Floats, value: float) -> float:
        """The upper tail of a quadratic form r'Ar.

        Parameters
        ----------
        eigenvalues : ndarray
            Those of A, ascending. Zeros may be left out.
        value : float

        Returns
        -------
        float
            log P(r'Ar >= value).
        """
        return quadratic_tail(eigenvalues[-self.dof :], value, self.dof, self.known)
