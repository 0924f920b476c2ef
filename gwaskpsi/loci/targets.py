"""Following up a gene, SNP or region of the user's choice, significant or not."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Ints
from gwaskpsi.errors import InputError
from gwaskpsi.genes.windows import window_bounds
from gwaskpsi.io import chromosomes
from gwaskpsi.io.text import examples
from gwaskpsi.loci.data import TraitData, r2_with
from gwaskpsi.loci.describe import SMALLEST_P, Tables, find_loci, locus_tables, numbered
from gwaskpsi.loci.interval import map_signal
from gwaskpsi.loci.ld import linked_snps
from gwaskpsi.loci.signals import given, log_p_of, signal_of
from gwaskpsi.null import NullModel
from gwaskpsi.settings import parse_region

SAME_SIGNAL_R2 = 0.2  # a locus in this much LD with a target's lead SNP is the target's own signal
MAX_GAP = 1_000_000  # between a target and its nearest SNP


@dataclass(frozen=True, eq=False)
class Target:
    """A gene, SNP or region.

    Attributes
    ----------
    title : str
        What to call it.
    chrom : str
    start, end : int
    snps : array
        The rows of the SNPs among which its lead SNP is sought.
    gene : Series or None
        Its row of the annotation, if it is a gene.
    """

    title: str
    chrom: str
    start: int
    end: int
    snps: Ints
    gene: Any = None


def find_target(data: TraitData, genes: pd.DataFrame, text: str) -> Target:
    """Read a gene's id or symbol, a SNP's id, CHR:POS or CHR:START-END. Case matters only between rivals.

    Parameters
    ----------
    data : TraitData
    genes : DataFrame
        The scanned genes, as `describe_loci` takes them.
    text : str

    Returns
    -------
    Target

    Raises
    ------
    InputError
        If it names nothing, several genes, or a place without SNPs.
    """
    text, annotation = text.strip(), data.annotation
    columns = {"gene": annotation["gene"], "snp": data.snps["snp"], "name": annotation["name"]}
    for exact in (True, False):
        for kind, values in columns.items():
            found = np.flatnonzero(values == text if exact else values.str.lower() == text.lower())
            if len(found) and kind == "snp":
                pos = int(data.pos[found[0]])
                return Target(data.ids[found[0]], data.chrom_of(found[0]), pos, pos, found[:1])
            if len(found) > 1:
                ids = examples(annotation["gene"].iloc[found])
                raise InputError(f"{len(found)} genes are called {text}: {ids}. Give one of these ids.")
            if len(found):
                return _with_snps(data, _gene_target(data, genes, annotation.iloc[found[0]]))
    return _with_snps(data, _region_target(data, text))


def follow_up(data: TraitData, genes: pd.DataFrame, threshold: float, target: str | Target) -> Tables:
    """Describe any gene, SNP or region as a locus.

    The chromosome's loci are covariates, except one that the target belongs to or is in LD with.

    Parameters
    ----------
    data, genes, threshold
        As for `describe_loci`.
    target : str or Target
        As `find_target` reads it.

    Returns
    -------
    dict of DataFrame
        The tables of `TABLES`, with one locus. A gene's haplotypes are its own, whichever is the candidate.
    """
    target = find_target(data, genes, target) if isinstance(target, str) else target
    model = data.null.model(data.null.cohort.group_of(target.chrom))
    significant = genes[genes["significant"].to_numpy(bool)]
    significant = significant[significant["lead"].isin(data.chromosomes[target.chrom])]
    own = _as_gene(data, model, genes, target)
    gene = next(own.itertuples())

    loci = find_loci(data, model, significant, threshold) if len(significant) else []
    signals = [signal for signal, _ in loci]
    r2 = r2_with(data, gene.lead, np.array([gene.lead, *(signal.lead for signal in signals)]))[1:]
    r2[[gene.Index in signal.members for signal in signals]] = 2
    place = int(r2.argmax()) if (r2 >= SAME_SIGNAL_R2).any() else len(signals)
    stronger, weaker = signals[:place], signals[place + 1 :]
    conditional = given(model, stronger)
    log_p = _window_log_p(data, conditional, target) if stronger else log_p_of(gene)
    members = significant[significant.index.isin(signals[place].members if place < len(signals) else [])]
    # A gene or region that is part of a locus leads with that signal's best SNP. A SNP stands for itself.
    follows_signal = place < len(signals) and (target.gene is not None or target.start < target.end)
    seeds = significant["lead"].to_numpy(int) if follows_signal else None
    signal = signal_of(data, conditional, gene, log_p, threshold, seeds)
    if place < len(signals) and gene.Index == signals[place].gene.Index:
        signal = signals[place]
    interval = loci[place][1] if place < len(signals) and signals[place].lead == signal.lead else None
    if interval is None or interval.start > target.start or interval.end < target.end:
        interval = map_signal(data, given(model, stronger + weaker), signal, pd.concat([own, members]))
    tables = locus_tables(data, model, signal, interval, members, stronger, weaker, threshold, target.gene)
    return numbered([tables]) | {"ld": linked_snps(data, np.array([signal.lead]))}


def _gene_target(data: TraitData, genes: pd.DataFrame, gene: pd.Series) -> Target:
    scanned = genes.loc[(genes["gene"] == gene["gene"]) & genes["p"].notna(), "snps"]
    (first,), (last,) = window_bounds(gene.to_frame().T, data.settings.upstream, data.settings.downstream)
    snps = np.asarray(scanned.iat[0]) if len(scanned) else data.between(gene["chrom"], first, last)
    snps = snps[np.isin(snps, data.chromosomes.get(gene["chrom"], []))]
    return Target(gene["name"], gene["chrom"], int(gene["start"]), int(gene["end"]), snps, gene)


def _region_target(data: TraitData, text: str) -> Target:
    chrom, _, place = text.rpartition(":")
    try:
        chrom, start, end = parse_region(f"{text}-{place}" if place.replace(",", "").isdigit() else text)
    except ValueError as error:
        names = {name.lower(): name for name in [*data.annotation["name"], *data.annotation["gene"]]}
        close = [] if chrom else [names[key] for key in get_close_matches(text.lower(), names, 3, 0.75)]
        advice = f"Did you mean {' or '.join(close)}?" if close else f"For a place, {error}."
        raise InputError(
            f"{text!r} is no gene's id or symbol, and no SNP that passed this trait's filters. {advice}"
        ) from None
    matched = chromosomes.match([chrom], list(data.chromosomes)).get(chrom)
    if matched is None:
        raise InputError(f"{text}: the SNPs are on the chromosomes {examples(data.chromosomes, 30)}.")
    title = f"{matched}:{start}" + (f"-{end}" if end > start else "")
    return Target(title, matched, start, end, data.between(matched, start, end))


def _with_snps(data: TraitData, target: Target) -> Target:
    """The target, with the nearest SNP on each side if it has none."""
    if len(target.snps):
        return target
    rows = data.chromosomes.get(target.chrom, np.zeros(0, int))
    after = np.searchsorted(data.pos[rows], target.start)
    rows = rows[max(after - 1, 0) : after + 1]
    rows = rows[np.maximum(target.start - data.pos[rows], data.pos[rows] - target.end) <= MAX_GAP]
    if not len(rows):
        raise InputError(f"No SNP that passed this trait's filters lies within 1 Mb of {target.title}.")
    return replace(target, snps=rows)


def _as_gene(data: TraitData, model: NullModel, genes: pd.DataFrame, target: Target) -> pd.DataFrame:
    """The target as a row of the genes' table: the scan's own row, or one from a test of its SNPs."""
    name = None if target.gene is None else target.gene["gene"]
    scanned = genes[(genes["gene"] == name) & genes["lead"].isin(target.snps) & genes["p"].notna()]
    if len(scanned):
        return scanned
    squares = data.chi_squares(model, target.snps)
    log_p = _window_log_p(data, model, target)
    row = {
        "gene": name,
        "start": target.start,
        "end": target.end,
        "p": np.maximum(np.exp(log_p), SMALLEST_P),
        "neg_log10_p": abs(log_p) / np.log(10),
        "snps": target.snps,
        "lead": target.snps[np.round(squares, 6).argmax()],
        "driver_snps": [],
    }
    return pd.DataFrame([row], index=[-1])


def _window_log_p(data: TraitData, model: NullModel, target: Target) -> float:
    """A gene's own test. A SNP or a region has its best SNP's p-value, times the number of its SNPs."""
    if target.gene is not None:
        return data.test(target.snps, model, target.gene["gene"])
    best = data.chi_squares(model, target.snps).max()
    return min(float(data.log_p(model, np.array([best]))[0] + np.log(len(target.snps))), 0.0)
