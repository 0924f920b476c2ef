"""A worker's task: read and code a block's SNPs once, and test its windows for each trait."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.association.burden import Damaging
from gwaskpsi.association.gene import GeneResult, run_tests
from gwaskpsi.association.methods import ChosenMethods, choose_methods, inflation_methods
from gwaskpsi.association.screen import first_pass
from gwaskpsi.association.snps import snp_notes, snp_tests
from gwaskpsi.genes.genotypes import BlockGenotypes
from gwaskpsi.io.calls import Reader
from gwaskpsi.null import NullModel
from gwaskpsi.scores import BlockScores
from gwaskpsi.settings import Settings

# What testing a block finds for one trait: these tables, with these columns. Windows and SNPs go by their
# numbers in the plan, and clusters are numbered from 1. `error` is the standard error of p, relative to p.
FINDINGS: dict[str, dict[str, type]] = {
    "windows": {
        "window": int,
        "status": object,
        "n_clusters": float,
        "lead": int,
        "driver": object,
        "driver_snps": object,
    },
    "tests": {
        "window": int,
        "method": object,
        "selected": object,
        "statistic": float,
        "log_p": float,
        "error": float,
        "note": object,
    },
    "clusters": {
        "window": int,
        "cluster": int,
        "first": int,
        "last": int,
        "n_snps": int,
        "score": float,
        "lead": int,
        "snps": object,
    },
    "background": {"window": int, "method": object, "log_p": float},
    "first_pass": {"window": int, "lead": int, "log_p": float},  # of the windows that got no more
    "draws": {"share": float},
    "snps": {"snp": int, "beta": float, "se": float, "log_p": float, "note": object},
}
Findings = dict[str, pd.DataFrame]
Rows = dict[str, list[tuple[Any, ...]]]


@dataclass(frozen=True, eq=False)
class Block:
    """Windows that are read and whitened together. It is small enough to send to a worker."""

    name: str
    group: int  # of its null model
    snps: Ints  # as rows of the plan's,
    ids: np.ndarray  # their names,
    reader: Reader  # and their genotypes
    samples: Ints
    windows: Ints  # as numbered in the plan; for each,
    begin: Ints  # its first SNP among the block's,
    end: Ints  # one past its last,
    requested: Ints  # its genes that get every test,
    background: Ints  # its genes that serve to judge inflation,
    sampled: Ints  # and its genes that get every test under --screen, however large their first p-value
    size_threshold: int  # the SNP count from which a gene is large
    promising: float  # the first-pass p-value below which a gene gets every test
    damaging: Damaging | None = None  # the windows' own variants, for the burden tests

    @property
    def n_genes(self) -> int:
        """The genes to test, for the display of progress."""
        return int(self.requested.sum() + self.background.sum())

    def read(self) -> BlockGenotypes:
        """Read the block's genotypes.

        Returns
        -------
        BlockGenotypes
        """
        return BlockGenotypes(self.reader.read(np.arange(len(self.snps)), self.samples), self.reader.ploidy)


def scan_block(
    models: Mapping[str, NullModel], block: Block, traits: Sequence[str], settings: Settings
) -> dict[str, Findings]:
    """Test a block's windows for some traits of one cohort.

    Parameters
    ----------
    models : dict of NullModel
        By trait.
    block : Block
    traits : sequence of str
        Those to test.
    settings : Settings

    Returns
    -------
    dict
        By trait, the tables of `FINDINGS`.
    """
    genotypes = block.read()
    found = block.damaging.burdens(block.samples) if block.damaging else {}
    burdens = [found.get(index, {}) for index in range(len(block.windows))]
    return {trait: _scan_trait(genotypes, burdens, models[trait], block, settings) for trait in traits}


def _scan_trait(
    genotypes: BlockGenotypes,
    burdens: list[dict[str, Floats]],
    model: NullModel,
    block: Block,
    settings: Settings,
) -> Findings:
    methods, scores = choose_methods(settings), BlockScores(genotypes, model, settings.sigma, settings.screen)
    single = *snp_tests(scores), snp_notes(scores)
    tested, background = np.flatnonzero(block.requested), np.flatnonzero(block.background)
    found = {}
    held: Ints = np.arange(genotypes.size)
    if settings.screen:
        own = [burdens[index] for index in tested]
        log_p, lead = first_pass(
            scores, block.begin[tested], block.end[tested], methods, block.promising, own
        )
        done = (log_p >= np.log(block.promising)) & (block.sampled[tested] == 0)
        rough = {"window": block.windows[tested], "lead": block.snps[lead], "log_p": log_p}
        found["first_pass"], tested = pd.DataFrame(rough)[done], tested[~done]
        again = np.r_[tested, background]
        held = held_snps(block.begin[again], block.end[again])
        scores = BlockScores(BlockGenotypes(genotypes.raw[:, held], genotypes.ploidy), model, settings.sigma)

    def test(index: int, methods: ChosenMethods) -> GeneResult:
        gene = scores.gene(np.arange(*np.searchsorted(held, [block.begin[index], block.end[index]])))
        gene.burdens = burdens[index]
        return run_tests(gene, methods, settings, block.size_threshold)

    return test_windows(block, tested, test, methods, inflation_methods(settings), single) | found


def test_windows(
    block: Block,
    windows: Ints,
    test: Callable[[int, ChosenMethods], GeneResult],
    methods: ChosenMethods,
    judges: ChosenMethods,
    single: tuple[Floats, Floats, Floats, Any],
) -> Findings:
    """Test some of a block's windows and its background genes, and tabulate the results.

    Parameters
    ----------
    block : Block
    windows : ndarray
        Among the block's.
    test : callable
        Runs some methods on one of them.
    methods, judges : ChosenMethods
        For those windows, and for the background genes.
    single : tuple of ndarray
        The `beta`, `se`, `log_p` and `note` of the block's SNPs.

    Returns
    -------
    dict of DataFrame
    """

    def result_of(index: int, methods: ChosenMethods) -> GeneResult | str:
        """A window's result, or the status that its error becomes."""
        try:
            return test(index, methods)
        except MemoryError, OSError:
            raise  # not the gene's doing: stored as its status, it would outlive its cause
        except Exception as error:
            return f"error: {type(error).__name__}: {' '.join(str(error).split())}"

    rows: Rows = {name: [] for name in FINDINGS}
    beta, se, log_p, note = single
    for index in windows.tolist():
        span, result = slice(block.begin[index], block.end[index]), result_of(index, methods)
        _add_rows(rows, block.windows[index], result, methods, block.snps[span], block.ids[span], log_p[span])
    for index in np.flatnonzero(block.background).tolist():
        if not isinstance(result := result_of(index, judges), str):
            rows["background"] += [
                (block.windows[index], name, o.log_p) for name, o in result.outcomes.items()
            ]
    snps = pd.DataFrame({"snp": block.snps, "beta": beta, "se": se, "log_p": log_p, "note": note})
    held = held_snps(block.begin[block.requested > 0], block.end[block.requested > 0])
    return as_tables({name: rows[name] for name in rows if rows[name]}) | {"snps": snps.iloc[held]}


