"""Null models: the trait's transform, relatedness, and the whitening that the tests build on."""

from gwaskpsi.null.adjust import fit_null
from gwaskpsi.null.cohort import Cohort, left_out_groups
from gwaskpsi.null.firth import firth_effects
from gwaskpsi.null.model import NullModel
from gwaskpsi.null.specification import check_trait
from gwaskpsi.null.trait import TraitNull

__all__ = ["Cohort", "NullModel", "TraitNull", "check_trait", "firth_effects", "fit_null", "left_out_groups"]
