"""Divide a cohort's genome into blocks of neighbouring windows, and the blocks into shards.

Blocks are drawn on the whole annotation, and a gene list only picks among a block's windows. A gene therefore
meets the same SNPs in the same arithmetic however the scan is run.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.association.block import Block, held_snps
from gwaskpsi.association.burden import Damaging
from gwaskpsi.association.methods import choose_methods
from gwaskpsi.association.screen import promising_level
from gwaskpsi.association.threshold import Draws
from gwaskpsi.check import window_advice
from gwaskpsi.errors import InputError
from gwaskpsi.io.calls import Reader
from gwaskpsi.io.effects import of_genes
from gwaskpsi.io.limits import MAX_WINDOW_SNPS, TOO_MANY_SNPS
from gwaskpsi.io.snp_filter import Filtered
from gwaskpsi.null import left_out_groups
from gwaskpsi.settings import Settings
from gwaskpsi.study import Study, Trait

BLOCK_WINDOWS = (4, 96)  # fewest and most; a small annotation gets small blocks, for workers to share
BLOCK_CALLS = 2_000_000  # samples x SNPs of a block; up to 16 times that, if it takes so much for two windows
BLOCK_SNPS = 2_000
SCREEN_CALLS, SCREEN_SNPS = 4_000_000, 16_000  # a first pass is so quick that its blocks are larger
DRAWN_GENES = (16, 64)  # fewest and most, for the threshold
DRAWN_SNPS = 120  # a drawn gene with more is thinned, with its neighbours
NEIGHBOURS = 80  # SNPs on each side of a drawn gene within which others may pass with it
BACKGROUND_GENES = 500
MAX_SAMPLED_GENES, MAX_SAMPLED_FRACTION = 150, 2 / 3  # that get every test under --screen, for Kendall's tau
LEAST_SIZE_THRESHOLD = 24


class Shard(NamedTuple):
    """Part `number` of `total`, from 1."""

    number: int = 1
    total: int = 1

    @classmethod
    def parse(cls, value: Any) -> Shard:
        """Read the option `shard`.

        Parameters
        ----------
        value : str or tuple
            Such as "3/10" or (3, 10).

        Returns
        -------
        Shard
        """
        text = "/".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard cannot be {value!r}: give I/N with I from 1 to N, such as 3/10.")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


@dataclass(frozen=True, eq=False)
class Plan:
    """The SNPs, windows and blocks of one set of samples. Genes with the same SNPs share one window.

    Attributes
    ----------
    genes : DataFrame
        The whole annotation, with `window_start`, `window_end`, `n_snps`, `requested`, `background`,
        `sampled`, and `window`: a row of `windows`, or -1 with the reason in `status`.
    snps : DataFrame
        Those that pass the filters, with their `frequency`. "Rows" of SNPs are positions in this table.
    reader : Reader
        Of those SNPs.
    samples : ndarray
        Rows of the genotypes.
    windows : DataFrame
        `begin` and `end` delimit each window's SNPs in `members`. `group` is that of its null model, and
        `requested`, `background` and `sampled` count its genes of each kind.
    members : ndarray
        Rows of SNPs: all in order or, for sets of SNPs, one set after another.
    groups : dict
        The group of each chromosome, which is left out of the kinship for its genes.
    edges : list of int
        The first window of each block, then the number of windows.
    damaging : Damaging, optional
        For the burden tests. A gene that has any has a window to itself, whose `owner` it is.
    consequences : DataFrame, optional
        Of the SNPs that pass the filters, as `loci.TraitData` takes them.
    """

    settings: Settings
    genes: pd.DataFrame
    snps: pd.DataFrame
    reader: Reader
    samples: Ints
    windows: pd.DataFrame
    members: Ints
    groups: dict[str, int]
    edges: list[int]
    size_threshold: int
    counts: dict[str, Any]  # of SNPs kept and dropped
    notes: list[str]
    damaging: Damaging | None = None
    consequences: pd.DataFrame | None = None

    def read(self, rows: Ints) -> Floats:
        """Read genotypes.

        Parameters
        ----------
        rows : ndarray
            Of `snps`.

        Returns
        -------
        ndarray
            The samples' dosages at those SNPs, NaN for missing.
        """
        return self.reader.read(rows, self.samples)

    def block(self, name: str, windows: pd.DataFrame, step: int = 1) -> Block:
        """Gather some windows that have one null model.

        Parameters
        ----------
        name : str
        windows : DataFrame
            Rows of `self.windows`.
        step : int
            Take only one SNP in so many. No window may be shorter.

        Returns
        -------
        Block
        """
        begin, end = windows["begin"].to_numpy(), windows["end"].to_numpy()
        held = held_snps(begin, end)[::step]
        rows = self.members[held]
        return Block(
            name,
            int(windows["group"].iat[0]),
            rows,
            self._ids[rows],
            self.reader.subset(rows),
            self.samples,
            windows.index.to_numpy(),
            np.searchsorted(held, begin),
            np.searchsorted(held, end),
            windows["requested"].to_numpy(),
            windows["background"].to_numpy(),
            windows["sampled"].to_numpy(),
            self.size_threshold,
            self._promising,
            self.damaging and self.damaging.of_genes(windows["owner"].to_numpy()),
        )

    @cached_property
    def _promising(self) -> float:
        return promising_level(self.settings.alpha, int(self.windows["requested"].sum()))

    @cached_property
    def _ids(self) -> np.ndarray:
        return self.snps["snp"].to_numpy(object)

    @cached_property
    def blocks(self) -> list[Block | Draws]:
        """The parts of the work: for each group, its blocks that have any in genome order, then its draws."""
        work = np.r_[0, (self.windows["requested"] + self.windows["background"]).cumsum()]
        spans = [(n, a, b) for n, (a, b) in enumerate(pairwise(self.edges)) if work[b] > work[a]]
        parts: list[Block | Draws] = [
            self.block(f"block-{n:06d}", self.windows.iloc[a:b]) for n, a, b in spans
        ]
        return sorted(parts + self._draws(), key=lambda part: part.group)

    def _draws(self) -> list[Block | Draws]:
        """Genes for the null draws: evenly spaced in order of how many windows overlap theirs."""
        scanned = self.windows[self.windows["requested"] > 0]
        if len(scanned) < 2 or not choose_methods(self.settings).has_first_pass:
            return []
        group, begin, end, counts = scanned[["group", "begin", "end", "requested"]].to_numpy().T
        middle, starts, stops = (begin + end) // 2, np.sort(begin.repeat(counts)), np.sort(end.repeat(counts))
        depth = np.searchsorted(starts, middle, "right") - np.searchsorted(stops, middle, "right")
        rng, count = np.random.default_rng(self.settings.seed), np.clip(len(scanned) // 25, *DRAWN_GENES)
        order = np.lexsort([rng.random(len(depth)), depth])
        order = order.repeat(counts[order])
        chosen = np.sort(order[((np.arange(count) + rng.random()) * len(order) / count).astype(int)])
        found = defaultdict(list)
        for index in chosen:
            near = (
                (group == group[index])
                & (end > begin[index] - NEIGHBOURS)
                & (begin < end[index] + NEIGHBOURS)
            )
            step = -(-(end[index] - begin[index]) // DRAWN_SNPS)
            near &= end - begin >= step
            found[int(group[index])].append((self.block("", scanned[near], step), int(near[:index].sum())))
        level = min(self.settings.alpha / (1 / depth[order]).sum(), 1e-3)
        return [Draws(f"draws-{number:03d}", number, found[number], level) for number in found]

    def shard(self, shard: Shard) -> list[Block | Draws]:
        """Pick a run of blocks with an equal share of the cost. Being neighbours, they need few null models.

        Parameters
        ----------
        shard : Shard

        Returns
        -------
        list of Block
        """
        cost = np.array([self._cost(block) for block in self.blocks])
        owner = ((cost.cumsum() - cost / 2) * shard.total / max(cost.sum(), 1)).astype(int) + 1
        return [block for block, number in zip(self.blocks, owner, strict=True) if number == shard.number]

    def _cost(self, block: Block | Draws) -> float:
        """Roughly, in small genes: large ones have more clusters, and more pairs of SNPs to search."""
        if isinstance(block, Draws):
            return len(block.neighbourhoods)
        sizes = (block.end - block.begin)[block.requested > 0]
        per_gene = np.minimum(sizes / 6, 1) + (sizes >= self.size_threshold) + (sizes / 150) ** 2
        return 1 + float(per_gene.sum()) + 0.2 * np.count_nonzero(block.background)


def make_plan(study: Study, trait: Trait) -> Plan:
    """Filter the SNPs, find each gene's window, and group the windows into blocks.

    Parameters
    ----------
    study : Study
    trait : Trait
        Any trait of the cohort. Its values are not used.

    Returns
    -------
    Plan
    """
    settings, filtered = study.settings, study.snp_filter(trait)
    kept = filtered.kept
    if not kept.any():
        raise InputError(
            f"No SNP passes the filters among the trait's {len(trait.samples)} samples. "
            "Lower --maf or raise --max-missing."
        )
    snps = study.genotypes.snps[kept].assign(frequency=filtered.frequency[kept]).reset_index(drop=True)
    of_gene = study.members(kept)
    sizes = np.fromiter(map(len, of_gene), int, len(of_gene))
    testable = (sizes > 0) & (sizes <= MAX_WINDOW_SNPS)
    members, begin = _lay_out(
        [of_gene[gene] for gene in np.flatnonzero(testable)], kept, study.sets is not None
    )

    # Only a kinship that is computed from the SNPs can leave chromosomes out.
    leaves_out = settings.structure == "lmm" and trait.relatedness is None
    groups = left_out_groups(study.genotypes.snps["chrom"]) if leaves_out else {}
    group = study.genes["chrom"][testable].map(groups).fillna(0).to_numpy(int)
    places = pd.DataFrame({"group": group, "begin": begin, "end": begin + sizes[testable]})
    methods, owner = choose_methods(settings), np.full(len(sizes), -1)
    damaging, consequences = _consequences(study, filtered)
    if damaging:
        owner[damaging.gene] = damaging.gene
    background, sampled = _background(study, testable), np.zeros(len(sizes), bool)
    if settings.screen and (trait.parts or len(methods.reported) > 1):
        candidates = np.flatnonzero(testable & study.requested)
        count = min(MAX_SAMPLED_GENES, int(MAX_SAMPLED_FRACTION * len(candidates)))
        sampled[np.random.default_rng(settings.seed).permutation(candidates)[:count]] = True
    places = places.assign(
        owner=owner[testable],
        requested=study.requested[testable],
        background=background[testable],
        sampled=sampled[testable],
    ).groupby(["group", "begin", "end", "owner"])
    windows, window_of = places.sum().reset_index(), np.full(len(sizes), -1)
    window_of[testable] = places.ngroup()

    first, last = study.bounds()
    genes = study.genes.assign(
        window_start=first,
        window_end=last,
        n_snps=sizes,
        own_share=damaging.share_of_weight(methods.weights, len(sizes)) if damaging else 0.0,
        window=window_of,
        status=pd.Categorical.from_codes(
            np.where(testable, 0, 1 + (sizes > 0)), ["", "no SNPs", TOO_MANY_SNPS]
        ),
        requested=study.requested,
        background=background,
        sampled=sampled,
    )
    return Plan(
        settings,
        genes,
        snps,
        study.genotypes.subset(np.flatnonzero(kept)),
        trait.samples,
        windows,
        members,
        groups,
        _block_edges(windows, len(trait.samples), settings.screen),
        _size_threshold(study, sizes),
        {"snp_filter": {"kept": len(snps), **filtered.dropped}},
        window_advice(study, trait, kept, of_gene),
        damaging,
        consequences,
    )


def _consequences(study: Study, filtered: Filtered) -> tuple[Damaging | None, pd.DataFrame | None]:
    """`Plan.damaging` and `Plan.consequences`."""
    burdens = any(method.needs_consequences for method in choose_methods(study.settings).needed.values())
    if study.genotypes.effects is None:
        if burdens:
            raise InputError(
                "Burden tests need the variants' consequences. Give --effects, or an annotated VCF."
            )
        return None, None
    every, kept = of_genes(study.genotypes, study.genes), filtered.kept
    damaging = Damaging.among(every, kept | filtered.rare, study.genotypes.reader) if burdens else None
    tested = every[kept[every["snp"]]]
    return damaging, tested.assign(
        row=(np.cumsum(kept) - 1)[tested["snp"]], gene=study.genes["gene"].to_numpy()[tested["gene"]]
    )


def _lay_out(of_gene: list[Ints], kept: Bools, are_sets: bool) -> tuple[Ints, Ints]:
    """`Plan.members`, and where each gene's SNPs begin in it."""
    row = np.cumsum(kept) - 1
    if not (are_sets and of_gene):
        return np.arange(row[-1] + 1), row[[snps[0] for snps in of_gene]]
    keys = [tuple(snps.tolist()) for snps in of_gene]
    distinct = sorted(set(keys))
    begin = dict(zip(distinct, np.cumsum([0, *map(len, distinct)]), strict=False))
    return row[np.concatenate(distinct)], np.array([begin[key] for key in keys])


