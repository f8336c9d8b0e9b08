"""Plots of data against fit."""

from itertools import cycle
from pathlib import Path

import numpy as np

from nnmat.io.mpl import drawn
from nnmat.io.plots import COLOURS, Band, Line, Panel, Plot
from nnmat.io.writer import writing_file
from nnmat.materials.files import MaterialLike, load_material
from nnmat.materials.material import SYNTHETIC, Material, Model
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.prediction import predict, predictive_band, score

DIRECTIONS = ("Circumferential", "Axial")


def curves(tests: Tests, predicted: np.ndarray, title: str, band: np.ndarray | None = None) -> list[Panel]:
    """Each stress against the stretch that its protocol varies most: dots for data, lines for a law."""
    stretches, marks = np.nan_to_num(tests.stretches, nan=1.0), (list[Line | Band](), list[Line | Band]())
    for number, (protocol, colour) in enumerate(zip(tests.protocols, cycle(COLOURS))):
        rows = np.flatnonzero(tests.protocol == protocol)
        rows, travel = rows[:: 1 + len(rows) // 150], np.ptp(stretches[rows], axis=0)
        for i, own in enumerate(marks):
            x, y = stretches[rows, i if travel[i] > 0.2 * travel.max() else 1 - i], predicted[rows, i]
            name = protocol.lstrip("_") if i and number < len(COLOURS) else ""
            own += [Line(x, tests.cauchy[rows, i], "", colour, "."), Line(x, y, name, colour)]
            if band is not None:
                own.append(Band(x, y - band[rows, i], y + band[rows, i], "", colour))
    highest = np.nanmax(tests.cauchy[:, :2])
    limits = min(np.nanmin(tests.cauchy[:, :2]), 0) - 0.05 * highest, 1.25 * highest
    return [
        Panel(own, "Stretch (the other one where this is held)", f"{name} stress (kPa)", words, y_limits=limits)
        for own, name, words in zip(marks, DIRECTIONS, (title, ""))
    ]


def _cohort(model: Model, cohort: Tests) -> list[Panel]:
    scores, marks = [], (list[Line](), list[Line]())
    for (name, tests), colour in zip(cohort.by_subject().items(), cycle(COLOURS)):
        weights = model.law.from_raw(model.network.raw(np.array(model.subjects[name])))
        fitted = predict(Material(model.law, weights, {}, model.provenance), tests).cauchy
        scores.append(score(fitted, tests.cauchy))
        for i, own in enumerate(marks):
            own.append(Line(tests.cauchy[:, i], fitted[:, i], "", colour, "."))
    span = [0, np.nanmax(cohort.cauchy)]
    titles = "Training cohort, coloured by subject", f"Mean R2 {np.mean(scores):.4f}, least {min(scores):.4f}"
    return [
        Panel([*own, Line(span, span, colour="black")], f"{name} stress in the tests (kPa)", "Fitted (kPa)", title)
        for own, name, title in zip(marks, DIRECTIONS, titles)
    ]


def plot_fit(fitted: MaterialLike, tests: Tests, path: str | Path, *, subject: str | None = None) -> None:
    """Plot one subject's tests against a material, with its 90% band, or a training cohort against its model."""
    material, tests = load_material(fitted), tests.for_fitting()
    if subject is None and isinstance(fitted, Model) and set(tests.subjects) <= set(fitted.subjects):
        panels = _cohort(fitted, tests)
    else:
        tests = tests.one(subject)
        predicted = predict(material, tests).cauchy
        title = f"{tests.subjects[0]} (dots), {material.law.name} (lines): R2 {score(predicted, tests.cauchy):.4f}"
        panels = curves(tests, predicted, title, predictive_band(material, tests) if material.uncertainty else None)
    footnote = SYNTHETIC if material.provenance.synthetic or tests.synthetic else ""
    with writing_file(path) as aside:
        drawn(Plot([panels], "", 380, 960, footnote)).savefig(aside, dpi=130)
