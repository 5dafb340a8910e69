"""Images. All but TIFF are read by OpenCV: of the common libraries, it alone keeps all 16 bits of a colour PNG."""

import contextlib
import io
import os
import tempfile
import threading
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Real
from numpy.typing import ArrayLike

from jaxcorr.io import tiff
from jaxcorr.io.arrays import read_npy, read_pfm
from jaxcorr.io.buckets import as_path
from jaxcorr.io.files import PathLike, atomic_write, suffix_among

_DEEP_SUFFIXES = (".png", ".tif", ".tiff", ".ppm", ".pgm")
IMAGE_SUFFIXES = (*_DEEP_SUFFIXES, ".jpg", ".jpeg", ".bmp", ".webp")

_STDERR = threading.Lock()
_PNG_END = b"IEND\xae\x42\x60\x82"


def _decode(data: bytes, flags: int) -> np.ndarray | None:
    """`cv2.imdecode`, but None also for a JPEG that it would complete with grey.

    The codecs report damage only by printing, so their output is collected, and passed on if it is harmless.
    """
    if data.endswith(_PNG_END) and threading.current_thread() is not threading.main_thread():
        with contextlib.suppress(cv2.error):  # Collecting takes a lock, and a loader's threads must not queue for it.
            return cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    with _STDERR, tempfile.TemporaryFile() as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        except cv2.error:
            image = None
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        printed = log.read()
        if image is None or b"premature end" in printed.lower():
            return None
        os.write(2, printed)
    return image


def _decode_picture(data: bytes, upright: bool = True) -> Real[np.ndarray, "H W *C"] | None:
    """Grey or RGB, in the file's own type."""
    image = _decode(data, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION))
    return image if image is None or image.ndim == 2 else np.ascontiguousarray(image[..., 2::-1])


def read_image(path: PathLike, *, upright: bool = True) -> Real[np.ndarray, "H W *C"]:
    """Reads PNG, JPEG, TIFF, PPM, BMP, WebP, PFM or `.npy`.

    Args:
        path: The file.
        upright: Apply the rotation that a camera noted in the EXIF data. Calibrated images need False, since their
            cameras describe the pixels as stored.

    Returns:
        Grey `(H, W)` or RGB `(H, W, 3)`, in the file's own type. Alpha is dropped. A TIFF's other extra bands are kept,
        up to 4 in all, and of several pages the first is read. A `.npy` array is returned as is.
    """
    if reader := {".npy": read_npy, ".pfm": read_pfm}.get(Path(path).suffix.lower()):
        return reader(path)
    with as_path(path).open("rb") as file:
        if not (start := file.read(4)):
            raise ValueError(f"{path} is empty; save or copy it again.")
        if start in tiff.SIGNATURES:
            source = file if file.seekable() else io.BytesIO(start + file.read())
            source.seek(0)
            return tiff.read_tiff(source, path, upright=upright, convert=_decode_picture)
        image = _decode_picture(start + file.read(), upright)
    if image is None:
        raise ValueError(f"{path} is cut off, damaged, over 2^30 pixels or not an image; save it again as PNG.")
    return image


def as_rgb(image: Real[np.ndarray, "*B H W C"]) -> Real[np.ndarray, "*B H W 3"]:
    """The colours of an image of 1 to 4 bands: its first three, or else its first as grey. It copies nothing."""
    return np.broadcast_to(image[..., : 3 if image.shape[-1] >= 3 else 1], (*image.shape[:-1], 3))


def nearest_pixels(old: tuple[int, ...], new: tuple[int, ...]) -> tuple[np.ndarray, ...] | None:
    """The index that resizes a map from `old` to `new` by nearest neighbours; None if their shapes are not alike."""
    if abs(new[0] - (scale := new[1] / old[1]) * old[0]) > max(scale, 1):
        return None
    return np.ix_(
        *(((np.arange(count) + 0.5) * side / count).astype(int) for side, count in zip(old, new, strict=True))
    )


def reduced_size(size: tuple[int, ...], max_size: int | None) -> tuple[int, ...]:
    """The size of the same shape in which no side is longer than `max_size`, or the size itself if none is."""
    if max_size is None or (scale := max_size / max(size)) >= 1:
        return size
    return tuple(max(round(side * scale), 1) for side in size)


def read_grey_values(path: PathLike) -> Real[np.ndarray, "H W"]:
    """Reads a mask or a map of values, which may have been saved with a palette or as three equal channels."""
    image = np.atleast_3d(read_image(path, upright=False))
    if (image != image[..., :1]).any():
        raise ValueError(f"{path} is a colour picture, but should hold one value for each pixel.")
    return image[..., 0]


def write_image(path: PathLike, image: ArrayLike | Bool[np.ndarray, "H W"]) -> None:
    """Writes a grey or RGB image: uint8, uint16, or (as 8 bits) bool or float in 0..1."""
    suffix = suffix_among(path, IMAGE_SUFFIXES, "an image")
    image = np.asarray(image)
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)) or not image.size:
        raise ValueError(f"{path}: an image is (H, W) or (H, W, 3), got {image.shape}.")
    if image.dtype.kind in "bf" and ((image >= -1e-3) & (image <= 1.001)).all():
        image = np.rint(image * 255.0).astype(np.uint8)
    if image.dtype not in (np.uint8, np.uint16):
        raise ValueError(f"{path}: an image is uint8, uint16, or float in 0..1; scale this {image.dtype} array first.")
    if image.dtype == np.uint16 and suffix not in _DEEP_SUFFIXES:
        raise ValueError(f"{path}: {suffix} cannot hold 16 bits; use .png.")
    try:
        encoded, data = cv2.imencode(suffix, np.atleast_3d(image)[..., ::-1])
    except cv2.error:
        encoded, data = False, np.empty(0)
    if not encoded:
        raise ValueError(f"{path}: {suffix} cannot hold an image of shape {image.shape}; use .png.")
    with atomic_write(path) as file:
        file.write(data.tobytes())
