"""Simulated panels with LD, population structure and planted genes, streamed to disk at any size.

Each chromosome of each sample is a mosaic of a few founder haplotypes. LD comes from the founders' shared
genealogy and decays as samples switch founder; populations differ in how common each founder is.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.errors import InputError

FOUNDERS = 24
SEGMENT = 10  # SNPs between two chances to switch founder
SWITCH_RATE = 0.4  # of a haplotype, per segment
HOTSPOT_SNPS = 150  # between places where all switch, and the populations have drifted anew
MUTATION_RATE = 0.004  # of an allele, so that haplotypes are not exact copies
CAUSAL_SNPS = (1, 3)  # planted genes act through this many SNPs, in turn
MISSING = -127  # bed-reader's code for a missing int8 call


@dataclass(frozen=True, kw_only=True)
class Design:
    """What to simulate."""

    samples: int = 300
    snps: int = 2400
    genes: int = 150
    chromosomes: int = 3
    spacing: int = 1000  # mean bases between SNPs
    populations: int = 3
    fst: float = 0.05
    inbred: bool = False
    missing: float = 0.0  # fraction of calls
    planted: int = 3
    interacting: int = 0  # of the planted genes, how many act through two SNPs with no effect of their own
    effect: float = 0.12  # share of the variance explained by each planted gene
    heritability: float = 0.0  # share explained by all SNPs together, beside the planted genes
    cases: float | None = None  # fraction of cases, for binary traits
    traits: int = 1  # all share the planted genes
    seed: int = 0

    def __post_init__(self) -> None:
        least = {"samples": 4, "snps": self.chromosomes, "planted": 0, "interacting": 0, "seed": 0}
        for name in (*least, "genes", "chromosomes", "spacing", "populations", "traits"):
            if getattr(self, name) < least.get(name, 1):
                raise InputError(f"--{name} is {getattr(self, name)}: give at least {least.get(name, 1)}.")
        for name in ("fst", "missing", "effect", "heritability"):
            if not 0 <= getattr(self, name) < 1:
                raise InputError(f"--{name} is {getattr(self, name)}: give a fraction from 0 to below 1.")
        if self.cases is not None and not 0 < self.cases < 1:
            raise InputError(f"--cases is {self.cases}: give a fraction between 0 and 1.")
        if self.planted > self.genes:
            raise InputError(f"Cannot plant {self.planted} of {self.genes} genes: lower --planted.")
        if self.interacting > self.planted:
            raise InputError(f"--interacting is {self.interacting}: give at most --planted, {self.planted}.")
        if self.planted * self.effect + self.heritability >= 1:
            raise InputError(
                "The planted genes and the polygenic part leave no room for noise: "
                "keep --planted x --effect + --heritability below 1."
            )


# Long enough that the planted signals touch few of the windows, and so leave the inflation near 1.
DEMO = Design(snps=4800, genes=200, spacing=1500, interacting=1, effect=0.15)


@dataclass(frozen=True)
class Panel:
    """The files of a simulated panel, named after the options of `scan`, and the truth."""

    bfile: Path
    genes: Path
    pheno: Path
    covar: Path
    planted: pd.DataFrame  # gene, chrom, start, end, snps

    @property
    def inputs(self) -> dict[str, Path]:
        """Keywords for `scan`."""
        return {"bfile": self.bfile, "genes": self.genes, "pheno": self.pheno, "covar": self.covar}


def simulate(prefix: str | Path, design: Design | None = None) -> Panel:
    """Write a simulated panel. Memory grows with the samples plus the SNPs, not with their product.

    Parameters
    ----------
    prefix : str or Path
        The files are PREFIX.bed, .bim, .fam, .genes.tsv, .pheno.tsv, .covar.tsv and .planted.tsv.
    design : Design, optional

    Returns
    -------
    Panel
    """
    from bed_reader import create_bed

    design = design or Design()
    rng = np.random.default_rng(design.seed)
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    ids = [f"s{index + 1}" for index in range(design.samples)]
    chrom, pos = _positions(design, rng)
    names = np.array([f"snp{index + 1}" for index in range(design.snps)])
    genes, centres = _genes(design, chrom, pos)
    planted = ((np.arange(design.planted) + 0.5) * design.genes / max(design.planted, 1)).astype(int)

    properties = {
        "fid": ids,
        "iid": ids,
        "chromosome": chrom.astype(str),
        "sid": names,
        "bp_position": pos,
        "allele_1": ["A"] * design.snps,
        "allele_2": ["G"] * design.snps,
    }
    polygenic = np.zeros((design.samples, design.traits))
    signal = np.zeros(design.samples)
    causal = []
    with create_bed(Path(f"{prefix}.bed"), design.samples, design.snps, properties, num_threads=1) as bed:
        for first, calls in _segments(design, np.bincount(chrom)[1:], rng):
            effects = rng.standard_normal((len(calls), design.traits), dtype=np.float32)
            polygenic += calls.T.astype(np.float32) @ effects
            for turn, centre in enumerate(centres[planted]):
                if first <= centre < first + len(calls):
                    if turn < design.planted - design.interacting:
                        chosen, values = _additive(calls, CAUSAL_SNPS[turn % len(CAUSAL_SNPS)], rng)
                    else:
                        chosen, values = _exclusive_or(calls)
                    signal += _standardise(values)
                    causal.append(",".join(names[first + chosen]))
            calls.flat[_sparse_draw(calls.size, design.missing, rng)] = MISSING
            for snp in calls:
                bed.write(snp)

    covariates, traits = _traits(design, signal, polygenic, rng)
    truth = genes.loc[planted, ["gene", "chrom", "start", "end"]].assign(snps=causal).reset_index(drop=True)
    samples = pd.DataFrame({"FID": ids, "IID": ids})
    tables = {"genes": genes, "pheno": samples.join(traits), "covar": samples.join(covariates)}
    for name, table in {**tables, "planted": truth}.items():
        table.to_csv(f"{prefix}.{name}.tsv", sep="\t", index=False, float_format="%.4f", lineterminator="\n")
    return Panel(Path(prefix), **{name: Path(f"{prefix}.{name}.tsv") for name in tables}, planted=truth)


def simulate_dosages(samples: int, snps: int, *, inbred: bool = False, seed: int = 0) -> Floats:
    """Simulate one chromosome in memory.

    Parameters
    ----------
    samples, snps : int
    inbred : bool
        Whether no call is heterozygous.
    seed : int

    Returns
    -------
    ndarray of shape (samples, snps)
        Dosages of 0, 1 and 2. A few SNPs may be monomorphic.
    """
    design = Design(samples=samples, snps=snps, chromosomes=1, inbred=inbred)
    segments = _segments(design, np.array([snps]), np.random.default_rng(seed))
    return np.concatenate([calls for _, calls in segments]).T.astype(np.float64)


def _additive(calls: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """A segment's `count` commonest SNPs, and the sum of their dosages with random signs."""
    chosen = np.sort(np.argsort(-calls.var(axis=1))[:count])
    return chosen, rng.choice([-1.0, 1.0], len(chosen)) @ calls[chosen].astype(float)


