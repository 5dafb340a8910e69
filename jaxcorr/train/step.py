"""The training step: a pure function of a state and a global batch.

Weights are copied to every device, and the batch is split among them. The code is written for the whole batch, so the
compiler adds the sums across devices, for the gradients and for batch statistics alike.
"""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

from jaxcorr.ops.barrier import materialize
from jaxcorr.train.recipe import Recipe, Scalars

AXIS = "batch"


class State(NamedTuple):
    """All that changes during training.

    Attributes:
        step: The number of batches seen, which also gives the position in the data.
        variables: The module's, in float32.
        optimizer: Its state.
        key: The data of the run's key, from which each step derives its own.
        skipped: The number of steps that were not finite, and changed nothing.
        streak: How many of the latest steps were skipped.
    """

    step: Int[Array, ""]
    variables: dict[str, Any]
    optimizer: optax.OptState
    key: UInt32[Array, "2"]
    skipped: Int[Array, ""]
    streak: Int[Array, ""]


def shardings(mesh: Mesh | AbstractMesh) -> tuple[NamedSharding, NamedSharding]:
    """That of the state, and that of a batch."""
    return NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec(AXIS))


def initial_state(recipe: Recipe, variables: Any) -> State:
    """The state before the first step."""
    variables, zero = dict(jax.tree.map(jnp.asarray, variables)), jnp.zeros((), jnp.int32)
    key = jax.random.key_data(jax.random.key(recipe.seed, impl="threefry2x32"))
    return State(zero, variables, recipe.optimizer.init(variables["params"]), key, zero, zero)


def _gradients(
    recipe: Recipe, state: State, others: dict[str, Any], batch: Any, key: PRNGKeyArray
) -> tuple[dict[str, Any], tuple[Any, Scalars]]:
    """For one part of a batch: the collections beside `params` after it, and its gradients and metrics."""
    loss_key, dropout_key = jax.random.split(key)
    mutable = [] if recipe.frozen_statistics else list(others)
    module = recipe.model.model
    assert module is not None
    run = nn.apply(lambda model: recipe.loss(model, batch, loss_key, state.step), module, mutable=mutable)

    def objective(params: Any) -> tuple[Array, tuple[dict[str, Any], Scalars]]:
        result, changed = run(others | {"params": params}, rngs={"dropout": dropout_key})
        loss, metrics = result if isinstance(result, tuple) else (result, {})
        metrics = {"loss": loss, **metrics}
        if arrays := [name for name, value in metrics.items() if jnp.ndim(value)]:
            raise ValueError(f"The loss and its metrics must be single numbers; take the mean of {arrays[0]}.")
        return loss, (others | changed, jax.tree.map(lambda value: jnp.asarray(value, jnp.float32), metrics))

    gradients, (others, metrics) = jax.grad(objective, has_aux=True)(state.variables["params"])
    return others, (gradients, metrics)


def _accumulate(
    recipe: Recipe, state: State, batch: Any, key: PRNGKeyArray
) -> tuple[dict[str, Any], tuple[Any, Scalars]]:
    """`_gradients`, as the mean of the parts. Each part takes every so many rows, and so has some on every device."""
    count, others = recipe.accumulate, {name: tree for name, tree in state.variables.items() if name != "params"}
    if count == 1:
        return _gradients(recipe, state, others, batch, key)

    def add(carry: tuple[dict[str, Any], Any], part: tuple[Any, PRNGKeyArray]) -> tuple[Any, Scalars]:
        others, (gradients, metrics) = _gradients(recipe, state, carry[0], *part)
        return (others, optax.tree.add_scale(carry[1], 1 / count, gradients)), metrics

    parts = jax.tree.map(lambda leaf: leaf.reshape(-1, count, *leaf.shape[1:]).swapaxes(0, 1), batch)
    start = others, optax.tree.zeros_like(state.variables["params"])
    (others, gradients), metrics = jax.lax.scan(add, start, (parts, jax.random.split(key, count)))
    return others, (gradients, jax.tree.map(jnp.mean, metrics))


def train_step(recipe: Recipe, split: NamedSharding, state: State, batch: Any) -> tuple[State, Scalars]:
    """One update. If the loss or anything that it would store is not finite, only the counters change."""
    run_key = jax.random.wrap_key_data(state.key, impl="threefry2x32")
    data_key, loss_key = jax.random.split(jax.random.fold_in(run_key, state.step))
    keys = jax.lax.with_sharding_constraint(jax.random.split(data_key, recipe.batch_size), split)
    batch = jax.lax.with_sharding_constraint(jax.vmap(recipe.data.prepare)(keys, batch), split)

    others, (gradients, metrics) = _accumulate(recipe, state, batch, loss_key)
    updates, optimizer = recipe.optimizer.update(gradients, state.optimizer, state.variables["params"])
    variables = others | {"params": optax.apply_updates(state.variables["params"], updates)}

    norm = optax.tree.norm(gradients)
    finite = materialize(jnp.isfinite(metrics["loss"] + norm + optax.tree.norm(variables)))
    rates = optax.tree.get_all_with_path(optimizer, "learning_rate", lambda _, value: isinstance(value, jax.Array))
    metrics = {**metrics, "gradient_norm": norm, **({"learning_rate": rates[0][1]} if rates else {})}
    variables, optimizer = optax.tree.where(finite, (variables, optimizer), (state.variables, state.optimizer))
    skipped, streak = state.skipped + ~finite, jnp.where(finite, 0, state.streak + 1)
    return State(state.step + 1, variables, optimizer, state.key, skipped, streak), metrics | {
        "skipped": skipped,
        "streak": streak,
    }


def jit_step(recipe: Recipe, mesh: Mesh | AbstractMesh) -> Any:
    """`train_step` over a mesh. The state is donated: its memory is reused, and the old one is gone."""
    copied, split = shardings(mesh)
    step = functools.partial(train_step, recipe, split)
    return jax.jit(step, in_shardings=(copied, split), out_shardings=copied, donate_argnums=0)


def trace_step(recipe: Recipe, mesh: Mesh, example: Any) -> jax.stages.Traced:
    """`jit_step`, traced for batches of such examples as the feed reads."""
    copied, split = shardings(mesh)

    def stacked(leaf: Any) -> jax.ShapeDtypeStruct:
        dtype = jax.dtypes.canonicalize_dtype(np.asarray(leaf).dtype)
        return jax.ShapeDtypeStruct((recipe.batch_size, *np.shape(leaf)), dtype, sharding=split)

    state = jax.eval_shape(functools.partial(initial_state, recipe), recipe.model.variables)
    state = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=copied), state)
    return jit_step(recipe, mesh).trace(state, jax.tree.map(stacked, example))
