"""Fit the null models, and hand the blocks to the workers."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from gwaskpsi.association.block import Block, scan_block
from gwaskpsi.association.threshold import Draws, draw_null_traits
from gwaskpsi.null import Cohort, TraitNull
from gwaskpsi.runs.plan import Plan
from gwaskpsi.runs.workers import Workers
from gwaskpsi.study import Study
from gwaskpsi.zscores.steps import ZNull, draw_z_traits, scan_z_block

MODEL_BYTES = 2**29  # of the mixed models that are held at once


def scan_blocks(
    study: Study,
    plan: Plan,
    cohort: Cohort,
    nulls: Mapping[str, TraitNull | ZNull],
    todo: Mapping[Block | Draws, Sequence[str]],
    workers: Workers,
    skipping: Callable[[str], AbstractContextManager[None]],
) -> Iterator[tuple[Block | Draws, str, dict[str, Any]]]:
    """For each group of chromosomes, fit the null models; for each block, for each trait, test.

    Parameters
    ----------
    study : Study
    plan : Plan
    cohort : Cohort
    nulls : dict of TraitNull
        By trait.
    todo : dict
        The traits to test in each block.
    workers : Workers
    skipping : callable
        Gives the context in which a trait's model is fitted, which sets the trait aside if that fails.

    Yields
    ------
    block, trait, findings
        In the order in which they finish.
    """
    groups = [list(blocks) for _, blocks in groupby(todo, lambda block: block.group)]
    derived = next((null for null in nulls.values() if isinstance(null, ZNull)), None)  # it is then alone
    scan: Any = scan_z_block if derived else scan_block
    draw: Any = draw_z_traits if derived else draw_null_traits
    step = max(1, MODEL_BYTES // (8 * len(plan.samples) ** 2 * (derived.n_models if derived else len(nulls))))
    for first in range(0, len(groups), step):
        models: dict[int, dict[str, Any]] = {}
        tasks = {}
        for blocks in groups[first : first + step]:
            group = blocks[0].group
            fitted = models[group] = {}
            for trait in dict.fromkeys(trait for block in blocks for trait in todo[block]):
                with skipping(trait):
                    fitted[trait] = nulls[trait].model(group)
            for block in blocks:
                work = partial(draw, left_out=cohort.left_out(group)) if isinstance(block, Draws) else scan
                if traits := [trait for trait in todo[block] if trait in fitted]:
                    tasks[block] = partial(work, block=block, traits=traits, settings=study.settings), fitted
        for block, found in workers.run(tasks):
            for trait, findings in found.items():
                summary = {"group": block.group, **models[block.group][trait].summary}
                yield block, trait, findings | {"model": np.array(json.dumps(summary))}
