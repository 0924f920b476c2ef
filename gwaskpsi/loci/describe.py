"""The stage as a whole: signals become loci, and loci become tables."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats
from gwaskpsi.association.block import as_tables
from gwaskpsi.association.snps import snp_notes, snp_tests
from gwaskpsi.genes.genotypes import BlockGenotypes
from gwaskpsi.loci.columns import TABLES
from gwaskpsi.loci.data import TraitData, distances
from gwaskpsi.loci.effects import effect_columns, genotype_labels, genotype_means
from gwaskpsi.loci.haplotypes import haplotype_table
from gwaskpsi.loci.interval import Interval, map_signal
from gwaskpsi.loci.ld import heat_map, linked_snps
from gwaskpsi.loci.linkage import find_best_snp, make_scorer
from gwaskpsi.loci.signals import Signal, driver_snps, find_signals, given
from gwaskpsi.loci.terms import make_allele_term
from gwaskpsi.null import NullModel
from gwaskpsi.scores import BlockScores

# Two signals are alleles or tags of one gene if their genes' probabilities p and q overlap this much:
SAME_GENE = 0.45  # the sum of sqrt(p q), which is 1 for equal probabilities and 0 for separate genes
LD_MARGIN = 20  # ld.tsv has the lead SNPs of genes up to this many times the threshold
SMALLEST_P = 1e-307

Tables = dict[str, pd.DataFrame]


def describe_loci(data: TraitData, genes: pd.DataFrame, threshold: float) -> Tables:
    """Turn a trait's significant genes into independent loci, and describe each.

    Parameters
    ----------
    data : TraitData
    genes : DataFrame
        The scanned genes, best first: ``gene``, ``start``, ``end``, ``p``, ``neg_log10_p`` and
        ``significant``, and as rows of ``data.snps`` their ``snps``, ``lead`` and ``driver_snps``.
    threshold : float
        The p-value below which a gene is significant.

    Returns
    -------
    dict of DataFrame
        The tables of `TABLES`, with loci numbered from the best. Also ``genes``, with the index of `genes`:
        each one's ``locus`` if it is significant, and its greatest ``probability`` as a candidate. And
        ``lead_snps``: the lead SNPs' single tests, as in `FINDINGS`, since a window need not hold them.
    """
    significant = genes[genes["significant"].to_numpy(bool)]
    chromosomes = significant.groupby(data.snps["chrom"].iloc[significant["lead"].to_numpy(int)].to_numpy())
    group_of, fitted, found = data.null.cohort.group_of, {}, []
    for chrom, members in sorted(chromosomes, key=lambda item: group_of(item[0])):
        if (group := group_of(chrom)) not in fitted:
            fitted = {group: data.null.model(group)}  # one at a time, as each can hold an n x n matrix
        loci = find_loci(data, fitted[group], members, threshold)
        signals = [signal for signal, _ in loci]
        for index, (signal, interval) in enumerate(loci):
            stronger, weaker, own = signals[:index], signals[index + 1 :], _members(members, signal)
            tables = locus_tables(data, fitted[group], signal, interval, own, stronger, weaker, threshold)
            found.append((genes.index.get_loc(signal.gene.Index), signal, tables))
    return gather(data, genes, found, threshold)


def gather(
    data: TraitData, genes: pd.DataFrame, found: list[tuple[int, Signal, Tables]], threshold: float
) -> Tables:
    """Number the loci of all chromosomes, and join their tables.

    Parameters
    ----------
    data, genes, threshold
        As for `describe_loci`.
    found : list of tuple
        For each locus: the place of its lead gene in `genes`, its signal, and its tables.

    Returns
    -------
    dict of DataFrame
        As `describe_loci` returns.
    """
    found = sorted(found, key=lambda item: item[0])
    result = numbered([tables for *_, tables in found])
    result["ld"] = linked_snps(data, genes.loc[genes["p"] < LD_MARGIN * threshold, "lead"].to_numpy(int))
    result["lead_snps"] = pd.concat(
        [as_tables({"snps": []})["snps"], *(tables["lead_snps"] for *_, tables in found)]
    )
    numbers = {label: number for number, (_, signal, _) in enumerate(found, 1) for label in signal.members}
    result["genes"] = genes[["gene"]].assign(
        locus=pd.Series(numbers, dtype="Int64"),
        probability=genes["gene"]
        .map(result["candidates"].groupby("gene")["probability"].max())
        .astype(float),
    )
    return result


def find_loci(
    data: TraitData, model: NullModel, genes: pd.DataFrame, threshold: float
) -> list[tuple[Signal, Interval]]:
    """The loci of one chromosome: its independent signals, with those that point to one gene joined.

    Parameters
    ----------
    data : TraitData
    model : NullModel
    genes : DataFrame
        The chromosome's significant genes, best first.
    threshold : float

    Returns
    -------
    list of (Signal, Interval)
        From the strongest. Each is mapped with the others as covariates.
    """
    signals = find_signals(data, model, genes, threshold)

    def mapped(signal: Signal) -> Interval:
        others = [other for other in signals if other is not signal]
        return map_signal(data, given(model, others), signal, _members(genes, signal))

    intervals = list(map(mapped, signals))
    owner = list(range(len(signals)))
    for a, b in combinations(range(len(signals)), 2):
        if same_gene(intervals[a], intervals[b]):
            kept, joined = sorted((owner[a], owner[b]))
            owner = [kept if label == joined else label for label in owner]
    groups = {
        label: [signals[i] for i in range(len(owner)) if owner[i] == label] for label in sorted(set(owner))
    }
    signals = []
    for group in groups.values():
        signals.append(
            _merge_signals(data, given(model, signals), group, threshold) if group[1:] else group[0]
        )
    return [
        (signal, intervals[label] if len(group) == 1 else mapped(signal))
        for signal, (label, group) in zip(signals, groups.items(), strict=True)
    ]


def _merge_signals(data: TraitData, model: NullModel, signals: list[Signal], threshold: float) -> Signal:
    """Join the signals of one locus, under a `model` that is conditioned on the stronger loci."""
    first, leads = signals[0], np.array([signal.lead for signal in signals])
    start = int(leads[np.round(data.chi_squares(model, leads), 6).argmax()])
    lead = find_best_snp(data, make_scorer(data, model), start, leads, threshold)
    return replace(
        first,
        lead=lead,
        term=make_allele_term(data, lead) if first.term and first.term.kind == "allele" else first.term,
        columns=np.column_stack([signal.columns for signal in signals]),
        members=[label for signal in signals for label in signal.members],
    )


def _members(genes: pd.DataFrame, signal: Signal) -> pd.DataFrame:
    return genes[genes.index.isin(signal.members)]


def same_gene(first: Interval, second: Interval) -> bool:
    """Whether two signals point to the same genes, and so are one locus.

    Parameters
    ----------
    first, second : Interval
        Each mapped with the other signal as a covariate.

    Returns
    -------
    bool
    """
    if first.end < second.start or second.end < first.start:
        return False
    return np.sqrt(first.candidates["probability"] * second.candidates["probability"]).sum() >= SAME_GENE


def locus_tables(
    data: TraitData,
    model: NullModel,
    signal: Signal,
    interval: Interval,
    members: pd.DataFrame,
    stronger: list[Signal],
    weaker: list[Signal],
    threshold: float,
    subject: Any = None,
) -> Tables:
    """One locus' rows of each table.

    Parameters
    ----------
    data : TraitData
    model : NullModel
        The chromosome's, without any signal as a covariate.
    signal : Signal
    interval : Interval
    members : DataFrame
        Its significant genes, best first.
    stronger, weaker : list of Signal
        The chromosome's other loci.
    threshold : float
    subject : Series, optional
        The gene whose haplotypes are wanted, if not the candidate.

    Returns
    -------
    dict of DataFrame
        Without the column ``locus``.
    """
    log_p = (
        data.log_p(model, data.chi_squares(model, interval.rows)) if stronger or weaker else interval.log_p
    )
    tables = locus_rows(data, signal, interval, members, log_p, [other.lead for other in stronger])
    effects = effect_columns(data, given(model, stronger), signal, threshold)
    tables["lead_snps"] = _test_snp(data, model, signal.lead)
    tables["loci"] = tables["loci"].assign(**effects, **tables["lead_snps"][["beta", "se"]])

    trait: Floats = (data.y == data.y.max()).astype(float) if model.kind == "binary" else data.y
    copies, genotypes = genotype_labels(data, signal.lead)
    samples = pd.DataFrame({"sample": list(data.samples), "value": trait, "genotype": genotypes})
    if subject is not None or len(interval.candidates):
        subject = interval.candidates.iloc[0] if subject is None else subject
        tables["haplotypes"], samples["haplotype"] = haplotype_table(data, model, subject, trait)
    means = genotype_means(trait, copies, genotypes).assign(snp=data.ids[signal.lead])
    return tables | {"locus_genotypes": means, "locus_samples": samples}


def locus_rows(
    data: TraitData,
    signal: Signal,
    interval: Interval,
    members: pd.DataFrame,
    log_p: Floats,
    stronger_leads: list[int],
) -> Tables:
    """The part of `locus_tables` that needs no values of the trait.

    Parameters
    ----------
    data, signal, interval, members
        As for `locus_tables`.
    log_p : (m,) array
        The tests of the interval's SNPs, with no signal as a covariate.
    stronger_leads : list of int
        The lead SNPs of the chromosome's stronger loci.

    Returns
    -------
    dict of DataFrame
        ``loci`` without its effects, ``candidates``, ``locus_snps`` and ``locus_ld``.
    """
    gene, lead = signal.gene, data.snps.iloc[signal.lead]
    selected = driver_snps(gene).tolist() or [signal.lead]
    row = {
        **lead[["chrom", "effect_allele", "other_allele", "frequency"]],
        **_candidate_columns(interval.candidates, lead["pos"]),
        "lead_gene": gene.gene,
        "lead_snp": lead["snp"],
        "lead_pos": lead["pos"],
        "nearest_gene": _nearest(data, [signal.lead]),
        "p": gene.p,
        "neg_log10_p": gene.neg_log10_p,
        "p_conditional": max(np.exp(signal.log_p), SMALLEST_P) if stronger_leads else gene.p,
        "conditioned_on": ",".join(data.ids[stronger_leads]) or None,
        "n_genes": len(members),
        "genes": ",".join(members["gene"]),
        "selected_snps": ",".join(data.ids[selected]),
        "selected_genes": _nearest(data, selected),
        "interval_start": interval.start,
        "interval_end": interval.end,
    }
    snps = {
        "snp": data.ids[interval.rows],
        "pos": data.pos[interval.rows],
        "p": np.maximum(np.exp(log_p), SMALLEST_P),
        "neg_log10_p": np.abs(log_p) / np.log(10),
        "neg_log10_p_conditional": np.abs(interval.log_p) / np.log(10),
        "r2": np.round(interval.r2, 4),
    }
    return {
        "loci": pd.DataFrame([row]),
        "candidates": interval.candidates,
        "locus_snps": pd.DataFrame(snps),
        "locus_ld": heat_map(data, interval, signal.lead, row["start"], row["end"]),
    }


def numbered(loci: list[Tables]) -> Tables:
    """Join the tables of some loci, numbered from 1, into those of `TABLES`.

    Parameters
    ----------
    loci : list of dict
        Each from `locus_tables`.

    Returns
    -------
    dict of DataFrame
    """
    result = {}
    for name, columns in TABLES.items():
        parts = [tables[name].assign(locus=number) for number, tables in enumerate(loci, 1) if name in tables]
        result[name] = (pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()).reindex(
            columns=columns
        )
    return result


def _candidate_columns(candidates: pd.DataFrame, pos: int) -> dict[str, Any]:
    chosen = candidates[candidates["in_set"]]
    if chosen.empty:
        return {"start": pos, "end": pos, "n_candidates": 0}
    return {
        "start": int(chosen["start"].min()),
        "end": int(chosen["end"].max()),
        "candidate": chosen["gene"].iat[0],
        "candidate_name": chosen["name"].iat[0],
        "candidate_probability": chosen["probability"].iat[0],
        "n_candidates": len(chosen),
    }


def _nearest(data: TraitData, rows: list[int]) -> str:
    """The genes that hold some SNPs of one chromosome or lie nearest to them, in the whole annotation."""
    genes = data.genes_on(data.chrom_of(rows[0]))
    nearest = [genes["gene"].iat[distances(genes, data.pos[row]).argmin()] for row in rows if len(genes)]
    return ",".join(dict.fromkeys(nearest))


def _test_snp(data: TraitData, model: NullModel, row: int) -> pd.DataFrame:
    """Test one SNP as the scan does for snps.tsv."""
    scores = BlockScores(BlockGenotypes(data.read(np.array([row])), data.ploidy), model, data.settings.sigma)
    beta, se, log_p = snp_tests(scores)
    return pd.DataFrame({"snp": row, "beta": beta, "se": se, "log_p": log_p, "note": snp_notes(scores)})
