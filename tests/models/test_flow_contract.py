"""What the module of every flow network in the table must do."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxcorr
from jaxcorr import models, ops
from jaxcorr.data import synthetic
from jaxcorr.registry import find_method

pytestmark = pytest.mark.parametrize("name", [name for name in jaxcorr.methods("flow") if find_method(name).is_network])


@pytest.mark.parametrize("dtype", [pytest.param("float32", marks=[pytest.mark.full, pytest.mark.rare]), "bfloat16"])
def test_estimates_run_from_coarse_to_the_input_size_in_float32(name, dtype):
    model, images = find_method(name).model({"dtype": dtype}), jnp.zeros((3, 2, 128, 256, 3))
    run = functools.partial(model.init_with_output, initial_flow=images[..., :2], keep_all=True)
    prediction, variables = jax.eval_shape(run, jax.random.key(0), images, images)
    widths = [estimate.shape[-2] for estimate in prediction.estimates]
    assert len(widths) > 1
    assert widths == sorted(widths)
    assert prediction.estimates[-1].shape == (3, 2, 128, 256, 2)
    assert {leaf.dtype for leaf in jax.tree.leaves([prediction.estimates, variables])} == {np.dtype("float32")}


def test_other_sizes_are_sent_to_the_estimator(name):
    if find_method(name).function.framing.stride == 1:
        pytest.skip("It takes any size.")
    with pytest.raises(ValueError, match=r"jaxcorr\.load takes any size"):
        find_method(name).function.init(jax.random.key(0), jnp.zeros((37, 53, 3)), jnp.zeros((37, 53, 3)))


@pytest.mark.optimised
@pytest.mark.rare
@pytest.mark.full
def test_it_overfits_a_small_batch(name):
    if not find_method(name).differentiable or isinstance(find_method(name).function, models.PyramidNetwork):
        pytest.skip("It does not learn from its last flow alone; see experiments/benchmarks/overfitting.py.")
    estimator = jaxcorr.load(
        name, weights="random", **({"iterations": 2} if "iterations" in find_method(name).defaults else {})
    )
    scenes = [synthetic.flow_pair(64, 64, motion=motion, seed=seed) for seed, motion in enumerate([(5, -2), (-4, 3)])]
    first, second = (ops.to_float(np.stack([scene[i] for scene in scenes])) for i in range(2))
    truth, optimiser = (
        np.stack([scene[2].values for scene in scenes]),
        optax.adam(optax.cosine_decay_schedule(5e-4, 80)),
    )

    @jax.jit
    def step(params, state):
        def loss(params):
            flow = estimator.model.apply(estimator.variables | {"params": params}, first, second).estimates[-1]
            return jaxcorr.metrics.endpoint_error(flow, truth).mean()

        error, gradients = jax.value_and_grad(loss)(params)
        updates, state = optimiser.update(gradients, state)
        return optax.apply_updates(params, updates), state, error

    params = estimator.variables["params"]
    state = optimiser.init(params)
    for _ in range(80):
        params, state, error = step(params, state)
    assert error < 0.25 * np.linalg.norm(truth, axis=-1).mean()  # The two move apart, so no constant flow gets there.
