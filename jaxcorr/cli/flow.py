"""`jaxcorr flow`."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

import jaxcorr
from jaxcorr.cli import options
from jaxcorr.cli.console import say, track, working
from jaxcorr.cli.options import clip_option
from jaxcorr.cli.paths import check_outputs, picture_outputs, read_pair


def flow(
    first: Annotated[Path, typer.Argument(help="The first image; or a video, or a folder of frames.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The flow: .flo, .pfm, .npy or KITTI's .png. For a video, a folder.")
    ],
    second: Annotated[Path | None, typer.Argument(help="The second image.")] = None,
    preview: Annotated[Path | None, typer.Option(help="Also write a colour picture; for a video, an .mp4.")] = None,
    max_flow: Annotated[float | None, typer.Option(help="The speed, in px, of the preview's full colour.")] = None,
    confidence: options.Confidence = None,
    occlusion: Annotated[Path | None, typer.Option(help="Also write a mask; white has no consistent match.")] = None,
    sparse: options.Sparse = False,
    method: options.Method = None,
    weights: options.Weights = None,
    settings: options.Settings = None,
    start: options.Start = None,
    stop: options.Stop = None,
    stride: options.Stride = None,
    max_size: options.MaxSize = None,
    format: Annotated[
        Literal["flo", "png", "pfm", "npy"] | None, clip_option(help="Of the flow files; by default flo.")
    ] = None,
    preview_only: Annotated[bool, clip_option("--preview-only", help="Write no flow files.")] = False,
    warm_start: Annotated[bool, clip_option("--warm-start", help="Start each pair from the last one's flow.")] = False,
    overwrite: Annotated[bool, clip_option("--overwrite", help="Compute all again, replacing what is there.")] = False,
) -> None:
    """Find the motion of every pixel from one image to the next, or through a video."""
    from jaxcorr.io.fields import FLOW_SUFFIXES
    from jaxcorr.io.images import IMAGE_SUFFIXES
    from jaxcorr.io.movies import MOVIE_SUFFIXES

    if max_flow is not None and not 0 < max_flow < math.inf:
        raise ValueError(f"--max-flow must be finite and above 0, got {max_flow}.")
    frames = options.given(start=start, stop=stop, stride=stride, max_size=max_size)
    check = True if sparse or confidence else None

    if second is None:
        if first.suffix.lower() in IMAGE_SUFFIXES and not first.is_dir():
            raise ValueError(f"{first} is one image; give a second one, or a video or a folder of frames.")
        if output.suffix.lower() in (*FLOW_SUFFIXES, *MOVIE_SUFFIXES) and not output.is_dir():
            raise ValueError(f"{output}: for a video, the output is a folder; see also --format and --preview.")
        if preview_only and format:
            raise ValueError("--preview-only writes no flow files; leave out either it or --format.")
        clip = jaxcorr.io.read_video(first, **frames)
        estimator = options.load_estimator("flow", method, weights, settings, check=check)
        kind = None if preview_only else format or "flo"
        outputs = jaxcorr.video.Outputs(output, kind, preview, max_flow, confidence, occlusion, sparse)
        done = jaxcorr.video.write_flows(
            estimator, clip, outputs, warm_start=warm_start, overwrite=overwrite, progress=track
        )
        if kind:
            earlier = f", which had {done.kept} already" if done.kept else ""
            say(f"Wrote {done.computed} flow file{'s' * (done.computed != 1)} to {output}{earlier}")
        say(f"Wrote {outputs.video} (full colour is {done.max_flow:.3g} px)")
        return

    flags = {"format": format, "preview_only": preview_only, "warm_start": warm_start, "overwrite": overwrite}
    if misplaced := [*frames, *(name for name, value in flags.items() if value)]:
        raise ValueError(f"--{misplaced[0].replace('_', '-')} is for a video or a folder, not for two images.")
    pictures = picture_outputs(preview, confidence, occlusion)
    check_outputs([(output, FLOW_SUFFIXES, "a flow file"), *pictures], [first, second])
    images = read_pair(first, second)
    estimator = options.load_estimator("flow", method, weights, settings, check=check)
    with working(estimator.method.name):
        result = estimator(*images)
        valid = result.valid if sparse else None
        jaxcorr.io.write_flow(output, result.flow, valid)
    say(f"Wrote {output}")
    if preview:
        max_flow = max_flow or jaxcorr.viz.flow_scale(result.flow, valid)
        jaxcorr.io.write_image(preview, jaxcorr.viz.flow_picture(result.flow, valid, max_flow=max_flow))
        say(f"Wrote {preview} (full colour is {max_flow:.3g} px)")
    if confidence:
        jaxcorr.io.write_image(confidence, result.confidence)
        say(f"Wrote {confidence}")
    if occlusion:
        jaxcorr.io.write_image(occlusion, estimator.unmatched(*images, result.flow))
        say(f"Wrote {occlusion}")
