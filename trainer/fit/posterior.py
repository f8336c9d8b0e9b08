"""The most probable subject of a class for given tests, and the Gaussian about it.

A fit minimises |data residuals|^2 + |restraint|^2 + |q|^2, where q holds the subject's parameters, and
for a refined fit its weights' departures from the class, each in units of its prior spread.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from nnmat.materials.material import Model, Restraint, Scatter
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.misfit import Misfit, misfit_of, scored_stresses
from nnmat.trainer.fit.restraint import restrained

# Errors along one curve are far from independent: a protocol counts as this many points, however finely sampled.
POINTS_PER_PROTOCOL = 7.0
GOOD_FIT = 2.0  # times the cost of the cohort's median misfit: such a fit needs no other start
EVALUATIONS = 200  # from each start; most searches take under 30

Linearised = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Subject:
    """The map from whitened unknowns q to a subject's parameters and raw weights."""

    model: Model
    refine: bool
    restrained: bool = True
    departs: float = 1.0
    """A factor on the spread of the departures."""

    @property
    def scatter(self) -> Scatter:
        """How closely fits of this kind follow the cohort."""
        return self.model.refined if self.refine else self.model.plain

    def whiten(self, parameters: np.ndarray) -> np.ndarray:
        """q for subject parameters, with no departure from the class."""
        q = self.model.whitened(parameters)
        return np.append(q, np.zeros(self.model.network.output.shape[1] * self.refine))

    def parameters(self, q: np.ndarray) -> np.ndarray:
        """The subject parameters."""
        return self.model.coloured(q[: len(self.model.mean)])

    def raw(self, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Raw weights (units, columns) and their slope in q."""
        raw, slope = self.model.network.linearise(self.parameters(q))
        if not self.refine:
            return raw, slope @ self.model.root
        departure = (spread := self.departs * self.model.refinement) @ q[len(self.model.mean) :]
        return raw + departure.reshape(raw.shape), np.hstack([slope @ self.model.root, spread])

    def weights(self, q: np.ndarray) -> np.ndarray:
        """The law's weights (units, columns)."""
        return self.model.law.from_raw(self.raw(q)[0])


class Minimum(NamedTuple):
    """Where a search ended, its cost there, and whether it had converged."""

    x: np.ndarray
    cost: float
    converged: bool


def minimise(linearised: Linearised, start: np.ndarray, **options: object) -> Minimum:
    """Least squares for a function that gives residuals and slope together."""
    latest: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def at(q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (key := q.tobytes()) not in latest:
            latest.clear()
            latest[key] = linearised(q)
        return latest[key]

    with np.errstate(over="ignore", invalid="ignore"):  # a trial that overflows is only a step too far
        result = least_squares(lambda q: at(q)[0], start, lambda q: at(q)[1], x_scale=1.0, **options)
    return Minimum(result.x, 2 * result.cost, result.success)


def best(found: list[Minimum], linearised: Linearised, **options: object) -> Minimum:
    """The lowest of some minima. If its search was cut short, it goes on."""
    lowest = min(found, key=lambda one: one.cost)
    return lowest if lowest.converged else minimise(linearised, lowest.x, **options, max_nfev=10 * EVALUATIONS)


def most_probable(subject: Subject, tests: Tests, starts: np.ndarray) -> Minimum:
    """The best q found from subject parameters `starts` (k, parameters)."""
    weight = POINTS_PER_PROTOCOL * len(tests.protocols) / subject.scatter.misfit
    restraint = subject.model.restraint if subject.restrained else Restraint(0.0)
    problem = restrained(tests, weight, restraint)

    def linearised(q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raw, chain = subject.raw(q)
        residual, slope = problem.linearise(subject.model.law, raw, chain)
        return np.append(residual, q), np.vstack([slope, np.eye(len(q))])

    found = []
    for start in starts:
        found.append(minimise(linearised, subject.whiten(start), ftol=1e-4, max_nfev=EVALUATIONS))
        if found[-1].cost < GOOD_FIT * POINTS_PER_PROTOCOL * len(tests.protocols):
            break
    return best(found, linearised, ftol=1e-4)


def likely_starts(model: Model, tests: Tests) -> np.ndarray:
    """The parameters of the two cohort subjects whose curves are nearest to the tests."""
    cohort = np.array([model.mean, *list(model.subjects.values())[:40]])
    sparse = tests.thinned(30)
    with np.errstate(over="ignore", invalid="ignore"):
        residual = Misfit(sparse.F, sparse.cauchy, 1.0, sparse.plane).residual(
            model.law, model.law.from_raw(model.network.raw(cohort))
        )
        return cohort[np.argsort((residual**2).sum(1))[:2]]


def precision(slope: np.ndarray, protocols: int, misfit: float) -> np.ndarray:
    """The inverse of q's posterior covariance, from the slope of residuals whose squares add up to 1 - R2."""
    return slope.T @ slope * (POINTS_PER_PROTOCOL * protocols / misfit) + np.eye(slope.shape[1])


def scatter_of(tests: Tests, misfit: float) -> tuple[float, float]:
    """The misfit as a scatter: half of it constant (kPa), half in proportion to the stress."""
    stresses = scored_stresses(tests)
    constant = np.sqrt(misfit / 2) * stresses.std()
    return float(constant), float(constant / np.sqrt(np.mean(stresses**2)))


def held_out_errors(subject: Subject, tests: Tests, q: np.ndarray) -> np.ndarray:
    """Each protocol's errors over the standard deviation predicted without it, in the linearised problem."""
    problem, (raw, chain) = misfit_of(tests), subject.raw(q)
    residual, slope = problem.linearise(subject.model.law, raw, chain)
    protocol = tests.protocol[problem.measured.nonzero()[0]]
    errors = []
    count = len(tests.protocols)
    for name in tests.protocols:
        out = protocol == name
        if count == 1:
            shift, covariance, kept = q * 0, np.zeros((len(q), len(q))), residual
        else:
            covariance = np.linalg.inv(precision(slope[~out], count, subject.scatter.misfit))
            shift = covariance @ slope[out].T @ residual[out] * (POINTS_PER_PROTOCOL * count / subject.scatter.misfit)
            kept = residual[~out] + slope[~out] @ shift
        error = residual[out] + slope[out] @ shift
        constant, share = scatter_of(tests, max(subject.scatter.misfit, np.mean(kept**2) * len(residual)))
        scale = problem.scale[out]
        variance = ((slope[out] @ covariance) * slope[out]).sum(1) + (constant * scale) ** 2
        errors.append(error / np.sqrt(variance + (share * (error + problem.target[out] * scale)) ** 2))
    return np.concatenate(errors)
