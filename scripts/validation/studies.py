"""Ordinary but awkward studies, built from any panel. Their traits have no causal gene."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from trials import Panel


@dataclass(frozen=True)
class Study:
    """A panel with traits, and the truth about it that a scan is not told."""

    panel: Panel
    traits: np.ndarray  # samples x traits
    covariates: dict[str, np.ndarray] = field(default_factory=dict)
    lines: np.ndarray | None = None  # each sample's line, if some are replicates
    hidden: dict[str, np.ndarray] = field(default_factory=dict)  # covariates that should have been given
    precisions: np.ndarray | None = None  # of the samples' residuals, if they differ
    true_calls: np.ndarray | None = None  # before calls were lost or misread
    mistakes: np.ndarray | None = None  # samples x traits: what typing errors multiply the values by
    spread: float = 1.0  # the standard deviation of a line's value that a planted gene competes with
    tested: np.ndarray | None = None  # the SNPs that genes may be placed at, if some others are causal

    @property
    def recorded(self) -> np.ndarray:
        return self.traits if self.mistakes is None else self.traits * self.mistakes

    def told(self) -> Study:
        """The study as someone who knew the truth would give it."""
        study = Study(self.panel, self.traits, self.covariates | self.hidden)
        if self.lines is None:
            return study
        _, first, lines = np.unique(self.lines, return_index=True, return_inverse=True)
        means = np.array([self.traits[lines == line].mean(axis=0) for line in range(len(first))])
        return Study(
            self.panel.take(first), means, {name: values[first] for name, values in self.hidden.items()}
        )


def clean(panel, count, rng):
    """Nothing is wrong."""
    return Study(panel, rng.normal(size=(panel.n, count)))


def polygenic(panel, count, rng):
    """Nothing is wrong, and thousands of SNPs explain 60% of the trait."""
    causal, tested = panel.halves()
    traits = 0.6**0.5 * panel.polygenic(count, rng, causal) + 0.4**0.5 * rng.normal(size=(panel.n, count))
    return Study(panel, traits, tested=tested)


def replicates(panel, count, rng, plants=3):
    """Three plants of each line, which share an effect that the kinship does not explain."""
    lines = np.repeat(np.arange(panel.n), plants)
    traits = 3 * rng.normal(size=(panel.n, count))[lines] + rng.normal(size=(len(lines), count))
    return Study(panel.take(lines), traits, lines=lines, spread=3.0)


def mistyped(panel, count, rng):
    """One value has lost its decimal point, and the covariates are three principal components."""
    mistakes = np.ones((panel.n, count))
    mistakes[rng.integers(panel.n, size=count), np.arange(count)] = 100
    components = {f"PC{index + 1}": axis for index, axis in enumerate(panel.components(3).T)}
    return Study(
        panel, 100 + 10 * rng.normal(size=mistakes.shape), components, mistakes=mistakes, spread=10.0
    )


def copies(panel, count, rng):
    """A fifth of the lines were genotyped twice, on another plate, and carry the one measurement twice."""
    lines = np.r_[: panel.n, rng.choice(panel.n, panel.n // 5, replace=False)]
    plates = {"plate": rng.choice(list("ABCD"), len(lines))}
    return Study(panel.take(lines), rng.normal(size=(panel.n, count))[lines], plates, lines)


def poor_batch(panel, count, rng):
    """A quarter of the samples miss a quarter of their calls, and their trait is higher."""
    return _with_poor_batch(clean(panel, count, rng), rng)


def hybrids(panel, count, rng):
    """Inbred lines and their F1 hybrids, which are more vigorous."""
    parents = rng.permutation(panel.n)[: panel.n // 2 * 2].reshape(2, -1)
    calls = np.r_[panel.calls, panel.gametes(parents[0], rng) + panel.gametes(parents[1], rng)]
    hybrid = 1.0 * (np.arange(len(calls)) >= panel.n)
    traits = rng.normal(size=(len(calls), count)) + hybrid[:, None]
    return Study(replace(panel, calls=calls), traits, hidden={"hybrid": hybrid})


def sexes(panel, count, rng):
    """Outbred offspring whose sexes differ. The last third of the SNPs are on X."""
    mother, father = (panel.gametes(rng.integers(panel.n, size=2 * panel.n), rng) for _ in range(2))
    male, on_x = rng.random(2 * panel.n) < 0.5, np.arange(mother.shape[1]) >= 2 * mother.shape[1] // 3
    panel = Panel(
        np.where(male[:, None] & on_x, 2 * mother, mother + father),
        np.where(on_x, "X", panel.chromosomes),
        np.where(on_x, np.cumsum(on_x) * panel.spacing, panel.positions),
        2 - male,
    )
    return Study(panel, rng.normal(size=(panel.n, count)) + male[:, None], hidden={"male": 1.0 * male})


def unequal_variance(panel, count, rng):
    """The smaller of two subpopulations has three times the spread. No covariate names them."""
    side = panel.components(1)[:, 0] > 0
    smaller = side if side.mean() < 0.5 else ~side
    rows = np.flatnonzero(~smaller | (rng.random(panel.n) < 0.6))
    traits = rng.normal(size=(len(rows), count)) * np.where(smaller[rows], 3, 1)[:, None]
    return Study(panel.take(rows), traits, precisions=np.where(smaller[rows], 1 / 9, 1), spread=1.3)


def families(panel, count, rng):
    """Twenty families of twelve sibs, each raised in an environment of its own."""
    family = np.repeat(np.arange(20), 12)
    first, second = rng.choice(panel.n, (2, 20), replace=False)[:, family]
    switch = np.cumsum(rng.random((len(family), len(panel.positions))) < 30 / len(panel.positions), axis=1)
    calls = np.where(
        (switch + rng.integers(2, size=(len(family), 1))) % 2, panel.calls[first], panel.calls[second]
    )
    traits = 1.5 * rng.normal(size=(20, count))[family] + rng.normal(size=(len(family), count))
    return Study(
        replace(panel, calls=calls),
        traits,
        hidden={"family": np.char.add("f", family.astype(str))},
        spread=1.3,
    )


def clones(panel, count, rng):
    """One to five plants of each line, each genotyped with 2% of errors."""
    study = replicates(panel, count, rng, rng.integers(1, 6, panel.n))
    calls = study.panel.calls
    misread = np.where(rng.random(calls.shape, dtype=np.float32) < 0.02, 2 - calls, calls)
    return replace(study, panel=replace(study.panel, calls=misread), true_calls=calls)


def covariate_outlier(panel, count, rng):
    """A covariate that follows ancestry and shapes the trait has one value a thousand times too large."""
    age = 50 + 5 * panel.components(1)[:, 0] * panel.n**0.5 + 5 * rng.normal(size=panel.n)
    typed = age * np.where(np.arange(panel.n) == rng.integers(panel.n), 1000, 1)
    return Study(
        panel, rng.normal(size=(panel.n, count)) + age[:, None] / 4, {"age": typed}, hidden={"age": age}
    )


def two_arrays(panel, count, rng):
    """Three batches miss equally many calls, but at different SNPs, and their traits differ."""
    batch = rng.integers(3, size=panel.n)
    failing = rng.integers(4, size=len(panel.positions)) == batch[:, None]
    calls = np.where(failing & (rng.random(failing.shape, dtype=np.float32) < 0.25), np.nan, panel.calls)
    traits = rng.normal(size=(panel.n, count)) + batch[:, None]
    return Study(replace(panel, calls=calls), traits, hidden={"batch": batch}, true_calls=panel.calls)


def diallel(panel, count, rng):
    """Crosses among thirty lines, with specific combining ability: dominance at thousands of SNPs."""
    parents = rng.choice(panel.n, 30, replace=False)
    crosses = parents[np.array(np.triu_indices(30, 1))[:, rng.choice(435, 250, replace=False)]]
    panel = replace(panel, calls=panel.gametes(crosses[0], rng) + panel.gametes(crosses[1], rng))
    causal, tested = panel.halves()
    dominance = replace(panel, calls=1.0 * (panel.calls == 1)).polygenic(count, rng, causal)
    return Study(panel, dominance + 0.7 * rng.normal(size=dominance.shape), spread=1.2, tested=tested)


def unknown_sexes(panel, count, rng):
    """As `sexes`, but the .fam gives no sex, X is named 23, and males also vary twice as much."""
    study = sexes(panel, count, rng)
    panel = replace(
        study.panel,
        sex=None,
        chromosomes=np.where(study.panel.chromosomes == "X", "23", study.panel.chromosomes),
    )
    return replace(study, panel=panel, traits=study.traits * (1 + study.hidden["male"][:, None]), spread=1.3)


def sites(panel, count, rng):
    """Subpopulations were grown at different sites, which no covariate names."""
    side = 1.0 * (panel.components(2)[:, 1] > 0)
    return Study(panel, rng.normal(size=(panel.n, count)) + 2 * side[:, None], hidden={"site": side})


def replicated_poor_batch(panel, count, rng):
    """Two at once: `replicates`, with a `poor_batch` of plants."""
    return replace(_with_poor_batch(replicates(panel, count, rng), rng), hidden={})


def mistyped_hybrids(panel, count, rng):
    """Two at once: `hybrids`, which also vary twice as much, with a `mistyped` value."""
    study = hybrids(panel, count, rng)
    typed = mistyped(study.panel, count, rng)
    traits = 100 + 10 * study.traits * (1 + study.hidden["hybrid"][:, None])
    return replace(typed, traits=traits, hidden=study.hidden, spread=13.0)


def replicated_cases(panel, count, rng):
    """`replicates` of a binary trait."""
    study = replicates(panel, count, rng)
    return replace(study, traits=1.0 * (study.traits > 1.5))


def unequal_scores(panel, count, rng):
    """`unequal_variance` of an ordinal score."""
    study = unequal_variance(panel, count, rng)
    return replace(study, traits=np.clip(np.round(study.traits), -4, 4))


def _with_poor_batch(study, rng):
    calls, poor = study.panel.calls, rng.random(study.panel.n) < 0.25
    lost = np.where(poor[:, None] & (rng.random(calls.shape, dtype=np.float32) < 0.25), np.nan, calls)
    traits = study.traits + 1.5 * poor[:, None]
    return replace(
        study,
        panel=replace(study.panel, calls=lost),
        traits=traits,
        hidden={"poor": 1.0 * poor},
        true_calls=calls,
    )


STUDIES: dict[str, Callable[[Panel, int, np.random.Generator], Study]] = {
    make.__name__: make
    for make in (
        *(clean, polygenic, replicates, mistyped, copies, poor_batch, hybrids, sexes, unequal_variance),
        *(families, clones, covariate_outlier, two_arrays, diallel, unknown_sexes, sites),
        *(replicated_poor_batch, mistyped_hybrids, replicated_cases, unequal_scores),
    )
}
