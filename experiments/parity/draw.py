"""Weights and images from a seed, which the peers and the tests can both draw. This file needs only NumPy."""

import math
import re
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

# Kernels keep the variance of what passes through a ReLU. These are scaled further, so that the flow is some pixels.
_GAINS = {
    r"flownet.*predict_flow": 0.3,
    r"flow_head\.conv2": 0.3,
    r"predict_flow|dc_conv7|upfeat": 0.5,
    r"gru": 0.5,
    r"regularization\.\d\.(conv0|prob)|cost_regularization\.conv_0": 5,
    r"offset_mask": 0.3,
    r"pred_flow|Basic\.8": 0.1,
    r"subpixel.*flow_net\.6|\.dist": 0.3,
    r"up_flow|up_corr": 1.5,
    r"conv_last|networks\.convs\.6|out_convs": 0.5,
    r"f\d\.conv.*conv2\.conv1": 0.5,
    r"dap_layer|match\.5|context_net\d\.\d\.weight": 0.5,
}


def _generator(name: str) -> np.random.RandomState:
    """NumPy promises that this older generator's numbers never change."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def draw_weights(shapes: Mapping[str, Sequence[int]]) -> dict[str, np.ndarray]:
    """A value for each of a PyTorch module's keys, which depends only on its name and shape."""

    def draw(key: str, shape: Sequence[int]) -> np.ndarray:
        # The original RAFT has two names for the normalisation of a shortcut.
        noise = np.asarray(_generator(key.replace(".norm3.", ".downsample.1.")).standard_normal(tuple(shape)))
        if len(shape) > 1:
            gain = next((gain for pattern, gain in _GAINS.items() if re.search(pattern, key)), 1)
            return noise * gain * math.sqrt(2 / math.prod(shape[1:]))
        return np.exp(0.2 * noise) if key.endswith(("weight", "running_var")) else 0.1 * noise

    return {key: np.asarray(draw(key, shape), np.float32) for key, shape in shapes.items()}


def draw_pair(height: int, width: int) -> np.ndarray:
    """Two RGB images in 0..1 of blocks at several scales, the second shifted."""
    generator = _generator("pair")
    layers = [generator.random_sample((height + 8, width + 8, 3)).repeat(size, 0).repeat(size, 1) for size in (1, 3, 7)]
    scene = np.mean([layer[: height + 8, : width + 8] for layer in layers], axis=0).astype(np.float32)
    return np.stack([scene[:height, 5 : 5 + width], scene[3 : 3 + height, :width]])


def draw_views(height: int, width: int) -> tuple[np.ndarray, ...]:
    """Three RGB images, their cameras' intrinsics, rotations and translations, and a range of depth."""
    images = np.stack([*draw_pair(height, width), draw_pair(height + 2, width)[0, 2:]])
    intrinsics = np.array([[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]])
    turns = [[[np.cos(a), 0, np.sin(a)], [0, 1, 0], [-np.sin(a), 0, np.cos(a)]] for a in (0, 0.2, -0.1)]
    shifts = [[0, 0, 0], [-0.9, 0.5, 0.1], [0.5, -0.2, -0.1]]
    return tuple(np.array(array, np.float32) for array in (images, [intrinsics] * 3, turns, shifts, [3, 6]))
