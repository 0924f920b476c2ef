"""Workers on a Dask cluster."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from gwaskpsi.errors import InputError, RunError
from gwaskpsi.runs.progress import Quiet
from gwaskpsi.runs.workers import Task, Workers, perform

CONNECT_SECONDS = 10
PATIENCE_SECONDS = 600  # without any worker; a batch system may be about to start one
CHECK_SECONDS = 1.0
SPARE_TASKS = 128  # kept waiting, for workers that join later
RESUME = "Then run the same command again. Finished work is kept."


class DaskWorkers(Workers):
    """The workers of a Dask cluster.

    Parameters
    ----------
    address : str
        The scheduler's.
    show : Quiet
    """

    def __init__(self, address: str, show: Quiet) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                '--scheduler needs Dask. Install it with: pip install "dask[distributed]"'
            ) from None
        try:
            self.client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). Give the address that it printed."
            ) from None
        super().__init__(max(self._threads(), 2), show)

    def run[Key](self, tasks: Mapping[Key, Task]) -> Iterator[tuple[Key, Any]]:
        from distributed import KilledWorker, as_completed

        waiting, running, sent = list(tasks)[::-1], dict[Any, Key](), dict[int, Any]()
        ended = as_completed(loop=self.client.loop)
        try:
            while waiting or running:
                room = 2 * self._wait_for_workers() + SPARE_TASKS
                while waiting and len(running) < room:
                    function, shared = tasks[key := waiting.pop()]
                    # A task's result, unlike scattered data, is made again if its worker is lost.
                    if id(shared) not in sent:
                        sent[id(shared)] = self.client.submit(partial(tuple, [shared]), pure=False)
                    future = self.client.submit(partial(_perform, function), sent[id(shared)], pure=False)
                    running[future] = key
                    ended.add(future)
                # Waiting with a limit leaves room to notice that no worker is left.
                deadline = time.monotonic() + CHECK_SECONDS
                while not ended.has_ready() and time.monotonic() < deadline:
                    time.sleep(0.01)
                for future in ended.next_batch(block=False):
                    yield running.pop(future), future.result()
        except KilledWorker:
            raise RunError(
                "Dask gave up a task, as it does when the workers that try it are killed. See the workers' "
                f"logs, and give them more memory and this version of gwaskpsi. {RESUME}"
            ) from None
        except CancelledError:
            raise _lost() from None

    def _threads(self) -> int:
        try:
            return sum(self.client.nthreads().values())
        except Exception:  # Dask has no one type for a lost connection
            raise _lost() from None

    def _wait_for_workers(self) -> int:
        start = None
        while not (threads := self._threads()):
            if start is None:
                start = time.monotonic()
                self.show.say(f"The Dask cluster has no worker. Waiting up to {PATIENCE_SECONDS} s for one.")
            elif time.monotonic() > start + PATIENCE_SECONDS:
                raise RunError(
                    f"The Dask cluster had no worker for {PATIENCE_SECONDS} s. Start some. {RESUME}"
                )
            time.sleep(CHECK_SECONDS)
        return threads


def _perform(function: Any, shared: tuple[Any]) -> Any:
    return perform(0, function, shared[0])[1]


def _lost() -> RunError:
    return RunError(f"The connection to the Dask scheduler was lost. Start the cluster again. {RESUME}")
