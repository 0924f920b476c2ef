"""A field trial: each line's mean, adjusted for the sites, years and blocks in which it grew.

The model of a plot is

    y = line + environment + block + line x environment + error.

Environments are fixed, and blocks and the interaction random. The variances come from REML with random
lines. The means are then the generalised least-squares estimates with fixed lines (BLUEs), so that they are
not shrunk before the scan's mixed model sees them.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from gwaskpsi.arrays import Floats, Ints
from gwaskpsi.errors import InputError

MAX_EFFECTS = 3_000  # environments and blocks together: their equations are dense
_REPLICATE = re.compile(r"(?i)rep(?![a-z])|replicat|rep(no|nr|num|id)")
_BLOCK = re.compile(r"(?i)blo[ck]|blk|^(row|col|column|range|tray|bench|pass|plot)(?![a-z])|(row|col)num")
_LOG_RATIOS = (-12.0, 12.0)  # bounds on the log of a variance over the error's


@dataclass(frozen=True, eq=False)
class Trial:
    """The fit of one trait.

    Attributes
    ----------
    means : DataFrame
        A row for each line, with the columns sample, mean, se and n_plots.
    summary : dict
        Counts, the variance components and `broad_sense_heritability`, ready for JSON.
    by_environment : DataFrame
        Lines x environments: the mean of a line's plots there, less their blocks' effects.
    """

    means: pd.DataFrame
    summary: dict[str, Any]
    by_environment: pd.DataFrame

    def describe(self) -> str:
        """The size of the trial and its heritability, as a phrase.

        Returns
        -------
        str
        """
        counts, h2 = self.summary, self.summary["broad_sense_heritability"]
        return (
            f"means of {counts['n_lines']:,} lines from {counts['n_plots']:,} plots in "
            f"{counts['n_environments']:,} "
            f"environment{'s' * (counts['n_environments'] > 1)}; "
            + ("no line is replicated" if h2 is None else f"broad-sense heritability {h2:.2f}")
        )

    def precision(self, unexplained: float) -> Floats:
        """Each mean's weight in a regression: 1 / (se² + the genetic variance that its model leaves out).

        Parameters
        ----------
        unexplained : float
            That variance, as a share of the lines'. It bounds the weight of a check line with many plots
            (Garrick, Taylor and Fernando 2009).

        Returns
        -------
        ndarray
            In the order of `means`. All are 1 if no plot is replicated.
        """
        genetic = self.summary["variances"].get("line") or 0.0
        variance = self.means["se"].to_numpy() ** 2 + unexplained * genetic
        return 1 / variance if (variance > 0).all() else np.ones(len(variance))


def is_block(column: str) -> bool:
    """Whether a column's name is that of a division of a field, such as rep, block, row or col.

    Parameters
    ----------
    column : str

    Returns
    -------
    bool
    """
    return bool(_REPLICATE.match(column) or _BLOCK.search(column))


def fit_trial(y: Floats, lines: Any, factors: pd.DataFrame) -> Trial:
    """Estimate the lines' means from the plots of a trial, balanced or not.

    Parameters
    ----------
    y : ndarray
        A value for each plot, or NaN.
    lines : array-like of str
        Each plot's line.
    factors : DataFrame
        Each plot's labels. Columns named like rep, block, row or col are blocks within an environment, and
        within its replicates. Each combination of the other columns is an environment.

    Returns
    -------
    Trial
        A mean is that of the line over all environments. `broad_sense_heritability` is that of such a mean,
        V_line / (V_line + mean se²), and None if no line is replicated. If some environments share no line
        with the rest, each such group's lines get the same average, and `n_unlinked_groups` is above 1.
    """
    plots = factors.astype(str).set_axis(range(len(factors)))[np.isfinite(y)]
    y, lines = y[np.isfinite(y)], np.asarray(lines, object)[np.isfinite(y)]
    if len(set(lines)) < 2 or np.ptp(y) == 0:
        raise InputError("The trait is constant, or has values for fewer than two lines.")
    sites = [name for name in plots if not is_block(name)]
    replicates = [name for name in plots if _REPLICATE.match(name)]
    line, line_names = pd.factorize(lines, sort=True)
    environment, environment_names = _levels(plots, sites)
    blocks = {}
    for name in filter(is_block, plots):
        outer = replicates[: replicates.index(name)] if name in replicates else replicates
        blocks[name] = _levels(plots, [*sites, *outer, name])[0]
    # A factor with a level for each plot, or for each environment, cannot be told from that.
    blocks = {name: codes for name, codes in blocks.items() if environment.max() < codes.max() < len(y) - 1}
    order = np.lexsort((y, *blocks.values(), environment, line))  # no digit depends on the rows' order
    y, line, environment = y[order], line[order], environment[order]
    centre, unit = y.mean(), y.std()
    model = _Model((y - centre) / unit, line, environment, [codes[order] for codes in blocks.values()])
    ratios, error = model.reml()
    means, variances, cell_means = model.line_means(ratios)

    error = float(error * unit**2)
    se = np.sqrt(error * variances) if model.replicated else np.full(len(means), np.nan)
    estimated = zip(["line", "line_by_environment", *blocks], ratios, model.estimable, strict=True)
    components = {name: float(ratio * error) for name, ratio, known in estimated if known} | {"error": error}
    genetic = components.get("line")
    summary = {
        "n_plots": len(y),
        "n_lines": len(line_names),
        "n_environments": len(environment_names),
        "n_unlinked_groups": model.n_groups,
        "environment": sites,
        "blocks": list(blocks),
        "variances": components,
        "broad_sense_heritability": None if genetic is None else float(genetic / (genetic + np.mean(se**2))),
    }
    table = np.full((len(line_names), len(environment_names)), np.nan)
    table[model.cell_line, model.cell_environment] = centre + unit * cell_means
    return Trial(
        pd.DataFrame(
            {"sample": line_names, "mean": centre + unit * means, "se": se, "n_plots": np.bincount(line)}
        ),
        summary,
        pd.DataFrame(table, line_names, environment_names),
    )


def _levels(plots: pd.DataFrame, columns: list[str]) -> tuple[Ints, list[str]]:
    """Each plot's combination of these columns as a number, and the combinations' names."""
    if not columns:
        return np.zeros(len(plots), int), ["all"]
    codes, levels = pd.MultiIndex.from_frame(plots[columns]).factorize(sort=True)
    return codes, ["_".join(level) for level in levels]


def _indicators(codes: Ints) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


class _Model:
    """The mixed-model equations, with the lines and their interactions absorbed.

    A cell is a line in an environment. Cells are nested in lines, so the covariance that the two give has
    an inverse in closed form, and only the environments and blocks remain to be solved for. `ratios` are
    the variances of lines, cells and each kind of block over that of the error.
    """

    def __init__(self, y: Floats, line: Ints, environment: Ints, blocks: list[Ints]) -> None:
        from scipy.sparse.csgraph import connected_components

        self.n, self.n_fixed = len(y), int(environment.max()) + 1
        self.sizes = np.array([codes.max() + 1 for codes in blocks], int)
        if (n_effects := self.n_fixed + self.sizes.sum()) > MAX_EFFECTS:
            raise InputError(
                f"The trial has {n_effects:,} environments and blocks, and at most {MAX_EFFECTS:,} can be "
                "fitted. Leave the smallest blocks out of --environment."
            )
        keys, cell = np.unique(line * self.n_fixed + environment, return_inverse=True)
        self.cell_line, self.cell_environment = np.divmod(keys, self.n_fixed)
        self.cell_size = np.bincount(cell)
        columns = sparse.hstack([*map(_indicators, [environment, *blocks]), y[:, None]], "csr")
        self.products = (columns.T @ columns).toarray()
        self.cell_sums, self.of_line = _indicators(cell).T @ columns, _indicators(self.cell_line).T
        grown = self.of_line @ _indicators(self.cell_environment)
        self.n_groups, self.environment_group = connected_components(grown.T @ grown)
        self.line_group = self.environment_group[self.cell_environment[np.unique(self.cell_line, True)[1]]]
        across = (
            len(keys) > grown.shape[0] + self.n_fixed - self.n_groups
        )  # a line meets several environments
        within = self.n > len(keys)  # a line has several plots in one
        self.replicated = across or within
        self.estimable = np.array([self.replicated, across and within, *[True] * len(blocks)])

    def _absorbed(self, ratios: Floats) -> tuple[Floats, Floats, Any]:
        """The equations of environments, blocks and y; each line's weight; and its weighted column sums."""
        shrink = 1 / (1 + ratios[1] * self.cell_size)
        weight = self.of_line @ (shrink * self.cell_size)
        sums = self.of_line @ (self.cell_sums * shrink[:, None]).tocsr()
        absorbed = self.cell_sums.T @ (self.cell_sums * (ratios[1] * shrink)[:, None])
        absorbed += sums.T @ (sums * (1 / (weight + 1 / ratios[0]))[:, None])
        penalty = np.r_[np.zeros(self.n_fixed), np.repeat(1 / ratios[2:], self.sizes), 0]
        return self.products - absorbed.toarray() + np.diag(penalty), weight, sums

    def _deviance(self, ratios: Floats) -> tuple[float, float]:
        """Minus twice the restricted log likelihood, up to a constant, and the error variance."""
        equations, weight, _ = self._absorbed(ratios)
        equations[-1, -1] += 1e-9 * self.n  # a trait without any error has no maximum
        roots, dof = np.diag(linalg.cholesky(equations, check_finite=False)), max(self.n - self.n_fixed, 1)
        determinant = np.log1p(ratios[1] * self.cell_size).sum() + np.log1p(ratios[0] * weight).sum()
        determinant += self.sizes @ np.log(ratios[2:]) + 2 * np.log(roots[:-1]).sum()
        return determinant + 2 * dof * np.log(roots[-1]), float(roots[-1] ** 2 / dof)

    def reml(self) -> tuple[Floats, float]:
        """The variance ratios, and the error variance."""
        from scipy.optimize import minimize

        ratios = np.full(len(self.estimable), 1e-12)

        def deviance(logs: Floats) -> float:
            ratios[self.estimable] = np.exp(logs)
            return self._deviance(ratios)[0]

        if k := int(self.estimable.sum()):
            deviance(minimize(deviance, np.zeros(k), bounds=[_LOG_RATIOS] * k, options={"eps": 1e-5}).x)
        return ratios, self._deviance(ratios)[1]

    def line_means(self, ratios: Floats) -> tuple[Floats, Floats, Floats]:
        """With fixed lines: their means, those means' variances over the error's, and the cells' means."""
        equations, weight, sums = self._absorbed(np.r_[np.inf, ratios[1:]])
        # Lines and environments share one constant in each linked group: its environments' effects sum to 0.
        same = self.environment_group[:, None] == self.environment_group
        equations[: self.n_fixed, : self.n_fixed] += same
        inverse = linalg.inv(equations[:-1, :-1])
        effects = inverse @ equations[:-1, -1]
        shares = sums.toarray() / weight[:, None]
        means, shares = shares[:, -1] - shares[:, :-1] @ effects, shares[:, :-1]
        own = self.line_group[:, None] == self.environment_group
        shares[:, : self.n_fixed] -= own / own.sum(axis=1, keepdims=True)
        variances = 1 / weight + np.einsum("ij,ij->i", shares @ inverse, shares)
        if self.n_groups > 1:  # a group's true average is unknown, and varies as that of so many lines
            variances += ratios[0] / np.bincount(self.line_group)[self.line_group]
        means += (
            means.mean()
            - (np.bincount(self.line_group, means) / np.bincount(self.line_group))[self.line_group]
        )
        effects[: self.n_fixed] = 0
        return means, variances, self.cell_sums @ np.r_[-effects, 1] / self.cell_size
