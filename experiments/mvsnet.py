"""The papers' schedules for the multi-view networks, on DTU or BlendedMVS. None has been run to its end here.

With other `steps`, the schedule is stretched to fit.

Each network has the loss of its paper. One with no row below, such as your own, gets CasMVSNet's schedule.
"""

from typing import Literal, NamedTuple

import optax

import jaxcorr
from jaxcorr import train
from jaxcorr.data import open_dataset
from jaxcorr.registry import find_method
from jaxcorr.train import depth
from jaxcorr.train.progress import tell


class Paper(NamedTuple):
    """Steps are epochs of DTU's 27,097 examples. At the shares `falls` of them, the rate shrinks by `factor`."""

    steps: int
    batch_size: int
    sources: int
    falls: tuple[float, ...] = ()
    factor: float = 0.5
    planes: int | None = None
    inverse: bool | None = None


CASCADE = Paper(27_000, 16, 2, (10 / 16, 12 / 16, 14 / 16))
PAPERS = {
    "mvsnet": Paper(100_000, 1, 2, planes=256),
    "r-mvsnet": Paper(100_000, 1, 2, planes=192),
    "patchmatchnet": Paper(54_000, 4, 4),
    "aa-rmvsnet": Paper(68_000, 4, 6, inverse=False),
    "casmvsnet": CASCADE,
    "cvp-mvsnet": Paper(46_000, 16, 2, (10 / 27, 12 / 27, 14 / 27, 20 / 27)),
    "ucsnet": Paper(102_000, 16, 2, (2 / 6, 3 / 6, 4 / 6, 5 / 6), 0.625),
    "transmvsnet": Paper(54_000, 8, 4, (6 / 16, 8 / 16, 12 / 16)),
}


def recipe(
    data: str,
    dataset: Literal["dtu", "blendedmvs", "mvsnet"] = "dtu",
    method: str = "mvsnet",
    weights: str | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    sources: int | None = None,
    planes: int | None = None,
    inverse: bool | None = None,
    crop: tuple[int, int] | None = None,
    learning_rate: float = 1e-3,
    dtype: str = "float32",
    remat: bool = False,
    seed: int = 0,
) -> train.Recipe:
    """`dataset=mvsnet` is one scene of your own in that layout."""
    method = find_method(method.lower(), "mvs").name
    paper = PAPERS.get(method, CASCADE)
    steps, sources = paper.steps if steps is None else steps, paper.sources if sources is None else sources
    planes = paper.planes if planes is None else planes
    inverse = paper.inverse if inverse is None else inverse
    options = {name: value for name, value in {"planes": planes, "inverse": inverse}.items() if value is not None}
    model = jaxcorr.load(method, weights=weights or "random", dtype=dtype, remat=remat, seed=seed, **options)
    decay = optax.exponential_decay(learning_rate, max(steps // 10, 1), 0.9)
    if method in ("mvsnet", "r-mvsnet"):
        optimizer = optax.inject_hyperparams(optax.rmsprop)(decay, eps=1e-10, initial_scale=1.0)  # As in TensorFlow.
    else:
        falls = {max(round(share * steps), 1): paper.factor for share in paper.falls}
        stepped = optax.piecewise_constant_schedule(learning_rate, falls) if falls else learning_rate
        optimizer = optax.inject_hyperparams(optax.adam)(decay if method == "aa-rmvsnet" else stepped)
    own = open_dataset(dataset, data, sources=sources)
    for note in own.notes:
        tell(note)
    crop = crop or ((576, 768) if dataset == "blendedmvs" else (512, 640))
    return train.Recipe(
        model=model,
        data=depth.crops([own], crop, sources=sources, colour=0.0 if dataset == "dtu" else 0.3),
        loss=depth.focal(0) if (method, dataset) == ("transmvsnet", "dtu") else depth.paper_loss(model.model),
        optimizer=optimizer,
        validate=depth.validation(depth.held_out(own, limit=100)),
        steps=steps,
        batch_size=paper.batch_size if batch_size is None else batch_size,
        seed=seed,
        checkpoint_every=5000,
        validate_every=10_000,
    )
