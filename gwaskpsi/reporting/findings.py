"""What a scan found, in the words that the terminal, the pages and the tables share."""

import math
import re
import shlex
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from gwaskpsi.enrichment.api import read_gene_sets
from gwaskpsi.errors import InputError
from gwaskpsi.io.text import examples
from gwaskpsi.joint.effects import COLUMNS as TRAIT_EFFECT_COLUMNS
from gwaskpsi.reporting import facts
from gwaskpsi.results.folder import TraitResult
from gwaskpsi.results.tsv import read_table

POWER = 0.8
MODEST_GENE = 0.05  # share of the variance
# Folders of format 1 lack these columns of loci.tsv.
_OPTIONAL = (
    "candidate candidate_name candidate_probability n_candidates p_conditional effect effect_low effect_high "
    "effect_unit variance_explained effect_term"
)


def name_loci(loci: pd.DataFrame, *genes: pd.DataFrame) -> pd.DataFrame:
    """Give each locus the one gene that it is called after everywhere.

    That is its candidate. Without one, as in folders of format 1, it is the gene nearest to the lead SNP if
    that is significant, and else the lead gene.

    Parameters
    ----------
    loci : DataFrame
        Rows of loci.tsv.
    *genes : DataFrame
        Tables with the columns gene, name and description, such as candidates.tsv and genes.tsv.

    Returns
    -------
    DataFrame
        `loci` with `candidate` filled in, and with the candidate's `label` (its symbol, or else its id) and
        `description`, and the locus' `region`, `effect_text` and `effect_per`. `candidate_neg_log10_p` is the
        candidate's own, if a table has it. `neg_log10_p` is the lead gene's, whose label is `lead_label`.
    """
    loci = loci.assign(**{name: np.nan for name in _OPTIONAL.split() if name not in loci})
    rows = loci.to_dict("records")
    candidates = pd.Series(list(map(_candidate, rows)), loci.index, dtype=object)
    known = facts.gene_names(*genes).set_index("gene").reindex(candidates).set_axis(loci.index)
    scanned = pd.concat(table.reindex(columns=["gene", "neg_log10_p"]).dropna() for table in genes)
    own_p = scanned.drop_duplicates("gene").set_index("gene")["neg_log10_p"]
    return loci.assign(
        candidate=candidates,
        candidate_neg_log10_p=candidates.map(own_p).astype(float),
        lead_label=loci["lead_gene"].map(facts.gene_labels(*genes)).astype(object).fillna(loci["lead_gene"]),
        effect_per=list(map(_describe_term, rows)),
        label=known["name"].fillna(loci["candidate_name"]).fillna(candidates),
        description=known["description"],
        region=[f"{row['chrom']}:{row['start']:,}–{row['end']:,}" for row in rows],
        effect_text=list(map(_effect_text, rows)),
    )


def loci_of(result: TraitResult) -> pd.DataFrame:
    """A result's loci, each named after one gene.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    DataFrame
        See `name_loci`.
    """
    loci = result.loci
    if result.run.get("joint"):  # format 2 has a pooled effect here, which describes no trait
        loci = loci.assign(beta=np.nan)
    return name_loci(loci, result.candidates, result.genes)


def about_target(result: TraitResult) -> str:
    """Say where the target of `gwaskpsi locus` stands.

    Parameters
    ----------
    result : TraitResult
        From `gwaskpsi.locus`.

    Returns
    -------
    str
    """
    target, row, ranked = result.run["target"], result.loci.iloc[0], result.candidates
    threshold = result.run["threshold"]
    text = (
        f"{target['title']} has p = {facts.p_text(row['neg_log10_p'])} (threshold {threshold:.2g}). "
        f"The probabilities are for the signal whose lead SNP is {row['lead_snp']}."
    )
    for place in np.flatnonzero(ranked["gene"] == target["gene"]):
        gene = ranked.iloc[place]
        text += (
            f" Its own probability is {facts.probability_text(gene['probability'])}, which ranks "
            f"{place + 1:,} of {len(ranked):,} and is {'in' if gene['in_set'] else 'outside'} the 90% set."
        )
    if not row["p"] < threshold:
        text += (
            " It is not significant. The probabilities assume that the signal is real, and if you chose it "
            "for its small p-value, its effect is inflated."
        )
    return text


