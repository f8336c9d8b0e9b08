"""The kernel that dolfinx calls for one cell of any Lagrange space, traced from a law.

FFCx evaluates whatever the user gave at the quadrature points, as `POINT` lays it out. This kernel then adds the
law's response and the sums over nodes. Each variable's lanes hold four quadrature points.
"""

import ctypes
from collections.abc import Callable
from math import prod

import numpy as np

from nnmat.fem_plugin.forms.compiler import PRELUDE, library
from nnmat.fem_plugin.forms.elements import coupling, loaded
from nnmat.laws.law import Law
from nnmat.laws.ops import Value
from nnmat.mechanics.response import Matrix, determinant, full, inverse, product, response
from nnmat.mechanics.trace import C, Trace, Variable, unit_loop

LANES = 4
# The slopes in the cell's own coordinates of X and of x; what takes the material's axes to the mesh; the mean stress
# at rest, the bulk modulus or a mixed space's compliance, and that space's own mean stress. The law's constants follow.
POINT = {"dX": 9, "dx": 9, "axes": 9, "p0": 1, "bulk": 1, "p": 1}
_FRAME = """
#define TOTAL(x) (ZERO + (x[0] + x[1] + x[2] + x[3]))
typedef void Evaluate(double *, const double *, const double *, const double *, const int *, const void *, void *);
%(tables)s
void kernel(double *restrict A, const double *fields, const double *constants, const double *coordinates) {
double given[%(points)d * %(size)d] = {0};
constants += %(constants)d;
((Evaluate *)(long long)constants[0])(given, fields + %(fields)d, constants + 1, coordinates, 0, 0, 0);
v at[%(groups)d * %(size)d];
for (int q = 0; q < 4 * %(groups)d; q++) for (int i = 0; i < %(size)d; i++)
  at[q / 4 * %(size)d + i][q %% 4] = given[(q < %(points)d ? q : 0) * %(size)d + i];
%(lines)s
}
"""


