"""Count the loci that `--sumstats` finds with an LD reference of other samples than the GWAS's.

    python scripts/validation/sumstats_loci.py [--bfile PANEL --chrom 1] [--traits 100] [--second-z 10]
    python scripts/validation/sumstats_loci.py --null [--bfile PANEL --chrom 1] [--traits 100]

The population is a simulated panel of 20,000 outbred samples, or 1,500 consecutive SNPs of a real one. The
GWAS and the reference are drawn from it independently, with replacement. Each trait has one causal SNP in a
gene; with --second-z it has another, a third of the region away. The threshold is a human genome's, 2.5e-6.
With --null no SNP is causal, and each method's share of small p-values is printed as a multiple of its level.
"""

import argparse
import itertools
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import open_bed, to_bed

import gwaskpsi
from gwaskpsi.simulation import simulate_dosages

THRESHOLD = 2.5e-6
SNP_COUNT, SNP_SPACING, SNPS_PER_GENE = 1500, 4000, 10
GWAS_SAMPLE_COUNT, MIN_FREQUENCY = 10_000, 0.07
TRAITS_PER_POPULATION = 25


def load_population(rng, bfile=None, chrom=None, snp_count=SNP_COUNT):
    """Return the dosages of the common SNPs of a random region, samples x SNPs."""
    if bfile is None:
        dosages = np.float32(simulate_dosages(20_000, snp_count, seed=int(rng.integers(2**31))))
    else:
        with open_bed(f"{bfile}.bed") as bed:
            snps = np.flatnonzero(bed.chromosome == (chrom or bed.chromosome[0]))
            first = rng.integers(max(len(snps) - snp_count, 1))
            dosages = bed.read(np.s_[:, snps[first : first + snp_count]], dtype="float32")
        dosages = np.where(np.isnan(dosages), np.rint(np.nanmedian(dosages, axis=0)), dosages)
    return dosages[:, np.abs(dosages.mean(axis=0) - 1) < 1 - 2 * MIN_FREQUENCY]


class Gwas:
    """A cohort that is drawn from a population, with a gene around every tenth SNP."""

    def __init__(self, rng, population):
        self.rng, self.population = rng, population
        self.dosages = population[rng.integers(len(population), size=GWAS_SAMPLE_COUNT)]
        self.dosages -= self.dosages.mean(axis=0)
        self.sums_of_squares = np.einsum("ij,ij->j", self.dosages, self.dosages, dtype=float)
        self.positions = SNP_SPACING * np.arange(1, population.shape[1] + 1)
        self.snp_ids = [f"rs{index}" for index in range(population.shape[1])]
        self.gene_snps = np.arange(SNPS_PER_GENE // 2, population.shape[1], SNPS_PER_GENE)

    def simulate_results(self, z_by_snp):
        """Return the least squares results of a trait whose causal SNPs have these expected z-scores."""
        y = self.rng.standard_normal(GWAS_SAMPLE_COUNT)
        for snp, z in z_by_snp.items():
            y += z * self.dosages[:, snp] / np.sqrt(self.sums_of_squares[snp])
        beta = np.float32(y) @ self.dosages / self.sums_of_squares
        se = np.sqrt((y.var() * len(y) / self.sums_of_squares - beta**2) / (len(y) - 2))
        return pd.DataFrame({"SNP": self.snp_ids, "A1": "A", "A2": "G", "BETA": beta, "SE": se, "N": len(y)})

    def scan_results(self, results, reference_size, **options):
        """Scan with a new reference of `reference_size` samples."""
        centres, snp_count = self.positions[self.gene_snps], len(self.positions)
        genes = pd.DataFrame({"gene": [f"g{snp}" for snp in self.gene_snps], "chrom": "1"})
        properties = {
            "iid": [f"sample{index}" for index in range(reference_size)],
            "sid": self.snp_ids,
            "chromosome": ["1"] * snp_count,
            "bp_position": self.positions,
            "allele_1": ["A"] * snp_count,
            "allele_2": ["G"] * snp_count,
        }
        with tempfile.TemporaryDirectory() as directory:
            prefix = Path(directory, "reference")
            reference = self.population[self.rng.integers(len(self.population), size=reference_size)]
            to_bed(f"{prefix}.bed", np.ascontiguousarray(reference), properties=properties)
            return gwaskpsi.scan(
                bfile=prefix,
                genes=genes.assign(start=centres - 5000, end=centres + 5000),
                sumstats=results,
                correction="bonferroni",
                alpha=THRESHOLD * len(genes),
                **options,
            )["trait"]


def measure_loci(gwas, z, reference_size, second_z=None, **options):
    """Scan one trait. Return whether it has the right number of loci, and how its gene is ranked."""
    index, gene_count = gwas.rng.integers(len(gwas.gene_snps)), len(gwas.gene_snps)
    cause, second = gwas.gene_snps[[index, (index + gene_count // 3) % gene_count]]
    z_by_snp = {cause: z} | ({second: second_z} if second_z else {})
    result = gwas.scan_results(gwas.simulate_results(z_by_snp), reference_size, screen=True, **options)
    candidates = result.candidates.query("locus == 1")
    is_cause = (candidates["gene"] == f"g{cause}").to_numpy()
    return len(result.loci) == len(z_by_snp), candidates["in_set"][is_cause].any(), is_cause[:1].any()


def measure_null_rates(rng, options):
    """Return each method's rate of small p-values over its level, by the reference's size."""
    tables = []
    for _ in range(options.traits):
        gwas = Gwas(rng, load_population(rng, options.bfile, options.chrom))
        for size in options.references:
            result = gwas.scan_results(
                gwas.simulate_results({}), size, window="60kb", methods=options.methods
            )
            tables.append(
                result.genes[[f"p_{name}" for name in result.run["methods"]]].set_axis(
                    [size] * len(result.genes)
                )
            )
    p = pd.concat(tables)
    rates = {
        level: (p < level).groupby(level=0).sum() / p.groupby(level=0).count() / level
        for level in (1e-2, 1e-3)
    }
    return pd.concat(rates | {"genes": p.groupby(level=0).count()}).T


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bfile")
    parser.add_argument("--chrom")
    parser.add_argument("--z", type=float, nargs="+", default=[10, 20, 40, 60])
    parser.add_argument("--references", type=int, nargs="+", default=[100, 300, 1000])
    parser.add_argument("--traits", type=int, default=100, help="for each row")
    parser.add_argument("--null", action="store_true")
    parser.add_argument("--second-z", type=float)
    parser.add_argument("--methods", help="if not the default; `omnibus` gives the same loci sooner")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    rng, records = np.random.default_rng(options.seed), []
    if options.null:
        print(measure_null_rates(rng, options).round(2).to_string())
        return
    for index in range(options.traits):
        if index % TRAITS_PER_POPULATION == 0:
            gwas = Gwas(rng, load_population(rng, options.bfile, options.chrom))
        for z, size in itertools.product(options.z, options.references):
            records.append((z, size, *measure_loci(gwas, z, size, options.second_z, methods=options.methods)))
    columns = ["z", "reference", "right number of loci", "set holds the gene", "candidate is the gene"]
    print(pd.DataFrame(records, columns=columns).groupby(columns[:2]).mean().round(3).to_string())


if __name__ == "__main__":
    main()
