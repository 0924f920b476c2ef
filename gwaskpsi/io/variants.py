"""The names of SNPs: giving each one of its own, and finding SNPs by the names that other files use."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gwaskpsi.io import chromosomes

_PLACE = r"^(?P<chrom>.+?):(?P<pos>[0-9]{1,15})(?:[:_](?P<ref>[^:/_]+)[:/_](?P<alt>[^:/_]+))?$"
_UNKNOWN_ALLELES = ["A1", ".", "0"]


def unique_names(table: pd.DataFrame) -> pd.Series:
    """Name each SNP by its id if that is unique, else as chrom:pos, followed if need be by its alleles.

    Parameters
    ----------
    table : DataFrame
        Columns id, chrom, pos, effect_allele and other_allele.

    Returns
    -------
    Series of str
    """
    names = table["id"].astype(object)
    clash = names.duplicated(keep=False) | names.isin([".", ""])
    if not clash.any():
        return names
    table = table[clash].astype({"pos": str}).astype(object)
    names[clash] = table["chrom"] + ":" + table["pos"]
    clash &= names.duplicated(keep=False)
    names[clash] += (":" + table["other_allele"] + ":" + table["effect_allele"])[clash[table.index]]
    clash &= names.duplicated(keep=False)
    names[clash] += ":" + (names[clash].groupby(names[clash]).cumcount() + 1).astype(str).astype(object)
    return names


def by_name(snps: pd.DataFrame, file_ids: pd.Series, names: Sequence[str]) -> pd.DataFrame:
    """Find SNPs by id, by a part of a joined id, or by place. See `Genotypes.locate`.

    Parameters
    ----------
    snps : DataFrame
        As `Genotypes.snps`.
    file_ids : Series
        The SNPs' ids as the file spells them.
    names : sequence of str

    Returns
    -------
    DataFrame
        A row for each match: query (index into `names`) and snp (row of `snps`).
    """
    queries = pd.DataFrame({"name": pd.Series(names, dtype=object), "query": np.arange(len(names))})
    if queries.empty:
        return pd.DataFrame({"query": [], "snp": []}, dtype=np.int64)
    ids = pd.concat([snps["snp"], file_ids[~file_ids.isin([".", ""])]]).astype(object)
    ids = pd.concat([ids, ids[[";" in name for name in ids]].str.split(";").explode()]).astype(object)
    found = queries.merge(pd.DataFrame({"name": ids, "snp": ids.index}))[["query", "snp"]]
    places = queries["name"][~queries["query"].isin(found["query"])].str.extract(_PLACE).dropna(subset="pos")
    found = pd.concat([found, at_places(snps, places.astype({"pos": np.int64}))])
    return found.drop_duplicates().astype(np.int64).sort_values(["query", "snp"])


def at_places(snps: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
    """Find the SNPs at some places.

    Parameters
    ----------
    snps : DataFrame
        As `Genotypes.snps`.
    places : DataFrame
        Columns chrom and pos. Where it has both ref and alt, a SNP must have those alleles, in either order.

    Returns
    -------
    DataFrame
        Columns query (from the index of `places`) and snp.
    """
    spelling: dict[str, str] = {}
    names, targets = set(places["chrom"].unique()), snps["chrom"].unique()
    while found := chromosomes.match(names - spelling.keys(), targets):  # a list may have both chr1 and 1
        spelling |= found
    places = places.reindex(columns=["chrom", "pos", "ref", "alt"]).reset_index(names="query")
    places["chrom"] = places["chrom"].map(spelling).astype(object)
    ours = snps[["chrom", "pos", "effect_allele", "other_allele"]].astype({"chrom": object})
    pairs = places.merge(ours.reset_index(names="snp"))
    ref, alt = (pairs[name].to_numpy(object) for name in ("ref", "alt"))
    fits = np.ones(len(pairs), bool)
    for column in (pairs["effect_allele"], pairs["other_allele"]):
        allele = column.to_numpy(object)
        fits &= (allele == ref) | (allele == alt) | column.isin(_UNKNOWN_ALLELES).to_numpy()
    return pairs.loc[fits | pd.isna(ref) | pd.isna(alt), ["query", "snp"]].astype(np.int64)
