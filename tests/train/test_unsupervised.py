import dataclasses
import functools

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxcorr
from jaxcorr import io, losses, models, ops, train
from jaxcorr.data import layered, open_footage, synthetic
from jaxcorr.train import footage, labels

KEY = jax.random.key(0)
WIDE = synthetic.flow_pair(48, 160)[0]


def write_clip(folder, frames):
    for number, frame in enumerate(frames):
        folder.mkdir(exist_ok=True)
        cv2.imwrite(
            str(folder / f"{number}.png"), frame[..., [2, 1, 0, 3][: frame.shape[2]]] if frame.ndim == 3 else frame
        )
    return folder


@pytest.fixture
def pan(tmp_path):
    """Everything moves 2 px to the left."""
    return write_clip(tmp_path / "pan", [WIDE[:, 2 * number : 2 * number + 64] for number in range(4)])


def example(feed, seed=0):
    return jax.jit(feed.prepare)(jax.random.key(seed), feed.read(feed.examples[0], np.random.default_rng(seed)))


def batch_of(feed, seeds=(0, 1)):
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *(example(feed, seed) for seed in seeds))


class Drift(nn.Module):
    """One flow for all pixels, reversed for the second of the two directions. It is no `FlowNetwork`."""

    @nn.compact
    def __call__(self, image1, image2, keep_all=False):
        motion = self.param("motion", nn.initializers.zeros, (2,)) * jnp.array([1, -1])[:, None, None, None]
        return models.Prediction((jnp.broadcast_to(motion, (*image1.shape[:-1], 2)),), {})


def drift(x, y=0.0):
    return train.Network(Drift(), {"params": {"motion": jnp.array([x, y], float)}})


def terms(loss, network, batch, step=0):
    return jax.jit(nn.apply(lambda model, batch: loss(model, batch, KEY, jnp.array(step))[1], network.model))(
        network.variables, batch
    )


@given(seed=st.integers(0, 999), octaves=st.sampled_from([(0, 0), (-1, 1)]))
def test_a_crop_knows_where_the_footage_ends(seed, octaves, tmp_path):
    y, x = np.indices((30, 40))
    write_clip(tmp_path, [np.uint16(1500 * np.stack([x, y, 0 * x + frame], axis=-1)) for frame in range(2)])
    feed = footage.crops(open_footage(tmp_path), (16, 24), margin=5, octaves=octaves, flip=(0.5, 0.5))
    found = example(feed, seed)
    places, (lowest, highest) = np.asarray(found.frames[0, ..., :2]) * 65535 / 1500, found.bounds[0]
    np.testing.assert_array_equal(found.surroundings[:, 5:-5, 5:-5], found.frames)
    np.testing.assert_array_equal(found.frames[0, ..., :2], found.frames[1, ..., :2])
    # Each pixel's colour is its place in the footage, so the bounds must lead to the footage's edges.
    slope = (places[13, 21] - places[2, 2]) / (19, 11)
    edges = np.sort([places[2, 2] + slope * (bound - 2) for bound in (lowest, highest)], axis=0)
    np.testing.assert_allclose(edges, [(-0.5, -0.5), (39.5, 29.5)], atol=0.25)
    if octaves == (0, 0):
        np.testing.assert_allclose(places, places.round(), atol=1e-4)


def test_a_shaken_crop_moves_steadily_and_its_bounds_with_it(tmp_path):
    clips = open_footage(write_clip(tmp_path, [WIDE] * 3), frames=3)
    found = batch_of(footage.crops(clips, (16, 24), margin=12, shake=6), range(4))
    steps = np.diff(found.bounds[:, :, 0], axis=1).astype(int)
    assert steps.any()
    for frames, surroundings, (step, next_step) in zip(found.frames, found.surroundings, steps, strict=True):
        np.testing.assert_array_equal(step, next_step)
        x, y = 12 + 2 * step
        np.testing.assert_array_equal(frames[0], surroundings[2, y : y + 16, x : x + 24])


