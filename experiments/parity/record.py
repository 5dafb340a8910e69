"""Records what the PyTorch networks give on drawn weights, and how PyTorch saves tensors, as fixtures for the tests.

Run it in the peers' environment, from the repository's root: `.venv-torch/bin/python -m experiments.parity.record`.
Arguments name the cases to record; by default all.
"""

import argparse
import importlib
import json
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from experiments.benchmarks.torch_spynet import SPyNet
from experiments.parity.draw import draw_pair, draw_weights

torch: Any = importlib.import_module("torch")

SUBSAMPLING = 5

# The odd sizes exercise ptlflow's padding and stretching; the large ones are convolved by Winograd's algorithm.
CASES = {
    "torchvision-raft_large": (136, 168),
    "torchvision-raft_small": (136, 168),
    "ptlflow-raft": (357, 371),
    "ptlflow-raft_small": (131, 157),
    "ptlflow-pwcnet": (181, 203),
    "ptlflow-pwcnet_nodc": (97, 131),
    "ptlflow-flownets": (97, 131),
    "ptlflow-flownetc": (97, 131),
    "ptlflow-flownet2": (97, 131),
    "ptlflow-liteflownet": (97, 131),
    "ptlflow-irr_pwc": (97, 131),
    "ptlflow-maskflownet": (97, 131),
    "ptlflow-maskflownet_s": (97, 131),
    "ptlflow-vcn": (251, 259),
    "ptlflow-dicl": (141, 131),
    "sniklaus-spynet": (41, 523),
}


def _steady_sampling(image: Any, *args: Any, sample: Any = torch.nn.functional.grid_sample, **options: Any) -> Any:
    """ptlflow's LiteFlowNet and IRR-PWC keep a warped pixel if a warped image of ones is 1 there.

    Rounding makes that 0.99999994 at pixels all over the frame, and others for any change in the last bit of the flow.
    """
    result = sample(image, *args, **options)
    return torch.where(result >= 0.9999, 1.0, result) if (image == 1).all() else result


def _record_network(case: str, size: tuple[int, int]) -> None:
    library, name = case.split("-")
    if library == "torchvision":
        model = getattr(importlib.import_module("torchvision.models.optical_flow"), name)().eval()
    elif library == "sniklaus":
        model = SPyNet()
    else:
        model = importlib.import_module("ptlflow").get_model(name).eval()
        model.iters = 12
    shapes = {key: list(value.shape) for key, value in model.state_dict().items()}
    model.load_state_dict({key: torch.tensor(value) for key, value in draw_weights(shapes).items()})
    images = torch.tensor(draw_pair(*size)).permute(0, 3, 1, 2)
    extras = {}
    with torch.inference_mode(), mock.patch("torch.nn.functional.grid_sample", _steady_sampling):
        if library == "torchvision":
            flow = model(*(2 * images[:, None] - 1))[-1][0]
        else:
            outputs = model({"images": images.flip(1)[None]})
            flow = outputs["flows"][0, 0]
            if "occs" in outputs:
                extras["occlusion"] = outputs["occs"][0, 0, 0].numpy()[::SUBSAMPLING, ::SUBSAMPLING]
    np.savez_compressed(
        Path("tests/models/fixtures", f"{case}.npz"),
        flow=flow.permute(1, 2, 0).numpy()[::SUBSAMPLING, ::SUBSAMPLING],
        subsampling=SUBSAMPLING,
        size=size,
        shapes=json.dumps(shapes),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        **extras,
    )


def _record_checkpoints() -> None:
    base = torch.arange(24.0).reshape(2, 3, 4)
    weights = {
        "whole": torch.nn.Parameter(base),
        "view": base[1:, ::2].transpose(1, 2),
        "half": base.half(),
        "bfloat": base.bfloat16(),
        "count": torch.tensor(7),
        "empty": torch.zeros(0, 3),
    }
    content = {
        "epoch": 3,
        "best": np.float64(1.5),
        "arguments": argparse.Namespace(rate=0.1),
        "hyper_parameters": {"extra_params": {"listed": [0.25, 0.5], "tensor": base[0, 1], "name": "text"}},
        "optimizer": {"state": {0: {"step": torch.tensor(5.0)}}},
        "state_dict": {f"module.{key}": value for key, value in weights.items()},
    }
    for name, zipped in (("zip", True), ("legacy", False)):
        torch.save(content, f"tests/io/fixtures/{name}.pt", _use_new_zipfile_serialization=zipped)


if __name__ == "__main__":
    _record_checkpoints()
    for case in sys.argv[1:] or CASES:
        _record_network(case, CASES[case])
