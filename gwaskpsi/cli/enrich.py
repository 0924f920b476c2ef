"""The command `enrich`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gwaskpsi.errors import writing_to

TOP_SETS = 5
DETAILED_TRAITS = 3  # with more, each trait gets one line


def enrich(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A scan's --out.", show_default=False)],
    gene_sets: Annotated[
        str,
        typer.Option(metavar="FILE", help="GMT, GAF, a table of genes and their sets, or a list of genes."),
    ],
    trait: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="May be repeated. Default: every trait.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Of the rotations of the genome.")] = 0,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write gene_sets.tsv only.")] = False,
) -> None:
    """Test whether sets of genes are more associated than the other genes of a finished scan."""
    from gwaskpsi.enrichment.api import FILE, enrich_traits
    from gwaskpsi.io.ledger import Ledger
    from gwaskpsi.results.folder import finished_traits, read_record

    ledger, folders = Ledger(), finished_traits(folder)
    tables = enrich_traits(folder, gene_sets, trait or None, seed, ledger)
    lines, enriched = list(ledger.notes), []
    for name, table in tables.items():
        alpha = read_record(folders[name])["settings"]["alpha"]
        if significant := (table["p_adjusted"] < alpha).sum():
            enriched.append(name)
        lines.append(
            f"{name}: {table['p'].count():,} of {len(table):,} sets tested; "
            f"{significant:,} significant at {alpha:g} (family-wise). "
            f"Table: {folders[name] / FILE}"
        )
        if len(tables) <= DETAILED_TRAITS:
            best = table.dropna(subset="p").head(TOP_SETS)[["set", "name", "n_genes", "p", "p_adjusted"]]
            lines += ["", best.to_string(index=False, float_format="{:.1e}".format, max_colwidth=50), ""]
    print("\n".join(lines), file=sys.stderr)
    if not no_report:
        from gwaskpsi.reporting.api import traits_with_pages, write_report

        pages = trait or dict.fromkeys(traits_with_pages(folders.values()) + enriched)
        with writing_to(folder):
            print(f"Report: {write_report(folder, traits=pages)}", file=sys.stderr)
