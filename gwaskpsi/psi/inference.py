"""From a selection to its p-values: state the problem once, and hand it to the cheapest estimator."""

import math
import zlib
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.psi.forms import CONSTANT, LENGTH, Forms
from gwaskpsi.psi.importance import Importance
from gwaskpsi.psi.outcome import IMPRECISE, Outcome
from gwaskpsi.psi.problem import Flat, Precision, Problem, Tail
from gwaskpsi.psi.scores import Score
from gwaskpsi.psi.selection import Comparison, Rule, Selection, set_margin
from gwaskpsi.psi.splitting import Splitting
from gwaskpsi.psi.statistics import Prototype, hsic_tail, why_hsic_undefined
from gwaskpsi.psi.tails import EXACT_ERROR
from gwaskpsi.psi.tilt import Tilt, form_moments, value_moments

IDENTICAL = 1e-13  # a constraint whose variance is this share of its terms' compares a score with itself
DELICATE = 1e-5  # and below this share, it needs double precision
UNREACHED = "no null outcome is as extreme as the observed one"
# Markov's inequality: an unbiased estimate exceeds P(event) by this factor with probability 1e-3 at most.
EVENT_SAFETY_FACTOR = 1000
# A larger relative error means that one family of particles holds nearly all the weight. The jackknife then
# understates the error, and the estimate is usually too small.
MAX_RELIABLE_ERROR = 2.0
ROUND_BLOCKS = 5000  # what a round of splitting costs
BARRIER = 0.2  # the weight in a tilt's log barrier, for each independent constraint


def random_stream(score: Score, seed: int) -> np.random.Generator:
    """Make random numbers that depend on the seed and on the data, but not on the data's last digits.

    Parameters
    ----------
    score : Score
        Its kernels' observed scores stand for the data.
    seed : int

    Returns
    -------
    numpy.random.Generator
    """
    largest = max(map(abs, score.singles)) or 1
    digits = np.array([round(1e4 * abs(single) / largest) for single in score.singles], "<i4")
    return np.random.default_rng([seed, zlib.crc32(digits.tobytes())])


