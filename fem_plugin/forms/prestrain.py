"""The kernels of the imaged state, in which the gradient of the unknown field gives the prestrain."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from nnmat.fem_plugin.forms.compiler import Kernel
from nnmat.fem_plugin.forms.elements import CellTrace, condensed, entries, stiffness
from nnmat.laws.law import Law
from nnmat.laws.ops import Value
from nnmat.mechanics.response import (
    VOIGT,
    Matrix,
    determinant,
    full,
    inverse,
    product,
    response,
    strain_gain,
    transposed,
)
from nnmat.mechanics.trace import unit_loop

SQUARINGS = 5  # of a second-order series: the exponential is then within 0.002% up to a strain of 0.5
NUDGE = 1e-7  # of strain, for the slope of F: about the root of the rounding error


def _stretch(trace: CellTrace, strain: Sequence[Value]) -> Matrix:
    """The stretch for the six components of a strain."""
    mean = sum(strain[:3]) / 3
    e = [part - mean * (v < 3) for v, part in enumerate(strain)]
    squared = sum(part * part * (0.5 if v < 3 else 1) for v, part in enumerate(e))
    gain = strain_gain(trace.sqrt(squared))
    small = full([part * (gain / 2**SQUARINGS) for part in e])
    square = product(small, small)
    U = full([small[i][j] + 0.5 * square[i][j] + (i == j) for i, j in VOIGT])
    for _ in range(SQUARINGS):
        U = full([sum(U[i][k] * U[j][k] for k in range(3)) for i, j in VOIGT])
    return U


def _strain(trace: CellTrace) -> tuple[Matrix, Value, Matrix, list[Value]]:
    """At a point of the displaced shape: the shape functions' gradients, the mesh's Jacobian, the deformation
    gradient from the mesh, and the six components of the field's strain."""
    dN, dX, du = trace.at_point()
    shift = product(transposed(trace.matrix("shape", trace.nodes)), dN)
    dx = [[a + b for a, b in zip(*rows)] for rows in zip(dX, shift)]
    (undo, dV), spatial = inverse(dX), inverse(dx)[0]
    slope = product(du, spatial)
    strain = [(slope[i][j] + slope[j][i]) * 0.5 + trace.element("guess", v) for v, (i, j) in enumerate(VOIGT)]
    return product(dN, spatial), dV, product(dx, undo), strain


def _inputs(trace: CellTrace) -> dict[str, int]:
    return {"shape": 3 * trace.nodes, "before": 9 * len(trace.weights), "guess": 6}


@cache
def prestrain_kernel(nodes: int) -> Kernel:
    """The compiled map (X, u, shape, prestrain before, guessed strain) -> the prestrain at each quadrature point."""
    trace = CellTrace(nodes)

    def at_point() -> list[Value]:
        *_, moved, strain = _strain(trace)
        F = product(
            product(inverse(moved)[0], _stretch(trace, strain)), product(moved, trace.matrix("before", 3, "9 * q"))
        )
        for i, j in np.ndindex(3, 3):
            trace.assign(trace.element("F", f"9 * q + {3 * i + j}"), F[i][j])
        return []

    trace.integral(at_point)
    return trace.compiled(_inputs(trace), {"F": 9 * len(trace.weights)})


@cache
def imaged_kernel(law: Law, units: int, nodes: int, symmetric: bool) -> Kernel:
    """The compiled map (the same, bulk modulus, constants) -> K, or its symmetric part."""
    trace, size = CellTrace(nodes), 3 * nodes
    over_units, constants = unit_loop(trace, law, units)
    places = entries(size, symmetric=symmetric)

    def at_point() -> list[Value]:
        g, dV, moved, strain = _strain(trace)
        U = _stretch(trace, strain)
        F = product(U, product(moved, trace.matrix("before", 3, "9 * q")))
        back, state = inverse(U)[0], response(law, trace.ops, F, over_units, 0.0, 2)
        columns = []
        for v in 0, 1, 3, 4, 5:
            nudged = _stretch(trace, [part + (u == v) * NUDGE / (1 + (v > 2)) for u, part in enumerate(strain)])
            L = product([[(a - b) / NUDGE for a, b in zip(*rows)] for rows in zip(nudged, U)], back)
            rate = [L[a][b] if a == b else L[a][b] + L[b][a] for a, b in VOIGT]
            carried = product(L, full(state.kirchhoff))
            columns.append(
                [
                    sum(c * r for c, r in zip(row, rate)) + carried[a][b] + carried[b][a]
                    for row, (a, b) in zip(state.tangent, VOIGT)
                ]
            )
        columns.insert(2, [-(a + b) for a, b in zip(*columns[:2])])  # a change of volume changes no F
        dV = dV * trace.element("weights", "q")
        tangent = transposed(columns)
        if symmetric:
            tangent = [[(a + b) * 0.5 for a, b in zip(*pair)] for pair in zip(tangent, columns)]
        tangent = [[entry * dV for entry in row] for row in tangent]
        dv = dV * determinant(moved)
        return [dV, *(entry * dv for row in g for entry in row), *stiffness(g, tangent, [0.0] * 6, places)]

    volume, *sums = trace.integral(at_point)
    matrix = condensed(sums[size:], places, sums[:size], trace.element("bulk", 0) / volume)
    return trace.compiled(_inputs(trace) | {"bulk": 1, "w": constants}, {"K": matrix})
