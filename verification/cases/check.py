"""The outcome of one verification case, and small meshes that the cases share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from nnmat.fem_plugin.model.body import Body
from nnmat.fem_plugin.model.building import region_of
from nnmat.fem_plugin.model.case import Part
from nnmat.fem_plugin.model.partition import Partition
from nnmat.fem_plugin.model.terms import Pressure
from nnmat.fem_plugin.prestress.solution import solver_for
from nnmat.fem_plugin.solver.newton import Solver
from nnmat.io.plots import COLOURS, Line, Panel
from nnmat.materials.material import Material
from nnmat.meshes import cells as topology
from nnmat.meshes.io.domain import dolfinx_mesh, tagged_domain
from nnmat.verification.references.closed_forms import Tissue

_TETRAHEDRA = [(0, 1, 2, 6), (0, 2, 3, 6), (0, 3, 7, 6), (0, 7, 4, 6), (0, 4, 5, 6), (0, 5, 1, 6)]


class Curves(NamedTuple):
    """Curves (points, ...) of the reference and of the result."""

    x_label: str
    y_label: str
    x: np.ndarray
    reference: np.ndarray
    result: np.ndarray
    logarithmic: bool = False
    labels: Sequence[str] = ()

    def panel(self, title: str) -> Panel:
        """Lines for the reference, and dots for the result."""
        x, *both = (np.log10(v) if self.logarithmic else v for v in (self.x, self.reference, self.result))
        reference, result = (values.reshape(len(x), -1).T for values in both)
        dots = [Line(x, y, name, colour, "o") for y, name, colour in zip(result, self.labels or [""], COLOURS)]
        scale = "log10 of the " if self.logarithmic else ""
        lines = [Line(x, y, colour="black") for y in reference]
        return Panel(lines + dots, scale + self.x_label, scale + self.y_label, title)


@dataclass(frozen=True)
class Check:
    """`expected` and `result` are one telling figure from `reference` and from nnmat; `error` may cover a field."""

    case: str
    reference: str
    expected: float
    result: float
    error: float
    tolerance: float
    plot: Curves | None = field(default=None, compare=False)

    def __str__(self) -> str:
        figures = f"{self.reference} {self.expected:.5g}, result {self.result:.5g}, error {self.error:.2g}"
        return f"{'ok  ' if self.passed else 'FAIL'} {self.case}\n       {figures}, tolerance {self.tolerance:g}"

    @property
    def passed(self) -> bool:
        """Whether the error is within the tolerance. NaN is not."""
        return bool(self.error <= self.tolerance)


def compared(
    case: str,
    reference: str,
    expected: np.ndarray | float,
    result: np.ndarray | float,
    tolerance: float,
    plot: Curves | None = None,
) -> Check:
    """The largest difference over the largest expected magnitude, shown with the entry where it occurs."""
    expected, result = np.ravel(expected), np.ravel(result)
    worst = np.abs(result - expected).argmax()
    error = abs(result[worst] - expected[worst]) / np.abs(expected).max()
    return Check(case, reference, float(expected[worst]), float(result[worst]), float(error), tolerance, plot)


def displacements(case: str, reference: str, expected: np.ndarray, result: np.ndarray, tolerance: float) -> Check:
    """The largest distance between two fields of vectors, over the largest expected length."""
    size = topology.length(expected).max()
    gap = topology.length(result - expected).max()
    return Check(case, reference, float(size), float(topology.length(result).max()), float(gap / size), tolerance)


def tissue(material: Material) -> Tissue:
    """A material as the references take it."""
    return Tissue(material.law.name, material.weights)


def grid(*coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points and hexahedra of a box with nodes at the given x, y and z."""
    points = np.stack(np.meshgrid(*coordinates, indexing="ij"), axis=-1)
    node = np.arange(points.size // 3).reshape(points.shape[:3])
    low = slice(-1)
    high = slice(1, None)
    corners = [node[x, y, z] for z in (low, high) for x, y in ((low, low), (high, low), (high, high), (low, high))]
    return points.reshape(-1, 3), np.stack(corners, axis=-1).reshape(-1, 8)


def tetrahedra(hexahedra: np.ndarray) -> np.ndarray:
    """Six tetrahedra for each cell of a structured mesh."""
    return hexahedra[:, _TETRAHEDRA].reshape(-1, 4)


def faces_where(cells: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The boundary faces whose nodes are all chosen, facing into the body."""
    faces = topology.boundary_faces(cells)[0]
    return faces[chosen[faces].all(1), ::-1]


@contextmanager
def solving(
    points: np.ndarray,
    cells: np.ndarray,
    materials: Sequence[tuple[np.ndarray, Material]],
    constrained: np.ndarray,
    *,
    bulk: float,
    axes: np.ndarray | None = None,
    loaded_faces: np.ndarray | None = None,
    engine: str = "kernel",
) -> Iterator[Solver]:
    """The product's solver on one rank, for (cells, material) pairs. Nodes keep their numbers only in `node_ids`."""
    corners, face_corners = (8, 4) if cells.shape[1] == 8 else (4, 3)
    faces = np.zeros((0, 4), dtype=int) if loaded_faces is None else loaded_faces
    axes, ones = (
        np.broadcast_to(np.eye(3) if axes is None else axes, (len(cells), 3, 3)),
        np.ones(len(cells) + len(faces)),
    )
    mesh = dolfinx_mesh(MPI.COMM_SELF, points[: cells[:, :corners].max() + 1], cells[:, :corners])
    domain = tagged_domain(mesh, faces[:, :face_corners], ones, {"lumen": 1}, ones, axes)
    partition = Partition(domain.space, points, cells)
    axes, parts = axes[partition.cell_ids], [Part("", m, members, m.weights[None]) for members, m in materials]
    regions = [region_of(part, partition, axes, domain if engine == "ufl" else None) for part in parts]
    blood = Pressure(partition, partition.faces(faces, np.zeros(len(faces), dtype=int)))
    body = Body(partition, regions, axes, np.full(len(cells), bulk), [blood], constrained[partition.node_ids])
    with solver_for(body) as solver:
        yield solver
