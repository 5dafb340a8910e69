"""Rigs are rendered by casting each distorted pixel's ray at a textured plane, with no code of the rectification."""

import json

import cv2
import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt
from scipy.spatial.transform import Rotation

import jaxcorr
from jaxcorr import io
from jaxcorr.cli import main
from jaxcorr.data import open_dataset, synthetic
from jaxcorr.registry.alignment import row_offset

SIZE = (96, 128)
K1, K2 = np.array([[140.0, 0, 62], [0, 141, 49], [0, 0, 1]]), np.array([[136.0, 0, 66], [0, 137, 45], [0, 0, 1]])
D1, D2 = np.array([-0.25, 0.08, 0.002, -0.001, 0]), np.array([-0.2, 0.05, 0, 0.002, 0])
R = Rotation.from_rotvec([0.03, -0.02, 0.025]).as_matrix()
T = -R @ [0.2, 0.004, -0.003]
NORMAL, DISTANCE = np.array([0.2, -0.1, 1]) / np.linalg.norm([0.2, -0.1, 1]), 2.5
TEXTURE = synthetic.flow_pair(400, 400)[0]


def photo(intrinsics, distortion, rotation, translation):
    pixels = np.indices(SIZE, float)[::-1].reshape(2, -1).T[:, None]
    rays = np.c_[cv2.undistortPoints(pixels, intrinsics, distortion)[:, 0], np.ones(len(pixels))] @ rotation
    centre = -rotation.T @ translation
    points = centre + rays * ((DISTANCE - NORMAL @ centre) / (rays @ NORMAL))[:, None]
    return cv2.remap(TEXTURE, np.float32(200 + 90 * points[:, :2]).reshape(*SIZE, 2), None, cv2.INTER_CUBIC)


@pytest.fixture(autouse=True)
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    io.write_image("l.png", photo(K1, D1, np.eye(3), np.zeros(3)))
    io.write_image("r.png", photo(K2, D2, R, T))


def opencv(name, **entries):
    storage = cv2.FileStorage(name, cv2.FILE_STORAGE_WRITE)
    for key, value in entries.items():
        storage.write(key, value)
    storage.release()
    return name


def text(name, content):
    with open(name, "w", newline="", encoding="utf-8") as file:  # noqa: PTH123
        file.write(content)
    return name


def kitti(**entries):
    lines = (f"{key}: {' '.join(f'{number:.9e}' for number in np.ravel(value))}" for key, value in entries.items())
    return text("calib_cam_to_cam.txt", "calib_time: 09-Jan-2012 13:57:47\n" + "\n".join(lines))


RIG = {"M1": K1, "D1": D1, "M2": K2, "D2": D2, "R": R, "T": T}
# KITTI gives each camera's pose relative to camera 0.
R0, T0 = Rotation.from_rotvec([0.1, 0.2, -0.1]).as_matrix(), np.array([0.06, 0.01, -0.02])
RAW = {"S_02": SIZE[::-1], "K_02": K1, "D_02": D1, "R_02": R0, "T_02": T0}
RAW |= {"S_03": SIZE[::-1], "K_03": K2, "D_03": D2, "R_03": R @ R0, "T_03": R @ T0 + T}


def test_an_unrectified_pair_gives_metric_depth(capfd):
    command = "stereo l.png r.png -o d.pfm --max-disparity 24 --cloud c.ply --depth z.npy --rectified new.png --calib"
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), opencv("rig.yml", **RIG)])
    assert "Warning" not in capfd.readouterr().err
    # The rectified camera is turned, but stays in place. So the points lie on a plane at the same distance.
    points = io.read_ply("c.ply")
    plane = np.linalg.lstsq(points, np.ones(len(points)))[0]
    assert len(points) > 0.8 * np.prod(SIZE)
    assert 1 / np.linalg.norm(plane) == pytest.approx(DISTANCE, rel=0.01)
    assert np.median(np.abs(points @ plane - 1)) < 0.01
    assert io.read_image("new.png").shape[:2] == np.load("z.npy").shape == SIZE


def seen_at(lens, rays):
    """OpenCV's five-parameter model, written out."""
    (x, y), (k1, k2, p1, p2, k3) = (rays[..., :2] / rays[..., 2:]).T, lens.distortion
    r = x * x + y * y
    radial = 1 + k1 * r + k2 * r**2 + k3 * r**3
    bent = x * radial + 2 * p1 * x * y + p2 * (r + 2 * x * x), y * radial + p1 * (r + 2 * y * y) + 2 * p2 * x * y
    return (np.stack([*bent, np.ones_like(x)], axis=-1) @ lens.intrinsics.T)[:, :2]


