"""A law in a tissue test: an incompressible sheet in plane stress, which lies in one of the material's `PLANES`."""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from nnmat.laws.law import Law
from nnmat.laws.ops import NUMPY, Ops, Value
from nnmat.mechanics.jet import Jet, differentiating

PLANES = np.array([(0, 1, 2), (0, 2, 1), (1, 2, 0)])  # the sheet's two axes and its normal; 0 is circumferential
STEP = 1e-7
CONVERGED = 1e-11  # of logarithmic strain
type Plane = np.ndarray | int
REACH = 3.0  # of logarithmic strain: a twentyfold stretch, which no tissue has
# Which component in the sheet's own axes each of the material's is.
_IN_EACH_PLANE = {"cc": "cc cc rr", "zz": "zz rr cc", "cz": "cz cr cr", "cr": "cr cz cr", "zr": "cr cr cz"}


def stretched(stretches: np.ndarray) -> np.ndarray:
    """In-plane F (..., 2, 2) from two stretches (..., 2)."""
    return np.where(np.eye(2, dtype=bool), stretches[..., None], 0.0)


class Sheet:
    """The kinematics of in-plane deformation gradients F (n, 2, 2), ready for any law and weights.

    With `by_point`, weights are (n, units, columns): each point has its own.
    """

    def __init__(self, F: np.ndarray, plane: Plane = 0, *, by_point: bool = False) -> None:
        self._by_point = by_point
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
        rates["I2"] = [rr * rate + (i < 2) * 2 * (1 / rr - rr * (cc + zz - rr)) for i, rate in enumerate(rates["I1"])]
        values = {"I1": cc + zz + rr, "cc": cc, "zz": zz, "cz": cz, "I2": 1 / rr + rr * (cc + zz)}
        zero = 0 * cc
        rates |= {"rr": [-2 * rr, -2 * rr, zero], "cr": [], "zr": []}
        values |= {"rr": rr, "cr": zero, "zr": zero}
        if np.any(plane):
            own = np.broadcast_to(plane, F.shape[:-2]).ravel()
            parts = {name: np.array([values[name], *(rates[name] or [zero] * 3)]) for name in values}
            for name, sources in _IN_EACH_PLANE.items():
                values[name], *rates[name] = np.choose(own, [parts[source] for source in sources.split()])
        self.components = 3 if sheared else 2
        self._ops = differentiating(NUMPY, sheared=sheared)
        self._invariants = SimpleNamespace(
            **{
                name: Jet(values[name], {i: r for i, r in enumerate(rates[name][: self.components]) if r.any()})
                for name in values
            }
        )

    def _units(self, law: Law, weights: np.ndarray) -> Jet:
        spread = weights.swapaxes(0, 1) if self._by_point else weights[..., None, :]
        return law.unit(self._ops, self._invariants, law.array_constants(spread))

    def term_stress(self, energy: Callable[[Ops, Value], Jet]) -> np.ndarray:
        """The Cauchy stress (n, components) of an energy that has no weights."""
        W = energy(self._ops, self._invariants)
        return np.column_stack([W.first.get(i, 0 * W.value) for i in range(self.components)])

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


def stiffness(law: Law, weights: np.ndarray, stretches: np.ndarray, plane: Plane = 0) -> tuple[np.ndarray, np.ndarray]:
    """Cauchy stress (n, 2) at stretches (n, 2), and its slope (n, 2, 2) in their logarithms.

    `weights` is (units, columns), or has a row for each point.
    """
    shifted = stretches * np.exp(STEP * np.eye(3, 2, -1))[:, None]
    sheet = Sheet(stretched(shifted), plane, by_point=weights.ndim == 3)
    stress = sheet.stress(law, np.tile(weights, (3, 1, 1)) if weights.ndim == 3 else weights).reshape(3, -1, 2)
    return stress[0], np.moveaxis((stress[1:] - stress[0]) / STEP, 0, -1)


def rising_root(function: Callable[[np.ndarray], np.ndarray], start: np.ndarray, reach: float = REACH) -> np.ndarray:
    """Where each of several rising functions is zero, by bisection; NaN if not within `reach` of its start.

    A function that overflows counts as positive.
    """
    low, high = start - reach, start + reach
    for _ in range(24):  # to the root of the rounding error, and a chord does the rest
        middle = (low + high) / 2
        below = function(middle) < 0
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    under, over = function(low), function(high)
    with np.errstate(all="ignore"):
        root = low + (high - low) * np.clip(np.nan_to_num(under / (under - over)), 0, 1)
    return np.where(abs(low - start) < 0.999 * reach, root, np.nan)


def _bisected(
    law: Law, weights: np.ndarray, cauchy: np.ndarray, strain: np.ndarray, free: np.ndarray, plane: Plane
) -> np.ndarray:
    """Slow but sure, for the points at which Newton's method overflows or cycles."""

    def excess(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        F = stretched(np.exp(np.column_stack([first, second])))
        return Sheet(F, plane, by_point=weights.ndim == 3).stress(law, weights) - cauchy

    def settled(first: np.ndarray) -> np.ndarray:
        return np.where(free[:, 1], rising_root(lambda x: excess(first, x)[:, 1], strain[:, 1]), strain[:, 1])

    first = strain[:, 0]
    if free[:, 0].any():
        first = np.where(free[:, 0], rising_root(lambda x: excess(x, settled(x))[:, 0], first), first)
    return np.column_stack([first, settled(first)])


def stretches_at(
    law: Law, weights: np.ndarray, cauchy: np.ndarray, known: np.ndarray | None = None, plane: Plane = 0
) -> np.ndarray:
    """The stretches (n, 2) that give Cauchy stresses (n, 2). Where `known` holds a number, it is kept instead.

    `weights` is (units, columns), or has a row for each point. Where no stretch gives the stress, they are NaN.
    """
    known = np.full(cauchy.shape, np.nan) if known is None else known
    free = np.isnan(known)
    strain = start = np.where(free, -0.5 * np.nan_to_num(np.log(known[:, ::-1])), np.log(known))
    limit, previous = np.full((len(strain), 1), 0.1), np.zeros_like(strain)
    with np.errstate(all="ignore"):
        for _ in range(60):
            stress, slope = stiffness(law, weights, np.exp(strain), plane)
            (a, b), (c, d) = np.where(free[:, :, None] & free[:, None, :], slope, np.eye(2)).transpose(1, 2, 0)
            x, y = np.where(free, cauchy - stress, 0.0).T
            # Written out, so that a singular point spoils itself alone. An overflowed slope must not give a zero step.
            step = np.column_stack([d * x - b * y, a * y - c * x]) / (det := a * d - b * c)[:, None]
            size = np.where(np.isfinite(det), np.abs(step).max(1), np.nan)[:, None]
            if not (size > CONVERGED).any():
                break
            # A step that turns back has crossed a knee of the curve: shorter steps end the cycle.
            limit = np.where((step * previous).sum(1, keepdims=True) < 0, limit / 2, np.minimum(1.2 * limit, 0.1))
            previous = step * np.minimum(1, limit / np.maximum(size, 1e-300))
            strain = strain + previous
        strain = strain + step
        if (left := ~(size[:, 0] <= CONVERGED)).any():
            own = weights[left] if weights.ndim == 3 else weights
            strain[left] = _bisected(
                law, own, cauchy[left], start[left], free[left], np.broadcast_to(plane, len(left))[left]
            )
    return np.where(free, np.exp(strain), known)
