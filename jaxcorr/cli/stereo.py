"""`jaxcorr stereo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import jaxcorr
from jaxcorr.cli import options
from jaxcorr.cli.console import say, tell, working
from jaxcorr.cli.paths import check_outputs, picture_outputs, read_pair

if TYPE_CHECKING:
    import numpy as np
    from jaxtyping import Bool, Float


def _storable(
    path: Path, disparity: "Float[np.ndarray, 'H W']", valid: "Bool[np.ndarray, 'H W'] | None"
) -> "tuple[Float[np.ndarray, 'H W'], Bool[np.ndarray, 'H W'] | None]":
    """A range that is found reaches below 0 for a distant scene, and a KITTI PNG does not."""
    if path.suffix.lower() != ".png":
        return disparity, valid
    fits = disparity >= -0.5
    if not fits.all():
        tell(
            f"{path} cannot hold negative disparities, so {(~fits).sum()} pixels are unknown in it; use .pfm for those."
        )
    return disparity, fits if valid is None else fits & valid


def stereo(
    left: Annotated[Path, typer.Argument(help="The left image. Without --calib, the pair must be rectified.")],
    right: Annotated[Path, typer.Argument(help="The right image.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The disparity: .pfm, .npy, or KITTI's .png.")],
    min_disparity: options.MinDisparity = None,
    max_disparity: options.MaxDisparity = None,
    calib: Annotated[
        list[Path] | None,
        typer.Option(help="OpenCV's, KITTI's or Middlebury's calibration, by which the pair is rectified. Repeatable."),
    ] = None,
    rectified: Annotated[
        Path | None, typer.Option(help="Also write the left image that the results belong to; needs --calib.")
    ] = None,
    cloud: Annotated[Path | None, typer.Option(help="Also write the valid pixels as a .ply; needs --calib.")] = None,
    depth: Annotated[Path | None, typer.Option(help="Also write the depth as .pfm or .npy; needs --calib.")] = None,
    preview: options.Preview = None,
    confidence: options.Confidence = None,
    sparse: options.Sparse = False,
    method: options.Method = None,
    weights: options.Weights = None,
    settings: options.Settings = None,
) -> None:
    """Find the disparity of every pixel of the left image."""
    import jax

    from jaxcorr import io
    from jaxcorr.io.fields import DEPTH_SUFFIXES, DISPARITY_SUFFIXES
    from jaxcorr.registry.inputs import to_common_form

    outputs = [
        (output, DISPARITY_SUFFIXES, "a disparity file"),
        (depth, DEPTH_SUFFIXES, "a depth file"),
        (cloud, (".ply",), "a point cloud"),
    ]
    check_outputs([*outputs, *picture_outputs(preview, confidence, rectified)], [left, right, *(calib or ())])
    if (cloud or depth or rectified) and not calib:
        raise ValueError("--cloud, --depth and --rectified need the cameras; add --calib calib.txt.")
    estimator = options.load_estimator(
        "stereo", method, weights, settings, min_disparity=min_disparity, max_disparity=max_disparity
    )
    if output.suffix.lower() == ".png" and (estimator.options["min_disparity"] or 0) < 0:
        raise ValueError(f"{output}: a KITTI PNG cannot hold negative disparities; use .pfm.")
    if calib:
        *images, calibration, note = io.read_stereo_pair(left, right, *calib)
        if note:
            tell(note)
        if estimator.options["max_disparity"] is None:
            estimator = estimator.replace(max_disparity=calibration.max_disparity)
    else:
        images, calibration = read_pair(left, right), None
    with working(estimator.method.name):
        result = jax.device_get(estimator(*images))
        valid = result.valid if sparse else None
        io.write_disparity(output, *_storable(output, result.disparity, valid))
    span = f"{result.disparity.min():.1f} to {result.disparity.max():.1f}"
    say(f"Wrote {output} (disparities {span}; {result.valid.mean():.0%} of the pixels passed the checks)")

    def colours() -> jax.Array:
        return to_common_form(jax.numpy.asarray(images[0]))[0].clip(0, 1)

    if preview:
        io.write_image(preview, jaxcorr.viz.disparity_picture(result.disparity, valid))
    if confidence:
        io.write_image(confidence, result.confidence)
    if rectified:
        io.write_image(rectified, colours())
    if calibration and depth:
        io.write_depth(depth, calibration.depth(result.disparity)[0], valid)
    if calibration and cloud:
        points, finite = calibration.points(result.disparity)
        io.write_ply(cloud, points, colours(), finite & result.valid)
    for path in filter(None, (preview, confidence, rectified, depth, cloud)):
        say(f"Wrote {path}")
