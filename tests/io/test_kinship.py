"""Kinship files and the SNPs of --condition: the other parts of the null model that are read."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gwaskpsi.errors import InputError

from .panels import Folder, make_panel, tsv, write

PANEL = make_panel()
FACTOR = np.random.default_rng(0).normal(size=(30, 50))
KINSHIP = (FACTOR @ FACTOR.T / 50).round(5)
ORDER = np.random.default_rng(1).permutation(30)
SHUFFLED = KINSHIP[np.ix_(ORDER, ORDER)]
TABLE = pd.DataFrame(KINSHIP, PANEL.ids, PANEL.ids).iloc[ORDER, ORDER]
TRIANGLE = [row[: i + 1] for i, row in enumerate(SHUFFLED)]

TABLES = {
    "ids on both sides": TABLE.to_csv(sep="\t"),
    "named corner": TABLE.to_csv(index_label="line"),
    "R": TABLE.to_csv(sep=" ").lstrip(),
    "ids across": TABLE.to_csv(index=False),
    "ids down": TABLE.to_csv(header=False),
    "columns in another order": TABLE.iloc[:, ::-1].to_csv(),
    "title and decimal commas": "Kinship\n" + TABLE.to_csv(sep=";", decimal=","),
    "DataFrame": TABLE,
}


@pytest.mark.parametrize("form", TABLES)
def test_square_tables_are_joined_by_id(folder, form):
    assert_allclose(folder.load(kinship=TABLES[form]).traits["height"].kinship, KINSHIP)


@pytest.mark.parametrize("layout", [{}, {"index": False}, {"header": False}])
def test_numeric_ids(tmp_path, layout):
    ids = [str(100 + i) for i in range(30)]
    table = pd.DataFrame(KINSHIP, ids, ids).iloc[ORDER, ORDER].to_csv(**layout)
    assert_allclose(
        Folder(tmp_path, PANEL.with_ids(ids)).load(kinship=table).traits["height"].kinship, KINSHIP
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("k.rel", tsv(TRIANGLE)),
        ("k.rel", tsv(SHUFFLED)),
        ("k.rel", tsv(np.tril(SHUFFLED))),
        ("k.rel.gz", gzip.compress(tsv(TRIANGLE).encode())),
        ("k.rel.bin", SHUFFLED.astype("<f8").tobytes()),
        ("k.grm.bin", np.concatenate(TRIANGLE).astype("<f4").tobytes()),
    ],
    ids=["triangle", "square", "square0", "gzip", "binary", "GCTA"],
)
def test_plink_and_gcta_files_by_name_or_prefix(folder, name, content):
    write(folder.path / name, content)
    ids = write(folder.path / f"{name[:5]}.id", tsv(PANEL.fam[i] for i in ORDER))
    for given in (name, "k"):
        assert_allclose(folder.load(kinship=folder.path / given).traits["height"].kinship, KINSHIP, atol=1e-6)
    write(ids, tsv(PANEL.fam[1:]))
    with pytest.raises(InputError, match="size that the 29 samples"):
        folder.load(kinship=folder.path / name)


def test_a_matrix_without_ids_needs_row_order(folder):
    with pytest.raises(InputError, match="30 x 30 without ids.*--row-order"):
        folder.load(kinship=tsv(KINSHIP))
    for kinship in (tsv(KINSHIP), KINSHIP, pd.DataFrame(KINSHIP)):
        assert_allclose(folder.load(kinship=kinship, row_order=True).traits["height"].kinship, KINSHIP)


def test_samples_outside_the_kinship_are_dropped_and_counted(folder):
    study = folder.load(kinship=TABLE.rename(index={"S000": "x"}, columns={"S000": "x"}))
    assert_allclose(study.traits["height"].kinship, KINSHIP[1:, 1:])
    assert study.counts["traits"]["height"]["without_kinship"] == 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.iloc[:25], "not a square matrix"),
        (TABLE.mask(np.eye(30, k=1, dtype=bool)), "is not a number"),
        (TABLE + np.eye(30, k=1), "mirror image"),
        (TABLE * (1 - np.eye(30)), "not distances"),
        (TABLE.rename(index={"S000": "S001"}, columns={"S000": "S001"}), "same sample twice: S001"),
        (TABLE.rename(index=str.lower, columns=str.lower), "no sample matches"),
    ],
)
def test_kinships_that_cannot_be_used(folder, table, message):
    with pytest.raises(InputError, match=message):
        folder.load(kinship=table.to_csv())


def test_a_kinship_is_not_silently_ignored(folder):
    with pytest.raises(InputError, match="--structure is pcs"):
        folder.load(kinship=TABLE, structure="pcs")


def test_condition_adds_mean_imputed_snps_to_the_covariates(folder):
    gappy = int(np.flatnonzero(np.isnan(PANEL.calls[:, :40]).any(axis=0))[0])
    expected = PANEL.dosages()[:, [gappy, 45]]
    study = folder.load(condition=f"rs{gappy},chr2:3000,rs45")
    assert_allclose(
        study.traits["height"].covariates, np.where(np.isnan(expected), np.nanmean(expected, 0), expected)
    )
    assert "rs45" in study.notes[0]
    with pytest.raises(InputError, match="--condition rs999: .* no such SNP"):
        folder.load(condition="rs999")


@pytest.mark.parametrize("names", [range(30), [f"V{i + 1}" for i in range(30)], "X" + TABLE.columns])
def test_a_header_that_is_not_the_ids_leaves_them_to_the_first_column(folder, names):
    table = TABLE.set_axis(names, axis=1)
    for kinship in (table, table.to_csv(), table.to_csv(sep=" ").lstrip(), table.T.to_csv()):
        assert_allclose(folder.load(kinship=kinship).traits["height"].kinship, KINSHIP)


def test_pandas_numbering_is_not_taken_for_numbered_samples(tmp_path):
    folder = Folder(tmp_path, PANEL.with_ids([str(i + 1) for i in range(30)]))
    with pytest.raises(InputError, match="30 x 30 without ids"):
        folder.load(kinship=pd.DataFrame(KINSHIP).to_csv())


@pytest.mark.parametrize(("name", "cure"), [("k.rel.zst", "unzstd"), ("k.grm.gz", "--make-grm-bin")])
def test_formats_that_are_not_read_are_named(folder, name, cure):
    write(folder.path / name, "x")
    write(folder.path / f"{name[:5]}.id", tsv(PANEL.fam))
    for given in (name, "k"):
        with pytest.raises(InputError, match=f"{name} .*{cure}"):
            folder.load(kinship=folder.path / given)
