"""The scan's own tests, on `GeneScores` made from z-scores and the reference's LD."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import betainccinv

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.association.block import Block, Findings, test_windows
from gwaskpsi.association.gene import GeneResult, run_tests
from gwaskpsi.association.methods import ChosenMethods, choose_methods
from gwaskpsi.association.search_linear import pairs
from gwaskpsi.association.snps import acat
from gwaskpsi.errors import InputError
from gwaskpsi.genes.genotypes import FEATURE_WEIGHT, correlation
from gwaskpsi.null import Cohort
from gwaskpsi.null.tails import Tails
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.scores import GeneScores
from gwaskpsi.settings import Settings
from gwaskpsi.sumstats.reference import EXACT, Adjustment, on_sphere, window_noise
from gwaskpsi.zscores.scores import ZScores
from gwaskpsi.zscores.steps import ZModel, ZNull, ZTrait, combine_snps, model_of_ld, screened, with_margin

if TYPE_CHECKING:
    from gwaskpsi.runs.plan import Plan
    from gwaskpsi.study import Study

# The tests in a gene's p-value, with and without signs. Only these have been shown to hold with a reference
# that is not the GWAS's sample: scripts/validation/sumstats.py. `pairs` does not.
WEIGHTS = {True: {"acat": 0.6, "ridge": 0.4}, False: {"acat": 0.8, "skat": 0.2}}
NORMAL = Tails(10**6, sigma=1.0)  # each z-score is a normal deviate, whatever the GWAS's size
UNSIGNED_NOISE = 0.3
NEEDS_EXACT_LD = Outcome.undefined("needs the LD of the GWAS's own samples")
SIZE_TOLERANCE = 0.05  # missing calls lower a GWAS's median sample size


class SummaryScores(GeneScores):
    """A gene's scores, whose covariance is that of the reference's whitened genotypes plus some noise.

    Parameters
    ----------
    z : ndarray
    ld, adjusted : ndarray
        The SNPs' correlations in the reference, before and after its adjustment for structure.
    lengths : ndarray
        Of the adjusted dosages, which puts the scores on the scale of a scan of the reference.
    noise : float
    n : int
        The reference's number of samples.
    tails : Tails
    """

    has_exact_ld = False  # whether the covariance is that of the GWAS's own samples

    def __init__(
        self, z: Floats, ld: Floats, adjusted: Floats, lengths: Floats, noise: float, n: int, tails: Tails
    ) -> None:
        added, weights = noise * np.eye(len(z)), np.full(len(z), FEATURE_WEIGHT)
        cov = (adjusted + added) * np.outer(lengths, lengths)
        super().__init__(z * lengths, cov, (ld + added) / (1 + noise), weights, n, tails=tails)
        self.z = z


def _acat(gene: GeneScores, settings: Settings) -> Outcome:
    """Single SNPs need no LD, and so no allowance for its errors."""
    assert isinstance(gene, SummaryScores)
    return acat(
        GeneScores(gene.z, np.eye(gene.size), gene.ld, gene.weights, gene.n, tails=gene.tails), settings
    )


def _test_pairs(gene: GeneScores, settings: Settings) -> Outcome:
    """The test of a pair in tight LD rests on the variance 2(1 - r) of a difference, so r must be exact."""
    assert isinstance(gene, SummaryScores)
    return pairs(gene, settings) if gene.has_exact_ld else NEEDS_EXACT_LD


def summary_methods(settings: Settings, signed: bool) -> ChosenMethods:
    """Choose the methods that summary statistics allow.

    Parameters
    ----------
    settings : Settings
    signed : bool
        Whether the z-scores have signs.

    Returns
    -------
    ChosenMethods
        By default all of them. `omnibus` combines those of `WEIGHTS`.
    """
    table = choose_methods(replace(settings, methods=None, published_only=False)).needed
    table["omnibus"] = replace(table["omnibus"], parts=WEIGHTS[signed])
    table["acat"] = replace(table["acat"], test=_acat)
    table["pairs"] = replace(table["pairs"], test=_test_pairs)
    possible = [name for name, method in table.items() if not method.needs_samples]
    possible = possible if signed else ["omnibus", *WEIGHTS[False]]
    if others := [name for name in settings.methods or () if name not in possible]:
        lacking = "the samples of the GWAS" if table[others[0]].needs_samples else "the signs of the effects"
        raise InputError(f"--methods {others[0]} needs {lacking}. Choose from {', '.join(possible)}.")
    reported = settings.methods or tuple(possible)
    needed = {*reported, *(part for name in reported for part in table[name].parts)}
    primary = "omnibus" if "omnibus" in reported else reported[0]
    return ChosenMethods(reported, primary, {name: table[name] for name in table if name in needed})


@dataclass(frozen=True, eq=False, kw_only=True)
class SummaryTrait(ZTrait):
    """A GWAS's results. The trait's samples are those of the LD reference.

    Attributes
    ----------
    results : DataFrame
        `z`, `beta` and `se` of the available SNPs, for the reference's effect alleles.
    signed : bool
        If not, `z` is |z|.
    adjustment : Adjustment
    n : int or None
        The GWAS's median number of samples, if it gives one.
    """

    results: pd.DataFrame
    signed: bool
    adjustment: Adjustment
    n: int | None

    @property
    def has_exact_ld(self) -> bool:
        """Whether the reference is the GWAS's own sample. Where LD is weak, any reference fits well."""
        same_size = self.n is not None and abs(self.n / len(self.samples) - 1) <= SIZE_TOLERANCE
        return self.signed and self.adjustment.noise < EXACT and same_size

    def null(self, study: Study, plan: Plan, cohort: Cohort) -> ZNull:
        """Prepare its tests."""
        return SummaryNull(self, plan, study.settings)


