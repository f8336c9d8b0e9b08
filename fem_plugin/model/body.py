"""A hyperelastic body on this rank: its forces and its stiffness at a given state."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nnmat.codegen.trace import packed_constants
from nnmat.fem_plugin.forms.elements import (
    CellSums,
    at_points,
    force_kernel,
    pressure_force,
    pressure_stiffness,
    stiffness_kernel,
)
from nnmat.fem_plugin.model.partition import Partition
from nnmat.fem_plugin.solver.linear import LinearSystem
from nnmat.laws.law import Law
from nnmat.laws.material import BULK_MODULUS
from nnmat.mechanics.response import SLOT
from nnmat.meshes.cells import unit

CHUNK = 256  # cells at a time: their matrices then stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Region:
    """Cells of one law. `weights` is (1, units, columns), or has a row for each cell."""

    cells: np.ndarray
    law: Law
    weights: np.ndarray

    @cached_property
    def constants(self) -> np.ndarray:
        """The weights as the kernel takes them."""
        return packed_constants(self.law, self.weights)

    def within(self, cell_ids: np.ndarray) -> Region:
        """This region on a rank that holds the given cells."""
        _, local, rows = np.intersect1d(cell_ids, self.cells, assume_unique=True, return_indices=True)
        order = np.argsort(local)
        return Region(local[order], self.law, self.weights if len(self.weights) == 1 else self.weights[rows[order]])


@dataclass(frozen=True)
class Load:
    """A follower pressure in kPa, and at the local nodes a dead force in mN and the held directions' displacement."""

    pressure: float = 0.0
    force: np.ndarray | float = 0.0
    displacement: np.ndarray | float = 0.0

    def toward(self, other: Load, share: float) -> Load:
        """The load that share of the way to another."""
        return Load(*(a + share * (b - a) for a, b in zip(vars(self).values(), vars(other).values())))


class Forces(NamedTuple):
    """The cells' integrals at one displacement, and the external force at the owned nodes."""

    cells: CellSums
    external: np.ndarray
    dilation: np.ndarray
    """The slope of each cell's volume ratio in its displacements, times its unloaded volume."""
    u: np.ndarray


