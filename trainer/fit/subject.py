"""Fitting: the class stays fixed, and only the subject moves."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nnmat.errors import InputError
from nnmat.io.materials import load_model
from nnmat.laws.law import NNMAT, Law
from nnmat.laws.material import Material, Model, Uncertainty
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit import posterior
from nnmat.trainer.fit.experts import fit_expert
from nnmat.trainer.fit.misfit import check_fittable, misfit_of
from nnmat.trainer.fit.prediction import r_squared


def _unidentified(model: Model, covariance: np.ndarray) -> list[str]:
    left = np.sqrt(np.diag(covariance) / np.diag(model.covariance))
    vague = [name for name, share in zip(model.network.names, left) if share > 0.5]
    return [f"The data cannot identify {', '.join(vague)}: over half of the cohort's spread remains."] if vague else []


def _fit_class(tests: Tests, model: Model, refine: bool) -> Material:
    subject = posterior.Subject(model, refine=False)
    problem = misfit_of(tests)
    q = posterior.most_probable(subject, tests, posterior.likely_starts(model, tests))
    count, notes = len(q), []
    for stage in [subject, posterior.Subject(model, refine=True)] if refine else [subject]:
        if stage.refine:
            q = posterior.most_probable(stage, tests, subject.parameters(q)[None])
        raw, chain = stage.raw(q)
        residual, slope = problem.linearise(NNMAT, raw, chain)
        misfit = max(stage.scatter.misfit, residual @ residual)
        root = np.linalg.inv(np.linalg.cholesky(posterior.precision(slope, len(tests.protocols), misfit))).T
        covariance = model.root @ root[:count] @ (model.root @ root[:count]).T
        if not stage.refine:
            notes = model.outside(subject.parameters(q)) + _unidentified(model, covariance)
    if misfit > 10 * stage.scatter.misfit and misfit > 0.02:
        notes.append("The class fits this subject far worse than its cohort: check the tissue, the axes and the units.")
    factor = stage.scatter.band_factor
    constant, share = posterior.scatter_of(tests, misfit * factor**2)
    provenance = replace(
        tests.provenance,
        source=f"{'refined' if refine else 'fitted'} to {tests.subjects[0]}, in the class of {model.provenance.source}",
        synthetic=tests.synthetic or model.provenance.synthetic,
    )
    parameters = dict(zip(model.network.names, subject.parameters(q).tolist()))
    uncertainty = Uncertainty(covariance * factor**2, chain @ root * factor, constant, share)
    departure = (model.refinement @ q[count:]).reshape(raw.shape) if refine else 0.0
    return Material(
        NNMAT, NNMAT.from_raw(raw), parameters, provenance, model, uncertainty, notes=notes, departure=departure
    )


def fit(tests: Tests, model: Model | Law | str | Path, *, subject: str | None = None, refine: bool = False) -> Material:
    """Fit one subject's parameters. With `refine`, its energy weights move too, shrunk toward the class."""
    model, tests = load_model(model), tests.one(subject).for_fitting()
    check_fittable(tests)
    if isinstance(model, Law) and refine:
        raise InputError(f"--refine needs a trained model; a fit of {model.name} already frees every weight")
    material = fit_expert(tests, model) if isinstance(model, Law) else _fit_class(tests, model, refine)
    return replace(material, r2=r_squared(material, tests))
