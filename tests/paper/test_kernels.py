"""The public kernel builders against their definitions and scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import pairwise

from gwaskpsi import kernels
from gwaskpsi.errors import InputError

GENOTYPES = np.random.default_rng(0).binomial(2, [0.1, 0.3, 0.5, 0.8, 0.0], (30, 5))
BUILDERS = [getattr(kernels, name) for name in kernels.__all__]


def shared_alleles(weights):
    shared = [[np.average(2 - abs(a - b), weights=weights) / 2 for a in GENOTYPES] for b in GENOTYPES]
    return np.array(shared)


def test_ibs_is_the_fraction_of_alleles_shared():
    frequency = GENOTYPES.mean(axis=0)[:4] / 2
    default = [*np.minimum(frequency, 1 - frequency) ** -0.5, 0]
    np.testing.assert_allclose(kernels.ibs(GENOTYPES), shared_alleles(None))
    np.testing.assert_allclose(kernels.weighted_ibs(GENOTYPES), shared_alleles(default))
    np.testing.assert_allclose(kernels.weighted_ibs(GENOTYPES, range(5)), shared_alleles(range(5)))


def test_the_others_match_scikit_learn():
    X = np.random.default_rng(1).normal(size=(20, 5))
    np.testing.assert_allclose(kernels.linear(X), pairwise.linear_kernel(X))
    np.testing.assert_allclose(kernels.gaussian(X), pairwise.rbf_kernel(X))
    np.testing.assert_allclose(kernels.gaussian(X, bandwidth=2), pairwise.rbf_kernel(X, gamma=0.5))
    np.testing.assert_allclose(kernels.polynomial(X), pairwise.polynomial_kernel(X, degree=2))
    expected = pairwise.polynomial_kernel(X, degree=3, coef0=0.5, gamma=1)
    np.testing.assert_allclose(kernels.polynomial(X, degree=3, offset=0.5, scale=1), expected)


@pytest.mark.parametrize("build", [kernels.ibs, kernels.weighted_ibs, kernels.gaussian])
def test_the_counted_allele_does_not_matter(build):
    flipped = np.where([True, False, False, True, True], 2 - GENOTYPES, GENOTYPES)
    np.testing.assert_allclose(build(flipped), build(GENOTYPES))


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize("X", [GENOTYPES, GENOTYPES[:, 1], np.zeros((30, 2))])
def test_kernels_are_symmetric_and_positive(build, X):
    kernel = build(X)
    assert kernel.shape == (30, 30)
    np.testing.assert_array_equal(kernel, kernel.T)
    assert np.linalg.eigvalsh(kernel)[0] > -1e-10


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0, 1], [np.nan, 2]], r"missing or infinite values, the first at \[1, 0\]"),
        ([["AA", "AT"]], "not an array of numbers"),
        (np.zeros((4, 0)), "shape"),
        (np.zeros((2, 2, 2)), "shape"),
    ],
)
def test_bad_tables_are_refused(build, X, message):
    with pytest.raises(InputError, match=message):
        build(X)


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (kernels.ibs, {"X": [[0, -9]]}, "outside 0 to 2, such as -9"),
        (kernels.weighted_ibs, {"weights": [1, 2]}, "one weight a SNP"),
        (kernels.weighted_ibs, {"weights": [1, 1, 1, 1, -1]}, "0 or more"),
        (kernels.weighted_ibs, {"weights": np.zeros(5)}, "not all 0"),
        (kernels.gaussian, {"bandwidth": 0}, "bandwidth is 0"),
        (kernels.polynomial, {"degree": 1.5}, "degree is 1.5"),
        (kernels.polynomial, {"offset": -1}, "offset is -1"),
        (kernels.polynomial, {"scale": np.nan}, "scale is nan"),
    ],
)
def test_bad_options_are_refused(build, options, message):
    with pytest.raises(InputError, match=message):
        build(**{"X": GENOTYPES} | options)
