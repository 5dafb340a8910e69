"""Adapts a multi-view network's weights to your calibrated photos, with no true depth.

`data` is a scene, or a folder of scenes. The method is by default the one that `weights` fits, or with neither,
`patchmatchnet`. In each of the `rounds`, a teacher's depth is filtered and fused into labels, which the network learns.
The first round's teacher is the method `teacher`, or with `self` the network; after that it is always the network.

References:
    Yang, Alvarez and Liu, "Self-supervised Learning of Depth Inference for Multi-view Stereo", CVPR 2021.
    Xu et al., "Digging into Uncertainty in Self-supervised Multi-view Stereo", ICCV 2021.
"""

import dataclasses
import math
from pathlib import Path
from typing import Any, Literal

import jaxcorr
from jaxcorr import losses, train
from jaxcorr.io.mvsnet import DepthLine
from jaxcorr.registry import find_method
from jaxcorr.train import depth, depth_labels, photos, uncertainty


def recipe(
    workdir: Path,
    data: str,
    weights: str | None = None,
    method: str | None = None,
    steps: int = 600,
    rounds: int = 1,
    batch_size: int = 1,
    crop: tuple[int, int] = (160, 192),
    sources: int = 2,
    planes: int | None = None,
    learning_rate: float = 1e-3,
    teacher: str = "plane-sweep",
    finer: int = 2,
    agreeing: int = 2,
    tolerance: float = 0.02,
    draws: int = 0,
    dropout: float = 0.1,
    max_spread: float = 0.03,
    synthesis: float = 0.0,
    distance: Literal["census", "ssim", "charbonnier", "gradient"] = "census",
    consistency: float = 0.0,
    flow: str = "variational",
    flow_weights: str | None = None,
    smoothness: float = 0.0,
    frozen_statistics: bool = True,
    max_size: int | None = 800,
    depth_line: DepthLine = "auto",
    camera_scale: float | None = None,
    dtype: str = "float32",
    remat: bool = False,
    accumulate: int = 1,
    seed: int = 0,
) -> train.Recipe:
    """`steps` are those of each round. With `rounds=0` there are no labels, only `synthesis` and `consistency`."""
    settings = {name: value for name, value in locals().items() if name != "workdir"}
    options = {"dtype": dtype, "remat": remat} | ({} if planes is None else {"planes": planes})
    model = jaxcorr.load(method or (None if weights else "patchmatchnet"), weights=weights, seed=seed, **options)
    name = find_method(model.method.name, "mvs").name
    if (synthesis or consistency or smoothness) and not model.method.differentiable:
        raise ValueError(f"{name} learns only from labels; leave out synthesis, consistency and smoothness.")
    if any(side % model.model.stride for side in crop):
        raise ValueError(f"{name} needs a crop whose sides are multiples of {model.model.stride}, got {crop}.")
    if not 0 <= rounds <= 20:
        raise ValueError(f"rounds must be from 0 to 20, got {rounds}.")
    first_teacher = model if teacher == "self" else jaxcorr.load(find_method(teacher, "mvs").name)
    if draws and rounds == 1 and not first_teacher.method.is_network:
        raise ValueError(f"Dropout needs a network as the teacher, not {teacher}; set teacher=self, or more rounds.")
    if draws:
        uncertainty.check_dropout(model, draws, dropout)
    how = depth_labels.Labelling(finer, agreeing, tolerance, draws, dropout, max_spread)
    loss = train.SelfSupervised(
        labels=depth.paper_loss(model.model) if rounds else None,
        synthesis=synthesis,
        distance=getattr(losses, f"{distance}_distance"),
        consistency=consistency,
        flow=jaxcorr.load(flow, weights=flow_weights) if consistency else None,
        smoothness=smoothness,
    )
    multiple = math.lcm(32, model.model.stride)
    shots = photos.open_scenes(
        data, max_size=max_size, multiple=multiple, depth_line=depth_line, camera_scale=camera_scale
    )
    plan = train.Recipe(  # It checks the other settings now, and not after hours of labelling.
        model=model,
        data=photos.crops(shots, crop, sources=sources),
        loss=loss,
        optimizer=train.muon(train.one_cycle(learning_rate, steps)),
        validate=photos.validation(shots, model),
        steps=steps,
        batch_size=batch_size,
        accumulate=accumulate,
        frozen_statistics=frozen_statistics,
        seed=seed + rounds,
        log_every=20,
        checkpoint_every=100,
        validate_every=1000,
    )
    if not rounds:
        return plan
    if rounds > 1:  # The earlier rounds are a run of their own, which goes on where it stopped.
        usable = rounds > 2 or first_teacher.method.is_network
        earlier: dict[str, Any] = settings | {"rounds": rounds - 1, "draws": draws if usable else 0}
        model = train.fit(recipe, workdir / f"round{rounds - 1}", **earlier)
    labels = depth_labels.label_scenes(model if rounds > 1 else first_teacher, shots, workdir / "labels", how)
    return dataclasses.replace(plan, model=model, data=photos.crops(shots, crop, sources=sources, labels=labels))
