"""MVSNet's layers in PyTorch, as a peer for timing. This file runs in the environment of `torch_peers`.

It builds the volume as PyTorch users do: `grid_sample` over all planes at once, summed in place, view by view.
"""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

torch: Any = importlib.import_module("torch")
nn = torch.nn


def _unit(kind: Any, inputs: int, outputs: int, size: int = 3, stride: int = 1, **more: int) -> Any:
    norm = nn.BatchNorm2d if kind is nn.Conv2d else nn.BatchNorm3d
    return nn.Sequential(
        kind(inputs, outputs, size, stride, size // 2, bias=False, **more), norm(outputs), nn.ReLU(True)
    )


def _layers() -> Any:
    sizes = [(3, 8), (8, 8), (8, 16, 5, 2), (16, 16), (16, 16), (16, 32, 5, 2), (32, 32)]
    parts = {
        "features": nn.Sequential(*(_unit(nn.Conv2d, *size) for size in sizes), nn.Conv2d(32, 32, 3, padding=1)),
        "first": _unit(nn.Conv3d, 32, 8),
        "last": nn.Conv3d(8, 1, 3, padding=1),
    }
    for n in (8, 16, 32):
        parts[f"down{n}"] = nn.Sequential(_unit(nn.Conv3d, n, 2 * n, stride=2), _unit(nn.Conv3d, 2 * n, 2 * n))
        parts[f"up{n}"] = _unit(nn.ConvTranspose3d, 2 * n, n, stride=2, output_padding=1)
    return nn.ModuleDict(parts)


def _variance(features: list[Any], projections: Any, depths: Any) -> Any:
    (height, width), device = features[0].shape[2:], depths.device
    pixels = torch.ones(3, height, width, device=device)
    pixels[0], pixels[1] = torch.arange(width), torch.arange(height)[:, None]
    total = features[0][:, :, None].repeat(1, 1, len(depths), 1, 1)
    squares = total**2
    for source, motion in zip(features[1:], projections[1:] @ projections[0].inverse(), strict=True):
        points = depths[:, None, None] * (motion[:3, :3] @ pixels.flatten(1)).T + motion[:3, 3]
        grid = points[..., :2] / points[..., 2:] * (2 / torch.tensor([width - 1, height - 1], device=device)) - 1
        warped = nn.functional.grid_sample(source, grid[None], align_corners=True).view_as(total)
        total += warped
        squares.addcmul_(warped, warped)
        del warped
    return squares.div_(len(features)).sub_(total.div_(len(features)).square_())


def load(device: str, planes: int = 192) -> Callable[[Any], np.ndarray]:
    """From uint8 images, cameras and a range to depth at the images' size, with random weights and no refinement."""
    net = _layers().to(device).eval()

    def regularise(x: Any, width: int = 8) -> Any:
        return x if width == 64 else x + net[f"up{width}"](regularise(net[f"down{width}"](x), 2 * width))

    @torch.inference_mode()
    def solve(views: Any) -> np.ndarray:
        images, (intrinsics, rotation, translation), depth_range = views
        projections = np.tile(np.eye(4, dtype=np.float32), (len(images), 1, 1))
        projections[:, :3] = intrinsics / [[4], [4], [1]] @ np.concatenate([rotation, translation[..., None]], axis=2)
        depths = torch.linspace(*depth_range, planes, device=device)
        pictures = torch.from_numpy(images).to(device).permute(0, 3, 1, 2).contiguous() / 255
        features = [net["features"](picture[None]) for picture in pictures]
        first = net["first"](_variance(features, torch.from_numpy(projections).to(device), depths))
        depth = (net["last"](regularise(first)).softmax(2) * depths[:, None, None]).sum(2)
        return nn.functional.interpolate(depth, images.shape[1:3], mode="bilinear")[0, 0].cpu().numpy()

    return solve
