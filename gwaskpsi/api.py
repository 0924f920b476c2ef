"""The scan of a study, as Python and the command line call it."""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from gwaskpsi.association.methods import choose_methods
from gwaskpsi.cis import CisResult, scan_cis
from gwaskpsi.errors import InputError, RunError, writing_to
from gwaskpsi.results.folder import TraitResult, read_traits, trait_folder, trait_folders
from gwaskpsi.results.summary import write_summary
from gwaskpsi.runs.driver import Spaces, scan_traits
from gwaskpsi.runs.estimate import jobs_that_fit, screen_advice
from gwaskpsi.runs.plan import Shard
from gwaskpsi.runs.progress import display
from gwaskpsi.runs.provenance import Stamps, new_record, record_of_all
from gwaskpsi.runs.workers import start_workers
from gwaskpsi.runs.workspace import InMemory, Workspace, read_current_record
from gwaskpsi.settings import split_options
from gwaskpsi.study import load_study


def scan(
    *,
    bfile: Any = None,
    vcf: Any = None,
    pgen: Any = None,
    genotypes: Any = None,
    map: Any = None,
    chr_map: Any = None,
    effects: Any = None,
    sumstats: Any = None,
    genes: Any = None,
    sets: Any = None,
    gene_list: Any = None,
    pheno: Any = None,
    trait: Any = None,
    covar: Any = None,
    kinship: Any = None,
    keep: Any = None,
    remove: Any = None,
    window: str | int | None = None,
    missing: Any = None,
    row_order: bool | None = None,
    average_replicates: bool | None = None,
    categorical: Any = None,
    covar_name: Any = None,
    environment: Any = None,
    ploidy: int | None = None,
    coding: str | None = None,
    chromosomes: Any = None,
    region: Any = None,
    condition: Any = None,
    upstream: str | int | None = None,
    downstream: str | int | None = None,
    window_auto: bool | None = None,
    maf: float | None = None,
    maf_exclusive: bool | None = None,
    max_missing: float | None = None,
    size_threshold: int | None = None,
    size_from_list: bool | None = None,
    structure: str | None = None,
    n_pcs: int | str | None = None,
    transform: str | None = None,
    null_model: str | None = None,
    trait_type: str | None = None,
    sigma: float | None = None,
    kernel: str | None = None,
    clusters: Any = None,
    n_select: Any = None,
    score: str | None = None,
    strategy: str | None = None,
    condition_on: str | None = None,
    penalty: float | None = None,
    two_sided: bool | None = None,
    methods: Any = None,
    burden: bool | None = None,
    published_only: bool | None = None,
    preset: str | None = None,
    screen: bool | None = None,
    cis: bool | None = None,
    joint: bool | None = None,
    correction: str | None = None,
    alpha: float | None = None,
    precision: float | None = None,
    seed: int | None = None,
    out: str | Path | None = None,
    jobs: int = 1,
    shard: str | tuple[int, int] | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **aliases: Any,
) -> Mapping[str, TraitResult]:
    """Test every gene for each trait.

    The keywords are the options of `gwaskpsi scan`, with underscores for hyphens, and None means the
    default. docs/options.md and ``gwaskpsi scan --help`` describe all of them, and these are the main ones.

    Parameters
    ----------
    bfile, vcf, pgen, genotypes
        The genotypes, by one of these. `bfile` may be a pysnptools reader, and `genotypes` a DataFrame.
    genes, pheno, covar, kinship : path or DataFrame
        The annotation, the traits, the covariates, and a kinship in place of that of the SNPs.
    trait : str or list of str
        Columns of `pheno`, or "all".
    gene_list, chromosomes, region
        Scan only these genes.
    window : str or int
        Added to each side of a gene, such as "20kb" or "auto".
    methods : str or list of str
        The tests to run, such as "skat,acat". By default all.
    screen : bool
        Run the costly tests only on the genes that a fast first pass finds promising.
    out : str or Path, optional
        The tables are written there, and an interrupted scan resumes. Without it nothing is left on disk.
    jobs : int
        Worker processes.
    shard : str or tuple, optional
        Run one part, such as "3/10". It returns no tables: `merge` writes them, and `read_run` reads them.
    scheduler : str, optional
        The address of a Dask cluster to run on.
    overwrite : bool
        Replace a different run of a trait in `out`.
    progress : bool
        Show progress on standard error.
    **aliases
        `chr` stands for `chromosomes`.

    Returns
    -------
    mapping of TraitResult
        By trait. A trait that cannot be scanned is left out with a warning, unless all are. With `cis` it
        is empty, and its attribute `cis` is the table.
    """
    options = {name: value for name, value in locals().items() if name != "aliases" and value is not None}
    spaces, skipped = run_scan(**options | aliases)
    for name, reason in skipped.items():
        warnings.warn(f"Trait {name} was skipped: {reason}", stacklevel=2)
    if isinstance(spaces, CisResult):
        return spaces
    if out is None:
        return {name: space.result for name, space in spaces.items() if space.result}
    return read_traits({name: space.folder for name, space in spaces.items() if space.folder and not shard})


