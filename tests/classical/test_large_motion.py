import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import dijkstra

import jaxcorr
from jaxcorr import classical
from jaxcorr.classical.geodesic import UNREACHED, nearest_seeds, nearest_several
from jaxcorr.data import synthetic

SIZE = (24, 36)
POINTS = np.indices(SIZE, np.float32)[::-1].transpose(1, 2, 0)
HALVES = (POINTS[..., 0] >= 12).astype(np.float32)
seeds_of = jax.jit(nearest_seeds, static_argnames="rounds")


@given(st.integers(0, 2**16))
def test_geodesic_distances_equal_dijkstras(seed):
    rng = np.random.default_rng(seed)
    seeds, (across, down) = rng.random((3, 5, 7)) < 0.1, 0.1 + rng.random((2, 5, 7), np.float32) ** 3
    graph = np.zeros((35, 35))
    for y, x in itertools.product(range(5), range(7)):
        graph[7 * y + x, 7 * y + x - 1] += across[y, x] * (x > 0)
        graph[7 * y + x, 7 * y + x - 7] += down[y, x] * (y > 0)
    between = dijkstra(graph, directed=False)
    for own, distance, index in zip(seeds, *jax.device_get(seeds_of(seeds, across, down, rounds=12)), strict=True):
        np.testing.assert_allclose(distance.ravel(), between[own.ravel()].min(axis=0, initial=UNREACHED), rtol=1e-5)
        if own.any():
            assert own.ravel()[index].all()
            np.testing.assert_allclose(between[index.ravel(), np.arange(35)], distance.ravel(), rtol=1e-5)


def test_few_seeds_are_all_among_the_nearest():
    seeds, steps = np.isin(np.arange(35), [0, 8, 16, 33]).reshape(5, 7), np.ones((5, 7), np.float32)
    _, index = nearest_several(*map(jax.numpy.asarray, (seeds, steps, steps)), 4)
    assert (np.sort(index, axis=0).T == [0, 8, 16, 33]).all()


@pytest.mark.parametrize("fit", ["affine", "robust"])
class TestInterpolation:
    @given(st.integers(0, 2**16))
    def test_an_affine_motion_is_recovered_from_points(self, fit, seed):
        rng = np.random.default_rng(seed)
        matrix, shift = rng.uniform(-0.05, 0.05, (2, 2)), rng.uniform(-50, 50, 2)
        points = rng.uniform(0, (35, 23), (60, 2))
        flow = classical.interpolate_points(0 * HALVES, points, points + points @ matrix + shift, fit=fit)
        assert np.abs(flow - (POINTS @ matrix + shift)).max() < 0.35

    def test_motion_breaks_at_an_edge_and_not_between_the_matches(self, fit):
        points = np.resize([[1.0, 12.0], [34.0, 12.0]], (60, 2))
        targets = points + np.resize([[9, 0], [0, -4]], (60, 2))
        flow = classical.interpolate_points(HALVES, points, targets, fit=fit, reach=40.0)
        np.testing.assert_allclose(flow[:, :10], np.broadcast_to([9, 0], (24, 10, 2)), atol=0.7)
        np.testing.assert_allclose(flow[:, 14:], np.broadcast_to([0, -4], (24, 22, 2)), atol=0.7)

    def test_unusable_matches_are_left_out(self, fit):
        points = np.resize([[np.nan, 3], [-9, 3], [5, 5], [1e20, 0]], (60, 2))
        targets = np.where(points == 5, np.inf, points + 7)
        assert not classical.interpolate_points(HALVES, points, targets, fit=fit).any()
        points[0], targets[0] = (20, 20), (23, 19)
        np.testing.assert_allclose(
            classical.interpolate_points(HALVES, points, targets, fit=fit) - np.array([3, -1]), 0, atol=1e-4
        )


def test_the_robust_fit_bears_false_matches():
    rng = np.random.default_rng(0)
    flow = np.where(rng.random((12, 18, 1)) < 0.25, rng.uniform(-60, 60, (12, 18, 2)), [5, 2])
    plain, robust = (
        np.abs(classical.interpolate_matches(0 * HALVES, flow, np.ones((12, 18), bool), fit=fit) - np.array([5, 2]))
        for fit in ("affine", "robust")
    )
    assert robust.mean() < 0.05
    assert plain.mean() > 1


def small_and_fast():
    """A patch of 32 px that moves by 70, before a still backdrop."""
    first, patch = synthetic.flow_pair(120, 200)[0], synthetic.flow_pair(200, 200)[0][:-33:-1, :32].swapaxes(0, 1)
    first, second = np.array(first), np.array(first)
    first[40:72, 40:72], second[60:92, 110:142] = patch, patch
    return first, second


def test_matches_follow_a_small_fast_object_and_are_invalid_where_it_lands():
    flow, valid = jax.device_get(classical.cpm_matches(*small_and_fast()))
    assert valid[12:16, 12:16].all()
    assert (flow[12:16, 12:16] == [70, 20]).all()
    assert valid[:8].all()
    assert not flow[:8].any()
    assert valid[17:21, 30:34].mean() < 0.2


@pytest.mark.full
@pytest.mark.parametrize(("method", "follows"), [("variational", False), ("epicflow", True), ("deepflow", True)])
def test_the_methods_keep_the_object_that_the_pyramid_loses(method, follows):
    flow = jaxcorr.load(method)(*small_and_fast()).flow
    assert (np.median(np.linalg.norm(flow[44:68, 44:68] - np.array([70, 20]), axis=-1)) < 0.5) == follows
    assert np.median(np.abs(flow[:30])) < 0.05


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="1 to 256 neighbours"):
        classical.interpolate_matches(HALVES, POINTS, HALVES > 0, neighbours=0)
    with pytest.raises(ValueError, match="step from 1"):
        classical.cpm_matches(HALVES, HALVES, step=0)
