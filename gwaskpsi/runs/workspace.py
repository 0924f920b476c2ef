"""Where a trait's work in progress lies: in memory, or in a folder that several processes may share.

In a folder it lies in `unfinished/`, in files that are whole or absent, named after the run's fingerprint.
So any process may be killed at any time. Locks are the operating system's, and end with their process.
A run that replaces a finished one keeps its run.json in `unfinished/` too, until its tables are complete.
"""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from gwaskpsi.errors import InputError, RunError
from gwaskpsi.results.derived import remove_derived
from gwaskpsi.results.folder import (
    FORMAT_VERSION,
    JOINT,
    RUN,
    TABLES,
    TraitResult,
    as_result,
    is_intact,
    read_record,
    remove_tables,
    write_record,
    write_trait,
)
from gwaskpsi.results.storage import LOCK, load_tables, remove_temporaries, save_tables, stage_files
from gwaskpsi.runs.plan import Shard
from gwaskpsi.runs.provenance import differences, fingerprint, invalidates_joint

WORK = "unfinished"
OURS = re.compile(r"[0-9a-f]{12}-(block|draws|tables|cohort|ended|running|plan|null)\b.*")
Part = dict[str, Any]  # DataFrames or arrays, by name


class InMemory:
    """One run of one trait that leaves nothing on disk.

    Parameters
    ----------
    record : dict
        Its run.json before it is finished.

    Attributes
    ----------
    result : TraitResult or None
        Once it is finished.
    error : str or None
        Why it cannot be scanned.
    """

    folder: Path | None = None

    def __init__(self, record: dict[str, Any]) -> None:
        self.record, self._parts = record, dict[str, Part]()
        self.result: TraitResult | None = None
        self.error: str | None = None

    @contextmanager
    def running(self, shard: Shard) -> Iterator[bool]:
        """Hold the place of a shard.

        Parameters
        ----------
        shard : Shard

        Yields
        ------
        bool
            False if the run is finished already.
        """
        yield True

    def store(self, name: str, part: Part) -> None:
        """Keep a part of the work.

        Parameters
        ----------
        name : str
        part : dict
            DataFrames or arrays.
        """
        self._parts[name] = part

    def load(self, name: str) -> Part | None:
        """Get a part back.

        Parameters
        ----------
        name : str

        Returns
        -------
        dict or None
            None if it is missing or damaged.
        """
        return self._parts.get(name)

    def remember(self, name: str, compute: Callable[[], Part]) -> Part:
        """Compute something once for all shards.

        Parameters
        ----------
        name : str
        compute : callable

        Returns
        -------
        dict
            What `compute` returns.
        """
        return compute()

    def end_shard(self, shard: Shard) -> bool:
        """Note that a shard has stored all its blocks.

        Parameters
        ----------
        shard : Shard

        Returns
        -------
        bool
            Whether all have now, and the tables are still to be made.
        """
        return True

    def deliver(self, tables: Part, facts: dict[str, Any], *, for_merge: bool = False) -> None:
        """Finish the trait.

        Parameters
        ----------
        tables : dict of DataFrame
        facts : dict
            What run.json gains. `counts` and `notes` add to those of the inputs.
        for_merge : bool
            Whether to leave the writing of the tables to `merge`.
        """
        self.result, self._parts = as_result(tables, self._final_record(facts)), {}

    def record_failure(self, reason: str) -> None:
        """Note that the trait cannot be scanned, so that `merge` does not wait for it.

        Parameters
        ----------
        reason : str
        """
        self.error = reason

    def _final_record(self, facts: dict[str, Any]) -> dict[str, Any]:
        added = {
            "counts": self.record["counts"] | facts["counts"],
            "notes": self.record["notes"] + facts["notes"],
        }
        return {name: value for name, value in self.record.items() if name != "shards"} | facts | added


