"""The report of an evaluation."""

from pathlib import Path
from typing import Any

import numpy as np

from nnmat.io import page
from nnmat.laws.material import Material
from nnmat.mechanics.sheet import Sheet, stretched
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.evaluate.scores import SCORES, Evaluation, cauchy_of, convexity, strain_grid
from nnmat.trainer.fit.plots import draw_curves


def _spread(evaluation: Evaluation) -> page.Block:
    laws = list(evaluation.outcomes)
    with page.figure(1, 3, height=0.9 + 0.35 * len(laws)) as (figure, (axes,)):
        for axis, name in zip(axes, SCORES):
            for row, law in enumerate(laws):
                values = np.clip(1 - evaluation.values(law, name), 1e-5, 10)
                axis.plot(values, row + np.linspace(-0.2, 0.2, len(values)), ".", ms=4)
            axis.set(xscale="log", xlabel="1 - R2 (left is better)", title=name, ylim=(len(laws) - 0.5, -0.5))
            axis.set_yticks(range(len(laws)), laws if name == "fit" else [""] * len(laws))
            axis.xaxis.set_major_formatter("{x:g}")
            axis.minorticks_off()
        return page.image(figure, "One dot for each subject. Values above 10 are drawn at 10.")


def _curves(evaluation: Evaluation, name: str, tests: Tests, role: str) -> page.Block:
    with page.figure(len(evaluation.outcomes), 2, width=4.8, height=2.2) as (figure, axes):
        for row, (law, outcomes) in zip(axes, evaluation.outcomes.items()):
            outcome = outcomes[name]
            kind = "fit" if outcome.held_out is None else "held_out"
            draw_curves(
                row, tests, cauchy_of(outcome.fitted, tests.F) if outcome.held_out is None else outcome.held_out
            )
            row[0].set_title(f"{law}: {kind} R2 {outcome.scores[kind]:.4g}", loc="left")
        axes[0, 1].legend(fontsize=7, loc="upper left", bbox_to_anchor=(1, 1))
        return page.image(
            figure,
            f"{name}, {role}. Dots are data. For held_out, each line is predicted by a fit to the other protocols.",
        )


