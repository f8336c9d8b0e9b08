"""A law in a tissue test: an incompressible sheet in plane stress. Axis 1 is circumferential."""

from types import SimpleNamespace

import numpy as np

from nnmat.errors import SolveError
from nnmat.jet import Jet, differentiating
from nnmat.laws import Law
from nnmat.ops import NUMPY

STEP = 1e-7


def stretched(stretches: np.ndarray) -> np.ndarray:
    """In-plane F (..., 2, 2) from two stretches (..., 2)."""
    return np.where(np.eye(2, dtype=bool), stretches[..., None], 0.0)


class Sheet:
    """The kinematics of in-plane deformation gradients F (n, 2, 2), ready for any law and weights."""

    def __init__(self, F: np.ndarray) -> None:
        a, b, c, d = F.reshape(-1, 4).T
        sheared = bool(b.any() or c.any())
        cc = a * a + c * c
        zz = b * b + d * d
        cz = a * b + c * d
        rr = (a * d - b * c) ** -2.0
        # Each Cauchy component is the energy's slope along one rate of deformation: 11, 22 or 12.
        rates = {
            "I1": [2 * (a * a + b * b - rr), 2 * (c * c + d * d - rr), 2 * (a * c + b * d)],
            "cc": [2 * a * a, 2 * c * c, 2 * a * c],
            "zz": [2 * b * b, 2 * d * d, 2 * b * d],
            "cz": [2 * a * b, 2 * c * d, a * d + b * c] if sheared else [],
        }
        values = {"I1": cc + zz + rr, "cc": cc, "zz": zz, "cz": cz}
        self.components = 3 if sheared else 2
        self._ops = differentiating(NUMPY, sheared=sheared)
        self._invariants = SimpleNamespace(
            **{
                name: Jet(values[name], {i: r for i, r in enumerate(rates[name][: self.components]) if r.any()})
                for name in values
            }
        )

    def _units(self, law: Law, weights: np.ndarray) -> Jet:
        return law.unit(self._ops, self._invariants, law.array_constants(weights[..., None, :]))

    def unit_stress(self, law: Law, weights: np.ndarray) -> np.ndarray:
        """Each unit's Cauchy stress (..., units, components, n) for weights (..., units, columns)."""
        W = self._units(law, weights)
        stress = np.empty((*W.value.shape[:-1], self.components, W.value.shape[-1]))
        for i in range(self.components):
            stress[..., i, :] = W.first.get(i, 0.0)
        return stress

    def stress(self, law: Law, weights: np.ndarray) -> np.ndarray:
        """Cauchy stress (..., n, components): 11, 22 and, if any F has shear, 12."""
        return self.unit_stress(law, weights).sum(-3).mT

    def energy(self, law: Law, weights: np.ndarray) -> np.ndarray:
        """Strain energy (..., n)."""
        return self._units(law, weights).value.sum(-2)

    def linearise(self, law: Law, raw: np.ndarray, chain: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Stress (n, components) and its slope in the raw weights (n, components, units * columns).

        With `chain` (units * columns, k), the raw weights' slope in k unknowns, the slope is in those.
        """
        if chain is not None and chain.shape[1] < raw.shape[1]:
            shifts = STEP * np.vstack([np.zeros(raw.size), chain.T]).reshape(-1, *raw.shape)
            stress = self.stress(law, law.from_raw(raw + shifts))
            return stress[0], np.moveaxis((stress[1:] - stress[0]) / STEP, 0, -1)
        # Units are independent, so one evaluation per column perturbs that column in all of them.
        shifts = STEP * np.eye(raw.shape[1] + 1, raw.shape[1], -1)[:, None]
        stress = self.unit_stress(law, law.from_raw(raw + shifts))
        slope = ((stress[1:] - stress[0]) / STEP).T.reshape(-1, self.components, raw.size)
        return stress[0].sum(0).T, slope if chain is None else slope @ chain


def stiffness(law: Law, weights: np.ndarray, stretches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cauchy stress (n, 2) at stretches (n, 2), and its slope (n, 2, 2) in their logarithms."""
    shifted = stretches * np.exp(STEP * np.eye(3, 2, -1))[:, None]
    stress = Sheet(stretched(shifted)).stress(law, weights).reshape(3, -1, 2)
    return stress[0], np.moveaxis((stress[1:] - stress[0]) / STEP, 0, -1)


def stretches_at(law: Law, weights: np.ndarray, cauchy: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    """The stretches (n, 2) that give Cauchy stresses (n, 2). Where `known` holds a number, it is kept instead."""
    known = np.full(cauchy.shape, np.nan) if known is None else known
    free = np.isnan(known)
    strain = np.where(free, -0.5 * np.nan_to_num(np.log(known[:, ::-1])), np.log(known))
    limit, previous = np.full((len(strain), 1), 0.1), np.zeros_like(strain)
    for _ in range(200):
        stress, slope = stiffness(law, weights, np.exp(strain))
        slope = np.where(free[:, :, None] & free[:, None, :], slope, np.eye(2))
        step = np.linalg.solve(slope, np.where(free, cauchy - stress, 0.0)[..., None])[..., 0]
        size = np.abs(step).max(1, keepdims=True)
        if not size.max(initial=0) > 1e-11:
            return np.exp(strain + step)
        # A step that turns back has crossed a knee of the curve: shorter steps end the cycle.
        limit = np.where((step * previous).sum(1, keepdims=True) < 0, limit / 2, np.minimum(1.2 * limit, 0.1))
        previous = step * np.minimum(1, limit / np.maximum(size, 1e-300))
        strain = strain + previous
    raise SolveError("no stretch gives the stated stress in this material; check its parameters")
