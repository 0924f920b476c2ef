"""Simulated traits on a real panel, for power.py and error_rate.py."""

import argparse

import numpy as np
import pandas as pd

from gwaskpsi.io.genotypes import open_genotypes

# The omnibus has a part for each of these ...
ARCHITECTURES = ("one_snp", "three_snps", "cluster", "all_snps", "haplotypes")
ARCHITECTURES += ("exclusive_or", "product", "both_alleles", "any_allele")
# ... and for none of these.
OTHER_ARCHITECTURES = ("untyped_snp", "recessive_or_threshold", "three_way")
KINSHIP_SNPS = 5_000


class Panel:
    """The samples of a PLINK panel, and polygenic backgrounds for them."""

    def __init__(self, bfile: str) -> None:
        genotypes = open_genotypes(bfile=bfile)
        self.ids = genotypes.samples[["fid", "iid"]].rename(columns=str.upper)
        self.n = len(self.ids)
        snps = np.unique(np.linspace(0, len(genotypes.snps) - 1, KINSHIP_SNPS).astype(int))
        dosages = genotypes.read(snps, np.arange(self.n))
        self.background = standardised(dosages[:, np.abs(np.nanmean(dosages, axis=0) - 1) <= 0.9])

    def noise(self, heritability: float, rng: np.random.Generator) -> np.ndarray:
        """A trait of variance 1, to which each of thousands of SNPs adds a little."""
        genetic = self.background @ rng.normal(size=self.background.shape[1])
        return heritability**0.5 * genetic / genetic.std() + (1 - heritability) ** 0.5 * rng.normal(
            size=self.n
        )

    def sheet(self, traits: dict) -> pd.DataFrame:
        return self.ids.join(pd.DataFrame(traits))


def standardised(dosages: np.ndarray) -> np.ndarray:
    centred = np.nan_to_num(dosages - np.nanmean(dosages, axis=0))
    return centred / np.maximum(centred.std(axis=0), 1e-9)


def cases(liability: np.ndarray, share: float | None) -> np.ndarray:
    """The trait itself or, given a share, whether each sample is among the highest."""
    return liability if share is None else (liability > np.quantile(liability, 1 - share)) * 1.0


def genetic_value(
    architecture: str, dosages: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, list[int]]:
    """What a window adds to each sample's trait, on any scale, and the SNPs to hide from the scan."""
    dosages = np.where(np.isnan(dosages), np.nanmedian(dosages, axis=0).round(), dosages)
    minor = np.where(dosages.mean(axis=0) > 1, 2 - dosages, dosages)
    scaled, size = standardised(minor), minor.shape[1]
    chosen = rng.choice(size, 3, replace=False)
    (first, second, third), (a, b, c) = scaled[:, chosen].T, (minor[:, chosen] > 0).T
    match architecture:
        case "one_snp" | "untyped_snp":
            return first, [chosen[0]] * (architecture == "untyped_snp")
        case "three_snps":
            return rng.choice([-1, 1], 3) @ [first, second, third], []
        case "cluster":
            from gwaskpsi.genes.clusters import cluster_snps

            labels = cluster_snps(np.corrcoef(scaled.T), 12 if size >= 58 else 6)
            return scaled @ (rng.normal(size=size) * (labels == rng.integers(labels.max() + 1))), []
        case "all_snps":
            return scaled @ rng.normal(size=size), []
        case "haplotypes":
            start = rng.integers(size - 5)
            labels = np.unique(minor[:, start : start + 6], axis=0, return_inverse=True)[1]
            return rng.normal(size=labels.max() + 1)[labels], []
        case "exclusive_or":
            return 1.0 * (a ^ b), []
        case "product":
            return first * second, []
        case "both_alleles":
            return 1.0 * (a & b), []
        case "any_allele":  # three or four of the window's rarer half
            rarer = np.argsort(minor.mean(axis=0), kind="stable")[: max(size // 2, 4)]
            return 1.0 * minor[:, rng.choice(rarer, rng.integers(3, 5), replace=False)].any(axis=1), []
        case "recessive_or_threshold":  # at least four of the six copies at three SNPs
            return 1.0 * (minor[:, chosen].sum(axis=1) >= 4), []
        case "three_way":
            return 1.0 * (a & (b ^ c)), []
    raise ValueError(f"unknown architecture {architecture}")


def parser(description: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--bfile", required=True, help="PLINK prefix")
    options.add_argument("--genes", required=True, help="gene annotation")
    options.add_argument("--heritability", type=float, default=0.4, help="of the polygenic background")
    options.add_argument("--cases", type=float, help="make the traits binary, with this share of cases")
    options.add_argument("--seed", type=int, default=0)
    return options
