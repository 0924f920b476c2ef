"""The files for a paper: tables of loci, genes, methods and gene sets, and the methods paragraph."""

from pathlib import Path

import numpy as np
import pandas as pd

from gwaskpsi.reporting import facts
from gwaskpsi.reporting.agreement import tau_matrix
from gwaskpsi.reporting.findings import gene_sets_of, loci_of, tabulate_trait_effects
from gwaskpsi.reporting.labels import shorten
from gwaskpsi.reporting.latex import Maths, latex_table
from gwaskpsi.reporting.paragraph import methods_paragraph
from gwaskpsi.reporting.workbook import write_workbook
from gwaskpsi.results.folder import TraitResult
from gwaskpsi.results.storage import write_text

FEWEST_TOP = 20
MOST_IN_PRINT = 60  # genes in a LaTeX table or one of its cells
MOST_IN_CELL = 1000  # a workbook's cell holds 32,767 characters
METHODS_ACROSS = 8  # columns of a LaTeX concordance table, so that it fits the page
GROUPS = {"small": "small genes", "large": "large genes", "all": "all genes"}
_TOP_COLUMNS = (
    "rank gene name chrom start end n_snps p neg_log10_p p_genome p_bonferroni q locus probability driver "
    "lead_snp traits p_differs description"
)


def top_genes(result: TraitResult) -> pd.DataFrame:
    """List the significant genes, or the best FEWEST_TOP if they are fewer.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    DataFrame
        The main columns of genes.tsv.
    """
    genes = facts.tested(result.genes).head(max(result.run["n_significant"], FEWEST_TOP))
    return genes[[name for name in _TOP_COLUMNS.split() if name in genes]]


def significant_by_method(result: TraitResult, most: int = MOST_IN_CELL) -> pd.DataFrame:
    """List, for each method that gave any p-value, the genes below the scan's threshold.

    Parameters
    ----------
    result : TraitResult
    most : int
        How many genes to name, best first.

    Returns
    -------
    DataFrame
        With the columns method, tested, significant and genes.
    """
    rows = []
    for method in facts.methods_run(result):
        p = result.genes[f"p_{method}"].set_axis(result.genes["gene"]).dropna()
        genes = list(p[p < result.run["threshold"]].sort_values(kind="stable").index)
        rest = f" and {len(genes) - most:,} more" if len(genes) > most else ""
        rows.append((method, len(p), len(genes), ", ".join(genes[:most]) + rest or None))
    return pd.DataFrame(rows, columns=["method", "tested", "significant", "genes"])


def write_tables(result: TraitResult, folder: Path) -> list[Path]:
    """Write methods.txt, tables.xlsx and the LaTeX tables. A table without rows is left out.

    Parameters
    ----------
    result : TraitResult
    folder : Path

    Returns
    -------
    list of Path
        The files.
    """
    folder.mkdir(exist_ok=True)
    top, sets = top_genes(result), gene_sets_of(result)
    taus = {group: tau for group in GROUPS if len(tau := tau_matrix(facts.get_concordance(result), group))}
    loci = result.loci.drop(columns=["beta", "se"] if result.run.get("joint") else [], errors="ignore")
    sheets = {
        "Loci": loci[_candidate_first(loci)].rename(columns={"beta": "beta (inflated by selection)"}),
        "Trait effects": result.trait_effects,
        "Candidates": result.candidates,
        "Haplotypes": result.haplotypes.drop(columns="samples", errors="ignore"),
        "Top genes": top,
        "Gene sets": pd.DataFrame() if sets is None else sets.head(MOST_IN_CELL),
        "Significant by method": significant_by_method(result),
        **dict(_make_tau_sheet(result, group, tau) for group, tau in taus.items()),
    }
    files = []
    if sheets := {title: table for title, table in sheets.items() if len(table)}:
        files.append(folder / "tables.xlsx")
        write_workbook(sheets, files[0])

    texts = {}
    if len(result.loci):
        texts["loci.tex"] = _loci_latex(loci_of(result).head(MOST_IN_PRINT), result.name)
    if len(result.trait_effects):
        texts["trait_effects.tex"] = _format_trait_effects(result)
    if len(top):
        texts["top_genes.tex"] = _top_genes_latex(top.head(MOST_IN_PRINT), result)
        texts["significant_by_method.tex"] = latex_table(
            significant_by_method(result, MOST_IN_PRINT).rename(columns=str.capitalize),
            f"Genes associated with {result.name} by each method, at p < {result.run['threshold']:.2g}.",
            columns=["l", "r", "r", r"p{0.5\linewidth}"],
        )
    if sets is not None:
        texts["gene_sets.tex"] = _gene_sets_latex(sets.head(FEWEST_TOP), result.name)
    for group, tau in taus.items():
        texts[f"concordance_{group}.tex"] = _tau_latex(
            tau, facts.describe_tau_genes(result, group), result.name
        )
    paragraph, references = methods_paragraph(result)
    texts["methods.txt"] = "\n".join([paragraph, "", *references, ""])
    for name, text in texts.items():
        files.append(folder / name)
        write_text(files[-1], [text])
    return files


