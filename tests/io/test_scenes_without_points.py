import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jaxcorr import io
from jaxcorr.data import synthetic

(IMAGES, CAMERAS, _), (DEPTH, _) = synthetic.calibrated_views(120, 160, sources=3)


def write_par(folder, cameras=CAMERAS):
    lines = [" ".join([f"view {n}.png", *map(str, np.vstack(cameras.select(n)).ravel())]) for n in range(4)]
    for view, image in enumerate(IMAGES):
        io.write_image(folder / f"view {view}.png", image)
    (file := folder / "toy_par.txt").write_text("\n".join(["4", *lines]))
    return file


def assert_planned(scene, unit=1):
    near, far = np.divide(scene.photo(0).depth_range, unit)
    assert DEPTH.min() / 2 < near < DEPTH.min() < np.percentile(DEPTH, 95) < far < 3 * DEPTH.max()
    assert sorted(scene.photo(0).sources) == [1, 2, 3]


@pytest.mark.parametrize("unit", [1, 1e-4, 1e5])
def test_sources_and_ranges_come_from_a_coarse_match_in_any_coordinates(tmp_path, unit):
    cameras = CAMERAS._replace(translation=unit * (CAMERAS.translation + np.array([3e5, 0, -2e5])))
    write_par(tmp_path, cameras)
    assert_planned(scene := io.read_scene(tmp_path), unit)
    for found, written in zip(scene.photo(2).camera, cameras.select(2), strict=True):
        np.testing.assert_allclose(found, written, rtol=1e-7)


def test_a_par_file_as_windows_saves_it(tmp_path):
    file = write_par(tmp_path)
    clean = io.read_scene(tmp_path)
    text = "\ufeff" + file.read_text().replace("\n", " \r\n\r\n").replace(".png ", ".PNG\t")
    file.rename(tmp_path / "TOY_PAR.TXT").write_bytes(text.encode())
    assert repr(io.read_scene(tmp_path).photos) == repr(clean.photos)


@pytest.mark.parametrize(("seen", "points"), [("", ""), ("0 0 1 0 0 2 0 0 3", "1 0 0 3 0 0 0 0.5")])
def test_a_colmap_model_of_known_poses_or_with_its_points_cut_off(tmp_path, seen, points):
    write_par(tmp_path).unlink()
    (tmp_path / "cameras.txt").write_text("1 SIMPLE_PINHOLE 160 120 160 80 60")
    poses = (f"{n} 1 0 0 0 {x} {y} {z} 1 view {n}.png\n{seen}\n" for n, (x, y, z) in enumerate(CAMERAS.translation))
    (tmp_path / "images.txt").write_text("".join(poses))
    (tmp_path / "points3D.txt").write_text(points)
    assert_planned(io.read_scene(tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"translation": np.ones((4, 3))}, r"toy_par\.txt: .*no baseline"),
        (
            {"rotation": Rotation.from_euler("y", np.arange(4)[:, None] * 1.5).as_matrix()},
            r"toy_par\.txt: .*no two photos",
        ),
        ({"rotation": 2 * CAMERAS.rotation}, r"toy_par\.txt: R of view 0\.png"),
        ({"intrinsics": CAMERAS.intrinsics * [[2], [2], [1]]}, r"view 0\.png is 160x120.*319x239.*camera-scale 0\.5"),
    ],
)
def test_faulty_cameras_name_their_file(tmp_path, change, message):
    write_par(tmp_path, CAMERAS._replace(**change))
    with pytest.raises(ValueError, match=message):
        io.read_scene(tmp_path)


def test_faulty_files(tmp_path):
    text = (file := write_par(tmp_path)).read_text()
    (tmp_path / "view 3.png").unlink()
    with pytest.raises(FileNotFoundError, match=r"toy_par\.txt lists it.*view 3\.png"):
        io.read_scene(tmp_path)
    for cut, message in ((text[:-30], "needs 21 numbers"), (text.rpartition("\n")[0], "cut off")):
        file.write_text(cut)
        with pytest.raises(ValueError, match=message):
            io.read_scene(tmp_path)


def test_a_later_photo_that_was_resized_is_noticed(scene_folder):
    io.write_image(file := scene_folder / "images/00000003.png", io.read_image(file)[::2, ::2])
    with pytest.raises(ValueError, match=r"00000003\.png is 45x30, but its camera seems made for about 90x60"):
        io.read_scene(scene_folder).check_views([0])


def test_a_view_whose_sources_are_at_its_own_place_is_named(scene_folder):
    (scene_folder / "cams/00000003_cam.txt").write_text((scene_folder / "cams/00000000_cam.txt").read_text())
    io.read_scene(scene_folder).check_views([3])
    with pytest.raises(ValueError, match=r"00000003\.png has its camera at the same place .* views 0, so there is no"):
        io.read_scene(scene_folder).check_views([3], sources=1)
