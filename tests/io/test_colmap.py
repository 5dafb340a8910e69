import shutil

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jaxcorr import io
from jaxcorr.io import colmap

POINTS = np.random.default_rng(0).uniform((-1, -1, 4), (1, 1, 6), (40, 3))
CENTRES = {"b #2.png": (0.7, 0, 0), "a.png": (0, 0, 0), "left/c.png": (0.02, 0, 0), "z.png": (-3, 0, 1)}


def write_model(folder, *, camera="PINHOLE 60 40 50 52 30 20", scale=1, centres=CENTRES, place="sparse/0"):
    """Ids have gaps and no order, and one more photo sees no point."""
    lines = ["# IMAGE_ID, ...", "3 1 0 0 0 0 0 0 7 blind.png", ""]
    for number, (name, centre) in enumerate(centres.items()):
        turn = Rotation.from_euler("yx", (np.arctan2(centre[0], 5), 0.1))
        pose = " ".join(map(str, [*turn.as_quat(scalar_first=True), *-turn.apply(np.multiply(centre, scale))]))
        lines += [f"{90 - 9 * number} {pose} 7 {name}", "1.5 2 -1 " + " ".join(f"0 0 {3 * n + 1}" for n in range(41))]
    for name in [*centres, "blind.png", "unregistered.png"]:
        io.write_image(folder / "images" / name, np.zeros((40, 60, 3)))
    (model := folder / place).mkdir(parents=True, exist_ok=True)
    (model / "cameras.txt").write_text(f"7 {camera}\n")
    (model / "images.txt").write_text("\n".join(lines))
    rows = [f"{3 * n + 1} {x} {y} {z} 0 0 0 0.5 90 0" for n, (x, y, z) in enumerate(scale * POINTS)]
    (model / "points3D.txt").write_text("\n".join(rows[::-1]))
    return folder


@pytest.mark.parametrize("place", [".", "sparse", "sparse/0", "sparse/1"])
def test_a_text_model(tmp_path, place):
    scene = io.read_scene(write_model(tmp_path, place=place))
    assert [photo.image.name for photo in scene.photos.values()] == ["a.png", "b #2.png", "blind.png", "c.png", "z.png"]
    intrinsics, rotation, translation = scene.photo(1).camera
    np.testing.assert_array_equal(intrinsics, [[50, 0, 29.5], [0, 52, 19.5], [0, 0, 1]])
    np.testing.assert_allclose(rotation, Rotation.from_euler("yx", (np.arctan2(0.7, 5), 0.1)).as_matrix(), atol=1e-12)
    np.testing.assert_allclose(-rotation.T @ translation, (0.7, 0, 0), atol=1e-12)
    assert (scene.photo(0).sources, scene.photo(2).sources) == ((1, 4), ())  # View 3 is too close to be of use.
    near, far = scene.photo(1).depth_range
    depths = POINTS @ rotation[2] + translation[2]
    assert depths.min() / 2 < near < depths.min() < depths.max() < far < 2 * depths.max()
    assert "unregistered.png" in scene.notes[-1]
    assert io.read_scene(tmp_path / place).photo(0).image.samefile(scene.photo(0).image)


def test_the_scale_and_the_way_of_saving_do_not_matter(tmp_path):
    small, large = write_model(tmp_path / "small"), write_model(tmp_path / "large", scale=1e5)
    for file in large.glob("sparse/0/*"):
        text = "\ufeff" + "\r\n\r\n".join(line + " " for line in file.read_text().split("\n") if line)
        file.rename(file.with_name(file.name.upper())).write_bytes(text.replace("left/", "left\\").encode())
    for first, second in zip(*(io.read_scene(folder).photos.values() for folder in (small, large)), strict=True):
        assert first.sources == second.sources
        if first.sources:
            np.testing.assert_allclose(np.multiply(first.depth_range, 1e5), second.depth_range)


def radial(x, y, *k):
    return np.stack([x, y]) * (1 + sum(value * (x**2 + y**2) ** (n + 1) for n, value in enumerate(k)))


def tangential(x, y, p1, p2):
    return np.stack([2 * p1 * x * y + p2 * (3 * x**2 + y**2), 2 * p2 * x * y + p1 * (x**2 + 3 * y**2)])


def fisheye(x, y, *k):
    return radial(*np.stack([x, y]) * np.arctan(np.hypot(x, y)) / np.hypot(x, y), *k)


