"""Finding a network's weights, and checking that they fit it."""

import errno
import functools
import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import traverse_util

from jaxcorr import io
from jaxcorr.io.buckets import as_path
from jaxcorr.io.downloads import download
from jaxcorr.io.files import PathLike, read_bytes
from jaxcorr.models import BaseNetwork
from jaxcorr.registry import published_shipped
from jaxcorr.registry.layouts import OWN_LAYOUT, Layout, Mismatch, Shapes
from jaxcorr.registry.table import Method, find_method, methods, suggest

Variables = Mapping[str, Any]


class Weights(NamedTuple):
    """Flax variables, the options that they were made for, and where they came from."""

    variables: Variables
    settings: Mapping[str, Any]
    source: str


def flatten(variables: Variables) -> dict[str, Any]:
    """By paths such as `params/head/kernel`."""
    return traverse_util.flatten_dict(dict(variables), sep="/")


def _initialise(model: BaseNetwork, seed: int | jax.Array = 0) -> Variables:
    return model.init(jax.random.key(seed, impl="rbg"), *model.example())


@functools.cache
def _shapes(method: Method, architecture: tuple[tuple[str, Any], ...]) -> Shapes:
    variables = jax.eval_shape(lambda: _initialise(method.model(dict(architecture))))
    return {key: leaf.shape for key, leaf in flatten(variables).items()}


def shapes(method: Method, options: Mapping[str, Any]) -> Shapes:
    """Those of the variables that a network needs with these options."""
    return _shapes(method, tuple(method.architecture(method.defaults | dict(options)).items()))


def check_variables(method: Method, options: Mapping[str, Any], variables: Variables) -> None:
    """Raises unless the variables are those that the network needs."""
    if (mismatch := OWN_LAYOUT.compare(flatten(variables), shapes(method, options))).size:
        raise ValueError(f"The variables do not fit {method.name} with these options. Keys: {mismatch}.")


def _fitting(file: io.WeightFile) -> str | None:
    """The first network with a layout that a file from elsewhere fits."""

    def is_marked(layout: Layout) -> bool:
        return any(re.match(f"params/|{layout.marker}", key) for key in file.arrays)

    rows = (row for row in map(find_method, methods()) if any(map(is_marked, row.layouts)))
    return next((row.name for row in rows if not _best_layout(row, file, {})[2].size), None)


def method_of(weights: PathLike | None) -> str:
    """The name of the method that a weight file belongs to."""
    if weights is None or not as_path(weights).is_file():
        cause = "Name a method" if weights is None else f"{weights} is not a file, so name the method of these weights"
        raise ValueError(f"{cause}. Choose from: {', '.join(methods())}.")
    file = io.read_weights(weights)
    if (name := file.method or _fitting(file)) is None:
        raise ValueError(f"{weights} fits no method; name the one that it should fit, to see which keys differ.")
    if name not in methods():
        raise ValueError(f"{weights} holds weights of {name!r}; add that method with jaxcorr.register first.")
    return name


def find_weights(method: Method, weights: PathLike | None, options: Mapping[str, Any], seed: int = 0) -> Weights:
    """Resolves the argument `weights` of `load`. The `options` are those that the user gave."""
    if weights == "random":
        return Weights(jax.jit(functools.partial(_initialise, method.model(options)))(seed), {}, "random")
    if weights is None:
        if not method.published:
            cause = f"{method.name} has no published weights; give a file, or 'random' for an untrained one."
            raise ValueError(f"{cause} {method.advice}".strip())
        weights = next(iter(method.published))
    names = {name.lower(): name for name in method.published}
    if isinstance(weights, str) and (name := names.get(weights.lower())) and not Path(weights).is_file():
        entry = method.published[name]
        return _import(
            method, entry if isinstance(entry, Path) else download(entry.url, entry.sha256), options
        )._replace(source=name)
    if not (path := as_path(weights)).exists():
        known = suggest(os.fspath(weights), [*method.published, "random"])
        raise FileNotFoundError(errno.ENOENT, f"No such file, nor weights of {method.name}. {known[:-1]}", str(path))
    return _import(method, path, options)


def _sha256(path: Path) -> str:
    return hashlib.sha256(read_bytes(path)).hexdigest()


def published_name(method: Method, source: str) -> str | None:
    """The name of the published weights that `Weights.source` stands for. A file is known by its SHA-256."""
    if not method.published or not (path := as_path(source)).is_file():
        return source if source in method.published else None
    sha256 = _sha256(path)
    hashes = {name: _sha256(own) if isinstance(own, Path) else own.sha256 for name, own in method.published.items()}
    return next((name for name, start in hashes.items() if sha256.startswith(start)), None)


def training_data(method: Method, name: str) -> tuple[str, ...] | None:
    """What the published weights of this name were trained on; see `Published.trained_on`."""
    entry = method.published[name]
    return published_shipped.TRAINED_ON.get(entry) if isinstance(entry, Path) else entry.trained_on


def _best_layout(
    method: Method, file: io.WeightFile, options: Mapping[str, Any], sha256: str = ""
) -> tuple[Layout, Shapes, Mismatch]:
    """The first layout that the file fits, or else the nearest."""
    foreign = [layout for layout in method.layouts if not layout.files or sha256.startswith(layout.files)]
    layouts = [*foreign, OWN_LAYOUT] if file.method is None else [Layout("jaxcorr", settings=file.settings)]
    fits = []
    for layout in layouts:
        settings = {name: method.check_option(name, value) for name, value in layout.settings.items()}
        needed = shapes(method, dict(options) | settings)
        fits.append((layout, needed, layout.compare(file.arrays, needed)))
        if not fits[-1][2].size:
            break
    return min(fits, key=lambda fit: fit[2].size)


def _import(method: Method, path: Path, options: Mapping[str, Any]) -> Weights:
    file = io.read_weights(path)
    if file.method not in (None, method.name) and file.method in methods():
        raise ValueError(f"{path} holds weights of {file.method}, not of {method.name}; use that method.")
    sha256 = _sha256(path) if any(layout.files for layout in method.layouts) else ""
    layout, needed, mismatch = _best_layout(method, file, options, sha256)
    if mismatch.size:
        hint = f" It fits {other}." if file.method is None and (other := _fitting(file)) else ""
        raise ValueError(
            f"{path} does not fit {method.name}.{hint} Keys, by the layout of {layout.source}: {mismatch}."
        )
    arrays = {key: array.astype(np.float32) for key, array in layout.convert(file.arrays, needed).items()}
    if broken := [key for key, array in arrays.items() if not np.isfinite(array).all()]:
        raise ValueError(f"{path} holds NaN or infinite weights in {layout.key(broken[0])}; use an earlier checkpoint.")
    return Weights(jax.device_put(traverse_util.unflatten_dict(arrays, sep="/")), layout.settings, str(path))
