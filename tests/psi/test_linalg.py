"""The factorisations give back the matrices that they were made from."""

import numpy as np
import pytest

from gwaskpsi.psi.linalg import RANK_TOLERANCE, SMALL, eigenpairs, kernel_factor, signed_factor


@pytest.mark.parametrize("kind", ["full", "hollow", "low rank", "zero"])
def test_a_signed_factor_is_exact_and_its_terms_hardly_cancel(kind):
    rng = np.random.default_rng(0)
    for size in (1, 2, 3, 10, 99, 200):
        columns = rng.normal(size=(size, 3 if kind == "low rank" else size))
        matrix = (columns * rng.normal(size=columns.shape[1])) @ columns.T * (kind != "zero")
        matrix = (matrix + matrix.T) / 2
        if kind == "hollow":
            np.fill_diagonal(matrix, 0)
        factor, weights = signed_factor(matrix)
        np.testing.assert_allclose((factor * weights) @ factor.T, matrix, atol=1e-9)
        assert (factor**2 @ np.abs(weights)).sum() <= 100 * np.abs(np.linalg.eigvalsh(matrix)).sum()


@pytest.mark.parametrize("least", [0.0, -1e-6, -0.5])
def test_a_kernel_factor_leaves_out_and_reports_what_is_negative(least):
    vectors = np.linalg.qr(np.random.default_rng(1).normal(size=(30, 4)))[0]
    factor, negative = kernel_factor((vectors * [2, 1, 0.01, least]) @ vectors.T, 1.0)
    assert factor.shape == (30, 3)
    assert negative == pytest.approx(-least / 2)
    np.testing.assert_allclose(factor @ factor.T, (vectors * [2, 1, 0.01, 0]) @ vectors.T, atol=1e-12)


@pytest.mark.parametrize("kind", ["full", "low rank", "repeated", "graded", "diagonal", "zero"])
@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_eigenpairs_are_those_of_lapack(kind, scale):
    rng = np.random.default_rng(2)
    for size in (1, 2, 3, 17, 77, SMALL, SMALL + 1):
        spectrum = {
            "low rank": rng.normal(size=size) * (np.arange(size) < 3),
            "repeated": rng.integers(-1, 3, size),
            "graded": 10.0 ** -rng.choice([0, 2, 4, 6, 8, 13, 20], size),
            "zero": np.zeros(size),
        }.get(kind, rng.normal(size=size))
        basis = np.eye(size) if kind == "diagonal" else np.linalg.qr(rng.normal(size=(size, size)))[0]
        matrix = (basis * spectrum) @ basis.T
        values, vectors = eigenpairs(scale * matrix)
        expected = np.linalg.eigvalsh(matrix)
        expected = expected[np.abs(expected) > RANK_TOLERANCE * np.abs(expected).max()]
        np.testing.assert_allclose(values / scale, expected, atol=1e-13)
        np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-13)
        np.testing.assert_allclose(matrix @ vectors, vectors * (values / scale), atol=1e-13)
