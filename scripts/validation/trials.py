"""What the validation scripts share: a panel in memory, its scan by `gwaskpsi.scan`, and rejection rates."""

import argparse
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import open_bed, to_bed

import gwaskpsi
from gwaskpsi.null.structure import standardised

GENE_LENGTH = 3000
BACKGROUND_SNPS = 2000


@dataclass(frozen=True)
class Panel:
    calls: np.ndarray  # samples x SNPs
    chromosomes: np.ndarray
    positions: np.ndarray
    sex: np.ndarray | None = None  # as in a .fam

    @classmethod
    def read(cls, prefix) -> Panel:
        with open_bed(f"{prefix}.bed") as bed:
            return cls(bed.read(dtype="float32", num_threads=1), bed.chromosome, bed.bp_position)

    @property
    def n(self) -> int:
        return len(self.calls)

    @property
    def spacing(self) -> int:
        """The mean distance between neighbouring SNPs."""
        steps = np.diff(self.positions)
        return int(steps[steps >= 0].mean())

    def take(self, rows) -> Panel:
        return replace(self, calls=self.calls[rows], sex=None if self.sex is None else self.sex[rows])

    def components(self, count: int) -> np.ndarray:
        """The first principal components of every tenth SNP."""
        centred = np.nan_to_num(self.calls[:, ::10] - np.nanmean(self.calls[:, ::10], axis=0))
        return np.linalg.eigh(centred @ centred.T)[1][:, : -count - 1 : -1].astype(float)

    def gametes(self, parents, rng) -> np.ndarray:
        """One allele of each SNP from each parent. A heterozygote gives either."""
        halves = self.calls[parents] / 2
        return np.where(halves == 0.5, rng.random(halves.shape, dtype=np.float32) < 0.5, halves)

    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """SNPs that may shape a polygenic trait, and SNPs on other chromosomes, if there are any."""
        last = self.chromosomes == self.chromosomes[-1]
        return np.flatnonzero(last if last.all() else ~last), np.flatnonzero(last)

    def polygenic(self, count: int, rng, snps) -> np.ndarray:
        """Samples x `count` values of variance 1, each the sum of small effects of 2,000 of the `snps`."""
        chosen = rng.choice(snps, BACKGROUND_SNPS)
        values = standardised(self.calls[:, chosen], np.float64) @ rng.normal(size=(len(chosen), count))
        return values / values.std(axis=0)

    def genes(self, count: int, snps=None) -> pd.DataFrame:
        """Evenly spaced genes, each beginning at one of the `snps` and named after it."""
        snps = np.arange(len(self.positions)) if snps is None else snps
        at = np.unique(snps[((np.arange(count) + 0.5) * len(snps) / count).astype(int)])
        starts = np.maximum(self.positions[at], 1)
        genes = {"gene": [f"g{snp}" for snp in at], "chrom": self.chromosomes[at], "start": starts}
        return pd.DataFrame(genes, index=at).assign(end=starts + GENE_LENGTH)

    def scan(self, traits, genes: pd.DataFrame, covariates=None, **options):
        """Write the panel as PLINK files, and scan each column of `traits`. Returns what the scan does."""
        ids = [f"s{index:05}" for index in range(self.n)]
        sex = np.zeros(self.n, int) if self.sex is None else self.sex
        properties = {
            "fid": ids,
            "iid": ids,
            "sex": sex,
            "chromosome": self.chromosomes,
            "bp_position": self.positions,
        }
        pheno = pd.DataFrame(traits).rename(
            columns=lambda name: name if isinstance(name, str) else f"t{name}"
        )
        pheno.insert(0, "IID", ids)
        covar = pd.DataFrame({"IID": ids} | covariates) if covariates else None
        with tempfile.TemporaryDirectory() as folder:
            bfile = Path(folder) / "panel"
            to_bed(f"{bfile}.bed", np.asarray(self.calls, "float32"), properties=properties, num_threads=1)
            return gwaskpsi.scan(bfile=bfile, genes=genes, pheno=pheno, covar=covar, trait="all", **options)


def p_values(results) -> pd.DataFrame:
    """A row for each trait and gene, and a column for each method."""
    return pd.concat(
        {
            trait: result.genes.set_index("gene")[[f"p_{name}" for name in result.run["methods"]]]
            for trait, result in results.items()
        }
    ).rename(columns=lambda name: name.removeprefix("p_"))


def rejection_ratios(p: pd.DataFrame, levels) -> pd.DataFrame:
    """Each method's rate of rejection over each level, with a 95% interval from a bootstrap over traits."""
    p = p.dropna(axis=1, how="all")
    tested = p.notna().groupby(level=0).sum()
    draws = np.random.default_rng(0).multinomial(len(tested), np.full(len(tested), 1 / len(tested)), 2000)
    tables = []
    for alpha in levels:
        rejected = (p < alpha).groupby(level=0).sum()
        rates = (draws @ rejected.to_numpy(float)) / np.maximum(draws @ tested.to_numpy(float), 1)
        low, high = np.quantile(rates / alpha, [0.025, 0.975], axis=0)
        counts = {"alpha": alpha, "tests": tested.sum(), "rejected": rejected.sum()}
        tables.append(
            pd.DataFrame(counts | {"ratio": rejected.sum() / tested.sum() / alpha, "low": low, "high": high})
        )
    return pd.concat(tables).rename_axis("method").reset_index()


def parser(description: str, traits: int, genes: int) -> argparse.ArgumentParser:
    """The options that the scripts share."""
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("--bfile", required=True, help="PLINK prefix of a panel that fits in memory")
    options.add_argument("--traits", type=int, default=traits, help=f"of each kind (default {traits})")
    options.add_argument("--genes", type=int, default=genes, help=f"evenly spaced (default {genes})")
    options.add_argument("--seed", type=int, default=0)
    options.add_argument("--set", nargs="+", default=[], metavar="NAME[=VALUE]", help="options of the scan")
    return options


def scan_options(given: argparse.Namespace) -> dict[str, str | bool]:
    """The keywords that `--set` stands for."""
    return {name: value or True for name, _, value in (item.partition("=") for item in given.set)}


def show(table: pd.DataFrame, header: bool = True) -> None:
    """Print a table, tab-separated."""
    text = table.to_csv(sep="\t", index=False, header=header, float_format="%.3g", na_rep="NA")
    print(text, end="", flush=True)
