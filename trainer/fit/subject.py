"""Fitting: the class stays fixed, and only the subject moves."""

from dataclasses import replace

import numpy as np

from nnmat.errors import InputError
from nnmat.laws.ops import NUMPY
from nnmat.laws.terms import Network
from nnmat.materials.files import ModelLike, load_model
from nnmat.materials.material import UNCONVERGED, Material, Model, Uncertainty, estimated_material
from nnmat.materials.network import folded
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit import posterior
from nnmat.trainer.fit.evidence import by_evidence
from nnmat.trainer.fit.experts import fit_expert
from nnmat.trainer.fit.misfit import check_fittable, misfit_of
from nnmat.trainer.fit.prediction import r_squared
from nnmat.trainer.fit.sparse import fit_sparse


def _unidentified(model: Model, covariance: np.ndarray) -> list[str]:
    left = np.sqrt(np.diag(covariance) / np.diag(model.covariance))
    vague = [
        name for name, share in zip(model.network.names if model.is_class else model.law.columns, left) if share > 0.5
    ]
    return [f"The data cannot identify {', '.join(vague)}: over half of the cohort's spread remains."] if vague else []


def _fit_class(tests: Tests, model: Model, refine: bool | None) -> Material:
    subject = posterior.Subject(model, refine=False)
    problem = misfit_of(tests)
    found = posterior.most_probable(subject, tests, posterior.likely_starts(model, tests))
    count, notes, stages = len(found.x), [], [(subject, found)]
    if model.is_class and refine is not False:
        stages.append(by_evidence(model, tests, subject.parameters(found.x), surely=bool(refine)))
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
    departure = raw - model.network.raw(subject.parameters(q))
    parameters |= {"angle": float(folded(NUMPY, parameters["angle"]))} if model.network.angular else {}
    return Material(
        model.law, model.law.from_raw(raw), parameters, provenance, model, uncertainty, notes=notes, departure=departure
    )


def fit(tests: Tests, model: ModelLike, *, subject: str | None = None, refine: bool | None = None) -> Material:
    """Fit one subject: in a class, with an expert law, or alone with a network such as "nnmat".

    In a class, the evidence decides how far the energy's weights depart from the class's. `refine=False` forbids
    that, and `refine=True` gives them at least the cohort's own spread.
    """
    model, tests = load_model(model), tests.one(subject).for_fitting()
    check_fittable(tests)
    if refine and not (isinstance(model, Model) and model.is_class):
        raise InputError("--refine needs a trained model of NNMat; any other fit already frees every weight")
    if isinstance(model, Model):
        material = _fit_class(tests, model, refine)
    else:
        material = fit_sparse(tests, model) if isinstance(model, Network) else fit_expert(tests, model)
    strength = tests.strengths.get(tests.subjects[0])
    torn = [f"The specimen tore at a Cauchy stress of {strength:.3g} kPa."] if strength else []
    return replace(material, r2=r_squared(material, tests), notes=material.notes + torn)
