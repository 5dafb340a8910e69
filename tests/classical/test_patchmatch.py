import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.spatial.transform import Rotation

import jaxcorr
from jaxcorr.classical.patchmatch import patchmatch
from jaxcorr.data import open_dataset, synthetic
from jaxcorr.evaluate import evaluate
from jaxcorr.geometry import Camera, Views
from jaxcorr.registry import traces
from jaxcorr.results import DepthResult, OrientedDepthResult

SIZE, LABELS = (37, 53), 40  # The size is that of tests/registry/test_every_method.py, whose programs it shares.


@jax.jit
def search_volume(volume, start, key):
    def cost(labels):
        return jnp.take_along_axis(volume, labels, axis=0)[0]

    def perturb(key, labels, scale):
        return (labels + jnp.round(scale * LABELS * jax.random.uniform(key, labels.shape, minval=-1))).astype(
            int
        ) % LABELS

    return patchmatch(cost, perturb, start, key)


@given(st.integers(0, 2**16))
def test_the_search_finds_what_brute_force_does_where_the_answer_is_coherent(seed):
    rng = np.random.default_rng(seed)
    volume, truth = (
        rng.uniform(1, 2, (LABELS, 24, 36)),
        np.kron(rng.integers(LABELS, size=(2, 3)), np.ones((12, 12), int)),
    )
    np.put_along_axis(volume, truth[None], 0, axis=0)  # No slope leads there: 17 guesses alone find a third.
    labels, _ = search_volume(volume, rng.integers(LABELS, size=(1, 24, 36)), jax.random.key(seed))
    assert np.mean(labels[0] == volume.argmin(axis=0)) > 0.99


@given(st.integers(0, 2**16))
def test_costs_are_those_of_the_results_never_rise_and_are_never_nan(seed):
    rng = np.random.default_rng(seed)
    volume, start = rng.random((LABELS, 24, 36), np.float32), 2 * rng.integers(LABELS // 2, size=(1, 24, 36))
    volume[1::2] = np.nan
    labels, costs = search_volume(volume, start, jax.random.key(seed))
    np.testing.assert_array_equal(costs, np.take_along_axis(volume, np.asarray(labels), axis=0)[0])
    assert (costs <= np.take_along_axis(volume, start, axis=0)[0]).all()


def test_one_good_pixel_spreads_and_is_restated_on_the_way():
    y, x = np.indices((7, 9))
    ramp = jnp.asarray(3.0 * x - 5 * y)
    best, costs = patchmatch(
        lambda guess: jnp.abs(guess[0] - ramp),
        lambda key, best, scale: best,
        jnp.full((1, 7, 9), 1000.0).at[0, 2, 3].set(ramp[2, 3]),
        jax.random.key(0),
        jumps=[(4, 2, 1)],
        scales=[()],
        adopt=lambda theirs, dx, dy: theirs - 3 * dx + 5 * dy,
    )
    np.testing.assert_array_equal(best[0], ramp)
    assert not costs.any()


def texture(rng):
    noise = sum(gaussian_filter(rng.normal(size=(256, 256)), sigma, mode="wrap") * sigma for sigma in (1, 2, 4))
    return lambda x, y: np.float32(0.5 + 0.2 * map_coordinates(noise, [y, x], mode="grid-wrap")).clip(0, 1)


def colour(grey):
    return np.stack([grey] * 3, axis=-1)


def slanted_views(size, degrees, seed):
    """Five turned cameras before a plane that is tilted against the first; its depth there, and its normal."""
    rng, focal = np.random.default_rng(seed), max(size)
    paint, world = texture(rng), Rotation.random(random_state=seed).as_matrix()
    axes = Rotation.from_euler("xz", [degrees, rng.uniform(0, 360)], degrees=True).as_matrix().T @ world
    intrinsics = np.array([[focal, 0, size[1] / 2], [0, 1.1 * focal, size[0] / 2 - 3], [0, 0, 1]])
    y, x = np.indices(size)
    rays, anchor = np.stack([x, y, np.ones(size)], axis=-1) @ np.linalg.inv(intrinsics).T, 3 * world[2]
    images, depths, poses = [], [], []
    for dx, dy in 0.5 * np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)]):
        rotation = Rotation.from_rotvec([-dy / 3, dx / 3, dx / 5]).as_matrix() @ world
        centre = np.array([dx, dy, dx / 4]) @ world
        depths.append((anchor - centre) @ axes[2] / (rays @ rotation @ axes[2]))
        on_plane = (centre + depths[-1][..., None] * rays @ rotation) @ axes.T * focal / 3
        images.append(colour(paint(on_plane[..., 0], on_plane[..., 1])))
        poses.append((intrinsics, rotation, -rotation @ centre))
    cameras = Camera(*map(np.stack, zip(*poses, strict=True)))
    return Views(np.stack(images), cameras, np.array([1.0, 20.0])), depths[0], -axes[2]


def degrees_between(first, second):
    return np.degrees(np.arccos(np.clip((first * second).sum(axis=-1), -1, 1)))


@pytest.mark.parametrize("slopes", [(0.15, 0.0), (-0.1, 0.1), (0.0, -0.25)])
def test_stereo_follows_a_slanted_plane_to_a_tenth_of_a_pixel(slopes):
    (y, x), paint, (along, down) = np.indices(SIZE), texture(np.random.default_rng(0)), slopes
    at_left_edge = 5 - along * 26 + down * (y - 18)
    left, right = colour(paint(x, y)), colour(0.6 * paint((x + at_left_edge) / (1 - along), y))
    result = jaxcorr.load("patchmatch-stereo", max_disparity=11)(left, right)
    error = np.abs(result.disparity - (at_left_edge + along * x))[:, 11:]
    assert np.median(error) < 0.1
    assert np.mean(error < 0.5) > 0.97


