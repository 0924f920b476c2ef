"""From significant genes to independent loci, with their candidate genes, effects and haplotypes."""

from gwaskpsi.loci.columns import TABLES
from gwaskpsi.loci.data import TraitData
from gwaskpsi.loci.describe import describe_loci
from gwaskpsi.loci.targets import follow_up

# For the methods paragraph.
METHOD = (
    "Significant genes were separated into independent loci by stepwise conditioning within each chromosome, "
    "and signals that pointed to the same genes were joined. Each annotated gene near a locus was given a "
    "posterior probability of being its cause, by averaging Bayes factors over models with one or several "
    "typed variants or with untyped ones; the distance from such a variant to its tags was calibrated "
    "by leaving out typed SNPs. The 90% set is the fewest genes whose probabilities add up to 0.9. Effects "
    "and their 95% intervals were corrected for selection by conditioning on passing the threshold."
)

__all__ = ["METHOD", "TABLES", "TraitData", "describe_loci", "follow_up"]
