"""The one table of methods. The tests, the tables, the report and the methods paragraph all follow it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gwaskpsi.arrays import Floats
from gwaskpsi.association import (
    baselines,
    burden,
    lasso,
    search_carriers,
    search_haplotype,
    search_interaction,
    search_linear,
    snps,
)
from gwaskpsi.association.search import Windows
from gwaskpsi.errors import InputError
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.scores import BlockScores, GeneScores
from gwaskpsi.settings import Settings

COMBINED, WHOLE_WINDOW, SEARCH, BURDEN = "Combined", "Whole window", "SNP searches", "Burden"
KERNELPSI = (
    "Slim L, Chatelain C, Azencott C-A, Vert J-P (2019). kernelPSI: a post-selection inference framework for "
    "nonlinear variable selection. Proceedings of the 36th ICML, PMLR 97:5857-5865."
)
CAUCHY = (
    "Liu Y, Xie J (2020). Cauchy combination test: a powerful test with analytic p-value calculation "
    "under arbitrary dependency structures. J Am Stat Assoc 115:393-402."
)
PROTOTYPES = (
    "Reid S, Taylor J, Tibshirani R (2015). A general framework for estimation and inference from "
    "clusters of features. arXiv:1511.07839."
)


@dataclass(frozen=True)
class Method:
    """One row of the table.

    Attributes
    ----------
    name : str
        As in `--methods` and the tables.
    family : str
        The group in which figures show it.
    description : str
        A noun phrase for the methods paragraph.
    test : callable, optional
        ``test(gene, settings) -> Outcome``. A combination has `parts` instead, and a test of the clusters'
        kernels has `statistic`.
    reference : str
        The paper to cite.
    weight : float
        Its weight in `omnibus`.
    needs_samples : bool
        Whether it needs the genotypes, and not only the scores, their covariance and the LD.
    needs_consequences : bool
        Whether it is run, and joins `omnibus`, only if the variants' consequences are given.
    selects_snps : bool
        Whether its outcome's `selected` names SNPs, and not clusters.
    judges_inflation : bool
        Whether its p-values are uniform throughout, so that their median shows inflation.
    first_pass : callable, optional
        ``first_pass(block, windows)`` gives valid log p-values for all the windows of a block at once.
    draw_effect : callable, optional
        ``draw_effect(gene, rng)`` gives a whitened effect of the kind that it finds, and that effect's
        prior weight. With `first_pass`, this lets the genome-wide threshold allow for the method's LD.
    parts : dict
        The methods that a combination takes, with their weights.
    statistic, n_select
        For a test of the clusters' kernels: the statistic, and how many clusters it selects: a number,
        "adaptive", or None to take them all.
    """

    name: str
    family: str
    description: str
    test: Callable[[GeneScores, Settings], Outcome] | None = None
    reference: str = ""
    weight: float = 0.0
    needs_samples: bool = False
    needs_consequences: bool = False
    selects_snps: bool = False
    judges_inflation: bool = False
    first_pass: Callable[[BlockScores, Windows], Floats] | None = None
    draw_effect: Callable[[GeneScores, np.random.Generator], tuple[Floats, float] | None] | None = None
    parts: Mapping[str, float] = field(default_factory=dict)
    statistic: str = ""
    n_select: int | str | None = None


STATISTICS = {"hsic": "HSIC", "krr": "the kernel ridge prototype", "kpcr": "the kernel PCR prototype"}
KERNELPSI_WEIGHT = 0.04

# The weights are near the optimum, which is flat, of the mean power in scripts/validation/power.py.
METHODS = [
    Method(
        "skat",
        WHOLE_WINDOW,
        "the sequence kernel association test with the IBS kernel",
        baselines.skat,
        "Wu MC, Lee S, Cai T, Li Y, Boehnke M, Lin X (2011). Rare-variant association testing for "
        "sequencing data with the sequence kernel association test. Am J Hum Genet 89:82-93.",
        judges_inflation=True,
    ),
    Method(
        "acat",
        SEARCH,
        "the Cauchy combination of the single-SNP tests",
        snps.acat,
        "Liu Y, Chen S, Li Z, Morrison AC, Boerwinkle E, Lin X (2019). ACAT: a fast and powerful p value "
        "combination method for rare-variant analysis in sequencing studies. Am J Hum Genet 104:410-421.",
        weight=0.48,
        selects_snps=True,
        first_pass=snps.acat_first_pass,
        draw_effect=snps.acat_effect,
    ),
    Method(
        "pcr",
        WHOLE_WINDOW,
        "the F test on the SNPs' principal components",
        baselines.pcr,
        "de Leeuw CA, Mooij JM, Heskes T, Posthuma D (2015). MAGMA: generalized gene-set analysis of "
        "GWAS data. PLoS Comput Biol 11:e1004219.",
    ),
    *(
        Method(name, WHOLE_WINDOW, f"{words} on all the clusters", reference=KERNELPSI, statistic=name)
        for name, words in STATISTICS.items()
    ),
    Method("protools", WHOLE_WINDOW, "the least-squares prototype test", baselines.protools, PROTOTYPES),
    Method("protolasso", SEARCH, "the lasso prototype test", lasso.protolasso, PROTOTYPES, selects_snps=True),
    Method(
        "ridge",
        WHOLE_WINDOW,
        "a ridge regression on all SNPs",
        search_linear.ridge,
        weight=0.09,
        selects_snps=True,
        first_pass=search_linear.ridge_first_pass,
        draw_effect=search_linear.ridge_effect,
    ),
    Method(
        "pairs",
        SEARCH,
        "a search of additive pairs of SNPs",
        search_linear.pairs,
        weight=0.05,
        selects_snps=True,
        first_pass=search_linear.pairs_first_pass,
        draw_effect=search_linear.pairs_effect,
    ),
    Method(
        "interaction",
        SEARCH,
        "a search of pairs of SNPs that act together",
        search_interaction.interaction,
        weight=0.22,
        needs_samples=True,
        selects_snps=True,
        first_pass=search_interaction.interaction_first_pass,
        draw_effect=search_interaction.interaction_effect,
    ),
    Method(
        "haplotype",
        SEARCH,
        "a search of haplotypes of six adjacent SNPs",
        search_haplotype.haplotype,
        weight=0.08,
        needs_samples=True,
        selects_snps=True,
        first_pass=search_haplotype.haplotype_first_pass,
        draw_effect=search_haplotype.haplotype_effect,
    ),
    Method(
        "carriers",
        SEARCH,
        "a search of carriers of any of several uncommon alleles",
        search_carriers.carriers,
        weight=0.04,
        needs_samples=True,
        selects_snps=True,
        first_pass=search_carriers.carriers_first_pass,
        draw_effect=search_carriers.carriers_effect,
    ),
    # Windows overlap and burdens do not, so this small weight is a far larger share of the error rate.
    *(
        Method(
            name,
            BURDEN,
            f"a burden test of the gene's {words} variants",
            partial(burden.burden, name),
            weight=0.04,
            needs_samples=True,
            needs_consequences=True,
            first_pass=partial(burden.burden_first_pass, name),
        )
        for name, words in (
            ("burden_lof", "loss-of-function"),
            ("burden_coding", "loss-of-function and missense"),
        )
    ),
]


def method_table(settings: Settings) -> dict[str, Method]:
    """List every method that could be run.

    Parameters
    ----------
    settings : Settings
        Its `n_select` gives the sizes of the selective tests.

    Returns
    -------
    dict
        By name, in the order of the tables' columns: the two combinations, the selective tests, `METHODS`.
    """
    sizes: list[int | str] = [*sorted({size for sizes in settings.n_select for size in sizes}), "adaptive"]
    selective = [
        Method(
            f"{name}_{size}",
            f"Selective {name.upper()}",
            f"{words} on {'an adaptive number of' if size == 'adaptive' else size} selected "
            + ("cluster" if size == 1 else "clusters"),
            reference=KERNELPSI,
            judges_inflation=(name, size) == ("hsic", 1),
            statistic=name,
            n_select=size,
        )
        for name, words in STATISTICS.items()
        for size in sizes
    ]
    kernelpsi = Method(
        "kernelpsi",
        COMBINED,
        "the Cauchy combination of the selective tests",
        reference=KERNELPSI,
        weight=KERNELPSI_WEIGHT,
        parts={method.name: 1.0 for method in selective},
    )
    usable = [method for method in (kernelpsi, *METHODS) if settings.burden or not method.needs_consequences]
    weights = {method.name: method.weight for method in usable if method.weight}
    omnibus = Method("omnibus", COMBINED, "a weighted Cauchy combination", reference=CAUCHY, parts=weights)
    return {method.name: method for method in (omnibus, kernelpsi, *selective, *METHODS)}


class ChosenMethods(NamedTuple):
    """The methods of one scan."""

    reported: tuple[str, ...]  # in the order of the tables' columns
    primary: str  # the one that gives a gene's `p`
    needed: dict[str, Method]  # those, and all that they combine

    @property
    def weights(self) -> Mapping[str, float]:
        """The methods that a gene's `p` combines, with their weights; or the one method that it is."""
        return self.needed[self.primary].parts or {self.primary: 1.0}

    @property
    def has_first_pass(self) -> bool:
        """Whether `--screen` and null draws can stand in for `p`."""
        return any(self.needed[name].first_pass for name in self.weights)


