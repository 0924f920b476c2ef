"""Whole scans: what must not change a p-value, what must, and windows that are hard to test."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import gwaskpsi
from gwaskpsi.io.limits import MAX_WINDOW_SNPS, TOO_MANY_SNPS

from .panels import GENES, Folder, Panel, make_panel

COLUMNS = ["gene", "name", "chrom", "start", "end", "strand"]
panels = st.builds(make_panel, n=st.integers(40, 70), seed=st.integers(0, 1000))
few = settings(max_examples=5, derandomize=True, deadline=None, database=None, phases=[Phase.generate])


def scan(panel, genes=GENES, **options):
    with tempfile.TemporaryDirectory() as path:
        sources = Folder(Path(path), panel).sources | {"genes": pd.DataFrame(genes, columns=COLUMNS)}
        return gwaskpsi.scan(**sources, **{"window": 3000, "precision": 0.3} | options)["height"]


def binary_if(panel, binary):
    return replace(panel, y=1.0 * (panel.y > np.quantile(panel.y, 0.7))) if binary else panel


@few
@given(panels, st.integers(0, 1000), st.sampled_from(["lmm", "pcs"]), st.booleans())
def test_shuffling_and_swapping_alleles_change_nothing(panel, seed, structure, binary):
    rng = np.random.default_rng(seed)
    panel = binary_if(panel, binary)
    panel = replace(panel, bim=[(*row[:3], row[3] // 1000 * 1000 + 1, *row[4:]) for row in panel.bim])  # ties
    swap = rng.random(len(panel.bim)) < 0.5
    bim = [(*row[:4], *(row[:3:-1] if flip else row[4:])) for row, flip in zip(panel.bim, swap, strict=True)]
    other = replace(panel, bim=bim, calls=np.where(swap, 2 - panel.calls, panel.calls))
    other = other.take(rng.permutation(len(panel.fam)), rng.permutation(len(panel.bim)))
    first = scan(panel, structure=structure)
    second = scan(other, [GENES[i] for i in rng.permutation(4)], structure=structure)
    assert (first.genes["status"] == "ok").all()
    for table in ("genes", "tests", "clusters", "snps"):
        pd.testing.assert_frame_equal(getattr(first, table), getattr(second, table), check_exact=True)


@few
@given(panels, st.integers(0, 1000), st.sampled_from(["lmm", "pcs"]), st.booleans())
def test_recoding_that_the_reader_cannot_undo_stays_within_the_errors(panel, seed, structure, binary):
    """Other names for the samples and the alleles put the matrix in another order and coding."""
    rng = np.random.default_rng(seed)
    panel = binary_if(panel, binary)
    other = replace(panel, calls=np.where(rng.random(len(panel.bim)) < 0.5, 2 - panel.calls, panel.calls))
    other = other.with_ids(rng.permutation(panel.ids).tolist())
    first, second = (
        scan(p, structure=structure).tests.set_index(["gene", "method"]).sort_index() for p in (panel, other)
    )
    assert first["p"].isna().equals(second["p"].isna())
    allowed = 4 * np.hypot(first["se"].fillna(0), second["se"].fillna(0)) + 1e-3 * first["p"]
    beyond = (first["p"] - second["p"]).abs() > allowed
    assert not beyond.any(), (
        first[beyond].assign(p2=second["p"][beyond], se2=second["se"][beyond]).to_string()
    )


def test_conditioning_removes_one_gene_and_leaves_a_second():
    panel = make_panel(n=300)
    dosages = np.nan_to_num(panel.calls, nan=1)
    panel = replace(
        panel, y=1.2 * dosages[:, 3] + 0.8 * dosages[:, 50] + np.random.default_rng(1).normal(size=300)
    )
    plain, conditioned = (scan(panel, condition=c).genes.set_index("gene")["p"] for c in (None, "rs3"))
    assert plain["G1"] < 1e-8 and plain["G3"] < 1e-4
    assert conditioned["G1"] > 0.01 and conditioned["G3"] < 1e-4


def test_any_window_gets_a_result_or_a_status():
    rng = np.random.default_rng(0)
    counts = {"one": 1, "identical": 8, "thousands": 2000, "too many": MAX_WINDOW_SNPS + 1, "none": 0}
    calls = rng.binomial(2, 0.5, (40, sum(counts.values()))).astype(float)
    calls[:, 1:9] = calls[:, [1]]
    bim = [
        (str(c), ".", 0, i + 1, "T", "A") for c, count in enumerate(counts.values(), 1) for i in range(count)
    ]
    panel = Panel([(i, i) for i in range(40)], bim, calls, rng.normal(size=40))
    genes = [(name, name, c, 1, 20000, "+") for c, name in enumerate(counts, 1)]
    result = scan(panel, genes, structure="none").genes.set_index("gene")
    assert result["n_snps"].to_dict() == counts
    assert result.loc[["one", "identical", "thousands"], "p"].between(0, 1, inclusive="right").all()
    assert result.loc["too many", "status"] == TOO_MANY_SNPS
    assert result.loc["none", "status"] != "ok" and np.isnan(result.loc["none", "p"])
