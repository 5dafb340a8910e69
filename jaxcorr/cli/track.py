"""`jaxcorr track`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import jaxcorr
from jaxcorr.cli import console, options
from jaxcorr.cli.paths import check_outputs


def track(
    video: Annotated[Path, typer.Argument(help="A video, or a folder of frames.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv with the columns track, frame, x and y.")],
    preview: Annotated[Path | None, typer.Option(help="Also write a video with the tracks' trails.")] = None,
    slots: Annotated[int, typer.Option(help="The most tracks at a time.", min=1, max=20_000)] = 500,
    detector: Annotated[Literal["shi-tomasi", "harris"], typer.Option(help="What counts as a corner.")] = "shi-tomasi",
    spacing: Annotated[int, typer.Option(help="A new corner's least distance to others, in px.", min=1, max=100)] = 7,
    quality: Annotated[float, typer.Option(help="The weakest corner, as a share of the frame's strongest.")] = 0.01,
    detect_every: Annotated[int, typer.Option(help="Look for new corners every so many frames.", min=1)] = 5,
    motion: Annotated[
        Literal["translation", "affine"], typer.Option(help="Affine windows also turn, grow and shear.")
    ] = "translation",
    window: Annotated[int, typer.Option(help="The odd side of a track's window, in px.", min=3, max=101)] = 15,
    tolerance: Annotated[float, typer.Option(help="A track ends if, followed back, it misses by more px.")] = 1.0,
    start: options.Start = None,
    stop: options.Stop = None,
    stride: options.Stride = None,
    max_size: options.MaxSize = None,
) -> None:
    """Follow corners through a video. Frame numbers and coordinates are those of the source."""
    from jaxcorr.io.images import IMAGE_SUFFIXES
    from jaxcorr.io.movies import MOVIE_SUFFIXES

    if video.suffix.lower() in IMAGE_SUFFIXES and not video.is_dir():
        raise ValueError(f"{video} is one image; give a video or a folder of frames.")
    if not 0 <= quality < 1:
        raise ValueError(f"--quality must be at least 0 and below 1, got {quality}.")
    if not tolerance > 0:
        raise ValueError(f"--tolerance must be above 0, got {tolerance}.")
    check_outputs([(output, (".csv",), "a table of tracks"), (preview, MOVIE_SUFFIXES, "a preview video")], [video])
    clip = jaxcorr.io.read_video(video, **options.given(start=start, stop=stop, stride=stride, max_size=max_size))
    options.keep_compiled_programs()
    corners = {"detector": detector, "spacing": spacing, "quality": quality, "detect_every": detect_every}
    tracker = jaxcorr.video.Tracker(slots, motion=motion, window=window, tolerance=tolerance, **corners)
    done = jaxcorr.video.write_tracks(tracker, clip, output, preview=preview, progress=console.track)
    if not done.tracks:
        console.tell(f"Warning: {video} shows no corners, so there are no tracks.")
    console.say(f"Wrote {output} ({done.tracks} track{'s' * (done.tracks != 1)} in {done.frames} frames)")
    if preview:
        console.say(f"Wrote {preview}")
