"""SPyNet in PyTorch, with the keys and the results of sniklaus/pytorch-spynet, which is not on PyPI."""

import importlib
import itertools
from typing import Any

torch: Any = importlib.import_module("torch")
functional = torch.nn.functional


class SPyNet(torch.nn.Module):
    """It is called like a model of ptlflow."""

    def __init__(self) -> None:
        super().__init__()

        def step() -> Any:
            convs = [torch.nn.Conv2d(*pair, 7, padding=3) for pair in itertools.pairwise((8, 32, 64, 32, 16, 2))]
            layers = [layer for conv in convs for layer in (conv, torch.nn.ReLU())][:-1]
            return torch.nn.ModuleDict({"moduleBasic": torch.nn.Sequential(*layers)})

        self.moduleBasic = torch.nn.ModuleList(step() for _ in range(6))

    def forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """From `images`, one BGR pair `(1, 2, 3, H, W)`, to `flows`."""
        pair = inputs["images"][0].flip(1)
        size, padded = pair.shape[2:], [side + -side % 32 for side in pair.shape[2:]]
        mean, spread = pair.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        pyramid = [(functional.interpolate(pair, padded, mode="bilinear") - mean) / spread]
        while len(pyramid) < 6 and max(pyramid[-1].shape[2:]) > 32:
            pyramid.append(functional.avg_pool2d(pyramid[-1], 2))
        flow = torch.zeros_like(pyramid[-1][:1, :2])
        for step, pair in zip(self.moduleBasic, reversed(pyramid), strict=False):
            height, width = pair.shape[2:]
            flow = 2 * functional.interpolate(flow, (height, width), mode="bilinear", align_corners=True)
            grid = functional.affine_grid(torch.eye(2, 3).to(pair)[None], flow.shape, align_corners=True)
            grid = grid + 2 * flow.permute(0, 2, 3, 1) / pair.new_tensor([width - 1, height - 1])
            warped = functional.grid_sample(pair[1:], grid, padding_mode="border", align_corners=True)
            flow = flow + step["moduleBasic"](torch.cat([pair[:1], warped, flow], 1))
        ratios = pair.new_tensor([size[1] / padded[1], size[0] / padded[0]])[:, None, None]
        return {"flows": (functional.interpolate(flow, size, mode="bilinear") * ratios)[None]}
