"""Whether a scan's p-values can be trusted, judged by their tail away from the top loci.

Discoveries are made in the tail of the reported `p`, and a wrong null model can inflate that tail while it
leaves the median, and so λ_GC, near 1. So the verdict counts the genes below each of LEVELS, and λ_GC
helps to name the cause. Only a very large λ_GC changes the verdict.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from gwaskpsi.io.limits import MAX_MIXED_MODEL_SAMPLES
from gwaskpsi.reporting import facts
from gwaskpsi.reporting.facts import counted
from gwaskpsi.results.tsv import read_table

# All that `judge_folder` reads of genes.tsv.
COLUMNS = ["chrom", "start", "window_start", "window_end", "n_snps", "p", "locus", "driver"]
LEVELS = (1e-3, 1e-2, 5e-2)
TOP_LOCI = 5  # left out of the count, each with FLANK of the scanned genome on either side
FLANK = 0.01
FEWEST_WINDOWS = 20
TOLERANCE = 1.5  # a rate within this factor of the nominal one is sound
FAR_TOO_MANY = 4  # times the expected number of genes
HIGH_LAMBDA, VERY_HIGH_LAMBDA = 1.2, 2.0
LOG_LAMBDA_MARGIN = 6.0  # over the root of the number of independent genes: the 99.5% point of log λ_GC
LOW_H2, HIGH_H2 = 0.1, 0.9


@dataclass(frozen=True)
class Verdict:
    """What the report and the terminal say about a scan's calibration."""

    level: str  # good, caution, bad or unknown
    headline: str
    evidence: str
    advice: str = ""


@dataclass(frozen=True)
class Tail:
    """How many genes have a p-value below `level`, and the range that a calibrated scan gives."""

    level: float
    observed: int
    expected: float
    low: int
    high: int
    high_without_ld: int  # if only the overlap of windows made genes pass together

    @property
    def ratio(self) -> float:
        """Observed over expected."""
        return self.observed / self.expected


def judge(run: dict[str, Any], genes: pd.DataFrame, background: pd.DataFrame) -> Verdict:
    """Judge the calibration of one trait's scan.

    Parameters
    ----------
    run : dict
        The trait's run.json.
    genes : DataFrame
        Its genes.tsv, best gene first. Only COLUMNS are needed.
    background : DataFrame
        Its background.tsv. It is counted in place of chosen genes, which are rightly enriched.

    Returns
    -------
    Verdict
    """
    genes = genes.dropna(subset="p")
    stand_in = facts.is_chosen(run) and len(background) > 0
    judged, whose = _background_p(run, background) if stand_in else (genes, "p")
    if judged.empty:
        return Verdict("unknown", "Calibration not assessed", "No gene has a p-value.")
    flank = FLANK * np.sum([np.ptp(starts) for _, starts in judged.groupby("chrom")["start"]])
    loci = _separate_loci(genes, flank)
    away = judged
    for chrom, start, end in loci[:TOP_LOCI]:
        away = away[(away["chrom"] != chrom) | ~away["start"].between(start - flank, end + flank)]

    overlap = _overlap(judged)
    where = counted(len(away), "background gene" if stand_in else "gene")
    where += " drawn from the whole genome" if stand_in else ""
    where += f" away from the top {'locus' if len(loci) == 1 else 'loci'}" if loci else ""
    if len(away) / overlap < FEWEST_WINDOWS:
        evidence = f"The windows of the {where} amount to fewer than {FEWEST_WINDOWS} that do not overlap."
        return Verdict("unknown", "Too few genes to judge calibration", evidence, _h2_remark(run))

    tails = [_count_tail(away, level, overlap) for level in LEVELS]
    above = [tail for tail in tails if tail.observed > tail.high]
    doubtful = [tail for tail in tails if tail.observed > tail.high_without_ld]
    if run.get("n_first_pass") and not stand_in:
        tails = tails[:1]  # the first pass of --screen is conservative by design at larger levels
    below = [tail for tail in tails if tail.observed < tail.low]
    typical = next((tail for tail in tails if tail.low > 0), tails[:2][-1])
    tail = max(above or doubtful, key=lambda tail: tail.ratio) if doubtful else next(iter(below), typical)
    usual = f"{tail.high_without_ld:,}, or where LD is long to " if doubtful and not above else ""
    evidence = (
        f"Of {where}, {tail.observed:,} {'has' if tail.observed == 1 else 'have'} {whose} < {tail.level:g}. "
        f"A calibrated scan gives about {tail.expected:,.{1 if tail.expected < 10 else 0}f} "
        f"({tail.low:,} to {usual}{tail.high:,})."
    )
    most = _most_loci(run)
    if len(loci) > most:
        evidence += (
            f" There are {len(loci):,} separate loci, and {facts.sample_size(run):,} samples can show only "
            f"about {most} independent effects."
        )
    # Under the mixed model, true loci in long LD raise λ_GC too, so the tail must confirm it.
    bulk_evidence = _describe_inflated_bulk(run)
    if above or len(loci) > most or (bulk_evidence and run["settings"]["structure"] != "lmm"):
        cause, evidence = _likely_cause(run, away, away[away["p"] < tail.level]), evidence + bulk_evidence
        if bulk_evidence or (
            tail.ratio >= FAR_TOO_MANY and (tail.observed > 2 * tail.high or len(loci) > most)
        ):
            return Verdict("bad", "Inflated", evidence, f"Expect false positives. {cause}")
        return Verdict("caution", "Mildly inflated", evidence, f"Doubt genes near the threshold. {cause}")
    if doubtful:
        advice = (
            "The excess lies in a few long runs of genes. Weaker true loci give that, and so does chance "
            "where LD is long, but so can confounding: doubt genes near the threshold. "
        )
        return Verdict("caution", "Possibly inflated", evidence, (advice + _h2_remark(run)).strip())
    if below:
        return Verdict("caution", "Conservative", evidence, _why_conservative(run))
    precise = tails[:2][-1].low > 0 and 0.5 <= tail.ratio <= 2
    headline = "Well calibrated" if precise else "No clear sign of inflation"
    return Verdict("good", headline, evidence, _h2_remark(run))


