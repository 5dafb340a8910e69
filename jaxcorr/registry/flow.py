"""The estimator of the flow methods."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxcorr import ops
from jaxcorr.models import FlowNetwork
from jaxcorr.registry.estimators import Estimator
from jaxcorr.registry.inputs import check_finite, check_pair, to_common_form
from jaxcorr.results import FlowResult

_Solver = tuple[Any, Callable[[Any, Any, Array | None], Float[Array, "H W 2"]]]
"""What is known of each of the two images, stacked; and the flow from one such description to another."""


class FlowEstimator(Estimator, task="flow"):
    """Optical flow. With the option `check=True`, it also runs backwards, to fill `confidence` and `valid`."""

    def __call__(
        self, image1: ArrayLike, image2: ArrayLike, *, initial_flow: Float[ArrayLike, "H W 2"] | None = None
    ) -> FlowResult:
        """The motion from `image1` to `image2`, starting from `initial_flow` if one is given."""
        first, second = check_pair(image1, image2)
        if initial_flow is not None:
            if "initial_flow" not in self.method.parameters:
                raise ValueError(f"{self.method.name} cannot use an initial flow or a warm start; leave it out.")
            if check_finite(initial_flow, "The initial flow").shape != (*first.shape[:2], 2):
                raise ValueError(f"The initial flow needs shape {(*first.shape[:2], 2)}, got {np.shape(initial_flow)}.")
            initial_flow = jnp.asarray(initial_flow, jnp.float32)
        return self._run(first.shape, first, second, initial_flow)

    def follow(self, image1: ArrayLike, image2: ArrayLike, last_flow: Float[ArrayLike, "H W 2"] | None) -> FlowResult:
        """A warm start from the flow that led to `image1`, or None for a first pair. Both share one compilation."""
        last_flow = np.zeros((*np.shape(image1)[:2], 2), np.float32) if last_flow is None else last_flow
        return self(image1, image2, initial_flow=ops.advance_flow(jnp.asarray(last_flow)))

    def stream(self, frames: Iterable[ArrayLike], *, warm_start: bool = False) -> Iterator[FlowResult]:
        """The flow from each frame to the next. It holds only two frames at a time.

        Args:
            frames: Such as those of `jaxcorr.io.read_video`.
            warm_start: Start each pair from the last one's flow, carried forward by `ops.advance_flow`.
        """
        if isinstance(frames, str | os.PathLike):
            raise ValueError("stream takes frames, not a path; open it with jaxcorr.io.read_video.")
        first = last_flow = None
        for frame in frames:
            second = np.array(frame)  # A camera may write its next frame into the same buffer.
            if first is not None:
                result = self.follow(first, second, last_flow) if warm_start else self(first, second)
                last_flow = result.flow.block_until_ready()
                yield result
            first = second

    def _estimate(self, *inputs: Any) -> FlowResult:
        *images, initial_flow = inputs
        images = jnp.stack(to_common_form(*images))
        model = self.model
        described, solve = self._network(model, images) if isinstance(model, FlowNetwork) else self._classical(images)

        def solve_pair(pair: Any, start: Array | None) -> Float[Array, "H W 2"]:
            flow = solve(jax.tree.map(lambda leaf: leaf[0], pair), jax.tree.map(lambda leaf: leaf[1], pair), start)
            self._check_shape(flow, (*images.shape[1:3], 2))
            return flow

        if not self.options["check"]:
            return FlowResult(solve_pair(described, initial_flow))
        pairs = jax.tree.map(lambda leaf: jnp.stack([leaf, leaf[::-1]]), described)
        starts = None if initial_flow is None else jnp.stack([initial_flow, -ops.advance_flow(initial_flow)])
        forward, backward = jax.lax.map(lambda job: solve_pair(*job), (pairs, starts))
        checks = (ops.forward_backward_confidence, ops.forward_backward_check)
        return FlowResult(forward, *(check(forward, backward) for check in checks))

    def _classical(self, images: Float[Array, "2 H W C"]) -> _Solver:
        options = {name: value for name, value in self.options.items() if name != "check"}

        def solve(first: Array, second: Array, start: Array | None) -> Array:
            output = self.method.function(
                first, second, **options, **({} if start is None else {"initial_flow": start})
            )
            return output.flow if isinstance(output, FlowResult) else output

        return images, solve

    def _network(self, model: FlowNetwork, images: Float[Array, "2 H W C"]) -> _Solver:
        size, framing = (images.shape[1], images.shape[2]), model.framing

        def encode(image: Array) -> Any:
            return model.apply(self.variables, framing.fit(jnp.broadcast_to(image, (*size, 3))), method="encode")

        def solve(first: Any, second: Any, start: Array | None) -> Array:
            start = None if start is None else framing.fit(start, is_flow=True)
            prediction: Any = model.apply(self.variables, first, second, start, method="match")
            return framing.restore(prediction.estimates[-1], size)

        # One image after the other, since an encoder's first layers take most of the memory.
        return jax.lax.map(encode, ops.brighten(images) if self.options["brighten"] else images), solve
