"""A tiny panel that the tests hold in arrays and write out in any form."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gwaskpsi.settings import Settings
from gwaskpsi.study import Sources, load_study

GENES = [
    ("G1", "ALPHA", "1", 1001, 3000, "+"),
    ("G2", "BETA", "1", 9001, 12000, "-"),
    ("G3", "TWIN", "2", 4001, 6000, "+"),
    ("G4", "TWIN", "2", 14001, 15000, "-"),
]


def tsv(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def write(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@dataclass
class Panel:
    fam: list  # rows: fid, iid
    bim: list  # rows: chrom, id, cM, pos, counted allele, other allele
    calls: np.ndarray  # samples x SNPs, NaN for missing
    y: np.ndarray

    @property
    def ids(self):
        return [iid for _, iid in self.fam]

    def with_ids(self, iids, fids=None):
        return replace(self, fam=list(zip(fids or iids, iids, strict=True)))

    def with_chromosomes(self, names):
        return replace(self, bim=[(names[row[0]], *row[1:]) for row in self.bim])

    def take(self, samples=None, snps=None):
        samples = np.arange(len(self.fam)) if samples is None else samples
        snps = np.arange(len(self.bim)) if snps is None else snps
        calls = self.calls[np.ix_(samples, snps)]
        return Panel([self.fam[i] for i in samples], [self.bim[i] for i in snps], calls, self.y[samples])

    def write_bed(self, prefix):
        """Written from the format's description, not by the library that reads it."""
        n = len(self.fam)
        codes = np.zeros((len(self.bim), -(-n // 4) * 4), np.uint8)
        codes[:, :n] = np.select([count == self.calls.T for count in (2, 1, 0)], [0b00, 0b10, 0b11], 0b01)
        packed = sum(codes[:, i::4] << 2 * i for i in range(4)).astype(np.uint8)
        for suffix, content in (
            (".bed", b"\x6c\x1b\x01" + packed.tobytes()),
            (".bim", tsv(self.bim)),
            (".fam", tsv([(*ids, 0, 0, 0, -9) for ids in self.fam], " ")),
        ):
            write(prefix.with_name(prefix.name + suffix), content)
        return prefix

    def vcf_text(self, fields="GT", word=lambda x: "./." if np.isnan(x) else ("0/0", "0/1", "1/1")[int(x)]):
        head = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">']
        head += [f"##contig=<ID={chrom}>" for chrom in dict.fromkeys(row[0] for row in self.bim)]
        rows = [("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *self.ids)]
        for (chrom, snp, _, pos, alt, ref), calls in zip(self.bim, self.calls.T, strict=True):
            rows.append((chrom, pos, snp, ref, alt, ".", ".", ".", fields, *map(word, calls)))
        return "\n".join(head) + "\n" + tsv(rows)

    def letters(self, ploidy=2, missing="NN", join=""):
        """SNPs x samples, as calls such as AG. `calls` counts from 0 to the ploidy."""
        return [
            [missing if np.isnan(x) else join.join([ref] * (ploidy - int(x)) + [alt] * int(x)) for x in calls]
            for (*_, alt, ref), calls in zip(self.bim, self.calls.T, strict=True)
        ]

    def hapmap(self):
        head = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode"
        return [[*head.split(), *self.ids]] + [
            [snp, f"{ref}/{alt}", chrom, pos, "+", *["NA"] * 6, *calls]
            for (chrom, snp, _, pos, alt, ref), calls in zip(self.bim, self.letters(), strict=True)
        ]

    def sheet(self):
        return [("FID", "IID", "height"), *((*ids, y) for ids, y in zip(self.fam, self.y, strict=True))]

    def dosages(self):
        """Counts of the later allele in the alphabet."""
        return np.where([row[4] > row[5] for row in self.bim], self.calls, 2 - self.calls)


def make_panel(n=30, per_chromosome=40, seed=0, spacing=500, switch=0.3):
    """Outbred samples, with LD and a few missing calls, on chromosomes 1 and 2."""
    rng = np.random.default_rng(seed)
    m = 2 * per_chromosome
    haplotypes = rng.random((2 * n, m)) < rng.uniform(0.2, 0.8, m)
    for snp in range(1, m):
        haplotypes[:, snp] = np.where(rng.random(2 * n) < switch, haplotypes[:, snp], haplotypes[:, snp - 1])
    calls = haplotypes.reshape(2, n, m).sum(axis=0).astype(float)
    y = np.round(10 + calls[:, 3] + rng.normal(size=n), 2)
    calls[rng.random(calls.shape) < 0.02] = np.nan
    bim = [
        (str(1 + i // per_chromosome), f"rs{i}", 0, spacing * (1 + i % per_chromosome), *map(str, alleles))
        for i, alleles in enumerate(rng.permutation(list("ACGT"))[:2] for _ in range(m))
    ]
    return Panel([(f"F{i:03}", f"S{i:03}") for i in range(n)], bim, calls, y)


class Folder:
    """The clean files of a panel. `load` reads them, with some replaced by text, bytes or (name, content)."""

    def __init__(self, path, panel=None):
        self.path, self.panel = path, panel or make_panel()
        self.sources = {
            "bfile": self.panel.write_bed(path / "panel"),
            "genes": write(
                path / "genes.tsv", tsv([("gene", "name", "chrom", "start", "end", "strand"), *GENES])
            ),
            "pheno": write(path / "traits.tsv", tsv(self.panel.sheet())),
        }

    def load(self, **options):
        sources = self.sources | ({"bfile": None} if options.keys() & {"vcf", "pgen", "genotypes"} else {})
        for name in options.keys() & Sources.__dataclass_fields__.keys():
            value = options.pop(name)
            if isinstance(value, str | bytes) and name != "trait":
                value = (f"given_{name}.txt", value)
            sources[name] = write(self.path / value[0], value[1]) if isinstance(value, tuple) else value
        return load_study(Sources(**sources), Settings.from_options(**{"window": 2000} | options))


def values_by_id(study, name=None):
    trait = study.traits[name] if name else next(iter(study.traits.values()))
    return pd.Series(trait.y, study.genotypes.samples["iid"].to_numpy()[trait.samples]).to_dict()


def windows(study):
    """The positions of the SNPs in each gene's window."""
    members = study.members(np.ones(len(study.genotypes.snps), bool))
    positions = study.genotypes.snps["pos"].to_numpy()
    return {gene: positions[snps].tolist() for gene, snps in zip(study.genes["gene"], members, strict=True)}


def read_all(genotypes):
    return genotypes.read(np.arange(len(genotypes.snps)), np.arange(len(genotypes.samples)))
