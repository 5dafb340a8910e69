"""Unlabelled footage as training data, and a score on it that needs no truth."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr import losses, ops, viz
from jaxcorr.data import Footage, augment
from jaxcorr.data.footage import Window
from jaxcorr.ops.intensity import dark_gain
from jaxcorr.registry import Estimator
from jaxcorr.registry.inputs import check_image
from jaxcorr.train.feed import Feed, as_deep_colour, brightest, check_crop
from jaxcorr.train.progress import tell
from jaxcorr.train.validation import side_by_side

_SCORED_SIDE, _ATTEMPTS = 1024, 20


class Frames(NamedTuple):
    """What a loss gets, with a leading batch axis. Frames are RGB in 0..1, in order of time.

    Attributes:
        frames: The crop as it was filmed, which the losses compare and a teacher sees.
        disturbed: The same in other colours and partly erased, which the network in training sees.
        surroundings: `frames` with the same margin of the footage on opposite sides.
        bounds: The lowest and the highest `(x, y)` that each frame of the footage covers, in the crop's coordinates.
    """

    frames: Float[Array, "*B T H W 3"]
    disturbed: Float[Array, "*B T H W 3"]
    surroundings: Float[Array, "*B T H2 W2 3"]
    bounds: Float[Array, "*B T 2 2"]


def _read(footage: Footage, window: Window, rng: np.random.Generator) -> list[np.ndarray]:
    """Cuts and damage show only when they are met. Then another window is drawn, unless many fail."""
    cause = ""
    for _ in range(_ATTEMPTS):
        try:
            pictures = window.read()
            images = [as_deep_colour(check_image(picture, window.name)) for picture in pictures]
        except ValueError as error:
            cause = str(error).partition(". ")[0].rstrip(".")  # Its advice is for `jaxcorr flow`.
        else:
            if not window.has_cut(pictures):
                if cause:
                    warnings.warn(f"{cause}, so training goes on without those frames.", stacklevel=1)
                return images
        window = footage[int(rng.integers(len(footage)))]
    if not cause:
        raise ValueError(f"{footage.root} has too few runs of {footage.frames} frames without a cut; use longer shots.")
    raise ValueError(f"Too much of the footage cannot be read. {cause}; mend it, or remove it.")


def _place(image: np.ndarray, edges: Float[np.ndarray, "2 2"], size: np.ndarray) -> np.ndarray:
    """A picture of this `(width, height)`, in which the image's first and last outer corner lie at the `edges`."""
    step = (edges[1] - edges[0]) / image.shape[1::-1]
    transform = np.column_stack([np.diag(step), edges[0] + step / 2])
    return cv2.warpAffine(image, transform, (int(size[0]), int(size[1])), borderMode=cv2.BORDER_REPLICATE)


def announce(footage: Footage) -> None:
    """Tells the user what is trained on."""
    names, count = footage.left_out, len(footage.clips)
    frames = f"{sum(map(len, footage.clips))} frames in {count} clip{'s' * (count > 1)}"
    tell(f"Training on {frames}, such as {footage[0].name}.")
    if names:
        tell(f"Left out as too short, unreadable or named like labels are {len(names)}, such as {names[0]}.")
    if slow := next((clip for clip in footage.clips if not clip.seekable), None):
        tell(f"{slow.path} has no time stamps, so each example is decoded from its start. As an .mp4 it is faster.")


