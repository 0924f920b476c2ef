"""From `--sumstats` to a trait of the study: read, match, and check against the reference."""

import re
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.snp_filter import filter_snps
from gwaskpsi.io.tables import is_path
from gwaskpsi.io.text import examples
from gwaskpsi.settings import Settings, Sources, flag
from gwaskpsi.study import Study
from gwaskpsi.sumstats.matching import match_snps
from gwaskpsi.sumstats.reading import label_of, read_sumstats
from gwaskpsi.sumstats.reference import (
    Adjustment,
    adjustments,
    agreement,
    best_adjustment,
    disagreeing,
    linked_pairs,
    snp_runs,
)
from gwaskpsi.sumstats.scan import SummaryTrait, summary_methods
from gwaskpsi.zscores.steps import whitener_of

MIN_REFERENCE = 50  # samples
LEAST_AGREEMENT, LEAST_SIGN_AGREEMENT = 0.35, 0.7  # see `agreement`
# The settings that need the samples' traits or a kernel of the samples, and the values that do not.
ALLOWED: dict[str, list[object]] = {
    "condition": [()],
    "joint": [False],
    "cis": [False],
    "kernel": ["ibs", "linear"],
    "score": ["centred", "biased", "krr", "kpcr"],
}


def add_sumstats(study: Study, sources: Sources) -> None:
    """Make a GWAS's results the one trait of a study, whose genotypes are the LD reference.

    Parameters
    ----------
    study : Study
        It gains the trait, and the counts and notes. Its settings lose those of the null model.
    sources : Sources

    Raises
    ------
    InputError
        If the reference plainly does not fit the results.
    """
    genotypes, samples, ledger, label = (
        study.genotypes,
        study.samples,
        study.ledger,
        label_of(sources.sumstats),
    )
    name = _trait_name(sources)
    _check(study.settings, len(samples))
    filtered = filter_snps(genotypes.reader, np.arange(len(genotypes.snps)), samples, study.settings)
    results = match_snps(
        read_sumstats(sources.sumstats, ledger), genotypes, filtered.frequency, len(samples), label, ledger
    )
    ledger.count("sumstats", filtered_in_reference=int(np.sum(~filtered.kept[results.index])))
    results = results[filtered.kept[results.index]]
    if results.empty:
        raise InputError(
            f"No SNP of {label} passes the filters in {genotypes.label}. Lower --maf or raise --max-missing."
        )

    def read(rows: Ints) -> Floats:
        return genotypes.read(results.index.to_numpy()[rows], samples)

    chromosomes = genotypes.snps["chrom"].iloc[results.index].factorize()[0]
    z, signed = (results["size"] * results.get("sign", 1)).to_numpy(), "sign" in results
    adjustment = unadjusted = Adjustment(whitener_of(None, len(samples), 0.0))
    if signed:
        others = adjustments(
            partial(genotypes.read, samples=samples), np.flatnonzero(filtered.kept), len(samples)
        )
        adjustment = best_adjustment(z, snp_runs(chromosomes), read, chain([unadjusted], others))
    first, second, r = linked_pairs(read, chromosomes, adjustment)
    # SNPs in LD have much the same |z| in any GWAS of the same population, whatever its model.
    share, error = agreement(np.abs(z[first]), np.abs(z[second]), r * r)
    if share < min(LEAST_AGREEMENT, 0.9 - 3 * error):
        raise InputError(
            f"{genotypes.label} does not fit {label}: SNPs that are in LD in it have all but unrelated "
            "results. Give a reference from the population of the GWAS, with the same SNP ids or on the same "
            "assembly."
        )
    # Signs with alleles are trusted unless LD contradicts them, and signs without only if it confirms them.
    share, error = agreement(z[first], z[second] * np.sign(r), np.abs(r))
    trusted = share > min(LEAST_SIGN_AGREEMENT, 1 - 3 * error) and ("flip" in results or error < 0.15)
    if signed and not trusted:
        cause = "contradict the reference's LD" if "flip" in results else "come without alleles"
        ledger.note(f"{label}: the signs of the effects {cause}, so they were not used.")
        signed, adjustment, z = False, unadjusted, np.abs(z)
    if not signed:
        ledger.note(f"{label}: without signs, only the tests acat and skat can be run.")
    wrong = disagreeing(z, first, second, r if signed else np.abs(r), adjustment.noise if signed else 0.5)
    ledger.count("sumstats", disagree_with_reference=int(wrong.sum()), used=int(np.sum(~wrong)))
    if wrong.any():
        ids = genotypes.snps["snp"].iloc[results.index[wrong]]
        ledger.note(
            f"{label}: dropped {wrong.sum():,} SNPs whose z-scores contradict those of the SNPs in LD with "
            f"them: {examples(ids)}."
        )
    counts = ledger.counts["sumstats"]
    ledger.note(
        f"{label}: using {counts['used']:,} of its {counts['rows']:,} rows, "
        f"with the LD of {len(samples):,} samples."
    )
    ledger.count("traits", **{name: {"samples": len(samples)}})

    effects = results.reindex(columns=["beta", "se"] if signed and "flip" in results else [])
    table = effects.reindex(columns=["beta", "se"]).assign(z=z)[~wrong]
    n = int(results["n"].median()) if "n" in results else None
    study.settings = replace(study.settings, structure="none", sigma=1.0, burden=False)
    summary_methods(study.settings, signed)  # refuses the methods that cannot be run
    available = np.isin(np.arange(len(genotypes.snps)), table.index)
    y, covariates = np.zeros(len(samples)), np.empty((len(samples), 0))
    study.traits[name] = SummaryTrait(
        name,
        samples,
        y,
        covariates,
        available=available,
        results=table,
        signed=signed,
        adjustment=adjustment,
        n=n,
    )


def _trait_name(sources: Sources) -> str:
    """--trait, or else the file's name without the endings that the programs give it."""
    names = [sources.trait] if isinstance(sources.trait, str) else list(sources.trait or [])
    if len(names) > 1:
        raise InputError("--sumstats holds one trait. Give --trait one name for it, or none.")
    if names and names != ["all"]:
        return str(names[0])
    if not is_path(sources.sumstats):
        return "trait"
    endings = r"(\.(gz|txt|tsv|csv|assoc|glm|linear|logistic|hybrid|firth|regenie|stats|sumstats))+$"
    return re.sub(endings, "", Path(sources.sumstats).name) or "trait"


def _check(settings: Settings, n: int) -> None:
    for name, allowed in ALLOWED.items():
        if getattr(settings, name) not in allowed:
            raise InputError(
                f"This {flag(name)} needs the samples of the GWAS, which --sumstats lacks. Drop one."
            )
    if n < MIN_REFERENCE:
        raise InputError(
            f"The LD reference has {n} samples. Give one of at least {MIN_REFERENCE}, and better 500."
        )