def run_scan(
    *,
    out: str | Path | None = None,
    jobs: int = 1,
    shard: Any = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
    fit_memory: bool = False,
    **options: Any,
) -> tuple[Spaces | CisResult, dict[str, str]]:
    """Scan without reading the tables back.

    Parameters
    ----------
    out, jobs, shard, scheduler, overwrite, progress, **options
        As for `scan`.
    fit_memory : bool
        Whether to use fewer than `jobs` workers if they would not fit in memory.

    Returns
    -------
    spaces : dict
        For each trait that was scanned, its `folder` or, without `out`, its `result`. With `cis`, the table.
    skipped : dict
        Why each other trait could not be scanned.
    """
    if out is None and (shard is not None or scheduler is not None):
        raise InputError("Shards and Dask workers meet in a shared folder: give `out` too.")
    sources, settings = split_options(options)
    if settings.cis and (shard is not None or settings.joint or sources.sumstats is not None):
        raise InputError(
            "--cis tests one gene a trait, and goes with none of --shard, --joint and --sumstats."
        )
    choose_methods(settings)  # refuses unknown methods before any file is read
    part, show = None if shard is None else Shard.parse(shard), display(progress)
    with start_workers(jobs, scheduler, show) as workers:
        study = load_study(sources, settings, progress)
        if study.traits and any(study.genotypes.counts.get(kind) for kind in ("lof", "missense")):
            study.settings = replace(study.settings, burden=True)
        if fit_memory and scheduler is None:
            workers.jobs = jobs_that_fit(study, jobs)
        stamps = Stamps(study.genotypes.files)
        for note in study.notes:
            show.say(note)
        records = {name: new_record(sources, study, trait) for name, trait in study.traits.items()}
        with nullcontext() if out is None else writing_to(out):
            if settings.cis:
                return scan_cis(
                    study, record_of_all(records), None if out is None else Path(out), overwrite, workers
                ), study.failed
            if advice := screen_advice(study, len(records), workers.jobs * (part or Shard()).total):
                show.say(advice)
            spaces: Spaces = {name: InMemory(record) for name, record in records.items()}
            if out is not None:
                folders = {name: Workspace(trait_folder(Path(out), name), records[name]) for name in records}
                # Refuse before any change; then claim every trait, so that `merge` knows what to wait for.
                for space in folders.values() if not overwrite else ():
                    space.refuse_other_run()
                for space in reversed(folders.values()):  # the joint test first, as the others look it up
                    space.claim(overwrite, show.say)
                spaces |= folders
            scan_traits(study, spaces, part, workers, stamps)
            failed = {name: space.error for name, space in spaces.items() if space.error}
            skipped = study.failed | failed
            for name in skipped:
                if out is not None and (trait_folder(Path(out), name) / "genes.tsv").exists():
                    skipped[name] += f" The tables of its former run are still in {out}."
            if len(failed) == len(spaces):
                raise InputError("Trait {}: {}".format(*skipped.popitem()))
            if out is not None and part is None:
                write_summary(Path(out))
    return {name: space for name, space in spaces.items() if name not in failed}, skipped


def merge(out: str | Path, *, progress: bool = False) -> list[Path]:
    """Write the final tables of every trait whose shards have all ended.

    Parameters
    ----------
    out : str or Path
        The folder that the shards shared. No other file is needed.
    progress : bool
        Name the traits that were skipped, on standard error.

    Returns
    -------
    list of Path
        The folders of all finished traits.

    Raises
    ------
    RunError
        If shards are missing, naming them, once the other traits are finished.
    """
    finished, problems = [], []
    with writing_to(out):
        folders = trait_folders(out)
        for folder in folders:
            try:
                record = read_current_record(folder)
                if "error" in record:
                    display(progress).say(f"Trait {record['trait']} was skipped: {record['error']}")
                    continue
                Workspace(folder, record).merge()
                finished.append(folder)
            except (InputError, RunError) as error:
                problems.append(str(error))
        if Path(out) not in folders:
            write_summary(Path(out))
    if problems or not finished:
        raise RunError("\n".join(problems) or f"No trait in {out} could be scanned.")
    return finished
