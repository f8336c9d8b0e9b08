"""How far a subject departs from its class, and how exact its tests are: whichever make those tests most probable."""

from dataclasses import replace
from itertools import product

import numpy as np

from nnmat.materials.material import Model
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.misfit import misfit_of
from nnmat.trainer.fit.posterior import POINTS_PER_PROTOCOL, Minimum, Subject, most_probable

SPREADS = 2.0 ** np.arange(-4, 4)  # of the departures, over the cohort's
# Of the misfit, over the cohort's. Only tests that are far more exact are told from those that merely happen to fit.
NOISES = 4.0 ** np.r_[-8:-2, 0:5]
# The standard deviations of their logarithms before the tests are seen.
SPREAD_DOUBT, EXACT_DOUBT, NOISY_DOUBT = 0.3, 0.4, 1.0
FEW = 10  # subjects: a class follows fewer far more closely than it will a new one, whose tests then count as noisier
ALONE = 0.125  # the spread that is expected with one protocol, whose own errors pass for a departure
ROUNDS = 4


def _expected(tests: Tests, least: float) -> float:
    return max(least, 1.0 if len(tests.protocols) > 1 else ALONE)


def _likeliest(subject: Subject, tests: Tests, q: np.ndarray, model: Model, least: float) -> tuple[float, float]:
    """The spread and the misfit with the greatest evidence, in the problem that is linearised at q."""
    residual, slope = misfit_of(tests).linearise(model.law, *subject.raw(q))
    points, own = POINTS_PER_PROTOCOL * len(tests.protocols), np.arange(len(q)) >= len(model.mean)
    target = slope @ q - residual
    curvature, pull = slope.T @ slope, slope.T @ target

    def cost(pair: tuple[float, float]) -> float:
        spread, noise = pair
        scale, weight = np.where(own, spread / subject.departs, 1), points / (noise * model.refined.misfit)
        precision = weight * curvature * np.outer(scale, scale) + np.eye(len(q))
        best = np.linalg.solve(precision, weight * pull * scale)
        fit = weight * np.sum((slope @ (scale * best) - target) ** 2) + best @ best
        doubt = (np.log(spread / _expected(tests, least)) / SPREAD_DOUBT) ** 2 + (
            np.log(noise) / (EXACT_DOUBT if noise < 1 else NOISY_DOUBT)
        ) ** 2
        return fit + np.linalg.slogdet(precision)[1] + points * np.log(noise) + doubt

    noises = NOISES if len(model.subjects) < FEW else NOISES[NOISES <= 1]
    return min(product(SPREADS[least <= SPREADS], noises if len(tests.protocols) > 1 else [1.0]), key=cost)


def by_evidence(model: Model, tests: Tests, start: np.ndarray, *, surely: bool) -> tuple[Subject, Minimum]:
    """A subject whose weights are free, from its parameters. If they `surely` are, no less so than the cohort's."""
    model = model if len(tests.protocols) > 1 else replace(model, refined=model.plain)
    choice = (_expected(tests, float(surely)), 1.0)
    for _ in range(ROUNDS):
        scatter = replace(model.refined, misfit=choice[1] * model.refined.misfit)
        subject = Subject(replace(model, refined=scatter), refine=True, departs=choice[0])
        found = most_probable(subject, tests, start[None])
        if choice == (choice := _likeliest(subject, tests, found.x, model, float(surely))):
            break
        start = subject.parameters(found.x)
    return subject, found
