"""What decides the result of a run, in the form that its work folder stores."""

import contextlib
import dataclasses
import enum
import functools
import hashlib
import inspect
import json
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flax
import grain
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jaxcorr.io.arrays import digest
from jaxcorr.registry.sources import source_digest
from jaxcorr.registry.weights import flatten
from jaxcorr.train import fingerprints, hosts
from jaxcorr.train.fingerprints import Fingerprint
from jaxcorr.train.recipe import CADENCES, Recipe
from jaxcorr.train.recipe_files import Built
from jaxcorr.train.step import initial_state, trace_step
from jaxcorr.version import exact_version

FORMAT_VERSION = 1

# These change how a run is computed or watched, but not what it learns.
_FREE = ("remat", "accumulate", "max_skips", *CADENCES)
_EXAMPLES_READ, _ENTRIES_SEEN, _VALUES_SEEN = 3, 1024, 4096
_PROBED_STEPS, _WEIGHTS_PROBED = (0, *(4**power for power in range(11))), 6


def outline(built: Built) -> dict[str, Any]:
    """The part of a run's record that takes no time to find."""
    recipe, fields = built.recipe, ("steps", "batch_size", "frozen_statistics", "seed", "accumulate")
    settings = built.settings | {name: getattr(recipe, name) for name in fields}
    free = {name: settings.pop(name) for name in (*_FREE, *["steps"] * recipe.extendable) if name in settings}
    shapes = sorted((name, np.shape(array)) for name, array in flatten(recipe.model.variables).items())
    weights = recipe.data.mixture.weights
    seen = {
        "model": hashlib.sha256(repr(shapes).encode()).hexdigest()[:12],
        "examples": [len(part) for part in recipe.data.mixture.parts],
        "mixture": [round(weight / sum(weights), 2) for weight in weights],
    }
    conditions = {
        "jaxcorr": exact_version(),
        **{module.__name__: module.__version__ for module in (jax, flax, optax, grain, np)},
        "python": sysconfig.get_python_version(),
        "platform": jax.default_backend(),
        **{name: value for name, value in free.items() if name not in CADENCES},
    }
    return _as_json({"format": FORMAT_VERSION, "settings": settings, "recipe": seen, "conditions": conditions})


