"""The one table of named methods. The commands, the evaluation, the benchmarks and the common test all read it."""

import dataclasses
import difflib
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args, get_origin

import flax.linen as nn
import numpy as np

from jaxcorr.models import BaseNetwork
from jaxcorr.ops.batching import is_concrete
from jaxcorr.registry.layouts import Layout, Published
from jaxcorr.registry.sources import source_digest

Task: TypeAlias = Literal["flow", "stereo", "mvs"]
TASKS: tuple[Task, ...] = get_args(Task)

RANGE_OPTIONS = ("min_disparity", "max_disparity")
EXTRA_INPUTS = ("initial_flow", "previous", "key")

_MAX_COUNT = 2**24

# What the estimator of a task does around any of its methods.
_TASK_OPTIONS = {"flow": {"check": False}, "stereo": dict.fromkeys(RANGE_OPTIONS), "mvs": {}}
_NETWORK_OPTIONS = {"brighten": True}


@dataclasses.dataclass(frozen=True, eq=False)
class Method:
    """One row of the table; `register` explains the fields."""

    name: str
    task: Task
    function: Callable[..., Any]
    differentiable: bool
    description: str
    minimum: Mapping[str, float]
    layouts: tuple[Layout, ...]
    published: Mapping[str, Published | Path]
    advice: str
    registered_code: str

    @property
    def is_network(self) -> bool:
        """Whether it needs weights."""
        return isinstance(self.function, BaseNetwork)

    @property
    def is_self_contained(self) -> bool:
        """Whether it needs no weights, or has some in the package."""
        return not self.is_network or any(isinstance(own, Path) for own in self.published.values())

    @property
    def is_builtin(self) -> bool:
        """Whether it is one of the rows that come with jaxcorr."""
        return self in BUILTIN

    @property
    def code(self) -> str | None:
        """Of a user's own method, a fingerprint of its source now, and of all it referred to when it was registered."""
        return None if self.is_builtin else self.registered_code + source_digest(self.function, state=False)

    @property
    def uses_every_band(self) -> bool:
        """Whether the last of 2 or 4 bands is data. For networks and users' own methods, it is alpha."""
        return self.is_builtin and not self.is_network

    @functools.cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """Those of the function."""
        return inspect.signature(self.function).parameters

    @functools.cached_property
    def _own_options(self) -> dict[str, inspect.Parameter]:
        """A function's arguments that have defaults, or a module's plain fields."""
        if not isinstance(module := self.function, BaseNetwork):
            return {k: p for k, p in self.parameters.items() if p.default is not p.empty and k not in EXTRA_INPUTS}
        return {
            field.name: inspect.Parameter(
                field.name, inspect.Parameter.KEYWORD_ONLY, default=value, annotation=field.type
            )
            for field in dataclasses.fields(module)
            if isinstance(value := getattr(module, field.name), bool | int | float | str) and field.name != "name"
        }

    @functools.cached_property
    def _designs(self) -> dict[str, Any]:
        """A module's fields that are dataclasses of sizes. They are options too, but only of those who give them."""
        fields = dataclasses.fields(self.function) if isinstance(self.function, BaseNetwork) else ()
        values = {field.name: getattr(self.function, field.name) for field in fields}
        return {k: v for k, v in values.items() if dataclasses.is_dataclass(v) and not isinstance(v, nn.Module)}

    @property
    def defaults(self) -> dict[str, Any]:
        """Every option, with its default."""
        own = {name: parameter.default for name, parameter in self._own_options.items()}
        return own | (_NETWORK_OPTIONS if self.is_network else {}) | _TASK_OPTIONS[self.task]

    def model(self, options: Mapping[str, Any]) -> BaseNetwork:
        """A network's module, with those of the options that are its own."""
        assert isinstance(self.function, BaseNetwork)
        own = self._own_options | self._designs
        return self.function.clone(**{name: value for name, value in options.items() if name in own})

    def architecture(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the options that belong with a network's weights."""
        assert isinstance(self.function, BaseNetwork)
        names = (self._own_options | self._designs).keys() - self.function.run_options
        return {name: value for name, value in sorted(options.items()) if name in names}

    def check_option(self, name: str, value: Any) -> Any:
        """Returns the value in the type of the option's default, or raises if it does not fit."""
        if name in self._designs:
            return self._check_design(name, value)
        defaults = self.defaults
        if name not in defaults:
            raise ValueError(f"{self.name} has no option {name!r}. {suggest(name, defaults)}")
        hint = self._own_options[name].annotation if name in self._own_options else None
        if get_origin(hint) is Literal:
            choices = {str(choice): choice for choice in get_args(hint)}
            if (word := getattr(value, "__name__", str(value)).lower()) not in choices:
                raise ValueError(f"The option {name} of {self.name} cannot be {value!r}. {suggest(word, choices)}")
            return choices[word]
        kind = int if name in RANGE_OPTIONS and value is not None else type(defaults[name])
        if kind not in (bool, int, float) or (kind is float and not is_concrete(value)):
            return value
        array = np.asarray(value)
        number: Any = array.item() if array.ndim == 0 else None
        fits = array.dtype.kind in "buif" and array.ndim == 0 and math.isfinite(number) and kind(number) == number
        if not fits or (isinstance(number, bool) and kind is not bool):
            wanted = {bool: "true or false", int: "a whole number", float: "a finite number"}[kind]
            raise ValueError(f"The option {name} of {self.name} must be {wanted}, got {value!r}.")
        checked = kind(number)
        if kind is int and abs(checked) > _MAX_COUNT:
            raise ValueError(f"The option {name} of {self.name} must be within ±{_MAX_COUNT}, got {value}.")
        if checked < self.minimum.get(name, -math.inf):
            raise ValueError(f"The option {name} of {self.name} must be at least {self.minimum[name]}, got {value}.")
        return checked

    def _check_design(self, name: str, value: Any) -> Any:
        """It may also be given as a dictionary of changes, as weight files hold it."""
        default = self._designs[name]
        if isinstance(value, type(default)):
            return value
        try:
            return dataclasses.replace(default, **{k: tuple(v) if isinstance(v, list) else v for k, v in value.items()})
        except (AttributeError, TypeError):
            raise ValueError(f"The {name} of {self.name} must be a {type(default).__name__}, got {value!r}.") from None


_TABLE: dict[str, Method] = {}
BUILTIN: set[Method] = set()


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    known = list(known)
    close = difflib.get_close_matches(str(name).lower(), known, n=1)
    return (f"Did you mean {close[0]!r}? " if close else "") + f"Choose from: {', '.join(known) or 'nothing'}."


def register(
    name: str,
    task: Task,
    function: Callable[..., Any],
    *,
    differentiable: bool = False,
    description: str = "",
    minimum: Mapping[str, float] | None = None,
    layouts: Sequence[Layout] = (),
    published: Mapping[str, Published | Path] | None = None,
    advice: str = "",
    replace: bool = False,
) -> None:
    """Adds a method, which `load` and `evaluate` then treat like the built-in ones.

    Args:
        name: What `load` will call it.
        task: `flow`, `stereo` or `mvs`.
        function: Pure JAX, for one sample. Images arrive as float32 `(H, W, 1)` or `(H, W, 3)` in 0..1. By task it is
            `f(image1, image2) -> flow`, `f(left, right, *, min_disparity, max_disparity) -> disparity` or
            `f(views) -> depth`. To give a confidence and a mask, return a `StereoResult` or a `DepthResult`.
            Its arguments with defaults are the method's options; those whose default is a float are traced.
            A network is an instance of a `models.FlowNetwork`, `models.StereoNetwork` or
            `models.DepthNetwork` instead.
        differentiable: Whether gradients reach the images.
        description: One line for `jaxcorr methods`.
        minimum: The lowest allowed value of options that have one.
        layouts: For a network, how other projects' checkpoints map to it.
        published: For a network, the checkpoints that can be loaded by name, from an address or a file.
            The first is the default.
        advice: For a network with none, how to get weights.
        replace: Allow a name that is taken, as when a notebook cell runs again.

    Examples:
        >>> import jax.numpy as jnp, jaxcorr
        >>> def drift(image1, image2, speed=1.0):
        ...     return jnp.full((*image1.shape[:2], 2), speed)
        >>> register("drift", "flow", drift)
        >>> jaxcorr.load("drift", speed=2.5)(jnp.zeros((1, 1)), jnp.zeros((1, 1))).flow.tolist()
        [[[2.5, 2.5]]]
    """
    _check_task(task)
    if name in _TABLE and not replace:
        raise ValueError(f"There is already a method {name!r}; choose another name, or pass replace=True.")
    weights = tuple(layouts), dict(published or {}), advice
    code = source_digest(function, state=True)
    _TABLE[name] = Method(name, task, function, differentiable, description, dict(minimum or {}), *weights, code)


def methods(task: Task | None = None) -> list[str]:
    """The names of the methods for a task, or for all. A task's first is its default.

    Examples:
        >>> methods("stereo")[0]
        'sgm'
    """
    if task is not None:
        _check_task(task)
    return [name for name, method in _TABLE.items() if task in (None, method.task)]


def find_method(name: str, task: Task | None = None) -> Method:
    """The row of this name, which must serve `task` if one is given."""
    if name not in methods(task):
        cause = f"{name} is a {_TABLE[name].task} method, not" if name in _TABLE else f"{name!r} is not"
        raise ValueError(f"{cause} a {task or 'known'} method. {suggest(name, methods(task))}")
    return _TABLE[name]


def _check_task(task: str) -> None:
    if task not in TASKS:
        raise ValueError(f"{task!r} is not a task. {suggest(task, TASKS)}")
