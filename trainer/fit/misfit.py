"""A subject's tests as a least-squares problem in a law's weights."""

import numpy as np

from nnmat.errors import InputError
from nnmat.laws.law import Law
from nnmat.mechanics.sheet import Plane, Sheet, stiffness, stretched, stretches_at
from nnmat.trainer.data.tests import Tests, scored


class Loading:
    """Deformations F (n, 2, 2) in which a NaN stretch is free: the law finds it from zero stress."""

    def __init__(self, F: np.ndarray, plane: Plane = 0) -> None:
        self.plane = np.broadcast_to(plane, len(F))
        self.F, free = F, np.isnan(F[:, [0, 1], [0, 1]])
        self.uniaxial = np.flatnonzero(free.any(1))
        self.side = free[self.uniaxial].argmax(1)
        self._sheet = Sheet(np.nan_to_num(F, nan=1.0), plane)
        self.components = self._sheet.components

    def settled(self, law: Law, weights: np.ndarray) -> np.ndarray:
        """F with its free stretches filled in."""
        F = self.F.copy()
        if len(self.uniaxial):
            known = F[self.uniaxial][:, [0, 1], [0, 1]]
            F[self.uniaxial] = stretched(
                stretches_at(law, weights, np.zeros_like(known), known, self.plane[self.uniaxial])
            )
        return F

    def stress(self, law: Law, weights: np.ndarray) -> np.ndarray:
        """Cauchy stress (..., n, components) for weights (..., units, columns)."""
        if not len(self.uniaxial):
            return self._sheet.stress(law, weights)
        if weights.ndim > 2:
            return np.array([self.stress(law, one) for one in weights])
        return Sheet(self.settled(law, weights), self.plane).stress(law, weights)

    def linearise(self, law: Law, raw: np.ndarray, chain: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """See `Sheet.linearise`."""
        if not len(self.uniaxial):
            return self._sheet.linearise(law, raw, chain)
        F = self.settled(law, law.from_raw(raw))
        stress, slope = Sheet(F, self.plane).linearise(law, raw, chain)
        return stress, self.condensed(law, law.from_raw(raw), F, slope)

    def condensed(self, law: Law, weights: np.ndarray, F: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """Slopes of stress (n, components, k) at a `settled` F, once each free side has moved to stay free of it."""
        rows, stretches = np.arange(len(self.side)), F[self.uniaxial][:, [0, 1], [0, 1]]
        moduli = stiffness(law, weights, stretches, self.plane[self.uniaxial])[1][rows, :, self.side]
        coupling = moduli / moduli[rows, self.side, None]
        slope[self.uniaxial, :2] -= coupling[..., None] * slope[self.uniaxial, self.side][:, None]
        return slope


class Misfit:
    """Residuals between a law and measured stresses, scaled by `scale` (n, 3) or by one number."""

    def __init__(self, F: np.ndarray, cauchy: np.ndarray, scale: np.ndarray | float, plane: Plane = 0) -> None:
        self.loading = Loading(F, plane)
        cauchy = cauchy[:, : self.loading.components]
        self.measured = np.isfinite(cauchy)
        self.target = cauchy[self.measured]
        self.scale = np.broadcast_to(scale, (len(F), 3))[:, : cauchy.shape[1]][self.measured]

    def residual(self, law: Law, weights: np.ndarray) -> np.ndarray:
        """Scaled residuals (..., measurements)."""
        return (self.loading.stress(law, weights)[..., self.measured] - self.target) * self.scale

    def linearise(self, law: Law, raw: np.ndarray, chain: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Scaled residuals, and their slope in the raw weights or in the unknowns of `chain`."""
        stress, slope = self.loading.linearise(law, raw, chain)
        return (stress[self.measured] - self.target) * self.scale, slope[self.measured] * self.scale[:, None]


def scored_stresses(tests: Tests) -> np.ndarray:
    """Those that count in a score, as one vector."""
    return tests.cauchy[scored(tests.cauchy)]


def stress_spread(tests: Tests) -> float:
    """The standard deviation of the stresses, in kPa."""
    return float(scored_stresses(tests).std())


def strain_reach(tests: Tests) -> float:
    """The greatest squared stretch less one, averaged over the axes that were stretched."""
    reach = np.nan_to_num(tests.stretches**2 - 1).max(0)
    return float(reach[reach > 0].mean() if tests.in_tension else 2 * np.abs(tests.strains).max())


def misfit_of(tests: Tests) -> Misfit:
    """Residuals whose squares add up to 1 - R2."""
    return Misfit(tests.F, tests.cauchy, 1 / (stress_spread(tests) * np.sqrt(scored_stresses(tests).size)), tests.plane)


def check_fittable(tests: Tests) -> None:
    """Refuse a subject's tests if no law could be fitted to them."""
    stresses = scored_stresses(tests)
    place = f"{tests.source}, subject {tests.subjects[0]}"
    if len(tests) < 3 or stresses.size < 3:
        raise InputError(f"{place}: fewer than 3 points with a stress; give whole curves")
    if not (stresses.std() > 0 and np.nansum(tests.cauchy * tests.strains) > 0):
        if not tests.mode.any() and not np.nanmax(tests.stretches) > 1:
            raise InputError(
                f"{place}: no stretch is above 1; if these are strains, name the columns as strains, and if this is "
                "compression, make its stress negative"
            )
        raise InputError(f"{place}: the stress never rises; tension must be positive")
