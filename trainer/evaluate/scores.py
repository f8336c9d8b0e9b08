"""Scoring every law in the same way, on subjects and protocols that it has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import nnmat
from nnmat.errors import InputError
from nnmat.io.output import write_csv, write_json
from nnmat.io.writer import writing
from nnmat.laws.law import EXPERT_LAWS, Law
from nnmat.laws.terms import NETWORKS, WIDE, Network
from nnmat.materials.files import load_model
from nnmat.materials.material import Material, Model
from nnmat.mechanics.sheet import Plane, stretched
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.evaluate.ceiling import ceiling
from nnmat.trainer.fit.misfit import Loading, check_fittable
from nnmat.trainer.fit.prediction import predictive_band, score
from nnmat.trainer.fit.subject import fit
from nnmat.workers import side_by_side

FOR_WALLS = ("nnmat", "nnmat-plain", "paper", "hgo", "goh", "four-fiber", "four-fiber-prior")
FOR_ANY = ("nnmat", "cann-invariant", "cann-stretch", "ogden", "holzapfel-ogden")
REFINE = {"nnmat": None, "nnmat-plain": False, "nnmat-refined": True}
LEARNED = (*REFINE, "paper", "nnmat-affine")  # the last is NNMat without its hidden layer
PRIOR = "-prior"
SCORES = ("fit", "held_out", "one_protocol")
FOLDS = 5
ASYMMETRY = 0.01  # of the norm of dS/dE: beyond it, the stress derives from no energy


def cauchy_of(fitted: Any, F: np.ndarray, plane: Plane = 0) -> np.ndarray:
    """The stresses (n, 3) of a material or of a subject of the published network."""
    with np.errstate(over="ignore", invalid="ignore"):
        found = (
            Loading(F, plane).stress(fitted.law, fitted.weights) if isinstance(fitted, Material) else fitted.cauchy(F)
        )
    return np.pad(found, ((0, 0), (0, 3 - found.shape[1])))


def strain_grid(tests: Tests, count: int = 21) -> np.ndarray:
    """Green strains (count, count, 2) over the box that the tests span."""
    limits = (np.array(tests.provenance.stretch_range) ** 2 - 1) / 2
    return np.stack(np.meshgrid(*(np.linspace(low, max(high, low + 0.01), count) for low, high in limits)), axis=-1)


def convexity(fitted: Any, strains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At Green strains (..., 2), with no shear: dS/dE's least eigenvalue and its asymmetry, over its norm."""
    squares = 1 + 2 * (strains[..., None, :] + 1e-7 * np.eye(3, 2))
    S = cauchy_of(fitted, stretched(np.sqrt(squares)).reshape(-1, 2, 2))[:, :2].reshape(squares.shape) / squares
    with np.errstate(all="ignore"):
        slope = S[..., :2, :] - S[..., 2:, :]
        slope = np.nan_to_num(slope / np.linalg.norm(slope, axis=(-2, -1), keepdims=True))
    return np.linalg.eigvalsh(slope + slope.mT)[..., 0] / 2, np.abs(slope[..., 0, 1] - slope[..., 1, 0])


@dataclass(frozen=True, eq=False)
class Outcome:
    """One law on one subject: its fit to all protocols, its scores, and its held-out stresses (n, 3)."""

    fitted: Any
    scores: dict[str, float]
    held_out: np.ndarray | None
    within_band: np.ndarray


def _single_protocol(tests: Tests) -> str:
    preferred = (name for word in ("pd_mid", "equi") for name in tests.protocols if word in name.lower())
    return next(preferred, tests.protocols[0])


def _unscorable(tests: Tests) -> dict[str, str]:
    """The scores that these tests cannot give, with the reason."""
    if len(tests.protocols) < 2:
        return dict.fromkeys(SCORES[1:], "only one protocol")
    parts = {
        "held_out": [tests.protocol != name for name in tests.protocols],
        "one_protocol": [tests.protocol == _single_protocol(tests)],
    }
    reasons = {}
    for name, subsets in parts.items():
        try:
            for rows in subsets:
                check_fittable(tests[rows])
        except InputError as error:
            reasons[name] = f"a part of its protocols cannot be fitted ({error})"
    return reasons


