"""Solving a case: the imaged state first, then the load beyond it.

A bare wall can buckle where no patient's does: a dent pops out, or a long tube bows like a strut. As a wall nears
that, springs come in to hold its shape. The stress is then found anew on that shape, with no springs.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI

from nnmat.errors import SolveError
from nnmat.fem_plugin.model.body import Kinematics
from nnmat.fem_plugin.model.building import body_of
from nnmat.fem_plugin.model.case import Case
from nnmat.fem_plugin.model.terms import Bracing, Load, Springs, Term
from nnmat.fem_plugin.prestress.dents import turn
from nnmat.fem_plugin.prestress.guess import laplace_strain, step_from, widened
from nnmat.fem_plugin.prestress.imaged import Imaged, balanced, prestress
from nnmat.fem_plugin.prestress.opening import residual_stretches
from nnmat.fem_plugin.prestress.solution import Image, Solution, fields_of, solution_of, solver_for
from nnmat.fem_plugin.solver.newton import TOLERANCE, Solver, State
from nnmat.meshes import cells as topology

# A bare wall that needs shorter steps or more iterations than these is about to buckle.
LEAST_STEP, BUDGET = 0.2, 25
# Of an imaged state that is loaded on, and of a shape whose stress is found anew. The next solve takes up what is left.
IMAGED_TOLERANCE, SHAPE_TOLERANCE = 1e-4, 1e-3
# Springs come in as the wall's softest mode falls from this share of its elastic stiffness to none, or as a patch
# turns from the first angle to the second, in degrees.
SOFT, TURNS = 0.03, (15.0, 30.0)
IDLE = 0.1  # of the full need: weaker springs would carry under a ten-thousandth of the load
PROBE = 1e-5  # of the radius, the step that measures the elastic stiffness: it strains a cell by about a millionth
# In pressures over the vessel's radius. It stops any bowing, and its share of the pressure is a quarter of the strain.
BED = 0.25
BRACE = 2.0  # times the compression in the image: the tension that keeps a dent from popping out
BALLOONING = 0.5  # of a further pressure: where such springs carry more, the bare wall is at the limit of what it can
# In the unit of `BED`, the tissue and the branches that hold an arch against the root's pull, and the mm before the
# arch's top at which the first of them leaves. Both are our own choice.
TETHER, FIRST_BRANCH = 8.0, 30.0


def load_to(solver: Solver, load: Load) -> None:
    """Go on to a load. A slack wall bends far too easily, so it is first tightened by a part of the load."""
    solver.solve(load, first_step=1.0 if solver.state.load.pressure else 0.3)


class _Unloaded:
    """The states of a wall that starts free of stress, one pressure after another."""

    def __init__(self, solver: Solver, case: Case) -> None:
        self.solver, self.case, self.opened = solver, case, None
        if case.loading.opening_angle:
            self.opened = case.wall.axes[:, None] * residual_stretches(case)[:, :, None]
            solver.body = replace(solver.body, kinematics=Kinematics(self.opened[solver.body.partition.cell_ids]))
        solver.rest_under(0.0)
        self.body, self.start = solver.body, solver.state

    def restart(self) -> None:
        """Go back to the image."""
        self.solver.body, self.solver.state = self.body, self.start

    def load(self, pressure: float) -> Load:
        """The ends move with the pulse: in proportion up to the case's pressure, and no farther."""
        pulse = self.case.loading.pressure - self.case.loading.imaged_at
        share = np.clip((pressure - self.case.loading.imaged_at) / pulse, 0, 1) if pulse else 1.0
        return Load(pressure, displacement=share * self.body.prescribed)

    def to(self, pressure: float) -> Solution:
        """Go on to a pressure."""
        solver, load, wall = self.solver, self.load(pressure), self.case.wall
        if not (solver.state.load.pressure or self.case.end_motion or self.case.loading.opening_angle):
            with np.errstate(all="ignore"):
                strain = laplace_strain(solver.body, pressure, abs(wall.lumen_surface().volume), widens=True)
                guess = strain and step_from(partial(widened, solver.body), strain, solver.system, pressure)
            if guess and solver.settle(load, guess.u, guess.p):
                return solution_of(solver, wall)
        try:
            load_to(solver, load)
        except SolveError as error:
            raise SolveError(
                f"{error}: the unloaded wall may balloon or snap through. If the shape is that of a scan, give "
                "its pressure with --imaged-at; otherwise check the material and the thickness"
            ) from error
        return replace(solution_of(solver, wall), prestrain=self.opened)


