"""Writing files beside their places, so that they can take those places at once."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxcorr.io.buckets import in_bucket, resolved
from jaxcorr.io.files import UNFINISHED
from jaxcorr.resumable.records import file_at, place, short_digest


class Stage:
    """One hidden folder in each folder that a job writes to.

    They are listed beside the job's lock, so that its next holder removes what a killed run has left in them.
    """

    def __init__(self, lock: Path) -> None:
        self._lock, self._list, self._listed = lock, lock.with_suffix(".drafts"), set[Path]()

    def _root(self, folder: Path) -> Path:
        """Jobs that share a folder, as for their previews, get different ones."""
        return folder / f".{short_digest(place(resolved(self._lock), resolved(folder)))}.partial"

    @contextlib.contextmanager
    def drafts(self, files: Sequence[Path]) -> Iterator[list[Path]]:
        """For each file, a local path with its name. An error in writing one is told of the file itself."""
        with contextlib.ExitStack() as stack:
            drafts = [stack.enter_context(self._draft(file)) for file in files]
            try:
                yield drafts
            except (OSError, ValueError) as error:
                for draft, file in zip(drafts, files, strict=True):
                    error.args = tuple(a.replace(str(draft), str(file)) if type(a) is str else a for a in error.args)
                    if isinstance(error, OSError) and error.filename == str(draft):
                        error.filename = str(file)
                raise

    @contextlib.contextmanager
    def _draft(self, file: Path) -> Iterator[Path]:
        root = None if in_bucket(file) else self._root(file.parent)
        if root and root not in self._listed:
            with self._list.open("ab") as listing:
                listing.write(os.fsencode(place(file, self._lock.parent.parent)) + b"\0")
            UNFINISHED.add(root)
            root.mkdir(parents=True, exist_ok=True)
            self._listed.add(root)
        with tempfile.TemporaryDirectory(dir=root) as own:
            yield Path(own, file.name)

    def clear(self) -> None:
        """Removes the hidden folders, also those of an earlier run."""
        if self._list.exists():
            for own in filter(None, os.fsdecode(self._list.read_bytes()).split("\0")):
                shutil.rmtree(self._root(file_at(own, self._lock.parent.parent).parent), ignore_errors=True)
            self._list.unlink()
        UNFINISHED.difference_update(self._listed)
        self._listed.clear()


def publish(draft: Path, file: Path) -> None:
    """Gives a draft its place. In a bucket, an object appears only when its upload is complete."""
    if in_bucket(file):
        file.write_bytes(draft.read_bytes())
    else:
        draft.replace(file)
