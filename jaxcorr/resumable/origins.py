"""What an estimator adds to the origin of a result."""

from typing import Any

import jax

from jaxcorr.io.arrays import digest
from jaxcorr.registry import Estimator

_SAME_RESULT = ("check", "correlation", "remat")  # These options change the cost of an estimate, or what comes with it.


def estimator_origin(estimator: Estimator, **settings: Any) -> dict[str, Any]:
    """Its method, options and weights, the code of a user's own method, and the `settings` of the job around it."""
    options = {name: value for name, value in estimator.options.items() if name not in _SAME_RESULT}
    return {
        "settings": {"method": estimator.method.name} | options | settings,
        "weights": digest(jax.tree.leaves(estimator.variables)),
        "code": estimator.method.code,
    }
