"""What scans.py measures with: simulated panels, timed commands, and the peers in R."""

import math
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from bed_reader import to_bed

from gwaskpsi import kernels
from gwaskpsi.arrays import Floats
from gwaskpsi.genes.clusters import cluster_snps
from gwaskpsi.genes.genotypes import BlockGenotypes
from gwaskpsi.results.folder import finished_traits, read_record
from gwaskpsi.settings import Settings, flag
from gwaskpsi.simulation import Design, simulate
from gwaskpsi.study import Sources, load_study

ONE_THREAD = os.environ | dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")
SNPS_PER_GENE = 10  # so that windows of 100 SNPs overlap tenfold, as in Arabidopsis
SPACING = 385  # bases: about 100 SNPs of a 43 kb window pass the frequency filter
R_REPLICATES = 50_000  # as the R package recommends, with a fifth more as burn-in


@dataclass(frozen=True)
class Usage:
    """What a command took, its workers included. Memory is in GB, and 0 unless it was watched."""

    cpu: float
    wall: float
    largest_process: float
    all_processes: float
    genes: int = 0

    @property
    def per_gene(self) -> float:
        return self.cpu / self.genes


class Panel:
    """The inputs of a scan, and a sample of its windows for the peers."""

    def __init__(self, inputs: dict[str, Any]) -> None:
        self.inputs = inputs

    @cached_property
    def sample(self) -> tuple[Floats, list[Floats]]:
        """The standardised trait, and the dosages of some windows spread over the genome."""
        study = load_study(Sources(**self.inputs), Settings(structure="none"))
        trait = next(iter(study.traits.values()))
        members = [snps for snps in study.members(study.snp_filter(trait).kept) if len(snps) > 1]
        chosen = np.unique(np.linspace(0, len(members) - 1, 200 if len(trait.y) < 2000 else 40).astype(int))
        windows = [study.genotypes.read(members[gene], trait.samples) for gene in chosen]
        return (trait.y - trait.y.mean()) / trait.y.std(ddof=1), windows

    def __str__(self) -> str:
        y, windows = self.sample
        return f"{len(y):,} samples, {np.mean([window.shape[1] for window in windows]):.0f} SNPs a gene"


