"""Writing files beside their places, so that they can take those places at once."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxcorr.io.buckets import in_bucket
from jaxcorr.io.files import UNFINISHED
from jaxcorr.resumable.records import place, short_digest


class Stage:
    """One hidden folder in each folder that a job writes to.

    Its name follows from the job's lock, so the lock's next holder removes what a killed run has left there.
    """

    def __init__(self, lock: Path) -> None:
        self._lock, self._roots = lock, dict[Path, Path]()

    def root(self, file: Path) -> Path:
        """The hidden folder for a local file. From now on `clear` removes it."""
        if file.parent not in self._roots:
            self._roots[file.parent] = file.parent / f".{short_digest(place(self._lock, file.parent))}.partial"
            UNFINISHED.add(self._roots[file.parent])
        return self._roots[file.parent]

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
        if root := None if in_bucket(file) else self.root(file):
            root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root) as own:
            yield Path(own, file.name)

    def clear(self) -> None:
        """Removes the hidden folders."""
        for root in self._roots.values():
            shutil.rmtree(root, ignore_errors=True)
            UNFINISHED.discard(root)
        self._roots.clear()


def publish(draft: Path, file: Path) -> None:
    """Gives a draft its place. In a bucket, an object appears only when its upload is complete."""
    if in_bucket(file):
        file.write_bytes(draft.read_bytes())
    else:
        draft.replace(file)
