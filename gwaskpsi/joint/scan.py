"""The joint scan: its methods, and how it tests a block of genes."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from gwaskpsi import pipeline
from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.association.block import Block, Findings, test_windows
from gwaskpsi.association.combine import cauchy
from gwaskpsi.association.gene import GeneResult
from gwaskpsi.association.methods import ChosenMethods
from gwaskpsi.genes.genotypes import BlockGenotypes
from gwaskpsi.joint.effects import estimate_trait_effects
from gwaskpsi.joint.gene import SnpTests, leading_components, ridge_tests, snp_tests
from gwaskpsi.joint.methods import JUDGES, METHODS
from gwaskpsi.joint.model import Features, JointModel, correlation
from gwaskpsi.joint.traits import effective_traits
from gwaskpsi.loci.data import unit_columns
from gwaskpsi.null import Cohort, NullModel
from gwaskpsi.phenotypes import Trait
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.runs.plan import Plan, make_plan
from gwaskpsi.settings import Settings
from gwaskpsi.zscores.scores import ZScores
from gwaskpsi.zscores.steps import ZModel, ZNull, ZTrait, combine_snps, model_of_ld, screened, whitener_of

if TYPE_CHECKING:
    from gwaskpsi.study import Study

FEATURES_AT_ONCE = 1000
DRIVERS_FDR = 0.05
LD_NOISE = 0.02  # the traits' LD differs a little, with their samples and heritabilities
NO_SNP = Outcome.undefined("no SNP passes the filters in any trait's own samples")


@dataclass(frozen=True, eq=False, kw_only=True)
class JointTrait(ZTrait):
    """Several traits together. Its samples are those that have any of them.

    Attributes
    ----------
    tested_parts : tuple of Trait
        Its `parts` in the order of their names, without those that repeat another.
    identical : list of dict
        From `identical_traits`.
    """

    tested_parts: tuple[Trait, ...]
    identical: list[dict[str, str | int]]

    def null(self, study: Study, plan: Plan, cohort: Cohort) -> ZNull:
        """Prepare its tests."""
        return JointNull(self, study, plan, cohort)


@dataclass(eq=False)
class JointTests(ZModel):
    """The joint model of one group of chromosomes, with what its tests need.

    Attributes
    ----------
    model : JointModel
    names : list of str
    units : ndarray
        See `snp_tests`.
    tested : ndarray of bool
        Traits x the plan's SNPs: whether each passes the filters among the trait's own samples.
    """

    model: JointModel
    names: list[str]
    units: Floats
    tested: Bools
    like: NullModel
    summary: dict[str, Any]

    def snp_tests(self, dosages: Floats, rows: Ints, ploidy: int) -> SnpTests:
        """Test single SNPs against all the traits.

        Parameters
        ----------
        dosages : ndarray
            Centred, samples x SNPs.
        rows : ndarray of int
            The same SNPs' rows in the plan.
        ploidy : int
            For effects per copy, since dosages run from 0 to 2 at any ploidy.

        Returns
        -------
        SnpTests
        """
        pieces = [slice(first, first + FEATURES_AT_ONCE) for first in range(0, len(rows), FEATURES_AT_ONCE)]
        features = (self.model.features(dosages[:, piece], self.tested[:, rows[piece]]) for piece in pieces)
        found = [snp_tests(self.model, snps, self.units) for snps in features]
        tests = SnpTests(*map(np.concatenate, zip(*found, strict=True)))
        return tests._replace(beta=tests.beta * 2 / ploidy, se=tests.se * 2 / ploidy)

    def scan(self, block: Block, settings: Settings) -> Findings:
        """Test a block's windows."""
        dosages = _centred(block.read())
        snps = self.snp_tests(dosages, block.snps, block.reader.ploidy)
        quick = {
            "any_snp": combine_snps(snps.any, block),
            "common_snp": combine_snps(snps.common, block),
            "one_trait": combine_snps(snps.one, block),
            "differs": combine_snps(snps.differs, block),
        }
        tested, found = screened(block, quick, METHODS.weights, snps.any, settings)
        order = np.union1d(tested, np.flatnonzero(block.background))
        step = FEATURES_AT_ONCE // 10

        @lru_cache(maxsize=1)
        def components(batch: int) -> list[Features]:
            """The features of a run of windows, which are far cheaper to score together."""
            windows = order[batch * step : (batch + 1) * step]
            columns = [leading_components(dosages[:, block.begin[i] : block.end[i]]) for i in windows]
            features, ends = self.model.features(np.hstack(columns)), np.cumsum([c.shape[1] for c in columns])
            return [features.take(slice(a, b)) for a, b in zip([0, *ends], ends, strict=False)]

        def test(index: int, methods: ChosenMethods) -> GeneResult:
            batch, place = divmod(int(np.searchsorted(order, index)), step)
            window = slice(block.begin[index], block.end[index])
            if np.isnan(snps.any[window]).all():
                return GeneResult(dict.fromkeys(methods.reported, NO_SNP), [], [], None, (), 0)
            lead = int(np.nanargmin(np.round(snps.any[window], 4)))
            outcomes = {name: Outcome(log_p[index]) for name, log_p in quick.items()}
            ridges = ridge_tests(self.model, components(batch)[place], self.units, settings)
            outcomes["any_ridge"], outcomes["common_ridge"] = ridges
            names = list(METHODS.weights)
            combined, best = cauchy([outcomes[name] for name in names], list(METHODS.weights.values()))
            outcomes["joint"] = combined._replace(note=self._drivers(snps.z[window][lead]))
            return GeneResult(
                {name: outcomes[name] for name in methods.reported}, [], [], names[best], (), lead
            )

        return test_windows(block, tested, test, METHODS, JUDGES, (snps.beta, snps.se, snps.any, "")) | found

    def _drivers(self, z: Floats) -> str:
        """The traits that a SNP affects, strongest first, by Benjamini and Hochberg's rule; at least one."""
        order = np.argsort(-np.abs(z), kind="stable")
        passes = 2 * ndtr(-np.abs(z[order])) < DRIVERS_FDR * np.arange(1, len(z) + 1) / len(z)
        return ",".join(self.names[trait] for trait in order[: np.flatnonzero(passes).max(initial=0) + 1])