class Bench:
    """Simulates each panel and runs each scan once, however many sections ask for it."""

    def __init__(self, folder: Path, rscript: str, quick: bool) -> None:
        self.folder, self.rscript, self.quick = folder, rscript, quick
        self._panels: dict[Design, Panel] = {}
        self._scans: dict[tuple, Usage] = {}

    def panel(self, samples: int, genes: int, **design: Any) -> Panel:
        """A simulated genome: inbred below 2,000 samples, as plant panels are, unless `design` says not."""
        if self.quick:
            samples, genes = min(samples, 300 + samples // 100), max(genes // 100, 20)
            design.pop("snps", None)
        defaults = {"snps": SNPS_PER_GENE * genes, "chromosomes": 5, "inbred": samples < 2000}
        effect = min(0.12, 40 / samples)  # planted genes are clear hits at any size, not absurd ones
        key = Design(samples=samples, genes=genes, spacing=SPACING, effect=effect, **defaults | design)
        if key not in self._panels:
            self._panels[key] = Panel(simulate(self.folder / f"panel{len(self._panels)}", key).inputs)
        return self._panels[key]

    def first_tenth(self, panel: Panel) -> Panel:
        """The same panel with a tenth of its annotation."""
        path = self.folder / f"tenth-{Path(panel.inputs['genes']).name}"
        header, *genes = Path(panel.inputs["genes"]).read_text().splitlines(keepends=True)
        path.write_text("".join([header, *genes[: len(genes) // 10]]))
        return Panel(panel.inputs | {"genes": path})

    def one_gene(self, dosages: Floats, y: Floats) -> Panel:
        """A panel whose only gene has all these SNPs."""
        prefix, (n, m) = self.folder / "window", dosages.shape
        ids = [f"s{index}" for index in range(n)]
        columns = {"fid": ids, "iid": ids, "chromosome": ["1"] * m, "bp_position": np.arange(1, m + 1)}
        to_bed(f"{prefix}.bed", dosages, properties=columns)
        Path(f"{prefix}.genes").write_text(f"gene\tchrom\tstart\tend\ng\t1\t1\t{m}\n")
        pd.DataFrame({"IID": ids, "y": y}).to_csv(f"{prefix}.pheno", sep="\t", index=False)
        return Panel({"bfile": prefix, "genes": f"{prefix}.genes", "pheno": f"{prefix}.pheno"})

    def scan(
        self, panel: Panel, *, watch: bool = False, report: bool = False, turn: int = 0, **options: Any
    ) -> Usage:
        """One whole `gwaskpsi scan`, from start-up to the written tables, on one worker by default.

        Another `turn` runs it again.
        """
        options = {"jobs": 1, "structure": "lmm"} | options
        key = (panel, watch, report, turn, *options.items())
        if key not in self._scans:
            out = self.folder / "scan"
            words = [f"{flag(name)}={value}" for name, value in (panel.inputs | options).items()]
            usage = self.run(["scan", f"--out={out}", *words, *["--no-report"] * (not report)], watch)
            genes = sum(read_record(trait)["statuses"]["ok"] for trait in finished_traits(out).values())
            self._scans[key] = Usage(**vars(usage) | {"genes": genes})
            shutil.rmtree(out)
        return self._scans[key]

    def run(self, words: list[str], watch: bool = False) -> Usage:
        """Time a gwaskpsi command. Watching its memory takes some time from a busy machine."""
        log, largest, total = self.folder / "log", 0, 0
        before, start = os.times(), time.perf_counter()
        with log.open("w") as stream:
            command = [sys.executable, "-m", "gwaskpsi", *words]
            process = subprocess.Popen(command, env=ONE_THREAD, stdout=stream, stderr=stream)
            while watch and process.poll() is None:
                sizes = _resident(process.pid)
                largest, total = max(largest, *sizes), max(total, sum(sizes))
                time.sleep(0.05)
            process.wait()
        wall, after = time.perf_counter() - start, os.times()
        if process.returncode:
            raise SystemExit(f"gwaskpsi {' '.join(words)} failed:\n{log.read_text()}")
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        return Usage(cpu, wall, largest / 1e9, total / 1e9)

    def r_skat(self, panel: Panel) -> float:
        """Seconds a gene of R's SKAT with a linear kernel, without reading or the null model."""
        return self._peer("SKAT", "skat", *panel.sample)[0]

    def r_gene(self, panel: Panel) -> tuple[float, int]:
        """Seconds of R's kernelPSI for a gene's twelve tests, and the replicates that they are scaled from.

        It is the mean for 6 and for 12 clusters of the median window. The set-up is not scaled.
        """
        y, windows = panel.sample
        dosages = sorted(windows, key=np.size)[len(windows) // 2]
        window = BlockGenotypes(dosages)
        replicates, seconds = 100 if self.quick else 2000, []
        for count in (6, 12):
            labels = cluster_snps(window.correlation, count)
            grams = [kernels.ibs(window.dosages[:, labels == label]) for label in np.unique(labels)]
            seconds.append(self._peer("kernelPSI", "gene", y, [_centred(grams)], replicates))
        set_up, whole = np.mean(seconds, axis=0)
        return float(set_up + (whole - set_up) * R_REPLICATES / replicates), replicates

    def r_chain(self, y: Floats, grams: list[Floats]) -> tuple[float, float, int]:
        """Seconds, effective samples and replicates of R's sampler, given three selected kernels."""
        replicates = 2000 if self.quick else R_REPLICATES
        seconds, effective = self._peer("kernelPSI", "chain", y, [_centred(grams)], replicates)
        return seconds, effective, replicates

    def _peer(self, package: str, task: str, y: Floats, tables: list[Floats], replicates: int = 0) -> list:
        """The numbers that peers.R prints, or NaNs if R or the package is not installed."""
        loads = [self.rscript, "-e", f"library({package})"]
        if not shutil.which(self.rscript) or subprocess.run(loads, capture_output=True).returncode:
            print(f"{self.rscript} cannot load {package}, so it is not timed.", file=sys.stderr)
            return [math.nan] * 2
        paths = [self.folder / f"table{index}" for index in range(len(tables))]
        for path, table in zip(paths, tables, strict=True):
            np.column_stack([y, table]).T.tofile(path)
        script = Path(__file__).with_name("peers.R")
        # kernelPSI now and then never returns. Such runs are not held against it.
        patience = 45 * max(1, len(y) / 200) ** 2
        for seed in range(3):
            command = [self.rscript, script, str(seed), task, str(len(y)), str(replicates), *paths]
            try:
                printed = subprocess.check_output(command, env=ONE_THREAD, timeout=patience)
                return [float(number) for number in printed.split()]
            except subprocess.TimeoutExpired:
                print(f"{package} with seed {seed} was stopped after {patience:.0f} s.", file=sys.stderr)
        return [math.nan] * 2


def _centred(grams: list[Floats]) -> Floats:
    centre = np.eye(len(grams[0])) - 1 / len(grams[0])
    return np.hstack([centre @ gram @ centre for gram in grams])


def _resident(pid: int) -> list[int]:
    """Resident bytes of a process and of each of its descendants. Shared pages count in each."""
    try:
        process = psutil.Process(pid)
        return [member.memory_info().rss for member in (process, *process.children(recursive=True))]
    except psutil.NoSuchProcess:
        return [0]
