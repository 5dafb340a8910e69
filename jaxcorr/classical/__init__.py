"""Classical solvers, as pure functions that take leading batch axes and work under `jit`, `vmap` and `pmap`."""

from jaxcorr.classical.depth_refinement import refine_depth
from jaxcorr.classical.disparity_range import find_disparity_range
from jaxcorr.classical.lucas_kanade import lucas_kanade
from jaxcorr.classical.plane_sweep import plane_sweep
from jaxcorr.classical.sgm import edge_weights, semi_global_matching
from jaxcorr.classical.stereo import block_matching, read_disparity, sgm_stereo
from jaxcorr.classical.variational import horn_schunck, variational_flow

__all__ = [
    "block_matching",
    "edge_weights",
    "find_disparity_range",
    "horn_schunck",
    "lucas_kanade",
    "plane_sweep",
    "read_disparity",
    "refine_depth",
    "semi_global_matching",
    "sgm_stereo",
    "variational_flow",
]
