"""Whole jobs: one analysis, a batch, calibration and sampling."""
