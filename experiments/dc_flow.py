"""The recipe of the weights of `dc-flow` that come with jaxcorr: generated scenes only, for minutes on a CPU."""

from typing import Any

import jax
import jax.numpy as jnp

import jaxcorr
from jaxcorr import losses, ops, train
from jaxcorr.data import augment, layered
from jaxcorr.ops.filters import neighbours
from jaxcorr.train import flow
from jaxcorr.train.feed import check_crop


def smear(image: jax.Array, streak: jax.Array) -> jax.Array:
    """A Gaussian blur along the vector `streak`, as motion gives."""
    offsets = ops.pixel_grid(5, 5).reshape(-1, 2) - 2
    spread = 0.08 * jnp.eye(2) + jnp.outer(streak, streak)
    weights = jax.nn.softmax(-(offsets @ jnp.linalg.inv(spread) * offsets).sum(axis=-1) / 2)
    return jnp.tensordot(weights, jnp.stack(neighbours(image, 5)), 1)


def scenes(size: tuple[int, int], speed: float) -> train.Feed:
    """Pairs that are rendered at twice the size and shrunk, and differ in blur, exposure and noise."""
    check_crop(size)

    def prepare(key: jax.Array, _: Any) -> flow.Pair:
        keys = jax.random.split(key, 7)
        frames, (motion,), (visible,) = layered.flow_scene(keys[0], (2 * size[0], 2 * size[1]), shapes=5, speed=speed)
        blur, noise = jax.random.uniform(keys[1], (2,)) ** 2
        shared, *own = jax.random.normal(keys[2], (3, 2))
        frames = jax.vmap(smear)(ops.halve(frames), blur * (shared + 0.6 * jnp.stack(own)))
        frames = augment.jitter_colours(keys[3], frames, strength=0.3, hue=0.05)
        exposure = jnp.exp(0.05 * jax.random.normal(keys[4], (2, 1, 1, 1)) - jax.random.uniform(keys[5]) ** 2)
        frames = exposure * frames + (0.001 + 0.012 * noise) * jax.random.normal(keys[6], frames.shape)
        return flow.Pair(frames.clip(0, 1), ops.halve(motion) / 2, ops.halve(1.0 * visible[..., None])[..., 0] == 1)

    return train.Feed(prepare=prepare)


def objective(model: Any, batch: flow.Pair, key: jax.Array, step: jax.Array) -> jax.Array:
    """Only the features learn, so no step after them is run."""
    features = model.describe(batch.frames)
    return losses.matching_loss(features[:, 0], features[:, 1], batch.flow, batch.valid, spacing=3)


def recipe(
    steps: int = 2000,
    batch_size: int = 2,
    size: tuple[int, int] = (48, 64),
    speed: float = 20.0,
    learning_rate: float = 4e-3,
    dtype: str = "float32",
    seed: int = 0,
) -> train.Recipe:
    """`size` is what the feature network sees. `speed` is that of `layered.flow_scene`, before shrinking."""
    return train.Recipe(
        model=jaxcorr.load("dc-flow", weights="random", dtype=dtype, seed=seed),
        data=scenes(size, speed),
        loss=objective,
        optimizer=train.muon(train.one_cycle(learning_rate, steps)),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        log_every=50,
        checkpoint_every=500,
    )
