"""Finding the cameras of plain photos, by COLMAP's structure from motion."""

import importlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

from jaxcorr import io
from jaxcorr.io.files import PathLike, list_files
from jaxcorr.io.images import IMAGE_SUFFIXES
from jaxcorr.resumable import OutputFolder, Result
from jaxcorr.resumable.records import file_digest
from jaxcorr.version import __version__

_MODEL_FILES = ("cameras.bin", "images.bin", "points3D.bin", "rigs.bin", "frames.bin")
_ALL_PAIRS = 100  # With more photos, each is matched only with those near it in the order of their names.
_FEATURE_SIZE = 1600


def _import_pycolmap(folder: Path) -> Any:
    try:
        pycolmap: Any = importlib.import_module("pycolmap")
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            f'{folder} has photos but no cameras. For structure from motion, run: pip install "jaxcorr[sfm]"'
        ) from None
    pycolmap.logging.minloglevel = pycolmap.logging.FATAL
    return pycolmap


def _reconstruct(pycolmap: Any, photos: list[Path], work: Path) -> Any:
    """The model with the most photos, or None."""
    database, place = work / "database.db", photos[0].parent
    extraction = {"max_image_size": _FEATURE_SIZE}
    pycolmap.extract_features(database, place, [photo.name for photo in photos], extraction_options=extraction)
    (pycolmap.match_exhaustive if len(photos) <= _ALL_PAIRS else pycolmap.match_sequential)(database)
    models = pycolmap.incremental_mapping(database, place, work, {"random_seed": 0, "min_model_size": 2})
    return max(models.values(), key=lambda model: model.num_reg_images(), default=None)


def find_cameras(folder: PathLike, model: PathLike, *, overwrite: bool = False) -> bool:
    """Writes a COLMAP model of some photos, and returns True; unless these very photos have already made it.

    Then `io.read_scene(model, photos=folder)` reads the scene. It needs the extra `sfm`.

    Args:
        folder: It holds the photos, itself or in `images/`.
        model: A folder for the result. If it holds anything from elsewhere, that is an error.
        overwrite: Find the cameras again, and replace a model that is from elsewhere or has been edited.
    """
    folder, model = Path(folder), Path(model).expanduser()
    places = (place for place in (folder / "images", folder) if place.is_dir())
    photos = max((list_files(place, IMAGE_SUFFIXES) for place in places), key=len, default=[])
    if len(photos) < 2:
        raise ValueError(f"{folder} is not a scene: it has no cameras, and {len(photos)} photos where depth needs 2.")
    files = tuple(model / name for name in _MODEL_FILES)
    result = Result("cameras", files, {"photos": {photo.name: file_digest(photo) for photo in photos}})
    # COLMAP does the work, and a new model has another frame and scale. So only a new release makes it again.
    with OutputFolder(model, overwrite=overwrite, renew=True, version=__version__) as output:
        if output.is_current(result):
            return False
        if not any(output.stored()) and set(model.glob("[!.]*")) - set(files):
            raise ValueError(f"{model} holds other files, and the cameras would go there; move it, or choose another.")
        pycolmap = _import_pycolmap(folder)
        for photo in photos:
            io.read_image(photo)  # COLMAP would pass over a damaged one in silence.
        with tempfile.TemporaryDirectory() as work, output.write(result) as drafts:
            if (best := _reconstruct(pycolmap, photos, Path(work))) is None:
                raise ValueError(
                    f"No cameras were found for the photos in {folder}. They must show one still, textured scene, "
                    "from different places and with much overlap."
                )
            best.write_binary(work)
            for draft in drafts:
                shutil.copyfile(Path(work, draft.name), draft)
    return True
