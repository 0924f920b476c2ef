"""All the tests of one gene."""

from dataclasses import dataclass

import numpy as np

from gwaskpsi.arrays import Ints
from gwaskpsi.association.combine import cauchy, index_of_max
from gwaskpsi.association.methods import ChosenMethods, Method
from gwaskpsi.association.search_interaction import LIKE_ADDITIVE
from gwaskpsi.association.selective import ClusterTests
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.psi.problem import Precision
from gwaskpsi.scores import GeneScores
from gwaskpsi.settings import Settings

NO_SAMPLES = Outcome.undefined("needs the samples' genotypes")


@dataclass(frozen=True)
class GeneResult:
    """What the tests of one gene found. SNPs are numbered within the window, and clusters from 0."""

    outcomes: dict[str, Outcome]  # of the reported methods
    clusters: list[Ints]  # each one's SNPs; empty if no method uses clusters
    cluster_scores: list[float]
    driver: str | None  # the test that contributed most to the gene's p-value
    driver_snps: tuple[int, ...]  # the SNPs that it selected; none if it takes the whole window
    lead: int  # the SNP with the smallest p-value


def run_tests(
    gene: GeneScores, methods: ChosenMethods, settings: Settings, size_threshold: int
) -> GeneResult:
    """Run the chosen methods on one gene.

    Parameters
    ----------
    gene : GeneScores
    methods : ChosenMethods
    settings : Settings
    size_threshold : int
        The SNP count from which a gene is large, and gets more clusters.

    Returns
    -------
    GeneResult
    """
    needed, precision = methods.needed, Precision(settings.precision)
    outcomes = {
        name: NO_SAMPLES if method.needs_samples and gene.samples is None else method.test(gene, settings)
        for name, method in needed.items()
        if method.test
    }

    def allowed_error(kernelpsi: Outcome) -> float:
        """The relative error with which both `kernelpsi` and the omnibus meet the precision."""
        own = precision.enough(kernelpsi.log_p)
        if "omnibus" not in needed:
            return own
        whole = _combine(needed["omnibus"], outcomes | {"kernelpsi": kernelpsi})[0]
        return min(own, kernelpsi.error * precision.enough(whole.log_p) / whole.error)

    clusters, scores = [], []
    if any(method.statistic for method in needed.values()):
        tests = ClusterTests(gene, settings, size_threshold)
        outcomes |= tests.run(needed, allowed_error)
        clusters, scores = tests.clusters, tests.score.singles
    if "omnibus" in needed:
        outcomes["omnibus"] = _combine(needed["omnibus"], outcomes)[0]
    for name in needed.keys() & {"omnibus", "kernelpsi"}:
        outcomes[name] = precision.checked(outcomes[name]._replace(selected=()))

    driver = methods.primary if outcomes[methods.primary].defined else None
    drivers = outcomes | {
        name: Outcome.undefined("") for name in outcomes if outcomes[name].note == LIKE_ADDITIVE
    }
    while driver and needed[driver].parts:
        driver = _combine(needed[driver], drivers)[1]
    selected = outcomes[driver].selected if driver else ()
    if driver and selected and not needed[driver].selects_snps:
        selected = tuple(np.sort(np.concatenate([clusters[index] for index in selected])).tolist())
    lead = index_of_max(gene.snp_scores**2 / np.maximum(gene.snp_variances, 1e-300))
    reported = {name: outcomes[name] for name in methods.reported}
    return GeneResult(reported, clusters, scores, driver, selected, lead)


def _combine(method: Method, outcomes: dict[str, Outcome]) -> tuple[Outcome, str]:
    """A combination's outcome, and the part that contributes most to it."""
    names = list(method.parts)
    outcome, best = cauchy([outcomes[name] for name in names], list(method.parts.values()))
    return outcome, names[best]
