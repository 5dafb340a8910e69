"""Weight files. Ours are safetensors, whose metadata names the format's version, the method and its settings."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import ml_dtypes as ml_dtypes  # It teaches NumPy bfloat16.
import numpy as np
import safetensors
import safetensors.numpy
from jaxtyping import Shaped

from jaxcorr.io.buckets import file_size, local_file
from jaxcorr.io.files import PathLike, atomic_write, suffix_among
from jaxcorr.io.pytorch import EXTRAS, is_checkpoint, read_checkpoint

FORMAT_VERSION = 1
MAX_WEIGHT_BYTES = 4 * 2**30


class WeightFile(NamedTuple):
    """What a weight file holds.

    Attributes:
        arrays: By key. Our keys are paths into the Flax variables, as in `params/encoder/stem/conv/kernel`.
        method: The method that they belong to, or None if the file is from elsewhere.
        settings: The options that describe the network's architecture.
    """

    arrays: Mapping[str, Shaped[np.ndarray, "..."]]
    method: str | None = None
    settings: Mapping[str, Any] = {}


def _unwrap(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Removes the prefixes that `DataParallel`, `torch.compile` and Lightning modules put before every key."""
    for prefix in ("module.", "_orig_mod.", "model."):
        if {key.startswith(prefix) for key in arrays if not key.startswith(EXTRAS)} == {True}:
            return _unwrap({key.removeprefix(prefix): array for key, array in arrays.items()})
    return arrays


def read_weights(path: PathLike) -> WeightFile:
    """Reads safetensors or a PyTorch checkpoint, whatever the file is called."""
    if not 0 < (size := file_size(path)) <= MAX_WEIGHT_BYTES:
        cause = f"over {MAX_WEIGHT_BYTES // 2**30} GiB, too large for these networks" if size else "empty"
        raise ValueError(f"{path} is {cause}; check that it is the right file, and whole.")
    if is_checkpoint(path):
        return WeightFile(_unwrap(read_checkpoint(path)))
    try:
        with local_file(path) as local, safetensors.safe_open(local, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if "jaxcorr_format" not in metadata:
            return WeightFile(_unwrap(arrays))
        if (version := int(metadata["jaxcorr_format"])) <= FORMAT_VERSION:
            return WeightFile(arrays, metadata["method"], dict(json.loads(metadata["settings"])))
    except (safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(
            f"{path} is cut off, damaged, or neither safetensors nor a PyTorch checkpoint; download it again."
        ) from None
    raise ValueError(f"{path} has format version {version}, but this jaxcorr reads up to {FORMAT_VERSION}; upgrade it.")


def write_weights(path: PathLike, weights: WeightFile) -> None:
    """Writes our format."""
    suffix_among(path, (".safetensors",), "a weight file")
    metadata = {
        "jaxcorr_format": str(FORMAT_VERSION),
        "method": str(weights.method),
        "settings": json.dumps(dict(weights.settings), default=dataclasses.asdict),
    }
    arrays = {key: np.array(array, np.float32, order="C") for key, array in weights.arrays.items()}
    with atomic_write(path) as file:
        file.write(safetensors.numpy.save(arrays, metadata))
