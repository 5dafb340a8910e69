"""Aligning the window around one point with a second image, by inverse compositional Gauss-Newton steps."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxcorr import ops
from jaxcorr.geometry.cameras import matmul
from jaxcorr.ops.barrier import materialize

_STEEP = 0.3  # A pixel with this share of the window's mean squared slope counts half.
_SHIFT_DAMPING, _DEFORMATION_DAMPING = 1e-3, 3e-2  # As shares of the window's summed squared slope.
_LARGEST_DEFORMATION = 0.45  # Below a half, a window cannot fold over.
_TINY = 1e-12


class Warp(NamedTuple):
    """What lies at `p` from a window's centre in the first image has moved by `shift + deformation @ p`."""

    shift: Float[Array, "2"]
    deformation: Float[Array, "2 2"]


class Plane(NamedTuple):
    """A grey image on a larger sheet, so that any window that touches it is one slice.

    Attributes:
        sheet: It can hold other images too.
        origin: The `(x, y)` on the sheet of the image's first pixel.
        size: The image's `(width, height)`.
    """

    sheet: Float[Array, "H W"]
    origin: Float[Array, "2"]
    size: Float[Array, "2"]

    def square(self, corner: Float[Array, "2"], side: int) -> Float[Array, " P"]:
        """The pixels from the whole `(x, y)` of `corner` on, row after row."""
        x, y = (corner + self.origin).astype(jnp.int32)
        return materialize(lax.dynamic_slice(self.sheet, (y, x), (side, side), allow_negative_indices=False)).ravel()

    def shows(self, x: Float[Array, " P"], y: Float[Array, " P"], margin: int = 0) -> Bool[Array, " P"]:
        """Whether points lie between the image's own pixels, leaving out `margin` of them on each side."""
        return (x >= margin) & (x <= self.size[0] - 1 - margin) & (y >= margin) & (y <= self.size[1] - 1 - margin)


def lay_out(images: Sequence[Float[Array, "_h _w 1"]], window: int) -> Callable[[int | Int[Array, ""]], Plane]:
    """Puts images below each other on one sheet, so that a compiled loop can choose one by its index."""
    border, sizes = window + 2, np.array([image.shape[1::-1] for image in images])
    spare = sizes[:, 0].max() - sizes[:, 0]
    padded = [
        jnp.pad(image[..., 0], ((border, border), (border, border + extra)))
        for image, extra in zip(images, spare.tolist(), strict=True)
    ]
    sheet, tops = materialize(jnp.concatenate(padded)), np.cumsum([0, *map(len, padded[:-1])])
    origins = jnp.array([(border, top + border) for top in tops.tolist()], jnp.float32)
    return lambda index: Plane(sheet, origins[index], jnp.asarray(sizes, jnp.float32)[index])


