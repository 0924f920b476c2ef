"""The simulations in the supplement of Slim et al. (2019): Figures 1 to 6, and Tables 1 and 2.

Every test has the paper's settings: unbiased HSIC, conditioning on the order, sigma = 1, two-sided ratios.
Each replicate draws the design afresh.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from designs import DESIGNS, SAMPLES, signal
from figures import ALPHA, power_figure, qq_by_effect, qq_by_method
from joblib import Parallel, delayed
from recovery import SIZES, markdown, recovery
from threadpoolctl import threadpool_limits

from gwaskpsi import kernel_psi
from gwaskpsi.association.baselines import protools
from gwaskpsi.association.lasso import protolasso
from gwaskpsi.null.tails import Tails
from gwaskpsi.reporting.style import save
from gwaskpsi.scores import GeneScores
from gwaskpsi.settings import Settings

PAPER = {"score": "unbiased", "condition": "order", "sigma": 1.0, "two_sided": True}


def replicate(name: str, theta: float, seed: tuple[int, ...], precision: float) -> dict[str, float]:
    """The p-value of every method for one draw of the design and of the outcome."""
    rng = np.random.default_rng(seed)
    groups, grams = DESIGNS[name].draw(rng)
    y = theta * signal(grams) + rng.standard_normal(SAMPLES)
    options = PAPER | {"precision": precision, "seed": int(rng.integers(2**31))}
    p = {}
    for size in SIZES:
        p |= {
            f"{statistic}_{size}": value
            for statistic, value in kernel_psi(y, grams, size, **options).p.items()
        }
    p |= kernel_psi(y, [sum(grams)], 1, **options).p
    p["skat"] = kernel_psi(y, [sum(grams)], 1, score="biased", statistics=["hsic"], sigma=1.0).p["hsic"]

    variables = np.hstack(groups - groups.mean(axis=1, keepdims=True))
    scores, weights = y @ variables, np.ones(variables.shape[1])
    gene = GeneScores(
        scores,
        variables.T @ variables,
        np.corrcoef(variables.T),
        weights,
        SAMPLES,
        tails=Tails(SAMPLES - 1, 1.0),
    )
    return p | {test.__name__: test(gene, Settings(two_sided=True)).p for test in (protools, protolasso)}


def p_values(replicates: int, seed: int, precision: float, jobs: int, quick: bool) -> pd.DataFrame:
    """A row for each design, effect size and replicate, and a column for each method."""
    cases = [
        (name, theta, (seed, number, step, index))
        for number, (name, design) in enumerate(DESIGNS.items())
        for step, theta in enumerate(design.effects[:3:2] if quick else design.effects)
        for index in range(replicates)
    ]
    rows = Parallel(jobs)(delayed(replicate)(*case, precision) for case in cases)
    return pd.DataFrame(
        rows, pd.MultiIndex.from_tuples([case[:2] for case in cases], names=["design", "theta"])
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="folder for the tables and figures")
    parser.add_argument("--replicates", type=int, default=100, help="of each effect size, in the figures")
    parser.add_argument("--draws", type=int, default=1000, help="of the design, in the tables")
    parser.add_argument("--precision", type=float, default=0.1, help="relative standard error of p-values")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--quick", action="store_true", help="one replicate of two effect sizes, to check that it all runs"
    )
    options = parser.parse_args(arguments)
    replicates, draws = (1, 10) if options.quick else (options.replicates, options.draws)
    if min(replicates, draws) < 1:
        parser.error("--replicates and --draws must be at least 1")
    out = options.out
    out.mkdir(parents=True, exist_ok=True)

    with threadpool_limits(1):
        for number, name in enumerate(("binary", "swiss_roll"), 1):
            table = recovery(name, draws, options.seed)
            table.to_csv(out / f"table{number}.tsv", sep="\t", index=False, float_format="%.3f")
            print(
                f"Table {number}. {DESIGNS[name].title}: paper / ours (95% of draws)\n\n{markdown(table)}\n"
            )
        p = p_values(replicates, options.seed, options.precision, options.jobs, options.quick)
    p.to_csv(out / "p_values.tsv", sep="\t", na_rep="NA")
    power = (p < ALPHA).where(p.notna()).astype(float).groupby(["design", "theta"]).mean()
    power.to_csv(out / "power.tsv", sep="\t", na_rep="NA", float_format="%.3f")

    figures = (
        qq_by_method(p.loc["gaussian"], DESIGNS["gaussian"].title),
        qq_by_effect(p.loc["gaussian"], DESIGNS["gaussian"].title),
        power_figure({DESIGNS[name].title: power.loc[name] for name in ("gaussian", "binary")}),
        qq_by_effect(p.loc["binary"], DESIGNS["binary"].title),
        qq_by_effect(p.loc["swiss_roll"], DESIGNS["swiss_roll"].title),
        power_figure({DESIGNS["swiss_roll"].title: power.loc["swiss_roll"]}),
    )
    for number, figure in enumerate(figures, 1):
        save(figure, out / f"figure{number}")
    print(f"Figures 1 to 6, the p-values and the power at {ALPHA} are in {out}")


if __name__ == "__main__":
    main()
