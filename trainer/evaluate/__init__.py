"""Scoring laws on what they have not seen."""