def test_frames_that_cannot_be_read_are_drawn_anew(pan):
    io.write_image(pan / "0.png", WIDE[:20, :20])
    with pytest.warns(UserWarning, match=r"1\.png is 64x48, but the frames before it are 20x20, so training goes on"):
        example(footage.crops(open_footage(pan), (16, 24)))
    for number in (1, 2):
        (pan / f"{number}.png").write_text("not a picture")
    with pytest.raises(ValueError, match="Too much of the footage cannot be read"):
        example(footage.crops(open_footage(pan), (16, 24)))


def test_grey_alpha_deep_and_dim_frames_give_the_crop_of_plain_ones(tmp_path):
    grey = [WIDE[:, :64, 0], WIDE[:, 2:66, 0]]
    kinds = {
        "rgb": lambda image: np.dstack([image] * 3),
        "grey": lambda image: image,
        "alpha": lambda image: np.dstack([image] * 3 + [255 - image]),
        "12 bits": lambda image: image.astype(np.uint16) * 16,
    }
    folders = (write_clip(tmp_path / name, map(kind, grey)) for name, kind in kinds.items())
    plain, *others = (example(footage.crops(open_footage(folder), (16, 24))).frames for folder in folders)
    for other in others:
        np.testing.assert_allclose(other, plain, atol=0.005)


def test_full_image_warping_compares_the_pixels_that_leave_the_crop(tmp_path):
    clips = open_footage(write_clip(tmp_path, [WIDE[:, :140], WIDE[:, 8:148]]))
    loss = train.Unsupervised(distance=losses.charbonnier_distance)
    batches = (batch_of(footage.crops(clips, (16, 16), margin=margin, flip=(0, 0))) for margin in (0, 8))
    cropped, full = (terms(loss, drift(-8), batch) for batch in batches)
    assert (cropped["visible"], full["visible"]) == (0.5, 1)
    assert cropped["photometric"] == pytest.approx(0, abs=1e-6) == full["photometric"]
    whole = batch_of(footage.crops(clips, (48, 140), margin=8, flip=(0, 0)))
    assert terms(loss, drift(-8), whole)["visible"] == pytest.approx(132 / 140)  # But not those that leave the footage.


class OneWay(Drift):
    def __call__(self, image1, image2, keep_all=False):
        return models.Prediction((jnp.abs(super().__call__(image1, image2).estimates[0]),), {})


def recipe_for(folder, network, loss, steps=30, rate=0.1):
    data = footage.crops(open_footage(folder), (32, 48), margin=4, flip=(0, 0))
    return train.Recipe(network, data, loss, optax.adam(optax.linear_schedule(rate, 0, steps)), steps, 2, log_every=1)


def test_it_learns_the_motion_of_a_clip(pan, runs, tmp_path):
    trained = train.fit(recipe_for(pan, drift(-1.2, 0.5), train.Unsupervised()), tmp_path / "run")
    np.testing.assert_allclose(trained.variables["params"]["motion"], (-2, 0), atol=0.05)
    assert all(line["visible"] > 0.9 for line in runs.lines(tmp_path / "run"))


def test_a_collapse_of_the_delayed_mask_stops_the_run(pan, runs, tmp_path):
    loss = train.Unsupervised(losses.charbonnier_distance, occlusion="forward-backward", occlusion_start=5)
    with pytest.raises(ValueError, match=r"Stopped at step 2\d: visible was .* mask has collapsed"):
        train.fit(recipe_for(pan, train.Network(OneWay(), drift(2).variables), loss, 40, 0.0), tmp_path / "run")
    shares = [line["visible"] for line in runs.lines(tmp_path / "run")]
    assert min(shares[:5]) > 0.9 > 0.1 > max(shares[5:])
    assert not (tmp_path / "run/weights.safetensors").exists()


