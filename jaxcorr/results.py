"""What the methods return. Every array has the size of the input, and is finite everywhere."""

from typing import Any, NamedTuple, Self

import jax
from jaxtyping import Array, Bool, Float


class FlowResult(NamedTuple):
    """Motion from the first image to the second.

    Attributes:
        flow: `(dx, dy)` in pixels.
        confidence: In 0..1. It needs the backward pass, so it is None unless the method was loaded with `check=True`.
        valid: False where the pixel leaves the frame, is occluded or is mismatched, or where the images cannot tell
            its motion. None like `confidence`.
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

    @property
    def normals(self) -> Float[Array, "*B H W 3"] | None:
        """Unit normals in the world's axes, towards the camera, if the method estimates them."""
        return None


class OrientedDepthResult(DepthResult):
    """A `DepthResult` that has `normals`. It still unpacks into three, so that any method fits the same code."""

    _normals: Any

    def __new__(cls, depth: Any, confidence: Any, valid: Any, normals: Any) -> Self:
        result = tuple.__new__(cls, (depth, confidence, valid))
        result._normals = normals
        return result

    @property
    def normals(self) -> Float[Array, "*B H W 3"]:
        """Unit normals in the world's axes, towards the camera."""
        return self._normals

    def _asdict(self) -> dict[str, Any]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return super()._asdict() | {"normals": self._normals}

    def _replace(self, **fields: Any) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        return type(self)(**self._asdict() | fields)

    __replace__ = _replace

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (*self, self._normals)


jax.tree_util.register_pytree_with_keys(
    OrientedDepthResult,
    lambda result: ([(jax.tree_util.GetAttrKey(name), value) for name, value in result._asdict().items()], None),
    lambda _, fields: OrientedDepthResult(*fields),
)


class Prediction(NamedTuple):
    """What a network's module returns.

    Attributes:
        estimates: From coarse to fine, or from the first update to the last. Each is in pixels of its own grid, and
            the last has the size of the input.
        extras: Whatever else a loss or a user may want, by name.
    """

    estimates: tuple[Float[Array, "..."], ...]
    extras: dict[str, Any]