# Chessboards that stayed near the middle give such terms. The last lens folds back inside its photo.
@pytest.mark.parametrize(
    "distortion", [(0.3, -2.5, 0.002, 0, 6), (-0.1, 1.5, 0, -0.003, -2), (-0.35, 0.1, 0, 0, 0), (-0.3, 1.2, 0, 0, -5)]
)
def test_rectifying_keeps_the_widest_view_with_level_rows_and_metric_depth(distortion):
    size, photo_extent = (300, 400), np.array([399, 299])
    lenses = [
        io.Lens(size, np.array([[f, 0, cx], [0, 1.01 * f, cy], [0, 0, 1]]), distortion)
        for f, cx, cy in ((300.0, 206, 146), (306.0, 197, 155))
    ]
    places = np.indices(size, np.float32)[::-1].transpose(1, 2, 0).copy()  # Each pixel holds its own x and y.
    *sources, calibration = io.StereoRig(*lenses, R, T).rectify(places, places)

    # Triangulating from the new images gives the distances of points that the lenses projected.
    points = np.random.default_rng(0).uniform([-0.4, -0.4, 1.5], [0.5, 0.4, 3], (8, 3))
    spots = seen_at(lenses[0], points), seen_at(lenses[1], points @ R.T + T)

    def new_place(source, spot):
        row, column = np.unravel_index(np.linalg.norm(source - spot, axis=-1).argmin(), size)
        here, across, down = source[row, column], source[row, column + 8], source[row + 8, column]
        return [column, row] + 8 * np.linalg.solve(np.c_[across - here, down - here], spot - here)

    left, right = (np.array([new_place(s, spot) for spot in own]) for s, own in zip(sources, spots, strict=True))
    np.testing.assert_allclose(left[:, 1], right[:, 1], atol=0.06)
    depth = calibration.intrinsics[0, 0] * calibration.baseline / (left[:, 0] - right[:, 0])
    found = depth * np.linalg.norm(np.c_[left, np.ones(8)] @ np.linalg.inv(calibration.intrinsics).T, axis=1)
    np.testing.assert_allclose(found, np.linalg.norm(points, axis=1), rtol=3e-3)

    # A blank border would repeat a place, and a fold would go back.
    steps = [np.diff(source[::3, ::3, axis], axis=1 - axis) for source in sources for axis in (0, 1)]
    assert min(step.min() for step in steps) > 0
    if distortion[-1] > -3:  # It cannot grow, since it reaches two opposite edges of the photos.
        low, high = np.min(sources, axis=(0, 1, 2)), np.max(sources, axis=(0, 1, 2))
        assert np.maximum(low, photo_extent - high).min() < 4
    else:  # The fold is at a tangent of 0.6, and the diagonal spans what both cameras see within that.
        assert np.linalg.norm(photo_extent / 2 / calibration.intrinsics.diagonal()[:2]) == pytest.approx(0.58, abs=0.02)


def test_a_rig_that_is_already_rectified_keeps_its_images():
    lens, image = io.Lens(SIZE, K1), io.read_image("l.png")
    left, _, calibration = io.StereoRig(lens, lens, np.eye(3), np.array([-0.1, 0, 0])).rectify(image, image)
    np.testing.assert_array_equal(left, image)
    np.testing.assert_allclose(calibration.intrinsics, K1)


def test_cameras_that_look_apart_are_refused():
    lens, turn = io.Lens(SIZE, K1), Rotation.from_rotvec([0, 0.9, 0])
    with pytest.raises(ValueError, match="share too little"):
        rig = io.StereoRig(lens, lens, turn.as_matrix(), (turn**0.5).apply([-0.1, 0, 0]))
        rig.rectify(np.zeros(SIZE), np.zeros(SIZE))