class Description:
    """Fingerprints a recipe. The step that it traces is the one that the loop compiles.

    Attributes:
        step: The traced training step.
        record: JSON with the `settings`; fingerprints of the `recipe`, whose code may have been edited; and the
            `conditions`, which are free to change.
    """

    def __init__(self, built: Built) -> None:
        self._recipe = recipe = built.recipe
        stream = recipe.data.stream(recipe.seed)
        examples = [stream[number] for number in (0, *range(_EXAMPLES_READ))]
        self._example = examples[0]
        self.step = self._trace(recipe)

        first, updates = _probe_optimizer(recipe)
        start = jax.make_jaxpr(functools.partial(initial_state, recipe))(recipe.model.variables)
        self.record = outline(built) | {"own code": _own_code(built)}
        self.record["recipe"] |= _as_json(
            {
                "optimizer's first update": first,
                "optimizer's schedule": updates,
                "initial state": fingerprints.of_program(start),
                "initial weights": fingerprints.of_arrays(jax.tree.leaves(recipe.model.variables)),
                "data": _data_fingerprint(recipe, examples),
                "reading code": source_digest(getattr(_innermost(recipe.data.read), "__code__", None), state=False),
                "training step": _step_fingerprint(self.step),
            }
        )

    def step_with(self, accumulate: int) -> Fingerprint:
        """The fingerprint that the step would have with this much gradient accumulation."""
        return _step_fingerprint(self._trace(dataclasses.replace(self._recipe, accumulate=accumulate)))

    def _trace(self, recipe: Recipe) -> jax.stages.Traced:
        return trace_step(recipe, hosts.make_mesh(self._recipe.batch_size // self._recipe.accumulate), self._example)


def _step_fingerprint(step: jax.stages.Traced) -> Fingerprint:
    """Only the new state counts, and not the metrics."""
    return fingerprints.of_program(step.jaxpr, len(jax.tree.leaves(step.out_info[0])))


def _probe_optimizer(recipe: Recipe) -> tuple[float, list[float]]:
    """The size of the updates for gradients of 1: the first weight's at the start, and a few weights' at some steps.

    Unlike a trace, these do not depend on the version of any library.
    """

    @jax.jit
    def probe(params: Any, step: Int[Array, ""]) -> tuple[Float[Array, ""], Float[Array, ""]]:
        ones = optax.tree.ones_like(params)
        state = jax.tree_util.tree_map_with_path(
            lambda path, leaf: leaf + step if jax.tree_util.keystr(path).endswith(".count") else leaf,
            recipe.optimizer.init(ones),
        )
        updates = jax.tree.leaves(recipe.optimizer.update(ones, state, ones)[0])
        return jnp.abs(updates[0]).max(), optax.tree.norm(_spread(updates, _WEIGHTS_PROBED))

    sizes = [jax.device_get(probe(recipe.model.variables["params"], np.int32(step))) for step in _PROBED_STEPS]
    return float(sizes[0][0]), [float(norm) for _, norm in sizes]


def _data_fingerprint(recipe: Recipe, examples: list[Any]) -> Fingerprint:
    """Of the mixture, of its entries, and of the first examples, unless reading one twice gives different results."""
    first, again = (fingerprints.of_arrays(jax.tree.leaves(example)) for example in examples[:2])
    read = jax.tree.leaves(examples[1:]) if fingerprints.agree(first, again) else []
    mixture = recipe.data.mixture
    entries = (array for part in mixture.parts for array in _entries(part))
    return fingerprints.of_arrays([np.divide(mixture.weights, sum(mixture.weights)), *entries, *read])


def _entries(part: Any) -> Iterator[np.ndarray]:
    """A sample of what a plain sequence holds. A file counts by its name alone, so that its folder can move."""
    if isinstance(part, list | tuple | range | np.ndarray) and not isinstance(part, np.memmap):
        for leaf in jax.tree.leaves(_spread(part, _ENTRIES_SEEN)):
            if isinstance(leaf, str | Path):
                yield np.array(Path(leaf).name)
            elif isinstance(leaf, int | float | np.number | np.ndarray) and np.asarray(leaf).dtype.kind in "buif":
                yield np.asarray(leaf).flat[:: np.size(leaf) // _VALUES_SEEN + 1]


def _spread(items: Any, limit: int) -> list[Any]:
    """At most `limit` of a sequence's items, from the first to the last."""
    return [items[int(index)] for index in np.linspace(0, len(items) - 1, min(limit, len(items))).round()]


def _innermost(function: Any) -> Any:
    return _innermost(function.func) if isinstance(function, functools.partial) else inspect.unwrap(function)


def _own_code(built: Built) -> dict[str, str]:
    """Of the code that the user wrote, which an upgrade leaves as it is; so of nothing in a recipe of jaxcorr's.

    The `bytecode` includes the helpers that it calls. Only the `text` is the same under another version of Python.
    """
    recipe, bytecode, text = built.recipe, [], []
    parts = () if built.shipped else (built.function, recipe.loss, recipe.data.prepare, type(recipe.model.model))
    for part in filter(None, parts):
        if not str(getattr(_innermost(part), "__module__", "")).startswith(("jaxcorr.", "flax.")):
            cells = [cell for cell in getattr(part, "__closure__", None) or () if cell != types.CellType()]
            numbers = [cell.cell_contents for cell in cells if isinstance(cell.cell_contents, float)]
            bytecode += [source_digest(part, state=False), *numbers]
            if inspect.isfunction(function := _innermost(part)):
                with contextlib.suppress(OSError):  # It was typed at a prompt.
                    text += [*inspect.getsource(function).split(), *numbers]
    return {"bytecode": source_digest(tuple(bytecode), state=False), "text": source_digest(tuple(text), state=False)}


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    """An object's `repr` will not do, since it may hold an address, which is another in every process."""
    if isinstance(value, Path | enum.Enum):
        return str(value)
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return value.tolist() if value.size <= 64 else digest([value])
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    return getattr(value, "__name__", type(value).__name__)


def check_format(found: Any, place: Path) -> None:
    """Raises unless a stored record is one that this release can read."""
    required, optional = (
        {"format": int, "settings": dict, "recipe": dict},
        {"conditions": dict, "own code": dict, "changes": list},
    )
    if isinstance(found, dict) and isinstance(version := found.get("format"), int) and version > FORMAT_VERSION:
        raise ValueError(f"{place} has format version {version}, but this jaxcorr reads {FORMAT_VERSION}; upgrade it.")
    if not (
        isinstance(found, dict)
        and all(isinstance(found.get(key), kind) for key, kind in required.items())
        and all(isinstance(found.get(key, kind()), kind) for key, kind in optional.items())
    ):
        raise ValueError(f"{place} is damaged, or is not from jaxcorr; choose another work folder.")
