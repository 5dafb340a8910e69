"""From a scene's photos to depth maps on disk, and from those to one point cloud."""

from jaxcorr.reconstruct.cameras import find_cameras
from jaxcorr.reconstruct.cloud import Cloud, fuse
from jaxcorr.reconstruct.depth_maps import DepthMaps
from jaxcorr.reconstruct.pictures import cloud_picture

__all__ = ["Cloud", "DepthMaps", "cloud_picture", "find_cameras", "fuse"]