class Inference:
    """The tests of the summed selected kernel, given the selection.

    Parameters
    ----------
    score, rule, selection
        What `selection.select` took and gave.
    statistics : sequence of str
        Any of "hsic", "krr" and "kpcr".
    two_sided : bool
        Whether a prototype that fits worse than chance counts as a signal.
    precision : float
        The standard error to reach, relative to p.
    rng : numpy.random.Generator

    Attributes
    ----------
    outcomes : dict
        For each statistic T, the `Outcome` with P(T >= T observed | the selection event).
    """

    def __init__(
        self,
        score: Score,
        rule: Rule,
        selection: Selection,
        statistics: Sequence[str],
        two_sided: bool,
        precision: float,
        rng: np.random.Generator,
    ) -> None:
        kernels, chosen, subset = score.kernels, selection.chosen, frozenset(selection.chosen)
        hsic = score if score.additive else Score(kernels, "centred")
        prototypes = {name: Prototype.of(kernels, name, subset) for name in statistics if name != "hsic"}
        self.score, self.rule, self.two_sided = score, rule, two_sided
        self.precision, self.rng, self.has_event = precision, rng, bool(selection.comparisons)
        self.outcomes: dict[str, Outcome] = {}
        self.sampled: dict[str, Outcome] = {}  # all but their p-values
        for name in statistics:
            prototype, log_p = prototypes.get(name), None
            if reason := prototype.why_undefined if prototype else why_hsic_undefined(hsic, subset):
                self.outcomes[name] = Outcome.undefined(reason, chosen)
                continue
            statistic = prototype.statistic(two_sided) if prototype else hsic.observed(subset)
            if not selection.comparisons:
                log_p = prototype.exact(kernels, two_sided) if prototype else hsic_tail(hsic, subset)
            self.outcomes[name] = Outcome(
                math.nan if log_p is None else log_p, EXACT_ERROR, statistic, chosen
            )
            if log_p is None:
                self.sampled[name] = self.outcomes[name]
            elif not math.isfinite(log_p):
                self.outcomes[name] = Outcome.undefined(UNREACHED, chosen)
        if self.sampled:
            prototypes = {name: prototypes[name] for name in self.sampled if name != "hsic"}
            hsic_score = hsic if "hsic" in self.sampled else None
            problem = _problem(score, rule, selection, hsic_score, prototypes, two_sided)
            self.importance = None if problem.margin else Importance(problem, rng)
            self.splitting = Splitting(problem, rng, precision)
            self.refine(dict.fromkeys(self.sampled, math.inf))

    def refine(self, limits: dict[str, float]) -> None:
        """Draw until some statistics meet the precision and a further limit, and update their `outcomes`.

        Parameters
        ----------
        limits : dict
            For each statistic, the largest standard error relative to p.
        """
        wanted = {name: Precision(self.precision, limits[name]) for name in limits if name in self.sampled}
        found = self.importance.estimate(wanted) if wanted and self.importance else {}
        if left := {name: precision for name, precision in wanted.items() if name not in found}:
            found |= self.splitting.estimate(left)
        for name, (log_p, error) in found.items():
            _, _, statistic, chosen, _ = self.sampled[name]
            outcome = wanted[name].checked(Outcome(float(log_p), error, statistic, chosen))
            is_reliable = math.isfinite(log_p) and error <= MAX_RELIABLE_ERROR
            self.outcomes[name] = outcome if is_reliable else self._compute_upper_bound(name)

    def _compute_upper_bound(self, name: str) -> Outcome:
        """Bound the p-value of a statistic that has no reliable estimate, by P(tail) / P(event).

        The bound's `error`, 1 - log p, exceeds `Precision.enough`, so a combination that it dominates is
        flagged as imprecise too.
        """
        outcome, kernels, log_event = self.sampled[name], self.score.kernels, self.splitting.log_event
        log_p = math.nan
        if not self.has_event:  # so the statistic is a prototype: HSIC has an exact tail
            prototype = Prototype.of(kernels, name, frozenset(outcome.selected))
            log_p = prototype.compute_tail_bound(kernels, self.two_sided)
        elif log_event is not None:
            no_event = Selection(outcome.selected, [])
            tail = Inference(
                self.score, self.rule, no_event, [name], self.two_sided, self.precision, self.rng
            ).outcomes[name]
            log_p = (
                tail.log_p
                + 3 * min(tail.error, MAX_RELIABLE_ERROR)
                - log_event
                + math.log(EVENT_SAFETY_FACTOR)
            )
        if not math.isfinite(log_p):
            return Outcome.undefined(UNREACHED, outcome.selected)
        log_p = min(log_p, 0.0)
        return outcome._replace(log_p=log_p, error=1 - log_p, note=IMPRECISE)

    @property
    def effort(self) -> float:
        """The work done so far, in blocks of draws."""
        if not self.sampled:
            return 1.0
        rounds = max(map(len, self.splitting.rounds.values()), default=0)
        return 1.0 + ROUND_BLOCKS * rounds + (self.importance.blocks if self.importance else 0)

    def variance(self, errors: dict[str, float]) -> float:
        """Give the variance of a weighted sum of the p-values, which may share their draws.

        Parameters
        ----------
        errors : dict
            For each statistic, its weight times its standard error.

        Returns
        -------
        float
            Under splitting it is an upper bound, which takes the errors as fully correlated.
        """
        if len(self.sampled) < 2 or self.importance is None or self.splitting.rounds:
            return sum(errors[name] for name in self.sampled) ** 2
        return self.importance.variance(errors)


def compared_scores(
    score: Score, comparisons: list[Comparison]
) -> tuple[Forms, Floats, tuple[Floats, Floats], Ints]:
    """State the scores that an event compares. They are built once for all the selections that need them.

    Parameters
    ----------
    score : Score
    comparisons : list
        Those of a `Selection`.

    Returns
    -------
    forms, offsets : Forms, (scores, 2) array
        As in `Problem`. An additive score has a form for each kernel, in order.
    moments : tuple of arrays
        The forms' mean and covariance under the null.
    pairs : (comparisons, 2) array
        As in `Problem`.
    """
    kernels, subsets = score.kernels, score.kernels.singletons
    if not (score.additive and comparisons):
        subsets = tuple(sorted({side for pair in comparisons for side in pair if side}, key=sorted))
    if subsets not in score.compared:
        each = {subset: score.form(subset) for subset in subsets}
        forms = Forms.of(list(each.values()), len(kernels.x), kernels.dof, kernels.known)
        offsets = np.array([(form.shift, -score.penalty * len(subset)) for subset, form in each.items()])
        moments = form_moments(forms, len(each), Tilt.null(forms))
        score.compared[subsets] = forms, forms.homogeneous(offsets.reshape(-1, 2)), moments
    places = {subset: at for at, subset in enumerate(subsets)}
    pairs = np.array([places.get(side, -1) for pair in comparisons for side in pair], np.int64)
    return *score.compared[subsets], pairs.reshape(-1, 2)


