"""One line for a full disk, whichever library meets it."""

import contextlib
import errno
import logging
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _code(error: BaseException | None) -> int | None:
    """TensorStore raises `ValueError`, with the system's words in the message."""
    while error is not None:
        for code in _CODES:
            if getattr(error, "errno", None) == code or os.strerror(code) in str(error):
                return code
        error = error.__cause__ or error.__context__
    return None


def _is_other_news(record: logging.LogRecord) -> bool:
    return _code(record.exc_info[1] if record.exc_info else ValueError(record.getMessage())) is None


def _quieten() -> Callable[[], None]:
    """Drops what Orbax's threads print about a full disk, and returns a function that undoes this."""
    loggers, hook = [logging.getLogger(name) for name in ("absl", "asyncio")], sys.unraisablehook

    def report(event: Any) -> None:
        if str(event.exc_value) != "Event loop is closed":  # Writes that end after another of their save has failed.
            hook(event)

    def undo() -> None:
        sys.unraisablehook = hook
        for logger in loggers:
            logger.removeFilter(_is_other_news)

    sys.unraisablehook = report
    for logger in loggers:
        logger.addFilter(_is_other_news)
    return undo


@contextlib.contextmanager
def full_disk_explained(folder: Path) -> Iterator[None]:
    """Turns the failure into an `OSError` that names the place."""
    with contextlib.ExitStack() as stack:
        stack.callback(_quieten())
        try:
            yield
        except Exception as error:
            if (code := _code(error)) is None:
                raise
            stack.pop_all()  # The threads of the failed save outlive it, and must stay quiet.
            advice = "Make room, and run the same command again to go on from the last complete checkpoint"
            place = getattr(error, "filename", None) or str(folder)
            raise OSError(code, f"{os.strerror(code)}. {advice}", place) from None
