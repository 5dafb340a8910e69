"""Bounding the compiled programs of a scene in which every photo has a size of its own."""

from collections.abc import Hashable

import jax

_MOST = 12


class ProgramLimit:
    """Empties JAX's caches after a few sizes. Each takes megabytes, and hundreds of a process's limited memory maps."""

    def __init__(self) -> None:
        self.sizes: set[Hashable] = set()

    def make_room(self, size: Hashable) -> None:
        """Call it before the work on this size."""
        if size not in self.sizes and len(self.sizes) >= _MOST:
            jax.clear_caches()
            self.sizes.clear()
        self.sizes.add(size)
