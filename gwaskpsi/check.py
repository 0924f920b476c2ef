"""What was read, matched and dropped, and the work ahead, without doing that work."""

import textwrap
from typing import Any

import numpy as np

from gwaskpsi.arrays import Bools, Ints
from gwaskpsi.errors import InputError
from gwaskpsi.io.limits import MAX_WINDOW_SNPS, TOO_MANY_SNPS
from gwaskpsi.io.snp_filter import filter_snps
from gwaskpsi.io.text import examples
from gwaskpsi.ld_decay import WANTED_SNPS, auto_window, decay_distance, window_for_snps
from gwaskpsi.null import Cohort, TraitNull
from gwaskpsi.runs.estimate import worker_bytes
from gwaskpsi.study import Study, Trait

SPARSE_SNPS = 6  # a window with fewer cannot have the smallest default number of clusters
_EXACT_CALLS = 1_000_000_000  # about three seconds of reading
_DETAILED_TRAITS = 3
_NULL_MODEL_SAMPLES, _NULL_MODEL_CALLS = 5_000, 100_000_000  # more would take too long for a check


def check_study(study: Study) -> str:
    """Describe a study without scanning it.

    Parameters
    ----------
    study : Study

    Returns
    -------
    str
        The text that `gwaskpsi check` prints.
    """
    lines, notes = ["Inputs"], list(study.notes)
    for section, counts in study.counts.items():
        if section != "traits":
            lines.append(f"  {section.replace('_', ' ')}: {_phrases(counts)}")
    lines += ["", "Traits"]
    for index, (name, trait) in enumerate(study.traits.items()):
        if trait.parts or trait.available is not None:
            lines.append(f"  {name}: {_phrases(study.counts['traits'][name])}")
            continue
        levels = np.unique(trait.y)
        kind = f"{len(levels):,} values from {levels[0]:g} to {levels[-1]:g}"
        if len(levels) == 2:
            kind = f"binary with {(trait.y == levels[1]).sum():,} cases"
        counts = study.counts["traits"][name] | {"covariate_columns": trait.covariates.shape[1]}
        lines.append(f"  {name}: {_phrases(counts)}; {kind}")
        if trait.trial is not None:
            lines.append(f"    {trait.trial.describe()}")
        if index == 0 or len(study.traits) <= _DETAILED_TRAITS:
            details, advice = _trait_work(study, trait)
            lines += [f"    {line}" for line in details]
            notes += advice if index == 0 else []
    lines += [f"  {name}: cannot be scanned. {reason}" for name, reason in study.failed.items()]
    if study.sets is None:
        lines += ["", "Windows", *(f"  {line}" for line in _windows(study))]
    lines += ["", "Work ahead", *(f"  {line}" for line in _work(study))]
    if notes:
        lines += ["", "Notes"]
        wrap = textwrap.TextWrapper(110, "  - ", "    ", break_long_words=False, break_on_hyphens=False)
        lines += [wrap.fill(note) for note in dict.fromkeys(notes)]
    return "\n".join(lines)


def _phrases(counts: dict[str, Any]) -> str:
    """`{"rows_not_genotyped": 3}` as `rows not genotyped 3`. What is zero or empty is left out."""

    def show(value: Any) -> str:
        return (
            f"{value:,}"
            if isinstance(value, int)
            else value
            if isinstance(value, str)
            else f"({examples(value)})"
        )

    pairs = ((key.replace("_", " ").replace("snps", "SNPs"), value) for key, value in counts.items() if value)
    return ", ".join(f"{key} {show(value)}" for key, value in pairs)


