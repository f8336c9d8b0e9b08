"""The sizes of a sac with thrombus: diameters across the centreline, and volumes."""

from typing import Any

import igl
import numpy as np

from nnmat.meshes.coordinates.centreline import Centreline
from nnmat.meshes.wall.wall import Thrombus, Wall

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


def sizes(wall: Wall, line: Centreline, lumen: np.ndarray, sound: np.ndarray) -> dict[str, Any]:
    """The figures of summary.json, from the lumen's diameters and the stations that are `sound`."""
    thrombus, enclosed = wall.thrombus, wall.lumen_surface().volume
    solid = thrombus.volume if thrombus else 0.0
    return {
        "max_diameter_mm": float(lumen[sound].max()),
        "max_outer_diameter_mm": float(line.diameter[sound].max()) + (2 * thrombus.inset if thrombus else 0.0),
        "sac_volume_ml": enclosed / 1e3,
        "lumen_volume_ml": (enclosed - solid - (thrombus.calcified if thrombus else 0.0)) / 1e3,
        "thrombus_volume_ml": solid / 1e3,
        "max_thrombus_thickness_mm": float(thrombus.thickness.max()) if thrombus else 0.0,
    }
