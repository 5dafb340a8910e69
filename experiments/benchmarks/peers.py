"""Other libraries' methods. This file runs in the peers' own environment, which has no JAX."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from skimage.registration import optical_flow_tvl1

opencv: Any = cv2  # The contributed modules are not in the type stubs of plain OpenCV.

Solver = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.shape[2:] == (3,) else image


def _opencv_flow(solver: Any) -> Solver:
    return lambda first, second: solver.calc(_grey(first), _grey(second), None)


def _tvl1(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.dstack(optical_flow_tvl1(_grey(first), _grey(second))[::-1])


def _opencv_stereo(matcher: Any, *, grey: bool, padded: bool) -> Solver:
    """Gives -1 where there is no match. Padding keeps OpenCV from leaving the first columns empty."""
    margin = matcher.getNumDisparities() if padded else 0

    def solve(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        pair = [_grey(image) if grey else image for image in (left, right)]
        pair = [cv2.copyMakeBorder(image, 0, 0, margin, 0, cv2.BORDER_REPLICATE) for image in pair]
        return matcher.compute(*pair)[:, margin:] / np.float32(16)

    return solve


def _block_matcher(levels: int) -> Any:
    """With the checks that its constructor leaves off, without which it has twice the errors on KITTI."""
    matcher = opencv.StereoBM_create(levels, 9)
    matcher.setDisp12MaxDiff(1)
    matcher.setUniquenessRatio(5)
    matcher.setSpeckleWindowSize(100)
    matcher.setSpeckleRange(32)  # In sixteenths of a pixel.
    return matcher


def load(name: str, max_disparity: int = 64, padded: bool = False) -> Solver:
    """A peer, at its best ordinary setting. SGBM has fewer errors on grey images than on colour ones."""
    levels = -(-max_disparity // 16) * 16
    if name.startswith("OpenCV SGBM"):
        grey = not name.endswith("colour")
        area = 3 * 3 * (1 if grey else 3)
        checks = {"disp12MaxDiff": 1, "uniquenessRatio": 10, "speckleWindowSize": 100, "speckleRange": 2}
        matcher = opencv.StereoSGBM_create(0, levels, 3, 8 * area, 32 * area, mode=cv2.STEREO_SGBM_MODE_HH, **checks)
        matcher.setPreFilterCap(63)  # As in OpenCV's sample.
        return _opencv_stereo(matcher, grey=grey, padded=padded)
    return {
        "OpenCV BM": lambda: _opencv_stereo(_block_matcher(levels), grey=True, padded=padded),
        "OpenCV DeepFlow": lambda: _opencv_flow(opencv.optflow.createOptFlow_DeepFlow()),
        "OpenCV DIS": lambda: _opencv_flow(opencv.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)),
        "scikit-image TV-L1": lambda: _tvl1,
    }[name]()
