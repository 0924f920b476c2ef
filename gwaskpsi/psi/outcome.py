"""The result of one test."""

import math
import sys
from typing import NamedTuple

from gwaskpsi.psi.tails import EXACT_ERROR

IMPRECISE = "precision not reached"


class Outcome(NamedTuple):
    """A p-value on the log scale. `log_p` is NaN if the test is undefined, and `note` then says why."""

    log_p: float
    error: float = EXACT_ERROR  # standard error of p, relative to p
    statistic: float = math.nan
    selected: tuple[int, ...] = ()
    note: str = ""

    @classmethod
    def undefined(cls, note: str, selected: tuple[int, ...] = ()) -> Outcome:
        """Make the outcome of a test that has no p-value.

        Parameters
        ----------
        note : str
            Why.
        selected : tuple of int
            What was selected, if anything.

        Returns
        -------
        Outcome
        """
        return cls(math.nan, math.nan, math.nan, selected, note)

    @property
    def defined(self) -> bool:
        """Whether there is a p-value."""
        return not math.isnan(self.log_p)

    @property
    def imprecise(self) -> bool:
        """Whether sampling ended before the precision was reached."""
        return self.note == IMPRECISE

    @property
    def p(self) -> float:
        """The p-value, or the smallest normal double if it is smaller than that."""
        return max(math.exp(self.log_p), sys.float_info.min) if self.defined else math.nan

    @property
    def se(self) -> float:
        """The standard error of p."""
        return self.p * self.error
