"""Plots of data against fit."""

from itertools import cycle
from pathlib import Path

import numpy as np

from nnmat.io.mpl import drawn
from nnmat.io.plots import COLOURS, Band, Line, Panel, Plot
from nnmat.io.writer import writing_file
from nnmat.materials.files import MaterialLike, load_material
from nnmat.materials.material import SYNTHETIC, Material, Model
from nnmat.trainer.data.tests import RADIAL, Tests, scored
from nnmat.trainer.fit.prediction import predict, predictive_band, score

DIRECTIONS = ("Circumferential", "Axial", "Radial", "Shear")


def _parts(tests: Tests) -> dict[str, tuple[np.ndarray, int]]:
    """For each kind of stress that was measured, its rows and its column."""
    known, planar = scored(tests.cauchy), tests.mode == 0
    rows = [(known[:, 0] & planar, 0), (known[:, 1] & planar, 1), (tests.mode == RADIAL, 1), (known[:, 2], 2)]
    return {name: part for name, part in zip(DIRECTIONS, rows) if part[0].any()}


def curves(tests: Tests, predicted: np.ndarray, title: str, band: np.ndarray | None = None) -> list[Panel]:
    """Each stress against the stretch that its protocol varies most: dots for data, lines for a law."""
    stretches, panels, named = np.nan_to_num(tests.stretches, nan=1.0), list[Panel](), set[str]()
    for kind, (own, i) in _parts(tests).items():
        marks, measured = list[Line | Band](), tests.cauchy[own, i]
        for number, (protocol, colour) in enumerate(zip(tests.protocols, cycle(COLOURS))):
            if not len(rows := np.flatnonzero(own & (tests.protocol == protocol))):
                continue
            rows, travel = rows[:: 1 + len(rows) // 150], np.ptp(stretches[rows], axis=0)
            x = tests.strains[rows, 2] if i == 2 else stretches[rows, i if travel[i] > 0.2 * travel.max() else 1 - i]
            y, name = (
                predicted[rows, i],
                "" if protocol in named or number >= 2 * len(COLOURS) else protocol.lstrip("_"),
            )
            named.add(protocol)
            marks += [Line(x, tests.cauchy[rows, i], "", colour, "."), Line(x, y, name, colour)]
            if band is not None:
                marks.append(Band(x, y - band[rows, i], y + band[rows, i], "", colour))
        low, high = min(measured.min(), 0), max(measured.max(), 0)
        limits = 1.25 * low - 0.05 * (high - low), 1.25 * high + 0.05 * (high - low) + 1e-9
        across = "Amount of shear" if i == 2 else "Stretch (the other one where this is held)"
        panels.append(Panel(marks, across, f"{kind} stress (kPa)", "" if panels else title, y_limits=limits))
    return panels


def _cohort(model: Model, cohort: Tests) -> list[Panel]:
    scores, marks = [], {kind: list[Line]() for kind in _parts(cohort)}
    for (name, tests), colour in zip(cohort.by_subject().items(), cycle(COLOURS)):
        weights = model.law.from_raw(model.network.raw(np.array(model.subjects[name])))
        fitted = predict(Material(model.law, weights, {}, model.provenance), tests).cauchy
        scores.append(score(fitted, tests.cauchy))
        for kind, (rows, i) in _parts(tests).items():
            marks[kind].append(Line(tests.cauchy[rows, i], fitted[rows, i], "", colour, "."))
    span = [min(np.nanmin(cohort.cauchy), 0), np.nanmax(cohort.cauchy)]
    titles = "Training cohort, coloured by subject", f"Mean R2 {np.mean(scores):.4f}, least {min(scores):.4f}"
    return [
        Panel([*own, Line(span, span, colour="black")], f"{name} stress in the tests (kPa)", "Fitted (kPa)", title)
        for (name, own), title in zip(marks.items(), (*titles, "", ""))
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
