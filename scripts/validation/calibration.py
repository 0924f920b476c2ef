"""How often a scan rejects a true null, for each kind of trait, as a multiple of the level alpha.

Prints a row for each kind, method and level, with a 95% interval from a bootstrap over traits.
"""

import numpy as np
import pandas as pd
from trials import Panel, p_values, parser, rejection_ratios, scan_options, show

# What a trait makes of a normal liability. With the prefix `polygenic_`, other chromosomes shape it.
SHAPES = {
    "normal": lambda liability, rng: liability,
    "lognormal": lambda liability, rng: np.exp(liability),
    "half_zeros": lambda liability, rng: np.maximum(liability - np.median(liability, axis=0), 0),
    "counts": lambda liability, rng: rng.poisson(np.exp(liability - 0.5)),
    "ordinal": lambda liability, rng: np.digitize(liability, [0, 0.8, 1.5]),
    "cases_50": lambda liability, rng: 1 * (liability > np.quantile(liability, 0.5, axis=0)),
    "cases_10": lambda liability, rng: 1 * (liability > np.quantile(liability, 0.9, axis=0)),
    "cases_5": lambda liability, rng: 1 * (liability > np.quantile(liability, 0.95, axis=0)),
}
KINDS = (*SHAPES, *(f"polygenic_{shape}" for shape in SHAPES))
HERITABILITY = 0.8
COVARIATE_EFFECT = 0.7


def null_tests(
    panel: Panel, kind: str, traits: int, genes: int, seed=0, covariates=False, **options
) -> pd.DataFrame:
    """Scan traits that none of the tested genes affects, and return the p-values by trait and gene.

    With `covariates`, a batch and a score of random SNPs, which follows ancestry, shape the traits too.
    """
    rng = np.random.default_rng([seed, *kind.encode()])
    liability, (causal, tested), given = rng.normal(size=(panel.n, traits)), panel.halves(), {}
    if kind.startswith("polygenic_"):
        liability = (
            HERITABILITY**0.5 * panel.polygenic(traits, rng, causal) + (1 - HERITABILITY) ** 0.5 * liability
        )
    else:
        tested = None
    if covariates:
        given = {"score": panel.polygenic(1, rng, causal)[:, 0], "batch": 1.0 * (rng.random(panel.n) < 0.3)}
        liability += COVARIATE_EFFECT * sum(given.values())[:, None]
    values = SHAPES[kind.removeprefix("polygenic_")](liability, rng)
    return p_values(panel.scan(values, panel.genes(genes, tested), given, **options))


def main(arguments=None, description=__doc__, traits=100, genes=50, levels=(1e-2, 1e-3), **defaults) -> None:
    options = parser(description, traits, genes)
    options.add_argument(
        "--kinds",
        nargs="+",
        default=["normal", "cases_5"],
        choices=KINDS,
        metavar="KIND",
        help=", ".join(KINDS),
    )
    options.add_argument("--covariates", action="store_true", help="let two covariates shape the traits")
    given = options.parse_args(arguments)
    panel, chosen = Panel.read(given.bfile), defaults | scan_options(given)
    for index, kind in enumerate(given.kinds):
        p = null_tests(panel, kind, given.traits, given.genes, given.seed, given.covariates, **chosen)
        table = rejection_ratios(p, levels)
        table.insert(0, "kind", kind)
        show(table, header=index == 0)


if __name__ == "__main__":
    main()
