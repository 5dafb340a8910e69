"""A fingerprint of a user's own function or module, which changes with its code and not from process to process."""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib.util
import inspect
import re
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_LIBRARIES = ("jaxcorr", "jax", "jaxlib", "jaxtyping", "flax", "numpy", "scipy", "optax")
_SYSTEM = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def source_digest(function: Any, *, state: bool) -> str:
    """Of its code, and of the helpers, classes and constants that it names, as far as they are the user's.

    Comments, line numbers and the rest of its file do not count. Installed libraries count only by their names.

    Args:
        function: Or any callable object, such as a Flax module.
        state: Also count what calls may change: lists, dictionaries, other objects and the variables of closures.
    """
    walk = _Walk(str(getattr(inspect.unwrap(getattr(function, "func", function)), "__module__", "")), state)
    return hashlib.sha256(repr(list(walk.visit(function))).encode()).hexdigest()[:16]


class _Walk:
    def __init__(self, home: str, state: bool) -> None:
        self.home, self.state, self.seen = home.partition(".")[0], state, dict[int, Any]()

    def is_users(self, module: str | None) -> bool:
        """The method's own package is, also if it is installed."""
        if (package := str(module).partition(".")[0]) in _LIBRARIES or package in sys.stdlib_module_names:
            return False
        if package in sys.modules:
            file = getattr(sys.modules[package], "__file__", None)
        else:
            file = getattr(importlib.util.find_spec(package), "origin", None)
        return package == self.home or not file or not any(map(Path(file).is_relative_to, _SYSTEM))

    def visit(self, *values: Any) -> Iterator[Any]:
        for value in values:
            if isinstance(value, _PLAIN):
                yield value
            elif isinstance(value, np.ndarray | np.generic | jax.Array):
                yield from self._array(value) if self.state else ()
            elif isinstance(value, tuple):
                yield from self.visit(*value)
            elif id(value) not in self.seen:
                self.seen[id(value)] = value  # Kept, so that no other object gets its id.
                yield from self._compound(value)

    def _array(self, value: Any) -> Iterator[Any]:
        is_key = jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
        if (array := np.asarray(jax.random.key_data(value) if is_key else value)).dtype.hasobject:
            yield from self.visit(*array.flat)
        else:
            yield array.shape, hashlib.sha256(array.tobytes()).digest()

    def _compound(self, value: Any) -> Iterator[Any]:
        if isinstance(value, types.CodeType):
            yield from self.visit(value.co_code, value.co_names, value.co_consts)
        elif isinstance(value, types.FunctionType):
            yield from self._function(value)
        elif isinstance(value, functools.partial):
            yield from self.visit(value.func, value.args, *value.keywords.items())
        elif isinstance(value, types.MethodType):
            yield from self.visit(value.__func__, value.__self__)
        elif isinstance(value, types.ModuleType):
            yield value.__name__
        elif isinstance(value, type):
            yield value.__qualname__
            if self.is_users(value.__module__):
                members = [item for item in vars(value).items() if inspect.isfunction(item[1]) or item[0][:2] != "__"]
                yield from self.visit(*members, *value.__bases__)
        elif isinstance(value, property | functools.cached_property):
            yield from self.visit(value.fget if isinstance(value, property) else value.func)
        elif isinstance(value, classmethod):
            yield from self.visit(value.__func__)
        elif callable(value) and hasattr(value, "__wrapped__"):
            yield from self.visit(inspect.unwrap(value))
            yield from self._object(value) if self.is_users(type(value).__module__) else ()
        elif dataclasses.is_dataclass(value):
            yield from self.visit(
                type(value), *(getattr(value, field.name, None) for field in dataclasses.fields(value))
            )
        else:
            yield from self._object(value)

    def _object(self, value: Any) -> Iterator[Any]:
        yield from self.visit(type(value)) if self.state or callable(value) else ()
        yield from self._contents(value) if self.state else ()

    def _contents(self, value: Any) -> Iterator[Any]:
        if isinstance(value, Mapping | list):
            yield from self.visit(*(value.items() if isinstance(value, Mapping) else value))
        elif isinstance(value, set | frozenset):
            yield from self.visit(*sorted(value, key=repr))
        elif self.is_users(type(value).__module__):
            yield from self.visit(*getattr(value, "__dict__", {}).items())
        else:
            yield re.sub(r"0x[0-9a-f]+", "", repr(value))

    def _function(self, function: types.FunctionType) -> Iterator[Any]:
        """A library's function may wrap the user's, as `jax.vmap` does."""
        cells = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
        if not self.is_users(function.__globals__.get("__name__")):
            yield function.__qualname__
            settings = [cell for cell in cells if isinstance(cell, (*_PLAIN, tuple, types.FunctionType))]
            yield from self.visit(getattr(function, "__wrapped__", None), *settings)
            return
        yield from self.visit(function.__code__, function.__defaults__, *(function.__kwdefaults__ or {}).items())
        names = [name for code in _nested(function.__code__) for name in code.co_names]
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        used += cells if self.state else [*filter(callable, cells), *self._imported(function)]
        modules = set[str]()
        for value in used:  # It grows by what the function takes from the user's modules.
            if inspect.ismodule(value) and self.is_users(value.__name__) and value.__name__ not in modules:
                modules.add(value.__name__)
                used += (vars(value)[name] for name in names if name in vars(value))
        yield from self.visit(*used)

    def _imported(self, function: types.FunctionType) -> Iterator[types.ModuleType]:
        """The user's modules that the function imports in its body."""
        for code in _nested(function.__code__):
            steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
            for level, wanted, step in zip(steps, steps[1:], steps[2:], strict=False):
                if step.opname == "IMPORT_NAME" and (level.argval or self.is_users(step.argval)):
                    with contextlib.suppress(ImportError):
                        yield __import__(step.argval, function.__globals__, None, wanted.argval, level.argval)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _nested(inner)
