"""From the findings of all blocks to a trait's final tables."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats

SMALLEST_P = 1e-307  # written for anything smaller, so that no reader sees 0; neg_log10_p has no floor
PLACE = ["gene", "name", "chrom", "start", "end"]
FIRST_PASS = "first_pass"  # the driver of a gene that got no other test
Tables = dict[str, pd.DataFrame]


def rank_genes(
    genes: pd.DataFrame, snps: pd.DataFrame, found: Tables, methods: Sequence[str], primary: str
) -> pd.DataFrame:
    """Give each requested gene the findings of its window, and rank the genes.

    Parameters
    ----------
    genes, snps : DataFrame
        Those of the plan.
    found : dict of DataFrame
        The findings of all blocks, end to end.
    methods : sequence of str
        Each gives a column `log_p_<method>`.
    primary : str
        The method that gives `p`.

    Returns
    -------
    DataFrame
        Best first. Genes that tie are listed from the nearest to their lead SNP.
    """
    windows = (
        found["windows"].set_index("window").join(_by_method(found["tests"], methods).add_prefix("log_p_"))
    )
    if len(rough := found["first_pass"]):
        rough = rough.set_index("window").rename(columns={"log_p": f"log_p_{primary}"})
        windows = pd.concat([windows, rough.assign(status="ok", driver=FIRST_PASS)])
    genes = genes[genes["requested"]].rename(columns={"status": "untestable"}).join(windows, on="window")
    genes = _with_p(genes.assign(log_p=genes[f"log_p_{primary}"], lead=genes["lead"].fillna(-1).astype(int)))

    notes = found["tests"][found["tests"]["method"] == primary].set_index("window")["note"]
    status = genes["status"].astype(object).where(genes["window"] >= 0, genes["untestable"].astype(object))
    undefined = genes["p"].isna() & (status == "ok")
    status[undefined] = (
        genes["window"][undefined].map(notes[notes != ""]).astype(object).fillna(f"{primary} is undefined")
    )

    lead = snps[["snp", "pos"]].reindex(genes["lead"]).set_axis(genes.index)
    genes = genes.assign(
        status=status,
        rank=genes["log_p"].rank(method="min"),
        lead_snp=lead["snp"],
        lead_pos=lead["pos"],
        lead_distance=np.maximum(genes["start"] - lead["pos"], lead["pos"] - genes["end"]).clip(lower=0),
    )
    return genes.sort_values(["log_p", "lead_distance"], kind="stable", ignore_index=True)


def correct(
    genes: pd.DataFrame, n_effective: float, correction: str, alpha: float
) -> tuple[pd.DataFrame, float]:
    """Correct for testing many genes.

    Parameters
    ----------
    genes : DataFrame
        From `rank_genes`.
    n_effective : float
        The number of independent tests that would give a false gene as often.
    correction : {"genome", "bonferroni", "fdr"}
    alpha : float

    Returns
    -------
    genes : DataFrame
        With `p_genome`, `p_bonferroni`, `q` and `significant`.
    threshold : float
        A gene is significant if its `p` is below this.
    """
    p, tested = genes["p"].to_numpy(), max(int(genes["p"].notna().sum()), 1)
    q = np.fmin.accumulate((p * tested / np.arange(1, len(p) + 1))[::-1])[::-1]  # Benjamini and Hochberg
    with np.errstate(divide="ignore"):
        p_genome = -np.expm1(n_effective * np.log1p(-p))
        thresholds = {
            "genome": -np.expm1(np.log1p(-alpha) / n_effective),
            "bonferroni": alpha / tested,
            "fdr": alpha * max(int((q < alpha).sum()), 1) / tested,
        }
    threshold = float(thresholds[correction])
    corrected = {"p_genome": p_genome, "p_bonferroni": np.minimum(p * tested, 1), "q": q}
    return genes.assign(**corrected, significant=p < threshold), threshold


def gene_tables(genes: pd.DataFrame, snps: pd.DataFrame, found: Tables, n_samples: int) -> Tables:
    """Make the tables that have rows for each gene.

    Parameters
    ----------
    genes : DataFrame
        From `correct`, with `locus` and `probability`.
    snps : DataFrame
        Those of the plan.
    found : dict of DataFrame
    n_samples : int

    Returns
    -------
    dict of DataFrame
        `genes`, `tests` and `clusters`.
    """
    ids, pos = snps["snp"].to_numpy(object), snps["pos"].to_numpy()
    p_columns = {name.removeprefix("log_"): _p(genes[name]) for name in genes if name.startswith("log_p_")}
    columns = ["rank", *PLACE, "n", "n_snps", "n_clusters", "status", "p", "neg_log10_p", "p_bonferroni", "q"]
    columns += ["driver", "lead_snp", "lead_pos", "lead_distance", "driver_snps", "locus"]
    columns += ["strand", "window_start", "window_end", "p_genome", "probability", *p_columns, "description"]
    owners, tests, clusters = genes[["gene", "window"]], _with_p(found["tests"]), found["clusters"]
    tests = owners.merge(tests.assign(se=tests["p"] * tests["error"]), on="window")
    places = {
        "start": pos[clusters["first"]],
        "end": pos[clusters["last"]],
        "lead_snp": ids[clusters["lead"]],
    }
    clusters = owners.merge(clusters.assign(**places), on="window")
    return {
        "genes": genes.assign(n=n_samples, driver_snps=_id_lists(ids, genes["driver_snps"]), **p_columns)[
            columns
        ],
        "tests": tests[["gene", "method", "selected", "statistic", "p", "se", "neg_log10_p", "note"]],
        "clusters": clusters[["gene", "cluster", "start", "end", "n_snps", "score", "lead_snp", "snps"]],
    }


def snp_table(snps: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """Make the table of single-SNP tests.

    Parameters
    ----------
    snps : DataFrame
        Those of the plan.
    found : DataFrame
        The blocks' findings on SNPs. Neighbouring blocks share SNPs, and the first one's figures are kept.

    Returns
    -------
    DataFrame
        Indexed by the SNPs' rows in the plan.
    """
    tests = _with_p(found.drop_duplicates("snp").set_index("snp").sort_index())
    places = snps.loc[tests.index, ["snp", "chrom", "pos", "effect_allele", "other_allele", "frequency"]]
    return places.join(tests.reindex(columns=["beta", "se", "p", "neg_log10_p", "note"]))


def background_table(genes: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """Make the table of the genes on which inflation is judged.

    Parameters
    ----------
    genes : DataFrame
        Those of the plan.
    found : DataFrame
        The blocks' findings on them.

    Returns
    -------
    DataFrame
    """
    genes = genes[genes["background"]]
    log_p = _by_method(found, list(found["method"].unique())).reindex(genes["window"])
    p_columns = {f"p_{name}": _p(log_p[name]) for name in log_p}
    return genes[[*PLACE, "n_snps", "window_start", "window_end"]].assign(**p_columns)


def _p(log_p: pd.Series) -> Floats:
    return np.clip(np.exp(log_p.to_numpy(float)), SMALLEST_P, 1)


def _with_p(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(p=_p(table["log_p"]), neg_log10_p=np.abs(table["log_p"].clip(upper=0)) / np.log(10))


def _by_method(tests: pd.DataFrame, methods: Sequence[str]) -> pd.DataFrame:
    """Log p-values: windows x methods."""
    return tests.pivot(index="window", columns="method", values="log_p").reindex(columns=methods)


def _id_lists(ids: np.ndarray, lists: Iterable[Any]) -> list[str | None]:
    return [",".join(ids[snps]) if isinstance(snps, np.ndarray) else None for snps in lists]
