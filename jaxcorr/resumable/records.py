"""What a result was made from and which bytes it has, as one small JSON file."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxcorr.io.buckets import resolved

FORMAT_VERSION = 2


class Result(NamedTuple):
    """Files that are made together.

    Attributes:
        kind: A word for their content, such as `flow`.
        files: Inside the output folder or elsewhere. The first one names the result; the others may be optional.
        origin: All that decides their content, by words that fit the sentence "It was made with other ...".
    """

    kind: str
    files: tuple[Path, ...]
    origin: Mapping[str, Any]


class Record(NamedTuple):
    """Of a result that was written.

    Attributes:
        kind: The result's.
        digests: Of each of its files, by their `place`.
        origin: The result's, as JSON holds it.
        version: Of the jaxcorr that made it.
    """

    kind: str
    digests: dict[str, str]
    origin: dict[str, Any]
    version: str

    def encode(self) -> bytes:
        """The content of its file."""
        own = {"format": FORMAT_VERSION, "jaxcorr": self.version, "kind": self.kind, "files": self.digests}
        return json.dumps(own | self.origin).encode()

    @classmethod
    def decode(cls, content: dict[str, Any]) -> "Record | None":
        """None if it is damaged, or of another format."""
        origin = dict(content)
        form, version, kind, digests = (origin.pop(key, None) for key in ("format", "jaxcorr", "kind", "files"))
        whole = form == FORMAT_VERSION and isinstance(digests, dict) and digests
        return cls(str(kind), digests, origin, str(version)) if whole and digests else None


def read_json(file: Path) -> dict[str, Any] | None:
    """The object in a record's file; None if the file is missing or damaged."""
    try:
        content = json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    if isinstance(content, dict) and isinstance(form := content.get("format"), int) and form > FORMAT_VERSION:
        raise ValueError(f"{file} was written by a newer jaxcorr; upgrade, or choose another folder.")
    return content if isinstance(content, dict) else None


def record_name(kind: str, first_place: str) -> str:
    """Files of one name in different folders get different records."""
    folder, _, name = first_place.rpartition("/")
    return ".".join([name, kind, *([short_digest(folder)] if folder else []), "json"])


def place(file: Path, folder: Path) -> str:
    """A file's path from the output folder. It stays true when that is moved, or a subfolder becomes a link."""
    own = Path(os.path.relpath(file, folder))
    if own.parts[0] == "..":
        own = Path(os.path.relpath(resolved(file.parent) / file.name, resolved(folder)))
    return own.as_posix()


def file_at(own: str, folder: Path) -> Path:
    """The file with this `place`."""
    return Path(os.path.normpath(resolved(folder) / own)) if own.startswith("../") else folder / own


def short_digest(text: str) -> str:
    """For a file's name."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def file_digest(file: Path) -> str:
    """A fingerprint of a file's bytes."""
    state = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(2**20):
            state.update(block)
    return state.hexdigest()[:16]


def as_stored(origin: Mapping[str, Any]) -> dict[str, Any]:
    """An origin as it comes back from its file."""
    return json.loads(json.dumps(origin, default=repr))


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """In words, where two stored origins disagree. What only one of them states, as a new option, does not count."""
    for key in (key for key in new if key in old and old[key] != new[key]):
        if not (isinstance(old[key], dict) and isinstance(new[key], dict)):
            yield key
        elif name := next(differences(old[key], new[key]), None):
            yield f"{key} ({name}={old[key].get(name)})"
