"""What run.json says of a finished scan."""

from statistics import median
from typing import Any

import pandas as pd

from gwaskpsi.results.concordance import lambda_gc


def result_facts(tables: dict[str, pd.DataFrame], threshold: float) -> dict[str, Any]:
    """Count the findings, and measure inflation.

    Parameters
    ----------
    tables : dict of DataFrame
        A trait's final tables.
    threshold : float
        The `p` below which a gene is significant.

    Returns
    -------
    dict
    """
    genes, background = tables["genes"], tables["background"]
    judged = background if len(background) else genes
    methods = [name for name in judged if name.startswith("p_") and name not in ("p_bonferroni", "p_genome")]
    judged = judged.dropna(subset=methods, how="all")
    return {
        "threshold": threshold,
        "n_genes": len(genes),
        "n_corrected": int(genes["p"].notna().sum()),
        "n_significant": int((genes["p"] < threshold).sum()),
        "n_loci": len(tables["loci"]),
        "statuses": genes["status"].value_counts().to_dict(),
        "lambda_gc": {name.removeprefix("p_"): lambda_gc(judged[name].to_numpy()) for name in methods},
        "lambda_gc_genes": "background" if len(background) else "scanned",
        "n_lambda_gc": len(judged),
        "n_lambda_gc_apart": _count_apart(judged),
    }


def null_facts(summary: dict[str, Any], by_chromosome: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Describe the null models.

    Parameters
    ----------
    summary : dict
        What they share.
    by_chromosome : dict
        The summary of each scanned chromosome's model.

    Returns
    -------
    dict
        `null`, and `h2`: the median over the chromosomes.
    """
    estimates = [model["h2"] for model in by_chromosome.values() if model.get("h2") is not None]
    return {
        "null": summary | {"by_chromosome": by_chromosome},
        "h2": median(estimates) if estimates else None,
    }


def _count_apart(genes: pd.DataFrame) -> int:
    """The most of these genes whose windows do not overlap: roughly, the independent tests among them."""
    count, taken_to = 0, dict.fromkeys(genes["chrom"].unique(), 0)
    ordered = genes[["chrom", "window_start", "window_end"]].sort_values("window_end")
    for chrom, start, end in zip(*(ordered[name].tolist() for name in ordered), strict=True):
        if start > taken_to[chrom]:
            count, taken_to[chrom] = count + 1, end
    return count
