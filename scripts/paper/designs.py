"""The designs of Slim et al. (2019): 100 samples, and ten groups of five variables, three of them causal."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import linalg, optimize, special, stats

from gwaskpsi import kernels
from gwaskpsi.arrays import Floats

SAMPLES, GROUPS, WIDTH, CAUSAL = 100, 10, 5, 3  # the causal groups come first
SHAPE = (GROUPS, SAMPLES, WIDTH)
CORRELATION = 0.6 ** np.arange(WIDTH)  # by distance within a group
FREQUENCY = 0.4


@dataclass(frozen=True)
class Design:
    title: str
    variables: Callable[[np.random.Generator], Floats]  # groups x samples x variables
    kernel: Callable[[Floats], Floats]
    effects: tuple[float, ...]  # the paper's values of theta

    def draw(self, rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
        """The groups' variables, and their kernels."""
        groups = self.variables(rng)
        return groups, [self.kernel(group) for group in groups]


def signal(grams: list[Floats]) -> Floats:
    """d u, for the top eigenpair (d, u) of the summed, centred causal kernels. y is theta d u + noise."""
    values, vectors = np.linalg.eigh(centred(sum(grams[:CAUSAL])))
    return values[-1] * vectors[:, -1]


def centred(gram: Floats) -> Floats:
    return gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()


def _normal(rng: np.random.Generator, correlation: Floats = CORRELATION) -> Floats:
    return rng.standard_normal(SHAPE) @ linalg.cholesky(linalg.toeplitz(correlation))


def _binary(rng: np.random.Generator) -> Floats:
    return (_normal(rng, _latent_correlation()) < stats.norm.ppf(FREQUENCY)).astype(float)


@cache
def _latent_correlation() -> Floats:
    """The correlations of normal variables that, cut at the frequency, have CORRELATION."""

    def excess(latent: float, wanted: float) -> float:
        discordant = 2 * special.owens_t(stats.norm.ppf(FREQUENCY), np.sqrt((1 - latent) / (1 + latent)))
        return 1 - discordant / (FREQUENCY * (1 - FREQUENCY)) - wanted

    return np.array([1, *(optimize.brentq(excess, 0, 1, (wanted,)) for wanted in CORRELATION[1:])])


def _swiss_roll(rng: np.random.Generator) -> Floats:
    """The groups are noisy views of one roll, (t cos t, t sin t) / 2 with t uniform over 1.5 turns.

    The paper does not give its parameters. In its Table 2, the adaptive selection takes all ten kernels
    once the effect is large, which needs groups that depend on each other.
    """
    angle = rng.uniform(1.5 * np.pi, 4.5 * np.pi, SAMPLES)
    groups = rng.standard_normal(SHAPE)
    groups[..., :2] += np.column_stack([angle * np.cos(angle), angle * np.sin(angle)]) / 2
    return groups


_TENTHS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
DESIGNS = {
    "gaussian": Design("Gaussian data, Gaussian kernels", _normal, kernels.gaussian, _TENTHS),
    "binary": Design(
        "Binary data, linear kernels", _binary, kernels.linear, (0.0, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1)
    ),
    "swiss_roll": Design("Swiss roll, Gaussian kernels", _swiss_roll, kernels.gaussian, _TENTHS),
}
