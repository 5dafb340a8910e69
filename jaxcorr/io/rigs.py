"""Two calibrated cameras as they are mounted, and rectifying their images."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Real

from jaxcorr.io.calibration import StereoCalibration
from jaxcorr.io.lenses import Lens

Picture = Real[np.ndarray, "H W *C"]


class StereoRig(NamedTuple):
    """The left and the right camera, and the motion `x_right = rotation @ x_left + translation` between them."""

    left: Lens
    right: Lens
    rotation: Float[np.ndarray, "3 3"]
    translation: Float[np.ndarray, "3"]

    def rectify(self, left: Picture, right: Picture) -> tuple[Picture, Picture, StereoCalibration]:
        """The images of two parallel pinhole cameras at the same places, and their calibration.

        They keep their size, and are zoomed in until no blank border is left. Depth is in the translation's unit.
        """
        across, down, forward = -self.rotation.T @ self.translation
        if abs(across) <= max(abs(down), abs(forward)):
            raise ValueError("the cameras are not side by side; for any other rig, use jaxcorr mvs.")
        if across < 0:
            raise ValueError("its second camera is to the left of its first; calibrate with the left one first.")
        lenses, size = (self.left, self.right), self.left.size[::-1]
        cameras = [array for lens in lenses for array in (lens.intrinsics, np.array(lens.distortion or (0.0,) * 4))]
        found = cv2.stereoRectify(*cameras, size, self.rotation, self.translation[:, None], alpha=0)  # pyright: ignore
        pinhole = np.asarray(found[2])[:, :3]
        if not 0.2 < pinhole[0, 0] / self.left.intrinsics[0, 0] < 5:
            raise ValueError("the cameras share too little of their view, or the distortion is wrong; calibrate again.")
        first, second = (
            lens.remap(image, pinhole, turn) for lens, image, turn in zip(lenses, (left, right), found, strict=False)
        )
        return first, second, StereoCalibration(pinhole, float(np.linalg.norm(self.translation)), size=self.left.size)
