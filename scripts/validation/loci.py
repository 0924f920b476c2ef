"""Check loci, candidates and effects on traits simulated from real genotypes. docs/loci.md has the results.

    python scripts/validation/loci.py genes   --bfile PREFIX --genes FILE [--rscript PATH]
    python scripts/validation/loci.py signals --bfile PREFIX --genes FILE
    python scripts/validation/loci.py effects --bfile PREFIX --genes FILE

Each trait has a polygenic background. It gets the scan's mixed model, exact gene tests and locus stage. To
save time the model has none of its optional adjustments, which such traits do not need, and only
the windows around the simulated genes that have the best single SNPs are tested.
"""

import argparse
import subprocess
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from gwaskpsi.association.gene import run_tests
from gwaskpsi.association.methods import choose_methods
from gwaskpsi.genes.genotypes import BlockGenotypes
from gwaskpsi.genes.windows import window_ranges
from gwaskpsi.io.annotation import read_annotation
from gwaskpsi.io.genotypes import open_genotypes
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.snp_filter import filter_snps
from gwaskpsi.loci import TraitData, describe_loci
from gwaskpsi.loci.data import distances
from gwaskpsi.loci.effects import plain_effect
from gwaskpsi.loci.probabilities import credible_set
from gwaskpsi.null import Cohort
from gwaskpsi.null.specification import Specification, design_basis
from gwaskpsi.null.transform import normal_scores
from gwaskpsi.scores import BlockScores
from gwaskpsi.settings import Settings

THRESHOLD = 5e-6  # about that of a whole genome of these panels
BACKGROUND = 0.4  # the polygenic share of the variance that the genes leave
FLANKS = (0, 1000, 2000)  # causal SNPs lie in the gene, or up to this far from it
SIZE_THRESHOLD = 58


def exact_methods(settings):
    """The chosen test, less the omnibus' sampled part, which takes nine tenths of the time at a locus."""
    chosen = choose_methods(settings)
    if chosen.primary != "omnibus":
        return chosen
    parts = {name: weight for name, weight in chosen.needed["omnibus"].parts.items() if name != "kernelpsi"}
    needed = {name: chosen.needed[name] for name in parts}
    return chosen._replace(needed=needed | {"omnibus": replace(chosen.needed["omnibus"], parts=parts)})