@pytest.mark.parametrize(
    ("options", "step", "expected"),
    [
        ({"where": "all", "enlarge": False}, 0, 1),
        ({"where": "all"}, 0, 2),  # Enlarged by 2, the teacher's 2 px become 4; the mean is over both components.
        ({"where": "all", "enlarge": False, "start": 10, "ramp": 4}, 9, 0),
        ({"where": "all", "enlarge": False, "start": 10, "ramp": 4}, 11, 0.5),
        ({"where": "confident", "enlarge": False, "margins": (0, 0)}, 0, 30 / 32),
        ({"where": "lost", "enlarge": False}, 0, 0),  # A student that passes its own check is left alone.
    ],
)
def test_what_a_still_student_is_taught(options, step, expected, pan):
    teaching = train.Teaching(**{"weight": 1.0, "margins": (4, 8), "teacher": drift(2)} | options)
    batch = batch_of(footage.crops(open_footage(pan), (16, 32)))
    found = terms(train.Unsupervised(losses.charbonnier_distance, teaching=teaching), drift(0), batch, step)
    assert found["teaching"] == pytest.approx(expected, abs=2e-3)


def test_uflows_weights_and_the_coarse_levels(pan):
    class Pyramid(OneWay):
        def __call__(self, image1, image2, keep_all=False):
            (flow,), _ = super().__call__(image1, image2)
            return models.Prediction((ops.resize_flow(flow, (8, 16)), flow), {})

    batch = batch_of(footage.crops(open_footage(pan), (16, 32)))
    teaching = train.Teaching(1.0, margins=(0, 0), where="soft", teacher=drift(2))
    loss = train.Unsupervised(losses.charbonnier_distance, coarse=2.0, teaching=teaching)
    found = terms(loss, train.Network(Pyramid(), drift(0.4).variables), batch)
    # The student comes back 0.8 px off. It is 1.6 px from the teacher one way, and 2.4 px the other.
    doubt = 1 - np.exp(-(0.8**2) / (0.03**2 * (16**2 + 32**2)))
    assert found["teaching"] == pytest.approx(doubt * 30 / 32 * (1.6 + 2.4) / 4, rel=0.01)
    small, flow = ops.resize(batch.frames, (8, 16)), jnp.broadcast_to(jnp.array([0.2, 0]), (2, 2, 8, 16, 2))
    expected = losses.photometric_loss(small, small[:, ::-1], flow, distance=losses.ssim_distance)
    assert found["coarse"] == pytest.approx(2 * float(expected), rel=1e-3)


@pytest.mark.parametrize(("start", "free"), [(Drift, 31 / 32), (OneWay, 0)])
def test_an_anchor_holds_the_pixels_where_its_start_fails_and_the_footage_has_the_rest(start, free, pan):
    batch = batch_of(footage.crops(open_footage(pan), (16, 32)))
    anchor = train.Anchor(train.Network(start(), drift(1).variables), 3.0)
    loss = train.Unsupervised(losses.charbonnier_distance, occlusion="none", anchor=anchor)
    found = terms(loss, train.Network(start(), drift(0.4).variables), batch)
    assert found["anchor"] == pytest.approx(3 * (1 - free) * 0.6 / 2, rel=0.01)
    assert found["visible"] == pytest.approx(free)


def test_superpixels_are_hidden_from_the_student_alone(pan):
    class Looking(Drift):
        def __call__(self, image1, image2, keep_all=False):
            return models.Prediction((super().__call__(image1, image2).estimates[0] + image2[..., :2],), {})

    batch = batch_of(footage.crops(open_footage(pan), (16, 32), colour=0))
    teachings = (train.Teaching(1.0, margins=(0, 0), where="all", superpixels=share) for share in (0.0, 1.0))
    network = train.Network(Looking(), drift(0).variables)
    plain, hidden = (
        terms(train.Unsupervised(losses.charbonnier_distance, teaching=t), network, batch) for t in teachings
    )
    assert plain["teaching"] < 1e-4 < 0.1 < hidden["teaching"]


def test_validation_scores_against_the_start_and_hands_on_the_previous_frame(pan):
    def guess(image1, image2, previous=None, speed=0.0):
        return jnp.broadcast_to(jnp.array([speed * (previous is not None), 0]), (*image1.shape[:2], 2))

    jaxcorr.register("guess", "flow", guess)
    found = footage.validation(open_footage(pan, frames=3), jaxcorr.load("guess"))(jaxcorr.load("guess", speed=-2.0))
    assert found["footage/census"] < 0.2 * found["footage/census_at_start"]
    assert found["footage/picture"].shape == (48, 128, 3)


