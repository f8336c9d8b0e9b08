"""Solving a case: the imaged state first, then the load beyond it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from mpi4py import MPI
from threadpoolctl import threadpool_limits

from nnmat.errors import SolveError
from nnmat.fem_plugin.model.body import Body
from nnmat.fem_plugin.model.building import body_of
from nnmat.fem_plugin.model.case import Case
from nnmat.fem_plugin.model.terms import Load
from nnmat.fem_plugin.prestress.dents import snapped
from nnmat.fem_plugin.prestress.guess import laplace_strain, step_from, widened
from nnmat.fem_plugin.prestress.imaged import prestress
from nnmat.fem_plugin.solver.linear import LinearSystem
from nnmat.fem_plugin.solver.newton import TOLERANCE, Solver
from nnmat.fem_plugin.solver.ranks import together
from nnmat.meshes import cells as topology
from nnmat.meshes.wall.wall import Wall

# Past the image, a wall that needs shorter steps or more iterations than these is about to buckle.
LEAST_STEP, BUDGET = 0.06, 30
IMAGED_TOLERANCE = 1e-4  # of an imaged state that is loaded on: that solve takes up what is left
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
    outside: np.ndarray
    """The force at the wall's points, in mN, of all but the pressure and the held ends."""
    shape_kept: bool = False

    def __repr__(self) -> str:
        return f"<Solution: {self.unknowns:,} unknowns, {len(self.history)} iterations>"

    @property
    def unknowns(self) -> int:
        """The number of displacement components."""
        return self.nodal_displacement.size


@contextmanager
def solver_for(body: Body, *, symmetric: bool = True, exact: bool = False) -> Iterator[Solver]:
    """A solver whose factorisation is freed afterwards. Each rank gets one BLAS thread: the ranks own the cores."""
    system = LinearSystem(body.partition, body.constrained, symmetric=symmetric, exact=exact)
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
    outside = partition.whole_nodes(solver.body.outside(solver.state.u, solver.state.load))
    outside = topology.at_corners(partition.mesh_cells, outside, len(wall.points))
    return Solution(u[: len(wall.points)], cauchy, F, before.cauchy, before.F, *effort, u, before.prestrain, outside)


def load_to(solver: Solver, load: Load) -> None:
    """Go on to a load. A slack wall bends far too easily, so it is first tightened by a part of the load."""
    solver.solve(load, first_step=1.0 if solver.state.load.pressure else 0.3)


def _refuse_balloon(case: Case, solution: Solution, pressure: float) -> None:
    """A wall that gives way all over has no stress to report: no shape is to blame."""
    now, imaged = (topology.length(F[case.wall.in_wall, :, 0]) for F in (solution.F, solution.imaged_F))
    rise = np.log(max(pressure / case.loading.imaged_at, 1)) if case.loading.imaged_at else 0
    if 0 < BALLOONING * rise < 2 * np.median(np.log(now / imaged)):
        raise SolveError(
            "the whole wall balloons, so no equilibrium exists; it is too soft or too thin for this pressure"
        )


class _Path:
    """The states that follow from the image, one pressure after another."""

    def __init__(self, solver: Solver, case: Case) -> None:
        self.solver, self.case, self.shape_kept = solver, case, False
        self.imaged: _Image | None = None
        self.enclosed = abs(case.wall.lumen_surface().volume)
        if case.is_prestressed:
            tolerance = TOLERANCE if case.loading.pressure == case.loading.imaged_at else IMAGED_TOLERANCE
            self.field = prestress(solver, case, case.loading.imaged_at, tolerance=tolerance)
            (cauchy, F), strained = _fields(solver), solver.body.kinematics.prestrain
            self.imaged = _Image(cauchy, F, None if strained is None else solver.body.partition.whole_cells(strained))
        else:
            solver.rest_under(0.0)
        self._start = solver.body, solver.state

    def restart(self) -> None:
        """Go back to the image."""
        (self.solver.body, self.solver.state), self.shape_kept = self._start, False

    def _load(self, pressure: float) -> Load:
        """The ends move with the pulse: in proportion up to the case's pressure, and no farther."""
        pulse = self.case.loading.pressure - self.case.loading.imaged_at
        share = np.clip((pressure - self.case.loading.imaged_at) / pulse, 0, 1) if pulse else 1.0
        return Load(pressure, displacement=share * self.solver.body.prescribed)

    def _from_rest(self, pressure: float) -> Solution:
        solver, load = self.solver, self._load(pressure)
        if not (solver.state.load.pressure or self.case.end_motion):
            with np.errstate(all="ignore"):
                strain = laplace_strain(solver.body, pressure, self.enclosed, widens=True)
                guess = strain and step_from(partial(widened, solver.body), strain, solver.system, pressure)
            if guess and solver.settle(load, guess.u, guess.p):
                return solution_of(solver, self.case.wall)
        try:
            load_to(solver, load)
        except SolveError as error:
            raise SolveError(
                f"{error}: the unloaded wall balloons or snaps through. If the shape is that of a scan, give "
                "its pressure with --imaged-at; otherwise check the material and the thickness"
            ) from error
        return solution_of(self.solver, self.case.wall)

    def _loaded_on(self, pressure: float) -> Solution | None:
        """The state that a stable path leads to, if there is one."""
        solver = self.solver
        solver.stable = True
        # The stress on the imaged shape would leave out a motion, or the user's own conditions, so it is no answer.
        needed = self.case.is_custom or self.case.end_motion
        try:
            if needed:
                solver.solve(self._load(pressure))
            else:
                solver.solve(self._load(pressure), least_step=LEAST_STEP, budget=BUDGET)
        except SolveError as error:
            if needed:
                raise SolveError(
                    f"{error}, so it cannot follow the motion or the conditions that were given"
                ) from error
            return None
        solution = solution_of(solver, self.case.wall, self.imaged)
        return solution if needed or not snapped(self.case.wall, solution.displacement) else None

    def to(self, pressure: float) -> Solution:
        """Go on to a pressure. Once the shape has had to be kept, it stays so."""
        if self.imaged is None:
            return self._from_rest(pressure)
        if not self.shape_kept and (solution := self._loaded_on(pressure)):
            return solution
        self.shape_kept = True
        prestress(self.solver, self.case, pressure, self.field if pressure > self.case.loading.imaged_at else None)
        solution = replace(solution_of(self.solver, self.case.wall, self.imaged), shape_kept=True)
        _refuse_balloon(self.case, solution, pressure)
        return solution


def inflate(
    case: Case,
    comm: MPI.Comm = MPI.COMM_WORLD,
    *,
    keep_shape: bool = False,
    sweep: Sequence[float] = (),
    visit: Callable[[float, Solution], None] = lambda pressure, solution: None,
) -> Solution:
    """The converged state at the case's pressure, on every rank. `keep_shape` does not try to leave the image.

    The same prestress and solver then go through the pressures of `sweep`, and `visit` each that has an equilibrium.
    """
    with solver_for(body_of(case, comm), exact=case.is_custom) as solver:
        path = _Path(solver, case)
        path.shape_kept = keep_shape
        solution, start = path.to(case.loading.pressure), case.loading.imaged_at
        for pressures in sorted(p for p in sweep if p >= start), sorted((p for p in sweep if p < start), reverse=True):
            path.restart()
            with suppress(SolveError):
                for pressure in pressures:
                    visit(pressure, path.to(pressure))
        return solution
