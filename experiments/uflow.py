"""UFlow from scratch, with the settings that its authors released. It has not been run to its end here.

`data` is footage, as for `smurf`. The result is a `pwcnet` of the design `PWC_UFLOW`.

References:
    Jonschkowski et al., "What Matters in Unsupervised Optical Flow", ECCV 2020.
"""

from typing import Literal

import jaxcorr
from jaxcorr import models, train
from jaxcorr.data import open_footage
from jaxcorr.losses.occlusion import Occlusion
from jaxcorr.train import footage

# The crop, the weights of first- and second-order smoothness, the occlusion mask, and the chance of a vertical flip.
SETTINGS: dict[str, tuple[tuple[int, int], tuple[float, float], Occlusion, float]] = {
    "sintel": ((448, 1024), (4.0, 0.0), "range-map", 0.5),
    "kitti": ((352, 1216), (0.0, 2.0), "forward-backward", 0.0),
}


def recipe(
    data: str,
    setting: Literal["sintel", "kitti"] = "sintel",
    weights: str = "random",
    steps: int = 1_000_000,
    batch_size: int = 1,
    crop: tuple[int, int] | None = None,
    learning_rate: float = 1e-4,
    stride: int = 1,
    max_size: int | None = None,
    dtype: str = "float32",
    remat: bool = False,
    seed: int = 0,
    pattern: str | None = None,
) -> train.Recipe:
    """With other `steps`, the schedule is stretched to fit; with another `crop`, the student's margins are."""
    usual_crop, smoothness, occlusion, upside_down = SETTINGS[setting]
    crop, clips = crop or usual_crop, open_footage(data, stride=stride, max_size=max_size, pattern=pattern)
    margins = train.Teaching.margins_for(crop, usual_crop)
    teaching = train.Teaching(0.6, steps // 2, steps // 10, margins)
    start = steps // 5 if occlusion == "forward-backward" else 0
    model = jaxcorr.load("pwcnet", weights=weights, design=models.PWC_UFLOW, dtype=dtype, remat=remat, seed=seed)
    return train.Recipe(
        model=model,
        data=footage.crops(clips, crop, flip=(0.5, upside_down)),
        loss=train.Unsupervised(smoothness=smoothness, occlusion=occlusion, occlusion_start=start, teaching=teaching),
        optimizer=train.adamw(learning_rate, weight_decay=0),
        validate=footage.validation(clips, model),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        checkpoint_every=5000,
        validate_every=20_000,
    )
