"""The cells: trilinear hexahedra and quadratic tetrahedra, each with one pressure, so that neither locks.

Nodes are in VTK's order. The cell's kernel is traced from the law's one definition and compiled.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import basix
import numpy as np

from nnmat.fem_plugin.compiling import Kernel, compile_kernel
from nnmat.laws import Law
from nnmat.mechanics import SLOT, determinant, response
from nnmat.ops import Value
from nnmat.tracing import C, Trace, unit_loop


@dataclass(frozen=True)
class Shape:
    """A Lagrange element. `order[i]` is the basix number of VTK's node i."""

    cell: basix.CellType
    degree: int
    order: tuple[int, ...]
    quadrature_degree: int

    def tabulate(self, degree: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Quadrature weights (q,), shape functions (q, nodes) and their slopes (q, nodes, dimension)."""
        points, weights = basix.make_quadrature(self.cell, degree or self.quadrature_degree)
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
    swelling: np.ndarray
    volumes: np.ndarray
    extra: np.ndarray
    """The stiffness matrix, or else the integrals of the isochoric Kirchhoff stress (6) and of F (9)."""


def _inverse(A: list[list[Value]]) -> tuple[list[list[Value]], Value]:
    det = determinant(A)
    cofactor = [
        [A[j - 2][i - 2] * A[j - 1][i - 1] - A[j - 1][i - 2] * A[j - 2][i - 1] for j in range(3)] for i in range(3)
    ]
    return [[entry / det for entry in row] for row in cofactor], det


def _product(A: list[list[Value]], B: list[list[Value]]) -> list[list[Value]]:
    return [[sum(a * b for a, b in zip(row, column)) for column in zip(*B)] for row in A]


def _stiffness(g: list[list[Value]], kirchhoff: list[Value], tangent: list[list[Value]]) -> list[Value]:
    """The upper triangle of B^T c B plus the geometric stiffness, for spatial gradients g (nodes, 3)."""
    dofs = [(a, i) for a in range(len(g)) for i in range(3)]
    loaded = [[sum(row[SLOT[i][k]] * g[a][k] for k in range(3)) for row in tangent] for a, i in dofs]
    pulled = _product(g, [[kirchhoff[v] for v in row] for row in SLOT])
    return [
        sum(g[a][k] * loaded[column][SLOT[i][k]] for k in range(3))
        + (sum(g[a][k] * pulled[b][k] for k in range(3)) if i == j else 0.0)
        for row, (a, i) in enumerate(dofs)
        for column, (b, j) in enumerate(dofs)
        if column >= row
    ]


@cache
def cell_kernel(law: Law, units: int, nodes: int, order: int) -> Kernel:
    """The compiled map (X, u, axes, pressure, bulk modulus, constants) -> the arrays of `CellSums`.

    `axes` (3, 3) takes the material's axes to the mesh; a prestrain is part of it. With `order` 2 the
    stiffness is that of the mixed problem at the given pressure, with the pressure condensed out.
    """
    weights, _, slopes = CELLS[nodes].tabulate()
    trace, size = Trace(C), 3 * nodes
    over_units, constants = unit_loop(trace, law, units)

    def matrix(name: str, rows: int, offset: str = "0") -> list[list[Value]]:
        return [[trace.element(name, f"{offset} + {3 * a + i}") for i in range(3)] for a in range(rows)]

    def at_point() -> list[Value]:
        dN = matrix("slopes", nodes, f"{size} * q")
        before, shift = (_product([list(c) for c in zip(*matrix(name, nodes))], dN) for name in ("X", "u"))
        after = [[a + b for a, b in zip(*rows)] for rows in zip(before, shift)]
        (undo, dV), (spatial, dv) = _inverse(before), _inverse(after)
        F = _product(_product(after, undo), matrix("axes", 3))
        g = _product(dN, spatial)
        state = response(law, trace.ops, F, over_units, trace.element("p", 0) * (dv / dV) if order == 2 else 0.0, order)
        dV, dv = (volume * trace.element("weights", "q") for volume in (dV, dv))
        tau = [part * dV for part in state.kirchhoff]
        force = [sum(tau[SLOT[i][k]] * row[k] for k in range(3)) for row in g for i in range(3)]
        if order == 2:
            extra = _stiffness(g, tau, [[entry * dV for entry in row] for row in state.tangent])
        else:
            extra = tau + [entry * dV for row in F for entry in row]
        return [*force, *(entry * dv for row in g for entry in row), dV, dv, *extra]

    sums = trace.sum("q", len(weights), at_point)
    force = sums[:size]
    swelling = sums[size : 2 * size]
    volumes = sums[2 * size :][:2]
    extra = sums[2 * size + 2 :]
    if order == 2:
        force = [f - trace.element("p", 0) * b for f, b in zip(force, swelling)]
        penalty = trace.element("bulk", 0) / volumes[0]
        pairs = [(i, j) for i in range(size) for j in range(i, size)]
        upper = {(i, j): entry + penalty * swelling[i] * swelling[j] for (i, j), entry in zip(pairs, extra)}
        extra = [upper[min(i, j), max(i, j)] for i in range(size) for j in range(size)]
    outputs = dict(zip(CellSums._fields, (force, swelling, volumes, extra)))
    for name, values in outputs.items():
        for i, value in enumerate(values):
            trace.assign(trace.element(name, i), value)
    inputs = {"X": size, "u": size, "axes": 9, "p": 1, "bulk": 1, "w": constants}
    inputs |= {"slopes": slopes.size, "weights": len(weights)}
    kernel = compile_kernel(trace, inputs, {name: len(values) for name, values in outputs.items()})
    return lambda *arguments: kernel(*arguments, slopes, weights)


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


def pressure_stiffness(x: np.ndarray) -> np.ndarray:
    """The symmetric part of -d(pressure_force)/dx. The rest cancels wherever edges are held or slide in a plane."""
    count, nodes = x.shape[:2]
    moments = _face_moments(nodes)
    symbol = -np.cross(np.eye(3)[:, None], np.eye(3))  # [i, j, k]: the matrix of v x, per component k of v
    table = np.einsum("abc,ijk->ckaibj", (moments - moments.swapaxes(0, 1)) / 2, symbol)
    return (x.reshape(count, 3 * nodes) @ table.reshape(3 * nodes, -1)).reshape(count, 3 * nodes, 3 * nodes)
