"""What a finished scan tells the user, from its folder. It says what the report says."""

import textwrap
from pathlib import Path
from typing import Any

import pandas as pd

from gwaskpsi.reporting import facts
from gwaskpsi.reporting.findings import (
    follow_up_step,
    name_loci,
    passing_snps,
    read_loci,
    tabulate_trait_effects,
    what_could_be_found,
)
from gwaskpsi.reporting.verdict import judge_folder
from gwaskpsi.results.folder import read_record, read_trait
from gwaskpsi.results.tsv import read_table

DETAILED_TRAITS = 3  # with more, each trait gets one line
MOST_LINES = 30  # of traits
TOP_LOCI = 10
_ASCII = str.maketrans({"λ": "lambda", "²": "2", "–": "-"})


def describe_all(folders: list[Path]) -> str:
    """Describe a few traits in full, or many in a line each.

    Parameters
    ----------
    folders : list of Path
        The folders of finished traits.

    Returns
    -------
    str
    """
    if len(folders) <= DETAILED_TRAITS:
        return "\n".join(map(describe, folders))
    runs = {folder: read_record(folder) for folder in folders}
    joint = [folder for folder, run in runs.items() if run.get("joint")]  # not a trait, so not counted
    folders = [folder for folder in folders if folder not in joint]
    hits = [folder for folder in folders if runs[folder]["n_loci"]]
    shown = folders if len(folders) <= MOST_LINES else hits[:MOST_LINES]
    lines = [f"{len(hits):,} of {len(folders):,} traits have a significant gene."]
    lines += filter(None, dict.fromkeys(map(facts.scope_warning, runs.values())))
    if shown:
        lines += ["", table_text(pd.DataFrame([_trait_row(folder, runs[folder]) for folder in shown]))]
    if len(hits) > len(shown):
        lines.append(f"and {len(hits) - len(shown):,} more traits with a significant gene.")
    return "\n".join([*lines, "", *map(describe, joint)])


def describe(folder: Path) -> str:
    """Describe one trait: its counts, its calibration, its null model, and its loci or its best genes.

    Parameters
    ----------
    folder : Path
        The folder of a finished trait.

    Returns
    -------
    str
    """
    run = read_record(folder)
    verdict, genes = judge_folder(folder, run)
    loci, best = read_loci(folder, run)
    fit = [f"λ_GC {found[1]:.2f} ({found[0]})" for found in [facts.inflation(run)] if found]
    fit += [f"h² {h2}"] if (h2 := facts.format_h2(run)) else []
    remarks = [
        facts.scope_warning(run),
        f"{verdict.headline}. {verdict.evidence} {verdict.advice}",
        "; ".join(fit),
        *run["null"].get("adjustments", []),
        *(
            f"No p-value for {count:,}: {status}"
            for status, count in run["statuses"].items()
            if status != "ok"
        ),
    ]
    missed = len(best) and loci.empty
    if missed:
        remarks.append(passing_snps(read_table(folder / "snps.tsv", columns=["snp", "neg_log10_p"]), run))
        remarks.append(what_could_be_found(run, genes["n_snps"][genes["p"].notna()].median()))
    lines = [
        f"{run['trait']}: {run['n_corrected']:,} of {run['n_genes']:,} genes tested; "
        f"{run['n_significant']:,} significant at {run['settings']['alpha']:g} ({facts.correction(run)[1]}: "
        f"p < {run['threshold']:.2g}), in {facts.counted(run['n_loci'], 'locus', 'loci')}.",
        *(_wrap(remark) for remark in remarks if remark),
    ]
    if len(best):
        lines += ["", loci_text(loci.head(TOP_LOCI)) if len(loci) else table_text(_gene_rows(best, run)), ""]
    if len(loci) and "trait_effects" in run["tables"]:
        effects = tabulate_trait_effects(read_table(folder / "trait_effects.tsv"), loci.head(TOP_LOCI))
        rows = effects[["locus", "trait"]].assign(
            **{
                "effect (95% interval)": effects["effect_text"],
                "per copy of": effects["lead_snp"] + " " + effects["effect_allele"],
                "p": effects["p"].map("{:.2g}".format, na_action="ignore"),
            }
        )
        lines += [table_text(rows), ""]
    if missed and (step := follow_up_step(run, str(folder), best["gene"].iat[0])):
        lines += [step, ""]
    return "\n".join(lines)


