"""Training: the class weights and every subject's parameters move together.

It is one damped Gauss-Newton problem. Subjects couple only through the class, so each step eliminates
their parameters first, and its cost is linear in the size of the cohort.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from nnmat.errors import InputError
from nnmat.laws.law import NNMAT, Law
from nnmat.materials.files import load_model
from nnmat.materials.material import Model, Scatter
from nnmat.materials.network import COLUMNS, ClassNetwork, forward, input_scale
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.misfit import Misfit, check_fittable, misfit_of, strain_reach, stress_spread
from nnmat.trainer.train.expert_prior import expert_prior
from nnmat.trainer.train.scatter import LEAST_MISFIT, starting_refinement, with_scatter

STEPS = 30
POINTS = 120
WIDTH = 3
# Each subject counts as this many independent points against the priors on the class.
POINTS_PER_SUBJECT = 7.0
# A subject whose misfit is beyond this multiple of the median pulls less and less on the class.
OUTLIER = 4.0
# Of the biases, the skip connections and the hidden layer's outputs: the class bends only where data insist.
PRIOR_SPREAD = (0.6, 0.25, 0.01)
BY_COLUMN = np.array([1, 1, 0.3, 0.2, 0.6, 1e-6])  # of that spread. Angles are not learned: the subject's, 0 or 90.
# The units at the start: angle (None follows the subject), sharpness, onset, and the logit of dispersion.
# Strains are in units of the cohort's reach, so that no default depends on the tissue.
UNITS = [(0, 1.2, 1.1, -4), (90, 1.2, 1.1, -4), (None, 1.4, 1.1, -4)]


def _prior(subjects: list[Tests], count: int, seed: int, spreads: Sequence[float]) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and the precision of the class weights, as vectors: the output layer, then the hidden one."""
    strain = np.median([strain_reach(tests) for tests in subjects])
    modulus = np.mean([np.log(stress_spread(tests)) for tests in subjects]) - np.log(strain)
    random = np.random.default_rng(seed)
    mean = np.zeros((1 + count + WIDTH, len(UNITS), COLUMNS))
    for row, (angle, sharpness, onset, dispersion) in zip(mean[0], UNITS):
        row[:5] = modulus - 2.7, modulus - 2, np.log(sharpness / strain), np.log(onset * strain), dispersion
        row[5] = np.radians(45 if angle is None else angle)
    # m1 starts as a scale of stress and m2 as a scale of strain; further parameters start at random.
    mean[1, :, :2] = 0.4
    if count > 2:
        mean[2, :, :4] = -0.2, -0.2, -0.2, 0.2
    mean[3:count, :, :4] = 0.1 * random.normal(size=mean[3:count, :, :4].shape)
    follows = np.array([angle is None for angle, *_ in UNITS])
    mean[count, follows, 5] = np.radians(input_scale(count)[1][-1])
    spread = np.ones_like(mean) * np.repeat(spreads, [1, count, WIDTH])[:, None, None] * BY_COLUMN
    hidden = 0.5 * random.normal(size=(1 + count) * WIDTH)
    return torch.tensor(np.append(mean, hidden)), torch.tensor(np.append(spread**-2.0, np.full(hidden.size, 10.0)))


