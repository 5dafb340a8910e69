"""Records what the authors' Caffe definitions of FlowNet2 and LiteFlowNet give on drawn weights, as fixtures.

Caffe itself is not needed: this reads a deploy prototxt and runs its layers in NumPy, with no code of jaxcorr. From
the repository's root:

    python -m experiments.parity.caffe flownet2 FlowNet2_deploy.prototxt.template
    python -m experiments.parity.caffe liteflownet LiteFlowNet/models/testing/deploy.prototxt

The weights have the keys of the ptlflow fixture of the same network. Maps are `(C, H, W)`.
"""

import collections
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.ndimage import map_coordinates

from experiments.parity.draw import draw_pair, draw_weights

SIZE, SUBSAMPLING = (64, 128), 3
ERROR_GAIN = 1000  # Of the brightness error in LiteFlowNet's smoothing, which the drawn weights would all but ignore.
_FIXTURES = Path("tests/models/fixtures")
_CHAIRS_MEAN = (0.411618, 0.434631, 0.454253)  # Blue first, as pytorch-liteflownet has it from the authors' file.

Map = Float[np.ndarray, "_C _H _W"]
Layer = dict[str, list[str]]
Weights = dict[str, tuple[np.ndarray, Any]]


def _layers(text: str) -> list[Layer]:
    """Each layer's fields, with the nesting flattened. So the first `type` is the layer's own."""
    layers = []
    for block in re.split(r"\blayer\s*\{", re.sub(r"#.*", "", text))[1:]:
        layers.append(layer := collections.defaultdict(list))
        for key, value in re.findall(r'(\w+):\s*"?([^\s"}]*)', block):
            layer[key].append(value)
    return layers


def _number(layer: Layer, *keys: str, default: int = 0) -> int:
    return next((int(layer[key][0]) for key in keys if layer[key]), default)


def _windows(x: Map, size: tuple[int, ...], pad: tuple[int, ...], stride: int = 1) -> Float[np.ndarray, "C h w m n"]:
    padded = np.pad(x, [(0, 0), *((side, side) for side in pad)])
    return np.lib.stride_tricks.sliding_window_view(padded, size, axis=(1, 2))[:, ::stride, ::stride]


def _convolve(layer: Layer, x: Map, kernel: np.ndarray) -> Map:
    pad = _number(layer, "pad_h", "pad"), _number(layer, "pad_w", "pad")
    windows = _windows(x, kernel.shape[2:], pad, _number(layer, "stride", default=1))
    return np.tensordot(kernel, windows, ((1, 2, 3), (0, 3, 4)))


def _deconvolve(layer: Layer, x: Map, kernel: np.ndarray) -> Map:
    """All have a side of 4, a stride of 2 and a padding of 1."""
    taps = np.einsum("chw,comn->mnchw" if layer["group"] else "chw,comn->mnohw", x, kernel, optimize=True)
    out = np.zeros((taps.shape[2], 2 * x.shape[1] + 2, 2 * x.shape[2] + 2))
    for row, column in np.ndindex(4, 4):
        out[:, row : row + 2 * x.shape[1] : 2, column : column + 2 * x.shape[2] : 2] += taps[row, column]
    return out[:, 1:-1, 1:-1]


def _correlate(layer: Layer, first: Map, second: Map) -> Map:
    reach, stride, step = (_number(layer, key) for key in ("max_displacement", "stride_1", "stride_2"))
    others = _windows(second, (2 * reach + 1,) * 2, (reach,) * 2, stride)[..., ::step, ::step]
    products = np.einsum("chw,chwmn->mnhw", first[:, ::stride, ::stride], others) / len(first)
    return products.reshape(-1, *products.shape[2:])


