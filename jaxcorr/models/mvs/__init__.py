"""Multi-view stereo networks."""
