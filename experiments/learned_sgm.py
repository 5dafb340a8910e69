"""The recipe of the weights of `learned-sgm` that come with jaxcorr: generated scenes, and Middlebury 2005 and 2006.

They are the result of three runs, whose settings docs/stereo-networks.md gives.
"""

import jaxcorr
from jaxcorr import train
from jaxcorr.data import middlebury_training
from jaxcorr.train import stereo


def recipe(
    data: str,
    through_sgm: bool = True,
    weights: str = "random",
    rough: float = 0.0,
    steps: int = 3200,
    batch_size: int = 2,
    crop: tuple[int, int] = (64, 160),
    labels: int = 40,
    learning_rate: float = 2e-3,
    dtype: str = "float32",
    seed: int = 0,
) -> train.Recipe:
    """`data` holds `middlebury2005` and `middlebury2006`. Without `through_sgm`, the loss is on the cost before it."""
    real, held_out = middlebury_training(data)
    return train.Recipe(
        model=jaxcorr.load("learned-sgm", weights=weights, dtype=dtype, seed=seed),
        data=stereo.crops(
            [stereo.in_memory(real), stereo.scenes(10_000)], crop, labels, weights=(0.85, 0.15), rough=rough
        ),
        loss=stereo.supervised(labels, volumes={"cost": 1.0, "raw_cost": 0.1} if through_sgm else {"raw_cost": 1.0}),
        optimizer=train.muon(train.one_cycle(learning_rate, steps)),
        validate=stereo.validation({"validation": held_out}, max_disparity=80),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        checkpoint_every=200,
        validate_every=steps,
    )
