"""Where pseudo-labels are kept."""

import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxcorr.io.arrays import digest
from jaxcorr.io.buckets import PathLike, as_path
from jaxcorr.resumable import OutputFolder
from jaxcorr.version import exact_version


def label_folder(parent: PathLike, origin: Mapping[str, Any]) -> OutputFolder:
    """A subfolder that is named by a fingerprint, so that labels of other teachers, settings or code stay beside it.

    Each host writes its share, and a second run with the same labels waits for the first.
    """
    name = digest([np.bytes_(json.dumps([origin, exact_version()], sort_keys=True, default=repr))])
    return OutputFolder(as_path(parent) / name, host=jax.process_index(), advice="move it away to have it made again")
