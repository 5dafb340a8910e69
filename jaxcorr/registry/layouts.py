"""How a network's weights are named and stored in other projects' files, as data."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Shaped

Shapes = Mapping[str, tuple[int, ...]]

_LEAVES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
_KEYS_SHOWN = 6


class Published(NamedTuple):
    """A checkpoint that can be downloaded, with the start of its SHA-256."""

    url: str
    sha256: str


class Mismatch(NamedTuple):
    """The keys, in a file's own words, that keep it from fitting a network."""

    missing: list[str]
    extra: list[str]
    misshapen: list[str]

    @property
    def size(self) -> int:
        return sum(map(len, self))

    def __str__(self) -> str:
        return "; ".join(
            f"{len(keys)} {kind} ({', '.join(keys[:_KEYS_SHOWN])}{', ...' * (len(keys) > _KEYS_SHOWN)})"
            for kind, keys in zip(self._fields, self, strict=True)
            if keys
        )


@dataclasses.dataclass(frozen=True)
class Layout:
    """One project's way to store a network.

    Attributes:
        source: The project, for messages.
        renames: Regular expressions and their replacements. Applied in order to the dotted path of one of our layers,
            they give the path of its PyTorch module. None for our own files, which need no translation.
        ignored: A regular expression for keys that the project stores but does not use.
        settings: The options that make our network behave as the project's does.
        bgr: A regular expression for the keys of the kernels that read the image, if they expect blue first.
    """

    source: str
    renames: Mapping[str, str] | None = None
    ignored: str = ""
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    bgr: str | None = None

    def key(self, ours: str) -> str:
        """The project's key for one of ours."""
        if self.renames is None:
            return ours
        _collection, *modules, leaf = ours.split("/")
        path = ".".join(modules)
        for pattern, replacement in self.renames.items():
            path = re.sub(pattern, replacement, path)
        return f"{path}.{_LEAVES.get(leaf, leaf)}"

    def _axes(self, rank: int) -> list[int]:
        """Ours in terms of theirs: PyTorch's kernels are `(outputs, inputs, *taps)`, and Flax's the other way round.

        PyTorch's volumes have their depths before the rows and columns, and ours after.
        """
        taps = [3, 4, 2] if rank == 5 else range(2, rank)
        return [*taps, 1, 0] if rank > 1 and self.renames is not None else list(range(rank))

    def shapes(self, ours: Shapes) -> dict[str, tuple[int, ...]]:
        """The keys and shapes that a file must have."""
        return {
            self.key(key): tuple(shape[i] for i in np.argsort(self._axes(len(shape)))) for key, shape in ours.items()
        }

    def compare(self, arrays: Mapping[str, Any], ours: Shapes) -> Mismatch:
        """How a file differs from what a network needs."""
        needed, unused = self.shapes(ours), re.compile(rf".*\.num_batches_tracked|{self.ignored}")
        return Mismatch(
            [key for key in needed if key not in arrays],
            [key for key in arrays if key not in needed and not unused.fullmatch(key)],
            [
                f"{key} is {np.shape(arrays[key])} and not {shape}"
                for key, shape in needed.items()
                if key in arrays and np.shape(arrays[key]) != shape
            ],
        )

    def convert(self, arrays: Mapping[str, np.ndarray], ours: Shapes) -> dict[str, Shaped[np.ndarray, "..."]]:
        """The arrays of a file that fits, by our keys and with our axes."""
        converted = {}
        for key, shape in ours.items():
            array = arrays[self.key(key)]
            array = array[:, ::-1] if re.fullmatch(self.bgr or "", self.key(key)) else array
            converted[key] = array.transpose(self._axes(len(shape)))
        return converted


OWN_LAYOUT = Layout("jaxcorr")
