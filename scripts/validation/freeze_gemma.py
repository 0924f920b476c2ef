"""Simulate a small study, run GEMMA's mixed model on it, and write both for tests/null/test_gemma.py.

    python scripts/validation/freeze_gemma.py tests/null/gemma

Needs `gemma` on the path.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import open_bed

from gwaskpsi.simulation import Design, simulate

DESIGN = Design(
    samples=120, snps=400, genes=10, chromosomes=1, planted=1, effect=0.2, heritability=0.4, seed=1
)


def main(target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = simulate(folder / "panel", DESIGN)
        with open_bed(f"{files.bfile}.bed") as bed:
            calls = bed.read(dtype="int8")
        calls = calls[:, np.abs(calls.mean(axis=0) - 1) < 0.89]
        table = pd.read_csv(files.pheno, sep="\t").iloc[:, [2]].set_axis(["y"], axis=1)
        table["covariate"] = np.random.default_rng(0).normal(size=len(table)).round(4)
        table["y"] = (table["y"] + table["covariate"] / 2).round(4)
        rows = (f"snp{index}, A, G, {', '.join(map(str, snp))}\n" for index, snp in enumerate(calls.T))
        (folder / "calls").write_text("".join(rows))
        np.savetxt(folder / "y", table["y"])
        np.savetxt(folder / "covariates", np.c_[np.ones(len(table)), table["covariate"]])
        for step in ("-gk 2", "-k output/result.sXX.txt -c covariates -lmm 1"):
            subprocess.run(f"gemma -g calls -p y {step}".split(), cwd=folder, check=True, capture_output=True)
        tests = pd.read_csv(folder / "output/result.assoc.txt", sep="\t")
        log = (folder / "output/result.log.txt").read_text()

    table["calls"] = ["".join(map(str, sample)) for sample in calls]
    table.to_csv(target / "study.tsv", sep="\t", index=False)
    tests[["rs", "beta", "se", "l_remle", "p_wald"]].to_csv(target / "tests.tsv", sep="\t", index=False)
    kept = re.findall(r"^## ((?:GEMMA Version|vg estimate|ve estimate).*)", log, re.MULTILINE)
    (target / "null.txt").write_text("\n".join(kept) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
