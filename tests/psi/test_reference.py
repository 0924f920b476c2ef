"""Known answers: the R package's scores and statistics, and p-values from three million dense draws."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gwaskpsi import kernel_psi, kernels

FOLDER = Path(__file__).parent / "reference"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
BUILDERS = {"gaussian": kernels.gaussian, "linear": kernels.linear, "ibs": kernels.ibs}
PAPER = {"score": "unbiased", "condition": "order", "sigma": 1, "two_sided": True}


def load(case):
    table = pd.read_csv(FOLDER / f"{case}.tsv", sep="\t").to_numpy()
    return table[:, 0], [BUILDERS[case](table[:, at : at + 5]) for at in range(1, table.shape[1], 5)]


@pytest.mark.parametrize("case", EXPECTED)
@pytest.mark.parametrize("strategy", ["screening", "forward", "backward"])
def test_scores_order_and_size(case, strategy):
    y, grams = load(case)
    options = {"strategy": strategy, "statistics": (), **PAPER}
    fit = kernel_psi(y, grams, len(grams), **options)
    np.testing.assert_allclose(fit.scores, EXPECTED[case]["unbiased_hsic"], rtol=1e-6)
    assert fit.selected == EXPECTED[case]["order"]
    assert len(kernel_psi(y, grams, "adaptive", **options).selected) == EXPECTED[case]["n_adaptive"]


@pytest.mark.parametrize("case", EXPECTED)
@pytest.mark.parametrize("size", ["1", "2"])
def test_statistics_and_p_values(case, size):
    expected = EXPECTED[case]["selections"][size]
    fit = kernel_psi(*load(case), int(size), precision=0.02, **PAPER)
    for name, value in expected["statistic"].items():
        assert fit.statistic[name] == pytest.approx(value, abs=1e-6)
    for name, p in expected["p"].items():
        assert abs(fit.p[name] - p) < 4 * np.hypot(fit.se[name], expected["se"][name])
        assert fit.se[name] <= min(0.02 * fit.p[name], 0.005)
