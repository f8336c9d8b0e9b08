"""How much wider one lumen is than another of the same vessel, with no matching of their nodes."""

import numpy as np
from scipy.spatial.transform import Rotation

from nnmat.errors import InputError
from nnmat.meshes.cells import length
from nnmat.meshes.coordinates.centreline import Centreline, branches_of, equivalent_diameter, sections
from nnmat.meshes.surface.triangles import Surface


def _aligned(moving: Surface, fixed: Surface) -> Surface:
    """`moving` without the small rigid motion between two phases, by iterated closest points."""
    points = moving.points
    sample = slice(None, None, 1 + len(moving.points) // 2000)
    if length(moving.centre - fixed.centre) > 0.5 * fixed.radius:
        shifted = points + fixed.centre - moving.centre
        points = min(points, shifted, key=lambda x: float(np.median(length(fixed.closest(x[sample])[1] - x[sample]))))
    for _ in range(30):
        own, near = points[sample], fixed.closest(points[sample])[1]
        gaps = length(near - own)
        own, near = (x[gaps <= 3 * np.median(gaps)] for x in (own, near))  # one scan may reach farther than the other
        turn = Rotation.align_vectors(near - near.mean(0), own - own.mean(0))[0]
        points = turn.apply(points - own.mean(0)) + near.mean(0)
    if np.quantile(gaps, 0.75) > 0.3 * fixed.radius:
        raise InputError("the two geometries do not overlap as one aorta would; give both in the same orientation")
    return Surface(points, moving.triangles)


def widening(first: Surface, line: Centreline, second: Surface, *, align: bool = True) -> np.ndarray:
    """ln(diameter of `second` / diameter of `first`) at each station of the first's line; NaN where either is open."""
    outlines, closed = sections(_aligned(second, first) if align else second, line.points, branches_of(second))
    own, own_closed = sections(first, line.points, branches_of(first))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(closed & own_closed, np.log(equivalent_diameter(outlines) / equivalent_diameter(own)), np.nan)
