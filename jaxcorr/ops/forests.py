"""Random forests, as plain arrays."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Real

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.loops import at_once


@jax.jit
def forest_predict(
    features: Float[Array, " F *S"],
    tested: Real[Array, "T N"],
    thresholds: Float[Array, "T N"],
    leaves: Float[Array, "T L"],
) -> Float[Array, "*S"]:
    """The mean, over `T` complete binary trees, of the leaf that each vector of features reaches.

    Args:
        features: One array for each.
        tested: The feature that each inner node looks at. Node `n` has the children `2 n + 1` and `2 n + 2`.
        thresholds: A larger value goes to the second child.
        leaves: From left to right; a power of two, and one more than there are inner nodes.

    Examples:
        >>> stump = jnp.array([[1]]), jnp.array([[0.5]]), jnp.array([[10.0, 20.0]])
        >>> forest_predict(jnp.array([[9.0, 9.0], [0.0, 1.0]]), *stump).tolist()
        [10.0, 20.0]
    """
    inner, count = tested.shape[1], features[0].size
    if leaves.shape[1] != inner + 1 or inner & (inner + 1) or features.size >= 2**31:
        raise ValueError(
            f"Need complete trees and under 2**31 values, got {tested.shape}, {leaves.shape} and {features.shape}."
        )
    values, places = materialize(features.ravel()), jnp.arange(count)

    def pick(table: Array, index: Array) -> Array:
        return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def add(total: Array, tree: tuple[Array, Array, Array]) -> tuple[Array, None]:
        starts, limits, ends = materialize(tree)

        def descend(_: Array, node: Array) -> Array:
            return 2 * node + 1 + (pick(values, pick(starts, node) + places) > pick(limits, node))

        node = lax.fori_loop(0, inner.bit_length(), descend, jnp.zeros_like(places), unroll=at_once(16))
        return total + pick(ends, node - inner), None

    starts = tested.astype(places.dtype).clip(0, len(features) - 1) * count
    total, _ = lax.scan(add, jnp.zeros(count, leaves.dtype), (starts, thresholds, leaves))
    return (total / len(leaves)).reshape(features.shape[1:])
