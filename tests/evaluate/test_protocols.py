"""Each benchmark's rules, on tiny data sets whose scores can be worked out on paper."""

import numpy as np
import pytest

import jaxcorr
from jaxcorr import io
from jaxcorr.data import open_dataset
from jaxcorr.evaluate import evaluate, score

NAN = np.nan


def images(root, *names, shape=(1, 4)):
    for name in names:
        io.write_image(root / name, np.zeros(shape, np.uint8))


def along_x(values):
    return np.dstack([np.array([values], float), np.zeros((1, len(values)))])


def constant(estimate, present=None):
    return lambda sample: (np.array(estimate, float), None if present is None else np.array(present, bool))


@pytest.mark.parametrize(("mask", "epe"), [(None, 17), ("visible", 2), ("occluded", 32)])
def test_sintel_scores_occluded_pixels_too_and_each_pass_on_its_own(tmp_path, mask, epe):
    root = tmp_path / "training"
    images(root, *(f"{group}/a/frame_000{n}.png" for group in ("clean", "final") for n in (1, 2, 3)))
    io.write_flow(root / "flow/a/frame_0001.flo", along_x([1, 3, 14, 50]))
    io.write_image(root / "occlusions/a/frame_0001.png", np.array([[False, False, True, True]]))
    report = score(constant(along_x([0] * 4)), open_dataset("sintel", tmp_path, mask=mask))
    assert {group: scores["epe"] for group, scores in report.scores.items()} == {"clean": epe, "final": epe}
    assert report.scores["clean"]["s10-40"] == (None if mask == "visible" else 14)
    assert report.protocol["left_out"] == ["clean/a/frame_0002", "final/a/frame_0002"]


def test_kitti_2015_pools_outliers_and_labels_both_averages_of_the_error(tmp_path):
    images(tmp_path, *(f"image_2/00000{n}_1{t}.png" for n in (0, 1) for t in (0, 1)))
    io.write_flow(tmp_path / "flow_occ/000000_10.png", along_x([104, 100, 100, NAN]))
    io.write_flow(tmp_path / "flow_occ/000001_10.png", along_x([108, NAN, NAN, NAN]))
    scores = score(constant(along_x([100] * 4)), open_dataset("kitti2015-flow", tmp_path)).scores["all"]
    assert scores == pytest.approx({"fl": 25, "epe": (4 / 3 + 8) / 2, "epe_pooled": 3, "density": 100})


def test_kitti_2012_uses_absolute_limits_on_visible_pixels_and_fills_from_the_background(tmp_path):
    images(tmp_path, "image_0/000000_10.png", "image_1/000000_10.png")
    io.write_disparity(tmp_path / "disp_noc/000000_10.png", [[104, 100, 153, NAN]])
    io.write_disparity(tmp_path / "disp_occ/000000_10.png", [[104, 100, 153, 9]])
    predict = constant([[100, NAN, 150, 150]], [[1, 0, 1, 1]])
    scores = score(predict, open_dataset("kitti2012-stereo", tmp_path)).scores["all"]
    assert [scores[key] for key in ("out_2", "out_3", "out_4", "density")] == pytest.approx(
        [200 / 3, 100 / 3, 0, 200 / 3]
    )
    assert score(predict, open_dataset("kitti2012-stereo", tmp_path, mask="occluded")).scores["all"]["epe"] == 141


def middlebury_scene(folder, truth, visible, width):
    images(folder, "im0.png", "im1.png", shape=(1, width))
    io.write_disparity(folder / "disp0GT.pfm", truth)
    io.write_image(folder / "mask0nocc.png", np.array(visible, np.uint8))
    (folder / "calib.txt").write_text("cam0=[9 0 1; 0 9 1; 0 0 1]\ndoffs=0\nbaseline=1\nndisp=5\nvmin=2\nvmax=3")


def test_middlebury_clips_counts_strictly_and_keeps_holes_apart(tmp_path):
    middlebury_scene(tmp_path / "trainingQ/A", [[2, 2, 5, 2, 2, np.inf]], [[255] * 4 + [128, 0]], 6)
    predict = constant([[3, 4, 99, 0, 5, 0]], [[1, 1, 1, 0, 1, 1]])
    scores = score(predict, open_dataset("middlebury-stereo", tmp_path)).scores["all"]
    assert [scores[key] for key in ("bad_0.5", "bad_1", "holes", "total_bad_1", "avg_error")] == [50, 25, 25, 50, 1]
    assert score(predict, open_dataset("middlebury-stereo", tmp_path, mask="all")).scores["all"]["bad_1"] == 40


def test_middlebury_scales_a_quarter_size_result_up_to_the_truth(tmp_path):
    middlebury_scene(tmp_path, np.full((4, 8), 8.0), np.full((4, 8), 255), 2)
    assert score(constant([[2.4, 2.6]]), open_dataset("middlebury-stereo", tmp_path)).scores["all"]["bad_2"] == 50


def test_a_registered_method_gets_ndisp_unless_it_has_a_range(tmp_path):
    middlebury_scene(tmp_path, np.zeros((1, 8)), np.full((1, 8), 255), 8)
    jaxcorr.register(
        "span", "stereo", lambda a, b, min_disparity, max_disparity: a[..., 0] + max_disparity - min_disparity
    )
    dataset = open_dataset("middlebury-stereo", tmp_path)
    assert evaluate(jaxcorr.load("span"), dataset).scores["all"]["avg_error"] == 5
    assert evaluate(jaxcorr.load("span", max_disparity=3), dataset).scores["all"]["avg_error"] == 3
    with pytest.raises(ValueError, match="needs a stereo method"):
        evaluate(jaxcorr.load("variational"), dataset)
    with pytest.raises(ValueError, match="NaN"):
        score(constant(np.full((1, 8), NAN)), dataset)


def test_depth_is_scored_relative_to_the_truth(scene_folder):
    dataset = open_dataset("mvsnet", scene_folder)
    report = score(lambda sample: (sample.truth().values * 1.03, None), dataset)
    expected = {"within_5": 100, "within_1": 0, "holes": 0, "abs_rel": 0.03}
    assert {name: report.scores["all"][name] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert len(report.protocol["left_out"]) == 4


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("kitti", {}, "kitti2015-flow"),
        ("sintel", {}, "files like training/clean.*sintel.is.tue"),
        ("middlebury-flow", {"mask": "visible"}, "no mask"),
        ("sintel", {"views": [1]}, r"leave out .*views"),
        ("kitti2015-flow", {}, "no flow truth"),
    ],
)
def test_wrong_names_folders_and_masks(tmp_path, name, options, message):
    images(tmp_path, "image_2/000000_10.png")
    with pytest.raises(ValueError, match=message):
        open_dataset(name, tmp_path, **options)
