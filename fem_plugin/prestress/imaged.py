"""The imaged state: the prestrain at which the wall's own materials carry a pressure on the imaged shape.

The problem is linear in geometry and nonlinear in material. On the imaged mesh, find u with

    e = dev sym grad u,   F = exp(g(|e|) e),   sigma = dev sigma_law(F) + K mean(div u) I,
    div sigma = 0,   sigma n = -p n on the lumen.

F, a pure stretch, is the prestrain. Nothing moves, so nothing buckles. The gain g = 1 + |e| + ... makes the strain
through a thick tube right to second order, which matters where a soft layer shares the load with a stiff one.
An axial prestretch comes before F, and keeps the volume. The same problem can go on from a state that is loaded.
"""

from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from nnmat.errors import SolveError
from nnmat.fem_plugin.forms.elements import CellSums, at_points
from nnmat.fem_plugin.forms.prestrain import prestrain_kernel
from nnmat.fem_plugin.model.body import Body, Kinematics
from nnmat.fem_plugin.model.case import Case
from nnmat.fem_plugin.model.regions import Region
from nnmat.fem_plugin.model.terms import Load
from nnmat.fem_plugin.prestress.guess import laplace_strain, step_from
from nnmat.fem_plugin.solver.linear import LinearSystem
from nnmat.fem_plugin.solver.newton import Solver
from nnmat.fem_plugin.solver.ranks import together
from nnmat.mechanics.response import VOIGT, strain_gain

WORST_START = 3.0  # times the load, the largest residual of a first guess
# The tangent's symmetric part factorises twice as fast, and converges in under 15 iterations unless the wall bends
# far. The whole tangent then takes over.
SYMMETRIC_ITERATIONS, EXACT_ITERATIONS = 20, 60


@dataclass(frozen=True, eq=False)
class Imaged(Kinematics):
    """The body keeps a `shape`, which is a displacement. The unknown is the field whose gradient adds to the prestrain.

    For a first guess, a `hoop` strain is added, at the cost of thickness.
    """

    prestrain: np.ndarray
    shape: np.ndarray = field(kw_only=True)
    hoop: float = 0.0
    moves: ClassVar[bool] = False

    def displacement(self, u: np.ndarray) -> np.ndarray:
        return self.shape

    def _inputs(self, body: Body, cells: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, ...]:
        axes = body.axes[cells]
        guess = (axes * [self.hoop, 0, -self.hoop] @ axes.mT)[:, *np.transpose(VOIGT)] if self.hoop else np.zeros(6)
        return *body.at_cells(cells, u), self.shape[body.partition.cells[cells]], self.prestrain[cells], guess

    def strained(self, body: Body, u: np.ndarray) -> np.ndarray:
        """The prestrain (cells, points, 3, 3) that a field gives."""
        count, nodes = body.partition.cells.shape
        return prestrain_kernel(nodes)(*self._inputs(body, np.arange(count), u))[0].reshape(count, -1, 3, 3)

    def sums(self, body: Body, region: Region, u: np.ndarray) -> CellSums:
        X, u, shape, before, _ = inputs = self._inputs(body, region.cells, u)
        sums = region.sums(X, shape, prestrain_kernel(X.shape[1])(*inputs)[0].reshape(before.shape))
        sums.volumes[:, 1] += np.vecdot(sums.volume_gradient, u.reshape(sums.volume_gradient.shape))
        return sums

    def stiffness(self, body: Body, region: Region, u: np.ndarray, p: np.ndarray, symmetric: bool) -> np.ndarray:
        return region.imaged_stiffness(self._inputs(body, region.cells, u), body.bulk_modulus[region.cells], symmetric)


def _start(imaged: Body, kept: Imaged, system: LinearSystem, pressure: float, enclosed: float) -> np.ndarray | None:
    """The first guess, shortened where the wall bends and so strains its stiff side too far."""
    strain = laplace_strain(imaged, pressure, enclosed, widens=False)

    def at(hoop: float) -> Body:
        return replace(imaged, kinematics=replace(kept, hoop=hoop))

    if strain and (guess := step_from(at, strain / strain_gain(strain), system, pressure)):
        for share in 0.8 ** np.arange(12):
            forces = imaged.forces(share * guess.u, Load(pressure))
            unbalanced = system.free_part(imaged.residual(forces, imaged.volumetric_stress(forces)))
            if imaged.partition.norm(unbalanced) < WORST_START * imaged.partition.norm(forces.external):
                return share * guess.u
    return None


def balanced(finder: Solver, pressure: float, start: np.ndarray | None = None) -> Solver:
    """A solver of an `Imaged` body, once that carries a pressure."""
    body, load, system = finder.body, Load(pressure), finder.system
    finder.rest(Load(), start)
    if not finder.leap(load, SYMMETRIC_ITERATIONS):
        with (
            closing(LinearSystem(body.partition, body.constrained, symmetric=False)) as finder.system,
            together(body.partition.comm),
        ):
            if not finder.leap(load, EXACT_ITERATIONS):
                raise SolveError(
                    f"no strain of these materials carries {pressure:.3g} kPa on the wall's shape; "
                    "check their stiffness and the wall's thickness"
                )
    finder.system = system
    return finder


def prestress(solver: Solver, case: Case, tolerance: float) -> Solver:
    """Put the solver at rest on the imaged shape, under the imaged pressure. Return the solver that found that."""
    body, pressure = solver.body, case.loading.imaged_at
    # Thrombus forms in a wall that is stretched already.
    along = np.where(case.wall.in_wall, case.loading.prestretch, 1.0)[body.partition.cell_ids, None, None]
    before = at_points(body.axes * along ** np.array([-0.5, 1, -0.5]), body.partition.cells.shape[1])
    kept = Imaged(before, shape=np.zeros_like(body.partition.points))
    imaged = replace(body, kinematics=kept, mean_stress=0.0, terms=body.terms[:1])
    with np.errstate(all="ignore"):
        start = _start(imaged, kept, solver.system, pressure, abs(case.wall.lumen_surface().volume))
    finder = balanced(Solver(imaged, solver.system, tolerance, history=solver.history), pressure, start)
    mean_stress = imaged.volumetric_stress(finder.state.forces)
    solver.body = replace(body, kinematics=Kinematics(kept.strained(body, finder.state.u)), mean_stress=mean_stress)
    solver.rest_under(pressure)
    return finder
