"""MC-CNN with the paper's losses, on whole crops instead of single patches. It has not been run to its end here.

References:
    Žbontar and LeCun, "Stereo Matching by Training a Convolutional Neural Network to Compare Image Patches", JMLR 2016.
"""

from typing import Literal

import jaxcorr
from jaxcorr import losses, train
from jaxcorr.data import open_dataset
from jaxcorr.train import stereo


def recipe(
    data: str,
    dataset: Literal["middlebury-stereo", "kitti2012-stereo", "kitti2015-stereo"] = "middlebury-stereo",
    architecture: Literal["fast", "accurate"] = "fast",
    weights: str = "random",
    steps: int = 30_000,
    batch_size: int = 4,
    crop: tuple[int, int] = (32, 96),
    labels: int = 24,
    learning_rate: float = 1e-3,
    dtype: str = "float32",
    seed: int = 0,
) -> train.Recipe:
    return train.Recipe(
        model=jaxcorr.load("mc-cnn", weights=weights, architecture=architecture, dtype=dtype, seed=seed),
        data=stereo.crops([open_dataset(dataset, data, mask="visible")], crop, labels),
        loss=stereo.supervised(labels, losses.hinge_loss if architecture == "fast" else losses.binary_loss),
        optimizer=train.adamw(train.one_cycle(learning_rate, steps)),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
    )
