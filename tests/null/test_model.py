"""The Gaussian null model against dense linear algebra."""

import joblib
import numpy as np
import pytest
from scipy import stats

from gwaskpsi.errors import InputError
from gwaskpsi.null import fit_null
from gwaskpsi.null.transform import normal_scores, trait_kind
from gwaskpsi.settings import Settings

RAW = Settings(transform="none")


def related(n, seed, h2=0.6):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n, n // 2)) + rng.normal(size=(6, n // 2))[rng.integers(6, size=n)]
    factors /= np.sqrt(n)
    covariates = rng.normal(size=(n, 2))
    y = h2**0.5 * factors @ rng.normal(size=n // 2) + (1 - h2) ** 0.5 * rng.normal(size=n)
    return y + covariates @ [1.0, -0.5], covariates, factors @ factors.T


def dense_model(y, covariates, kinship, h2):
    """-2 restricted log likelihood and P, by the textbook's formulas."""
    design = np.column_stack([np.ones(len(y)), covariates])
    dof = len(y) - design.shape[1]
    scale = np.trace(kinship - design @ np.linalg.pinv(design) @ kinship) / dof
    inverse = np.linalg.inv(h2 * kinship / scale + (1 - h2) * np.eye(len(y)))
    inner = design.T @ inverse @ design
    projector = inverse - inverse @ design @ np.linalg.solve(inner, design.T @ inverse)
    deviance = np.linalg.slogdet(inner)[1] - np.linalg.slogdet(inverse)[1] + dof * np.log(y @ projector @ y)
    return deviance, projector * dof / (y @ projector @ y)


@pytest.mark.parametrize(("n", "tolerance"), [(60, 1e-9), (520, 1e-4)])
def test_mixed_model_matches_the_dense_likelihood(n, tolerance):
    y, covariates, kinship = related(n, seed=1)
    model = fit_null(y, covariates, kinship=kinship, settings=RAW)
    h2 = model.heritability
    deviance, projector = dense_model(y, covariates, kinship, h2)
    for other in (0.0, 0.3, h2 - 0.003, h2 + 0.003, 0.95):
        assert deviance < dense_model(y, covariates, kinship, other)[0]

    columns = np.random.default_rng(2).normal(size=(n, 4))
    whitened = model.whiten(columns) / model.scale
    assert whitened.shape == (n - 3, 4)
    root = np.linalg.pinv(model.whiten(np.eye(n)))
    assert np.sum(root**2) == pytest.approx(n - 3, rel=tolerance)  # V has a mean eigenvalue of 1
    assert model.residual @ model.residual == pytest.approx(n - 3)
    gram, scores = columns.T @ projector @ columns, columns.T @ projector @ y
    np.testing.assert_allclose(whitened.T @ whitened, gram, atol=tolerance * n)
    np.testing.assert_allclose(model.score(whitened), scores, atol=tolerance * n)
    np.testing.assert_allclose(columns.T @ model.sample_residual / model.scale, scores, atol=tolerance * n)


def test_redundant_covariates_cost_no_dimension():
    y, covariates, _ = related(40, seed=3)
    padded = np.column_stack([covariates, covariates.sum(axis=1) * 1e6, np.full(40, 0.1)])
    model = fit_null(y, padded, settings=RAW)
    assert model.dof == 37
    np.testing.assert_allclose(model.whiten(covariates), 0, atol=1e-8)


def test_a_singular_kinship_caps_the_heritability():
    y, covariates, kinship = related(50, seed=4, h2=1.0)
    model = fit_null(y, covariates, kinship=kinship, settings=RAW)
    assert model.heritability == pytest.approx(0.9999)
    assert np.isfinite(model.residual).all()


def test_a_memory_mapped_model_gives_the_same_numbers(tmp_path):
    y, covariates, kinship = related(60, seed=5)
    model = fit_null(y, covariates, kinship=kinship, settings=Settings())
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    np.testing.assert_array_equal(mapped.whiten(kinship), model.whiten(kinship))


def test_normal_scores_average_ties():
    values = np.random.default_rng(6).poisson(3, size=50).astype(float)
    np.testing.assert_allclose(normal_scores(values), stats.norm.ppf((stats.rankdata(values) - 0.5) / 50))


def test_a_covariate_that_shifts_the_trait_is_removed_before_ranking():
    rng = np.random.default_rng(9)
    batch = np.arange(300) < 60
    y = 6 * batch + rng.gamma(9, size=300) / 3
    residuals = y - np.where(batch, y[batch].mean(), y[~batch].mean())
    expected = fit_null(stats.norm.ppf((stats.rankdata(residuals) - 0.5) / 300), batch, settings=RAW)
    np.testing.assert_allclose(fit_null(y, batch, settings=Settings()).residual, expected.residual, atol=1e-9)


def test_a_covariate_that_multiplies_the_trait_inflates_no_snp():
    rng = np.random.default_rng(10)
    high = np.arange(240) < 80
    private = rng.binomial(2, 0.3 * high[:, None], size=(240, 1000)) * 1.0
    squares = []
    for _ in range(30):
        model = fit_null(np.exp(1.5 * high + rng.normal(size=240)), high, settings=Settings())
        whitened = model.whiten(private)
        squares.append(model.score(whitened) ** 2 / (whitened**2).sum(axis=0))
    assert np.mean(squares) == pytest.approx(1, abs=0.1)


def test_kinds_of_trait():
    rng = np.random.default_rng(7)
    smooth = rng.normal(size=200)
    traits = {
        "continuous": [smooth, np.exp(smooth), smooth.round(1)],
        "binary": [smooth > 1, 1 + (smooth > 0)],
        "tied": [np.maximum(smooth, 0), np.minimum(smooth, 0.8), rng.poisson(2, size=200)],
    }
    for kind, examples in traits.items():
        assert [trait_kind(y, Settings()) for y in examples] == [kind] * len(examples)
    assert trait_kind(smooth > 1, Settings(trait_type="continuous")) == "continuous"
    assert trait_kind(smooth, Settings(trait_type="discrete")) == "tied"


def test_unusable_input_is_named():
    y, covariates, kinship = related(30, seed=8)
    distances = np.diag(kinship)[:, None] + np.diag(kinship) - 2 * kinship
    for message, trait, others, matrix in [
        ("constant", np.ones(30), None, None),
        ("explain the trait", y, np.column_stack([covariates, 2 * y]), None),
        ("too few", y[:6], covariates[:6], None),
        ("finite number", np.r_[y[1:], np.nan], None, None),
        ("30 x 30", y, None, kinship[1:, 1:]),
        ("not distances", y, None, distances),
    ]:
        with pytest.raises(InputError, match=message):
            fit_null(trait, others, kinship=matrix, settings=Settings())


@pytest.mark.parametrize("error", [0.0, 0.05])
def test_copied_records_count_once(error):
    y, _, kinship = related(60, seed=9)
    twice = np.r_[0:60, 0:20]
    doubled = kinship[np.ix_(twice, twice)] + error * np.eye(80)  # as genotyping errors would add
    copied = fit_null(y[twice], kinship=doubled, settings=Settings())
    averaging = (twice == np.arange(60)[:, None]) / np.bincount(twice)[:, None]
    alone = fit_null(y, kinship=averaging @ doubled @ averaging.T, settings=Settings())
    assert copied.summary == pytest.approx(alone.summary | {"n_copies": 20})
    np.testing.assert_allclose(copied.sample_residual, alone.sample_residual @ averaging, atol=1e-6)


def test_conditioning_is_generalised_least_squares_with_the_variances_kept():
    y, covariates, kinship = related(60, seed=11)
    model = fit_null(y, covariates, kinship=kinship, settings=RAW)
    snps = np.random.default_rng(12).binomial(2, 0.3, (60, 3)) * 1.0
    given = model.given(np.c_[snps[:, 0], covariates, 2 - snps[:, 0]]).given(snps[:, 1:2])
    whitened = model.whiten(snps)
    expected = np.linalg.lstsq(whitened, model.residual * model.scale)[0][2]
    last = given.whiten(snps[:, 2:])[:, 0]
    assert given.dof == model.dof - 2
    assert last @ given.residual * given.scale / (last @ last) == pytest.approx(expected)
    assert snps[:, 2] @ given.sample_residual == pytest.approx(last @ given.residual)
