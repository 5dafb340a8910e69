import dataclasses
import json
import os
import re
import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import AbstractMesh, AxisType

import jaxcorr
from jaxcorr import train
from jaxcorr.train import flow, hosts, step

X = np.random.default_rng(0).normal(3, 2, size=(8, 3)).astype(np.float32)


def recipe_of(module, **fields):
    def loss(model, batch, key, step):
        return (model(batch) ** 2).mean()

    model = train.Network(module, module.init(jax.random.key(0), X))
    return train.Recipe(model, train.Feed(), loss, optax.sgd(0.1), steps=1, batch_size=8, **fields)


def one_step(recipe):
    mesh = hosts.make_mesh(recipe.batch_size // recipe.accumulate)
    assert mesh.size == jax.device_count()
    start = jax.tree.map(np.array, step.initial_state(recipe, recipe.model.variables))
    start = jax.device_put(start, step.shardings(mesh)[0])
    state, metrics = step.jit_step(recipe, mesh)(start, X)
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(start.variables["params"]))
    return state, metrics


@pytest.mark.parametrize("accumulate", [1, 2, 4])
def test_a_step_is_gradient_descent_on_the_whole_batch(accumulate):
    recipe = recipe_of(nn.Dense(1, use_bias=False), accumulate=accumulate)
    kernel = np.asarray(recipe.model.variables["params"]["kernel"])
    state, metrics = one_step(recipe)
    gradient = 2 * X.T @ X @ kernel / len(X)
    np.testing.assert_allclose(state.variables["params"]["kernel"], kernel - 0.1 * gradient, rtol=1e-5)
    np.testing.assert_allclose(metrics["loss"], np.mean((X @ kernel) ** 2), rtol=1e-5)
    np.testing.assert_allclose(metrics["gradient_norm"], np.linalg.norm(gradient), rtol=1e-5)


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.BatchNorm(not self.is_mutable_collection("batch_stats"), momentum=0.0, name="norm")(x)


@pytest.mark.parametrize(("frozen", "variance"), [(False, X.var(axis=0)), (True, 1)])
def test_batch_statistics_are_global_or_frozen(frozen, variance):
    state, _ = one_step(recipe_of(Normalised(), frozen_statistics=frozen))
    np.testing.assert_allclose(state.variables["batch_stats"]["norm"]["var"], variance, rtol=1e-4)


def test_an_update_that_overflows_is_skipped():
    recipe = dataclasses.replace(recipe_of(nn.Dense(1)), optimizer=optax.sgd(3e38))
    state, _ = one_step(recipe)
    assert (state.step, state.skipped) == (1, 1)
    np.testing.assert_equal(jax.device_get(state.variables), jax.device_get(recipe.model.variables))


def test_schedules_and_clipping():
    assert [float(train.halving(1.0, [2, 4])(count)) for count in range(6)] == [1, 1, 0.5, 0.5, 0.25, 0.25]
    assert [float(train.one_cycle(1.0, 2)(count)) for count in range(3)] == [1, 0.5, 0]
    optimizer, weights = train.adamw(0.1), jnp.zeros(2)
    _, state = optimizer.update(jnp.array([30.0, 40.0]), optimizer.init(weights), weights)
    np.testing.assert_allclose(optax.tree.get(state, "mu"), [0.06, 0.08], rtol=1e-5)


def shapes_of(recipe, size):
    """Those of the state, and of a batch."""
    state = jax.eval_shape(lambda variables: step.initial_state(recipe, variables), recipe.model.variables)
    pair = flow.Pair(((2, *size, 3), jnp.float32), ((*size, 2), jnp.float32), (size, bool))
    return state, flow.Pair(*(jax.ShapeDtypeStruct((recipe.batch_size, *shape), dtype) for shape, dtype in pair))


