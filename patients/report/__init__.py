"""The report of one analysis."""
