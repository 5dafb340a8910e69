"""Bringing an image of any size to one that a network can take, and its result back."""

from typing import Literal, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr.ops.resizing import resize, resize_flow


class Framing(NamedTuple):
    """How sides are brought up to a multiple of `stride`.

    Attributes:
        stride: Of the network's coarsest grid.
        mode: `centre` repeats the edge on all sides; `bottom` puts all the extra rows below. `stretch` resizes
            bilinearly, and `stretch-corners` does so with `align_corners`.
    """

    stride: int = 1
    mode: Literal["centre", "bottom", "stretch", "stretch-corners"] = "centre"

    def _margins(self, size: tuple[int, ...]) -> tuple[tuple[int, int], tuple[int, int]]:
        rows, columns = (-side % self.stride for side in size)
        top = 0 if self.mode == "bottom" else rows // 2
        return (top, rows - top), (columns // 2, columns - columns // 2)

    def fit(self, image: Float[Array, "*B H W C"], *, is_flow: bool = False) -> Float[Array, "*B h w C"]:
        """Enlarges an image, or a flow.

        Examples:
            >>> Framing(8).fit(jnp.zeros((97, 131, 3))).shape
            (104, 136, 3)
        """
        size = image.shape[-3:-1]
        if self.mode in ("centre", "bottom"):
            return jnp.pad(image, [*[(0, 0)] * (image.ndim - 3), *self._margins(size), (0, 0)], mode="edge")
        height, width = (side + -side % self.stride for side in size)
        scale = resize_flow if is_flow else resize
        return scale(image, (height, width), align_corners=self.mode == "stretch-corners")

    def restore(
        self, flow: Float[Array, "*B h w C"], size: tuple[int, int], *, is_flow: bool = True
    ) -> Float[Array, "*B H W C"]:
        """Brings the flow between fitted images, or another map of theirs, back to their own `size`."""
        if self.mode in ("centre", "bottom"):
            (top, _), (left, _) = self._margins(size)
            return flow[..., top : top + size[0], left : left + size[1], :]
        scale = resize_flow if is_flow else resize
        return scale(flow, size, align_corners=self.mode == "stretch-corners", antialias=False)
