"""Scoring methods on data sets, each by its benchmark's own protocol."""

from jaxcorr.evaluate.clouds import DTUScore, FScore, dtu_score, f_score, thin
from jaxcorr.evaluate.held_out import held_out_weights
from jaxcorr.evaluate.scoring import Report, evaluate, score
from jaxcorr.evaluate.submission import write_submission

__all__ = [
    "DTUScore",
    "FScore",
    "Report",
    "dtu_score",
    "evaluate",
    "f_score",
    "held_out_weights",
    "score",
    "thin",
    "write_submission",
]
