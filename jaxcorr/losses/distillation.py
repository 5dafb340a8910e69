"""Learning from a teacher's flow, which had an easier view of the same frames."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.losses.photometric import Distance, Weights, charbonnier_distance
from jaxcorr.ops import batched


@batched
def robust_distance(flow1: Float[Array, "H W C"], flow2: Float[Array, "H W C"]) -> Float[Array, "H W"]:
    """DDFlow's `(|d| + 0.01) ** 0.4`, summed over the channels."""
    return ((jnp.abs(flow1 - flow2) + 0.01) ** 0.4).sum(axis=-1)


def distillation_loss(
    student: Float[Array, "*B H W 2"],
    teacher: Float[Array, "*B H W 2"],
    weights: Weights | None = None,
    *,
    distance: Distance = charbonnier_distance,
) -> Float[Array, ""]:
    """The weighted distance between the two flows, as a mean over all pixels. The gradient reaches only the student.

    Examples:
        >>> round(float(distillation_loss(jnp.zeros((1, 2, 2)), jnp.ones((1, 2, 2)), jnp.array([[1.0, 0.0]]))), 2)
        0.5
    """
    return (
        distance(student, lax.stop_gradient(teacher)) * (1 if weights is None else lax.stop_gradient(weights))
    ).mean()


@batched
def inner_crop(
    field: Float[Array, "H W C"], margins: tuple[int, ...], *, enlarge: bool = True, is_flow: bool = False
) -> Float[Array, "h w C"]:
    """Takes `(rows, columns)` off each side, so that pixels which the teacher can follow leave the student's view.

    Args:
        field: A frame, or the teacher's flow or mask.
        margins: How much to take off.
        enlarge: Resize the rest to the old size, as UFlow and SMURF do.
        is_flow: Scale the vectors with it.
    """
    size, (rows, columns) = field.shape[:2], margins
    if not (0 <= 2 * rows < size[0] and 0 <= 2 * columns < size[1]):
        raise ValueError(f"Margins of {margins} leave nothing of {size}; use a larger crop, or smaller margins.")
    inner = field[rows : size[0] - rows, columns : size[1] - columns]
    return (ops.resize_flow if is_flow else ops.resize)(inner, size) if enlarge else inner
