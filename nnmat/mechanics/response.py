"""From a deformation gradient to energy, stress and tangent, in any back end.

Tensors are nested lists of scalars. The columns of F belong to the circumferential, axial and radial
material axes. Symmetric tensors have six components, in the order of `VOIGT`.
"""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from nnmat.laws.law import Law
from nnmat.laws.ops import NUMPY, Ops, Value
from nnmat.mechanics.jet import Jet, differentiating

VOIGT = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
SLOT = ((0, 3, 4), (3, 1, 5), (4, 5, 2))

Matrix = Sequence[Sequence[Value]]
SumOverUnits = Callable[[Callable[[Value], list[Value]]], list[Value]]
"""Calls a function with each unit's constants and adds up the lists that it returns."""


class Response(NamedTuple):
    """Energy per reference volume, Kirchhoff stress (6) and spatial tangent J c (6 x 6), in kPa."""

    energy: Value
    kirchhoff: list[Value]
    tangent: list[list[Value]]


def determinant(F: Matrix) -> Value:
    """det F."""
    return sum(F[0][i] * (F[1][i - 2] * F[2][i - 1] - F[1][i - 1] * F[2][i - 2]) for i in range(3))


def inverse(A: Matrix) -> tuple[Matrix, Value]:
    """The inverse of A (3, 3), and its determinant."""
    det = determinant(A)
    cofactor = [
        [A[j - 2][i - 2] * A[j - 1][i - 1] - A[j - 1][i - 2] * A[j - 2][i - 1] for j in range(3)] for i in range(3)
    ]
    return [[entry / det for entry in row] for row in cofactor], det


def product(A: Matrix, B: Matrix) -> Matrix:
    """A B."""
    return [[sum(a * b for a, b in zip(row, column)) for column in zip(*B)] for row in A]


def transposed(A: Matrix) -> Matrix:
    """A^T."""
    return list(zip(*A))


def full(components: Sequence[Value]) -> Matrix:
    """The symmetric tensor with these six components."""
    return [[components[v] for v in row] for row in SLOT]


def strain_gain(size: Value) -> Value:
    """The logarithmic prestrain over the linear strain of this size that gives it.

    In a thick, incompressible tube, ln(stretch) = e + e^2 + ..., where e falls as 1 / r^2. Past a third, which only
    bending reaches, the gain fades: it would stall Newton's method.
    """
    return 1 + size / (1 + 9 * size * size)


def invariants(ops: Ops, F: Matrix, names: Sequence[str]) -> tuple[SimpleNamespace, Value]:
    """The named invariants of the isochoric part of F, and the factor J^(-2/3) that makes them so."""
    scale = ops.exp(ops.log(determinant(F)) * (-2 / 3))
    pairs = VOIGT if {"I2", "cr", "zr"} & set(names) else VOIGT[:4]
    cc, zz, rr, cz, *across = (sum(F[k][i] * F[k][j] for k in range(3)) for i, j in pairs)
    values = {"I1": scale * (cc + zz + rr), "cc": scale * cc, "zz": scale * zz, "cz": scale * cz}
    values |= {name: scale * part for name, part in zip(("cr", "zr"), across) if name in names}
    if "I2" in names:
        values["I2"] = scale * scale * (cc * zz + zz * rr + rr * cc - sum(part * part for part in (cz, *across)))
    return SimpleNamespace(**values), scale


