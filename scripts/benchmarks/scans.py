"""Time gwaskpsi and its peers in one run, one BLAS thread each, and print a Markdown table with the ratios.

Scans go through the command line. Their CPU time includes start-up, reading, the null model and the tables;
that of R's SKAT is the test alone. The peers are the R packages SKAT and kernelPSI, if they are installed.
"""

import argparse
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bench import R_REPLICATES, Bench, Panel
from scipy import optimize, stats
from threadpoolctl import threadpool_limits

import gwaskpsi
import gwaskpsi.kernels
from gwaskpsi.simulation import simulate_dosages

Rows = Iterator[tuple[str, str, str, str]]  # case, gwaskpsi, what it is compared with, ratio
SMALL, MEDIUM, LARGE = 160, 1307, 10_000  # samples
GENES = {SMALL: 2500, MEDIUM: 2000, LARGE: 800}  # enough for start-up to be a small part of a scan
STRUCTURE = {SMALL: "lmm", MEDIUM: "lmm", LARGE: "pcs"}


def small(bench: Bench, given: Panel | None) -> Rows:
    """All methods at about 160 samples, against both peers."""
    panel = given or bench.panel(SMALL, GENES[SMALL])
    yield _against_skat(bench, panel, "all methods")
    ours, (theirs, replicates) = bench.scan(panel).per_gene, bench.r_gene(panel)
    scaled = f"kernelPSI {_time(theirs)} at {R_REPLICATES:,} replicates, scaled from {replicates:,}"
    yield "the same", f"{_time(ours)} a gene", scaled, _ratio(theirs / ours, "times faster")
    if given is None:
        yield _against_skat(bench, bench.panel(SMALL, 1000, inbred=False), "all methods, outbred")
        yield _against_skat(bench, bench.panel(SMALL, 1000, cases=0.2), "all methods, 20% cases")


