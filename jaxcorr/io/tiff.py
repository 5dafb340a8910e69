"""TIFF, through tifffile. It gives the samples as stored; the tags that say what they mean are applied here."""

import contextvars
import io
import logging
import math
import re
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
import tifffile
from jaxtyping import Real
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from jaxcorr.io.files import PathLike

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # TIFF and BigTIFF, in both byte orders.
_MAX_PIXELS, _MAX_VALUES, _MAX_BANDS = 2**30, 2**32, 4
_MAX_BANDS_AS_COLUMNS = 16

_Image = Real[np.ndarray, "H W C"]
Converter = Callable[[bytes], Real[np.ndarray, "H W *C"] | None]

# How many samples of a pixel make up its colour.
_COLOURS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.CFA: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
# tifffile logs a tag that it cannot read, and goes on with a default. That is harmless except for BitsPerSample,
# ExtraSamples, SampleFormat and the byte counts of strips and tiles.
_LOST_TAG = re.compile(r"TiffTag (258|338|339|279|325) ")
_LOG: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("tiff_log", default=None)


class _Refused(Exception):
    """A cause that the user can be told, to follow the file's name."""


def _collect(record: logging.LogRecord) -> bool:
    """Keeps what tifffile logs during `read_tiff` off the terminal. Its other users are not affected."""
    if (log := _LOG.get()) is not None:
        log.append(record.getMessage())
    return log is None


logging.getLogger("tifffile").addFilter(_collect)


def _check(page: Any, file_size: int, log: list[str]) -> None:
    """Raises before memory is taken, and where tifffile would fill missing data with zeros."""
    if page.imagelength * page.imagewidth > _MAX_PIXELS or max(page.size, math.prod(page.chunks)) > _MAX_VALUES:
        raise _Refused(
            f"is too large or damaged: its header says {page.imagewidth}x{page.imagelength} pixels of "
            f"{page.samplesperpixel} bands, and the limits are 2^30 pixels and 2^32 values. Crop or reduce it."
        )
    if page.dtype is not None and page.dtype.kind == "c":
        raise _Refused("holds complex numbers; save their magnitude.")
    ends = [start + count for start, count in zip(page.dataoffsets, page.databytecounts, strict=True) if count]
    whole = len(page.dataoffsets) >= math.prod(page.chunked) and ends and max(ends) <= file_size
    if not whole or not page.size or any(map(_LOST_TAG.search, log)):
        raise EOFError


def _samples(tiff: Any, page: Any) -> _Image:
    """The first image's, in a type that they fill: 1 to 7 bits become 8, and 9 to 15 become 16."""
    shape = tiff.shaped_metadata[0].get("shape", ()) if page.is_shaped and page.samplesperpixel == 1 else ()
    if len(shape) == 3 and shape[2] == page.imagewidth < min(_MAX_BANDS_AS_COLUMNS, *shape[:2]):
        # Unless it is told otherwise, tifffile saves an array (H, W, C) that is not RGB as H pages of C columns.
        return tiff.asarray(maxworkers=1).reshape(shape)
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
    bits = np.array(page.bitspersample)
    if page.photometric == PHOTOMETRIC.PALETTE or samples.dtype.kind not in "bu" or bits.ndim:
        return samples
    if bits < 8:
        return np.rint(samples * np.float32(255 / (2**bits - 1))).astype(np.uint8)
    return samples << int(8 * samples.itemsize - bits)


def _colour_samples(page: Any) -> int | None:
    """How many samples make up a pixel's colour; None if tifffile cannot give that as grey, RGB, CMYK or an index."""
    if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.compression == COMPRESSION.OJPEG:
        return None
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG and page.planarconfig == 1:
        return 3  # The codec converts it.
    return _COLOURS.get(_photometric(page))


def _photometric(page: Any) -> Any:
    """Some instruments leave out the tag, which tifffile takes for min-is-white."""
    return page.photometric if "PhotometricInterpretation" in page.tags else PHOTOMETRIC.MINISBLACK


