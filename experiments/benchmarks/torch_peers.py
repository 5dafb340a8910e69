"""The PyTorch networks, with random weights, for timing. This file runs in an environment of its own."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

torch: Any = importlib.import_module("torch")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.benchmark = True  # XLA also tries several algorithms for each convolution.


def device_peak() -> int:
    """The most GPU memory that tensors have held, in bytes."""
    return torch.cuda.max_memory_allocated()


def _trainer(model: Any, iterations: int) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """One step of a torchvision RAFT on a batch of frames and their flow."""
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=4e-4, weight_decay=1e-4)

    def learn(frames: np.ndarray, flow: np.ndarray) -> np.ndarray:
        images = 2 * torch.from_numpy(frames).to(DEVICE).permute(1, 0, 4, 2, 3).contiguous() - 1
        truth = torch.from_numpy(flow).to(DEVICE).permute(0, 3, 1, 2)
        estimates = model(*images, num_flow_updates=iterations)
        loss: Any = sum(0.8**age * (estimate - truth).abs().mean() for age, estimate in enumerate(estimates[::-1]))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.detach().cpu().numpy()

    return learn


def load(name: str, training_batch: int = 0, iterations: int = 12) -> Callable[..., np.ndarray]:
    """A network such as `torchvision raft_large` or `ptlflow pwcnet`, from uint8 RGB to flow; or `PyTorch MVSNet`."""
    if name == "PyTorch MVSNet":
        return importlib.import_module("torch_mvsnet").load(DEVICE)
    library, model_name = name.split()
    if library == "torchvision":
        model = getattr(importlib.import_module("torchvision.models.optical_flow"), model_name)()
    elif name == "PyTorch SPyNet":
        model = importlib.import_module("torch_spynet").SPyNet()
    else:
        model = importlib.import_module("ptlflow").get_model(model_name)
    model = model.to(DEVICE).eval()
    if training_batch:
        return _trainer(model, iterations)

    @torch.inference_mode()
    def solve(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        images = torch.from_numpy(np.stack([first, second])).to(DEVICE).permute(0, 3, 1, 2).contiguous() / 255
        if library == "torchvision":
            flow = model(*(2 * images[:, None] - 1), num_flow_updates=iterations)[-1][0]
        else:
            flow = model({"images": images.flip(1)[None]})["flows"][0, 0]
        return flow.permute(1, 2, 0).cpu().numpy()

    return solve