def flow_recipe(method, batch_size, **options):
    loss = flow.supervised(*[jaxcorr.losses.multiscale_loss] * (method == "pwcnet"))
    return train.Recipe(
        jaxcorr.load(method, weights="random", **options), train.Feed(), loss, train.adamw(1e-4), 9, batch_size
    )


@pytest.mark.full
def test_the_full_raft_recipe_lowers_for_a_tpu_pod_in_bfloat16(samples):
    settings = {"data": samples / "flow/flyingchairs", "batch_size": 512, "accumulate": 2, "dtype": "bfloat16"}
    recipe, _ = train.recipe_files.build("raft", settings | {"remat": True})
    state = shapes_of(recipe, (8, 8))[0]
    batch = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((512, *leaf.shape), leaf.dtype), recipe.data.stream(0)[0])
    mesh = AbstractMesh((256,), (step.AXIS,), axis_types=(AxisType.Auto,))
    exported = jax.export.export(step.jit_step(recipe, mesh), platforms=["tpu"])(state, batch)
    assert exported.nr_devices == 256
    assert {aval.dtype.name for aval in exported.out_avals} == {"float32", "int32", "uint32"}
    convolutions = re.findall(r"stablehlo\.convolution.*-> tensor<.*x(\w+)>", exported.mlir_module())
    assert set(convolutions) == {"bf16"}


def collectives(data):
    """The kinds and shapes of all that the devices exchange in the step of the full RAFT recipe."""
    recipe, _ = train.recipe_files.build("raft", {"data": data, "batch_size": 8, "crop": (64, 88)})
    state = shapes_of(recipe, (8, 8))[0]
    batch = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((8, *leaf.shape), leaf.dtype), recipe.data.stream(0)[0])
    mesh = hosts.make_mesh(8)
    text = step.jit_step(recipe, mesh).lower(state, batch).compile().as_text()
    found = re.findall(r"= (.*?) (all-gather|all-to-all|all-reduce|collective-permute|reduce-scatter)[\w-]*\(", text)
    return mesh.size, [(kind, shape) for shapes, kind in found for shape in re.findall(r"\[([\d,]*)\]", shapes)]


@pytest.mark.rare
@pytest.mark.full
def test_on_four_devices_raft_exchanges_sums_and_no_activations(samples):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    command = [sys.executable, __file__, samples / "flow/flyingchairs"]
    devices, exchanged = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    assert devices == 4
    assert {kind for kind, _ in exchanged} == {"all-reduce"}
    # Every map of an image has 11 columns times a power of two, and no weight has.
    assert not [shape for _, shape in exchanged if any(int(side) % 11 == 0 for side in re.findall(r"\d+", shape))]


@pytest.mark.full
@pytest.mark.parametrize("method", ["raft", "pwcnet"])
def test_remat_keeps_less_for_the_gradient(method):
    def kept(remat):
        recipe = flow_recipe(method, 2, remat=remat)
        state, batch = shapes_of(recipe, (384, 512))

        def pull(variables, batch):
            return jax.vjp(lambda own: recipe.loss(recipe.model.model.bind(own), batch, None, 0)[0], variables)[1]

        return sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(pull, state.variables, batch)))

    assert kept(True) < 0.6 * kept(False)


@pytest.mark.rare
@pytest.mark.full
def test_remat_gives_the_same_gradient():
    recipe, _ = train.recipe_files.build("smoke", {})
    batch = jax.vmap(recipe.data.prepare)(jax.random.split(jax.random.key(0), 2), jnp.zeros(2))

    def gradient(estimator):
        return jax.jit(jax.grad(lambda own: recipe.loss(estimator.model.bind(own), batch, None, 0)[0]))(
            estimator.variables
        )

    plain, again = gradient(recipe.model), gradient(recipe.model.replace(remat=True))
    assert optax.tree.norm(optax.tree.sub(plain, again)) < 1e-4 * optax.tree.norm(plain)


if __name__ == "__main__":
    print(json.dumps(collectives(sys.argv[1])))
