"""Directions and positions along a vessel."""
