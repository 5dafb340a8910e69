"""The networks against the PyTorch code: on published weights, and on drawn ones (see experiments/parity)."""

import dataclasses
import fnmatch
import functools
import hashlib
import json
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import unflatten_dict

import jaxcorr
from experiments.parity.caffe import ERROR_GAIN
from experiments.parity.draw import draw_pair, draw_weights
from jaxcorr import ops
from jaxcorr.data import synthetic
from jaxcorr.registry import find_method
from jaxcorr.registry.weights import find_weights, flatten

METHODS = {
    "torchvision-raft_large": "raft",
    "torchvision-raft_small": "raft-small",
    "ptlflow-raft": "raft",
    "ptlflow-raft_small": "raft-small",
    "ptlflow-pwcnet": "pwcnet",
    "ptlflow-pwcnet_nodc": "pwcnet",
}
# The method; and kernels at its start, its coarsest level and its end, which must each matter.
PYRAMIDS = {
    "ptlflow-flownets": ("flownets", "simple_down/level1_conv0", "simple_up/flow6", "simple_up/flow2"),
    "ptlflow-flownetc": ("flownetc", "stem/level1_conv0", "joint", "up/flow6"),
    "ptlflow-flownet2": ("flownet2", "joint", "stacked1_up/flow2", "stacked2_up/flow2", "fusion_up/flow2"),
    "sniklaus-spynet": ("spynet", "step0/conv0", "step5/flow"),
    "ptlflow-liteflownet": ("liteflownet", "matching5/conv0", "up_costs1", "smoothing1/distance1"),
    "ptlflow-irr_pwc": ("irr-pwc", "pyramid/level6_conv0", "motion/context/conv4", "motion_smoothing/conv0"),
    "ptlflow-maskflownet": ("maskflownet", "mask3", "aligned/level1_conv0", "second_warp2"),
    "ptlflow-maskflownet_s": ("maskflownet", "first_decoder6/conv0", "first_warp3", "fill2"),
    "ptlflow-vcn": ("vcn", "matching6/unet/down1/first/offsets", "matching2/score/pixels", "fusion2/flow"),
    "ptlflow-dicl": ("dicl", "encoder/down7/conv", "scorer6/unit0/conv", "context2/flow"),
}
CAFFE = {"ptlflow-flownet2": "caffe-flownet2", "ptlflow-liteflownet": "caffe-liteflownet"}


class Peer:
    def __init__(self, case, folder):
        self.record, self.path = np.load(Path(__file__).parent / f"fixtures/{case}.npz"), folder / "w"
        self.method = METHODS.get(case) or PYRAMIDS[case][0]
        self.weights = draw_weights(json.loads(str(self.record["shapes"])))

    def load(self, changes=(), **options):
        arrays = {key: np.array(value, order="C") for key, value in (self.weights | dict(changes)).items()}
        safetensors.numpy.save_file(arrays, self.path)
        return jaxcorr.load(self.method, weights=self.path, **options)

    def flow(self, changes=(), **options):
        step = int(self.record["subsampling"])
        return self.load(changes, **options)(*draw_pair(*self.record["size"])).flow[::step, ::step]

    def error(self, changes=(), **options):
        return np.abs(self.flow(changes, **options) - self.record["flow"]).max()


@pytest.mark.parametrize("case", METHODS)
def test_same_parameters_and_flow_as_the_peer(case, tmp_path):
    peer = Peer(case, tmp_path)
    assert sum(leaf.size for leaf in jax.tree.leaves(peer.load().variables["params"])) == peer.record["parameters"]
    assert peer.error() < 1e-3

    # The comparison can fail: it notices a window in the other order, and a first layer that is off by a pixel.
    if peer.method == "pwcnet":
        side, levels, stem, readers = 9, 1, "conv1a.0.weight", ["conv6_0.0.weight", "conv2_0.0.weight"]
    else:
        side, levels = 9 if peer.method == "raft" else 7, 4
        stem = next(key for key, value in peer.weights.items() if value.shape[1:] == (3, 7, 7))
        readers = [key for key, value in peer.weights.items() if value.shape[1:] == (4 * side**2, 1, 1)]
    assert peer.error({stem: np.roll(peer.weights[stem], 1, axis=-1)}) > 5e-3
    for key in readers:
        order = np.arange(peer.weights[key].shape[1])
        order[: levels * side**2] = order[: levels * side**2].reshape(levels, side, side).swapaxes(1, 2).ravel()
        assert peer.error({key: peer.weights[key][:, order]}) > 5e-3