def large(bench: Bench, given: Panel | None) -> Rows:
    """All methods at 1,307 samples with the mixed model, and at 10,000 with principal components."""
    for samples in (MEDIUM, LARGE):
        structure = STRUCTURE[samples]
        yield _against_skat(bench, bench.panel(samples, GENES[samples]), "all methods", structure=structure)
        if samples == MEDIUM:  # the large panel is outbred already
            outbred = bench.panel(samples, GENES[samples], inbred=False)
            yield _against_skat(bench, outbred, "all methods, outbred")
        binary = bench.panel(samples, GENES[samples] // 3, cases=0.2)
        yield _against_skat(bench, binary, "all methods, 20% cases", structure=structure)


def skat(bench: Bench, given: Panel | None) -> Rows:
    """`--methods skat` at the three sizes, on genomes large enough for so cheap a test."""
    sizes = {SMALL: 10 * GENES[SMALL], MEDIUM: 4 * GENES[MEDIUM], LARGE: GENES[LARGE]}
    cases = [(given, "lmm")] if given else [(bench.panel(n, sizes[n]), STRUCTURE[n]) for n in sizes]
    for panel, structure in cases:
        yield _against_skat(bench, panel, "skat", methods="skat", structure=structure)


def workers(bench: Bench, given: Panel | None) -> Rows:
    """Wall time with two workers, before and after a scan with one."""
    panel = given or bench.panel(SMALL, 4 * GENES[SMALL])
    before, one, after = (bench.scan(panel, jobs=jobs, turn=turn) for turn, jobs in enumerate((2, 1, 2), 1))
    case, two = f"two workers, {one.genes:,} genes, wall time", (before.wall + after.wall) / 2
    yield case, _time(two), f"one worker {_time(one.wall)}", _ratio(one.wall / two, "times faster")


def scale(bench: Bench, given: Panel | None) -> Rows:
    """Peak memory on large panels, and time and memory with ten times the genes. Two workers."""
    for samples, genes, structure in (
        (100_000, 400, "pcs"),
        (LARGE, 200, "lmm"),
        (SMALL, GENES[SMALL], "lmm"),
    ):
        panel = bench.panel(samples, genes, **({"snps": 20_000, "chromosomes": 2} if samples > SMALL else {}))
        used = bench.scan(panel, watch=True, jobs=2, structure=structure)
        memory = f"{used.largest_process:.2f} GB a process, {used.all_processes:.2f} GB in all"
        yield f"{panel}, {used.genes:,} genes, {structure}", f"{memory}; CPU {_time(used.cpu)}", "", ""
        if samples != LARGE:  # there, the null model takes most of both
            few = bench.scan(bench.first_tenth(panel), watch=True, jobs=2, structure=structure)
            fewer = f"{few.genes:,} genes: {few.largest_process:.2f} GB a process; CPU {_time(few.cpu)}"
            ratios = used.largest_process / few.largest_process, used.cpu / few.cpu
            yield "the same", "", fewer, "{:.2f} times the memory, {:.1f} times the time".format(*ratios)


def single(bench: Bench, given: Panel | None) -> Rows:
    """One very significant gene, and `kernel_psi`."""
    rng = np.random.default_rng(0)
    genotypes, noise = simulate_dosages(MEDIUM, 100, inbred=True), rng.normal(size=MEDIUM)
    causal = stats.zscore(genotypes[:, genotypes.var(axis=0).argmax()])

    def excess(effect: float) -> float:  # a single SNP's p of 1e-53 leaves about 1e-50 for the gene
        return math.log10(stats.pearsonr(causal, effect * causal + noise).pvalue) + 53

    seconds, gene = _timed(gwaskpsi.analyse_gene, genotypes, optimize.brentq(excess, 0, 1) * causal + noise)
    yield f"a gene at p = {gene.p['omnibus']:.0e}, {MEDIUM:,} samples", _time(seconds), "", ""

    grams = [gwaskpsi.kernels.gaussian(group) for group in rng.normal(size=(10, 100, 5))]
    traits = rng.normal(size=(11, 100))
    times = [_timed(gwaskpsi.kernel_psi, y, grams, n_select=3, repeats=2)[0] for y in traits]
    typical = f"{_time(statistics.median(times))}, at worst {_time(max(times))}"
    yield f"`kernel_psi`, 3 of 10 dense kernels, 100 samples, {len(traits)} null traits", typical, "", ""
    paper = {"n_select": 3, "score": "unbiased", "condition": "order", "sigma": 1, "two_sided": True}
    fits = [_timed(gwaskpsi.kernel_psi, y, grams, repeats=2, **paper) for y in traits]
    # As many independent draws as would give the same standard error.
    ours = statistics.median(s * f.se["hsic"] ** 2 / (f.p["hsic"] * (1 - f.p["hsic"])) for s, f in fits)
    seconds, effective, replicates = np.mean(
        [bench.r_chain(y, grams) for y in traits[: 2 if bench.quick else None]], axis=0
    )
    theirs = seconds / effective
    chain = f"kernelPSI {_time(theirs)}: {replicates:,.0f} replicates are worth {effective:.0f}"
    case = "the same with the paper's settings, per effective sample"
    yield case, _time(ours), chain, _ratio(theirs / ours, "times faster")


def windows(bench: Bench, given: Panel | None) -> Rows:
    """One large window against a tenth of it: the time of its tests, and the memory of a whole scan of it."""
    for samples, snps, inbred in ((MEDIUM, 8000, True), (MEDIUM, 8000, False), (LARGE, 5000, False)):
        samples, snps = (200, 400) if bench.quick else (samples, snps)
        window = simulate_dosages(samples, 2 * snps, inbred=inbred)
        window = window[:, np.abs(window.mean(axis=0) - 1) < 0.9][:, :snps].astype(np.float32)
        y = np.random.default_rng(0).normal(size=samples)
        tenth, whole = (
            _timed(gwaskpsi.analyse_gene, window[:, :count], y, repeats=2)[0] for count in (snps // 10, snps)
        )
        used = bench.scan(bench.one_gene(window, y), watch=True, structure="none")
        case = f"{window.shape[1]:,} SNPs, {samples:,} {'inbred' if inbred else 'outbred'} samples"
        ours = f"{_time(whole)}; the scan {_time(used.cpu)}, {used.largest_process:.2f} GB"
        yield case, ours, f"a tenth {_time(tenth)}", _ratio(whole / tenth, "times the time")


def startup(bench: Bench, given: Panel | None) -> Rows:
    """Wall time of `--help`, and of a scan of candidate genes with its report."""
    yield (
        "`--help`, wall time",
        _time(statistics.median(bench.run(["--help"]).wall for _ in range(5))),
        "",
        "",
    )
    if given is None or "gene_list" not in given.inputs:
        genome = bench.panel(SMALL, 10 * GENES[SMALL])
        genes = pd.read_table(genome.inputs["genes"])["gene"]
        candidates = bench.folder / "candidates.txt"
        genes.sample(min(174, len(genes)), random_state=0).to_csv(candidates, index=False, header=False)
        given = Panel(genome.inputs | {"gene_list": candidates})
    _, used = (bench.scan(given, report=True, jobs=2, turn=turn) for turn in range(2))  # the second is warm
    yield f"{used.genes} candidate genes and the report, two workers, wall time", _time(used.wall), "", ""


SECTIONS = {
    section.__name__: section for section in (small, large, skat, workers, scale, single, windows, startup)
}


def _against_skat(bench: Bench, panel: Panel, label: str, structure: str = "lmm", **options: Any) -> tuple:
    # A shared machine's speed drifts, so the peer is timed on both sides of the scan.
    before, ours = bench.r_skat(panel), bench.scan(panel, structure=structure, **options)
    theirs = (before + bench.r_skat(panel)) / 2
    calls = ours.per_gene / theirs
    ratio = _ratio(1 / calls, "times faster") if "methods" in options else _ratio(calls, "calls of SKAT")
    case = f"{label}, {panel}, {ours.genes:,} genes, {structure}"
    return case, f"{_time(ours.per_gene)} a gene", f"SKAT {_time(theirs)}", ratio


def _timed(function: Callable, *arguments: Any, repeats: int = 3, **options: Any) -> tuple[float, Any]:
    """The least CPU time of some calls, so that the first may load and compile, and the result."""
    least = math.inf
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments, **options)
        least = min(least, time.process_time() - start)
    return least, result


def _time(seconds: float) -> str:
    if math.isnan(seconds):
        return "NA"
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * factor:.3g} {unit}"


