"""Independent loci and their candidate genes from z-scores and LD alone, of one trait or several."""

from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Bools, Floats, Ints
from gwaskpsi.association.combine import cauchy_log_p
from gwaskpsi.loci import TraitData
from gwaskpsi.loci.data import r2_with
from gwaskpsi.loci.describe import Tables, gather, locus_rows, same_gene
from gwaskpsi.loci.interval import Interval, find_bounds, get_snp_limit, ranked_candidates, thin_snps
from gwaskpsi.loci.linkage import CHANCE_Z, find_best_snp, find_extent, find_neighbourhood
from gwaskpsi.loci.probabilities import IntervalScores
from gwaskpsi.loci.signals import Signal, log_p_of
from gwaskpsi.null.structure import thinned
from gwaskpsi.zscores.scores import ZScores, compute_log_p

BACKGROUND_SNPS, MIN_BACKGROUND_SNPS = 2000, 30  # of a chromosome, from which long-range LD is estimated
MAX_BACKGROUND_Z = 6.0  # they are clipped here, so that another strong signal does not decide the estimate
MAX_ERROR_VARIANCE = 0.25  # above it, a gene's own p-value says nothing about its conditional one


def describe_loci(data: TraitData, scores: ZScores, genes: pd.DataFrame, threshold: float) -> Tables:
    """Do what `loci.describe_loci` does, but for the effects and haplotypes, which need the samples' traits.

    Parameters
    ----------
    data : TraitData
        Only its SNPs, genotypes and annotation are used.
    scores : ZScores
    genes : DataFrame
        As `loci.describe_loci` takes them.
    threshold : float

    Returns
    -------
    dict of DataFrame
        As `loci.describe_loci` returns them.
    """
    significant, found = genes[genes["significant"]], []
    for _, members in significant.groupby(data.snps["chrom"].to_numpy()[significant["lead"].to_numpy(int)]):
        signals, intervals = _LocusFinder(data, scores, members, threshold).find_loci()
        for index, (signal, interval) in enumerate(zip(signals, intervals, strict=True)):
            beta, se, log_p = scores.test(interval.rows)
            interval = interval if len(signals) > 1 else replace(interval, log_p=log_p)
            stronger = [other.lead for other in signals[:index]]
            tables = locus_rows(
                data, signal, interval, members[members.index.isin(signal.members)], log_p, stronger
            )
            snps = pd.DataFrame({"snp": interval.rows, "beta": beta, "se": se, "log_p": log_p, "note": ""})
            tables["lead_snps"] = snps[snps["snp"] == signal.lead]
            effect = tables["lead_snps"].iloc[0][["beta", "se"]]
            tables["loci"] = tables["loci"].assign(**effect, beta_note="inflated by selection")
            found.append((genes.index.get_loc(signal.gene.Index), signal, tables))
    return gather(data, genes, found, threshold)


