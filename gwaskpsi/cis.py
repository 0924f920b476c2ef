"""`--cis`: test each expression trait against its own gene alone."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from gwaskpsi import pipeline
from gwaskpsi.association.block import FINDINGS, scan_block
from gwaskpsi.association.methods import choose_methods
from gwaskpsi.conclusion import joined
from gwaskpsi.errors import InputError
from gwaskpsi.io.lists import GeneFinder
from gwaskpsi.io.text import examples
from gwaskpsi.null import Cohort
from gwaskpsi.results.folder import TraitResult
from gwaskpsi.results.storage import LOCK, stage_files, write_text
from gwaskpsi.results.tables import correct, gene_tables, rank_genes
from gwaskpsi.results.tsv import to_text, typed
from gwaskpsi.runs.plan import Plan, make_plan
from gwaskpsi.runs.provenance import Stamps, differences
from gwaskpsi.runs.workers import Workers
from gwaskpsi.study import Study, Trait

TABLE, RECORD = "cis.tsv", "cis.json"
TRAITS_A_TASK = 200


class CisResult(dict[str, TraitResult]):
    """What a scan with `cis` returns. It has no trait of its own, and one table.

    Attributes
    ----------
    cis : DataFrame
        A row for each trait, best first.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        super().__init__()
        self.cis = typed(table)


def scan_cis(
    study: Study, record: dict[str, Any], out: Path | None, overwrite: bool, workers: Workers
) -> CisResult:
    """Test each trait that is named after a gene against that gene's window.

    Parameters
    ----------
    study : Study
    record : dict
        What identifies the run.
    out : Path or None
        Where cis.tsv and that record are written.
    overwrite : bool
        Whether they may replace those of another run.
    workers : Workers

    Returns
    -------
    CisResult
        Its corrected p-values allow for the number of traits.
    """
    if out is not None and (out / TABLE).exists() and not overwrite:
        stored = (out / RECORD).exists() and json.loads((out / RECORD).read_bytes())
        if not stored or differences(stored, record):
            raise InputError(
                f"{out} holds another {TABLE}. Choose another --out, or add --overwrite to replace it."
            )
    find, stamps = GeneFinder(study.genes), Stamps(study.genotypes.files)
    gene_of = {name: rows[0] for name in study.traits if len(rows := find(name)) == 1}
    if others := [name for name in study.traits if name not in gene_of]:
        note = f"{len(others):,} traits ({examples(others)}) are not named after exactly one gene"
        if not gene_of:
            raise InputError(f"--cis: {note}, such as {examples(study.genes['gene'], 2)}.")
        workers.show.say(f"{note}, and are left out.")
    cohorts = defaultdict(list)
    for name in (name for name, row in gene_of.items() if study.requested[row]):
        cohorts[study.traits[name].samples.tobytes()].append((study.traits[name], gene_of[name]))
    if not cohorts:
        raise InputError("--cis: no trait is named after one of the genes that were asked for.")

    study, tables = replace(study, settings=replace(study.settings, screen=False)), []
    with workers.show.task("cis", 0, sum(map(len, cohorts.values())), "traits") as advance, stamps.blamed():
        for pairs in cohorts.values():
            plan = make_plan(study, pairs[0][0])
            shared = plan, pipeline.make_cohort(study, plan, pairs[0][0])
            starts = range(0, len(pairs), TRAITS_A_TASK)
            tasks = {
                first: (partial(_test, pairs[first : first + TRAITS_A_TASK]), shared) for first in starts
            }
            for _, table in workers.run(tasks):
                tables.append(table)
                advance(len(table))
    stamps.check()
    table = pd.concat(tables).sort_values(
        ["neg_log10_p", "trait"], ascending=[False, True], ignore_index=True
    )
    table = correct(table, table["p"].notna().sum() or 1, "bonferroni", study.settings.alpha)[0]
    table = table.drop(columns=["rank", "locus", "probability", "p_genome", "significant"])
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / LOCK), stage_files(out) as staging:
            write_text(staging / RECORD, [json.dumps(record, indent=1)])
            write_text(staging / TABLE, to_text(table))
            (out / TABLE).unlink(missing_ok=True)  # so that it never stands beside the new record
            for name in (RECORD, TABLE):
                (staging / name).replace(out / name)
    return CisResult(table)


def _test(pairs: list[tuple[Trait, int]], shared: tuple[Plan, Cohort]) -> pd.DataFrame:
    """The rows of some traits. Each trait's findings are filed as those of a window of its own."""
    (plan, cohort), parts, effects = shared, [], {}
    genes = plan.genes.iloc[[row for _, row in pairs]].reset_index(drop=True)
    for number, (trait, _) in enumerate(pairs):
        if (window := genes.at[number, "window"]) < 0:
            continue
        block = plan.block("", plan.windows.iloc[[window]].assign(requested=1, background=0))
        model = pipeline.make_null(cohort, trait).model(block.group)
        found = scan_block({trait.name: model}, block, [trait.name], plan.settings)[trait.name]
        effects[trait.name] = found.pop("snps").set_index("snp").reindex(found["windows"]["lead"]).iloc[0]
        parts.append({name: table.assign(window=number) for name, table in found.items()})
    genes = genes.assign(
        trait=[trait.name for trait, _ in pairs], window=np.where(genes["window"] < 0, -1, genes.index)
    )
    methods, found = choose_methods(plan.settings), {name: joined(name, parts) for name in FINDINGS}
    ranked = rank_genes(genes, plan.snps, found, methods.reported, methods.primary)
    unset = dict.fromkeys(["p_bonferroni", "q", "p_genome", "locus", "probability"], np.nan)
    table = gene_tables(ranked.assign(**unset), plan.snps, found, len(plan.samples))["genes"]
    lead = pd.DataFrame.from_dict(effects, orient="index", columns=["beta", "se"]).reindex(ranked["trait"])
    allele = plan.snps["effect_allele"].reindex(ranked["lead"]).to_numpy()
    table.insert(0, "trait", ranked["trait"])
    return table.assign(effect_allele=allele, beta=lead["beta"].to_numpy(), se=lead["se"].to_numpy())
