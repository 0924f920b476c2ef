"""Group the traits into cohorts, and share them or their blocks among the workers."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from gwaskpsi.errors import InputError
from gwaskpsi.pipeline import scan_cohort
from gwaskpsi.runs.cohort_run import TRAITS_AT_ONCE, CohortRun, Spaces
from gwaskpsi.runs.plan import Shard
from gwaskpsi.runs.progress import Quiet
from gwaskpsi.runs.provenance import Stamps
from gwaskpsi.runs.workers import Workers
from gwaskpsi.study import Study

SMALL_COHORT = 2_000  # samples, up to which each worker may hold a kinship of its own


def scan_traits(study: Study, spaces: Spaces, shard: Shard | None, workers: Workers, stamps: Stamps) -> None:
    """Scan the traits, or one shard of each.

    Workers share the blocks of a few traits at a time. If there are many traits, each takes whole traits.

    Parameters
    ----------
    study : Study
    spaces : dict
        Where each trait's parts and tables go. A trait that cannot be scanned gets an `error` there.
    shard : Shard or None
    workers : Workers
    stamps : Stamps
        Of the genotype files, from before their checksum was taken.
    """
    cohorts = defaultdict(list)
    for name in spaces:
        trait = study.traits[name]
        cohorts[trait.samples.tobytes(), trait.covariates.tobytes(), type(trait)].append(name)
    small = max(len(study.traits[name].samples) for name in spaces) <= SMALL_COHORT
    if not (small and 1 < workers.jobs <= len(spaces) // 4):
        for names in cohorts.values():
            _scan_cohort(study, {name: spaces[name] for name in names}, shard, workers, stamps)
        return
    tasks, size = {}, min(TRAITS_AT_ONCE, len(spaces) // (2 * workers.jobs))
    for batch in (names[i : i + size] for names in cohorts.values() for i in range(0, len(names), size)):
        part = replace(study, traits={name: study.traits[name] for name in batch})
        task = partial(_scan_alone, part, shard, stamps)
        tasks[batch[0]] = task, {name: spaces[name] for name in batch}
    with workers.show.task(f"{len(spaces):,} traits", 0, len(spaces), "traits") as advance:
        for _, done in workers.run(tasks):
            spaces |= done
            advance(len(done))


def _scan_alone(study: Study, shard: Shard | None, stamps: Stamps, spaces: Spaces) -> Spaces:
    _scan_cohort(study, spaces, shard, Workers(1, Quiet()), stamps)
    return spaces


def _scan_cohort(study: Study, spaces: Spaces, shard: Shard | None, workers: Workers, stamps: Stamps) -> None:
    with CohortRun(spaces, shard, workers.show, stamps) as run:
        run.next_batch()
        try:
            with stamps.blamed():
                if run.batch:
                    scan_cohort(study, run, workers)
        except InputError as error:  # the cohort's own, such as no SNP that passes the filters
            while run.batch:
                for name in run.batch:
                    spaces[name].record_failure(str(error))
                run.next_batch()