def _trait_work(study: Study, trait: Trait) -> tuple[list[str], list[str]]:
    """The SNP filter and the windows' sizes. On a large panel the filter sees an even sample of SNPs."""
    n_snps = len(study.genotypes.snps)
    step = -(
        -n_snps * len(study.genotypes.samples) * min(len(study.traits), _DETAILED_TRAITS) // _EXACT_CALLS
    )
    filtered = filter_snps(study.genotypes.reader, np.arange(0, n_snps, step), trait.samples, study.settings)
    kept = np.repeat(filtered.kept, step)[:n_snps]
    dropped = {reason: count * step for reason, count in filtered.dropped.items()}
    estimated = f" (estimated from 1 SNP in {step})" * (step > 1)
    lines = [f"SNPs kept {kept.sum():,}; dropped: {_phrases(dropped) or 'none'}{estimated}"]
    if not kept.any():
        return lines, _filter_advice(study, dropped)
    members = study.members(kept)
    sizes = np.array([len(snps) for snps in members])[study.requested]
    held = sizes[sizes > 0]
    lines.append(f"genes to test {(held <= MAX_WINDOW_SNPS).sum():,}; without SNPs {(sizes == 0).sum():,}")
    if len(held):
        low, lower, median, upper, high = np.percentile(held, [0, 25, 50, 75, 100])
        lines.append(
            f"SNPs per gene: median {median:,.0f}, quartiles {lower:,.0f} to {upper:,.0f}, range {low:,.0f} "
            f"to {high:,.0f}"
        )
    lines += _null_model(study, trait, np.flatnonzero(kept))
    return lines, window_advice(study, trait, kept, members, dropped)