class Template:
    """The window around a point of the first image. It lies on whole pixels, so interpolation does not blur it.

    A window is one flat vector, whose rows have a spare pixel of weight 0 at each end. A pixel's neighbours are then
    slices of that vector, and all loops are long enough for vector instructions.

    Args:
        plane: The first image.
        point: `(x, y)`.
        window: Its odd side.
        sigma: Of its Gaussian weights, in pixels.
        affine: Whether it deforms, or only shifts.
    """

    def __init__(self, plane: Plane, point: Float[Array, "2"], window: int, sigma: float, affine: bool) -> None:
        self.centre, self.sigma, self.affine = materialize(jnp.round(point)), sigma, affine
        self.side = side = window + 2
        y, x = np.indices((window, side), np.float32).reshape(2, -1)
        x, y = x - side // 2, y - window // 2
        self.x, self.y = jnp.asarray(x), jnp.asarray(y)
        bell = (np.exp(-(x**2 + y**2) / (2 * sigma**2)) * (np.abs(x) <= window // 2)).astype(np.float32)

        square = plane.square(self.centre - side // 2, side)
        self.values = square[side:-side]
        self.dx = materialize((square[side + 1 : 1 - side] - square[side - 1 : -1 - side]) / 2)
        self.dy = materialize((square[2 * side :] - square[: -2 * side]) / 2)
        shown = plane.shows(self.centre[0] + x, self.centre[1] + y, margin=1)  # The outermost pixels have no slope.
        # Left to itself, least squares follows the steepest edge, which is often the outline of another object.
        steepness = materialize(jnp.where(shown, self.dx**2 + self.dy**2, 0))
        steep = _STEEP * matmul(steepness, jnp.asarray(bell / bell.sum())) + _TINY
        self.weights = materialize(jnp.where(shown, bell * steep / (steep + steepness), 0))

    def align(self, plane: Plane, warp: Warp, iterations: int) -> Warp:
        """Improves a warp. The unknowns are its entries and a change of brightness.

        Each step is solved as if the template moved, so the slopes and the normal matrix are computed only once.
        """
        effects = [self.dx, self.dy, jnp.ones_like(self.dx)]
        damping = [_SHIFT_DAMPING, _SHIFT_DAMPING, 0]
        if self.affine:
            effects += [slope * offset / self.sigma for slope in (self.dx, self.dy) for offset in (self.x, self.y)]
            damping += [_DEFORMATION_DAMPING] * 4
        weighted = materialize(jnp.stack([self.weights * effect for effect in effects]))
        normal = jnp.stack([matmul(weighted, effect) for effect in effects])
        inverse = _invert(normal + jnp.diag(jnp.array(damping) * (normal[0, 0] + normal[1, 1]) + _TINY))

        def improve(state: tuple[Warp, Array], _: None) -> tuple[tuple[Warp, Array], None]:
            warp, brightness = state
            step = matmul(inverse, matmul(weighted, self._residual(plane, warp, brightness)))
            return (self._compose(warp, step), brightness - step[2]), None

        return lax.scan(improve, (warp, jnp.zeros((), self.values.dtype)), length=iterations)[0][0]

    def mismatch(self, plane: Plane, warp: Warp) -> Float[Array, ""]:
        """The summed squared difference from what the warp leads to, after the best change of brightness."""
        residual = self._residual(plane, warp, 0.0)
        weighted = materialize(self.weights * residual)
        return matmul(weighted, residual) - weighted.sum() ** 2 / (self.weights.sum() + _TINY)

    def similarity(self, plane: Plane, warp: Warp) -> Float[Array, ""]:
        """The normalised correlation with what the warp leads to: 1 is alike, and a flat window gives 0."""
        values, shown = self._look(plane, warp)
        weights = materialize(jnp.where(shown, self.weights, 0))
        total = weights.sum() + _TINY
        first, second = (materialize(v - matmul(weights, v) / total) for v in (self.values, materialize(values)))
        first_weighted, second_weighted = materialize((weights * first, weights * second))
        energy = matmul(first_weighted, first) * matmul(second_weighted, second)
        return matmul(first_weighted, second) * lax.rsqrt(energy + _TINY**1.5)

    def _residual(self, plane: Plane, warp: Warp, brightness: ops.Scalar) -> Float[Array, " P"]:
        values, shown = self._look(plane, warp)
        return materialize(jnp.where(shown, self.values + brightness - values, 0))

    def _look(self, plane: Plane, warp: Warp) -> tuple[Float[Array, " P"], Bool[Array, " P"]]:
        """The second image under the warped window, and where it exists."""
        centre, side = materialize(self.centre + warp.shift), self.side
        x, y = centre[0] + self.x, centre[1] + self.y
        if self.affine:
            (a, b), (c, d) = warp.deformation
            x, y = x + a * self.x + b * self.y, y + c * self.x + d * self.y
            left, top = plane.origin
            values = ops.sample_at(plane.sheet[..., None], left + x[None], top + y[None], fill=None)
            return values.ravel(), plane.shows(x, y)
        # Under a shift, all pixels share their bilinear weights, and one square holds all their neighbours.
        square = plane.square(jnp.floor(centre) - jnp.array([side // 2, side // 2 - 1]), side)
        right, down = materialize(centre - jnp.floor(centre))
        rows = square[:-side] + down * (square[side:] - square[:-side])
        return rows[:-side] + right * (rows[1 : 1 - side] - rows[:-side]), plane.shows(x, y)

    def _compose(self, warp: Warp, step: Float[Array, " K"]) -> Warp:
        """The warp after a small step that was measured in the template."""
        if not self.affine:
            return warp._replace(shift=warp.shift + step[:2])
        change = jnp.concatenate([step[:2, None], step[3:].reshape(2, 2) / self.sigma], axis=1)
        change += matmul(warp.deformation, change)
        deformation = jnp.clip(warp.deformation + change[:, 1:], -_LARGEST_DEFORMATION, _LARGEST_DEFORMATION)
        return Warp(warp.shift + change[:, 0], deformation)


def _invert(matrix: Float[Array, "K K"]) -> Float[Array, "K K"]:
    """Gauss-Jordan elimination of a positive definite matrix. Unlike LAPACK's, it vectorises over many small ones."""
    size = len(matrix)
    both = jnp.concatenate([matrix, jnp.eye(size, dtype=matrix.dtype)], axis=1)
    for i in range(size):
        row = both[i] / both[i, i]
        both = materialize(jnp.where(jnp.arange(size)[:, None] == i, row, both - both[:, i, None] * row))
    return both[:, size:]
