"""The diameter of the blood inside a sac with thrombus."""

import igl
import numpy as np

from nnmat.meshes.coordinates.centreline import Centreline
from nnmat.meshes.wall.wall import Thrombus

RINGS = 24  # of sample points in each section, at equal steps of area: the lumen's diameter is then within 1%


def lumen_diameters(thrombus: Thrombus, line: Centreline) -> np.ndarray:
    """The area-equivalent diameter of the blood in each section of the sac."""
    closed, centres = thrombus.lumen.capped(thrombus.lumen.loops), line.outlines.mean(1, keepdims=True)
    arms = line.outlines - centres
    sectors = np.linalg.norm(np.cross(arms, np.roll(arms, 1, axis=1) - np.roll(arms, -1, axis=1)), axis=-1) + 1e-12
    # Each ray's steps are staggered, so that a round lumen in the middle does not fall between two rings.
    steps = (np.arange(RINGS)[:, None, None] + 0.618 * np.arange(arms.shape[1]) % 1) / RINGS
    points = (centres + np.sqrt(steps)[..., None] * arms).reshape(-1, 3)
    inside = (
        np.abs(igl.fast_winding_number(closed.points, closed.triangles, points)).reshape(RINGS, *sectors.shape) > 0.5
    )
    return line.diameter * np.sqrt(np.average(inside.mean(0), axis=1, weights=sectors))
