"""Concordance with another tool's gene results."""

import numpy as np
import pandas as pd
import pytest

from gwaskpsi.errors import InputError
from gwaskpsi.reporting.compare import compare


def tau_b(x, y):
    a, b = np.sign(np.subtract.outer(x, x)), np.sign(np.subtract.outer(y, y))
    return (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())


@pytest.fixture
def theirs(usual):
    """A noisy copy of skat's p-values for 50 of the genes, shuffled."""
    genes = usual.result.genes.sample(50, random_state=0)
    return genes.assign(other=genes["p_skat"] * np.random.default_rng(0).random(50))


def test_magma_output_against_counting_pairs(usual, theirs, tmp_path):
    rows = [*zip(theirs["gene"], theirs["other"], strict=True), ("ELSEWHERE", 0.5)]
    lines = [
        "# MEAN_SAMPLE_SIZE = 300",
        "GENE       CHR  START  STOP  NSNPS  NPARAM    N  ZSTAT            P",
    ]
    lines += [f"{gene:<10}   1    100   900     12       4  300   0.12 {p:12.5g}" for gene, p in rows]
    (tmp_path / "x.genes.out").write_text("\n".join(lines) + "\n")
    table = compare(usual.root / "out", tmp_path / "x.genes.out").set_index("method")
    assert list(table.index) == usual.result.run["methods"]
    for method in ("skat", "omnibus"):
        expected = tau_b(theirs[f"p_{method}"].to_numpy(), theirs["other"].to_numpy())
        assert table.loc[method].tolist() == ["trait", "P", pytest.approx(expected), 50]


def test_symbols_named_columns_and_missing_values(usual, theirs, tmp_path):
    other = pd.DataFrame({"Feature": theirs["name"].str.lower(), "P": 0.5, "Mine": theirs["p_skat"]})
    other.iloc[:3, 2] = np.nan
    other.to_csv(tmp_path / "other.csv", index=False)
    table = compare(usual.root / "out", tmp_path / "other.csv", gene_column="feature", p_column="Mine")
    assert table.set_index("method").loc["skat", ["tau", "n_genes"]].tolist() == [pytest.approx(1), 47]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("GENE Z\nG00001 1\nG00002 2\n", "no header with the columns GENE and P.*--p-column"),
        ("GENE P\nG00001 0.1\nG00002 7.3\n", "line 3, column P: '7.3' is not a p-value"),
        ("GENE P\nG00001 0.1\nG00001 0.2\n", "line 3: the gene G00001 is listed again"),
        ("GENE P\n148398 0.1\n26155 0.2\n", "shares 0 genes.*148398.*G000"),
        ("GENE P\nG00001 NA\nG00002 NA\n", "shares 0 genes"),
    ],
)
def test_mistakes_name_the_place(usual, tmp_path, text, message):
    (tmp_path / "other.txt").write_text(text)
    with pytest.raises(InputError, match=f"other.txt.*{message}"):
        compare(usual.root / "out", tmp_path / "other.txt")
