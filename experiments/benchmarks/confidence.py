"""How well a method's confidence ranks its errors."""

import numpy as np
from jaxtyping import Float


def confident_half(error: Float[np.ndarray, " N"], confidence: Float[np.ndarray, " N"]) -> float:
    """The mean error of the half of the pixels with most confidence, over that of all. Ties are broken at random."""
    shuffled = np.random.default_rng(0).permutation(len(error))
    order = shuffled[np.argsort(-confidence[shuffled], kind="stable")]
    return float(error[order[: len(order) // 2]].mean() / error.mean())
