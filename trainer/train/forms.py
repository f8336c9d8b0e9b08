"""The form that a class starts from: its law, and what is expected of that law's raw weights before training."""

from typing import NamedTuple

import numpy as np

from nnmat.laws.law import NNMAT, Law
from nnmat.laws.terms import Network
from nnmat.materials.network import COLUMNS, input_scale
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.misfit import strain_reach, stress_spread
from nnmat.trainer.fit.sparse import Problem, sparsest

# The fibre units at the start: angle (None follows the subject), sharpness and onset.
# Strains are in units of the cohort's reach, so that no default depends on the tissue.
UNITS = [(0, 1.2, 1.1), (90, 1.2, 1.1), (None, 1.4, 1.1)]
BY_COLUMN = np.array([1, 1, 0.3, 0.2, 0.6, 1e-6])  # Angles are not learned: the subject's, 0 or 90.
LOOSE = np.array([0.6, 1.0, 0.2, 0.15, 0.7, 0.04])
SPARSE_DOUBT, SPARSE_LOOSE = 3.0, 1.0  # the same for a sparse law, whose terms trade against each other far more
CHOOSING = 12  # subjects, which choose a sparse law's terms


class Form(NamedTuple):
    """`mean` (1 + parameters, units, columns) has the raw weights and their slopes in the network's inputs.

    By column, `doubt` scales the prior on the class, and `loose` is a subject's spread about it.
    """

    law: Law
    mean: np.ndarray
    doubt: np.ndarray
    loose: np.ndarray


def fibre_forms(subjects: list[Tests], count: int, random: np.random.Generator) -> list[Form]:
    """Three pairs of aligned fibres; and one pair of dispersed ones that stays exponential, beside two weak ones."""
    strain = np.median([strain_reach(tests) for tests in subjects])
    modulus = np.mean([np.log(stress_spread(tests)) for tests in subjects]) - np.log(strain)
    mean = np.zeros((1 + count, len(UNITS), COLUMNS))
    for row, (angle, sharpness, onset) in zip(mean[0], UNITS):
        row[:5] = modulus - 2.7, modulus - 2, np.log(sharpness / strain), np.log(onset * strain), -4
        row[5] = np.radians(45 if angle is None else angle)
    # m1 starts as a scale of stress and m2 as a scale of strain; further parameters start at random.
    mean[1, :, :2] = 0.4
    if count > 2:
        mean[2, :, :4] = -0.2, -0.2, -0.2, 0.2
    mean[3:count, :, :4] = 0.1 * random.normal(size=mean[3:count, :, :4].shape)
    mean[count, -1, 5] = np.radians(input_scale(count)[1][-1])
    dispersed = mean.copy()
    dispersed[0, :-1, 1] -= 6
    dispersed[0, -1, 1:5] += 1.5, 0.3, 1, 4
    return [
        Form(NNMAT, mean, BY_COLUMN, LOOSE),
        Form(NNMAT, dispersed, BY_COLUMN * (1, 1, 2, 1, 2, 1), LOOSE * (1, 1, 2, 1, 2, 1)),
    ]


def sparse_form(subjects: list[Tests], count: int, random: np.random.Generator, network: Network) -> Form:
    """The terms that the subjects need, in their mean proportions."""
    chosen = subjects[:: 1 + (len(subjects) - 1) // CHOOSING]
    problems = [Problem(network, tests) for tests in chosen]
    scales = np.array([stress_spread(tests) for tests in chosen])
    shares = np.mean([found / one.sizes / scale for one, found, scale in zip(problems, sparsest(problems), scales)], 0)
    law = network.law([name for name, share in zip(network.terms, shares) if share])
    mean = 0.1 * random.normal(size=(1 + count, 1, len(law.columns)))
    mean[0], mean[1] = np.log(shares[shares > 0]) + np.log(scales).mean(), 0.5
    return Form(law, mean, np.full(1, SPARSE_DOUBT), np.full(len(law.columns), SPARSE_LOOSE))
