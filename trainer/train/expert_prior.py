"""A cohort's prior for an expert law: a Gaussian over its raw weights, by empirical Bayes."""

from dataclasses import replace

import numpy as np

from nnmat.laws.law import Law
from nnmat.materials.material import Model, Scatter
from nnmat.materials.network import ClassNetwork
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.experts import search_space
from nnmat.trainer.fit.posterior import Subject, likely_starts, most_probable
from nnmat.trainer.train.scatter import misfit_left

ROUNDS = 6
SPREAD = {"angle": 0.2}  # of a raw weight in the made-up subject below; that of any other kind is 1
MADE_UP = 0.3  # subjects, which keep the prior of a small cohort from collapsing
FIRST_MISFIT = 0.003


def expert_prior(law: Law, subjects: list[Tests], blank: Model) -> Model:
    """Fit each subject under the prior, take the prior from those fits, and repeat. `blank` names the cohort."""
    spread = np.array([SPREAD.get(kind, 1.0) for kind in law.columns.values()])
    centre = np.median([search_space(law, tests)[1].mean(0) for tests in subjects], axis=0)
    model = replace(
        blank,
        law=law,
        network=ClassNetwork.identity(len(spread)),
        mean=centre,
        covariance=np.diag((2 * spread) ** 2),
        refinement=np.zeros((len(spread),) * 2),
        plain=Scatter(FIRST_MISFIT),
        subjects={},
    )
    for _ in range(ROUNDS):
        free = Subject(model, refine=False, restrained=False)
        starts = [likely_starts(model, tests) if model.subjects else search_space(law, tests)[1] for tests in subjects]
        found = [most_probable(free, tests, own[:3]).x for tests, own in zip(subjects, starts)]
        raw = np.array([free.parameters(q) for q in found])
        gaps = raw - raw.mean(0)
        model = replace(
            model,
            subjects={tests.subjects[0]: row for tests, row in zip(subjects, raw.tolist())},
            mean=raw.mean(0),
            covariance=(gaps.T @ gaps + MADE_UP * np.diag(spread**2)) / (len(raw) - 1 + MADE_UP),
            plain=Scatter(misfit_left(free, subjects, found)),
        )
    return model
