"""Agreement, null rates and power of `--sumstats`, on the output of PLINK 2 or GEMMA for simulated traits.

    python scripts/validation/sumstats.py agreement --bfile PANEL
    python scripts/validation/sumstats.py null --bfile PANEL --program gemma
    python scripts/validation/sumstats.py power --bfile PANEL --reference 200

The genes are tiles that do not overlap. With --reference, so many samples are kept out of the GWAS to be its
LD reference; otherwise the GWAS's own samples are. Traits for GEMMA are polygenic.
"""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import gwaskpsi
from gwaskpsi.io.genotypes import open_genotypes
from gwaskpsi.psi.tails import quadratic_tail

ARCHITECTURES = {"one SNP": 1, "three SNPs": 3, "all SNPs": None}
GENOME_WIDE = 2.5e-6


def standardised(values):
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)


def run(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


class Study:
    """A panel, split into the samples of a GWAS and those of its reference."""

    def __init__(self, args, folder, rng):
        self.args, self.folder, self.rng = args, folder, rng
        self.genotypes = genotypes = open_genotypes(bfile=args.bfile)
        order, snps = rng.permutation(len(genotypes.samples)), genotypes.snps
        self.cohort = np.sort(order[args.reference :])
        reference = order[: args.reference] if args.reference else self.cohort
        dosages = genotypes.read(np.arange(len(snps)), np.arange(len(order)))
        dosages = np.where(np.isnan(dosages), np.nanmean(dosages, axis=0), dosages)
        self.x, self.reference = standardised(dosages[self.cohort]), standardised(dosages[reference])
        self.common = np.all(
            [np.abs(dosages[rows].mean(axis=0) - 1) <= 0.9 for rows in (self.cohort, reference)], 0
        )

        tiles = snps.assign(start=snps["pos"] // args.tile * args.tile + 1)[self.common]
        self.members = {
            f"{chrom}_{start}": rows
            for (chrom, start), rows in tiles.groupby(["chrom", "start"]).groups.items()
        }
        genes = tiles[["chrom", "start"]].drop_duplicates()
        genes = genes.assign(
            gene=genes["chrom"].astype(str) + "_" + genes["start"].astype(str),
            end=genes["start"] + args.tile - 1,
        )
        self.options = {
            "bfile": args.bfile,
            "genes": genes,
            "window": 0,
            "keep": genotypes.samples.iloc[reference, :2],
        }
        if args.program == "gemma":
            self.kinship = self.x[:, self.common] @ self.x[:, self.common].T / self.common.sum()
            whole = np.eye(len(order))
            whole[np.ix_(self.cohort, self.cohort)] = self.kinship
            np.savetxt(folder / "kinship.txt", whole, "%.6g")

    def background(self):
        noise = self.rng.standard_normal(len(self.x))
        if self.args.program != "gemma":
            return noise
        polygenes = self.x[:, self.common] @ self.rng.standard_normal(self.common.sum())
        return standardised(standardised(polygenes) + noise)

    def gwas(self, y):
        """The path of the program's own output."""
        folder, bfile = self.folder, self.args.bfile
        table = self.genotypes.samples[["fid", "iid"]].assign(y=pd.Series(y, self.cohort))
        if self.args.program == "gemma":
            table["y"].to_csv(folder / "y.txt", index=False, header=False, na_rep="NA")
            inputs = "-bfile", bfile, "-p", folder / "y.txt", "-k", folder / "kinship.txt"
            run("gemma", *inputs, "-lmm", 1, "-maf", 0.05, "-outdir", folder, "-o", "gwas")
            return folder / "gwas.assoc.txt"
        table.to_csv(folder / "y.txt", sep="\t", index=False, header=["FID", "IID", "y"], na_rep="NA")
        inputs = "--bfile", bfile, "--pheno", folder / "y.txt", "--allow-extra-chr", "--threads", 1
        run("plink2", *inputs, "--glm", "allow-no-covars", "--out", folder / "gwas")
        return folder / "gwas.y.glm.linear"

    def scan(self, y, **options):
        return gwaskpsi.scan(**self.options | options, sumstats=self.gwas(y), trait="y")["y"]

    def sum_of_chi_squares(self, result, gene):
        """The test of MAGMA's mean model and of fastBAT, with the reference's own LD."""
        ids = self.genotypes.snps["snp"][self.members[gene]]
        p = ids.map(result.snps.set_index("snp")["p"]).dropna()
        columns = self.reference[:, p.index].astype(float)
        values = np.linalg.eigvalsh(columns.T @ columns / len(columns)).clip(0)
        return np.exp(quadratic_tail(values, stats.chi2.isf(p, 1).sum(), 10**6, True))


def agreement(study):
    """Kendall's tau with the scan of the genotypes under the same model."""
    y, genes = (
        study.background(),
        study.rng.choice(list(study.members), study.args.genes, replace=False).tolist(),
    )
    summary = study.scan(y, gene_list=genes)
    pheno = study.genotypes.samples.iloc[study.cohort, :2].assign(y=y)
    options = {"pheno": pheno, "gene_list": genes, "structure": "none", "transform": "none"}
    direct = gwaskpsi.scan(**study.options, **options, methods=summary.run["methods"][1:])["y"]
    both = summary.genes.merge(direct.genes, on="gene")
    for name in direct.run["methods"]:
        pairs = both[[f"p_{name}_x", f"p_{name}_y"]].dropna()
        print(f"{name:15} {len(pairs):5} genes  tau {pairs.corr('kendall').iat[0, 1]:.3f}")


def null(study):
    results = [
        study.scan(study.background(), methods=study.args.methods, screen=study.args.screen)
        for _ in range(study.args.traits)
    ]
    p = pd.concat([result.genes[[f"p_{name}" for name in result.run["methods"]]] for result in results])
    print(
        f"{p.count().iloc[0]:,} genes. The reference's fit, for the first trait: {results[0].run['sumstats']}"
    )
    print(pd.DataFrame({f"rate / {a:g}": (p < a).sum() / p.count() / a for a in (1e-2, 1e-3)}).round(2))


def power(study):
    """Each planted gene has a non-centrality of 32, and together they explain up to 40% of the trait."""
    rng, share, rows = study.rng, 32 / len(study.x), []
    large = [gene for gene, snps in study.members.items() if len(snps) >= 5]
    for _ in range(study.args.traits):
        genes = rng.choice(large, max(int(0.4 / share), 1), replace=False).tolist()
        kinds = [list(ARCHITECTURES)[(len(rows) + index) % 3] for index in range(len(genes))]
        y = study.background() * np.sqrt(1 - share * len(genes))
        for gene, kind in zip(genes, kinds, strict=True):
            snps = rng.permutation(study.members[gene])[: ARCHITECTURES[kind]]
            y += np.sqrt(share) * standardised(study.x[:, snps] @ rng.standard_normal(len(snps)))
        result = study.scan(y, gene_list=genes, methods="omnibus")
        p = result.genes.set_index("gene")["p"]
        rows += [(k, p[g], study.sum_of_chi_squares(result, g)) for g, k in zip(genes, kinds, strict=True)]
    found = pd.DataFrame(rows, columns=["kind", "p", "sum of chi-squares"]).set_index("kind") < GENOME_WIDE
    print(f"{len(found)} genes\n{found.groupby('kind').mean().round(2)}\nmean\n{found.mean().round(3)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["agreement", "null", "power"])
    parser.add_argument("--bfile", required=True)
    parser.add_argument("--program", choices=["plink2", "gemma"], default="plink2")
    parser.add_argument("--methods", default="omnibus,acat,ridge,skat,pairs")
    parser.add_argument("--screen", action="store_true")
    for name, default in {"reference": 0, "tile": 40_000, "traits": 10, "genes": 300, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        study = Study(args, Path(folder), np.random.default_rng(args.seed))
        {"agreement": agreement, "null": null, "power": power}[args.measure](study)


if __name__ == "__main__":
    main()
