"""Which of a network's terms some tests need, and their weights: least squares with a penalty on their sum.

A term is penalised by its stress over deformations of every kind and direction, so one that the tests hardly see
cannot hide a great stiffness. The penalty's size is chosen by leaving protocols out.
"""

from functools import cache

import numpy as np
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation

from nnmat.errors import SolveError
from nnmat.laws.ops import NUMPY
from nnmat.laws.terms import Network, SparseLaw
from nnmat.materials.material import Material
from nnmat.mechanics.response import invariants
from nnmat.mechanics.sheet import PLANES, Sheet
from nnmat.trainer.data.tests import SHEARS, Tests
from nnmat.trainer.fit.experts import with_posterior
from nnmat.trainer.fit.misfit import misfit_of

PROBES, REACH = 150, 0.7  # deformations that measure a term, and their size over that of the largest in the tests
PENALTIES = 2e-6 * 10 ** np.linspace(-7, 3, 21)
USUAL, DOUBT = 2e-6, 0.9  # another penalty must cut the error on protocols left out to this share for each decade
SLACK, EXACT = 1.03, 1e-5  # terms are dropped while the misfit grows by less than this factor and this sum
# Steep terms predict badly, so they are offered only where they cut the misfit to this share, and by so much.
NEEDED, NOTICEABLE = 0.7, 2e-3
GROUND = 0.002  # of the tests' stress, which changes no fit
POINTS, FOLDS, ROUNDS = 600, 12, 4


@cache
def _probes() -> tuple[np.ndarray, np.ndarray]:
    """Principal axes, and principal strains of size 1."""
    turn = np.random.default_rng(0).uniform(0, 2 * np.pi, (PROBES, 1))
    return Rotation.random(PROBES, rng=0).as_matrix(), np.sqrt(2 / 3) * np.cos(turn + np.arange(3) * 2 * np.pi / 3)


def _sizes(network: Network, F: np.ndarray, reach: float = REACH) -> np.ndarray:
    """Each term's root mean square stress over the probes, times its reluctance."""
    stretches, (axes, strains) = np.log(np.linalg.svdvals(F)), _probes()
    size = reach * np.sqrt((stretches**2).sum(1) + stretches.sum(1) ** 2).max()
    nudged = axes * np.exp((size + np.array([0, 1e-6])[:, None, None]) * strains)[:, :, None] @ axes.mT
    I = invariants(NUMPY, np.moveaxis(nudged, (-2, -1), (0, 1)), ("I2", "cr", "zr"))[0]  # type: ignore[arg-type]
    return np.array(
        [term.reluctance * np.diff(term.energy(NUMPY, I), axis=0).std(mean=0) * 1e6 for term in network.terms.values()]
    )


def _shows_direction(tests: Tests) -> bool:
    """One kind of strip and one mode of shear cannot tell whether a tissue has a direction."""
    pulled = np.isfinite(tests.cauchy[:, :2]) & (tests.strains[:, :2] != 0)
    return len(np.unique(PLANES[tests.plane, :2][pulled])) > 1 or len(set(SHEARS) & set(tests.mode.tolist())) > 1


