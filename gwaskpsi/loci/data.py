"""What this stage needs to know about one trait."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.io.calls import chunks
from gwaskpsi.null import NullModel, TraitNull
from gwaskpsi.psi.tails import projection_tail
from gwaskpsi.settings import Settings


@dataclass(frozen=True, eq=False, kw_only=True)
class TraitData:
    """One trait, with its genotypes, null models and annotation.

    Attributes
    ----------
    snps : DataFrame
        The SNPs that passed the filters, in genome order: ``snp``, ``chrom``, ``pos``, ``effect_allele``,
        ``other_allele`` and ``frequency``. SNPs are addressed by their row in this table.
    read : callable
        From rows of `snps` to dosages, samples x SNPs, from 0 to 2 with NaN for missing.
    null : TraitNull
    y : (n,) array
        The trait in its own units.
    samples : sequence of str
        The samples' ids.
    annotation : DataFrame
        All genes: ``gene``, ``name``, ``chrom``, ``start``, ``end``, ``strand`` and ``description``.
    test : callable
        From a window's rows of `snps`, a null model and the gene's id to the natural log of its p-value.
    settings : Settings
    ploidy : int
    consequences : DataFrame, optional
        A row for each variant and gene: ``row`` (of `snps`), ``gene`` (its id), ``consequence`` (``lof``,
        ``missense`` or ``other``) and ``terms`` (of the Sequence Ontology).
    burdens : callable, optional
        From a gene's id to its burdens of damaging variants: a samples x k array for each burden test.
    """

    snps: pd.DataFrame
    read: Callable[[Ints], Floats]
    null: TraitNull
    y: Floats
    samples: Sequence[str]
    annotation: pd.DataFrame
    test: Callable[[Ints, NullModel, str], float]
    settings: Settings
    ploidy: int = 2
    consequences: pd.DataFrame | None = None
    burdens: Callable[[str], dict[str, Floats]] | None = None

    @cached_property
    def pos(self) -> Ints:
        """The SNPs' positions."""
        return self.snps["pos"].to_numpy(np.int64)

    @cached_property
    def ids(self) -> np.ndarray:
        """The SNPs' ids."""
        return self.snps["snp"].to_numpy(object)

    @cached_property
    def chromosomes(self) -> dict[str, Ints]:
        """The rows of each chromosome's SNPs."""
        return self.snps.groupby("chrom", sort=False, observed=True).indices

    @cached_property
    def _gene_rows(self) -> dict[str, Ints]:
        return self.annotation.groupby("chrom", sort=False, observed=True).indices

    def genes_on(self, chrom: str) -> pd.DataFrame:
        """A chromosome's rows of the annotation.

        Parameters
        ----------
        chrom : str

        Returns
        -------
        DataFrame
            Empty if it has no genes.
        """
        return self.annotation.iloc[self._gene_rows.get(chrom, [])]

    def chrom_of(self, row: int) -> str:
        """The chromosome of a SNP.

        Parameters
        ----------
        row : int
            Of `snps`.

        Returns
        -------
        str
        """
        return self.snps["chrom"].iat[row]

    def between(self, chrom: str, first: int, last: int) -> Ints:
        """The rows of a chromosome's SNPs from base `first` to base `last`, both included.

        Parameters
        ----------
        chrom : str
        first, last : int

        Returns
        -------
        ndarray of int
            Rows of `snps`.
        """
        rows = self.chromosomes.get(chrom, np.zeros(0, int))
        pos = self.pos[rows[0] : rows[-1] + 1] if len(rows) else rows
        return rows[np.searchsorted(pos, first) : np.searchsorted(pos, last, "right")]

    def dosages(self, rows: Ints | Sequence[int]) -> Floats:
        """Read centred dosages, with the mean in place of a missing call.

        Parameters
        ----------
        rows : sequence of int
            Of `snps`.

        Returns
        -------
        ndarray
            Samples x SNPs.
        """
        values = np.array(self.read(np.asarray(rows, int)), dtype=float, order="F")
        missing = np.isnan(values)
        values[missing] = 0
        values -= values.sum(axis=0) / np.maximum(len(values) - missing.sum(axis=0), 1)
        values[missing] = 0
        return values

    def burdens_of(self, gene: str | None) -> Floats:
        """A gene's centred burdens of damaging variants.

        Parameters
        ----------
        gene : str or None
            Its id.

        Returns
        -------
        ndarray
            Samples x burdens. Most genes have no column.
        """
        found = self.burdens(gene) if self.burdens and gene else {}
        columns = np.hstack([np.zeros((len(self.y), 0)), *found.values()])
        return columns - columns.mean(axis=0)

    def in_chunks(self, rows: Ints) -> Iterator[Floats]:
        """`dosages` of consecutive parts of `rows`, each of a few megabytes.

        Parameters
        ----------
        rows : ndarray of int
            Of `snps`.

        Yields
        ------
        ndarray
            Centred dosages, samples x SNPs.
        """
        return (self.dosages(rows[part]) for part in chunks(len(rows), len(self.y)))

    def chi_squares(self, model: NullModel, rows: Ints) -> Floats:
        """The squared standardised scores of any number of SNPs under a model.

        Parameters
        ----------
        model : NullModel
        rows : ndarray of int
            Of `snps`; at least one.

        Returns
        -------
        ndarray
            One for each SNP.
        """
        return np.concatenate([chi_squares(model, whitened(model, part)) for part in self.in_chunks(rows)])

    def log_p(self, model: NullModel, chi_squares: Floats) -> Floats:
        """The natural log p-values of single columns, from their `chi_squares` under a model.

        Parameters
        ----------
        model : NullModel
        chi_squares : ndarray

        Returns
        -------
        ndarray
            One for each column.
        """
        sigma = self.settings.sigma
        return projection_tail(chi_squares / (sigma or 1.0) ** 2, 1, model.dof, sigma is not None)