def _interpret(samples: _Image, page: Any, colours: int) -> _Image:
    """Grey or RGB, followed by the extra bands that are not alpha."""
    colour, extras, kinds = samples[..., :colours], samples[..., colours:], list(page.extrasamples)
    if not kinds and (colours, extras.shape[-1]) == (3, 1):  # OpenCV saves RGBA without the tag.
        kinds = [EXTRASAMPLE.UNASSALPHA]
    white = 1.0 if samples.dtype.kind in "bf" else float(np.iinfo(samples.dtype).max)

    def typed(values: _Image) -> _Image:
        return (values if samples.dtype.kind == "f" else np.rint(values).clip(max=white)).astype(samples.dtype)

    if (photometric := _photometric(page)) == PHOTOMETRIC.PALETTE:
        palette = page.colormap.T  # It should have 16 bits, but old programs wrote 8.
        colour = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[colour[..., 0].astype(np.intp)]
    elif EXTRASAMPLE.ASSOCALPHA in kinds:
        opacity = extras[..., kinds.index(EXTRASAMPLE.ASSOCALPHA), None] / white
        colour = typed(colour / np.where(opacity > 0, opacity, 1))
    if photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.SEPARATED):
        colour = 1 - colour if samples.dtype.kind == "f" else ~colour
    if photometric == PHOTOMETRIC.SEPARATED:
        colour = typed(colour[..., :3] * (colour[..., 3, None] / white))
    alpha = [band for band, kind in enumerate(kinds[: extras.shape[-1]]) if kind != EXTRASAMPLE.UNSPECIFIED]
    data = np.delete(extras, alpha, axis=-1)
    if (bands := colour.shape[-1] + data.shape[-1]) > _MAX_BANDS:
        raise _Refused(f"has {bands} bands, but an image has at most {_MAX_BANDS}; save those to match on their own.")
    return np.concatenate([colour, data], axis=-1) if data.size else colour


def _converted(file: BinaryIO, page: Any, convert: Converter) -> _Image:
    """The converter always turns an image upright, so it gets a copy that claims to be."""
    convertible = page.bitspersample <= 8 or page.photometric in (PHOTOMETRIC.LOGL, PHOTOMETRIC.LOGLUV)
    file.seek(0)
    with tifffile.TiffFile(copy := io.BytesIO(file.read())) as tiff:
        if tag := tiff.pages.first.tags.get("Orientation"):
            tag.overwrite(1)
    if not convertible or (image := convert(copy.getvalue())) is None:
        colours, codec = (getattr(code, "name", code) for code in (page.photometric, page.compression))
        raise _Refused(
            f"is damaged, or a kind of TIFF that cannot be read ({page.bitspersample}-bit {colours}, compression "
            f"{codec}); save it again as grey or RGB."
        )
    return np.atleast_3d(image)


def _upright(image: _Image, orientation: int) -> _Image:
    """Orientations 5 to 8 are 1 to 4 with rows and columns exchanged."""
    image = image.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else image
    return image[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def read_tiff(file: BinaryIO, path: PathLike, *, upright: bool, convert: Converter) -> Real[np.ndarray, "H W *C"]:
    """The first image of a TIFF, as `read_image` describes it.

    Args:
        file: Open, seekable and at its start.
        path: Its name, for messages.
        upright: Apply the Orientation tag.
        convert: Decodes a whole file to grey or RGB, or gives None. It gets those whose colours tifffile does not
            convert, such as CIELAB and plain YCbCr, or whose codec it lacks.
    """
    token = _LOG.set(log := [])
    try:
        with tifffile.TiffFile(file, name="image") as tiff:
            _check(page := tiff.pages.first, tiff.filehandle.size, log)
            colours = _colour_samples(page)
            image = _interpret(_samples(tiff, page), page, colours) if colours else _converted(file, page, convert)
            image = _upright(image, page.tags.valueof("Orientation", 1)) if upright else image
    except _Refused as error:
        raise ValueError(f"{path} {error}") from None
    except MemoryError:
        raise ValueError(f"{path} is too large for the memory, or damaged; crop or reduce it.") from None
    except Exception as error:  # Each codec has its own error, and a damaged header can lead to any other.
        raise ValueError(f"{path} is cut off or damaged; save or copy it again.") from error
    finally:
        _LOG.reset(token)
    return np.ascontiguousarray(image[..., 0] if image.shape[-1] == 1 else image)