def choose_methods(settings: Settings) -> ChosenMethods:
    """Work out what the settings ask for.

    Parameters
    ----------
    settings : Settings

    Returns
    -------
    ChosenMethods
    """
    table, reported = method_table(settings), settings.methods
    if reported is None:
        later = ["omnibus", *(m.name for m in METHODS if m.weight and not m.reference)]
        reported = tuple(name for name in table if not (settings.published_only and name in later))
        reported = tuple(name for name in reported if settings.burden or not table[name].needs_consequences)
    if unknown := [name for name in reported if name not in table]:
        raise InputError(f"--methods has no {', '.join(map(repr, unknown))}. Choose from {', '.join(table)}.")
    needed = list(reported)
    for name in needed:
        needed += table[name].parts
    primary = "omnibus" if "omnibus" in reported else reported[0]
    chosen = ChosenMethods(reported, primary, {name: table[name] for name in table if name in needed})
    if settings.screen and not chosen.has_first_pass:
        raise InputError(
            f"--screen has no first pass for {primary}. Add omnibus to --methods, or drop --screen."
        )
    return chosen


def inflation_methods(settings: Settings) -> ChosenMethods:
    """Choose the methods that are run on background genes.

    Parameters
    ----------
    settings : Settings

    Returns
    -------
    ChosenMethods
        The reported ones that judge inflation. If there are none, or under `screen`, the quickest of them.
    """
    judges = [name for name, method in method_table(settings).items() if method.judges_inflation][::-1]
    reported = () if settings.screen else choose_methods(settings).reported
    names = tuple(name for name in judges if name in reported) or (judges[0],)
    return choose_methods(replace(settings, methods=names, screen=False))