def _maps(evaluation: Evaluation, name: str, tests: Tests) -> page.Block:
    strains, measured = strain_grid(tests, 41), (tests.stretches**2 - 1) / 2
    x, y = np.moveaxis(strains, -1, 0)
    with page.figure(2, len(evaluation.outcomes), width=2.3, height=2.5) as (figure, axes):
        for (top, bottom), (law, outcomes) in zip(axes.T, evaluation.outcomes.items()):
            fitted = outcomes[name].fitted
            if isinstance(fitted, Material):
                with np.errstate(over="ignore", invalid="ignore"):
                    energy = Sheet(stretched(np.sqrt(1 + 2 * strains))).energy(fitted.law, fitted.weights)
                levels = np.unique(np.nanquantile(energy, np.linspace(0.1, 0.9, 6)))
                top.clabel(
                    top.contour(x, y, energy.reshape(x.shape), levels, colors="C0", linewidths=0.8),
                    fmt="%.3g",
                    fontsize=7,
                )
            else:
                top.text(0.5, 0.5, "has no energy", ha="center", transform=top.transAxes)
            shading = bottom.contourf(
                x, y, convexity(fitted, strains)[0], np.linspace(-0.3, 0.3, 13), cmap="RdBu", extend="both"
            )
            for axis in top, bottom:
                axis.plot(*measured[:: 1 + len(measured) // 300].T, "k.", ms=1)
                axis.set(xlabel="E11", ylabel="E22")
            top.set_title(law)
        figure.colorbar(shading, ax=axes[1], label="least eigenvalue / norm")
        return page.image(
            figure,
            f"{name}. Above: energy in kPa. Below: convexity of dS/dE at E12 = 0; red is not convex. Dots are tests.",
        )


def _cohort(evaluation: Evaluation) -> page.Block:
    model = evaluation.models[0]
    law = "nnmat" if "nnmat" in evaluation.outcomes else "nnmat-refined"
    unseen = {name: list(evaluation.outcomes[law][name].fitted.parameters.values()) for name in evaluation.folds[0]}
    everyone = model.subjects | unseen
    values = np.array(list(everyone.values()))
    with page.figure(1, 1, width=7, height=4.5) as (figure, ((axis,),)):
        figure.colorbar(axis.scatter(*values.T[:2], c=values[:, -1]), label="fibre angle (degrees)")
        axis.scatter(*values[-len(unseen) :].T[:2], s=130, facecolors="none", edgecolors="C3")
        for name, point in list(everyone.items())[-80:]:
            axis.annotate(name, point[:2], xytext=(5, 3), textcoords="offset points", size=6)
        axis.set(xlabel=model.network.names[0], ylabel=model.network.names[1])
        return page.image(figure, "The class of the first fold. Ringed subjects were fitted to it, not trained on.")


def write_comparison(path: Path, evaluation: Evaluation, details: dict[str, Any]) -> None:
    """Write report.html."""
    cohort = evaluation.cohort
    first, outcomes = next(iter(evaluation.outcomes.items()))
    subjects, laws = cohort.by_subject(), details["laws"]
    ranked = sorted(outcomes, key=lambda name: outcomes[name].scores.get("held_out", outcomes[name].scores["fit"]))
    shown = {ranked[0]: f"the worst subject for {first}", ranked[len(ranked) // 2]: f"the median subject for {first}"}
    header = ["Law", *(f"{name}: mean (median)" for name in SCORES), "Worst held_out"]

    def cell(one: dict[str, Any]) -> str | None:
        return None if one["mean"] is None else f"{one['mean']:.4g} ({one['median']:.4g})"

    rows = [
        [law, *(cell(scores[name]) for name in SCORES), scores["held_out"]["min"]]
        for law, scores in evaluation.scores.items()
    ]
    method = (
        f"{len(outcomes)} subjects were scored in {len(evaluation.folds)} fold(s), with seed {evaluation.seed}; "
        "none was in its "
        "fold's training set. fit: all protocols fitted. held_out: each protocol predicted by a fit to the others. "
        "one_protocol: one fitted, the rest predicted."
    )
    if ceilings := list(details["ceilings"].values()):
        method += (
            f" Where the protocols of {len(ceilings)} subjects cross, their stresses disagree so much that no elastic "
            f"law could score above about {np.mean(ceilings):.3f}, or {min(ceilings):.3f} for the worst."
        )
    skipped = [
        f"{name} has no {score} score: {why}."
        for name, scores in details["not_scored"].items()
        for score, why in scores.items()
    ]
    paired = [
        [law, d["subjects_better"], d["subjects_worse"], d["wilcoxon_p"]] for law, d in laws.items() if law != first
    ]
    soundness = [[law, d["share_not_convex"], d["share_without_energy"], d["band_coverage"]] for law, d in laws.items()]
    sections = {
        "": page.warnings(["These tests are synthetic."] * cohort.synthetic),
        "Scores": [page.text(method), page.table(header, rows), _spread(evaluation), *page.warnings(skipped)],
        f"Paired tests against {first}": [
            page.text(
                "Two-sided Wilcoxon signed-rank tests on the subjects' held_out scores, not corrected for their number."
            ),
            page.table(["Law", "Better on", "Worse on", "p"], paired, ".2g"),
        ]
        * bool(paired),
        "Physical soundness": [
            page.text(
                "Shares of a grid over each subject's range of strain, and of held-out points within the 90% band."
            ),
            page.table(["Law", "Not convex", "Asymmetric dS/dE (no energy)", "Band coverage"], soundness, ".1%"),
            _maps(evaluation, ranked[len(ranked) // 2], subjects[ranked[len(ranked) // 2]]),
        ],
        "The cohort": [_cohort(evaluation)] if evaluation.models else [],
        "Curves": [_curves(evaluation, name, subjects[name], role) for name, role in reversed(shown.items())],
    }
    page.write_page(path, f"Laws compared on {cohort.source}", sections)
