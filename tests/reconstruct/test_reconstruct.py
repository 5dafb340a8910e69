import dataclasses
import sys

import jax.numpy as jnp
import numpy as np
import plyfile
import pytest
from scipy.spatial.distance import pdist

import jaxcorr
from jaxcorr import io
from jaxcorr.cli import main
from jaxcorr.io import colmap
from jaxcorr.io.scenes import centre_of
from jaxcorr.reconstruct import DepthMaps, find_cameras, fuse
from jaxcorr.results import OrientedDepthResult


def reconstruct(scene, folder, estimator):
    maps = DepthMaps(scene, folder)
    for view in scene.photos:
        maps.compute(estimator, view)
    return fuse(maps, list(scene.photos))


def depth_errors(scene, points, truth):
    """Relative, of the points that view 0 has before it."""
    intrinsics, rotation, translation = scene.photo(0).camera
    x, y, z = ((points @ rotation.T + translation) @ intrinsics.T).T
    column, row = np.rint(x / z).astype(int), np.rint(y / z).astype(int)
    inside = (column >= 0) & (column < truth.shape[1]) & (row >= 0) & (row < truth.shape[0])
    return np.abs(z[inside] / truth[row[inside], column[inside]] - 1)


def test_the_cloud_lies_on_the_true_surface_in_any_coordinates(scene_folder, tmp_path):
    scene, estimator = io.read_scene(scene_folder), jaxcorr.load("plane-sweep")
    cloud = reconstruct(scene, tmp_path / "near", estimator)
    assert len(cloud.points) > 60 * 90 / 2
    assert len(cloud.points) + sum(cloud.removed.values()) == 60 * 90 * 5
    assert (errors := depth_errors(scene, cloud.points, io.read_depth(scene.photo(0).truth)[0])).mean() < 0.02
    assert np.mean(errors < 0.05) > 0.95  # A few are hidden from view 0.

    graded = fuse(DepthMaps(scene, tmp_path / "near"), list(scene.photos), dynamic=True)
    assert 60 * 90 / 4 < len(graded.points) < len(cloud.points)
    assert depth_errors(scene, graded.points, io.read_depth(scene.photo(0).truth)[0]).mean() < 0.02

    offset = np.array([5e6, -4e6, 100])

    def moved(photo):
        camera = photo.camera._replace(translation=photo.camera.translation / 64 - photo.camera.rotation @ offset)
        return photo._replace(camera=camera, depth_range=tuple(np.divide(photo.depth_range, 64)))

    far = dataclasses.replace(scene, photos={view: moved(photo) for view, photo in scene.photos.items()})
    io.write_ply(tmp_path / "far.ply", reconstruct(far, tmp_path / "far", estimator).points)
    vertices = plyfile.PlyData.read(tmp_path / "far.ply")["vertex"]
    points = 64 * (np.stack([vertices[axis] for axis in "xyz"], axis=1) - offset)
    assert len(points) == pytest.approx(len(cloud.points), rel=0.01)
    np.testing.assert_allclose(points.mean(axis=0), cloud.points.mean(axis=0), atol=0.01)


def test_only_maps_of_the_same_inputs_and_settings_are_kept(scene_folder, tmp_path):
    jaxcorr.register("flat", "mvs", lambda views, at=2.0: jnp.full(views.images.shape[1:3], at))
    maps, flat = DepthMaps(io.read_scene(scene_folder), tmp_path / "out"), jaxcorr.load("flat")
    assert [maps.compute(flat, 0) for _ in range(2)] == [True, False]
    flat = flat.replace(at=3.0)
    assert maps.compute(flat, 0)
    assert maps.compute(flat, 0, sources=2)
    io.write_image(scene_folder / "images/00000001.png", np.zeros((60, 90, 3)))
    assert [maps.compute(flat, 0, sources=2) for _ in range(2)] == [True, False]
    io.write_depth(maps.files(0).depth, np.ones((60, 90)))
    with pytest.raises(FileExistsError, match="has changed since"):
        maps.compute(flat, 0, sources=2)
    assert DepthMaps(maps.scene, maps.folder, overwrite=True).compute(flat, 0, sources=2)
    assert (maps.read(0)[0] == 3).all()


def test_an_empty_cloud_names_its_filter(scene_folder, tmp_path):
    jaxcorr.register(
        "moody", "mvs", lambda views: jnp.full(views.images.shape[1:3], 1 + 1e4 * views.images[0].mean() % 9)
    )
    with pytest.raises(ValueError, match="the geometric filter removed"):
        reconstruct(io.read_scene(scene_folder), tmp_path, jaxcorr.load("moody"))
    for image in scene_folder.glob("images/*"):
        io.write_image(image, np.full((60, 90), 0.5))
    with pytest.raises(ValueError, match="the photometric filter removed"):
        reconstruct(io.read_scene(scene_folder), tmp_path, jaxcorr.load("moody"))


def test_photos_of_one_name_get_their_own_files(scene_folder):
    scene = io.read_scene(scene_folder)
    rig = {view: photo._replace(image=scene_folder / f"{view}/a.png") for view, photo in scene.photos.items()}
    maps = DepthMaps(dataclasses.replace(scene, photos=rig), "out")
    assert len({maps.files(view).depth for view in rig}) == 5


