"""Solving a case: the imaged state first, then the load beyond it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from mpi4py import MPI
from threadpoolctl import threadpool_limits

from nnmat.fem_plugin.body import Body, Load, Region
from nnmat.fem_plugin.case import Case
from nnmat.fem_plugin.elements import pressure_force
from nnmat.fem_plugin.linear import LinearSystem
from nnmat.fem_plugin.newton import Solver
from nnmat.fem_plugin.partition import Partition
from nnmat.fem_plugin.prestrain import prestrain
from nnmat.meshes import cells as topology
from nnmat.meshes.wall import Wall

# The wall that finds the imaged stress: so stiff that it does not move, and nearly incompressible.
RIGID_C10 = 1e9
RIGID_BULK = 200 * RIGID_C10
RIGID_LOAD = 1e4  # kPa: its strains stand well clear of rounding, and still change no shape


@dataclass(frozen=True, eq=False)
class Solution:
    """On the whole wall: displacement from the image (nodes, 3), and by cell the mean Cauchy stress (3, 3)
    and the deformation gradient from the stress-free material's axes (3, 3), now and in the image."""

    displacement: np.ndarray
    cauchy: np.ndarray
    F: np.ndarray
    imaged_F: np.ndarray
    history: list[tuple[float, float]]
    factorisations: int
    unknowns: int


def _held(points: np.ndarray, rims: list[np.ndarray], ends: str) -> np.ndarray:
    """A sliding end stays in its plane and does not twist, but is free to widen."""
    held = np.zeros((len(points), 3, 3))
    for rim in rims:
        held[rim] = np.eye(3)
        if ends == "sliding":
            arms = points[rim] - points[rim].mean(0)
            normal = np.linalg.eigh(arms.T @ arms)[1][:, 0]
            radial = topology.unit(arms - np.outer(arms @ normal, normal))
            held[rim] -= radial[:, :, None] * radial[:, None, :]
    return held


def _nodes(wall: Wall) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, list[np.ndarray]]:
    """Points, cells, lumen, outer faces and ends. Tetrahedra get a node on each edge, so that they do not lock."""
    if wall.cells.shape[1] == 8:
        return wall.points, wall.cells, wall.lumen, wall.outer, wall.ends
    faces = topology.boundary_faces(wall.cells)[0]
    points, cells, lumen, outer, faces = topology.quadratic(wall.points, wall.cells, wall.lumen, wall.outer, faces)
    return (points, cells, lumen, outer, [np.unique(faces[np.isin(faces[:, :3], end).all(1)]) for end in wall.ends])


def body_of(case: Case, comm: Any) -> Body:
    """This rank's share of a case, taken as free of stress."""
    points, cells, lumen, outer, rims = _nodes(case.wall)
    partition, springs = Partition(comm, points, cells), None
    if case.support:
        areas = topology.length(pressure_force(points[outer]))
        springs = case.support * np.bincount(outer.ravel(), areas.ravel(), len(points))[partition.node_ids]
    regions = [Region(part.cells, part.material.law, part.weights).within(partition.cell_ids) for part in case.parts]
    pressed = partition.faces(lumen, case.wall.lumen_cells)
    held = _held(points, rims, case.ends)[partition.node_ids]
    return Body(partition, regions, case.wall.axes[partition.cell_ids], pressed, held, case.bulk_modulus, 0.0, springs)


@contextmanager
def solver_for(body: Body, *, symmetric: bool = True) -> Iterator[Solver]:
    """A solver whose factorisation is freed afterwards. Each rank gets one BLAS thread: the ranks own the cores."""
    system = LinearSystem(body.partition, body.held, symmetric=symmetric)
    try:
        with threadpool_limits(1):
            yield Solver(body, system)
    finally:
        system.close()


def unit_stress(solver: Solver) -> np.ndarray:
    """The stress (local cells, 3, 3) with which the wall alone, not moving, carries 1 kPa. No material enters."""
    body, regions = solver.body, []
    for region in body.regions:
        # The region's own law with its fibres switched off needs no second compilation.
        row = [0.0 if kind == "stress" else 0.1 for kind in region.law.columns.values()]
        weights = np.tile(row, (1, region.weights.shape[1], 1))
        weights[0, 0, 0] = RIGID_C10
        regions.append(Region(region.cells, region.law, weights))
    rigid = Solver(replace(body, regions=regions, bulk_modulus=RIGID_BULK, springs=None), solver.system)
    rigid.solve(Load(RIGID_LOAD))
    return rigid.body.fields(rigid.state.forces)[0] / RIGID_LOAD


def prestress(solver: Solver, stress: np.ndarray, pressure: float, axes: np.ndarray) -> None:
    """Put the solver at rest under a pressure, with the prestrain at which its law gives `stress` in each cell."""
    body, strained = solver.body, axes.copy()
    local = axes.mT @ stress @ axes

    def invert() -> None:
        for region in body.regions:
            strained[region.cells] = axes[region.cells] @ prestrain(region.law, region.weights, local[region.cells])

    body.partition.together(invert)
    solver.body = body = replace(body, axes=strained, mean_stress=np.trace(stress, axis1=1, axis2=2) / 3)
    # What varies within a cell has no mean, and is left as a small dead load that makes the balance exact.
    forces = body.forces(np.zeros_like(body.partition.points), Load(pressure))
    solver.rest(Load(pressure, body.partition.with_ghosts(body.residual(forces, body.volumetric_stress(forces)))))


def solution_of(solver: Solver, wall: Wall) -> Solution:
    """Collect a solver's state from all ranks."""
    partition = solver.body.partition
    displacement = partition.whole_nodes(solver.state.u)
    cauchy, F, imaged = map(partition.whole_cells, (*solver.body.fields(solver.state.forces), solver.body.axes))
    counts = solver.system.factorisations, displacement.size
    return Solution(displacement[: len(wall.points)], cauchy, F, imaged, list(solver.history), *counts)


def load_to(solver: Solver, pressure: float) -> None:
    """Go on to a pressure. A slack wall bends far too easily, so it is first tightened by a part of the load."""
    solver.solve(replace(solver.state.load, pressure=pressure), first_step=1.0 if solver.state.load.pressure else 0.3)


def inflate(case: Case, comm: Any = MPI.COMM_WORLD) -> Solution:
    """The converged state at the case's pressure, on every rank."""
    with solver_for(body_of(case, comm)) as solver:
        if case.imaged_at:
            prestress(solver, case.imaged_at * unit_stress(solver), case.imaged_at, solver.body.axes)
        load_to(solver, case.pressure)
        return solution_of(solver, case.wall)