def _centred(genotypes: BlockGenotypes) -> Floats:
    return genotypes.dosages - genotypes.dosages.mean(axis=0, dtype=float).astype(np.float32)


class JointNull(ZNull):
    """Each trait's own null model, as in its separate scan, and the kinship of all their samples."""

    methods = METHODS

    def __init__(self, trait: JointTrait, study: Study, plan: Plan, cohort: Cohort) -> None:
        self._trait, self._plan, self._cohort, self._settings = trait, plan, cohort, study.settings
        self.n_models, kept = len(trait.tested_parts), study.snp_filter(trait).kept
        self._tested = np.array([study.snp_filter(part).kept[kept] for part in trait.tested_parts])
        self._rows = [pd.Index(trait.samples).get_indexer(part.samples) for part in trait.tested_parts]
        cohorts = {(trait.samples.tobytes(), b""): cohort}
        self._nulls = {}
        for part in trait.parts:
            if (key := (part.samples.tobytes(), part.covariates.tobytes())) not in cohorts:
                cohorts[key] = pipeline.make_cohort(study, make_plan(study, part), part)
            self._nulls[part.name] = pipeline.make_null(cohorts[key], part)

    def model(self, group: int) -> JointTests:
        """The model of a group of chromosomes."""
        parts, kinship = self._trait.tested_parts, self._cohort.kinship(group)
        models = [self._nulls[part.name].model(group) for part in parts]
        model = JointModel(models, self._rows, kinship)
        summary = {
            "genetic_correlation": correlation(model.genetic).tolist(),
            "residual_correlation": correlation(model.residual).tolist(),
            "score_correlation": model.correlation.tolist(),
            "n_outliers": model.n_outliers,
        }
        # Each trait's standard deviation, on the scale of its model's residual.
        units = np.sqrt((model.genetic + model.residual).diagonal())
        for index, own in enumerate(models):
            if own.kind != "binary":
                units[index] = (1 if self._settings.transform == "rint" else parts[index].y.std()) / own.scale
        # SNPs' scores correlate much as they would for one trait of all the samples, with a typical h2.
        h2 = min(float(np.mean([own.heritability or 0.0 for own in models])), 0.98)
        like = replace(model_of_ld(whitener_of(kinship, len(self._trait.samples), h2)), genetic=h2)
        return JointTests(model, [part.name for part in parts], units, self._tested, like, summary)

    def z_scores(self) -> ZScores:
        """The z-scores of the decorrelated traits, which are taken to share one trait's LD."""
        model_of, chromosomes = lru_cache(maxsize=1)(self.model), self._plan.snps["chrom"]

        def run_snp_tests(rows: Ints) -> tuple[JointTests, Floats, SnpTests]:
            tests = model_of(self._cohort.group_of(chromosomes.iat[rows[0]]))
            dosages = _centred(BlockGenotypes(self._plan.read(rows)))
            return tests, dosages, tests.snp_tests(dosages, rows, self._plan.reader.ploidy)

        def read(rows: Ints) -> tuple[Floats, Floats]:
            tests, dosages, snps = run_snp_tests(rows)
            z = np.linalg.solve(np.linalg.cholesky(tests.model.correlation), snps.z.T)
            return z.T, unit_columns(tests.like.whiten(dosages))

        def test_snps(rows: Ints) -> tuple[Floats, Floats, Floats]:
            snps = run_snp_tests(rows)[2]
            return snps.beta, snps.se, snps.any

        return ZScores(read, test_snps, LD_NOISE, 0.5 / np.sqrt(len(self._trait.samples)))

    def finish(self, tables: dict[str, pd.DataFrame], facts: dict[str, Any]) -> None:
        """Name the traits behind each gene, and give each locus' effects and the traits' correlations."""
        genes, tests, trait = tables["genes"], tables["tests"], self._trait
        joint = (tests["method"] == "joint") & tests["p"].notna()
        drivers = genes["gene"].map(tests["note"][joint].set_axis(tests["gene"][joint]))
        genes.insert(genes.columns.get_loc("description"), "traits", drivers)
        tests.loc[joint, "note"] = ""
        nulls = [(part, self._nulls[part.name]) for part in trait.parts]
        tables["trait_effects"] = estimate_trait_effects(tables["loci"], self._plan, nulls)
        # The pooled effect of snps.tsv describes no trait if their effects differ.
        tables["loci"] = tables["loci"].assign(
            beta=np.nan, se=np.nan, beta_note="the effect on each trait is in trait_effects.tsv"
        )

        summaries = list(facts["null"].pop("by_chromosome").values()) or [self.model(0).summary]
        mean = {name: np.mean([one[name] for one in summaries], axis=0) for name in summaries[0]}
        facts["null"]["by_chromosome"] = {}
        facts["joint"] = {
            "traits": [part.name for part in trait.parts],
            "tested": [part.name for part in trait.tested_parts],
            "identical": trait.identical,
            "n_effective": effective_traits(mean["score_correlation"], self._settings.seed),
            **{name: value.round(3).tolist() for name, value in mean.items()},
        }
        facts["description"] = [
            "Each trait had its own samples and null model, as in a separate scan.",
            "The covariance of the traits' scores at each SNP followed from their genetic and residual "
            "covariances, estimated by MINQUE.",
            "Effects were compared between traits, in standard deviations, by Cochran's Q for correlated "
            "estimates.",
        ]
