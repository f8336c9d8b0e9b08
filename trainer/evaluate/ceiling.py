"""The best score that a subject's own data allow."""

from itertools import combinations

import numpy as np

from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.misfit import scored_stresses

LEAST_CROSSINGS = 3
POINTS = 100  # of each curve: more only add crossings of noise


def _crossings(one: Tests, other: Tests) -> np.ndarray:
    """Both curves' stresses (2, crossings, 2) where their paths of stretch cross."""
    p, q = one.stretches @ (1, 1j), other.stretches @ (1, 1j)
    along, across, gap = np.diff(p)[:, None], np.diff(q), q[:-1] - p[:-1, None]
    with np.errstate(all="ignore"):
        s, t = ((gap.conj() * way).imag / (along.conj() * across).imag for way in (across, along))
    i, j = np.nonzero((s >= 0) & (s < 1) & (t >= 0) & (t < 1))
    at = (one.cauchy[:, :2], i, s[i, j]), (other.cauchy[:, :2], j, t[i, j])
    return np.array([stress[k] + share[:, None] * (stress[k + 1] - stress[k]) for stress, k, share in at])


def ceiling(tests: Tests) -> float | None:
    """An estimate of the R2 of a perfect elastic law, or None if too few curves cross away from rest.

    Such a law has one stress where two protocols reach the same stretches. Their disagreement there is taken as the
    difference of two independent errors, each in proportion to the stress.
    """
    curves, stresses = (
        [tests[tests.protocol == name].thinned(POINTS) for name in tests[tests.mode == 0].protocols],
        scored_stresses(tests),
    )
    pairs = [_crossings(one, other) for one, other in combinations(curves, 2)]
    loaded = [pair[:, np.abs(pair).max((0, 2)) > 0.1 * stresses.max()] for pair in pairs]
    if len(found := [pair.mean(1) for pair in loaded if pair.size]) < LEAST_CROSSINGS:
        return None
    a, b = np.swapaxes(found, 0, 1)
    return float(1 - 2 * np.sum((a - b) ** 2) / np.sum((a + b) ** 2) * np.mean(stresses**2) / stresses.var())
