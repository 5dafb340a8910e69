"""`jaxcorr mvs`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxcorr.cli import options
from jaxcorr.cli.console import say, tell, track, working
from jaxcorr.cli.paths import check_outputs


def mvs(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="SCENE", help="Photos: alone, with a COLMAP model or a _par.txt, or in MVSNet's layout."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the depth maps and the cloud.")],
    photos: Annotated[Path | None, typer.Option(help="The folder of a COLMAP model's photos, if elsewhere.")] = None,
    views: options.ViewIds = None,
    sources: options.Sources = None,
    max_size: Annotated[
        int | None, typer.Option(min=1, help="Reduce photos with a longer side; by default 1600.")
    ] = None,
    agreeing: Annotated[int, typer.Option(min=0, help="How many other views must confirm a point of the cloud.")] = 2,
    dynamic: Annotated[
        bool, typer.Option("--dynamic", help="Count each view by how closely it confirms a point.")
    ] = False,
    depth_range: Annotated[
        tuple[float, float] | None,
        typer.Option(
            metavar="NEAR FAR",
            help="The depths to search, in the cameras' unit; by default from the cam files, or the points and photos.",
        ),
    ] = None,
    depth_line: options.DepthLine = None,
    camera_scale: options.CameraScale = None,
    sparse: options.Sparse = False,
    method: options.Method = None,
    weights: options.Weights = None,
    settings: options.Settings = None,
) -> None:
    """Find a depth map for each photo of a scene, and fuse them into a point cloud."""
    from jaxcorr import io, reconstruct
    from jaxcorr.io.depth_ranges import check_depth_range

    estimator = options.load_estimator("mvs", method, weights, settings)
    if output.resolve() == folder.resolve():
        raise ValueError(f"{output} is the scene itself, whose depths/ is for the true depth; choose another folder.")
    reading = options.given(max_size=max_size, depth_line=depth_line, camera_scale=camera_scale, photos=photos)
    if depth_range:  # Before the long search for cameras.
        reading["depth_range"] = check_depth_range(depth_range)
    if io.has_cameras(folder):
        scene = io.read_scene(folder, **reading)
    elif unfit := sorted(reading.keys() - {"max_size", "depth_range"}):
        raise ValueError(f"{folder} has no cameras, so --{unfit[0].replace('_', '-')} does not apply; leave it out.")
    else:
        with working("Finding the cameras by structure from motion"):
            reconstruct.find_cameras(folder, output / "colmap")
        scene = io.read_scene(output / "colmap", photos=folder, **reading)
    chosen = list(dict.fromkeys(views or (view for view, photo in scene.photos.items() if photo.sources)))
    if not chosen:
        raise ValueError(f"No view of {folder} has a source view with an image and a camera; check its pair.txt.")

    maps = reconstruct.DepthMaps(scene, output)
    # A look at a few views must not replace the cloud of more.
    others = (
        views
        and (output / "cloud.ply").exists()
        and any(maps.files(view).depth.exists() for view in scene.photos.keys() - chosen)
    )
    ply, picture = (output / f"{'chosen-views' if others else 'cloud'}.{suffix}" for suffix in ("ply", "png"))
    outputs = [ply, picture, *(path for view in chosen for path in maps.files(view))]
    inputs = [path for photo in scene.photos.values() for path in (photo.image, photo.truth)]
    check_outputs([(path, (path.suffix,), "an output") for path in outputs], inputs)
    for view in chosen:
        maps.check_own(view)
    scene.check_views(chosen, **options.given(sources=sources))
    for note in scene.notes:
        tell(note)
    if not views and (alone := sorted(scene.photos.keys() - chosen)):
        names = ", ".join(f"{view} ({scene.photo(view).image.name})" for view in alone)
        tell(f"Left out, for lack of a source view: views {names}.")

    choices = options.given(sources=sources, sparse=sparse)
    computed = maps.compute_all(estimator, track(chosen, estimator.method.name), **choices)
    earlier = f", which had {len(chosen) - computed} already" if computed < len(chosen) else ""
    say(f"Wrote {computed} depth map{'s' * (computed != 1)} to {output / 'depths'}{earlier}")

    if unchecked := sum(not set(scene.photo(view).sources) & set(chosen) for view in chosen):
        tell(f"{unchecked} of the views had none of their sources run, so their points are not cross-checked.")
    try:
        cloud = reconstruct.fuse(
            maps, chosen, agreeing=agreeing, dynamic=dynamic, progress=lambda items: track(items, "fusion")
        )
    except ValueError as error:
        raise ValueError(f"{error} {ply} is still that of an earlier run." if ply.exists() else error) from None
    if fault := maps.range_fault(chosen, **options.given(sources=sources)):
        tell(f"Warning: The cloud lacks part of the scene, since {fault}.")
    io.write_ply(ply, cloud.points, cloud.colors, normals=cloud.normals)
    io.write_image(picture, reconstruct.cloud_picture(cloud, scene.photo(chosen[0]).camera))
    removed = ", ".join(f"{count:,} {name}" for name, count in cloud.removed.items())
    say(
        f"Wrote {ply} with {len(cloud.points):,} points, and {picture.name}. Pixels that the filters removed: {removed}"
    )
