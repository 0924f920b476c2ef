"""Open the inputs of a finished scan again. Its folder holds no genotypes."""

from pathlib import Path
from typing import Any

import pandas as pd

from gwaskpsi import pipeline
from gwaskpsi.conclusion import trait_data, with_snps
from gwaskpsi.errors import InputError
from gwaskpsi.loci import TraitData
from gwaskpsi.results.folder import finished_traits, read_record
from gwaskpsi.results.tsv import read_table
from gwaskpsi.runs.plan import make_plan
from gwaskpsi.runs.provenance import changed_inputs, new_record
from gwaskpsi.settings import Settings, Sources, flag
from gwaskpsi.study import load_study


def reopen(folder: Path, name: str, **inputs: Any) -> tuple[TraitData, pd.DataFrame, float]:
    """Get back what the loci of a finished trait were found from, without testing any gene.

    Parameters
    ----------
    folder : Path
        The trait's, or that of the joint test which has it as an environment.
    name : str
        The trait or environment.
    **inputs
        Inputs of the scan, such as `bfile` or `pheno`, that have moved since or were given in memory.

    Returns
    -------
    data : TraitData
    genes : DataFrame
        As `describe_loci` takes them. An environment was not scanned alone, and has no rows.
    threshold : float
    """
    record = read_record(folder)
    is_environment = name != record["trait"]
    if "sumstats" in record or ("joint" in record and not is_environment):
        raise InputError(
            f"The scan in {folder} has no trait values of its own to follow up. Its loci are in loci.tsv and "
            "candidates.tsv. After --joint, name one of its traits or environments with --trait."
        )
    given = record.get("input_paths", record["inputs"]) | inputs
    for option in given.keys() - inputs.keys():
        if any(str(item).startswith("<") for item in pd.Series(given[option])):
            raise InputError(
                f"The scan in {folder} was given {flag(option)} in memory. Give it again, as `{option}`."
            )
    sources = Sources(**given, trait=_find_source_traits(folder, record) if is_environment else [name])
    study = load_study(sources, Settings.from_json(record["settings"]))
    trait = study.traits[record["trait"]]
    if changes := changed_inputs(record, new_record(sources, study, trait)):
        raise InputError(f"These have changed since the scan in {folder}: {'; '.join(changes)}. Scan again.")
    trait = next(part for part in trait.parts if part.name == name) if is_environment else trait
    plan = make_plan(study, trait)
    null = pipeline.make_null(pipeline.make_cohort(study, plan, trait), trait)

    genes = read_table(folder / "genes.tsv", rows=0 if is_environment else None).merge(
        plan.genes[["gene", "window"]], on="gene", how="left"
    )
    row = {snp: index for index, snp in enumerate(plan.snps["snp"])}
    genes = genes.assign(
        significant=genes["p"] < record["threshold"],
        lead=genes["lead_snp"].map(row).fillna(-1).astype(int),
        driver_snps=[
            [row[snp] for snp in ids.split(",") if snp in row] for ids in genes["driver_snps"].fillna("")
        ],
    )
    return trait_data(study, plan, trait, null), with_snps(plan, genes), record["threshold"]


def _find_source_traits(directory: Path, record: dict[str, Any]) -> list[str]:
    """Return the traits that a joint test was made from. Format 2 does not record them."""
    parts = record["joint"]["traits"]
    names = record.get("sources") or [
        name
        for name in finished_traits(directory.parent)
        if all(part.startswith(f"{name}_") for part in parts)
    ]
    return list(names)
