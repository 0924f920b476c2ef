"""All the inputs of a scan: read, checked and joined before any long work."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Bools, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.genes.windows import window_bounds, window_ranges
from gwaskpsi.io import chromosomes
from gwaskpsi.io.annotation import place_genes, read_genes
from gwaskpsi.io.genotypes import Genotypes, open_genotypes
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.lists import read_gene_list, read_sets
from gwaskpsi.io.placement import apply_chr_map, match_chromosomes
from gwaskpsi.io.snp_filter import Filtered, filter_snps
from gwaskpsi.io.text import examples
from gwaskpsi.ld_decay import auto_window, ld_decay
from gwaskpsi.phenotypes import Phenotypes, Trait
from gwaskpsi.settings import Settings, Sources, flag, parse_region

_CACHED_FILTER_SNPS = 5_000_000
_FEW_GENES = 2_000


@dataclass(eq=False)
class Study:
    """The inputs of a scan.

    Attributes
    ----------
    settings : Settings
        With the window that --window auto chose.
    genotypes : Genotypes
    genes : DataFrame
        The whole annotation, in genome order.
    requested : ndarray of bool
        The genes to test.
    sets : list of ndarray, or None
        Each gene's SNPs, if they were given by id.
    traits : dict
        By name, with those that --sumstats and --joint make.
    failed : dict
        The traits that cannot be scanned, and why.
    ledger : Ledger
    phenotypes : Phenotypes
        What the traits were made from.
    scope : str or None
        What is scanned, such as "chromosome 3", unless it is the whole genome.
    """

    settings: Settings
    genotypes: Genotypes
    genes: pd.DataFrame
    requested: Bools
    sets: list[Ints] | None
    traits: dict[str, Trait]
    failed: dict[str, str]
    ledger: Ledger
    phenotypes: Phenotypes
    scope: str | None = None
    _filters: dict[bytes, Filtered] = field(default_factory=dict, repr=False)

    @property
    def source(self) -> str:
        """The option that gave the genotypes."""
        return self.genotypes.source

    @property
    def samples(self) -> Ints:
        """The rows of the genotypes that --keep and --remove leave, in the order of their ids."""
        return self.phenotypes.samples

    @cached_property
    def ld_decay(self) -> pd.DataFrame:
        """Mean r² by distance among `samples`, as `gwaskpsi.ld_decay.ld_decay` gives it."""
        return ld_decay(self.genotypes, self.samples)

    @property
    def notes(self) -> list[str]:
        """The remarks that a user should read before trusting the scan."""
        return self.ledger.notes

    @property
    def counts(self) -> dict[str, Any]:
        """What was read, matched and dropped, by input."""
        return self.ledger.counts

    @cached_property
    def checksums(self) -> dict[str, str]:
        """SHA-256 of each input, by option."""
        return {self.source: self.genotypes.checksum()} | self.ledger.checksums

    def snp_filter(self, trait: Trait) -> Filtered:
        """Filter the SNPs among a trait's samples. Traits with the same samples share the work.

        Parameters
        ----------
        trait : Trait

        Returns
        -------
        Filtered
        """
        key, n_snps = trait.samples.tobytes(), len(self.genotypes.snps)
        if key not in self._filters:
            if len(self._filters) * n_snps > _CACHED_FILTER_SNPS:
                self._filters.clear()
            self._filters[key] = filter_snps(
                self.genotypes.reader, np.arange(n_snps), trait.samples, self.settings
            )
        found = self._filters[key]
        return found if trait.available is None else replace(found, kept=found.kept & trait.available)

    def members(self, kept: Bools) -> list[Ints]:
        """Find the SNPs of each gene's window or set.

        Parameters
        ----------
        kept : ndarray of bool
            The SNPs that pass the filter.

        Returns
        -------
        list of ndarray
            For each gene, ascending rows of the genotypes' SNPs.
        """
        if self.sets is not None:
            return [snps[kept[snps]] for snps in self.sets]
        rows = np.flatnonzero(kept)
        ranges = window_ranges(
            self.genes, self.genotypes.snps, self.settings.upstream, self.settings.downstream
        )
        begin, end = np.searchsorted(rows, ranges).tolist()
        return [rows[a:b] for a, b in zip(begin, end, strict=True)]

    def bounds(self) -> tuple[Ints, Ints]:
        """First and last base of each gene's window. A set's is the span of its SNPs on its chromosome.

        Returns
        -------
        first, last : ndarray of int
            1-based, and both included.
        """
        margins = (0, 0) if self.sets is not None else (self.settings.upstream, self.settings.downstream)
        return window_bounds(self.genes, *margins)


def load_study(sources: Sources, settings: Settings, progress: bool = False) -> Study:
    """Read and join every input.

    Parameters
    ----------
    sources : Sources
    settings : Settings
    progress : bool
        Whether to show the reading of large genotype files.

    Returns
    -------
    Study
        A trait that cannot be used is set aside in `failed`, unless no other is left.
    """
    _check_options(sources, settings)
    ledger = Ledger()
    files = {name: getattr(sources, name) for name in ("bfile", "vcf", "pgen", "genotypes", "map", "effects")}
    genotypes = open_genotypes(**files, ploidy=settings.ploidy, coding=settings.coding, progress=progress)
    counts = {f"snps_{key}": n for key, n in genotypes.counts.items()}
    ledger.count("genotypes", samples=len(genotypes.samples), **counts, ploidy=genotypes.ploidy)
    for note in genotypes.notes:
        ledger.note(note)

    genes = members = None
    spelling: dict[str, str] = {}  # the genotypes' name for each chromosome of the annotation
    if sources.chr_map is not None:
        genotypes, spelling = apply_chr_map(sources.chr_map, genotypes, ledger)
    if sources.genes is not None:
        found = read_genes(sources.genes, ledger)
        genotypes, spelling = match_chromosomes(found, genotypes, spelling, ledger)
        genes = place_genes(found, spelling, genotypes, ledger)
    if sources.sets is not None:
        sets = read_sets(sources.sets, genotypes, genes, ledger)
        genes, members = sets.genes, sets.snps
    assert genes is not None
    requested = _requested_genes(sources, settings, genes, genotypes, spelling, ledger)
    ledger.count("genes" if members is None else "sets", requested=int(requested.sum()))

    phenotypes = Phenotypes(sources, genotypes, settings, ledger)
    traits, failed = ({}, {}) if sources.sumstats is not None else phenotypes.load_traits()
    study = Study(settings, genotypes, genes, requested, members, traits, failed, ledger, phenotypes)
    if members is None and settings.window_auto:
        window = auto_window(study.ld_decay, genes, genotypes.snps)
        sides = [
            side for side in ("upstream", "downstream") if getattr(settings, side) == getattr(Settings, side)
        ]
        study.settings = replace(settings, **dict.fromkeys(sides, window))  # type: ignore[arg-type]
        ledger.note(
            f"--window auto chose {window / 1000:g} kb, from the panel's LD and the spacing of its SNPs."
        )
    unstranded = (genes["strand"] == ".").sum()
    if members is None and unstranded and study.settings.upstream != study.settings.downstream:
        ledger.note(f"{unstranded:,} genes have no strand, so their upstream side is taken to be the left.")
    study.scope = _scope(study, sources.gene_list is not None)
    if sources.sumstats is not None:
        from gwaskpsi.sumstats.loading import add_sumstats

        add_sumstats(study, sources)
    elif settings.joint:
        from gwaskpsi.joint.loading import add_joint

        add_joint(study)
    return study


def _check_options(sources: Sources, settings: Settings) -> None:
    if sources.genes is None and sources.sets is None:
        raise InputError("Give the genes with --genes FILE, or sets of SNPs with --sets FILE.")
    if sources.kinship is not None and settings.structure != "lmm":
        raise InputError(
            f"--kinship serves the mixed model, but --structure is {settings.structure}. Drop one."
        )
    if settings.categorical and sources.covar is None and settings.covar_name is None:
        raise InputError("--categorical names columns of --covar, which was not given.")
    given = vars(sources) | vars(settings)
    for name in (
        ("pheno", "covar", "covar_name", "kinship", "environment") if sources.sumstats is not None else ()
    ):
        if given[name] is not None and not (isinstance(given[name], tuple) and not given[name]):
            raise InputError(
                f"--sumstats stands in for the samples' traits, so {flag(name)} has no use. Drop one."
            )


def _requested_genes(
    sources: Sources,
    settings: Settings,
    genes: pd.DataFrame,
    genotypes: Genotypes,
    spelling: dict[str, str],
    ledger: Ledger,
) -> Bools:
    """The genes that --gene-list, --chr and --region all allow."""
    requested, typed = np.ones(len(genes), bool), list(genotypes.snps["chrom"].unique())

    def named(names: list[str], option: str) -> list[str]:
        """Chromosomes as the genotypes spell them, from the names of either file."""
        found = {name: spelling[other] for name, other in chromosomes.match(names, spelling).items()}
        if not (found := found | chromosomes.match(names, typed)):
            raise InputError(f"{option}: {genotypes.label} has only the chromosomes {examples(typed, 30)}.")
        return list(found.values())

    if sources.gene_list is not None:
        requested = read_gene_list(sources.gene_list, genes, ledger)
    if settings.chromosomes is not None:
        chosen = []
        for item in settings.chromosomes:
            span = None if item in typed else re.fullmatch(r"([0-9]{1,4})-([0-9]{1,4})", item)
            chosen += named(
                list(map(str, range(int(span[1]), int(span[2]) + 1))) if span else [item], f"--chr {item}"
            )
        requested &= genes["chrom"].isin(chosen).to_numpy()
        if not requested.any():
            raise InputError(
                f"No requested gene is on --chr {','.join(settings.chromosomes)}. Choose others."
            )
    if settings.region:
        inside = np.zeros(len(genes), bool)
        for region in settings.region:
            chrom, start, end = parse_region(region)
            there = genes["chrom"].isin(named([chrom], f"--region {region}"))
            inside |= (there & (genes["start"] <= end) & (genes["end"] >= start)).to_numpy()
        requested &= inside
        if not requested.any():
            raise InputError(f"No requested gene overlaps --region {examples(settings.region)}. Widen it.")
    return requested


def _scope(study: Study, listed: bool) -> str | None:
    """A phrase for what is scanned, unless it is the whole genome."""
    genes, settings, chrom = study.genes, study.settings, study.genotypes.snps["chrom"]
    typed = genes["chrom"].isin(chrom.unique()).to_numpy()
    tested, left_out = study.requested & typed, (typed & ~study.requested).any()
    names = chromosomes.in_order(genes["chrom"][tested].unique())
    place = f"{len(names):,} chromosomes"
    if settings.region:
        place = (
            f"{len(settings.region)} regions" if settings.region[1:] else f"the region {settings.region[0]}"
        )
    elif 0 < len(names) <= 5:
        place = f"chromosome{'s' * (len(names) > 1)} {', '.join(names)}"
    chosen, n = left_out and (settings.region or settings.chromosomes), int(study.requested.sum())
    some = f"a list of {n:,} {'gene' if study.sets is None else 'set'}{'s' * (n > 1)}"
    if listed and left_out:
        return f"{some} in {place}" if chosen else some
    if chosen:
        return place
    if n < _FEW_GENES:  # the annotation may itself be a list of candidates
        members = study.members(np.ones(len(chrom), bool))
        if len(np.unique(np.concatenate(members))) < len(chrom) / 4:
            return some
    return place if 2 * typed.sum() < len(genes) or chrom.isin(names).mean() < 0.5 else None
