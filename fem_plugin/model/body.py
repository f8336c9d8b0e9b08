"""A hyperelastic body on this rank: its forces and its stiffness at a given state.

Three things vary, each on its own. A region's engine integrates the wall's energy, cell by cell. The kinematics say
what the unknown field means. The terms are all else that acts on the wall.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from nnmat.fem_plugin.forms.elements import CellSums, at_points
from nnmat.fem_plugin.model.partition import Partition
from nnmat.fem_plugin.model.regions import Region
from nnmat.fem_plugin.model.terms import Load, Term
from nnmat.fem_plugin.solver.linear import LinearSystem
from nnmat.mechanics.response import SLOT
from nnmat.meshes.cells import unit

CHUNK = 256  # cells at a time: their matrices then stay in the processor's cache


class Forces(NamedTuple):
    """The cells' integrals at one displacement, and the external force at the owned nodes."""

    cells: CellSums
    external: np.ndarray
    dilation: np.ndarray
    """The slope of each cell's volume ratio in its displacements, times its unloaded volume."""


@dataclass(frozen=True, eq=False)
class Kinematics:
    """The unknown is the displacement from the mesh.

    A `prestrain` (cells, quadrature points, 3, 3) takes the stress-free material's axes to the mesh.
    """

    prestrain: np.ndarray | None = None
    moves: ClassVar[bool] = True

    def displacement(self, u: np.ndarray) -> np.ndarray:
        """Where the terms find the wall."""
        return u if self.moves else np.zeros_like(u)

    def _inputs(self, body: Body, cells: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, ...]:
        X, u = body.at_cells(cells, u)
        return X, u, at_points(body.axes[cells], X.shape[1]) if self.prestrain is None else self.prestrain[cells]

    def sums(self, body: Body, region: Region, u: np.ndarray) -> CellSums:
        """The integrals over a region's cells."""
        return region.sums(*self._inputs(body, region.cells, u))

    def dilation(self, body: Body, sums: CellSums, u: np.ndarray) -> np.ndarray:
        """See `Forces`."""
        return sums.volume_gradient

    def stiffness(self, body: Body, region: Region, u: np.ndarray, p: np.ndarray, symmetric: bool) -> np.ndarray:
        """The matrices of a region's cells, at the mean stress p."""
        X, u, axes = self._inputs(body, region.cells, u)
        return region.stiffness(X, u, axes, p[region.cells], body.bulk_modulus[region.cells])


@dataclass(frozen=True, eq=False)
class Body:
    """All arrays are local to the rank.

    By cell: the wall's `axes` (3, 3), the `bulk_modulus`, and the `mean_stress` at rest. `constrained` (nodes, 3, 3)
    projects on the directions in which a node is held, and `prescribed` is where those are to go. The first of the
    `terms` is the blood's pressure. The energies of `regions` that share a cell add up.
    """

    partition: Partition
    regions: Sequence[Region]
    axes: np.ndarray
    bulk_modulus: np.ndarray
    terms: Sequence[Term]
    constrained: np.ndarray
    prescribed: np.ndarray | float = 0.0
    mean_stress: np.ndarray | float = 0.0
    kinematics: Kinematics = Kinematics()

    def chunks(self, size: int = 4 * CHUNK) -> Iterator[Region]:
        """The regions, in pieces of about so many cells."""
        return (piece for region in self.regions for piece in region.pieces(size))

    def at_cells(self, cells: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions and the unknowns at some cells' nodes."""
        nodes = self.partition.cells[cells]
        return self.partition.points.take(nodes, axis=0), u.take(nodes, axis=0)

    def forces(self, u: np.ndarray, load: Load) -> Forces:
        """The forces at a displacement (local nodes, 3). They are NaN if a cell is inverted."""
        count, nodes = self.partition.cells.shape
        sums = CellSums(*(np.zeros((count, width)) for width in (3 * nodes, 3 * nodes, 2, 15)))
        for region in self.chunks():
            own, cells = self.kinematics.sums(self, region, u), region.cells
            sums.force[cells] += own.force
            sums.moments[cells, :6] += own.moments[:, :6]
            sums.volume_gradient[cells], sums.volumes[cells], sums.moments[cells, 6:] = *own[1:3], own.moments[:, 6:]
        return Forces(sums, self.external(u, load), self.kinematics.dilation(self, sums, u))

    def outside(self, u: np.ndarray, load: Load) -> np.ndarray:
        """The force at the owned nodes of all but the pressure."""
        total = sum((term.force(self.kinematics.displacement(u), load) for term in self.terms[1:]), np.zeros_like(u))
        return self.partition.summed(total) + np.broadcast_to(load.force, u.shape)[: self.partition.owned]

    def external(self, u: np.ndarray, load: Load) -> np.ndarray:
        """The force of all terms at the owned nodes."""
        return self.partition.summed(self.terms[0].force(self.kinematics.displacement(u), load)) + self.outside(u, load)

    def volumetric_stress(self, forces: Forces) -> np.ndarray:
        """The mean stress that each cell's change of volume calls for."""
        before, after = forces.cells.volumes.T
        return self.mean_stress + self.bulk_modulus * (after / before - 1)

    def residual(self, forces: Forces, p: np.ndarray) -> np.ndarray:
        """Internal less external force at the owned nodes, with mean stress p in the cells."""
        internal = forces.cells.force + p[:, None] * forces.cells.volume_gradient
        return self.partition.summed(self.partition.scatter(self.partition.cells, internal)) - forces.external

    def volumetric_change(self, forces: Forces, step: np.ndarray) -> np.ndarray:
        """The change of `volumetric_stress` in a step, to first order."""
        moved = step.take(self.partition.cells, axis=0).reshape(forces.dilation.shape)
        return self.bulk_modulus * np.vecdot(forces.dilation, moved) / forces.cells.volumes[:, 0]

    def assemble(self, system: LinearSystem, u: np.ndarray, p: np.ndarray, load: Load) -> None:
        """Add the tangent to a system."""
        sharing = np.bincount(np.concatenate([region.cells for region in self.regions]), minlength=len(p))
        each, p = replace(self, bulk_modulus=self.bulk_modulus / sharing), p / sharing
        for region in self.chunks(CHUNK):
            matrices = self.kinematics.stiffness(each, region, u, p, system.symmetric)
            system.add(self.partition.cells[region.cells], matrices)
        for term in self.terms if self.kinematics.moves else ():
            term.assemble(system, u, load)

    def fields(self, forces: Forces) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's mean Cauchy stress, and its mean deformation gradient from the material's axes (cells, 3, 3)."""
        moments = forces.cells.moments
        volumes = forces.cells.volumes[:, :, None, None]
        cauchy = moments[:, np.array(SLOT)] / volumes[:, 1] + self.volumetric_stress(forces)[:, None, None] * np.eye(3)
        return cauchy, moments[:, 6:].reshape(-1, 3, 3) / volumes[:, 0]

    def radial_deviator(self, forces: Forces) -> np.ndarray:
        """Each cell's normal stress across the wall, less its mean stress."""
        cauchy, F = self.fields(forces)
        normal = unit(F[..., 2])
        return np.einsum("ci,cij,cj->c", normal, cauchy, normal) - self.volumetric_stress(forces)
