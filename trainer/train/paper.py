"""The published network (Liu, Liang and Sun 2020): invariants to the energy's derivatives, convex only by penalty.

It can be trained, fitted and scored. Having no energy, it cannot be exported or used in a solve.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from nnmat.errors import InputError
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.misfit import strain_reach, stress_spread
from nnmat.trainer.fit.posterior import minimise
from nnmat.trainer.fit.prediction import score

GRID = (0.01, 0.1, 1.0)
SEARCH_EPOCHS, EPOCHS = 1000, 1500
POINTS, SEARCH_POINTS, PENALTY_POINTS = 200, 24, 6


class Network(nn.Module):
    """Softplus layers of 128, 128 and 4, each of which also sees (m1, m2)."""

    def __init__(self, subjects: list[Tests]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a + 2, b) for a, b in ((4, 128), (128, 128), (128, 4)))
        self.strain = float(np.median([strain_reach(tests) for tests in subjects]))
        self.stress = float(np.median([stress_spread(tests) for tests in subjects]))
        F = np.concatenate([tests.F for tests in subjects])
        values = _invariants(torch.tensor(F.mT @ F), torch.tensor(np.pi / 4))[0].float()
        self.register_buffer("centre", values.mean(0))
        self.register_buffer("scale", values.std(0) + 0.01 * self.strain)
        self.subjects = nn.Parameter(torch.tensor([0.0, 0.0, np.pi / 4]) + 0.1 * torch.randn(len(subjects), 3))

    def forward(self, C: Tensor, subject: Tensor) -> Tensor:
        """Second Piola-Kirchhoff stress (k, n, 2, 2) for in-plane C (k, n, 2, 2) and (m1, m2, angle) (k, 3)."""
        values, slopes = _invariants(C, subject[:, None, 2])
        x = (values - self.centre) / self.scale
        skip = subject[:, None, :2].expand(*values.shape[:2], 2)
        for layer in self.layers:
            x = nn.functional.softplus(layer(torch.cat([x, skip], dim=-1)))
        return 0.25 * self.stress * (x[..., None] * slopes).sum(-2).unflatten(-1, (2, 2))

    def cauchy(self, F: Tensor, subject: Tensor) -> Tensor:
        """The two normal Cauchy stresses (k, n, 2)."""
        return ((F[..., None] * self(F.mT @ F, subject)[..., None, :, :]).sum(-2) * F).sum(-1)


def _invariants(C: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """(I1, I2, I4, I6) of an incompressible sheet (..., 4), and their slopes in the flattened C (..., 4, 4)."""
    a, b, _, d = C.flatten(-2).unbind(-1)
    area, one = a * d - b * b, torch.ones_like(a)
    cc, zz, cz = (one * x for x in (angle.cos() ** 2, angle.sin() ** 2, angle.cos() * angle.sin()))
    fibre = cc * a + zz * d
    values = torch.stack([a + d + 1 / area, area + (a + d) / area, fibre + 2 * cz * b, fibre - 2 * cz * b], dim=-1)
    identity = C.new_tensor([1, 0, 0, 1])
    cofactor = torch.stack([d, -b, -b, a], dim=-1)
    area, trace = area[..., None], (a + d)[..., None]
    slopes = [identity - cofactor / area**2, cofactor * (1 - trace / area**2) + identity / area]
    slopes += [torch.stack([cc, sign * cz, sign * cz, zz], dim=-1) for sign in (1, -1)]
    return values, torch.stack(slopes, dim=-2)


def _penalties(network: Network, squares: Tensor) -> tuple[Tensor, Tensor]:
    """At squared stretches (k, n, 2): the asymmetry of dS/dE, and its negative eigenvalue, both made relative."""
    step = 0.02 * network.strain
    shifted = squares[:, :, None] + step * torch.eye(3, 2)
    S = (
        network(torch.diag_embed(shifted.flatten(1, 2)), network.subjects)
        .diagonal(dim1=-2, dim2=-1)
        .unflatten(1, (-1, 3))
    )
    a, b, c, d = ((S[:, :, :2] - S[:, :, 2:]) * (network.strain / step / network.stress)).flatten(-2).unbind(-1)
    least = (a + d - torch.sqrt((a - d) ** 2 + (b + c) ** 2 + 1e-12)) / 2
    return ((b - c) ** 2).mean(), (torch.relu(-least) ** 2).mean()


def train_network(
    subjects: list[Tests], weights: tuple[float, float], seed: int, *, searching: bool = False
) -> Network:
    """Adam on 1 - R2 plus the two weighted penalties. A search draws a few points a subject for each epoch."""
    torch.manual_seed(seed)
    network = Network(subjects)
    epochs = SEARCH_EPOCHS if searching else EPOCHS
    count = min(POINTS, max(map(len, subjects)))
    rows = [tests[np.linspace(0, len(tests) - 1, count).round().astype(int)] for tests in subjects]
    F, cauchy = (torch.tensor(np.array(x)).float() for x in ([t.F for t in rows], [t.cauchy[:, :2] for t in rows]))
    variance, squares = cauchy.var((1, 2), keepdim=True), (F**2).sum(-2)
    low, high = squares.amin(1, keepdim=True), squares.amax(1, keepdim=True)
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-2, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=epochs, pct_start=0.1)
    for _ in range(epochs):
        batch = torch.randperm(count)[: SEARCH_POINTS if searching else count]
        misfit = ((network.cauchy(F[:, batch], network.subjects) - cauchy[:, batch]) ** 2 / variance).mean()
        asymmetry, concavity = _penalties(network, low + (high - low) * torch.rand(len(F), PENALTY_POINTS, 2))
        optimiser.zero_grad()
        (misfit + weights[0] * asymmetry + weights[1] * concavity).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return network.double().requires_grad_(False)


@dataclass(frozen=True)
class PaperSubject:
    """A trained network with one subject's (m1, m2, angle in radians)."""

    network: Network
    parameters: np.ndarray

    def cauchy(self, F: np.ndarray) -> np.ndarray:
        """The two normal Cauchy stresses (n, 2)."""
        return _stresses(self.network, F, self.parameters[None])[0]


