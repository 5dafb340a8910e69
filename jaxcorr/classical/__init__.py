"""Classical solvers, as pure functions that take leading batch axes and work under `jit`, `vmap` and `pmap`."""

from jaxcorr.classical.belief_propagation import belief_propagation, labelling_energy
from jaxcorr.classical.corners import Points, corner_strength, find_corners
from jaxcorr.classical.cpm import Matches, cpm_matches
from jaxcorr.classical.dc_flow import best_displacement, dc_flow_matches, displacement_volume
from jaxcorr.classical.depth_refinement import refine_depth
from jaxcorr.classical.disparity_range import find_disparity_range
from jaxcorr.classical.epipolar_flow import epipolar_flow
from jaxcorr.classical.flow_confidence import flow_confidence
from jaxcorr.classical.implicit import refine_flow
from jaxcorr.classical.interpolation import interpolate_matches, interpolate_points
from jaxcorr.classical.klt import Tracks, empty_tracks, track_points, update_tracks
from jaxcorr.classical.large_motion import deep_flow, epic_flow
from jaxcorr.classical.lucas_kanade import lucas_kanade
from jaxcorr.classical.mc_cnn import mc_cnn_pipeline
from jaxcorr.classical.pairwise import Truncated
from jaxcorr.classical.patchmatch import patchmatch
from jaxcorr.classical.patchmatch_mvs import patchmatch_mvs
from jaxcorr.classical.patchmatch_stereo import patchmatch_stereo
from jaxcorr.classical.plane_sweep import plane_sweep
from jaxcorr.classical.postprocessing import mend_disparity, read_disparity
from jaxcorr.classical.scene_flow import SceneFlow, scene_flow
from jaxcorr.classical.sgm import edge_weights, flow_sgm, semi_global_matching
from jaxcorr.classical.slow_flow import SlowFlow, slow_flow
from jaxcorr.classical.stereo import belief_propagation_stereo, block_matching, sgm_stereo
from jaxcorr.classical.variational import horn_schunck, polish_flow, variational_flow

__all__ = [
    "Matches",
    "Points",
    "SceneFlow",
    "SlowFlow",
    "Tracks",
    "Truncated",
    "belief_propagation",
    "belief_propagation_stereo",
    "best_displacement",
    "block_matching",
    "corner_strength",
    "cpm_matches",
    "dc_flow_matches",
    "deep_flow",
    "displacement_volume",
    "edge_weights",
    "empty_tracks",
    "epic_flow",
    "epipolar_flow",
    "find_corners",
    "find_disparity_range",
    "flow_confidence",
    "flow_sgm",
    "horn_schunck",
    "interpolate_matches",
    "interpolate_points",
    "labelling_energy",
    "lucas_kanade",
    "mc_cnn_pipeline",
    "mend_disparity",
    "patchmatch",
    "patchmatch_mvs",
    "patchmatch_stereo",
    "plane_sweep",
    "polish_flow",
    "read_disparity",
    "refine_depth",
    "refine_flow",
    "scene_flow",
    "semi_global_matching",
    "sgm_stereo",
    "slow_flow",
    "track_points",
    "update_tracks",
    "variational_flow",
]