def test_a_student_is_taught_where_its_own_view_ends_and_the_teacher_gets_no_gradient(pan):
    batch, teaching = (
        batch_of(footage.crops(open_footage(pan), (16, 32))),
        train.Teaching(1.0, margins=(4, 8), where="lost"),
    )
    objective = train.Unsupervised(losses.charbonnier_distance, teaching=teaching)
    loss = nn.apply(lambda model: objective(model, batch, KEY, jnp.array(0))[1]["teaching"], Drift())
    value, gradient = jax.jit(jax.value_and_grad(loss))(drift(2).variables)
    assert value == pytest.approx(2 / 32, abs=1e-3)  # It says 2 px where its enlarged view has 4, in 2 of 32 columns.
    assert gradient["params"]["motion"][0] == pytest.approx(-1 / 32, abs=1e-3)


def test_inpainting_learns_a_motion_that_is_not_steady():
    scene = layered.flow_scene(jax.random.key(3), (64, 80), frames=3, shapes=4, speed=3.0)
    past, visible = -scene.flow[1], scene.visible[1]
    truth = 1.5 * scene.flow[1] + ops.pixel_grid(64, 80) / 40
    seen = losses.visibility(past, scene.flow[0], "forward-backward") > 0
    filled, known = labels.inpaint(KEY, jnp.where(visible[..., None], truth, 99), past, visible, seen, iterations=300)
    np.testing.assert_array_equal(known, visible | seen)
    np.testing.assert_array_equal(filled[visible], truth[visible])
    error, steady = (jaxcorr.metrics.endpoint_error(flow, truth)[seen & ~visible].mean() for flow in (filled, -past))
    assert error < 0.25 * steady


def test_labels_are_made_once_and_never_taken_from_other_inputs(pan, tmp_path, monkeypatch):
    def shift(image1, image2, speed=2.0):
        return jnp.broadcast_to(jnp.array([speed, 0]) * jnp.sign((image2 - image1).mean()), (*image1.shape[:2], 2))

    jaxcorr.register("shift", "flow", shift)
    made, label = [], labels.label
    monkeypatch.setattr(labels, "label", lambda *args: made.append(1) or label(*args))
    run = functools.partial(
        labels.label_footage, footage=open_footage(pan, frames=3), folder=tmp_path / "l", iterations=2
    )
    first, _ = run(jaxcorr.load("shift")).samples
    np.testing.assert_array_equal(first.inputs(), [WIDE[:, 2:66], WIDE[:, 4:68]])
    np.testing.assert_array_equal(first.truth().values, jaxcorr.load("shift")(*first.inputs()).flow)
    run(jaxcorr.load("shift"))
    assert len(made) == 2
    io.write_image(pan / "3.png", WIDE[:, :64])
    run(jaxcorr.load("shift"))
    assert len(made) == 3
    assert np.abs(run(jaxcorr.load("shift", speed=1.0)).samples[0].truth().values).max() == 1


def test_the_loss_of_three_frames_is_least_for_the_true_flows(pan):
    batch = batch_of(footage.crops(open_footage(pan, frames=3), (48, 64), flip=(0, 0)), [0])

    def loss(ahead, behind):
        def model(first, second, previous, keep_all):
            ones = jnp.ones((1, 12, 16, 2))
            future, past = (ones * jnp.array([speed / 4, 0]) for speed in (ahead, behind))
            return models.Prediction((future, first[..., :2]), {"past": (past,), "shares": (ones / 2,)})

        return dataclasses.replace(train.ThreeFrames(), velocity=1e-3)(model, batch, KEY, 0)[0]

    true, *others = jax.jit(jax.vmap(loss))(jnp.array([-2.0, 2, -2, -1]), jnp.array([2.0, -2, 1, 2]))
    assert all(true < 0.5 * other for other in others)
