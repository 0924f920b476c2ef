"""Time a gene scan against GEMMA's mixed-model SNP scan of the same panel, in CPU seconds.

GEMMA's time is that of `gemma -lmm 1` for one trait with its kinship ready, the median of runs before and
after ours. Ours is the whole command without the report: reading, kinship, threshold, loci and tables.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "validation"))
from traits import Panel  # noqa: E402

from gwaskpsi.settings import Settings, Sources  # noqa: E402
from gwaskpsi.study import load_study  # noqa: E402

ONE_THREAD = os.environ | dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1")


def usage(command: list, folder: Path) -> tuple[float, float]:
    """A command's CPU seconds, its workers' included, and the GB of its largest process."""
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=ONE_THREAD, stdout=log, stderr=log
        )
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "log").read_text())
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, epilog="Other options go to gwaskpsi scan.")
    for name in ("--bfile", "--genes"):
        options.add_argument(name, required=True, type=os.path.abspath)
    options.add_argument("--pheno", type=os.path.abspath)
    options.add_argument("--trait", default="all")
    options.add_argument("--simulate", type=int, help="so many polygenic traits, in place of --pheno")
    given, others = options.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if given.simulate:
            panel, rng, given.pheno = Panel(given.bfile), np.random.default_rng(0), folder / "traits.tsv"
            sheet = panel.sheet({f"t{number}": panel.noise(0.4, rng) for number in range(given.simulate)})
            sheet.to_csv(given.pheno, sep="\t", index=False)
        inputs = {name: getattr(given, name) for name in ("bfile", "genes", "pheno", "trait")}
        traits = list(load_study(Sources(**inputs), Settings()).traits.values())
        typical = sorted(traits, key=lambda trait: len(trait.samples))[len(traits) // 2]

        for suffix in (".bed", ".bim"):
            shutil.copyfile(given.bfile + suffix, folder / f"panel{suffix}")
        fam = pd.read_csv(given.bfile + ".fam", sep=r"\s+", header=None, usecols=range(5), dtype=str)
        fam[5] = pd.Series(typical.y, typical.samples)
        fam.to_csv(folder / "panel.fam", sep=" ", header=False, index=False, na_rep="NA")
        gemma = ["gemma", "-bfile", "panel", "-maf", "0.05", "-o", "peer"]
        usage([*gemma, "-gk", "1"], folder)
        gemma += ["-k", "output/peer.cXX.txt", "-lmm", "1"]

        ours = [sys.executable, "-m", "gwaskpsi", "scan", "--out", "out", "--no-report", *others]
        ours += [f"--{name}={value}" for name, value in inputs.items()]
        peer = [usage(gemma, folder)[0]]
        seconds, memory = usage(ours, folder)
        peer = statistics.median([*peer, usage(gemma, folder)[0]])
    each = seconds / len(traits)
    print(
        f"{len(traits)} traits, {each:.2f} s each, {memory:.2f} GB; GEMMA {peer:.1f} s; {each / peer:.2f} x"
    )


if __name__ == "__main__":
    main()
