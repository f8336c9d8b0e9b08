"""Plots of data against fit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nnmat.io import page
from nnmat.io.materials import MaterialLike, load_material
from nnmat.io.output import replacing
from nnmat.laws.material import SYNTHETIC, Material, Model
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.prediction import predict, predictive_band, score

DIRECTIONS = ("circumferential", "axial")


def draw_curves(axes: np.ndarray, tests: Tests, predicted: np.ndarray, band: np.ndarray | None = None) -> None:
    """On two axes, each stress against the stretch that its protocol varies most: dots for data, lines for a law."""
    stretches = np.nan_to_num(tests.stretches, nan=1.0)
    for number, protocol in enumerate(tests.protocols):
        rows = np.flatnonzero(tests.protocol == protocol)
        rows, travel = rows[:: 1 + len(rows) // 150], np.ptp(stretches[rows], axis=0)
        for i, axis in enumerate(axes):
            x = stretches[rows, i if travel[i] > 0.2 * travel.max() else 1 - i]
            colour = f"C{number % 10}"
            axis.plot(x, tests.cauchy[rows, i], ".", color=colour, ms=3)
            axis.plot(x, predicted[rows, i], color=colour, lw=1, label=protocol.lstrip("_") if number < 10 else None)
            if band is not None:
                low = predicted[rows, i] - band[rows, i]
                high = predicted[rows, i] + band[rows, i]
                axis.fill_between(x, low, high, color=colour, alpha=0.12, lw=0)
    highest = np.nanmax(tests.cauchy[:, :2])
    for axis, name in zip(axes, DIRECTIONS):
        axis.set(xlabel="stretch (the other one where this is held)", ylabel=f"{name} stress (kPa)")
        axis.set_ylim(min(np.nanmin(tests.cauchy[:, :2]), 0) - 0.05 * highest, 1.25 * highest)


def _cohort(axes: Any, model: Model, subjects: Mapping[str, Tests]) -> str:
    scores = []
    for name, tests in subjects.items():
        weights = model.law.from_raw(model.network.raw(np.array(model.subjects[name])))
        fitted = predict(Material(model.law, weights, {}, model.provenance), tests).cauchy
        scores.append(score(fitted, tests.cauchy))
        for i, axis in enumerate(axes):
            axis.plot(tests.cauchy[:, i], fitted[:, i], ".", ms=2)
    for axis, name in zip(axes, DIRECTIONS):
        axis.axline((0, 0), slope=1, color="k", lw=0.8)
        axis.set(xlabel=f"{name} stress in the tests (kPa)", ylabel="fitted (kPa)")
    return f"Training cohort, one colour a subject: mean R2 {np.mean(scores):.4f}, least {min(scores):.4f}"


def plot_fit(fitted: MaterialLike, tests: Tests, path: str | Path, *, subject: str | None = None) -> None:
    """Plot one subject's tests against a material, with its 90% band, or a training cohort against its model."""
    material, tests = load_material(fitted), tests.for_fitting()
    with page.figure(1, 2, width=5, height=4) as (figure, (axes,)):
        if subject is None and isinstance(fitted, Model) and set(tests.subjects) <= set(fitted.subjects):
            title = _cohort(axes, fitted, tests.by_subject())
        else:
            tests = tests.one(subject)
            predicted = predict(material, tests).cauchy
            draw_curves(axes, tests, predicted, predictive_band(material, tests) if material.uncertainty else None)
            axes[0].legend(fontsize=7)
            r2 = score(predicted, tests.cauchy)
            title = f"{tests.subjects[0]}: data (dots), {material.law.name} (lines), R2 {r2:.4f}"
        figure.suptitle(title + f"\n{SYNTHETIC}" * (material.provenance.synthetic or tests.synthetic))
        with replacing(path) as temporary:
            figure.savefig(temporary, dpi=130)
