"""Untrained networks for the tests. Compiling a network's own initialisation can take longer than compiling its run."""

import math
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from jaxcorr.registry import Estimator, find_method
from jaxcorr.registry.weights import shapes


def untrained(name: str, **options: Any) -> Any:
    """Like `jaxcorr.load(name, weights="random")`, with kernels that NumPy draws."""
    method, rng = find_method(name), np.random.default_rng(0)

    def draw(key: str, shape: tuple[int, ...]) -> np.ndarray:
        *_, layer, leaf = key.split("/")
        if leaf != "kernel":
            return np.full(shape, leaf in ("scale", "var"), np.float32)
        gain = 0.01 if layer.startswith("flow") else 1  # So the motion stays small.
        return (rng.random(shape, np.float32) - 0.5) * (gain * math.sqrt(12 / math.prod(shape[:-1])))

    arrays = {key: draw(key, shape) for key, shape in shapes(method, options).items()}
    variables = jax.device_put(unflatten_dict(arrays, sep="/"))
    return Estimator._classes[method.task](method, method.defaults | options, variables)
