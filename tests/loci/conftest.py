"""A small panel with blocks of LD, and a gene test that is simple enough to predict."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from gwaskpsi.loci import TraitData
from gwaskpsi.loci.data import chi_squares, whitened
from gwaskpsi.null import Cohort, TraitNull
from gwaskpsi.psi.tails import projection_tail
from gwaskpsi.settings import Settings

N, SNPS, SPACING = 240, 600, 2000


def founders_mosaic(rng, n, size, switch=0.06):
    """Haplotypes that copy one of eight founders, and change to another now and then."""
    founders = rng.permuted(np.arange(8)[:, None] < rng.integers(2, 7, size), axis=0)
    stretches = np.cumsum(rng.random((n, size)) < switch, axis=1)
    copied = np.take_along_axis(rng.integers(8, size=(n, size + 1)), stretches, axis=1)
    return founders[copied, np.arange(size)].astype(np.float32)


@dataclass
class Panel:
    """Two chromosomes of 300 SNPs, 2 kb apart. Gene `G<k>` holds the SNPs 5k + 1 to 5k + 3."""

    dosages: np.ndarray
    threshold: float = 1e-5

    def data(self, y, covariates=None, ploidy=2, consequences=None, **options):
        settings, rows = Settings.from_options(**{"window": 6000} | options), np.arange(SNPS)
        snps = pd.DataFrame(
            {
                "snp": [f"s{row}" for row in rows],
                "chrom": np.where(rows < 300, "1", "2"),
                "pos": (rows % 300 + 1) * SPACING,
                "effect_allele": "G",
                "other_allele": "A",
                "frequency": np.nanmean(self.dosages, axis=0) / 2,
            }
        )
        first = snps.iloc[1::5].reset_index(drop=True)
        annotation = pd.DataFrame(
            {
                "gene": [f"G{k}" for k in first.index],
                "name": [f"Sym{k}" for k in first.index],
                "chrom": first["chrom"],
                "start": first["pos"],
                "end": first["pos"] + 2 * SPACING,
                "strand": "+",
                "description": "",
            }
        )

        def read(rows):
            return self.dosages[:, rows]

        return TraitData(
            snps=snps,
            read=read,
            null=TraitNull(Cohort(read, snps["chrom"], covariates, None, settings), y),
            y=y,
            samples=[f"i{sample}" for sample in range(len(y))],
            annotation=annotation,
            test=lambda rows, model, gene: self.test(rows, model)[0],
            settings=settings,
            ploidy=ploidy,
            consequences=consequences,
        )

    def test(self, rows, model):
        """Bonferroni's test of each SNP, and of the product of each two that are two apart."""
        columns = np.nan_to_num(self.dosages[:, rows] - np.nanmean(self.dosages[:, rows], axis=0))
        columns = np.column_stack([columns, columns[:, 2:] * columns[:, :-2]])
        squares = chi_squares(model, whitened(model, columns - columns.mean(axis=0)))
        best = int(squares.argmax())
        chosen = [best] if best < len(rows) else [best - len(rows), best - len(rows) + 2]
        log_p = projection_tail(squares[[best]], 1, model.dof, False)[0] + np.log(len(squares))
        return min(log_p, 0.0), rows[squares[: len(rows)].argmax()], rows[chosen].tolist()

    def scan(self, data, only=None):
        models = {chrom: data.null.model(data.null.cohort.group_of(chrom)) for chrom in "12"}
        genes = data.annotation if only is None else data.annotation[data.annotation["gene"].isin(only)]
        windows = [data.between(g.chrom, g.start - 6000, g.end + 6000) for g in genes.itertuples()]
        found = [self.test(rows, models[chrom]) for rows, chrom in zip(windows, genes["chrom"], strict=True)]
        log_p, lead, chosen = zip(*found, strict=True)
        p = np.exp(log_p)
        genes = genes.assign(p=p, neg_log10_p=-np.log10(p), snps=windows, lead=lead, driver_snps=chosen)
        return genes.assign(significant=p < self.threshold).sort_values("p", kind="stable", ignore_index=True)

    def effect(self, snp, share):
        """A SNP's effect, with a variance of `share` times the noise's."""
        column = self.dosages[:, snp].astype(float)
        return (column - column.mean()) / column.std() * np.sqrt(share)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def inbred():
    return Panel(2 * founders_mosaic(np.random.default_rng(1), N, SNPS))


@pytest.fixture
def outbred():
    rng = np.random.default_rng(2)
    return Panel(founders_mosaic(rng, N, SNPS) + founders_mosaic(rng, N, SNPS))


@pytest.fixture
def noise(rng):
    return rng.standard_normal(N)
