"""Solving a case: the imaged state first, then the load beyond it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from mpi4py import MPI
from threadpoolctl import threadpool_limits

from nnmat.errors import SolveError
from nnmat.fem_plugin.model.body import Body, Load
from nnmat.fem_plugin.model.building import body_of
from nnmat.fem_plugin.model.case import Case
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
    nodal_displacement: np.ndarray
    """At the wall's points and, for tetrahedra, at the midpoints of their edges."""
    prestrain: np.ndarray | None
    """`imaged_F` at each quadrature point, if the wall was imaged under pressure."""
    shape_kept: bool = False

    def __repr__(self) -> str:
        return f"<Solution: {self.unknowns:,} unknowns, {len(self.history)} iterations>"

    @property
    def unknowns(self) -> int:
        """The number of displacement components."""
        return self.nodal_displacement.size


@contextmanager
def solver_for(body: Body, *, symmetric: bool = True) -> Iterator[Solver]:
    """A solver whose factorisation is freed afterwards. Each rank gets one BLAS thread: the ranks own the cores."""
    system = LinearSystem(body.partition, body.constrained, symmetric=symmetric)
    # Freeing is collective, so a rank that fails alone must end the job before it gets there.
    with closing(system), together(body.partition.comm), threadpool_limits(1):
        yield Solver(body, system)


class _Image(NamedTuple):
    """The state of the whole wall before it is loaded on."""

    cauchy: np.ndarray
    F: np.ndarray
    prestrain: np.ndarray | None


def _fields(solver: Solver) -> list[np.ndarray]:
    return list(map(solver.body.partition.whole_cells, solver.body.fields(solver.state.forces)))


def solution_of(solver: Solver, wall: Wall, imaged: _Image | None = None) -> Solution:
    """Collect a solver's state from all ranks. With no `imaged` state, it began free of stress."""
    partition = solver.body.partition
    u, (cauchy, F) = partition.whole_nodes(solver.state.u), _fields(solver)
    before = imaged or _Image(np.zeros_like(cauchy), partition.whole_cells(solver.body.axes), None)
    effort = list(solver.history), solver.system.factorisations
    return Solution(u[: len(wall.points)], cauchy, F, before.cauchy, before.F, *effort, u, before.prestrain)


def load_to(solver: Solver, pressure: float) -> None:
    """Go on to a pressure. A slack wall bends far too easily, so it is first tightened by a part of the load."""
    load = Load(pressure, displacement=solver.body.prescribed)
    solver.solve(load, first_step=1.0 if solver.state.load.pressure else 0.3)


def _loaded_on(solver: Solver, case: Case, imaged: _Image) -> Solution | None:
    """The state that a stable path leads to from the image, if there is one."""
    solver.stable, load = True, Load(case.loading.pressure, displacement=solver.body.prescribed)
    if case.loading.is_custom:
        # The stress on the imaged shape would leave the user's own conditions out, so it is no answer.
        solver.solve(load)
        return solution_of(solver, case.wall, imaged)
    try:
        solver.solve(load, least_step=LEAST_STEP, budget=BUDGET)
    except SolveError:
        return None
    solution = solution_of(solver, case.wall, imaged)
    return None if snapped(case.wall, solution.displacement) else solution


def _refuse_balloon(case: Case, solution: Solution) -> None:
    """A wall that gives way all over has no stress to report: no shape is to blame."""
    now, imaged = (topology.length(F[case.wall.in_wall, :, 0]) for F in (solution.F, solution.imaged_F))
    rise = np.log(max(case.loading.pressure / case.loading.imaged_at, 1))
    if 0 < BALLOONING * rise < 2 * np.median(np.log(now / imaged)):
        raise SolveError(
            "the whole wall balloons, so no equilibrium exists; it is too soft or too thin for this pressure"
        )


def inflate(case: Case, comm: MPI.Comm = MPI.COMM_WORLD, *, keep_shape: bool = False) -> Solution:
    """The converged state at the case's pressure, on every rank. `keep_shape` does not try to leave the image."""
    with solver_for(body_of(case, comm)) as solver:
        if not case.loading.imaged_at:
            if case.loading.terms:
                solver.rest(Load(force=solver.body.idle_force()))
            try:
                load_to(solver, case.loading.pressure)
            except SolveError as error:
                raise SolveError(
                    f"{error}: the unloaded wall balloons or snaps through. If the shape is that of a scan, give "
                    "its pressure with --imaged-at; otherwise check the material and the thickness"
                ) from error
            return solution_of(solver, case.wall)
        u = prestress(solver, case.loading.imaged_at)
        (cauchy, F), strained = _fields(solver), solver.body.prestrain
        imaged = _Image(cauchy, F, None if strained is None else solver.body.partition.whole_cells(strained))
        if not keep_shape and (solution := _loaded_on(solver, case, imaged)):
            return solution
        prestress(solver, case.loading.pressure, u if case.loading.pressure > case.loading.imaged_at else None)
        solution = replace(solution_of(solver, case.wall, imaged), shape_kept=True)
    _refuse_balloon(case, solution)
    return solution
