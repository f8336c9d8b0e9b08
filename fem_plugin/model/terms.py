"""What acts on a wall besides its own stress. Each term gives its nodal forces, and adds its own stiffness."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import ufl
from dolfinx import fem

from nnmat.fem_plugin.forms.elements import CELLS, pressure_force, pressure_stiffness
from nnmat.fem_plugin.model.loads import Terms
from nnmat.fem_plugin.model.partition import Partition
from nnmat.fem_plugin.solver.linear import LinearSystem
from nnmat.meshes.io.domain import Domain

FACES = 1024  # at a time: their matrices then stay in the processor's cache


@dataclass(frozen=True)
class Load:
    """A follower pressure in kPa, and at the local nodes a dead force in mN and the held directions' displacement."""

    pressure: float = 0.0
    force: np.ndarray | float = 0.0
    displacement: np.ndarray | float = 0.0

    def toward(self, other: Load, share: float) -> Load:
        """The load that share of the way to another."""
        return Load(*(a + share * (b - a) for a, b in zip(vars(self).values(), vars(other).values())))


class Term(Protocol):
    """A force that depends on the displacement u (local nodes, 3)."""

    def force(self, u: np.ndarray, load: Load) -> np.ndarray:
        """This rank's share of the force on the wall (local nodes, 3), in mN."""

    def assemble(self, system: LinearSystem, u: np.ndarray, load: Load) -> None:
        """Add minus the force's slope in u."""


@dataclass(frozen=True, eq=False)
class Pressure:
    """The load's pressure on some faces, which it follows."""

    partition: Partition
    faces: np.ndarray

    def _points(self, u: np.ndarray) -> np.ndarray:
        return (self.partition.points + u).take(self.faces, axis=0)

    def force(self, u: np.ndarray, load: Load) -> np.ndarray:
        return load.pressure * self.partition.scatter(self.faces, pressure_force(self._points(u)))

    def assemble(self, system: LinearSystem, u: np.ndarray, load: Load) -> None:
        x = self._points(u) * load.pressure
        for rows in (slice(start, start + FACES) for start in range(0, len(x), FACES)):
            system.add(self.faces[rows], pressure_stiffness(x[rows], symmetric=not system.exact))


@dataclass(frozen=True, eq=False)
class Springs:
    """They tie the rank's own nodes to the image or to an `anchor`, each with a stiffness (owned,) in mN/mm."""

    stiffness: np.ndarray
    anchor: np.ndarray | float = 0.0

    @staticmethod
    def on(partition: Partition, faces: np.ndarray, stiffness: np.ndarray, anchor: np.ndarray | float = 0.0) -> Springs:
        """From the stiffness at each node of some faces of the whole mesh."""
        own = partition.node_ids[: partition.owned]
        return Springs(np.bincount(faces.ravel(), stiffness.ravel(), partition.mesh_cells.max() + 1)[own], anchor)

    def force(self, u: np.ndarray, load: Load) -> np.ndarray:
        return np.pad(self.stiffness, (0, len(u) - len(self.stiffness)))[:, None] * (self.anchor - u)

    def assemble(self, system: LinearSystem, u: np.ndarray, load: Load) -> None:
        tied = np.flatnonzero(self.stiffness)
        system.add(tied[:, None], self.stiffness[tied, None, None] * np.eye(3))


class Bracing:
    """The stiffness that a tension (local cells, 3, 3) would give. It resists wrinkling, but no motion as a whole."""

    def __init__(self, partition: Partition, tension: np.ndarray) -> None:
        self._partition, self._nodes = partition, partition.cells[braced := tension.any((1, 2))]
        weights, _, slopes = CELLS[partition.cells.shape[1]].tabulate()
        jacobians = partition.points[self._nodes].mT[:, None] @ slopes
        gradients, volumes = slopes @ np.linalg.inv(jacobians), weights * np.linalg.det(jacobians)
        self._matrices = (volumes[..., None, None] * gradients @ tension[braced, None] @ gradients.mT).sum(1)

    def force(self, u: np.ndarray, load: Load) -> np.ndarray:
        return -self._partition.scatter(self._nodes, self._matrices @ u[self._nodes])

    def assemble(self, system: LinearSystem, u: np.ndarray, load: Load) -> None:
        system.add(self._nodes, np.kron(self._matrices, np.eye(3)))


class UflTerm:
    """Terms of the residual in UFL, which dolfinx assembles."""

    def __init__(self, terms: Terms, domain: Domain) -> None:
        self._u = fem.Function(domain.space)
        form = terms(domain, self._u, ufl.TestFunction(domain.space))
        self._residual = fem.form(form)
        self._tangent = fem.form(ufl.derivative(form, self._u)) if self._u in form.coefficients() else None

    def force(self, u: np.ndarray, load: Load) -> np.ndarray:
        self._u.x.array[:] = u.ravel()
        return -fem.assemble_vector(self._residual).array.reshape(-1, 3)

    def assemble(self, system: LinearSystem, u: np.ndarray, load: Load) -> None:
        if self._tangent is None:
            return
        self._u.x.array[:] = u.ravel()
        matrix = fem.assemble_matrix(self._tangent)
        rows, entries = np.repeat(np.arange(len(u)), np.diff(matrix.indptr)), matrix.data.reshape(-1, 3, 3)
        used = entries.any((1, 2))
        system.add(np.column_stack([rows, matrix.indices])[used], np.pad(entries[used], ((0, 0), (0, 3), (3, 0))))
