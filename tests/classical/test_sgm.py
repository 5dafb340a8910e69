import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads

from jaxcorr.classical import edge_weights, semi_global_matching
from jaxcorr.classical.sgm import BYTE_LIMIT, DIRECTIONS, flow_sgm

seeds = st.integers(0, 2**31)


def by_the_book(cost, p1, p2, paths=8):
    """The labels may have several axes, and the distance between two is then counted along those."""
    shape, (height, width), places = cost.shape, cost.shape[:2], np.array(list(np.ndindex(cost.shape[2:])))
    cost = cost.reshape(height, width, -1)
    p1, p2 = (np.broadcast_to(np.asarray(p, float), (height, width, paths)) for p in (p1, p2))
    jump = np.abs(places - places[:, None]).sum(axis=-1)
    total = np.zeros(cost.shape)
    for i, (dx, dy) in enumerate(DIRECTIONS[:paths]):
        path = cost.astype(float)
        for y, x in itertools.product(range(height)[:: dy or 1], range(width)[:: dx or 1]):
            if 0 <= y - dy < height and 0 <= x - dx < width:
                last = path[y - dy, x - dx]
                penalty = np.select([jump == 0, jump == 1], [0, min(p1[y, x, i], p2[y, x, i])], p2[y, x, i])
                path[y, x] += (last + penalty).min(axis=1) - last.min()
        total += path
    return total.reshape(shape)


@pytest.mark.parametrize("paths", [4, 8])
@pytest.mark.parametrize(
    ("dtype", "top", "limit"),
    [(np.uint8, 85, 85), (np.uint8, 255, None), (np.int16, 2047, 2047), (np.int32, 10**6, None), (np.float32, 9, None)],
)
@given(seed=seeds)
def test_every_type_matches_the_recurrence_up_to_its_limit(dtype, top, limit, paths, seed):
    rng = np.random.default_rng(seed)
    cost, p1, p2 = (rng.choice([0, top // 3, top - 1, top], (4, 6, n)).astype(dtype) for n in (5, paths, paths))
    total = semi_global_matching(cost, p1, p2, paths=paths, limit=limit)
    np.testing.assert_array_equal(total, by_the_book(cost, p1, p2, paths))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 7, 2), (6, 1, 3)])
def test_thin_volumes(shape):
    cost = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    np.testing.assert_array_equal(semi_global_matching(cost, 10, 120), by_the_book(cost, 10, 120))


def test_large_or_traced_penalties_do_not_overflow_bytes():
    cost = np.random.default_rng(0).choice([0, 255], (3, 300, 2), p=[0.5, 0.5]).astype(np.uint8)
    cost[..., 1] = 255
    expected = by_the_book(cost, 30000, 60000)
    np.testing.assert_array_equal(semi_global_matching(cost, 30000, 60000), expected)
    np.testing.assert_array_equal(jax.jit(semi_global_matching)(cost, 30000, 60000), expected)


def test_on_a_chain_the_last_pixel_gets_the_exact_minima():
    cost = np.random.default_rng(1).uniform(-1, 1, (1, 5, 3)).astype(np.float32)
    best = np.full(3, np.inf)
    for labels in itertools.product(range(3), repeat=5):
        energy = cost[0, range(5), labels].sum() + np.array([0, 0.3, 0.7])[np.abs(np.diff(labels))].sum()
        best[labels[-1]] = min(best[labels[-1]], energy)
    path = semi_global_matching(cost, 0.3, 0.7, paths=4)[0, -1] - 3 * cost[0, -1]
    np.testing.assert_allclose(path - path.min(), best - best.min(), atol=1e-5)


def test_a_low_temperature_approaches_the_minimum():
    cost = np.random.default_rng(2).random((4, 5, 3), np.float32)
    np.testing.assert_allclose(semi_global_matching(cost, 0.2, 0.5, 1e-4), by_the_book(cost, 0.2, 0.5), atol=5e-3)


@pytest.mark.parametrize("temperature", [0.0, 0.5])
def test_gradients_match_finite_differences(temperature):
    with jax.enable_x64():
        inputs = jnp.asarray(np.random.default_rng(3).random((3, 4, 4))), jnp.array(0.137), jnp.array(0.419)
        aggregate = jax.jit(lambda *args: semi_global_matching(*args, temperature))
        check_grads(aggregate, inputs, order=1, modes=("rev",), eps=1e-6)


def test_batches_vmap_and_pmap():
    costs = np.random.default_rng(4).random((min(2, jax.local_device_count()), 3, 4, 5), np.float32)
    expected = [by_the_book(cost, 1, 4) for cost in costs]
    for mapped in (semi_global_matching, jax.vmap(semi_global_matching), jax.pmap(semi_global_matching)):
        np.testing.assert_allclose(mapped(costs), expected, rtol=1e-5)


def test_edge_weights_fall_where_a_path_enters_across_an_edge():
    weights = edge_weights(np.tile([0.0, 0, 3, 3], (3, 1))[..., None], 1.0, paths=4)
    assert weights[1].T.tolist() == [[1, 1, 0.25, 1], [1, 0.25, 1, 1], [1] * 4, [1] * 4]


@pytest.mark.parametrize("options", [{"paths": 5}, {"p1": -1.0}, {"temperature": np.nan}, {"p2": np.ones((2, 3, 4))}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=r"paths|negative"):
        semi_global_matching(np.ones((2, 3, 4)), **options)


@given(seed=seeds)
def test_labels_on_a_grid_match_the_recurrence_with_costs_clipped(seed):
    rng = np.random.default_rng(seed)
    cost = rng.choice([0, 20, 50, BYTE_LIMIT, 255], (4, 6, 3, 5)).astype(np.uint8)
    p1, p2 = rng.integers(0, 30, (4, 6, 4)), rng.choice([10, 40, BYTE_LIMIT], (4, 6, 4))
    np.testing.assert_array_equal(flow_sgm(cost, p1, p2), by_the_book(np.minimum(cost, BYTE_LIMIT), p1, p2, 4))


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (1, 5, 1, 4), (5, 1, 4, 1)])
def test_thin_volumes_of_flow(shape):
    cost = np.random.default_rng(0).integers(0, BYTE_LIMIT, shape, np.uint8)
    np.testing.assert_array_equal(flow_sgm(cost, 7, 30), by_the_book(cost, 7, 30, 4))


def test_flow_sgm_refuses_penalties_for_eight_paths():
    with pytest.raises(ValueError, match="4 paths"):
        flow_sgm(np.ones((2, 3, 4, 5), np.uint8), 1, np.ones((2, 3, 8)))
