"""Cameras, and what follows from them. Coordinates stay in float32, and are multiplied at full precision."""

from jaxcorr.geometry.cameras import (
    Camera,
    camera_centre,
    crop_camera,
    project,
    relative_pose,
    resize_camera,
    subsample_camera,
    unproject,
)
from jaxcorr.geometry.consensus import ransac
from jaxcorr.geometry.depth import (
    depth_a_pixel_away,
    depth_to_disparity,
    depth_to_points,
    disparity_to_depth,
    motion_field,
)
from jaxcorr.geometry.epipolar import epipolar_distance, fundamental_matrix
from jaxcorr.geometry.fusion import Votes, compare_depths, depth_consistency, surface_normals
from jaxcorr.geometry.matching import Metric, compare_views, correlate_views
from jaxcorr.geometry.probing import probe_depth
from jaxcorr.geometry.rendering import render_depth
from jaxcorr.geometry.rigid import rigid_motion
from jaxcorr.geometry.sweep import (
    Views,
    depth_planes,
    inside_range,
    interpolate_depth,
    plane_homography,
    plane_sweep_volume,
    seen_by_any,
    warp_by_depth,
    warp_homography,
)

__all__ = [
    "Camera",
    "Metric",
    "Views",
    "Votes",
    "camera_centre",
    "compare_depths",
    "compare_views",
    "correlate_views",
    "crop_camera",
    "depth_a_pixel_away",
    "depth_consistency",
    "depth_planes",
    "depth_to_disparity",
    "depth_to_points",
    "disparity_to_depth",
    "epipolar_distance",
    "fundamental_matrix",
    "inside_range",
    "interpolate_depth",
    "motion_field",
    "plane_homography",
    "plane_sweep_volume",
    "probe_depth",
    "project",
    "ransac",
    "relative_pose",
    "render_depth",
    "resize_camera",
    "rigid_motion",
    "seen_by_any",
    "subsample_camera",
    "surface_normals",
    "unproject",
    "warp_by_depth",
    "warp_homography",
]
