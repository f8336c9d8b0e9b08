"""The imaged state: the prestrain at which the wall's own materials carry a pressure on the imaged shape.

The problem is linear in geometry and nonlinear in material. On the imaged mesh, find u with

    e = dev sym grad u,   F = exp(g(|e|) e),   sigma = dev sigma_law(F) + K mean(div u) I,
    div sigma = 0,   sigma n = -p n on the lumen.

F, a pure stretch, is the prestrain. Nothing moves, so nothing buckles. The gain g = 1 + |e| + ... makes the strain
through a thick tube right to second order, which matters where a soft layer shares the load with a stiff one.
An axial prestretch comes before F, and keeps the volume.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from dolfinx import fem

from nnmat.codegen.trace import unit_loop
from nnmat.errors import SolveError
from nnmat.fem_plugin.forms.compiler import Kernel
from nnmat.fem_plugin.forms.elements import CellSums, CellTrace, condensed, entries, force_kernel, stiffness
from nnmat.fem_plugin.model.body import CHUNK, Body, Load, Region
from nnmat.fem_plugin.model.ufl_body import UflBody
from nnmat.fem_plugin.prestress.guess import laplace_strain, step_from
from nnmat.fem_plugin.solver.linear import LinearSystem
from nnmat.fem_plugin.solver.newton import TOLERANCE, Solver
from nnmat.fem_plugin.solver.ranks import together
from nnmat.laws.law import Law
from nnmat.laws.ops import Value
from nnmat.mechanics.response import VOIGT, Matrix, full, inverse, product, response, strain_gain, transposed
from nnmat.meshes.io.domain import set_cell_values

WORST_START = 3.0  # times the load, the largest residual of a first guess
SQUARINGS = 5  # of a second-order series: the exponential is then within 0.002% up to a strain of 0.5
NUDGE = 1e-7  # of strain, for the slope of F: about the root of the rounding error
# The tangent's symmetric part factorises twice as fast, and converges in under 15 iterations unless the wall bends
# far. The whole tangent then takes over.
SYMMETRIC_ITERATIONS, EXACT_ITERATIONS = 20, 60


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
def _prestrain_kernel(nodes: int) -> Kernel:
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
def _imaged_kernel(law: Law, units: int, nodes: int, symmetric: bool) -> Kernel:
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


@dataclass(frozen=True, eq=False)
class _ImagedBody(Body):
    """A body that keeps its shape. The unknown is the field whose gradient gives the prestrain.

    For a first guess, a `hoop` strain is added to that gradient in every cell, at the cost of thickness.
    """

    hoop: float = 0.0

    def integrate(self, region: Region, cells: np.ndarray, constants: np.ndarray, u: np.ndarray) -> CellSums:
        nodes = self.partition.cells[cells]
        X, u = self.partition.points.take(nodes, axis=0), u.take(nodes, axis=0)
        (F,) = _prestrain_kernel(nodes.shape[1])(X, u, self.axes[cells], self.prestretches(cells), self.hoop)
        kernel = force_kernel(region.law, constants.shape[1], nodes.shape[1])
        sums = CellSums(*kernel(X, np.zeros_like(u[0]), F, constants))
        sums.volumes[:, 1] += np.einsum("ci,ci->c", sums.volume_gradient, u.reshape(len(u), -1))
        return sums

    def external(self, u: np.ndarray, load: Load) -> np.ndarray:
        return super().external(np.zeros_like(u), load)

    def assemble(self, system: LinearSystem, u: np.ndarray, p: np.ndarray, load: Load) -> None:
        for region, cells, constants in self.chunks(CHUNK):
            nodes = self.partition.cells[cells]
            kernel = _imaged_kernel(region.law, constants.shape[1], nodes.shape[1], system.symmetric)
            X = self.partition.points.take(nodes, axis=0)
            by_cell = self.axes[cells], self.prestretches(cells), self.hoop, self.bulk_moduli(cells)
            system.add(nodes, *kernel(X, u.take(nodes, axis=0), *by_cell, constants))


def _prestrain(body: Body, u: np.ndarray) -> np.ndarray:
    """F (cells, points, 3, 3) for a field at the local nodes."""
    nodes = body.partition.cells
    (F,) = _prestrain_kernel(nodes.shape[1])(
        body.partition.points[nodes], u[nodes], body.axes, body.prestretches(slice(None)), 0.0
    )
    return F.reshape(len(nodes), -1, 3, 3)


@dataclass(frozen=True, eq=False)
class _ImagedUflBody(UflBody):
    """The same in the UFL engine: the weak form at no displacement, differentiated by its prestrain."""

    def _take(self, u: np.ndarray) -> None:
        self.forms.u.x.array[:] = 0
        set_cell_values(self.forms.prestrain, _prestrain(self, u) @ self.axes.mT[:, None])

    def _volumes(self, u: np.ndarray) -> np.ndarray:
        self.forms.u.x.array[:], self.forms.step.x.array[:] = 0, u.ravel()
        return self.forms.imaged_volumes + self.forms.by_cell(self.forms.volume_change)[:, 0]

    def _internal(self) -> list[fem.Form]:
        return self.forms.wall_forces

    def _tangents(self, u: np.ndarray) -> list[fem.Form]:
        F, X = _prestrain(self, u), self.partition.points
        slopes = np.empty((*F.shape, 3, 3))
        for k, l in VOIGT:
            nudged = _prestrain(self, u + NUDGE * np.outer(X[:, l], np.eye(3)[k]))
            slopes[..., k, l] = slopes[..., l, k] = (nudged - F) @ self.axes.mT[:, None] / NUDGE
        set_cell_values(self.forms.prestrain_slopes, slopes)
        return self.forms.imaged_tangents

    def external(self, u: np.ndarray, load: Load) -> np.ndarray:
        return super().external(np.zeros_like(u), load)


def _start(imaged: _ImagedBody, system: LinearSystem, pressure: float, enclosed: float) -> np.ndarray | None:
    """The first guess, shortened where the wall bends and so strains its stiff side too far."""
    strain = laplace_strain(imaged, pressure, enclosed, widens=False)
    if strain and (
        guess := step_from(lambda hoop: replace(imaged, hoop=hoop), strain / strain_gain(strain), system, pressure)
    ):
        for share in 0.8 ** np.arange(12):
            forces = imaged.forces(share * guess.u, Load(pressure))
            unbalanced = system.free_part(imaged.residual(forces, imaged.volumetric_stress(forces)))
            if imaged.partition.norm(unbalanced) < WORST_START * imaged.partition.norm(forces.external):
                return share * guess.u
    return None


def prestress(
    solver: Solver, pressure: float, enclosed: float, start: np.ndarray | None = None, *, tolerance: float = TOLERANCE
) -> np.ndarray:
    """Put the solver at rest on the imaged shape, under a pressure. Return u, which may `start` another pressure.

    `enclosed` is the volume inside the wall.
    """
    body, load = solver.body, Load(pressure)
    kind: type[Body] = _ImagedUflBody if isinstance(body, UflBody) else _ImagedBody
    imaged = kind(**vars(replace(body, prestrain=None, mean_stress=0.0, springs=None)))
    if start is None and isinstance(imaged, _ImagedBody):
        with np.errstate(all="ignore"):
            start = _start(imaged, solver.system, pressure, enclosed)
    finder = Solver(imaged, solver.system, tolerance, history=solver.history)
    finder.rest(Load(), start)
    if not finder.leap(load, SYMMETRIC_ITERATIONS):
        with (
            closing(LinearSystem(body.partition, body.constrained, symmetric=False)) as finder.system,
            together(body.partition.comm),
        ):
            if not finder.leap(load, EXACT_ITERATIONS):
                raise SolveError(
                    f"no strain of these materials carries {pressure:.3g} kPa on the imaged shape; "
                    "check their stiffness and the wall's thickness"
                )
    mean_stress = imaged.volumetric_stress(finder.state.forces)
    solver.body = replace(body, prestrain=_prestrain(body, finder.state.u), mean_stress=mean_stress)
    solver.rest(replace(load, force=solver.body.idle_force()))
    return finder.state.u