def _ratio(value: float, words: str) -> str:
    return "NA" if math.isnan(value) else f"{value:,.{0 if value >= 100 else 2}f} {words}"


def main(arguments: list[str] | None = None) -> None:
    listing = "\n".join(f"  {name:8} {section.__doc__}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"sections:\n{listing}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help="default: all")
    parser.add_argument(
        "--quick", action="store_true", help="tiny panels: checks the script, measures nothing"
    )
    parser.add_argument("--rscript", default="Rscript", help="the Rscript that has the peers")
    real = parser.add_argument_group("a panel of your own, as for scan, in small, skat, workers and startup")
    names = ("bfile", "genes", "pheno", "trait", "covar", "gene_list")
    for name in names:
        real.add_argument("--" + name.replace("_", "-"))
    options = parser.parse_args(arguments)
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}: choose from {', '.join(SECTIONS)}")
    inputs = {name: getattr(options, name) for name in names if getattr(options, name)}
    given = Panel(inputs) if inputs else None

    with tempfile.TemporaryDirectory(prefix="gwaskpsi-benchmark-") as folder, threadpool_limits(1):
        bench = Bench(Path(folder), options.rscript, options.quick)
        bench.scan(bench.panel(SMALL, 20))  # fills the compiler's cache
        print("| case | gwaskpsi | compared with | ratio |\n| --- | --- | --- | --- |")
        for name in options.sections or SECTIONS:
            start = time.perf_counter()
            for row in SECTIONS[name](bench, given):
                print(f"| {' | '.join(row)} |", flush=True)
            print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
