"""Surfaces, masks and meshes in; a wall and its axes out."""
