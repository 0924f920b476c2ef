"""Summary statistics joined to the SNPs of the reference, on its alleles and its strand."""

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats
from gwaskpsi.errors import InputError
from gwaskpsi.io import chromosomes
from gwaskpsi.io.genotypes import Genotypes
from gwaskpsi.io.ledger import Ledger
from gwaskpsi.io.text import examples

COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}
LEAST_MATCHED = 0.1  # of the SNPs of the smaller side, on the chromosomes that both have
MOST_OTHER_ALLELES = 0.2  # of the matched SNPs
ONE_STRAND = 0.001  # if fewer of the SNPs than this are on the other strand, so is no A/T or C/G SNP
TELLING_MAF = 0.4  # below this, the frequency tells the strand of an A/T or C/G SNP
FREQUENCY_GAP = 0.3  # beyond sampling error, a SNP whose frequencies differ by this is another variant
MOST_OTHER_FREQUENCIES = 0.1


def match_snps(
    table: pd.DataFrame, genotypes: Genotypes, frequency: Floats, n: int, label: str, ledger: Ledger
) -> pd.DataFrame:
    """Find each result's SNP in the reference, by id or else by position, and align its alleles.

    Parameters
    ----------
    table : DataFrame
        From `read_sumstats`.
    genotypes : Genotypes
        The reference.
    frequency : ndarray
        Of the effect allele of each of its SNPs.
    n : int
        Its number of samples.
    label : str
        The summary statistics' name in messages.
    ledger : Ledger
        Receives the counts of the rows that are dropped, by cause.

    Returns
    -------
    DataFrame
        The rows that are kept, indexed by ascending SNP of the reference. `sign`, `beta` and `frequency`
        are those of the reference's effect allele, if the table names an allele.

    Raises
    ------
    InputError
        If the SNPs, their alleles or their frequencies show that the reference does not fit.
    """
    pairs = _candidates(table, genotypes, label, ledger)
    found = table.iloc[pairs["row"]].assign(row=pairs["row"].to_numpy()).set_axis(pairs["snp"])
    counts = {"not_in_reference": len(table) - found["row"].nunique()}

    def keep(rows: np.ndarray | pd.Series, cause: str) -> pd.DataFrame:
        counts[cause] = found["row"].nunique() - found["row"][rows].nunique()
        return found[rows]

    if "effect_allele" in table:
        found = found.assign(**_orientations(found, genotypes.snps.iloc[found.index]))
        # A row may have found several variants at its position: one that fits on its own strand wins.
        fits = (found["forward"] != 0) | (
            (found["reverse"] != 0) & ~found["row"].isin(found["row"][found["forward"] != 0])
        )
        found = keep(fits, "other_alleles")
        if counts["other_alleles"] > MOST_OTHER_ALLELES * pairs["row"].nunique():
            raise InputError(
                f"{label}: {counts['other_alleles']:,} of the {pairs['row'].nunique():,} matched SNPs have "
                f"other alleles in {genotypes.label}. Give a reference on the same assembly, with its "
                "alleles spelt alike."
            )
        found["flip"], n_reversed = _flips(found, frequency[found.index])
        found = keep(found["flip"] != 0, "unknown_strand").copy()
        ledger.count("sumstats", other_strand=n_reversed, other_allele_counted=int((found["flip"] < 0).sum()))
        for name in {"sign", "beta"}.intersection(found):
            found[name] *= found["flip"]
        if "frequency" in found:
            found["frequency"] = found["frequency"].where(found["flip"] > 0, 1 - found["frequency"])
            ours = frequency[found.index]
            apart = np.abs(found["frequency"] - ours) > FREQUENCY_GAP + np.sqrt(ours * (1 - ours) / n)
            if apart.mean() > MOST_OTHER_FREQUENCIES:
                raise InputError(
                    f"{label}: the allele frequencies of {apart.mean():.0%} of the SNPs differ by more than "
                    f"{FREQUENCY_GAP} from those of {genotypes.label}. Give a reference from the "
                    "population of the GWAS, or drop the column of frequencies if it is not the effect "
                    "allele's."
                )
            found = keep(~apart, "other_frequency")

    distinct = found[~found.reset_index(names="at").duplicated(["at", "size"]).to_numpy()]
    single = distinct[~distinct.index.duplicated(keep=False) & ~distinct["row"].duplicated(keep=False)]
    counts["repeated"] = found["row"].nunique() - len(single)
    if 2 * len(single) < distinct["row"].nunique():
        raise InputError(f"{label} has several results for most SNPs. Give those of one trait and one model.")
    ledger.count("sumstats", **counts)
    return single.sort_index()