def describe_planted(folder: Path, planted: pd.DataFrame) -> str:
    """Say how the scan of a simulated panel did on the genes that were planted in it.

    Parameters
    ----------
    folder : Path
        The folder of the finished trait.
    planted : DataFrame
        The truth, as `simulation.Panel.planted`.

    Returns
    -------
    str
    """
    result = read_trait(folder)
    genes = planted[["gene"]].merge(result.genes)
    candidates = name_loci(result.loci, result.genes).set_index("locus")["candidate"]
    lead_p = genes["lead_snp"].map(result.snps.set_index("snp")["neg_log10_p"])
    snp_threshold = facts.snp_threshold(result.snps, result.run)
    missed = genes["locus"].notna() & (10**-lead_p > snp_threshold)
    rows = pd.DataFrame(
        {
            "gene": genes["gene"],
            "p": genes["neg_log10_p"].map(facts.p_text),
            "driver": genes["driver"],
            "locus": genes["locus"],
            "candidate": genes["locus"].map(candidates),
            "best SNP's p": lead_p.map(facts.p_text),
        }
    )
    text = f"Found {genes['locus'].count()} of the {len(genes)} planted genes:\n\n{table_text(rows)}\n"
    if missed.any():
        text += (
            f"\nA scan of single SNPs misses {facts.listed(genes['gene'][missed])}: no SNP there passes "
            f"its threshold, p < {snp_threshold:.1e}.\n"
        )
    return text


def _trait_row(folder: Path, run: dict[str, Any]) -> dict[str, Any]:
    loci, best = read_loci(folder, run)
    return {
        "trait": run["trait"],
        "loci": run["n_loci"],
        "best gene": next(iter(facts.gene_labels(best)), None),
        "p": next(map(facts.p_text, best["neg_log10_p"]), None),
        "first candidate": next(iter(loci["label"]), None),
        "its p": next(map(facts.p_text, loci["candidate_neg_log10_p"]), None),
        "calibration": judge_folder(folder, run)[0].headline,
    }


def loci_text(loci: pd.DataFrame) -> str:
    """Tabulate loci with their candidates and effects.

    Parameters
    ----------
    loci : DataFrame
        As `findings.name_loci` gives them.

    Returns
    -------
    str
    """
    alleles = "copy of " + loci["lead_snp"].astype(str) + " " + loci["effect_allele"].astype(str)
    terms = "per " + alleles.where(loci["effect_per"].isna(), loci["effect_per"].astype(str))
    rows = {
        "locus": loci["locus"],
        "candidate": loci["candidate"],
        "name": loci["label"].where(loci["label"] != loci["candidate"]),
        "its p": loci["candidate_neg_log10_p"].map(facts.p_text, na_action="ignore"),
        "probability": loci["candidate_probability"].map(facts.probability_text, na_action="ignore"),
        "90% set": loci["n_candidates"].map(lambda n: facts.counted(int(n), "gene"), na_action="ignore"),
        "region": loci["region"],
        "lead gene (p)": loci["lead_label"].astype(str)
        + loci["neg_log10_p"].map(lambda p: f" ({facts.p_text(p)})").astype(str),
        "effect (95% interval)": loci["effect_text"].where(loci["effect"].notna()),
        "effect term": terms.where(loci["effect"].notna()),
    }
    return table_text(pd.DataFrame(rows))


def _gene_rows(genes: pd.DataFrame, run: dict[str, Any]) -> pd.DataFrame:
    adjusted = facts.correction(run)[0]
    return genes[["rank", "gene", "name", "chrom", "start", "p", adjusted, "driver"]].assign(
        name=genes["name"].where(genes["name"] != genes["gene"]),
        p=genes["neg_log10_p"].map(facts.p_text),
        **{adjusted: genes[adjusted].map("{:.2g}".format)},
    )


def _wrap(remark: str) -> str:
    return textwrap.fill(
        remark.translate(_ASCII), 110, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
    )


def table_text(rows: pd.DataFrame) -> str:
    """Lay out a table for the terminal, without its empty columns.

    Parameters
    ----------
    rows : DataFrame

    Returns
    -------
    str
    """
    rows = rows.dropna(axis=1, how="all").astype(object)
    return rows.where(rows.notna(), "-").to_string(index=False).replace("–", "-")
