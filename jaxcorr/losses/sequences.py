"""Applying a loss to every update of a recurrent network."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr.ops import Scalar


def over_updates(
    loss: Callable[[Float[Array, "..."]], Float[Array, ""]], estimates: Float[Array, "K ..."], *, gamma: Scalar = 0.8
) -> Float[Array, ""]:
    """The sum of the losses of a stack of estimates. The last has weight 1, and each `gamma` times that of the next.

    With a loss that needs no truth, that is SMURF's unsupervised sequence loss. The loss is compiled only once.

    Examples:
        >>> float(over_updates(jnp.sum, jnp.array([[8.0], [4.0], [1.0]]), gamma=0.5))
        5.0
    """
    return (jax.vmap(loss)(estimates) * gamma ** jnp.arange(len(estimates))[::-1]).sum()
