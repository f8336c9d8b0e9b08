"""Timings and long studies."""
