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
from nnmat.laws.terms import WIDE, Network
from nnmat.materials.files import load_model
from nnmat.materials.material import Model, Scatter
from nnmat.materials.network import ClassNetwork, forward, input_scale
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.misfit import Misfit, check_fittable, misfit_of
from nnmat.trainer.train.expert_prior import expert_prior
from nnmat.trainer.train.forms import Form, fibre_forms, sparse_form
from nnmat.trainer.train.scatter import LEAST_MISFIT, with_scatter

STEPS = 30
POINTS = 120
WIDTH = 3
# Each subject counts as this many independent points against the priors on the class.
POINTS_PER_SUBJECT = 7.0
# A subject whose misfit is beyond this multiple of the median pulls less and less on the class.
OUTLIER = 4.0
# Of the biases, the skip connections and the hidden layer's outputs: the class bends only where data insist.
PRIOR_SPREAD = (0.6, 0.25, 0.01)


def _prior(form: Form, seed: int, spreads: Sequence[float]) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and the precision of the class weights, as vectors: the output layer, then the hidden one."""
    count, mean = len(form.mean) - 1, np.pad(form.mean, ((0, WIDTH), (0, 0), (0, 0)))
    spread = np.ones_like(mean) * np.repeat(spreads, [1, count, WIDTH])[:, None, None] * form.doubt
    hidden = 0.5 * np.random.default_rng(seed).normal(size=(1 + count) * WIDTH)
    return torch.tensor(np.append(mean, hidden)), torch.tensor(np.append(spread**-2.0, np.full(hidden.size, 10.0)))


def _layers(weights: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    split = (1 + count) * WIDTH
    return weights[..., -split:].unflatten(-1, (-1, WIDTH)), weights[..., :-split].unflatten(
        -1, (1 + count + WIDTH, -1)
    )


def _raw(weights: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    return forward(*_layers(weights, inputs.shape[-1]), inputs, torch.tanh)


def _misfits(law: Law, problems: list[Misfit], weights: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    energy_weights = law.from_raw(_raw(weights, inputs).numpy().reshape(len(problems), -1, len(law.columns)))
    return torch.tensor([np.sum(problem.residual(law, w) ** 2) for problem, w in zip(problems, energy_weights)])


def _normal_equations(
    law: Law, problems: list[Misfit], weights: torch.Tensor, inputs: torch.Tensor, importance: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """The data's Gauss-Newton system: class block and gradient, couplings, subject blocks and gradients."""
    # With a copy of the network for each subject and each output, one backward pass gives every slope.
    shape = len(problems), _raw(weights, inputs).shape[1], -1
    copies = [x.expand(shape).requires_grad_() for x in (weights, inputs[:, None])]
    by_class, by_subject = torch.autograd.grad(_raw(*copies).diagonal(dim1=1, dim2=2).sum(), copies)
    raw = _raw(weights, inputs).numpy().reshape(len(problems), -1, len(law.columns))
    linear = (problem.linearise(law, one) for problem, one in zip(problems, raw))
    products = torch.tensor(np.array([slope.T @ np.column_stack([slope, residual]) for residual, slope in linear]))
    products *= importance[:, None, None]
    curvature, gradient = products[..., :-1], products[..., -1:]
    bent, stacked = curvature @ by_class, by_class.flatten(0, 1)
    class_block = stacked.T @ bent.flatten(0, 1)
    class_gradient = stacked.T @ gradient.flatten()
    subject_blocks = by_subject.mT @ curvature @ by_subject
    subject_gradients = (by_subject.mT @ gradient)[..., 0]
    return class_block, class_gradient, by_subject.mT @ bent, subject_blocks, subject_gradients


