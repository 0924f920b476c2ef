"""What the genotypes say about a set of samples, before any trait is looked at."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.null.adjust import checked_kinship
from gwaskpsi.null.profile import MISSING_RATE, Profile, profile_samples
from gwaskpsi.null.relatives import Relatives
from gwaskpsi.null.specification import MIN_DOF, design_basis
from gwaskpsi.null.structure import Reader, cross_product, leading_vectors, principal_components
from gwaskpsi.null.whitening import working_type
from gwaskpsi.settings import Settings

type Names = Sequence[str] | np.ndarray | pd.Series
Arrays = dict[str, Floats]

MAX_CHROMOSOMES = 32  # with more, they are scaffolds ...
SCAFFOLD_GROUPS = 10  # ... and share this many models
MIN_BACKGROUND = 0.1  # the share of the SNPs that must remain once a group is left out
CACHED_BYTES = 2**28  # keep each group's part of the kinship if they all fit in this
MAX_COMPONENTS = 20


def left_out_groups(chromosomes: Names) -> dict[str, int]:
    """Decide which chromosomes are left out of the kinship together.

    Parameters
    ----------
    chromosomes : sequence of str
        The chromosome of each SNP.

    Returns
    -------
    dict
        Each chromosome's group, from 0. Up to 32 chromosomes are each a group of their own. More are taken
        for scaffolds, and share ten groups with nearly equal numbers of SNPs.
    """
    codes, names = pd.factorize(np.asarray(chromosomes))
    groups = np.arange(len(names))
    if len(names) > MAX_CHROMOSOMES:
        sizes, loads = np.bincount(codes), np.zeros(SCAFFOLD_GROUPS, dtype=int)
        for index in np.argsort(-sizes, kind="stable"):
            groups[index] = loads.argmin()
            loads[groups[index]] += sizes[index]
    return dict(zip(names, groups.tolist(), strict=True))


class Cohort:
    """All that the traits of one set of samples share.

    Parameters
    ----------
    read : callable
        ``read(indices)`` gives the samples' dosages (samples x SNPs, 0 to 2, NaN for missing) at those of
        the cohort's filtered SNPs.
    chromosomes : sequence of str
        The chromosome of each of those SNPs.
    covariates : ndarray or None
        Samples x columns, without the intercept.
    kinship : ndarray or None
        Stands in for the kinship of the SNPs, and is used whole.
    settings : Settings
    groups : dict, optional
        From `left_out_groups`; by default, of `chromosomes`.
    sex : ndarray, optional
        As in a .fam: 1 male, 2 female, 0 unknown.
    families : sequence of str, optional
        Each sample's family id.
    remember : callable, optional
        ``remember(name, compute)`` gives the arrays that ``compute()`` reads from the genotypes, perhaps from
        a cache.
    """

    def __init__(
        self,
        read: Reader,
        chromosomes: Names,
        covariates: Floats | None,
        kinship: Floats | None,
        settings: Settings,
        *,
        groups: Mapping[str, int] | None = None,
        sex: Ints | None = None,
        families: Names | None = None,
        remember: Callable[[str, Callable[[], Arrays]], Arrays] | None = None,
    ) -> None:
        self.read, self.settings = read, settings
        codes, names = pd.factorize(np.asarray(chromosomes))
        self.n_snps = len(codes)
        self.n = n = len(read(np.arange(min(self.n_snps, 1))) if covariates is None else covariates)
        self.covariates = np.empty((n, 0)) if covariates is None else covariates
        rank = design_basis(n, covariates).shape[1]

        self._leave_out = settings.structure == "lmm" and kinship is None
        self._groups: dict[str, int] = {}
        if self._leave_out:
            self._groups = dict(left_out_groups(chromosomes) if groups is None else groups)
        self.n_groups = max(self._groups.values(), default=0) + 1
        self._snp_groups = np.array([self.group_of(name) for name in names], dtype=np.int8)[codes]

        mixed = settings.structure == "lmm"
        self._kinship = checked_kinship(kinship, n) if mixed and kinship is not None else None
        self._parts: dict[int, Floats] = {}
        self._latest: dict[int, Floats] = {}  # the one part at hand, if they do not all fit

        def compute() -> Arrays:
            profile = profile_samples(read, n, codes, list(map(str, names)), sex, families, kernels=mixed)
            arrays = {f"feature {name}": values for name, values in profile.features.items()}
            arrays |= {f"kernel {name}": matrix for name, matrix in profile.kernels.items()}
            if settings.structure == "pcs":
                arrays["components"] = self._components(kinship, n - rank - MIN_DOF)
            return arrays | (self._cross_products() if self._leave_out else {})

        arrays = compute() if remember is None else remember("cohort", compute)
        self.profile = Profile(_named(arrays, "feature "), _named(arrays, "kernel "))
        self.components = arrays.get("components", np.empty((n, 0)))
        self._kinship = arrays.get("total", self._kinship)
        self._parts = {int(group): part for group, part in _named(arrays, "part ").items()}
        missing = self.profile.features.get(MISSING_RATE) if self._leave_out else None
        called = None if missing is None else 1 - missing
        self.relatives = None if self._kinship is None else Relatives(self._kinship, called)

    def group_of(self, chrom: str) -> int:
        """The group whose null model the genes of a chromosome are tested against.

        Parameters
        ----------
        chrom : str

        Returns
        -------
        int
            Always 0 if no chromosome is left out of a kinship.
        """
        return self._groups.get(chrom, 0)

    def kinship(self, group: int) -> Floats | None:
        """The kinship in a group's null model.

        Parameters
        ----------
        group : int

        Returns
        -------
        ndarray or None
            Samples x samples; None without a mixed model.
        """
        if self._kinship is None or not self._leave_out:
            return self._kinship
        if not self._is_left_out(group):
            return self._kinship / max(self.n_snps, 1)
        kinship = self._kinship - self._part(group)
        kinship /= int(np.sum(self._snp_groups != group))
        return kinship

    def left_out(self, group: int) -> Floats | None:
        """What the whole genome's kinship has that a group's null model lacks.

        Parameters
        ----------
        group : int

        Returns
        -------
        ndarray or None
            Their difference, samples x samples; None if the model has the whole kinship.
        """
        if self._kinship is None or not (self._leave_out and self._is_left_out(group)):
            return None
        inside = int(np.sum(self._snp_groups == group))
        change = self._kinship * (-inside / self.n_snps)
        change += self._part(group)
        change /= self.n_snps - inside
        return change

    @property
    def kinship_source(self) -> str | None:
        """`given`, `other chromosomes` or `all SNPs`; None without a mixed model."""
        if not self._leave_out:
            return None if self._kinship is None else "given"
        return "other chromosomes" if any(map(self._is_left_out, range(self.n_groups))) else "all SNPs"

    def _is_left_out(self, group: int) -> bool:
        """A group stays in its own kinship if hardly any other SNPs remain, as on a single chromosome."""
        return bool(np.sum(self._snp_groups != group) >= max(MIN_BACKGROUND * self.n_snps, 1))

    def _cross_products(self) -> Arrays:
        """The sum over all SNPs, and each group's part of it if they all fit in memory."""
        arrays: Arrays = {"total": np.zeros((self.n, self.n), dtype=working_type(self.n), order="F")}
        for group in range(self.n_groups):
            part = self._part(group)
            arrays["total"] += part
            if part.nbytes * self.n_groups <= CACHED_BYTES:
                arrays[f"part {group}"] = part
        return arrays

    def _part(self, group: int) -> Floats:
        if group in self._parts:
            return self._parts[group]
        if group not in self._latest:  # each trait's model needs it, and so does the threshold
            self._latest.clear()
            self._latest[group] = cross_product(self.read, np.flatnonzero(self._snp_groups == group), self.n)
        return self._latest[group]

    def _components(self, kinship: Floats | None, most: int) -> Floats:
        wanted = self.settings.n_pcs
        count = min(min(MAX_COMPONENTS, self.n // 4) if wanted is None else wanted, most)
        if count == 0 or (kinship is None and self.n_snps == 0):
            return np.empty((self.n, 0))
        if kinship is None:
            return principal_components(self.read, self.n_snps, self.n, count)
        return leading_vectors(np.asarray(kinship), count)


def _named(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): arrays[name] for name in sorted(arrays) if name.startswith(prefix)}
