"""Finding the genotyped samples by id."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Ints
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.tables import plain
from gwaskpsi.io.text import examples


def n_matched(found: Ints) -> int:
    """How many different samples are in a result of `Roster.find`.

    Parameters
    ----------
    found : ndarray of int
        Indices of samples, negative where an id matched none.

    Returns
    -------
    int
    """
    return len(np.unique(found[found >= 0]))


def is_row_number(cells: Sequence[str]) -> bool:
    """Whether a column counts the rows from 0 or 1. Such numbers match numbered samples by chance.

    Parameters
    ----------
    cells : sequence of str

    Returns
    -------
    bool
    """
    return any(all(cell == str(i) for i, cell in enumerate(cells, first)) for first in (0, 1))


def _index(keys: Iterable[Any]) -> dict[Any, int]:
    """The position of each key that occurs once."""
    counts = Counter(keys := list(keys))
    return {key: row for row, key in enumerate(keys) if counts[key] == 1}


class Roster:
    """The genotyped samples, and the ways in which another file may name them.

    Parameters
    ----------
    samples : DataFrame
        With the columns fid and iid.
    label : str
        The genotypes' name in messages.
    """

    def __init__(self, samples: pd.DataFrame, label: str) -> None:
        self.label, self.fid, self.iid = label, samples["fid"].tolist(), samples["iid"].tolist()
        self.by_pair = _index(zip(self.fid, self.iid, strict=True))
        self._by_iid, self._by_fid = _index(self.iid), _index(self.fid)
        self.unique = len(self._by_iid) == len(self)
        self.ids = self.iid if self.unique else list(map("_".join, self.by_pair))
        # PLINK writes FID_IID into a VCF, and splits it again. Either file may have come that way.
        self._by_joined = _index(map("_".join, self.by_pair))
        tails = _index(iid.partition("_")[2] for iid in self.iid)
        if len(tails) == len(self) and all(tail and not tail.isdigit() for tail in tails):
            self._by_joined |= tails
        doubled = (re.fullmatch(r"(?:0_|(.+)_(?=\1$))(.+)", iid) for iid in self.iid)
        self._by_joined |= {match[2]: row for row, match in enumerate(doubled) if match}

    def __len__(self) -> int:
        return len(self.iid)

    def find(self, iid: Sequence[str], fid: Sequence[str] | None = None) -> Ints:
        """Find the sample that each row names: by FID and IID, by IID, as FID_IID, or by FID.

        Each way serves the rows and samples that those before it left. Ids that are numbers are matched
        in one way only, since numbers of different kinds coincide.

        Parameters
        ----------
        iid : sequence of str
        fid : sequence of str, optional

        Returns
        -------
        ndarray of int
            Each row's sample, or -1.
        """
        found = np.full(len(iid), -1)

        def fill(index: dict[Any, int], keys: Iterable[Any]) -> bool:
            rows = np.array([index.get(key, -1) for key in keys], int)
            free = (found < 0) & ~np.isin(rows, found) & (rows >= 0)
            found[free] = rows[free]
            return bool(free.any())

        ways, names = [self._by_iid, self._by_joined, self._by_fid], list(iid)
        if fid is not None:
            pairs = list(zip(fid, iid, strict=True))
            if fill(self.by_pair, pairs) | fill(self._by_iid, map("_".join, pairs)):
                ways = ways[:2] * (len(set(pairs)) == len(set(iid)))  # else the FID tells samples apart
        elif len(self._by_fid.keys() & iid) > len(self._by_iid.keys() & iid) and not is_row_number(self.fid):
            ways.reverse()
        for index in ways:
            if fill(index, names):
                names = ["" if name.isdigit() else name for name in names]
        return found

    def mismatch(self, label: str, ids: Sequence[str]) -> str:
        """The message for a file whose `ids` match no sample.

        Parameters
        ----------
        label : str
            What messages call the file.
        ids : sequence of str

        Returns
        -------
        str
        """
        cure = (
            "Ids are text: 007 is not 7." if self.unique else "Their IIDs repeat, so give both FID and IID."
        )
        return (
            f"{label}: no sample matches those of {self.label}. It has {examples(ids)}; "
            f"the genotypes have {examples(self.iid)}. {cure}"
        )

    def report(self, role: str, label: str, ids: Sequence[str], found: Ints, ledger: Ledger) -> None:
        """Count what a file matched, and say so if the rest look like the same ids spelt otherwise.

        Parameters
        ----------
        role, label : str
            The file's option and name.
        ids : sequence of str
        found : ndarray of int
            From `find(ids)`.
        ledger : Ledger
        """
        matched = set(found[found >= 0].tolist())
        unknown = [name for name, row in zip(ids, found, strict=True) if row < 0]
        absent = len(self) - len(matched)
        counts = {"rows": len(ids), "samples_matched": len(matched), "rows_not_genotyped": len(unknown)}
        ledger.count(role, **counts, genotyped_samples_absent=absent)
        if by_fid := [
            n for n, i in zip(ids, found, strict=True) if i >= 0 and self.fid[i] == n != self.iid[i]
        ]:
            ledger.note(
                f"{label}: {len(by_fid):,} rows were joined by the samples' FID ({examples(by_fid)})."
            )
        if not unknown or not absent:
            return

        def loose(name: str) -> str:
            return plain(name.removesuffix(".0")).lstrip("0")

        spelt = {loose(name): name for row, name in enumerate(self.iid) if row not in matched}
        alike = [f"{name} and {spelt[loose(name)]}" for name in unknown if loose(name) in spelt]
        ledger.note(
            f"{label}: {len(unknown):,} rows name no genotyped sample ({examples(unknown)}), and "
            f"{absent:,} genotyped samples have no row."
            + (f" These were not joined, as ids must match exactly: {examples(alike)}." if alike else "")
        )
