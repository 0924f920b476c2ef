"""The common haplotypes of a gene, and the trait's mean in each.

Calls are not phased, so samples are grouped by their genotypes at a few SNPs. In inbred lines those groups
are haplotypes, and in outbred samples pairs of haplotypes.
"""

from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.loci.data import TraitData, whitened
from gwaskpsi.loci.effects import genotype_labels
from gwaskpsi.null import NullModel

FLANK = 2000
NEAREST_SNPS = 3  # a gene with fewer SNPs borrows the nearest
TRIED_SNPS, MAX_SNPS, MAX_HAPLOTYPES = 100, 12, 8
LEAST_SAMPLES, LEAST_SHARE = 5, 0.02  # of a common haplotype
COVERED = 0.8  # the share of the samples that must keep a common haplotype when a SNP is added
OTHER = "other"


def haplotype_table(
    data: TraitData, model: NullModel, gene: Any, trait: Floats
) -> tuple[pd.DataFrame, np.ndarray]:
    """Group the samples by a gene's haplotypes.

    Parameters
    ----------
    data : TraitData
    model : NullModel
    gene : Series
        A row of the annotation.
    trait : (n,) array
        In its own units, or 0 and 1 if it is binary.

    Returns
    -------
    table : DataFrame
        The rows of ``haplotypes.tsv``, without the locus.
    names : (n,) array of str
        Each sample's haplotype.
    """
    rows = _gene_snps(data, gene)
    squares = data.chi_squares(model, rows)
    rows = rows[np.argsort(-np.round(squares, 6), kind="stable")[:TRIED_SNPS]]
    calls = np.nan_to_num(np.rint(data.read(rows) * data.ploidy / 2), nan=-1).astype(int)
    chosen, groups = _choose_snps(calls)
    rows, calls = np.sort(rows[chosen]), calls[:, np.array(chosen)[np.argsort(rows[chosen])]]

    labels = np.column_stack([genotype_labels(data, row)[1] for row in rows])
    names = np.array([*(f"H{group + 1}" for group in range(groups.max() + 1)), OTHER], object)
    present = [*range(groups.max() + 1), *np.unique(groups[groups < 0])]
    members = groups[:, None] == np.array(present)
    means, errors = adjusted_means(model, members, trait)
    complete, samples = (calls >= 0).all(axis=1), np.asarray(data.samples, object)
    table = pd.DataFrame(
        {
            "gene": gene["gene"],
            "haplotype": names[present],
            "alleles": [
                _alleles(labels[complete & (groups == group)][0]) if group >= 0 else None for group in present
            ],
            "n": members.sum(axis=0),
            "mean": means,
            "se": errors,
            "samples": [",".join(samples[member]) for member in members.T],
            "snps": ",".join(data.ids[rows]),
            "raw_mean": trait @ members / members.sum(axis=0),
        }
    )
    return table, names[groups]


def adjusted_means(model: NullModel, members: np.ndarray, trait: Floats) -> tuple[Floats, Floats]:
    """The groups' means at the panel's average covariates and polygenic background.

    Their differences are generalised least squares estimates under the model, and their average over the
    samples is the trait's mean. Without covariates or a kinship they are the plain means.

    Parameters
    ----------
    model : NullModel
    members : (n, k) array of bool
        Each sample is in one group.
    trait : (n,) array

    Returns
    -------
    means, errors : (k,) array
        With standard errors. NaN for a group that the covariates do not tell from the others.
    """
    shares = members.mean(axis=0)
    design, y = whitened(model, members - shares), model.whiten((trait - trait.mean())[:, None])[:, 0]
    inverse = np.linalg.pinv(design, rcond=1e-5)
    contrasts = np.eye(len(shares)) - shares
    estimable = np.abs(contrasts @ inverse @ design - contrasts).max(axis=1) < 1e-3
    means = trait.mean() + contrasts @ inverse @ y
    if model.kind == "binary":  # each sample's variance follows from its group's share of cases
        rates = members @ ((trait @ members + 0.5) / (members.sum(axis=0) + 1))
        weights = model.whitener.transpose((contrasts @ inverse).T) + 1 / len(trait)
        means, variances = np.clip(means, 0, 1), (rates * (1 - rates)) @ weights**2
    else:
        free = max(model.dof - len(shares) + 1, 1)
        noise = np.sum((y - design @ (inverse @ y)) ** 2) / free
        variances = noise * (np.sum((contrasts @ inverse) ** 2, axis=1) + 1 / len(trait))
    return np.where(estimable, means, np.nan), np.where(estimable, np.sqrt(variances), np.nan)


def _gene_snps(data: TraitData, gene: Any) -> Ints:
    """The SNPs in and beside a gene, and the nearest others if those are few."""
    rows = data.between(gene["chrom"], gene["start"] - FLANK, gene["end"] + FLANK)
    if len(rows) >= NEAREST_SNPS:
        return rows
    rows = data.chromosomes[gene["chrom"]]
    gaps = np.maximum(gene["start"] - data.pos[rows], data.pos[rows] - gene["end"])
    return np.sort(rows[np.argsort(gaps, kind="stable")[:NEAREST_SNPS]])


def _choose_snps(calls: Ints) -> tuple[list[int], Ints]:
    """Add SNPs in order, each if it makes another common haplotype and leaves most samples with one."""
    chosen, groups = [0], _groups(calls[:, :1])
    for snp in range(1, calls.shape[1]):
        if len(chosen) == MAX_SNPS or groups.max() + 1 == MAX_HAPLOTYPES:
            break
        finer = _groups(calls[:, [*chosen, snp]])
        if finer.max() > groups.max() and np.mean(finer >= 0) >= COVERED:
            chosen, groups = [*chosen, snp], finer
    return chosen, groups


def _groups(calls: Ints) -> Ints:
    """Each sample's common haplotype, from 0 for the commonest; -1 if its calls fit none, or several."""
    complete = calls[(calls >= 0).all(axis=1)]
    codes = complete @ (calls.max() + 1) ** np.arange(calls.shape[1])
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    order = np.lexsort((first, -counts))[:MAX_HAPLOTYPES]
    common = complete[first[order[counts[order] >= max(LEAST_SAMPLES, LEAST_SHARE * len(calls))]]]
    fits = ((calls[:, None] == common) | (calls[:, None] < 0)).all(axis=2)
    return np.where(fits.sum(axis=1) == 1, fits @ np.arange(len(common)), -1)


def _alleles(genotypes: np.ndarray) -> str:
    """Genotypes such as A/A and C/T, as ``A,C/T``."""
    alleles = (genotype.split("/") for genotype in genotypes)
    return ",".join(parts[0] if len(set(parts)) == 1 else "/".join(parts) for parts in alleles)
