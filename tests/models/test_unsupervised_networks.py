"""What UFlow, SMURF and Back2Future add to the networks that they start from."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorr
from jaxcorr import io, models
from jaxcorr.data import open_dataset
from jaxcorr.evaluate import evaluate
from jaxcorr.registry import find_method
from jaxcorr.registry.weights import shapes

KEY = jax.random.key(0)
TINY = models.PWCDesign(pyramid=(4, 4, 4), decoder=(4,), radius=1, normalise="map", residual=True)
IMAGES = np.random.default_rng(0).random((3, 16, 24, 3), np.float32)


def test_smurf_is_raft_without_batch_normalisation():
    smurf, raft = (shapes(find_method(name), {}) for name in ("smurf", "raft"))
    assert smurf == {key: shape for key, shape in raft.items() if "/norm/" not in key}


@pytest.mark.parametrize("normalise", ["map", "channel", "none"])
def test_normalised_costs_do_not_depend_on_the_features_strength(normalise):
    model = models.PWCNet(design=dataclasses.replace(TINY, pyramid=(4, 4), normalise=normalise), context=False)
    first, second = jax.random.normal(KEY, (2, 4, 6, 4))

    def run(gain):
        features = {2: gain * (first + 1)}, {2: gain * (second + 1)}
        return model.init_with_output(KEY, *features, method="match")[0].estimates[-1]

    assert np.allclose(*jax.jit(jax.vmap(run))(jnp.array([1.0, 5.0])), atol=1e-5) == (normalise != "none")


def test_levels_drop_out_only_in_training():
    model = models.PWCNet(design=TINY, context=False, level_dropout=0.25)
    variables = jax.jit(model.init)(KEY, *IMAGES[:2])

    @functools.partial(jax.jit, static_argnums=0)
    def dropped(training):
        images, rngs = np.broadcast_to(IMAGES[:2, None], (2, 200, 16, 24, 3)), {"dropout": KEY} if training else {}
        coarse, fine, _ = model.apply(variables, *images, keep_all=True, rngs=rngs).estimates
        unchanged = fine - jaxcorr.ops.resize_flow(coarse, (4, 6)), coarse
        return jnp.array([(jnp.abs(flow) < 1e-7).all(axis=(1, 2, 3)).mean() for flow in unchanged])

    assert not dropped(False).any()
    np.testing.assert_allclose(dropped(True), 0.25, atol=0.1)


@pytest.mark.rare
@pytest.mark.full
@pytest.mark.parametrize("velocity", ["hard", "soft"])
def test_back2future_reads_the_past(velocity):
    estimator = jaxcorr.load("back2future", weights="random", velocity=velocity)
    frames = np.random.default_rng(0).random((3, 2, 64, 64, 3), np.float32)
    frames[:2, 1] = frames[:2, 0]  # The two samples differ only in the previous frame.
    apply = jax.jit(
        lambda first, second, past: estimator.model.apply(estimator.variables, first, second, previous=past)
    )
    (future,), extras = apply(*frames)
    assert np.abs(future[0] - future[1]).mean() > 0.01 * np.abs(future).mean()
    assert np.array_equal(extras["past"][-1], -future) == (velocity == "hard")
    np.testing.assert_allclose(extras["shares"][-1].sum(axis=-1), 1, rtol=1e-5)
    result = estimator.replace(check=True)(*frames[:2, 0], previous=frames[2, 0])
    np.testing.assert_allclose(result.flow, future[0], atol=1e-5)


@pytest.fixture
def recalling():
    """A method whose flow is the mean of the previous frame, and -1 without one."""

    def recall(image1, image2, previous=None):
        return jnp.full((*image1.shape[:2], 2), -1 if previous is None else previous.mean())

    jaxcorr.register("recall", "flow", recall)
    return jaxcorr.load("recall")


def test_streams_and_clips_hand_on_the_previous_frame(recalling, tmp_path):
    frames = [np.full((4, 6), shade, np.uint8) for shade in (51, 102, 153, 204)]
    flows = [result.flow[0, 0, 0] for result in recalling.replace(check=True).stream(frames)]
    np.testing.assert_allclose(flows, [-1, 0.2, 0.4], rtol=1e-5)
    for number, frame in enumerate(frames):
        io.write_image(tmp_path / f"clip/{number}.png", frame)
    jaxcorr.video.write_flows(
        recalling, io.read_video(tmp_path / "clip"), jaxcorr.video.Outputs(tmp_path / "out", "flo")
    )
    np.testing.assert_allclose([io.read_flow(tmp_path / f"out/{n}.flo")[0][0, 0, 0] for n in range(3)], flows)
    with pytest.raises(ValueError, match="The previous frame is 6x3"):
        recalling(*frames[:2], previous=frames[2][:3])
    with pytest.raises(ValueError, match="variational cannot use a previous frame"):
        jaxcorr.load("variational")(*frames[:2], previous=frames[2])


def test_scoring_hands_on_the_previous_frame(recalling, tmp_path):
    for number in (1, 2, 3):
        io.write_image(tmp_path / f"clean/a/frame_000{number}.png", np.full((4, 6), 51 * number, np.uint8))
        io.write_flow(tmp_path / f"flow/a/frame_000{number}.flo", np.full((4, 6, 2), 0.2))
    report = evaluate(recalling, open_dataset("sintel", tmp_path))
    assert [row["epe"] for row in report.samples.values()] == pytest.approx([1.2 * 2**0.5, 0], abs=1e-5)
    assert report.protocol["options"]["previous"] == "given for 1 pairs"
