"""Finding a recipe, and calling it with settings."""

import dataclasses
import errno
import inspect
import os
import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from jaxcorr.io.files import PathLike
from jaxcorr.registry.table import suggest
from jaxcorr.train.recipe import CADENCES, Recipe
from jaxcorr.train.settings import convert

Source: TypeAlias = PathLike | Callable[..., Recipe] | Recipe

_LOOP_SETTINGS = ("batch_size", "accumulate", "frozen_statistics", "seed", "max_skips", *CADENCES)


class Built(NamedTuple):
    """A recipe, and where it came from.

    Attributes:
        recipe: What the function returned, with the loop's own settings.
        settings: The values of all the function's settings, with the name of its file.
        function: None if the recipe was given ready.
        shipped: Whether it comes with jaxcorr.
    """

    recipe: Recipe
    settings: dict[str, Any]
    function: Callable[..., Recipe] | None
    shipped: bool


def recipes() -> dict[str, Path]:
    """The files of the recipes that come with jaxcorr, by name."""
    package = Path(__file__).parents[1]
    folder = package / "experiments" if (package / "experiments").is_dir() else package.parent / "experiments"
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def _read(source: PathLike) -> tuple[Path, Callable[..., Any]]:
    """A recipe is a program, and this runs it. Like a script, it can import its neighbours."""
    path, name = Path(source).expanduser(), os.fspath(source).lower().replace("-", "_").removesuffix(".py")
    if not path.is_file():
        if name not in recipes():
            cause = f"No such file, nor a recipe's name. {suggest(name, recipes())[:-1]}"
            raise FileNotFoundError(errno.ENOENT, cause, str(path))
        path = recipes()[name]
    elif (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.insert(0, folder)
    if path.suffix.lower() != ".py" or not callable(function := runpy.run_path(str(path)).get("recipe")):
        raise ValueError(f"{path} is not a recipe, which is a Python file with a function named recipe.")
    return path, function


def build(
    source: Source, settings: Mapping[str, Any], workdir: PathLike | None = None
) -> tuple[Recipe, dict[str, Any]]:
    """The recipe, and the values of all its function's settings, with the name of its file."""
    built = call(source, settings, workdir)
    return built.recipe, built.settings


def call(source: Source, settings: Mapping[str, Any], workdir: PathLike | None = None) -> Built:
    """Calls a recipe's function.

    The loop's own settings, such as `accumulate`, replace the recipe's fields if its function does not take them.
    A parameter named `workdir` with no default is no setting, and gets the run's folder.
    """
    if isinstance(source, Recipe):
        file, function = None, lambda: source
    else:
        file, function = (None, source) if callable(source) else _read(source)
    name = file.stem if file else getattr(source, "__name__", "This recipe")
    signature = inspect.signature(function, eval_str=True).parameters
    own = {key: p for key, p in signature.items() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    place = {"workdir": workdir} if "workdir" in own and own["workdir"].default is inspect.Parameter.empty else {}
    own = {key: p for key, p in own.items() if key not in place}
    known = own | {
        key: p for key, p in inspect.signature(Recipe).parameters.items() if key in {*_LOOP_SETTINGS} - {*own}
    }
    if unknown := [key for key in settings if key not in known]:
        raise ValueError(f"{name} has no setting {unknown[0]!r}. {suggest(unknown[0], known)}")
    given = {key: convert(known[key], value) for key, value in settings.items()}
    values = {key: given.pop(key, parameter.default) for key, parameter in own.items()}
    if missing := [key for key, value in values.items() if value is inspect.Parameter.empty]:
        raise ValueError(f"{name} needs the setting {missing[0]}; add --set {missing[0]}=...")
    if not isinstance(recipe := function(**values, **place), Recipe):
        raise ValueError(f"{name} must return a jaxcorr.train.Recipe, not {type(recipe).__name__}.")
    shipped = Path(getattr(getattr(function, "__code__", None), "co_filename", "")).resolve() in map(
        Path.resolve, recipes().values()
    )
    values |= {"recipe file": name} if file else {}
    return Built(dataclasses.replace(recipe, **given), values, None if source is recipe else function, shipped)
