"""Calls written as allele letters (`AG`, `A/G`, `R`, `AAAG`), and the SNPs that they make."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Bools, Ints
from gwaskpsi.io.calls import encode
from gwaskpsi.io.numbers import MISSING_WORDS

# IUPAC's codes for heterozygotes, TASSEL's for a heterozygous indel, and the H of A/H/B
_HETEROZYGOTES = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC", "0": "+-", "H": "AB"}
_NO_ALLELE = re.compile(r"N+|NA|[.?XZUV]|")
_NOT_BASES = ("B", "D", "I")


def parse_call(word: str) -> tuple[str, ...] | None:
    """Split a call into its alleles.

    Parameters
    ----------
    word : str

    Returns
    -------
    tuple of str or None
        Empty for a missing or half-missing call; None if the word is no call.
    """
    word = word.strip().upper()
    if word.lower() in MISSING_WORDS or word in ("FAILED", "FAIL", "NOCALL", "NC", "00", "---", "-9"):
        return ()
    separated = len(alleles := re.split(r"[/|: ]", word)) > 1
    if not separated:
        alleles = list(_HETEROZYGOTES.get(word, word))
    named = [allele for allele in alleles if not _NO_ALLELE.fullmatch(allele)]
    if not all(re.fullmatch(r"[ACGT]+|[BDI+-]" + "|[0-9]" * separated, allele) for allele in named):
        return None
    return tuple(alleles) if len(named) == len(alleles) else ()


def parse_ped_call(word: str) -> tuple[str, ...]:
    """Split a .ped call into its alleles, which may be any words.

    Parameters
    ----------
    word : str
        The alleles, separated by blanks.

    Returns
    -------
    tuple of str
        Empty if either is missing: `0`, `N` or `.`.
    """
    alleles = tuple(word.split())
    return () if {"0", "N", "."} & set(alleles) else alleles


class Letters:
    """The distinct calls of a table, numbered as they are met.

    Parameters
    ----------
    ped : bool
        Calls are those of a .ped file.
    """

    def __init__(self, ped: bool = False) -> None:
        self.ped = ped
        self.numbers: dict[str, int] = {}
        self.calls: list[tuple[str, ...]] = []
        self.usual_length = 0

    @property
    def ploidy(self) -> int:
        """The most alleles in a call. A single letter is a diploid's homozygote."""
        return max([2, *map(len, self.calls)])

    def number(self, words: Sequence[object], which: Ints) -> tuple[Ints, dict[int, str]]:
        """Number the distinct cells of a block.

        Parameters
        ----------
        words : sequence
        which : ndarray of int
            Each cell's place among the words.

        Returns
        -------
        numbers : ndarray of int
        problems : dict
            What is wrong with a word, by its place.
        """
        texts = ["" if pd.isna(word) else str(word).strip() for word in words]
        parsed = [parse_ped_call(text) if self.ped else parse_call(text) for text in texts]
        lengths = np.array([len(call or ()) for call in parsed])
        if not self.usual_length and lengths.any():
            self.usual_length = max(2, int(np.bincount(lengths[which])[1:].argmax()) + 1)
        problems = {}
        for place, (text, call) in enumerate(zip(texts, parsed, strict=True)):
            if call is None:
                problems[place] = "is not a call such as AG, A/G, R or AAAG. Correct it, or write NA"
            elif call and len(call) != self.usual_length and max(len(call), self.usual_length) > 2:
                problems[place] = (
                    f"has {len(call)} alleles, and most calls have {self.usual_length}. Correct it; "
                    "separate alleles of several letters with a slash, and give mixed ploidies as VCF"
                )
            elif text not in self.numbers:
                self.numbers[text] = len(self.calls)
                self.calls.append(call)
        return np.array([self.numbers.get(text, 0) for text in texts]), problems

    def split(self, numbers: Ints, with_deletion: Bools) -> tuple[Ints, pd.DataFrame]:
        """Turn sites into SNPs: one for each allele but the commonest.

        The alleles are those of the calls. HapMap's `alleles` column is often wrong.

        Parameters
        ----------
        numbers : ndarray of int, sites x samples
        with_deletion : ndarray of bool
            The sites that declare `-` an allele.

        Returns
        -------
        dosages : ndarray, SNPs x samples
            As from `encode`.
        snps : DataFrame
            Columns site (a row of `numbers`), counted and other.
        """
        n_sites, size = len(numbers), int(numbers.max()) + 1
        used = np.arange(size) if size <= 64 else np.unique(numbers)
        if size > 64:  # long alleles, each at a few sites
            numbers = np.searchsorted(used, numbers)
        calls = [self.calls[number] for number in used]
        names = np.array(sorted({".", *(allele for call in calls for allele in call)}), object)
        shares = np.array([[call.count(name) / (len(call) or 1) for name in names] for call in calls])
        cells = numbers + len(used) * np.arange(n_sites)[:, None]
        tally = np.bincount(cells.ravel(), minlength=n_sites * len(used)).reshape(n_sites, -1)
        called = self._called(calls, used, tally > 0, with_deletion)
        copies = (tally * called) @ shares
        other = np.where(copies.any(axis=1), copies.argmax(axis=1), list(names).index("."))
        tested = copies > 0
        tested[np.arange(n_sites), other] = False
        tested[:, list(names).index(".")] = ~tested.any(axis=1)  # a site that does not vary is still counted
        site, allele = np.nonzero(tested)
        by_call = encode(np.where(called[site], 2 * shares.T[allele], np.nan))
        if len(site) > n_sites:
            cells = numbers[site] + len(used) * np.arange(len(site))[:, None]
        alleles = pd.DataFrame({"counted": names[allele], "other": names[other[site]]}, dtype=object)
        return by_call.ravel().take(cells), alleles.assign(site=site)

    def _called(self, calls: list[tuple[str, ...]], used: Ints, seen: Bools, with_deletion: Bools) -> Bools:
        """Sites x calls: which are not missing. Some signs are alleles at one site and no call at another."""

        def holding(*alleles: str) -> Bools:
            return np.array([not set(alleles).isdisjoint(call) for call in calls])

        called = np.tile([bool(call) for call in calls], (len(seen), 1))
        if not self.ped:
            insertions = holding("+") & (used != self.numbers.get("0", -1))
            called &= ~holding("-") | (with_deletion | seen[:, insertions].any(axis=1))[:, None]
            # Beside bases, B, D and H are IUPAC's codes for any of three.
            called &= ~holding(*_NOT_BASES) | ~seen[:, holding("C", "G", "T")].any(axis=1, keepdims=True)
        return called
