"""Recurrent updates."""

import functools
from collections.abc import Callable
from typing import TypeAlias, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers.convolutions import Conv
from jaxcorr.layers.norms import GroupNorm

Cell: TypeAlias = Callable[[Float[Array, "*B H W F"], Float[Array, "*B H W C"]], Float[Array, "*B H W F"]]
"""From a hidden state and an input to the next hidden state."""

_Linear: TypeAlias = tuple[Float[Array, "Y X I O"], Float[Array, "... O"]]  # A kernel, and what is added.

Block = TypeVar("Block", bound=nn.Module)
State = TypeVar("State")


def _gated_step(
    gates: _Linear, candidate: _Linear, hidden: Float[Array, "*B H W F"], x: Array
) -> Float[Array, "*B H W F"]:
    def respond(state: Array, kernel: Array, offset: Array) -> Array:
        return ops.convolve(jnp.concatenate([state, x], axis=-1), kernel) + offset

    update, reset = jnp.split(nn.sigmoid(respond(hidden, *gates)), 2, axis=-1)
    return hidden + update * (nn.tanh(respond(reset * hidden, *candidate)) - hidden)


class ConvGRU(nn.Module):
    """A gated recurrent unit whose products are convolutions: one 3x3 pass, or a 1x5 and then a 5x1 if `separable`.

    Each kernel's input channels are the hidden state, the context and the input, in that order.

    References:
        Ballas et al., "Delving Deeper into Convolutional Networks for Learning Video Representations", ICLR 2016.
    """

    features: int
    separable: bool = False

    def __call__(self, hidden: Float[Array, "*B H W F"], x: Float[Array, "*B H W C"]) -> Float[Array, "*B H W F"]:
        """One step, with no context."""
        return self.with_context(x[..., :0], x.shape[-1])(hidden, x)

    @nn.compact
    def with_context(self, context: Float[Array, "*B H W K"], channels: int) -> Cell:
        """The step for inputs of `channels` channels, beside a context that is the same at every step.

        A convolution is linear, so the context's share of it is computed here, once.
        """
        start, end = self.features, self.features + context.shape[-1]

        def prepare(size: tuple[int, int], *names: str) -> _Linear:
            parts = (Conv(self.features, size, name=name).weights(end + channels) for name in names)
            kernel, bias = (jnp.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
            own, of_context, of_input = jnp.split(kernel, [start, end], axis=2)
            offset = bias.astype(context.dtype) + (ops.convolve(context, of_context) if context.shape[-1] else 0)
            return jnp.concatenate([own, of_input], axis=2), offset

        passes = [
            functools.partial(_gated_step, prepare(size, f"update{n}", f"reset{n}"), prepare(size, f"candidate{n}"))
            for n, size in enumerate([(1, 5), (5, 1)] if self.separable else [(3, 3)], start=1)
        ]
        return lambda hidden, x: functools.reduce(lambda state, step: step(state, x), passes, hidden)


class NormalisedGRU(nn.Module):
    """A 3x3 convolutional GRU that normalises each gate over the whole map, which keeps long sequences stable.

    Its kernels read the input before the hidden state, and its second gate says how much to keep.
    """

    @nn.compact
    def __call__(self, hidden: Float[Array, "*B H W F"], x: Float[Array, "*B H W C"]) -> Float[Array, "*B H W F"]:
        width = hidden.shape[-1]
        reset, keep = jnp.split(Conv(2 * width, name="gates")(jnp.concatenate([x, hidden], axis=-1)), 2, axis=-1)
        reset, keep = nn.sigmoid(GroupNorm(width, name="reset")(reset)), nn.sigmoid(GroupNorm(width, name="keep")(keep))
        candidate = Conv(width, name="candidate")(jnp.concatenate([x, reset * hidden], axis=-1))
        return keep * hidden + (1 - keep) * nn.tanh(GroupNorm(width, name="output")(candidate))


class ConvLSTM(nn.Module):
    """A 3x3 convolutional LSTM. Its state is its output and its memory; its gates are input, forget and output.

    References:
        Shi et al., "Convolutional LSTM Network: A Machine Learning Approach for Precipitation Nowcasting", NIPS 2015.
    """

    @nn.compact
    def __call__(self, state: tuple[Array, Array], x: Float[Array, "*B H W C"]) -> tuple[Array, Array]:
        hidden, memory = state
        responses = Conv(4 * hidden.shape[-1], name="gates")(jnp.concatenate([x, hidden], axis=-1))
        admit, keep, show, new = jnp.split(responses, 4, axis=-1)
        memory = nn.sigmoid(keep) * memory + nn.sigmoid(admit) * nn.tanh(new)
        return nn.sigmoid(show) * nn.tanh(memory), memory


def refine(
    block: Block,
    step: Callable[[Block, State], State],
    state: State,
    iterations: int,
    *,
    keep_all: bool = False,
    remat: bool = False,
) -> State:
    """Applies `step(block, state)` again and again with the same weights, as a scan, which compiles only once.

    Args:
        block: The module that holds the weights of a step.
        step: Gives the next state.
        state: Any pytree.
        iterations: How many steps to take.
        keep_all: Keep the state after every step, as a loss over the sequence needs, and not only the last.
        remat: For the gradient, keep only the states, and compute each step again.

    Returns:
        The kept states, stacked along a new first axis.
    """

    def body(block: Block, state: State, _: None) -> tuple[State, State | None]:
        state = step(block, state)
        return state, state if keep_all else None

    # A loop's passes cannot be merged with each other, so there is no need to prevent that.
    each = nn.remat(body, prevent_cse=False) if remat else body
    scan = nn.scan(each, variable_broadcast=True, split_rngs={"params": False}, length=iterations)
    last, every = scan(block, state, None)
    return every if every is not None else jax.tree.map(lambda leaf: leaf[None], last)
