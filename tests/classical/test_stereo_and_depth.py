import sys
import warnings

import jax
import numpy as np
import pytest

import jaxcorr
from jaxcorr import classical, ops
from jaxcorr.data import synthetic


@pytest.mark.parametrize("method", [name for name in jaxcorr.methods("stereo") if name != "mc-cnn"])  # No download.
def test_the_left_band_is_matched_wherever_the_right_image_shows_it(method):
    left, right, (truth, _) = synthetic.stereo_pair(60, 120, disparity=10)
    result = jaxcorr.load(method, max_disparity=64)(left, right)
    band = np.s_[:, 12:30]
    assert (np.abs(result.disparity - truth)[band] < 1).mean() > 0.98
    assert result.valid[band].mean() > 0.9
    assert result.valid[:, :3].mean() < 0.5


@pytest.mark.parametrize(("shift", "low", "high"), [(0, 0, 5), (-7, -13, 4), (-7, -9, -2), (21, 17, 500)])
def test_zero_and_negative_disparities_and_any_range(shift, low, high):
    left = synthetic.stereo_pair(60, 120)[0]
    result = jaxcorr.load("sgm", min_disparity=low, max_disparity=high)(left, np.roll(left, -shift, axis=1))
    np.testing.assert_allclose(result.disparity[:, 30:-30], shift, atol=0.3)
    assert result.valid[:, 30:-30].all()


def test_the_fit_beats_whole_pixels():
    left, right, (truth, _) = synthetic.stereo_pair(60, 120, disparity=10.5)
    error = np.abs(jaxcorr.load("sgm", max_disparity=64)(left, right).disparity - truth)
    assert np.median(error) < 0.6 * np.median(np.abs(truth.round() - truth))


@pytest.mark.parametrize("disparity", [5, 40, 100])
def test_the_found_range_covers_the_truth_without_much_waste(disparity):
    low, high = classical.find_disparity_range(*synthetic.stereo_pair(200, 400, disparity=disparity)[:2])
    assert low == (-4 if disparity == 5 else 0)  # The wall is at half of it, and needs a margin.
    assert disparity < high <= 1.3 * disparity + 20
    assert high % 16 == 0


def test_the_found_range_takes_both_signs_for_converged_cameras():
    left, right, (truth, _) = synthetic.stereo_pair(200, 400, disparity=40)
    with warnings.catch_warnings(action="ignore"):
        disparity = jaxcorr.load("sgm")(left, np.roll(right, 28, axis=1)).disparity
    assert (np.abs(disparity - (truth - 28)) < 1).mean() > 0.9


@pytest.mark.parametrize("options", [{}, {"max_disparity": 64}])
def test_only_a_swapped_pair_is_warned_about(options):
    left, right, *_ = jaxcorr.data.motorcycle()
    with warnings.catch_warnings(action="error"):
        jaxcorr.load("sgm", **options)(left, right)
    with pytest.warns(UserWarning, match="swapped"):
        jaxcorr.load("sgm", **options)(right, left)


def test_a_range_far_too_short_is_warned_about():
    with pytest.warns(UserWarning, match="seems to need"):
        jaxcorr.load("sgm", max_disparity=8)(*synthetic.stereo_pair(200, 400, disparity=100)[:2])


def test_under_jit_the_range_must_be_given():
    with pytest.raises(ValueError, match="max_disparity=64"):
        jax.jit(jaxcorr.load("sgm"))(np.zeros((8, 8)), np.zeros((8, 8)))


def share_within_5_percent(views, truth, **options):
    return (np.abs(jaxcorr.load("plane-sweep", **options)(views).depth - truth) < 0.05 * truth).mean()


def test_the_sweep_survives_an_occluded_view_and_another_exposure():
    views, (truth, _) = synthetic.calibrated_views(60, 90)
    clean = share_within_5_percent(views, truth)
    views.images[1] = synthetic.flow_pair(60, 90, seed=7)[0]
    views.images[2] //= 3
    assert share_within_5_percent(views, truth) > clean - 0.03 > 0.87


def test_the_sweep_does_not_depend_on_the_scene_s_unit_or_origin():
    views, (truth, _) = synthetic.calibrated_views(60, 90)
    translation = 1000 * views.cameras.translation + (4e9, -5e9, 1e8)  # Millimetres, in map coordinates.
    moved = views._replace(
        cameras=views.cameras._replace(translation=translation), depth_range=1000 * views.depth_range
    )
    assert share_within_5_percent(moved, 1000 * truth) == pytest.approx(share_within_5_percent(views, truth), abs=0.005)


def test_one_source_and_planes_even_in_depth():
    views, (truth, _) = synthetic.calibrated_views(60, 90, sources=1)
    assert share_within_5_percent(views, truth, inverse=False, planes=64) > 0.75
    assert not jaxcorr.load("plane-sweep", inverse=False, planes=64)(views).valid[:, :2].any()  # Outside the source.


@pytest.mark.parametrize("rows", [6, 20])
def test_a_pair_that_is_not_rectified_is_warned_about(rows):
    left, right, *_ = jaxcorr.data.motorcycle()
    with pytest.warns(UserWarning, match="rectified"):
        jaxcorr.load("sgm", max_disparity=64)(left, np.roll(right, rows, axis=0))


def test_blank_regions_are_not_valid():
    assert not jaxcorr.load("sgm", max_disparity=11)(*np.zeros((2, 37, 53, 3), np.float32)).valid.any()


@pytest.mark.rare
@pytest.mark.full
def test_finer_planes_keep_the_valid_pixels(samples):
    views = jaxcorr.io.read_scene(samples / "mvs/hololens_table").views(1)
    coarse, fine = (jaxcorr.load("plane-sweep", planes=planes)(views).valid.mean() for planes in (128, 384))
    assert fine > 0.85 * coarse > 0.5


def test_a_sweep_in_bands_equals_one_of_the_whole_image(monkeypatch):
    module, views = sys.modules["jaxcorr.classical.plane_sweep"], synthetic.calibrated_views(23, 30)[0]
    cameras = views.cameras.select(0), views.cameras.select(slice(1, None))
    job = ops.standard_grey(views.images), *cameras, jax.numpy.linspace(2.0, 5.0, 4), 5
    whole = module._sweep(*job).astype(int)
    monkeypatch.setattr(module, "_BAND", 10 if jax.default_backend() != "cpu" else 160)
    difference = np.abs(module._sweep(*job) - whole)
    assert difference.max() <= 1
    assert difference.mean() < 0.01
