"""Pictures of results, as uint8 RGB. Unknown pixels are black."""

from collections.abc import Iterable, Mapping

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8
from numpy.typing import ArrayLike

# The wheel's corners are red, yellow, green, cyan, blue and magenta, with more steps where the eye tells more apart.
_WHEEL_STEPS = np.cumsum([0, 15, 6, 4, 11, 13, 6])
_WHEEL_CORNERS = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])

_ERROR_STOPS = np.array([(33, 60, 140), (110, 170, 215), (245, 245, 230), (245, 140, 70), (165, 15, 35)])


def _known(
    values: ArrayLike, valid: ArrayLike | None, channels: tuple[int, ...] = ()
) -> tuple[Float[np.ndarray, "H W *C"], Bool[np.ndarray, "H W"]]:
    """The values, with zeros where they are unknown, and the mask of the others."""
    values = np.asarray(values, np.float32)
    if values.ndim < 2 or values.shape[2:] != channels:
        raise ValueError(f"Need an array of shape {'(H, W, 2)' if channels else '(H, W)'}, got {values.shape}.")
    known = np.isfinite(np.abs(np.atleast_3d(values)).max(axis=-1))
    known &= np.asarray(True if valid is None else valid, bool)
    return np.where(known[..., None] if channels else known, values, 0), known


def _paint(rgb: Float[np.ndarray, "H W 3"], known: Bool[np.ndarray, "H W"]) -> UInt8[np.ndarray, "H W 3"]:
    return np.rint(rgb * known[..., None]).astype(np.uint8)


def _gradient(values: np.ndarray, positions: np.ndarray, colors: np.ndarray) -> Float[np.ndarray, "H W 3"]:
    return np.stack([np.interp(values, positions, channel) for channel in colors.T], axis=-1)


def flow_scale(flow: ArrayLike, valid: ArrayLike | None = None) -> float:
    """The speed that `flow_picture` gives full colour by default: the 99th percentile, but at least 1 px.

    The floor keeps the noise of a still scene from looking like motion.
    """
    flow, known = _known(flow, valid, (2,))
    return max(float(np.percentile(np.linalg.norm(flow[known], axis=-1), 99)), 1.0) if known.any() else 1.0


def flow_picture(
    flow: ArrayLike, valid: ArrayLike | None = None, *, max_flow: float | None = None
) -> UInt8[np.ndarray, "H W 3"]:
    """Middlebury's colour wheel: hue is direction (right red, down yellow, left blue, up violet), and white is still.

    Args:
        flow: `(H, W, 2)`.
        valid: The known pixels.
        max_flow: The speed, in pixels, of full colour; by default `flow_scale`. Use one value for pictures that
            will be compared.

    References:
        Baker et al., "A Database and Evaluation Methodology for Optical Flow", IJCV 2011.

    Examples:
        >>> flow_picture([[[2.0, 0.0], [0.0, 0.0]]], max_flow=2).tolist()
        [[[255, 0, 0], [255, 255, 255]]]
    """
    flow, known = _known(flow, valid, (2,))
    scale = flow_scale(flow, known) if max_flow is None else max_flow
    if not scale > 0:
        raise ValueError(f"max_flow must be above 0, got {scale}.")
    turn = np.arctan2(flow[..., 1], flow[..., 0]) / (2 * np.pi) % 1
    hue = _gradient(turn * _WHEEL_STEPS[-1], _WHEEL_STEPS, _WHEEL_CORNERS)
    saturation = np.minimum(np.linalg.norm(flow, axis=-1, keepdims=True) / scale, 1)
    return _paint(255 * (1 - saturation * (1 - hue)), known)


def disparity_picture(
    disparity: ArrayLike, valid: ArrayLike | None = None, *, limits: tuple[float, float] | None = None
) -> UInt8[np.ndarray, "H W 3"]:
    """The Turbo colour map: near is red, far is blue. `limits` are by default the 1st and 99th percentiles."""
    disparity, known = _known(disparity, valid)
    low, high = limits or (np.percentile(disparity[known], (1, 99)) if known.any() else (0, 1))
    level = np.clip((disparity - low) / (high - low), 0, 1) if high != low else np.full(disparity.shape, 0.5)
    # The map's darkest blues would pass for unknown pixels.
    return _paint(cv2.applyColorMap((16 + 232 * level).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1], known)


