"""The command `locus`."""

import os
import sys
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from gwaskpsi.errors import InputError, writing_to

SHOWN_GENES = 10


def locus(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A scan's --out.", show_default=False)],
    target: Annotated[
        str,
        typer.Argument(
            metavar="TARGET", help="A gene's id or symbol, a SNP, or CHR:START-END.", show_default=False
        ),
    ],
    trait: Annotated[str | None, typer.Option(metavar="NAME", help="Needed if the scan has several.")] = None,
    moved: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT=PATH", help="Where an input is now, such as bfile=data/panel. May be repeated."
        ),
    ] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write the tables only.")] = False,
) -> None:
    """Follow up any gene, SNP or region of a finished scan: candidates, effect, haplotypes and figures."""
    import pandas as pd

    from gwaskpsi import follow_up
    from gwaskpsi.cli.closing import loci_text, table_text
    from gwaskpsi.reporting.findings import about_target, loci_of
    from gwaskpsi.results.derived import publish_derived_files
    from gwaskpsi.results.folder import trait_folder

    if bad := [item for item in moved or [] if "=" not in item]:
        raise InputError(f"--moved cannot be {bad[0]!r}: give INPUT=PATH, such as bfile=data/panel.")
    inputs = {name.replace("-", "_"): path for name, path in (item.split("=", 1) for item in moved or [])}
    result = follow_up.locus(folder, target, trait=trait, **inputs)
    assert result.folder is not None
    title, gene = result.run["target"]["title"], result.run["target"]["gene"]
    # An environment has no directory yet: its files belong to the joint test.
    is_environment = result.run["settings"].get("joint")
    parent = (
        trait_folder(Path(os.path.normpath(result.folder / "..")), result.name)
        if is_environment
        else result.folder
    )
    out = trait_folder(parent, "locus_" + (gene or title).replace(":", "_"))

    ranked = result.candidates
    shown = ranked[((ranked.index < SHOWN_GENES) & ranked["in_set"]) | (ranked["gene"] == gene)]
    genes = {
        "gene": shown["gene"],
        "name": shown["name"].where(shown["name"] != shown["gene"]),
        "probability": shown["probability"].map("{:.3f}".format),
        "in the 90% set": shown["in_set"].map({True: "yes", False: "no"}),
        "kb from the lead SNP": (shown["distance"] / 1000).map("{:.1f}".format),
    }
    parts = [
        textwrap.fill(f"{result.name}: {about_target(result)}", 110),
        loci_text(loci_of(result)),
        table_text(pd.DataFrame(genes)),
        result.haplotypes[["gene", "haplotype", "alleles", "n", "mean", "se"]].to_string(
            index=False, float_format="%.4g", na_rep=""
        ),
    ]
    print("\n\n".join(parts))

    with writing_to(parent), publish_derived_files(result.folder, result.run, out) as staging:
        follow_up.write_locus(result, staging)
        if not no_report:
            from gwaskpsi.reporting.followup import write_follow_up

            page = write_follow_up(result, staging)
    print(f"\nTables: {out}", file=sys.stderr)
    if not no_report:
        print(f"Report: {out / page.name}", file=sys.stderr)
