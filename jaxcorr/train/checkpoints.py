"""Checkpoints, through Orbax. They are written while training goes on, and each appears only once it is complete."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from jax.sharding import NamedSharding

from jaxcorr.io.buckets import resolved
from jaxcorr.train.description import check_format
from jaxcorr.train.step import State

_KEPT = 3


def leaf_name(path: jax.tree_util.KeyPath) -> str:
    """The name of an array in a checkpoint, such as `optimizer/1/count`."""
    return jax.tree_util.keystr(path, simple=True, separator="/")


class Checkpoints:
    """The latest few states of a run, each with the run's record and its position in the data."""

    def __init__(self, folder: Path, run: Mapping[str, Any]) -> None:
        self.folder, self.run = resolved(folder), run
        options = ocp.CheckpointManagerOptions(max_to_keep=_KEPT, cleanup_tmp_directories=True)
        handlers = {"state": ocp.StandardCheckpointHandler(), "run": ocp.JsonCheckpointHandler()}
        self._manager = ocp.CheckpointManager(self.folder, options=options, item_handlers=handlers)

    @property
    def latest(self) -> int:
        """The step of the newest, or 0."""
        return self._manager.latest_step() or 0

    def save(self, step: int, state: State, line: Mapping[str, float], examples_seen: int) -> None:
        """Returns once the state is copied off the devices. If the last save is still running, it waits for that.

        It takes along the step's `line` of the log, which is written only after validation.
        """
        run = {**self.run, "examples_seen": examples_seen, "line": dict(line)}
        items = ocp.args.Composite(state=ocp.args.StandardSave(state), run=ocp.args.JsonSave(run))  # pyright: ignore
        self._manager.save(step, args=items, force=True)

    @contextlib.contextmanager
    def _damage_explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax and TensorStore have no type of their own for damage.
            raise ValueError(
                f"{self.folder / str(self.latest)} is damaged; remove it, to go on from the checkpoint before. "
                f"({str(error).partition(chr(10))[0][:200]})"
            ) from error

    def restore(self, like: State, sharding: NamedSharding) -> tuple[dict[str, jax.Array], dict[str, Any]]:
        """Those arrays of the newest state that have a place in `like`, by name and on any devices; and its record."""
        wanted = {leaf_name(path): leaf for path, leaf in jax.tree.leaves_with_path(like)}

        def fits(path: jax.tree_util.KeyPath, stored: Any) -> bool:
            leaf = wanted.get(leaf_name(path))
            is_key = leaf is not None and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)  # Stored as its data.
            return is_key or (leaf is not None and leaf.shape == stored.shape)

        def target(path: jax.tree_util.KeyPath, stored: Any) -> jax.ShapeDtypeStruct:
            leaf = wanted[leaf_name(path)] if fits(path, stored) else stored
            return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

        with self._damage_explained():
            run = self._manager.restore(self.latest, args=ocp.args.Composite(run=ocp.args.JsonRestore()))["run"]
        check_format(run, self.folder / str(self.latest))
        with self._damage_explained():
            layout = self._manager.item_metadata(self.latest).state.tree
            item = ocp.args.StandardRestore(jax.tree.map_with_path(target, layout))  # pyright: ignore[reportCallIssue]
            state = self._manager.restore(self.latest, args=ocp.args.Composite(state=item))["state"]
        return {leaf_name(path): leaf for path, leaf in jax.tree.leaves_with_path(state) if fits(path, leaf)}, run

    def wait(self) -> None:
        """Returns once the last save is complete, or raises its error."""
        self._manager.wait_until_finished()

    def close(self) -> None:
        """Waits for the save that is running."""
        self._manager.close()
