"""What the coarse-to-fine solvers share at each level: check the flow so far, undo the light, and weigh the data."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr.classical.cells import CELL, box_mean, enlarge, pool
from jaxcorr.classical.coarse_to_fine import Level, coarse_to_fine
from jaxcorr.classical.constancy import Frames, standard_planes
from jaxcorr.classical.evidence import Evidence, above
from jaxcorr.classical.lighting import Lighting
from jaxcorr.classical.priors import fill_blanks, reconsider
from jaxcorr.ops import Image, Scalar

Solve: TypeAlias = Callable[[Frames, Float[Array, "2 h w"], Float[Array, "K h w"]], Float[Array, "2 h w"]]


class _Survey(NamedTuple):
    """For each cell of a level, how much its data term counts, and its change of light."""

    weight: Float[Array, "h w"]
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
    """
    images, black = standard_planes(image1, image2)
    (count, _, width), rgb, doubt = images.shape, image1.shape[2:] == (3,), levels is None
    guess = jnp.moveaxis(start, -1, 0) if doubt and start is not None else None
    size = jnp.array(images.shape[:0:-1], images.dtype)[:, None, None]

    def refine(planes: Array, flow: Array, level: Level, survey: _Survey | None) -> tuple[Array, _Survey | None]:
        channels = 1 if rgb and grey_when_large and level.tier < 2 else count // 2
        first, second = planes[:channels], planes[count // 2 :][:channels]
        if level.tier:  # The full size, where it would cost most, uses the survey of the half.
            own = None if guess is None else level.crop(planes[-2:]) / size * level.sides[:, None, None]
            flow, survey = _survey(first, second, flow, own, level, black, pixel * width / level.width, rgb, doubt)
        if survey is None:
            return solve(Frames(first, second, level), flow, planes), None
        side = CELL if level.tier else 2 * CELL
        frames = Frames(survey.lighting.apply(first, side), second, level, enlarge(survey.weight, level.canvas, side))
        return solve(frames, flow, planes), survey

    planes = jnp.concatenate([images, *(more.astype(images.dtype) for more in (extra, guess) if more is not None)])
    return coarse_to_fine(refine, planes, start, sparse=sparse, levels=levels)


def _survey(
    first: Float[Array, "C h w"],
    second: Float[Array, "C h w"],
    flow: Float[Array, "2 h w"],
    guess: Float[Array, "2 H W"] | None,
    level: Level,
    black: Scalar,
    pixel: Scalar,
    rgb: bool,
    doubt: bool,
) -> tuple[Float[Array, "2 h w"], _Survey]:
    judged = 1 if rgb else len(first)
    evidence, flow = Evidence(first[:judged], second[:judged], level, black), level.crop(flow)
    flow, fit = reconsider(evidence, flow, guess) if doubt else (flow, evidence.fit(flow))
    (warped, inside), noise = level.warp(second, flow), evidence.noise(fit)
    cells = pool(jnp.concatenate([level.crop(first), warped, inside[None]]) * level.covers())
    (one, two), seen = jnp.split(cells[:-1] / (evidence.area + 1e-9), 2), cells[-1]
    trust = (seen + 1e-3 * evidence.area) / (1 + fit.mismatch * evidence.energy / noise)
    weight = jnp.ones_like(trust)
    if level.tier < 2:  # On smaller levels, what is not aligned yet would pass for noise.
        contrasted = evidence.contrasted(noise, pixel)
        # A sharp edge that crosses flicker bands would pass for a blurred corner.
        broadly = evidence.pinned_broadly(one[:judged], two[:judged], noise)
        broadly *= 1 - above(box_mean(contrasted * evidence.area, 7), 0.05)
        weight = jnp.maximum(jnp.maximum(fit.pinned, broadly), contrasted)
        flow = fill_blanks(evidence, flow, 1 - weight, jnp.maximum(fit.pinned, broadly * seen)) if doubt else flow
    return level.extend(flow), _Survey(weight, Lighting.between(one, two, trust, black))
