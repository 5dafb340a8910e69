"""What the coarse-to-fine solvers share at each level: check the flow so far, undo the light, and weigh the data."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.classical.cells import CELL, around, enlarge, pool
from jaxcorr.classical.coarse_to_fine import Level, coarse_to_fine
from jaxcorr.classical.constancy import Frames, standard_planes
from jaxcorr.classical.evidence import Evidence, Fit, above
from jaxcorr.classical.lighting import Lighting
from jaxcorr.classical.priors import fill_blanks, reconsider
from jaxcorr.ops import Image, Scalar
from jaxcorr.ops.resizing import resize_nearest, scaled_size

Solve: TypeAlias = Callable[[Frames, Float[Array, "2 h w"], Float[Array, "K h w"]], Float[Array, "2 h w"]]
Revise: TypeAlias = Callable[[Float[Array, "r c 2"]], Float[Array, "r c 2"]]


class _Survey(NamedTuple):
    """For each cell of a level, how much its data term counts, how firmly its flow is known, and its light."""

    weight: Float[Array, "h w"]
    pinned: Float[Array, "h w"]
    lighting: Lighting


def solve_levels(
    solve: Solve,
    image1: Image,
    image2: Image,
    start: Float[Array, "H W 2"] | None,
    *,
    extra: Float[Array, "E H W"] | None = None,
    grey_when_large: bool = False,
    pixel: float = 1.0,
    sparse: bool = False,
    levels: int | None = None,
    revise: Revise | None = None,
) -> Float[Array, "H W 2"]:
    """Runs a solver through the pyramid.

    Args:
        solve: From one level's frames, its flow and its planes, to a better flow; see `coarse_to_fine`. The planes are
            the `standard_planes`, and then the `extra` ones.
        image1: Grey, RGB or any number of feature channels.
        image2: The next frame.
        start: An initial flow. It takes the place of no motion as what every level tries first.
        extra: More planes to reduce with the images.
        grey_when_large: On the large levels, the frames have only the luma of RGB.
        pixel: How many pixels of the user's images one of these stands for.
        sparse: See `coarse_to_fine`.
        levels: Use only this many, to polish `start`. It is then trusted, also where the frames do not support it.
        revise: Improves the flow that the level of half the size starts from, in pixels of the full size.
    """
    images, black = standard_planes(image1, image2)
    count, size, rgb, doubt = len(images) // 2, images.shape[1:], image1.shape[2:] == (3,), levels is None
    guess = jnp.moveaxis(start / jnp.array(size[::-1]), -1, 0) if doubt and start is not None else None

    def refine(planes: Array, flow: Array, level: Level, survey: _Survey | None) -> tuple[Array, _Survey | None]:
        channels, judged = 1 if rgb and grey_when_large and level.tier < 2 else count, 1 if rgb else count
        first, second = planes[:channels], planes[count:][:channels]
        if level.tier:  # The full size, where this would cost most, uses the survey of the half.
            evidence, flow = Evidence(first[:judged], second[:judged], level, black), level.crop(flow)
            own = None if guess is None else level.crop(planes[-2:]) * level.sides[:, None, None]
            flow, fit = reconsider(evidence, flow, own) if doubt else (flow, evidence.fit(flow))
            found, flow = flow, _revised(flow, level, size, revise) if revise and level.tier == 1 else flow
            survey = _survey(evidence, fit, first, second, flow, pixel * size[1] / level.width)
            if doubt and level.tier == 1:
                filled = fill_blanks(evidence, flow, 1 - survey.weight, survey.pinned)
                flow = jnp.where((flow == found).all(axis=0), filled, flow)  # What was revised has been filled.
            flow = level.extend(flow)
        if survey is None:  # There is no smaller level.
            flow = level.extend(_revised(level.crop(flow), level, size, revise)) if revise else flow
            return solve(Frames(first, second, level), flow, planes), None
        side = CELL if level.tier else 2 * CELL
        frames = Frames(survey.lighting.apply(first, side), second, level, enlarge(survey.weight, level.canvas, side))
        return solve(frames, flow, planes), survey

    planes = jnp.concatenate([images, *(more.astype(images.dtype) for more in (extra, guess) if more is not None)])
    return coarse_to_fine(refine, planes, start, sparse=sparse, levels=levels)


def _survey(
    evidence: Evidence,
    fit: Fit,
    first: Float[Array, "C h w"],
    second: Float[Array, "C h w"],
    flow: Float[Array, "2 H W"],
    pixel: Scalar,
) -> _Survey:
    level, noise = evidence.level, evidence.noise(fit)
    warped, inside = level.warp(second, flow)
    cells = pool(jnp.concatenate([level.crop(first), warped, inside[None]]) * level.covers())
    (one, two), seen = jnp.split(cells[:-1] / (evidence.area + 1e-9), 2), cells[-1]
    trust = (seen + 1e-3 * evidence.area) / (1 + fit.mismatch * evidence.energy / noise)
    lighting = Lighting.between(one, two, trust, evidence.black)
    if level.tier > 1:  # On the small levels, what is not aligned yet would pass for noise.
        return _Survey(jnp.ones_like(trust), fit.pinned, lighting)
    contrasted = evidence.contrasted(noise, pixel)
    # A sharp edge that crosses flicker bands would pass for a blurred corner.
    broadly = evidence.pinned_broadly(one, two, noise) * (1 - above(around(contrasted * evidence.area, 7), 0.05))
    weight = jnp.maximum(jnp.maximum(fit.pinned, broadly), contrasted)
    return _Survey(weight, jnp.maximum(fit.pinned, broadly * seen), lighting)


def _revised(flow: Float[Array, "2 H W"], level: Level, size: tuple[int, ...], revise: Revise) -> Float[Array, "2 H W"]:
    """Applies `revise` if this is the largest level of its canvas."""
    half = scaled_size(size, 0.5)
    height, width = half if level.tier else size

    def apply() -> Float[Array, "2 H W"]:
        scale = jnp.array([width / size[1], height / size[0]], flow.dtype)
        old = lax.stop_gradient(ops.resize(jnp.moveaxis(flow[:, :height, :width], 0, -1), half)) / scale
        change = resize_nearest(lax.stop_gradient(revise(old) - old), (height, width)) * scale
        return flow.at[:, :height, :width].add(jnp.moveaxis(change, -1, 0).astype(flow.dtype))

    return lax.cond(level.width == width, apply, lambda: flow)