def _layers(weights: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    split = (1 + count) * WIDTH
    return weights[..., -split:].unflatten(-1, (-1, WIDTH)), weights[..., :-split].unflatten(
        -1, (1 + count + WIDTH, -1)
    )


def _raw(weights: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    return forward(*_layers(weights, inputs.shape[-1]), inputs, torch.tanh)


def _misfits(problems: list[Misfit], weights: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    energy_weights = NNMAT.from_raw(_raw(weights, inputs).numpy().reshape(len(problems), -1, COLUMNS))
    return torch.tensor([np.sum(problem.residual(NNMAT, w) ** 2) for problem, w in zip(problems, energy_weights)])


def _normal_equations(
    problems: list[Misfit], weights: torch.Tensor, inputs: torch.Tensor, importance: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """The data's Gauss-Newton system: class block and gradient, couplings, subject blocks and gradients."""
    # With a copy of the network for each subject and each output, one backward pass gives every slope.
    shape = len(problems), len(UNITS) * COLUMNS, -1
    copies = [x.expand(shape).requires_grad_() for x in (weights, inputs[:, None])]
    by_class, by_subject = torch.autograd.grad(_raw(*copies).diagonal(dim1=1, dim2=2).sum(), copies)
    raw = _raw(weights, inputs).numpy().reshape(len(problems), -1, COLUMNS)
    linear = (problem.linearise(NNMAT, one) for problem, one in zip(problems, raw))
    products = torch.tensor(np.array([slope.T @ np.column_stack([slope, residual]) for residual, slope in linear]))
    products *= importance[:, None, None]
    curvature, gradient = products[..., :-1], products[..., -1:]
    bent, stacked = curvature @ by_class, by_class.flatten(0, 1)
    class_block = stacked.T @ bent.flatten(0, 1)
    class_gradient = stacked.T @ gradient.flatten()
    subject_blocks = by_subject.mT @ curvature @ by_subject
    subject_gradients = (by_subject.mT @ gradient)[..., 0]
    return class_block, class_gradient, by_subject.mT @ bent, subject_blocks, subject_gradients


def _optimise(subjects: list[Tests], count: int, seed: int, hidden: bool, progress: bool) -> tuple[torch.Tensor, ...]:
    """The class weights, the network's inputs for each subject, and each subject's 1 - R2."""
    problems = [misfit_of(tests) for tests in subjects]
    centre, precision = _prior(subjects, count, seed, PRIOR_SPREAD if hidden else (*PRIOR_SPREAD[:2], 1e-9))
    weights = centre
    inputs = torch.zeros(len(subjects), count, dtype=torch.float64)
    damping = 10.0
    misfits = _misfits(problems, weights, inputs)

    def cost(weights: torch.Tensor, inputs: torch.Tensor, misfits: torch.Tensor) -> float:
        data = POINTS_PER_SUBJECT * (1 + OUTLIER) * torch.log1p(misfits / (OUTLIER * typical)).sum()
        return float(data + ((inputs - inputs.mean(0)) ** 2).sum() + precision @ (weights - centre) ** 2)

    bar = tqdm(range(STEPS), "training", disable=not progress)
    for _ in bar:
        typical = max(float(misfits.median()), LEAST_MISFIT)
        importance = POINTS_PER_SUBJECT * (1 + OUTLIER) / (OUTLIER * typical + misfits)
        block, gradient, coupling, blocks, gradients = _normal_equations(problems, weights, inputs, importance)
        gradient = gradient + precision * (weights - centre)
        gradients = gradients + inputs - inputs.mean(0)
        for _ in range(12):
            inverse = torch.linalg.inv(blocks + (1 + damping) * torch.eye(count))
            eliminated = (inverse @ coupling).flatten(0, 1)
            schur = block + torch.diag(precision + damping) - coupling.flatten(0, 1).T @ eliminated
            step = torch.linalg.solve(schur, eliminated.T @ gradients.flatten() - gradient)
            moved = weights + step, inputs - (inverse @ (gradients + coupling @ step)[..., None])[..., 0]
            trial = (*moved, _misfits(problems, *moved))
            if cost(*trial) < cost(weights, inputs, misfits):
                (weights, inputs, misfits), damping = trial, damping / 3
                break
            damping *= 4
        bar.set_postfix(R2=f"{1 - float(misfits.mean()):.4f}", refresh=False)
    return weights, inputs, misfits


def train(
    cohort: Tests,
    *,
    law: Law | str | Path | None = None,
    parameters: int = 3,
    hidden_layer: bool = True,
    seed: int = 0,
    progress: bool = False,
) -> Model:
    """Learn a class from a cohort's tests. `parameters` counts a subject's parameters, its fibre angle included.

    With an expert `law`, learn the cohort's prior over that law's weights instead.
    """
    if isinstance(expert := None if law is None else load_model(law), Model):
        raise InputError("--law takes an expert law, such as four-fiber, or a Python file")
    if not 2 <= parameters <= 8:
        raise InputError(f"--parameters is {parameters}; it must be from 2 to 8")
    if seed < 0:
        raise InputError(f"--seed is {seed}; it must not be negative")
    full = cohort.by_subject()
    if len(full) < 3:
        raise InputError(
            f"{cohort.source}: a class needs at least 3 subjects, and this has {len(full)}; "
            "for one subject, use fit with a shipped model"
        )
    for tests in full.values():
        check_fittable(tests)
    subjects = [tests.thinned(POINTS) for tests in full.values()]
    ranges = np.median([np.array(tests.provenance.stretch_range) for tests in full.values()], axis=0).tolist()
    unknown, unit = np.zeros(0), Scatter(1.0)
    blank = Model(ClassNetwork.identity(1), {}, unknown, unknown, unknown, unit, unit, cohort.provenance, ranges)
    # The matrices are small: more threads only add overhead, and would make the rounding vary.
    with threadpool_limits(1):
        if expert:
            return with_scatter(expert_prior(expert, subjects, blank), subjects)
        weights, inputs, misfits = _optimise(subjects, parameters, seed, hidden_layer, progress)
        offset, scale = input_scale(parameters)
        values, misfit = offset + scale * inputs.numpy(), max(float(misfits.median()), LEAST_MISFIT)
        model = replace(
            blank,
            network=ClassNetwork(*(layer.numpy() for layer in _layers(weights, parameters))),
            subjects=dict(zip(full, values.tolist())),
            mean=values.mean(0),
            # One made-up subject at the starting spread keeps the prior of a small cohort from collapsing.
            covariance=(np.cov(values.T) * (len(values) - 1) + np.diag(scale**2)) / len(values),
            refinement=starting_refinement(len(UNITS)),
            plain=Scatter(misfit),
            refined=Scatter(misfit / 2),
        )
        return with_scatter(model, subjects)
