"""A check of the written fields that uses nothing of the solver: do they balance the pressure on cuts?"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from nnmat.fem_plugin.model.case import Case
from nnmat.fem_plugin.prestress.solution import Solution
from nnmat.meshes import cells as topology

CUTS = 32
BAND = 0.4  # of a patch's radius


class Imbalance(NamedTuple):
    """The relative errors of some patches of this radius, and their centres."""

    errors: list[float]
    centres: list[np.ndarray]
    radius: float

    @property
    def worst(self) -> float | None:
        """None if no patch could be checked, as on a wall with too few cells, or under the user's own conditions."""
        return max(self.errors, default=None)


def imbalance(case: Case, solution: Solution) -> Imbalance:
    """|force across the cut + force on the patch| / |force of the pressure|, over patches of the wall.

    Each patch is about as wide as the vessel. A cut runs through the wall, across the middle of a ring of
    cells. It zigzags with them, so the forces are averaged over the parallel cuts within a narrow band.
    """
    wall, lumen = case.wall, case.wall.lumen_surface()
    found = Imbalance([], [], (1 + BAND) * lumen.radius)
    if case.loading.bcs:
        return found
    x = wall.points + solution.displacement
    foot = KDTree(lumen.points).query(wall.roots)[1]
    free = ~np.isin(np.arange(len(x)), np.concatenate(wall.ends))
    faces = wall.cells[:, topology.CELL_FACES[wall.cells.shape[1]]]
    loaded = wall.loaded(porous=case.loading.porous_thrombus)[0]
    load = case.loading.pressure or case.loading.imaged_at
    pushed, enclosed = (load * topology.area_vectors(x, faces) for faces in (loaded, wall.lumen))
    uncovered = lumen.distance_from(lumen.border[:, 0])
    for _ in range(CUTS):
        distance = lumen.distance_from(centre := int(uncovered.argmax()))
        uncovered = np.minimum(uncovered, distance)
        inside = np.clip(0.5 + (1 - distance / lumen.radius) / BAND, 0, 1)[foot] * free
        # With thrombus, the patch takes along what lies under it, down to the blood.
        covered = topology.centres(inside, loaded)
        pressure = covered @ pushed
        on_wall = topology.centres(inside, wall.lumen)
        if topology.length(net := on_wall @ enclosed) <= 0.5 * on_wall @ topology.length(enclosed):
            continue  # wrapped around a narrow branch, the patch has almost no net force to compare with
        ring = np.flatnonzero(
            topology.across(np.maximum, corners := inside[wall.cells]) > topology.across(np.minimum, corners)
        )
        sections = np.einsum("cf,cfi->ci", topology.centres(inside, faces[ring]), topology.area_vectors(x, faces[ring]))
        carried = np.einsum("cij,cj->i", solution.cauchy[ring], sections)
        left = carried - pressure * (case.loading.pressure > 0) - inside @ solution.outside
        found.errors.append(float(topology.length(left) / topology.length(net)))
        found.centres.append(lumen.points[centre])
    return found
