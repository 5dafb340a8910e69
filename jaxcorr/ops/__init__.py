"""Maths without parameters. All ops take leading batch axes, and work under `jit`, `vmap`, `pmap` and `grad`."""

from jaxcorr.ops.aggregation import bilateral_filter, cross_aggregate
from jaxcorr.ops.batching import Scalar, batched
from jaxcorr.ops.cleanup import fill_holes, fill_mismatches, remove_speckles
from jaxcorr.ops.consistency import forward_backward_check, forward_backward_confidence, left_right_check
from jaxcorr.ops.convolution import convolve
from jaxcorr.ops.correlation import (
    correlation_pyramid,
    group_correlation,
    local_correlation,
    lookup_pyramid,
    lookup_window,
)
from jaxcorr.ops.cost_volumes import census_volume, feature_volume, sad_volume, ssd_volume, zncc_volume, zsad_volume
from jaxcorr.ops.deformable import convolve_deformable
from jaxcorr.ops.descriptors import census, daisy, dense_sift, soft_census
from jaxcorr.ops.filters import box_filter, derivatives, gaussian_filter
from jaxcorr.ops.forests import forest_predict
from jaxcorr.ops.framing import Framing
from jaxcorr.ops.hamming import soft_hamming
from jaxcorr.ops.intensity import (
    Image,
    brighten,
    contrast,
    exposure_ratio,
    standard_channels,
    standard_grey,
    to_float,
    to_grey,
)
from jaxcorr.ops.median import guided_median, median_filter
from jaxcorr.ops.penalties import charbonnier, geman_mcclure, huber, lorentzian, penalty_weight, quadratic
from jaxcorr.ops.readout import (
    entropy_confidence,
    margin_confidence,
    probability_confidence,
    right_disparity,
    soft_argmin,
    soft_argmin_near_peak,
    winner_take_all,
)
from jaxcorr.ops.resizing import halve, pyramid, resize, resize_disparity, resize_flow
from jaxcorr.ops.sampling import advance_flow, inside, pixel_grid, sample, sample_at, splat, warp, warp_within
from jaxcorr.ops.sparse_correlation import CorrelationMode, correlation_lookup, lookup_features
from jaxcorr.ops.superpixels import superpixels
from jaxcorr.ops.transposed import convolve_up
from jaxcorr.ops.upsampling import convex_upsample, enlarge, enlarge_channels
from jaxcorr.ops.vectors import length, unit_vectors
from jaxcorr.ops.volumes import convolve_volume
from jaxcorr.ops.windows import local_convolution, over_window, soft_argmin_2d, truncate_window

__all__ = [
    "CorrelationMode",
    "Framing",
    "Image",
    "Scalar",
    "advance_flow",
    "batched",
    "bilateral_filter",
    "box_filter",
    "brighten",
    "census",
    "census_volume",
    "charbonnier",
    "contrast",
    "convex_upsample",
    "convolve",
    "convolve_deformable",
    "convolve_up",
    "convolve_volume",
    "correlation_lookup",
    "correlation_pyramid",
    "cross_aggregate",
    "daisy",
    "dense_sift",
    "derivatives",
    "enlarge",
    "enlarge_channels",
    "entropy_confidence",
    "exposure_ratio",
    "feature_volume",
    "fill_holes",
    "fill_mismatches",
    "forest_predict",
    "forward_backward_check",
    "forward_backward_confidence",
    "gaussian_filter",
    "geman_mcclure",
    "group_correlation",
    "guided_median",
    "halve",
    "huber",
    "inside",
    "left_right_check",
    "length",
    "local_convolution",
    "local_correlation",
    "lookup_features",
    "lookup_pyramid",
    "lookup_window",
    "lorentzian",
    "margin_confidence",
    "median_filter",
    "over_window",
    "penalty_weight",
    "pixel_grid",
    "probability_confidence",
    "pyramid",
    "quadratic",
    "remove_speckles",
    "resize",
    "resize_disparity",
    "resize_flow",
    "right_disparity",
    "sad_volume",
    "sample",
    "sample_at",
    "soft_argmin",
    "soft_argmin_2d",
    "soft_argmin_near_peak",
    "soft_census",
    "soft_hamming",
    "splat",
    "ssd_volume",
    "standard_channels",
    "standard_grey",
    "superpixels",
    "to_float",
    "to_grey",
    "truncate_window",
    "unit_vectors",
    "warp",
    "warp_within",
    "winner_take_all",
    "zncc_volume",
    "zsad_volume",
]
