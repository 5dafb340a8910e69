"""The state that training starts from: a new one, or the last checkpoint's, fitted to the recipe as it is now."""

import functools
from typing import Any, NamedTuple

import jax
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Int

from jaxcorr.train.checkpoints import Checkpoints, leaf_name
from jaxcorr.train.progress import tell
from jaxcorr.train.recipe import Recipe
from jaxcorr.train.step import State, initial_state, shardings


class Start(NamedTuple):
    """A state, with its line of the log and its position in the data."""

    state: State
    line: dict[str, float]
    examples_seen: int


def first_state(recipe: Recipe, mesh: Mesh, checkpoints: Checkpoints) -> Start:
    """What has been learnt comes from the checkpoint, and what a setting decides comes from the recipe."""
    copied, _ = shardings(mesh)
    begin, variables = functools.partial(initial_state, recipe), jax.device_get(recipe.model.variables)
    if not checkpoints.latest:
        return Start(jax.jit(begin, out_shardings=copied)(variables), {}, 0)

    like = jax.eval_shape(begin, variables)
    stored, run = checkpoints.restore(like, copied)
    names = [leaf_name(path) for path, _ in jax.tree.leaves_with_path(like)]
    if missing := [name for name in names if name not in stored]:
        if foreign := [name for name in missing if not name.startswith("optimizer/")]:
            raise ValueError(f"{checkpoints.folder} has no {foreign[0]} that fits; choose another work folder.")
        tell(f"The checkpoint lacks {len(missing)} of this optimiser's arrays, which start anew.")
    if not missing and all(run[part] == checkpoints.run[part] for part in ("settings", "recipe")):
        state = jax.tree.structure(like).unflatten(stored[name] for name in names)
        return Start(state, run["line"], run["examples_seen"])

    def adapted(variables: Any, stored: dict[str, jax.Array]) -> State:
        fresh = begin(variables)
        fresh = fresh._replace(optimizer=_at_step(fresh.optimizer, stored["step"]))
        return jax.tree.map_with_path(
            lambda path, leaf: leaf if _is_setting(leaf_name(path)) else stored.get(leaf_name(path), leaf), fresh
        )

    return Start(jax.jit(adapted, out_shardings=copied)(variables, stored), run["line"], run["examples_seen"])


def _is_setting(name: str) -> bool:
    """The seed decides the key, and `optax.inject_hyperparams` keeps constants such as the rate in its state."""
    return name == "key" or (name.startswith("optimizer/") and "/hyperparams/" in name)


def _at_step(optimizer: optax.OptState, step: Int[Array, ""]) -> optax.OptState:
    """A schedule that is new to a run counts from the start of the run, like any other."""

    def is_schedule(node: Any) -> bool:
        return getattr(node, "_fields", None) == ("count",)

    return jax.tree.map(
        lambda node: node._replace(count=step) if is_schedule(node) else node, optimizer, is_leaf=is_schedule
    )
