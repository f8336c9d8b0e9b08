"""The stress-free shape, by inverse elastostatics: equilibrium is written on the imaged mesh."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from nnmat.errors import SolveError
from nnmat.fem_plugin.forms.elements import CellSums, at_points
from nnmat.fem_plugin.model.body import Body, Kinematics
from nnmat.fem_plugin.model.building import body_of
from nnmat.fem_plugin.model.case import Case
from nnmat.fem_plugin.model.regions import Region
from nnmat.fem_plugin.model.terms import Load
from nnmat.fem_plugin.prestress.inflation import load_to
from nnmat.fem_plugin.prestress.solution import Solution, solution_of, solver_for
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
class _Inverse(Kinematics):
    """The mesh is the loaded shape, with these mean shape gradients. The unknown is the displacement that led to it."""

    gradients: np.ndarray = field(kw_only=True)
    moves: ClassVar[bool] = False

    def _sums(self, body: Body, region: Region, shift: np.ndarray, loaded: bool = True) -> CellSums:
        X = body.partition.points[body.partition.cells[region.cells]] - shift
        axes = _pulled_back(body.axes[region.cells], shift, self.gradients[region.cells])
        return region.sums(X, shift * loaded, at_points(axes, X.shape[1]))

    def sums(self, body: Body, region: Region, u: np.ndarray) -> CellSums:
        return self._sums(body, region, u[body.partition.cells[region.cells]])

    def dilation(self, body: Body, sums: CellSums, u: np.ndarray) -> np.ndarray:
        slopes = np.empty_like(sums.volume_gradient)
        for region in body.chunks():
            slopes[region.cells] = self._sums(
                body, region, u[body.partition.cells[region.cells]], False
            ).volume_gradient
        return slopes * sums.volumes[:, 1:] / sums.volumes[:, :1]

    def stiffness(self, body: Body, region: Region, u: np.ndarray, p: np.ndarray, symmetric: bool) -> np.ndarray:
        if not u.any():
            # At rest every fibre sits on its kink, where differences fail. The forward tangent is exact there.
            return super().stiffness(body, region, u, p, symmetric)
        # Differences of the compiled forces give the isochoric part, turning axes included, with no second kernel.
        sums = self._sums(body, region, shift := u[body.partition.cells[region.cells]])
        before, after = np.split(sums.volumes, 2, axis=1)
        bulk = body.bulk_modulus[region.cells, None] * after / before**2
        blocks = (
            sums.volume_gradient[:, :, None] * (bulk * self._sums(body, region, shift, False).volume_gradient)[:, None]
        )
        step = 1e-7 * np.cbrt(after)
        for column, nudge in enumerate(np.eye(blocks.shape[2]).reshape(-1, *shift.shape[1:])):
            blocks[:, :, column] += (
                self._sums(body, region, shift + step[..., None] * nudge).force - sums.force
            ) / step
        return blocks


def unload(case: Case, comm: Any) -> Unloaded:
    """Find the shape that the imaged pressure inflates to the image, and check it. With none, raise `SolveError`."""
    body = body_of(replace(case, loading=copy.replace(case.loading, engine="kernel")), comm)
    body = replace(body, terms=body.terms[:1])
    partition, wall = body.partition, case.wall
    imaged = body.forces(np.zeros_like(partition.points), Load()).cells
    gradients = (imaged.volume_gradient / imaged.volumes[:, 1:]).reshape(*partition.cells.shape, 3)
    with solver_for(replace(body, kinematics=_Inverse(gradients=gradients)), symmetric=False) as inverse:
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
