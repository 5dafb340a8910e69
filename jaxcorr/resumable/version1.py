"""The records of format version 1, of which each kind of job had its own, as today's."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxcorr.io.arrays import digest
from jaxcorr.resumable.records import Record, file_digest, place, read_json

_RELEASE = "0.1.0"
# These are the files of that version, whatever later ones write.
_DEPTH_FILES = ("depths/{}.pfm", "confidence/{}.pfm", "previews/{}.png", ".jaxcorr/{}.png", ".jaxcorr/{}.pfm")
_MODEL_FILES = ("cameras.bin", "images.bin", "points3D.bin", "rigs.bin", "frames.bin")
_CLOUD_START = b"ply\nformat binary_little_endian 1.0\nelement vertex "  # Editors add a comment.


def read_records(folder: Path, hidden: Path) -> Iterator[tuple[Path | None, Record]]:
    """Each record with its old file, if it had one. Files that it held no digest of are taken as they are now."""

    def record(kind: str, files: Sequence[Path], origin: dict[str, Any]) -> Record:
        # The first file names the record, also if it is missing.
        digests = {place(file, folder): file_digest(file) if file.is_file() else "" for file in files}
        return Record(
            kind, {own: value for i, (own, value) in enumerate(digests.items()) if value or not i}, origin, _RELEASE
        )

    if hidden.name != ".jaxcorr":
        return
    old = _of_version_1(sorted(hidden.glob("*.json")))
    views = {file: content for file, content in old.items() if "place" not in content}
    for cloud in (folder / f"{name}.ply" for name in ("cloud", "chosen-views") if views):  # They had no records.
        if cloud.is_file() and np.fromfile(cloud, np.uint8, len(_CLOUD_START)).tobytes() == _CLOUD_START:
            yield None, record("cloud", [cloud, cloud.with_suffix(".png")], {})
    for file, content in views.items():
        files = [folder / name.format(file.stem) for name in _DEPTH_FILES]
        found = record("depth", files, {})
        if content and all(map(Path.is_file, files[:-1])):  # One digest covered them all.
            whole = digest(np.fromfile(part, np.uint8) for part in files if part.is_file())
            found = (
                found if whole == content.get("results") else found._replace(digests=dict.fromkeys(found.digests, ""))
            )
        yield file, found
    for file in hidden.glob("*.npy") if old else ():  # Nor had the flow that a warm start goes on from.
        yield None, record("start", [file], {})
    for file in old.keys() - views.keys():
        origin = {key: value for key, value in old[file].items() if key not in ("format", "place")}
        if (settings := origin.get("settings", {})).get("method") == "variational" and settings.get("edge") == 1:
            del settings["edge"]  # That was the default, and not the user's choice.
        yield file, record(file.suffixes[-2][1:], [folder / str(old[file]["place"])], origin)
    for file, content in _of_version_1([folder / "photos.json"]).items():
        if (files := [folder / name for name in _MODEL_FILES])[0].is_file():
            yield file, record("cameras", files, {"photos": content.get("photos")})


def _of_version_1(files: Sequence[Path]) -> dict[Path, dict[str, Any]]:
    """A record was blank while its files were being written."""
    contents = ((file, read_json(file)) for file in files)
    return {file: own for file, own in contents if own is not None and (not own or own.get("format") == 1)}
