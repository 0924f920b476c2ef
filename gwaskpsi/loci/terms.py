"""The single terms that can drive a locus: an allele, a gene's burden, or a combination of a few SNPs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.loci.data import TraitData, chi_squares, unit_columns, whitened
from gwaskpsi.null import NullModel

MAX_COMBINED_SNPS = 8  # a driver with more SNPs chose clusters, whose effects are additive
MAX_JOINT_GENOTYPES = 16
MIN_RELATED_R2 = 0.1  # between a term and a SNP that may account for it
# The chi-square by which a term must exceed the best SNP's. A burden may hold that SNP and little else, and
# a combination is the best of about ten.
BURDEN_MARGIN, COMBINATION_MARGIN = 1.0, 6.0


@dataclass(frozen=True, eq=False)
class Term:
    """One column of a linear model, which a locus' effect refers to.

    Attributes
    ----------
    label : str
        The `effect_term` of loci.tsv. Except for an allele's, it reads as a phrase after "per".
    values : (n,) array
        In the unit of the effect: copies, or 1 for a carrier.
    kind : {"allele", "burden", "combination"}
    """

    label: str
    values: Floats
    kind: str

    @property
    def column(self) -> Floats:
        """The centred values, n x 1."""
        return (self.values - self.values.mean())[:, None]


def make_allele_term(data: TraitData, row: int) -> Term:
    """Return the copies of a SNP's effect allele."""
    label = f"{data.ids[row]} {data.snps['effect_allele'].iat[row]}"
    return Term(label, data.dosages([row])[:, 0] * data.ploidy / 2, "allele")


def select_term(
    data: TraitData, model: NullModel, gene_id: str | None, driver_rows: Ints, window_lead: int, lead: int
) -> Term:
    """Choose the term that drives a gene's signal: the allele of `lead`, unless another is clearly stronger.

    `window_lead` is the best SNP of the gene's window. A term that is unrelated to `lead` only has to
    exceed that one, since a stronger SNP outside the window does not account for it.
    """
    burdens = data.burdens_of(gene_id).T * data.ploidy / 2
    terms = [
        make_allele_term(data, lead),
        make_allele_term(data, window_lead),
        *(Term(f"damaged copy of {gene_id}", burden, "burden") for burden in burdens),
        *(Term(label, values, "combination") for label, values in _list_combinations(data, driver_rows)),
    ]
    columns = whitened(model, np.hstack([term.column for term in terms]))
    statistics, units = chi_squares(model, columns), unit_columns(columns)
    baselines = np.where((units[:, 0] @ units) ** 2 >= MIN_RELATED_R2, statistics[0], statistics[1])
    margins = {"allele": np.inf, "burden": BURDEN_MARGIN, "combination": COMBINATION_MARGIN}
    penalised = statistics - [margins[term.kind] for term in terms]
    return terms[int(np.argmax(np.where(penalised > baselines, np.round(penalised, 6), -1)))]


def find_joint_genotypes(data: TraitData, rows: Ints) -> tuple[Floats, Ints]:
    """Find the commonest joint genotypes of a few SNPs, which span their interactions and haplotypes.

    Returns their indicators (n x k), and their copies of each effect allele (k x SNPs). k is 0 unless there
    are from 2 to `MAX_COMBINED_SNPS` SNPs.
    """
    if not 1 < len(rows) <= MAX_COMBINED_SNPS:
        return np.zeros((len(data.y), 0)), np.zeros((0, len(rows)), int)
    copies = _read_copies(data, rows)
    codes = copies @ (data.ploidy + 1) ** np.arange(len(rows))
    _, first, labels, counts = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
    common = np.lexsort((first, -counts))[: min(MAX_JOINT_GENOTYPES, len(copies) // 5)]
    return (labels[:, None] == common).astype(float), copies[first[common]]


def _read_copies(data: TraitData, rows: Ints) -> Ints:
    """Read whole copies of the effect alleles, with the median for a missing call."""
    copies = data.read(rows) * data.ploidy / 2
    return np.rint(np.where(np.isnan(copies), np.nanmedian(copies, axis=0), copies)).astype(int)


def _list_combinations(data: TraitData, rows: Ints) -> Iterator[tuple[str, Floats]]:
    """Yield the label and values of each form that the searches test on the SNPs `rows`."""
    if not 1 < len(rows) <= MAX_COMBINED_SNPS:
        return
    copies, ids = _read_copies(data, rows).T, data.ids[rows]
    effect, other = data.snps[["effect_allele", "other_allele"]].iloc[rows].astype(str).to_numpy(object).T
    is_minor = copies.mean(axis=1) <= data.ploidy / 2
    minor_copies = np.where(is_minor[:, None], copies, data.ploidy - copies).astype(float)
    minor, major = (ids + " " + np.where(mask, effect, other) for mask in (is_minor, ~is_minor))
    carriers = np.sign(minor_copies)
    yield f"carrier of {' or '.join(minor)}", carriers.max(axis=0)
    if len(rows) == 2:
        (a, b), (x, y), (has_a, has_b) = minor, minor_copies, carriers
        yield f"copy of {a} or {b}", x + y
        yield f"copy of {a} or {major[1]}", x - y
        yield f"carrier of {a} and {b}", has_a * has_b
        yield f"carrier of {a} without {b}", has_a * (1 - has_b)
        yield f"carrier of {b} without {a}", has_b * (1 - has_a)
        yield f"carrier of exactly one of {a} and {b}", np.abs(has_a - has_b)
        yield f"unit of {a} x {b} (product of copies)", x * y
        yield f"unit of {a} x {b} (product of centred copies)", (x - x.mean()) * (y - y.mean())
    indicators, genotypes = find_joint_genotypes(data, rows)
    for indicator, genotype in zip(indicators.T, genotypes, strict=True):
        calls = (
            f"{snp} {'/'.join([other_allele] * (data.ploidy - count) + [effect_allele] * count)}"
            for snp, effect_allele, other_allele, count in zip(ids, effect, other, genotype, strict=True)
        )
        yield f"carrier of {' and '.join(calls)}", indicator