@pytest.mark.parametrize(
    ("camera", "distort"),
    [
        ("SIMPLE_PINHOLE 60 40 50 30 20", radial),
        ("SIMPLE_RADIAL 60 40 50 30 20 0.3", lambda x, y: radial(x, y, 0.3)),
        ("RADIAL 60 40 50 30 20 -0.2 0.1", lambda x, y: radial(x, y, -0.2, 0.1)),
        ("OPENCV 60 40 50 50 30 20 0.1 0 0.03 -0.02", lambda x, y: radial(x, y, 0.1) + tangential(x, y, 0.03, -0.02)),
        (
            "FULL_OPENCV 60 40 50 50 30 20 0 0 0 0 0.5 0.2 0 0",
            lambda x, y: radial(x, y, 0, 0, 0.5) / (1 + 0.2 * (x * x + y * y)),
        ),
        ("OPENCV_FISHEYE 60 40 50 50 30 20 0.1 0 0.2 0", lambda x, y: fisheye(x, y, 0.1, 0, 0.2)),
        ("SIMPLE_RADIAL_FISHEYE 60 40 50 30 20 0", fisheye),
    ],
)
@pytest.mark.parametrize("max_size", [None, 30])
def test_every_pixel_shows_what_its_camera_says(tmp_path, camera, distort, max_size):
    """The photo's red and green are its own x and y, in COLMAP's pixels."""
    write_model(tmp_path, camera=camera)
    io.write_image(
        tmp_path / "images/a.png", np.uint16(1000 * (np.dstack([*np.indices((40, 60))[::-1]] * 2)[..., :3] + 0.5))
    )
    image, (intrinsics, *_) = (scene := io.read_scene(tmp_path, max_size=max_size)).read(0)
    assert image.shape[1] == (max_size or 60)
    assert any("reduced" in note for note in scene.notes) == bool(max_size)
    y, x = np.indices(image.shape[:2])
    rays = (x - intrinsics[0, 2]) / intrinsics[0, 0], (y - intrinsics[1, 2]) / intrinsics[1, 1]
    expected = np.clip(50 * np.dstack(distort(*rays)) + (30, 20), 0, (60, 40))
    np.testing.assert_allclose(65.535 * image[1:-1, 1:-1, :2], expected[1:-1, 1:-1], atol=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"camera": "FOV 60 40 50 50 30 20 0.9"}, r"cameras\.txt: .*FOV.*image_undistorter"),
        ({"camera": "PINHOLE 60 40 50 30 20"}, r"cameras\.txt: .*fx fy cx cy"),
        ({"camera": "PINHOLE 60 40 0 50 30 20"}, r"cameras\.txt: .*focal length"),
        ({"camera": "PINHOLE 120 80 50 50 60 40"}, r"a\.png is 60x40, but its camera was made for 120x80"),
        ({"centres": {"a.png": (0, 0, 0), "b.png": (0, 0, 0)}}, r"images\.txt: .*no baseline"),
    ],
)
def test_faults_name_their_file(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        io.read_scene(write_model(tmp_path, **options)).check_views([0])


def test_part_of_a_model_does_not_pass_for_plain_photos(tmp_path):
    (write_model(tmp_path) / "sparse/0/images.txt").unlink()
    with pytest.raises(ValueError, match=r"points3D\.txt is part of a COLMAP model"):
        io.has_cameras(tmp_path)


def test_a_missing_photo_is_named(tmp_path):
    (write_model(tmp_path) / "images/z.png").unlink()
    with pytest.raises(FileNotFoundError, match=r"1 of its 5 are missing.*z\.png"):
        io.read_scene(tmp_path)


def test_real_binary_and_text_models_agree_and_explain_their_observations(samples):
    folder = samples / "mvs/colmap_sample"
    binary, text = io.read_scene(folder), io.read_scene(folder / "sparse_text")
    for first, second in zip(binary.photos.values(), text.photos.values(), strict=True):
        np.testing.assert_equal(
            (*first.camera, first.depth_range, first.sources), (*second.camera, second.depth_range, second.sources)
        )
    model, lines = (
        colmap.read_model(colmap.find_model(folder / "sparse")),
        (folder / "sparse_text/images.txt").read_text().splitlines(),
    )
    seen = np.array(lines[5].split(), float).reshape(-1, 3)
    seen, (intrinsics, rotation, translation) = seen[seen[:, 2] >= 0], binary.photo(0).camera
    points = model.points[np.searchsorted(model.point_ids, seen[:, 2])]
    error = (
        cv2.projectPoints(points, cv2.Rodrigues(rotation)[0], translation, intrinsics, None)[0][:, 0]
        + 0.5
        - seen[:, :2]
    )
    assert np.abs(np.median(error, axis=0)).max() < 0.1
    with pytest.raises(ValueError, match="made for 3031x2006"):
        shapes = colmap.find_model(folder / "sparse_distorted/0")
        io.colmap_scenes.read_colmap_scene(folder, shapes).check_views([0])


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin", "points3D.bin"])
def test_a_binary_file_that_is_cut_off(samples, tmp_path, name):
    for file in (samples / "mvs/colmap_sample/sparse").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
    with pytest.raises(ValueError, match=f"{name} is cut off"):
        io.read_scene(tmp_path)
