"""Variational flow: the field that best balances a data term against smoothness."""

from typing import Literal

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.classical.coarse_to_fine import repeat_warps
from jaxcorr.classical.constancy import Frames, MotionTensor, squared_norm
from jaxcorr.classical.levels import solve_levels
from jaxcorr.classical.robust_energy import LINKS, RobustEnergy, trusted_step
from jaxcorr.ops import Image, Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.resizing import scaled_size


@batched
def horn_schunck(
    image1: Image,
    image2: Image,
    smoothness: Scalar = 0.1,
    *,
    warps: int = 3,
    sweeps: int = 20,
    initial_flow: Float[Array, "H W 2"] | None = None,
) -> Float[Array, "H W 2"]:
    """Minimises `Σ (Ix u + Iy v + It)² + smoothness (|∇u|² + |∇v|²)`, coarse to fine with warping.

    A constraint counts for less where its slope or its residual is large beside the smoothness, so that a small
    smoothness does not diverge.

    Args:
        image1: Grey, RGB or any number of feature channels, whose data terms are summed.
        image2: The next frame. Both are scaled together to a standard deviation of 1.
        smoothness: The weight of the smoothness term, Horn and Schunck's α². The smaller levels raise it.
        warps: How often the energy is linearised at the full size. Smaller levels, which are cheap, do it more often.
        sweeps: The relaxation sweeps for each warp.
        initial_flow: A guess that the coarsest level starts from.

    Returns:
        The flow from `image1` to `image2`. Differentiable in both and in `smoothness`.

    References:
        Horn and Schunck, "Determining Optical Flow", Artificial Intelligence 17, 1981.

    Examples:
        >>> y, x = jnp.indices((32, 48))
        >>> scene = lambda x: jnp.sin(x / 3) + jnp.cos(y / 4)
        >>> horn_schunck(scene(x), scene(x - 2))[16, 24].round().astype(int).tolist()
        [2, 0]
    """

    def solve(frames: Frames, flow: Float[Array, "2 h w"], _: Array) -> Float[Array, "2 h w"]:
        level = frames.level
        # Reduced images alias, and with no median nothing but smoothness keeps that from growing into false motion.
        stiffness = smoothness * 2**level.tier + 1e-4
        links = stiffness * jnp.stack([level.covers(*step) for step in LINKS])

        def warp(flow: Float[Array, "2 h w"]) -> Float[Array, "2 h w"]:
            values, _, weight = frames.linearize(flow)
            # The constraint's own error grows with its slope and its residual. Counted as exact, it would diverge.
            tensor = MotionTensor.of([values], [weight / (1 + 0.3 * squared_norm(*values) / stiffness)])
            return level.extend(trusted_step(level.crop(flow), tensor, links, sweeps, 1e-5))

        return repeat_warps(warp, flow, level, warps)

    return solve_levels(solve, image1, image2, initial_flow)


@batched
def variational_flow(
    image1: Image,
    image2: Image,
    smoothness: Scalar = 1.0,
    *,
    brightness: Scalar = 0.3,
    gradient: Scalar = 1.0,
    edge: Scalar = 1.4,
    median: int = 5,
    warps: int = 3,
    sweeps: int = 6,
    preset: Literal["accurate", "fast"] = "accurate",
    initial_flow: Float[Array, "H W 2"] | None = None,
) -> Float[Array, "H W 2"]:
    """The solver of `horn_schunck` with robust penalties, gradient constancy and median filtering.

    Every term is under a Charbonnier penalty, whose weights are updated at each warp. A median follows each warp,
    and on the larger levels a median weighted by the image follows the last.

    Args:
        image1: Grey, RGB or any number of feature channels. Colour is used on the small levels, where it tells
            objects apart; the large ones use the luma.
        image2: The next frame. Both are scaled together to a standard deviation of 1.
        smoothness: The weight of the smoothness term.
        brightness: The weight of brightness constancy.
        gradient: The weight of gradient constancy.
        edge: Smoothness falls as `exp(-edge |∇image1|)`, so that motion can break at the image's edges.
        median: The side of the median's window, which is odd; 1 turns both medians off.
        warps: How often the energy is linearised at the full size. Smaller levels, which are cheap, do it more often.
        sweeps: The relaxation sweeps for each warp.
        preset: `fast` works on grey images of half the size, with every other level, one warp fewer, and no weighted
            median.
        initial_flow: A guess that the coarsest level starts from.

    References:
        Brox et al., "High Accuracy Optical Flow Estimation Based on a Theory for Warping", ECCV 2004.
        Zimmer, Bruhn and Weickert, "Optic Flow in Harmony", IJCV 2011.
        Sun, Roth and Black, "Secrets of Optical Flow Estimation and Their Principles", CVPR 2010.
    """
    if preset not in ("accurate", "fast"):
        raise ValueError(f"The preset must be 'accurate' or 'fast', got {preset!r}.")
    size, fast = image1.shape[:2], preset == "fast"
    if fast:
        image1, image2 = (
            ops.resize(materialize(ops.to_grey(image)), scaled_size(size, 0.5)) for image in (image1, image2)
        )
        warps = max(warps - 1, 1)
    energy = RobustEnergy(smoothness, brightness, gradient, edge, median, warps, sweeps, fast)
    flow = energy.minimise(image1, image2, initial_flow)
    return ops.resize_flow(flow, size) if fast else flow


@batched
def polish_flow(
    image1: Image, image2: Image, flow: Float[Array, "H W 2"], smoothness: Scalar = 1.0, *, levels: int = 2
) -> Float[Array, "H W 2"]:
    """Makes a flow that is right to a few pixels exact, by the finest `levels` of `variational_flow`."""
    if levels < 1:
        raise ValueError(f"Need at least 1 level, got {levels}.")
    return RobustEnergy(smoothness).minimise(image1, image2, flow, levels=levels)
