"""Which figures a trait's report has, and their captions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from gwaskpsi.reporting import facts
from gwaskpsi.reporting.agreement import heat_map, mds_map, tau_matrix
from gwaskpsi.reporting.effects import effect_plot, ld_plot
from gwaskpsi.reporting.findings import gene_sets_of, loci_of
from gwaskpsi.reporting.gene_sets import gene_set_plot
from gwaskpsi.reporting.genome import manhattan, snp_manhattan
from gwaskpsi.reporting.locus import CLUSTERS_LABEL, DRIVER_LABEL, GENE_LABEL, locus_plot
from gwaskpsi.reporting.panel import components_plot, ld_decay_plot, trait_histogram
from gwaskpsi.reporting.qq import FEWEST_FOR_LAMBDA, gene_qq, method_panels, qq_plot, snp_qq
from gwaskpsi.reporting.style import PAGE, save
from gwaskpsi.results.folder import TraitResult

TOP_LOCI = 10
Drawn = tuple[str, Figure, str]  # a file's stem, its figure and its caption

_BAND = "The band holds 95% of outcomes for independent null tests; LD makes the true range wider."
# The parts of a regional plot's lower half, by their labels in its legend.
_WINDOW_CAPTIONS = {
    GENE_LABEL: " Below, that gene's window, with its SNPs and its genes.",
    CLUSTERS_LABEL: " The SNPs are in clusters by LD, and its best kernelPSI test selected the orange ones.",
    DRIVER_LABEL: " Rings mark the SNPs that its driver chose.",
}


@dataclass(frozen=True)
class Picture:
    """A saved figure."""

    files: list[Path]  # PDF, PNG
    caption: str


def write_figures(figures: Iterable[Drawn], folder: Path) -> dict[str, Picture]:
    """Save figures.

    Parameters
    ----------
    figures : iterable of (str, Figure, str)
        Each file's stem, its figure and its caption.
    folder : Path

    Returns
    -------
    dict of str to Picture
        By stem.
    """
    folder.mkdir(exist_ok=True)
    return {stem: Picture(save(figure, folder / stem), caption) for stem, figure, caption in figures}


def draw_figures(result: TraitResult) -> Iterator[Drawn]:
    """Draw every figure that a result has the data for.

    Parameters
    ----------
    result : TraitResult

    Yields
    ------
    (str, Figure, str)
        A file's stem, its figure and its caption.
    """
    genes = facts.tested(result.genes)
    if len(genes):
        yield from _genome_figures(result)
        for locus in loci_of(result).head(TOP_LOCI).itertuples():
            yield from locus_figures(result, locus.locus, locus.candidate, f"locus_{locus.locus}")
        if result.loci.empty:
            yield from locus_figures(result, None, genes["gene"].iloc[0], "best_gene")
        yield from _method_figures(result)
    if (sets := gene_sets_of(result)) is not None:
        caption = "The best gene sets, with their sizes. Orange ones pass the correction for all sets tested."
        yield "gene_sets", gene_set_plot(sets, result.run["settings"]["alpha"]), caption
    yield from _study_figures(result)


def locus_figures(result: TraitResult, locus: int | None, gene: str, stem: str) -> Iterator[Drawn]:
    """Draw the figures of one locus.

    Parameters
    ----------
    result : TraitResult
    locus : int or None
        None for a gene that is in no locus.
    gene : str
        The gene that the regional plot is about.
    stem : str
        The start of the files' names.

    Yields
    ------
    (str, Figure, str)
        A file's stem, its figure and its caption.
    """
    if len(facts.of_locus(result.candidates, locus)):
        tests = "each gene's test, with the threshold dashed; " if len(result.genes) else ""
        caption = (
            f"From the top: single SNPs, coloured by r² with the lead SNP; {tests}each gene's probability of "
            "being the causal one; and the genes. The title's gene is orange, and the others of the 90% set "
            "are dark blue."
        )
    else:
        caption = (
            "From the top: single SNPs; each gene's test, with the threshold dashed; and the scanned genes. "
            "The title's gene is orange."
        )
    figure = locus_plot(result, gene, locus=locus)
    labels = {label for axes in figure.axes for label in axes.get_legend_handles_labels()[1]}
    yield stem, figure, caption + "".join(text for label, text in _WINDOW_CAPTIONS.items() if label in labels)
    if locus is not None and len(facts.of_locus(result.locus_samples, locus)):
        caption = (
            f"The groups' sizes stand below them. {_relate_effect(result, locus)} Where the groups follow "
            "the population's structure, an adjusted mean can lie far from its samples."
        )
        yield f"{stem}_effect", effect_plot(result, locus), caption
    if locus is not None and len(facts.of_locus(result.locus_ld, locus)):
        caption = "r² between a selection of the locus' SNPs. The orange line leads to the lead SNP."
        yield f"{stem}_ld", ld_plot(result, locus), caption


def _relate_effect(result: TraitResult, locus: int) -> str:
    """Say how the genotypes' means in a locus' figure relate to its effect in the table."""
    row, copies = (
        facts.of_locus(loci_of(result), locus).iloc[0],
        facts.of_locus(result.locus_genotypes, locus)["copies"],
    )
    if pd.notna(row["effect_per"]):
        return f"The effect in the table is per {row['effect_per']}, and is not that of this SNP."
    return (
        "The effect in the table is that of one copy of the allele, and the outer genotypes differ by "
        f"{facts.counted(int(copies.max() - copies.min()), 'copy', 'copies')}. Unlike their plain means, it "
        "allows for the null model and for any selection of the locus."
    )


def _genome_figures(result: TraitResult) -> Iterator[Drawn]:
    run = result.run
    caption = (
        f"Each gene's p-value. The dashed line is the threshold, p = {run['threshold']:.2g} "
        f"({facts.correction(run)[1]}, {run['settings']['alpha']:g}). "
    )
    if result.loci.empty:
        caption += "No gene passes it; the best is named."
    else:
        caption += "Significant genes are orange, and each locus is named after its candidate."
    yield "manhattan", manhattan(result), caption
    yield "manhattan_wide", manhattan(result, PAGE), caption
    if run["n_corrected"] >= facts.FEWEST_GENES:
        remarks = " Chosen genes are rightly enriched." if facts.is_chosen(run) else ""
        if run.get("n_first_pass"):
            remarks += " Under --screen, large p-values are conservative by design."
        caption = (
            f"The genes' observed against expected p-values. {_BAND} A combination of tests is built to be "
            f"right in the tail, and may lie off the diagonal near the origin.{remarks}"
        )
        yield "qq", gene_qq(result), caption
    if (count := result.snps["neg_log10_p"].count()) >= facts.FEWEST_GENES:
        caption = (
            f"The {count:,} SNPs of snps.tsv, each tested alone under the same null model. The "
            "dashed line is Bonferroni's threshold for that many tests."
        )
        yield "snp_manhattan", snp_manhattan(result, PAGE), caption
        yield "snp_qq", snp_qq(result), f"The single SNPs' observed against expected p-values. {_BAND}"


def _method_figures(result: TraitResult) -> Iterator[Drawn]:
    if method_panels(result):
        caption = (
            f"Each method's p-values, with λ_GC if it has {FEWEST_FOR_LAMBDA} genes or more that were not "
            "chosen. Three-pointed marks lie above the top. The λ of combinations and searches need not be 1."
        )
        if result.run["settings"].get("screen"):
            caption += " Methods that ran only on the promising genes and on a random sample are left out."
        yield "qq_methods", qq_plot(result), caption
    size = result.run["size_threshold"]
    titles = {"small": f"Genes with fewer than {size} SNPs", "large": f"Genes with at least {size} SNPs"}
    concordance = facts.get_concordance(result).query(f"n_genes >= {facts.FEWEST_GENES}")
    mapped: dict[str, pd.DataFrame] = {}
    for group, title in titles.items():
        if len(tau := tau_matrix(concordance, group)):
            genes = facts.describe_tau_genes(result, group)
            caption = f"Kendall's τ between the methods' p-values, over {genes}: those that both tested."
            title += f"\n{facts.count_tau_genes(result, group):,} genes"
            title += f" of {count:,} sampled" if (count := result.run.get("n_sampled")) else ""
            yield f"concordance_{group}", heat_map(tau, title), caption
            mapped |= {title.replace("\n", ": "): tau} if len(tau) > 2 else {}
    if mapped:
        yield "mds", mds_map(mapped), "Non-metric MDS of 1 − τ. Close methods rank the genes alike."


def _study_figures(result: TraitResult) -> Iterator[Drawn]:
    samples = result.samples
    if len(samples) and samples["value"].count():
        yield "trait", trait_histogram(result), "The trait in its own units, before any transform."
        if samples["pc2"].count():
            caption = (
                "The samples on the genotypes' principal components, coloured by the trait's rank. A trait "
                "that follows the groups is confounded with structure, and correcting for that costs power."
            )
            yield "components", components_plot(result), caption
    if len(result.ld_decay):
        caption = "Mean r² between SNPs by their distance, with population structure removed."
        yield "ld_decay", ld_decay_plot(result), caption
