import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads

from jaxcorr import ops


def offsets(radius):
    return [(dx, dy) for dy, dx in itertools.product(range(-radius, radius + 1), repeat=2)]


@pytest.mark.parametrize(("stride", "dilation"), [(1, 2), (2, 2), (2, 1), (2, 3)])
def test_strided_correlation_matches_a_loop(stride, dilation):
    first, second = np.random.default_rng(0).normal(size=(2, 5, 8, 3)).astype(np.float32)
    expected = np.zeros((5, 8, 25))
    for (y, x), (place, (dx, dy)) in itertools.product(np.ndindex(5, 8), enumerate(offsets(2))):
        if 0 <= y + dilation * dy < 5 and 0 <= x + dilation * dx < 8:
            expected[y, x, place] = first[y, x] @ second[y + dilation * dy, x + dilation * dx] / 3
    found = ops.local_correlation(first, second, radius=2, stride=stride, dilation=dilation)
    np.testing.assert_allclose(found, expected[::stride, ::stride], atol=1e-6)


@pytest.mark.parametrize("repeat_edge", [False, True])
def test_local_convolution_matches_a_loop(repeat_edge):
    rng = np.random.default_rng(1)
    field, weights, expected = rng.normal(size=(3, 6, 2)), rng.normal(size=(3, 6, 25)), np.zeros((3, 6, 2))
    for (y, x), (place, (dx, dy)) in itertools.product(np.ndindex(3, 6), enumerate(offsets(2))):
        if repeat_edge or (0 <= y + dy < 3 and 0 <= x + dx < 6):
            expected[y, x] += weights[y, x, place] * field[np.clip(y + dy, 0, 2), np.clip(x + dx, 0, 5)]
    np.testing.assert_allclose(ops.local_convolution(field, weights, repeat_edge=repeat_edge), expected, atol=1e-5)


def test_gradients_match_finite_differences():
    def chain(first, second):
        cost = ops.local_correlation(first, second, radius=1, dilation=2)
        return ops.local_convolution(ops.soft_argmin_2d(cost), cost)

    with jax.enable_x64():
        check_grads(chain, tuple(jnp.asarray(np.random.default_rng(2).normal(size=(2, 3, 4, 2)))), 1, ["rev"])


@given(st.integers(0, 2**31))
def test_a_truncated_soft_argmin_is_the_mean_of_the_best_mode(seed):
    cost, places = np.random.default_rng(seed).normal(size=81).astype(np.float32), np.array(offsets(4))
    weights = np.exp(-cost) * (np.abs(places - places[cost.argmin()]).max(axis=1) <= 2)
    found = ops.soft_argmin_2d(ops.truncate_window(cost, 2))
    np.testing.assert_allclose(found, weights @ places / weights.sum(), atol=1e-5)


@given(st.integers(0, 2**31))
def test_warp_within_keeps_the_pixels_that_a_warp_of_ones_keeps(seed):
    rng = np.random.default_rng(seed)
    image, flow = 1 + rng.random((4, 6, 2), np.float32), rng.integers(-8, 9, (4, 6, 2)).astype(np.float32) / 4
    whole = ops.warp(np.ones_like(image), flow) == 1
    np.testing.assert_allclose(ops.warp_within(image, flow), whole * ops.warp(image, flow), atol=1e-6)


def test_vectors_of_zeros_have_finite_gradients():
    assert np.isfinite(jax.grad(lambda v: ops.length(v) + ops.unit_vectors(v).sum())(jnp.zeros(3))).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: ops.soft_argmin_2d(x),
        lambda x: ops.local_convolution(x, x),
        lambda x: ops.local_correlation(x, x, stride=0),
        lambda x: ops.local_correlation(x, x, dilation=0),
    ],
)
def test_windows_that_cannot_be_are_refused(call):
    with pytest.raises(ValueError, match=r"window|stride"):
        call(jnp.zeros((3, 4, 16)))
