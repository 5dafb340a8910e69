"""Whether each multi-view network learns: a few minutes of `mvsnet_generated`, scored on scenes that it never saw."""

import dataclasses
import tempfile
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxcorr import train
from jaxcorr.data import cards
from jaxcorr.registry import find_method
from jaxcorr.train.recipe_files import build

HEADER = ("Method", "Untrained", "Best constant", "Trained", "Share of the untrained error")

_SIZE = (64, 64)
_SETTINGS = {"steps": 1000, "batch_size": 1, "size": _SIZE, "learning_rate": 5e-3, "colour": 0.0}
_PHASES = {
    "transmvsnet": ({"steps": 700, "learning_rate": 2e-3},),  # At the higher rate, its attention learns nothing.
    # On batches of one, batch normalisation fits each scene in a way that no estimator can. So it ends frozen.
    "ucsnet": ({"steps": 600}, {"steps": 800, "frozen_statistics": True, "learning_rate": 2e-3, "seed": 1}),
}


def _trained(name: str) -> list[Any]:
    """The estimator at the start, and after each phase."""
    estimators = []
    for changes in _PHASES.get(name, ({},)):
        recipe = build("mvsnet_generated", _SETTINGS | changes | {"method": name})[0]
        estimators = estimators or [recipe.model]
        with tempfile.TemporaryDirectory() as folder:
            estimators.append(train.fit(dataclasses.replace(recipe, model=estimators[-1], validate=None), folder))
    return estimators


def rows(methods: list[str]) -> Iterator[tuple[str, ...]]:
    """Under `HEADER`: mean relative errors on 64 scenes. The constant is each scene's median depth."""
    scenes = [cards.depth_scene(jax.random.key(2**29 + number), _SIZE, shapes=5) for number in range(64)]

    def error(depth_of: Any) -> float:
        return float(np.mean([np.abs(depth_of(views, true[0]) / true[0] - 1) for views, true in scenes]))

    def score(estimator: Any) -> float:
        return error(lambda views, _: estimator(views).depth)

    constant = error(lambda _, true: np.median(true))
    for name in methods:
        if find_method(name).task == "mvs" and find_method(name).is_network:
            first, *_, last = _trained(name)
            before, after = score(first), score(last)
            yield name, f"{before:.3f}", f"{constant:.3f}", f"{after:.3f}", f"{after / before:.2f}"
