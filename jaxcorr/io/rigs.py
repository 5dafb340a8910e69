"""Two calibrated cameras as they are mounted, and rectifying their images."""

import functools
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Real

from jaxcorr.io.calibration import StereoCalibration
from jaxcorr.io.lenses import Lens

Picture = Real[np.ndarray, "H W *C"]

_CELLS, _REACH = 200, 250  # The search's steps across a photo, and from its middle to the farthest that it looks.
_MAX_ZOOM = 5


class StereoRig(NamedTuple):
    """The left and the right camera, and the motion `x_right = rotation @ x_left + translation` between them."""

    left: Lens
    right: Lens
    rotation: Float[np.ndarray, "3 3"]
    translation: Float[np.ndarray, "3"]

    def rectify(self, left: Picture, right: Picture) -> tuple[Picture, Picture, StereoCalibration]:
        """The images of two parallel pinhole cameras at the same places, and their calibration.

        They keep their size, and show the widest view that has no blank border. Depth is in the translation's unit.
        """
        across, down, forward = -self.rotation.T @ self.translation
        if abs(across) <= max(abs(down), abs(forward)):
            raise ValueError("the cameras are not side by side; for any other rig, use jaxcorr mvs.")
        if across < 0:
            raise ValueError("its second camera is to the left of its first; calibrate with the left one first.")
        # Only the turns are OpenCV's. Its zoom rests on an iterative inverse of the distortion, which may diverge.
        lenses, plain = (self.left, self.right), (np.eye(3), np.zeros(4))
        turns = cv2.stereoRectify(*plain, *plain, self.left.size[::-1], self.rotation, self.translation[:, None])[:2]
        pinhole = _widest_view(tuple(map(_frozen, lenses)), tuple(map(_rows, turns))).copy()
        first, second = (
            lens.remap(image, pinhole, turn) for lens, image, turn in zip(lenses, (left, right), turns, strict=True)
        )
        return first, second, StereoCalibration(pinhole, float(np.linalg.norm(self.translation)), size=self.left.size)


def _rows(matrix: Any) -> Any:
    return tuple(map(tuple, np.asarray(matrix, float)))


def _frozen(lens: Lens) -> Lens:
    """A hashable one."""
    return Lens((lens.size[0], lens.size[1]), _rows(lens.intrinsics), tuple(np.ravel(lens.distortion)), lens.fisheye)


@functools.lru_cache(maxsize=8)  # A rig rectifies frame after frame.
def _widest_view(lenses: tuple[Lens, ...], turns: tuple[Any, ...]) -> Float[np.ndarray, "3 3"]:
    """The intrinsics of the widest pinhole camera of the photos' size that each turned lens fills.

    What they all cover is drawn on a grid whose cells have the photos' shape, so the view is its largest square.
    """
    lenses = tuple(lens._replace(intrinsics=np.array(lens.intrinsics)) for lens in lenses)
    turns = tuple(map(np.array, turns))
    extent = np.maximum(np.array(lenses[0].size[::-1]) - 1, 1)
    rays = [turn @ np.linalg.solve(lens.intrinsics, [*extent / 2, 1]) for lens, turn in zip(lenses, turns, strict=True)]
    axis = np.mean([ray[:2] / ray[2] for ray in rays], axis=0)
    focal = np.max([lens.intrinsics.diagonal()[:2] for lens in lenses], axis=0) * _CELLS / extent
    side = 2 * _REACH + 1
    grid = _intrinsics(focal, _REACH - axis * focal)
    shared = np.all([lens.covers(grid, (side, side), turn) for lens, turn in zip(lenses, turns, strict=True)], axis=0)
    parts = cv2.connectedComponents(shared.view(np.uint8), connectivity=4)[1]
    shared &= parts == parts[_REACH, _REACH]  # What lies beyond a fold is not seen.
    radii = cv2.distanceTransform(np.pad(shared, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1] - 1
    if (radius := float(radii.max())) < _CELLS / 2 / _MAX_ZOOM:
        raise ValueError("the cameras share too little of their view, or the distortion is wrong; calibrate again.")
    centres = np.argwhere(radii == radius)[:, ::-1]
    centre = centres[np.linalg.norm(centres - centres.mean(axis=0), axis=1).argmin()]
    return _intrinsics(extent / (2 * radius), (radius - centre) * extent / (2 * radius)) @ grid


def _intrinsics(scale: Float[np.ndarray, "2"], shift: Float[np.ndarray, "2"]) -> Float[np.ndarray, "3 3"]:
    return np.array([[scale[0], 0, shift[0]], [0, scale[1], shift[1]], [0, 0, 1]])