class Problem:
    """One subject's stresses as a linear function of all the terms' weights, in units of their `sizes`."""

    def __init__(self, network: Network, tests: Tests, *, directed: bool = True) -> None:
        self.network, self.misfit = network, misfit_of(tests := tests.thinned(POINTS))
        rows, components = self.misfit.measured.nonzero()
        self.protocol = np.unique(tests.protocol, return_inverse=True)[1][rows] % FOLDS
        curve = np.unique(tests.protocol + tests.mode.astype(str), return_inverse=True)[1][rows] * 3 + components
        self.share = 1 / np.bincount(curve)[curve]  # each curve counts alike, however finely it is sampled
        F, side = self.misfit.loading.F.copy(), self.misfit.loading.side
        free = self.misfit.loading.uniaxial
        F[free, side, side] = F[free, 1 - side, 1 - side] ** -0.5
        with np.errstate(all="ignore"):
            self.sizes = np.nan_to_num(_sizes(network, F), nan=np.inf)
            isotropic = np.array([term.reluctance == 1 for term in network.terms.values()])
            self._at_rest = np.nan_to_num(isotropic * _sizes(network, F, REACH / 100) * 100 / self.sizes)
        self.sizes[~isotropic & (not directed)] = np.inf
        self._ground = np.isin(list(network.terms), ("I1_1", "stretch_2"))
        self._linearise(F, *self.law_of(self._ground))
        self.settle(self.solve(USUAL)[0])
        gentle = np.array([not term.steep for term in network.terms.values()])
        if self.solve(PENALTIES[0])[1] > NEEDED * self.solve(PENALTIES[0], on=gentle)[1] - NOTICEABLE:
            self.sizes[~gentle], self.design[:, ~gentle] = np.inf, 0

    def _linearise(self, F: np.ndarray, law: SparseLaw, weights: np.ndarray) -> None:
        loading = self.misfit.loading
        sheet = Sheet(F, loading.plane)
        with np.errstate(all="ignore"):
            stress = np.stack([sheet.term_stress(term.energy) for term in self.network.terms.values()], axis=-1)
            stress = loading.condensed(law, weights[None], F, stress) if len(loading.uniaxial) else stress
            design = stress[self.misfit.measured] / self.sizes
        self.design = np.where((np.abs(design) < 1e9).all(0), design, 0)

    def settle(self, found: np.ndarray) -> None:
        """Let the free sides of uniaxial tests move as these weights would have them."""
        if len(self.misfit.loading.uniaxial) and found.any():
            law, weights = self.law_of(self.grounded(found))
            if np.isfinite(F := self.misfit.loading.settled(law, weights[None])).all():
                self._linearise(F, law, weights)

    def grounded(self, found: np.ndarray) -> np.ndarray:
        """With a little stiffness at rest in every direction, without which no solve could start."""
        least = GROUND * self.misfit.target.std(mean=0)
        return found + least * self._ground * (self._at_rest @ found < least)

    def law_of(self, found: np.ndarray) -> tuple[SparseLaw, np.ndarray]:
        """The law of the terms that are on, and their weights in kPa."""
        on = np.flatnonzero(found)
        return self.network.law([list(self.network.terms)[i] for i in on]), found[on] / self.sizes[on]

    def solve(
        self, penalty: float, rows: np.ndarray | slice = slice(None), on: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, float]:
        """The weights of the terms that may be `on`, from some of the rows, and the cost."""
        root, target = np.sqrt(self.share[rows] / self.share[rows].sum()), self.misfit.target[rows]
        design, found = self.design[rows][:, on] * root[:, None], np.zeros(len(self.sizes))
        scale = np.linalg.norm(target * root) + 1e-300
        stacked = np.vstack([design, np.full(design.shape[1], np.sqrt(penalty))])
        found[on], cost = nnls(stacked, np.append(target * root / scale, 0), maxiter=50 * len(found))
        return found * scale, cost**2

    def left_out(self, penalty: float) -> float:
        """The squared error of each protocol under the weights that the others give, over that of no law."""
        errors = (
            self.design[out] @ self.solve(penalty, ~out)[0] - self.misfit.target[out]
            for out in (self.protocol == np.unique(self.protocol)[:, None])
        )
        return sum(error @ error for error in errors) / (self.misfit.target @ self.misfit.target)

    def best_penalty(self) -> float:
        """The one that predicts protocols left out best."""
        if not np.ptp(self.protocol):
            return USUAL
        errors = np.array([self.left_out(penalty) + EXACT for penalty in PENALTIES])
        return PENALTIES[np.argmin(errors / DOUBT ** np.abs(np.log10(PENALTIES / USUAL)))]


def sparsest(problems: list[Problem], penalty: float = USUAL) -> list[np.ndarray]:
    """The weights of each subject, on as few terms as all of them need."""
    on = np.flatnonzero(sum(problem.solve(penalty)[0] for problem in problems))
    if not len(on):
        raise SolveError(f"no term of {problems[0].network.name} follows these tests; check their signs")

    def cost(terms: np.ndarray) -> float:
        return sum(problem.solve(penalty, on=terms)[1] for problem in problems) / len(problems)

    allowed = SLACK * cost(on) + EXACT
    while len(on) > 1 and cost(fewer := min((np.delete(on, i) for i in range(len(on))), key=cost)) < allowed:
        on = fewer
    for problem in problems * ROUNDS:
        problem.settle(problem.solve(penalty, on=on)[0])
    return [problem.grounded(problem.solve(penalty, on=on)[0]) for problem in problems]


def fit_sparse(tests: Tests, network: Network) -> Material:
    """One specimen, with no cohort."""
    law, weights = (problem := Problem(network, tests, directed=_shows_direction(tests))).law_of(
        sparsest([problem], problem.best_penalty())[0]
    )
    return with_posterior(tests, law, np.log(weights))
