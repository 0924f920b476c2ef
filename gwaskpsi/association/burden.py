"""Burden tests: do the carriers of any of a gene's damaging alleles differ from the other samples?

Alleles that each break a gene are often too rare to be tested alone, and act alike. A sample's burden is
its dosage summed over them, and at most 2, as a gene cannot be lost more than once on each chromosome.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.association.combine import cauchy_log_p
from gwaskpsi.association.search import Windows
from gwaskpsi.genes.genotypes import BlockGenotypes
from gwaskpsi.io.calls import Reader
from gwaskpsi.null.discrete import SMALL_DEVIATE, Law, corrected_scores
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.scores import BlockScores, GeneScores
from gwaskpsi.settings import Settings

CLASSES = {"burden_lof": ("lof",), "burden_coding": ("lof", "missense")}  # the consequences of each test
# One common, harmless allele would make nearly every sample a carrier. So a burden is formed for each of
# these largest minor allele frequencies, and their tests are combined.
FREQUENCY_LIMITS = (0.01, 0.05, 0.5)
# A saddlepoint gives the mid-p-value, which is as little as half of p where a single carrier decides it. So
# p is doubled up to the first of these numbers of carriers, and left alone from the second.
FEW_CARRIERS = (3, 6)
NO_VARIANT = Outcome.undefined("the gene has no such variant")


@dataclass(frozen=True, eq=False)
class Damaging:
    """Some genes' own loss-of-function and missense variants, those below `--maf` included.

    Attributes
    ----------
    reader : Reader
        Its SNP i is the variant of row i.
    gene : ndarray of int
        Each row's gene, ascending.
    consequence : ndarray of str
        Each row's class.
    """

    reader: Reader
    gene: Ints
    consequence: np.ndarray

    @classmethod
    def among(cls, consequences: pd.DataFrame, usable: Bools, reader: Reader) -> Damaging:
        """Pick the damaging variants.

        Parameters
        ----------
        consequences : DataFrame
            From `io.effects.of_genes`.
        usable : ndarray of bool
            The SNPs that vary and have enough calls.
        reader : Reader
            Of all the SNPs.

        Returns
        -------
        Damaging
        """
        wanted = usable[consequences["snp"]] & (consequences["consequence"] != "other").to_numpy()
        table = consequences[wanted].sort_values(["gene", "snp"])
        snps, genes = table["snp"].to_numpy(), table["gene"].to_numpy()
        return cls(reader.subset(snps), genes, table["consequence"].to_numpy("U8"))

    def of_genes(self, genes: Ints) -> Damaging:
        """Cut out some genes, which are then numbered from 0 in the order given.

        Parameters
        ----------
        genes : ndarray of int
            Their present numbers; at least one.

        Returns
        -------
        Damaging
        """
        begin, end = np.searchsorted(self.gene, genes), np.searchsorted(self.gene, genes, "right")
        rows = np.concatenate([np.arange(a, b) for a, b in zip(begin, end, strict=True)])
        numbers = np.repeat(np.arange(len(genes)), end - begin)
        return Damaging(self.reader.subset(rows), numbers, self.consequence[rows])

    def share_of_weight(self, weights: Mapping[str, float], n_genes: int) -> Floats:
        """Each gene's share of a combination's `weights` that goes to the burden tests that it has.

        Parameters
        ----------
        weights : mapping of float
            By name of method.
        n_genes : int

        Returns
        -------
        ndarray
            One share for each gene; 0 if it has no burden test.
        """
        own = np.zeros(n_genes)
        for name, classes in CLASSES.items():
            own[np.unique(self.gene[np.isin(self.consequence, classes)])] += weights.get(name, 0)
        others = sum(weight for name, weight in weights.items() if name not in CLASSES)
        return own / np.maximum(own + others, 1e-300)

    def burdens(self, samples: Ints) -> dict[int, dict[str, Floats]]:
        """Read the variants and form the burdens.

        Parameters
        ----------
        samples : ndarray of int

        Returns
        -------
        dict
            By gene, and by each method for which it has a variant, what `burdens` gives.
        """
        dosages = self.reader.read(np.arange(len(self.gene)), samples)
        found: dict[int, dict[str, Floats]] = {}
        for name, classes in CLASSES.items():
            counted = np.isin(self.consequence, classes)
            for gene in np.unique(self.gene[counted]).tolist():
                own = dosages[:, counted & (self.gene == gene)]
                found.setdefault(gene, {})[name] = burdens(own, self.reader.ploidy)
        return found


def burdens(dosages: Floats, ploidy: int = 2) -> Floats:
    """Sum the minor alleles of some variants, for each limit on their frequency.

    The minor allele is taken for the damaging one, because the reference genome may itself carry the loss.

    Parameters
    ----------
    dosages : ndarray
        Samples x variants, from 0 to 2. A missing call counts as the variant's mean.
    ploidy : int

    Returns
    -------
    ndarray
        Samples x distinct sets of variants, from 0 to 2.
    """
    filled = BlockGenotypes(dosages, ploidy).dosages.astype(float)
    minor = np.where(filled.mean(axis=0) > 1, 2 - filled, filled)
    frequencies = minor.mean(axis=0) / 2
    order = np.argsort(frequencies, kind="stable")
    counts = np.unique(np.searchsorted(frequencies[order], np.array(FREQUENCY_LIMITS) + 1e-6))
    return np.minimum(minor[:, order].cumsum(axis=1)[:, counts[counts > 0] - 1], 2)


def burden_tests(of_genes: Sequence[Floats], block: BlockScores) -> list[Outcome]:
    """Test some genes' burdens, and take the Cauchy combination for each gene.

    A score of few carriers is a sum of few residuals, and is not normal unless they are. So it is corrected
    by a saddlepoint: under the residuals' own distribution for a continuous trait, and as every other score
    for a binary or tied one. Carriers also tend to come from one subpopulation, whose trait may vary more, so
    a continuous trait's score is divided by their own standard deviation where that is the larger.

    Parameters
    ----------
    of_genes : sequence of ndarray
        Each from `burdens`.
    block : BlockScores
        Holds the null model.

    Returns
    -------
    list of Outcome
        The statistic is the best burden's standardised score, positive if carriers have the larger values.
    """
    if not of_genes:
        return []
    features = np.hstack(of_genes)
    whitened, variances = block.whiten(features)
    scores, lengths = block.score(whitened), np.sqrt(np.maximum(variances, 1e-300))
    if block.model.gaussian and (large := np.abs(scores) > SMALL_DEVIATE * lengths).any():
        robust = _robust_scores(scores[large], whitened[:, large], block)
        scores[large] = np.sign(robust) * np.maximum(np.abs(robust), SMALL_DEVIATE * lengths[large])
    z, carriers = scores / lengths, features.sum(axis=0) ** 2 / np.maximum((features**2).sum(axis=0), 1e-300)
    log_p = np.minimum(block.tails.projection(z**2, 1) + np.interp(carriers, FEW_CARRIERS, (np.log(2), 0)), 0)

    def combined(columns: Ints) -> Outcome:
        if not len(columns := columns[variances[columns] > 0]):
            return Outcome.undefined("the covariates explain who is a carrier")
        best, weights = columns[log_p[columns].argmin()], np.full(len(columns), 1 / len(columns))
        return Outcome(
            cauchy_log_p(log_p[columns], weights) if columns[1:].size else float(log_p[best]),
            statistic=float(z[best]),
            note=f"carriers: {carriers[best]:.0f}",
        )

    ends = np.cumsum([part.shape[1] for part in of_genes])
    return [combined(columns) for columns in np.split(np.arange(len(z)), ends[:-1])]


def _robust_scores(scores: Floats, whitened: Floats, block: BlockScores) -> Floats:
    """Shrink a continuous trait's scores for its skew, and for carriers that vary more than the others."""
    residuals, spreads, law = block.once(_residuals)
    whitener = block.model.whitener
    effects = scores * block.tails.unit / np.einsum("ij,ij->j", whitened, whitened)
    weights = whitener.observation_weights(whitened) / spreads[:, None]
    shares = weights**2 / (weights**2).sum(axis=0)
    variances = (shares * (residuals[:, None] - effects * weights) ** 2).sum(axis=0) / np.mean(residuals**2)
    return corrected_scores(scores / np.sqrt(np.maximum(variances, 1)), whitened, whitener, law)


