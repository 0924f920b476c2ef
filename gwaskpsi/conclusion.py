"""The last step of a trait's scan: from the findings of its blocks to its loci and tables."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.association.block import FINDINGS, as_tables
from gwaskpsi.association.gene import run_tests
from gwaskpsi.association.methods import choose_methods
from gwaskpsi.association.threshold import effective_tests
from gwaskpsi.genes.genotypes import BlockGenotypes
from gwaskpsi.loci import TraitData, describe_loci
from gwaskpsi.null import NullModel, TraitNull
from gwaskpsi.results.concordance import concordance_table
from gwaskpsi.results.facts import null_facts, result_facts
from gwaskpsi.results.panel import panel_tables
from gwaskpsi.results.tables import FIRST_PASS, background_table, correct, gene_tables, rank_genes, snp_table
from gwaskpsi.runs.plan import Plan
from gwaskpsi.scores import BlockScores
from gwaskpsi.study import Study, Trait
from gwaskpsi.zscores import loci as z_loci
from gwaskpsi.zscores.steps import ZNull


def conclude(
    study: Study, plan: Plan, trait: Trait, null: TraitNull | ZNull, parts: Sequence[dict[str, Any]]
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Rank the genes, find the threshold and the loci, and make the tables.

    Parameters
    ----------
    study : Study
    plan : Plan
    trait : Trait
    null : TraitNull
    parts : sequence of dict
        The findings of every block, in the plan's order.

    Returns
    -------
    tables : dict of DataFrame
    facts : dict
        What run.json gains.
    """
    settings = study.settings
    methods = null.methods if isinstance(null, ZNull) else choose_methods(settings)
    found = {name: joined(name, parts) for name in FINDINGS}
    genes = rank_genes(plan.genes, plan.snps, found, methods.reported, methods.primary)
    n_effective = effective_tests(genes, found["draws"])
    genes, threshold = correct(genes, n_effective, settings.correction, settings.alpha)

    data = trait_data(study, plan, trait, null)
    located = with_snps(plan, genes, genes["significant"])
    if isinstance(null, ZNull):
        tables = z_loci.describe_loci(data, null.z_scores(), located, threshold)
    else:
        tables = describe_loci(data, located, threshold) | panel_tables(study, plan, trait)
    genes, lead_snps = genes.join(tables.pop("genes")[["locus", "probability"]]), tables.pop("lead_snps")
    # A lead SNP that lies in no window gets a row too. With --sets, the user has listed the SNPs.
    snp_tests = pd.concat([found["snps"], lead_snps]) if study.sets is None else found["snps"]
    # The genes that pass the screen are selected for significance, so tau takes only the random sample.
    compared = genes[genes["sampled"]] if settings.screen else genes
    log_p = compared[[f"log_p_{name}" for name in methods.reported]].set_axis(methods.reported, axis=1)
    tables |= gene_tables(genes, plan.snps, found, len(trait.samples)) | {
        "snps": snp_table(plan.snps, snp_tests),
        "background": background_table(plan.genes, found["background"]),
        "concordance": concordance_table(log_p, compared, plan.size_threshold),
    }
    if settings.screen:
        tables["genes"]["sampled"], tables["concordance"]["n_sampled"] = genes["sampled"], len(compared)
    if trait.trial is not None:
        tables["means"] = trait.trial.means

    models = {model.pop("group"): model for model in (json.loads(part["model"].item()) for part in parts)}
    scanned = plan.genes.loc[
        (plan.genes["requested"] | plan.genes["background"]) & (plan.genes["window"] >= 0), "chrom"
    ]
    facts = {
        "counts": plan.counts,
        "notes": plan.notes,
        "methods": list(methods.reported),
        "primary": methods.primary,
        "combines": list(methods.weights),
        "n_effective": n_effective,
        "n_first_pass": int((genes["driver"] == FIRST_PASS).sum()),
        "n_sampled": int(genes["sampled"].sum()),
        "size_threshold": plan.size_threshold,
        "scope": study.scope,
        "trial": trait.trial and trait.trial.summary,
        **null_facts(
            null.summary(), {chrom: models[plan.groups.get(chrom, 0)] for chrom in scanned.unique()}
        ),
    }
    if isinstance(null, ZNull):
        null.finish(tables, facts)
    return tables, facts | result_facts(tables, threshold)


def joined(name: str, parts: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """Put one table of many blocks' findings end to end.

    Parameters
    ----------
    name : str
        Of `FINDINGS`.
    parts : sequence of dict

    Returns
    -------
    DataFrame
    """
    tables = [part[name] for part in parts if len(part.get(name, ()))]
    return pd.concat(tables, ignore_index=True) if tables else as_tables({name: []})[name]


def trait_data(study: Study, plan: Plan, trait: Trait, null: Any) -> TraitData:
    """Gather what the follow-up of a locus needs.

    Parameters
    ----------
    study : Study
    plan : Plan
    trait : Trait
    null : TraitNull

    Returns
    -------
    TraitData
    """
    return TraitData(
        snps=plan.snps,
        read=plan.read,
        null=null,
        y=trait.y,
        samples=trait.ids,
        annotation=study.genes,
        test=partial(window_log_p, study, plan),
        settings=study.settings,
        ploidy=plan.reader.ploidy,
        consequences=plan.consequences,
        burdens=partial(gene_burdens, plan),
    )


def with_snps(plan: Plan, genes: pd.DataFrame, wanted: Any = True) -> pd.DataFrame:
    """Give genes the SNPs of their windows.

    Parameters
    ----------
    plan : Plan
    genes : DataFrame
        With `window`.
    wanted : ndarray of bool, optional
        The genes that need them.

    Returns
    -------
    DataFrame
        With `snps`: an array of rows of the plan's SNPs for each gene.
    """
    begin, end = plan.windows[["begin", "end"]].to_numpy().T
    snps, windows = np.empty(len(genes), object), genes["window"].to_numpy()
    snps.fill(plan.members[:0])
    for index in np.flatnonzero((windows >= 0) & wanted):
        snps[index] = plan.members[begin[windows[index]] : end[windows[index]]]
    return genes.assign(snps=snps)


def gene_burdens(plan: Plan, gene: str) -> dict[str, Floats]:
    """Form one gene's burdens.

    Parameters
    ----------
    plan : Plan
    gene : str
        Its id.

    Returns
    -------
    dict
        By burden test, samples x burdens; empty if the gene has no damaging variant.
    """
    if plan.damaging is None or not len(rows := np.flatnonzero(plan.genes["gene"] == gene)):
        return {}
    return plan.damaging.of_genes(rows).burdens(plan.samples).get(0, {})


def window_log_p(study: Study, plan: Plan, snps: Ints, model: NullModel, gene: str = "") -> float:
    """Test any SNPs as a gene's window is tested.

    Parameters
    ----------
    study : Study
    plan : Plan
    snps : ndarray
        Rows of the plan's SNPs.
    model : NullModel
    gene : str, optional
        The gene whose burdens are tested with them.

    Returns
    -------
    float
        The log of the p-value that the gene would get.
    """
    methods = choose_methods(study.settings)
    scores = BlockScores(BlockGenotypes(plan.read(snps), plan.reader.ploidy), model, study.settings.sigma)
    window = scores.gene(np.arange(len(snps)))
    window.burdens = gene_burdens(plan, gene)
    result = run_tests(window, methods, study.settings, plan.size_threshold)
    return result.outcomes[methods.primary].log_p
