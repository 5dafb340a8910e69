"""The multi-view networks against one run of their PyTorch code, on published weights or on drawn ones."""

import functools
import json
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import unflatten_dict

import jaxcorr
from experiments.parity.draw import draw_views, draw_weights
from jaxcorr import ops
from jaxcorr.geometry import Camera, Views
from jaxcorr.registry.inputs import check_views
from jaxcorr.registry.weights import flatten

FEATURES, DEPTH, CONFIDENCE, LOGITS, OTHER_PLANES = 5 * np.array([3e-5, 8e-4, 9e-4, 4e-3, 3e-4])  # Their own noise.


def transposed_for_inverse(cameras):
    """What R-MVSNet's code makes of the file's rotations, which are rounded at 3e-6."""
    rotations = cameras.rotation.astype(float)
    centres = -np.einsum("vji,vj->vi", rotations, cameras.translation)
    shifts = np.einsum("vij,vj->vi", rotations, centres[0] - centres)
    return Camera(cameras.intrinsics, np.r_[np.eye(3)[None], rotations[1:] @ rotations[0].T], shifts)


def run(samples, file, **options):
    estimator = jaxcorr.load(weights=samples.parent / "weights" / file, **options)
    reference = dict(np.load(samples.parent / f"weights/reference/{file.partition('.')[0]}.npz"))
    cameras = Camera(reference["intrinsics"], reference["extrinsics"][:, :3, :3], reference["extrinsics"][:, :3, 3])
    if estimator.method.name == "r-mvsnet":
        cameras = transposed_for_inverse(cameras)
    views = check_views(Views(ops.to_float(reference["images"]), cameras, np.array([0.92, 4.99])))

    def stages(model, views):
        features = model.encode(views.images)
        if "uniform" in reference:
            return features[3][0], model.search(features, views, reference["uniform"].transpose(1, 2, 0), True)
        return features[0], model.match(features, views, None, True)

    features, prediction = jax.jit(functools.partial(estimator.model.apply, method=stages))(estimator.variables, views)
    every, suffix = (4, "_every4") if "logits_every4" in reference else (1, "")
    expected = reference.get(f"features{suffix}", reference.get("features_stage3"))
    np.testing.assert_allclose(features[::every, ::every], expected, atol=FEATURES)
    if "logits" in prediction.extras:
        logits = prediction.extras["logits"][::every, ::every].transpose(2, 0, 1)
        np.testing.assert_allclose(logits, reference[f"logits{suffix}"], atol=LOGITS)
    # The four planes of a confidence change where the expected one crosses a whole number, as a winning plane does.
    step = reference["images"].shape[1] // len(reference["confidence"])
    differences = np.abs(prediction.extras["confidence"][::step, ::step] - reference["confidence"])
    assert np.mean(differences > CONFIDENCE) <= OTHER_PLANES
    return sum(leaf.size for leaf in jax.tree.leaves(estimator.variables["params"])), prediction.estimates, reference


def test_mvsnet(samples):
    parameters, (first, last), reference = run(samples, "mvsnet.ckpt", planes=48)
    assert parameters == 338_129
    np.testing.assert_allclose([first, last[::4, ::4]], [reference["depth"]] * 2, atol=DEPTH)


def test_rmvsnet(samples):
    parameters, (planes, _), reference = run(samples, "rmvsnet.pth", planes=48, inverse=False, refinements=0)
    assert parameters == 799_365
    assert np.mean(np.abs(planes - reference["depth"]) > 1e-4) <= OTHER_PLANES


def test_patchmatchnet(samples):
    parameters, estimates, reference = run(samples, "patchmatchnet.ckpt")
    stored = jaxcorr.io.read_weights(samples.parent / "weights/patchmatchnet.ckpt").arrays
    never_run = ("_1.evaluation.pixel", "_2.evaluation.pixel", "_1.propa")
    unused = [
        a.size for key, a in stored.items() if key[10:].startswith(never_run) and key.endswith(("weight", "bias"))
    ]
    assert parameters + sum(unused) == 222_632
    names = [f"depth_stage{stage}_iter{n}" for stage, n in ((3, 1), (3, 2), (2, 1), (2, 2), (1, 1))]
    for estimate, name in zip(estimates, [*names, "depth"], strict=True):
        np.testing.assert_allclose(estimate, reference[name], atol=DEPTH)


@pytest.mark.optimised
@pytest.mark.parametrize(("data", "options"), [("dtu", {}), ("blended", {"inverse": False})])
def test_aa_rmvsnet(samples, data, options):
    """The reference's planes are even in depth, which only the weights from DTU choose by themselves."""
    parameters, (planes,), reference = run(samples, f"aa-rmvsnet-{data}.ckpt", planes=48, **options)
    assert parameters == 187_203
    assert np.mean(np.abs(planes - reference["depth"]) > 1e-4) <= OTHER_PLANES


# The method, its options, and kernels that must each matter.
DRAWN = {
    "casmvsnet": ("casmvsnet", {}, "encoder/unit2/conv", "regulariser2/up0/conv", "projection0"),
    "ucsnet": ("ucsnet", {}, "up0/conv", "regulariser1/level0/conv"),
    "cvp-mvsnet": ("cvp-mvsnet", {"levels": 3}, "encoder/level0_conv0", "regulariser/back"),
    "transmvsnet": ("transmvsnet", {}, "window2/deform1/guide", "transformer/across3/attention/value"),
    "d2hc": ("aa-rmvsnet", {"planes": 12, "inverse": False}, "features/wide2/conv", "regulariser/gate/stem/conv"),
}


@pytest.mark.parametrize("case", DRAWN)
def test_drawn_weights_in_the_authors_layout_give_their_depths(case, tmp_path):
    record, (method, options, *kernels) = np.load(Path(__file__).parent / f"fixtures/authors-{case}.npz"), DRAWN[case]
    unused = {"depth_refine.conv1.conv.weight": np.ones(1, "f4")} if method == "cvp-mvsnet" else {}
    weights = draw_weights(json.loads(str(record["shapes"]))) | unused
    safetensors.numpy.save_file({key: np.array(value, order="C") for key, value in weights.items()}, tmp_path / "w")
    estimator, (images, *cameras, ends) = jaxcorr.load(weights=tmp_path / "w", **options), draw_views(*record["size"])
    assert estimator.method.name == method
    assert sum(leaf.size for leaf in jax.tree.leaves(estimator.variables["params"])) == record["parameters"]
    apply = jax.jit(functools.partial(estimator.model.apply, keep_all=True))

    def share_off(arrays):
        """By over 1e-4 of the range, in the worst stage. Rounding may change a winning plane."""
        estimates = apply(unflatten_dict(arrays, sep="/"), Views(images, Camera(*cameras), ends)).estimates
        return max(
            np.mean(np.abs(depth - record[f"depth{n}"]) > 1e-4 * np.ptp(ends)) for n, depth in enumerate(estimates)
        )

    arrays = flatten(estimator.variables)
    assert share_off(arrays) <= (0 if estimator.method.differentiable else 0.005)
    for key in (f"params/{name}/kernel" for name in kernels):
        assert share_off(arrays | {key: np.roll(arrays[key], 1, axis=1)}) > 0.02, key
