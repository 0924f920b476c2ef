"""The selection strategies, and their events as comparisons of scores (Theorem 1)."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.psi.scores import Score, Subset, tie_floor

EMPTY: Subset = frozenset()  # the sum of no kernels, whose score is 0

Comparison = tuple[Subset, Subset]  # the first sum of kernels scores at least as much as the second
Masks = NDArray[Any]  # subsets as bits


class Rule(NamedTuple):
    """How kernels are selected, and what the test conditions on: their "set" or their "order"."""

    size: int | None  # None: adaptive
    strategy: str = "screening"
    condition: str = "set"


class Selection(NamedTuple):
    """The kernels that a rule chose, and the comparisons of scores that lead to that choice."""

    chosen: tuple[int, ...]  # best first, where the strategy ranks them
    comparisons: list[Comparison]
    # False if the event is a union over the paths to this set. The comparisons are then the observed path's.
    complete: bool = True


def select(score: Score, rule: Rule) -> Selection:
    """Choose kernels for the observed residual, and describe the event of that choice.

    Parameters
    ----------
    score : Score
    rule : Rule

    Returns
    -------
    Selection
    """
    count = len(score.kernels)
    if rule.size == count and rule.condition == "set":
        return Selection(tuple(score.ranking), [])
    if score.additive or (rule.strategy == "screening" and rule.size is not None):
        return _by_rank(score, rule)

    kernels = score.kernels
    taken = _Steps(score, rule, kernels.x[None], np.array([kernels.rho]))
    steps = taken.steps[0].tolist()
    subset = _members(taken.chosen[0])
    backward = rule.strategy == "backward"
    path = list(accumulate(({step} for step in steps), frozenset.__xor__, initial=_members(taken.start)))
    if rule.strategy == "screening":
        comparisons = [(frozenset([a]), frozenset([b])) for a, b in pairwise(steps)]
    else:
        comparisons = [
            (after, before ^ {other})
            for before, after in pairwise(path)
            for other in range(count)
            if (other in before) == backward and before ^ {other} != after
        ]
    if rule.size is None:
        comparisons += [(subset, other) for other in path if other and other != subset]
    ranked = sorted(set(range(count)) - set(steps)) + steps[::-1] if backward else steps
    one_path = rule.size is not None and len(steps) <= 1
    return Selection(tuple(ranked[: len(subset)]), comparisons, rule.condition == "order" or one_path)


def _by_rank(score: Score, rule: Rule) -> Selection:
    """Selection by single scores alone, with no comparison that the others imply."""
    ranking = score.ranking
    size = rule.size
    if size is None:
        totals = list(accumulate(score.singles[index] - score.penalty for index in ranking))
        floor = tie_floor(max(totals))
        size = 1 + next(index for index, total in enumerate(totals) if total >= floor)
    singles = [score.kernels.singletons[index] for index in ranking]
    kept, dropped = singles[:size], singles[size:]
    if rule.size is None:  # the best kernel is kept whatever its score, the others if theirs is positive
        above = kept if size > 1 else []
        if rule.condition == "order":
            comparisons = [*pairwise(singles), *((one, EMPTY) for one in above[-1:])]
            comparisons += [(EMPTY, one) for one in dropped[:1]]
        else:
            comparisons = [(one, EMPTY) for one in above] + [(EMPTY, one) for one in dropped]
            comparisons += [] if above else [(kept[0], one) for one in dropped]
    elif rule.condition == "set":
        comparisons = [(a, b) for a in kept for b in dropped]
    elif rule.strategy == "backward":
        comparisons = [(a, b) for a in kept for b in dropped[:1]] + list(pairwise(dropped))
    else:
        comparisons = list(pairwise(kept)) + [(kept[-1], b) for b in dropped]
    return Selection(tuple(ranking[:size]), comparisons)


def _members(mask: int) -> Subset:
    return frozenset(index for index in range(int(mask).bit_length()) if mask >> index & 1)


class _Steps:
    """A stepwise selection for many vectors x (draws x d) at once.

    Given a `target` set, each step takes the best kernel that still leads to it. `margin` is minus the score
    given up on the way, so it is 0 exactly where the rule itself selects the target. Draws are abandoned once
    it is below `floor`.
    """

    def __init__(
        self,
        score: Score,
        rule: Rule,
        x: Floats,
        rho: Floats,
        target: Subset | None = None,
        floor: float = -np.inf,
    ) -> None:
        self.score, self.x, self.rho = score, x, rho
        count, backward = len(score.kernels), rule.strategy == "backward"
        bits = np.array([1 << index for index in range(count)], dtype=np.int64 if count < 63 else object)
        self.start = bits.sum() if backward else 0
        length = count - (rule.size or 1) if backward else rule.size or count
        goal = sum(1 << index for index in target or ())
        wanted = ((bits & goal) > 0) != backward
        self.steps = np.zeros((len(x), length), int)
        self.margin = np.zeros(len(x))

        path = np.full((len(x), length + 1), self.start, bits.dtype)
        singles = self._scores(np.tile(bits, (len(x), 1))) if rule.strategy == "screening" else None
        for step in range(length):
            state = path[:, step, None]
            free = (((state & bits) > 0) == backward) & (self.margin >= floor)[:, None]
            if singles is None:
                values = self._scores(np.where(free, state ^ bits, 0))
            else:
                values = np.where(free, singles, -np.inf)
            allowed = wanted if target is not None and step < wanted.sum() else None
            self.steps[:, step] = self._choose(values, allowed, last=backward)
            path[:, step + 1] = path[:, step] ^ bits[self.steps[:, step]]

        self.chosen = path[:, -1]
        if rule.size is None:
            path = path[:, ::-1] if backward else path[:, 1:]
            allowed = None if target is None else np.arange(count) == len(target) - 1
            values = self._scores(np.where((self.margin >= floor)[:, None], path, 0))
            self.chosen = path[np.arange(len(x)), self._choose(values, allowed, last=False)]

    def _choose(self, values: Floats, allowed: Any, last: bool) -> Ints:
        """Each row's best column among those allowed, charging the margin if a better one is not."""
        best = values.max(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):  # abandoned draws have no scores
            tied = values >= tie_floor(best)
            choice = tied.shape[1] - 1 - tied[:, ::-1].argmax(axis=1) if last else tied.argmax(axis=1)
            if allowed is None:
                return choice
            values = np.where(allowed, values, -np.inf)
            self.margin += np.where(allowed[choice], 0, np.fmin(values.max(axis=1) - best[:, 0], -1e-300))
        return self._choose(values, None, last)

    def _scores(self, masks: Masks) -> Floats:
        """The score of each subset (draws x candidates) at its row's vector; -inf for the empty one."""
        values = np.full(masks.shape, -np.inf)
        rows, columns = np.nonzero(masks)
        order = np.argsort(masks[rows, columns], kind="stable")
        rows, columns = rows[order], columns[order]
        unique, starts = np.unique(masks[rows, columns], return_index=True)
        for mask, (start, stop) in zip(unique.tolist(), pairwise([*starts, len(rows)]), strict=True):
            subset, here = _members(mask), rows[start:stop]
            values[here, columns[start:stop]] = self.score.form(subset).at(
                self.x[here], self.rho[here]
            ) - self.score.penalty * len(subset)
        return values


def set_margin(score: Score, rule: Rule, chosen: Subset) -> Callable[[Floats, Floats, float], Floats]:
    """Describe the event that a rule selects a given set, by whatever path.

    Parameters
    ----------
    score : Score
    rule : Rule
    chosen : set of int

    Returns
    -------
    callable
        Of vectors (draws x d), their rho, and a floor below which its value need not be exact. It gives 0
        where the rule selects the set, and elsewhere minus the score that must be given up to select it.
    """
    return lambda x, rho, floor: _Steps(score, rule, x, rho, chosen, floor).margin