class _LocusFinder:
    """The loci among the significant `genes` of one chromosome, which are listed best first."""

    def __init__(self, data: TraitData, scores: ZScores, genes: pd.DataFrame, threshold: float) -> None:
        self._data, self._scores, self._genes, self._threshold = data, scores, genes, threshold
        self._get_extent = cache(self._find_extent)
        self._get_distant_weight = cache(self._estimate_distant_weight)

    def find_loci(self) -> tuple[list[Signal], list[Interval]]:
        """Find the signals, join those that point to one gene, and map each given the others."""
        signals, loci = self._find_signals(), dict[int, Signal]()
        intervals = [self._map_signal(signal, signals) for signal in signals]
        for index, signal in enumerate(signals):
            owner = next((other for other in loci if same_gene(intervals[other], intervals[index])), None)
            if owner is None:
                loci[index] = signal
                continue
            leads = np.array([loci[owner].lead, signal.lead])
            z = self._score_snps([loci[other].lead for other in loci if other < owner], leads)[0]
            loci[owner].lead = int(leads[np.sum(z * z, axis=1).argmax()])
            loci[owner].members += signal.members
        if len(loci) == len(signals):
            return signals, intervals
        signals = list(loci.values())
        return signals, [self._map_signal(signal, signals) for signal in signals]

    def _find_signals(self) -> list[Signal]:
        """From the best gene down, a gene that is significant given the signals so far gives a new one."""
        signals, seeds, r_error = list[Signal](), self._genes["lead"].to_numpy(int), self._scores.r_error
        for gene in self._genes.itertuples():
            leads, rows = [signal.lead for signal in signals], np.asarray(gene.snps)
            log_p, start = (
                self._test_gene(log_p_of(gene), rows, leads) if leads else (log_p_of(gene), gene.lead)
            )
            if leads and log_p >= np.log(self._threshold):
                z, columns = self._scores.read(np.r_[gene.lead, leads])
                r = np.abs(columns[:, 0] @ columns[:, 1:]) + np.isin(leads, rows)
                signals[int(np.argmax(r * np.linalg.norm(z[1:], axis=1)))].members.append(gene.Index)
            else:
                scorer = partial(self._score_snps, leads)
                lead = find_best_snp(self._data, scorer, int(start), seeds, self._threshold, r_error)
                signals.append(Signal(gene, lead, log_p, np.empty((0, 0)), [gene.Index]))
        return signals

    def _test_gene(self, log_p: float, rows: Ints, leads: list[int]) -> tuple[float, int]:
        """Return a gene's log p-value and best SNP given `leads`, from its marginal `log_p` and its SNPs.

        Conditioning is taken to weaken the gene as much as it weakens the combination of its SNPs' tests. If
        it takes much of that, or rests on uncertain correlations, the combination must pass by itself. No SNP
        is allowed to gain, since a wrong r would then make a signal of a null SNP.
        """
        z, _, error_variances = self._condition_on(leads, rows)
        before = compute_log_p(self._scores.read(rows)[0])
        after = np.maximum(compute_log_p(z), before)
        marginal, conditional = (
            cauchy_log_p(one, np.full(len(rows), 1 / len(rows))) for one in (before, after)
        )
        log_p += conditional - marginal
        if (
            np.isin(leads, rows).any()
            or conditional > marginal / 2
            or error_variances.max() > MAX_ERROR_VARIANCE
        ):
            log_p = max(log_p, conditional)
        return log_p, int(rows[after.argmin()])

    def _map_signal(self, signal: Signal, signals: list[Signal]) -> Interval:
        data, scores, lead = self._data, self._scores, signal.lead
        scorer = partial(self._score_snps, [other.lead for other in signals if other is not signal])
        start, end = find_bounds(data, scorer, signal, self._genes.loc[signal.members])
        rows, counts = thin_snps(data, scorer, data.between(data.chrom_of(lead), start, end), lead)
        (z, columns), r2 = scorer(rows), r2_with(data, lead, rows)
        # The errors of the SNPs' correlations with the cause are correlated as the SNPs are. So they multiply
        # the covariance of z, and no signal tells SNPs apart better than one with a chi-square of 1 / var(r).
        variance = 1 + scores.noise + scores.r_error**2 * np.sum(z * z, axis=1).max()
        tempered = IntervalScores(z / np.sqrt(variance), columns, data.pos[rows], counts=counts)
        candidates = ranked_candidates(data, tempered, lead, start, end, rows, r2)
        return Interval(start, end, rows, compute_log_p(z), r2, candidates)

    def _score_snps(self, leads: list[int], rows: Ints) -> tuple[Floats, Floats]:
        return self._condition_on(leads, rows)[:2]

    def _condition_on(self, leads: list[int], rows: Ints) -> tuple[Floats, Floats, Floats]:
        """Call `ZScores.condition_on`, with a weight of 1 for r near a lead or beyond chance.

        Elsewhere r is mostly sampling error and is shrunk, so that a strong signal does not hide the rest of
        its chromosome.
        """
        weights = np.ones((len(leads), len(rows)))
        if leads and self._scores.r_error:
            lead_columns, columns = np.hsplit(self._scores.read(np.r_[leads, rows])[1], [len(leads)])
            in_ld = np.abs(lead_columns.T @ columns) >= CHANCE_Z * self._scores.r_error
            weights[~(in_ld | self._mask_extents(leads, rows))] = self._get_distant_weight(*leads)
        return self._scores.condition_on(leads, weights, rows)

    def _find_extent(self, lead: int) -> tuple[int, int]:
        return find_extent(find_neighbourhood(self._data, self._scores.read, lead, np.zeros(0, int)), lead)

    def _mask_extents(self, leads: list[int], rows: Ints) -> Bools:
        """Return leads x rows: whether the SNP lies within the extent of the lead's signal."""
        first, last = np.array([self._get_extent(lead) for lead in leads]).T[:, :, None]
        return (first <= rows) & (rows <= last)

    @cached_property
    def _background(self) -> tuple[Ints, Floats, Floats]:
        """The rows, z-scores and columns of SNPs that are evenly spread over the chromosome."""
        rows = self._data.chromosomes[self._data.chrom_of(self._genes["lead"].iat[0])]
        rows = rows[thinned(len(rows), min(BACKGROUND_SNPS, get_snp_limit(self._data)))]
        return rows, *self._scores.read(rows)

    def _estimate_distant_weight(self, *leads: int) -> float:
        """Bound the regression of the true r on its estimate, for SNPs beyond the extents of `leads`.

        Population structure gives them small true correlations, and their z-scores then follow r z. The
        slope and its standard error are added and doubled, since such correlations have heavy tails. Too
        large a weight only costs power.
        """
        (rows, z, columns), (lead_z, lead_columns) = self._background, self._scores.read(np.array(leads))
        distant = ~self._mask_extents(list(leads), rows).any(axis=0)
        if distant.sum() < MIN_BACKGROUND_SNPS:
            return 1.0
        observed = z[distant].clip(-MAX_BACKGROUND_Z, MAX_BACKGROUND_Z).ravel()
        predicted = ((lead_columns.T @ columns)[:, distant].T @ lead_z).ravel()
        information = max(float(predicted @ predicted), 1e-12)
        slope, error = predicted @ observed / information, np.linalg.norm(predicted * observed) / information
        return float(np.clip(2 * (np.maximum(slope, 0) + error), 0, 1))