def _rescale(kind: str, x: Map, size: tuple[int, ...]) -> Map:
    """Triangle filters. `Accum` and `Downsample` keep the corner pixels in place, and the latter widens its filter."""

    def matrix(old: int, new: int) -> np.ndarray:
        if kind == "NEAREST":
            return np.eye(old)[np.arange(new) * old // new]
        centres = (np.arange(new) + 0.5) * old / new - 0.5 if kind == "LINEAR" else np.linspace(0, old - 1, new)
        width = (old - 1) / (new - 1) if kind == "Downsample" else 1
        weights = np.maximum(1 - np.abs(np.arange(old) - centres[:, None]) / width, 0)
        return weights / weights.sum(axis=1, keepdims=True)

    return matrix(x.shape[1], size[0]) @ x @ matrix(x.shape[2], size[1]).T


def _sample(x: Map, places: Map, mode: Any) -> Map:
    return np.stack([map_coordinates(plane, places[::-1], order=1, mode=mode) for plane in x])


def _grid(x: Map) -> Map:
    return np.indices(x.shape[1:], float)[::-1]


def _apply(layer: Layer, inputs: list[Any], weights: Weights) -> list[Any]:
    x, kind = inputs[0], layer["type"][0]
    match kind:
        case "Convolution" | "Deconvolution" if layer["name"][0] in weights:
            kernel, bias = weights[layer["name"][0]]
            apply = _convolve if kind == "Convolution" else _deconvolve
            return [apply(layer, each, kernel) + np.reshape(bias, (-1, 1, 1)) for each in inputs]
        case "Convolution":  # Those without weights sum the channels, or rescale the flow by 1.
            return [x if "diagonal" in layer["type"] else x.sum(axis=0, keepdims=True)]
        case "ReLU":
            return [np.where(x > 0, x, float(layer["negative_slope"][0]) * x)]
        case "Eltwise" if layer["operation"] == ["PROD"]:
            return [x * inputs[1]]
        case "Eltwise" | "Bias":
            return [sum(float(k) * each for k, each in zip(layer["coeff"] or (1, 1), inputs, strict=True))]
        case "Concat":
            return [np.concatenate(inputs)]
        case "Slice":
            return [x[:1], x[1:]]
        case "Reduction":
            return [float(layer["coeff"][0]) * x.mean()]
        case "Im2col":
            side = _number(layer, "kernel_size")
            return [_windows(x, (side, side), (side // 2,) * 2)[0].reshape(*x.shape[1:], -1).transpose(2, 0, 1)]
        case "Correlation":
            return [_correlate(layer, *inputs)]
        case "ChannelNorm":
            return [np.linalg.norm(x, axis=0, keepdims=True)]
        case "NegSquare":
            return [-(x**2)]
        case "ExpMax":
            return [np.exp(x - x.max(axis=0))]
        case "Power":
            return [x ** float(layer["power"][0])]
        case "Grid":
            return [_grid(x)]
        case "Warp":
            return [_sample(x, inputs[1], "grid-constant")]
        case "FlowWarp":
            places = _grid(x) + inputs[1]
            inside = (places >= 0) & (places < np.reshape(x.shape[:0:-1], (2, 1, 1)))
            return [_sample(x, places, "nearest") * inside.all(axis=0)]
        case "Resample" | "Accum" | "Downsample":
            return [_rescale(layer["type"][-1], x, inputs[1].shape[1:] if inputs[1:] else SIZE)]
    raise NotImplementedError(kind)


def _modules(arrays: dict[str, np.ndarray], pattern: str) -> Iterator[tuple[np.ndarray, Any]]:
    """The kernels whose keys start so, in PyTorch's order, with their biases."""
    keys = (key for key in arrays if re.match(pattern, key) and key.endswith(".weight"))
    return ((arrays[key].copy(), arrays.get(key.removesuffix("weight") + "bias", 0)) for key in keys)


def _flownet2_weights(names: list[str], arrays: dict[str, np.ndarray]) -> Weights:
    """Undoes the conversion of NVIDIA's flownet2-pytorch, which reverses the colours in each first kernel."""
    parts = {"net2_": "flownets_1", "net3_": "flownets_2", "netsd_": "flownets_d", "fuse_": "flownetfusion"}
    kinds = {"upsample": "upsampled", "deconv": "deconv", "interconv": "inter", "Convolution|predict": "predict"}
    queues, weights = {}, {}
    for name in names[:-1]:
        part = next((theirs for ours, theirs in parts.items() if name.startswith(ours)), "flownetc")
        kind = next((theirs for ours, theirs in kinds.items() if re.search(ours, name)), "conv")
        weights[name] = next(queues.setdefault((part, kind), _modules(arrays, rf"{part}\.{kind}")))
    for name, images in {"conv1": 1, "net2_conv1": 3, "net3_conv1": 3, "netsd_conv0": 2, "fuse_conv0": 1}.items():
        kernel = weights[name][0]
        kernel[:, : 3 * images] = kernel[:, np.arange(3 * images).reshape(-1, 3)[:, ::-1].ravel()]
    return weights


def _liteflownet_weights(names: list[str], arrays: dict[str, np.ndarray]) -> Weights:
    """ptlflow's kernels are Caffe's, unchanged."""
    parts = [rf"{part}_nets\.{level}" for level in range(5) for part in ("matching", "subpixel", "regularization")]
    parts = ["feature_net", *parts[:-3], "feat2_conv", *parts[-3:]]
    learned = [name for name in names[:-1] if not name.startswith(("sum_", "scaled_flow0"))]
    weights = dict(zip(learned, (module for part in parts for module in _modules(arrays, part)), strict=True))
    for level in range(2, 7):
        weights[f"conv1_R_L{level}"][0][:, 0] *= ERROR_GAIN
    return weights


def record(network: str, prototxt: Path) -> None:
    """Writes the fixture `caffe-NETWORK.npz`."""
    layers = _layers(prototxt.read_text())
    names = [layer["name"][0] for layer in layers if layer["type"][0] in ("Convolution", "Deconvolution")]
    arrays = draw_weights(json.loads(str(np.load(_FIXTURES / f"ptlflow-{network}.npz")["shapes"])))
    weights = (_flownet2_weights if network == "flownet2" else _liteflownet_weights)(names, arrays)
    pair = 255 * draw_pair(*SIZE)[..., ::-1].transpose(0, 3, 1, 2).astype(float)
    blobs, outputs = {"img0": pair[0], "img1": pair[1]}, []
    for layer in layers:
        if (kind := layer["type"][0]) in ("ImageData", "Silence", "FLOWriter"):
            continue
        inputs = [blobs[name] for name in layer["bottom"]]
        if kind == "Downsample":  # As in the training prototxt. That for testing starts the two coarsest from level 4.
            inputs[0] = blobs[f"{layer['bottom'][0][:4]}_nomean_resize"]
        if kind == "DataAugmentation":  # It subtracts the training set's mean, which FlowNet2's conversion has lost.
            mean = inputs[0].mean(axis=(1, 2)) if network == "flownet2" else _CHAIRS_MEAN
            outputs = [inputs[0] - np.reshape(mean, (3, 1, 1))]
        else:
            outputs = _apply(layer, inputs, weights)
        blobs.update(zip(layer["top"], outputs, strict=True))
    flow = outputs[0].transpose(1, 2, 0)[::SUBSAMPLING, ::SUBSAMPLING].astype(np.float32)
    np.savez_compressed(_FIXTURES / f"caffe-{network}.npz", flow=flow, subsampling=SUBSAMPLING, size=SIZE)


if __name__ == "__main__":
    record(sys.argv[1], Path(sys.argv[2]))
