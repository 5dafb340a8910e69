"""A multi-view network from scratch on generated scenes. The defaults suit MVSNet for 15 minutes on a CPU."""

import jaxcorr
from jaxcorr import train
from jaxcorr.registry import find_method
from jaxcorr.train import depth


def recipe(
    steps: int = 3000,
    batch_size: int = 2,
    size: tuple[int, int] = (96, 128),
    sources: int = 2,
    planes: int = 16,
    learning_rate: float = 2e-3,
    dtype: str = "float32",
    seed: int = 0,
    method: str = "mvsnet",
    colour: float = 0.2,
) -> train.Recipe:
    known = find_method(method, "mvs").defaults
    sweep = {name: value for name, value in {"planes": planes, "inverse": True}.items() if name in known}
    model = jaxcorr.load(method, weights="random", dtype=dtype, seed=seed, **sweep)
    return train.Recipe(
        model=model,
        data=depth.scenes(size, colour=colour, sources=sources, shapes=5),
        loss=depth.paper_loss(model.model),
        optimizer=train.muon(train.one_cycle(learning_rate, steps)),
        validate=depth.validation({"generated": depth.held_out_scenes(32, size, sources=sources, shapes=5)}),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        log_every=50,
        checkpoint_every=250,
        validate_every=250,
    )