def crops(
    footage: Footage,
    crop: tuple[int, int],
    *,
    margin: int = 0,
    octaves: tuple[float, float] = (0.0, 0.0),
    stretch: float = 0.0,
    flip: tuple[float, float] = (0.5, 0.1),
    shake: int = 0,
    colour: float = 0.4,
    erase: float = 0.0,
) -> Feed:
    """Random crops of footage, as `Frames`. Only the frames of the batches that are read ahead are in memory.

    Args:
        footage: From `open_footage`. Its clips may differ in size.
        crop: `(height, width)`. Frames that are too small are scaled up to it.
        margin: How many pixels around the crop to keep, for full-image warping.
        octaves: See `augment.random_crop`. Unscaled, a crop has the very pixels of the footage.
        stretch: Likewise.
        flip: Likewise.
        shake: The crop moves by up to this many pixels a frame, which adds motions that the footage lacks.
        colour: The strength of `augment.jitter_colours`.
        erase: The chance of `augment.erase` in the last frame.
    """
    check_crop(crop)
    if not 0 <= margin <= 2048:
        raise ValueError(f"The margin must be from 0 to 2048 pixels, got {margin}.")
    announce(footage)
    new = np.array(crop[::-1])

    # Scaled on the host, unlike pairs with truth: the margin would need a far larger canvas to be sent.
    def read(window: Window, rng: np.random.Generator) -> dict[str, Any]:
        images = _read(footage, window, rng)
        old = np.array(images[0].shape[1::-1])
        zoom = max(2 ** rng.uniform(*octaves), *(new / old))
        scale = np.maximum(zoom * 2 ** rng.uniform(-stretch, stretch, 2), new / old)
        scaled = np.maximum(np.rint(old * scale), new).astype(int)
        corner, mirrored = rng.integers(scaled - new + 1), rng.random(2) < flip
        # The outer edges of each frame, in the crop's coordinates.
        edges = np.array([-corner, scaled - corner]) - 0.5
        drift = np.rint(shake * rng.random() * rng.uniform(-1, 1, 2)) * np.arange(len(images))[:, None, None]
        edges = np.where(mirrored, new - 1 - edges, edges) + drift
        cut = [_place(image, own + margin, new + 2 * margin) for image, own in zip(images, edges, strict=True)]
        return {"frames": np.stack(cut), "peak": brightest(images), "bounds": np.sort(edges, axis=1).astype(np.float32)}

    def prepare(key: PRNGKeyArray, example: dict[str, Any]) -> Frames:
        surroundings = ops.to_float(example["frames"]) * dark_gain(example["peak"])
        frames = losses.inner_crop(surroundings, (margin, margin), enlarge=False)
        return Frames(
            frames, augment.disturb(key, frames, colour=colour, erasing=erase), surroundings, example["bounds"]
        )

    return Feed(footage, read, prepare)


@jax.jit
def _mismatch(first: Array, second: Array, flow: Float[Array, "H W 2"]) -> Float[Array, ""]:
    first, second = ops.brighten(ops.to_float(jnp.stack([first, second])))
    return losses.photometric_loss(first, second, flow)


def validation(footage: Footage, start: Estimator, count: int = 4, **options: Any) -> Callable[[Estimator], Any]:
    """Logs how unlike the frames are after warping, as `footage/census`, and a picture of the flow.

    `footage/census_at_start` is the same for the weights before training. It is a sign of progress, not a flow's error.

    Args:
        footage: It need not be held out, since it is what the network is wanted for.
        start: The recipe's model.
        count: How many pairs to score, from all over the footage. Of large frames, only the middle is used.
        **options: Changes to the estimator, such as more `iterations`.
    """
    chosen = np.unique(((np.arange(count) + 0.5) * len(footage) / count).astype(int))

    def score(estimator: Any) -> tuple[float, np.ndarray]:
        estimator, mismatches, pictures = estimator.replace(**options), [], []
        for index in chosen:
            images = _read(footage, footage[index], np.random.default_rng(index))
            top, left = (max(side - _SCORED_SIDE, 0) // 2 for side in images[0].shape[:2])
            *before, first, second = (image[top : top + _SCORED_SIDE, left : left + _SCORED_SIDE] for image in images)
            extras = {"previous": before[-1]} if before and estimator.takes_previous else {}
            flow = estimator(first, second, **extras).flow
            mismatches.append(float(_mismatch(first, second, flow)))
            pictures = pictures or [side_by_side(first, [viz.flow_picture(np.asarray(flow))])]
        return float(np.mean(mismatches)), pictures[0]

    at_start = functools.cache(lambda: score(start)[0])

    def validate(estimator: Estimator) -> dict[str, Any]:
        mismatch, picture = score(estimator)
        return {"footage/census": mismatch, "footage/census_at_start": at_start(), "footage/picture": picture}

    return validate
