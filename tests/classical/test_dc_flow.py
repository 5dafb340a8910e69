import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxcorr.classical.dc_flow import best_displacement, dc_flow_matches, displacement_volume

seeds = st.integers(0, 2**31)


def unit(rng, *shape):
    features = rng.standard_normal(shape, np.float32)
    return features / np.linalg.norm(features, axis=-1, keepdims=True)


@pytest.mark.parametrize(("size", "radius"), [((3, 35), (1, 2)), ((2, 1), (3, 0))], ids=["two tiles", "one column"])
@given(seed=seeds)
def test_the_volume_matches_a_loop(size, radius, seed):
    first, second = unit(np.random.default_rng(seed), 2, *size, 4)
    expected = np.full((*size, 2 * radius[0] + 1, 2 * radius[1] + 1), 0.3)
    for y, x, v, u in np.ndindex(expected.shape):
        if 0 <= (row := y + v - radius[0]) < size[0] and 0 <= (column := x + u - radius[1]) < size[1]:
            expected[y, x, v, u] = 1 - first[y, x] @ second[row, column]
    volume = displacement_volume(first, second, radius, scale=200.0, outside=0.3)
    assert volume.dtype == np.uint8
    np.testing.assert_allclose(volume, np.minimum(200 * expected, 255), atol=0.501)


@given(seed=seeds)
def test_the_tip_of_a_pyramid_is_found_between_labels(seed):
    tips = np.random.default_rng(seed).uniform([-3, -2], [3, 2], (2, 3, 2))
    dy, dx = np.mgrid[-3:4, -4:5]
    cost = 200 * (np.abs(dx - tips[..., 0, None, None]) + np.abs(dy - tips[..., 1, None, None]))
    np.testing.assert_allclose(best_displacement(cost.round().astype(np.int16)), tips, atol=0.01)


def test_equal_costs_give_no_motion():
    assert not best_displacement(np.full((2, 3, 7, 9), 600, np.int16)).any()


def test_a_small_fast_object_is_matched_and_what_it_hides_is_not():
    rng = np.random.default_rng(0)
    features = np.stack([unit(rng, 20, 30, 16)] * 2)
    features[0, 2:8, 3:9] = features[1, 12:18, 18:24] = unit(rng, 6, 6, 16)
    flow, valid = map(np.asarray, dc_flow_matches(features, np.zeros((2, 20, 30, 1)), 16, p2=30.0, speckle_size=10))
    truth, hidden = np.zeros((20, 30, 2)), np.zeros((20, 30), bool)
    truth[2:8, 3:9], hidden[12:18, 18:24] = (15, 10), True
    assert valid[3:7, 4:8].all()
    assert valid[~hidden].mean() > 0.95
    assert valid[hidden].mean() < 0.2
    assert (np.abs(flow - truth)[valid].max(axis=-1) < 0.5).mean() > 0.98


def test_a_negative_radius_is_refused():
    with pytest.raises(ValueError, match="negative"):
        dc_flow_matches(np.ones((2, 3, 4, 1)), np.ones((2, 3, 4, 1)), -1)
