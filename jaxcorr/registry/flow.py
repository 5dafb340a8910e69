"""The estimator of the flow methods."""

import functools
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from jaxcorr import classical, ops
from jaxcorr.models import FlowNetwork
from jaxcorr.registry.estimators import Estimator
from jaxcorr.registry.inputs import check_finite, check_pair, to_common_form
from jaxcorr.results import FlowResult

_Solver = tuple[Any, Callable[..., Float[Array, "H W 2"]]]
"""What is known of each image, stacked; and the flow between two of those, from a start and perhaps `previous=`."""


class FlowEstimator(Estimator, task="flow"):
    """Optical flow. With the option `check=True`, it also runs backwards, to fill `confidence` and `valid`."""

    _result = FlowResult

    @property
    def takes_previous(self) -> bool:
        """Whether the method can use the frame before the pair."""
        return "previous" in self.method.parameters

    def __call__(
        self,
        image1: ArrayLike,
        image2: ArrayLike,
        *,
        initial_flow: Float[ArrayLike, "H W 2"] | None = None,
        previous: ArrayLike | None = None,
        key: PRNGKeyArray | None = None,
    ) -> FlowResult:
        """The motion from `image1` to `image2`, starting from `initial_flow`, and helped by the `previous` frame.

        A method that searches at random uses `key`, or else a fixed one.
        """
        self._random(key)
        first, second = check_pair(image1, image2)
        if initial_flow is not None:
            if "initial_flow" not in self.method.parameters:
                raise ValueError(f"{self.method.name} cannot use an initial flow or a warm start; leave it out.")
            if check_finite(initial_flow, "The initial flow").shape != (*first.shape[:2], 2):
                raise ValueError(f"The initial flow needs shape {(*first.shape[:2], 2)}, got {np.shape(initial_flow)}.")
            initial_flow = jnp.asarray(initial_flow, jnp.float32)
        if previous is None:
            return self._run(first.shape, first, second, initial_flow, key)
        if not self.takes_previous:
            raise ValueError(f"{self.method.name} cannot use a previous frame; leave it out.")
        previous, _ = check_pair(previous, first, ("The previous frame", "the first image"))
        return self._run(first.shape, first, second, previous, initial_flow, key)

    def occlusion(self, image1: ArrayLike, image2: ArrayLike) -> Float[Array, "H W"]:
        """From a network that estimates it, the chance that each pixel of `image1` is not seen in `image2`."""
        return self._launch(_occlusion, check_pair(image1, image2), f"The occlusion by {self.method.name}")[0]

    def unmatched(
        self,
        image1: ArrayLike,
        image2: ArrayLike,
        flow: Float[Array, "H W 2"],
        *,
        initial_flow: Float[ArrayLike, "H W 2"] | None = None,
    ) -> Bool[Array, "H W"]:
        """Where the pair's `flow` fails the forward-backward check, as occluded pixels do. This runs the way back.

        Unlike `valid`, it does not mark blank regions and repeating patterns. If the flow started from an
        `initial_flow`, give that too, so that the way back has the same help.
        """
        backward = self.replace(check=False)(image2, image1, initial_flow=_reversed(initial_flow)).flow
        return ~ops.forward_backward_check(flow, backward)

    def follow(
        self,
        image1: ArrayLike,
        image2: ArrayLike,
        last_flow: Float[ArrayLike, "H W 2"] | None,
        previous: ArrayLike | None = None,
    ) -> FlowResult:
        """A warm start from the flow that led to `image1`, or None for a first pair. Both share one compilation."""
        return self(image1, image2, initial_flow=warm_start_flow(image1, last_flow), previous=previous)

    def stream(self, frames: Iterable[ArrayLike], *, warm_start: bool = False) -> Iterator[FlowResult]:
        """The flow from each frame to the next. It holds only two frames at a time, or three if the method takes them.

        Args:
            frames: Such as those of `jaxcorr.io.read_video`.
            warm_start: Start each pair from the last one's flow, carried forward by `ops.advance_flow`.
        """
        if isinstance(frames, str | os.PathLike):
            raise ValueError("stream takes frames, not a path; open it with jaxcorr.io.read_video.")
        before = first = last_flow = None
        for frame in frames:
            second = np.array(frame)  # A camera may write its next frame into the same buffer.
            if first is not None:
                pair = first, second
                result = self.follow(*pair, last_flow, before) if warm_start else self(*pair, previous=before)
                last_flow = result.flow.block_until_ready()
                yield result
            before, first = first if self.takes_previous else None, second

    def _estimate(self, *inputs: Any) -> FlowResult:
        *images, initial_flow, key = inputs
        images = jnp.stack(to_common_form(*images, every_band=self.method.uses_every_band))
        model = self.model
        described, solve = (
            self._network(model, images) if isinstance(model, FlowNetwork) else self._classical(images, key)
        )

        def solve_frames(frames: Any, start: Array | None) -> Float[Array, "H W 2"]:
            count = len(jax.tree.leaves(frames)[0])
            first, second, *before = (jax.tree.map(operator.itemgetter(index), frames) for index in range(count))
            flow = solve(first, second, start, **({"previous": before[0]} if before else {}))
            self._check_shape(flow, (*images.shape[1:3], 2))
            return flow

        if not self.options["check"]:
            return FlowResult(solve_frames(described, initial_flow))
        reverse = jax.tree.map(lambda leaf: leaf[1::-1], described)
        jobs = (described, initial_flow), (reverse, _reversed(initial_flow))
        if len(images) == 2:  # As a loop, it compiles once.
            forward, backward = jax.lax.map(
                lambda job: solve_frames(*job), jax.tree.map(lambda *leaves: jnp.stack(leaves), *jobs)
            )
        else:  # The way back has no third frame.
            forward, backward = (solve_frames(*job) for job in jobs)
        confidence = classical.flow_confidence(images[0], images[1], forward, backward)
        return FlowResult(forward, confidence, confidence >= 0.5)

    def _classical(self, images: Float[Array, "N H W C"], key: PRNGKeyArray | None) -> _Solver:
        options = {name: value for name, value in self.options.items() if name != "check"}

        def solve(first: Array, second: Array, start: Array | None, **previous: Array) -> Array:
            extras = previous | self._random(key) | ({} if start is None else {"initial_flow": start})
            output = self.method.function(first, second, **options, **extras)
            return output.flow if isinstance(output, FlowResult) else output

        return images, solve

    def _network(self, model: FlowNetwork, images: Float[Array, "N H W C"]) -> _Solver:
        size, framing = (images.shape[1], images.shape[2]), model.framing

        def solve(first: Any, second: Any, start: Array | None, **previous: Any) -> Array:
            start = None if start is None else framing.fit(start, is_flow=True)
            prediction: Any = model.apply(self.variables, first, second, start, **previous, method="match")
            return framing.restore(prediction.estimates[-1], size)

        # One image after the other, since an encoder's first layers take most of the memory.
        encode = functools.partial(model.apply, self.variables, method="encode_any_size")
        return jax.lax.map(lambda image: encode(_as_rgb(image)), self._exposed(images)), solve

    def _exposed(self, images: Float[Array, "N H W C"]) -> Float[Array, "N H W C"]:
        return ops.brighten(images) if self.options["brighten"] else images