class _FromImage(_Unloaded):
    """The same for a wall that is under stress in the image."""

    def __init__(self, solver: Solver, case: Case) -> None:
        self.solver, self.case, partition = solver, case, solver.body.partition
        at_rest = case.loading.pressure == case.loading.imaged_at
        finder = prestress(solver, case, TOLERANCE if at_rest else IMAGED_TOLERANCE)
        self.elastic = finder.tangent(PROBE * case.wall.lumen_surface().radius)
        self.body, self.start, solver.stable = solver.body, solver.state, True
        prestrain = self.body.kinematics.prestrain
        assert prestrain is not None
        self.prestrain, (cauchy, F) = prestrain, fields_of(solver)
        self.image = Image(cauchy, F, partition.whole_cells(prestrain))
        self.restart()

    def restart(self) -> None:
        self.states: dict[float, State] = {}
        self.buckled = False

    def _unit(self, pressure: float) -> float:
        return max(pressure, self.case.loading.imaged_at) / self.case.wall.lumen_surface().radius

    def _springs(self, stiffness: np.ndarray | float, pressure: float, anchor: np.ndarray | float = 0.0) -> Springs:
        wall = self.case.wall
        nodal = (self._unit(pressure) * stiffness * wall.areas / wall.lumen.shape[1]).repeat(wall.lumen.shape[1])
        return Springs.on(self.body.partition, wall.lumen, nodal, anchor)

    def _shape(self, pressure: float, held: float, springs: Sequence[Term], **effort: Any) -> None:
        self.solver.body = replace(self.body, terms=[*self.body.terms, *springs])
        self.solver.tolerance = SHAPE_TOLERANCE
        # Springs that are only just needed hardly move the bare wall.
        if not (0 < held < 1 and self.solver.settle(Load(pressure), *self.solver.state[:2], near=True)):
            self.solver.state = self.states.get(held, self.start)
            self.solver.solve(Load(pressure), **effort)
        self.states[held] = self.solver.state

    def _need(self, pressure: float) -> float:
        """Load the bare wall, and say from 0 to 1 how near it has come to buckling."""
        solver, effort = self.solver, len(self.solver.history)
        try:
            self._shape(pressure, 0.0, [], least_step=LEAST_STEP, budget=BUDGET)
        except SolveError:
            self.buckled = True
            return 1.0
        # A user who holds the wall in some way gets no further springs while it stands.
        if len(solver.history) == effort or self.case.is_custom:
            return 0.0
        push = solver.state.forces.external
        softest = solver.system.softest(self.elastic, push + topology.length(push)[:, None] * (0.3, 0.5, 0.7))
        # Tissue is softer under a lower pressure, which is no sign of buckling.
        softest *= max(1.0, self.case.loading.imaged_at / (pressure or 1e-9))
        angle = turn(self.case.wall, self.body.partition.whole_nodes(solver.state.u)[: len(self.case.wall.points)])
        need = min(max(1 - softest / SOFT, float(np.interp(angle, TURNS, (0, 1)))), 1.0)
        # The mode is only an estimate, whose last digits would differ with the number of ranks.
        return round(need, 2) if need > IDLE else 0.0

    def _hold(self, pressure: float, held: float) -> None:
        """Load the wall on its springs. One that gives way all over has no stress to report: no shape is to blame."""
        wall, solver, partition = self.case.wall, self.solver, self.body.partition
        imaged_at, (stresses, axes) = self.start.load.pressure, np.linalg.eigh(self.image.cauchy[partition.cell_ids])
        compression = np.maximum(-stresses - 2 * imaged_at, 0) * max(1, pressure / (imaged_at or np.inf))
        # The cube lets a little need bring only as weak springs as a long, bowing tube asks for.
        bracing = Bracing(partition, held**3 * BRACE * axes * compression[:, None] @ axes.mT)
        try:
            self._shape(pressure, held, [self._springs(held**3 * BED, pressure), bracing])
        except SolveError as error:
            raise SolveError(
                f"{error}, even with springs to hold the wall; check the material and thickness"
            ) from error
        push = partition.summed(self.body.terms[0].force(solver.state.u, Load(1.0)))
        if (further := solver.system.solve(-push, 0.01, reuse=True)) is not None:
            widening = topology.centres(partition.whole_nodes(further), wall.lumen)
            outward = np.vecdot(widening, topology.unit(topology.area_vectors(wall.points, wall.lumen)))
            if held**3 * BED * self._unit(pressure) * np.average(outward, weights=wall.areas) > BALLOONING:
                raise SolveError("the whole wall balloons; it is too soft or too thin for this pressure")

    def _move_ends(self, pressure: float) -> list[Term]:
        """If the root of an arch moves, the vessel from its branches on is tethered where the pressure left it."""
        wall, solver, tether = self.case.wall, self.solver, list[Term]()
        if self.case.is_tethered:
            beyond = np.interp(wall.landmarks.past_arch(wall.coordinates.distance), (-FIRST_BRANCH, 0), (0, 1))
            tether.append(self._springs(TETHER * beyond, pressure, solver.state.u))
        solver.body = replace(solver.body, terms=[*solver.body.terms, *tether])
        try:
            solver.solve(self.load(pressure))
        except SolveError as error:
            raise SolveError(f"{error}, so the wall cannot follow the motion that was given") from error
        return tether

    def to(self, pressure: float) -> Solution:
        solver, held = self.solver, 1.0 if self.buckled else self._need(pressure)
        if held:
            self._hold(pressure, held)
        else:
            solver.tolerance = TOLERANCE
            if not solver.settle(Load(pressure), *solver.state[:2], near=True):
                solver.solve(Load(pressure))
        tether = self._move_ends(pressure) if self.body.partition.largest(np.array(self.body.prescribed)) else []
        if held:
            kept = Imaged(self.prestrain, shape=solver.state.u)
            released = replace(self.body, kinematics=kept, terms=[*self.body.terms, *tether])
            solver = balanced(Solver(released, solver.system, history=solver.history), pressure)
        return replace(solution_of(solver, self.case.wall, self.image), held=held)


def inflate(
    case: Case,
    comm: MPI.Comm = MPI.COMM_WORLD,
    *,
    sweep: Sequence[float] = (),
    visit: Callable[[float, Solution], None] = lambda pressure, solution: None,
) -> Solution:
    """The converged state at the case's pressure, on every rank.

    The same prestress and solver then go through the pressures of `sweep`, and `visit` each that has an equilibrium.
    """
    with solver_for(body_of(case, comm), exact=case.is_custom) as solver:
        path = (_FromImage if case.is_prestressed and not case.loading.opening_angle else _Unloaded)(solver, case)
        solution, start = path.to(case.loading.pressure), case.loading.imaged_at
        for pressures in sorted(p for p in sweep if p >= start), sorted((p for p in sweep if p < start), reverse=True):
            path.restart()
            with suppress(SolveError):
                for pressure in pressures:
                    visit(pressure, path.to(pressure))
        return solution
