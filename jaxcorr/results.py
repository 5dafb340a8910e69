"""What the methods return. Every array has the size of the input, and is finite everywhere."""

from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float


class FlowResult(NamedTuple):
    """Motion from the first image to the second.

    Attributes:
        flow: `(dx, dy)` in pixels.
        confidence: In 0..1. It needs the backward pass, so it is None unless the method was loaded with `check=True`.
        valid: False where the pixel leaves the frame, is occluded or is mismatched. None like `confidence`.
    """

    flow: Float[Array, "*B H W 2"]
    confidence: Float[Array, "*B H W"] | None = None
    valid: Bool[Array, "*B H W"] | None = None


class StereoResult(NamedTuple):
    """The matches of the left image.

    Attributes:
        disparity: Left pixel `x` matches right pixel `x - disparity`.
        confidence: In 0..1.
        valid: False where no match was trusted, and the disparity was filled in from the neighbours.
    """

    disparity: Float[Array, "*B H W"]
    confidence: Float[Array, "*B H W"]
    valid: Bool[Array, "*B H W"]


class DepthResult(NamedTuple):
    """The geometry that a reference view sees.

    Attributes:
        depth: Along the optical axis, in the unit of the cameras' translations.
        confidence: In 0..1.
        valid: False where the other views do not support the depth.
    """

    depth: Float[Array, "*B H W"]
    confidence: Float[Array, "*B H W"]
    valid: Bool[Array, "*B H W"]


class Prediction(NamedTuple):
    """What a network's module returns.

    Attributes:
        estimates: From coarse to fine, or from the first update to the last. Each is in pixels of its own grid, and
            the last has the size of the input.
        extras: Whatever else a loss or a user may want, by name.
    """

    estimates: tuple[Float[Array, "..."], ...]
    extras: dict[str, Any]