def _optimise(subjects: list[Tests], form: Form, seed: int, hidden: bool, progress: bool) -> tuple[torch.Tensor, ...]:
    """The class weights, the network's inputs for each subject, and each subject's 1 - R2."""
    problems = [misfit_of(tests) for tests in subjects]
    law, count = form.law, len(form.mean) - 1
    centre, precision = _prior(form, seed, PRIOR_SPREAD if hidden else (*PRIOR_SPREAD[:2], 1e-9))
    weights = centre
    inputs = torch.zeros(len(subjects), count, dtype=torch.float64)
    damping, edge = 10.0, 45 / input_scale(count)[1][-1]  # the input of an angle of 90 degrees
    misfits = _misfits(law, problems, weights, inputs)

    def cost(weights: torch.Tensor, inputs: torch.Tensor, misfits: torch.Tensor) -> float:
        data = POINTS_PER_SUBJECT * (1 + OUTLIER) * torch.log1p(misfits / (OUTLIER * typical)).sum()
        return float(data + ((inputs - inputs.mean(0)) ** 2).sum() + precision @ (weights - centre) ** 2)

    bar = tqdm(range(STEPS), "training", disable=not progress)
    for _ in bar:
        typical = max(float(misfits.median()), LEAST_MISFIT)
        importance = POINTS_PER_SUBJECT * (1 + OUTLIER) / (OUTLIER * typical + misfits)
        block, gradient, coupling, blocks, gradients = _normal_equations(law, problems, weights, inputs, importance)
        gradient = gradient + precision * (weights - centre)
        gradients = gradients + inputs - inputs.mean(0)
        for _ in range(12):
            inverse = torch.linalg.inv(blocks + (1 + damping) * torch.eye(count))
            eliminated = (inverse @ coupling).flatten(0, 1)
            schur = block + torch.diag(precision + damping) - coupling.flatten(0, 1).T @ eliminated
            step = torch.linalg.solve(schur, eliminated.T @ gradients.flatten() - gradient)
            moved = weights + step, inputs - (inverse @ (gradients + coupling @ step)[..., None])[..., 0]
            if law is NNMAT:
                moved[1][:, -1].clamp_(-edge, edge)
            trial = (*moved, _misfits(law, problems, *moved))
            if cost(*trial) < cost(weights, inputs, misfits):
                (weights, inputs, misfits), damping = trial, damping / 3
                break
            damping *= 4
        bar.set_postfix(R2=f"{1 - float(misfits.mean()):.4f}", refresh=False)
    return weights, inputs, misfits


def train(
    cohort: Tests,
    *,
    law: Law | Network | str | Path | None = None,
    parameters: int = 3,
    hidden_layer: bool = True,
    seed: int = 0,
    progress: bool = False,
) -> Model:
    """Learn a class from a cohort's tests. `parameters` counts a subject's parameters, its fibre angle included.

    A wall that was pulled in its plane gets fibre units, and any other tissue the terms of "nnmat-wide" that it needs.
    `law` may name such a network, or an expert law, over whose weights the cohort's prior is then learned.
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
            "for one subject, use fit with --model nnmat or a shipped model"
        )
    for tests in full.values():
        check_fittable(tests)
    subjects = [tests.thinned(POINTS) for tests in full.values()]
    ranges = np.median([np.array(tests.provenance.stretch_range) for tests in full.values()], axis=0).tolist()
    unknown, unit = np.zeros(0), Scatter(1.0)
    blank = Model(ClassNetwork.identity(1), {}, unknown, unknown, unknown, unit, unit, cohort.provenance, ranges)
    # The matrices are small: more threads only add overhead, and would make the rounding vary.
    with threadpool_limits(1):
        if isinstance(expert, Law):
            return with_scatter(expert_prior(expert, subjects, blank), subjects)
        random = np.random.default_rng(seed)
        if angular := not expert and all(tests.in_tension for tests in subjects):
            forms = fibre_forms(subjects, parameters, random)
        else:
            forms = [sparse_form(subjects, parameters, random, expert or WIDE)]
        trained = [(form, _optimise(subjects, form, seed, hidden_layer, progress)) for form in forms]
        form, (weights, inputs, misfits) = min(trained, key=lambda one: float(one[1][-1].log().mean()))
        offset, scale = input_scale(parameters, angular)
        hidden, output = (layer.numpy() for layer in _layers(weights, parameters))
        values, misfit = offset + scale * inputs.numpy(), max(float(misfits.median()), LEAST_MISFIT)
        model = replace(
            blank,
            network=ClassNetwork(hidden, output, len(form.law.columns), angular),
            law=form.law,
            subjects=dict(zip(full, values.tolist())),
            mean=values.mean(0),
            # One made-up subject at the starting spread keeps the prior of a small cohort from collapsing.
            covariance=(np.cov(values.T) * (len(values) - 1) + np.diag(scale**2)) / len(values),
            refinement=np.diag(np.tile(form.loose, form.mean.shape[1])),
            plain=Scatter(misfit),
            refined=Scatter(misfit / 2),
        )
        return with_scatter(model, subjects)
