"""Scores of genotypes in memory, as a scan makes them."""

import numpy as np

from gwaskpsi.genes.genotypes import BlockGenotypes
from gwaskpsi.scores import BlockScores


def block_of(dosages, model, sigma=None, ploidy=2):
    return BlockScores(BlockGenotypes(dosages, ploidy), model, sigma)


def gene_of(dosages, model, sigma=None, ploidy=2):
    return block_of(dosages, model, sigma, ploidy).gene(np.arange(dosages.shape[1]))
