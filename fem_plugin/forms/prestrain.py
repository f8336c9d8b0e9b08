"""The kernels of the imaged state, in which the gradient of the unknown field gives the prestrain."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from nnmat.fem_plugin.forms.compiler import Kernel
from nnmat.fem_plugin.forms.elements import CellTrace, condensed, entries, stiffness
from nnmat.laws.law import Law
from nnmat.laws.ops import Value
from nnmat.mechanics.response import VOIGT, Matrix, full, inverse, product, response, strain_gain, transposed
from nnmat.mechanics.trace import unit_loop

SQUARINGS = 5  # of a second-order series: the exponential is then within 0.002% up to a strain of 0.5
NUDGE = 1e-7  # of strain, for the slope of F: about the root of the rounding error


def _stretch(trace: CellTrace, strain: Sequence[Value], axes: Matrix) -> Matrix:
    """F, from the material's axes to the mesh, for the six components of a strain in those axes."""
    hoop = trace.element("hoop", 0)
    strain = [strain[0] + hoop, strain[1], strain[2] - hoop, *strain[3:]]
    mean = sum(strain[:3]) / 3
    e = [part - mean * (v < 3) for v, part in enumerate(strain)]
    squared = sum(part * part * (0.5 if v < 3 else 1) for v, part in enumerate(e))
    gain = strain_gain(trace.sqrt(squared))
    small = full([part * (gain / 2**SQUARINGS) for part in e])
    square = product(small, small)
    U = full([small[i][j] + 0.5 * square[i][j] + (i == j) for i, j in VOIGT])
    for _ in range(SQUARINGS):
        U = full([sum(U[i][k] * U[j][k] for k in range(3)) for i, j in VOIGT])
    along = trace.element("prestretch", 0)
    across = 1 / trace.sqrt(along)
    return product(axes, [[entry * factor for entry, factor in zip(row, (across, along, across))] for row in U])


def _in_axes(gradient: Matrix, axes: Matrix) -> list[Value]:
    """The six components of a gradient's symmetric part, in the wall's axes."""
    local = product(transposed(axes), product(gradient, axes))
    return [(local[i][j] + local[j][i]) * 0.5 for i, j in VOIGT]


@cache
def prestrain_kernel(nodes: int) -> Kernel:
    """The compiled map (X, u, axes, prestretch, hoop) -> F at each quadrature point."""
    trace = CellTrace(nodes)

    def at_point() -> list[Value]:
        (_, dX, du), axes = trace.at_point(), trace.matrix("axes", 3)
        F = _stretch(trace, _in_axes(product(du, inverse(dX)[0]), axes), axes)
        for i, j in np.ndindex(3, 3):
            trace.assign(trace.element("F", f"9 * q + {3 * i + j}"), F[i][j])
        return []

    trace.integral(at_point)
    return trace.compiled({"axes": 9, "prestretch": 1, "hoop": 1}, {"F": 9 * len(trace.weights)})


@cache
def imaged_kernel(law: Law, units: int, nodes: int, symmetric: bool) -> Kernel:
    """The compiled map (X, u, axes, prestretch, hoop, bulk modulus, constants) -> K, or its symmetric part."""
    trace, size = CellTrace(nodes), 3 * nodes
    over_units, constants = unit_loop(trace, law, units)
    places = entries(size, symmetric=symmetric)

    def at_point() -> list[Value]:
        (dN, dX, du), axes = trace.at_point(), trace.matrix("axes", 3)
        undo, dV = inverse(dX)
        strain = _in_axes(product(du, undo), axes)
        F = _stretch(trace, strain, axes)
        back, state = inverse(F)[0], response(law, trace.ops, F, over_units, 0.0, 2)
        columns = []
        for i, j in VOIGT[:2] + VOIGT[3:]:
            mode = [(axes[i][a] * axes[j][b] + axes[j][a] * axes[i][b]) * (NUDGE / 2) for a, b in VOIGT]
            nudged = _stretch(trace, [a + b for a, b in zip(strain, mode)], axes)
            L = product([[(a - b) / NUDGE for a, b in zip(*rows)] for rows in zip(nudged, F)], back)
            rate = [L[a][b] if a == b else L[a][b] + L[b][a] for a, b in VOIGT]
            carried = product(L, full(state.kirchhoff))
            columns.append(
                [
                    sum(c * r for c, r in zip(row, rate)) + carried[a][b] + carried[b][a]
                    for row, (a, b) in zip(state.tangent, VOIGT)
                ]
            )
        columns.insert(2, [-(a + b) for a, b in zip(*columns[:2])])  # a change of volume changes no F
        dV, g = dV * trace.element("weights", "q"), product(dN, undo)
        tangent = transposed(columns)
        if symmetric:
            tangent = [[(a + b) * 0.5 for a, b in zip(*pair)] for pair in zip(tangent, columns)]
        tangent = [[entry * dV for entry in row] for row in tangent]
        return [dV, *(entry * dV for row in g for entry in row), *stiffness(g, tangent, [0.0] * 6, places)]

    volume, *sums = trace.integral(at_point)
    matrix = condensed(sums[size:], places, sums[:size], trace.element("bulk", 0) / volume)
    return trace.compiled({"axes": 9, "prestretch": 1, "hoop": 1, "bulk": 1, "w": constants}, {"K": matrix})
