"""Flow, disparity and depth files. The extension chooses the format.

Each format marks unknown pixels in its own way. Readers turn that into a mask, and give those pixels the value 0;
writers take a mask, and also treat NaN and infinity as unknown.
"""

import numpy as np
from jaxtyping import Bool, Float, UInt16
from numpy.typing import ArrayLike

from jaxcorr.io.arrays import read_flo, read_npy, read_pfm, write_flo, write_npy, write_pfm
from jaxcorr.io.files import PathLike, suffix_among
from jaxcorr.io.images import read_grey_values, read_image, write_image

FLOW_SUFFIXES = (".flo", ".png", ".pfm", ".npy")
DISPARITY_SUFFIXES = (".pfm", ".png", ".npy")
DEPTH_SUFFIXES = (".pfm", ".npy")

_READERS = {".flo": read_flo, ".pfm": read_pfm, ".npy": read_npy}


def read_flow(path: PathLike) -> tuple[Float[np.ndarray, "H W 2"], Bool[np.ndarray, "H W"]]:
    """Reads `.flo`, KITTI `.png`, `.pfm` (the first two of three channels) or `.npy`; returns the flow and its mask."""
    suffix = suffix_among(path, FLOW_SUFFIXES, "a flow file")
    if suffix == ".png":
        stored = read_image(path, upright=False)
        if stored.dtype != np.uint16 or stored.shape[2:] != (3,):
            raise ValueError(f"{path} is not KITTI flow, which is a 16-bit colour PNG. Is it a preview picture?")
        flow, valid = (stored[..., :2].astype(np.float32) - 32768) / 64, stored[..., 2] > 0
    else:
        stored = _READERS[suffix](path)
        if stored.shape[2:] != ((3,) if suffix == ".pfm" else (2,)):
            raise ValueError(f"{path} holds an array of shape {stored.shape}, which is not a flow field.")
        flow = stored[..., :2].astype(np.float32)
        valid = np.abs(flow).max(axis=-1) <= 1e9
    return np.where(valid[..., None], flow, 0), valid


def write_flow(path: PathLike, flow: ArrayLike, valid: ArrayLike | None = None) -> None:
    """Writes `(H, W, 2)`. Unknown pixels become 1e10 in `.flo`, blue 0 in KITTI's `.png`, and NaN otherwise."""
    suffix = suffix_among(path, FLOW_SUFFIXES, "a flow file")
    flow, known = _accept(path, flow, valid, (2,))
    if suffix == ".png":
        stored = _to_16_bits(path, flow * 64.0 + 32768, known, "flow from -512 to 511.98 px; use .flo")
        write_image(path, np.concatenate([stored, known], axis=-1))
    elif suffix == ".flo":
        write_flo(path, np.where(known, flow, 1e10))
    elif suffix == ".pfm":
        write_pfm(path, np.pad(np.where(known, flow, np.nan), ((0, 0), (0, 0), (0, 1))))
    else:
        write_npy(path, np.where(known, flow, np.nan))


def read_disparity(path: PathLike) -> tuple[Float[np.ndarray, "H W"], Bool[np.ndarray, "H W"]]:
    """Reads `.pfm`, KITTI `.png` or `.npy`; returns the disparity and its mask."""
    suffix = suffix_among(path, DISPARITY_SUFFIXES, "a disparity file")
    if suffix != ".png":
        return _read_map(path, suffix)
    stored = read_grey_values(path)
    if stored.dtype != np.uint16:
        raise ValueError(f"{path} has 8 bits, so its scale is unknown. KITTI disparity is a 16-bit PNG.")
    return stored.astype(np.float32) / 256, stored > 0


def write_disparity(path: PathLike, disparity: ArrayLike, valid: ArrayLike | None = None) -> None:
    """Writes `(H, W)`. Unknown pixels become 0 in KITTI's `.png`, and inf otherwise.

    In a `.png`, a known disparity from -0.5 to 0, as noise makes of a distant scene, becomes 1/256.
    """
    suffix = suffix_among(path, DISPARITY_SUFFIXES, "a disparity file")
    disparity, known = _accept(path, disparity, valid, ())
    if suffix == ".png":
        disparity = np.where(disparity >= -0.5, np.maximum(disparity, 0), disparity)
        stored = _to_16_bits(path, disparity * 256.0, known, "disparities from 0 to 255.99 px; use .pfm")
        write_image(path, np.maximum(stored, known))
    else:
        (write_pfm if suffix == ".pfm" else write_npy)(path, np.where(known, disparity, np.inf))


def read_depth(path: PathLike) -> tuple[Float[np.ndarray, "H W"], Bool[np.ndarray, "H W"]]:
    """Reads `.pfm` or `.npy`; returns the depth and its mask. Values that are not positive are unknown."""
    depth, _ = _read_map(path, suffix_among(path, DEPTH_SUFFIXES, "a depth file"))
    return np.maximum(depth, 0), depth > 0


def write_depth(path: PathLike, depth: ArrayLike, valid: ArrayLike | None = None) -> None:
    """Writes `(H, W)`. Unknown pixels become 0, as in MVSNet's files."""
    suffix = suffix_among(path, DEPTH_SUFFIXES, "a depth file")
    depth, known = _accept(path, depth, valid, ())
    (write_pfm if suffix == ".pfm" else write_npy)(path, np.where(known, depth, 0))


def _read_map(path: PathLike, suffix: str) -> tuple[Float[np.ndarray, "H W"], Bool[np.ndarray, "H W"]]:
    values = _READERS[suffix](path).astype(np.float32)
    if values.ndim < 2 or values.shape[2:] not in ((), (1,)):
        raise ValueError(f"{path} holds an array of shape {values.shape}, but should hold one value for each pixel.")
    values = values.reshape(values.shape[:2])
    return np.where(np.isfinite(values), values, 0), np.isfinite(values)


def _accept(
    path: PathLike, values: ArrayLike, valid: ArrayLike | None, channels: tuple[int, ...]
) -> tuple[Float[np.ndarray, "H W *C"], Bool[np.ndarray, "H W *K"]]:
    """Checks the shapes. Returns float32 values, and a mask of the known pixels that broadcasts against them."""
    values = np.asarray(values, np.float32)
    if values.ndim < 2 or values.shape[2:] != channels or not values.size:
        raise ValueError(
            f"{path}: expected an array of shape {'(H, W, 2)' if channels else '(H, W)'}, got {values.shape}."
        )
    known = np.isfinite(np.abs(np.atleast_3d(values)).max(axis=-1))
    if valid is not None:
        if np.shape(valid) != known.shape:
            raise ValueError(f"{path}: the mask has shape {np.shape(valid)}, but the values have {values.shape}.")
        known &= np.asarray(valid, bool)
    return values, known[..., None] if channels else known


def _to_16_bits(
    path: PathLike, scaled: Float[np.ndarray, "*S"], known: Bool[np.ndarray, "..."], limits: str
) -> UInt16[np.ndarray, "*S"]:
    rounded = np.rint(np.where(known, scaled, 0))
    if outside := np.count_nonzero((rounded < 0) | (rounded > 65535)):
        raise ValueError(f"{path}: {outside} values do not fit. A KITTI PNG holds {limits}.")
    return rounded.astype(np.uint16)
