"""Workers, shards, Dask and signals, with real processes."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import gwaskpsi
from gwaskpsi.runs import cluster
from gwaskpsi.runs.progress import Quiet
from gwaskpsi.runs.workers import start_workers


def workers_of(process):
    return [
        child
        for child in psutil.Process(process.pid).children()
        if "LokyProcess" in " ".join(child.cmdline())
    ]


def assert_gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(alive, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_two_jobs_give_the_bytes_of_one_though_a_worker_is_killed(scans, tmp_path):
    process = scans.scan(tmp_path, "--jobs=2")
    scans.pause_at(process, tmp_path, 3)
    workers_of(process)[0].kill()
    assert "A worker was killed" in scans.succeed(process)
    scans.assert_right(tmp_path)


def test_five_shards_started_together_merge_to_the_same_bytes(scans, tmp_path):
    for process in [scans.scan(tmp_path, f"--shard={i}/5", "--jobs=1", "--overwrite") for i in range(1, 6)]:
        scans.succeed(process)
    assert not (tmp_path / "trait" / "genes.tsv").exists()
    scans.succeed(scans.start("gwaskpsi", "merge", tmp_path, "--no-report"))
    scans.assert_right(tmp_path)


def test_stopped_and_killed_scans_resume_without_repeating_blocks(scans, tmp_path):
    stored = {}
    stops = [(signal.SIGKILL, os.kill), (signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)]
    for number, send in stops:
        process = scans.scan(tmp_path, "--jobs=2")
        scans.pause_at(process, tmp_path, len(stored) + 1)
        family = psutil.Process(process.pid).children(recursive=True)
        assert len(workers_of(process)) == 2
        send(process.pid, number)
        status, messages = scans.end(process)
        assert_gone(family)
        if number != signal.SIGKILL:
            assert status == 128 + number
            assert "run the same command again to resume" in messages
        assert not (tmp_path / "trait" / "genes.tsv").exists()
        now = {block: block.stat().st_mtime_ns for block in scans.blocks(tmp_path)}
        assert stored.items() < now.items()
        stored = now
    assert f"resuming with {len(stored)} blocks done" in scans.succeed(scans.scan(tmp_path, "--jobs=1"))
    scans.assert_right(tmp_path)


def test_a_second_copy_of_a_running_scan_is_refused(scans, tmp_path):
    first = scans.scan(tmp_path, "--jobs=1")
    scans.pause_at(first, tmp_path, 1)
    for options in ({}, {"shard": "1/2"}, {"seed": 1, "overwrite": True}):
        with pytest.raises(gwaskpsi.RunError, match="already running"):
            gwaskpsi.scan(**scans.options, **options, out=tmp_path)
    with pytest.raises(gwaskpsi.RunError, match="already running"):
        gwaskpsi.merge(tmp_path)
    scans.succeed(first)
    scans.assert_right(tmp_path)


def test_a_disk_that_fills_leaves_no_table_that_looks_complete(scans, tmp_path):
    limit = (scans.reference / "trait" / "snps.tsv").stat().st_size - 1

    def shrink_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    gwaskpsi.scan(**scans.options, out=tmp_path, shard="1/1")
    status, messages = scans.end(scans.scan(tmp_path, "--jobs=1", preexec_fn=shrink_disk))
    assert status == 1
    assert f"Cannot write to {tmp_path}" in messages
    assert not {"snps.tsv", "genes.tsv"} & {file.name for file in (tmp_path / "trait").iterdir()}
    with pytest.raises(gwaskpsi.InputError, match="No trait .* is finished"):
        gwaskpsi.read_run(tmp_path)
    gwaskpsi.scan(**scans.options, out=tmp_path)
    scans.assert_right(tmp_path)


@pytest.fixture
def dask_cluster(scans, tmp_path):
    """The address of a scheduler on loopback, and a function that starts a worker process."""
    pytest.importorskip("distributed")
    file = tmp_path / "scheduler.json"
    common = [
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        "--scheduler-file",
        file,
    ]
    scheduler = scans.start("dask", "scheduler", "--port=0", *common, stderr=subprocess.DEVNULL)
    while not (file.exists() and file.read_text().endswith("}")):
        assert scheduler.poll() is None
        time.sleep(0.05)

    def add_worker():
        options = ["--nthreads=1", "--no-nanny", "--local-directory", tmp_path]
        return scans.start("dask", "worker", *options, *common, stderr=subprocess.DEVNULL)

    return json.loads(file.read_text())["address"], scheduler, add_worker


def test_dask_gives_the_same_bytes_though_a_worker_is_killed(scans, dask_cluster, tmp_path):
    address, _, add_worker = dask_cluster
    workers = [add_worker(), add_worker()]
    process = scans.scan(tmp_path / "out", "--scheduler", address)
    scans.pause_at(process, tmp_path / "out", 5)
    workers[0].kill()
    scans.succeed(process)
    scans.assert_right(tmp_path / "out")


def test_a_dask_cluster_that_cannot_finish_gives_a_message(dask_cluster, monkeypatch, tmp_path):
    address, scheduler, add_worker = dask_cluster
    monkeypatch.setattr(cluster, "CHECK_SECONDS", 0.1)
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 3)
    with start_workers(1, address, Quiet()) as workers:
        with monkeypatch.context() as impatient, pytest.raises(gwaskpsi.RunError, match="had no worker"):
            impatient.setattr(cluster, "PATIENCE_SECONDS", 0)
            list(workers.run({0: (int, 0)}))
        worker = add_worker()
        assert dict(workers.run({0: (lambda _: os.getpid(), None)})) == {
            0: worker.pid
        }  # a lone worker is used too
        with pytest.raises(gwaskpsi.RunError, match="connection to the Dask scheduler was lost"):
            list(
                workers.run({0: (lambda pid: (os.kill(pid, signal.SIGKILL), time.sleep(60)), scheduler.pid)})
            )


def test_workers_that_keep_dying_give_a_message():
    with start_workers(2, None, Quiet()) as workers, pytest.raises(gwaskpsi.RunError, match="Lower --jobs"):
        list(workers.run({0: (os._exit, 9)}))


def test_the_slurm_script_submits_shards_and_their_merge(scans, tmp_path):
    """A stand-in for sbatch runs each job at once, with the variable that Slurm sets."""
    sbatch = tmp_path / "bin" / "sbatch"
    sbatch.parent.mkdir()
    sbatch.write_text(
        "#!/usr/bin/env bash\nset -e\ntasks=1\n"
        "while [[ $1 == --* ]]; do [[ $1 != --array=1-* ]] || tasks=${1#*=1-}; shift; done\n"
        'for task in $(seq "$tasks"); do SLURM_ARRAY_TASK_ID=$task SLURM_CPUS_PER_TASK=1 "$@" >&2; done\n'
        "echo 7\n"
    )
    sbatch.chmod(0o755)
    path = os.pathsep.join([str(sbatch.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    script = Path(__file__).parents[2] / "scripts" / "slurm_array.sh"
    out = tmp_path / "with space"
    subprocess.run([script, "2", out, *scans.arguments()], env=os.environ | {"PATH": path}, check=True)
    assert (out / "trait" / "genes.tsv").read_bytes() == (
        scans.reference / "trait" / "genes.tsv"
    ).read_bytes()
    assert (out / "trait" / "report.html").exists()


def test_a_signal_that_arrives_inside_a_finaliser_still_stops_the_command():
    program = """
import signal, time
from gwaskpsi.cli.signals import stoppable

class Finaliser:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

with stoppable("Resume."):
    try:
        Finaliser()
        time.sleep(0.5)
    except SystemExit:
        print("unwound")
        raise
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (128 + signal.SIGTERM, "unwound\n")
    assert done.stderr.strip() == "Stopped by SIGTERM. Resume."
