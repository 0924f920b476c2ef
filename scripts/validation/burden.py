"""Calibration and power of the burden tests, through `gwaskpsi.scan`, on sequenced lines with consequences.

python scripts/validation/burden.py null  PREFIX EFFECTS GENES --traits 100 --samples 400
python scripts/validation/burden.py power PREFIX EFFECTS GENES --traits 40
"""

import argparse

import numpy as np
import pandas as pd
from crop_formats import everything, polygenic_traits, sheet, standardised
from scipy.stats import norm

import gwaskpsi
from gwaskpsi.io.genotypes import open_genotypes
from gwaskpsi.runs import plan

plan.BACKGROUND_GENES = 0  # they only serve the report's verdict, and would take most of the time
BURDENS = ["burden_lof", "burden_coding"]


def null_traits(dosages: np.ndarray, count: int, rng) -> dict[str, np.ndarray]:
    """Traits with no causal gene. All follow the structure, with a heritability of a half."""
    common = dosages[:, np.abs(np.nanmean(dosages, axis=0) - 1) < 0.9]
    scaled = standardised(common[:, ::5])
    first = np.linalg.eigh(scaled @ scaled.T)[1][:, -1:]
    group = first > np.median(first)

    def draw() -> np.ndarray:
        return polygenic_traits(common, count, rng)

    return {
        "polygenic": draw(),
        "skewed": np.exp(draw()),
        "groups of unequal mean and variance": draw() + group * (1 + rng.normal(size=(len(group), count))),
        "binary, 20% cases": 1.0 * (draw() > 0.84),
    }


def calibration(inputs: dict, ids, dosages: np.ndarray, args, rng) -> None:
    for name, traits in null_traits(dosages, args.traits, rng).items():
        if args.kinds and name.split()[0].strip(",") not in args.kinds:
            continue
        options = (
            {"screen": True, "alpha": 0.004} if args.omnibus else {"methods": BURDENS[::-1], "window": 1000}
        )
        results = gwaskpsi.scan(**inputs, pheno=sheet(ids, traits), trait="all", **options)
        genes = pd.concat([result.genes for result in results.values()])
        for column in ["p"] if args.omnibus else [f"p_{method}" for method in BURDENS]:
            p = genes[column].dropna()
            rates = [
                f"{np.mean(p < a) / a:.2f} at {a:g} ({np.sum(p < a)})" for a in (1e-2, 1e-3)[args.omnibus :]
            ]
            print(f"{name}: {column}, {len(p):,} tests, rate / alpha: {', '.join(rates)}", flush=True)


def power(inputs: dict, ids, dosages: np.ndarray, genotypes, args, rng) -> None:
    """Most of one gene's damaging alleles below 5% act. Both scans get a whole genome's threshold."""
    frequency = np.nanmean(dosages, axis=0) / 2
    minor = np.nan_to_num(np.where(frequency > 0.5, 2 - dosages, dosages))
    rare = np.flatnonzero((np.abs(frequency - 0.5) > 0.45) & (minor.sum(axis=0) > 0))
    effects = genotypes.effects.query("consequence != 'other'")
    effects = effects[effects["snp"].isin(rare)]
    variants = {gene: table["snp"].to_numpy() for gene, table in effects.groupby("gene") if len(table) >= 4}
    causal = rng.choice(list(variants), args.traits)
    common = dosages[:, np.abs(frequency - 0.5) <= 0.45]
    traits = np.sqrt(1 - args.explained) * polygenic_traits(common, args.traits, rng)
    for index, gene in enumerate(causal):
        acting = rng.permutation(variants[gene])[: round(args.acting * len(variants[gene]))]
        carriers = minor[:, acting].max(axis=1)
        traits[:, index] += np.sqrt(args.explained) * carriers / carriers.std()
    alpha = 0.05 * np.ptp(genotypes.snps["pos"]) / args.genome
    given = {**inputs, "pheno": sheet(ids, traits), "trait": "all", "screen": True, "alpha": alpha}

    # The SNP scan's threshold: the number of independent SNPs, from the best of each of many null draws
    columns = standardised(dosages).astype(np.float32) / np.sqrt(len(ids))
    best = np.abs(rng.standard_normal((2000, len(ids)), np.float32) @ columns).max(axis=1)
    n_effective = 0.05 / np.quantile(2 * norm.sf(best), 0.05)
    results = gwaskpsi.scan(**given)
    every_snp = gwaskpsi.scan(**given | {"effects": None, "maf": 0, "methods": "acat", "alpha": 1e-100})
    found = pd.DataFrame(
        {
            "gene scan": result.genes.set_index("gene")["p"][gene] < result.run["threshold"],
            "as the candidate": gene in set(result.loci["candidate"]),
            "SNP scan": result.snps["p"].min() < alpha / n_effective,
            "SNP scan with --maf 0": every_snp[name].snps["p"].min() < alpha / n_effective,
        }
        for gene, (name, result) in zip(causal, results.items(), strict=True)
    )
    threshold = np.median([result.run["threshold"] for result in results.values()])
    print(f"{len(variants)} genes; thresholds {threshold:.1e} for genes, {alpha / n_effective:.1e} for SNPs")
    print(found.mean().round(2).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=["null", "power"])
    for name in ("bfile", "effects", "genes"):
        parser.add_argument(name)
    parser.add_argument("--traits", type=int, default=40)
    parser.add_argument("--samples", type=int, help="a random subset, in which carriers are fewer")
    parser.add_argument("--kinds", nargs="+", help="null: the first words of the kinds of trait to run")
    parser.add_argument("--omnibus", action="store_true", help="null: the gene's p, not the burden tests")
    parser.add_argument("--explained", type=float, default=0.04, help="power: the gene's share of variance")
    parser.add_argument("--acting", type=float, default=0.8, help="power: the share of its alleles that act")
    parser.add_argument("--genome", type=float, default=373e6, help="power: the genome's length")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng, genotypes = np.random.default_rng(args.seed), open_genotypes(bfile=args.bfile, effects=args.effects)
    rows = np.sort(rng.permutation(len(genotypes.samples))[: args.samples])
    ids, dosages = genotypes.samples["iid"].iloc[rows], everything(genotypes)[rows]
    region = f"{genotypes.snps['chrom'][0]}:{genotypes.snps['pos'].min()}-{genotypes.snps['pos'].max()}"
    inputs = {"bfile": args.bfile, "effects": args.effects, "genes": args.genes, "region": region}
    if args.check == "null":
        calibration(inputs, ids, dosages, args, rng)
    else:
        power(inputs, ids, dosages, genotypes, args, rng)


if __name__ == "__main__":
    main()
