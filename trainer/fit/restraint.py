"""A weak prior against a stiffening that the data do not show, but that waits just beyond them.

It holds down the rise of stress when a test's logarithmic strains are scaled a little, and the stress in the corners
of the subject's range of strain where that exceeds what is usual in the cohort.
"""

from dataclasses import dataclass

import numpy as np

from nnmat.laws.law import Law
from nnmat.materials.material import Restraint
from nnmat.mechanics.sheet import stretched
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.misfit import Misfit, scored_stresses, stress_spread

BEYOND = np.array([(1.2, 1.0), (1.0, 1.2), (0.8, 1.2), (1.2, 0.8)])
NEAR_WEIGHT = 4.0  # of those scaled tests, against the corners
# In spreads of the stress. A greater excess counts by its logarithm, so that a true exponential can outweigh it.
LINEAR = 2.5
FADING = 0.5  # a corner counts less by this times the logarithm of its usual stress: one far out says little
IN_TENSION = np.array([(1, 1), (1, 1), (1, np.nan), (np.nan, 1)])


def corners_of(tests: Tests) -> np.ndarray:
    """F (4, 2, 2), a fifth past each direction's own greatest strain, and past the greater in both and in either."""
    own = np.log(np.nan_to_num(tests.stretches, nan=1.0)).max(0).clip(0)
    return stretched(np.exp(BEYOND.max() * np.vstack([own, own.max() * np.nan_to_num(IN_TENSION[1:])])))


@dataclass(frozen=True, eq=False)
class Restrained:
    """A misfit whose later rows are softened past `linear`, and whose last `hinged` ones count only where positive."""

    misfit: Misfit
    linear: np.ndarray
    hinged: int

    def linearise(self, law: Law, raw: np.ndarray, chain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `Misfit.linearise`."""
        residual, slope = self.misfit.linearise(law, raw, chain)
        later = slice(len(residual) - len(self.linear), None)
        counts = (np.arange(len(self.linear))[::-1] >= self.hinged) | (residual[later] > 0)
        ratio = counts * residual[later] / self.linear
        slope[later] *= (counts / np.hypot(1, ratio))[:, None]
        residual[later] = self.linear * np.arcsinh(ratio)
        return residual, slope


def _scaled(tests: Tests, powers: np.ndarray) -> tuple[Tests, np.ndarray]:
    """A few of the points, and their F with the logarithmic strains times each pair of powers."""
    sparse = tests.thinned(max(8, min(len(tests) // 8, 40)))
    factors = np.nan_to_num(sparse.stretches, nan=1.0) ** (powers[:, None] - 1)
    return sparse, (sparse.F * factors[:, :, None, :]).reshape(-1, 2, 2)


def restrained(tests: Tests, weight: float, restraint: Restraint) -> Restrained:
    """Residuals whose squares add up to `weight` times 1 - R2, and then the restraint's."""
    stresses, spread = scored_stresses(tests), stress_spread(tests)
    parts = [(tests.F, tests.cauchy, np.full((len(tests), 3), np.sqrt(weight / stresses.size) / spread))]
    linear, hinged = [np.zeros(0)], 0
    if not tests.in_tension:
        return Restrained(Misfit(*parts[0], tests.plane), linear[0], hinged)
    if restraint.strength:
        sparse, F = _scaled(tests, BEYOND)
        cauchy = np.tile(sparse.cauchy * (1, 1, np.nan), (len(BEYOND), 1))
        size = np.sqrt(NEAR_WEIGHT * restraint.strength / (count := np.isfinite(cauchy).sum()))
        parts.append((F, cauchy, np.full(cauchy.shape, size / spread)))
        linear.append(np.full(count, LINEAR * size))
    if restraint.strength and restraint.corners:
        usual, hinged = np.pad(IN_TENSION * restraint.corners, ((0, 0), (0, 1)), constant_values=np.nan), 6
        sizes = np.sqrt(restraint.strength / hinged) / (1 + FADING * np.log(usual))
        parts.append((corners_of(tests), usual * stresses.max(), sizes / (usual * spread)))
        linear.append(LINEAR * sizes[np.isfinite(usual)])
    return Restrained(Misfit(*map(np.concatenate, zip(*parts))), np.concatenate(linear), hinged)
