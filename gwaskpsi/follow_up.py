"""Follow up one gene, SNP or region of a finished scan."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from gwaskpsi.errors import InputError
from gwaskpsi.io.text import examples
from gwaskpsi.loci import TABLES, follow_up
from gwaskpsi.loci.targets import find_target
from gwaskpsi.results.folder import JOINT, TraitResult, finished_traits, read_record, read_trait
from gwaskpsi.results.storage import write_text
from gwaskpsi.results.tsv import to_text, typed
from gwaskpsi.runs.reopen import reopen
from gwaskpsi.settings import Sources


def locus(path: str | Path, target: str, *, trait: str | None = None, **inputs: Any) -> TraitResult:
    """Describe any gene, SNP or region of a finished scan as a locus, significant or not.

    The scan's inputs are read again, but its genes are not tested again. Nothing is written.

    Parameters
    ----------
    path : str or Path
        The scan's `out`, or one trait's folder in it.
    target : str
        A gene's id or symbol, a SNP's id, ``CHR:POS`` or ``CHR:START-END``.
    trait : str, optional
        Needed if the scan has several. After a joint scan of a trial it may be an environment, such as
        ``yield_dry``.
    **inputs
        Inputs of the scan, such as `bfile` or `pheno`, that have moved since or were given in memory.

    Returns
    -------
    TraitResult
        The trait's result, in which `loci`, `candidates`, `haplotypes`, `ld` and the ``locus_`` tables are
        those of this one locus. ``run["target"]`` has its ``title`` and, if it is a gene, its ``gene``.
    """
    known = [field.name for field in fields(Sources) if field.name != "trait"]
    if unknown := inputs.keys() - set(known):
        raise InputError(f"A scan has no input {examples(sorted(unknown))}. Choose from {', '.join(known)}.")
    folders = finished_traits(path)
    if trait is None and len(folders) > 1:
        raise InputError(f"{path} has {len(folders):,} traits. Choose with --trait: {examples(folders, 10)}.")
    if joint := folders.get(JOINT):
        folders = dict.fromkeys(read_record(joint).get("joint", {}).get("traits", []), joint) | folders
    if trait is not None and trait not in folders:
        raise InputError(f"{path} has no finished trait {trait!r}. It has {examples(folders, 10)}.")
    name = list(folders)[-1] if trait is None else trait

    result = read_trait(folders[name])
    data, genes, threshold = reopen(folders[name], name, **inputs)
    found = find_target(data, genes, str(target))
    if name != result.name:  # an environment: the joint test's tables say nothing about it alone
        run = {key: value for key, value in result.run.items() if key != "joint"}
        empty: dict[str, Any] = {table: getattr(result, table)[:0] for table in result.run["tables"]}
        result = replace(result, name=name, run=run | {"trait": name, "null": data.null.summary()}, **empty)
    tables: dict[str, Any] = {
        key: typed(table) for key, table in follow_up(data, genes, threshold, found).items()
    }
    asked = {"title": found.title, "gene": None if found.gene is None else found.gene["gene"]}
    return replace(result, run=result.run | {"target": asked}, **tables)


def write_locus(result: TraitResult, folder: Path) -> None:
    """Write the tables of a result of `locus` into a folder.

    Parameters
    ----------
    result : TraitResult
    folder : Path
    """
    for name in TABLES:
        write_text(folder / f"{name}.tsv", to_text(getattr(result, name)))