class Panel:
    """Genotypes in memory, with their annotation and kinship."""

    def __init__(self, bfile, genes, settings, n_samples=None):
        genotypes, self.settings = open_genotypes(bfile=bfile), settings
        self.methods = exact_methods(settings)
        samples = np.sort(np.random.default_rng(0).permutation(len(genotypes.samples))[:n_samples])
        kept = filter_snps(genotypes.reader, np.arange(len(genotypes.snps)), samples, settings).kept
        self.dosages = genotypes.read(np.flatnonzero(kept), samples)
        self.snps = (
            genotypes.snps[kept].reset_index(drop=True).assign(frequency=np.nanmean(self.dosages, 0) / 2)
        )
        self.annotation = read_annotation(genes, genotypes, Ledger())
        self.annotation = self.annotation[self.annotation["chrom"].isin(self.snps["chrom"])].reset_index(
            drop=True
        )
        self.samples = list(genotypes.samples["iid"].iloc[samples])
        self.cohort = Cohort(lambda rows: self.dosages[:, rows], self.snps["chrom"], None, None, settings)
        self.kinship = cache(self.cohort.kinship)
        self.standard = np.nan_to_num(
            (self.dosages - np.nanmean(self.dosages, 0)) / np.nanstd(self.dosages, 0)
        )
        values, vectors = np.linalg.eigh((self.standard @ self.standard.T).astype(float) / len(self.snps))
        self.root = vectors * np.sqrt(np.maximum(values, 0))
        self.ranges = {flank: window_ranges(self.annotation, self.snps, flank, flank) for flank in FLANKS}
        self.windows = window_ranges(self.annotation, self.snps, settings.upstream, settings.downstream)

    def choose(self, rng, count):
        """A random gene, and `count` SNPs in or beside it."""
        begin, end = self.ranges[rng.choice(FLANKS)]
        gene = rng.choice(np.flatnonzero(end - begin >= count))
        return gene, rng.choice(np.arange(begin[gene], end[gene]), count, replace=False)

    def genetic(self, rng, snps, share):
        """Additive effects of some SNPs, of random signs and sizes, that explain a share of the variance."""
        values = self.standard[:, snps] @ (rng.choice([-1, 1], len(snps)) * rng.uniform(0.5, 1.5, len(snps)))
        return values / values.std() * np.sqrt(share)

    def trait(self, rng, genetic):
        noise = rng.standard_normal((2, len(genetic)))
        rest = np.sqrt(BACKGROUND) * self.root @ noise[0] + np.sqrt(1 - BACKGROUND) * noise[1]
        return genetic + rest * np.sqrt(max(1 - genetic.var(), 0.1))

    def data(self, y, removed=()):
        """The trait as the stage takes it, without the `removed` SNPs, and the rows of the others."""
        left = np.delete(np.arange(len(self.snps)), np.asarray(removed, int))
        plain = Specification("continuous", normal_scores(y), design_basis(len(y), None))
        null = SimpleNamespace(cohort=self.cohort, model=cache(lambda group: plain.fit(self.kinship(group))))

        def read(rows):
            return self.dosages[:, left[rows]]

        data = TraitData(
            snps=self.snps.iloc[left].reset_index(drop=True),
            read=read,
            null=null,
            y=y,
            samples=self.samples,
            annotation=self.annotation,
            test=lambda rows, model, gene: self.test(read(rows), model)[0],
            settings=self.settings,
        )
        return data, left

    def test(self, dosages, model):
        """A window's log p-value, lead SNP and driver SNPs."""
        scores = BlockScores(BlockGenotypes(dosages), model).gene(np.arange(dosages.shape[1]))
        result = run_tests(scores, self.methods, self.settings, SIZE_THRESHOLD)
        return result.outcomes[self.methods.primary].log_p, result.lead, list(result.driver_snps)

    def scan(self, data, left, gene, reach, most):
        """Test the window of `gene`, and the `most` best within `reach` by the mean of their SNPs' 1 / p."""
        own = self.annotation.iloc[gene]
        model = data.null.model(self.cohort.group_of(own["chrom"]))
        begin, end = np.searchsorted(left, self.windows)
        near = (self.annotation["chrom"] == own["chrom"]) & (
            distances(self.annotation, own["start"]) <= reach
        )
        near = np.flatnonzero(near & (end > begin))
        windows = {}
        for index in near:
            windows.setdefault((begin[index], end[index]), []).append(index)
        if not windows:
            return None
        first = begin[near].min()
        log_p = data.log_p(model, data.chi_squares(model, np.arange(first, end[near].max())))
        inverse = np.exp(np.minimum(-log_p, 600))
        promise = {(a, b): inverse[a - first : b - first].sum() / (b - a) for a, b in windows}
        best = sorted((key for key in windows if promise[key] > 0.1 / THRESHOLD), key=promise.get)[::-1]
        rows = []
        for key in dict.fromkeys([*best[:most], *[(begin[gene], end[gene])] * int(gene in near)]):
            snps = np.arange(*key)
            log_p, lead, chosen = self.test(data.read(snps), model)
            rows += [(index, log_p, snps, snps[lead], snps[chosen].tolist()) for index in windows[key]]
        genes = pd.DataFrame(rows, columns=["index", "log_p", "snps", "lead", "driver_snps"])
        genes = genes.join(self.annotation, on="index").sort_values("log_p", kind="stable", ignore_index=True)
        p = np.exp(genes["log_p"])
        genes = genes.assign(p=p, neg_log10_p=-genes["log_p"] / np.log(10), significant=p < THRESHOLD)
        return genes if genes["significant"].any() else None


