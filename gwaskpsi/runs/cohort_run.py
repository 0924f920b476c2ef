"""The bookkeeping of one cohort's scan: which parts are still to do, and where finished ones go."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from gwaskpsi.association.block import Block
from gwaskpsi.association.threshold import Draws
from gwaskpsi.errors import InputError, RunError
from gwaskpsi.runs.plan import Plan, Shard
from gwaskpsi.runs.progress import Quiet
from gwaskpsi.runs.provenance import Stamps
from gwaskpsi.runs.workspace import InMemory, Part

TRAITS_AT_ONCE = 16  # that share one reading of the genotypes

Spaces = dict[str, InMemory]
Todo = dict[Block | Draws, list[str]]


class CohortRun(ExitStack):
    """This process' share of the scan of one cohort. As a context, it holds the locks of the batch in hand.

    Parameters
    ----------
    spaces : dict
        Where each trait's parts and tables go.
    shard : Shard or None
    show : Quiet
    stamps : Stamps
        Nothing is stored once these genotype files have changed.

    Attributes
    ----------
    batch : list of str
        The traits in hand; empty once all are done.
    """

    def __init__(self, spaces: Spaces, shard: Shard | None, show: Quiet, stamps: Stamps) -> None:
        super().__init__()
        self._spaces, self._shard, self._show, self._stamps = spaces, shard, show, stamps
        self._waiting = iter(spaces)
        self._advance: Callable[[int], None] | None = None
        self.batch: list[str] = []

    def next_batch(self) -> None:
        """Release the traits in hand, and take the next that are not finished."""
        self.close()
        self.batch = []
        while len(self.batch) < TRAITS_AT_ONCE and (name := next(self._waiting, None)) is not None:
            if self.enter_context(self._spaces[name].running(self._shard or Shard())):
                self.batch.append(name)
            else:
                self._show.say(f"{name}: already finished in {self._spaces[name].folder}.")

    @contextmanager
    def skipping(self, name: str) -> Iterator[None]:
        """Set a trait aside if its inputs fail, so that the others go on.

        Parameters
        ----------
        name : str

        Yields
        ------
        None
        """
        try:
            with self._stamps.blamed():
                yield
        except InputError as error:
            self._spaces[name].record_failure(str(error))
            self.batch = [other for other in self.batch if other != name]

    def remember(self, name: str, compute: Callable[[], Part]) -> Part:
        """Compute arrays once for all shards, and for a resumed scan.

        Parameters
        ----------
        name : str
        compute : callable

        Returns
        -------
        dict
        """

        def checked() -> Part:
            part = compute()
            self._stamps.check()
            return part

        return self._spaces[self.batch[0]].remember(name, checked)

    def unfinished(self, plan: Plan) -> Iterator[Todo]:
        """Find the blocks that are not stored yet.

        The loci need the genotypes, and `merge` has only the folder. So the last shard to end makes a
        trait's tables, and the others drop the trait from their batch.

        Parameters
        ----------
        plan : Plan

        Yields
        ------
        dict
            The traits to test in each block: first this shard's, then for the last shard any damaged ones.
        """
        for note in plan.notes:
            self._show.say_once(note)
        yield from self._lacking(plan, plan.shard(self._shard or Shard()))
        if self._shard is not None:
            self.batch = [name for name in self.batch if self._spaces[name].end_shard(self._shard)]
            yield from self._lacking(plan, plan.blocks, quiet=True)

    def _lacking(self, plan: Plan, blocks: list[Block | Draws], quiet: bool = False) -> Iterator[Todo]:
        names = self.batch
        lacking = {
            block: [name for name in names if self._spaces[name].load(block.name) is None] for block in blocks
        }
        todo = {block: traits for block, traits in lacking.items() if traits}
        if not names or (quiet and not todo):
            return
        genes, left = sum(b.n_genes for b in blocks), sum(b.n_genes * len(todo[b]) for b in todo)
        label = names[0] + f" and {len(names) - 1} more" * (len(names) > 1)
        label += f", shard {self._shard}" if self._shard else ""
        resumed = f"; resuming with {len(blocks) - len(todo):,} blocks done" * (len(todo) < len(blocks))
        asked = sum(int(block.requested.sum()) for block in blocks if isinstance(block, Block))
        self._show.say(
            f"{label}: {len(plan.samples):,} samples, {len(plan.snps):,} SNPs, "
            f"{asked:,} genes to test in {len(blocks):,} blocks{resumed}."
        )
        with self._show.task(label, genes * len(names) - left, genes * len(names), "genes") as self._advance:
            yield todo

    def store(self, block: Block | Draws, name: str, findings: Part) -> None:
        """Keep one trait's findings in one block.

        Parameters
        ----------
        block : Block or Draws
        name : str
        findings : dict
        """
        self._stamps.check()
        self._spaces[name].store(block.name, findings)
        if self._advance:
            self._advance(block.n_genes)

    def complete(self, plan: Plan) -> Iterator[tuple[str, list[Part]]]:
        """Read back the findings of the traits whose tables this process is to make.

        Parameters
        ----------
        plan : Plan

        Yields
        ------
        name : str
        parts : list of dict
            One for each block, in the plan's order.
        """
        for name in self.batch:
            parts = [part for block in plan.blocks if (part := self._spaces[name].load(block.name))]
            if len(parts) < len(plan.blocks):
                raise RunError(f"Stored work on {name} was damaged meanwhile. Run the same command again.")
            yield name, parts

    def deliver(self, name: str, tables: Part, facts: dict[str, Any]) -> None:
        """Finish a trait.

        Parameters
        ----------
        name : str
        tables : dict of DataFrame
        facts : dict
            What run.json gains.
        """
        self._stamps.check()
        self._spaces[name].deliver(tables, facts, for_merge=self._shard is not None)
