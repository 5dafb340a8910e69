"""Point clouds, as PLY."""

import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from jaxcorr.io.files import PathLike, atomic_write, suffix_among

_MAX_HEADER_LINES = 10_000
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_OLD_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}


def write_ply(
    path: PathLike,
    points: ArrayLike,
    colors: ArrayLike | None = None,
    valid: ArrayLike | None = None,
    *,
    normals: ArrayLike | None = None,
) -> None:
    """Writes a point cloud that MeshLab, CloudCompare and Open3D open.

    Args:
        path: Ends in `.ply`.
        points: `(..., 3)`. Those that are not finite are left out.
        colors: One for each point, grey or RGB: uint8, uint16, or float in 0..1.
        valid: A mask of the points to keep.
        normals: One for each point.
    """
    suffix_among(path, (".ply",), "a point cloud")
    points = np.asarray(points)
    grid = points.shape[:-1]
    if points.shape[-1:] != (3,) or (valid is not None and np.shape(valid) != grid):
        raise ValueError(
            f"{path}: need points (..., 3) and a mask (...), got {points.shape} and {np.shape(np.asarray(valid))}."
        )
    keep = np.isfinite(points).all(axis=-1) & (True if valid is None else np.asarray(valid, bool))
    kept = points[keep]
    # Far from the origin, as in map coordinates, float32 would round the points to a visible grid.
    far = kept.dtype == np.float64 and kept.size and np.abs(kept).max() > 100 * np.ptp(kept, axis=0).max() > 0
    kind, code = ("double", "<f8") if far else ("float", "<f4")
    columns = [(name, kind, column.astype(code)) for name, column in zip("xyz", kept.T, strict=True)]
    if normals is not None:
        if np.shape(normals := np.asarray(normals, "<f4")) != points.shape:
            raise ValueError(f"{path}: need one normal for each of the points {points.shape}, got {normals.shape}.")
        columns += [(f"n{axis}", "float", column) for axis, column in zip("xyz", normals[keep].T, strict=True)]
    if colors is not None:
        colors = np.asarray(colors)
        if colors.shape not in (grid, (*grid, 1), (*grid, 3)):
            raise ValueError(f"{path}: need one colour for each of the points {points.shape}, got {colors.shape}.")
        white = 1 if colors.dtype.kind == "f" else 65535 if colors.dtype == np.uint16 else 255
        rgb = np.broadcast_to(colors if colors.ndim > len(grid) else colors[..., None], points.shape)[keep]
        rgb = np.rint(np.clip(rgb / white, 0, 1) * 255).astype(np.uint8)
        columns += [(name, "uchar", column) for name, column in zip(("red", "green", "blue"), rgb.T, strict=True)]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {np.count_nonzero(keep)}"]
    header += [f"property {kind} {name}" for name, kind, _ in columns]
    with atomic_write(path) as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        file.write(np.rec.fromarrays([column for *_, column in columns]).tobytes())


def _read_header(file: BinaryIO) -> tuple[bool, int, np.dtype]:
    """Whether it is text; and the number and the type of the vertices, which must come first."""
    lines = []
    while (words := file.readline(2**16).decode("utf-8-sig", "replace").lower().split()) != ["end_header"]:
        if len(lines) > _MAX_HEADER_LINES:
            raise ValueError
        lines.append(words)
    magic, (_, form, _), (_, kind, count), *rest = (w for w in lines if w and w[0] not in ("comment", "obj_info"))
    if magic != ["ply"] or kind != "vertex" or int(count) < 0:
        raise ValueError
    own = rest[: next((i for i, words in enumerate(rest) if words[0] == "element"), None)]
    fields = [(name, _OLD_TYPES.get(code, code)) for _, code, name in own]
    return form == "ascii", int(count), np.dtype(fields).newbyteorder(_BYTE_ORDERS[form])  # pyright: ignore


def read_ply(path: PathLike) -> Float[np.ndarray, "N 3"]:
    """The positions of the vertices of a binary or text PLY file, in float64."""
    with Path(path).open("rb") as file:
        try:
            text, count, kind = _read_header(file)
            most = min(count, Path(path).stat().st_size // (1 if text else kind.itemsize))
            with warnings.catch_warnings(action="ignore"):  # Of blank lines.
                vertices = np.loadtxt(file, kind, max_rows=most, ndmin=1) if text else np.fromfile(file, kind, most)
            points = np.stack([vertices[axis].astype(float) for axis in "xyz"], axis=1)
        except (ValueError, KeyError, TypeError, ZeroDivisionError):
            raise ValueError(f"{path} is not a PLY file that starts with vertices of x, y and z.") from None
    if len(points) < count:
        raise ValueError(f"{path} is cut off: it has {len(points)} of its {count} points.")
    return points