def passing_snps(snps: pd.DataFrame, run: dict[str, Any]) -> str:
    """Say if single SNPs pass their own threshold, for a scan in which no gene does.

    Parameters
    ----------
    snps : DataFrame
        With the columns snp and neg_log10_p of snps.tsv.
    run : dict
        The trait's run.json.

    Returns
    -------
    str
        Empty if none does.
    """
    level = facts.snp_threshold(snps, run)
    passing = snps[snps["neg_log10_p"] > -math.log10(level)].sort_values("neg_log10_p", ascending=False)
    if passing.empty:
        return ""
    return (
        f"A scan of single SNPs would report {facts.counted(len(passing), 'SNP')} (Bonferroni: p < "
        f"{level:.2g}). The best is {passing['snp'].iat[0]}, with "
        f"p = {facts.p_text(passing['neg_log10_p'].iat[0])}."
    )


def follow_up_step(run: dict[str, Any], folder: str, gene: str) -> str:
    """Say how to follow up the best gene of a scan without a hit.

    Parameters
    ----------
    run : dict
        The trait's run.json.
    folder : str
        The trait's folder, or a word that stands for it.
    gene : str

    Returns
    -------
    str
        Empty if the scan cannot be followed up.
    """
    if run.get("joint") or run.get("sumstats"):
        return ""
    command = shlex.join(["gwaskpsi", "locus", folder, gene])
    return f"For the best gene's candidates, effect and figures, or any other's: {command}"


def gene_sets_of(result: TraitResult) -> pd.DataFrame | None:
    """The gene sets that `gwaskpsi enrich` gave a p-value.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    DataFrame or None
        Best first; None if there are none.
    """
    sets = read_gene_sets(result.folder)
    return None if sets is None or not sets["p"].count() else sets.dropna(subset="p")


