"""Calls written as numbers, and which numbers stand for the two homozygotes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.calls import encode
from gwaskpsi.io.numbers import MISSING_WORDS

MAX_PLOIDY = 12
_SLACK = 0.25  # imputed values overshoot a little
_SHORT_NAMES = {"012": "0/1/2", "-101": "-1/0/1", "01": "0/1"}
_MISSING_CODES = (-9, -99, -999, -9999)
_EXAMPLES = "--coding 0/1/2, --coding=-1/0/1, --coding 0/1 or --coding 0/1/2/3/4"


def to_numbers(words: Sequence[object]) -> tuple[Floats, Ints]:
    """Read cells as numbers, with a decimal point or a decimal comma.

    Parameters
    ----------
    words : sequence

    Returns
    -------
    values : ndarray
        NaN for a missing call.
    bad : ndarray of int
        The places of the words that are neither numbers nor missing.
    """
    cells = pd.Series(words)
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
    odd = cells[np.isnan(values) & cells.notna()].astype(str).str.strip().str.lower()
    odd = odd[~odd.isin([*MISSING_WORDS, "n", "-", "?"])]
    values[odd.index] = pd.to_numeric(odd.str.replace(",", ".").str.replace("\u2212", "-"), errors="coerce")
    bad = np.union1d(odd.index[np.isnan(values[odd.index])], np.flatnonzero(np.abs(values) > 1e6))
    values[np.isin(values, _MISSING_CODES)] = np.nan
    return values, bad.astype(int)


@dataclass(frozen=True)
class Coding:
    """The numbers of the two homozygotes, and any number that stands for no call."""

    low: float
    high: float
    ploidy: int
    missing: float = np.nan
    swapped: bool = False  # the heterozygote has the highest number, as in DArT's 0/2/1

    def __str__(self) -> str:
        absent = "" if np.isnan(self.missing) else f", and {self.missing:g} as missing"
        return f"{self.low:g} and {self.high:g} as the homozygotes, with ploidy {self.ploidy}{absent}"

    def dosages(self, values: Floats | Ints) -> Ints:
        """Convert a file's genotype codes to dosages from 0 to 2.

        Parameters
        ----------
        values : ndarray
            The numbers as the file has them.

        Returns
        -------
        ndarray of int
            Of the same shape, packed as uint16 by `encode`.
        """
        scaled = (values.astype(float) - self.low) * (2 / (self.high - self.low))
        if self.swapped:
            scaled = np.where(scaled > 0.5, 3 - scaled, scaled)
        return encode(np.where(values == self.missing, np.nan, scaled))


class Numbers:
    """Keeps track of the values in a table, and where each extreme was first met."""

    def __init__(self) -> None:
        self.places: dict[float, str] = {}  # the whole numbers, and each block's extreme fractions

    def note(self, values: Floats, where: Callable[[int], str]) -> None:
        """Record where a block's values first occur, for messages.

        Parameters
        ----------
        values : ndarray
            The block's distinct values. Only the lowest whole numbers, the highest one and the extreme
            fractions are kept.
        where : callable
            ``where(i)`` describes the first cell that holds ``values[i]``.
        """
        whole = values == np.round(values)
        fractions = np.flatnonzero(~whole & ~np.isnan(values))
        places = np.flatnonzero(whole)
        places = places[np.argsort(values[places])]
        ends = [fractions[pick(values[fractions])] for pick in (np.argmin, np.argmax) if len(fractions)]
        for place in (*places[: 2 * MAX_PLOIDY], *places[-1:], *ends):
            if values[place] not in self.places:
                self.places[float(values[place])] = where(place)

    def coding(self, given: str | None, ploidy: int | None, first: Floats, label: str) -> Coding:
        """Settle the coding.

        Parameters
        ----------
        given : str, optional
            The value of --coding.
        ploidy : int, optional
            The value of --ploidy.
        first : ndarray, SNPs x samples
            The first block of values.
        label : str

        Returns
        -------
        Coding

        Raises
        ------
        InputError
            If the values fit no coding, or more than one.
        """
        values = np.array(sorted(self.places))
        if not len(values):
            raise InputError(f"{label}: every call is missing. Export it again.")
        ploidy = ploidy and max(ploidy, 2)
        if swapped := given in ("0/2/1", "021"):
            given = "0/1/2"
        low, high, copies = _parse(given) if given else self._infer(values, ploidy, first, label)
        outside = values[(values < low - _SLACK) | (values > high + _SLACK)].tolist()
        # One further whole number may mean no call: -1 always, as in VCFtools, and others on the user's word.
        if len(outside) == 1 and (outside == [-1] or given and outside[0] in (3, 5, 9)):
            return Coding(low, high, ploidy or copies, outside[0], swapped)
        if outside:
            raise InputError(
                f"{self.places[outside[-1]]}: {outside[-1]:g} is outside the coding, which runs from {low:g} "
                f"to {high:g}. Correct it, or give the right --coding or --ploidy."
            )
        return Coding(low, high, ploidy or copies, swapped=swapped)

    def _infer(
        self, values: Floats, ploidy: int | None, first: Floats, label: str
    ) -> tuple[float, float, int]:
        def unclear(readings: str) -> InputError:
            shown = ", ".join(f"{value:g}" for value in values)
            shown = shown if whole and len(values) < 15 else f"from {values[0]:g} to {values[-1]:g}"
            return InputError(
                f"{label}: the coding is ambiguous. Its values are {shown}, {readings}. "
                f"Say what the genotypes are, as in {_EXAMPLES}."
            )

        whole, top = bool((values == np.round(values)).all()), int(np.ceil(values[-1] - _SLACK))
        if values[0] < -1 - _SLACK:
            raise unclear(f"which fit no usual coding (see {self.places[values[0]]})")
        if top <= 1 and values[0] < -0.5:
            if _like_a_homozygote(first == 0):
                raise unclear("and 0 is too common for a heterozygote: -1 may be a missing call")
            return -1, 1, 2
        if top <= 1:
            return 0, 1, 2
        if values[values != -1][0] >= 1:
            raise unclear("with no 0")
        if top == 2 and whole and _like_a_homozygote(first == 1) and (first == 1).sum() > (first == 2).sum():
            raise unclear(
                "and 1 is too common for a heterozygote: they may be DArT's, which are --coding 0/2/1"
            )
        if ploidy:
            if top <= 2 < ploidy:
                raise unclear(f"which may be out of 2 or out of {ploidy}")
            return 0, ploidy, ploidy
        if top % 2 or top > MAX_PLOIDY or top > 2 and whole and not np.isin(range(top), values).all():
            raise unclear(
                f"and {values[-1]:g} (see {self.places[values[-1]]}) may be a count, a missing call or a "
                "mistake; --ploidy also settles a count"
            )
        return 0, top, top


def _like_a_homozygote(carriers: Bools) -> bool:
    """Whether a call is that of nearly every sample at many SNPs (the rows), as a heterozygote seldom is."""
    return carriers.shape[1] >= 20 and bool(np.mean(carriers.mean(axis=1) > 0.8) > 0.05)


def _parse(text: str) -> tuple[float, float, int]:
    """The first and last of the genotypes listed, and the ploidy that their number implies."""
    try:
        levels = [float(x) for x in re.split("[/,]", _SHORT_NAMES.get(text, text).replace("\u2212", "-"))]
    except ValueError:
        levels = []
    steps = np.diff(levels)
    if not (len(steps) and np.isfinite(levels).all() and (steps > 0).all() and np.ptp(steps) < 0.02):
        raise InputError(f"--coding cannot be {text!r}: list the genotypes in even steps, as in {_EXAMPLES}.")
    return levels[0], levels[-1], max(2, len(levels) - 1)
