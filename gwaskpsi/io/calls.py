"""The one interface behind which every genotype format sits: dosages from 0 to 2, by SNP and sample."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from pathlib import Path
from typing import IO, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.errors import RunError

_CHUNK_CALLS = 2_000_000

# A parsed dosage is kept in 16 bits, as a multiple of 1 / 30,000. That holds four decimals exactly, and the
# calls of any ploidy up to 6, and of 8, 10 and 12.
_STEPS, _NO_CALL = 30_000, 65_535
_DOSAGES = np.append(np.arange(_NO_CALL) / _STEPS, np.nan).astype(np.float32)
_HARD_CALLS = np.array([0, _STEPS, 2 * _STEPS, _NO_CALL])
_TWO_BITS = np.full(_NO_CALL + 1, 4, np.uint8)
_TWO_BITS[_HARD_CALLS] = range(4)
_UNPACKED = _DOSAGES[_HARD_CALLS][(np.arange(256)[:, None] >> [0, 2, 4, 6]) & 3]

UNNAMED_ALLELES = {"counted": "A1", "other": "."}  # for the sources that name none


def snps_per_chunk(n_samples: int) -> int:
    """How many SNPs of this many samples hold a few megabytes of dosages.

    Parameters
    ----------
    n_samples : int

    Returns
    -------
    int
        At least 1.
    """
    return max(1, _CHUNK_CALLS // max(1, n_samples))


def chunks(n_snps: int, n_samples: int) -> Iterator[slice]:
    """Split SNPs into runs that each hold a few megabytes of dosages.

    Parameters
    ----------
    n_snps, n_samples : int

    Yields
    ------
    slice
    """
    step = snps_per_chunk(n_samples)
    return (slice(start, start + step) for start in range(0, n_snps, step))


def encode(dosages: ArrayLike) -> Ints:
    """Put dosages in the form that `Parsed.collect` takes.

    Parameters
    ----------
    dosages : array_like
        From 0 to 2, NaN for missing.

    Returns
    -------
    ndarray of uint16
        Of the same shape.
    """
    steps = np.rint(np.clip(np.asarray(dosages, float), 0, 2) * _STEPS)
    return np.where(np.isnan(steps), _NO_CALL, steps).astype(np.uint16)


def allele_shares(ploidy: int, n_alleles: int) -> Floats:
    """List the unphased genotypes in the order in which VCF and BGEN give their probabilities.

    Parameters
    ----------
    ploidy, n_alleles : int

    Returns
    -------
    ndarray, genotypes x alleles
        The share of a genotype's chromosomes that carry each allele.
    """
    genotypes = sorted(combinations_with_replacement(range(n_alleles), ploidy), key=lambda g: g[::-1])
    return np.array([np.bincount(genotype, minlength=n_alleles) for genotype in genotypes]) / ploidy


class Store(Protocol):
    """The dosages of one file, addressed by their place in it."""

    def read(self, rows: Ints, samples: Ints) -> Floats:
        """Read dosages as SNPs x samples: the transpose of `Reader.read`, and of most other arrays.

        Parameters
        ----------
        rows : ndarray of int
            The SNPs' places in the store.
        samples : ndarray of int
            The samples' places in it.

        Returns
        -------
        ndarray
            A new float32 array, SNPs x samples, from 0 to 2 and NaN for missing.
        """

    def subset(self, rows: Ints) -> tuple[Store, Ints]:
        """Make a store of some SNPs that is cheap to send to a worker.

        Parameters
        ----------
        rows : ndarray of int
            The SNPs' places in this store.

        Returns
        -------
        store : Store
        rows : ndarray of int
            Their places in the new one.
        """


@dataclass
class Fileset:
    """What a format's reader returns. A site with several alternative alleles has a SNP for each."""

    label: str
    samples: pd.DataFrame  # fid, iid, perhaps sex, then any trait columns as text
    snps: pd.DataFrame  # id, chrom, pos, counted, other, perhaps filter; in the order of the store
    store: Store
    files: list[Path] = field(default_factory=list)
    ploidy: int = 2
    multiallelic: int = 0  # sites that were split
    effects: pd.DataFrame | None = None  # chrom, pos, ref, alt, gene, terms
    notes: list[str] = field(default_factory=list)


@contextmanager
def scratch_file() -> Iterator[IO[bytes]]:
    """Open a nameless temporary file, and explain a lack of room for it.

    Yields
    ------
    file object
        Binary and unbuffered. It is deleted on exit.
    """
    try:
        with tempfile.TemporaryFile(buffering=0) as stream:
            yield stream
    except OSError as error:
        raise RunError(
            f"Cannot keep the genotypes in {tempfile.gettempdir()} ({error}). "
            "Set TMPDIR to a folder with more room."
        ) from None