def _block_edges(windows: pd.DataFrame, n_samples: int, screen: bool) -> list[int]:
    if not len(windows):
        return [0]
    most_windows = int(np.clip(len(windows) // 32, *BLOCK_WINDOWS))
    # With many samples the budget may hold less than one window, and then no SNP's whitening would be shared.
    budget = BLOCK_CALLS // n_samples
    most_snps = min(
        np.clip(2 * (windows["end"] - windows["begin"]).median(), budget, 16 * budget), BLOCK_SNPS
    )
    if screen:
        most_windows, most_snps = len(windows), max(min(SCREEN_CALLS // n_samples, SCREEN_SNPS), most_snps)
    edges: list[int] = []
    held, reach, current = 0, 0, -1
    for index, (group, begin, end) in enumerate(windows[["group", "begin", "end"]].to_numpy().tolist()):
        new = max(end - max(begin, reach), 0)
        if group != current or index - edges[-1] >= most_windows or (new and held + new > most_snps):
            edges.append(index)
            held, reach, current, new = 0, end, group, end - begin
        held, reach = held + new, max(reach, end)
    return [*edges, len(windows)]


def _size_threshold(study: Study, sizes: Ints) -> int:
    """The SNP count from which a gene is large: the median over the annotation, whatever genes are listed."""
    if study.settings.size_threshold is not None:
        return study.settings.size_threshold
    counted = sizes[(sizes > 0) & (study.requested if study.settings.size_from_list else True)]
    return max(LEAST_SIZE_THRESHOLD, int(np.ceil(np.median(counted))) if len(counted) else 0)


def _background(study: Study, testable: Bools) -> Bools:
    """Random genes on which to judge inflation, if the scanned ones cannot serve.

    They are drawn from the whole genome, or from the chromosomes that --chr names.
    """
    settings, chrom, chosen = study.settings, study.genes["chrom"], np.zeros(len(testable), bool)
    methods = choose_methods(settings)
    judged = any(methods.needed[name].judges_inflation for name in methods.reported)
    if judged and not (settings.screen or settings.region or "gene_list" in study.checksums):
        return chosen
    if settings.chromosomes is not None:
        testable = testable & chrom.isin(chrom[study.requested]).to_numpy()
    chosen[
        np.random.default_rng(settings.seed).permutation(np.flatnonzero(testable))[
            : BACKGROUND_GENES // (1 + settings.screen)
        ]
    ] = True
    return chosen
