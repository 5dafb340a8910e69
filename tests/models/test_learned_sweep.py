"""`learned-sweep` with the weights that come with it, and the scenes that they were trained on."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

import jaxcorr
from jaxcorr import geometry
from jaxcorr.data import open_dataset, synthetic
from jaxcorr.data.photos import photo_scene
from jaxcorr.evaluate import evaluate
from jaxcorr.models.mvs.learned_sweep import two_view_volume
from jaxcorr.registry.published_mvs import LEARNED_SWEEP_WEIGHTS


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@given(seed=st.integers(0, 2**16))
def test_the_volume_is_the_cosine_with_the_interpolated_source(seed):
    rng = np.random.default_rng(seed)
    own, other = unit(rng.standard_normal((2, 4, 5, 6), np.float32))
    homographies = np.float32(np.eye(3) + rng.uniform(-1, 1, (3, 3, 3)) * [[0.2, 0.2, 2], [0.2, 0.2, 2], [0.03] * 3])
    cosine, seen = map(np.asarray, two_view_volume(own, other, homographies))
    for plane, y, x in np.ndindex(3, 4, 5):
        *pixel, scale = homographies[plane] @ (x, y, 1)
        u, v = np.divide(pixel, scale)
        found = [map_coordinates(other[..., channel], [[v], [u]], order=1, mode="nearest")[0] for channel in range(6)]
        assert cosine[plane, y, x] == pytest.approx(own[y, x] @ unit(np.array(found)), abs=1e-4)
        assert seen[plane, y, x] == (abs(u - 2) <= 2.5 and abs(v - 1.5) <= 2)


@functools.cache
def shipped():
    """The estimator, a scene with three sources, and its depth."""
    views, (truth, _) = synthetic.calibrated_views(96, 128, sources=3)
    return jaxcorr.load("learned-sweep", planes=24), views._replace(images=views.images / np.float32(255)), truth


def share_right(result, truth):
    """Within a pixel in the sources, for a focal length of 128 and a baseline of 0.2."""
    return np.mean(128 * 0.2 * np.abs(1 / result.depth - 1 / truth) < 1)


def test_shipped_weights_are_small_and_find_the_depth():
    estimator, views, truth = shipped()
    assert LEARNED_SWEEP_WEIGHTS["generated"].stat().st_size < 2e6
    assert share_right(estimator(views), truth) > 0.9


def test_the_order_of_the_sources_does_not_matter():
    estimator, views, _ = shipped()
    order = np.array([0, 3, 1, 2])
    mixed = estimator(views._replace(images=views.images[order], cameras=views.cameras.select(order)))
    assert np.isclose(mixed.depth, estimator(views).depth, rtol=1e-3).mean() > 0.99


def test_a_source_that_looks_away_has_no_say():
    estimator, views, _ = shipped()
    away = views._replace(cameras=geometry.crop_camera(views.cameras, np.float32([[0, 0]] * 3 + [[1e4, 0]])))
    other = away._replace(images=views.images[[0, 1, 2, 0]])
    np.testing.assert_array_equal(estimator(away).depth, estimator(other).depth)


def test_one_good_source_outweighs_two_that_show_something_else():
    estimator, views, truth = shipped()
    images = np.concatenate([views.images[:2], views.images[2:, ::-1, ::-1]])
    assert share_right(estimator(views._replace(images=images)), truth) > 0.8


def test_flat_images_are_not_valid():
    estimator, views, _ = shipped()
    assert estimator(views).valid.mean() > 0.8
    assert estimator(views._replace(images=np.full_like(views.images, 0.5))).valid.mean() < 0.1


@pytest.mark.rare
@pytest.mark.full
def test_memory_grows_with_the_views_by_less_than_their_volumes():
    estimator = jaxcorr.load("learned-sweep", planes=256)
    scenes = (synthetic.calibrated_views(64, 96, sources=sources)[0] for sources in (2, 10))
    few, many = (jax.jit(estimator.__call__).lower(v).compile().memory_analysis().temp_size_in_bytes for v in scenes)
    assert many - few < 8 * (32 * 48 * 256)  # One byte for each cost.


@pytest.mark.rare
@pytest.mark.full
def test_the_views_of_a_photo_scene_agree_best_at_its_depth():
    def mismatch(scene, factor):
        (images, cameras, _), depth = scene.views, factor * scene.depths[0, ..., None]
        warped, seen = geometry.warp_by_depth(images[1], cameras.select(0), cameras.select(1), depth)
        return 1 - np.corrcoef(images[0][seen[..., 0]].ravel(), warped[seen].ravel())[0, 1]

    scenes = [photo_scene(jax.random.key(seed), (48, 64), sources=1, pose_error=0.0) for seed in range(8)]
    nearer, true, farther = (np.median([mismatch(scene, factor) for scene in scenes]) for factor in (0.9, 1.0, 1.1))
    assert true < 0.8 * min(nearer, farther)
    assert all(0 <= scene.views.images.min() < scene.views.images.max() <= 1 for scene in scenes)


@pytest.mark.rare
@pytest.mark.full
@pytest.mark.optimised
def test_its_score_on_the_sample_scenes(samples):
    estimator, names = jaxcorr.load("learned-sweep"), ("hololens_table", "hololens_sofa", "tartanair")
    reports = [evaluate(estimator, open_dataset("mvsnet", samples / "mvs" / name, views=[2])) for name in names]
    assert np.mean([report.scores["all"]["within_5"] for report in reports]) > 88.2  # plane-sweep has 88.1.
