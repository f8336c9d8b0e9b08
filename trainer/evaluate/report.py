"""The report of an evaluation."""

from pathlib import Path
from typing import Any

import numpy as np

from nnmat.errors import listed
from nnmat.io import page
from nnmat.io.plots import COLOURS, DIVERGING, Line, Note, Panel, Patches, Plot, Scale, in_rows, round_ticks
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.evaluate.scores import REFINE, SCORES, Evaluation, cauchy_of, convexity, strain_grid
from nnmat.trainer.fit.plots import curves

PAIRED = "Two-sided Wilcoxon signed-rank tests on the subjects' held_out scores, not corrected for their number."
PAIRS = ("Law", "Better on", "Worse on", "p")


def _spread(evaluation: Evaluation) -> page.Block:
    laws, panels = list(evaluation.outcomes), []
    decades, names = {float(i): f"{10.0**i:g}" for i in (-4, -2, 0)}, {-float(i): law for i, law in enumerate(laws)}
    for name in SCORES:
        misfits = [np.log10(np.clip(1 - evaluation.values(law, name), 1e-5, 10)) for law in laws]
        marks: list[Line | Note] = [
            Line(x, np.linspace(-0.2, 0.2, len(x)) - i, "", COLOURS[i % len(COLOURS)], ".")
            for i, x in enumerate(misfits)
        ]
        marks += [Note(-6, y, law) for y, law in names.items()]
        limits = (-6.8, 1), (0.5 - len(laws), 0.5)
        panels.append(Panel(marks, "1 - R2 (left is better)", "", name, *limits, decades, dict.fromkeys(names, "")))
    caption = "One dot for each subject. Values above 10 are drawn at 10."
    return page.image(Plot(in_rows(panels, 1), caption, 70 + 20 * len(laws)))


def _curves(evaluation: Evaluation, name: str, tests: Tests, role: str) -> page.Block:
    rows = []
    for law, outcome in ((law, outcomes[name]) for law, outcomes in evaluation.outcomes.items()):
        kind = "fit" if outcome.held_out is None else "held_out"
        predicted = cauchy_of(outcome.fitted, tests.F, tests.plane) if outcome.held_out is None else outcome.held_out
        rows.append(curves(tests, predicted, f"{law}: {kind} R2 {outcome.scores[kind]:.4g}"))
    caption = f"{name}, {role}. Dots are data. For held_out, each line is predicted by a fit to the other protocols."
    return page.image(Plot(rows, caption, 250, 860))


def _convexity(evaluation: Evaluation, name: str, tests: Tests) -> page.Block:
    strains, measured = strain_grid(tests, 41), (tests.stretches[tests.mode == 0] ** 2 - 1) / 2
    quads = np.stack([strains[:-1, :-1], strains[:-1, 1:], strains[1:, 1:], strains[1:, :-1]], axis=2).reshape(-1, 4, 2)
    scale = Scale("Least eigenvalue / norm", round_ticks(-0.3, 0.3), DIVERGING[::-1])
    x, y = measured[:: 1 + len(measured) // 300].T
    across, up = zip(strains[0, 0], strains[-1, -1])
    panels = []
    for law, outcomes in evaluation.outcomes.items():
        rgb = scale.rgb(convexity(outcomes[name].fitted, quads.mean(1))[0])
        panels.append(Panel([Patches(quads, rgb), Line(x, y, "", "black", ".")], "E11", "E22", law, across, up))
    caption = f"{name}: convexity of dS/dE at E12 = 0. Brown is not convex, and dots are tests."
    return page.image(Plot(in_rows(panels, 3, scale), caption, 240, 860))


def _cohort(evaluation: Evaluation) -> page.Block:
    model = evaluation.models[0]
    law = next(name for name in REFINE if name in evaluation.outcomes)
    unseen = {name: list(evaluation.outcomes[law][name].fitted.parameters.values()) for name in evaluation.folds[0]}
    values = np.array(list((model.subjects | unseen).values()))
    scale = Scale(
        "Fibre angle (degrees)" if model.network.angular else model.network.names[-1],
        round_ticks(values[:, -1].min(), values[:, -1].max()),
    )
    marks: list[Line | Note] = [
        Line(x, y, "", f"#{bytes(rgb.tolist()).hex()}", "o")
        for (x, y), rgb in zip(values[:, :2], scale.rgb(values[:, -1]).astype(int))
    ]
    marks += [Note(x, y, "", ring=True) for x, y, *_ in unseen.values()]
    caption = (
        f"The class of the first fold. The ringed subjects were fitted to it, not trained on: {listed(list(unseen))}."
    )
    return page.image(Plot([[Panel(marks, model.network.names[0], model.network.names[1], scale=scale)]], caption, 400))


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
        "": page.warnings("These tests are synthetic.") if cohort.synthetic else None,
        "Scores": [page.text(method), page.table(header, rows), _spread(evaluation), *page.warnings(*skipped)],
        f"Paired tests against {first}": [page.text(PAIRED), page.table(PAIRS, paired, ".2g")] if paired else None,
        "Physical soundness": [
            page.text(
                "Shares of a grid over each subject's range of strain, and of held-out points within the 90% band."
            ),
            page.table(["Law", "Not convex", "Asymmetric dS/dE (no energy)", "Band coverage"], soundness, ".1%"),
            _convexity(evaluation, ranked[len(ranked) // 2], subjects[ranked[len(ranked) // 2]]),
        ],
        "The cohort": [_cohort(evaluation)] if evaluation.models else [],
        "Curves": [_curves(evaluation, name, subjects[name], role) for name, role in reversed(shown.items())],
    }
    page.write_page(path, f"Laws compared on {cohort.source}", sections)
