import cv2
import numpy as np
import pytest

from jaxcorr import io
from jaxcorr.data import synthetic

CALIB = """cam0=[500 0 10; 0 500 20; 0 0 1]
cam1=[500 0 14; 0 500 20; 0 0 1]
doffs=4
baseline=80
width=3
height=2
ndisp=70
"""
CAM = "extrinsic\n0 -1 0 1\n1 0 0 2\n0 0 1 3\n0 0 0 1\n\nintrinsic\n50 0 10\n0 60 20\n0 0 1\n\n{}\n"

HABITS = pytest.mark.parametrize(
    "save",
    [
        str,
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n# A comment\n" + text.replace("\n", " \t\n\n ").replace("=", " = "),
    ],
)


def written(tmp_path, text):
    (tmp_path / "file.txt").write_bytes(text.encode())
    return tmp_path / "file.txt"


@HABITS
def test_calibration(tmp_path, save):
    calibration = io.read_calibration(written(tmp_path, save(CALIB + "vmin=60\nvmax=61\n")))
    assert calibration[1:] == (80, 4, (2, 3), 70)
    points, _ = calibration.points(np.full((2, 3), 36.0))
    np.testing.assert_allclose(points[1, 2], [-16, -38, 1000], rtol=1e-5)


def test_calibration_needs_only_the_cameras_and_the_baseline(tmp_path):
    assert io.read_calibration(written(tmp_path, CALIB[: CALIB.index("doffs")] + "baseline=80"))[1:] == (
        80,
        4,
        None,
        None,
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("baseline=80", "", "no line 'baseline"),
        ("height=2", "", "no line 'height"),
        ("=80", "=80,5", "with a point"),
        ("=80", "=0", "above 0"),
        ("=80", "=nan", "finite"),
        ("=80", "=80\nbaseline=81", "more than once"),
        ("500 0 10;", "500 10;", "9 numbers"),
        ("[500 0 10", "[0 0 10", "intrinsics"),
    ],
)
def test_bad_calibrations(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=f"file.txt.*{message}"):
        io.read_calibration(written(tmp_path, CALIB.replace(old, new)))


def test_text_in_another_encoding_is_named(tmp_path):
    (tmp_path / "calib.txt").write_text(CALIB, "utf-16")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        io.read_calibration(tmp_path / "calib.txt")


@HABITS
def test_cam_files_are_read_by_tokens(tmp_path, save):
    for text in (CAM, CAM.replace("\n", " ")):
        (intrinsics, rotation, translation), *_ = io.read_cam(written(tmp_path, save(text.format("1 2"))))
        assert (intrinsics[1].tolist(), rotation[0].tolist(), translation.tolist()) == (
            [0, 60, 20],
            [0, -1, 0],
            [1, 2, 3],
        )


@pytest.mark.parametrize(
    ("line", "override", "expected"),
    [
        ("425.0 2.5", "auto", (425, 935)),
        ("425 2.5", "min-interval", (425, 902.5)),
        ("400 2.5", "auto", (400, 877.5)),
        ("425 935", "auto", (425, 935)),
        ("0.03 0.135", "auto", (0.03, 0.135)),
        ("0.03 0.135", "min-interval", (0.03, 25.815)),
        ("425 2.5 128.0", "auto", (425, 742.5)),
        ("425 935 192", "min-max", (425, 935)),
        ("425 2.5 192 935", "min-max", (425, 935)),
    ],
)
def test_depth_line_dialects(tmp_path, line, override, expected):
    assert io.read_cam(written(tmp_path, CAM.format(line)), depth_line=override).depth_range == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CAM.format("0 2.5"), "0 < min"),
        (CAM.format("5 1 192 4"), "min < max"),
        (CAM.format(""), "cut off"),
        (CAM.format("1 x"), "found 'x'"),
        (CAM.format("1 2").replace("0 -1 0", "0 -3 0"), "rotation"),
        (CALIB, "not a cam.txt"),
    ],
)
def test_bad_cam_files(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"file.txt.*{message}"):
        io.read_cam(written(tmp_path, text))


