"""Solving a case: the imaged state first, then the load beyond it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from mpi4py import MPI
from threadpoolctl import threadpool_limits

from nnmat.errors import SolveError
from nnmat.fem_plugin.forms.elements import pressure_force
from nnmat.fem_plugin.model.body import Body, Load, Region
from nnmat.fem_plugin.model.case import Case
from nnmat.fem_plugin.model.partition import Partition
from nnmat.fem_plugin.prestress.dents import snapped
from nnmat.fem_plugin.prestress.imaged import prestress
from nnmat.fem_plugin.solver.linear import LinearSystem
from nnmat.fem_plugin.solver.newton import Solver
from nnmat.fem_plugin.solver.ranks import together
from nnmat.meshes import cells as topology
from nnmat.meshes.wall.wall import Wall

# Past the image, a wall that needs shorter steps or more iterations than these is about to buckle.
LEAST_STEP, BUDGET = 0.06, 30
# A thin tube balloons where its widening adds as much stress as its strain takes up: 2 d(strain) = d(ln pressure).
BALLOONING = 0.8


@dataclass(frozen=True, eq=False)
class Solution:
    """On the whole wall: displacement from the image (nodes, 3), and by cell the mean Cauchy stress (3, 3)
    and the deformation gradient from the stress-free material's axes (3, 3), now and in the image.

    With `shape_kept`, a bare wall would not hold the imaged shape, and the stress is that on the imaged shape.
    """

    displacement: np.ndarray
    cauchy: np.ndarray
    F: np.ndarray
    imaged_cauchy: np.ndarray
    imaged_F: np.ndarray
    history: list[tuple[float, float]]
    factorisations: int
    unknowns: int
    shape_kept: bool = False


def _constrained(points: np.ndarray, rims: list[np.ndarray], ends: str) -> np.ndarray:
    """A sliding end stays in its plane and does not twist, but is free to widen."""
    constrained = np.zeros((len(points), 3, 3))
    for rim in rims:
        constrained[rim] = np.eye(3)
        if ends == "sliding":
            arms = points[rim] - points[rim].mean(0)
            normal = np.linalg.eigh(arms.T @ arms)[1][:, 0]
            radial = topology.unit(arms - np.outer(arms @ normal, normal))
            constrained[rim] -= radial[:, :, None] * radial[:, None, :]
    return constrained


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
    if case.loading.support:
        areas = topology.length(pressure_force(points[outer]))
        springs = case.loading.support * np.bincount(outer.ravel(), areas.ravel(), len(points))[partition.node_ids]
    regions = [Region(part.cells, part.material.law, part.weights).within(partition.cell_ids) for part in case.parts]
    loaded_faces = partition.faces(lumen, case.wall.lumen_cells)
    constrained = _constrained(points, rims, case.loading.ends)[partition.node_ids]
    return Body(
        partition,
        regions,
        case.wall.axes[partition.cell_ids],
        loaded_faces,
        constrained,
        case.loading.bulk_modulus,
        0.0,
        springs,
    )


@contextmanager
def solver_for(body: Body, *, symmetric: bool = True) -> Iterator[Solver]:
    """A solver whose factorisation is freed afterwards. Each rank gets one BLAS thread: the ranks own the cores."""
    system = LinearSystem(body.partition, body.constrained, symmetric=symmetric)
    # Freeing is collective, so a rank that fails alone must end the job before it gets there.
    with closing(system), together(body.partition.comm), threadpool_limits(1):
        yield Solver(body, system)


Fields = tuple[np.ndarray, ...]


def _fields(solver: Solver) -> Fields:
    return tuple(map(solver.body.partition.whole_cells, solver.body.fields(solver.state.forces)))


def solution_of(solver: Solver, wall: Wall, imaged: Fields | None = None) -> Solution:
    """Collect a solver's state from all ranks. With no `imaged` stress and deformation, it began free of stress."""
    partition = solver.body.partition
    displacement = partition.whole_nodes(solver.state.u)
    cauchy, F = _fields(solver)
    before = imaged or (np.zeros_like(cauchy), partition.whole_cells(solver.body.axes))
    counts = solver.system.factorisations, displacement.size
    return Solution(displacement[: len(wall.points)], cauchy, F, before[0], before[1], list(solver.history), *counts)


def load_to(solver: Solver, pressure: float) -> None:
    """Go on to a pressure. A slack wall bends far too easily, so it is first tightened by a part of the load."""
    solver.solve(replace(solver.state.load, pressure=pressure), first_step=1.0 if solver.state.load.pressure else 0.3)


def _loaded_on(solver: Solver, case: Case, imaged: Fields) -> Solution | None:
    """The state that a stable path leads to from the image, if there is one."""
    solver.stable = True
    try:
        solver.solve(Load(case.loading.pressure), least_step=LEAST_STEP, budget=BUDGET)
    except SolveError:
        return None
    solution = solution_of(solver, case.wall, imaged)
    return None if snapped(case.wall, solution.displacement) else solution


def _refuse_balloon(case: Case, solution: Solution) -> None:
    """A wall that gives way all over has no stress to report: no shape is to blame."""
    now, imaged = (topology.length(F[..., 0]) for F in (solution.F, solution.imaged_F))
    if (
        0
        < BALLOONING * np.log(max(case.loading.pressure / case.loading.imaged_at, 1))
        < 2 * np.median(np.log(now / imaged))
    ):
        raise SolveError(
            "the whole wall balloons, so no equilibrium exists; it is too soft or too thin for this pressure"
        )


def inflate(case: Case, comm: Any = MPI.COMM_WORLD, *, keep_shape: bool = False) -> Solution:
    """The converged state at the case's pressure, on every rank. `keep_shape` does not try to leave the image."""
    with solver_for(body_of(case, comm)) as solver:
        if not case.loading.imaged_at:
            try:
                load_to(solver, case.loading.pressure)
            except SolveError as error:
                raise SolveError(
                    f"{error}: the unloaded wall balloons or snaps through. If the shape is that of a scan, give "
                    "its pressure with --imaged-at; otherwise check the material and the thickness"
                ) from error
            return solution_of(solver, case.wall)
        u = prestress(solver, case.loading.imaged_at)
        imaged = _fields(solver)
        if not keep_shape and (solution := _loaded_on(solver, case, imaged)):
            return solution
        prestress(solver, case.loading.pressure, u if case.loading.pressure > case.loading.imaged_at else None)
        solution = replace(solution_of(solver, case.wall, imaged), shape_kept=True)
    _refuse_balloon(case, solution)
    return solution