def _candidates(table: pd.DataFrame, genotypes: Genotypes, label: str, ledger: Ledger) -> pd.DataFrame:
    """Pairs of a row and a SNP of the reference that have the same id, or failing that the same place."""
    snps, pairs = genotypes.snps, pd.DataFrame({"row": [], "snp": []}, dtype=np.int64)
    if "snp" in table:
        pairs = genotypes.locate(table["snp"].fillna("").tolist()).rename(columns={"query": "row"})
    comparable = min(len(table), len(snps))
    if "chrom" in table and "pos" in table:
        spelling = chromosomes.match(table["chrom"].dropna().unique(), snps["chrom"].unique())
        places = pd.DataFrame({"chrom": table["chrom"].map(spelling).astype(object), "pos": table["pos"]})
        theirs, ours = places.iloc[pairs["row"]], snps.iloc[pairs["snp"]]
        placed = theirs["chrom"].notna().to_numpy()
        elsewhere = placed & (theirs["chrom"].to_numpy() != ours["chrom"].to_numpy(object))
        moved = placed & (theirs["pos"].to_numpy() != ours["pos"].to_numpy())
        if 2 * moved.sum() > placed.sum():
            ledger.note(
                f"{label}: most SNPs have other positions in {genotypes.label}, as on another assembly. "
                "They were matched by id alone, and are placed as in the reference."
            )
            pairs = pairs[~elsewhere]
        else:
            pairs = pairs[~elsewhere]
            rest = places.drop(pairs["row"]).dropna().astype({"pos": np.int64}).reset_index(names="row")
            by_place = rest.merge(snps[["chrom", "pos"]].astype({"chrom": object}).reset_index(names="snp"))
            pairs = pd.concat([pairs, by_place[["row", "snp"]]])
        if spelling:
            comparable = min(places["chrom"].count(), snps["chrom"].isin(spelling.values()).sum())
    if pairs["row"].nunique() < max(LEAST_MATCHED * comparable, 1):
        shown = table[[name for name in ("snp", "chrom", "pos") if name in table]].head(3).convert_dtypes()
        spelt = [
            examples(" ".join(map(str, row)) for row in frame.itertuples(index=False))
            for frame in (shown, snps[["snp", "chrom", "pos"]].head(3))
        ]
        raise InputError(
            f"{label}: only {pairs['row'].nunique():,} of its {len(table):,} SNPs are in {genotypes.label}. "
            f"It has {spelt[0]}; the reference has {spelt[1]}. Give a reference with the same ids or the "
            "same assembly."
        )
    return pairs


def _orientations(found: pd.DataFrame, reference: pd.DataFrame) -> dict[str, np.ndarray]:
    """On each strand: 1 if the effect alleles are the same, -1 if they are swapped, 0 if they do not fit."""
    first, second = (
        reference[name].str.upper().to_numpy(object) for name in ("effect_allele", "other_allele")
    )
    alleles = found.reindex(columns=["effect_allele", "other_allele"]).astype(object)
    unnamed = alleles["other_allele"].isna().to_numpy()
    orientations = {}
    for strand, spelt in (("forward", alleles), ("reverse", alleles.apply(lambda a: a.map(COMPLEMENT)))):
        effect, other = spelt.to_numpy(object).T
        same = (effect == first) & (unnamed | (other == second))
        swapped = (effect == second) & (unnamed | (other == first))
        orientations[strand] = same.astype(int) - swapped
    return orientations


def _flips(found: pd.DataFrame, frequency: Floats) -> tuple[np.ndarray, int]:
    """Each SNP's orientation, or 0 if its strand cannot be told; and how many are on the other strand."""
    forward, reverse = found["forward"].to_numpy(), found["reverse"].to_numpy()
    palindromic = (forward != 0) & (reverse != 0)
    flips = np.where(forward != 0, forward, reverse)
    if np.sum(forward == 0) > ONE_STRAND * np.sum(~palindromic):
        theirs = found["frequency"].to_numpy() if "frequency" in found else np.nan
        telling = np.minimum(np.abs(theirs - 0.5), np.abs(frequency - 0.5)) > 0.5 - TELLING_MAF
        flips = np.where(palindromic, np.where((theirs > 0.5) == (frequency > 0.5), 1, -1) * telling, flips)
    return flips, int(np.sum((flips != 0) & (flips != forward)))
