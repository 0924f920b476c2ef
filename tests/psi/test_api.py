"""Bad and degenerate input to `kernel_psi`, and what must not change a result."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psi.dense import random_kernels
from psi.test_against_dense import SCORES, STRATEGIES

from gwaskpsi import InputError, kernel_psi, selection_event
from gwaskpsi.psi.scores import unbiased_matrix

N = 24
RNG = np.random.default_rng(0)
Y, KERNELS = RNG.standard_normal(N), random_kernels(RNG, N, 4, ("ibs",))


def close(first, second, names=("hsic", "krr", "kpcr")):
    return all(abs(first.p[k] - second.p[k]) <= 4 * np.hypot(first.se[k], second.se[k]) for k in names)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (np.ones((N, 3)), "Kernel 4 is not square"),
        (np.ones(N), "not square"),
        (np.triu(np.ones((N, N))), "Kernel 4 is not symmetric"),
        (np.full((N, N), np.nan), "Kernel 4 is not finite"),
        (np.eye(N + 1), "25 x 25, but y has size 24"),
        (1 - KERNELS[0], "not positive semi-definite"),
        ("text", "not an array of numbers"),
    ],
)
def test_a_bad_kernel_is_named(kernel, message):
    with pytest.raises(InputError, match=message):
        kernel_psi(Y, [*KERNELS, kernel])


@pytest.mark.parametrize(
    "bad",
    [
        {"y": np.ones(N)},
        {"y": np.r_[np.nan, Y[1:]]},
        {"kernels": []},
        {"n_select": 5},
        {"n_select": 0},
        {"n_select": "all"},
        {"score": "hsic"},
        {"statistics": ["skat"]},
        {"sigma": 0},
        {"penalty": -1},
        {"precision": 0},
    ],
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        kernel_psi(**{"y": Y, "kernels": KERNELS} | bad)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("condition", ["set", "order"])
def test_identical_kernels_are_tied_and_select_nothing_by_chance(score, condition):
    for strategy in STRATEGIES:
        fit = kernel_psi(Y, [KERNELS[0]] * 3, 1, score=score, condition=condition, strategy=strategy)
        assert fit.selected == [0]
        assert close(fit, kernel_psi(Y, KERNELS[:1], 1, score=score))


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("value", [0.0, 7.3])
def test_constant_kernels_give_a_reason(score, value):
    fit = kernel_psi(Y, [np.full((N, N), value)] * 2, "adaptive", score=score)
    assert fit.selected == [0] and not fit.scores.any()
    assert np.isnan(list(fit.p.values())).all() and all("do not vary" in note for note in fit.note.values())


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(0, 6), min_size=1, max_size=5),
    st.sampled_from(SCORES),
    st.sampled_from(STRATEGIES),
    st.sampled_from(["set", "order"]),
    st.sampled_from([1, 2, 5, "adaptive"]),
    st.sampled_from([None, 1.0]),
    st.booleans(),
)
def test_any_mix_of_degenerate_kernels_gives_a_p_value_or_a_reason(
    picks, score, strategy, condition, size, sigma, two
):
    choices = [*KERNELS[:3], 2 * KERNELS[0], np.zeros((N, N)), np.ones((N, N)), np.eye(N)]
    size = size if size == "adaptive" else min(size, len(picks))
    options = {"score": score, "strategy": strategy, "condition": condition, "sigma": sigma, "two_sided": two}
    fit = kernel_psi(Y, [choices[pick] for pick in picks], size, precision=0.3, **options)
    for name, p in fit.p.items():
        assert (0 < p <= 1 and not fit.note[name]) or "selected kernels" in fit.note[name]


def test_units_offsets_and_sample_order_do_not_matter():
    fit, order = kernel_psi(Y, KERNELS, 2), np.random.default_rng(1).permutation(N)
    assert close(fit, kernel_psi(1e-9 * Y[order] + 1e-6, [k[np.ix_(order, order)] + 3 for k in KERNELS], 2))
    for scale in (1e-20, 1e25):
        assert close(fit, kernel_psi(Y, [k * scale for k in KERNELS], 2), ["hsic"])


def test_the_seed_fixes_the_result():
    assert kernel_psi(Y, KERNELS).p == kernel_psi(Y, KERNELS).p != kernel_psi(Y, KERNELS, seed=1).p


def test_a_given_number_of_components():
    fit = kernel_psi(Y, KERNELS[:1], 1, components=1, sigma=1, two_sided=True)
    centre = np.eye(N) - 1 / N
    squares = (np.linalg.eigh(centre @ KERNELS[0] @ centre)[1][:, -1] @ Y) ** 2
    assert fit.statistic["kpcr"] == pytest.approx(squares - 1 - np.log(squares))


def test_the_unbiased_score_is_a_u_statistic():
    """By brute force over all quadruples of distinct samples (Song et al. 2012)."""
    from itertools import permutations

    kernel, y = KERNELS[1][:7, :7], Y[:7]
    terms = [
        kernel[i, j] * (y[i] * y[j] + y[q] * y[r] - 2 * y[i] * y[q])
        for i, j, q, r in permutations(range(7), 4)
    ]
    assert y @ unbiased_matrix(kernel) @ y == pytest.approx(np.mean(terms))


def test_a_union_of_paths_has_no_list_of_constraints():
    with pytest.raises(InputError, match='condition="order"'):
        selection_event(Y, KERNELS, 2, score="krr", strategy="forward")