class SummaryModel(ZModel):
    """The z-scores of the plan's SNPs, and the reference's adjustment."""

    def __init__(self, trait: SummaryTrait) -> None:
        self.results, self.signed, self.adjustment = (
            trait.results.to_numpy(float),
            trait.signed,
            trait.adjustment,
        )
        self.has_exact_ld = trait.has_exact_ld
        self.own_samples = trait.has_exact_ld and trait.n == len(trait.samples)
        self.like, self.summary = model_of_ld(trait.adjustment.whitener), {}

    def scan(self, block: Block, settings: Settings) -> Findings:
        """Test a block's windows."""
        methods, (beta, se, z) = summary_methods(settings, self.signed), self.results[block.snps].T
        log_p, dosages = NORMAL.projection(z * z, 1), block.read().dosages
        columns, lengths = self.adjustment.whiten(dosages)
        own, dof = None, self.like.dof
        if self.own_samples:  # the scores that a scan of their genotypes would have: t tests, inverted
            own = np.sign(z) * np.sqrt(dof * betainccinv(0.5, (dof - 1) / 2, np.exp(log_p)))

        def test(index: int, methods: ChosenMethods) -> GeneResult:
            snps = slice(block.begin[index], block.end[index])
            adjusted = columns[:, snps].T @ columns[:, snps]
            scores, tails, noise = z[snps], NORMAL, 0.0
            if own is not None and on_sphere(own[snps], adjusted, dof):
                scores, tails = own[snps], Tails(dof)
            elif self.signed:
                noise = window_noise(scores, adjusted, self.adjustment.noise)
            ld = correlation(dosages[:, snps])
            gene = SummaryScores(scores, ld, adjusted, lengths[snps], noise, len(dosages), tails)
            gene.has_exact_ld = self.has_exact_ld and noise == 0
            result = run_tests(gene, methods, settings, block.size_threshold)
            if "omnibus" in result.outcomes:
                result.outcomes["omnibus"] = with_margin(result.outcomes["omnibus"])
            return result

        tested, found = screened(
            block, {"acat": combine_snps(log_p, block)}, methods.weights, log_p, settings
        )
        judges = summary_methods(replace(settings, methods=("skat",)), self.signed)
        return test_windows(block, tested, test, methods, judges, (beta, se, log_p, "")) | found


class SummaryNull(ZNull):
    """All chromosomes share one model."""

    def __init__(self, trait: SummaryTrait, plan: Plan, settings: Settings) -> None:
        self._trait, self._plan, self.methods = trait, plan, summary_methods(settings, trait.signed)

    def model(self, group: int) -> ZModel:
        """The model of all chromosomes."""
        return SummaryModel(self._trait)

    def z_scores(self) -> ZScores:
        """The z-scores from which loci are found."""
        trait, adjustment = self._trait, self._trait.adjustment
        z = trait.results["z"].to_numpy()

        def read(rows: Ints) -> tuple[Floats, Floats]:
            columns = adjustment.whiten(self._plan.read(rows))[0]
            if trait.signed:
                return z[rows, None], columns
            # Near a signal, the signs are those of the LD with its best SNP.
            return (z[rows] * np.where(columns.T @ columns[:, z[rows].argmax()] < 0, -1, 1))[:, None], columns

        def test_snps(rows: Ints) -> tuple[Floats, Floats, Floats]:
            beta, se = trait.results[["beta", "se"]].iloc[rows].to_numpy(float).T
            return beta, se, NORMAL.projection(z[rows] ** 2, 1)

        if trait.has_exact_ld:
            return ZScores(read, test_snps, sample_count=len(trait.samples))
        noise = adjustment.noise if trait.signed else UNSIGNED_NOISE
        return ZScores(read, test_snps, noise, len(trait.samples) ** -0.5, trait.n or np.inf)

    def finish(self, tables: dict[str, pd.DataFrame], facts: dict[str, Any]) -> None:
        """Give the GWAS's number of samples, and say how the reference was used."""
        trait, adjustment, size = self._trait, self._trait.adjustment, len(self._trait.samples)
        facts["n_samples"] = tables["genes"]["n"] = trait.n or size
        facts["sumstats"] = {
            "n": trait.n,
            "n_reference": size,
            "signed": trait.signed,
            "reference_h2": adjustment.heritability,
            "reference_n_pcs": adjustment.n_pcs,
            "noise": adjustment.noise if trait.signed else None,
        }
        adjusted = ""
        if adjustment.heritability:
            adjusted = f", adjusted by a mixed model (h² = {adjustment.heritability:g})"
        elif adjustment.n_pcs:
            adjusted = f", adjusted for {adjustment.n_pcs} principal components"
        facts["description"] = [
            f"The tests used summary statistics and the LD of {size:,} reference samples{adjusted}.",
            "SNPs whose z-scores contradicted those of the SNPs in tight LD with them were dropped.",
            "Each gene's LD matrix was regularised by the variance of the z-scores that it left unexplained."
            if trait.signed
            else "The signs of the effects were not used.",
        ]
