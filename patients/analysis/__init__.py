"""Whole jobs for one patient: wall stress, calibration, sampling, and a job for another solver."""