def error_against_caffe(estimator, case):
    record, arrays = np.load(Path(__file__).parent / f"fixtures/{case}.npz"), flatten(estimator.variables)
    for key in fnmatch.filter(arrays, "params/smoothing?/conv0/kernel"):
        arrays[key] = arrays[key].at[:, :, 0].multiply(ERROR_GAIN)
    flow = estimator.replace(variables=unflatten_dict(arrays, sep="/"))(*draw_pair(*record["size"])).flow
    step = int(record["subsampling"])
    return np.abs(flow[::step, ::step] - record["flow"]).max() / np.ptp(record["flow"])


@pytest.mark.parametrize("case", PYRAMIDS)
def test_the_pyramid_networks_give_their_peers_flow(case, tmp_path):
    peer = Peer(case, tmp_path)
    peer.method, (_, *kernels) = None, PYRAMIDS[case]
    estimator, pair, step = peer.load(), draw_pair(*peer.record["size"]), int(peer.record["subsampling"])
    peer.path.unlink()  # It has up to 650 MB.
    if case in CAFFE:  # Such files run as their weights were trained, and as in ptlflow only on request.
        assert error_against_caffe(estimator, CAFFE[case]) < 1e-4
        estimator = estimator.replace(quirks=True)
    assert estimator.method.name == PYRAMIDS[case][0]
    assert sum(leaf.size for leaf in jax.tree.leaves(estimator.variables["params"])) == peer.record["parameters"]

    def error(estimator):
        flow = estimator(*pair).flow[::step, ::step]
        return np.abs(flow - peer.record["flow"]).max() / np.ptp(peer.record["flow"])

    assert error(estimator) < 1e-4
    for name in kernels:  # The comparison can fail: it notices one kernel that is off by a tap.
        arrays = flatten(estimator.variables)
        arrays[f"params/{name}/kernel"] = np.roll(arrays[f"params/{name}/kernel"], 1, axis=1)
        assert error(estimator.replace(variables=unflatten_dict(arrays, sep="/"))) > 3e-4, name
    if "occlusion" in peer.record:
        np.testing.assert_allclose(estimator.occlusion(*pair)[::step, ::step], peer.record["occlusion"], atol=1e-4)


def test_vcn_takes_the_mean_colour_of_its_checkpoint(tmp_path):
    estimator = Peer("ptlflow-vcn", tmp_path).load({"extra_params.mean_bgr_L": np.array([0.25, 0.5, 0.75])})
    assert estimator.variables["batch_stats"]["colour"].tolist() == [0.75, 0.5, 0.25]


def test_spynet_is_read_by_the_keys_of_the_module_too(tmp_path):
    peer = Peer("sniklaus-spynet", tmp_path)
    expected = peer.load().variables
    peer.weights = {key.replace("module", "net"): value for key, value in peer.weights.items()}
    np.testing.assert_equal(jax.device_get(peer.load().variables), jax.device_get(expected))


def test_the_original_pwcnet_reads_blue_first_and_aligns_no_corners(tmp_path):
    peer = Peer("ptlflow-pwcnet", tmp_path)
    original = {"deconv2.weight": np.zeros((2, 2, 4, 4)), "conv1a.0.weight": peer.weights["conv1a.0.weight"][:, ::-1]}
    assert peer.load(original).options["align_corners"] == "never"
    assert peer.error(original, align_corners="always") < 1e-3


