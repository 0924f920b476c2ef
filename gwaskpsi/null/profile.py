"""Each sample's missing rate, heterozygosity and sex, from SNPs across the genome."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.io.chromosomes import key
from gwaskpsi.null.structure import Reader, add_products, pieces, standardised, symmetric, thinned
from gwaskpsi.null.whitening import working_type

PROFILE_SNPS = 10_000
MIN_SNPS = 300  # fewer are a candidate region, whose summaries would be those of the genes under test
MIN_HETEROZYGOSITY, MIN_MISSING = 0.01, 0.002  # below these, a kernel would describe a few stray calls
MIN_SEX_SNPS, MIN_UNNAMED_SEX_SNPS = 15, 100

SEX, INFERRED_SEX = "sex", "sex as inferred from the sex chromosome"
MISSING_RATE, HETEROZYGOSITY = "the share of missing calls", "heterozygosity"
DOMINANCE, MISSINGNESS, NAMED_FAMILIES = "dominance", "missingness", "named families"


@dataclass(frozen=True)
class Profile:
    """What may confound a trait although neither the covariates nor the kinship holds it."""

    features: dict[str, Floats] = field(default_factory=dict)  # a value for each sample
    kernels: dict[str, Floats] = field(default_factory=dict)  # samples x samples


def profile_samples(
    read: Reader,
    n: int,
    codes: Ints,
    names: list[str],
    sex: Ints | None,
    families: ArrayLike | None,
    kernels: bool,
) -> Profile:
    """Summarise the samples over at most 10,000 evenly spaced SNPs.

    Parameters
    ----------
    read : callable
        Gives the dosages of the `n` samples at some SNPs.
    n : int
    codes : ndarray
        Each SNP's chromosome, as an index into `names`.
    names : list of str
    sex : ndarray or None
        As in a .fam.
    families : array_like or None
        Each sample's family id.
    kernels : bool
        Whether to compute the covariances of the families, the dominance deviations and the missing calls.

    Returns
    -------
    Profile
    """
    features: dict[str, Floats] = {}
    if sex is not None and {1, 2} <= set(np.asarray(sex).tolist()):
        features[SEX] = np.select([np.asarray(sex) == 1, np.asarray(sex) == 2], [0.0, 1.0], 0.5)
    named: dict[str, Floats] = {}
    if kernels and families is not None:
        labels = np.unique(np.asarray(families, dtype=str), return_inverse=True)[1]
        if 0 < labels.max() < 0.9 * n:
            named[NAMED_FAMILIES] = (labels[:, None] == labels).astype(np.float32)
    if len(codes) < MIN_SNPS:
        return Profile(features, named)

    snps = thinned(len(codes), PROFILE_SNPS)
    sizes = np.bincount(codes[snps])
    large = np.flatnonzero(sizes >= MIN_SEX_SNPS)
    called, heterozygous = np.zeros((2, n, len(large) + 1))  # for each large chromosome, and for all
    products: dict[str, Floats] = {}
    for part in pieces(snps, n):
        dosages = read(part)
        missing = np.isnan(dosages)
        mixed = 1 - np.abs(dosages - 1)  # for a polyploid or an imputed call too, whichever allele is counted
        member = np.c_[codes[part][:, None] == large, np.ones(len(part))].astype(np.float32)
        called += ~missing @ member if missing.any() else member.sum(axis=0)
        totals = np.where(missing, np.float32(0), mixed) @ member
        heterozygous += totals
        if kernels and totals[:, -1].mean() > MIN_HETEROZYGOSITY * len(part):
            deviations = _dominance_deviations(dosages, mixed)
            products[DOMINANCE] = add_products(products.get(DOMINANCE), deviations)
        if kernels and missing.mean() > MIN_MISSING:
            gaps = (missing - missing.mean(axis=0)).astype(working_type(n))
            products[MISSINGNESS] = add_products(products.get(MISSINGNESS), gaps)

    features[MISSING_RATE] = 1 - called[:, -1] / len(snps)
    found = _sex_chromosome(heterozygous, called, [names[code] for code in large], sizes[large])
    if found is not None:
        column, double = found
        if SEX not in features or np.ptp(np.abs(features[SEX] - double)) > 0:
            features[INFERRED_SEX] = double
        for table in (heterozygous, called):
            table[:, -1] -= table[:, column]
    features[HETEROZYGOSITY] = heterozygous[:, -1] / np.maximum(called[:, -1], 1)
    varying = {name: values for name, values in features.items() if np.ptp(values) > 1e-3}
    return Profile(varying, named | {name: symmetric(total) for name, total in products.items()})


def _dominance_deviations(dosages: Floats, mixed: Floats) -> Floats:
    """What each SNP's dosage leaves unexplained of its heterozygosity."""
    dtype = working_type(len(dosages))
    additive, deviations = standardised(dosages, dtype), standardised(mixed, dtype)
    deviations -= additive * (np.einsum("ij,ij->j", additive, deviations) / len(dosages))
    return deviations


def _sex_chromosome(
    heterozygous: Floats, called: Floats, names: list[str], sizes: Ints
) -> tuple[int, Floats] | None:
    """The chromosome that some samples have one copy of, and which samples have two.

    Those with one copy are homozygous along it, although they are heterozygous elsewhere. A chromosome that
    is not named X or Z must be the only such one, and leave hardly any sample in doubt.
    """
    found = []
    for column, name in enumerate(names):
        rate = heterozygous[:, column] / np.maximum(called[:, column], 1)
        elsewhere = (heterozygous[:, -1] - heterozygous[:, column]) / np.maximum(
            called[:, -1] - called[:, column], 1
        )
        outbred = elsewhere > MIN_HETEROZYGOSITY
        if outbred.mean() < 0.8:
            continue
        ratios = rate / np.maximum(elsewhere, MIN_HETEROZYGOSITY)
        double = ratios > 0.1
        doubtful = np.mean((ratios > 0.05) & (ratios < 0.25))
        if not 0.02 < double[outbred].mean() < 0.98:
            continue
        if key(name) in ("x", "z"):
            return column, 1.0 * double
        if sizes[column] >= MIN_UNNAMED_SEX_SNPS and doubtful < 0.02:
            found.append((column, 1.0 * double))
    return found[0] if len(found) == 1 else None
