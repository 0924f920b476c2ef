"""The effect of each joint locus on each trait: trait_effects.tsv."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gwaskpsi.arrays import Floats
from gwaskpsi.genes.genotypes import BlockGenotypes
from gwaskpsi.loci.data import chi_squares, whitened
from gwaskpsi.loci.effects import TAIL, get_effect_unit, plain_effect, to_reported_scale
from gwaskpsi.null import NullModel, TraitNull
from gwaskpsi.null.tails import Tails
from gwaskpsi.phenotypes import Trait
from gwaskpsi.results.tables import SMALLEST_P
from gwaskpsi.runs.plan import Plan

COLUMNS = ["locus", "trait", "effect_allele", "effect", "se", "effect_low", "effect_high", "p", "effect_unit"]


def estimate_trait_effects(
    loci: pd.DataFrame, plan: Plan, traits: Iterable[tuple[Trait, TraitNull]]
) -> pd.DataFrame:
    """Estimate the effect per copy of each locus' lead allele on each trait, in that trait's own units.

    Each estimate uses the trait's own samples and null model, with the lead SNPs of the chromosome's stronger
    loci as covariates. It is not corrected for the locus' selection.
    """
    snp_index, records = pd.Index(plan.snps["snp"]), []
    for trait, null in traits if len(loci) else ():
        for chrom, group in loci.groupby("chrom"):
            model = null.model(null.cohort.group_of(chrom))
            for locus in group.itertuples():
                stronger = locus.conditioned_on if isinstance(locus.conditioned_on, str) else ""
                ids = [locus.lead_snp, *(snp for snp in group["lead_snp"] if f",{snp}," in f",{stronger},")]
                dosages = BlockGenotypes(plan.reader.read(snp_index.get_indexer(ids), trait.samples)).dosages
                copies = (dosages - dosages.mean(axis=0, dtype=float)) * plan.reader.ploidy / 2
                conditional = model.given(copies[:, 1:]) if stronger else model
                records.append(
                    {"locus": locus.locus, "trait": trait.name, "effect_allele": locus.effect_allele}
                    | _estimate_effect(trait.y, conditional, copies[:, :1], plan.settings.sigma)
                    | {"effect_unit": get_effect_unit(model)}
                )
    return pd.DataFrame(records, columns=COLUMNS).sort_values("locus", kind="stable")


def _estimate_effect(y: Floats, model: NullModel, copies: Floats, sigma: float | None) -> dict[str, float]:
    """Return nothing if the SNP does not vary in the trait's samples, or its covariates explain it."""
    if not (column := whitened(model, copies)).any():
        return {}
    effect, se = plain_effect(y, model, copies)
    estimates = to_reported_scale(model, effect + se * ndtri(np.array([0.5, TAIL, 1 - TAIL])))
    tails = Tails(model.dof, sigma)
    log_p = tails.projection(chi_squares(model, column) / tails.unit**2, 1)[0]
    names = ("effect", "effect_low", "effect_high")
    return dict(zip(names, estimates, strict=True)) | {"se": se, "p": max(np.exp(log_p), SMALLEST_P)}