def _stresses(network: Network, F: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    return network.cauchy(torch.tensor(F).expand(len(parameters), -1, 2, 2), torch.tensor(parameters)).numpy()


def fit_paper(network: Network, tests: Tests) -> PaperSubject:
    """Least squares in the three parameters, from the two training subjects that are nearest."""
    known = network.subjects.numpy()
    sparse = tests.thinned(30)
    tests = tests.thinned(POINTS)
    nearest = np.argsort(((_stresses(network, sparse.F, known) - sparse.cauchy[:, :2]) ** 2).sum((1, 2)))[:2]

    def linearised(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        stress = _stresses(network, tests.F, parameters + 1e-6 * np.eye(4, 3, -1)).reshape(4, -1)
        return stress[0] - tests.cauchy[:, :2].ravel(), (stress[1:] - stress[0]).T * 1e6

    found = [minimise(linearised, known[i], ftol=1e-5, max_nfev=50) for i in nearest]
    return PaperSubject(network, min(found, key=lambda result: result[1])[0])


def train_paper(cohort: Tests, seed: int) -> tuple[Network, tuple[float, float]]:
    """Choose the penalties' weights on a fifth of these subjects, then train on all of them."""
    if np.isnan(cohort.F).any() or np.isnan(cohort.cauchy[:, :2]).any():
        raise InputError("the published network needs both stretches of every point; leave paper out of --laws")
    subjects = list(cohort.by_subject().values())
    order = np.random.default_rng(seed).permutation(len(subjects))
    checking, training = ([subjects[i] for i in part] for part in np.split(order, [max(1, len(order) // 5)]))

    def validation(weights: tuple[float, float]) -> float:
        network = train_network(training, weights, seed, searching=True)
        scores = []
        for tests in checking:
            out = np.isin(tests.protocol, tests.protocols[1::2])
            unseen = tests[out] if out.any() else tests
            scores.append(score(fit_paper(network, tests[~out]).cauchy(unseen.F), unseen.cauchy))
        return float(np.mean(scores))

    best = max(itertools.product(GRID, GRID), key=validation)
    return train_network(subjects, best, seed), best
