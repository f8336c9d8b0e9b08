"""Fitting: the class stays fixed, and only the subject moves."""

from dataclasses import replace

import numpy as np

from nnmat.errors import InputError
from nnmat.laws.law import Law
from nnmat.materials.files import ModelLike, load_model
from nnmat.materials.material import UNCONVERGED, Material, Model, Uncertainty, estimated_material
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit import posterior
from nnmat.trainer.fit.experts import fit_expert
from nnmat.trainer.fit.misfit import check_fittable, misfit_of
from nnmat.trainer.fit.prediction import r_squared


def _unidentified(model: Model, covariance: np.ndarray) -> list[str]:
    left = np.sqrt(np.diag(covariance) / np.diag(model.covariance))
    vague = [
        name for name, share in zip(model.network.names if model.is_class else model.law.columns, left) if share > 0.5
    ]
    return [f"The data cannot identify {', '.join(vague)}: over half of the cohort's spread remains."] if vague else []


def _fit_class(tests: Tests, model: Model, refine: bool) -> Material:
    subject = posterior.Subject(model, refine=False)
    problem = misfit_of(tests)
    found = posterior.most_probable(subject, tests, posterior.likely_starts(model, tests))
    count, notes, stages = len(found.x), [], [(subject, found)]
    # Three parameters cannot follow all that several protocols show. A refined fit can, so it guides them.
    if refine or (model.is_class and len(tests.protocols) > 1):
        free, start = posterior.Subject(model, refine=True), subject.parameters(found.x)[None]
        closer = posterior.most_probable(free, tests, start)
        guide = Material(model.law, free.weights(closer.x), {}, model.provenance)
        stages = (
            [*stages, (free, closer)] if refine else [(subject, posterior.most_probable(subject, tests, start, guide))]
        )
    for stage, found in stages:
        raw, chain = stage.raw(q := found.x)
        residual, slope = problem.linearise(model.law, raw, chain)
        misfit = max(stage.scatter.misfit, residual @ residual)
        root = np.linalg.inv(np.linalg.cholesky(posterior.precision(slope, len(tests.protocols), misfit))).T
        covariance = model.root @ root[:count] @ (model.root @ root[:count]).T
        if not stage.refine:
            notes = model.outside(subject.parameters(q)) + _unidentified(model, covariance)
    if not found.converged:
        notes.insert(0, UNCONVERGED)
    if misfit > 10 * stage.scatter.misfit and misfit > 0.02:
        notes.append("The class fits this subject far worse than its cohort: check the tissue, the axes and the units.")
    factor = stage.scatter.band_factor
    constant, share = posterior.scatter_of(tests, misfit * factor**2)
    provenance = replace(
        tests.provenance,
        source=f"{'refined' if refine else 'fitted'} to {tests.subjects[0]}, in the class of {model.cohort}",
        synthetic=tests.synthetic or model.provenance.synthetic,
    )
    if not model.is_class:
        material = estimated_material(model.law, raw[0], chain @ root * factor, provenance, (constant, share))
        return replace(material, notes=notes)
    parameters = dict(zip(model.network.names, subject.parameters(q).tolist()))
    uncertainty = Uncertainty(covariance * factor**2, chain @ root * factor, constant, share)
    departure = (model.refinement @ q[count:]).reshape(raw.shape) if refine else 0.0
    return Material(
        model.law, model.law.from_raw(raw), parameters, provenance, model, uncertainty, notes=notes, departure=departure
    )


def fit(tests: Tests, model: ModelLike, *, subject: str | None = None, refine: bool = False) -> Material:
    """Fit one subject's parameters. With `refine`, its energy weights move too, shrunk toward the class."""
    model, tests = load_model(model), tests.one(subject).for_fitting()
    check_fittable(tests)
    if refine and (isinstance(model, Law) or not model.is_class):
        raise InputError("--refine needs a trained model of NNMat; a fit of an expert law already frees every weight")
    material = fit_expert(tests, model) if isinstance(model, Law) else _fit_class(tests, model, refine)
    return replace(material, r2=r_squared(material, tests))
