"""Which jaxcorr this is."""

import functools
import hashlib
from pathlib import Path

__version__ = "0.1.0"


def exact_version() -> str:
    """The release, and a fingerprint of the source, which tells a checkout's commits and a user's edits apart."""
    return f"{__version__}+{_source_digest()}"


@functools.cache
def _source_digest() -> str:
    root, state = Path(__file__).parent, hashlib.sha256()
    for file in sorted(root.rglob("*.py")):
        if file.relative_to(root).parts[0] != "experiments":  # Only a wheel has them here.
            state.update(file.read_text("utf-8").encode())
    return state.hexdigest()[:12]