def judge_folder(folder: Path, run: dict[str, Any]) -> tuple[Verdict, pd.DataFrame]:
    """Judge a finished trait without reading all its tables.

    Parameters
    ----------
    folder : Path
        The trait's folder.
    run : dict
        Its run.json.

    Returns
    -------
    verdict : Verdict
    genes : DataFrame
        The columns of genes.tsv that were read.
    """
    genes = read_table(folder / "genes.tsv", columns=COLUMNS)
    return judge(run, genes, read_table(folder / "background.tsv")), genes


def _background_p(run: dict[str, Any], background: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The background genes with a column `p`, and that column's name in background.tsv."""
    names = [name for name in background if name.startswith("p_") and background[name].count()]
    name = next((name for name in ("p", f"p_{run['primary']}", *names) if name in background), "p")
    return background.assign(p=background.get(name, np.nan), driver=None).dropna(subset="p"), name


def _overlap(genes: pd.DataFrame) -> float:
    """The mean number of windows that hold a base, over the bases that any holds."""
    genes = genes.sort_values(["chrom", "window_start"])
    first, last = genes["window_start"] - 1, genes["window_end"]
    covered_to = last.groupby(genes["chrom"]).cummax().groupby(genes["chrom"]).shift()
    return (last - first).sum() / (last - np.fmax(first, covered_to)).clip(lower=0).sum()


def _separate_loci(genes: pd.DataFrame, flank: float) -> list[tuple[str, int, int]]:
    """The chromosome and span of each locus' genes, best first. Loci within `flank` count as one."""
    spans: list[tuple[str, int, int]] = []
    loci = genes.groupby("locus").agg(chrom=("chrom", "first"), start=("start", "min"), end=("start", "max"))
    for chrom, start, end in loci.itertuples(index=False):
        for index, (other, first, last) in enumerate(spans):
            if chrom == other and start - flank <= last and first <= end + flank:
                spans[index] = chrom, min(start, first), max(end, last)
                break
        else:
            spans.append((chrom, start, end))
    return spans


def _count_tail(genes: pd.DataFrame, level: float, overlap: float) -> Tail:
    """Count the genes below `level`, with the range from the 2.5% to the 99.5% point of a sound scan.

    Neighbouring genes pass together, so the count is taken as a Poisson number of runs. A run's mean length
    comes from the counts' dispersion over 100 stretches of the genome, and is at least half of `overlap`,
    the mean number of windows that hold a SNP.
    """
    passed = genes.sort_values(["chrom", "start"])["p"].to_numpy() < level
    stretches = np.array_split(passed, min(100, int(len(passed) / overlap / 2)))
    squares = sum((stretch.sum() - len(stretch) * passed.mean()) ** 2 for stretch in stretches)
    run_length = float(np.clip(squares / max(passed.sum(), 1), max(overlap / 2, 1), 5 * overlap))
    expected = level * len(passed)
    runs = expected / run_length
    # The gamma law is the Poisson law's continuous counterpart, with the same mean and variance.
    low = run_length * (gammaincinv(runs / TOLERANCE + 0.5, 0.025) - 0.5)
    high, without_ld = (
        int(length * gammaincinv(expected / length * TOLERANCE + 0.5, 0.995))
        for length in (run_length, min(run_length, overlap))
    )
    return Tail(level, int(passed.sum()), expected, max(math.ceil(low), 0), high, without_ld)


def _most_loci(run: dict[str, Any]) -> int:
    """How many independent loci the trait can hold: a significant one explains about χ² / n of it."""
    chi_square = NormalDist().inv_cdf(min(run["threshold"], 0.05) / 2) ** 2
    return max(int((facts.sample_size(run) or 10**9) / chi_square), TOP_LOCI)


def _describe_inflated_bulk(run: dict[str, Any]) -> str:
    """Return a sentence with a leading space if λ_GC is very high, beyond its sampling error."""
    method, lambda_gc = facts.inflation(run) or ("", 0.0)
    margin = LOG_LAMBDA_MARGIN / math.sqrt(run.get("n_lambda_gc_apart") or 1)
    if lambda_gc < max(VERY_HIGH_LAMBDA, HIGH_LAMBDA * math.exp(margin)):
        return ""
    return f" The median gene is inflated {lambda_gc:.1f} times (λ_GC of {method})."


def _h2_remark(run: dict[str, Any]) -> str:
    if not facts.is_h2_at_cap(run):
        return ""
    return (
        "The estimate of h² is at its upper bound, so do not quote it. That is common with the means of few "
        "inbred lines; otherwise look for replicates, clones or relatives that share an environment."
    )


def _likely_cause(run: dict[str, Any], genes: pd.DataFrame, passed: pd.DataFrame) -> str:
    """The likeliest reason why too many of `genes` have `passed` a level, and what to do about it."""
    null = run["null"]
    if run.get("sumstats"):
        return (
            "The likely cause is an LD reference that differs from the GWAS's cohort, or inflation in the "
            "GWAS itself. A highly polygenic trait gives this too."
        )
    if run["settings"]["structure"] != "lmm":
        advice = "The likely cause is relatedness or population structure: scan again with --structure lmm"
        if run["n_samples"] > MAX_MIXED_MODEL_SAMPLES:
            return f"{advice}, on at most {MAX_MIXED_MODEL_SAMPLES:,} samples (--keep)."
        return f"{advice}."
    if len(passed):
        chrom = passed["chrom"].mode().iloc[0]
        if (passed["chrom"] == chrom).mean() > max(0.7, 1.5 * (genes["chrom"] == chrom).mean()):
            return (
                f"Most of these genes are on chromosome {chrom}. The likely cause is a strong locus with "
                "long LD, such as an inversion (take it out with --condition), or sex, if that is a sex "
                "chromosome."
            )
    if null.get("trait_type") == "continuous" and null.get("transform") == "none":
        return "The likely cause is outliers or skew in the trait: scan again with --transform rint."
    h2 = run.get("h2") or 0
    if h2 > HIGH_H2:
        return (
            f"The estimate of h² is {'at' if _h2_remark(run) else 'near'} its upper bound. The likely cause "
            "is samples that are more alike than their kinship explains: replicates, clones, or relatives "
            "that share an environment. Scan one mean for each line, or give the shared factor in --covar."
        )
    inflation, is_heritable = facts.inflation(run), h2 > LOW_H2 or "joint" in run  # which has no one h²
    if inflation and inflation[1] > HIGH_LAMBDA:
        return (
            f"The bulk is inflated too (λ_GC of {inflation[0]} is {inflation[1]:.2f}). The likely cause is "
            f"{'a highly polygenic trait, or ' if is_heritable else ''}a missing covariate that shows in the "
            "genotypes too, such as a batch, sex, or being a hybrid: give it in --covar."
        )
    drivers = passed["driver"].mode()
    return (
        "The bulk is not inflated"
        + (f", and the commonest driver of these genes is {drivers.iloc[0]}" if len(drivers) else "")
        + ". The likely cause is a group of samples that differs in both trait and genotypes, such as "
        "hybrids, a batch with many missing calls, or a subpopulation that varies more: give it in --covar. "
        "Several true loci just short of significance give this too."
    )


def _why_conservative(run: dict[str, Any]) -> str:
    if run.get("sumstats"):
        cause = "the allowance for an LD reference that is not the cohort"
    elif run["null"].get("trait_type", "continuous") != "continuous":
        cause = "the binary or tied trait, whose tests err on the safe side"
    elif run.get("n_first_pass"):
        cause = "the first pass of --screen, which errs on the safe side, or chance in a panel with long LD"
    else:
        cause = "a null model that absorbs some signal, or chance in a panel with long LD"
    outcome = "Significant genes stand, but weaker true ones" if run["n_significant"] else "True genes"
    return f"{outcome} may be missed. The likely cause is {cause}. {_h2_remark(run)}".strip()
