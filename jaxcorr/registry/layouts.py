"""How a network's weights are named and stored in other projects' files, as data."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Shaped

from jaxcorr.io.pytorch import EXTRAS

Shapes = Mapping[str, tuple[int, ...]]

_LEAVES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
_KEYS_SHOWN = 6


class _Address(NamedTuple):
    url: str
    sha256: str


class Published(_Address):
    """A checkpoint that can be downloaded. It is the pair of its `url` and the start of its `sha256`.

    Attributes:
        trained_on: The data sets whose training split it has seen in any stage, by their names in `data.DATASETS`,
            or single samples as `DATASET/SAMPLE`. None if that is not known.
    """

    trained_on: tuple[str, ...] | None = None

    def __new__(cls, url: str, sha256: str, trained_on: Sequence[str] | None = None) -> Self:
        if isinstance(trained_on, str):
            raise ValueError(f"trained_on needs a list of data sets, such as [{trained_on!r}].")
        published = super().__new__(cls, url, sha256)
        published.trained_on = None if trained_on is None else tuple(trained_on)
        return published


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
            they give the path of its PyTorch module. A whole key of ours may also stand for a whole key of theirs.
            None for our own files, which need no translation.
        ignored: A regular expression for keys that the project stores but does not use.
        settings: The options that make our network behave as the project's does.
        bgr: A regular expression for the keys of the kernels that read the image, if they expect blue first.
        edits: Regular expressions for the project's keys, and what to do with those arrays once they have our axes.
        defaults: Arrays that a file may lack, by the project's keys.
        marker: A regular expression for the start of a key that all such files have. It saves time in the search
            for a file's method.
        files: If it is only for certain files, which their keys do not tell from others: the starts of their SHA-256.
    """

    source: str
    renames: Mapping[str, str] | None = None
    ignored: str = ""
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    bgr: str | None = None
    edits: Mapping[str, Callable[[np.ndarray], np.ndarray]] = dataclasses.field(default_factory=dict)
    defaults: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    marker: str = ""
    files: tuple[str, ...] = ()

    def key(self, ours: str) -> str:
        """The project's key for one of ours."""
        if self.renames is None:
            return ours
        if ours in self.renames:
            return self.renames[ours]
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

    def _completed(self, arrays: Mapping[str, Any], needed: Shapes) -> dict[str, Any]:
        """With the defaults, and without the idle axis of 2D kernels that are stored as 3D ones."""
        arrays = {**self.defaults, **arrays}
        for key in arrays.keys() & needed.keys():
            outputs_inputs, taps = needed[key][:2], needed[key][2:]
            if len(taps) == 2 and np.shape(arrays[key]) in ((*outputs_inputs, 1, *taps), (*needed[key], 1)):
                arrays[key] = arrays[key].reshape(needed[key])
        return arrays

    def compare(self, arrays: Mapping[str, Any], ours: Shapes) -> Mismatch:
        """How a file differs from what a network needs."""
        needed, unused = self.shapes(ours), re.compile(rf".*\.num_batches_tracked|{EXTRAS}\..*|{self.ignored}")
        arrays = self._completed(arrays, needed)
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
        converted, arrays = {}, self._completed(arrays, self.shapes(ours))
        for key, shape in ours.items():
            array = arrays[theirs := self.key(key)]
            array = array[:, ::-1] if re.fullmatch(self.bgr or "", theirs) else array
            converted[key] = array.transpose(self._axes(len(shape)))
            for pattern, edit in self.edits.items():
                converted[key] = edit(converted[key]) if re.fullmatch(pattern, theirs) else converted[key]
        return converted


OWN_LAYOUT = Layout("jaxcorr")
