"""The tables that describe a trait's samples and their genotypes, for the report's figures."""

from functools import lru_cache

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats
from gwaskpsi.null.structure import principal_components, thinned
from gwaskpsi.runs.plan import Plan
from gwaskpsi.study import Study, Trait

COMPONENTS = 4
COMPONENT_SNPS = 3000  # evenly spread; enough to show the structure that can confound


def panel_tables(study: Study, plan: Plan, trait: Trait) -> dict[str, pd.DataFrame]:
    """Make `samples` and `ld_decay`.

    Parameters
    ----------
    study : Study
    plan : Plan
    trait : Trait

    Returns
    -------
    dict of DataFrame
        `samples` has each sample's trait value, in its own units, and principal components.
    """
    components = {f"pc{index + 1}": column for index, column in enumerate(_components(plan).T)}
    return {
        "samples": pd.DataFrame({"sample": trait.ids, "value": trait.y, **components}),
        "ld_decay": study.ld_decay.round({"distance": 0}),
    }


@lru_cache(maxsize=1)  # a cohort's traits are concluded one after another
def _components(plan: Plan) -> Floats:
    """Samples x COMPONENTS, each with its largest value positive. Those that do not exist are NaN."""
    snps, n = thinned(len(plan.snps), COMPONENT_SNPS), len(plan.samples)
    components = np.full((n, COMPONENTS), np.nan)
    if len(snps):
        found = principal_components(lambda rows: plan.read(snps[rows]), len(snps), n, min(COMPONENTS, n - 1))
        components[:, : found.shape[1]] = found * np.where(found.max(axis=0) < -found.min(axis=0), -1, 1)
    return components.round(5) + 0.0  # the last digits depend on the BLAS, and so does the sign of a zero
