"""Null rates and power of `--joint`, for four traits simulated on a real panel.

    python scripts/validation/joint.py null --bfile PANEL
    python scripts/validation/joint.py power --bfile PANEL

The genes are tiles that do not overlap. Polygenes lie on every other chromosome, and the rest are tested.
Each trait has its own h2, from 0.3 to 0.7, and lacks its own 15% of the samples.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import gwaskpsi
from gwaskpsi.io.genotypes import open_genotypes

TRAITS = list("abcd")
EFFECTS = {"same sign": [1, 1, 1, 1], "opposite signs": [1, 1, -1, -1], "one trait": [1.3, 0, 0, 0]}
MISSING = 0.15


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


class Panel:
    def __init__(self, args):
        genotypes = open_genotypes(bfile=args.bfile)
        dosages = genotypes.read(np.arange(len(genotypes.snps)), np.arange(len(genotypes.samples)))
        common = np.abs(np.nanmean(dosages, axis=0) - 1) < 0.85
        snps = genotypes.snps[common].reset_index(drop=True)
        self.x, self.samples = np.nan_to_num(standardised(dosages[:, common])), genotypes.samples[["iid"]]
        self.polygenes = snps["chrom"].factorize()[0] % 2 == 1
        tiles = snps.assign(start=snps["pos"] // args.tile * args.tile + 1)[~self.polygenes]
        tiles["gene"] = tiles["chrom"].astype(str) + "_" + tiles["start"].astype(str)
        genes = tiles[["gene", "chrom", "start"]].drop_duplicates()
        self.members, self.chromosomes = (
            tiles.groupby("gene").groups,
            genes.groupby("chrom")["gene"].agg(list),
        )
        genes["end"] = genes["start"] + args.tile - 1
        self.options = {"bfile": args.bfile, "genes": genes, "window": 0, "trait": TRAITS, "joint": True}
        self.rng = np.random.default_rng(args.seed)

    def traits(self, genetic, residual):
        """Traits of variance 1 with these correlations."""
        rng, h2 = self.rng, self.rng.uniform(0.3, 0.7, 4)
        effects, noise = (
            rng.multivariate_normal(np.zeros(4), r + (1 - r) * np.eye(4), size)
            for r, size in ((genetic, self.polygenes.sum()), (residual, len(self.x)))
        )
        return standardised(self.x[:, self.polygenes] @ effects) * np.sqrt(h2) + noise * np.sqrt(1 - h2)

    def scan(self, y, **options):
        y = pd.DataFrame(y, columns=TRAITS).mask(self.rng.random(y.shape) < MISSING)
        return gwaskpsi.scan(**self.options, pheno=self.samples.join(y), **options)


def null(panel, args):
    """The separate scans run `acat` alone, which does not change the joint test."""
    tables = []
    for index in range(args.studies):
        genetic, residual = [(0.8, 0.1), (0.6, 0.6), (0.1, 0.8)][index % 3]
        result = panel.scan(panel.traits(genetic, residual), methods="acat", screen=args.screen)["joint"]
        tables.append(result.genes[[f"p_{name}" for name in result.run["methods"]]])
    p = pd.concat(tables)
    print(f"{p['p_joint'].count():,} genes")
    print(
        pd.DataFrame({f"rate / {a:g}": (p < a).sum() / p["p_joint"].count() / a for a in (1e-2, 1e-3)}).round(
            2
        )
    )


def power(panel, args):
    """A gene on each tested chromosome acts through one or three SNPs. An effect of 1 has n R2 = --signal."""
    rng, rows = panel.rng, []
    whole = panel.scan(panel.traits(0.5, 0.5), screen=True)
    for index in range(args.studies):
        correlation = [0.0, 0.3, 0.6][index % 3]
        y, genes = panel.traits(correlation, correlation), [rng.choice(own) for own in panel.chromosomes]
        kinds = [list(EFFECTS)[(index // 3 + place) % 3] for place in range(len(genes))]
        for gene, kind in zip(genes, kinds, strict=True):
            snps = rng.permutation(panel.members[gene])[: rng.choice([1, 3])]
            acts = standardised(panel.x[:, snps] @ rng.uniform(0.5, 1, len(snps)))
            y += np.sqrt(args.signal / len(y)) * np.outer(acts, EFFECTS[kind])
        results = panel.scan(y, gene_list=genes, screen=True)
        excess = {
            name: one.genes.set_index("gene")["p"] / whole[name].run["threshold"]
            for name, one in results.items()
        }
        separate = pd.concat([excess[name] for name in TRAITS], axis=1).min(axis=1) * len(TRAITS)
        rows += [
            (correlation, k, excess["joint"][g] < 1, separate[g] < 1)
            for g, k in zip(genes, kinds, strict=True)
        ]
    found = pd.DataFrame(rows, columns=["correlation", "kind", "joint", "separate"]).set_index(
        ["correlation", "kind"]
    )
    print(f"{len(found)} genes", *(found.groupby(by).mean().round(2) for by in found.index.names), sep="\n")
    print(found.mean().round(3))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["null", "power"])
    parser.add_argument("--bfile", required=True)
    parser.add_argument("--screen", action="store_true")
    for name, default in {"tile": 200_000, "studies": 27, "signal": 20, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    {"null": null, "power": power}[args.measure](Panel(args), args)


if __name__ == "__main__":
    main()
