import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from scipy.ndimage import map_coordinates

from jaxcorr import classical, geometry
from jaxcorr.data import cards, synthetic


def scene(seed, size=(6, 9)):
    rng, cameras = np.random.default_rng(seed), cards.depth_scene(jax.random.key(seed), size).views.cameras
    return rng.normal(size=(3, *size, 4)).astype("f4"), jax.device_get(cameras), rng.uniform(1, 3, (*size, 5))


def by_hand(features, cameras, depths):
    """Every view's features at every point, (V, H, W, D, C). The reference is at the origin."""
    y, x, _ = np.indices(depths.shape)
    points = depths[..., None] * (np.stack([x, y, 0 * x + 1], axis=-1) @ np.linalg.inv(cameras.intrinsics[0]).T)
    seen = []
    for image, intrinsics, rotation, translation in zip(features, *cameras, strict=True):
        u, v, w = np.moveaxis((points @ rotation.T + translation) @ intrinsics.T, -1, 0)
        seen.append(
            [map_coordinates(c, [v / w, u / w], order=1, mode="grid-constant") for c in image.transpose(2, 0, 1)]
        )
    return np.moveaxis(seen, 1, -1)


@given(st.integers(0, 99))
def test_the_metrics_against_projecting_every_point(seed):
    seen = by_hand(*(inputs := scene(seed)))
    products = (seen[:1] * seen[1:]).reshape(2, 6, 9, 5, 2, 2).mean(axis=-1)
    for metric, expected in {"variance": seen.var(0), "mean": seen.mean(0), "correlation": products.mean(0)}.items():
        np.testing.assert_allclose(geometry.compare_views(*inputs, metric=metric, groups=2), expected, atol=1e-4)
    np.testing.assert_allclose(geometry.correlate_views(*inputs, groups=2), products, atol=1e-4)


def test_gradients_of_the_variance():
    features, cameras, depths = scene(0)
    check_grads(lambda f: geometry.compare_views(f, cameras, depths), (features,), 1, ["rev"], 1e-2, 1e-2, 1e-2)


def test_cameras_of_crops_and_of_every_other_pixel():
    camera, points = scene(1)[1].select(1), np.array([[0.1, -0.2, 2.0], [0.3, 0.1, 1.5]])
    pixels = geometry.project(camera, points)[0]
    np.testing.assert_allclose(geometry.project(geometry.subsample_camera(camera, 4), points)[0], pixels / 4, atol=1e-5)
    cropped = geometry.crop_camera(camera, np.array([2.0, 1.0]))
    np.testing.assert_allclose(geometry.project(cropped, points)[0], pixels - np.array([2, 1]), atol=1e-5)


@given(st.integers(0, 99))
def test_generated_views_agree_on_their_depth_and_colours(seed):
    (images, cameras, (near, far)), depths = cards.depth_scene(jax.random.key(seed), (48, 64), shapes=3)
    assert near <= depths[0].min() <= depths[0].max() <= far
    known, pair = np.ones((48, 64), bool), (cameras.select(0), cameras.select(2))
    agrees = geometry.compare_depths(depths[0], known, pair[0], depths[2], known, pair[1]).agrees
    assert agrees.mean() > 0.5
    warped = geometry.warp_by_depth(images[2], *pair, depths[0, ..., None] * np.array([1, 1.2]), fill=None)[0]
    right, wrong = np.median(np.abs(warped - images[0, :, :, None])[agrees].mean(axis=-1), axis=0)
    assert right < 0.6 * wrong + 1e-4


@pytest.mark.parametrize("inverse", [True, False])
def test_refinement_takes_out_the_stairs_at_any_scale(inverse):
    views, (truth, _) = synthetic.calibrated_views(60, 90)
    planes = np.asarray(geometry.depth_planes(*views.depth_range, 12, inverse=inverse))
    stairs = planes[np.abs(truth[..., None] - planes).argmin(axis=-1)]
    refined = classical.refine_depth(views, stairs, planes=12, inverse=inverse)
    assert np.median(np.abs(refined - truth)) < 0.4 * np.median(np.abs(stairs - truth))
    cameras = views.cameras._replace(translation=1024 * views.cameras.translation)
    large = geometry.Views(views.images, cameras, 1024 * views.depth_range)
    np.testing.assert_allclose(classical.refine_depth(large, 1024 * stairs, planes=12, inverse=inverse), 1024 * refined)
