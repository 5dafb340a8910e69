"""Labels for self-training on calibrated photos: a teacher's depth, filtered and fused across each scene.

References:
    Yang, Alvarez and Liu, "Self-supervised Learning of Depth Inference for Multi-view Stereo", CVPR 2021.
    Xu et al., "Digging into Uncertainty in Self-supervised Multi-view Stereo", ICCV 2021.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float
from tqdm.auto import tqdm

from jaxcorr import io
from jaxcorr.io.arrays import digest
from jaxcorr.io.buckets import PathLike
from jaxcorr.registry import Estimator
from jaxcorr.registry.programs import make_room
from jaxcorr.resumable import Result, estimator_origin
from jaxcorr.train import hosts
from jaxcorr.train.label_folders import label_folder
from jaxcorr.train.label_fusion import Map, borrow, close_holes, confirm
from jaxcorr.train.photos import Shot
from jaxcorr.train.progress import tell
from jaxcorr.train.uncertainty import check_dropout, monte_carlo

_NEIGHBOURS = 8


@dataclasses.dataclass(frozen=True)
class Labelling:
    """How labels are made.

    Attributes:
        finer: The teacher sees the photos at this many times their size in training.
        agreeing: How many other views must agree with a point.
        tolerance: The share by which their depths may differ.
        draws: With 2 or more, the teacher's depth is the mean of this many runs of `uncertainty.monte_carlo`.
        dropout: The rate of those.
        max_spread: Pixels whose depth varies between them by more than this share are left out.
    """

    finer: int = 2
    agreeing: int = 2
    tolerance: float = 0.02
    draws: int = 0
    dropout: float = 0.1
    max_spread: float = 0.03

    def __post_init__(self) -> None:
        if not 1 <= self.finer <= 8:
            raise ValueError(f"finer must be from 1 to 8, got {self.finer}.")
        if self.agreeing < 0 or not (self.tolerance > 0 and self.max_spread > 0):
            raise ValueError(f"Labels need agreeing of at least 0, and a tolerance and a max_spread above 0: {self}.")


def _estimate(teacher: Estimator, how: Labelling, shot: Shot) -> Float[np.ndarray, "H W"]:
    """The teacher's depth where it trusts it, reduced to the shot's size."""
    if how.draws:
        depth, spread, valid = monte_carlo(
            teacher, shot.views(how.finer), jax.random.key(shot.view), draws=how.draws, rate=how.dropout
        )
        valid &= spread <= how.max_spread
    else:
        depth, _, valid = teacher(shot.views(how.finer))
    blocks = np.where(valid, depth, np.nan).reshape(shot.size[0], how.finer, shot.size[1], how.finer)
    return np.nan_to_num(blocks.mean(axis=(1, 3)))


def label_scenes(
    teacher: Estimator, shots: Sequence[Shot], folder: PathLike, how: Labelling | None = None
) -> dict[Shot, Path]:
    """Writes a depth file for each shot, and returns them for `photos.crops`.

    It goes over the shots four times, and each pass reads the files of the one before:

    1. `estimated`: the teacher's depth.
    2. `confirmed`: what the neighbours agree with.
    3. `completed`: the holes get the neighbours' points, and then the planes around them.
    4. `labels`: what the neighbours agree with now.

    The files lie under a fingerprint of the photos, the teacher and the settings. So an interrupted run goes on, and
    labels of other inputs are never used. The hosts share the work, and must all see the folder.

    Args:
        teacher: Any multi-view method.
        shots: From `photos.open_scenes`.
        folder: For the files.
        how: The settings.
    """
    how, numbers = how or Labelling(), {shot: n for n, shot in enumerate(shots)}
    if teacher.method.task != "mvs":
        raise ValueError(f"The teacher must be a multi-view method, which {teacher.method.name} is not.")
    if how.draws:
        check_dropout(teacher, how.draws, how.dropout)
    seen = [member.fingerprint for shot in shots for member in (shot, *shot.neighbours[:_NEIGHBOURS])]
    origin = estimator_origin(teacher, **dataclasses.asdict(how)) | {"photos": digest(map(np.bytes_, seen))}
    output = label_folder(folder, origin)

    def file(stage: str, shot: Shot) -> Path:
        return output.path / stage / f"{numbers[shot]}-{shot.scene.photo(shot.view).image.stem}.pfm"

    def read(stage: str, shot: Shot) -> tuple[Map, Iterator[Map]]:
        group = [shot, *[other for other in shot.neighbours if other in numbers][:_NEIGHBOURS]]
        cameras = shot.cameras(group)
        maps = ((io.read_depth(file(stage, member))[0], cameras.select(i)) for i, member in enumerate(group))
        return next(maps), maps

    def agreed(stage: str, shot: Shot) -> np.ndarray:
        return confirm(*read(stage, shot), agreeing=how.agreeing, tolerance=how.tolerance)

    stages: dict[str, Callable[[Shot], np.ndarray]] = {
        "estimated": functools.partial(_estimate, teacher, how),
        "confirmed": functools.partial(agreed, "estimated"),
        "completed": lambda shot: close_holes(shot.image(), borrow(*read("confirmed", shot))),
        "labels": functools.partial(agreed, "completed"),
    }
    for stage, make in stages.items():
        shown = tqdm(shots, f"Depth maps, {stage}", unit="view", leave=False, disable=not hosts.is_leader())
        with output:
            for host, shot in zip(itertools.cycle(range(jax.process_count())), shown):
                result = Result("label", (file(stage, shot),), origin)
                if host == jax.process_index() and not output.is_current(result):
                    make_room()
                    with output.write(result) as (path,):
                        io.write_depth(path, make(shot))
        hosts.meet(stage)

    files = {shot: file("labels", shot) for shot in shots}
    if (share := np.mean([io.read_depth(path)[1].mean() for path in files.values()])) < 0.01:
        raise ValueError(
            f"The depth maps of {teacher.method.name} agree on only {share:.2%} of the pixels, which is too few to "
            "learn from. Check the cameras and the depth range, raise tolerance, or choose another teacher."
        )
    tell(f"{share:.0%} of the pixels have a label, in {output.path / 'labels'}.")
    return files
