"""Scan traits that have no causal gene, and count those with a significant gene.

Prints a row for each trait as it ends, then a summary that has the 5% threshold of the genes and of the
single SNPs, for power.py.
"""

import sys

import numpy as np
import pandas as pd
from traits import Panel, cases, parser

import gwaskpsi

AT_ONCE = 16


def null_scans(given):
    """For each trait: its best gene's p and p_genome, and its best SNP's p."""
    panel = Panel(given.bfile)
    for first in range(given.first, given.traits, AT_ONCE):
        traits = {
            f"null{number}": cases(
                panel.noise(given.heritability, np.random.default_rng([given.seed, number])), given.cases
            )
            for number in range(first, min(first + AT_ONCE, given.traits))
        }
        inputs = {"bfile": given.bfile, "genes": given.genes, "pheno": panel.sheet(traits), "trait": "all"}
        for name, result in gwaskpsi.scan(
            **inputs, screen=not given.no_screen, seed=given.seed + first
        ).items():
            best = result.genes.iloc[0]
            facts = {name: result.run[name] for name in ("n_effective", "h2")}
            yield {
                "trait": name,
                **best[["p", "p_genome", "driver"]],
                "p_snp": result.snps["p"].min(),
                **facts,
            }


def summary(scans: pd.DataFrame) -> pd.Series:
    rates = {f"rate_at_{alpha}": (scans["p_genome"] < alpha).mean() for alpha in (0.05, 0.2, 0.5)}
    thresholds = {"threshold": scans["p"].quantile(0.05), "snp_threshold": scans["p_snp"].quantile(0.05)}
    return pd.Series(
        {"traits": len(scans), **rates, "n_effective": scans["n_effective"].median(), **thresholds}
    )


def main(arguments=None) -> None:
    options = parser(__doc__)
    options.add_argument("--traits", type=int, default=400)
    options.add_argument("--first", type=int, default=0, help="the trait to go on from: a multiple of 16")
    options.add_argument("--no-screen", action="store_true", help="run every test on every gene")
    rows = []
    for row in null_scans(options.parse_args(arguments)):
        pd.DataFrame([row]).to_csv(sys.stdout, sep="\t", index=False, header=not rows, float_format="%.4g")
        sys.stdout.flush()
        rows.append(row)
    print(summary(pd.DataFrame(rows)).to_string(), file=sys.stderr)


if __name__ == "__main__":
    main()
