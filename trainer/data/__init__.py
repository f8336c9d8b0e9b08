"""Tissue tests: from a lab's files to `Tests`."""