def candidates(panel, options, rng):
    """How often the set holds the gene and the candidate is the gene, beside the nearest gene and susieR."""
    rows, problems = [], []
    for count, removed in ((1, False), (1, True), (3, False), (3, True)):
        found = 0
        while found < options.loci:
            gene, snps = panel.choose(rng, count)
            y = panel.trait(rng, panel.genetic(rng, snps, rng.uniform(*options.share)))
            if not np.isfinite(y).all():  # copies of one SNP cancelled
                continue
            data, left = panel.data(y, snps if removed else ())
            if (genes := panel.scan(data, left, gene, options.reach, 2)) is None:
                continue
            started, truth = time.process_time(), panel.annotation["gene"].iat[gene]
            tables = describe_loci(data, genes, THRESHOLD)
            locus, listed = tables["loci"].iloc[0], tables["candidates"].query("locus == 1")
            rows.append(
                {
                    "cell": f"{count} {'removed' if removed else 'kept'}",
                    "covered": truth in set(listed["gene"][listed["in_set"]]),
                    "size": locus["n_candidates"],
                    "right": locus["candidate"] == truth,
                    "nearest": locus["nearest_gene"] == truth,
                    "probability": locus["candidate_probability"],
                    "seconds": (time.process_time() - started) / len(tables["loci"]),
                }
            )
            found += 1
            if options.rscript and found <= options.susie_loci:
                problems.append((len(rows) - 1, truth, *susie_problem(data, locus, listed)))
    table = pd.DataFrame(rows)
    figures = {"size": "median", **dict.fromkeys(("covered", "right", "nearest", "seconds"), "mean")}
    print(pd.concat([table, table.assign(cell="all")]).groupby("cell").agg(figures).round(3).to_string())
    sure = table[table["probability"] >= 0.8]
    print(f"right / nearest: {table['right'].sum() / table['nearest'].sum():.3f}")
    print(f"right among the {len(sure)} candidates given 0.8 or more: {sure['right'].mean():.3f}")
    if problems:
        compared = table.join(susie(options.rscript, problems), how="inner")
        figures = dict.fromkeys(("right", "nearest", "susie_right", "covered", "susie_covered"), "mean")
        cells = pd.concat([compared, compared.assign(cell="all")]).groupby("cell")
        print(cells.agg(figures | {"size": "median", "susie_size": "median"}).round(3).to_string())


def susie_problem(data, locus, listed):
    """The whitened trait and the thousand SNPs nearest to the lead, and each SNP's nearest gene."""
    model = data.null.model(data.null.cohort.group_of(locus["chrom"]))
    rows = data.between(locus["chrom"], locus["interval_start"], locus["interval_end"])
    rows = np.sort(rows[np.argsort(np.abs(data.pos[rows] - locus["lead_pos"]))[:1000]])
    listed = listed.sort_values("start")
    nearest = [listed["gene"].iat[distances(listed, pos).argmin()] for pos in data.pos[rows]]
    return np.column_stack([model.residual, model.whiten(data.dosages(rows))]).astype(np.float32), nearest


def susie(rscript, problems):
    """Run susieR. A gene's probability is the sum over its SNPs in the strongest single effect."""
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for index, _, matrix, _ in problems:
            np.r_[len(matrix), matrix.ravel("F")].astype("<f4").tofile(Path(folder, f"{index}.bin"))
        subprocess.run([rscript, Path(__file__).with_name("loci_susie.R"), folder], check=True)
        for index, truth, _, nearest in problems:
            genes = pd.Series(np.loadtxt(Path(folder, f"{index}.bin.txt"))).groupby(nearest).sum()
            chosen = genes.index[credible_set(genes.to_numpy())]
            rows[index] = genes.idxmax() == truth, truth in chosen, len(chosen)
    return pd.DataFrame.from_dict(rows, "index", columns=["susie_right", "susie_covered", "susie_size"])