@pytest.mark.optimised
@pytest.mark.full
def test_real_photos_become_depth_at_colmaps_own_points(samples, tmp_path):
    folder, views = samples / "mvs/colmap_sample", (10, 11, 12)
    with pytest.raises(SystemExit, match="0"):
        main(["mvs", str(folder), "-o", str(tmp_path), "--max-size=500", *(f"--view={view}" for view in views)])
    scene, model = io.read_scene(folder, max_size=500), colmap.read_model(colmap.find_model(folder / "sparse"))
    own = model.points[np.isin(model.point_ids, model.shots[11].points)]
    scene = dataclasses.replace(scene, photos={0: scene.photo(11)._replace(camera=scene.read(11)[1])})
    depth = io.read_depth(tmp_path / f"depths/{scene.photo(0).image.stem}.pfm")[0]
    assert np.median(depth_errors(scene, own, depth)) < 0.01
    vertices = plyfile.PlyData.read(tmp_path / "cloud.ply")["vertex"]
    assert vertices.data.dtype.names == ("x", "y", "z", "nx", "ny", "nz", "red", "green", "blue")
    assert len(vertices) > 10_000


def test_a_surface_is_sampled_about_once(scene_folder, tmp_path):
    maps = DepthMaps(scene := io.read_scene(scene_folder), tmp_path)
    cloud = reconstruct(scene, tmp_path, jaxcorr.load("plane-sweep"))
    first = fuse(maps, [0, 1, 2, 3, 4], progress=lambda views: views[:1])
    assert len(first.points) < len(cloud.points) < 1.6 * len(first.points) < cloud.removed["duplicate"]


@pytest.mark.optimised
@pytest.mark.rare
@pytest.mark.full
def test_the_temple_lies_in_its_box(samples, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["mvs", str(samples / "mvs/middlebury/templeSparseRing"), "-o", str(tmp_path)])
    points = io.read_ply(tmp_path / "cloud.ply")
    low, high = np.array([(-0.073568, 0.021728, -0.012445), (0.028855, 0.181892, 0.062736)])
    assert len(points) > 100_000
    assert ((points > low - 0.002) & (points < high + 0.002)).all(axis=1).mean() > 0.98
    assert (np.ptp(points, axis=0) > 0.9 * (high - low)).all()


@pytest.mark.optimised
@pytest.mark.full
def test_plain_photos_get_the_cameras_of_their_own_model(samples, tmp_path):
    known = io.read_scene(samples / "mvs/colmap_sample", max_size=500)
    for view in range(5):
        io.write_image(tmp_path / f"photos/{view}.png", known.read(view)[0])
    with pytest.raises(SystemExit, match="0"):
        main(["mvs", str(tmp_path / "photos"), "-o", str(tmp_path / "out"), "--max-size=250"])
    assert len(io.read_ply(tmp_path / "out/cloud.ply")) > 3000
    assert not find_cameras(tmp_path / "photos", tmp_path / "out/colmap")
    found = io.read_scene(tmp_path / "out/colmap", photos=tmp_path / "photos")
    gaps = [pdist([centre_of(scene.photo(view).camera) for view in range(5)]) for scene in (known, found)]
    np.testing.assert_allclose(gaps[0] / gaps[0].mean(), gaps[1] / gaps[1].mean(), atol=0.1)


def test_plain_photos_need_the_extra_and_replace_no_model(scene_folder, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="holds other files"):
        find_cameras(scene_folder / "images", scene_folder / "cams")
    with pytest.raises(ValueError, match="0 photos"):
        find_cameras(scene_folder / "cams", tmp_path / "model")
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .jaxcorr\[sfm\]"):
        find_cameras(scene_folder / "images", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_a_true_depth_and_a_larger_cloud_are_not_replaced(scene_folder, tmp_path, capsys):
    def run(output, *options, status="0"):
        with pytest.raises(SystemExit, match=status):
            main(["mvs", str(scene_folder), "-o", str(tmp_path / output), *options])

    io.write_depth(truth := tmp_path / "other/depths/00000003.pfm", np.ones((2, 2)))
    run("other", status="1")
    assert "00000003.pfm is not from an earlier run" in capsys.readouterr().err
    assert list(truth.parent.iterdir()) == [truth]
    run("out")
    whole = (tmp_path / "out/cloud.ply").read_bytes()
    run("out", "--view=2")
    assert (tmp_path / "out/cloud.ply").read_bytes() == whole != (tmp_path / "out/chosen-views.ply").read_bytes()


def test_a_methods_normals_reach_the_cloud_and_never_outlive_its_depth(scene_folder, tmp_path):
    maps, own = DepthMaps(io.read_scene(scene_folder), tmp_path / "out"), np.float32([0.6, 0, -0.8])

    def flat(views):
        return jnp.full(views.images.shape[1:3], 2.0)

    def oriented(views):
        depth = flat(views)
        return OrientedDepthResult(depth, depth / 2, depth > 0, jnp.broadcast_to(own, (*depth.shape, 3)))

    jaxcorr.register("flat", "mvs", flat)
    jaxcorr.register("oriented", "mvs", oriented)
    assert [maps.compute(jaxcorr.load("oriented"), 0) for _ in range(2)] == [True, False]
    assert (fuse(maps, [0]).normals == own).all()
    stale = (file := tmp_path / "out/.jaxcorr/00000000.pfm").read_bytes()
    file.unlink()
    assert maps.compute(jaxcorr.load("oriented"), 0)
    assert maps.compute(jaxcorr.load("flat"), 0)
    assert not file.exists()
    file.write_bytes(stale)  # As a version that knows of no normals would leave them.
    assert maps.read_normals(0) is None
    np.testing.assert_allclose(fuse(maps, [0]).normals.mean(axis=0), [0, 0, -1], atol=1e-3)
