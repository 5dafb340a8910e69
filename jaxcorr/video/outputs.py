"""Where a clip's results go, and whether they can."""

import dataclasses
import errno
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from jaxcorr import io
from jaxcorr.io.files import PathLike, check_writable, existing_folder, suffix_among
from jaxcorr.io.movies import MOVIE_SUFFIXES
from jaxcorr.video import preview

# For the compressed formats these are estimates.
_BYTES_PER_PIXEL = {"flo": 8, "npy": 8, "pfm": 12, "png": 3, "picture": 0.6, "sketch": 1.5, "preview": 0.1}


@dataclasses.dataclass(frozen=True)
class Outputs:
    """What to write. A pair's files are named after its first frame.

    Attributes:
        folder: For the flow files, and the hidden `.jaxcorr`, from which a run continues.
        format: Of the flow files, or None to write none.
        preview: The preview video; by default `preview.mp4` in the folder.
        max_flow: The speed of its full colour; by default it is found from the whole clip.
        confidence: A folder for pictures of the confidence.
        occlusion: A folder for masks that are white where the forward-backward check fails.
        sparse: Leave the pixels that are not `valid` unknown.
    """

    folder: PathLike
    format: Literal["flo", "png", "pfm", "npy"] | None = "flo"
    preview: PathLike | None = None
    max_flow: float | None = None
    confidence: PathLike | None = None
    occlusion: PathLike | None = None
    sparse: bool = False

    @property
    def video(self) -> Path:
        """The path of the preview."""
        return Path(self.preview or Path(self.folder, "preview.mp4")).expanduser()

    def hidden(self, name: str) -> Path:
        """The path of a file that only a later run needs."""
        return Path(self.folder, ".jaxcorr", name).expanduser()

    def files(self, name: str) -> dict[str, Path]:
        """The files of one pair, by their content."""
        folders = {"confidence": self.confidence, "occlusion": self.occlusion}
        pictures = {content: Path(folder, f"{name}.png").expanduser() for content, folder in folders.items() if folder}
        if self.format:
            return {"flow": Path(self.folder, f"{name}.{self.format}").expanduser()} | pictures
        return {"sketch": self.hidden(f"{name}.png")} | pictures

    def check_paths(self, clip: io.Clip) -> None:
        """Raises if a file cannot be written, or would harm the clip or another output."""
        suffix_among(self.video, MOVIE_SUFFIXES, "a preview video")
        paths = [*self.files(clip.name(clip.numbers[0])).values(), self.video]
        for path in paths:
            check_writable(path)
            if clip.path.resolve() == (path.parent if path.suffix == ".png" else path).resolve():
                raise ValueError(f"{path} would overwrite or join the frames of {clip.path}; choose another place.")
        if len({path.resolve() for path in paths}) < len(paths):
            raise ValueError("Two kinds of PNG would have the same names; give each its own folder.")

    def check_disk(self, names: Sequence[str], size: tuple[int, ...]) -> None:
        """Raises if the files that these pairs still lack would not fit."""
        pixels = math.prod(size)
        reduced = pixels * min(preview.MAX_SIZE / max(size), 1) ** 2
        sizes: dict[str, float] = dict.fromkeys(("confidence", "occlusion"), pixels * _BYTES_PER_PIXEL["picture"])
        sizes["flow"] = pixels * _BYTES_PER_PIXEL[self.format or "flo"]
        sizes["sketch"] = reduced * _BYTES_PER_PIXEL["sketch"]
        needed = len(names) * reduced * _BYTES_PER_PIXEL["preview"]
        needed += sum(sizes[kind] for name in names for kind, path in self.files(name).items() if not path.exists())
        if needed > (free := shutil.disk_usage(existing_folder(self.hidden("record"))).free):
            message = (
                f"Needs {needed / 1e9:.3g} GB of disk, but {free / 1e9:.3g} GB are free; choose fewer or smaller "
                "frames (--stop, --stride, --max-size), or write only the preview (--preview-only)"
            )
            raise OSError(errno.ENOSPC, message, str(self.folder))
