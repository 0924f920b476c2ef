"""One page for all traits of a folder. It reads only part of each trait's tables."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from gwaskpsi.reporting import facts
from gwaskpsi.reporting.figures import write_figures
from gwaskpsi.reporting.findings import read_loci
from gwaskpsi.reporting.genome import MOST_TRAITS, loci_by_trait
from gwaskpsi.reporting.page import PAGE_NAME, render
from gwaskpsi.reporting.verdict import judge_folder
from gwaskpsi.results.derived import publish_derived_files
from gwaskpsi.results.folder import SUMMARY, read_record
from gwaskpsi.results.tsv import read_table


def write_overview(out: Path, traits: dict[str, Path]) -> Path:
    """Write the overview of several traits.

    Parameters
    ----------
    out : Path
        The scan's folder, which gets report.html and, if there are loci, overview.pdf and overview.png.
    traits : dict of str to Path
        Each finished trait's folder.

    Returns
    -------
    Path
        The page.
    """
    summary = read_table(out / SUMMARY) if (out / SUMMARY).exists() else None
    study = {} if summary is None else summary.groupby("trait")["p_study"].min().to_dict()
    rows: list[dict[str, Any]] = []
    all_loci, extents = [], []
    for name, folder in traits.items():
        run = read_record(folder)
        verdict, genes = judge_folder(folder, run)
        loci, best = read_loci(folder, run)
        rows.append(
            {
                "run": run,
                "verdict": verdict,
                "samples": facts.sample_size(run),
                "page": quote((folder / PAGE_NAME).relative_to(out).as_posix())
                if (folder / PAGE_NAME).exists()
                else None,
                "h2": facts.format_h2(run),
                "locus": next(iter(loci.to_dict("records")), None),
                "gene": next(iter(facts.gene_labels(best)), None),
                "neg_log10_p": next(iter(best["neg_log10_p"]), -1.0),
                "study": None if run.get("joint") else study.get(name),
            }
        )
        if len(loci):
            all_loci.append(loci.assign(trait=name))
            extents.append(genes.dropna(subset="p").groupby("chrom")["start"].agg(["min", "max"]).stack())
    figures = []
    if all_loci:
        genome = pd.concat(extents).rename("pos").reset_index()
        caption = (
            f"Each locus at its lead SNP, for up to {MOST_TRAITS} traits with the strongest ones. "
            "Loci above one another may be one gene that affects several traits."
        )
        figures.append(("overview", loci_by_trait(pd.concat(all_loci), genome), caption))
    with publish_derived_files(out) as staging:
        render(
            "overview.html",
            staging,
            rows=sorted(rows, key=lambda row: -row["neg_log10_p"]),
            traits=[row for row in rows if not row["run"].get("joint")],
            scopes=list(filter(None, dict.fromkeys(facts.scope_warning(row["run"]) for row in rows))),
            summary=summary is not None,
            picture=write_figures(figures, staging).get("overview"),
        )
    return out / PAGE_NAME