def signals(panel, options, rng):
    """How many loci come of one QTL, and of two unlinked ones `--apart`."""
    pos, chrom = panel.snps["pos"].to_numpy(), panel.snps["chrom"].to_numpy()
    for case in ("one SNP, kept", "one SNP, removed", "three SNPs, removed", "two QTLs"):
        counts = []
        while len(counts) < options.loci:
            gene, snps = panel.choose(rng, 3 if "three" in case else 1)
            genetic = panel.genetic(rng, snps, rng.uniform(*options.share))
            if case == "two QTLs":
                others = np.flatnonzero(
                    (chrom == chrom[snps[0]]) & (np.abs((pos - pos[snps[0]]) / options.apart - 1) < 0.1)
                )
                others = others[
                    (panel.standard[:, snps[0]] @ panel.standard[:, others] / len(genetic)) ** 2 < 0.05
                ]
                if not len(others):
                    continue
                snps = np.r_[snps, rng.choice(others)]
                genetic = genetic + panel.genetic(rng, snps[1:], rng.uniform(*options.share))
            if not np.isfinite(y := panel.trait(rng, genetic)).all():
                continue
            data, left = panel.data(y, snps if "removed" in case else ())
            if case == "two QTLs":  # both are strong, and lie in some window
                model = data.null.model(panel.cohort.group_of(chrom[snps[0]]))
                windowed = ((panel.windows[0] <= snps[1]) & (snps[1] < panel.windows[1])).any()
                if not windowed or data.log_p(model, data.chi_squares(model, snps)).max() > np.log(
                    THRESHOLD / 100
                ):
                    continue
            if (genes := panel.scan(data, left, gene, np.inf, None)) is not None:
                counts.append(len(describe_loci(data, genes, THRESHOLD)["loci"]))
        print(
            f"{case}: share of traits by their loci on the chromosome",
            pd.Series(counts).value_counts(normalize=True).round(3).to_dict(),
            flush=True,
        )


def effects(panel, options, rng):
    """Bias and coverage of the lead SNP's effect, where one SNP is causal and power is low."""
    rows = []
    while len(rows) < options.loci:
        gene, snps = panel.choose(rng, 1)
        genetic = panel.genetic(rng, snps, rng.uniform(*options.share))
        data, left = panel.data(50 + 7 * panel.trait(rng, genetic))
        model = data.null.model(panel.cohort.group_of(data.chrom_of(snps[0])))
        if data.log_p(model, data.chi_squares(model, snps))[0] > np.log(1e-3):
            continue  # too weak to be worth the genes' tests
        if (genes := panel.scan(data, left, gene, 20_000, 1)) is None:
            continue
        locus = describe_loci(data, genes, THRESHOLD)["loci"].iloc[0]
        # The lead SNP's own true effect: the causal one, times the slope of the causal SNP on the lead.
        truth = plain_effect(7 * genetic, model, data.dosages(np.flatnonzero(data.ids == locus["lead_snp"])))[
            0
        ]
        errors = (
            (locus[["effect_plain", "effect"]] - truth) * np.sign(locus["effect_plain"]) / locus["effect_se"]
        )
        rows.append(
            (
                locus["p"],
                *errors,
                abs(errors.iloc[0]) < 1.96,
                locus["effect_low"] <= truth <= locus["effect_high"],
            )
        )
    table = pd.DataFrame(rows, columns=["p", "plain_bias", "bias", "plain_covers", "covers"])
    for times in (10, 100, np.inf):
        part = table[table["p"] >= THRESHOLD / times].drop(columns="p")
        print(
            f"p within {times} times the threshold, {len(part)} loci; bias in standard errors:",
            part.mean().round(3).to_dict(),
        )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    checks = {"genes": candidates, "signals": signals, "effects": effects}
    parser.add_argument("check", choices=checks)
    parser.add_argument("--bfile", required=True)
    parser.add_argument("--genes", required=True)
    parser.add_argument("--loci", type=int, default=300, help="significant loci in each cell")
    parser.add_argument(
        "--share", type=float, nargs=2, default=(0.15, 0.4), help="of the variance, for a gene"
    )
    parser.add_argument("--reach", type=int, default=200_000, help="of the windows that may be tested")
    parser.add_argument("--apart", type=int, default=500_000, help="between two QTLs")
    parser.add_argument("--samples", type=int, help="a random subset of this size")
    parser.add_argument("--methods", help="the genes' test, if not the default")
    parser.add_argument("--rscript", help="an Rscript that has susieR")
    parser.add_argument("--susie-loci", type=int, default=50, help="in each cell")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(arguments)
    settings = Settings.from_options(methods=options.methods or "omnibus")
    panel = Panel(options.bfile, options.genes, settings, options.samples)
    checks[options.check](panel, options, np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
