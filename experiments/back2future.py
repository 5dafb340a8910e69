"""Back2Future's stages, with the settings of its authors' code. None has been run to its end here.

`data` is footage, as for `smurf`. The stage `hard` starts from scratch, and wants footage of steady motion. `sintel`
and `kitti` go on from its `weights`, with a flow of its own to the past.

References:
    Janai, Güney, Ranjan, Black and Geiger, "Unsupervised Learning of Multi-Frame Optical Flow with Occlusions",
    ECCV 2018.
"""

from typing import Any, Literal

import jaxcorr
from jaxcorr import losses, train
from jaxcorr.data import open_footage
from jaxcorr.layers.pyramids import FLOW_UNIT
from jaxcorr.train import footage

# The crop, the steps, the learning rate, the distance, the photometric term's weight, and those of smoothness.
STAGES = {
    "hard": ((320, 640), 10_000, 1e-4, losses.charbonnier_distance, 1, (2.0, 0.0)),
    "sintel": ((384, 640), 1_000_000, 1e-5, losses.charbonnier_distance, 4, (0.0, 0.1)),
    "kitti": ((320, 640), 1_000_000, 1e-5, losses.gradient_distance, 2, (0.0, 0.1)),
}
# The authors' images are standardised, by about 0.225, and their terms are sums over channels, components and axes.
# Their flow counts in PWC-Net's unit.
PHOTOMETRIC, SMOOTHNESS, OCCLUSION = 3 / 0.225, 4 / FLOW_UNIT, 4


def soften(model: Any) -> Any:
    """The decoders of the past start as copies of those of the future."""
    params = dict(model.variables["params"])
    params |= {name.replace("future", "past"): params[name] for name in params if name.startswith("future")}
    return model.replace(velocity="soft", variables={"params": params})


def recipe(
    data: str,
    stage: Literal["hard", "sintel", "kitti"] = "hard",
    weights: str | None = None,
    steps: int | None = None,
    batch_size: int = 8,
    crop: tuple[int, int] | None = None,
    learning_rate: float | None = None,
    stride: int = 1,
    max_size: int | None = None,
    dtype: str = "float32",
    remat: bool = False,
    seed: int = 0,
    pattern: str | None = None,
) -> train.Recipe:
    usual_crop, usual_steps, usual_rate, distance, photometric, (first, second) = STAGES[stage]
    if weights is None and stage != "hard":
        raise ValueError(f"The stage {stage} goes on from the stage hard; add --set weights=FILE.")
    steps = usual_steps if steps is None else steps
    clips = open_footage(data, frames=3, stride=stride, max_size=max_size, pattern=pattern)
    fresh = {} if weights else {"velocity": "hard", "seed": seed}
    model = jaxcorr.load("back2future", weights=weights or "random", dtype=dtype, remat=remat, **fresh)
    model = soften(model) if stage != "hard" and model.options["velocity"] == "hard" else model
    unit = 1 / (PHOTOMETRIC * photometric)
    loss = train.ThreeFrames(
        distance,
        (first * SMOOTHNESS * unit, second * SMOOTHNESS * unit),
        occlusion_smoothness=0.1 * OCCLUSION * unit,
        prior=0.1 * unit,
        velocity=1e-4 / FLOW_UNIT * unit,
    )
    rate = usual_rate if learning_rate is None else learning_rate
    return train.Recipe(
        model=model,
        data=footage.crops(clips, crop or usual_crop, colour=0),
        loss=loss,
        optimizer=train.adamw(train.halving(rate, range(200_000, steps, 200_000)), weight_decay=0),
        validate=footage.validation(clips, model),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
    )