def read_loci(folder: Path, run: dict[str, Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read no more of a finished trait than its findings need.

    Parameters
    ----------
    folder : Path
        The trait's folder.
    run : dict
        Its run.json.

    Returns
    -------
    loci : DataFrame
        As `name_loci` gives them.
    best : DataFrame
        The significant rows of genes.tsv, or the best five that have a p-value.
    """
    best = facts.tested(read_table(folder / "genes.tsv", rows=max(run["n_significant"], 5)))
    genes = (
        read_table(folder / "genes.tsv", columns=["gene", "name", "description", "neg_log10_p"])
        if run["n_loci"]
        else best
    )
    return name_loci(read_table(folder / "loci.tsv"), genes), best


def find_gene(genes: pd.DataFrame, name: str, what: str = "gene") -> str:
    """Find a gene by its id or else its symbol, in any case.

    Parameters
    ----------
    genes : DataFrame
        With the columns gene and name.
    name : str
    what : str
        What an error calls a row of `genes`.

    Returns
    -------
    str
        The gene's id.
    """
    for spelling in (str, str.casefold):
        for column in ("gene", "name"):
            ids = genes["gene"][genes[column].map(spelling, na_action="ignore") == spelling(name)].unique()
            if len(ids) == 1:
                return ids[0]
            if len(ids):
                raise InputError(f"{len(ids)} genes are called {name}: give one of the ids {examples(ids)}.")
    raise InputError(
        f"The scan has no {what} {name}. Give an id or a symbol, such as {examples(genes['gene'])}."
    )


def _candidate(locus: dict[Any, Any]) -> str:
    if pd.notna(locus["candidate"]):
        return locus["candidate"]
    return locus["nearest_gene" if locus["nearest_gene"] in facts.split(locus["genes"]) else "lead_gene"]


def _effect_text(locus: dict[Any, Any]) -> str:
    """The effect of the locus' term, with its 95% interval."""
    if pd.isna(locus["effect"]):
        return (
            "NA" if pd.isna(locus["beta"]) else f"{facts.figure(locus['beta'])} (tested scale, uncorrected)"
        )
    return format_effect(locus)


def format_effect(row: dict[Any, Any]) -> str:
    """Write the effect in a row of loci.tsv or trait_effects.tsv, with its 95% interval."""
    if pd.isna(row["effect"]):
        return "NA"
    effect, low, high = (facts.figure(row[name]) for name in ("effect", "effect_low", "effect_high"))
    return f"{'OR ' * (row['effect_unit'] == 'odds ratio')}{effect} ({low} to {high})"


def _describe_term(locus: dict[Any, Any]) -> str | None:
    """Return the phrase that follows "per" in a locus' effect, or None if that is the lead SNP's allele."""
    if pd.isna(locus["effect_term"]):  # format 2 names a burden only in the note
        burden = re.search("damaged copy of .*(?=, not of this SNP)", str(locus["beta_note"]))
        return burden[0] if burden else None
    is_allele = locus["effect_term"] == f"{locus['lead_snp']} {locus['effect_allele']}"
    return None if is_allele else locus["effect_term"]


def tabulate_trait_effects(effects: pd.DataFrame, loci: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of trait_effects.tsv for some `loci`, with their `lead_snp` and `effect_text`."""
    effects = effects.reindex(columns=TRAIT_EFFECT_COLUMNS).merge(loci[["locus", "lead_snp"]], on="locus")
    return effects.assign(effect_text=list(map(format_effect, effects.to_dict("records"))))


def detectable_variance(n_samples: int, level: float) -> float:
    """The share of variance that one SNP must explain for its t test to pass `level` with POWER.

    It uses the normal approximation of the noncentral t law: with ν degrees of freedom and the critical
    value t, the noncentrality must be δ = t + z √(1 + t² / 2ν), and δ² = n r² / (1 − r²).

    Parameters
    ----------
    n_samples : int
    level : float
        The two-sided significance level.

    Returns
    -------
    float
    """
    dof = max(n_samples - 2, 1)
    critical = -stdtrit(dof, level / 2)
    noncentrality = (critical + ndtri(POWER) * math.sqrt(1 + critical**2 / (2 * dof))) ** 2
    return float(noncentrality / (noncentrality + n_samples))


def what_could_be_found(run: dict[str, Any], snps_per_gene: float) -> str:
    """Say how large an effect a scan without a hit could have missed.

    A gene's test pays for the SNPs in its window about as Bonferroni's correction would, so the causal SNP
    must pass the genes' threshold divided by their number.

    Parameters
    ----------
    run : dict
        The trait's run.json.
    snps_per_gene : float
        The median over the tested genes.

    Returns
    -------
    str
    """
    n, level = facts.sample_size(run), run["threshold"] / max(snps_per_gene, 1)
    if n is None:
        return "No hit is no proof of no effect."
    share = detectable_variance(n, level)
    text = (
        f"No hit is no proof of no effect. With {facts.counted(n, 'sample')}, a gene that acts through one "
        f"genotyped SNP must explain about {100 * share:.2g}% of the trait's variance, after covariates and "
        f"structure, to be found {POWER:.0%} of the time."
    )
    if share > 1.5 * MODEST_GENE:
        needed = next(
            size for size in range(100, 10**5, 100) if detectable_variance(size, level) < MODEST_GENE
        )
        text += f" One that explains {MODEST_GENE:.0%} would need about {needed:,} samples."
    return text


def next_steps(run: dict[str, Any], snps_per_gene: float) -> list[str]:
    """What to try after a scan without a hit.

    Parameters
    ----------
    run : dict
        The trait's run.json.
    snps_per_gene : float
        The median over the tested genes.

    Returns
    -------
    list of str
    """
    sparse = snps_per_gene < 3 or run["n_corrected"] < 0.8 * run["n_genes"]
    steps = {
        "Many genes have few SNPs or none: scan with --window auto.": (
            sparse and "sets" not in run["inputs"] and not run["settings"].get("window_auto")
        ),
        "Test candidates chosen before this scan, with --gene-list: fewer genes need less evidence.": (
            "gene_list" not in run["inputs"]
        ),
        "Look for many weak genes in one pathway, with gwaskpsi enrich.": not run.get("scope"),
        "Scan the whole genome.": bool(run.get("scope")),
        "Test related traits or environments together, with --joint.": (
            not run.get("joint") and not run.get("sumstats")
        ),
        "Add samples, or lower the noise with replicates and --covar.": not run.get("sumstats"),
    }
    return [step for step, applies in steps.items() if applies]
