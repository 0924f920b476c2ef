"""False discoveries and power of a scan in the awkward studies of `studies.py`, on any panel.

hard_studies.py null --bfile PANEL     counts small p-values of traits that have no causal gene
hard_studies.py power --bfile PANEL    plants a gene, and compares with a scan that is told the truth

Give `power` many traits, such as --traits 150: each is tested at one gene.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from studies import STUDIES, Study
from trials import Panel, p_values, parser, scan_options, show

from gwaskpsi.null import TraitNull

SEVEN = ("replicates", "mistyped", "copies", "poor_batch", "hybrids", "sexes", "unequal_variance")
LEVEL = 1e-4  # at which a planted gene counts as found
DEVIATE = 5.5  # its SNP's expected z, if the lines were unrelated


def known_weights(weights):
    """A context in which scans take these precisions of the residuals as known."""
    return patch("gwaskpsi.pipeline.TraitNull", lambda cohort, y, **_: TraitNull(cohort, y, weights=weights))


def false_discoveries(study: Study, genes: int, rng, **options) -> dict[str, float]:
    """Count the small values of `p`."""
    table = study.panel.genes(genes, study.tested)
    p = p_values(study.panel.scan(study.recorded, table, study.covariates, **options)).iloc[:, 0].dropna()
    return {"tests": len(p), "below_1e-2": (p < 1e-2).sum(), "below_1e-3": (p < 1e-3).sum(), "least": p.min()}


def power(study: Study, genes: int, rng, **options) -> dict[str, float]:
    """Give each trait a gene of its own, which acts through a common SNP, and test that gene alone."""
    calls = study.panel.calls if study.true_calls is None else study.true_calls
    common = np.flatnonzero(np.abs(calls.mean(axis=0) - 1) < 0.8)
    table = study.panel.genes(study.traits.shape[1], common)
    dosages, size = calls[:, table.index], DEVIATE * study.spread / np.sqrt(study.told().panel.n)
    planted = replace(study, traits=study.traits + size * dosages / dosages.std(axis=0))

    def found(study: Study, **more) -> int:
        traits = pd.DataFrame(study.recorded, columns=table["gene"])
        return (
            study.panel.scan(traits, table, study.covariates, cis=True, **options | more).cis["p"] < LEVEL
        ).sum()

    unaided = found(planted)
    with known_weights(study.precisions):
        return {
            "traits": len(table),
            "found": unaided,
            "found_if_told": found(planted.told(), null_model="plain"),
        }


def main(arguments=None) -> None:
    options = parser(__doc__, traits=6, genes=250)
    options.add_argument("measure", choices=("null", "power"))
    options.add_argument(
        "--studies", nargs="+", default=SEVEN, choices=STUDIES, metavar="STUDY", help=", ".join(STUDIES)
    )
    options.add_argument("--seeds", type=int, default=3, help="how many, from --seed on (default 3)")
    given = options.parse_args(arguments)
    panel, measure = Panel.read(given.bfile), false_discoveries if given.measure == "null" else power
    for index, name in enumerate(given.studies):
        rows = []
        for seed in range(given.seed, given.seed + given.seeds):
            rng = np.random.default_rng(seed)
            study = STUDIES[name](panel, given.traits, rng)
            rows.append(
                {"study": name, "seed": seed} | measure(study, given.genes, rng, **scan_options(given))
            )
        show(pd.DataFrame(rows), header=index == 0)


if __name__ == "__main__":
    main()
