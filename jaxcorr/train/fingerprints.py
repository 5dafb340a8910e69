"""Fingerprints of arrays and of traced programs, which are the same in every process and on any number of devices.

A fingerprint is a hash of all that is exact, followed by a few random projections of the floating-point arrays. Those
are compared with a tolerance, since two machines round differently when they compute an array.
"""

import enum
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jaxtyping import Float

from jaxcorr.registry.sources import source_digest

Fingerprint: TypeAlias = tuple[str, list[float]]

_BINS, _PROJECTIONS, _TOLERANCE = 251, 4, 1e-4
# Parameters of primitives that say where a value lies or what a function is called, but not what is computed.
_INCIDENTAL = re.compile(r"sharding|mesh|layout|device|donated|^name$|debug_info")


def _hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def agree(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two fingerprints differ by no more than rounding."""
    return first[0] == second[0] and np.allclose(first[1], second[1], rtol=0, atol=_TOLERANCE)


def _array(value: Any, place: Any) -> tuple[str, Float[np.ndarray, " P"]]:
    """Each `place` has its own directions, so that the projections of many arrays can be added up."""
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array, projections = np.asarray(value), np.zeros(_PROJECTIONS)
    exact = array
    if jnp.issubdtype(array.dtype, jnp.floating):
        finite = np.isfinite(array := array.astype(np.float64))
        exact, flat = array[~finite].astype("U4"), np.where(finite, array, 0).ravel()
        if norm := np.linalg.norm(flat):
            bins = np.pad(flat / norm, (0, -flat.size % _BINS)).reshape(-1, _BINS).sum(0)
            # NumPy promises that this generator's numbers never change.
            directions = np.random.RandomState(int(_hash(place)[:8], 16)).normal(size=(_PROJECTIONS, _BINS + 1))
            projections = directions @ np.append(bins, np.log(norm))
    return _hash(array.shape, hashlib.sha256(exact.tobytes()).digest()), projections


def of_arrays(arrays: Iterable[Any]) -> Fingerprint:
    """Of the shapes and values of arrays, in their order."""
    parts = [_array(array, index) for index, array in enumerate(arrays)]
    projections = sum((own for _, own in parts), np.zeros(_PROJECTIONS))
    return _hash(*(exact for exact, _ in parts)), projections.round(6).tolist()


def of_program(program: core.ClosedJaxpr, outputs: int | None = None) -> Fingerprint:
    """Of what a traced function computes for its first so many outputs, with the constants that it has captured.

    Names, the order of independent operations, and operations that those outputs do not need make no difference.
    """
    exact, projections = _Reader().program(program.jaxpr, program.consts, outputs)
    return exact, projections.round(6).tolist()


class _Reader:
    """Names each variable by a hash of the operation that gives it, and of that operation's inputs."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[str, Float[np.ndarray, " P"]]] = {}

    def program(
        self, jaxpr: core.Jaxpr, constants: Sequence[Any], outputs: int | None = None
    ) -> tuple[str, Float[np.ndarray, " P"]]:
        captured, total = dict(zip(jaxpr.constvars, constants, strict=False)), np.zeros(_PROJECTIONS)
        inputs = [variable for variable in (*jaxpr.constvars, *jaxpr.invars) if variable not in captured]
        names = {variable: _hash(index, _type(variable)) for index, variable in enumerate(inputs)}

        def name(atom: Any, place: Any) -> str:
            if not isinstance(atom, core.Literal) and atom in names:
                return names[atom]
            value = atom.val if isinstance(atom, core.Literal) else captured[atom]
            if isinstance(atom, core.Literal) and not np.ndim(value):
                return _hash(np.asarray(value).item(), _type(atom))
            exact, projections = _array(value, place)
            total[:] += projections
            return exact

        for equation in _needed(jaxpr.eqns, jaxpr.outvars[:outputs]):
            known = [names.get(atom) for atom in equation.invars if not isinstance(atom, core.Literal)]
            operation = _hash(equation.primitive.name, self._parameter(equation.params, total))
            operands = [name(atom, (operation, known, index)) for index, atom in enumerate(equation.invars)]
            result = _hash(operation, operands)
            names |= {variable: f"{result}.{index}" for index, variable in enumerate(equation.outvars)}
        return _hash(*(name(atom, index) for index, atom in enumerate(jaxpr.outvars[:outputs]))), total

    def _parameter(self, value: Any, total: Float[np.ndarray, " P"]) -> Any:
        if isinstance(value, core.ClosedJaxpr | core.Jaxpr):
            if id(value) not in self._known:
                parts = (value.jaxpr, value.consts) if isinstance(value, core.ClosedJaxpr) else (value, ())
                self._known[id(value)] = self.program(*parts)
            exact, projections = self._known[id(value)]
            total += projections
            return exact
        if isinstance(value, Mapping):
            kept = sorted((key for key in value if not _INCIDENTAL.search(str(key))), key=str)
            return [(key, self._parameter(value[key], total)) for key in kept]
        if isinstance(value, tuple | list):
            return [self._parameter(item, total) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(str, value))
        if isinstance(value, int | float | str | np.number | np.dtype | np.ndarray | enum.Enum):
            return str(value)
        if hasattr(value, "callback_func"):  # Code that runs on the host.
            return source_digest(value.callback_func, state=False)
        return type(value).__name__  # Its text may hold an address or a device.


def _type(atom: Any) -> tuple[tuple[int, ...], str]:
    return getattr(atom.aval, "shape", ()), str(getattr(atom.aval, "dtype", None))


def _needed(equations: Sequence[core.JaxprEqn], outputs: Sequence[Any]) -> list[core.JaxprEqn]:
    wanted, kept = set(map(id, outputs)), []
    for equation in reversed(equations):
        if not wanted.isdisjoint(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            kept.append(equation)
    return kept[::-1]