def response(law: Law, ops: Ops, F: Matrix, over_units: SumOverUnits, pressure: Value, order: int) -> Response:
    """The isochoric response, plus that of a fixed Kirchhoff mean stress `pressure` = J p.

    The tangent (for `order` 2) relates the Oldroyd rate of Kirchhoff stress to the rate of deformation.
    """
    names, used = law.invariants, range(len(law.invariants))
    I, scale = invariants(ops, F, names)
    seeds = {name: Jet(getattr(I, name), {i: 1}, {} if order == 2 else None) for i, name in enumerate(names)}
    pairs = [(i, j) for i in used for j in used if i <= j] if order == 2 else []

    def derivatives(w: Value) -> list[Value]:
        W = law.unit(differentiating(ops), SimpleNamespace(**seeds), w)
        return [W.value, *(W.first.get(i, 0.0) for i in used), *(W.second.get(ij, 0.0) for ij in pairs)]

    energy, *rest = over_units(derivatives)
    dW, d2W = rest[: len(used)], dict(zip(pairs, rest[len(used) :]))

    # A[n] is 2 F (d invariant n / d C) F^T, the stress that a unit slope of the energy gives.
    cc, zz, rr = ([2 * scale * F[i][a] * F[j][a] for i, j in VOIGT] for a in range(3))
    tensors = {"I1": [a + b + c for a, b, c in zip(cc, zz, rr)], "cc": cc, "zz": zz}
    for name, (a, b) in zip(("cz", "cr", "zr"), VOIGT[3:]):
        if name in names:
            tensors[name] = [scale * (F[i][a] * F[j][b] + F[i][b] * F[j][a]) for i, j in VOIGT]
    B = full(tensors["I1"])  # twice the isochoric left Cauchy-Green tensor
    if "I2" in names:
        tensors["I2"] = [I.I1 * B[i][j] - 0.5 * sum(B[i][k] * B[k][j] for k in range(3)) for i, j in VOIGT]
    degrees = [4 / 3 if name == "I2" else 2 / 3 for name in names]  # the powers of 1 / J in the invariants
    means = [getattr(I, name) * degree for name, degree in zip(names, degrees)]
    A = [[part - mean if v < 3 else part for v, part in enumerate(tensors[name])] for name, mean in zip(names, means)]
    deviator = [sum(dW[n] * A[n][v] for n in used) for v in range(6)]
    kirchhoff = [part + pressure if v < 3 else part for v, part in enumerate(deviator)]
    if order == 1:
        return Response(energy, kirchhoff, [])

    mean, weighted_mean = (sum(dW[n] * means[n] * factor[n] for n in used) for factor in ([1] * len(used), degrees))
    weighted = [sum(dW[n] * degrees[n] * A[n][v] for n in used) for v in range(6)]
    bent = [[sum(d2W[min(n, m), max(n, m)] * A[m][v] for m in used) for v in range(6)] for n in used]
    tangent: list[list[Value]] = [[0.0] * 6 for _ in range(6)]
    for (v, (i, j)), (u, (k, l)) in combinations_with_replacement(enumerate(VOIGT), 2):
        entry = sum(A[n][v] * bent[n][u] for n in used)
        if "I2" in names:
            entry = entry + dW[-1] * (B[i][j] * B[k][l] - 0.5 * (B[i][k] * B[j][l] + B[i][l] * B[j][k]))
        if v < 3:
            entry = entry - weighted[u]
        if u < 3:
            entry = entry - weighted[v] - weighted_mean + pressure
        if u == v:
            entry = entry + (2 if v < 3 else 1) * (mean - pressure)
        tangent[v][u] = tangent[u][v] = entry
    return Response(energy, kirchhoff, tangent)


def compressible(law: Law, ops: Ops, F: Matrix, over_units: SumOverUnits, bulk: Value, order: int) -> Response:
    """The response of the law with the volumetric energy bulk / 2 (J - 1)^2."""
    J = determinant(F)
    energy, kirchhoff, tangent = response(law, ops, F, over_units, bulk * J * (J - 1), order)
    for v, row in enumerate(tangent[:3]):
        tangent[v] = [entry + bulk * J * J if u < 3 else entry for u, entry in enumerate(row)]
    return Response(energy + bulk / 2 * (J - 1) * (J - 1), kirchhoff, tangent)


def batched(law: Law, weights: np.ndarray, F: np.ndarray, bulk: float, order: int) -> list[np.ndarray]:
    """`compressible` in NumPy for F (..., 3, 3): energy (...), Kirchhoff stress (..., 6), tangent (..., 6, 6)."""
    w = law.array_constants(weights)
    units = F.shape[:-2] + weights.shape[-2:-1]

    def over_units(unit: Callable[[Value], list[Value]]) -> list[Value]:
        return [np.broadcast_to(term, units).sum(-1, keepdims=True) for term in unit(w)]

    components: Value = np.ascontiguousarray(np.moveaxis(F, (-2, -1), (0, 1)))[..., None]
    energy, kirchhoff, tangent = compressible(law, NUMPY, components, over_units, bulk, order)
    results = [energy[..., 0], np.concatenate(kirchhoff, axis=-1)]
    return results + ([np.stack([np.concatenate(row, axis=-1) for row in tangent], axis=-2)] if tangent else [])


class PointResponse(NamedTuple):
    """In kPa: energy (...), first Piola-Kirchhoff stress P (..., 3, 3), dP/dF (..., 3, 3, 3, 3), Cauchy stress."""

    energy: np.ndarray
    stress: np.ndarray
    tangent: np.ndarray
    cauchy: np.ndarray


def point_response(law: Law, weights: np.ndarray, F: np.ndarray, axes: np.ndarray, bulk: float) -> PointResponse:
    """The response to F (..., 3, 3) in a global basis, for material axes in the columns of `axes`."""
    energy, kirchhoff, spatial = batched(law, weights, F @ axes, bulk, order=2)
    slot, undo = np.array(SLOT), np.linalg.inv(F)
    tau = kirchhoff[..., slot]
    moduli = spatial[..., slot[:, :, None, None], slot] + np.eye(3)[:, None, :, None] * tau[..., None, :, None, :]
    tangent = undo[..., None, :, :] @ (moduli @ undo.mT[..., None, None, :, :]).reshape(*F.shape, 9)
    cauchy = tau / np.linalg.det(F)[..., None, None]
    return PointResponse(energy, tau @ undo.mT, tangent.reshape(*F.shape, 3, 3), cauchy)
