"""Testing: nothing moves. A material's stress at given deformations, its band and its score."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from nnmat.errors import InputError
from nnmat.materials.files import MaterialLike, load_material
from nnmat.trainer.data.tests import SHEARS, Tests, scored
from nnmat.trainer.fit.misfit import Loading

CHUNK = 4096  # points at a time, so that memory does not grow with the table


def _chunks(tests: Tests) -> list[slice]:
    return [slice(start, start + CHUNK) for start in range(0, len(tests), CHUNK)]


def predict(material: MaterialLike, tests: Tests) -> Tests:
    """The same tests with the material's stresses, and with the free stretch of uniaxial tests filled in."""
    material = load_material(material)
    F, cauchy = np.empty_like(tests.F), np.full((len(tests), 3), np.nan)
    plane, sheared = tests.plane, np.isin(tests.mode, SHEARS)
    cauchy[:, 2] = 0.0 if tests.F[:, [0, 1], [1, 0]].any() or sheared.any() else np.nan
    for rows in _chunks(tests):
        F[rows] = Loading(tests.F[rows], plane[rows]).settled(material.law, material.weights)
        with np.errstate(over="ignore", invalid="ignore"):
            stress = Loading(F[rows], plane[rows]).stress(material.law, material.weights)
        cauchy[rows, : stress.shape[1]] = stress
    cauchy[sheared, :2] = np.nan
    return replace(tests, F=F, cauchy=cauchy, synthetic=tests.synthetic or material.provenance.synthetic)


def predictive_band(material: MaterialLike, tests: Tests, level: float = 0.9) -> np.ndarray:
    """The half-width (n, 2), in kPa, of the band about `predict` that should hold `level` of new measurements.

    With simple shear, a third column is for its stress.
    """
    material = load_material(material)
    if not (known := material.uncertainty):
        raise InputError("this material has no uncertainty, so no band; fit it to tests first")
    plane, variance = tests.plane, np.full((len(tests), 2 + np.isin(tests.mode, SHEARS).any()), known.scatter_kPa**2)
    for rows in _chunks(tests):
        stress, slope = Loading(tests.F[rows], plane[rows]).linearise(
            material.law, material.law.to_raw(material.weights)
        )
        own = ((slope @ known.spread) ** 2).sum(-1) + known.scatter_kPa**2 + (known.scatter_share * stress) ** 2
        variance[rows, : own.shape[1]] = own[:, : variance.shape[1]]
    return ndtri((1 + level) / 2) * np.sqrt(variance)


def score(predicted: np.ndarray, measured: np.ndarray) -> float:
    """R2 over the `scored` stresses (n, 2 or 3), about their common mean. An overflow scores -1e9."""
    known = scored(measured)
    target = measured[known]
    with np.errstate(all="ignore"):
        return float(np.fmax(1 - np.mean((predicted[known.nonzero()] - target) ** 2) / target.var(), -1e9))


def r_squared(material: MaterialLike, tests: Tests, *, subject: str | None = None) -> float:
    """The material's R2 on one subject's tests. Pooled, the differences between subjects would inflate it."""
    tests = tests.one(subject)
    return score(predict(material, tests).cauchy, tests.cauchy)
