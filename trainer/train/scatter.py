"""How a training cohort scatters about its class: the prior for refinement, and the width of the bands."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from nnmat.laws.law import NNMAT
from nnmat.laws.material import Model, Scatter
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.misfit import misfit_of
from nnmat.trainer.fit.posterior import Subject, held_out_errors, most_probable

LEAST_MISFIT = 1e-7
MOST_SUBJECTS = 30
# A loose spread of each raw weight about the class's value, by column.
LOOSE = np.array([0.6, 0.6, 0.6, 0.15, 0.6, 0.06])
# The prior for refinement mixes that with the departures that the cohort's own subjects took under it.
LOOSE_SHARE, COHORT_SHARE = 0.04, 0.2


def starting_refinement(units: int) -> np.ndarray:
    """The loose prior for refinement."""
    return np.diag(np.tile(LOOSE, units))


def _fits(subject: Subject, cohort: list[Tests]) -> tuple[np.ndarray, Scatter]:
    """Each subject's q, and their median misfit."""
    found = [most_probable(subject, tests, np.array([subject.model.subjects[tests.subjects[0]]])) for tests in cohort]
    residuals = (misfit_of(tests).residual(NNMAT, NNMAT.from_raw(subject.raw(q)[0])) for tests, q in zip(cohort, found))
    return np.array(found), Scatter(max(float(np.median([r @ r for r in residuals])), LEAST_MISFIT))


def _banded(model: Model, cohort: list[Tests], *, refine: bool) -> Scatter:
    """The misfit of fits of one kind, and the band factor from their errors on protocols left out."""
    found, scatter = _fits(Subject(model, refine), cohort)
    subject = Subject(replace(model, plain=scatter, refined=scatter), refine)
    errors = np.concatenate([held_out_errors(subject, tests, q) for tests, q in zip(cohort, found)])
    return replace(scatter, band_factor=float(np.quantile(np.abs(errors), 0.9) / ndtri(0.95)))


def with_scatter(model: Model, subjects: list[Tests]) -> Model:
    """The model with what refits of its own training subjects show."""
    cohort = [subjects[i] for i in np.unique(np.linspace(0, len(subjects) - 1, MOST_SUBJECTS).astype(int))]
    found, scatter = _fits(Subject(model, refine=True), cohort)
    taken = found[:, len(model.mean) :]
    covariance = LOOSE_SHARE * np.eye(taken.shape[1]) + COHORT_SHARE * taken.T @ taken / len(taken)
    model = replace(model, refinement=model.refinement @ np.linalg.cholesky(covariance), refined=scatter)
    return replace(model, plain=_banded(model, cohort, refine=False), refined=_banded(model, cohort, refine=True))
