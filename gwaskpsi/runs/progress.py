"""Messages and progress, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

LOG_INTERVAL = 30  # seconds between two lines of progress in a log file


class Quiet:
    """Shows nothing."""

    def say(self, message: str) -> None:
        """Show a message.

        Parameters
        ----------
        message : str
        """

    def say_once(self, message: str) -> None:
        """Show a message, unless this has shown it before.

        Parameters
        ----------
        message : str
        """
        if message not in (said := vars(self).setdefault("_said", set())):
            said.add(message)
            self.say(message)

    @contextmanager
    def task(self, label: str, done: int, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        """Show the progress of some work.

        Parameters
        ----------
        label : str
        done, total : int
        unit : str
            What these count.

        Yields
        ------
        callable
            To be called with each amount just finished.
        """
        yield lambda amount: None


class Log(Quiet):
    """Plain lines, now and then."""

    def say(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    @contextmanager
    def task(self, label: str, done: int, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        start = shown = 0.0
        before = done

        def advance(amount: int) -> None:
            nonlocal done, before, start, shown
            done += amount
            now = time.monotonic()
            if not start:  # the pace is taken from here, with the null model fitted
                start, shown, before = now, now, done
            elif now - shown >= LOG_INTERVAL and done < total:
                shown = now
                left = timedelta(seconds=round((now - start) * (total - done) / (done - before)))
                self.say(f"{label}: {done:,} of {total:,} {unit}, about {left} left")

        yield advance


class Terminal(Log):
    """A progress bar."""

    @contextmanager
    def task(self, label: str, done: int, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn(unit),
            progress.TimeRemainingColumn(),
        )
        with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=total, completed=done)
            yield lambda amount: bar.advance(task, amount)


def display(progress: bool) -> Quiet:
    """Choose how to show progress.

    Parameters
    ----------
    progress : bool
        Whether to show any.

    Returns
    -------
    Quiet
        A bar on a terminal, and plain lines in a log.
    """
    if not progress:
        return Quiet()
    return Terminal() if sys.stderr.isatty() else Log()
