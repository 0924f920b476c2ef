"""Tag SNPs, which keep the time and memory of a large window's tests linear in its SNPs.

Tests of a whole window factor matrices with a row for each SNP. In a window of more than `MOST_SNPS`, they
see only that many tags, each standing for a group of SNPs in LD. The groups do not depend on the trait, so
p-values stay exact. What is lost is the part of a SNP that its tag does not explain, which the single-SNP
tests and the search of haplotypes still see.
"""

from collections.abc import Callable
from functools import wraps
from typing import NamedTuple

import numpy as np

from gwaskpsi.arrays import Ints
from gwaskpsi.genes.clusters import cluster_snps
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.scores import GeneScores
from gwaskpsi.settings import Settings

MOST_SNPS = 300

Test = Callable[[GeneScores, Settings], Outcome]


class Tags(NamedTuple):
    """A window's tag SNPs. In a window that is not large, every SNP is its own tag."""

    gene: GeneScores  # of the tags alone
    snps: Ints  # the tags, among the window's SNPs
    of_snp: Ints  # each SNP's tag, among the tags

    @property
    def counts(self) -> Ints:
        """How many SNPs each tag stands for: its weight in a kernel."""
        return np.bincount(self.of_snp)

    def noted(self, outcome: Outcome) -> Outcome:
        """Say in an outcome's note if SNPs were replaced by tags.

        Parameters
        ----------
        outcome : Outcome

        Returns
        -------
        Outcome
            The same, if it has a note already.
        """
        if outcome.note or len(self.snps) == len(self.of_snp):
            return outcome
        return outcome._replace(note=f"tested on {len(self.snps)} tag SNPs")


def choose_tags(gene: GeneScores) -> Tags:
    """Group a window's SNPs by LD, and take from each group the SNP with the most r2 to the others.

    Stretches of neighbouring SNPs are clustered apart, in rounds that each keep at least a quarter. So no LD
    matrix has more than 2 * `MOST_SNPS` rows, and distant proxies meet in a later round.

    Parameters
    ----------
    gene : GeneScores

    Returns
    -------
    Tags
    """
    if gene.size <= MOST_SNPS:
        return Tags(gene, np.arange(gene.size), np.arange(gene.size))
    return gene.once(_choose_tags)


def _choose_tags(gene: GeneScores) -> Tags:
    snps = tag_of = np.arange(gene.size)
    while len(snps) > MOST_SNPS:
        goal, counts, new_tag = max(MOST_SNPS, len(snps) // 4), np.bincount(tag_of), np.arange(gene.size)
        for part in np.array_split(snps, -(-len(snps) // (2 * MOST_SNPS))):
            ld = _subset(gene, part).ld
            labels = cluster_snps(ld, goal * len(part) // len(snps))
            explained = (ld**2 * (labels == labels[:, None])) @ counts[part]
            order = np.lexsort((-explained.round(7), labels))  # position breaks ties
            new_tag[part] = part[order[np.searchsorted(labels[order], labels)]]
        tag_of = new_tag[tag_of]
        snps = np.unique(tag_of)
    return Tags(_subset(gene, snps), snps, np.searchsorted(snps, tag_of))


def _subset(gene: GeneScores, snps: Ints) -> GeneScores:
    if gene.samples is not None:
        return gene.samples.block.gene(gene.samples.snps[snps])
    kept = np.flatnonzero(np.isin(gene.snp_of, snps))
    cov, ld = gene.cov[np.ix_(kept, kept)], gene.ld[np.ix_(snps, snps)]
    snp_of = np.searchsorted(snps, gene.snp_of[kept])
    return GeneScores(gene.u[kept], cov, ld, gene.weights[kept], gene.n, tails=gene.tails, snp_of=snp_of)


def through_tags(test: Test) -> Test:
    """Make a test see only the tags of a large window.

    Parameters
    ----------
    test : callable
        ``test(gene, settings) -> Outcome``.

    Returns
    -------
    callable
        The same, with any SNPs that it selects numbered as in the whole window.
    """

    @wraps(test)
    def tagged(gene: GeneScores, settings: Settings) -> Outcome:
        tags = choose_tags(gene)
        outcome = test(tags.gene, settings)
        return tags.noted(outcome._replace(selected=tuple(int(tags.snps[snp]) for snp in outcome.selected)))

    return tagged
