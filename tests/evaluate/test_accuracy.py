"""The default settings on real data with ground truth."""

import numpy as np
import pytest

import jaxcorr
from experiments.benchmarks import accuracy
from jaxcorr.data import open_dataset
from jaxcorr.evaluate import evaluate

pytestmark = [pytest.mark.full, pytest.mark.optimised]
many_sizes = pytest.mark.optimised(many_sizes=True)


@many_sizes
@pytest.mark.parametrize(
    ("method", "options", "name", "folder", "mask", "count", "measure", "limit"),
    [
        ("sgm", {}, "middlebury-stereo", "stereo/MiddEval3", "visible", 7, "bad_1", 8.5),
        ("sgm", {}, "middlebury-stereo", "stereo/middlebury_v2", "visible", 2, "bad_1", 4.0),
        ("sgm", {}, "middlebury-stereo", "stereo/middlebury2005/Dolls", "visible", 1, "bad_1", 8.0),
        ("sgm", {"max_disparity": 128}, "kitti2015-stereo", "stereo/kitti2015", "visible", 6, "d1", 6.26),
        ("sgm", {}, "kitti2015-stereo", "stereo/kitti2015", "visible", 6, "d1", 7.0),
        ("belief-propagation", {}, "middlebury-stereo", "stereo/middlebury_v2/tsukuba", "visible", 1, "bad_1", 2.5),
        ("belief-propagation", {}, "middlebury-stereo", "stereo/middlebury_v2/venus", "visible", 1, "bad_1", 2.5),
        ("variational", {}, "middlebury-flow", "flow/middlebury", "all", 4, "epe", 0.18),
        ("variational", {"preset": "fast"}, "middlebury-flow", "flow/middlebury", "all", 4, "epe", 0.361),
        ("variational", {}, "sintel", "flow/sintel", "all", 6, "epe", 4.71),
        ("epicflow", {"check": True}, "sintel", "flow/sintel", "all", 6, "epe", 2.6),
        ("epicflow", {}, "middlebury-flow", "flow/middlebury", "all", 4, "epe", 0.17),
        ("deepflow", {}, "sintel", "flow/sintel", "all", 6, "epe", 4.0),
        ("horn-schunck", {}, "middlebury-flow", "flow/middlebury", "all", 4, "epe", 0.36),
    ],
)
def test_pairs(samples, method, options, name, folder, mask, count, measure, limit):
    report = evaluate(jaxcorr.load(method, **options), open_dataset(name, samples / folder, mask=mask))
    assert report.protocol["scored"] == count
    assert np.mean([scores[measure] for scores in report.scores.values()]) <= limit


@many_sizes
def test_sgm_fills_the_plain_walls_of_eth3d(samples):
    report = evaluate(jaxcorr.load("sgm"), accuracy.eth3d(samples / "stereo/eth3d"))
    assert report.protocol["scored"] == 7
    assert report.scores["all"]["bad_1"] <= 5.0


@pytest.mark.rare
@pytest.mark.parametrize("column", [0, 2])
def test_learned_sgm_has_clearly_fewer_errors_than_sgm(samples, column):
    _, dataset, measure, reach = accuracy.columns("stereo", samples)[column]
    learned, plain = (
        evaluate(jaxcorr.load(name, max_disparity=reach), dataset).scores["all"][measure]
        for name in ("learned-sgm", "sgm")
    )
    assert learned <= 0.85 * plain


@many_sizes
@pytest.mark.parametrize(("task", "column"), [("stereo", 0), ("flow", 1)])
def test_the_default_s_confidence_finds_its_errors(samples, task, column):
    assert accuracy.confidence(jaxcorr.methods(task)[0], accuracy.columns(task, samples)[column]) <= 0.4


@pytest.mark.parametrize(("scene", "floor"), [("hololens_table", 73.6), ("hololens_sofa", 81.1), ("tartanair", 96.2)])
def test_views(samples, scene, floor):
    report = evaluate(jaxcorr.load("plane-sweep"), open_dataset("mvsnet", samples / "mvs" / scene, views=[2]))
    assert report.scores["all"]["within_5"] >= floor


@pytest.mark.parametrize(
    ("file", "originals"),
    [
        ("mvsnet.ckpt", (75.8, 82.9, 85.6)),
        pytest.param("rmvsnet.pth", (69.8, 79.4, 72.9), marks=pytest.mark.rare),
        pytest.param("patchmatchnet.ckpt", (69.9, 82.1, 93.3), marks=pytest.mark.rare),
    ],
)
def test_multi_view_networks_score_as_the_originals(samples, file, originals):
    estimator = jaxcorr.load(weights=samples.parent / "weights" / file)
    for scene, original in zip(("hololens_table", "hololens_sofa", "tartanair"), originals, strict=True):
        report = evaluate(estimator, open_dataset("mvsnet", samples / "mvs" / scene, views=[2]))
        assert report.scores["all"]["within_5"] >= original - 1


@pytest.mark.parametrize(
    ("name", "folder", "original"), [("middlebury-flow", "middlebury", 0.380), ("sintel", "sintel", 2.104)]
)
def test_raft_small_scores_as_the_original(samples, name, folder, original):
    estimator = jaxcorr.load("raft-small", weights=samples.parent / "weights/raft-small.pth")
    report = evaluate(estimator, open_dataset(name, samples / "flow" / folder))
    assert np.mean([scores["epe"] for scores in report.scores.values()]) == pytest.approx(original, rel=0.01)
    assert report.protocol["weights"].endswith("raft-small.pth")


def test_raft_is_padded_below_on_kitti_and_its_confidence_finds_its_errors(samples):
    estimator = jaxcorr.load("raft-small", weights=samples.parent / "weights/raft-small.pth", check=True)
    dataset = open_dataset("kitti2015-flow", samples / "flow/kitti2015")
    assert evaluate(estimator, dataset).protocol["options"]["padding"] == "bottom"
    (sample,) = dataset.samples
    flow, confidence, valid = map(np.asarray, estimator.replace(padding="bottom")(*sample.inputs()))
    truth, known = sample.truth()
    error = np.linalg.norm(flow - truth, axis=-1)
    assert error[known & (confidence > 0.8)].mean() < error[known & valid].mean() < 0.5 * error[known].mean()
