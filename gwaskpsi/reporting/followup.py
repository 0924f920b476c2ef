"""The page of `gwaskpsi locus`: one locus, significant or not, with its figures."""

from pathlib import Path

from gwaskpsi.reporting.figures import locus_figures, write_figures
from gwaskpsi.reporting.findings import about_target
from gwaskpsi.reporting.page import locus_records, render
from gwaskpsi.results.folder import TraitResult


def write_follow_up(result: TraitResult, folder: Path) -> Path:
    """Write the page and the figures of one locus.

    Parameters
    ----------
    result : TraitResult
        From `gwaskpsi.locus`. The regional plot is about its target if that is a gene, else the candidate.
    folder : Path
        It gets report.html, and the figures locus, locus_effect and locus_ld as PDF and PNG.

    Returns
    -------
    Path
        The page.
    """
    (locus,) = locus_records(result)
    title, gene = result.run["target"]["title"], result.run["target"]["gene"] or locus["candidate"]
    folder.mkdir(parents=True, exist_ok=True)
    return render(
        "followup.html",
        folder,
        title=title,
        run=result.run,
        locus=locus,
        about=about_target(result),
        threshold=result.run["threshold"],
        pictures=write_figures(locus_figures(result, locus["locus"], gene, "locus"), folder),
        tables=sorted(folder.glob("*.tsv")),
    )
