"""From a case to this rank's body, in either engine."""

import numpy as np
from mpi4py import MPI

from nnmat.fem_plugin.forms.elements import pressure_force
from nnmat.fem_plugin.model.body import Body, Region
from nnmat.fem_plugin.model.case import Case
from nnmat.fem_plugin.model.partition import Partition
from nnmat.fem_plugin.model.ufl_body import Forms, UflBody
from nnmat.mechanics.response import batched
from nnmat.meshes import cells as topology
from nnmat.meshes.wall.wall import Wall

DRAINED_POISSON = 0.3  # of porous thrombus without its fluid. It is our own choice: no measurement was found.


def _constrained(points: np.ndarray, rims: list[np.ndarray], ends: str) -> np.ndarray:
    """A sliding end stays in its plane and does not twist, but is free to widen."""
    constrained = np.zeros((len(points), 3, 3))
    for rim in rims if ends != "free" else []:
        constrained[rim] = np.eye(3)
        if ends == "sliding":
            arms = points[rim] - points[rim].mean(0)
            normal = np.linalg.eigh(arms.T @ arms)[1][:, 0]
            radial = topology.unit(arms - np.outer(arms @ normal, normal))
            constrained[rim] -= radial[:, :, None] * radial[:, None, :]
    return constrained


def _moved(case: Case, count: int, rims: list[np.ndarray]) -> np.ndarray:
    """The displacement that is prescribed for each node."""
    moved = np.zeros((count, 3))
    if case.loading.end_motion:
        end, motion = case.loading.end_motion.on(case.wall)
        moved[rims[end - 1]] = motion
    return moved


def _prestretch(case: Case) -> np.ndarray:
    """Thrombus forms in a wall that is stretched already."""
    return np.where(case.wall.in_wall, case.loading.prestretch, 1.0)


def nodes_of(
    wall: Wall, *, porous: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, list[np.ndarray]]:
    """Points, cells, loaded and outer faces, and ends. Tetrahedra get a node on each edge, so as not to lock."""
    loaded = wall.loaded(porous=porous)[0]
    if wall.cells.shape[1] == 8:
        return wall.points, wall.cells, loaded, wall.outer, wall.ends
    faces = topology.boundary_faces(wall.cells)[0]
    points, cells, lumen, outer, faces = topology.quadratic(wall.points, wall.cells, loaded, wall.outer, faces)
    return (points, cells, lumen, outer, [np.unique(faces[np.isin(faces[:, :3], end).all(1)]) for end in wall.ends])


def _drained(case: Case) -> np.ndarray:
    """Each cell's bulk modulus, where fluid can leave the thrombus."""
    moduli, soft = np.full(len(case.wall.cells), case.loading.bulk_modulus), ~case.wall.in_wall
    for part in (part for part in case.parts if soft[part.cells].all()):
        at_rest = np.tile(np.eye(3), (len(part.weights), 1, 1))
        shear = batched(part.known.law, part.weights, at_rest, 0.0, order=2)[2][:, 3, 3]
        moduli[part.cells] = shear * 2 * (1 + DRAINED_POISSON) / (3 - 6 * DRAINED_POISSON)
    return moduli


def _ufl_body(case: Case, comm: MPI.Comm) -> UflBody:
    points, cells, _, _, rims = nodes_of(case.wall)
    domain, loading = case.wall.to_dolfinx(comm), case.loading
    partition = Partition(domain.space, points, cells)
    constrained = _constrained(points, rims, loading.ends)[partition.node_ids]
    prescribed = np.full(partition.points.size, np.nan)
    for condition in loading.bcs(domain) if loading.bcs else []:
        condition.set(prescribed)
    # At a node that the user's conditions touch, they stand in for the end's own.
    given = np.isfinite(prescribed).reshape(-1, 3)
    constrained[given.any(1)] = given[given.any(1), None] * np.eye(3)
    return UflBody(
        partition,
        [],
        case.wall.axes[partition.cell_ids],
        np.zeros((0, 4), dtype=int),
        constrained,
        loading.bulk_modulus,
        prescribed=np.where(given, prescribed.reshape(-1, 3), _moved(case, len(points), rims)[partition.node_ids]),
        prestretch=_prestretch(case)[partition.cell_ids],
        forms=Forms(case.parts, loading, domain, partition),
    )


def body_of(case: Case, comm: MPI.Comm) -> Body:
    """This rank's share of a case, taken as free of stress."""
    if case.engine == "ufl":
        return _ufl_body(case, comm)
    points, cells, lumen, outer, rims = nodes_of(case.wall, porous=case.loading.porous)
    partition, loading, springs = Partition.of(comm, points, cells), case.loading, None
    if loading.support:
        areas = topology.length(pressure_force(points[outer]))
        springs = loading.support * np.bincount(outer.ravel(), areas.ravel(), len(points))[partition.node_ids]
    return Body(
        partition,
        [Region(part.cells, part.known.law, part.weights).within(partition.cell_ids) for part in case.parts],
        case.wall.axes[partition.cell_ids],
        partition.faces(lumen, case.wall.loaded(porous=loading.porous)[1]),
        _constrained(points, rims, loading.ends)[partition.node_ids],
        _drained(case)[partition.cell_ids] if loading.porous else loading.bulk_modulus,
        springs=springs,
        prescribed=_moved(case, len(points), rims)[partition.node_ids],
        prestretch=_prestretch(case)[partition.cell_ids],
    )
