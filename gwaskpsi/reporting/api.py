"""The report of a finished scan, from its folder alone."""

from collections.abc import Iterable
from pathlib import Path

from joblib import Parallel, delayed

from gwaskpsi.errors import InputError
from gwaskpsi.io.text import examples
from gwaskpsi.reporting.figures import draw_figures, write_figures
from gwaskpsi.reporting.overview import write_overview
from gwaskpsi.reporting.page import PAGE_NAME, write_page
from gwaskpsi.reporting.tables import write_tables
from gwaskpsi.results.derived import publish_derived_files
from gwaskpsi.results.folder import finished_traits, read_record, read_trait

MANY_TRAITS = 30  # with more, only the traits with a finding get a page unasked


def write_report(folder: str | Path, *, traits: Iterable[str] | None = None, jobs: int = 1) -> Path:
    """Write report.html, figures/ and tables/ beside each trait's tables.

    Parameters
    ----------
    folder : str or Path
        A scan's `out`, or one trait's folder in it.
    traits : str or iterable of str, optional
        The traits to make pages for; as text, separated by commas, or "all". By default, those of
        `traits_with_pages`.
    jobs : int
        How many traits are done at once.

    Returns
    -------
    Path
        The page to open. With several traits in `folder`, that is their overview.
    """
    finished = finished_traits(folder)
    if traits is None:
        traits = traits_with_pages(finished.values())
    if isinstance(traits, str):
        traits = [traits] if traits in finished else finished if traits == "all" else traits.split(",")
    wanted = list(traits)
    if unknown := [name for name in wanted if name not in finished]:
        raise InputError(f"{folder} has no finished trait {unknown[0]}. It has {examples(finished, 20)}.")
    several = len(finished) > 1
    workers = Parallel(n_jobs=max(min(jobs, len(wanted)), 1))
    workers(delayed(_report_trait)(finished[name].absolute(), several) for name in wanted)
    if wanted and not several:
        return finished[wanted[0]] / PAGE_NAME
    return write_overview(Path(folder), finished)


def traits_with_pages(folders: Iterable[Path]) -> list[str]:
    """Choose the traits that get a page unasked.

    Parameters
    ----------
    folders : iterable of Path
        The folders of finished traits.

    Returns
    -------
    list of str
        All their names, or among more than MANY_TRAITS, those of the traits with a locus.
    """
    runs = list(map(read_record, folders))
    return [run["trait"] for run in runs if len(runs) <= MANY_TRAITS or run["n_loci"]]


def _report_trait(folder: Path, several: bool) -> None:
    result = read_trait(folder)
    with publish_derived_files(folder, result.run) as staging:
        pictures = write_figures(draw_figures(result), staging / "figures")
        tables = write_tables(result, staging / "tables")
        write_page(
            result, staging, pictures, tables, overview=several or (folder.parent / PAGE_NAME).exists()
        )
