"""Tables 1 and 2 of the paper's supplement: how well the selection recovers the causal kernels."""

import numpy as np
import pandas as pd
from designs import CAUSAL, DESIGNS, SAMPLES, signal

from gwaskpsi.arrays import Bools, Floats
from gwaskpsi.psi.scores import unbiased_matrix

SIZES = (1, 3, 5, "adaptive")
MEASURES = ("recall", "precision")
TRAITS = 100  # for each draw of the design and each effect size

# Slim et al. (2019), supplement. A row for each effect size: recall for SIZES, then precision.
PUBLISHED = {
    "binary": [
        (0.102, 0.316, 0.529, 0.390, 0.308, 0.316, 0.317, 0.320),
        (0.117, 0.341, 0.553, 0.414, 0.351, 0.341, 0.331, 0.335),
        (0.163, 0.388, 0.590, 0.482, 0.489, 0.388, 0.354, 0.377),
        (0.224, 0.445, 0.632, 0.559, 0.673, 0.445, 0.379, 0.422),
        (0.311, 0.512, 0.683, 0.639, 0.935, 0.512, 0.409, 0.463),
        (0.332, 0.542, 0.713, 0.686, 0.996, 0.542, 0.428, 0.473),
        (0.333, 0.581, 0.759, 0.750, 1.000, 0.581, 0.455, 0.484),
    ],
    "swiss_roll": [
        (0.112, 0.306, 0.505, 0.488, 0.337, 0.306, 0.303, 0.328),
        (0.125, 0.331, 0.541, 0.715, 0.377, 0.331, 0.325, 0.318),
        (0.157, 0.404, 0.579, 0.963, 0.471, 0.404, 0.347, 0.303),
        (0.196, 0.462, 0.621, 0.999, 0.588, 0.462, 0.372, 0.300),
        (0.239, 0.507, 0.645, 1.000, 0.717, 0.507, 0.387, 0.300),
        (0.275, 0.537, 0.655, 1.000, 0.825, 0.537, 0.393, 0.300),
    ],
}


def selections(grams: list[Floats], traits: Floats) -> Bools:
    """What `kernel_psi` selects by unbiased HSIC for each trait (a row): sizes x kernels x traits."""
    scores = np.array([np.einsum("ti,ti->t", traits @ unbiased_matrix(gram), traits) for gram in grams])
    ranks = (-scores).argsort(axis=0).argsort(axis=0)
    positive = np.maximum((scores > 0).sum(axis=0), 1)
    return np.array([ranks < (positive if size == "adaptive" else size) for size in SIZES])


def recovery(name: str, draws: int, seed: int) -> pd.DataFrame:
    """A row for each cell: the paper's value, our mean over draws of the design, and their middle 95%."""
    design, rng = DESIGNS[name], np.random.default_rng(seed)
    values = []
    for _ in range(draws):
        _, grams = design.draw(rng)
        traits = np.outer(np.repeat(design.effects, TRAITS), signal(grams))
        traits += rng.standard_normal((len(traits), SAMPLES))
        chosen = selections(grams, traits)
        found = chosen[:, :CAUSAL].sum(axis=1)
        measures = np.concatenate([found / CAUSAL, found / chosen.sum(axis=1)])
        values.append(measures.reshape(len(measures), -1, TRAITS).mean(axis=2).T.ravel())
    cells = pd.MultiIndex.from_product([design.effects, MEASURES, SIZES], names=["theta", "measure", "size"])
    low, high = np.quantile(values, [0.025, 0.975], axis=0)
    columns = {"paper": np.ravel(PUBLISHED[name]), "ours": np.mean(values, axis=0), "low": low, "high": high}
    return pd.DataFrame(columns, cells).reset_index()


def markdown(table: pd.DataFrame) -> str:
    """Each cell as `paper / ours (low–high)`."""
    lines = [
        "| | θ | " + " | ".join(f"S′ = {size}" for size in SIZES[:-1]) + " | adaptive |",
        "| --- " * 6 + "|",
    ]
    for measure in MEASURES:
        for theta, row in table[table["measure"] == measure].groupby("theta"):
            cells = [f"{c.paper:.3f} / {c.ours:.3f} ({c.low:.2f}–{c.high:.2f})" for c in row.itertuples()]
            lines.append(f"| {measure} | {theta:g} | {' | '.join(cells)} |")
    return "\n".join(lines)
