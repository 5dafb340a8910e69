"""Stereo networks."""
