"""Stereo on scenes whose true disparity is known by construction: range ends, plain walls and small objects."""

import warnings

import cv2
import jax
import numpy as np
import pytest
from scipy import ndimage

import jaxcorr
from jaxcorr import classical, io
from jaxcorr.classical.surfaces import fit_surfaces
from jaxcorr.cli.stereo import _storable

SMALL, LARGE = (60, 120), (150, 260)
METHODS = [name for name in jaxcorr.methods("stereo") if name != "mc-cnn"]  # No download.


def texture(shape, sigma, seed=0):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return 0.5 + 0.12 * values / values.std()


def photograph(*images, noise=1.0):
    rng = np.random.default_rng(1)
    noisy = (255 * image + rng.normal(0, noise, image.shape) for image in images)
    return [np.dstack([image.round().clip(0, 255).astype(np.uint8)] * 3) for image in noisy]


def wall(size, disparity, sigma=1.5):
    """A textured wall that faces the cameras."""
    paint, (y, x) = texture((size[0], 3 * size[1]), sigma), np.indices(size)
    return [ndimage.map_coordinates(paint, [y, x + size[1] + shift]) for shift in (0, disparity)]


@pytest.mark.parametrize("method", METHODS)
def test_the_ends_of_a_range_are_valid_and_what_lies_beyond_them_is_not(method):
    estimator = jaxcorr.load(method, max_disparity=64)
    for truth, inside in [(0, True), (63, True), (-1.3, False), (64.3, False)]:
        with warnings.catch_warnings(action="ignore"):
            disparity, _, valid = (np.asarray(a)[:, 70:-5] for a in estimator(*photograph(*wall(SMALL, truth))))
        assert 0 <= disparity.min() <= disparity.max() <= 63
        assert valid.mean() > 0.9 if inside else valid.mean() < 0.05, truth
        assert not inside or np.median(np.abs(disparity - truth)) < 0.15


def test_a_winner_on_the_edge_of_a_volume_is_not_valid():
    for label, valid in [(0, False), (1, True), (4, True), (5, False)]:
        cost = np.broadcast_to(np.abs(np.arange(6.0) - label), (12, 30, 6))
        assert (classical.read_disparity(cost).valid[:, 10:] == valid).all()


@pytest.mark.parametrize("truth", [-2.0, -0.4, 0.0, 0.6])
def test_the_found_range_of_a_distant_scene_has_a_margin(truth):
    low, high = classical.find_disparity_range(*photograph(*wall(LARGE, truth)))
    assert truth - 8 <= low <= truth - 1
    assert high == 16


@pytest.mark.parametrize(("size", "side", "sigma"), [(LARGE, 14, 0.7), ((240, 740), 20, 1.0), ((130, 1280), 36, 3.0)])
def test_the_found_range_holds_a_small_near_object(size, side, sigma):
    (left, right), near = wall(size, 6.5, sigma), size[1] // 5
    left[61 : 61 + side, near + 50 :][:, :side] = right[61 : 61 + side, 50 : 50 + side] = texture((side,) * 2, sigma, 3)
    assert near < classical.find_disparity_range(*photograph(left, right, noise=2))[1] < 1.5 * near + 16


def test_disparities_over_half_the_width_are_found_without_a_warning():
    with warnings.catch_warnings(action="error"):
        disparity, _, valid = jaxcorr.load("sgm")(*photograph(*wall((70, 120), 75)))
    assert np.mean((np.abs(disparity - 75) < 0.5)[:, 80:] & valid[:, 80:]) > 0.95


def test_planes_continue_a_slanted_surface_and_stop_at_an_edge():
    y, x = np.indices((96, 160), np.float32)
    truth, guide = np.where(x < 83, 10 + 0.05 * x + 0.2 * y, 50 - 0.1 * x), 2.0 * (x < 83)
    known = (np.abs(y - 48) > 20) | (np.abs(x - 80) > 45)
    clutter, others = (
        np.random.default_rng(0).uniform(0, 60, (12, 20)).repeat(8, 0).repeat(8, 1),
        (known, known, [guide]),
    )
    (surface, inliers), (_, by_chance) = (
        jax.jit(fit_surfaces)(*(np.float32(array) for array in (np.where(known, values, 99), *others)))
        for values in (truth, clutter)
    )
    assert (np.quantile(np.abs(surface - truth)[~known], [0.5, 0.95]) < [0.2, 1]).all()
    assert np.median(inliers) > 3 * np.median(by_chance)


def plain_wall(noise):
    """A wall that slants along both axes, and has texture only around its rim."""
    (y, x), paint = np.indices(LARGE), texture((LARGE[0], LARGE[1] + 40), 1.0)
    paint[18:-18, 40:240] = 0.5
    truth = 6 + 0.03 * x + 0.08 * y
    seen = ndimage.map_coordinates(paint, [y, (x + 6 + 0.08 * y) / 0.97])
    return *photograph(paint[:, : LARGE[1]], seen, noise=noise), truth


@pytest.mark.parametrize("noise", [0, 3])
def test_a_plain_wall_is_filled_with_its_plane_and_blamed_on_its_texture(noise):
    left, right, truth = plain_wall(noise)
    with pytest.warns(UserWarning, match="lack of texture") as caught:
        disparity, _, valid = jaxcorr.load("sgm", max_disparity=32)(left, right)
    assert "rectif" not in str(caught[0].message)
    error, middle = np.abs(disparity - truth), np.s_[18:-18, 40:240]
    assert noise or np.mean(error[middle] < 1) > 0.9  # In pure noise, it can only be marked as not valid.
    assert np.mean((error > 1.5)[middle] & valid[middle]) < 0.02


@pytest.mark.parametrize("rows", [2, 9, -30])
def test_the_offset_of_the_rows_is_measured(rows):
    left, right = photograph(*wall(LARGE, 7))
    with pytest.warns(UserWarning, match=f"not rectified.*about {abs(rows)} px"):
        jaxcorr.load("sgm", max_disparity=32)(left, np.roll(right, rows, axis=0))


def test_unrelated_images_and_slanted_stripes_are_not_called_unrectified():
    y, x = np.indices(LARGE)
    stripes = [np.interp(x + 2 * y + shift, np.arange(700), texture(700, 2.0)) for shift in (0, 40)]
    for pair in (stripes, [texture(LARGE, 1.5, seed) for seed in (0, 1)]):
        with warnings.catch_warnings(record=True, action="always") as caught:
            jaxcorr.load("sgm", max_disparity=32)(*photograph(*pair))
        assert not [each for each in caught if "not rectified" in str(each.message)]


def test_a_jump_is_made_only_if_it_saves_more_than_p2():
    """No edge lowers the penalty here, and a path saves about 35 at each of the square's 16 pixels: 560 in all."""
    left, right = wall(LARGE, 4, 0.7)
    right[70:86, 80:96] = left[70:86, 100:116] = texture((16, 16), 0.7, 5)
    pair, options = photograph(left, right), {"max_disparity": 32, "contrast": 1e6, "p1": 30.0}
    found = [np.median(jaxcorr.load("sgm", p2=p2, **options)(*pair).disparity[74:82, 104:112]) for p2 in (85.0, 700.0)]
    np.testing.assert_allclose(found, [20, 4], atol=1)


def test_a_png_holds_a_distant_scene_but_for_its_negative_disparities(tmp_path):
    path = tmp_path / "disparity.png"
    io.write_disparity(path, *_storable(path, np.array([[-2.0, -0.2, 3.0]]), None))
    assert cv2.imread(str(path), cv2.IMREAD_UNCHANGED).tolist() == [[0, 1, 768]]
