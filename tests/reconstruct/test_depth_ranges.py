"""Ranges that hold the scene, and what becomes of a surface that lies outside one."""

import dataclasses
import pickle
import re

import cv2
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorr
from experiments.benchmarks.confidence import confident_half
from jaxcorr import geometry, io, models
from jaxcorr.cli import main
from jaxcorr.reconstruct import DepthMaps
from jaxcorr.results import DepthResult, OrientedDepthResult, Prediction

PLACES = (0, -0.2, 0.2, -0.4, 0.4)
NEAR, MIDDLE, FAR = np.s_[3:15, 20:-20], np.s_[24:36, 20:-20], np.s_[45:57, 20:-20]


def write_scene(folder, depths=(2.0, 4.0, 12.0), *, size=(60, 90), grain=0.8, noise=0.01, seed=0, points=()):
    """Three bands of texture, and a COLMAP model with points on the middle one.

    More `points` are matched only by the last two views.
    """
    rng, (height, width) = np.random.default_rng(seed), size
    textures = [cv2.GaussianBlur(rng.standard_normal((height, 3 * width), np.float32), (0, 0), grain) for _ in depths]
    x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    for view, place in enumerate(PLACES):
        bands = [
            cv2.remap(texture / texture.std(), x + width * (1 + place / depth), y, cv2.INTER_CUBIC)
            for texture, depth in zip(textures, depths, strict=True)
        ]
        image = 0.5 + 0.15 * np.choose(3 * y.astype(int) // height, bands) + rng.normal(0, noise, size)
        io.write_image(folder / f"images/{view}.png", np.clip(image * (1 - 0.05 * view), 0, 1))
    shared = depths[1] * rng.uniform((-0.3, -0.1, 0.99), (0.3, 0.1, 1.01), (200, 3))
    every = np.concatenate([shared, np.reshape(points, (-1, 3))])
    seen = [" ".join(f"0 0 {n}" for n in range(len(every if view > 2 else shared))) for view in range(5)]
    poses = (f"{view} 1 0 0 0 {-place} 0 0 1 {view}.png\n{seen[view]}\n" for view, place in enumerate(PLACES))
    (folder / "cameras.txt").write_text(f"1 SIMPLE_PINHOLE {width} {height} {width} {width / 2} {height / 2}")
    (folder / "images.txt").write_text("".join(poses))
    (folder / "points3D.txt").write_text("".join(f"{n} {x} {y} {z} 0 0 0 0\n" for n, (x, y, z) in enumerate(every)))
    return folder


def run(*arguments, status="0"):
    with pytest.raises(SystemExit, match=status):
        main(["mvs", *map(str, arguments), "--view=0", "--view=1"])


def test_a_range_holds_the_surfaces_in_view_that_other_photos_matched(tmp_path):
    spread = np.random.default_rng(0).uniform(-0.02, 0.02, (6, 3))
    subject, backdrop, aside, behind = (spread + at for at in ((0.2, -0.4, 2), (1, 3, 12), (3, 0, 1), (0, 0, -1)))
    strays = [(0, 0, 0.3), (0.1, 0.1, 0.7), (5, 5, 900)]
    folder = write_scene(tmp_path, points=[*subject, *backdrop, *aside, *behind, *strays])
    near, far = io.read_scene(folder).photo(0).depth_range
    assert 1.7 < near < 1.95
    assert 12.5 < far < 25


@pytest.mark.parametrize(("near", "far"), [(2, 12), (3.6, 4.5)])
def test_surfaces_without_points_are_found_from_the_images(tmp_path, near, far):
    scene, estimator = io.read_scene(write_scene(tmp_path / "scene", (near, 4, far))), jaxcorr.load("plane-sweep")
    maps = DepthMaps(pickle.loads(pickle.dumps(scene)), tmp_path / "out")
    assert near < min(scene.photo(0).depth_range) < max(scene.photo(0).depth_range) < far
    assert [maps.compute(estimator, 0) for _ in range(2)] == [True, False]
    depth, valid = maps.read(0)
    for band, truth in ((NEAR, near), (MIDDLE, 4), (FAR, far)):
        assert np.mean(valid[band] & (np.abs(depth[band] / truth - 1) < 0.03)) > 0.95


def test_the_far_points_of_a_very_deep_scene_are_valid(tmp_path):
    def exact(views):
        depth = jnp.array([1.0, 4, 60]).repeat(20)[:, None].clip(*views.depth_range) * jnp.ones(90)
        valid = geometry.inside_range(depth, views.depth_range)
        return DepthResult(depth, 1.0 * valid, valid)

    jaxcorr.register("exact", "mvs", exact)
    folder = write_scene(tmp_path / "scene", (1, 4, 60), points=[(0, 0, 1)] * 3 + [(0, 0, 60)] * 3)
    (maps := DepthMaps(io.read_scene(folder), tmp_path / "out")).compute(jaxcorr.load("exact"), 0)
    assert not exact(maps.scene.views(0)).valid[FAR].any()
    depth, valid = maps.read(0)
    assert valid.all()
    np.testing.assert_allclose(depth[::20, 0], [1, 4, 60], rtol=1e-6)


def test_a_range_that_holds_the_scene_is_left_alone(tmp_path):
    jaxcorr.register("farthest", "mvs", lambda views: jnp.full(views.images.shape[1:3], views.depth_range[1]))
    points = [(0, 0, 1.8)] * 3 + [(0, 0, 14)] * 3
    maps = DepthMaps(io.read_scene(write_scene(tmp_path / "scene", noise=0.05, points=points)), tmp_path / "out")
    maps.compute(jaxcorr.load("farthest"), 0)
    np.testing.assert_allclose(maps.read(0)[0], maps.scene.photo(0).depth_range[1], rtol=1e-6)


def test_the_bulk_of_a_deep_scene_keeps_its_finer_search_and_normals_follow_their_depth(tmp_path):
    def oriented(views):
        """By rows, who trusts what: the wide search, the fine one, both within the bulk, and both beyond it."""
        wide = views.depth_range[1] > 12
        depth = jnp.where(wide, jnp.array([4.1, 12, 4.1, 12]), 4).repeat(15)[:, None] * jnp.ones(90)
        valid = jnp.where(wide, jnp.array([1, 0, 1, 1]), jnp.array([0, 1, 1, 1])).repeat(15)[:, None] * depth > 0
        return OrientedDepthResult(depth, valid * depth / 12, valid, jnp.dstack([depth] * 3))

    jaxcorr.register("oriented", "mvs", oriented)
    maps = DepthMaps(io.read_scene(write_scene(tmp_path / "scene")), tmp_path / "out")
    maps.compute(jaxcorr.load("oriented"), 0)
    depth, valid = maps.read(0)
    assert valid.all()
    np.testing.assert_allclose(depth[::15, 0], [4.1, 4, 4, 12], rtol=1e-6)
    np.testing.assert_array_equal(maps.read_normals(0), np.dstack([depth] * 3))


@pytest.mark.parametrize("name", ["plane-sweep", pytest.param("patchmatch-mvs", marks=pytest.mark.full)])
def test_what_lies_outside_the_range_is_not_valid(tmp_path, name):
    scene = io.read_scene(write_scene(tmp_path, (2.4, 4, 12), grain=1.5), depth_range=(2.6, 9))
    depth, confidence, valid = map(np.asarray, jaxcorr.load(name)(scene.views(0)))
    assert np.mean(valid[MIDDLE] & (np.abs(depth[MIDDLE] / 4 - 1) < 0.05)) > 0.9
    for band in (NEAR, FAR):
        assert valid[band].mean() < 0.05
        assert confidence[band].mean() < 0.05


@pytest.mark.parametrize(
    ("inverse", "ends"), [(False, (2.2, 5.8)), (True, (1 / (1 / 2 - 1 / 60), 1 / (1 / 6 + 1 / 60)))]
)
def test_the_end_planes_of_any_network_are_not_valid(tmp_path, inverse, ends):
    ramp = np.linspace(1.01, 7, 90, dtype=np.float32)

    class Ramp(models.DepthNetwork):
        planes: int = 11
        inverse: bool = False

        def encode(self, image):
            return image

        def match(self, features, views, key=None, keep_all=False):
            return Prediction((jnp.resize(ramp, views.images.shape[1:3]),), {})

    jaxcorr.register("ramp", "mvs", Ramp())
    views = io.read_scene(write_scene(tmp_path), depth_range=(2, 6)).views(0)
    result = jaxcorr.load("ramp", weights="random", inverse=inverse)(views)
    np.testing.assert_array_equal(result.valid[30], (ramp > ends[0]) & (ramp < ends[1]))
    np.testing.assert_array_equal(result.confidence > 0, result.valid)


def test_many_planes_have_ends_of_a_64th_of_the_range():
    depth = jnp.array([[1.9, 2.1, 63.9, 64.1]])
    assert geometry.inside_range(depth, jnp.array([1.0, 65]), planes=999, inverse=False).tolist() == [[0, 1, 1, 0]]


def test_a_given_range_is_kept_to_and_named_where_it_misses_the_scene(tmp_path, capsys):
    folder, out = write_scene(tmp_path / "scene"), tmp_path / "out"
    for wrong in ((0.01, 0.02), (0.001, 1000)):
        run(folder, "-o", out, "--depth-range", *wrong, status="1")
        said = capsys.readouterr().err
        assert re.search(rf"Error: No point is left.*depth range, {wrong[0]} to {wrong[1]}, misses 100%", said)
    run(folder, "-o", out, "--depth-range", *re.findall(r"try --depth-range (\S+) (\S+)", said)[0])
    assert "Warning" not in capsys.readouterr().err
    depths = io.read_ply(out / "cloud.ply")[:, 2]
    assert min(np.mean(np.abs(depths / truth - 1) < 0.03) for truth in (2, 4, 12)) > 0.2

    run(folder, "-o", out, "--depth-range", 3, 6)
    said = capsys.readouterr()
    assert "Wrote 2 depth maps" in said.out
    assert re.search("Warning: .*depth range, 3 to 6, misses", said.err)
    assert np.mean(np.abs(io.read_ply(out / "cloud.ply")[:, 2] / 4 - 1) < 0.03) > 0.99


@pytest.mark.parametrize("ends", [(0, 2), (3, 2), (1, "inf"), ("nan", 2)])
def test_a_bad_range_is_refused_before_any_work(tmp_path, capsys, ends):
    run(tmp_path, "-o", tmp_path / "out", "--depth-range", *ends, status="1")
    assert "0 < near < far" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_range_put_into_a_photo_is_kept_to(tmp_path):
    scene = io.read_scene(write_scene(tmp_path / "scene"))
    scene = dataclasses.replace(scene, photos={n: p._replace(depth_range=(3, 6)) for n, p in scene.photos.items()})
    (maps := DepthMaps(scene, tmp_path / "out")).compute(jaxcorr.load("plane-sweep"), 0)
    assert 2.999 < maps.read(0)[0].min() < maps.read(0)[0].max() < 6.001


def test_images_of_noise_give_neither_valid_nor_confident_depth(tmp_path):
    views = io.read_scene(write_scene(tmp_path, (4, 4, 4)), depth_range=(1.5, 20)).views(0)
    noise = np.random.default_rng(0).random(views.images.shape, np.float32)
    result = jaxcorr.load("plane-sweep")(views._replace(images=noise))
    assert result.valid.mean() < 0.02
    assert result.confidence.mean() < 0.1 < 0.5 < np.median(jaxcorr.load("plane-sweep")(views).confidence[MIDDLE])


@pytest.mark.full
@pytest.mark.optimised
def test_the_confident_half_of_real_depth_has_a_fraction_of_the_error(samples):
    def ratio(name):
        scene = io.read_scene(samples / "mvs" / name)
        depth, confidence, _ = estimator(scene.views(2))
        truth, known = io.read_depth(scene.folder / "depths/00000002.pfm")
        return confident_half(np.abs(np.asarray(depth) - truth)[known], np.asarray(confidence)[known])

    estimator = jaxcorr.load(jaxcorr.methods("mvs")[0])
    assert np.mean([ratio(name) for name in ("hololens_table", "hololens_sofa", "tartanair")]) <= 0.4