def _null_model(study: Study, trait: Trait, snps: Ints) -> list[str]:
    """What the null model will add to the covariates that were given, or change."""
    if len(trait.samples) > _NULL_MODEL_SAMPLES:
        return ["null model: too large to fit here; the scan will say what it adds"]
    genotypes, step = study.genotypes, -(-len(snps) * len(trait.samples) // _NULL_MODEL_CALLS)
    snps, heading = snps[::step], "null model" + f" (from 1 SNP in {step})" * (step > 1)
    cohort = Cohort(
        lambda rows: genotypes.read(snps[rows], trait.samples),
        genotypes.snps["chrom"].to_numpy()[snps],
        trait.covariates,
        trait.kinship,
        study.settings,
        sex=genotypes.samples["sex"].to_numpy()[trait.samples],
        families=genotypes.samples["fid"].to_numpy()[trait.samples],
    )
    try:
        summary = TraitNull(cohort, trait.y, weights=trait.weights, ids=trait.ids).summary()
    except InputError as error:
        return [f"{heading}: cannot be fitted. {error}"]
    return [f"{heading}: {text}" for text in summary["adjustments"] or ["needs no adjustment"]]


def _windows(study: Study) -> list[str]:
    settings, half = study.settings, decay_distance(study.ld_decay)
    sides = f"{_spell(settings.upstream)} upstream and {_spell(settings.downstream)} downstream"
    lines = [
        f"{_spell(settings.upstream)} on each side" if settings.upstream == settings.downstream else sides
    ]
    if not study.ld_decay.empty:
        closest = study.ld_decay.iloc[0]
        lines.append(
            f"mean r2, with structure removed: {closest['r2']:.2f} at {_spell(closest['distance'])}, "
            f"{closest['background']:.3f} between unlinked SNPs; {_decay_phrase(half)}"
        )
    if not settings.window_auto:
        window = auto_window(study.ld_decay, study.genes, study.genotypes.snps)
        lines.append(f"--window auto would take {_spell(window)}")
    return lines


def _work(study: Study) -> list[str]:
    genotypes, n_traits = study.genotypes, max(len(study.traits), 1)
    n = max((len(trait.samples) for trait in study.traits.values()), default=len(study.samples))
    genes = int((study.requested & study.genes["chrom"].isin(genotypes.snps["chrom"].unique())).sum())
    model = {"pcs": "principal components", "none": "no correction for structure"}.get(
        study.settings.structure,
        f"a mixed model, whose matrices take {max(1, round(8 * n * n / 1e6)):,} MB each",
    )
    return [
        f"up to {genes * n_traits:,} gene tests: {genes:,} genes x {n_traits:,} trait{'s' * (n_traits > 1)}",
        f"up to {n:,} samples x {len(genotypes.snps):,} SNPs to read",
        f"null model: {model}",
        f"memory: about {worker_bytes(study) / 1e9:.1f} GB for each worker",
    ]


def window_advice(
    study: Study, trait: Trait, kept: Bools, members: list[Ints], dropped: dict[str, int] | None = None
) -> list[str]:
    """Remark on a filter that drops most SNPs, and on windows that are too large or mostly near empty.

    Parameters
    ----------
    study : Study
    trait : Trait
    kept : ndarray of bool
        The SNPs that pass the trait's filter.
    members : list of ndarray
        From `study.members(kept)`.
    dropped : dict, optional
        How many SNPs were dropped for each reason; by default, from `study.snp_filter(trait)`.

    Returns
    -------
    list of str
    """
    sizes, notes = np.array([len(snps) for snps in members]), []
    if 2 * kept.sum() < len(kept):
        notes += _filter_advice(study, study.snp_filter(trait).dropped if dropped is None else dropped)
    if (large := study.requested & (sizes > MAX_WINDOW_SNPS)).any():
        notes.append(f"{large.sum():,} genes ({examples(study.genes['gene'][large])}) have {TOO_MANY_SNPS}.")
    if study.sets is not None:
        return notes
    snps = study.genotypes.snps
    covered = study.requested & study.genes["chrom"].isin(snps["chrom"].unique()).to_numpy()
    if not covered.any() or np.median(sizes[covered]) >= SPARSE_SNPS:
        return notes
    note = (
        f"the median window holds {np.median(sizes[covered]):g} SNPs, and {np.mean(sizes[covered] == 0):.0%} "
        "hold none."
    )
    unfiltered = np.array([len(rows) for rows in study.members(np.ones(len(kept), bool))])
    if 2 * kept.sum() < len(kept) and np.median(unfiltered[covered]) >= SPARSE_SNPS:
        return [*notes, f"After that filter, {note}"]
    now = max(study.settings.upstream, study.settings.downstream)
    needed = window_for_snps(study.genes[covered], snps.loc[kept, ["chrom", "pos"]], WANTED_SNPS)
    if needed is None:
        return [*notes, f"The panel is sparse: {note} No window would give most genes {WANTED_SNPS}."]
    if needed <= now:
        return [*notes, f"The SNPs cover only a part of the genes: {note}"]
    note = (
        f"The panel is sparse: {note} For {WANTED_SNPS} SNPs it would take --window {_spell(needed)}, and "
        f"{_decay_phrase(decay_distance(study.ld_decay))}."
    )
    window = auto_window(study.ld_decay, study.genes, snps)
    if window <= now or decay_distance(study.ld_decay) == 0:
        return [*notes, f"{note} A wider window would test the region, and say less about the gene itself."]
    return [*notes, f"{note} Try --window auto, which takes {_spell(window)}."]


def _filter_advice(study: Study, dropped: dict[str, int]) -> list[str]:
    """Name the filter that dropped most of the SNPs, and its cure."""
    settings, reason = study.settings, max(dropped, key=dropped.__getitem__)
    cause = {
        "missing": (
            f"lack over {settings.max_missing:.0%} of their calls. Raise --max-missing, or impute the calls"
        ),
        "rare": f"have a minor allele frequency below {settings.maf:g}. To test them, lower --maf",
        "monomorphic": "do not vary among the trait's samples. Check that these are the samples meant",
    }.get(reason, f"are {reason}")
    total = len(study.genotypes.snps)
    return [
        f"The filters drop {min(sum(dropped.values()), total):,} of {total:,} SNPs: {dropped[reason]:,} "
        f"{cause}."
    ]


def _decay_phrase(half: float | None) -> str:
    if half is None:
        return "LD is not seen to halve within the distances that the SNPs span"
    return (
        f"LD above that of unlinked SNPs halves within {_spell(half)}"
        if half
        else "even neighbouring SNPs are hardly in LD"
    )


def _spell(bases: float) -> str:
    bases = float(f"{bases:.2g}") if bases % 1 else bases
    return f"{bases / 1e6:g}Mb" if bases >= 1e6 else f"{bases / 1e3:g}kb"
