"""One gene, from arrays."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gwaskpsi.arrays import Floats, as_floats
from gwaskpsi.association.gene import run_tests
from gwaskpsi.association.methods import choose_methods
from gwaskpsi.errors import InputError
from gwaskpsi.genes.genotypes import BlockGenotypes
from gwaskpsi.io.limits import check_sample_size
from gwaskpsi.io.snp_filter import filter_dosages
from gwaskpsi.io.text import examples
from gwaskpsi.null import fit_null
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.scores import BlockScores
from gwaskpsi.settings import Settings

SIZE_THRESHOLD = 58  # the median SNP count of the paper's genes


@dataclass(frozen=True)
class GeneFit:
    """What `analyse_gene` found. The dictionaries are keyed by method; SNPs are columns of the genotypes."""

    status: str  # "ok", or why there is no p-value
    p: dict[str, float]  # NaN if the test is undefined
    se: dict[str, float]
    neg_log10_p: dict[str, float]
    statistic: dict[str, float]
    selected: dict[str, list[int]]  # clusters, from 0; SNPs for the methods that select SNPs
    note: dict[str, str]
    snps: list[int]  # those that passed the filters
    clusters: list[list[int]]  # each cluster's SNPs
    driver: str | None  # the test that contributed most to the gene's p-value
    driver_snps: list[int]


def analyse_gene(
    genotypes: ArrayLike,
    y: ArrayLike,
    covariates: ArrayLike | None = None,
    kinship: ArrayLike | None = None,
    seed: int = 0,
    **options: Any,
) -> GeneFit:
    """Run a scan's tests on one gene.

    pandas inputs are matched by their row labels, in any order, and arrays by position.

    Parameters
    ----------
    genotypes : array_like
        Samples x SNPs in order of position: dosages from 0 to the ploidy, which is 2 unless that option is
        given, and NaN for missing.
    y : array_like
        The trait. Samples with NaN here or in the covariates are left out.
    covariates : array_like, optional
        Samples x covariates, without the intercept.
    kinship : array_like, optional
        Samples x samples, for a mixed model. Without it, structure is not corrected for.
    seed : int
    **options
        Those of `scan`, such as `maf`, `transform`, `methods`, `ploidy` or `precision`.

    Returns
    -------
    GeneFit
    """
    settings = Settings.from_options(seed=seed, **options)
    methods, ploidy = choose_methods(settings), settings.ploidy or 2
    genotypes, y, covariates, kinship = _aligned(
        genotypes=genotypes, y=y, covariates=covariates, kinship=kinship
    )
    trait = as_floats(y, "y", finite=False).squeeze()
    if trait.ndim != 1:
        raise InputError(f"y has shape {trait.shape}. Give one number a sample.")
    dosages = _rows(genotypes, "genotypes", len(trait))
    if (bad := dosages[(dosages < 0) | (dosages > ploidy)]).size:
        raise InputError(
            f"genotypes has {bad.size} values outside 0 to {ploidy}, such as {bad[0]:g}. Code each call as "
            "the count of one allele and a missing call as NaN, and give `ploidy` if it is not 2."
        )
    design = np.empty((len(trait), 0)) if covariates is None else _rows(covariates, "covariates", len(trait))
    used = ~(np.isnan(trait) | np.isnan(design).any(axis=1))
    related = None if kinship is None else _rows(kinship, "kinship", len(trait))
    if related is not None:
        if related.shape[1] != len(trait) or not np.allclose(related, related.T, atol=1e-5, equal_nan=True):
            raise InputError(f"kinship must be a symmetric {len(trait)} x {len(trait)} matrix.")
        related = related[np.ix_(used, used)]
    check_sample_size(
        int(used.sum()), "y", settings if related is not None else replace(settings, structure="none")
    )
    model = fit_null(trait[used], design[used], kinship=related, settings=settings)

    dosages = dosages[used] * (2 / ploidy)
    snps = np.flatnonzero(filter_dosages(dosages, settings).kept)
    outcomes = dict.fromkeys(methods.reported, Outcome.undefined("no SNP passes the filters"))
    status, clusters, driver, driver_snps = "no SNPs", [], None, []
    if len(snps):
        block = BlockScores(BlockGenotypes(dosages[:, snps], ploidy), model, settings.sigma)
        gene = block.gene(np.arange(len(snps)))
        result = run_tests(gene, methods, settings, settings.size_threshold or SIZE_THRESHOLD)
        outcomes, driver = result.outcomes, result.driver
        driver_snps = snps[list(result.driver_snps)].tolist()
        clusters = [snps[members].tolist() for members in result.clusters]
        status = "ok" if driver else outcomes[methods.primary].note
    return GeneFit(
        status,
        {name: outcome.p for name, outcome in outcomes.items()},
        {name: outcome.se for name, outcome in outcomes.items()},
        {name: abs(outcome.log_p) / math.log(10) for name, outcome in outcomes.items()},
        {name: outcome.statistic for name, outcome in outcomes.items()},
        {
            name: [
                int(snps[index] if methods.needed[name].selects_snps else index) for index in outcome.selected
            ]
            for name, outcome in outcomes.items()
        },
        {name: outcome.note for name, outcome in outcomes.items()},
        snps.tolist(),
        clusters,
        driver,
        driver_snps,
    )


def _aligned(**inputs: Any) -> list[Any]:
    """The inputs, with the rows of pandas objects in the order of the first of them."""
    labelled = {name: value for name, value in inputs.items() if isinstance(value, pd.Series | pd.DataFrame)}
    if not labelled:
        return list(inputs.values())
    first, labels = next((name, value.index) for name, value in labelled.items())
    arrays = [name for name, value in inputs.items() if value is not None and name not in labelled]
    for name, value in labelled.items():
        if name == "kinship" and value.index.is_unique and set(value.columns) == set(value.index):
            value = inputs[name] = value[value.index]
        if arrays and _reordered(value.index):
            raise InputError(
                f"The rows of {name} are numbered out of order, as after a sort, and {arrays[0]} has no "
                f"labels to match them by. Use {name}.sort_index(), or .to_numpy() if the rows do agree."
            )
        if value.index.equals(labels):
            continue
        if len(strays := value.index.symmetric_difference(labels, sort=False)):
            raise InputError(
                f"{first} and {name} label their rows differently: {len(strays)} labels, such as "
                f"{examples(map(str, strays), 3)}, are in only one. Index both by the same samples."
            )
        if arrays or not (labels.is_unique and value.index.is_unique):
            cause = f"{arrays[0]} has no labels to say which is right" if arrays else "some labels repeat"
            raise InputError(f"{first} and {name} list the samples in different orders, and {cause}.")
        order = value.index.get_indexer(labels)
        inputs[name] = value.iloc[order, order] if name == "kinship" else value.iloc[order]
    return list(inputs.values())


def _reordered(index: pd.Index) -> bool:
    """Whether an index is pandas' own row numbers, shuffled."""
    numbers = pd.RangeIndex(len(index))
    return index.dtype.kind == "i" and not index.equals(numbers) and index.sort_values().equals(numbers)


def _rows(values: ArrayLike, name: str, n: int) -> Floats:
    array = as_floats(values, name, finite=False)
    if array.ndim not in (1, 2) or len(array) != n:
        raise InputError(f"{name} has shape {array.shape}, but y has {n} samples. Give a row a sample.")
    return array[:, None] if array.ndim == 1 else array
