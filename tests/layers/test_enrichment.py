import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import gwaskpsi
from gwaskpsi.enrichment.api import enrich, in_genome_order, read_gene_sets, score_sets
from gwaskpsi.enrichment.rotation import rotation_test
from gwaskpsi.enrichment.sets import GeneSet, read_sets
from gwaskpsi.errors import InputError
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.simulation import Design, simulate


def genome(rng, size=3000, shift=0.0):
    """Genes whose z-scores are correlated with their neighbours', and whose p-values are not uniform."""
    z = lfilter([0.6], [1, -0.8], rng.standard_normal(size)) + shift
    start = np.arange(size) % 1000 * 5000 + 1
    genes = pd.DataFrame({"gene": [f"G{i}" for i in range(size)], "name": None, "start": start})
    genes = genes.assign(
        chrom=(np.arange(size) // 1000).astype(str), end=start + rng.integers(500, 4000, size)
    )
    genes = genes.assign(n_snps=rng.integers(5, 80, size), neg_log10_p=-0.3 * stats.norm.logsf(z))
    return in_genome_order(genes)


def random_sets(rng, count, size=3000):
    """Each has a tandem array of twelve genes."""
    arrays = rng.integers(size - 12, size=(count, 1)) + np.arange(12)
    return [GeneSet(f"S{i}", "", np.union1d(rng.choice(size, 10), array)) for i, array in enumerate(arrays)]


def test_p_is_that_of_the_exact_law_for_independent_scores():
    rng = np.random.default_rng(0)
    scores = rng.permutation(stats.expon.ppf((np.arange(20_000) + 0.5) / 20_000)) - 1
    ranked = np.argsort(-scores)
    members = [np.sort(rng.choice(ranked[:top], 30, replace=False)) for top in (20_000, 14_000, 11_000, 9000)]
    _, p, adjusted = rotation_test(scores, members, [np.ones(30)] * 4, seed=0)
    exact = stats.gamma.sf([scores[rows].sum() + 30 for rows in members], 30)
    assert exact.min() < 1e-3
    np.testing.assert_allclose(stats.norm.isf(p), stats.norm.isf(exact), atol=0.15)
    np.testing.assert_allclose(adjusted, 1 - (1 - exact) ** 4, rtol=0.5, atol=5e-4)


def test_null_sets_with_tandem_arrays_are_calibrated():
    rng = np.random.default_rng(1)
    sets = random_sets(rng, 100)
    tables = [score_sets(genome(rng), sets) for _ in range(60)]
    assert 0.004 < np.mean([table["p"] < 0.01 for table in tables]) < 0.015
    assert stats.kstest([table["p_adjusted"].min() for table in tables], "uniform").pvalue > 0.01


def test_one_locus_is_one_piece_of_evidence_and_twelve_are_twelve():
    rng = np.random.default_rng(2)
    family, scattered = np.r_[500:512, 1230, 2480], np.arange(100, 3000, 250)
    shift = np.zeros(3000)
    shift[495:517], shift[scattered] = 12, 2.5
    sets = [GeneSet("family", "", family), GeneSet("scattered", "", scattered), *random_sets(rng, 200)]
    sets.append(GeneSet("array", "", family[:12]))
    table = score_sets(genome(rng, shift=shift), sets).set_index("set")
    assert table.loc[["array", "family", "scattered"], "n_loci"].tolist() == [1, 3, 12]
    assert table.at["array", "p"] == 1
    assert table.at["family", "p_adjusted"] > 0.2
    assert table.at["scattered", "p_adjusted"] < 0.01
    assert set(table.at["scattered", "genes"].split(",")) <= {f"G{i}" for i in scattered}


def test_many_snps_do_not_make_a_set_significant():
    rng = np.random.default_rng(3)
    genes = genome(rng)
    genes["neg_log10_p"] += np.log10(genes["n_snps"])
    large = GeneSet("large", "", np.flatnonzero(genes["n_snps"] > 76))
    assert stats.ranksums(genes["neg_log10_p"][large.members], genes["neg_log10_p"]).pvalue < 1e-9
    assert score_sets(genes, [large])["p"].item() > 0.01


def test_copies_of_a_set_cost_nothing():
    rng = np.random.default_rng(4)
    genes, sets = genome(rng), random_sets(rng, 5)
    once, often = (score_sets(genes, sets * copies)["p_adjusted"].min() for copies in (1, 20))
    assert once == often


GENES = pd.DataFrame({"gene": [f"AT{i}" for i in range(1, 9)], "name": ["FT", "PIP1;2", *"CDEFGH"]})
PAIRS = [("GO:1", f"AT{i}") for i in (1, 2, 3, 4)] + [("GO:2", f"AT{i}") for i in (4, 5, 6)]


def gaf(term, gene, qualifier="involved_in"):
    cells = ["TAIR", "locus:9", "x", qualifier, term, "PMID:1", "IDA", "", "P", "", f"y|{gene}", "gene"]
    return "\t".join([*cells, "taxon:3702", "20200101", "TAIR", "", ""]) + "\n"


FILES = {
    "a.gmt": "GO:1\tone\tFT\tPIP1;2\tat3\tAT4.1\tunknown\r\nGO:2\t5' end, \"two\tAT4\tAT5\tAT6\t\t\r\n",
    "gmt.txt": "GO:1\tAT1\tAT2\tAT3\tAT4\nGO:2\tAT4\tAT5\tAT6\n",
    "a.gaf": "!gaf-version: 2.2\n"
    + "".join(gaf(*pair) for pair in PAIRS)
    + gaf("GO:2", "AT7", "NOT|enables"),
    "set_gene.csv": "term,gene\n" + "".join(f"{term},{gene}\n" for term, gene in PAIRS),
    "gene_set.txt": "".join(f"{gene} {term}\n" for term, gene in PAIRS),
    "topgo.map": "AT1\tGO:1\nAT2\tGO:1\nAT3\tGO:1\nAT4\tGO:1, GO:2\nAT5\tGO:2\nAT6\tGO:2\nAT7\t-\n",
    "biomart.tsv": "Gene\tGO name\tGO id\n" + "".join(f"{gene}\tn{t[-1]}\t{t}\n" for t, gene in PAIRS),
    "cells.tsv": "GO:1\tAT1,AT2,AT3,AT4\nGO:2\tAT4,AT5,AT6\n",
}


@pytest.mark.parametrize(
    "source", [*FILES, pd.DataFrame(PAIRS, columns=["set", "gene"])], ids=[*FILES, "frame"]
)
def test_every_format_gives_the_same_sets(source, tmp_path):
    if isinstance(source, str):
        (tmp_path / f"{source}.gz").write_bytes(gzip.compress(FILES[source].encode("utf-8-sig")))
        source = tmp_path / f"{source}.gz"
    sets = read_sets(source, GENES, Ledger())
    assert {one.id: one.members.tolist() for one in sets} == {"GO:1": [0, 1, 2, 3], "GO:2": [3, 4, 5]}


@pytest.mark.parametrize(
    "text",
    [
        "AT1\nAT3\nAT4\nAT5\n",
        "FT, AT3, AT4, AT5\n",
        "gene\tchr\tp\nAT1\t1\t0.1\nAT3\t1\t0.2\nAT4\t1\t0.1\nAT5\t2\t0.1\n",
    ],
)
def test_a_list_of_genes_is_one_set(text, tmp_path):
    (tmp_path / "mine.txt").write_text(text)
    [only] = read_sets(tmp_path / "mine.txt", GENES, Ledger())
    assert (only.id, only.members.tolist()) == ("mine", [0, 2, 3, 4])


def test_sets_of_another_species_are_refused():
    with pytest.raises(InputError, match="BRCA1.*AT1"):
        read_sets({"repair": ["BRCA1", "TP53"]}, GENES, Ledger())


def test_a_scan_is_enriched_for_its_planted_genes(tmp_path):
    panel = simulate(
        tmp_path / "p", Design(samples=400, snps=4000, genes=400, planted=10, effect=0.05, seed=1)
    )
    results = gwaskpsi.scan(**panel.inputs, methods="acat", out=tmp_path / "out")
    sets = {
        "=planted": panel.planted["gene"],
        "others": results["trait"].genes["gene"][200:230],
        "none": ["x"],
    }
    with pytest.warns(UserWarning, match="Left out 1 entries"):
        table, from_results = (enrich(scan, sets)["trait"] for scan in (tmp_path / "out", results))
    assert table["set"].tolist() == ["=planted", "others", "none"]
    assert table.at[0, "p_adjusted"] < 0.01 < table.at[1, "p_adjusted"]
    assert table["p"].isna().tolist() == [False, False, True]
    for other in (from_results, read_gene_sets(tmp_path / "out" / "trait")):
        pd.testing.assert_frame_equal(other, table, check_dtype=False, rtol=1e-4)
