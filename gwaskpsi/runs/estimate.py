"""Roughly how long a scan will take and how much memory, from measured costs."""

import os
from pathlib import Path

import numpy as np
import psutil

from gwaskpsi.arrays import Ints
from gwaskpsi.association.methods import choose_methods
from gwaskpsi.io.limits import MAX_WINDOW_SNPS
from gwaskpsi.study import Study

LONG_SECONDS = 600
# Seconds for a window: a constant, and an amount for each of its SNPs and for each of its calls.
EVERY_TEST = (1.5e-3, 6e-5, 4e-8)
FIRST_PASS = (3e-5, 8e-7, 3e-9)
WHITENING = 3e-11  # seconds for a SNP and a pair of samples, in a mixed model
WORKER_BYTES, BYTES_A_CALL = 450e6, 50  # the libraries; and a block, for each call of outbred diploids


def screen_advice(study: Study, n_traits: int, workers: int) -> str | None:
    """Say what `--screen` would save, if the scan is a long one.

    Parameters
    ----------
    study : Study
    n_traits : int
    workers : int
        That share the work, over all shards.

    Returns
    -------
    str or None
    """
    settings, methods = study.settings, choose_methods(study.settings)
    if settings.screen or not (methods.has_first_pass and "kernelpsi" in methods.needed):
        return None
    (n, sizes), n_snps = _sizes(study), len(study.genotypes.snps)
    work = np.array([np.count_nonzero(sizes), sizes.sum(), sizes.sum() * n])
    shared = WHITENING * min(n_snps, int(sizes.sum())) * n * n * (settings.structure == "lmm")
    full, screened = (float(work @ costs + shared) * n_traits / workers for costs in (EVERY_TEST, FIRST_PASS))
    if full < LONG_SECONDS:
        return None
    return (
        f"This scan will take about {_spell(full)}. With --screen, which gives every test only to promising "
        f"genes, it would take about {_spell(screened)}."
    )


def worker_bytes(study: Study) -> int:
    """Estimate the memory that one worker needs, beside the null models that all share.

    Parameters
    ----------
    study : Study

    Returns
    -------
    int
    """
    n, sizes = _sizes(study)
    calls = max(n * min(2 * sizes.max(initial=0), MAX_WINDOW_SNPS), 4_000_000)
    return int(WORKER_BYTES + calls * BYTES_A_CALL * study.genotypes.ploidy / 2)


def jobs_that_fit(study: Study, jobs: int) -> int:
    """Limit the workers to those that fit in the memory that the machine, cgroups and Slurm allow.

    Parameters
    ----------
    study : Study
    jobs : int

    Returns
    -------
    int
        From 1 to `jobs`.
    """
    limits = [psutil.virtual_memory().total]
    cgroup = Path("/sys/fs/cgroup/memory.max")
    limits += [int(text)] if cgroup.exists() and (text := cgroup.read_text().strip()).isdecimal() else []
    for name, count in {"SLURM_MEM_PER_NODE": 1, "SLURM_MEM_PER_CPU": jobs}.items():
        limits += (
            [int(text) * count * 2**20]
            if (text := os.environ.get(name, "")).isdecimal() and int(text)
            else []
        )
    main = WORKER_BYTES + 28 * _sizes(study)[0] ** 2 * (study.settings.structure == "lmm")
    return int(np.clip((min(limits) - main) // worker_bytes(study), 1, jobs))


def _sizes(study: Study) -> tuple[int, Ints]:
    """The most samples of a trait, and the requested genes' SNPs before any filter."""
    n = max((len(trait.samples) for trait in study.traits.values()), default=len(study.genotypes.samples))
    members = study.members(np.ones(len(study.genotypes.snps), bool))
    return n, np.fromiter(map(len, members), int)[study.requested]


def _spell(seconds: float) -> str:
    count, unit = (seconds / 3600, "hours") if seconds > 5400 else (seconds / 60, "minutes")
    return f"{count:,.0f} {unit}" if seconds > 90 else f"{seconds:.0f} seconds"
