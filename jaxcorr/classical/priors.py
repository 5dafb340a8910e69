"""What a flow falls back on where the frames do not support it: the motion of its neighbours, or no motion.

Coarse levels see little but aliasing, noise and changes of light in some images, and finer levels cannot undo an error
of over a pixel. So each level first checks the flow that it is handed.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcorr.classical.cells import CELL, enlarge, pool, spread
from jaxcorr.classical.constancy import MotionTensor, squared_norm
from jaxcorr.classical.evidence import Evidence, Fit, above

_APART = 1.5  # In pixels of the level. The solver itself closes a smaller gap.
_LOST = 0.5  # A higher mismatch is no match.
_ALONE = 3e-3  # Where less than this share of the cells around are pinned, the whole image's motion takes over.


def reconsider(
    evidence: Evidence, flow: Float[Array, "2 H W"], guess: Float[Array, "2 H W"] | None
) -> tuple[Float[Array, "2 H W"], Fit]:
    """Tries simpler flows, and keeps each where it explains the frames.

    They are the `guess`, or no motion; the motion that most of the image has; and that of each place's neighbours.
    """
    rivals = (
        lambda flow, _: flow,
        lambda flow, _: jnp.zeros_like(flow) if guess is None else guess,
        lambda flow, fit: _dominant_motion(evidence, flow, fit.pinned**2),
        lambda flow, fit: _affine_motion(evidence, flow, fit.pinned**2),
    )

    def attempt(turn: Array, state: tuple[Array, Fit]) -> tuple[Array, Fit]:
        (flow, own), rival = state, lax.switch(turn, rivals, *state)
        theirs = evidence.fit(rival)
        rescues = (own.mismatch > _LOST) & (theirs.mismatch < 0.9 * own.mismatch)
        rescues &= (turn == len(rivals) - 1) & (jnp.minimum(own.inside, theirs.inside) > 0.7)
        wins = (turn == 0) | rescues | _explains(evidence, theirs, own)
        taken = (enlarge(wins.astype(flow.dtype), flow.shape[1:]) > 0.5) & (squared_norm(flow - rival) > _APART**2)
        return jnp.where(taken, rival, flow), jax.tree.map(lambda new, old: jnp.where(wins, new, old), theirs, own)

    # As a loop that starts with the flow itself, the fit compiles once.
    return lax.fori_loop(0, len(rivals), attempt, (flow, Fit(*jnp.zeros((3, *evidence.area.shape), flow.dtype))))


def fill_blanks(
    evidence: Evidence, flow: Float[Array, "2 H W"], blank: Float[Array, "h w"], pinned: Float[Array, "h w"]
) -> Float[Array, "2 H W"]:
    """Brings the flow of `blank` cells near that of the `pinned` ones around them.

    Faint shading may have led it well. So it may still differ from theirs, by the more the faster they move. Far from
    all of them it gets their mean, or zero if they are too few to speak for the image.
    """
    cells = pool(jnp.stack([*flow, jnp.sqrt(squared_norm(flow) + 1e-9)]) * evidence.level.covers())
    # Just beside an edge, flicker draws the flow by a pixel or so. That matters only where the motion is slow.
    say = (pinned * jnp.maximum(evidence.central(), above(cells[2], 2 * _APART * evidence.area))) ** 2
    weight, weighted = say * evidence.area, say * cells
    usual = weighted.sum(axis=(1, 2), keepdims=True) / (weight.sum() + 1e-9)
    usual *= above(weight.sum(), 0.15 * evidence.area.sum())
    sums = spread(jnp.concatenate([weighted, weight[None]]), 0.03 * _span(evidence))
    u, v, speed, blank = enlarge(jnp.stack([*(sums[:3] + _ALONE * usual) / (sums[3] + _ALONE), blank]), flow.shape[1:])
    around, slack = jnp.stack([u, v]), 2 * jnp.maximum(speed - 1, 0)
    return flow + blank * (flow.clip(around - slack, around + slack) - flow)


def _span(evidence: Evidence) -> Float[Array, ""]:
    """The level's longer side, in cells."""
    return jnp.maximum(evidence.level.width, evidence.level.height).astype(evidence.area.dtype) / CELL


def _explains(evidence: Evidence, rival: Fit, own: Fit) -> Bool[Array, "h w"]:
    """Where a simpler flow fits clearly better; or about as well, both there and far around.

    In a repeating pattern, a flow that is a period off fits as well. Only the pattern's surroundings can tell.
    """
    clearly = (rival.mismatch < 0.7 * own.mismatch - 0.05) & (own.inside > 0.7)
    say = evidence.area * jnp.minimum(own.inside, rival.inside) ** 4 * jnp.maximum(own.pinned, rival.pinned)
    widely = spread(say * ((rival.mismatch - own.mismatch).clip(-0.3, 0.3) - 0.05), 0.2 * _span(evidence)) < 0
    return (rival.mismatch < 0.7) & (clearly | (widely & (rival.mismatch < own.mismatch + 0.2)))


def _cell_means(evidence: Evidence, flow: Float[Array, "2 H W"]) -> Float[Array, "2 h w"]:
    return pool(flow * evidence.level.covers()) / (evidence.area + 1e-9)


def _dominant_motion(
    evidence: Evidence, flow: Float[Array, "2 H W"], weight: Float[Array, "h w"]
) -> Float[Array, "2 H W"]:
    """The geometric median of the weighted cells' flow, by Weiszfeld's iteration."""
    cells, weight = _cell_means(evidence, flow), weight * evidence.area

    def improve(_: Array, centre: Float[Array, "2 1 1"]) -> Float[Array, "2 1 1"]:
        pull = weight * lax.rsqrt(squared_norm(cells - centre) + 0.01)
        return (pull * cells).sum(axis=(1, 2), keepdims=True) / (pull.sum() + 1e-9)

    return jnp.broadcast_to(lax.fori_loop(0, 8, improve, jnp.zeros((2, 1, 1), flow.dtype)), flow.shape)


def _affine_motion(
    evidence: Evidence, flow: Float[Array, "2 H W"], weight: Float[Array, "h w"]
) -> Float[Array, "2 H W"]:
    """At each place, the affine motion that best fits the weighted cells around it."""
    span, cells = _span(evidence), _cell_means(evidence, flow)
    y, x = np.indices(weight.shape, np.float32) / span - 0.5
    moments = jnp.stack([jnp.ones_like(x), x, y, x * x, x * y, y * y, *cells, *cells * x, *cells * y])
    sums = spread(weight * evidence.area * moments, 0.05 * span)
    means = sums / (sums[0] + 1e-15)
    (x0, y0, xx, xy, yy), mean = means[1:6], means[6:8]
    with_x, with_y = means[8:10] - mean * x0, means[10:] - mean * y0
    xx, xy, yy = MotionTensor(xx - x0**2, xy - x0 * y0, yy - y0**2, x0, y0).inverse(1e-4)
    model = mean + (xx * with_x + xy * with_y) * (x - x0) + (xy * with_x + yy * with_y) * (y - y0)
    return enlarge(model, flow.shape[1:])
