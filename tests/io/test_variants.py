"""Ordinary ways of saving a sheet, in any combination: the true values or a message, never other values."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from gwaskpsi.errors import InputError
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.samples import Roster
from gwaskpsi.io.sheets import read_sheet
from gwaskpsi.io.traits import trait_values
from gwaskpsi.settings import Settings

from .panels import write

N = 24
IDS = [
    [f"S{i}" for i in range(N + 4)],
    [str(i + 1) for i in range(N + 4)],
    [f"{7 * i:03}" for i in range(N + 4)],
    [f"Col {i}" for i in range(N + 4)],
]


def random_sheet(rng):
    """A file, the genotyped samples, and their true values. The last four ids are not genotyped."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    ids, family = pick(*IDS), pick(None, "same", "0", "own")
    fids = [{"same": name, "own": f"F{i // 2}"}.get(family, "0") for i, name in enumerate(ids)]
    draws = (rng.normal(5, 2, N + 4).round(pick(1, 3)), rng.integers(3, 40, N + 4), rng.integers(0, 2, N + 4))
    traits = np.column_stack([pick(*draws) for _ in range(pick(1, 1, 2, 3))]).astype(float)
    traits[rng.random(traits.shape) < pick(0, 0.2)] = np.nan
    separator, mark = pick(
        ("\t", "."), (" ", "."), (",", "."), (";", "."), (";", ","), ("\t", ","), (",", ",")
    )
    missing = pick("NA", ".", "-9", "" if separator != " " else "NaN")
    rows = [
        [fids[i]] * bool(family)
        + [ids[i]]
        + [missing if np.isnan(x) else f"{x:g}".replace(".", mark) for x in traits[i]]
        for i in pick(range(N + 4), rng.permutation(N + 4))
    ]
    header = pick(None, ("FID", "IID"), ("#fid", "iid"), ("family", "Sample ID"), ("block", "tag"))
    if header and family and header[0] == "family":
        header = ("FID", header[1])
    if header:
        rows.insert(0, [*header[not family :], *(f"trait {i}" for i in range(traits.shape[1]))])
    title = pick([], [], [["Field trial"]], [["Trial of May, field B"], []], [["Exported:", "today"]])
    padding = pick(0, len(rows[0]))
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=separator, lineterminator=pick("\n", "\r\n"))
    writer.writerows([row + [""] * (padding - len(row)) * (separator != " ") for row in title] + rows)
    samples = pd.DataFrame({"fid": fids[:N], "iid": ids[:N]})
    return stream.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16")), samples, traits[:N]


@pytest.mark.parametrize("seed", range(4))
def test_no_combination_is_misread(tmp_path, seed, cases=150):
    rng, refused = np.random.default_rng(seed), []
    for _ in range(cases):
        data, samples, truth = random_sheet(rng)
        path, ledger = write(tmp_path / "sheet.txt", data), Ledger()
        try:
            sheet = read_sheet(path, "pheno", Roster(samples, "panel"), Settings(), ledger)
            values = np.column_stack(
                [sheet.by_sample(trait_values(sheet, name)) for name in sheet.cells.columns]
            )
        except InputError as error:
            refused.append(str(error))
        else:
            assert np.array_equal(values, truth, equal_nan=True), data
    assert len(refused) < 0.05 * cases, refused
