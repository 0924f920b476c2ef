"""Error rate and power of `enrich`, on traits simulated on a real panel and scanned by `gwaskpsi.scan`.

    python scripts/validation/gene_sets.py --bfile PANEL --genes GENES.tsv --gene-sets SETS.gmt

The peer is a rank-sum test, at the threshold that gives a significant set in 5% of the same null traits.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy import sparse

import gwaskpsi
from gwaskpsi.enrichment.api import in_genome_order, score_sets
from gwaskpsi.enrichment.sets import GeneSet, read_sets
from gwaskpsi.genes.windows import window_ranges
from gwaskpsi.io.annotation import read_annotation
from gwaskpsi.io.genotypes import open_genotypes
from gwaskpsi.io.ledger import Ledger

NULL_KINDS = ("noise", "polygenic", "tandem QTL")
PLANTED, BATCH = 25, 25


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


class Panel:
    """Genotypes, and the SNPs within 2 kb of each gene."""

    def __init__(self, bfile, genes, gene_sets):
        self.genotypes = open_genotypes(bfile=bfile)
        samples, snps = self.genotypes.samples, self.genotypes.snps
        dosages = self.genotypes.read(np.arange(len(snps)), np.arange(len(samples)))
        common = np.abs(np.nanmean(dosages, axis=0) - 1) < 0.8
        self.snps, self.x = snps[common], np.nan_to_num(standardised(dosages[:, common]))
        self.genes = in_genome_order(read_annotation(genes, self.genotypes, Ledger()))
        self.sets = read_sets(gene_sets, self.genes, Ledger())
        self.first, self.stop = window_ranges(self.genes, self.snps, 2000, 2000)
        self.typed = np.flatnonzero(self.stop > self.first)
        # The middle genes of tandem families: seven or more members of a set within a run of 15 genes.
        arrays = [one.members[3:-3][one.members[6:] - one.members[:-6] < 15] for one in self.sets]
        self.tandem = np.intersect1d(np.concatenate(arrays), self.typed)

    def acts(self, genes, rng):
        """The standardised sum of one SNP of each gene."""
        snps = rng.integers(self.first[genes], self.stop[genes])
        return standardised(self.x[:, snps] @ rng.choice([-1.0, 1.0], len(snps)))

    def trait(self, kind, rng):
        """A trait, and the genes of the set that is planted in it."""
        noise, planted = rng.standard_normal(len(self.x)), rng.choice(self.typed, PLANTED, replace=False)
        polygenes = standardised(self.x[:, rng.choice(self.x.shape[1], 500)] @ rng.standard_normal(500))
        if kind == "tandem QTL":
            return 1.5 * self.acts(rng.choice(self.tandem, 1), rng) + 0.7 * (polygenes + noise), planted
        genetic = {"noise": 0, "polygenic": 1.5 * polygenes, "planted": 1.5 * self.acts(planted, rng)}
        return genetic[kind] + noise, planted


def scans(panel, traits, options):
    """Each trait's table of genes."""
    for first in range(0, len(traits), BATCH):
        names = [f"t{index}" for index in range(first, min(first + BATCH, len(traits)))]
        pheno = panel.genotypes.samples[["iid"]].assign(**dict(zip(names, traits[first:], strict=False)))
        results = gwaskpsi.scan(pheno=pheno, trait=names, **options)
        yield from (results[name].genes for name in names)


def rank_sums(genes, sets):
    """The normal deviate of each set's Wilcoxon statistic."""
    ranks = genes["neg_log10_p"].rank()
    rows = np.repeat(np.arange(len(sets)), [len(one.members) for one in sets])
    columns = np.concatenate([one.members for one in sets])
    holds = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(sets), len(genes)))
    size = np.maximum(holds @ ranks.notna().to_numpy(float), 1)
    total = holds @ (ranks - ranks.mean()).fillna(0).to_numpy()
    return total / (ranks.std() * np.sqrt(size * (1 - size / ranks.count())))


def measure(panel, nulls, planted, options, seed):
    rng = np.random.default_rng(seed)
    kinds = [NULL_KINDS[index % 3] for index in range(nulls)] + ["planted"] * planted
    traits, extras = zip(*(panel.trait(kind, rng) for kind in kinds), strict=True)
    rows = []
    for kind, extra, genes in zip(kinds, extras, scans(panel, traits, options), strict=True):
        genes = in_genome_order(genes)
        assert genes["gene"].tolist() == panel.genes["gene"].tolist()
        sets = [*panel.sets, GeneSet("planted", "", np.sort(extra))]
        table, peer = score_sets(genes, sets).set_index("set"), rank_sums(genes, sets)
        if kind == "planted":
            rows.append((kind, table.at["planted", "p_adjusted"] < 0.05, peer[-1], np.nan))
        else:
            rows.append((kind, table["p_adjusted"].min() < 0.05, peer.max(), (table["p"] < 1e-3).mean()))
    found = pd.DataFrame(rows, columns=["kind", "enrich", "rank_sum", "p_below_1e-3"])
    threshold = found["rank_sum"][found["kind"] != "planted"].quantile(0.95)
    print(f"The rank-sum test's simulated threshold is z = {threshold:.2f}. Traits with a significant set:")
    found["rank_sum"] = found["rank_sum"] > threshold
    found = pd.concat([found, found[found["kind"] != "planted"].assign(kind="all null")]).groupby("kind")
    print(found.mean().assign(traits=found.size()).round(4).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("--bfile", "--genes", "--gene-sets"):
        parser.add_argument(name, required=True)
    parser.add_argument("--nulls", type=int, default=201)
    parser.add_argument("--planted", type=int, default=50)
    parser.add_argument("--methods", help="Default: all. The scans use --screen.")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    options = {"bfile": args.bfile, "genes": args.genes, "methods": args.methods, "screen": True}
    measure(Panel(args.bfile, args.genes, args.gene_sets), args.nulls, args.planted, options, args.seed)


if __name__ == "__main__":
    main()