class Workspace(InMemory):
    """One run of one trait in its folder. `InMemory` documents the methods that they share.

    Parameters
    ----------
    folder : Path
    record : dict
    """

    folder: Path

    def __init__(self, folder: Path, record: dict[str, Any]) -> None:
        super().__init__(record)
        self.folder, self._absolute, self._prefix = folder, folder.absolute(), fingerprint(record)
        self._work = self._absolute / WORK

    def _path(self, name: str) -> Path:
        return self._work / f"{self._prefix}-{name}"

    def _lock(self) -> FileLock:
        return FileLock(self._absolute / LOCK)

    def store(self, name: str, part: Part) -> None:
        save_tables(self._path(f"{name}.zip"), part)

    def load(self, name: str) -> Part | None:
        return load_tables(self._path(f"{name}.zip"))

    def remember(self, name: str, compute: Callable[[], Part]) -> Part:
        with FileLock(self._path(f"cohort-{name}.lock")):
            if (part := self.load(f"cohort-{name}")) is None:
                self.store(f"cohort-{name}", part := compute())
            return part

    def end_shard(self, shard: Shard) -> bool:
        with self._lock():
            self._path(f"ended-{shard.number}-of-{shard.total}").touch()
            return not self._unended(shard.total) and self.load("tables") is None

    def _unended(self, total: int) -> list[Shard]:
        numbers = range(1, total + 1)
        return [Shard(n, total) for n in numbers if not self._path(f"ended-{n}-of-{total}").exists()]

    def deliver(self, tables: Part, facts: dict[str, Any], *, for_merge: bool = False) -> None:
        if for_merge:
            self.store("tables", tables | {RUN: np.array(json.dumps(facts))})
            return
        with self._lock():
            self._publish(tables, facts)

    def record_failure(self, reason: str) -> None:
        super().record_failure(reason)
        with self._lock():
            write_record(_find_record(self._absolute), self.record | {"error": reason})

    def _publish(self, tables: Part, facts: dict[str, Any]) -> None:
        """Write the tables, then replace the former ones and all that was made from them. Hold the lock."""
        with stage_files(self._absolute) as staging:
            write_trait(staging, tables, self._final_record(facts))
            self._remove_invalid_joint()
            self._remove_results()
            for name in (*(f"{name}.tsv" for name in TABLES if name in tables), RUN):
                (staging / name).replace(self._absolute / name)

    def _remove_results(self) -> None:
        """Remove the tables, what was made from them, and the summary and overview. Hold the lock."""
        with FileLock(self._absolute.parent / LOCK):  # another trait's scan may be writing the summary
            remove_derived(self._absolute.parent)
            remove_derived(self._absolute)
            remove_tables(self._absolute)
            with suppress(FileNotFoundError):
                (self._work / RUN).replace(self._absolute / RUN)

    def _invalidates_joint(self, record_directory: Path) -> bool:
        return self.folder.name != JOINT and invalidates_joint(self.record, _read_or_empty(record_directory))

    def _remove_invalid_joint(self) -> None:
        """Remove a joint test, finished or not, that took this trait from other data."""
        joint = Workspace(self._absolute.with_name(JOINT), self.record)
        if not any(map(self._invalidates_joint, (joint.folder, joint._work))):
            return
        with joint._lock():
            if self._invalidates_joint(_find_record(joint.folder)):
                joint._refuse_if_running()
                joint._clear()
            if self._invalidates_joint(joint.folder):
                joint._remove_results()
            if self._invalidates_joint(joint.folder):  # no new joint run has taken its place
                (joint.folder / RUN).unlink()
        if [file.name for file in joint.folder.iterdir()] in ([], [LOCK]):
            shutil.rmtree(joint.folder, ignore_errors=True)

    def merge(self) -> None:
        """Write the tables that the last shard left, or raise a RunError that names the shards to run."""
        with self._lock():
            stored = read_current_record(self.folder)
            if not stored["finished"]:
                self._refuse_if_running()
                if (tables := self.load("tables")) is None:
                    raise RunError(
                        f"Trait {stored['trait']} in {self.folder} is not finished. {self._cure(stored)}"
                    )
                self._publish(tables, json.loads(tables[RUN].item()))
            self._clear()

    def _cure(self, stored: dict[str, Any]) -> str:
        total = stored.get("shards", 1)
        if stored["format_version"] < FORMAT_VERSION:
            return "An older gwaskpsi began it, and its work must be computed again: run the scan again."
        if total == 1:
            return "Run the same scan again to resume it."
        names = [str(shard) for shard in self._unended(total) or [Shard(total, total)]]
        return (
            f"Missing {'shard' if len(names) == 1 else 'shards'}: {', '.join(names)}. "
            "Run the scan again with --shard for each, then merge."
        )

    def refuse_other_run(self) -> None:
        """Raise an InputError if the folder holds results that this run must not replace unasked."""
        if not (self.folder / RUN).exists():
            if found := [name for name in TABLES if (self.folder / f"{name}.tsv").exists()]:
                raise InputError(
                    f"{self.folder} holds {found[-1]}.tsv but no {RUN}, so it is not a scan's. "
                    "Choose another --out, or add --overwrite to replace that file."
                )
            if self._invalidates_joint(joint := self._absolute.with_name(JOINT)):
                raise InputError(
                    f"{joint} holds a joint test of other data for trait {self.record['trait']}. "
                    "Choose another --out, or add --overwrite to remove it."
                )
            return
        stored = read_current_record(self.folder)
        if (
            "error" not in stored
            and not _is_outdated(stored)
            and (changes := differences(stored, self.record))
        ):
            raise InputError(
                f"{self.folder} holds another run of trait {stored['trait']}. What differs: "
                f"{'; '.join(changes)}. Choose another --out, or add --overwrite to replace it."
            )

    def claim(self, overwrite: bool, say: Callable[[str], None]) -> None:
        """Make the folder this run's. What the same run has left there stays.

        Another run's unfinished work goes. Finished tables stay until the new ones are complete. It refuses
        while a scan is running there.

        Parameters
        ----------
        overwrite : bool
            Whether another run's results may be replaced.
        say : callable
            Takes a message for the user.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._lock():
            if not overwrite:
                self.refuse_other_run()
            stored = self._stored()
            if self._is_this_run(stored) and (not stored["finished"] or is_intact(self.folder, stored)):
                return
            self._refuse_if_running()
            if stored and _is_outdated(stored):
                say(f"{self.folder} holds unfinished work of an older gwaskpsi, which is computed again.")
            self._clear()
            published = self._stored()
            if not published.get("finished"):
                write_record(self.folder, self.record)
            elif not (self._is_this_run(published) and is_intact(self.folder, published)):
                self._work.mkdir(exist_ok=True)
                write_record(self._work, self.record)
        if self._invalidates_joint(_find_record(joint := self.folder.with_name(JOINT))):
            say(
                f"{joint} holds a joint test of the former data of {self.record['trait']}, and is removed "
                "with that trait's tables. To compute it again, scan all its traits with --joint."
            )

    @contextmanager
    def running(self, shard: Shard) -> Iterator[bool]:
        place = FileLock(self._path(f"running-{shard.number}-of-{shard.total}.lock"))
        with self._lock():
            stored = self._stored()
            if not self._is_this_run(stored):
                raise RunError(f"Another run has just taken {self.folder}. Give each run its own --out.")
            if not stored["finished"]:
                self._refuse_if_running(beside=shard)
                self._work.mkdir(exist_ok=True)
                place.acquire()
                if stored.get("shards", 1) != shard.total:
                    write_record(_find_record(self._absolute), stored | {"shards": shard.total})
        try:
            yield not stored["finished"]
        finally:
            place.release()
            with self._lock():
                if self._is_this_run(stored := self._stored()) and stored["finished"]:
                    self._clear()

    def _refuse_if_running(self, beside: Shard | None = None) -> None:
        """Raise if a process other than the fellow shards of `beside` is at work. Hold the lock to ask."""
        for file in sorted(self._work.glob("*-running-*-of-*.lock")):
            other = Shard(*map(int, file.stem.split("-")[2::2]))
            if beside is not None and other.total == beside.total and other != beside:
                continue
            try:
                with FileLock(file, blocking=False):
                    pass
            except Timeout:
                who = f"Shard {other} of a scan" if other.total > 1 else "A scan"
                raise RunError(
                    f"{who} is already running in {self.folder}. Let it finish, or stop it first."
                ) from None

    def _clear(self) -> None:
        """Remove the work in progress."""
        ours = [file for file in self._work.glob("*") if OURS.fullmatch(file.name)]
        for file in (*ours, self._work / RUN):
            file.unlink(missing_ok=True)
        remove_temporaries(self._work)
        remove_temporaries(self._absolute)
        with suppress(OSError):
            self._work.rmdir()

    def _stored(self) -> dict[str, Any]:
        return _read_or_empty(_find_record(self._absolute))

    def _is_this_run(self, stored: dict[str, Any]) -> bool:
        return bool(stored) and not differences(stored, self.record)


def read_current_record(directory: Path) -> dict[str, Any]:
    """Read the run.json of a trait's latest run, which may not have replaced the finished one yet."""
    return read_record(_find_record(directory))


def _find_record(directory: Path) -> Path:
    """Return the directory that holds the run.json of the latest run."""
    return directory / WORK if (directory / WORK / RUN).exists() else directory


def _read_or_empty(directory: Path) -> dict[str, Any]:
    try:
        return read_record(directory)
    except FileNotFoundError, NotADirectoryError, InputError:
        return {}


def _is_outdated(stored: dict[str, Any]) -> bool:
    return stored["format_version"] < FORMAT_VERSION and not stored["finished"]
