"""The cells: trilinear hexahedra and quadratic tetrahedra, each with one pressure, so that neither locks.

Nodes are in VTK's order. The cell's kernel is traced from the law's one definition and compiled.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import basix
import numpy as np

from nnmat.fem_plugin.forms.compiler import Kernel, compile_kernel
from nnmat.laws.law import Law
from nnmat.laws.ops import Value
from nnmat.mechanics.response import SLOT, Matrix, full, inverse, product, response, transposed
from nnmat.mechanics.trace import C, Trace, unit_loop


@dataclass(frozen=True)
class Shape:
    """A Lagrange element. `order[i]` is the basix number of VTK's node i."""

    cell: basix.CellType
    degree: int
    order: tuple[int, ...]
    quadrature_degree: int

    @cached_property
    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """The points and their weights."""
        return basix.make_quadrature(self.cell, self.quadrature_degree)

    @property
    def points(self) -> int:
        """The number of quadrature points."""
        return len(self.quadrature[1])

    def tabulate(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Quadrature weights (q,), shape functions (q, nodes) and their slopes (q, nodes, dimension)."""
        points, weights = self.quadrature
        element = basix.create_element(basix.ElementFamily.P, self.cell, self.degree)
        table = element.tabulate(1, points)[:, :, self.order, 0]
        return weights, table[0], np.moveaxis(table[1:], 0, -1)


CELLS = {
    8: Shape(basix.CellType.hexahedron, 1, (0, 1, 3, 2, 4, 5, 7, 6), 3),
    10: Shape(basix.CellType.tetrahedron, 2, (0, 1, 2, 3, 9, 6, 8, 7, 5, 4), 2),
}
FACES = {
    4: Shape(basix.CellType.quadrilateral, 1, (0, 1, 3, 2), 3),
    6: Shape(basix.CellType.triangle, 2, (0, 1, 2, 5, 3, 4), 4),
}


class CellSums(NamedTuple):
    """Integrals over each cell: of the isochoric nodal forces, of d(volume)/du, and of 1 before and after."""

    force: np.ndarray
    volume_gradient: np.ndarray
    volumes: np.ndarray
    moments: np.ndarray
    """The integrals of the isochoric Kirchhoff stress (6) and of F (9)."""


def at_points(values: np.ndarray, nodes: int) -> np.ndarray:
    """Each cell's values (cells, ...), repeated for its quadrature points."""
    return np.repeat(values[:, None], CELLS[nodes].points, axis=1)


def entries(size: int, *, symmetric: bool) -> list[tuple[int, int]]:
    """The places in a cell's matrix that must be computed."""
    return [(i, j) for i in range(size) for j in range(i * symmetric, size)]


def loaded(g: Sequence[Value], tangent: Matrix, kirchhoff: Sequence[Value]) -> list[Value]:
    """For one node's spatial gradient g (3): c B for each direction of its motion (3 x 6), and the stress on g (3)."""
    strained = [sum(row[SLOT[j][k]] * g[k] for k in range(3)) for j in range(3) for row in tangent]
    return [*strained, *product([g], full(kirchhoff))[0]]


def coupling(g: Sequence[Value], other: Sequence[Value], i: int, j: int) -> Value:
    """The stiffness between direction i of a node with gradient g, and direction j of another's `loaded` values."""
    geometric = sum(g[k] * other[18 + k] for k in range(3)) if i == j else 0.0
    return sum(g[k] * other[6 * j + SLOT[i][k]] for k in range(3)) + geometric


def stiffness(g: Matrix, tangent: Matrix, kirchhoff: list[Value], places: list[tuple[int, int]]) -> list[Value]:
    """Entries of B^T c B for spatial gradients g (nodes, 3), with the geometric stiffness of a stress."""
    others = [loaded(own, tangent, kirchhoff) for own in g]
    return [coupling(g[row // 3], others[column // 3], row % 3, column % 3) for row, column in places]


def condensed(
    isochoric: list[Value], places: list[tuple[int, int]], volume_gradient: list[Value], penalty: Value
) -> list[Value]:
    """A cell's whole matrix, with its pressure condensed out. An entry that is not given is its mirror's."""
    known = {
        (i, j): entry + penalty * volume_gradient[i] * volume_gradient[j] for (i, j), entry in zip(places, isochoric)
    }
    return [known[(i, j) if (i, j) in known else (j, i)] for i, j in entries(len(volume_gradient), symmetric=False)]


class CellTrace(Trace):
    """The trace of a kernel on one cell, whose inputs begin with its nodes' positions X and displacements u."""

    def __init__(self, nodes: int) -> None:
        super().__init__(C)
        self.nodes = nodes
        self.weights, _, self.slopes = CELLS[nodes].tabulate()

    def matrix(self, name: str, rows: int, offset: str = "0") -> Matrix:
        """Rows of three from an input."""
        return [[self.element(name, f"{offset} + {3 * a + i}") for i in range(3)] for a in range(rows)]

    def at_point(self) -> tuple[Matrix, Matrix, Matrix]:
        """At quadrature point q, the slopes in the cell's own coordinates of the shape functions, of X and of u."""
        dN = self.matrix("slopes", self.nodes, f"{3 * self.nodes} * q")
        dX, du = (product(transposed(self.matrix(name, self.nodes)), dN) for name in ("X", "u"))
        return dN, dX, du

    def integral(self, terms: Callable[[], list[Value]]) -> list[Value]:
        """The sums of some terms over the quadrature points."""
        return self.sum("q", len(self.weights), terms)

    def compiled(self, inputs: dict[str, int], outputs: Mapping[str, list[Value] | int]) -> Kernel:
        """The kernel of X, u and further inputs of these sizes. An output that the trace has filled gives its size."""
        for name, values in outputs.items():
            for i, value in enumerate([] if isinstance(values, int) else values):
                self.assign(self.element(name, i), value)
        inputs = {"X": 3 * self.nodes, "u": 3 * self.nodes, **inputs}
        inputs |= {"slopes": self.slopes.size, "weights": len(self.weights)}
        sizes = {name: values if isinstance(values, int) else len(values) for name, values in outputs.items()}
        kernel, tables = compile_kernel(self, inputs, sizes), (self.slopes, self.weights)
        return lambda *arguments: kernel(*arguments, *tables)


def hyperelastic_sums(
    trace: CellTrace, law: Law, units: int, order: int, axes: Callable[[], Matrix], p: Value
) -> tuple[list[list[Value]], int]:
    """The traced `CellSums`, and the number of the law's constants, which are read from w.

    `axes` gives what takes the material's axes to the mesh at a point; a prestrain is part of it. With `order` 2,
    the moments give way to the upper triangle of the stiffness at a fixed mean stress p.
    """
    over_units, constants = unit_loop(trace, law, units)
    size = 3 * trace.nodes

    def at_point() -> list[Value]:
        dN, before, shift = trace.at_point()
        after = [[a + b for a, b in zip(*rows)] for rows in zip(before, shift)]
        (undo, dV), (spatial, dv) = inverse(before), inverse(after)
        F, g = product(product(after, undo), axes()), product(dN, spatial)
        state = response(law, trace.ops, F, over_units, p * (dv / dV) if order == 2 else 0.0, order)
        dV, dv = dV * trace.element("weights", "q"), dv * trace.element("weights", "q")
        tau = [part * dV for part in state.kirchhoff]
        if order == 2:
            tangent = [[entry * dV for entry in row] for row in state.tangent]
            force, rest = [0.0] * size, stiffness(g, tangent, tau, entries(size, symmetric=True))
        else:
            force = [entry for row in product(g, full(tau)) for entry in row]
            rest = tau + [entry * dV for row in F for entry in row]
        return [*force, *(entry * dv for row in g for entry in row), dV, dv, *rest]

    sums = trace.integral(at_point)
    return [sums[:size], sums[size : 2 * size], sums[2 * size : 2 * size + 2], sums[2 * size + 2 :]], constants


@cache
def force_kernel(law: Law, units: int, nodes: int) -> Kernel:
    """The compiled map (X, u, axes at each point, constants) -> the arrays of `CellSums`."""
    trace = CellTrace(nodes)
    sums, constants = hyperelastic_sums(trace, law, units, 1, lambda: trace.matrix("axes", 3, "9 * q"), 0.0)
    return trace.compiled({"axes": 9 * len(trace.weights), "w": constants}, dict(zip(CellSums._fields, sums)))


@cache
def stiffness_kernel(law: Law, units: int, nodes: int) -> Kernel:
    """The compiled map (X, u, axes at each point, constants, mean stress, bulk modulus) -> the cell's stiffness.

    It is that of the mixed problem at the given mean stress, with the mean stress condensed out.
    """
    trace = CellTrace(nodes)
    (_, gradient, volumes, upper), constants = hyperelastic_sums(
        trace, law, units, 2, lambda: trace.matrix("axes", 3, "9 * q"), trace.element("p", 0)
    )
    matrix = condensed(upper, entries(3 * nodes, symmetric=True), gradient, trace.element("bulk", 0) / volumes[0])
    return trace.compiled({"axes": 9 * len(trace.weights), "w": constants, "p": 1, "bulk": 1}, {"K": matrix})


@cache
def _face_moments(nodes: int) -> np.ndarray:
    """T[a, b, c], the integral of N_a (grad N_b x grad N_c) over the reference face."""
    weights, N, dN = FACES[nodes].tabulate()
    moments = np.einsum("q,qa,qb,qc->abc", weights, N, dN[..., 0], dN[..., 1])
    return moments - moments.mT


def pressure_force(x: np.ndarray) -> np.ndarray:
    """The nodal forces (faces, nodes, 3) of a unit pressure along the normals of faces x (faces, nodes, 3)."""
    b, c = np.triu_indices(x.shape[1], 1)
    x = x - x[:, :1]
    return _face_moments(x.shape[1])[:, b, c] @ np.cross(x[:, b], x[:, c])


def pressure_stiffness(x: np.ndarray, *, symmetric: bool) -> np.ndarray:
    """-d(pressure_force)/dx, or its symmetric part. The rest cancels wherever edges are held or slide in a plane."""
    count, nodes = x.shape[:2]
    moments = _face_moments(nodes)
    symbol = -np.cross(np.eye(3)[:, None], np.eye(3))  # [i, j, k]: the matrix of v x, per component k of v
    table = np.einsum("abc,ijk->ckaibj", (moments - moments.swapaxes(0, 1)) / 2 if symmetric else moments, symbol)
    return (x.reshape(count, 3 * nodes) @ table.reshape(3 * nodes, -1)).reshape(count, 3 * nodes, 3 * nodes)
