"""The paper's tests of one gene: its clusters' kernels, with and without selection."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import compress

import numpy as np

from gwaskpsi.arrays import Ints
from gwaskpsi.association.combine import cauchy, cauchy_errors
from gwaskpsi.association.factors import DENSE_KERNELS, cluster_kernels
from gwaskpsi.association.methods import Method
from gwaskpsi.association.tags import choose_tags
from gwaskpsi.genes.clusters import cluster_snps
from gwaskpsi.psi.inference import Inference, random_stream
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.psi.scores import Score
from gwaskpsi.psi.selection import Rule, select
from gwaskpsi.psi.tails import EXACT_ERROR
from gwaskpsi.scores import GeneScores
from gwaskpsi.settings import Settings

REFINEMENTS = 32  # of the selections behind a combination that is not precise enough


class ClusterTests:
    """A window's clusters, and the tests on their kernels.

    Parameters
    ----------
    gene : GeneScores
    settings : Settings
    size_threshold : int
        The SNP count from which a gene is large.
    """

    def __init__(self, gene: GeneScores, settings: Settings, size_threshold: int) -> None:
        self.gene, self.settings, self.large = gene, settings, gene.size >= size_threshold
        self.tags = choose_tags(gene)
        labels = cluster_snps(self.tags.gene.ld, settings.clusters[self.large])
        kernels = cluster_kernels(self.tags.gene, labels, self.tags.counts, settings)
        self.score = Score(kernels, settings.score, settings.penalty)
        self.rng = random_stream(self.score, settings.seed)
        labels = labels[self.tags.of_snp]
        self.clusters: list[Ints] = [(labels == label).nonzero()[0] for label in range(len(kernels))]

    def run(self, wanted: dict[str, Method], allowed: Callable[[Outcome], float]) -> dict[str, Outcome]:
        """Run the selective tests, `kernelpsi`, and the tests of all the clusters together.

        Parameters
        ----------
        wanted : dict of Method
            Other methods in it are passed over.
        allowed : callable
            Gives the relative error that a value of `kernelpsi` may have.

        Returns
        -------
        dict of Outcome
        """
        settings, outcomes = self.settings, {}
        by_size: dict[int | None, dict[str, str]] = defaultdict(dict)
        for name, method in wanted.items():
            size = method.n_select
            if size is None:
                continue
            if isinstance(size, str):
                by_size[None][method.statistic] = name
            elif size not in settings.n_select[self.large]:
                outcomes[name] = Outcome.undefined(f"run for {'small' if self.large else 'large'} genes only")
            elif size > len(self.clusters):
                outcomes[name] = Outcome.undefined("too few clusters")
            else:
                by_size[size][method.statistic] = name
        inferences = [
            self._infer(Rule(size, settings.strategy, settings.condition_on), list(methods))
            for size, methods in by_size.items()
        ]
        if "kernelpsi" in wanted:
            outcomes["kernelpsi"] = _combined(inferences, allowed)
        for inference, methods in zip(inferences, by_size.values(), strict=True):
            outcomes |= {method: inference.outcomes[statistic] for statistic, method in methods.items()}
        if unselected := [name for name, method in wanted.items() if method.statistic == name]:
            found = self._infer(Rule(len(self.clusters)), unselected).outcomes
            outcomes |= {name: outcome._replace(selected=()) for name, outcome in found.items()}
        return {name: self.tags.noted(outcome) for name, outcome in outcomes.items()}

    def _infer(self, rule: Rule, statistics: list[str]) -> Inference:
        reason, settings = self.gene.reason, self.settings
        selection, usable = select(self.score, rule), statistics
        if reason:  # only sums of squares of the corrected scores are calibrated
            low_rank = settings.kernel not in DENSE_KERNELS and settings.score in ("centred", "biased")
            usable = [name for name in statistics if name == "hsic" and low_rank]
        inference = Inference(
            self.score, rule, selection, usable, settings.two_sided, settings.precision, self.rng
        )
        for name in statistics:
            inference.outcomes.setdefault(name, Outcome.undefined(reason, selection.chosen))
        return inference


def _combined(inferences: list[Inference], allowed: Callable[[Outcome], float]) -> Outcome:
    """The Cauchy combination of all their tests.

    A p-value near 1 weighs heavily in it, so the parts may need more than their own precision.
    """
    for attempt in range(REFINEMENTS + 1):
        parts = [outcome for inference in inferences for outcome in inference.outcomes.values()]
        combined, _ = cauchy(parts)
        if not combined.defined:
            break
        # A selection's statistics share their draws, and different selections do not.
        shares = cauchy_errors(parts, combined).reshape(len(inferences), -1)
        variances = np.array(
            [
                inference.variance(dict(zip(inference.outcomes, errors.tolist(), strict=True)))
                for inference, errors in zip(inferences, shares, strict=True)
            ]
        )
        combined = combined._replace(error=max(math.sqrt(variances.sum()), EXACT_ERROR))
        excess = variances.sum() - allowed(combined) ** 2
        if excess <= 0 or attempt == REFINEMENTS or any(part.imprecise for part in parts):
            break
        cheapest = int(np.argmax(variances / [inference.effort for inference in inferences]))
        cut = 0.95 * math.sqrt(max(1 - excess / variances[cheapest], 0.5))
        outcomes = inferences[cheapest].outcomes.items()
        heavy = shares[cheapest] > shares[cheapest].max() / 4
        inferences[cheapest].refine({name: cut * part.error for name, part in compress(outcomes, heavy)})
    return combined