@compiled
def constraint_rows(offsets: Floats, pairs: Ints, width: int) -> Floats:
    """Write each comparison as a constraint: the winner's score less the loser's.

    Parameters
    ----------
    offsets, pairs : arrays
        As in `Problem`.
    width : int
        The number of values.

    Returns
    -------
    (comparisons, width) array
    """
    rows = np.zeros((len(pairs), width))
    for pair in range(len(pairs)):
        for form, sign in (pairs[pair, 0], 1), (pairs[pair, 1], -1):
            if form >= 0:
                rows[pair, form] += sign
                rows[pair, LENGTH] += sign * offsets[form, 0]
                rows[pair, CONSTANT] += sign * offsets[form, 1]
    return rows


def _problem(
    score: Score,
    rule: Rule,
    selection: Selection,
    hsic: Score | None,
    prototypes: dict[str, Prototype],
    two_sided: bool,
) -> Problem:
    """The event's forms, then the HSIC statistic's unless they are among those, then the prototypes'."""
    kernels, subset = score.kernels, frozenset(selection.chosen)
    forms, offsets, moments, pairs = compared_scores(score, selection.comparisons)
    if hsic is not None and hsic is not score:
        columns, hsic_weights, _ = hsic.form(subset)
        forms = forms.extended(columns, [hsic_weights])
    weights = [prototype.weights(two_sided) for prototype in prototypes.values()]
    *starts, count = accumulate(map(len, weights), initial=len(forms.weights))
    if prototypes:
        axes = kernels.spectrum(subset)[1]
        if not len(forms.weights):  # with no event, the axes themselves can be the coordinates
            axes, forms = np.eye(axes.shape[1]), Forms.of([], axes.shape[1], kernels.dof, kernels.known)
        forms = forms.extended(axes, [row for rows in weights for row in rows])

    tails: dict[str, Tail] = {}
    if hsic is not None:
        boundary = np.zeros(count + 2)
        for part in subset if hsic is score else [len(offsets)]:
            boundary[part] = 1
        boundary[LENGTH] = sum(hsic.single_forms[index].shift for index in subset)
        boundary[CONSTANT] = -hsic.observed(subset)
        tails["hsic"] = [Flat(boundary)]
    for (name, prototype), at in zip(prototypes.items(), starts, strict=True):
        tails[name] = prototype.tail(at, count + 2, two_sided)

    moments = value_moments(forms, moments, np.zeros(count + 2))
    event = constraint_rows(offsets, pairs, count + 2)
    kept, delicate = _standardise(event, pairs, moments[1], 0.0 if forms.known else forms.dof / 2)
    barrier = np.full(kept, BARRIER * min(1.0, len(offsets) / max(kept, 1)))
    margin = None if selection.complete else set_margin(score, rule, subset)
    dtype = np.float64 if delicate else np.float32
    return Problem(forms, offsets, pairs[:kept], event[:kept], barrier, moments, dtype, tails, margin)


@compiled
def _standardise(event: Floats, pairs: Ints, covariance: Floats, rho_precision: float) -> tuple[int, bool]:
    """Scale the constraints that can fail to unit variance, and move them and their pairs to the front.

    Gives their number, and whether any needs double precision. On the sphere rho is fixed, so the part of a
    variance that rho explains is taken out: `rho_precision` is 1 / var(rho) there, and otherwise 0.
    """
    kept, delicate, width = 0, False, event.shape[1]
    for at in range(len(event)):
        variance = terms = with_rho = 0.0
        for i in range(width):
            if event[at, i] != 0:
                terms += event[at, i] ** 2 * covariance[i, i] if i < width + LENGTH else 0.0
                with_rho += event[at, i] * covariance[i, LENGTH]
                for j in range(width):
                    variance += event[at, i] * covariance[i, j] * event[at, j]
        variance -= rho_precision * with_rho**2
        if variance > IDENTICAL * terms:
            delicate |= variance <= DELICATE * terms or variance <= 1e-30 or variance >= 1e30
            for i in range(width):
                event[kept, i] = event[at, i] / math.sqrt(variance)
            pairs[kept, 0], pairs[kept, 1] = pairs[at, 0], pairs[at, 1]
            kept += 1
    return kept, delicate