def _outcome(fitter: Callable[[Tests], Any], tests: Tests) -> Outcome:
    fitted = fitter(tests)
    skipped = _unscorable(tests)
    held_out = None
    within = [np.zeros(0, dtype=bool)]
    scores = {"fit": score(cauchy_of(fitted, tests.F, tests.plane), tests.cauchy)}
    if "held_out" not in skipped:
        held_out = np.zeros((len(tests), 3))
        for out in (tests.protocol == name for name in tests.protocols):
            partial_fit = fitter(tests[~out])
            held_out[out] = cauchy_of(partial_fit, tests.F[out], tests.plane[out])
            if getattr(partial_fit, "model", None):
                band = predictive_band(partial_fit, tests[out])
                error = np.abs(held_out[out] - tests.cauchy[out])[:, : band.shape[1]]
                within.append((error <= band)[np.isfinite(error)])
        scores["held_out"] = score(held_out, tests.cauchy)
    if "one_protocol" not in skipped:
        seen = tests.protocol == _single_protocol(tests)
        scores["one_protocol"] = score(
            cauchy_of(fitter(tests[seen]), tests.F[~seen], tests.plane[~seen]), tests.cauchy[~seen]
        )
    return Outcome(fitted, scores, held_out, np.concatenate(within))


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`outcomes[law][subject]`, with the test subjects of each fold and what was trained for each."""

    cohort: Tests
    folds: list[list[str]]
    seed: int
    outcomes: dict[str, dict[str, Outcome]]
    models: list[Model] = field(default_factory=list)
    penalty_weights: list[tuple[float, float]] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<Evaluation of {', '.join(self.outcomes)} on {self.cohort.source}>"

    def values(self, law: str, name: str) -> np.ndarray:
        """One score of each subject that has it."""
        return np.array([outcome.scores[name] for outcome in self.outcomes[law].values() if name in outcome.scores])

    @property
    def scores(self) -> dict[str, dict[str, dict[str, float | None]]]:
        """The content of scores.json."""
        statistics: dict[str, Callable[[np.ndarray], Any]] = {"mean": np.mean, "median": np.median, "min": np.min}
        return {
            law: {
                name: {key: float(f(v)) if len(v := self.values(law, name)) else None for key, f in statistics.items()}
                for name in SCORES
            }
            for law in self.outcomes
        }

    def details(self) -> dict[str, Any]:
        """The content of details.json."""
        from scipy.stats import wilcoxon

        subjects, first = self.cohort.by_subject(), next(iter(self.outcomes))
        laws: dict[str, Any] = {}
        for law, outcomes in self.outcomes.items():
            least, asymmetry = np.stack([convexity(o.fitted, strain_grid(subjects[s])) for s, o in outcomes.items()], 1)
            within = np.concatenate([outcome.within_band for outcome in outcomes.values()])
            gain = self.values(first, "held_out") - self.values(law, "held_out")
            laws[law] = {
                "share_not_convex": float(np.mean(least < -1e-4)),
                "share_without_energy": float(np.mean(asymmetry > ASYMMETRY)),
                "band_coverage": float(within.mean()) if len(within) else None,
                "against": first,
                "subjects_better": int((gain < 0).sum()),
                "subjects_worse": int((gain > 0).sum()),
                "wilcoxon_p": float(wilcoxon(gain).pvalue) if gain.any() else None,
            }
        skipped = {name: reasons for name in self.outcomes[first] if (reasons := _unscorable(subjects[name]))}
        about = {
            "source": self.cohort.source,
            "synthetic": self.cohort.synthetic,
            "seed": self.seed,
            "folds": self.folds,
        }
        ceilings = {name: found for name in self.outcomes[first] if (found := ceiling(subjects[name])) is not None}
        return {
            **about,
            "ceilings": ceilings,
            "not_scored": skipped,
            "penalty_weights": self.penalty_weights,
            "laws": laws,
        }

    def __str__(self) -> str:
        lines = [
            f"Mean R2 on {self.cohort.source}{' (synthetic)' if self.cohort.synthetic else ''}",
            " " * 18 + "".join(f"{s:>14}" for s in SCORES),
        ]
        for law, scores in self.scores.items():
            lines.append(
                f"{law:18}"
                + "".join(f"{'-' if s['mean'] is None else format(s['mean'], '.4g'):>14}" for s in scores.values())
            )
        short = [
            name for name, outcome in next(iter(self.outcomes.values())).items() if len(outcome.scores) < len(SCORES)
        ]
        if short:
            lines.append(f"Too few protocols for every score: {', '.join(short)}")
        return "\n".join(lines)

    def write(self, folder: str | Path) -> Path:
        """Write scores.json, details.json, subjects.csv and report.html, and return the report's path."""
        from nnmat.trainer.evaluate.report import write_comparison

        origin = "synthetic" if self.cohort.synthetic else "measured"
        rows = [
            [s, law, *map(o.scores.get, SCORES), origin]
            for law, outcomes in self.outcomes.items()
            for s, o in outcomes.items()
        ]
        with writing(Path(folder), "evaluate", self.cohort.files) as aside:
            write_comparison(aside / "report.html", self, details := self.details())
            write_json(aside / "scores.json", self.scores)
            write_json(aside / "details.json", details)
            write_csv(aside / "subjects.csv", ["subject", "law", *SCORES, "origin"], rows)
        return Path(folder) / "report.html"


def _names(given: str | Sequence[str]) -> list[str]:
    return list(
        dict.fromkeys(name.strip() for name in (given.split(",") if isinstance(given, str) else given) if name.strip())
    )


