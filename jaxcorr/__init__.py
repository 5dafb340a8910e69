"""Optical flow, stereo and multi-view stereo in JAX.

Everything is imported on first use, so that `jaxcorr --help` does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaxcorr.version import __version__ as __version__

if TYPE_CHECKING:
    from jaxcorr import (
        classical,
        data,
        evaluate,
        geometry,
        io,
        layers,
        losses,
        metrics,
        models,
        ops,
        reconstruct,
        train,
        video,
        viz,
    )
    from jaxcorr.registry import Estimator, load, methods, register

__all__ = [
    "Estimator",
    "classical",
    "data",
    "evaluate",
    "geometry",
    "io",
    "layers",
    "load",
    "losses",
    "methods",
    "metrics",
    "models",
    "ops",
    "reconstruct",
    "register",
    "train",
    "video",
    "viz",
]


def __getattr__(name: str) -> Any:
    if name in ("Estimator", "load", "methods", "register"):
        return getattr(importlib.import_module("jaxcorr.registry"), name)
    if name in __all__:
        return importlib.import_module(f"jaxcorr.{name}")
    raise AttributeError(f"module 'jaxcorr' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