def _exclusive_or(calls: Ints) -> tuple[Ints, Floats]:
    """Two SNPs of a segment, and whether a sample carries the minor allele of exactly one.

    The pair is the one for which that is least correlated with any single SNP of the segment.
    """
    carriers = np.where(calls.mean(axis=1, keepdims=True) < 1, calls > 0, calls < 2)
    pairs = np.column_stack(np.triu_indices(len(calls), 1)) if len(calls) > 1 else np.zeros((1, 2), int)
    values = (carriers[pairs[:, 0]] ^ carriers[pairs[:, 1]]).astype(float)
    strongest = np.abs(np.dot(_standardise(values.T).T, _standardise(calls.T.astype(float)))).max(axis=1)
    best = np.argmin(np.where(values.var(axis=1) > 0.15, strongest, np.inf))
    return pairs[best], values[best]


def _positions(design: Design, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Chromosomes from 1, of equal length, and positions whose density varies along them."""
    chrom = np.arange(design.snps) * design.chromosomes // design.snps + 1
    density = np.repeat(rng.gamma(8, 1 / 8, design.snps // 50 + 1), 50)[: design.snps]
    gaps = 1 + rng.exponential(design.spacing * density).astype(np.int64)
    return chrom, pd.Series(gaps).groupby(chrom).cumsum().to_numpy()


def _genes(design: Design, chrom: Ints, pos: Ints) -> tuple[pd.DataFrame, Ints]:
    """Genes spread evenly over the SNPs, and the SNP at the centre of each."""
    numbers = np.arange(design.genes)
    centres = ((numbers + 0.5) * design.snps / design.genes).astype(int)
    genes = pd.DataFrame(
        {
            "gene": [f"G{number + 1:05d}" for number in numbers],
            "name": [f"SIM{number + 1}" for number in numbers],
            "chrom": chrom[centres],
            "start": np.maximum(pos[centres] - 1500, 1),
            "end": pos[centres] + 1500,
            "strand": np.where(numbers % 2, "-", "+"),
            "description": "simulated gene",
        }
    )
    return genes, centres


def _segments(design: Design, sizes: Ints, rng: np.random.Generator) -> Iterator[tuple[int, Ints]]:
    """Yield the index of a segment's first SNP and its calls (SNPs x samples, int8), along the genome."""
    ploidy = 1 if design.inbred else 2
    population = np.tile(np.arange(design.samples) % design.populations, ploidy)
    founder = np.zeros(len(population), dtype=np.intp)
    concentration = np.full(FOUNDERS, (1 / max(design.fst, 1e-6) - 1) / FOUNDERS)
    first = 0
    for size in sizes:
        order = rng.permutation(FOUNDERS)
        for offset in range(0, size, SEGMENT):
            hotspot = offset % HOTSPOT_SNPS == 0
            if hotspot:
                # The populations' founder frequencies lie end to end, so that one search serves them all.
                shares = rng.dirichlet(concentration, design.populations).cumsum()
            switch = np.flatnonzero(rng.random(len(founder)) < (1 if hotspot else SWITCH_RATE))
            founder[switch] = np.searchsorted(shares, population[switch] + rng.random(len(switch))) % FOUNDERS
            moved = rng.choice(FOUNDERS, 2, replace=False)
            order[moved] = order[moved[::-1]]
            alleles = _founder_alleles(order, min(SEGMENT, size - offset), rng).take(founder, axis=1)
            alleles.flat[_sparse_draw(alleles.size, MUTATION_RATE, rng)] ^= 1
            yield first, alleles[:, : design.samples] + alleles[:, -design.samples :]
            first += len(alleles)


def _founder_alleles(order: Ints, snps: int, rng: np.random.Generator) -> Ints:
    """SNPs x founders. Each mutation marks one of a few clades: a run of neighbours in `order`."""
    clade = rng.integers(6, size=snps)
    start = rng.integers(FOUNDERS, size=6)[clade, None]
    length = (FOUNDERS / 2) ** rng.random(6)[clade, None] + rng.integers(2, size=(snps, 1))
    return ((order - start) % FOUNDERS < length).astype(np.int8)


def _sparse_draw(size: int, rate: float, rng: np.random.Generator) -> Ints:
    """Indices of the events among `size` trials, without a draw for each trial."""
    return rng.choice(size, rng.binomial(size, rate), replace=False, shuffle=False)


def _standardise(values: Floats) -> Floats:
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-12)


def _traits(
    design: Design, signal: Floats, polygenic: Floats, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The covariates and the traits. The covariates explain a tenth of what the genes leave."""
    age = rng.integers(20, 70, design.samples)
    batch = rng.integers(3, size=design.samples)
    known = _standardise(age / 15 + batch)[:, None]
    noise = np.sqrt(0.9) * rng.standard_normal(polygenic.shape) + np.sqrt(0.1) * known
    values = (
        np.sqrt(design.effect) * signal[:, None]
        + np.sqrt(design.heritability) * _standardise(polygenic)
        + np.sqrt(1 - design.planted * design.effect - design.heritability) * noise
    )
    if design.cases is not None:
        values = (values > np.quantile(values, 1 - design.cases, axis=0)).astype(int)
    names = ["trait"] if design.traits == 1 else [f"trait{index + 1}" for index in range(design.traits)]
    return pd.DataFrame({"age": age, "batch": np.array(list("abc"))[batch]}), pd.DataFrame(
        values, None, names
    )
