"""Lens distortion, in OpenCV's models, and taking it out of a photo."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Real

_ZOOMS = 1.01 ** np.arange(140)
_UNTURNED = np.eye(3)
_SLACK = 0.01  # In pixels, for rounding.


class Lens(NamedTuple):
    """What a photo was taken with.

    Attributes:
        size: The photo's `(height, width)`.
        intrinsics: Pixel centres sit at integers.
        distortion: `k1 k2 p1 p2 k3 k4 k5 k6`, or for a fisheye `k1 k2 k3 k4`.
        fisheye: Whether the distortion is of the angle from the axis, instead of its tangent.
    """

    size: tuple[int, int]
    intrinsics: Float[np.ndarray, "3 3"]
    distortion: tuple[float, ...] = ()
    fisheye: bool = False

    @property
    def distorts(self) -> bool:
        """Whether it differs from a pinhole."""
        return self.fisheye or any(self.distortion)

    def _map(
        self, pinhole: Float[np.ndarray, "3 3"], size: tuple[int, int], turn: Any = _UNTURNED
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each pixel of a pinhole camera, x and y in the photo."""
        make = cv2.fisheye.initUndistortRectifyMap if self.fisheye else cv2.initUndistortRectifyMap
        return make(self.intrinsics, np.array(self.distortion), turn, pinhole, size[::-1], cv2.CV_32FC1)

    def covers(
        self, pinhole: Float[np.ndarray, "3 3"], size: tuple[int, int], turn: Any = _UNTURNED
    ) -> Bool[np.ndarray, "H W"]:
        """Which pixels of a pinhole camera, turned as for `remap`, lie in the photo and are not mirrored there.

        Beyond the angles that it was fitted to, a distortion polynomial may fold back into the photo.
        """
        x, y = self._map(pinhole, size, turn)
        inside = (np.minimum(x, y) >= -_SLACK) & (x <= self.size[1] - 1 + _SLACK) & (y <= self.size[0] - 1 + _SLACK)
        with np.errstate(all="ignore"):  # Far outside, the polynomial overflows.
            (x_down, x_across), (y_down, y_across) = np.gradient(x), np.gradient(y)
            sound = inside & (x_across * y_down > x_down * y_across)
        # A fit of the rational model often has a pole beside a zero. That spoils only a thin ring, which is let pass.
        return cv2.morphologyEx(sound.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)).view(bool)

    def pinhole(self) -> Float[np.ndarray, "3 3"]:
        """The intrinsics of the undistorted photo: its own, zoomed in until no blank border is left."""
        if not self.distorts:
            return self.intrinsics
        height, width = self.size
        coarse = np.diag([32 / max(width - 1, 1), 32 / max(height - 1, 1), 1])
        for zoom in _ZOOMS:
            x, y = self._map(coarse @ (zoomed := self.intrinsics * [zoom, zoom, 1]), (33, 33))
            inside = x.min() >= -0.5 and y.min() >= -0.5 and x.max() <= width - 0.5 and y.max() <= height - 0.5
            if inside and (np.diff(x, axis=1) > 0).all() and (np.diff(y, axis=0) > 0).all():  # It must not fold.
                return zoomed
        raise ValueError(f"the distortion {self.distortion} is too strong to undo; calibrate the camera again.")

    def undistort(self, image: Float[np.ndarray, "H W C"]) -> Float[np.ndarray, "H W C"]:
        """The photo as the camera of `pinhole` would have taken it."""
        return np.atleast_3d(self.remap(image, self.pinhole())) if self.distorts else image

    def remap(
        self, image: Real[np.ndarray, "H W *C"], pinhole: Float[np.ndarray, "3 3"], turn: Any = _UNTURNED
    ) -> Real[np.ndarray, "H W *_"]:
        """The photo of a pinhole camera at the same place. The rotation `turn` leads from this one's axes to its."""
        return cv2.remap(image, *self._map(pinhole, self.size, turn), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
