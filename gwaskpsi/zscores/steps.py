"""The steps of the pipeline that a scan of z-scores does in its own way.

Such a scan is a trait of the study, so the plan, the workers, shards, resuming and the tables are those of
any trait. It brings its own null, whose models test the blocks.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.association.block import Block, Findings
from gwaskpsi.association.combine import cauchy_log_p
from gwaskpsi.association.search import UNTESTED, Candidates, Windows
from gwaskpsi.association.threshold import Draws, draw_null_traits
from gwaskpsi.null import Cohort, NullModel
from gwaskpsi.null.reml import decorrelation
from gwaskpsi.null.whitening import Rotation, Whitener
from gwaskpsi.phenotypes import Trait
from gwaskpsi.psi.outcome import Outcome
from gwaskpsi.settings import Settings

if TYPE_CHECKING:
    from gwaskpsi.association.methods import ChosenMethods
    from gwaskpsi.runs.plan import Plan
    from gwaskpsi.study import Study
    from gwaskpsi.zscores.scores import ZScores

# Under --screen, a gene whose single SNPs combine to less than this gets every test. It is lenient, as the
# tests of many SNPs have no part in this first pass.
PROMISING = 0.03
# The Cauchy combination of tests in LD is exact only in the limit, and near p = 1e-3 it gives up to 1.9 times
# too many small p-values. An ordinary scan's searches make up for that, and these scans have none.
MARGIN = 1.5


class ZModel(ABC):
    """What a worker needs to test one group of chromosomes.

    Attributes
    ----------
    like : NullModel
        One trait's model under which the SNPs' scores have about the same correlations.
    summary : dict
        For the run's record.
    """

    like: NullModel
    summary: dict[str, Any]

    @abstractmethod
    def scan(self, block: Block, settings: Settings) -> Findings:
        """Test a block's windows.

        Parameters
        ----------
        block : Block
        settings : Settings

        Returns
        -------
        Findings
            The block's tables.
        """


class ZNull(ABC):
    """Stands for a `TraitNull`.

    Attributes
    ----------
    methods : ChosenMethods
    n_models : int
        The n x n matrices in each of its models.
    """

    methods: ChosenMethods
    n_models = 1

    @abstractmethod
    def model(self, group: int) -> ZModel:
        """The model of a group of chromosomes.

        Parameters
        ----------
        group : int
            The number of a set of chromosomes that are left out of the kinship together.

        Returns
        -------
        ZModel
        """

    @abstractmethod
    def z_scores(self) -> ZScores:
        """The z-scores from which loci are found.

        Returns
        -------
        ZScores
        """

    @abstractmethod
    def finish(self, tables: dict[str, pd.DataFrame], facts: dict[str, Any]) -> None:
        """Add its own columns to the final tables, and its own entries to run.json.

        Parameters
        ----------
        tables : dict of DataFrame
            By name; changed in place.
        facts : dict
            The entries of run.json; changed in place.
        """

    def summary(self) -> dict[str, Any]:
        """What run.json says of a single trait's null model: nothing.

        Returns
        -------
        dict
            Empty.
        """
        return {}


@dataclass(frozen=True, eq=False)
class ZTrait(Trait, ABC):
    """A trait without values of its own. Its samples are those whose genotypes give the LD."""

    @abstractmethod
    def null(self, study: Study, plan: Plan, cohort: Cohort) -> ZNull:
        """Prepare this trait's null model, from which its tests are made.

        Parameters
        ----------
        study : Study
        plan : Plan
        cohort : Cohort

        Returns
        -------
        ZNull
        """


def whitener_of(kinship: Floats | None, n: int, h2: float) -> Whitener:
    """The whitener of a mixed model of n samples with an intercept and a given heritability.

    Parameters
    ----------
    kinship : ndarray or None
        n x n, at any scale. With None, the whitener only centres.
    n : int
    h2 : float
        The heritability, from 0 and below 1.

    Returns
    -------
    Whitener
    """
    centring = Rotation.of(np.ones((n, 1)))
    if kinship is None or h2 == 0:
        return Whitener(centring)
    scaled = np.asarray(kinship, float) / kinship.diagonal().mean()
    return Whitener(centring, None, decorrelation(scaled, centring, h2 / (1 - h2), 1 - h2))


def model_of_ld(whitener: Whitener) -> NullModel:
    """A normal null model without a trait. Null draws put their own residual in its place.

    Parameters
    ----------
    whitener : Whitener

    Returns
    -------
    NullModel
        Its residual is a placeholder of ones.
    """
    residual = np.ones(len(whitener.rotation.reflectors) - whitener.rotation.rank)
    return NullModel("continuous", whitener, residual, 1.0, None, whitener.transpose(residual[:, None])[:, 0])


def scan_z_block(
    models: Mapping[str, ZModel], block: Block, traits: Sequence[str], settings: Settings
) -> dict[str, Findings]:
    """Do what `scan_block` does for ordinary traits.

    Parameters
    ----------
    models, block, traits, settings
        As there.

    Returns
    -------
    dict
        The findings of each trait.
    """
    return {trait: models[trait].scan(block, settings) for trait in traits}


def draw_z_traits(
    models: Mapping[str, ZModel],
    block: Draws,
    traits: Sequence[str],
    settings: Settings,
    left_out: Floats | None,
) -> dict[str, Findings]:
    """Do what `draw_null_traits` does for ordinary traits.

    Parameters
    ----------
    models, block, traits, settings, left_out
        As there.

    Returns
    -------
    dict
        The draws of each trait. They weigh the tests of single SNPs and of many SNPs two to one.
    """
    like = {trait: models[trait].like for trait in traits}
    single, many = (
        draw_null_traits(
            like, block, traits, replace(settings, methods=(name,), transform="none", burden=False), left_out
        )
        for name in ("acat", "ridge")
    )
    return {trait: {"draws": (2 * single[trait]["draws"] + many[trait]["draws"]) / 3} for trait in traits}


def combine_snps(log_p: Floats, block: Block) -> Floats:
    """The Cauchy combination of the SNPs' tests in each window of a block; NaN for one without any.

    Parameters
    ----------
    log_p : ndarray
        The natural log p-value of each of the block's SNPs; NaN if it was not tested.
    block : Block

    Returns
    -------
    ndarray
        A natural log p-value for each window.
    """
    snps = np.flatnonzero(~np.isnan(log_p))
    tests = Candidates(snps[:, None], np.ones(len(snps)), log_p[snps], log_p[snps])
    sizes = np.searchsorted(snps, block.end) - np.searchsorted(snps, block.begin)
    return tests.by_window(sizes.astype(float), Windows(block.begin, block.end, 1.0, len(snps)))


def with_margin(outcome: Outcome) -> Outcome:
    """A combination's outcome, with the odds of its p-value raised by `MARGIN`.

    Parameters
    ----------
    outcome : Outcome

    Returns
    -------
    Outcome
    """
    return outcome._replace(log_p=outcome.log_p + np.log(MARGIN / (1 + (MARGIN - 1) * outcome.p)))


def screened(
    block: Block, quick: Mapping[str, Floats], weights: Mapping[str, float], log_p: Floats, settings: Settings
) -> tuple[Ints, Findings]:
    """Choose the windows that get every test.

    Parameters
    ----------
    block : Block
    quick : dict of ndarray
        Every window's log p-value by the methods that combine single SNPs.
    weights : dict
        Of all the methods in a gene's p-value. The others count as untested.
    log_p : ndarray
        Of the block's SNPs, to find each window's lead.
    settings : Settings

    Returns
    -------
    windows : ndarray
        Among the block's: all that were requested, unless `screen` is set.
    findings : dict
        The table `first_pass` of the others.
    """
    requested = np.flatnonzero(block.requested)
    if not (settings.screen and quick.keys() & weights.keys()):
        return requested, {}
    untested, shares = np.full(len(block.begin), np.log(UNTESTED)), np.array(list(weights.values()))
    table = np.column_stack([quick.get(name, untested) for name in weights])
    done = table[requested].min(axis=1) > np.log(max(PROMISING, block.promising))
    done &= block.sampled[requested] == 0
    rest, log_p = requested[done], np.nan_to_num(log_p, nan=1.0)
    rough = {
        "window": block.windows[rest],
        "lead": block.snps[
            [a + log_p[a:b].argmin() for a, b in np.c_[block.begin, block.end][rest].tolist()]
        ],
        "log_p": np.array([cauchy_log_p(row, shares / shares.sum()) for row in table[rest]]),
    }
    return requested[~done], {"first_pass": pd.DataFrame(rough)}
