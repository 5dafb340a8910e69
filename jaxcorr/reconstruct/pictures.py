"""A picture of a point cloud."""

import numpy as np
from jaxtyping import UInt8

from jaxcorr.geometry import Camera
from jaxcorr.reconstruct.cloud import Cloud

_SIDE, _BACKDROP, _MAX_POINTS = 600, (40, 44, 52), 1_000_000
_DOT = (0, 1, _SIDE, _SIDE + 1)  # A point covers 2x2 pixels, so that surfaces close.


def cloud_picture(cloud: Cloud, camera: Camera) -> UInt8[np.ndarray, "H W 3"]:
    """Four parallel projections: in a camera's direction, turned to each side, and from above."""
    stride = -(-len(cloud.points) // _MAX_POINTS)
    points, colors = cloud.points[::stride], cloud.colors[::stride]
    points = (points - np.percentile(points, (2, 98), axis=0).mean(axis=0)) @ np.asarray(camera.rotation).T
    points /= 2.4 * np.percentile(np.abs(points), 98, axis=0).max() or 1

    def draw(axis: int, degrees: float) -> UInt8[np.ndarray, "S S 3"]:
        turn, cos, sin = np.eye(3), np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        turn[np.ix_((axis, 2), (axis, 2))] = (cos, -sin), (sin, cos)
        turned = points @ turn.T
        x, y = np.floor((turned[:, :2] + 0.5) * _SIDE).astype(int).T
        order = np.argsort(turned[:, 2])
        order = order[((x >= 0) & (x < _SIDE - 1) & (y >= 0) & (y < _SIDE - 1))[order]]
        places, nearest = np.unique((y * _SIDE + x)[order, None] + _DOT, return_index=True)
        picture = np.tile(np.array(_BACKDROP, np.uint8), (_SIDE**2, 1))
        picture[places] = colors[order[nearest // len(_DOT)]]
        return picture.reshape(_SIDE, _SIDE, 3)

    return np.vstack([np.hstack([draw(0, 0), draw(1, 60)]), np.hstack([draw(0, 50), draw(0, -50)])])
