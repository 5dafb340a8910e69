"""Whole clips: their flow, written to a folder so that an interrupted run can continue, and their corners' tracks."""

from jaxcorr.video.job import Summary, write_flows
from jaxcorr.video.outputs import Outputs
from jaxcorr.video.tracker import FrameTracks, Tracker
from jaxcorr.video.tracking import TrackSummary, write_tracks

__all__ = ["FrameTracks", "Outputs", "Summary", "TrackSummary", "Tracker", "write_flows", "write_tracks"]