@dataclass(frozen=True)
class Parsed:
    """The dosages of a format that cannot be read by slices, kept after one pass through it.

    A SNP of diploid hard calls takes two bits a sample, and any other SNP sixteen. A .bed file would serve
    only the first kind.
    """

    hard: Ints  # uint8, SNPs x ceil(samples / 4)
    soft: Ints  # uint16, SNPs x samples
    place: Ints  # each SNP's row of `hard`, or the complement (~) of its row of `soft`

    @classmethod
    def collect(cls, blocks: Iterable[Ints], n_samples: int) -> Parsed:
        """Write blocks to temporary files, which are then mapped and not held in memory.

        Parameters
        ----------
        blocks : iterable of ndarray
            Each SNPs x samples, from `encode`.
        n_samples : int

        Returns
        -------
        Parsed
        """
        width, kinds = (n_samples + 3) // 4, [np.zeros(0, bool)]
        with scratch_file() as hard, scratch_file() as soft:
            for block in blocks:
                codes = np.zeros((len(block), 4 * width), np.uint8)
                codes[:, :n_samples] = _TWO_BITS.take(block)
                kinds.append(whole := codes.max(axis=1) < 4)
                codes = codes[whole]
                (codes[:, ::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6).tofile(hard)
                block[~whole].tofile(soft)
            mapped = _mapped(hard, np.uint8, width), _mapped(soft, np.uint16, n_samples)
        return cls(*mapped, _places(np.concatenate(kinds)))

    def read(self, rows: Ints, samples: Ints) -> Floats:
        place = self.place[rows]
        whole, out = place >= 0, np.empty((len(rows), len(samples)), np.float32)
        if whole.any():
            out[whole] = _UNPACKED.take(self.hard[place[whole]], 0).reshape(whole.sum(), -1).take(samples, 1)
        out[~whole] = _DOSAGES.take(self.soft[~place[~whole]].take(samples, 1))
        return out

    def subset(self, rows: Ints) -> tuple[Store, Ints]:
        place = self.place[rows]
        whole = place >= 0
        return Parsed(self.hard[place[whole]], self.soft[~place[~whole]], _places(whole)), np.arange(
            len(rows)
        )


def _places(whole: Bools) -> Ints:
    return np.where(whole, np.cumsum(whole, dtype=np.int64) - 1, -np.cumsum(~whole, dtype=np.int64))


def _mapped(stream: IO[bytes], dtype: type, width: int) -> Ints:
    data = np.asarray(np.memmap(stream, dtype, "r")) if stream.tell() else np.zeros(0, dtype)
    return data.reshape(-1, width)


@dataclass(frozen=True)
class Reader:
    """Dosages of the effect allele, by SNP and sample index. It holds no SNP table, so it pickles small."""

    stores: tuple[Store, ...]
    sample_rows: tuple[Ints | None, ...]  # where the samples are in each store, unless in order
    store_of: Ints
    row_of: Ints
    flipped: Bools  # the store counts the other allele
    ploidy: int = 2

    def read(self, snps: Ints, samples: Ints) -> Floats:
        """Read dosages.

        Parameters
        ----------
        snps, samples : array of int
            Indices, in any order.

        Returns
        -------
        ndarray of float32, samples x SNPs, in Fortran order
            Twice the share of a sample's chromosomes that carry the effect allele; NaN for missing.
        """
        snps, samples = np.asarray(snps, np.intp), np.asarray(samples, np.intp)
        out = np.empty((len(snps), len(samples)), np.float32)
        store_of = self.store_of[snps]
        for index in np.unique(store_of) if len(samples) else ():
            here, order = store_of == index, self.sample_rows[index]
            part = self.stores[index].read(
                self.row_of[snps[here]], samples if order is None else order[samples]
            )
            if here.all():
                out = np.ascontiguousarray(part)
            else:
                out[here] = part
        twice = 2 * self.flipped[snps, None].astype(np.float32)
        out *= 1 - twice  # with the next line, 2 - x for the flipped SNPs
        out += twice
        return out.T

    def subset(self, snps: Ints) -> Reader:
        """Make a reader of some SNPs alone, to send to a worker.

        Parameters
        ----------
        snps : array of int

        Returns
        -------
        Reader
            Its SNP i is `snps[i]`. Samples keep their indices.
        """
        used, store_of = np.unique(self.store_of[snps], return_inverse=True)
        row_of, stores = self.row_of[snps].copy(), []
        for new, old in enumerate(used):
            store, row_of[store_of == new] = self.stores[old].subset(row_of[store_of == new])
            stores.append(store)
        orders = tuple(self.sample_rows[old] for old in used)
        return Reader(
            tuple(stores), orders, store_of.astype(np.int32), row_of, self.flipped[snps], self.ploidy
        )
