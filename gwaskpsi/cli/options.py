"""The options that several commands share, or that the library checks, as tables.

They reach the library as text, or None if they were not given: defaults and checks live there, once.
"""

import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from typing import Annotated, Any, NamedTuple

import typer

from gwaskpsi.settings import Settings, Sources, flag, spell


class Option(NamedTuple):
    """One option of a command."""

    name: str
    metavar: str  # empty for a switch
    help: str
    kind: Any = str


def _of_field(option: Field[Any]) -> Option:
    facts, default = option.metadata, option.default
    shown = (
        ""
        if default in (None, ()) or "Default" in facts["help"] or not facts["metavar"]
        else f" Default: {spell(default)}."
    )
    return Option(
        option.name, facts["metavar"], facts["help"] + shown, list[str] if facts["repeats"] else str
    )


STUDY = [
    *map(_of_field, fields(Sources)),
    Option("window", "SIZE", "Added to each side of a gene, such as 20kb, 5000 or auto. Default: 20kb."),
    *map(_of_field, fields(Settings)),
]

RUN = [
    Option("out", "DIR", "Folder for the results. The same command resumes an interrupted scan."),
    Option("jobs", "N", "Worker processes. Default: the cores allotted, as far as memory allows.", int),
    Option("shard", "I/N", "Run part I of N, from 1, into the same --out; then use merge."),
    Option("scheduler", "ADDRESS", "Run on this Dask cluster."),
    Option("overwrite", "", "Replace a different run of the trait in --out."),
    Option("no_report", "", "Write the tables only."),
]

DESIGN = [
    Option("samples", "N", "Default: 300.", int),
    Option("snps", "N", "Default: 2400.", int),
    Option("genes", "N", "Default: 150.", int),
    Option("chromosomes", "N", "Default: 3.", int),
    Option("spacing", "BASES", "Mean distance between SNPs. Default: 1000.", int),
    Option("populations", "N", "Default: 3.", int),
    Option("fst", "X", "How far the populations have drifted apart. Default: 0.05.", float),
    Option("inbred", "", "No heterozygous calls."),
    Option("missing", "X", "Fraction of missing calls. Default: 0.", float),
    Option("planted", "N", "Genes with an effect. Default: 3.", int),
    Option(
        "interacting",
        "N",
        "Of those, how many act through two SNPs with no effect of their own. Default: 0.",
        int,
    ),
    Option("effect", "X", "Share of the variance that each planted gene explains. Default: 0.12.", float),
    Option("heritability", "X", "Share that all other SNPs explain together. Default: 0.", float),
    Option("cases", "X", "Make the traits binary, with this fraction of cases.", float),
    Option("traits", "N", "Default: 1.", int),
    Option("seed", "N", "Default: 0.", int),
]

Command = Callable[..., None]


def takes(options: list[Option], as_flag: Callable[[str], str] = flag) -> Callable[[Command], Command]:
    """Show typer these options in place of a command's **keywords.

    Parameters
    ----------
    options : list of Option
    as_flag : callable
        Spells an option's name.

    Returns
    -------
    callable
        A decorator.
    """

    def decorate(command: Command) -> Command:
        parameters = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        for name, metavar, help, kind in options:
            info = typer.Option(as_flag(name), metavar=metavar or None, help=help, show_default=False)
            annotation = Annotated[(kind if metavar else bool) | None, info]  # type: ignore[valid-type]
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Pick the options that the user typed.

    Parameters
    ----------
    options : dict
        All of a command's keywords.

    Returns
    -------
    dict
        An option that may be repeated, and was not, is a single value.
    """
    values = {name: value for name, value in options.items() if value is not None and value != []}
    return {
        name: value[0] if isinstance(value, list) and not value[1:] else value
        for name, value in values.items()
    }
