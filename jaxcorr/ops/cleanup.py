"""Removing unreliable parts of a disparity map, and filling the holes."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import Scalar, batched
from jaxcorr.ops.loops import at_once
from jaxcorr.ops.median import median_of


def _adjacent(array: Array) -> list[Array]:
    """Each pixel's neighbour above, below, to the left and to the right. Those past an edge are meaningless."""
    width = array.shape[1]
    padded = materialize(jnp.pad(array.ravel(), width))  # Padding whole rows is much faster than padding each.
    return [padded[start : start + array.size].reshape(array.shape) for start in (0, 2 * width, width - 1, width + 1)]


@batched
def remove_speckles(
    disparity: Float[Array, "H W"],
    valid: Bool[Array, "H W"],
    *,
    max_size: int = 100,
    tolerance: Scalar = 1.0,
    reach: int | None = None,
) -> Bool[Array, "H W"]:
    """Takes small regions out of a validity mask.

    A region is a set of valid pixels joined through horizontal and vertical neighbours of similar disparity.

    Args:
        disparity: The values that define the regions.
        valid: Pixels outside this mask belong to no region.
        max_size: Regions of at most this many pixels are removed.
        tolerance: The largest difference between neighbours of one region.
        reach: Keep regions that extend more steps than this from their first pixel. The time is proportional to it.
            By default it is `max_size`, which keeps none for that reason.
    """
    y, x = jnp.indices(disparity.shape, sparse=True)
    within = (y > 0, y < len(y) - 1, x > 0, x < x.size - 1)
    links = materialize(
        [
            exists & valid & other_valid & (jnp.abs(disparity - other) <= tolerance)
            for exists, other, other_valid in zip(within, _adjacent(disparity), _adjacent(valid), strict=True)
        ]
    )

    def linked_labels(labels: Array) -> list[Array]:
        return [jnp.where(link, other, labels) for link, other in zip(links, _adjacent(labels), strict=True)]

    def spread(_: Array, labels: Array) -> Array:
        above, below, left, right = linked_labels(labels)
        return jnp.minimum(jnp.minimum(jnp.minimum(above, below), jnp.minimum(left, right)), labels)

    # Every pixel starts with its own label, and the lowest spreads. A label that still borders on another within its
    # region has not covered it, so that region is large.
    labels = jnp.arange(disparity.size, dtype=jnp.int32).reshape(disparity.shape)
    labels = lax.fori_loop(0, max_size if reach is None else reach, spread, labels)
    above, below, left, right = (other != labels for other in linked_labels(labels))
    weight = jnp.where(above | below | left | right, max_size + 1.0, 1.0)
    sizes = jnp.zeros(disparity.size, weight.dtype).at[labels].add(weight)
    return valid & (sizes[labels] > max_size)


def _carry(values: Float[Array, "H W"], reverse: bool, dx: int = 0) -> Float[Array, "H W"]:
    """Replaces each infinity with the last finite value on the way down, or up, that moves by `dx` in each row."""

    def carry_over(last: Array, row: Array) -> tuple[Array, Array]:
        row = jnp.where(row == jnp.inf, lax.pad(last, last.dtype.type(jnp.inf), [(dx, -dx, 0)]) if dx else last, row)
        return row, row

    return lax.scan(carry_over, jnp.full_like(values[0], jnp.inf), values, reverse=reverse, unroll=at_once(32))[1]


def _fill_along_columns(values: Float[Array, "H W"]) -> Float[Array, "H W"]:
    """Replaces each infinity with the lower of the nearest finite values above and below it."""
    return jnp.minimum(_carry(values, False), _carry(values, True))


@batched
def fill_holes(disparity: Float[Array, "H W"], valid: Bool[Array, "H W"]) -> Float[Array, "H W"]:
    """Fills each invalid pixel from the background: with the lower of the nearest valid values to its left and right.

    What one camera cannot see is hidden by something nearer, so it belongs to the farther side. Rows without a valid
    pixel are filled from above and below in the same way. If nothing is valid, the input is returned.

    Examples:
        >>> fill_holes(jnp.array([[0.0, 9.0, 0.0, 4.0]]), jnp.array([[False, True, False, True]])).tolist()
        [[9.0, 9.0, 4.0, 4.0]]
    """
    filled = _fill_along_columns(_fill_along_columns(jnp.where(valid, disparity, jnp.inf).T).T)
    return jnp.where(filled == jnp.inf, disparity, filled)


@batched
def fill_mismatches(
    disparity: Float[Array, "H W"], valid: Bool[Array, "H W"], right: Float[Array, "H W"]
) -> Float[Array, "H W"]:
    """`fill_holes` for occluded pixels only. Other invalid ones get the median of the nearest valid in 8 directions.

    A pixel is occluded if none of the `right` image's disparities leads to it.

    References:
        Hirschmüller, "Stereo Processing by Semiglobal Matching and Mutual Information", TPAMI 2008, section 2.5.3.
    """
    (y, x), background = jnp.indices(disparity.shape), fill_holes(disparity, valid)
    reached = (
        jnp.zeros_like(valid)
        .at[y, jnp.round(x + right).astype(int)]
        .set(True, mode="drop", wrap_negative_indices=False)
    )
    holed = jnp.where(valid, disparity, jnp.inf)
    found = [_carry(holed, back, dx) for back in (False, True) for dx in (-1, 0, 1)]
    found += [_carry(holed.T, back).T for back in (False, True)]
    return jnp.where(
        reached, median_of([background, *(jnp.where(f == jnp.inf, background, f) for f in found)]), background
    )