@HABITS
def test_pairs_may_be_short_or_list_the_view_itself(tmp_path, save):
    text = "3\n0\n3 2 9.5 1 3 0 0\n1\n0\n2\n1 0 1e3\n"
    assert io.read_pairs(written(tmp_path, save(text))) == {0: [2, 1], 1: [], 2: [0]}


@pytest.mark.parametrize(
    "text", ["999999999999\n0\n0", "1\n0\n2 1 5", "1\n0\n1 1.5 5", "1\n0\n0\n1\n0", "2\n0\n0\n0\n0"]
)
def test_bad_pair_files(tmp_path, text):
    with pytest.raises(ValueError, match=r"file\.txt"):
        io.read_pairs(written(tmp_path, text))


def test_views_are_the_reference_and_its_best_sources(scene_folder):
    expected = synthetic.calibrated_views(60, 90)[0]
    scene = io.read_scene(scene_folder)
    views = scene.views(2, sources=2)
    np.testing.assert_allclose(views.images * 255, expected.images[[2, 0, 1]], atol=1e-4)
    np.testing.assert_array_equal(views.cameras.translation, expected.cameras.translation[[2, 0, 1]])
    assert views.depth_range.tolist() == [1.5, 6]
    assert "read as 'min max'" in scene.notes[0]


def test_a_source_of_another_size_type_and_name_is_fitted_with_its_camera(scene_folder):
    expected = io.read_scene(scene_folder).views(0)
    image, cam = scene_folder / "images/00000001.png", scene_folder / "cams/00000001_cam.txt"
    large = cv2.imread(str(image)).repeat(2, axis=0).repeat(3, axis=1).astype(np.uint16) * 257
    image.unlink()
    cv2.imwrite(str(scene_folder / "images/1.TIF"), large)
    cam.write_text(cam.read_text().split("intrinsic")[0] + "intrinsic 270 0 134.5 0 180 59.5 0 0 1 1.5 6")
    views = io.read_scene(scene_folder).views(0)
    np.testing.assert_allclose(views.images, expected.images, atol=1e-5)
    np.testing.assert_allclose(views.cameras.intrinsics, expected.cameras.intrinsics, atol=1e-4)


def test_missing_views_are_reported_and_not_used(scene_folder):
    (scene_folder / "images/00000003.png").unlink()
    scene = io.read_scene(scene_folder)
    assert len(scene.views(0).images) == 4
    assert scene.notes[-1].endswith("views 3.")
    with pytest.raises(ValueError, match="no view 3"):
        scene.views(3)


def test_a_view_without_sources_is_an_error(scene_folder):
    (scene_folder / "pair.txt").write_text("1\n0\n0\n")
    with pytest.raises(ValueError, match="no source view"):
        io.read_scene(scene_folder).views(0)


def test_cameras_made_for_quarter_size_depth_maps(scene_folder):
    for path in scene_folder.glob("images/*"):
        cv2.imwrite(str(path), cv2.resize(cv2.imread(str(path)), (360, 240)))
    expected = [[360, 0, 179.5], [0, 360, 119.5], [0, 0, 1]]
    np.testing.assert_allclose(io.read_scene(scene_folder).photo(1).camera.intrinsics, expected)
    (scene_folder / "depths/00000000.pfm").unlink()
    with pytest.raises(ValueError, match="--camera-scale 4 "):
        io.read_scene(scene_folder)
    np.testing.assert_allclose(io.read_scene(scene_folder, camera_scale=4).photo(1).camera.intrinsics, expected)


def test_a_folder_that_is_no_scene(tmp_path):
    with pytest.raises(ValueError, match=r"COLMAP model.*images/.*pair\.txt"):
        io.read_scene(tmp_path)


def test_real_text_files(samples):
    folder = samples / "mvs/mvsnet_layout_sample"
    assert io.read_cam(folder / "cams/00000001_cam.txt")[1:] == ((5.474218, 8.768411), "min max")
    pairs = io.read_pairs(folder / "pair.txt")
    assert (len(pairs), len(pairs[0]), pairs[0][0]) == (40, 39, 28)
    assert io.read_calibration(samples / "stereo/MiddEval3/trainingQ/Teddy/calib.txt")[1:] == (80, 52, (375, 450), 64)
