"""How far the traits of a study repeat each other."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gwaskpsi.arrays import Floats

LEAST_SHARED = 20  # samples, for an agreement of two traits to be no accident
MOSTLY_SHARED = 0.8  # of a trait's samples, for it to add nothing to its copy
SNP_THRESHOLD = 1e-6  # about the p-value that one SNP needs in a genome
DRAWS = 20_000


def identical_traits(traits: Mapping[str, pd.Series]) -> list[dict[str, str | int]]:
    """Find the traits that rank their samples exactly as another does, in either direction.

    Parameters
    ----------
    traits : mapping
        Each trait's values, indexed by sample.

    Returns
    -------
    list of dict
        For each such `trait`: the one that it is the `same_as`, which has at least as many samples, and
        the number of samples that they share, `n_shared`.
    """
    kept: list[str] = []
    found: list[dict[str, str | int]] = []
    for name in sorted(traits, key=lambda name: (-len(traits[name]), name)):
        for other in kept:
            first, second = (side.rank() for side in traits[name].align(traits[other], join="inner"))
            enough = len(first) >= max(LEAST_SHARED, MOSTLY_SHARED * len(traits[name]))
            if enough and ((first == second).all() or (first + second == len(first) + 1).all()):
                found.append({"trait": name, "same_as": other, "n_shared": len(first)})
                break
        else:
            kept.append(name)
    return found


def effective_traits(correlation: Floats, seed: int = 0) -> float:
    """The number of independent traits that would give as many false findings as these do.

    It is counted where genomes are judged, far in the tail. There even traits with a correlation of 0.8
    seldom pass together, so a count from the eigenvalues (Li and Ji 2005) would be too small. The method
    is that of Owen, Maximov and Chertkov (2019): draw the z-scores given that one passes the threshold,
    and average one over the number that pass.

    Parameters
    ----------
    correlation : ndarray
        T x T, of the traits' scores at a SNP.
    seed : int

    Returns
    -------
    float
        From 1 to T.
    """
    rng, threshold = np.random.default_rng(seed), -ndtri(SNP_THRESHOLD / 2)
    z = rng.multivariate_normal(np.zeros(len(correlation)), correlation, DRAWS, "ignore", method="eigh")
    given = np.arange(DRAWS) % len(correlation)
    beyond = -ndtri(ndtr(-threshold) * rng.uniform(1e-12, 1 - 1e-6, DRAWS))
    z += correlation[given] * (beyond - z[np.arange(DRAWS), given])[:, None]
    return float(len(correlation) * np.mean(1 / np.maximum(np.sum(np.abs(z) > threshold, axis=1), 1)))
