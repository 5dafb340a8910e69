"""What a data set reader returns. Pixels are read only when they are asked for."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxcorr import io

Mask: TypeAlias = Literal["all", "visible", "occluded"]
"""Which of the pixels with known truth are scored: all, those that the other image also shows, or the rest."""


Split: TypeAlias = Literal["training", "validation", "test"]
"""The truth of a `test` split is not public."""


class Truth(NamedTuple):
    """True flow, disparity or depth, with the pixels to score."""

    values: Float[np.ndarray, "H W *C"]
    mask: Bool[np.ndarray, "H W"]


@dataclasses.dataclass(frozen=True)
class Sample:
    """One pair or one reference view.

    Attributes:
        name: Unique in its data set.
        inputs: Reads the arguments of an estimator.
        truth: Reads the truth.
        group: The part of the data set that is reported on its own, such as Sintel's `clean`.
        max_disparity: One past the largest disparity, where the benchmark tells it to the methods.
        previous: Reads the frame before a flow's pair, if there is one.
        subsampled: How depth maps of different sizes lie on each other. If true, pixel `i` of one that is `s` times
            smaller is pixel `s * i` of the other, as in DTU. If false, they cover the same area, as after resizing.
    """

    name: str
    inputs: Callable[[], tuple[Any, ...]]
    truth: Callable[[], Truth]
    group: str = "all"
    max_disparity: int | None = None
    previous: Callable[[], np.ndarray] | None = None
    subsampled: bool = False


Listing: TypeAlias = dict[str, Sample | None]
"""Every pair or view of a folder by name; None where it lacks the truth for the chosen mask."""


def pair_sample(
    name: str,
    images: tuple[Path, Path],
    needs: list[Path],
    truth: Callable[[], Truth],
    *,
    upright: bool = False,
    previous: Path | None = None,
    **fields: Any,
) -> Sample | None:
    """The sample of two image files, or None if one of the files that its truth `needs` is missing."""
    if not all(path.is_file() for path in needs):
        return None
    for path in images:
        path.stat()  # A missing image is an error now, and not after an hour of work.
    read = functools.partial(io.read_image, upright=upright)
    before = functools.partial(read, previous) if previous and previous.is_file() else None
    return Sample(name, lambda: tuple(map(read, images)), truth, previous=before, **fields)


def flow_sample(name: str, images: tuple[Path, Path], flow: Path, **options: Any) -> Sample | None:
    """`pair_sample` with one file of flow, and no other mask than its own."""
    return pair_sample(name, images, [flow], lambda: Truth(*io.read_flow(flow)), **options)


def generated_samples(count: int, render: Callable[[int], tuple[tuple[Any, ...], Truth]]) -> tuple[Sample, ...]:
    """Samples whose inputs and truth `render` makes from their number, when they are read. The latest are kept."""
    made = functools.lru_cache(64)(lambda number: jax.device_get(render(number)))
    return tuple(Sample(str(n), lambda n=n: made(n)[0], lambda n=n: made(n)[1]) for n in range(count))


def select(truth: tuple[np.ndarray, np.ndarray], mask: Mask, visible: Callable[[], Bool[np.ndarray, "H W"]]) -> Truth:
    """Narrows the known pixels of a truth to the mask. `visible` is read only if it is needed."""
    values, known = truth
    if mask == "all":
        return Truth(values, known)
    seen = visible()
    if seen.shape != known.shape:
        raise ValueError(f"its occlusion mask has shape {seen.shape}, but its truth has {known.shape}.")
    return Truth(values, known & (seen == (mask == "visible")))


def split_folder(root: Path, split: Split) -> Path:
    """The folder of Sintel's or KITTI's split, whether the user gave that or the one above it."""
    names = ("test", "testing") if split == "test" else ("training",)
    inside = next((root / name for name in names if (root / name).is_dir()), None)
    # Training pairs have the same names as test pairs, and must not pass for them.
    return inside or (root / names[0] if split == "test" and root.resolve().name not in names else root)
