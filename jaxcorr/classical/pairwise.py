"""The terms between neighbouring labels, and the messages that pass through them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr.ops import Scalar


class Truncated(NamedTuple):
    """The cost `min(slope * |a - b|, cap)` of labels `a` and `b`. Its messages take time linear in their number."""

    slope: Scalar
    cap: Scalar

    @classmethod
    def potts(cls, penalty: Scalar) -> "Truncated":
        """The same cost for any two labels that differ."""
        return cls(penalty, penalty)

    @classmethod
    def linear(cls, slope: Scalar) -> "Truncated":
        """With no cap."""
        return cls(slope, jnp.inf)

    def matrix(self, labels: int) -> Float[Array, "D D"]:
        """The cost of every pair.

        Examples:
            >>> Truncated(2.0, 3.0).matrix(3)[0].tolist()
            [0.0, 2.0, 3.0]
        """
        return jnp.minimum(self.slope * jnp.abs(jnp.arange(labels)[:, None] - jnp.arange(labels)), self.cap)


def lowest(costs: Float[Array, " D *S"], temperature: Scalar | None) -> Float[Array, "*S"]:
    """The minimum over the first axis; with a temperature, the smooth one."""
    if temperature is None:
        return costs.min(axis=0)
    least = lax.stop_gradient(costs.min(axis=0))
    return least - temperature * jnp.log(jnp.exp((least - costs) / temperature).sum(axis=0))


def lowest_of(options: list[Float[Array, "..."]], temperature: Scalar | None) -> Float[Array, "..."]:
    """`lowest` of a few arrays, as one pass over them."""
    least = options[0]
    for option in options[1:]:
        least = jnp.minimum(least, option)
    if temperature is None:
        return least
    least = lax.stop_gradient(least)
    return least - temperature * jnp.log(sum(jnp.exp((least - option) / temperature) for option in options))


def through_matrix(
    costs: Float[Array, " D *S"], matrix: Float[Array, "D D"], weights: Float[Array, "*S"], temperature: Scalar | None
) -> Float[Array, " D *S"]:
    """For each label `b`, the lowest `costs[a] + weights * matrix[a, b]`. One label at a time, to save memory."""

    def reach(column: Float[Array, " D"]) -> Float[Array, "*S"]:
        return lowest(costs + weights * column.reshape(-1, *[1] * weights.ndim), temperature)

    return lax.map(jax.checkpoint(reach, prevent_cse=False), matrix.T)


def through_truncated(
    costs: Float[Array, " D *S"], term: Truncated, weights: Float[Array, "*S"], temperature: Scalar | None
) -> Float[Array, " D *S"]:
    """`through_matrix` for a `Truncated` term, by one pass up the labels and one down.

    References:
        Felzenszwalb and Huttenlocher, "Efficient Belief Propagation for Early Vision", IJCV 2006, section 3.
    """
    labels = len(costs)
    slope, cap = weights * term.slope, weights * jnp.minimum(term.cap, labels * term.slope)
    nothing = jnp.full_like(costs[0], 1e30)

    def running(values: Array, step: Scalar | Array, reverse: bool = False) -> Array:
        """The lowest of the values so far, each raised by `step` for every label since."""

        def advance(best: Array, value: Array) -> tuple[Array, Array]:
            return (best := lowest_of([value, best + step], temperature)), best

        return lax.scan(advance, nothing, values, reverse=reverse)[1]

    if temperature is None:
        return jnp.minimum(running(running(costs, slope), slope, reverse=True), costs.min(axis=0) + cap)

    # A smooth minimum must count each label once. So take out those beyond the cap's reach, and put them back capped.
    reach = (term.slope * jnp.arange(labels) <= term.cap).sum()

    def from_below(values: Array) -> Array:
        """The share of all lower labels."""
        near, level = running(values, slope), running(values, 0.0)

        def back(array: Array, count: Array | int) -> Array:
            return array.at[jnp.arange(labels) - count].get(mode="fill", fill_value=1e30, wrap_negative_indices=False)

        terms = back(near, 1) + slope, back(level, reach) + cap, back(near, reach) + reach * slope
        least = lax.stop_gradient(jnp.minimum(jnp.minimum(terms[0], terms[1]), 1e29))
        sloped, capped, twice = (
            jnp.exp((least - jnp.minimum(t, least + 200 * temperature)) / temperature) for t in terms
        )
        return least - temperature * jnp.log(jnp.maximum(sloped + capped - twice, 0.5))

    return lowest_of([costs, from_below(costs), from_below(costs[::-1])[::-1]], temperature)
