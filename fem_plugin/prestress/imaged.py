"""The imaged state: the prestrain at which the wall's own materials carry a pressure on the imaged shape.

The problem is linear in geometry and nonlinear in material. On the imaged mesh, find u with

    e = dev sym grad u,   F = exp(g(|e|) e),   sigma = dev sigma_law(F) + K mean(div u) I,
    div sigma = 0,   sigma n = -p n on the lumen.

F, a pure stretch, is the prestrain. Nothing moves, so nothing buckles. The gain g = 1 + |e| + ... makes the strain
through a thick tube right to second order, which matters where a soft layer shares the load with a stiff one.
An axial prestretch comes before F, and keeps the volume.
"""

from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from nnmat.errors import SolveError
from nnmat.fem_plugin.forms.elements import CELLS, CellSums
from nnmat.fem_plugin.forms.prestrain import prestrain_kernel
from nnmat.fem_plugin.model.body import Body, Kinematics
from nnmat.fem_plugin.model.case import Case
from nnmat.fem_plugin.model.regions import Region
from nnmat.fem_plugin.model.terms import Load
from nnmat.fem_plugin.prestress.guess import laplace_strain, step_from
from nnmat.fem_plugin.solver.linear import LinearSystem
from nnmat.fem_plugin.solver.newton import TOLERANCE, Solver
from nnmat.fem_plugin.solver.ranks import together
from nnmat.mechanics.response import strain_gain

WORST_START = 3.0  # times the load, the largest residual of a first guess
# The tangent's symmetric part factorises twice as fast, and converges in under 15 iterations unless the wall bends
# far. The whole tangent then takes over.
SYMMETRIC_ITERATIONS, EXACT_ITERATIONS = 20, 60


@dataclass(frozen=True, eq=False)
class Imaged(Kinematics):
    """The body keeps its shape. The unknown is the field whose gradient gives the prestrain.

    Each cell has an axial `prestretch`. For a first guess, a `hoop` strain is added, at the cost of thickness.
    """

    prestretch: np.ndarray = field(kw_only=True)
    hoop: float = 0.0
    moves: ClassVar[bool] = False

    def _inputs(self, body: Body, cells: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, ...]:
        return *body.at_cells(cells, u), body.axes[cells], self.prestretch[cells], np.array(self.hoop)

    def strained(self, body: Body, u: np.ndarray) -> np.ndarray:
        """The prestrain (cells, points, 3, 3) that a field gives."""
        count, nodes = body.partition.cells.shape
        return prestrain_kernel(nodes)(*self._inputs(body, np.arange(count), u))[0].reshape(count, -1, 3, 3)

    def sums(self, body: Body, region: Region, u: np.ndarray) -> CellSums:
        X, u, *_ = inputs = self._inputs(body, region.cells, u)
        F = prestrain_kernel(X.shape[1])(*inputs)[0].reshape(len(X), CELLS[X.shape[1]].points, 3, 3)
        sums = region.sums(X, np.zeros_like(u), F)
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


def prestress(
    solver: Solver, case: Case, pressure: float, start: np.ndarray | None = None, *, tolerance: float = TOLERANCE
) -> np.ndarray:
    """Put the solver at rest on the imaged shape, under a pressure. Return u, which may `start` another pressure."""
    body, load = solver.body, Load(pressure)
    # Thrombus forms in a wall that is stretched already.
    kept = Imaged(prestretch=np.where(case.wall.in_wall, case.loading.prestretch, 1.0)[body.partition.cell_ids])
    imaged = replace(body, kinematics=kept, mean_stress=0.0, terms=body.terms[:1])
    if start is None:
        with np.errstate(all="ignore"):
            start = _start(imaged, kept, solver.system, pressure, abs(case.wall.lumen_surface().volume))
    finder = Solver(imaged, solver.system, tolerance, history=solver.history)
    finder.rest(Load(), start)
    if not finder.leap(load, SYMMETRIC_ITERATIONS):
        with (
            closing(LinearSystem(body.partition, body.constrained, symmetric=False)) as finder.system,
            together(body.partition.comm),
        ):
            if not finder.leap(load, EXACT_ITERATIONS):
                raise SolveError(
                    f"no strain of these materials carries {pressure:.3g} kPa on the imaged shape; "
                    "check their stiffness and the wall's thickness"
                )
    mean_stress = imaged.volumetric_stress(finder.state.forces)
    solver.body = replace(body, kinematics=Kinematics(kept.strained(body, finder.state.u)), mean_stress=mean_stress)
    solver.rest_under(pressure)
    return finder.state.u
