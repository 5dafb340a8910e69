"""Reading and writing files, as NumPy arrays. Every output is written whole or not at all."""

from jaxcorr.io.arrays import read_pfm, write_pfm
from jaxcorr.io.calibration import StereoCalibration, read_calibration
from jaxcorr.io.clips import Clip, read_video
from jaxcorr.io.fields import read_depth, read_disparity, read_flow, write_depth, write_disparity, write_flow
from jaxcorr.io.images import read_image, write_image
from jaxcorr.io.lenses import Lens
from jaxcorr.io.movies import write_video
from jaxcorr.io.mvsnet import read_cam, read_pairs
from jaxcorr.io.ply import read_ply, write_ply
from jaxcorr.io.rig_files import CalibratedPair, read_stereo_pair
from jaxcorr.io.rigs import StereoRig
from jaxcorr.io.scene_folders import has_cameras, read_scene
from jaxcorr.io.scenes import Photo, Scene
from jaxcorr.io.weights import WeightFile, read_weights, write_weights

__all__ = [
    "CalibratedPair",
    "Clip",
    "Lens",
    "Photo",
    "Scene",
    "StereoCalibration",
    "StereoRig",
    "WeightFile",
    "has_cameras",
    "read_calibration",
    "read_cam",
    "read_depth",
    "read_disparity",
    "read_flow",
    "read_image",
    "read_pairs",
    "read_pfm",
    "read_ply",
    "read_scene",
    "read_stereo_pair",
    "read_video",
    "read_weights",
    "write_depth",
    "write_disparity",
    "write_flow",
    "write_image",
    "write_pfm",
    "write_ply",
    "write_video",
    "write_weights",
]
