"""The commands. Only here is a scan followed by its report."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gwaskpsi.cli.enrich import enrich
from gwaskpsi.cli.locus import locus
from gwaskpsi.cli.options import DESIGN, RUN, STUDY, given, takes
from gwaskpsi.cli.signals import stoppable
from gwaskpsi.errors import InputError, writing_to

RESUME = "Finished work is kept: run the same command again to resume."

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A scan's --out.", show_default=False)]
NoReport = Annotated[bool, typer.Option("--no-report", help="Write the tables only.")]


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gwaskpsi {version('gwaskpsi')}")
        raise typer.Exit


@app.callback()
def gwaskpsi(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Gene-level association tests with kernel selection and valid post-selection inference."""


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for it all.")] = Path("gwaskpsi-demo"),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a different run there.")] = False,
    no_report: NoReport = False,
) -> None:
    """Simulate a small panel with planted genes, scan it, and show what was found."""
    with stoppable(RESUME):
        from gwaskpsi.api import run_scan
        from gwaskpsi.cli.closing import describe_planted
        from gwaskpsi.simulation import DEMO, simulate

        with writing_to(out):
            panel = simulate(out / "input" / "demo", DEMO)
        _say(f"Simulated a panel in {out / 'input'}. The first scan ever also compiles the samplers.")
        inputs: dict[str, Any] = panel.inputs
        spaces, _ = run_scan(**inputs, out=out, overwrite=overwrite, progress=True)
        folders = [space.folder for space in spaces.values() if space.folder]
        _conclude(out, folders, report=not no_report, jobs=1)
        print(describe_planted(folders[0], panel.planted))


@app.command()
@takes(STUDY + RUN)
def scan(**keywords: Any) -> None:
    """Test every gene for association with each trait."""
    options = given(keywords)
    if "out" not in options:
        raise InputError("Give --out, the folder for the results.")
    with stoppable(RESUME):
        from gwaskpsi.api import run_scan
        from gwaskpsi.cis import TABLE, CisResult
        from gwaskpsi.runs.workers import allotted_cores

        out, report = Path(options["out"]), not options.pop("no_report", False)
        options = {"jobs": allotted_cores(), "fit_memory": "jobs" not in options} | options
        spaces, skipped = run_scan(**options, progress=True)
        for name, reason in skipped.items():
            _say(f"Trait {name} was skipped: {reason}")
        if isinstance(spaces, CisResult):
            table, alpha = spaces.cis, float(options.get("alpha", 0.05))
            _say(f"{table['p'].count():,} traits tested; {(table['q'] < alpha).sum():,} have q < {alpha:g}.")
            _say(f"Table: {out / TABLE}")
        elif "shard" in options:
            _say(
                f"Shard {options['shard']} is done. Once all are, run: gwaskpsi merge {shlex.quote(str(out))}"
            )
        else:
            folders = [space.folder for space in spaces.values() if space.folder]
            _conclude(out, folders, report=report, jobs=options["jobs"])


@app.command()
@takes(STUDY + RUN)
def check(**keywords: Any) -> None:
    """Show what scan would read, match and drop, and the work ahead.

    It takes the options of scan, and writes nothing.
    """
    from gwaskpsi.check import check_study
    from gwaskpsi.settings import split_options
    from gwaskpsi.study import load_study

    print(check_study(load_study(*split_options(given({name: keywords[name] for name, *_ in STUDY})))))


@app.command()
def merge(folder: Folder, no_report: NoReport = False) -> None:
    """Join finished shards into the final tables."""
    with stoppable(RESUME):
        from gwaskpsi.api import merge
        from gwaskpsi.runs.workers import allotted_cores

        _conclude(folder, merge(folder, progress=True), report=not no_report, jobs=allotted_cores())


@app.command()
def report(
    folder: Folder,
    trait: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES", help="Traits to make pages for. Default: all; of over 30, those with a locus."
        ),
    ] = None,
) -> None:
    """Make figures, publication tables and report.html from a finished scan."""
    from gwaskpsi.runs.workers import allotted_cores

    _report(folder, trait, allotted_cores())


app.command()(locus)
app.command()(enrich)


@app.command()
def concordance(
    folder: Folder,
    other: Annotated[Path, typer.Argument(metavar="FILE", help="Gene results, such as MAGMA's .genes.out.")],
    trait: Annotated[str | None, typer.Option(metavar="NAME", help="Default: every trait.")] = None,
    gene_column: Annotated[str | None, typer.Option(metavar="NAME", help="FILE's column of genes.")] = None,
    p_column: Annotated[str | None, typer.Option(metavar="NAME", help="FILE's column of p-values.")] = None,
) -> None:
    """Kendall's tau between our methods and another tool's gene results."""
    from gwaskpsi.reporting.compare import compare
    from gwaskpsi.results.tsv import to_text

    sys.stdout.writelines(
        to_text(compare(folder, other, trait=trait, gene_column=gene_column, p_column=p_column))
    )


@app.command()
@takes(DESIGN, as_flag="--{}".format)
def simulate(
    out: Annotated[Path, typer.Option(metavar="PREFIX", help="Start of the files' names.")], **keywords: Any
) -> None:
    """Write a panel with LD, structure and planted genes, at any size."""
    from gwaskpsi.simulation import Design, simulate

    with writing_to(out.parent):
        panel = simulate(out, Design(**given(keywords)))
    inputs = " ".join(f"--{name} {shlex.quote(str(path))}" for name, path in panel.inputs.items())
    _say(f"The planted genes are in {out}.planted.tsv. To scan the panel:")
    _say(f"  gwaskpsi scan {inputs} --trait all --out results")


def _conclude(out: Path, folders: list[Path], *, report: bool, jobs: int) -> None:
    from gwaskpsi.cli.closing import describe_all
    from gwaskpsi.results.folder import SUMMARY

    _say(describe_all(folders))
    _say(f"Tables: {folders[0] if len(folders) == 1 else out}")
    if (out / SUMMARY).exists():
        _say(f"Top genes of all traits: {out / SUMMARY}")
    if report:
        from gwaskpsi.reporting.api import traits_with_pages

        _report(out, traits_with_pages(folders), jobs)


def _report(out: Path, traits: list[str] | str | None, jobs: int) -> None:
    from gwaskpsi.reporting.api import write_report

    with writing_to(out):
        _say(f"Report: {write_report(out, traits=traits, jobs=jobs)}")
