"""Where tasks run: in this process, in local workers through joblib, or on a Dask cluster."""

import atexit
import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from gwaskpsi.errors import InputError, RunError
from gwaskpsi.runs.progress import Quiet

ATTEMPTS = 3
Task = tuple[Callable[[Any], Any], Any]  # a function, and its argument, which many tasks may share


def allotted_cores() -> int:
    """Count the cores that this process may use.

    Returns
    -------
    int
        As many as CPU affinity, cgroups and Slurm's allocation all allow.
    """
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or ""
    cores = joblib.cpu_count()
    return max(1, min(cores, int(slurm))) if slurm.isdecimal() else cores


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own, which must be loaded to be limited.

    return ThreadpoolController()


@dataclass
class Workers:
    """Local worker processes or, with one job, this process."""

    jobs: int
    show: Quiet

    def run[Key](self, tasks: Mapping[Key, Task]) -> Iterator[tuple[Key, Any]]:
        """Run tasks. If a worker dies, what is left goes to new workers.

        Parameters
        ----------
        tasks : dict
            Pairs of a function and its argument. Workers share the memory of the argument's large arrays.

        Yields
        ------
        key, result
            As each task ends.
        """
        left = dict(enumerate(tasks))
        for attempt in range(1, ATTEMPTS + 1):
            calls = [joblib.delayed(perform)(number, *tasks[key]) for number, key in left.items()]
            parallel = joblib.Parallel(
                self.jobs, return_as="generator_unordered", batch_size=1, mmap_mode="c"
            )
            try:
                with closing(parallel(calls)) as finished:
                    for number, result in finished:
                        yield left.pop(number), result
                return
            except BrokenExecutor:
                if attempt < ATTEMPTS:
                    self.show.say("A worker was killed. Its work goes to a new one.")
        raise RunError(
            f"Workers were killed {ATTEMPTS} times, most likely for want of memory. Lower --jobs or "
            "allot more memory, then run the same command again. Finished work is kept."
        )


def perform(number: int, function: Callable[[Any], Any], argument: Any) -> tuple[int, Any]:
    """Run a task in a worker, with one BLAS thread.

    Parameters
    ----------
    number : int
    function : callable
    argument : object

    Returns
    -------
    number, result
    """
    _thread_pools().limit(limits=1)  # for good, as a Dask worker's other threads may be mid-task
    return number, function(argument)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it, even if it is killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    atexit.register(gc.freeze)  # for a quick exit, which the parent waits for
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def start_workers(jobs: int, scheduler: str | None, show: Quiet) -> Iterator[Workers]:
    """Start workers. Every process gets one BLAS thread, this one included, so that sums have one order.

    Parameters
    ----------
    jobs : int
    scheduler : str or None
        The address of a Dask scheduler, whose workers serve in place of local ones.
    show : Quiet

    Yields
    ------
    Workers
    """
    if not isinstance(jobs, int) or jobs < 1:
        raise InputError(f"--jobs cannot be {jobs!r}: give a whole number from 1.")
    config = {"inner_max_num_threads": 1, "initializer": _follow, "initargs": (os.getpid(),)}
    with _thread_pools().limit(limits=1), joblib.parallel_config("loky", **config):
        if scheduler is None:
            yield Workers(jobs, show)
            return
        from gwaskpsi.runs.cluster import DaskWorkers

        workers = DaskWorkers(scheduler, show)
        with workers.client:
            yield workers