@pytest.mark.parametrize("degrees", [0, 30, 50])
def test_depth_and_normals_of_a_slanted_plane(degrees):
    views, depth, normal = slanted_views(SIZE, degrees, seed=degrees)
    result = jaxcorr.load("patchmatch-mvs")(views)
    assert np.median(np.abs(result.depth / depth - 1)) < 0.005
    assert np.median(degrees_between(result.normals, normal)) < 5
    np.testing.assert_allclose(np.linalg.norm(result.normals, axis=-1), 1, atol=1e-5)


def test_each_pixel_uses_the_sources_that_see_it():
    views, depth, _ = slanted_views(SIZE, 30, seed=1)
    hidden = texture(np.random.default_rng(2))(*np.indices(SIZE))[..., None]
    views.images[1:4, :, :26], views.images[2:, :, 26:] = hidden[:, :26], hidden[:, 26:]  # Each half keeps one source.
    assert np.mean(np.abs(jaxcorr.load("patchmatch-mvs")(views).depth / depth - 1) < 0.02) > 0.75


def test_sources_without_a_baseline_neither_decide_nor_give_confidence():
    views, depth, _ = slanted_views(SIZE, 30, seed=1)

    def run(*chosen):
        images, cameras = views.images[list(chosen)], views.cameras.select(np.array(chosen))
        return jaxcorr.load("patchmatch-mvs")(Views(images, cameras, views.depth_range))

    assert np.median(np.abs(run(0, 0, 0, 0, 1).depth / depth - 1)) < 0.01
    views.cameras.translation[1] = 1e-5  # The estimator refuses cameras that are all at exactly one place.
    views.cameras.rotation[1], views.images[1] = views.cameras.rotation[0], views.images[0]
    still = run(0, 1, 1, 1, 1)
    assert not still.valid.any()
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(still))


@pytest.mark.full
def test_the_key_changes_the_search_but_not_its_answer():
    views, estimator = synthetic.calibrated_views(*SIZE)[0], jaxcorr.load("patchmatch-mvs")
    first, second = (estimator(views, key=jax.random.key(seed)).depth for seed in (1, 2))
    assert 0 < np.median(np.abs(1 / first - 1 / second)) * 0.2 * max(SIZE) < 0.1  # In pixels.


def test_a_result_with_normals_unpacks_into_three_and_keeps_them(tmp_path, monkeypatch):
    def oriented(views):
        depth = views.images[0, ..., 0]
        return OrientedDepthResult(depth, depth, depth > 0, jnp.full((*depth.shape, 3), 0.5))

    jaxcorr.register("oriented", "mvs", oriented)
    views, estimator = synthetic.calibrated_views(4, 5)[0], jaxcorr.load("oriented")
    depth, confidence, valid = result = estimator(views)
    assert DepthResult(depth, confidence, valid).normals is None
    estimator.export(tmp_path / "program", views)
    exported = jax.export.deserialize(bytearray((tmp_path / "program").read_bytes())).call(*jax.tree.leaves(views))
    monkeypatch.setattr(traces, "folder", tmp_path)
    monkeypatch.setattr(traces, "_origin", lambda: "unchanged")
    monkeypatch.setattr(type(estimator.method), "is_builtin", True)
    stored = estimator(views)
    assert list(tmp_path.glob("*.trace"))
    copies = copy.copy(result), pickle.loads(pickle.dumps(result)), result._replace(depth=2 * depth)
    for each in (*copies, stored, jax.jit(estimator)(views), jax.device_get(result), OrientedDepthResult(**exported)):
        assert len(each) == 3
        np.testing.assert_array_equal(each.normals, np.full((4, 5, 3), 0.5))


@pytest.mark.full
@pytest.mark.optimised
def test_normals_of_larger_noisy_planes():
    for seed, degrees in enumerate((0, 15, 30, 45, 55), 100):
        views, _, normal = slanted_views((120, 160), degrees, seed)
        noisy = views.images + np.random.default_rng(seed).normal(0, 0.01, views.images.shape)
        result = jaxcorr.load("patchmatch-mvs")(views._replace(images=np.uint8(255 * noisy.clip(0, 1))))
        median = np.median(degrees_between(result.normals, normal))
        print(f"Tilted by {degrees}: normals within {median:.2f} degrees")
        assert median < 5


@pytest.mark.full
@pytest.mark.rare
@pytest.mark.optimised
def test_stereo_has_fewer_errors_over_half_a_pixel_than_sgm(samples):
    dataset = open_dataset("middlebury-stereo", samples / "stereo/MiddEval3")
    ours, sgm = (evaluate(jaxcorr.load(name), dataset).scores["all"] for name in ("patchmatch-stereo", "sgm"))
    print(ours, sgm)
    assert ours["bad_0.5"] < sgm["bad_0.5"]


@pytest.mark.full
@pytest.mark.optimised
def test_more_depths_are_within_one_percent_than_by_a_plane_sweep(samples):
    dataset = open_dataset("mvsnet", samples / "mvs/tartanair", views=[2])
    ours, sweep = (evaluate(jaxcorr.load(name), dataset).scores["all"] for name in ("patchmatch-mvs", "plane-sweep"))
    print(ours, sweep)
    assert ours["within_1"] > sweep["within_1"]
