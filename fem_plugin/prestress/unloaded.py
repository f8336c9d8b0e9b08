"""The stress-free shape, by inverse elastostatics: equilibrium is written on the imaged mesh."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnmat.errors import SolveError
from nnmat.fem_plugin.forms.elements import CellSums, at_points, force_kernel
from nnmat.fem_plugin.model.body import CHUNK, Body, Forces, Load, Region
from nnmat.fem_plugin.model.building import body_of
from nnmat.fem_plugin.model.case import Case
from nnmat.fem_plugin.prestress.inflation import Solution, load_to, solution_of, solver_for
from nnmat.fem_plugin.solver.linear import LinearSystem
from nnmat.meshes.cells import length, unit
from nnmat.meshes.wall.wall import Wall

RETURN_TOLERANCE = 0.1  # mm
BUDGET = 60  # Newton iterations


@dataclass(frozen=True, eq=False)
class Unloaded:
    """The stress-free wall, how far from the image it lands when inflated, and its state at the case's pressure."""

    wall: Wall
    return_error: float
    solution: Solution


def _pulled_back(axes: np.ndarray, shift: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """The wall's axes in the unloaded cells, from the nodes' displacements and mean imaged shape gradients."""
    moved = axes - shift.mT @ (gradients @ axes)
    first = unit(moved[..., 0])
    radial = unit(np.cross(moved[..., 0], moved[..., 1]))
    return np.stack([first, np.cross(radial, first), radial], axis=-1)


@dataclass(frozen=True, eq=False)
class _InverseBody(Body):
    """The mesh is the loaded shape. The unknown is the displacement that led to it."""

    gradients: Any = None

    def _sums(
        self, region: Region, cells: np.ndarray, constants: np.ndarray, shift: np.ndarray, loaded: bool = True
    ) -> CellSums:
        X = self.partition.points[self.partition.cells[cells]] - shift
        axes = _pulled_back(self.axes[cells], shift, self.gradients[cells])
        kernel = force_kernel(region.law, constants.shape[1], X.shape[1])
        return CellSums(*kernel(X, shift * loaded, at_points(axes, X.shape[1]), constants))

    def integrate(self, region: Region, cells: np.ndarray, constants: np.ndarray, u: np.ndarray) -> CellSums:
        return self._sums(region, cells, constants, u[self.partition.cells[cells]])

    def _dilation(
        self, region: Region, cells: np.ndarray, constants: np.ndarray, shift: np.ndarray, sums: CellSums
    ) -> np.ndarray:
        return (
            self._sums(region, cells, constants, shift, loaded=False).volume_gradient
            * sums.volumes[:, 1:]
            / sums.volumes[:, :1]
        )

    def forces(self, u: np.ndarray, load: Load) -> Forces:
        forces = super().forces(u, load)
        dilation = np.empty_like(forces.dilation)
        for region, cells, constants in self.chunks(4 * CHUNK):
            sums = CellSums(*(part[cells] for part in forces.cells))
            dilation[cells] = self._dilation(region, cells, constants, u[self.partition.cells[cells]], sums)
        return forces._replace(dilation=dilation)

    def external(self, u: np.ndarray, load: Load) -> np.ndarray:
        return super().external(np.zeros_like(u), load)

    def assemble(self, system: LinearSystem, u: np.ndarray, p: np.ndarray, load: Load) -> None:
        # Differences of the compiled forces give the isochoric part, turning axes included, with no second kernel.
        for region, cells, constants in self.chunks(4 * CHUNK):
            nodes = self.partition.cells[cells]
            if not u.any():
                # At rest every fibre sits on its kink, where differences fail. The forward tangent is exact there.
                system.add(nodes, self.stiffness(region, cells, constants, u, p))
                continue
            shift, sums = u[nodes], self._sums(region, cells, constants, u[nodes])
            step = 1e-7 * np.cbrt(sums.volumes[:, 1:])
            bulk = (
                self.bulk_moduli(cells)[:, None]
                / sums.volumes[:, :1]
                * self._dilation(region, cells, constants, shift, sums)
            )
            blocks = sums.volume_gradient[:, :, None] * bulk[:, None, :]
            for column, nudge in enumerate(np.eye(blocks.shape[2]).reshape(-1, *shift.shape[1:])):
                nudged = self._sums(region, cells, constants, shift + step[..., None] * nudge)
                blocks[:, :, column] += (nudged.force - sums.force) / step
            system.add(nodes, blocks)


def unload(case: Case, comm: Any) -> Unloaded:
    """Find the shape that the imaged pressure inflates to the image, and check it. With none, raise `SolveError`."""
    body = replace(body_of(replace(case, engine="kernel"), comm), springs=None)
    partition, wall = body.partition, case.wall
    imaged = body.forces(np.zeros_like(partition.points), Load()).cells
    gradients = (imaged.volume_gradient / imaged.volumes[:, 1:]).reshape(*partition.cells.shape, 3)
    with solver_for(_InverseBody(**vars(body), gradients=gradients), symmetric=False) as inverse:
        inverse.tolerance = 1e-5
        inverse.solve(Load(case.loading.imaged_at), first_step=0.1, budget=BUDGET)
        shift = inverse.state.u

    axes = _pulled_back(body.axes, shift[partition.cells], gradients)
    partition.points = partition.points - shift
    with solver_for(replace(body, axes=axes)) as forward:
        load_to(forward, Load(case.loading.imaged_at))
        error = partition.largest(length(forward.state.u - shift))
        if error > RETURN_TOLERANCE:
            raise SolveError(f"the shape found does not inflate back to the image, but {error:.2g} mm from it")
        load_to(forward, Load(case.loading.pressure))
        solution = solution_of(forward, wall)
    shift = partition.whole_nodes(shift)[: len(wall.points)]
    unloaded = replace(wall, points=wall.points - shift, axes=partition.whole_cells(axes))
    return Unloaded(unloaded, error, replace(solution, displacement=solution.displacement - shift))
