"""One analysis and its report, calibration, and studies. It has no finite elements of its own."""
