"""The multi-view networks against one run of their PyTorch code, within five times its own rounding noise."""

import jax
import numpy as np

import jaxcorr
from jaxcorr import ops
from jaxcorr.geometry import Camera, Views
from jaxcorr.registry.inputs import check_views

FEATURES, DEPTH, CONFIDENCE, LOGITS, OTHER_PLANES = 5 * np.array([3e-5, 8e-4, 9e-4, 4e-3, 3e-4])


def run(samples, file, **options):
    estimator = jaxcorr.load(weights=samples.parent / "weights" / file, **options)
    reference = dict(np.load(samples.parent / f"weights/reference/{file.partition('.')[0]}.npz"))
    cameras = Camera(reference["intrinsics"], reference["extrinsics"][:, :3, :3], reference["extrinsics"][:, :3, 3])
    views = check_views(Views(ops.to_float(reference["images"]), cameras, np.array([0.92, 4.99])))

    def stages(model, views):
        features = model.encode(views.images)
        if "uniform" in reference:
            return features[3][0], model.search(features, views, reference["uniform"].transpose(1, 2, 0), True)
        return features[0], model.match(features, views, None, True)

    features, prediction = jax.jit(lambda *args: estimator.model.apply(*args, method=stages))(
        estimator.variables, views
    )
    np.testing.assert_allclose(features, reference.get("features", reference.get("features_stage3")), atol=FEATURES)
    if "logits" in reference:
        np.testing.assert_allclose(prediction.extras["logits"].transpose(2, 0, 1), reference["logits"], atol=LOGITS)
    # The four planes of a confidence change where the expected one crosses a whole number, as a winning plane does.
    step = 160 // len(reference["confidence"])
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