class _Cell(Trace):
    """`slopes` (points, nodes, 3) are those of the displacement's shape functions, and `shapes` the pressure's."""

    def __init__(self, tables: dict[str, np.ndarray], constants: int) -> None:
        super().__init__(C)
        self.points, self.nodes, _ = tables["slopes"].shape
        self.tables, self.pressures = tables, tables["shapes"].shape[1]
        self.groups, self.size = -(-self.points // LANES), sum(POINT.values()) + constants

    def given(self, name: str) -> list[Value]:
        start = sum([*POINT.values()][: [*POINT].index(name)])
        return self.row("at", f"{self.size} * q + {start}", POINT[name])

    def matrix(self, name: str) -> Matrix:
        return np.reshape(self.given(name), (3, 3)).tolist()

    def row(self, array: str, start: str, count: int) -> list[Value]:
        return [self.element(array, f"{start} + {i}") for i in range(count)]

    def store(self, array: str, start: str, values: list[Value]) -> list[Value]:
        for target, value in zip(self.row(array, start, len(values)), values):
            self.assign(target, value)
        return []

    def add(self, places: list[str], values: list[Value], condition: str = "1") -> list[Value]:
        self.lines += [f"if ({condition}) A[{i}] += {self.text(x)}[0];" for i, x in zip(places, values)]
        return []

    def integral(self, terms: Callable[[], list[Value]]) -> list[Value]:
        return [self.emit("TOTAL({})", x) if isinstance(x, Variable) else x for x in self.sum("q", self.groups, terms)]

    def volumes(self) -> list[Value]:
        """A point's share of the stress-free volume and of the present one. A cell may have either orientation."""
        before, weight = determinant(self.matrix("dX")), self.element("weights", "q")
        weight = self.ops.select(before, weight, -weight)
        return [before * weight / determinant(self.matrix("axes")), determinant(self.matrix("dx")) * weight]

    def declarations(self) -> str:
        """The tables as C arrays of lanes. Past the last point, they are zero."""
        lines = []
        for name, table in self.tables.items():
            rows = np.zeros((LANES * self.groups, max(1, prod(table.shape[1:]))))
            rows[: self.points, : table[0].size] = table.reshape(self.points, -1)
            lanes = rows.reshape(self.groups, LANES, -1).swapaxes(1, 2).reshape(-1, LANES)
            lines.append(f"static const v {name}[] = {str(lanes.tolist()).translate(str.maketrans('[]', '{}'))};")
        return "\n".join(lines)


def _states(cell: _Cell, law: Law, units: int, order: int) -> Value:
    """Store each point's gradients g, volumes, stress and tangent. Return the penalty of a condensed mean stress."""
    over_units, nodes, cell_mean, penalty = unit_loop(cell, law, units)[0], cell.nodes, 0.0, 0.0
    if not cell.pressures:

        def weighted() -> list[Value]:
            before, after = cell.volumes()
            return [before, after, before * cell.given("p0")[0], before * cell.given("bulk")[0]]

        before, after, p0, bulk = cell.integral(weighted)
        cell_mean, penalty = (p0 + bulk * (after / before - 1)) / before, bulk / (before * before)

    def at_point() -> list[Value]:
        cell.lines.append(f"const v *w = at + {cell.size} * q + {sum(POINT.values())};")
        (dV, dv), spatial = cell.volumes(), inverse(cell.matrix("dx"))[0]
        F = product(product(cell.matrix("dx"), inverse(cell.matrix("dX"))[0]), cell.matrix("axes"))
        p = cell.given("p")[0] if cell.pressures else cell_mean
        state = response(law, cell.ops, F, over_units, p * determinant(F), order)
        cell.store("state", "44 * q", [dV, dv, *(x * dV for row in (state.kirchhoff, *state.tangent) for x in row)])
        start = f"{3 * nodes} * q + 3 * a"
        return cell.sum(
            "a", nodes, lambda: cell.store("g", start, [*product([cell.row("slopes", start, 3)], spatial)[0]])
        )

    cell.lines.append(
        f"v state[{44 * cell.groups}], g[{3 * nodes * cell.groups}], B[{3 * nodes}], L[{21 * cell.groups}];"
    )
    cell.sum("q", cell.groups, at_point)
    return penalty


def _sums(cell: _Cell, penalty: Value, order: int) -> None:
    """Add the residual or the Jacobian to A. A mixed space's pressures follow the displacements."""
    nodes, first, width = cell.nodes, 3 * cell.nodes, 3 * cell.nodes + cell.pressures
    (dV, dv, *state), pairs = cell.row("state", "44 * q", 44), list(np.ndindex(3, 3))
    tau, tangent, compliance = state[:6], np.reshape(state[6:], (6, 6)).tolist(), cell.given("bulk")[0]

    def g(node: str) -> list[Value]:
        return cell.row("g", f"{first} * q + 3 * {node}", 3)

    def N(node: str) -> Value:
        return cell.element("shapes", f"{cell.pressures} * q + {node}")

    def forces() -> list[Value]:
        return cell.add([f"3 * a + {i}" for i in range(3)], cell.integral(lambda: [*product([g("a")], full(tau))[0]]))

    def volume_change() -> list[Value]:
        excess = cell.given("p")[0], cell.given("p0")[0]
        return [N("m") * (dv - dV - dV * (excess[0] - excess[1]) * compliance)]

    def block() -> list[Value]:
        sums = cell.integral(lambda: [coupling(g("a"), cell.row("L", "21 * q", 21), i, j) for i, j in pairs])
        sums = [
            x + penalty * cell.element("B", f"3 * a + {i}") * cell.element("B", f"3 * b + {j}")
            for x, (i, j) in zip(sums, pairs)
        ]
        cell.add([f"(3 * a + {i}) * {width} + 3 * b + {j}" for i, j in pairs], sums)
        return cell.add([f"(3 * b + {j}) * {width} + 3 * a + {i}" for i, j in pairs], sums, "a < b")

    def column() -> list[Value]:
        cell.store("B", "3 * b", cell.integral(lambda: [x * dv for x in g("b")]))
        cell.sum("q", cell.groups, lambda: cell.store("L", "21 * q", loaded(g("b"), tangent, tau)))
        return cell.sum("a", "b + 1", block)

    def mixed() -> list[Value]:
        sums = cell.integral(lambda: [x * (dv * N("m")) for x in g("a")])
        cell.add([f"(3 * a + {i}) * {width} + {first} + m" for i in range(3)], sums)
        return cell.add([f"({first} + m) * {width} + 3 * a + {i}" for i in range(3)], sums)

    def pressures() -> list[Value]:
        place = [f"({first} + m) * {width} + {first} + n"]
        cell.sum(
            "n", cell.pressures, lambda: cell.add(place, cell.integral(lambda: [-N("m") * N("n") * dV * compliance]))
        )
        return cell.sum("a", nodes, mixed)

    cell.sum("ab"[order - 1], nodes, forces if order == 1 else column)
    if cell.pressures:
        cell.sum(
            "m",
            cell.pressures,
            pressures if order == 2 else lambda: cell.add([f"{first} + m"], cell.integral(volume_change)),
        )


def point_kernel(law: Law, units: int, tables: dict[str, np.ndarray], order: int, fields: int, constants: int) -> int:
    """The address of a UFCx kernel of the residual (order 1) or its Jacobian, whose data start at these offsets.

    Its first constant is the address of FFCx's function.
    """
    cell = _Cell(tables, unit_loop(Trace(C), law, units)[1])
    _sums(cell, _states(cell, law, units, order), order)
    sizes = {"points": cell.points, "groups": cell.groups, "size": cell.size, "fields": fields, "constants": constants}
    source = PRELUDE + _FRAME % (sizes | {"tables": cell.declarations(), "lines": "\n".join(cell.lines)})
    return ctypes.cast(library(source).kernel, ctypes.c_void_p).value or 0
