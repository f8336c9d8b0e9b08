"""Following a load path: Newton's method in adaptive steps that roll back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nnmat import progress
from nnmat.errors import SolveError
from nnmat.fem_plugin.model.body import Body, Forces
from nnmat.fem_plugin.model.terms import Load
from nnmat.fem_plugin.solver.linear import LinearSystem

TOLERANCE = 1e-6
# On the way to the final load a rough equilibrium will do, until a step has failed.
ROUGH, CAREFUL = 1.0, 0.03
NEAR = 0.05  # below this error the tangent hardly changes, and its factor is worth keeping
NEAR_IN_A_LEAP = 0.5  # the same where nothing moves, so that the stiff, volumetric part stays as it is
MAX_ITERATIONS = 25
PATIENCE = 4  # iterations with no progress before a step is given up
SHORTEST_SEARCH = 0.003  # of a Newton step: a slack, soft matrix can overshoot a stiff fibre a hundredfold
# A path ends where steps of this share of the load that is already carried fail: that is a limit point. From no
# load at all, the first step may shrink by its square.
LEAST_STEP = 0.01


class State(NamedTuple):
    """Displacement at the local nodes, the cells' mean stress as an unknown of its own, and the forces there."""

    u: np.ndarray
    p: np.ndarray
    load: Load
    forces: Forces


