"""Whether each flow network learns one small real pair by heart, from scratch and with its paper's loss."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxcorr
from jaxcorr import io, metrics, ops, train
from jaxcorr.train import flow, hosts, step

HEADER = ("Method", "Zero flow", "Untrained", "Trained", "Fall from the lower of the two")

_STEPS, _RATE = 200, 4e-4
_WINDOW = np.s_[130:258, 100:228]  # The edge of the flower, which turns against a moving background.


def row(method: str, samples: Path) -> tuple[str, ...]:
    """End-point errors of the estimator on 128x128 pixels of Middlebury's Hydrangea, before and after the last step."""
    folder = samples / "flow/middlebury"
    images = [io.read_image(folder / f"other-data/Hydrangea/frame{number}.png")[_WINDOW] for number in (10, 11)]
    truth, valid = (jnp.asarray(each[_WINDOW]) for each in io.read_flow(folder / "other-gt-flow/Hydrangea/flow10.flo"))

    def error(found: Any) -> float:
        return float(metrics.endpoint_error(found, truth)[valid].mean())

    model = jaxcorr.load(method, weights="random")
    zero, untrained = error(0 * truth), error(model(*images).flow)
    optimizer = train.adamw(train.one_cycle(_RATE, _STEPS, warm_up=0.1))
    recipe = train.Recipe(model, train.Feed(), train.paper_loss(model.model), optimizer, _STEPS, batch_size=1)
    mesh = hosts.make_mesh(1)
    begin = jax.jit(functools.partial(step.initial_state, recipe), out_shardings=step.shardings(mesh)[0])
    update, state = step.jit_step(recipe, mesh), begin(model.variables)
    for _ in range(_STEPS):
        state, _ = jax.block_until_ready(
            update(state, flow.Pair(ops.to_float(jnp.stack(images))[None], truth[None], valid[None]))
        )
    trained = error(model.replace(variables=jax.device_get(state.variables))(*images).flow)
    return method, f"{zero:.2f}", f"{untrained:.2f}", f"{trained:.3f}", f"{min(zero, untrained) / trained:.1f}"


def rows(methods: list[str], samples: Path) -> Iterator[tuple[str, ...]]:
    """Under `HEADER`, for those of the methods that learn from their flow."""
    for method in map(jaxcorr.registry.find_method, methods):
        if method.task == "flow" and method.is_network and method.differentiable:
            yield row(method.name, samples)