def depth_picture(
    depth: ArrayLike, valid: ArrayLike | None = None, *, limits: tuple[float, float] | None = None
) -> UInt8[np.ndarray, "H W 3"]:
    """`disparity_picture` of the inverse depth. `limits` are the nearest and the farthest depth."""
    depth, known = _known(depth, valid)
    known &= depth > 0
    inverse_limits = None if limits is None else (1 / limits[1], 1 / limits[0])
    return disparity_picture(1 / np.where(known, depth, 1), known, limits=inverse_limits)


def error_picture(
    error: ArrayLike, valid: ArrayLike | None = None, *, threshold: float = 1.0
) -> UInt8[np.ndarray, "H W 3"]:
    """Errors on a logarithmic scale: dark blue at an eighth of `threshold`, white at it, dark red at eight times it."""
    error, known = _known(error, valid)
    octaves = np.log2(np.maximum(np.abs(error) / threshold, 1e-3))
    return _paint(_gradient(octaves, np.linspace(-3, 3, len(_ERROR_STOPS)), _ERROR_STOPS), known)


def tracks_picture(image: ArrayLike, history: Iterable[tuple[ArrayLike, ArrayLike]]) -> UInt8[np.ndarray, "H W 3"]:
    """A frame with a dot on each of its tracks, and the trail that led there. A track's id decides its colour.

    Args:
        image: Grey or RGB, of uint8, uint16, or values in 0..1.
        history: The tracks' ids and their `(x, y)` in the last few frames. It ends with this one.
    """
    image = np.atleast_3d(image)
    values = image * (255 / np.iinfo(image.dtype).max if image.dtype.kind == "u" else 255.0)
    picture = np.ascontiguousarray(
        np.rint(values[..., [0, 1, 2] if image.shape[2] > 2 else [0] * 3].clip(0, 255)), "u1"
    )
    trails: dict[int, list[list[float]]] = {}
    for ids, positions in history:
        rows = zip(np.asarray(ids).tolist(), np.asarray(positions).tolist(), strict=True)
        trails = {track: [*trails.get(track, ()), position] for track, position in rows}
    hues = np.array(list(trails)) * 0.618034 % 1  # The golden ratio keeps neighbouring ids far apart.
    colors = 255 * _gradient(hues, np.linspace(0, 1, len(_WHEEL_CORNERS)), _WHEEL_CORNERS)
    for trail, color in zip(trails.values(), colors.tolist(), strict=True):
        sixteenths = np.rint(16 * np.array(trail)).astype(np.int32)
        cv2.polylines(picture, [sixteenths], False, color, 1, cv2.LINE_AA, shift=4)
        cv2.circle(picture, sixteenths[-1].tolist(), 2 * 16, color, cv2.FILLED, cv2.LINE_AA, shift=4)
    return picture


def show(pictures: Mapping[str, ArrayLike], *, columns: int = 3) -> None:
    """Shows pictures under their titles, with Matplotlib. They are RGB or grey, of uint8, uint16, or values in 0..1."""
    try:
        import matplotlib.pyplot as plt
    except ModuleNotFoundError:
        raise ModuleNotFoundError('Showing pictures needs Matplotlib; run: pip install "jaxcorr[notebooks]"') from None
    images = [np.atleast_3d(picture) for picture in pictures.values()]
    columns = min(columns, len(images))
    rows, shape = -(-len(images) // columns), images[0].shape
    width = min(12 / columns, 4 * shape[1] / shape[0])
    plt.figure(figsize=(width * columns, rows * (width * shape[0] / shape[1] + 0.4)), layout="constrained")
    for place, (title, image) in enumerate(zip(pictures, images, strict=True), start=1):
        values = image / np.iinfo(image.dtype).max if image.dtype.kind == "u" else image.astype(float)
        axes = plt.subplot(rows, columns, place)
        axes.imshow(values[..., : 3 if values.shape[2] > 2 else 1].clip(0, 1), cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, parse_math=False)
        axes.set(xticks=[], yticks=[])
    plt.show()
