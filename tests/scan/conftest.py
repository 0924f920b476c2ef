import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

import gwaskpsi
from gwaskpsi.simulation import Design, simulate


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Keywords for a scan that takes a fraction of a second."""
    design = Design(samples=150, snps=900, genes=60, planted=2, effect=0.25, missing=0.01, traits=2, seed=1)
    panel = simulate(tmp_path_factory.mktemp("small") / "panel", design)
    return panel.inputs | {"trait": "trait1", "methods": "skat,acat"}


class Scans:
    """Runs the command line in real processes, on a panel with enough blocks to be stopped midway."""

    def __init__(self, options, reference):
        self.options, self.reference = options, reference
        self.started = []

    def start(self, *command, **popen):
        process = subprocess.Popen(
            [sys.executable, "-m", *map(str, command)],
            stdout=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
            **{"stderr": subprocess.PIPE} | popen,
        )
        self.started.append(process)
        return process

    def arguments(self):
        return [f"--{name}={value}" for name, value in self.options.items()] + ["--no-report"]

    def scan(self, out, *extra, **popen):
        return self.start("gwaskpsi", "scan", *self.arguments(), "--out", out, *extra, **popen)

    @staticmethod
    def end(process):
        """Let it go on, and return its exit status and messages once no process holds the pipe."""
        process.send_signal(signal.SIGCONT)
        messages = process.communicate(timeout=240)[1]
        assert "Traceback" not in messages, messages
        return process.returncode, messages

    def succeed(self, process):
        status, messages = self.end(process)
        assert status == 0, messages
        return messages

    @staticmethod
    def blocks(out):
        return sorted(out.glob("*/unfinished/*-block-*"))

    def pause_at(self, process, out, count):
        """Freeze the scan once so many blocks are stored, lest it finish before the test has acted."""
        deadline = time.monotonic() + 240
        while len(self.blocks(out)) < count:
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.002)
        process.send_signal(signal.SIGSTOP)

    def assert_right(self, out):
        """The same files as one uninterrupted job wrote, to the byte, and no others."""
        assert contents(out / "trait") == contents(self.reference / "trait")


def contents(folder):
    return {file.name: file.is_file() and file.read_bytes() for file in folder.glob("[!.]*")}


@pytest.fixture(scope="session")
def long_scan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    panel = simulate(folder / "panel", Design(samples=120, snps=6000, genes=600, effect=0.2, missing=0.01))
    options = panel.inputs | {"methods": "skat,acat,hsic_1"}
    gwaskpsi.scan(**options, out=folder / "reference")
    return options, folder / "reference"


@pytest.fixture
def scans(long_scan):
    runner = Scans(*long_scan)
    yield runner
    for process in runner.started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
