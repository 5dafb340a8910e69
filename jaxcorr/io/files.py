"""What every reader and writer shares: messages that name the file, and outputs that are whole or absent."""

import contextlib
import errno
import io
import os
import re
import secrets
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from jaxcorr.io.buckets import PathLike as PathLike
from jaxcorr.io.buckets import as_path, file_size, in_bucket

MAX_TEXT_BYTES = 64 * 2**20

UNFINISHED: set[Path] = set()
"""The temporary files and folders being written, which a process that has to end at once should remove."""


def read_bytes(path: PathLike) -> bytes:
    """The contents of a file, which must not be empty."""
    data = as_path(path).read_bytes()
    if not data:
        raise ValueError(f"{path} is empty; save or copy it again.")
    return data


def read_text(path: PathLike, limit: int = MAX_TEXT_BYTES) -> str:
    """A UTF-8 file of at most `limit` bytes, with all its line ends as `\\n`."""
    if file_size(path) > limit:
        raise ValueError(f"{path} is over {limit // 2**20} MiB, too large for this kind of file.")
    try:
        return "\n".join(read_bytes(path).decode("utf-8-sig").splitlines())
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8.") from None


def read_lines(path: PathLike) -> list[str]:
    """The lines of a UTF-8 file that hold anything, without `#` comments and outer spaces."""
    return [line for line in (line.partition("#")[0].strip() for line in read_text(path).splitlines()) if line]


def parse_number(token: str, path: PathLike) -> float:
    """A finite number from a text file."""
    with contextlib.suppress(ValueError):
        if abs(number := float(token)) < float("inf"):
            return number
    hint = "; write decimals with a point, and separate numbers by spaces" if "," in token else ""
    raise ValueError(f"{path}: expected a finite number, found {token[:40]!r}{hint}.")


def suffix_among(path: PathLike, known: Collection[str], content: str) -> str:
    """The file's extension in lower case, which must be one of those that can hold this `content`."""
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        raise ValueError(f"{path}: the name of {content} must end in one of {', '.join(known)}.")
    return suffix


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """A folder's files with these extensions, in any letter case, but for hidden ones. `frame2` precedes `frame10`."""
    named = (path for path in folder.iterdir() if path.suffix.lower() in suffixes and not path.name.startswith("."))
    return sorted((path for path in named if not path.is_dir()), key=_natural_order)


def by_lower_name(*folders: Path) -> dict[str, Path]:
    """What those of the folders that exist hold, by name in lower case. The first folder has priority."""
    return {path.name.lower(): path for folder in reversed(folders) if folder.is_dir() for path in folder.iterdir()}


def existing_folder(path: PathLike) -> Path:
    """The nearest of a path's parents that exists."""
    return next(parent for parent in as_path(path).absolute().parents if parent.exists())


def check_writable(path: PathLike) -> None:
    """Raises now what writing to `path` would raise after the work is done. It creates nothing."""
    if in_bucket(path):
        return
    path = as_path(path)
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "Is a folder; give a file name", str(path))
    folder = existing_folder(path)
    if not folder.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, "Is a file, but would have to be a folder", str(folder))
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, "Cannot write in this folder; choose another", str(folder))


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete. Missing folders are created."""
    if in_bucket(path):  # An object appears only when its upload is complete.
        yield (buffer := io.BytesIO())
        as_path(path).write_bytes(buffer.getvalue())
        return
    check_writable(path)
    target = as_path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    UNFINISHED.add(partial)
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
        UNFINISHED.discard(partial)