def held_snps(begin: Ints, end: Ints) -> Ints:
    """Unite some windows.

    Parameters
    ----------
    begin, end : ndarray
        Each one's first SNP, and one past its last.

    Returns
    -------
    ndarray
        The SNPs that any of them holds, ascending.
    """
    first = begin.min() if len(begin) else 0
    span = end.max(initial=0) - first + 1
    depth = np.bincount(begin - first, minlength=span) - np.bincount(end - first, minlength=span)
    return first + np.flatnonzero(depth.cumsum())


def as_tables(rows: Rows) -> Findings:
    """Turn rows into the tables of `FINDINGS`.

    Parameters
    ----------
    rows : dict
        Lists of tuples, by table.

    Returns
    -------
    dict of DataFrame
    """
    return {name: pd.DataFrame(np.array(rows[name], dtype=list(FINDINGS[name].items()))) for name in rows}


def _add_rows(
    rows: Rows,
    window: int,
    result: GeneResult | str,
    methods: ChosenMethods,
    snps: Ints,
    ids: np.ndarray,
    snp_log_p: Floats,
) -> None:
    if isinstance(result, str):
        rows["windows"].append((window, result, np.nan, -1, None, snps[:0]))
        return
    driver_snps = snps[list(result.driver_snps)]
    rows["windows"].append(
        (window, "ok", len(result.clusters) or np.nan, snps[result.lead], result.driver, driver_snps)
    )
    for name, outcome in result.outcomes.items():
        of_snps = methods.needed[name].selects_snps
        selected = ",".join([ids[index] if of_snps else str(index + 1) for index in outcome.selected])
        rows["tests"].append(
            (window, name, selected, outcome.statistic, outcome.log_p, outcome.error, outcome.note)
        )
    for index, (members, score) in enumerate(zip(result.clusters, result.cluster_scores, strict=True), 1):
        lead = snps[members[snp_log_p[members].argmin()]]
        span = snps[members[0]], snps[members[-1]], len(members)
        rows["clusters"].append((window, index, *span, score, lead, ",".join(ids[members])))
