"""The stream of training examples.

Example `n` of a run depends only on the seed and on `n`. So a position is one number, whatever the number of hosts, and
each host can read just the rows of a batch that its devices hold.
"""

import contextlib
import dataclasses
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grain
import jax
import numpy as np
from jax.sharding import NamedSharding
from jaxtyping import PRNGKeyArray

from jaxcorr.io.images import as_rgb


@dataclasses.dataclass(frozen=True)
class Mixture:
    """Several sequences of examples, each shuffled on its own, and drawn from in proportion to the `weights`."""

    parts: Sequence[Any]
    weights: Sequence[float]

    def __post_init__(self) -> None:
        if not self.parts or len(self.weights) != len(self.parts) or not all(0 < w < math.inf for w in self.weights):
            raise ValueError(f"A mixture of {len(self.parts)} parts needs a weight above 0 for each: {self.weights}.")
        if not all(len(part) for part in self.parts):
            raise ValueError("There are no examples to train on, in the data or in a part of it.")


@dataclasses.dataclass(frozen=True)
class Feed:
    """Examples, and the two stages that make each one fit for the loss.

    Attributes:
        examples: Anything with a length and an index, such as a list or a Grain data set; or a `Mixture` of those.
            Every epoch has another order. Leave it out if `prepare` makes examples from its key alone.
        read: `read(example, rng)` runs in threads on the host. It gives a pytree of arrays, always of the same shapes.
        prepare: `prepare(key, example)` runs on the devices, as part of the step. It is for augmentation and rendering.
    """

    examples: Any = (0,)
    read: Callable[[Any, np.random.Generator], Any] = lambda example, rng: example
    prepare: Callable[[PRNGKeyArray, Any], Any] = lambda key, example: example

    @property
    def mixture(self) -> Mixture:
        """The examples, even if they have only one part."""
        return self.examples if isinstance(self.examples, Mixture) else Mixture([self.examples], [1])

    def stream(self, seed: int) -> grain.MapDataset:
        """All examples of a run, as they are read, without end."""
        sources = map(grain.MapDataset.source, self.mixture.parts)
        seeds = np.random.SeedSequence(seed).generate_state(len(self.mixture.parts) + 1).tolist()
        parts = [source.shuffle(own).repeat() for source, own in zip(sources, seeds[1:], strict=True)]
        return grain.MapDataset.mix(parts, self.mixture.weights).random_map(self.read, seed=seeds[0])


def check_crop(crop: tuple[int, int]) -> None:
    """Raises unless it is a sensible `(height, width)`."""
    if len(crop) != 2 or not all(0 < side <= 8192 for side in crop):
        raise ValueError(f"A crop is a height and a width from 1 to 8192, got {crop}.")


def as_deep_colour(image: Any) -> np.ndarray:
    """Examples must stack, so all become RGB of 16 bits."""
    image = np.atleast_3d(image)
    if image.dtype != np.uint16:
        image = (
            image * np.uint16(257) if image.dtype == np.uint8 else np.rint(image.clip(0, 1) * 65535).astype(np.uint16)
        )
    return np.array(as_rgb(image))


def brightest(images: Sequence[Any]) -> np.float32:
    """The highest value of whole images, in 0..1, by which an estimator would decide to brighten them."""
    peaks = (as_deep_colour(np.atleast_3d(image)[..., :3].max(keepdims=True)).max() for image in images)
    return np.float32(max(peaks) / 65535)


def _stack(examples: Sequence[Any]) -> Any:
    shapes = [jax.tree.map(np.shape, example) for example in examples]
    if (other := next((shape for shape in shapes if shape != shapes[0]), None)) is not None:
        raise ValueError(f"Examples must all have the same shapes, got {shapes[0]} and {other}; crop them in `read`.")
    return jax.tree.map(lambda *leaves: np.stack(leaves), *examples)


@contextlib.contextmanager
def batches(
    feed: Feed, seed: int, batch_size: int, steps: range, sharding: NamedSharding, first: int | None = None
) -> Iterator[Iterator[Any]]:
    """The global batches of these steps, counted from 0. They are read and sent to the devices ahead of their use.

    They begin with example number `first`; by default, as if all earlier batches had been of this size.
    """
    first = steps.start * batch_size if first is None else first
    shares = sharding.addressable_devices_indices_map((batch_size,)).values()
    rows = sorted({row for share in shares for row in range(batch_size)[share[0]]})  # pyright: ignore
    stream, count = feed.stream(seed), len(rows)

    def send(local: np.ndarray) -> jax.Array:
        return jax.make_array_from_process_local_data(sharding, local, (batch_size, *local.shape[1:]))

    numbers = grain.MapDataset.range(len(steps) * count)
    examples = numbers.map(lambda number: stream[first + number // count * batch_size + rows[number % count]])
    threads = min(max(os.cpu_count() or 1, 8), 2 * count)
    ahead = examples.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=2 * count))
    ready = ahead.batch(count, batch_fn=_stack).map(lambda batch: jax.tree.map(send, batch))
    iterator = iter(grain.experimental.ThreadPrefetchIterDataset(ready, prefetch_buffer_size=2))
    with contextlib.closing(iterator):
        yield iterator
