"""How a training cohort scatters about its class: the prior for refinement, the restraint, and the bands."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from nnmat.errors import InputError
from nnmat.materials.material import Model, Restraint, Scatter
from nnmat.mechanics.sheet import Sheet
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.misfit import Misfit, check_fittable, misfit_of, scored_stresses
from nnmat.trainer.fit.posterior import Subject, held_out_errors, likely_starts, most_probable
from nnmat.trainer.fit.restraint import corners_of

LEAST_MISFIT = 1e-7
MOST_SUBJECTS = 30
# The prior for refinement mixes a loose one with the departures that the cohort's own subjects took under it.
LOOSE_SHARE, COHORT_SHARE = 0.08, 1.0
# Of the restraint. Clean tests do best with the weakest, and few, noisy ones with the strongest.
STRENGTHS = (0.5, 2.0, 8.0)
WORTHWHILE = 0.9  # a stronger one must cut the error on protocols left out to this share
TRIALS = 60  # protocols that are left out in turn to choose it
USUAL = 1 / 3  # the quantile of the cohort's stresses in a corner above which the restraint acts


def misfit_left(subject: Subject, cohort: list[Tests], found: Sequence[np.ndarray]) -> float:
    """The median 1 - R2 of some fits."""
    law = subject.model.law
    residuals = (misfit_of(tests).residual(law, subject.weights(q)) for tests, q in zip(cohort, found))
    return max(float(np.median([r @ r for r in residuals])), LEAST_MISFIT)


def _fits(subject: Subject, cohort: list[Tests]) -> tuple[list[np.ndarray], Scatter]:
    """Each subject's q, and their median misfit."""
    found = [most_probable(subject, tests, np.array([subject.model.subjects[tests.subjects[0]]])).x for tests in cohort]
    return found, Scatter(misfit_left(subject, cohort, found))


def _corners(subject: Subject, cohort: list[Tests], found: list[np.ndarray]) -> list[list[float]]:
    law = subject.model.law
    with np.errstate(over="ignore", invalid="ignore"):
        ratios = [
            Sheet(corners_of(tests)).stress(law, subject.weights(q)) / scored_stresses(tests).max()
            for tests, q in zip(cohort, found)
        ]
    return np.quantile(np.nan_to_num(ratios, nan=1e9).clip(1, 1e9), USUAL, axis=0).tolist()


def _left_out_error(model: Model, trials: list[tuple[Tests, np.ndarray]]) -> float:
    """The sum of 1 - R2 that the rows left out of some subjects' fits contribute."""
    subject, total = Subject(model, refine=False), 0.0
    for tests, out in trials:
        q = most_probable(subject, tests[~out], likely_starts(model, tests[~out])[:1]).x
        problem = Misfit(tests.F[out], tests.cauchy[out], misfit_of(tests).scale[0], tests.plane[out])
        with np.errstate(over="ignore", invalid="ignore"):
            total += np.fmin(np.sum(problem.residual(model.law, subject.weights(q)) ** 2), 1e9)
    return total


def _with_strength(model: Model, cohort: list[Tests]) -> Model:
    """The restraint under which the training subjects' own protocols are best predicted from their others."""
    trials = []
    for tests in cohort:
        for out in (tests.protocol == name for name in tests.protocols if len(tests.protocols) > 1):
            with suppress(InputError):
                check_fittable(tests[~out])
                trials.append((tests, out))
    # A protocol that leaves the range of the others is what tells the strengths apart.
    trials = sorted(trials, key=lambda t: -scored_stresses(t[0][t[1]]).max(initial=0) / scored_stresses(t[0]).max())[
        :TRIALS
    ]
    models = [replace(model, restraint=replace(model.restraint, strength=strength)) for strength in STRENGTHS]
    errors = [_left_out_error(one, trials) / WORTHWHILE**i for i, one in enumerate(models)]
    return models[int(np.argmin(errors)) if trials else 1]


def _banded(model: Model, cohort: list[Tests], *, refine: bool) -> Scatter:
    """The misfit of fits of one kind, and the band factor from their errors on protocols left out."""
    found, scatter = _fits(Subject(model, refine), cohort)
    subject = Subject(replace(model, plain=scatter, refined=scatter), refine)
    errors = np.concatenate([held_out_errors(subject, tests, q) for tests, q in zip(cohort, found)])
    return replace(scatter, band_factor=float(np.quantile(np.abs(errors), 0.9) / ndtri(0.95)))


def with_scatter(model: Model, subjects: list[Tests]) -> Model:
    """The model with what refits of its own training subjects show."""
    cohort = [subjects[i] for i in np.unique(np.linspace(0, len(subjects) - 1, MOST_SUBJECTS).astype(int))]
    found, scatter = _fits(free := Subject(model, refine=model.is_class, restrained=False), cohort)
    model = replace(model, restraint=Restraint(0.0))
    if all(tests.in_tension for tests in cohort):
        model = _with_strength(replace(model, restraint=Restraint(corners=_corners(free, cohort, found))), cohort)
    if not model.is_class:
        return replace(model, plain=_banded(model, cohort, refine=False))
    taken = np.array(found)[:, len(model.mean) :]
    covariance = LOOSE_SHARE * np.eye(taken.shape[1]) + COHORT_SHARE * taken.T @ taken / len(taken)
    model = replace(model, refinement=model.refinement @ np.linalg.cholesky(covariance), refined=scatter)
    return replace(model, plain=_banded(model, cohort, refine=False), refined=_banded(model, cohort, refine=True))
