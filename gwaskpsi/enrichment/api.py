"""Gene-set tests of a finished scan, as Python and the command line call them."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.enrichment.rotation import gene_scores, locus_reach, member_weights, rotation_test
from gwaskpsi.enrichment.sets import GeneSet, read_sets
from gwaskpsi.errors import InputError, writing_to
from gwaskpsi.io import chromosomes
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.text import examples
from gwaskpsi.results.derived import publish_derived_files, remove_derived
from gwaskpsi.results.folder import TraitResult, finished_traits, read_record
from gwaskpsi.results.storage import checksum, write_text
from gwaskpsi.results.tsv import read_table, to_text

FILE = "gene_sets.tsv"
COLUMNS = [
    "set",
    "name",
    "n_genes",
    "p",
    "p_adjusted",
    "q",
    "genes",
    "n_loci",
    "enrichment",
    "z",
    "gene_names",
]
MIN_GENES = 50  # in the scan
LEADING_SHARE = 0.1  # the genes behind a set's result are its members in this top share of the genome
METHOD = (
    "Gene sets were tested competitively. Genes were scored by the rank of their p-value, adjusted for SNP "
    "count, length and gene density, and neighbouring members of a set shared the weight of one locus. Each "
    "set's sum of scores was compared with 8,000 rotations of the genome, which also gave the family-wise "
    "correction over the sets."
)


def enrich(
    scan: str | Path | TraitResult | Mapping[str, TraitResult],
    gene_sets: Any,
    *,
    trait: str | Iterable[str] | None = None,
    seed: int = 0,
) -> dict[str, pd.DataFrame]:
    """Test whether the genes of each set are more associated than the other genes of a scan.

    Parameters
    ----------
    scan : path, TraitResult, or dict of TraitResult
        A scan's `out`, one trait's folder in it, or what `gwaskpsi.scan` returned. Each trait that has a
        folder gets `gene_sets.tsv` there, which replaces an earlier one.
    gene_sets : path, DataFrame, mapping or list
        A GMT or GAF file, a table of genes and their sets, a mapping from each set's name to its genes, or
        a list of genes. Genes are named by id or by symbol.
    trait : str or list of str, optional
        The traits to test. By default, all that are finished.
    seed : int
        Of the rearrangements of the genome.

    Returns
    -------
    dict of DataFrame
        For each trait, a row for each set, best first.

    Warns
    -----
    UserWarning
        If some entries match no gene of the scan.
    """
    ledger = Ledger()
    tables = enrich_traits(scan, gene_sets, trait, seed, ledger)
    for note in ledger.notes:
        warnings.warn(note, stacklevel=2)
    return tables


def enrich_traits(
    scan: Any, gene_sets: Any, trait: Any, seed: int, ledger: Ledger
) -> dict[str, pd.DataFrame]:
    """Do the work of `enrich`, but leave its remarks in `ledger`.

    Parameters
    ----------
    scan : path, TraitResult, or dict of TraitResult
    gene_sets : path, DataFrame, mapping or list
    trait : str, list of str or None
        None for all that are finished.
    seed : int
    ledger : Ledger

    Returns
    -------
    dict of DataFrame
        For each trait, a row for each set.
    """
    if isinstance(scan, TraitResult):
        scan = {scan.name: scan}
    traits = scan if isinstance(scan, Mapping) else finished_traits(scan)
    wanted = list(traits if trait is None else [trait] if isinstance(trait, str) else trait)
    if unknown := [name for name in wanted if name not in traits]:
        raise InputError(f"The scan has no finished trait {unknown[0]}. It has {examples(traits, 20)}.")

    tables, ids, sets = {}, None, []
    for name in wanted:
        result = traits[name]
        folder = result if isinstance(result, Path) else result.folder
        record = read_record(result) if isinstance(result, Path) else result.run
        genes = in_genome_order(
            read_table(result / "genes.tsv") if isinstance(result, Path) else result.genes
        )
        if ids != (ids := genes["gene"].tolist()):
            sets = read_sets(gene_sets, genes, ledger)
        tables[name] = score_sets(genes, sets, seed)
        if folder is not None:
            _write_gene_sets(tables[name], folder, record)
    return tables


def _write_gene_sets(table: pd.DataFrame, directory: Path, record: dict[str, Any]) -> None:
    """Write gene_sets.tsv. If that replaces other results, remove the parts of the report that show them."""
    with writing_to(directory), publish_derived_files(directory, record) as staging:
        write_text(staging / FILE, to_text(table))
        if checksum(directory / FILE) not in (None, checksum(staging / FILE)):
            remove_derived(directory, ["report.html", "*/gene_sets.*", "tables/tables.xlsx"])
            remove_derived(directory.parent, ["report.html"])


def read_gene_sets(folder: Path | None) -> pd.DataFrame | None:
    """Read the `gene_sets.tsv` of a trait's folder.

    Parameters
    ----------
    folder : Path or None

    Returns
    -------
    DataFrame or None
        None if there is no folder, or `enrich` has not been run on it.
    """
    return read_table(folder / FILE) if folder is not None and (folder / FILE).is_file() else None


def in_genome_order(genes: pd.DataFrame) -> pd.DataFrame:
    """Sort a scan's `genes` table by position.

    Parameters
    ----------
    genes : DataFrame

    Returns
    -------
    DataFrame
        With a new index and a column `chrom_order`. A gene without a name takes its id.
    """
    order = chromosomes.ranks(genes["chrom"])
    genes = genes.assign(chrom_order=order, name=genes["name"].fillna(genes["gene"]))
    return genes.sort_values(["chrom_order", "start", "end", "gene"], ignore_index=True)


def score_sets(genes: pd.DataFrame, sets: Sequence[GeneSet], seed: int = 0) -> pd.DataFrame:
    """Test gene sets on one trait.

    Parameters
    ----------
    genes : DataFrame
        The trait's genes, tested or not, from `in_genome_order`.
    sets : sequence of GeneSet
        Whose members are rows of `genes`.
    seed : int

    Returns
    -------
    DataFrame
        The rows of `gene_sets.tsv`. A set in a single locus has p = 1, and one without tested genes has none.
    """
    from statsmodels.stats.multitest import fdrcorrection

    tested = genes["neg_log10_p"].notna().to_numpy()
    if tested.sum() < MIN_GENES:
        raise InputError(
            f"The scan tested {tested.sum()} genes, and a set is compared with the other genes of the scan, "
            f"of which there must be {MIN_GENES}. Scan the whole genome."
        )
    genes, row = genes[tested].reset_index(drop=True), np.cumsum(tested) - 1
    members = [row[one.members[tested[one.members]]] for one in sets]
    scores, share = gene_scores(genes)
    reach = locus_reach(scores)
    places = np.arange(len(genes)) + reach * genes["chrom_order"].to_numpy()
    weights = [member_weights(places[rows], reach) for rows in members]
    n_loci = [round(weight.sum()) for weight in weights]
    comparable = [index for index, rows in enumerate(members) if 0 < len(rows) <= 0.9 * len(genes)]
    if not comparable:
        raise InputError(
            f"No set has some of the {len(genes):,} tested genes and leaves a tenth of them to be compared "
            "with. Scan the whole genome, and not only the genes of the set."
        )
    results = pd.DataFrame({"p": 1.0, "p_adjusted": 1.0, "q": 1.0, "z": np.nan}, index=comparable)
    results["enrichment"] = [1 + np.average(scores[members[i]], weights=weights[i]) for i in comparable]
    # One locus says nothing about a set that its genes' own p-values do not.
    if several := [index for index in comparable if n_loci[index] > 1]:
        z, p, adjusted = rotation_test(
            scores, [members[i] for i in several], [weights[i] for i in several], seed
        )
        results.loc[several, ["p", "p_adjusted", "q", "z"]] = np.c_[p, adjusted, fdrcorrection(p)[1], z]

    strength = genes["neg_log10_p"].to_numpy()
    ranked = [rows[np.lexsort((-strength[rows], share[rows]))] for rows in members]
    leading = [rows[: max(np.sum(share[rows] <= LEADING_SHARE), 1)] for rows in ranked]
    ids, symbols = genes["gene"].to_numpy(object), genes["name"].to_numpy(object)
    table = pd.DataFrame(
        {
            "set": [one.id for one in sets],
            "name": [one.name for one in sets],
            "n_genes": [len(rows) for rows in members],
            "n_loci": n_loci,
            "genes": [",".join(ids[rows]) or None for rows in leading],
            "gene_names": [",".join(symbols[rows]) or None for rows in leading],
        }
    ).join(results)
    return table[COLUMNS].sort_values("p", kind="stable", ignore_index=True)