def whitened(model: NullModel, columns: Floats) -> Floats:
    """Whiten centred columns. One that the covariates explain becomes zero, not rounding error.

    Parameters
    ----------
    model : NullModel
    columns : (n, k) array

    Returns
    -------
    (N, k) array
    """
    result = model.whiten(columns)
    result[:, sums_of_squares(result) < 1e-7 * np.maximum(sums_of_squares(columns), 1.0)] = 0
    return result


def sums_of_squares(columns: Floats) -> Floats:
    """Each column's squared length.

    Parameters
    ----------
    columns : (n, k) array

    Returns
    -------
    (k,) array
    """
    return np.einsum("ij,ij->j", columns, columns)


def unit_columns(columns: Floats) -> Floats:
    """The columns scaled to length 1, so that products of centred ones are correlations.

    Parameters
    ----------
    columns : (n, k) array

    Returns
    -------
    (n, k) array
        A column of zeros stays so.
    """
    return columns / np.sqrt(np.maximum(sums_of_squares(columns), 1e-30))


def chi_squares(model: NullModel, columns: Floats) -> Floats:
    """The squared standardised scores of whitened columns, corrected for a binary or tied trait.

    Parameters
    ----------
    model : NullModel
    columns : (N, k) array

    Returns
    -------
    (k,) array
    """
    return model.score(columns) ** 2 / np.maximum(sums_of_squares(columns), 1e-30)


def variance_dof(model: NullModel) -> float:
    """The degrees of freedom of the residual variance: infinite if it follows from the mean, as for cases.

    Parameters
    ----------
    model : NullModel

    Returns
    -------
    float
    """
    return np.inf if model.kind == "binary" else model.dof


def distances(genes: pd.DataFrame, pos: int) -> Ints:
    """Bases from each gene's span to a position: 0 inside it.

    Parameters
    ----------
    genes : DataFrame
        With ``start`` and ``end``.
    pos : int

    Returns
    -------
    array
    """
    return np.maximum(np.maximum(genes["start"].to_numpy() - pos, pos - genes["end"].to_numpy()), 0)


def r2_with(data: TraitData, lead: int, rows: Ints) -> Floats:
    """The squared correlations of some SNPs' dosages with one SNP's.

    Parameters
    ----------
    data : TraitData
    lead : int
        The one SNP.
    rows : (m,) array
        The others.

    Returns
    -------
    (m,) array
    """
    own = unit_columns(data.dosages([lead]))[:, 0]
    return np.minimum(np.concatenate([own @ unit_columns(part) for part in data.in_chunks(rows)]) ** 2, 1)
