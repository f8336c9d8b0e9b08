"""Where a bare wall is ill suited to the imaged shape: tissue carries tension, and buckles in compression."""

from typing import NamedTuple

import igl
import numpy as np

from nnmat.meshes import cells as topology
from nnmat.meshes.surface.triangles import creases, groups
from nnmat.meshes.wall.wall import Wall

COMPRESSION = 0.1  # of the wall's median tension: less is within the scatter of the cells' stresses
# In squared bending lengths, radius times thickness. The wall's own stiffness in bending bridges a smaller patch.
LEAST_AREA = 2.0
REACH = 2.0  # bending lengths, over which a patch disturbs the stress around it


class Patch(NamedTuple):
    """A stretch of wall in compression: a dent if it is hollow. `faces` marks it with the zone that it disturbs."""

    dent: bool
    location: np.ndarray
    area: float
    faces: np.ndarray


def _bending_area(wall: Wall) -> float:
    return wall.lumen_surface().radius * float(np.median(wall.thickness))


def compressed_patches(wall: Wall, cauchy: np.ndarray) -> list[Patch]:
    """The patches of the imaged wall that are in compression, largest first, from its cells' stresses."""
    plane = wall.axes[wall.lumen_cells][..., :2]
    least, largest = np.linalg.eigvalsh(plane.mT @ (wall.columns @ cauchy.reshape(-1, 9)).reshape(-1, 3, 3) @ plane).T
    compressed = least < -COMPRESSION * np.median(largest)
    least_area = LEAST_AREA * (bending := _bending_area(wall))
    if wall.areas[compressed].sum() < least_area:
        return []
    pairs = creases(wall.points, wall.lumen)[0]
    label = groups(len(compressed), pairs[compressed[pairs].all(1)])
    areas = np.bincount(label, wall.areas * compressed)
    lumen, faces = wall.lumen_surface(), topology.compact(wall.points, wall.lumen)[1]
    convexity = -(igl.cotmatrix(lumen.points, lumen.triangles) @ lumen.points * lumen.normals).sum(1)
    patches = []
    for number in np.argsort(-areas)[: np.count_nonzero(areas >= least_area)]:
        members = label == number
        nodes, centres = np.unique(faces[members]), wall.points[wall.lumen[members]].mean(1)
        middle = centres[topology.length(centres - np.average(centres, 0, wall.areas[members])).argmin()]
        near = np.isfinite(lumen.distance_from(nodes, limit=REACH * np.sqrt(bending)))[faces].all(1)
        patches.append(Patch(bool(convexity[nodes].sum() < 0), middle, float(areas[number]), near))
    return patches


def turn(wall: Wall, displacement: np.ndarray) -> float:
    """The angle in degrees by which a displacement turns a patch of the wall, as when a dent pops out."""
    before, after = (topology.unit(topology.area_vectors(wall.points + u, wall.lumen)) for u in (0.0, displacement))
    angles = np.degrees(np.arccos(np.clip(np.vecdot(before, after), -1, 1))) * wall.interior
    order = np.argsort(-angles)
    return float(np.interp(LEAST_AREA * _bending_area(wall), np.cumsum(wall.areas[order]), angles[order]))
