"""Predicted consequences as SnpEff (ANN, EFF) and VEP (CSQ) write them into a VCF, and their classes."""

import re
from functools import lru_cache
from sys import intern
from typing import Any

import pandas as pd

# Sequence Ontology terms, then the words of classic SnpEff, ANNOVAR and the group files of burden tools
_LOSS_OF_FUNCTION = {
    *("stop_gained", "frameshift_variant", "splice_donor_variant", "splice_acceptor_variant", "start_lost"),
    *("stop_lost", "transcript_ablation", "exon_loss_variant", "feature_ablation"),
    *("frame_shift", "splice_site_donor", "splice_site_acceptor", "exon_deleted", "stopgain", "stoploss"),
    *("startloss", "splicing", "splice_donor", "splice_acceptor", "frameshift", "frameshift_insertion"),
    *(
        "frameshift_deletion",
        "frameshift_substitution",
        "nonsense",
        "lof",
        "plof",
        "loss_of_function",
        "high",
    ),
}
_MISSENSE = {
    *("missense_variant", "inframe_insertion", "inframe_deletion", "protein_altering_variant"),
    *("disruptive_inframe_insertion", "disruptive_inframe_deletion", "rare_amino_acid_variant"),
    *("conservative_inframe_insertion", "conservative_inframe_deletion"),
    *("non_synonymous_coding", "codon_insertion", "codon_deletion", "codon_change_plus_codon_insertion"),
    *("codon_change_plus_codon_deletion", "nonsynonymous", "nonsynonymous_snv", "nonframeshift_insertion"),
    *("nonframeshift_deletion", "missense", "moderate"),
}
_FIELD = re.compile(r"(?:^|;)(ANN|CSQ|EFF)=([^;]*)")
_SNPEFF = ["allele", "consequence", "impact", "symbol", "gene"]


def split_terms(text: str) -> list[str]:
    """Split a consequence into its terms, which programs join with &, +, commas or semicolons.

    Parameters
    ----------
    text : str

    Returns
    -------
    list of str
        Spaces within a term become underscores.
    """
    return [term for part in re.split("[&+,;]", text) if (term := part.strip().replace(" ", "_"))]


@lru_cache(maxsize=4096)
def consequence_class(terms: str) -> str:
    """Class a consequence by its worst term.

    Parameters
    ----------
    terms : str
        Such as ``missense_variant&splice_region_variant``.

    Returns
    -------
    str
        "lof" (loss of function), "missense" (which includes in-frame indels) or "other".
    """
    found = set(split_terms(terms.lower()))
    return "lof" if found & _LOSS_OF_FUNCTION else "missense" if found & _MISSENSE else "other"


class Annotations:
    """Gathers the consequences in the INFO column of a VCF or a .pvar.

    Parameters
    ----------
    header : list of str
        The ## lines, in which VEP lists its fields.
    """

    def __init__(self, header: list[str]) -> None:
        self.layouts = {"ANN": _SNPEFF}
        for line in header:
            if found := re.match(r'##INFO=<ID=(ANN|CSQ),.*Format: *([^"]+)', line):
                self.layouts[found[1]] = found[2].strip().lower().split("|")
        self.rows: list[tuple[Any, ...]] = []

    def add(self, chrom: str, pos: int, ref: str, alt: str, info: str) -> None:
        """Take in one VCF record: a row for each ALT allele, gene and distinct consequence.

        Parameters
        ----------
        chrom : str
        pos : int
        ref : str
        alt : str
            The ALT alleles, joined by commas.
        info : str
            The INFO field. Intergenic consequences are ignored.
        """
        if not (fields := _FIELD.findall(info)):
            return
        alleles = alt.split(",")
        found: dict[tuple[str, str, str], None] = {}
        for key, text in fields:
            for entry in text.split(","):
                allele, gene, terms = self._entry(key, entry)
                if terms and not terms.lower().startswith("intergenic"):
                    for name in _meant(allele, ref, alleles):
                        found[intern(name), intern(gene), intern(terms)] = None
        self.rows += [(chrom, pos, ref, *rest) for rest in found]

    def _entry(self, key: str, entry: str) -> tuple[str, str, str]:
        if key == "EFF":  # effect(impact|class|codon|amino acid|length|gene|biotype|coding|mRNA|exon|allele)
            terms, _, rest = entry.partition("(")
            cells = rest.rstrip(")").split("|") + [""] * 11
            return cells[10], cells[5] if cells[4].isdigit() or not cells[4] else cells[4], terms
        named = dict(zip(self.layouts.get(key, ()), entry.split("|"), strict=False))
        allele = named.get("allele_num") or named.get("allele", "")
        return allele, named.get("gene") or named.get("symbol", ""), named.get("consequence", "")

    def table(self) -> pd.DataFrame | None:
        """Tabulate the consequences that were added.

        Returns
        -------
        DataFrame or None
            Columns chrom, pos, ref, alt, gene and terms; None if no record had a consequence.
        """
        columns = ["chrom", "pos", "ref", "alt", "gene", "terms"]
        return (
            pd.DataFrame(self.rows, columns=columns, dtype=object).astype({"pos": int}) if self.rows else None
        )


def _meant(allele: str, ref: str, alleles: list[str]) -> list[str]:
    """The ALT alleles that an entry is about. VEP leaves off the first base of an indel's alleles."""
    if allele.isdigit():
        return alleles[int(allele) - 1 : int(allele)]
    if len({len(name) for name in (ref, *alleles)}) > 1 and all(name[:1] == ref[:1] for name in alleles):
        trimmed = [name for name in alleles if (name[1:] or "-") == allele]
        if trimmed and allele not in alleles:
            return trimmed
    if allele in alleles:
        return [allele]
    # Splitting a site leaves each record with the entries of all its former alleles.
    return alleles if len(alleles) == 1 and not re.fullmatch("[ACGT]+|-", allele) else []
