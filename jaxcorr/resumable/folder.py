"""A folder of results in which a job can go on after any interruption, and in which it loses nobody's files.

Each result has a record of its origin and of its files' bytes. New files are drafted in full, then the old ones are
removed, then the record is written, and then the drafts take their places. So wherever a run is killed, a file of
ours matches its record, and any other file is somebody else's.
"""

import contextlib
import functools
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import filelock

from jaxcorr.io.buckets import PathLike, as_path, file_size, in_bucket
from jaxcorr.io.files import check_writable
from jaxcorr.resumable import version1
from jaxcorr.resumable.records import (
    Record,
    Result,
    as_stored,
    differences,
    file_at,
    file_digest,
    place,
    read_json,
    record_name,
)
from jaxcorr.resumable.staging import Stage, publish
from jaxcorr.version import exact_version


class FileInTheWay(FileExistsError, ValueError):
    """A result would replace a file that it may not."""


class OutputFolder:
    """Enter it, which takes its lock, before writing. It can be entered again, also by the holder's threads.

    A result that only another version of jaxcorr has made is made again without asking.

    Args:
        path: The folder. One in a bucket has no lock.
        overwrite: No result counts as current, and any file may be replaced.
        renew: Our own unchanged files are replaced when their origin differs, instead of being refused.
        hidden: The name of the subfolder for the records and the lock.
        host: For a job that hosts share: this one's number. Each has a lock of its own, and waits for it.
        version: What stands for our own code; by default `exact_version`.
        advice: How the user can replace a file that is in the way.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        overwrite: bool = False,
        renew: bool = False,
        hidden: str = ".jaxcorr",
        host: int | None = None,
        version: str | None = None,
        advice: str = "choose another place, or replace it with --overwrite",
    ) -> None:
        self.path, self.overwrite, self.hidden = as_path(path), overwrite, as_path(path) / hidden
        self._renew, self._host, self._version, self._advice = renew, host, version, advice
        self._lock = self.hidden / f"lock{host or ''}"
        self._stage, self._doomed = Stage(self._lock), list[Result]()
        self._mutex, self._depth, self._held = threading.RLock(), 0, contextlib.ExitStack()

    def __enter__(self) -> Self:
        with self._mutex:
            if not self._depth:
                with contextlib.ExitStack() as stack:
                    stack.enter_context(contextlib.nullcontext() if in_bucket(self.path) else self._locked())
                    stack.callback(self._stage.clear)
                    self._migrate()
                    self._held = stack.pop_all()
            self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        with self._mutex:
            self._depth -= 1
            if not self._depth:
                self._doomed.clear()
                self._held.close()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """The system frees the lock of a process that is killed. A run that writes nothing leaves no folder."""
        check_writable(self._lock)
        created = [self.hidden, *(folder for folder in self.hidden.parents if not folder.exists())]
        lock = filelock.FileLock(self._lock, timeout=0 if self._host is None else -1, thread_local=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise FileInTheWay(
                f"Another run is writing to {self.path}; wait for it, or choose another place."
            ) from None
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                self._lock.unlink()
            lock.release()
            with contextlib.suppress(OSError):
                for folder in created:
                    folder.rmdir()

    def check(self, result: Result) -> None:
        """Raises if one of the result's places holds a file that may not be replaced."""
        self.is_current(result)

    def is_current(self, result: Result) -> bool:
        """Whether its files are there, unchanged, from this very origin and code. It raises as `check` does."""
        for file in result.files:
            check_writable(file)
        if self.overwrite or not (found := self._digests(result.files)):
            return False
        record = self._record(result) or Record(result.kind, {}, {}, "")
        for file in result.files:
            if (own := place(file, self.path)) in found and found[own] != record.digests.get(own):
                cause = "has changed since it was written" if own in record.digests else "is not from an earlier run"
                raise FileInTheWay(f"{file} {cause}; {self._advice}.")
        if not self._renew:
            self.check_alike([result._replace(origin=record.origin)], result.origin)
        return record == self._describe(result, found)

    def is_intact(self, result: Result) -> bool:
        """Whether its files are as they were written together, whatever their origin."""
        return (record := self._record(result)) is not None and record.digests == self._digests(result.files)

    def check_alike(self, results: Iterable[Result], origin: Mapping[str, Any]) -> None:
        """Raises if one of some stored `results` disagrees with an origin, so that the folder would mix two jobs."""
        expected = as_stored(origin)
        for result in results:
            if difference := next(differences(result.origin, expected), None):
                raise FileInTheWay(f"{result.files[0]} was made with other {difference}; {self._advice}.")

    def stored(self) -> Iterator[Result]:
        """The results of earlier runs of which any file is left."""
        for file in sorted(self.hidden.glob("*.json")):
            if record := Record.decode(read_json(file) or {}):
                files = tuple(file_at(own, self.path) for own in record.digests)
                if any(map(_holds_data, files)):
                    yield Result(record.kind, files, record.origin)

    def holds(self, file: Path) -> bool:
        """Whether a file lies in the folder, at any depth."""
        return not place(file, self.path).startswith("../")

    @contextlib.contextmanager
    def write(self, result: Result) -> Iterator[list[Path]]:
        """Gives a path for each of the result's files. What has been written to them at the end becomes the result."""
        with self._stage.drafts([*result.files, record_file := self._record_file(result)]) as (*drafts, record_draft):
            yield drafts
            pairs = zip(result.files, drafts, strict=True)
            written = {file: draft for file, draft in pairs if draft is drafts[0] or draft.exists()}
            digests = {place(file, self.path): file_digest(draft) for file, draft in written.items()}
            record_draft.write_bytes(self._describe(result, digests).encode())
            self.check(result)  # A file may have appeared while the result was computed.
            with self._mutex:
                while self._doomed:
                    self.remove(self._doomed.pop())
            for file in result.files:
                file.unlink(missing_ok=True)
            for file, draft in [(record_file, record_draft), *written.items()]:
                publish(draft, file)

    @contextlib.contextmanager
    def replace(self, *files: Path) -> Iterator[list[Path]]:
        """As `write`, for files that the user has named one by one, and that get no record."""
        with self._stage.drafts(files) as drafts:
            yield drafts
            for draft, file in zip(drafts, files, strict=True):
                publish(draft, file)

    def remove(self, result: Result) -> None:
        """Removes a result's record, and those of its files that still match it."""
        if record := self._record(result):
            for own, digest in self._digests(result.files).items():
                if record.digests.get(own) == digest:
                    file_at(own, self.path).unlink()
            self._record_file(result).unlink(missing_ok=True)

    def remove_later(self, results: Iterable[Result]) -> None:
        """Removes them once the first new result has been computed, so that a run that fails before loses nothing."""
        self._doomed += results

    def _digests(self, files: Iterable[Path]) -> dict[str, str]:
        return {place(file, self.path): file_digest(file) for file in files if _holds_data(file)}

    def _describe(self, result: Result, digests: dict[str, str]) -> Record:
        return Record(result.kind, digests, as_stored(result.origin), self._version or exact_version())

    def _record_file(self, result: Result) -> Path:
        return self.hidden / record_name(result.kind, place(result.files[0], self.path))

    def _record(self, result: Result) -> Record | None:
        file = self._record_file(result)
        return Record.decode(read_json(file) or {}) or self._migrated.get(file.name, (None, None))[1]

    @functools.cached_property
    def _migrated(self) -> dict[str, tuple[Path | None, Record]]:
        """By the names of their new files, the old files of the records of version 1, and their new content."""
        records = version1.read_records(self.path, self.hidden)
        return {record_name(new.kind, next(iter(new.digests))): (old, new) for old, new in records}

    def _migrate(self) -> None:
        for name, (old, record) in self._migrated.items():
            with self.replace(self.hidden / name) as (draft,):
                draft.write_bytes(record.encode())
            if old and old != self.hidden / name:
                old.unlink(missing_ok=True)
        self._migrated.clear()


def _holds_data(file: Path) -> bool:
    """A power cut can leave a file empty, and replacing that loses nothing."""
    return file.exists() and file_size(file) > 0