def test_ptlflows_copies_of_the_original_pwcnet_are_known_by_their_hash(tmp_path):
    peer, method = Peer("ptlflow-pwcnet", tmp_path), find_method("pwcnet")
    assert peer.load().options["align_corners"] == "always"
    copies, *others = method.layouts
    assert copies.files == (method.published["sintel"].sha256, method.published["things"].sha256)
    copies = dataclasses.replace(copies, files=(hashlib.sha256(peer.path.read_bytes()).hexdigest()[:8],))
    variables, settings, _ = find_weights(dataclasses.replace(method, layouts=(copies, *others)), peer.path, {})
    assert settings["align_corners"] == "never"
    red = flatten(variables)["params/pyramid/level1_conv0/kernel"][:, :, 0]
    np.testing.assert_array_equal(red, peer.weights["conv1a.0.weight"][:, 2].transpose(1, 2, 0))


@pytest.mark.parametrize("quirks", [False, True])
def test_a_file_saved_before_the_option_caffe_runs_as_it_did(tmp_path, quirks):
    arrays = flatten(Peer("ptlflow-liteflownet", tmp_path).load().variables)
    jaxcorr.io.write_weights(
        tmp_path / "a.safetensors", jaxcorr.io.WeightFile(arrays, "liteflownet", {"quirks": quirks})
    )
    options = jaxcorr.load(weights=tmp_path / "a.safetensors").options
    assert (options["caffe"], options["quirks"]) == (False, quirks)


@pytest.fixture(scope="module")
def published(samples):
    weights = samples.parent / "weights"
    return jaxcorr.load("raft-small", weights=weights / "raft-small.pth"), dict(
        np.load(weights / "reference/raft-small.npz")
    )


@pytest.mark.parametrize("correlation", ["dense", "low-memory"])
def test_published_raft_small(published, correlation):
    estimator, reference = published
    flow = estimator.replace(correlation=correlation)(reference["image1"], reference["image2"]).flow
    np.testing.assert_allclose(flow, reference["flow"], atol=1e-3)


@pytest.mark.full
def test_every_stage_of_published_raft_small(published):
    estimator, reference = published
    apply = functools.partial(estimator.replace(iterations=1).model.apply, estimator.variables)
    images = ops.to_float(np.stack([reference["image1"], reference["image2"]]))
    features = jax.jit(functools.partial(apply, method="encode"))(images).features
    np.testing.assert_allclose(features[0], reference["features1"], atol=1e-4)
    windows = ops.correlation_lookup(*features, radius=3)(ops.pixel_grid(*features.shape[1:3]))
    np.testing.assert_allclose(windows, reference["lookup_iter1"], atol=2e-4)
    np.testing.assert_allclose(jax.jit(apply)(*images).extras["coarse_flow"], reference["flow_low_iter1"], atol=1e-4)


@pytest.mark.full
def test_bfloat16_is_close(published):
    estimator, reference = published
    flow = estimator.replace(dtype="bfloat16")(reference["image1"], reference["image2"]).flow
    assert flow.dtype == np.float32
    assert 1e-4 < np.linalg.norm(flow - reference["flow"], axis=-1).mean() < 0.05


@pytest.mark.full
def test_a_warm_start_saves_updates(published):
    hasty, (*pair, (truth, _)) = published[0].replace(iterations=1), synthetic.flow_pair(131, 157, motion=(30, -14))
    cold, warm = (np.abs(hasty(*pair, initial_flow=k * truth).flow - truth).mean() for k in (0, 1))
    assert warm < 0.5 * cold


@pytest.mark.full
def test_the_backward_pass_on_shared_features_is_that_of_the_swapped_pair(published):
    estimator, reference = published
    pair = reference["image1"], reference["image2"]
    expected = jaxcorr.classical.flow_confidence(*pair, estimator(*pair).flow, estimator(*pair[::-1]).flow)
    np.testing.assert_allclose(estimator.replace(check=True)(*pair).confidence, expected, atol=1e-3)
