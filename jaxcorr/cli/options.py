"""The options that several commands share, and the estimator that they describe."""

import contextlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import jaxcorr

if TYPE_CHECKING:
    from jaxcorr.registry import Task

Method = Annotated[
    str | None, typer.Option("--method", "-m", help="See `jaxcorr methods`; by default the task's first.")
]
Weights = Annotated[
    str | None, typer.Option(help="A network's weight file, or a name from `jaxcorr methods`; by default the first.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change an option of the method. Repeatable.")
]
DatasetName = Annotated[
    str,
    typer.Argument(
        metavar="DATASET",
        help="sintel, kitti2012-flow, kitti2015-flow, middlebury-flow, flyingchairs, flyingthings3d, hd1k, folder, "
        "kitti2012-stereo, kitti2015-stereo, middlebury-stereo, mvsnet, dtu or blendedmvs.",
    ),
]
DatasetRoot = Annotated[str, typer.Argument(help="Its folder, in the publisher's layout or as records.")]
MinDisparity = Annotated[int | None, typer.Option(help="The first disparity to search; it may be negative.")]
MaxDisparity = Annotated[int | None, typer.Option(help="One past the last; by default it is found from the images.")]
Sparse = Annotated[bool, typer.Option("--sparse", help="Leave the pixels that fail the method's checks unknown.")]
Preview = Annotated[Path | None, typer.Option(help="Also write a colour picture of the result.")]
Confidence = Annotated[Path | None, typer.Option(help="Also write the confidence as a grey picture; white is sure.")]
ViewIds = Annotated[list[int] | None, typer.Option("--view", help="A view's id; by default all. Repeatable.")]
Sources = Annotated[int | None, typer.Option(min=1, help="How many source views to match with; by default 4.")]
DepthLine = Annotated[
    Literal["auto", "min-max", "min-interval"] | None, typer.Option(help="What a cam.txt's depth line starts with.")
]
CameraScale = Annotated[float | None, typer.Option(help="How many times larger the images are than the cameras say.")]


def clip_option(*names: str, help: str, **limits: Any) -> Any:
    """An option that `--help` lists among those for clips."""
    return typer.Option(*names, help=help, rich_help_panel="For a video or a folder", **limits)


Start = Annotated[int | None, clip_option(help="The first frame, counted from 0.", min=0)]
Stop = Annotated[int | None, clip_option(help="One past the last frame.", min=2)]
Stride = Annotated[int | None, clip_option(help="Use only every so many frames.", min=1)]
MaxSize = Annotated[int | None, clip_option(help="Reduce the frames until no side is longer.", min=1)]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user did not leave out."""
    return {name: value for name, value in options.items() if value is not None}


def load_estimator(
    task: "Task", method: str | None = None, weights: str | None = None, settings: list[str] | None = None, **fixed: Any
) -> Any:
    """The estimator that `--method`, `--weights` and `--set` describe, with the options of other flags added."""
    keep_compiled_programs()
    from jaxcorr.registry import find_method
    from jaxcorr.registry.weights import method_of

    row = find_method(method or (method_of(weights) if weights else jaxcorr.methods(task)[0]), task)
    options = dict(map(_parse_setting, settings or ())) | given(**fixed)
    options = {name: row.check_option(name, value) for name, value in options.items()}  # None may be `load`'s own.
    return jaxcorr.load(row.name, weights=weights, **options)


def split_setting(setting: str) -> tuple[str, str]:
    """The name and the text of one `--set`."""
    name, separator, text = (part.strip() for part in setting.partition("="))
    if not separator:
        raise ValueError(f"--set needs NAME=VALUE, got {setting!r}.")
    return name.replace("-", "_"), text


def _parse_setting(setting: str) -> tuple[str, Any]:
    name, text = split_setting(setting)
    for parse in (int, float, lambda word: json.loads(word.lower())):
        with contextlib.suppress(ValueError):
            return name, parse(text)
    return name, text


def keep_compiled_programs() -> None:
    """Turns on JAX's persistent cache, unless the user has chosen a place for it or there is none."""
    import jax

    from jaxcorr.io.downloads import cache_folder
    from jaxcorr.registry import compilation_cache, traces

    if jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError, RuntimeError):
            folder = cache_folder() / "compiled"
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", 2**30)
            traces.folder = folder.with_name("traced") if jax.config.values["jax_enable_compilation_cache"] else None
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    compilation_cache.repair()
