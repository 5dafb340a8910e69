"""The stages of DDFlow and SelFlow, with the settings of DDFlow's code. None has been run to its end here.

`data` is footage, as for `smurf`. Each stage after `warm-up` starts from the `weights` of an earlier one:

- `warm-up` compares colours, with no mask.
- `teacher` compares the census, with the forward-backward mask.
- `ddflow` keeps that network as the teacher of a student that sees a smaller patch.
- `selflow` also hides superpixels from the student.

References:
    Liu, King, Lyu and Xu, "DDFlow: Learning Optical Flow with Unlabeled Data Distillation", AAAI 2019.
    Liu, Lyu, King and Xu, "SelFlow: Self-Supervised Learning of Optical Flow", CVPR 2019.
"""

from typing import Literal

import jaxcorr
from jaxcorr import losses, models, train
from jaxcorr.data import open_footage
from jaxcorr.train import footage

CROPS = {"sintel": (384, 768), "kitti": (320, 896)}


def recipe(
    data: str,
    stage: Literal["warm-up", "teacher", "ddflow", "selflow"] = "warm-up",
    setting: Literal["sintel", "kitti"] = "sintel",
    weights: str | None = None,
    steps: int | None = None,
    batch_size: int = 4,
    crop: tuple[int, int] | None = None,
    learning_rate: float = 1e-4,
    stride: int = 1,
    max_size: int | None = None,
    dtype: str = "float32",
    remat: bool = False,
    seed: int = 0,
    pattern: str | None = None,
) -> train.Recipe:
    """`weights` may be those of any flow network. Without, it is a `pwcnet` of the design `PWC_UFLOW`."""
    if weights is None and stage != "warm-up":
        raise ValueError(f"The stage {stage} goes on from the one before; add --set weights=FILE.")
    steps = (100_000 if stage == "warm-up" else 300_000) if steps is None else steps
    crop, clips = crop or CROPS[setting], open_footage(data, stride=stride, max_size=max_size, pattern=pattern)
    fresh = {"name": "pwcnet", "weights": "random", "design": models.PWC_UFLOW, "seed": seed}
    model = jaxcorr.load(**({"weights": weights} if weights else fresh), dtype=dtype, remat=remat)

    # The student's patch has about 0.7 of each side, in a size that the network takes.
    half = max(model.model.framing.stride // 2, 1)
    rows, columns = (round(0.15 * side / half) * half for side in crop)
    hidden = 0.05 if stage == "selflow" else 0.0
    teaching = train.Teaching(
        1.0,
        margins=(rows, columns),
        enlarge=False,
        superpixels=hidden,
        where="lost",
        distance=losses.robust_distance,
        teacher=model,
    )
    loss = train.Unsupervised(
        distance=losses.robust_distance if stage == "warm-up" else losses.census_distance,
        smoothness=(0, 0),
        occlusion="none" if stage == "warm-up" else "forward-backward",
        teaching=teaching if stage in ("ddflow", "selflow") else None,
    )
    return train.Recipe(
        model=model,
        data=footage.crops(clips, crop, flip=(0.5, 0.5)),
        loss=loss,
        optimizer=train.adamw(train.halving(learning_rate, range(80_000, steps, 80_000))),
        validate=footage.validation(clips, model),
        steps=steps,
        batch_size=batch_size,
        frozen_statistics=True,
        seed=seed,
        checkpoint_every=5000,
        validate_every=20_000,
    )