def _residuals(block: BlockScores) -> tuple[Floats, Floats, Law]:
    """What the covariates and the other samples leave of each sample, over its SD; that SD; and their law."""
    model, whitener = block.model, block.model.whitener
    spreads = np.sqrt(np.maximum(whitener.precisions(), 1e-12))
    spreads = spreads if whitener.weights is None else spreads / whitener.weights**2
    residuals = whitener.observation_weights(model.residual[:, None])[:, 0] / spreads
    return residuals, spreads, Law.empirical(residuals, 0.0, model.heritability or 0.0, np.ones(len(spreads)))


def burden(name: str, gene: GeneScores, settings: Settings) -> Outcome:
    """Run one burden test on one gene.

    Parameters
    ----------
    name : str
        A key of `CLASSES`.
    gene : GeneScores
    settings : Settings

    Returns
    -------
    Outcome
    """
    if name not in gene.burdens or gene.samples is None:
        return NO_VARIANT
    return burden_tests([gene.burdens[name]], gene.samples.block)[0]


def burden_first_pass(name: str, block: BlockScores, windows: Windows) -> Floats:
    """Run one burden test on all the windows of a block. It is quick enough to run in full.

    Parameters
    ----------
    name : str
        A key of `CLASSES`.
    block : BlockScores
    windows : Windows

    Returns
    -------
    ndarray
        Log p-values, NaN for a gene that has no such variant.
    """
    log_p = np.full(len(windows.begin), np.nan)
    having = [index for index, found in enumerate(windows.burdens) if name in found]
    outcomes = burden_tests([windows.burdens[index][name] for index in having], block)
    log_p[having] = [outcome.log_p for outcome in outcomes]
    return log_p
