"""Measure credible sets and locus counts in simulated crosses, through `gwaskpsi.scan`.

    python scripts/validation/crosses.py [--populations RIL F2 NAM MAGIC] [--loci 200] [--methods acat]

Each trait has one QTL in a gene on the last of five chromosomes, and polygenes on the other four. A typed
cause is a marker. An untyped one lies in a random gene, and has its own pattern among the founders.
"""

import argparse
import itertools
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed

import gwaskpsi

CHROMOSOME_COUNT, CHROMOSOME_BASES, CROSSOVERS_PER_BASE = 5, 150_000_000, 0.8e-8
MARKER_COUNTS = {"sparse": 75, "dense": 7500}  # on the QTL's chromosome; the others have at most 300
# The samples, the founders, and the map's expansion by selfing and intercrossing.
POPULATIONS = {"RIL": (200, 2, 2), "F2": (200, 2, 1), "NAM": (320, 9, 2), "MAGIC": (300, 8, 4)}
QTL_FRACTIONS, POLYGENIC_FRACTION = (0.1, 0.35), 0.2  # of the variance
TRAITS_PER_PANEL = 25


def simulate_chromosome(rng, population, positions):
    """Return dosages, samples x positions."""
    sample_count, founder_count, expansion = POPULATIONS[population]
    minor_counts = rng.integers(1, founder_count // 2 + 1, len(positions))
    founders = rng.permuted(np.arange(founder_count)[:, None] < minor_counts, axis=0)
    # At a crossover the founder is drawn anew, so it changes at the rate of the expanded map.
    parent_count = founder_count if population == "MAGIC" else 2
    rate = CROSSOVERS_PER_BASE * expansion * parent_count / (parent_count - 1)

    def draw_haplotypes():
        crossovers = rng.random((sample_count, len(positions))) < -np.expm1(
            -rate * np.diff(positions, prepend=0)
        )
        segments = crossovers.cumsum(axis=1)
        parents = np.take_along_axis(
            rng.integers(parent_count, size=(sample_count, segments.max() + 1)), segments, 1
        )
        if population == "NAM":  # founder 0 is the common parent
            parents *= 1 + np.arange(sample_count)[:, None] % (founder_count - 1)
        return founders[parents, np.arange(len(positions))].astype(np.float32)

    return draw_haplotypes() + draw_haplotypes() if population == "F2" else 2 * draw_haplotypes()


def standardise_columns(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def simulate_study(rng, prefix, population, marker_count, is_typed, gene_count, trait_count):
    """Write a panel, and return the inputs of a scan. Each trait is named after its causal gene."""
    background_count = min(marker_count, 300)
    background_positions = np.linspace(1e6, CHROMOSOME_BASES, background_count).astype(int)
    background = np.hstack(
        [simulate_chromosome(rng, population, background_positions) for _ in range(CHROMOSOME_COUNT - 1)]
    )
    # A tenth of the genes hold a marker. The variants of the others are not in the panel.
    typed_count = min(gene_count // 10, marker_count)
    site_count = marker_count + gene_count - typed_count
    positions = 1000 * np.sort(2 + rng.choice(CHROMOSOME_BASES // 1000, site_count, replace=False))
    order, dosages = rng.permutation(site_count), simulate_chromosome(rng, population, positions)
    markers, gene_sites = np.sort(order[:marker_count]), order[-gene_count:]
    candidates = gene_sites[:typed_count] if is_typed else gene_sites[typed_count:]
    candidates = candidates[np.abs(dosages[:, candidates].mean(axis=0) - 1) < 0.85]
    causes = rng.choice(candidates, min(trait_count, len(candidates)), replace=False)

    fractions = rng.uniform(*QTL_FRACTIONS, len(causes))
    traits = np.sqrt(fractions) * standardise_columns(dosages[:, causes])
    traits += np.sqrt(POLYGENIC_FRACTION) * standardise_columns(
        background @ rng.normal(size=(background.shape[1], len(causes)))
    )
    traits += np.sqrt(1 - fractions - POLYGENIC_FRACTION) * rng.normal(size=traits.shape)
    ids = [f"line{index}" for index in range(len(traits))]
    counts = [background_count] * (CHROMOSOME_COUNT - 1) + [marker_count]
    properties = {
        "iid": ids,
        "chromosome": np.repeat(np.arange(1, CHROMOSOME_COUNT + 1).astype(str), counts),
        "bp_position": np.r_[np.tile(background_positions, CHROMOSOME_COUNT - 1), positions[markers]],
    }
    to_bed(f"{prefix}.bed", np.hstack([background, dosages[:, markers]]), properties=properties)
    genes = pd.DataFrame({"gene": [f"g{site}" for site in gene_sites], "chrom": str(CHROMOSOME_COUNT)})
    return {
        "bfile": prefix,
        "genes": genes.assign(start=positions[gene_sites] - 900, end=positions[gene_sites] + 900),
        "pheno": pd.DataFrame(
            {"IID": ids} | {f"g{site}": y for site, y in zip(causes, traits.T, strict=True)}
        ),
        "trait": "all",
    }


def measure_loci(rng, population, density, is_typed, locus_count, gene_count=300, **scan_options):
    """Scan traits until `locus_count` have a locus, and return a row for each of those."""
    records = []
    while len(records) < locus_count:
        with tempfile.TemporaryDirectory() as directory:
            trait_count = min(TRAITS_PER_PANEL, locus_count - len(records) + 2)
            prefix = Path(directory, "panel")
            inputs = simulate_study(
                rng, prefix, population, MARKER_COUNTS[density], is_typed, gene_count, trait_count
            )
            results = gwaskpsi.scan(**inputs, screen=True, **scan_options)
        for gene, result in results.items():
            if len(result.loci):
                rows = result.candidates[
                    (result.candidates["locus"] == 1) & (result.candidates["gene"] == gene)
                ]
                records.append(
                    {
                        "covered": rows["in_set"].any(),
                        "in_interval": len(rows) > 0,
                        "one_locus": len(result.loci) == 1,
                        "set_size": result.loci.at[0, "n_candidates"],
                    }
                )
    return pd.DataFrame(records[:locus_count])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--populations", nargs="+", choices=POPULATIONS, default=list(POPULATIONS))
    parser.add_argument("--densities", nargs="+", choices=MARKER_COUNTS, default=list(MARKER_COUNTS))
    parser.add_argument("--causes", nargs="+", choices=["typed", "untyped"], default=["typed", "untyped"])
    parser.add_argument("--loci", type=int, default=200, help="traits with a locus, for each row")
    parser.add_argument("--genes", type=int, default=300, help="on the QTL's chromosome")
    parser.add_argument("--methods", help="the genes' test, if not the default")
    parser.add_argument("--window", help="if not the default")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    print("population\tmarkers\tcause\tset holds the gene\tinterval holds it\tone locus\tmedian set")
    for row in itertools.product(options.populations, options.densities, options.causes):
        population, density, cause = row
        rng = np.random.default_rng([options.seed, *" ".join(row).encode()])
        table = measure_loci(
            rng,
            population,
            density,
            cause == "typed",
            options.loci,
            options.genes,
            methods=options.methods,
            window=options.window,
        )
        rates = (f"{table[name].mean():.3f}" for name in ("covered", "in_interval", "one_locus"))
        print(*row, *rates, f"{table['set_size'].median():g}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