def _make_tau_sheet(result: TraitResult, group: str, tau: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """Return a sheet's title and table. Under --screen, the first cell gives the size of the sample."""
    if not result.run.get("n_sampled"):
        return f"Concordance, {GROUPS[group]}", tau.reset_index(names="tau")
    heading = f"tau over {facts.describe_tau_genes(result, group)}"
    return f"Concordance, {group} sampled", tau.reset_index(names=heading)


def _format_trait_effects(result: TraitResult) -> str:
    effects = tabulate_trait_effects(result.trait_effects, result.loci.head(MOST_IN_PRINT))
    columns: dict[str, tuple[str, object]] = {
        "Locus": ("r", effects["locus"]),
        "Allele": ("l", effects["lead_snp"].map(shorten) + " " + effects["effect_allele"].map(shorten)),
        "Trait": ("l", effects["trait"].map(shorten)),
        "Effect": ("r", _typeset_minus(effects["effect_text"])),
        "p": ("r", _p_cells(-np.log10(effects["p"]))),
    }
    caption = "Effects per copy of each locus' lead allele, with 95% intervals, not corrected for selection."
    return _filled(columns, caption)


def _typeset_minus(texts: pd.Series) -> pd.Series:
    return texts.str.replace(r"(?<!e)-", "−", regex=True)


def _candidate_first(loci: pd.DataFrame) -> list[str]:
    return sorted(loci, key=lambda name: name != "locus" and "candidate" not in name)


def _p_cells(neg_log10_p: pd.Series) -> pd.Series:
    cells = [
        Maths(r"{}\times10^{{{}}}".format(*facts.scientific(value)) if value >= 3 else facts.p_text(value))
        for value in neg_log10_p
    ]
    return pd.Series(cells, neg_log10_p.index, dtype=object)


def _filled(columns: dict[str, tuple[str, object]], caption: str) -> str:
    """A table from each heading's column specification and cells, without the columns that are empty."""
    table = pd.DataFrame({heading: cells for heading, (_, cells) in columns.items()}).dropna(
        axis=1, how="all"
    )
    return latex_table(table, caption, columns=[columns[heading][0] for heading in table])


def _loci_latex(loci: pd.DataFrame, trait: str) -> str:
    alleles = loci["effect_allele"].map(lambda allele: shorten(allele, 8), na_action="ignore").astype(object)
    marks = loci["effect_per"].notna().cumsum().map("({})".format)
    columns: dict[str, tuple[str, object]] = {
        "Lead SNP": ("l", loci["chrom"].map(shorten) + ":" + loci["lead_pos"].map("{:,}".format)),
        "Candidate": ("l", loci["label"].map(shorten)),
        "Prob.": ("r", loci["candidate_probability"].map(facts.probability_text, na_action="ignore")),
        "Set": ("r", loci["n_candidates"].astype("Int64")),
        "Locus p": ("r", _p_cells(loci["neg_log10_p"])),
        "Allele": ("l", alleles.where(loci["effect_per"].isna(), marks)),
        "Effect": ("r", _typeset_minus(loci["effect_text"]).where(loci["effect"].notna())),
    }
    caption = f"Loci for {trait}; the locus' p is that of its best gene, not of its candidate."
    if loci["candidate_probability"].count():
        caption += " Prob. is the candidate's probability, and Set the number of genes in the 90% set."
    if loci["effect"].count():
        caption += " Effects are per copy of the allele, with 95% intervals, corrected for selection."
    for mark, term in zip(marks, loci["effect_per"], strict=True):
        caption += f" {mark} Per {term}." if pd.notna(term) else ""
    return _filled(columns, caption)


def _top_genes_latex(top: pd.DataFrame, result: TraitResult) -> str:
    adjusted, words = facts.correction(result.run)
    columns: dict[str, tuple[str, object]] = {
        "Gene": ("l", top["gene"]),
        "Name": ("l", top["name"].where(top["name"] != top["gene"]).map(shorten, na_action="ignore")),
        "Chr.": ("l", top["chrom"]),
        "Start": ("r", top["start"].map("{:,}".format)),
        "SNPs": ("r", top["n_snps"]),
        "p": ("r", _p_cells(top["neg_log10_p"])),
        "Adjusted": ("r", _p_cells(-np.log10(top[adjusted].clip(lower=1e-307)))),
        "Driver": ("l", top["driver"]),
    }
    caption = (
        f"Top genes for {result.name}, of {result.run['n_corrected']:,} tested; p is that of "
        f"{result.run['primary']}, and its adjustment is {words}. {facts.scope_warning(result.run)}"
    )
    return _filled(columns, caption.strip())


def _gene_sets_latex(sets: pd.DataFrame, trait: str) -> str:
    columns: dict[str, tuple[str, object]] = {
        "Set": ("l", sets["set"].map(shorten)),
        "Name": (r"p{0.35\linewidth}", sets["name"].where(sets["name"] != sets["set"])),
        "Genes": ("r", sets["n_genes"]),
        "p": ("r", _p_cells(-np.log10(sets["p"]))),
        "Adjusted": ("r", _p_cells(-np.log10(sets["p_adjusted"]))),
    }
    return _filled(columns, f"The best gene sets for {trait}; the adjustment is family-wise, over all sets.")


def _tau_latex(tau: pd.DataFrame, genes: str, trait: str) -> str:
    """Numbered methods down the side and their numbers across, in as many parts as the page's width needs."""
    numbered = tau.set_axis([f"({number + 1})" for number in range(len(tau))], axis=1)
    names = [f"{number} {method}" for number, method in zip(numbered.columns, tau.index, strict=True)]
    parts = []
    for first in range(0, len(tau) - 1, METHODS_ACROSS):
        part = numbered.set_axis(names).iloc[first:, first : first + METHODS_ACROSS]
        caption = "" if first else f"Kendall's τ between the methods' p-values for {trait}, over {genes}."
        parts.append(latex_table(part.reset_index(names="Method"), caption))
    return "\\addtocounter{table}{-1}\n".join(parts)  # the parts count as one table
