"""Following a load path: Newton's method in adaptive steps that roll back."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nnmat.errors import SolveError
from nnmat.fem_plugin.body import Body, Forces, Load
from nnmat.fem_plugin.linear import EV, LinearSystem

TOLERANCE = 1e-6
LOOSE_TOLERANCE = EV("LOOSE", 1.0)  # on the way to the final load
SMALLEST_STEP = 1 / 256
MAX_ITERATIONS = 25


class State(NamedTuple):
    """Displacement at the local nodes, the cells' mean stress as an unknown of its own, and the forces there."""

    u: np.ndarray
    p: np.ndarray
    load: Load
    forces: Forces


@dataclass
class Solver:
    """A body at equilibrium, which `solve` takes on to another load.

    `history` holds, for each iteration, the share of the load and the relative residual after it.
    """

    body: Body
    system: LinearSystem
    tolerance: float = TOLERANCE
    state: State = field(init=False)
    history: list[tuple[float, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rest(Load())

    def rest(self, load: Load) -> None:
        """Start from zero displacement, which `load` is taken to balance."""
        u = np.zeros_like(self.body.partition.points)
        forces = self.body.forces(u, load)
        self.state = State(u, self.body.volumetric_stress(forces), load, forces)
        self.system.forget()

    def _error(self, state: State, p: np.ndarray) -> float:
        """The norm of the residual, over that of the external forces and the reactions."""
        partition, residual = self.body.partition, self.body.residual(state.forces, p)
        unbalanced = self.system.free_part(residual)
        scale = partition.norm(state.forces.external) or partition.norm(residual - unbalanced)
        return partition.norm(unbalanced) / scale if scale else partition.norm(unbalanced)

    def _searched(self, state: State, step: np.ndarray, change: np.ndarray, slope: float) -> State | None:
        """Go along the step, but not far past the point where the residual turns against it."""
        body, owned, length = self.body, self.body.partition.owned, 1.0
        for _ in range(10):
            u, p = state.u + length * step, state.p + length * change
            forces = body.forces(u, state.load)
            with np.errstate(all="ignore"):
                against = body.partition.dot(step[:owned], self.system.free_part(body.residual(forces, p)))
            if EV("V", 0): print("      ls", length, against / slope)
            if against <= EV("LS", 1.0) * slope:
                return State(u, p, state.load, forces)
            length *= max(0.4, np.sqrt(slope / against)) * 0.85 if np.isfinite(against) else 0.4
        return None

    def _converge(self, state: State, load: Load, share: float) -> State | None:
        body, system, partition = self.body, self.system, self.body.partition
        stiffening = state.load  # the first step follows the tangent of the equilibrium that it leaves
        state = state._replace(load=load, forces=state.forces._replace(external=body.external(state.u, load)))
        error = np.inf
        for _ in range(MAX_ITERATIONS):
            gap = np.broadcast_to(load.displacement - state.u, state.u.shape)
            jump = gap - system.free_part(gap)
            volumetric = body.volumetric_stress(state.forces)
            residual = body.residual(state.forces, volumetric)
            exact = self._error(state, volumetric)
            moved = partition.largest(jump) > 1e-12 * partition.largest(gap)
            if not moved and (exact <= self.tolerance or (share < 1 and error <= LOOSE_TOLERANCE)):
                return state
            if error > EV('RE', 0.05):
                system.forget()
            system.begin(jump)
            body.assemble(system, state.u, state.p, stiffening)
            stiffening = load
            system.finish()
            # The error of the mixed problem, which the bulk modulus does not magnify, sets the accuracy needed.
            error = 1.0 if moved else self._error(state, state.p)
            wanted = max(EV("ETA", 0.05) * min(error, 1.0) ** 1.5 * max(error, 1), 0.3 * self.tolerance)
            step = system.solve(residual, 1e-6 if moved else float(np.clip(wanted / exact, 1e-8, 0.1)))
            if step is None:
                return None
            change = volumetric + body.volumetric_change(state.forces, step) - state.p
            slope = max(abs(partition.dot(step[: partition.owned], system.free_part(r))) for r in (residual, body.residual(state.forces, state.p)))
            trial = self._searched(state, step, change, np.inf if moved else slope)
            if trial is None or not np.isfinite(error := self._error(trial, trial.p)):
                return None
            state = trial
            self.history.append((share, self._error(state, body.volumetric_stress(state.forces))))
            if EV("V", 0): print(share, error, self.history[-1][1])
        return None

    def solve(self, load: Load, *, first_step: float = 1.0, budget: int = 300) -> None:
        """Move to equilibrium under `load`. On failure, raise `SolveError` and stay where it was."""
        state, start, done, step, before = self.state, self.state.load, 0.0, first_step, len(self.history)
        while done < 1:
            share, iterations = min(1.0, done + step), len(self.history)
            with np.errstate(all="ignore"):
                trial = self._converge(state, start.toward(load, share), share)
            if trial is not None:
                state, done = trial, share
                step *= 3 if len(self.history) - iterations <= 4 else 1
                continue
            step = (share - done) / 4
            self.system.forget()
            if step < SMALLEST_STEP or len(self.history) - before > budget:
                reached = start.toward(load, done).pressure
                raise SolveError(f"no equilibrium was found beyond {done:.0%} of the load ({reached:.3g} kPa)")
        self.state = state
