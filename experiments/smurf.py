"""SMURF from scratch, with the settings that its authors released. It has not been run to its end here.

`data` is footage: for the paper's protocol, the frames of Sintel's test split, or of KITTI's multi-view extension. Go
on with `smurf_multi_frame`.

References:
    Stone et al., "SMURF: Self-Teaching Multi-Frame Unsupervised RAFT with Full-Image Warping", CVPR 2021.
"""

from typing import Literal

import jaxcorr
from jaxcorr import train
from jaxcorr.data import open_footage
from jaxcorr.losses.occlusion import Occlusion
from jaxcorr.train import footage

STEPS = 75_000
# The crop, the weights of first- and second-order smoothness, the occlusion mask, and the step at which it starts.
SETTINGS: dict[str, tuple[tuple[int, int], tuple[float, float], Occlusion, int]] = {
    "chairs": ((384, 512), (2.0, 0.0), "range-map", 0),
    "sintel": ((368, 496), (2.5, 0.0), "range-map", 0),
    "kitti": ((296, 696), (0.0, 2.0), "forward-backward", 25_000),
}


def recipe(
    data: str,
    setting: Literal["chairs", "sintel", "kitti"] = "sintel",
    weights: str = "random",
    steps: int = STEPS,
    batch_size: int = 8,
    crop: tuple[int, int] | None = None,
    learning_rate: float = 2e-4,
    iterations: int = 12,
    stride: int = 1,
    max_size: int | None = None,
    dtype: str = "float32",
    remat: bool = False,
    seed: int = 0,
    pattern: str | None = None,
) -> train.Recipe:
    """With other `steps`, the schedule is stretched to fit; with another `crop`, the student's margins are."""
    usual_crop, smoothness, occlusion, start = SETTINGS[setting]
    clips = open_footage(data, stride=stride, max_size=max_size, pattern=pattern)
    crop, stretch = crop or usual_crop, steps / STEPS
    margins = train.Teaching.margins_for(crop, usual_crop)
    teaching = train.Teaching(0.3, round(31_250 * stretch), round(6250 * stretch), margins)
    model = jaxcorr.load("smurf", weights=weights, iterations=iterations, dtype=dtype, remat=remat, seed=seed)
    return train.Recipe(
        model=model,
        data=footage.crops(clips, crop, margin=128, octaves=(-0.2, 0.6), stretch=0.2, erase=0.5),
        loss=train.Unsupervised(
            smoothness=smoothness, occlusion=occlusion, occlusion_start=round(start * stretch), teaching=teaching
        ),
        optimizer=train.adamw(train.late_decay(learning_rate, steps, 2**-5), weight_decay=0),
        validate=footage.validation(clips, model),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
    )
