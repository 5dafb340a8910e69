import cv2
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from jaxcorr import geometry
from jaxcorr.geometry.epipolar import plane_and_parallax

K = np.array([[500.0, 0, 320], [0, 500, 200], [0, 0, 1]])
ALL = np.ones(200, bool)


def two_views(seed, turn=0.1, travel=0.5):
    rng = np.random.default_rng(seed)
    points = rng.uniform([-3, -2, 4], [3, 2, 12], (200, 3))
    rotation, translation = Rotation.from_rotvec(turn * rng.normal(size=3)).as_matrix(), travel * rng.normal(size=3)
    return points, points @ rotation.T + translation, rotation, translation


def pixels(points):
    return (points / points[:, 2:] @ K.T)[:, :2]


def test_the_epipolar_distance_is_opencvs():
    rng = np.random.default_rng(0)
    matrix, (first, second) = rng.normal(size=(3, 3)), rng.normal(size=(2, 5, 2))
    expected = [cv2.sampsonDistance(np.r_[a, 1], np.r_[b, 1], matrix) for a, b in zip(first, second, strict=True)]
    np.testing.assert_allclose(geometry.epipolar_distance(matrix, first, second) ** 2, expected, rtol=1e-4)


@given(st.integers(0, 1000))
def test_the_fundamental_matrix_ignores_wrong_masked_and_missing_matches(seed):
    first, second = map(pixels, two_views(seed)[:2])
    rng = np.random.default_rng(seed)
    noisy = second + rng.normal(0, 0.2, second.shape)
    noisy[:50], noisy[50:55] = rng.uniform(0, 400, (50, 2)), np.nan
    matrix, inliers = geometry.fundamental_matrix(first, noisy, np.arange(200) < 190)
    assert geometry.epipolar_distance(matrix, first, second).mean() < 0.2
    assert inliers[:50].sum() < 8 and inliers[55:190].mean() > 0.95
    assert not inliers[50:55].any() and not inliers[190:].any()
    assert np.linalg.svd(matrix)[1][2] < 1e-7


@pytest.mark.parametrize("turn", [0, 0.1])
def test_without_travel_the_plane_holds_all_of_the_motion(turn):
    first, second = (pixels(points).astype("f4") for points in two_views(0, turn, travel=0)[:2])
    matrix, inliers = geometry.fundamental_matrix(first, second, ALL)
    plane, _ = plane_and_parallax(matrix, *map(jnp.asarray, (first, second)), inliers)
    assert inliers.mean() > 0.98
    np.testing.assert_allclose(cv2.perspectiveTransform(first[None], np.array(plane))[0], second, atol=0.05)


@given(st.integers(0, 1000))
def test_the_rigid_motion_is_that_of_most_points(seed):
    first, second, rotation, translation = two_views(seed)
    second[:70] += [0.3, 0.2, 0]
    second *= 1 + np.random.default_rng(seed).normal(0, 0.005, (200, 1))  # Along the rays, as a sensor errs.
    found = geometry.rigid_motion(first, second, ALL, focal=500.0, baseline=0.3)
    np.testing.assert_allclose(found[0], rotation, atol=1e-3)
    np.testing.assert_allclose(found[1], translation, atol=5e-3)
    np.testing.assert_array_equal(found[2], np.arange(200) >= 70)


@pytest.mark.parametrize("count", [0, 2])
def test_too_few_points_give_no_inliers_and_no_motion(count):
    first, second, *_ = two_views(0)
    matrix, inliers = geometry.fundamental_matrix(pixels(first), pixels(second), np.arange(200) < count)
    assert np.isfinite(matrix).all() and not inliers.any()
    rotation, translation, inliers = geometry.rigid_motion(
        first, second, np.arange(200) < count, focal=500.0, baseline=0.3
    )
    assert (rotation == np.eye(3)).all() and not translation.any() and not inliers.any()
