"""The self-contained HTML page of one trait."""

import base64
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
import pandas as pd

from gwaskpsi.reporting import facts
from gwaskpsi.reporting.figures import Picture
from gwaskpsi.reporting.findings import (
    follow_up_step,
    gene_sets_of,
    loci_of,
    next_steps,
    passing_snps,
    tabulate_trait_effects,
    what_could_be_found,
)
from gwaskpsi.reporting.paragraph import methods_paragraph
from gwaskpsi.reporting.verdict import judge
from gwaskpsi.results.folder import TraitResult
from gwaskpsi.results.storage import write_text

PAGE_NAME = "report.html"
MOST_LOCI = 200  # rows of the page's table of loci
MOST_CANDIDATES = 10  # rows of a locus' table of genes
MOST_SETS = 20


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gwaskpsi.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "p": facts.p_text,
        "probability": facts.probability_text,
        "figure": lambda value: "NA" if pd.isna(value) else facts.figure(value),
        "listed": facts.listed,
        "counted": facts.counted,
        "split": facts.split,
        "number": lambda value, form=",": "NA" if pd.isna(value) else format(value, form),
        "text": lambda value: "NA" if pd.isna(value) else value,
        "base64": lambda path: base64.b64encode(path.read_bytes()).decode(),
    }
    environment.tests["known"] = pd.notna
    return environment


def render(template: str, folder: Path, **values: Any) -> Path:
    """Write a page from a template.

    Parameters
    ----------
    template : str
        A file of templates/. In it, `link(path)` is a file's address relative to the page.
    folder : Path
        It gets report.html.
    **values
        The template's variables.

    Returns
    -------
    Path
        The page.
    """
    text = (
        _templates()
        .get_template(template)
        .render(link=lambda path: quote(path.relative_to(folder).as_posix()), **values)
    )
    write_text(folder / PAGE_NAME, [text])
    return folder / PAGE_NAME


def write_page(
    result: TraitResult, folder: Path, pictures: dict[str, Picture], tables: list[Path], *, overview: bool
) -> Path:
    """Write one trait's page.

    Parameters
    ----------
    result : TraitResult
    folder : Path
        The trait's folder.
    pictures : dict of str to Picture
        Its figures, by stem.
    tables : list of Path
        Its files for a paper.
    overview : bool
        Whether to link to an overview in the folder above.

    Returns
    -------
    Path
        The page.
    """
    run, tested, sets = result.run, facts.tested(result.genes), gene_sets_of(result)
    paragraph, references = methods_paragraph(result)
    missed = len(tested) > 0 and result.loci.empty
    snps_per_gene = tested["n_snps"].median()
    steps = (
        [follow_up_step(run, "THIS_FOLDER", tested["gene"].iat[0]), *next_steps(run, snps_per_gene)]
        if missed
        else []
    )
    return render(
        "trait.html",
        folder,
        run=run,
        overview=overview,
        h2=facts.format_h2(run),
        notes=[facts.strip_directories(note, run) for note in run["notes"]],
        in_samples=facts.in_samples(run),
        scope=facts.scope_warning(run),
        verdict=judge(run, result.genes, result.background),
        inflation=facts.inflation(run),
        threshold=run["threshold"],
        correction=facts.correction(run),
        loci=locus_records(result),
        best=[{"label": label, **tested.iloc[0]} for label in facts.gene_labels(tested[:1])],
        power=what_could_be_found(run, snps_per_gene) if missed else "",
        single_snps=passing_snps(result.snps, run) if missed else "",
        steps=list(filter(None, steps)),
        genes=_gene_data(result),
        methods=facts.methods(dict.fromkeys([*facts.methods_run(result), *result.genes["driver"].dropna()])),
        drivers=set(result.genes["driver"].dropna()),
        gene_sets=sets,
        most_sets=MOST_SETS,
        pictures=pictures,
        tables=tables,
        filled=[name for name, stored in run["tables"].items() if stored["rows"]],
        paragraph=paragraph,
        references=references,
    )


def locus_records(result: TraitResult) -> list[dict[Any, Any]]:
    """Prepare the best MOST_LOCI loci for the macros of templates/locus.html.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    list of dict
        The rows of `findings.name_loci`, each with its likeliest `candidates`, its `trait_effects`, and its
        lead gene's `driver`, `driver_snps`, `traits` and `p_differs`. `method` is the driver's row in the
        table of methods.
    """
    loci = loci_of(result).head(MOST_LOCI)
    records, effects = loci.to_dict("records"), tabulate_trait_effects(result.trait_effects, loci)
    genes = result.genes.set_index("gene").reindex(columns=["driver", "driver_snps", "traits", "p_differs"])
    for record in records:
        likely = near = facts.of_locus(result.candidates, record["locus"])
        if len(near):
            first = (np.arange(len(near)) < MOST_CANDIDATES) & (
                near["in_set"] | (near["probability"] >= 0.01)
            )
            likely = near[first | (near["gene"] == result.run.get("target", {}).get("gene"))]
        record["candidates"] = likely.assign(label=facts.gene_labels(likely).to_numpy()).to_dict("records")
        record["trait_effects"] = facts.of_locus(effects, record["locus"]).to_dict("records")
        record |= genes.reindex([record["lead_gene"]]).iloc[0].to_dict()
        record["method"] = next(iter(facts.methods(facts.split(record["driver"])).values()), None)
    return records


def _gene_data(result: TraitResult) -> dict[str, list[Any]]:
    """The columns that templates/table.js shows, without those that are empty. p-values go as −log10 p."""
    genes, adjusted = result.genes, facts.correction(result.run)[0]
    data = genes[
        ["rank", "gene", "chrom", "start", "end", "n_snps", "locus", "lead_snp", "description"]
    ].assign(
        name=genes["name"].where(genes["name"] != genes["gene"]),
        driver=genes["driver"].where(genes["status"] == "ok", genes["status"]),
        p=genes["neg_log10_p"].round(4),
        adjusted=-np.log10(genes["p_bonferroni" if adjusted == "q" else adjusted].clip(lower=1e-307)).round(
            4
        ),
        q=-np.log10(genes["q"]).round(3),
    )
    return {
        name: column.astype(object).where(column.notna(), None).tolist()
        for name, column in data.items()
        if column.count()
    }
