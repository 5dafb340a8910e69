import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from sklearn.ensemble import RandomForestClassifier

from experiments.forests.cbmv import as_arrays
from jaxcorr import ops

IMAGE = gaussian_filter(np.random.default_rng(0).random((41, 41)), 1.0).astype("f4")


def test_the_signs_of_the_soft_census_are_the_bits_of_the_hard_one():
    bits = np.unpackbits(np.asarray(ops.census(IMAGE, 5)), axis=-1, bitorder="little")
    np.testing.assert_array_equal(ops.soft_census(IMAGE, 5) > 0, bits)


def test_sift_against_a_loop():
    (dy, dx), expected = np.gradient(IMAGE), np.zeros((4, 4, 8))
    for row, column, direction in np.ndindex(4, 4, 8):
        y, x = np.indices(IMAGE.shape) - np.array([20 + 4 * row - 6, 19 + 4 * column - 6])[:, None, None]
        votes = np.hypot(dx, dy) * np.cos(np.arctan2(dy, dx) - direction * np.pi / 4).clip(0) ** 9
        expected[row, column, direction] = (votes * (1 - abs(x) / 4).clip(0) * (1 - abs(y) / 4).clip(0)).sum()
    expected = np.minimum(expected.ravel() / np.linalg.norm(expected), 0.2)
    np.testing.assert_allclose(ops.dense_sift(IMAGE)[20, 19], expected / np.linalg.norm(expected), atol=1e-4)


def test_daisy_against_scipy():
    (dy, dx), angles = np.gradient(IMAGE), np.arange(4) * np.pi / 2
    slopes = (dx[..., None] * np.cos(angles) + dy[..., None] * np.sin(angles)).clip(0)
    inner, outer = (gaussian_filter(slopes, sigma, truncate=3, axes=(0, 1)) for sigma in (2, 4))
    places = [(inner, 0, 0), (inner, 4, 0), (inner, -4, 0), (outer, 8, 0), (outer, -8, 0)]
    expected = np.array([maps[20 + y, 20 + x] / np.linalg.norm(maps[20 + y, 20 + x]) for maps, x, y in places])
    np.testing.assert_allclose(ops.daisy(IMAGE, 8.0, rings=2, petals=2, bins=4)[20, 20], expected.ravel(), atol=1e-3)


@pytest.mark.parametrize("describe", [ops.soft_census, ops.dense_sift, lambda image: ops.daisy(image, 3.0, rings=1)])
def test_flat_images_give_zeros_and_finite_gradients(describe):
    value, gradient = jax.jit(jax.value_and_grad(lambda image: (describe(image) ** 2).sum()))(np.full((5, 6), 0.5))
    assert (value, bool(np.isfinite(gradient).all())) == (0, True)


def region(image, y, x):
    def arm(y, x, dy, dx):
        steps = [(y + n * dy, x + n * dx) for n in (1, 2)]
        like = [0 <= v < 6 and 0 <= u < 9 and abs(image[v, u] - image[y, x]) < 0.5 for v, u in steps]
        return steps[: [*like, False].index(False)]

    spine = [(y, x), *arm(y, x, -1, 0), *arm(y, x, 1, 0)]
    return {pixel for v, u in spine for pixel in [(v, u), *arm(v, u, 0, -1), *arm(v, u, 0, 1)]}


@given(st.integers(0, 99))
def test_cross_aggregation_against_sets_of_pixels(seed):
    rng = np.random.default_rng(seed)
    (left, right), cost = rng.random((2, 6, 9), "f4"), rng.random((6, 9, 3))
    found = ops.cross_aggregate(cost, left[..., None], right[..., None], min_disparity=-1, threshold=0.5, length=2)
    for y, x, label in np.ndindex(6, 9, 3):
        if 0 <= x - (d := label - 1) < 9:
            shared = region(left, y, x) & {(v, u + d) for v, u in region(right, y, x - d)}
            assert np.asarray(found)[y, x, label] == pytest.approx(
                np.mean([cost[v, u, label] for v, u in shared]), abs=1e-5
            )


def test_the_bilateral_filter_against_a_loop():
    values, guide = np.random.default_rng(1).random((2, 7, 8))
    y, x = np.indices((5, 5)) - 2
    weights = np.exp(-(x**2 + y**2) / 2) * (abs(guide[1:6, 2:7] - guide[3, 4]) < 0.4)
    found = ops.bilateral_filter(values, guide, sigma=1.0, threshold=0.4)[3, 4]
    assert found == pytest.approx(np.average(values[1:6, 2:7], weights=weights), abs=1e-5)


def test_the_zero_mean_difference_against_patches():
    left, right = IMAGE[:9, :12], IMAGE[20:29, :12]
    difference = left[2:7, 5:10] - right[2:7, 3:8]
    found = ops.zsad_volume(left, right, max_disparity=3)[4, 7, 2]
    assert found == pytest.approx(abs(difference - difference.mean()).mean(), abs=1e-6)


@pytest.mark.parametrize("span", [(0, 1), (-3, 40), (5, 38), (-70, -2)])
def test_tiles_of_the_feature_volume_join_up(span):
    left, right = np.random.default_rng(2).normal(size=(2, 2, 67, 3))
    expected = [-(left * right[:, (np.arange(67) - d).clip(0, 66)]).mean(axis=-1) for d in range(*span)]
    found = ops.feature_volume(left, right, min_disparity=span[0], max_disparity=span[1])
    np.testing.assert_allclose(found, np.stack(expected, axis=-1), atol=1e-5)


def test_a_mismatch_takes_the_majority_and_an_occlusion_the_background():
    disparity, valid, right = np.full((5, 9), 3.0), np.ones((5, 9), bool), np.full((5, 9), 3.0)
    disparity[2, 3], disparity[2, 4], valid[2, 4] = 1, 8, False
    assert ops.fill_mismatches(disparity, valid, right)[2, 4] == 3
    right[2, 1] = 0  # Now no right pixel leads there.
    assert ops.fill_mismatches(disparity, valid, right)[2, 4] == 1


def test_a_forest_equals_scikit_learn_even_on_its_thresholds():
    rng = np.random.default_rng(3)
    features = rng.normal(size=(400, 5)).astype("f4")
    forest = RandomForestClassifier(4, max_depth=5, min_samples_leaf=9, random_state=0)
    arrays = as_arrays(forest.fit(features, features[:, 0] * features[:, 1] + features[:, 2] > 0), 5)
    tree = forest.estimators_[0].tree_
    features[range(tree.node_count), tree.feature] = tree.threshold
    np.testing.assert_allclose(
        ops.forest_predict(features.T, **arrays), forest.predict_proba(features)[:, 1], atol=1e-6
    )
