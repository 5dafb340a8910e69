"""The robust energy of variational flow, with its medians and its matching term, and how it is minimised."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.classical.coarse_to_fine import HALO, Level, repeat_warps
from jaxcorr.classical.constancy import Constraint, Frames, MotionTensor, gradient, squared_norm
from jaxcorr.classical.levels import Revise, solve_levels
from jaxcorr.classical.relaxation import relax
from jaxcorr.ops import Image, Scalar
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.filters import shifts, window_radius
from jaxcorr.ops.median import median_of, weighted_median_of

LINKS = ((1, 0), (0, 1))  # To the right, and down.

_STIFFNESS, _KINK = (1.0, 1.0, 0.6), (0.04, 0.12, 0.4)  # For each tier: the smoothness, and its penalty's epsilon.
_VOTERS = (-6, -4, -3, 0, 3, 4, 6)  # With even offsets alone, odd and even pixels would part into combs.


class RobustEnergy(NamedTuple):
    """The settings of `variational_flow`, for the methods that are built on it."""

    smoothness: Scalar = 1.0
    brightness: Scalar = 0.3
    gradient: Scalar = 1.0
    edge: Scalar = 1.4
    median: int = 5
    warps: int = 3
    sweeps: int = 6
    fast: bool = False
    matching: Scalar = 0.0

    def minimise(
        self,
        image1: Image,
        image2: Image,
        start: Float[Array, "H W 2"] | None,
        *,
        levels: int | None = None,
        matches: Float[Array, "H W 3"] | None = None,
        revise: Revise | None = None,
    ) -> Float[Array, "H W 2"]:
        """Coarse to fine.

        Args:
            image1: Grey, RGB or any number of feature channels.
            image2: The next frame.
            start: See `solve_levels`.
            levels: Likewise.
            matches: For the matching term. The last channel is their density in 0..1, and the others are times that.
            revise: See `solve_levels`.
        """
        radius, size, channels = window_radius(self.median), image1.shape[:2], jnp.atleast_3d(image1).shape[2]

        def solve(frames: Frames, flow: Float[Array, "2 h w"], planes: Float[Array, "K h w"]) -> Float[Array, "2 h w"]:
            level, guide = frames.level, planes[:channels]
            # Where the frames have only their luma, an edge of colour still counts.
            colours = [2 * level.crop(slope) for slope in gradient(guide[1:], 3) if len(frames.first) < channels]
            slope = jnp.sqrt(squared_norm(*map(level.crop, frames.first_gradient), *colours) + 1e-12)
            stiffness = materialize(self.smoothness * _STIFFNESS[level.tier] * (0.025 + jnp.exp(-self.edge * slope)))
            # Reduced with the images, the matches give each level their weighted mean.
            sums = planes[2 * channels :][:3]
            attraction = None if matches is None else _Attraction.at(level, size, sums, self.matching)

            def warp(flow: Float[Array, "2 h w"]) -> Float[Array, "2 h w"]:
                values, slopes, weight = frames.linearize(flow, exact=not self.fast)
                weight *= level.crop(_visibility(flow, 1))
                weights = _data_weights([values], self.brightness * weight, 0.06)
                weights += _data_weights(slopes, self.gradient * weight, 0.005)
                tensor = MotionTensor.of([values, *slopes], weights)
                tensor = attraction.add_to(tensor, flow, level) if attraction else tensor
                links = jnp.stack([stiffness * _link_weights(flow, level, *step) for step in LINKS])
                flow = level.extend(trusted_step(level.crop(flow), tensor, links, self.sweeps, 1e-3), HALO + radius)
                for axis in (1, 2):
                    flow = materialize(median_of(shifts(flow, radius, axis, pad=False)))
                return flow

            flow = repeat_warps(warp, attraction.capture(flow) if attraction else flow, level, self.warps)
            return _snap_to_image(flow, guide, frames) if level.tier < 2 and radius and not self.fast else flow

        extra = None if matches is None else jnp.moveaxis(matches, -1, 0)
        return solve_levels(
            solve,
            image1,
            image2,
            start,
            extra=extra,
            grey_when_large=True,
            pixel=2.0 if self.fast else 1.0,
            sparse=self.fast,
            levels=levels,
            revise=revise,
        )


class _Attraction(NamedTuple):
    """The matching term at one level. Its weight fades to zero at the full size, where the images know better."""

    target: Float[Array, "2 h w"]
    density: Float[Array, "h w"]
    weight: Float[Array, "h w"]

    @classmethod
    def at(cls, level: Level, size: tuple[int, ...], sums: Float[Array, "3 h w"], weight: Scalar) -> "_Attraction":
        scale = (level.sides / jnp.array(size[::-1]))[:, None, None]
        return materialize(cls(scale * sums[:2] / (sums[2] + 1e-6), sums[2], weight * (1 - scale[0]) ** 2 * sums[2]))

    def capture(self, flow: Float[Array, "2 h w"]) -> Float[Array, "2 h w"]:
        """A warp moves by at most a pixel. So where dense matches are far away, the level starts from them."""
        far = squared_norm(flow - self.target) > 3**2
        return jnp.where(far & (self.density > 0.5) & (self.weight > 0), self.target, flow)

    def add_to(self, tensor: MotionTensor, flow: Float[Array, "2 h w"], level: Level) -> MotionTensor:
        miss = level.crop(flow - self.target)
        weight = level.crop(self.weight) * level.covers() * _robust_weight(squared_norm(miss), 0.5)
        xx, xy, yy, xt, yt = tensor
        return materialize(MotionTensor(xx + weight, xy, yy + weight, xt + weight * miss[0], yt + weight * miss[1]))


def trusted_step(
    flow: Float[Array, "2 H W"], tensor: MotionTensor, links: Float[Array, "2 H W"], sweeps: int, damping: float
) -> Float[Array, "2 H W"]:
    """Solves a linearised energy, and trusts it no further than the pixel within which it holds."""
    return flow + jnp.clip(relax(flow, tensor, links, sweeps, damping), -1, 1)


def _visibility(flow: Float[Array, "2 H W"], reach: int) -> Float[Array, "h w"]:
    """Near 0 where the flow converges, since one surface then covers another. It uses up `reach` of the halo."""
    (u, v), gap, inner = flow, 2 * reach, slice(reach, -reach)
    divergence = u[inner, gap:] - u[inner, :-gap] + v[gap:, inner] - v[:-gap, inner]
    return 1 / (1 + jnp.minimum(divergence + 0.3 * reach, 0) ** 2)


def _robust_weight(squared: Float[Array, "H W"], epsilon: float) -> Float[Array, "H W"]:
    return ops.penalty_weight(functools.partial(ops.charbonnier, epsilon=epsilon), squared)


def _data_weights(constraints: list[Constraint], weight: Array, floor: float) -> list[Float[Array, "C H W"]]:
    """Puts constraints under one robust penalty.

    Each is first divided by its slope, so that its residual is a distance in pixels, and strong edges do not outvote
    fine texture. Slopes below `floor` are taken for noise.
    """
    scales = [1 / (c.x**2 + c.y**2 + floor**2) for c in constraints]
    residuals = [plane for scale, c in zip(scales, constraints, strict=True) for plane in scale * c.t**2]
    robust = materialize(weight * _robust_weight(functools.reduce(jnp.add, residuals), 0.02))
    return [robust * scale for scale in scales]


def _link_weights(flow: Float[Array, "2 h w"], level: Level, dx: int, dy: int) -> Float[Array, "H W"]:
    """How strongly each pixel is tied to one neighbour: the less, the more their flows already differ."""
    squared = squared_norm(level.crop(flow[:, 2 * dy :, 2 * dx :]) - level.crop(flow))
    return level.covers(dx, dy) * _robust_weight(squared, _KINK[level.tier])


def _snap_to_image(flow: Float[Array, "2 h w"], guide: Float[Array, "C h w"], frames: Frames) -> Float[Array, "2 h w"]:
    """Moves motion boundaries onto the image's edges, by a weighted median along the columns and then the rows.

    A neighbour counts for more if it looks like the pixel, and if it is matched well, which an occluded one is not.
    """
    matched = 1e-4 + jnp.exp(-squared_norm(frames.level.warp(frames.second, flow)[0] - frames.first) / 0.15**2)
    matched = materialize(matched * jnp.pad(_visibility(flow, 3), 3, constant_values=1))[None]
    for axis in (1, 2):
        votes, looks, trust = (
            [near[HALO + offset] for offset in _VOTERS]
            for near in (shifts(planes, HALO, axis, pad=False) for planes in (flow, guide, matched))
        )
        guide, matched = looks[len(looks) // 2], trust[len(trust) // 2]
        alike = [0.01 + jnp.maximum(1 - squared_norm(look - guide) * 0.5**-2, 0) ** 2 for look in looks]
        flow = materialize(weighted_median_of(votes, [a * t for a, t in zip(alike, trust, strict=True)]))
    for axis in (1, 2):  # Each line has voted on its own, which leaves streaks.
        flow = materialize(median_of(shifts(flow, 1, axis)))
    return jnp.pad(flow, ((0, 0), (HALO, HALO), (HALO, HALO)))
