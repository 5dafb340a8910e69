"""The papers' schedules for the multi-view networks, on DTU or BlendedMVS. None has been run to its end here.

With other `steps`, the schedule is stretched to fit.

References:
    Yao et al., "MVSNet", ECCV 2018; Yao et al., "Recurrent MVSNet", CVPR 2019; Wang et al., "PatchmatchNet", CVPR 2021.
"""

from typing import Literal

import optax

import jaxcorr
from jaxcorr import train
from jaxcorr.data import open_dataset
from jaxcorr.train import depth

# Steps, batch size, source views, and the network's options.
PAPERS = {
    "mvsnet": (100_000, 1, 2, {"planes": 256}),
    "r-mvsnet": (100_000, 1, 2, {"planes": 192}),
    "patchmatchnet": (54_000, 4, 4, {}),
}


def recipe(
    data: str,
    dataset: Literal["dtu", "blendedmvs", "mvsnet"] = "dtu",
    method: Literal["mvsnet", "r-mvsnet", "patchmatchnet"] = "mvsnet",
    weights: str | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    sources: int | None = None,
    planes: int | None = None,
    crop: tuple[int, int] | None = None,
    learning_rate: float = 1e-3,
    dtype: str = "float32",
    remat: bool = False,
    seed: int = 0,
) -> train.Recipe:
    """`dataset=mvsnet` is one scene of your own in that layout."""
    usual_steps, usual_batch, usual_sources, options = PAPERS[method]
    steps, sources = usual_steps if steps is None else steps, usual_sources if sources is None else sources
    options = options | ({} if planes is None else {"planes": planes})
    if method == "patchmatchnet":
        optimizer = optax.inject_hyperparams(optax.adam)(learning_rate)
    else:
        decay = optax.exponential_decay(learning_rate, max(steps // 10, 1), 0.9)
        optimizer = optax.inject_hyperparams(optax.rmsprop)(decay, eps=1e-10, initial_scale=1.0)  # As in TensorFlow.
    own = open_dataset(dataset, data, sources=sources)
    crop = crop or ((576, 768) if dataset == "blendedmvs" else (512, 640))
    return train.Recipe(
        model=jaxcorr.load(method, weights=weights or "random", dtype=dtype, remat=remat, seed=seed, **options),
        data=depth.crops([own], crop, sources=sources, colour=0.0 if dataset == "dtu" else 0.3),
        loss=depth.classification() if method == "r-mvsnet" else depth.regression(),
        optimizer=optimizer,
        validate=depth.validation(depth.held_out(own, limit=100)),
        steps=steps,
        batch_size=usual_batch if batch_size is None else batch_size,
        seed=seed,
        checkpoint_every=5000,
        validate_every=10_000,
    )
