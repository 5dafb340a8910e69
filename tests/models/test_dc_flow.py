"""`dc-flow` with the weights that come with it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxcorr
from jaxcorr import ops
from jaxcorr.data import layered, open_dataset
from jaxcorr.evaluate import evaluate
from jaxcorr.models import DCFlow

sides = st.integers(1, 5000)


@given(size=st.tuples(sides, sides), motion=st.integers(1, 2000), megabytes=st.integers(1, 4000))
def test_the_search_keeps_to_its_memory(size, motion, megabytes):
    (height, width), radius = DCFlow(max_motion=motion, megabytes=megabytes).search(size)
    assert (
        3 * height * width * min(2 * radius + 1, 2 * height - 1) * min(2 * radius + 1, 2 * width - 1) <= megabytes * 1e6
    )


def test_shipped_features_find_their_match_better_than_random_ones():
    frames, (flow,), (visible,) = layered.flow_scene(jax.random.key(2**30), (48, 64), speed=8.0, shapes=3)
    images = frames.at[1].multiply(0.8) + 0.005 * np.random.default_rng(0).standard_normal(frames.shape, np.float32)
    places = np.reshape(ops.pixel_grid(48, 64), (-1, 2))

    def errors(weights):
        estimator = jaxcorr.load("dc-flow", weights=weights)
        features = jax.jit(lambda v: estimator.model.apply(v, images, method="describe"))(estimator.variables)
        one, two = np.reshape(features, (2, 48 * 64, -1))
        np.testing.assert_allclose(np.linalg.norm(one, axis=-1), 1, atol=1e-5)
        found = (places[(one @ two.T).argmax(axis=1)] - places).reshape(flow.shape)
        return (np.linalg.norm(found - flow, axis=-1) > 1.5)[np.asarray(visible)].mean()

    assert errors(None) < 0.5 * errors("random")


def test_penalties_that_do_not_fit_in_bytes_are_refused():
    with pytest.raises(ValueError, match="p2 <= 85"):
        jaxcorr.load("dc-flow", p2=200)(np.zeros((4, 4)), np.zeros((4, 4)))


@pytest.mark.full
@pytest.mark.optimised
def test_it_follows_a_small_object_further_than_its_size_and_leaves_flat_images_still():
    rng, estimator = np.random.default_rng(0), jaxcorr.load("dc-flow")
    backdrop, patch = (np.array(ops.resize(rng.random((n // 4, n // 4, 3), np.float32), (n, n))) for n in (144, 36))
    first, second = backdrop / 2, backdrop / 2
    first[12:48, 10:46] = second[82:118, 95:131] = 0.5 + patch / 2
    flow = np.asarray(estimator(first, second).flow)
    assert np.median(np.linalg.norm(flow[12:48, 10:46] - (85, 70), axis=-1)) < 0.5
    assert np.abs(flow[80:, :60]).mean() < 0.1
    assert np.abs(estimator(0 * first + 0.5, 0 * first + 0.5).flow).max() < 0.05


@pytest.mark.rare
@pytest.mark.full
@pytest.mark.optimised
def test_the_compiled_program_keeps_to_its_memory():
    image = jax.ShapeDtypeStruct((436, 1024, 3), jnp.float32)
    program = jax.jit(lambda estimator, *pair: estimator(*pair).flow).lower(jaxcorr.load("dc-flow"), image, image)
    assert program.compile().memory_analysis().temp_size_in_bytes < 1.9e9


@pytest.mark.rare
@pytest.mark.full
@pytest.mark.optimised
def test_it_beats_the_variational_solver_on_sintel(samples):
    report = evaluate(jaxcorr.load("dc-flow"), open_dataset("sintel", samples / "flow/sintel"))
    assert np.mean([scores["epe"] for scores in report.scores.values()]) < 4.71
