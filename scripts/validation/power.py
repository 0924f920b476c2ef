"""The share of simulated traits whose locus is found, by the gene scan and by a scan of single SNPs.

Each trait goes through the scan's own pipeline, but only for the genes whose windows overlap the causal one.
The locus is found if any of them, or for the SNP scan any of their SNPs, passes that tool's threshold.
Both use the same mixed model. error_rate.py gives the thresholds.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from traits import ARCHITECTURES, OTHER_ARCHITECTURES, Panel, cases, genetic_value, parser

from gwaskpsi import pipeline
from gwaskpsi.association.block import scan_block
from gwaskpsi.runs.plan import make_plan
from gwaskpsi.settings import Settings, Sources
from gwaskpsi.study import load_study

LEAST_SNPS = 6
LEAST_CARRIERS = 0.04  # share of the samples that must differ from the commonest genetic value


def trials(given):
    """For each trait: the best p-value of the SNPs, and of the genes by each method."""
    panel = Panel(given.bfile)
    sources = Sources(bfile=given.bfile, genes=given.genes, pheno=panel.sheet({"y": np.arange(panel.n) / 7}))
    study = load_study(sources, Settings.from_options(methods=given.methods))
    template = study.traits["y"]
    plan = make_plan(study, template)
    cohort, windows = pipeline.make_cohort(study, plan, template), plan.windows
    large = windows[windows["end"] - windows["begin"] >= LEAST_SNPS]
    for number in range(given.traits):
        for architecture in given.architectures:
            rng = np.random.default_rng([given.seed, number, *architecture.encode()])
            while True:
                group, begin, end = large.iloc[rng.integers(len(large))][["group", "begin", "end"]]
                signal, hidden = genetic_value(architecture, plan.read(np.arange(begin, end)), rng)
                if np.unique(signal.round(6), return_counts=True)[1].max() <= (1 - LEAST_CARRIERS) * panel.n:
                    break
            noise = panel.noise(given.heritability, rng)[template.samples]
            y = given.variance**0.5 * signal / signal.std() + (1 - given.variance) ** 0.5 * noise
            model = pipeline.make_null(cohort, replace(template, y=cases(y, given.cases))).model(group)
            near = windows[(windows["group"] == group) & (windows["end"] > begin) & (windows["begin"] < end)]
            block = plan.block("", near)
            for snp in hidden:  # its neighbour takes its place
                rows = block.snps + (block.snps == begin + snp) * (1 if snp == 0 else -1)
                block = replace(block, reader=plan.reader.subset(rows))
            yield {"architecture": architecture, "trait": number} | best_p_values(
                model, block, study.settings, given
            )


def best_p_values(model, block, settings, given) -> dict:
    screened = scan_block({"y": model}, block, ["y"], replace(settings, screen=True))["y"]
    found = scan_block({"y": model}, block, ["y"], settings)["y"] if given.no_screen else screened
    best = {"snp": found["snps"]["log_p"].min(), "omnibus": 0.0}
    if "tests" in found:
        best |= found["tests"].groupby("method")["log_p"].min().to_dict()
        omnibus = found["tests"].query("method == 'omnibus'")
        passing = omnibus["window"][omnibus["log_p"] < np.log(given.threshold)]
        counts = {"genes": len(passing), "lost": passing.isin(screened["first_pass"]["window"]).sum()}
        return np.exp(pd.Series(best)).to_dict() | counts
    return np.exp(pd.Series(best)).to_dict() | {"genes": 0, "lost": 0}


def summary(rows: pd.DataFrame, threshold: float, snp_threshold: float) -> pd.DataFrame:
    found = rows.assign(gene_scan=rows["omnibus"] < threshold, snp_scan=rows["snp"] < snp_threshold)
    by = found.groupby("architecture", sort=False)
    table = by[["gene_scan", "snp_scan"]].mean()
    table.loc["mean"] = table.reindex(ARCHITECTURES).mean()
    kept = 1 - by["lost"].sum() / by["genes"].sum()
    return table.assign(ratio=table["gene_scan"] / table["snp_scan"], kept_by_screen=kept)


def main(arguments=None) -> None:
    options = parser(__doc__)
    options.add_argument("--threshold", type=float, required=True, help="of the genes")
    options.add_argument("--snp-threshold", type=float, required=True)
    options.add_argument("--traits", type=int, default=200, help="for each architecture")
    options.add_argument("--variance", type=float, default=0.18, help="share that the gene explains")
    options.add_argument("--architectures", nargs="+", default=ARCHITECTURES + OTHER_ARCHITECTURES)
    options.add_argument("--methods", default="omnibus", help="those whose best p-value --save keeps")
    options.add_argument("--no-screen", action="store_true", help="also measure what the screen would lose")
    options.add_argument("--save", help="file for each trait's p-values")
    given = options.parse_args(arguments)
    rows = pd.DataFrame(trials(given))
    if given.save:
        rows.to_csv(given.save, sep="\t", index=False)
    table = summary(rows, given.threshold, given.snp_threshold)
    table.iloc[:, : 3 + given.no_screen].to_csv(sys.stdout, sep="\t", float_format="%.3f")


if __name__ == "__main__":
    main()
