"""The stereo networks against published weights, the papers' formulas and their own data."""

import jax
import numpy as np
import pytest
import safetensors.numpy

import jaxcorr
from jaxcorr import ops, train
from jaxcorr.data import middlebury_training, synthetic
from jaxcorr.models.stereo import cbmv
from jaxcorr.registry import find_method


def test_the_features_of_published_mc_cnn(samples):
    estimator = jaxcorr.load(weights=samples.parent / "weights/mccnn-fast-middlebury.pt")
    reference = np.load(samples.parent / "weights/reference/mccnn-fast-middlebury.npz")
    assert sum(leaf.size for leaf in jax.tree.leaves(estimator.variables)) == 148_352
    for side in ("left", "right"):
        image = ops.to_float(reference[f"{side}_grey"]).repeat(3, axis=-1)
        features = estimator.model.apply(estimator.variables, image, method="encode").features
        unit = features / np.linalg.norm(features, axis=-1, keepdims=True)
        np.testing.assert_allclose(unit[5:-5, 5:-5], reference[f"{side}_features"], atol=1e-4)


def test_the_accurate_mc_cnn_judges_joined_features(tmp_path):
    rng, arrays = np.random.default_rng(0), {}
    shapes = {f"conv_blocks.{2 * n}": (112, 112 if n else 1, 3, 3) for n in range(5)}
    shapes |= {f"fl_blocks.{2 * n}": shape for n, shape in enumerate([(384, 224), (384, 384), (384, 384), (1, 384)])}
    for key, shape in shapes.items():
        arrays[f"{key}.weight"] = rng.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape).astype("f4")
        arrays[f"{key}.bias"] = rng.normal(0, 0.1, shape[0]).astype("f4")
    safetensors.numpy.save_file(arrays, tmp_path / "weights")
    estimator, pair = jaxcorr.load("mc-cnn", weights=tmp_path / "weights"), rng.random((2, 4, 9, 3), "f4")

    def run(model):
        return model.encode(pair).features, model(*pair, min_disparity=1, max_disparity=4, keep_all=True).extras["cost"]

    (left, right), cost = jax.jit(lambda own: estimator.model.apply(own, method=run))(estimator.variables)
    x = np.concatenate([left[2, 7], right[2, 4]])
    for n in (0, 2, 4, 6):
        x = arrays[f"fl_blocks.{n}.weight"] @ x.clip(0) + arrays[f"fl_blocks.{n}.bias"]
    assert cost[2, 7, 2] == pytest.approx(1 - 1 / (1 + np.exp(-x[0])), abs=1e-5)


def test_the_features_of_cbmv_against_its_formulas():
    costs = (np.random.default_rng(1).random((4, 9, 5)) * cbmv._SIGMAS * 3).astype("f4")  # Disparities -1..3.
    features = jax.jit(cbmv.row_features, static_argnums=1)(list(costs), -1)
    for x, label in [(4, 2), (1, 0), (8, 4)]:
        own, match = costs[:, x, label], x - label + 1
        of_left = np.array([costs[:, x, n] for n in range(5) if 0 <= x - n + 1 < 9])
        of_right = np.array([costs[:, match + n - 1, n] for n in range(5) if 0 <= match + n - 1 < 9])
        expected = [own]
        for rivals in (of_left, of_right):
            bells = [np.exp(-((c - rivals.min(axis=0)) ** 2) / (2 * cbmv._SIGMAS.ravel() ** 2)) for c in (own, rivals)]
            expected += [(rivals.min(axis=0) + 1e-4) / (own + 1e-4), bells[0] / bells[1].sum(axis=0)]
        np.testing.assert_allclose(features[:, label, x], np.concatenate(expected), rtol=1e-4)


@pytest.mark.parametrize("name", ["cbmv", "learned-sgm"])
def test_shipped_weights_are_small_and_work_with_no_download(name):
    assert find_method(name).published["middlebury"].stat().st_size < 2e6
    left, right, (truth, _) = synthetic.stereo_pair(37, 53, disparity=6)
    result = jaxcorr.load(name, max_disparity=11)(left / np.float32(255), right / np.float32(255))
    assert np.mean(np.abs(result.disparity - truth) < 1) > 0.9


def test_no_scored_scene_is_trained_on(samples):
    trained, held_out = ({sample.name for sample in part.samples} for part in middlebury_training(samples / "stereo"))
    assert (len(trained), len(held_out), trained & held_out, "Art" in trained | held_out) == (20, 5, set(), False)


def test_an_augmented_crop_still_matches_at_its_disparity():
    left, right, truth = synthetic.stereo_pair(90, 140, disparity=20)
    sample = jaxcorr.data.Sample("card", lambda: (left, right), lambda: truth)
    for seed in range(12):
        images, disparity, valid, *_ = train.stereo._read_crop((32, 64), 16, 0, sample, np.random.default_rng(seed))
        (first, second), errors = ops.to_float(images), []
        for offset in (0, -0.5, 0.5):
            warped = ops.warp(second, np.stack([offset - disparity, 0 * disparity], axis=-1))
            errors.append(np.median(np.abs(warped - first)[valid & (disparity < np.arange(64))]))
        assert errors[0] < min(errors[1:])
        assert 0 < np.median(disparity[valid]) < 15
