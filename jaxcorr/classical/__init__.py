"""Classical solvers, as pure functions that take leading batch axes and work under `jit`, `vmap` and `pmap`."""

from jaxcorr.classical.belief_propagation import belief_propagation, labelling_energy
from jaxcorr.classical.depth_refinement import refine_depth
from jaxcorr.classical.disparity_range import find_disparity_range
from jaxcorr.classical.implicit import refine_flow
from jaxcorr.classical.lucas_kanade import lucas_kanade
from jaxcorr.classical.mc_cnn import mc_cnn_pipeline
from jaxcorr.classical.pairwise import Truncated
from jaxcorr.classical.plane_sweep import plane_sweep
from jaxcorr.classical.sgm import edge_weights, semi_global_matching
from jaxcorr.classical.stereo import (
    belief_propagation_stereo,
    block_matching,
    mend_disparity,
    read_disparity,
    sgm_stereo,
)
from jaxcorr.classical.variational import horn_schunck, variational_flow

__all__ = [
    "Truncated",
    "belief_propagation",
    "belief_propagation_stereo",
    "block_matching",
    "edge_weights",
    "find_disparity_range",
    "horn_schunck",
    "labelling_energy",
    "lucas_kanade",
    "mc_cnn_pipeline",
    "mend_disparity",
    "plane_sweep",
    "read_disparity",
    "refine_depth",
    "refine_flow",
    "semi_global_matching",
    "sgm_stereo",
    "variational_flow",
]
