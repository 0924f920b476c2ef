"""The scan itself: from a cohort's genotypes to each trait's tables.

A cohort is a set of samples. Its traits share the SNP filter, the windows, the kinship, and each block's
genotypes. `CohortRun` keeps shards, locks and stored parts out of the way.
"""

from typing import Any

from gwaskpsi.conclusion import conclude
from gwaskpsi.null import Cohort, TraitNull
from gwaskpsi.runs.cohort_run import CohortRun
from gwaskpsi.runs.plan import Plan, make_plan
from gwaskpsi.runs.tasks import scan_blocks
from gwaskpsi.runs.workers import Workers
from gwaskpsi.study import Study, Trait
from gwaskpsi.zscores.steps import ZNull, ZTrait


def scan_cohort(study: Study, run: CohortRun, workers: Workers) -> None:
    """Scan the traits that have one set of samples.

    Parameters
    ----------
    study : Study
    run : CohortRun
        It hands out the traits a batch at a time, and takes their findings and tables.
    workers : Workers
    """
    first = study.traits[run.batch[0]]
    plan = make_plan(study, first)  # SNPs, windows and blocks
    cohort = make_cohort(study, plan, first, run.remember)  # the kinship
    while run.batch:
        nulls: dict[str, TraitNull | ZNull] = {}
        for name in run.batch:
            with run.skipping(name):
                trait = study.traits[name]
                nulls[name] = (
                    trait.null(study, plan, cohort) if isinstance(trait, ZTrait) else make_null(cohort, trait)
                )
        for todo in run.unfinished(plan):
            for block, name, findings in scan_blocks(study, plan, cohort, nulls, todo, workers, run.skipping):
                run.store(block, name, findings)
        for name, parts in run.complete(plan):
            with run.skipping(name):  # the threshold, the loci and the tables
                run.deliver(name, *conclude(study, plan, study.traits[name], nulls[name], parts))
        run.next_batch()


def make_cohort(study: Study, plan: Plan, trait: Trait, remember: Any = None) -> Cohort:
    """Compute the kinship, and all else that the genotypes say of the samples.

    Parameters
    ----------
    study : Study
    plan : Plan
    trait : Trait
        Any trait of the cohort.
    remember : callable, optional
        Keeps arrays for other shards and for a resumed scan.

    Returns
    -------
    Cohort
    """
    samples = study.genotypes.samples.iloc[trait.samples]
    known = {"sex": samples["sex"].to_numpy(), "families": samples["fid"].to_numpy(), "groups": plan.groups}
    return Cohort(
        plan.read,
        plan.snps["chrom"],
        trait.covariates,
        trait.kinship,
        study.settings,
        remember=remember,
        **known,
    )


def make_null(cohort: Cohort, trait: Trait) -> TraitNull:
    """Decide a trait's null model, without looking at any gene.

    Parameters
    ----------
    cohort : Cohort
    trait : Trait

    Returns
    -------
    TraitNull
    """
    return TraitNull(cohort, trait.y, weights=trait.weights, ids=trait.ids)
