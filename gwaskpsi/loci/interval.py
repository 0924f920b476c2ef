"""The stretch of a chromosome around a signal: its SNPs' tests, and its genes' probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.io.calls import chunks
from gwaskpsi.loci.data import (
    TraitData,
    chi_squares,
    distances,
    sums_of_squares,
    unit_columns,
    variance_dof,
    whitened,
)
from gwaskpsi.loci.linkage import Scorer, find_neighbourhood, make_scorer
from gwaskpsi.loci.probabilities import Interaction, IntervalScores, credible_set, gene_probabilities
from gwaskpsi.loci.signals import Signal, driver_snps, evidence, nonadditive, span
from gwaskpsi.null import NullModel

# An interval has at least this many SNPs and bases on each side of the lead SNP.
MIN_SIDE_SNPS, MIN_SIDE_BASES = 200, 200_000
MARGIN_SNPS, MARGIN_BASES = 10, 100_000  # beyond the farthest linked SNP, as the cause may not be typed
MAX_SNPS, MAX_CALLS = 4000, 40_000_000  # of more, the strongest and an even sample of the rest are kept
MAX_INTERACTIONS, MAX_BURDENS = 8, 40  # from the locus' best genes
UNRELATED_R2, MAX_UNRELATED = 0.05, 3
IMPACTS = {"lof": 20.0, "missense": 4.0}  # prior odds against an ordinary SNP of the gene
LISTED_R2, MAX_LISTED = 0.5, 10  # consequences are listed for the variants in this much LD with the lead SNP


@dataclass(frozen=True, eq=False)
class Interval:
    """What was found around one signal.

    Attributes
    ----------
    start, end : int
        Its first and last base.
    rows : (m,) array
        Its SNPs.
    log_p : (m,) array
        Their log p-values under the model that it was mapped with.
    r2 : (m,) array
        Their r2 with the lead SNP.
    candidates : DataFrame
        Its genes, best first: the annotation's columns, and ``probability``, ``in_set``, ``distance`` and
        ``consequences``.
    """

    start: int
    end: int
    rows: Ints
    log_p: Floats
    r2: Floats
    candidates: pd.DataFrame


def find_bounds(data: TraitData, scorer: Scorer, signal: Signal, genes: pd.DataFrame) -> tuple[int, int]:
    """Return the first and last base of the interval around a signal that explains `genes`.

    Sides and margins are symmetric, so at the end of a chromosome it also holds genes beyond the last SNP.
    """
    chromosome, centre = data.chromosomes[data.chrom_of(signal.lead)], data.pos[signal.lead]

    def get_positions(*rows: int) -> Ints:
        return data.pos[np.clip(rows, chromosome[0], chromosome[-1])]

    neighbourhood = find_neighbourhood(data, scorer, signal.lead, genes["lead"].to_numpy(int))
    linked = np.r_[signal.lead, neighbourhood.rows[neighbourhood.linked_mask]]
    sides = get_positions(signal.lead - MIN_SIDE_SNPS, signal.lead + MIN_SIDE_SNPS)
    side = max(int(np.abs(sides - centre).max()), MIN_SIDE_BASES)
    first, last = min(centre - side, signal.gene.start), max(centre + side, signal.gene.end)
    for row in (linked.min(), linked.max()):
        offsets = np.abs(get_positions(row - MARGIN_SNPS, row + MARGIN_SNPS) - data.pos[row])
        margin = max(int(offsets.max()), MARGIN_BASES)
        first, last = min(first, data.pos[row] - margin), max(last, data.pos[row] + margin)
    annotation = data.genes_on(data.chrom_of(signal.lead))
    chromosome_end = annotation["end"].to_numpy().max(initial=max(data.pos[chromosome[-1]], signal.gene.end))
    return max(int(first), 1), int(min(last, chromosome_end))


def map_signal(data: TraitData, model: NullModel, signal: Signal, genes: pd.DataFrame) -> Interval:
    """Test the SNPs around a signal, and give each gene there its probability of being the cause.

    Parameters
    ----------
    data : TraitData
    model : NullModel
        With the chromosome's other signals as covariates.
    signal : Signal
    genes : DataFrame
        The genes that it explains, best first.

    Returns
    -------
    Interval
    """
    chrom, scorer = data.chrom_of(signal.lead), make_scorer(data, model)
    start, end = find_bounds(data, scorer, signal, genes)
    rows, counts = thin_snps(data, scorer, data.between(chrom, start, end), signal.lead)
    dosages = data.dosages(rows)
    factor = whitened(model, dosages)
    squares = chi_squares(model, factor)
    r2 = np.minimum((unit_columns(dosages[:, rows == signal.lead])[:, 0] @ unit_columns(dosages)) ** 2, 1)

    scores = _scores(model, factor, squares, signal, rows, data.pos[rows], counts)
    interactions = _interactions(data, model, genes, rows)
    burdens = {
        gene: evidence(model, columns)
        for gene in genes["gene"].head(MAX_BURDENS)
        if (columns := data.burdens_of(gene)).size
    }
    candidates = ranked_candidates(data, scores, signal.lead, start, end, rows, r2, interactions, burdens)
    return Interval(start, end, rows, data.log_p(model, squares), r2, candidates)


def ranked_candidates(
    data: TraitData,
    scores: IntervalScores,
    lead: int,
    start: int,
    end: int,
    rows: Ints,
    r2: Floats,
    interactions: Sequence[Interaction] = (),
    burdens: dict[str, float] | None = None,
) -> pd.DataFrame:
    """The annotated genes of an interval, from the likeliest cause.

    Parameters
    ----------
    data : TraitData
    scores : IntervalScores
    lead : int
        The lead SNP.
    start, end, rows, r2
        As in `Interval`.
    interactions : sequence of Interaction
    burdens : dict, optional
        The log Bayes factors of some genes' burdens, by id.

    Returns
    -------
    DataFrame
        `Interval.candidates`.
    """
    near = data.genes_on(data.chrom_of(lead))
    near = near[(near["end"] >= start) & (near["start"] <= end)]
    consequences, impacts = _consequences(data, near, rows), None
    if len(consequences):
        impacts = np.ones((len(near), len(rows)))
        weights = consequences["consequence"].map(IMPACTS).to_numpy(float)
        np.maximum.at(impacts, (consequences["index"], consequences["column"]), weights)
    own = near["gene"].map(burdens).fillna(-np.inf).to_numpy(float) if burdens else None
    spans = near["start"].to_numpy(np.int64), near["end"].to_numpy(np.int64)
    probabilities = gene_probabilities(
        scores, *spans, impacts=impacts, interactions=interactions, burdens=own
    )
    candidates = near.assign(
        probability=probabilities,
        in_set=credible_set(probabilities) if len(near) else False,
        distance=distances(near, data.pos[lead]),
        consequences=_listed(data, consequences, r2, len(near)),
    )
    return candidates.iloc[np.lexsort((candidates["distance"], -np.round(probabilities, 9)))]


def get_snp_limit(data: TraitData) -> int:
    """Return the number of SNPs whose columns may be held at once."""
    return min(MAX_SNPS, max(MAX_CALLS // len(data.y), 100))


def thin_snps(data: TraitData, scorer: Scorer, rows: Ints, lead: int) -> tuple[Ints, Floats]:
    """Return as many of `rows` as are quick to work with, and the number of SNPs that each stands for."""
    max_count = get_snp_limit(data)
    if len(rows) <= max_count:
        return rows, np.ones(len(rows))
    parts = chunks(len(rows), len(data.y))
    squares = np.concatenate([np.sum(scorer(rows[part])[0] ** 2, axis=1) for part in parts])
    squares[rows == lead] = np.inf
    strongest, rest = np.split(np.argsort(-np.round(squares, 6), kind="stable"), [max_count // 2])
    sample = np.sort(rest)[np.linspace(0, len(rest) - 1, max_count // 2).astype(int)]
    counts = np.zeros(len(rows))
    counts[strongest], counts[sample] = 1, len(rest) / len(sample)
    return rows[counts > 0], counts[counts > 0]


def _scores(
    model: NullModel, factor: Floats, squares: Floats, signal: Signal, rows: Ints, pos: Ints, counts: Floats
) -> IntervalScores:
    """The interval's scores, less any stronger signal that is not this one.

    Such a signal is no locus of its own if it lies between the windows, or in genes that were not scanned.
    """
    residual, dof = model.residual, model.dof
    own, window = span(model, signal), np.isin(rows, signal.gene.snps)
    shrinkage = 1.0
    for _ in range(MAX_UNRELATED + 1):
        unit = unit_columns(factor)
        plain = (residual @ unit) ** 2
        best = int(plain.argmax())
        if dof == model.dof:  # a binary or tied trait's scores are all shrunk as the best one is
            shrinkage = min(float(squares.max() / max(plain[best], 1e-30)), 1.0)
        related = window[best] or np.sum((unit[:, best] @ own) ** 2) > UNRELATED_R2
        if related or plain[best] <= np.sum((residual @ own) ** 2) or dof == model.dof - MAX_UNRELATED:
            break
        other, lengths = unit[:, best], sums_of_squares(factor)
        factor = factor - np.outer(other, other @ factor)
        factor[:, sums_of_squares(factor) < 1e-6 * lengths] = 0
        residual, dof = residual - other * (other @ residual), dof - 1
        residual *= np.sqrt(dof / (residual @ residual))
    return IntervalScores(residual @ factor * np.sqrt(shrinkage), factor, pos, variance_dof(model), counts)


def _interactions(data: TraitData, model: NullModel, genes: pd.DataFrame, rows: Ints) -> list[Interaction]:
    """The joint effects of the SNPs that the best genes' drivers chose."""
    chosen = dict.fromkeys(tuple(driver_snps(gene)) for gene in genes.head(4 * MAX_INTERACTIONS).itertuples())
    found = []
    for snps in map(np.array, chosen):
        inside = len(snps) > 1 and rows[0] <= snps[0] and snps[-1] <= rows[-1]
        if inside and (joint := nonadditive(data, model, snps)):
            found.append(Interaction(np.searchsorted(rows, snps), joint[1]))
    return sorted(found, key=lambda interaction: -interaction.log_bayes_factor)[:MAX_INTERACTIONS]


def _consequences(data: TraitData, genes: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """The interval's damaging variants, with their gene's `index` and their SNP's `column` in it."""
    if data.consequences is None:
        return pd.DataFrame()
    found = data.consequences[data.consequences["row"].isin(rows)]
    found = found[found["consequence"].isin(IMPACTS) & found["gene"].isin(genes["gene"])]
    return found.assign(
        index=pd.Index(genes["gene"]).get_indexer(found["gene"]), column=np.searchsorted(rows, found["row"])
    )


def _listed(data: TraitData, consequences: pd.DataFrame, r2: Floats, n_genes: int) -> list[str | None]:
    """For each gene, its damaging variants in LD with the lead SNP, as ``snp (terms; r2=0.93)``."""
    lists: list[list[str]] = [[] for _ in range(n_genes)]
    if len(consequences):
        linked = consequences.assign(r2=r2[consequences["column"]]).query(f"r2 >= {LISTED_R2}")
        for _, variant in linked.sort_values("r2", ascending=False, kind="stable").iterrows():
            text = f"{data.ids[variant['row']]} ({variant['terms']}; r2={variant['r2']:.2f})"
            lists[variant["index"]].append(text)
    return [",".join(texts[:MAX_LISTED]) or None for texts in lists]