@dataclass(frozen=True, eq=False)
class Body:
    """All arrays are local to the rank.

    `axes` (cells, 3, 3) holds the wall's axes. A `prestrain` (cells, quadrature points, 3, 3) takes the
    stress-free material's axes to the mesh in their place, and `mean_stress` is the hydrostatic part of
    its stress. `constrained` (nodes, 3, 3) projects on the directions in which a
    node's displacement is prescribed. `springs` (nodes,), in mN/mm, tie nodes to where they started.
    `prescribed` is where the constrained directions are to go. `prestretch` is each cell's imaged axial stretch.
    """

    partition: Partition
    regions: list[Region]
    axes: np.ndarray
    loaded_faces: np.ndarray
    constrained: np.ndarray
    bulk_modulus: np.ndarray | float = BULK_MODULUS
    mean_stress: np.ndarray | float = 0.0
    springs: np.ndarray | None = None
    prestrain: np.ndarray | None = None
    prescribed: np.ndarray | float = 0.0
    prestretch: np.ndarray | float = 1.0

    def chunks(self, size: int) -> Iterator[tuple[Region, np.ndarray, np.ndarray]]:
        """Groups of cells of one law, with their constants."""
        for region in self.regions:
            for start in range(0, len(region.cells), size):
                rows = slice(start, start + size)
                yield (
                    region,
                    region.cells[rows],
                    region.constants[rows] if len(region.constants) > 1 else region.constants,
                )

    def bulk_moduli(self, cells: np.ndarray) -> np.ndarray:
        """Those of some cells."""
        return np.broadcast_to(self.bulk_modulus, len(self.axes))[cells]

    def prestretches(self, cells: np.ndarray | slice) -> np.ndarray:
        """Those of some cells."""
        return np.broadcast_to(self.prestretch, len(self.axes))[cells]

    def _inputs(self, cells: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        nodes = self.partition.cells[cells]
        axes = at_points(self.axes[cells], nodes.shape[1]) if self.prestrain is None else self.prestrain[cells]
        return self.partition.points.take(nodes, axis=0), u.take(nodes, axis=0), axes

    def integrate(self, region: Region, cells: np.ndarray, constants: np.ndarray, u: np.ndarray) -> CellSums:
        """The integrals over some cells."""
        kernel = force_kernel(region.law, constants.shape[1], self.partition.cells.shape[1])
        return CellSums(*kernel(*self._inputs(cells, u), constants))

    def stiffness(
        self, region: Region, cells: np.ndarray, constants: np.ndarray, u: np.ndarray, p: np.ndarray
    ) -> np.ndarray:
        """The matrices of some cells, at the mean stress p."""
        kernel = stiffness_kernel(region.law, constants.shape[1], self.partition.cells.shape[1])
        return kernel(*self._inputs(cells, u), constants, p[cells], self.bulk_moduli(cells))[0]

    def idle_force(self) -> np.ndarray | float:
        """The dead force at the local nodes that cancels, at rest, any terms of the user's own."""
        return 0.0

    def _loaded_points(self, u: np.ndarray) -> np.ndarray:
        return (self.partition.points + u).take(self.loaded_faces, axis=0)

    def forces(self, u: np.ndarray, load: Load) -> Forces:
        """The forces at a displacement (local nodes, 3). They are NaN if a cell is inverted."""
        partition = self.partition
        count, size = len(partition.cells), 3 * partition.cells.shape[1]
        sums = CellSums(*(np.empty((count, width)) for width in (size, size, 2, 15)))
        for region, cells, constants in self.chunks(4 * CHUNK):
            for whole, part in zip(sums, self.integrate(region, cells, constants, u)):
                whole[cells] = part
        return Forces(sums, self.external(u, load), sums.volume_gradient, u)

    def external(self, u: np.ndarray, load: Load) -> np.ndarray:
        """The force of the pressure, the dead load and the springs at the owned nodes."""
        partition = self.partition
        pushed = partition.summed(partition.scatter(self.loaded_faces, pressure_force(self._loaded_points(u))))
        nodal = np.broadcast_to(load.force, u.shape) - (0.0 if self.springs is None else self.springs[:, None] * u)
        return load.pressure * pushed + nodal[: partition.owned]

    def volumetric_stress(self, forces: Forces) -> np.ndarray:
        """The mean stress that each cell's change of volume calls for."""
        before, after = forces.cells.volumes.T
        return self.mean_stress + self.bulk_modulus * (after / before - 1)

    def residual(self, forces: Forces, p: np.ndarray) -> np.ndarray:
        """Internal less external force at the owned nodes, with mean stress p in the cells."""
        internal = self.partition.scatter(
            self.partition.cells, forces.cells.force + p[:, None] * forces.cells.volume_gradient
        )
        return self.partition.summed(internal) - forces.external

    def volumetric_change(self, forces: Forces, step: np.ndarray) -> np.ndarray:
        """The change of `volumetric_stress` in a step, to first order."""
        moved = step.take(self.partition.cells, axis=0).reshape(forces.cells.volume_gradient.shape)
        return self.bulk_modulus * np.einsum("ci,ci->c", forces.dilation, moved) / forces.cells.volumes[:, 0]

    def assemble(self, system: LinearSystem, u: np.ndarray, p: np.ndarray, load: Load) -> None:
        """Add the tangent to a system."""
        for region, cells, constants in self.chunks(CHUNK):
            system.add(self.partition.cells[cells], self.stiffness(region, cells, constants, u, p))
        x = self._loaded_points(u) * load.pressure
        for start in range(0, len(x), 4 * CHUNK):
            rows = slice(start, start + 4 * CHUNK)
            system.add(self.loaded_faces[rows], pressure_stiffness(x[rows]))
        if self.springs is not None:
            tied = np.flatnonzero(self.springs[: self.partition.owned])
            system.add(tied[:, None], self.springs[tied, None, None] * np.eye(3))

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
