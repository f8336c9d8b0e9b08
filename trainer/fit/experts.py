"""Fitting a law with no class, such as HGO or the user's own: bounded least squares from several starts."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnmat.errors import SolveError
from nnmat.laws.law import Law
from nnmat.materials.material import UNCONVERGED, Material, estimated_material
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit import posterior
from nnmat.trainer.fit.misfit import misfit_of, strain_reach, stress_spread

STARTS = 8


def search_space(law: Law, tests: Tests) -> tuple[np.ndarray, np.ndarray]:
    """Bounds (2, columns) and starts (STARTS, columns) in raw weights, set by the data's own scales."""
    strain = np.nanmax(tests.stretches) ** 2 - 1 if tests.in_tension else strain_reach(tests)
    modulus = np.log(stress_spread(tests) / strain)
    exponent = -2 * np.log(strain)
    ranges = {  # lower bound, upper bound, and the interval that starts are drawn from
        "stress": modulus + np.array([-20, 8, -4, 0]),
        "positive": exponent + np.array([-9, 4.6, -1, 1.5]),
        "signed": np.array([-1, 1, 0, 0]) * (abs(modulus) + 12) + [0, 0, 0, max(modulus, 1)],
        "real": np.arcsinh([-40, 40, -15, 15]),
        "fraction": np.array([-9, 9, -2, 2]),
        "kappa": np.array([-9, 9, -2, 2]),
        "angle": np.radians([-1, 91, 10, 80]),
    }
    limits = np.array([ranges[kind] for kind in law.columns.values()]).T
    random = np.random.default_rng(0)
    shares = random.permuted(np.tile(np.linspace(0, 1, STARTS), (limits.shape[1], 1)), axis=1).T
    return limits[:2], limits[2] + shares * (limits[3] - limits[2])


def fit_expert(tests: Tests, law: Law) -> Material:
    """The best fit found, with a Gaussian from the curvature of the misfit."""
    problem = misfit_of(tests)
    bounds, starts = search_space(law, tests)
    found, options = [], {"bounds": bounds, "ftol": 1e-6}

    def linearised(raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return problem.linearise(law, raw[None])

    for start in starts:
        with suppress(ValueError):  # a wild trial left the free side of a uniaxial test with no stretch
            found.append(posterior.minimise(linearised, start, **options, max_nfev=posterior.EVALUATIONS))
    if not found:
        raise SolveError(f"{law.name} cannot be fitted to {tests.source}; check its stretches and stresses")
    raw, _, converged = posterior.best(found, linearised, **options)
    material = with_posterior(tests, law, raw)
    return material if converged else replace(material, notes=[UNCONVERGED, *material.notes])


def with_posterior(tests: Tests, law: Law, raw: np.ndarray) -> Material:
    """The material of some raw weights that were fitted to the tests."""
    residual, slope = misfit_of(tests).linearise(law, raw[None])
    misfit = max(residual @ residual, 1e-20)
    # A vague prior, of this spread in every raw weight, keeps what the data leave open finite.
    vague = 2.0
    values, vectors = np.linalg.eigh(posterior.precision(slope * vague, len(tests.protocols), misfit))
    spread = vague * vectors / np.sqrt(np.maximum(values, 1))
    loose = [name for name, row in zip(law.columns, spread) if np.linalg.norm(row) > vague / 2]
    provenance = replace(tests.provenance, source=f"fitted to {tests.subjects[0]} of {tests.source}")
    material = estimated_material(law, raw, spread, provenance, posterior.scatter_of(tests, misfit))
    notes = [f"The data cannot identify {', '.join(loose)}."] if loose else []
    return replace(material, notes=notes)
