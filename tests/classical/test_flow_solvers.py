import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import jaxcorr
from jaxcorr import classical
from jaxcorr.classical.constancy import MotionTensor
from jaxcorr.classical.relaxation import relax
from jaxcorr.data import synthetic


def test_relaxation_converges_to_the_minimum_of_its_energy():
    rng = np.random.default_rng(0)
    flow, (x, y, t), (right, down) = rng.normal(size=(2, 4, 5)), rng.normal(size=(3, 4, 5)), rng.random((2, 4, 5))
    right[:, -1] = down[-1] = 0

    def energy(change):
        new = flow + change
        links = (right[:, :-1] * jnp.diff(new, axis=2) ** 2).sum() + (down[:-1] * jnp.diff(new, axis=1) ** 2).sum()
        return ((x * change[0] + y * change[1] + t) ** 2).sum() + 0.01 * (change**2).sum() + links

    zero = jnp.zeros(flow.shape)
    exact = np.linalg.solve(jax.hessian(energy)(zero).reshape(40, 40), -jax.grad(energy)(zero).ravel())
    tensor = MotionTensor(*map(jnp.asarray, (x * x, x * y, y * y, x * t, y * t)))
    solved = relax(jnp.asarray(flow), tensor, jnp.array([right, down]), 200, 0.01)
    np.testing.assert_allclose(solved, exact.reshape(flow.shape), atol=1e-4)


@pytest.mark.parametrize("solver", [classical.horn_schunck, classical.lucas_kanade, classical.variational_flow])
def test_large_motion_is_found_through_all_three_canvases(solver):
    first, second, (truth, _) = synthetic.flow_pair(101, 150, motion=(-11, 7))
    assert np.median(np.linalg.norm(solver(first, second) - truth, axis=-1)) < 0.25


@pytest.mark.parametrize("solver", [classical.horn_schunck, classical.lucas_kanade, classical.variational_flow])
def test_a_smooth_change_of_light_does_no_harm(solver):
    first, second, (truth, _) = synthetic.flow_pair(101, 150)
    lit = (second * np.linspace(0.6, 0.9, 150)[:, None] + 20).astype(np.uint8)
    steady, changed = (np.linalg.norm(solver(first, other) - truth, axis=-1).mean() for other in (second, lit))
    assert changed < (steady + 0.05 if solver is classical.lucas_kanade else 0.25)  # Its windows blur the card's rim.


@pytest.mark.parametrize("smoothness", [0.0, 1e-3, 1e-2])
def test_horn_schunck_does_not_diverge_at_a_small_smoothness(smoothness):
    *pair, (truth, _) = synthetic.flow_pair(101, 150)
    noisy = (np.stack(pair) + np.random.default_rng(0).normal(0, 4, (2, 101, 150, 3))).clip(0, 255).astype(np.uint8)
    assert np.linalg.norm(classical.horn_schunck(*noisy, smoothness) - truth, axis=-1).mean() < 0.5


@pytest.mark.parametrize("bands", [2, 4])
def test_the_last_band_counts(bands):
    *pair, (truth, _) = synthetic.flow_pair(37, 53, motion=(2, -1))
    frames = (np.dstack([np.full((37, 53, bands - 1), 128, np.uint8), image[..., 0]]) for image in pair)
    assert np.median(np.linalg.norm(jaxcorr.load("lucas-kanade")(*frames).flow - truth, axis=-1)) < 0.25


def test_an_initial_flow_reaches_motion_that_the_pyramid_cannot():
    first = synthetic.flow_pair(20, 150)[0]
    second, truth = np.roll(first, 30, axis=1), np.tile([30.0, 0.0], (20, 150, 1))
    estimator = jaxcorr.load("horn-schunck")
    assert np.median(np.abs(estimator(first, second).flow - truth)[..., 0]) > 10
    assert np.median(np.abs(estimator(first, second, initial_flow=truth + 0.7).flow - truth)) < 0.05


def test_more_smoothness_gives_a_smoother_field():
    first, second, _ = synthetic.flow_pair(101, 150)
    roughness = [np.square(np.diff(classical.horn_schunck(first, second, s), axis=1)).sum() for s in (0.01, 0.1, 1.0)]
    assert roughness[0] > roughness[1] > roughness[2]


def test_horn_schunck_takes_feature_channels_and_has_exact_gradients():
    rng = np.random.default_rng(0)
    with jax.enable_x64():
        first = jnp.asarray(rng.random((7, 8, 2)))
        inputs = first, first + 0.03 * rng.normal(size=first.shape), jnp.array(0.5)
        solve = jax.jit(lambda *args: classical.horn_schunck(*args, warps=2, sweeps=3))
        check_grads(solve, inputs, order=1, modes=("rev",), eps=1e-6)


@pytest.mark.parametrize("name", ["variational", "horn-schunck", "lucas-kanade"])
@pytest.mark.parametrize("gain", [0.7, 1 / 16])
def test_a_change_of_exposure_between_the_frames_does_no_harm(name, gain):
    *pair, (truth, _) = synthetic.flow_pair(37, 53, motion=(2, -1))
    first, second = np.stack(pair) / np.float32(255)
    errors = [np.abs(jaxcorr.load(name)(first, second * np.float32(k)).flow - truth).mean() for k in (1, gain)]
    assert errors[1] < errors[0] + 0.05


def test_an_object_that_enters_is_no_change_of_exposure():
    first, second = np.stack(synthetic.flow_pair(37, 53)[:2]) / np.float32(255)
    second[:, :20] = 0.05
    assert jaxcorr.ops.exposure_ratio(first, second) == 1
