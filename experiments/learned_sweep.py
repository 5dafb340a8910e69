"""The recipe of the weights of `learned-sweep` that come with jaxcorr: generated scenes, with nothing to download."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

import jaxcorr
from jaxcorr import classical, geometry, losses, ops, train
from jaxcorr.classical.sgm import edge_weights
from jaxcorr.data.photos import photo_scene
from jaxcorr.train import depth

_P1, _P2 = 1.5, 40.0  # In logits.


def _scenes(size: tuple[int, int], sources: int) -> train.Feed:
    """Each source but the first may look away, which teaches the network to do with fewer."""

    def prepare(key: PRNGKeyArray, _: Any) -> depth.Example:
        scene, reach, choice = jax.random.split(key, 3)
        parallax = jax.random.uniform(reach, minval=0.2, maxval=0.5)
        views, depths = photo_scene(scene, size, sources=sources, parallax=parallax)
        away = jax.random.bernoulli(choice, 0.15, (1 + sources,)).at[:2].set(False)
        cameras = geometry.crop_camera(views.cameras, 100.0 * max(size) * away[:, None] * jnp.ones(2))
        return depth.Example(views._replace(cameras=cameras), depths[0], jnp.ones(size, bool))

    return train.Feed(prepare=prepare)


def _loss(model: Any, batch: depth.Example, key: PRNGKeyArray, step: Array) -> tuple[Array, dict[str, Array]]:
    """The cross-entropy before and after SGM. Through SGM, it learns to keep quiet where neighbours know better."""
    extras = model(batch.views, keep_all=True).extras
    grey = ops.standard_grey(batch.views.images[:, 0, ::2, ::2])
    jumps = jnp.maximum(_P2 * edge_weights(grey, model.contrast, paths=4), _P1)
    smooth = -classical.semi_global_matching(-extras["logits"], _P1, jumps, paths=4) / 8
    before, after = (
        losses.plane_loss(logits, batch.depth, batch.valid, extras["planes"]) for logits in (extras["logits"], smooth)
    )
    return 0.3 * before + after, {"before_sgm": before, "after_sgm": after}


def recipe(
    steps: int = 3600,
    batch_size: int = 2,
    size: tuple[int, int] = (96, 128),
    sources: int = 3,
    planes: int = 24,
    learning_rate: float = 4e-3,
    dtype: str = "float32",
    seed: int = 0,
) -> train.Recipe:
    return train.Recipe(
        model=jaxcorr.load("learned-sweep", weights="random", planes=planes, dtype=dtype, seed=seed),
        data=_scenes(size, sources),
        loss=_loss,
        optimizer=train.muon(train.one_cycle(learning_rate, steps)),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        log_every=50,
        checkpoint_every=500,
    )