FORMS = {
    "two files": lambda: [opencv("in.yml", M1=K1, D1=D1, M2=K2, D2=D2), opencv("ex.yml", R=R, T=T, P1=np.eye(3, 4))],
    "xml": lambda: [opencv("a.xml", **RIG, image_width=128, image_height=96)],
    "json": lambda: [opencv("a.json", **RIG)],
    "other names": lambda: [
        opencv("a.yaml", cameraMatrixL=K1, distCoeffsL=D1, right_K=K2, dist_right=D2, Rot=R, Trans=T)
    ],
    "lists": lambda: [text("a.yaml", json.dumps({key: value.tolist() for key, value in RIG.items()}))],
    "windows": lambda: [text("b.yml", "\ufeff" + io.files.read_text(opencv("a.yml", **RIG)).replace("\n", "\r\n\r\n"))],
    "old mac": lambda: [text("b.yml", io.files.read_text(opencv("a.yml", **RIG)).replace("\n", "\r"))],
    "old header": lambda: [text("b.yml", "%YAML:1.0\n" + io.files.read_text(opencv("a.yml", **RIG)).split("---")[1])],
    "kitti": lambda: [kitti(**RAW)],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pair(form):
    expected = io.read_stereo_pair("l.png", "r.png", opencv("rig.yml", **RIG))
    found = io.read_stereo_pair("l.png", "r.png", *FORMS[form]())
    np.testing.assert_allclose(np.array(found[:2], float), expected[:2], atol=2)
    np.testing.assert_allclose(found.calibration.intrinsics, expected.calibration.intrinsics, rtol=1e-4)
    assert found.calibration.baseline == pytest.approx(np.linalg.norm(T))


@pytest.mark.parametrize("prefix", ["P_rect_0", "P"])
def test_kittis_rectified_images_stay_and_their_folders_choose_the_cameras(prefix):
    matrices = {f"{prefix}{n}": K1 @ np.c_[np.eye(3), [x, 0, 0]] for n, x in enumerate([0, -0.6, 0.06, -0.47])}
    file = kitti(**matrices, S_02=(1392, 512))
    left, _, calibration, note = io.read_stereo_pair("l.png", "r.png", file)
    np.testing.assert_array_equal(left, io.read_image("l.png"))
    assert (calibration.baseline, "cameras 2 and 3" in note) == (pytest.approx(0.53), True)
    for path in (paths := ["image_00/data/1.png", "image_01/data/1.png"]):
        io.write_image(path, left)
    assert io.read_stereo_pair(*paths, file).calibration.baseline == pytest.approx(0.6)
    with pytest.raises(ValueError, match="swapped"):
        io.read_stereo_pair(*paths[::-1], file)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"T": -T}, "second camera is to the left"),
        ({"T": T[[1, 0, 2]]}, "not side by side"),
        ({"T": 0 * T}, "not side by side"),
        ({"R": 2 * R}, "R is not a rotation"),
        ({"T": None}, "has no T; if that is in another file"),
        ({"D2": D2[:3]}, "D2 needs 4 or 5"),
        ({"K1": 2 * K1}, "more than once"),
        ({"M1": K1 * [[2], [2], [1]]}, "far from the middle of 128x96"),
        ({"M1": K1 / [[1.25], [1.25], [1]]}, "far from the middle of 128x96"),
        ({"image_width": 256, "image_height": 192}, "describes 256x192 images, but these are 128x96"),
        ({"model": "fisheye"}, "fisheye"),
    ],
)
def test_a_wrong_rig_is_named(changes, message):
    file = opencv("rig.yml", **{key: value for key, value in (RIG | changes).items() if value is not None})
    with pytest.raises(ValueError, match=rf"rig\.yml.*{message}"):
        io.read_stereo_pair("l.png", "r.png", file)


@pytest.mark.parametrize(
    "content", ["a: [1, 2", "words", "<a><b></a>", "[" * 5000, "M1: !!python/object/apply:os.mkdir [made]"]
)
def test_other_text_is_refused_and_never_run(content, tmp_path):
    with pytest.raises(ValueError, match=r"a\.yml"):
        io.read_stereo_pair("l.png", "r.png", text("a.yml", content))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("rows", [1, 3, 20])
def test_a_pair_that_is_not_rectified_is_warned_about(rows):
    left, right = (image[200:320, 300:460] for image in jaxcorr.data.motorcycle()[:2])
    with pytest.warns(UserWarning, match=f"not rectified.*{f'about {rows} px' if rows < 5 else ''}"):
        jaxcorr.load("sgm", max_disparity=64)(left, np.roll(right, rows, axis=0))


def test_real_rectified_pairs_have_level_rows(samples):
    for name, folder in (("middlebury-stereo", "MiddEval3"), ("kitti2015-stereo", "kitti2015")):
        for sample in open_dataset(name, samples / "stereo" / folder, mask="visible").samples:
            truth, known = sample.truth()
            nearest = distance_transform_edt(~known, return_distances=False, return_indices=True)
            assert row_offset(*sample.inputs(), truth[*nearest]) == 0