@dataclass
class Solver:
    """A body at equilibrium, which `solve` takes on to another load.

    `history` holds, for each iteration, the share of the load and the relative residual after it. With
    `stable`, a step fails as soon as its tangent is indefinite, so no path leads past a buckling load.
    """

    body: Body
    system: LinearSystem
    tolerance: float = TOLERANCE
    stable: bool = False
    state: State = field(init=False)
    history: list[tuple[float, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rest(Load())

    def rest(self, load: Load, u: np.ndarray | None = None) -> None:
        """Start from a displacement, by default zero, which `load` is taken to balance."""
        u = np.zeros_like(self.body.partition.points) if u is None else u
        forces = self.body.forces(u, load)
        self.state = State(u, self.body.volumetric_stress(forces), load, forces)

    def rest_under(self, pressure: float) -> None:
        """Start from no displacement, with a dead force that cancels the other terms until a load removes it."""
        idle = self.body.outside(np.zeros_like(self.state.u), Load(pressure))
        self.rest(Load(pressure, -self.body.partition.with_ghosts(idle)))

    def _error(self, state: State, residual: np.ndarray) -> float:
        """The norm of a residual over that of the external forces or, with none, of the reactions."""
        norm = self.body.partition.norm
        unbalanced = self.system.free_part(residual)
        return norm(unbalanced) / (norm(state.forces.external) or norm(residual - unbalanced) or 1.0)

    def _work(self, step: np.ndarray, residual: np.ndarray) -> float:
        return self.body.partition.dot(step[: len(residual)], self.system.free_part(residual))

    def _searched(
        self, state: State, step: np.ndarray, change: np.ndarray, slope: float
    ) -> tuple[State, np.ndarray] | None:
        """Go along the step, but not far past the point where the residual turns against it."""
        length = 1.0
        while length > SHORTEST_SEARCH:
            u, p = state.u + length * step, state.p + length * change
            forces = self.body.forces(u, state.load)
            against = self._work(step, residual := self.body.residual(forces, p))
            if against <= slope and np.isfinite(against):
                return State(u, p, state.load, forces), residual
            length *= max(0.35, 0.85 * np.sqrt(slope / against)) if np.isfinite(against) else 0.35
        return None

    def _converge(
        self, state: State, load: Load, share: float, enough: float, iterations: int = 0, *, near: bool = False
    ) -> State | None:
        """Iterate to `self.tolerance`, or until the mixed problem's error is below `enough`.

        That error is the one to steer by: unlike the true residual, the bulk modulus does not magnify it.
        Given a number of `iterations`, all are spent, whether or not the error falls on the way. If the state
        is `near` the last one, so is its tangent.
        """
        body = self.body
        system = self.system
        largest = self.body.partition.largest
        tangent_load = state.load  # the first step follows the tangent of the equilibrium that it leaves
        state = state._replace(load=load, forces=state.forces._replace(external=body.external(state.u, load)))
        mixed, errors = body.residual(state.forces, state.p), list[float]()
        for _ in range(iterations or MAX_ITERATIONS):
            gap = np.broadcast_to(load.displacement - state.u, state.u.shape)
            jump = gap - system.free_part(gap)
            moving = largest(jump) > 1e-12 * largest(state.u)
            volumetric = body.volumetric_stress(state.forces)
            residual = body.residual(state.forces, volumetric)
            exact = self._error(state, residual)
            if not np.isfinite(exact):
                return None
            error = 1.0 if moving else self._error(state, mixed)
            if errors:
                self.history.append((share, exact))
                progress.step("Solving: iteration %d, residual %.0e", len(self.history), exact)
            if not moving and (exact <= self.tolerance or (errors and error <= enough)):
                return state
            watched = not iterations and len(errors) > PATIENCE
            if watched and min([*errors[1 - PATIENCE :], error]) > 0.9 * min(errors[1 : 2 - PATIENCE]):
                return None
            system.begin(jump)
            body.assemble(system, state.u, state.p, tangent_load)
            system.finish()
            wanted = max(0.05 * error * min(error, 1.0) ** 0.5, 0.3 * self.tolerance)
            accuracy = 1e-6 if moving else float(np.clip(wanted / exact, 1e-8, 0.1))
            reuse = error < NEAR_IN_A_LEAP if iterations else (near or bool(errors)) and error < NEAR
            step = system.solve(residual, accuracy, reuse=reuse)
            if step is None:
                return None
            if self.stable and state.u is self.state.u and system.indefinite_in_double_precision():
                raise SolveError("the wall buckles under the load that it starts from")
            if self.stable and system.indefinite:
                return None
            change = volumetric + body.volumetric_change(state.forces, step) - state.p
            slope = np.inf if moving else max(abs(self._work(step, r)) for r in (residual, mixed))
            if (trial := self._searched(state, step, change, slope)) is None:
                return None
            before, (state, mixed) = state, trial
            if self.stable and tangent_load.pressure not in (0, load.pressure):
                # Tissue stiffens over a step of load, which the linear guess of p misses. The wall would seem
                # squeezed across its thickness, and its next tangent could be indefinite for that reason alone.
                across = (before.p + body.radial_deviator(before.forces)) * load.pressure / tangent_load.pressure
                state = state._replace(p=across - body.radial_deviator(state.forces))
                mixed = body.residual(state.forces, state.p)
            tangent_load = load
            errors.append(error)
        return None

    def tangent(self, length: float) -> Callable[[np.ndarray], np.ndarray]:
        """The tangent at this state times unit vectors at the owned nodes, by a step of some length along each.

        A copy of the matrix would add a tenth to the peak of memory.
        """
        body, u, load, free_part = self.body, self.state.u, self.state.load, self.system.free_part

        def residual(forces: Forces) -> np.ndarray:
            return free_part(body.residual(forces, body.volumetric_stress(forces)))

        here = residual(self.state.forces)
        return lambda way: (residual(body.forces(u + length * body.partition.with_ghosts(way), load)) - here) / length

    def leap(self, load: Load, iterations: int) -> bool:
        """Take the whole load at once, as suits a body that cannot buckle. On failure, stay where it was."""
        with np.errstate(all="ignore"):
            state = self._converge(self.state, load, 1.0, 0.0, iterations)
        self.state = state or self.state
        return state is not None

    def settle(self, load: Load, u: np.ndarray, p: np.ndarray, *, near: bool = False) -> bool:
        """Go to the stable equilibrium near a guess. On failure, stay where it was."""
        with np.errstate(all="ignore"):
            state = self._converge(State(u, p, load, self.body.forces(u, load)), load, 1.0, 0.0, near=near)
        found = state is not None and not self.system.indefinite
        self.state = state if state and found else self.state
        return found

    def solve(self, load: Load, *, first_step: float = 1.0, least_step: float = 0.0, budget: int = 300) -> None:
        """Move to equilibrium under `load`, in about `budget` iterations at most.

        On failure, raise `SolveError` and stay where it was.
        """
        start = self.state.load
        step = first_step
        enough = ROUGH
        before = len(self.history)
        done, state = safe = 0.0, self.state
        while done < 1:
            share, iterations = min(1.0, done + step), len(self.history)
            with np.errstate(all="ignore"):
                trial = self._converge(state, start.toward(load, share), share, enough * (share < 1))
            if trial is not None:
                done, state = share, trial
                safe = (done, state) if enough == CAREFUL else safe
                step *= (3 if enough == ROUGH else 1.5) if len(self.history) - iterations <= 5 else 1
                continue
            # A rough state may itself be the trouble, so go back to the last sound one.
            step = min(share - done, first_step if enough == ROUGH else 1) / 2
            enough = CAREFUL
            done, state = safe
            least = max(least_step, LEAST_STEP * max(done, LEAST_STEP * first_step))
            if step < least or len(self.history) - before > budget:
                reached = start.toward(load, done).pressure
                pressure = f" ({reached:.3g} kPa)" if reached else ""
                raise SolveError(f"no equilibrium was found beyond {done:.0%} of the load{pressure}")
        self.state = state