def _chosen(laws: str | Sequence[str | Law]) -> dict[str, Law | Network | None]:
    """Each law by its name, which ends in -prior if it gets one; None for one that is learned."""
    chosen: dict[str, Law | Network | None] = {}
    for given in _names(laws) if isinstance(laws, str) else laws:
        name = "" if isinstance(given, Law) else given.strip().lower().replace("fibre", "fiber")
        prior = PRIOR if name.endswith(PRIOR) else ""
        plain = given if isinstance(given, Law) else given.strip()[: len(name) - len(prior)]
        if name in LEARNED:
            chosen[name] = None
            continue
        name = name.removesuffix(prior)
        if not (
            (not name or name in EXPERT_LAWS | NETWORKS or name.endswith(".py"))
            and not isinstance(law := load_model(plain), Model)
        ):
            raise InputError(
                f'--laws has "{given}"; choose from {", ".join([*LEARNED, *NETWORKS, *EXPERT_LAWS])}, or a .py file; '
                f"{PRIOR} after an expert law gives it the cohort's prior"
            )
        if law.name in LEARNED or law.name.endswith(PRIOR) or chosen.setdefault(law.name + prior, law) is not law:
            raise InputError(f'two laws are named "{law.name}"; rename yours')
    if not chosen:
        raise InputError("--laws names no law")
    return chosen


def _fold(
    cohort: Tests, fold: list[str], chosen: dict[str, Law | Network | None], parameters: int, seed: int
) -> tuple[dict[str, dict[str, Outcome]], list[Model], list[tuple[float, float]]]:
    """Train on all but some subjects, and score those. Also give the class and the penalties' weights, if any."""
    training, models, weights = cohort[~np.isin(cohort.subject, fold)], [], []
    with threadpool_limits(1):
        fitters: dict[str, Callable[[Tests], Any]] = {
            name: partial(fit, model=nnmat.train(training, law=law) if name.endswith(PRIOR) else law)
            for name, law in chosen.items()
            if law
        }
        if "nnmat-affine" in chosen:
            fitters["nnmat-affine"] = nnmat.train(training, parameters=parameters, hidden_layer=False, seed=seed).fit
        if "paper" in chosen:
            from nnmat.trainer.train.paper import fit_paper, train_paper

            network, best = train_paper(training, seed)
            weights.append(best)
            fitters["paper"] = partial(fit_paper, network)
        if any(not chosen[name] for name in REFINE if name in chosen):
            models.append(model := nnmat.train(training, parameters=parameters, seed=seed))
            fitters |= {name: partial(model.fit, refine=refine) for name, refine in REFINE.items()}
        return (
            {law: {name: _outcome(fitters[law], cohort[cohort.subject == name]) for name in fold} for law in chosen},
            models,
            weights,
        )


def evaluate(
    cohort: Tests,
    *,
    laws: str | Sequence[str | Law] | None = None,
    test_subjects: str | Sequence[str] | None = None,
    parameters: int = 3,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score laws over five folds of subjects, or on fixed `test_subjects` after training on the others.

    With too few subjects for a class, NNMat is fitted to each alone. With the published network,
    `jobs` folds run at a time: by default one for each core.
    """
    cohort = cohort.for_fitting()
    subjects = cohort.by_subject()
    for tests in subjects.values():
        check_fittable(tests)
    if test_subjects is None:
        order = np.random.default_rng(abs(seed)).permutation(list(subjects)).tolist()
        folds = [order[i::FOLDS] for i in range(min(FOLDS, len(order)))]
    else:
        folds = [[cohort.find(name) for name in _names(test_subjects)]]
    alone = len(subjects) - len(folds[0]) < 3
    walls = not alone and all(tests.in_tension for tests in subjects.values())
    chosen = _chosen((FOR_WALLS if walls else FOR_ANY) if laws is None else laws)
    chosen |= {"nnmat": WIDE} if alone and "nnmat" in chosen else {}
    if not folds[0] or (alone and any(not law or name.endswith(PRIOR) for name, law in chosen.items())):
        raise InputError(
            f"{cohort.source}: a learned law needs a test subject and 3 others; else use --laws nnmat,hgo,goh"
        )

    result = Evaluation(cohort, folds, seed, {law: {} for law in chosen})
    works = [partial(_fold, cohort, fold, chosen, parameters, seed) for fold in folds]
    # A process takes seconds to load torch, which only the published network's minutes are worth.
    apart = len(folds) > 1 and "paper" in chosen and jobs != 1
    ended = ((i, done.result()) for i, done in side_by_side(works, jobs)) if apart else enumerate(w() for w in works)
    for _, (outcomes, models, weights) in sorted(tqdm(ended, "folds", len(folds), disable=not progress)):
        result.models.extend(models)
        result.penalty_weights.extend(weights)
        for law in chosen:
            result.outcomes[law] |= outcomes[law]
    return result
