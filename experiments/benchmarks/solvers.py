"""What the gradient of a solver costs, against the solver alone."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxcorr import classical

HEADER = ("Layer", "Forward", "With its gradient", "Ratio", "Memory of that")


def _row(name: str, layer: Callable[..., jax.Array], inputs: list[Any], repeats: int) -> tuple[str, ...]:
    """The gradient is that of all the inputs. The two take turns."""

    def loss(inputs: list[Any]) -> jax.Array:
        return (layer(*inputs) ** 2).sum()

    programs = [jax.jit(function).lower(inputs).compile() for function in (loss, jax.value_and_grad(loss))]

    def seconds(program: Any) -> float:
        start = time.perf_counter()
        jax.block_until_ready(program(inputs))
        return time.perf_counter() - start

    forward, both = np.median([list(map(seconds, programs)) for _ in range(1 + repeats)][1:], axis=0)
    memory: Any = programs[1].memory_analysis()
    return (
        name,
        f"{forward:.4f} s",
        f"{both:.4f} s",
        f"{both / forward:.1f}",
        f"{memory.temp_size_in_bytes / 2**20:.0f} MiB",
    )


def rows(repeats: int) -> Iterator[tuple[str, ...]]:
    """At 320x240, with penalties for each pixel."""

    def maps(*channels: int) -> list[jax.Array]:
        return [jax.random.uniform(jax.random.key(n), (240, 320, count)) for n, count in enumerate(channels)]

    def flow(iterations: int, gradient: Any, first: Any, second: Any, data: Any, links: Any) -> jax.Array:
        return classical.refine_flow(
            first, second, data=data, smoothness=links, iterations=iterations, gradient=gradient
        )

    soft = functools.partial(classical.semi_global_matching, temperature=1.0)
    yield _row("Soft SGM, 64 labels, 8 paths", soft, maps(64, 8, 8), repeats)
    for gradient, iterations in (("implicit", 10), ("implicit", 200), ("implicit", 1000), ("unrolled", 200)):
        name = f"`refine_flow`, 4 channels, {gradient}, {iterations} iterations"
        yield _row(name, functools.partial(flow, iterations, gradient), maps(4, 4, 1, 2), repeats)