def warm_start_flow(image: ArrayLike, last_flow: Float[ArrayLike, "H W 2"] | None) -> Float[Array, "H W 2"]:
    """The flow that led to `image`, carried forward; zero for a first pair."""
    last_flow = np.zeros((*np.shape(image)[:2], 2), np.float32) if last_flow is None else last_flow
    return ops.advance_flow(jnp.asarray(last_flow))


def _reversed(flow: Float[ArrayLike, "H W 2"] | None) -> Float[Array, "H W 2"] | None:
    return None if flow is None else -ops.advance_flow(jnp.asarray(flow, jnp.float32))


def _as_rgb(image: Float[Array, "*N H W C"]) -> Float[Array, "*N H W 3"]:
    return jnp.broadcast_to(image, (*image.shape[:-1], 3))


@jax.jit
def _occlusion(estimator: FlowEstimator, first: Array, second: Array) -> tuple[Float[Array, "H W"]]:
    if isinstance(model := estimator.model, FlowNetwork):
        images = model.framing.fit(_as_rgb(estimator._exposed(jnp.stack(to_common_form(first, second)))))
        prediction: Any = model.apply(estimator.variables, *images, keep_all=True)
        if "occlusion" in prediction.extras:
            size = first.shape[0], first.shape[1]
            return (model.framing.restore(prediction.extras["occlusion"][..., None], size, is_flow=False)[..., 0],)
    raise ValueError(f"{estimator.method.name} estimates no occlusion of a pair; use `unmatched`.")
