"""Every subject of a cohort, fitted: one table, and its groups compared."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from nnmat import units
from nnmat.errors import InputError, NNMatError
from nnmat.io import page
from nnmat.io.groups import HEADER, MAX_GROUPS, compared, group_section, grouped, strip_plot
from nnmat.io.mpl import figure_named
from nnmat.io.output import file_names, write_rows
from nnmat.io.plots import COLOURS, Band, Line, Panel, Plot, in_rows
from nnmat.io.writer import writing
from nnmat.materials.files import ModelLike, load_model
from nnmat.materials.material import SYNTHETIC, Material
from nnmat.mechanics.sheet import stretches_at
from nnmat.mechanics.tube import Tube
from nnmat.trainer.data.tests import Tests
from nnmat.trainer.fit.design import next_protocol
from nnmat.trainer.fit.measures import MEASURES, StatedLoad, measures
from nnmat.trainer.fit.misfit import scored_stresses
from nnmat.trainer.fit.plots import curves as tested_curves
from nnmat.trainer.fit.prediction import predict
from nnmat.trainer.fit.subject import fit
from nnmat.units import Quantity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_STRESS = 100.0  # kPa: about that of an aorta in life, in mouse and in man
CONFIDENCE = 0.95
COMPARED = list(MEASURES)[:6]


@dataclass(frozen=True, eq=False)
class CohortFit:
    """Each subject's material, the rows of table.csv, groups.csv and curves.csv, and the load of the measures."""

    materials: dict[str, Material]
    rows: list[dict[str, Any]]
    groups: list[dict[str, Any]]
    curves: list[dict[str, Any]]
    load: StatedLoad
    source: str
    plots: dict[str, Plot]
    tests: dict[str, Tests]
    files: list[Path]
    """The tests' and the model's, which the output must not replace."""

    def __repr__(self) -> str:
        return f"<CohortFit of {len(self.rows)} subjects of {self.source}>"

    def figure(self, name: str) -> Figure:
        """The figure "curves", with groups "groups", or that of a subject."""
        return figure_named(self.plots | ({name: self._fit(name)} if name in self.materials else {}), name)

    def _fit(self, name: str) -> Plot:
        material, tests = self.materials[name], self.tests[name].for_fitting()
        panels = tested_curves(tests, predict(material, tests).cauchy, f"{name}: R\u00b2 {material.r2:.3f}")
        caption = f"The tests of {name} as dots, and its fit as lines."
        return Plot(in_rows(panels, min(2, len(panels))), caption, 290, footnote=self.plots["curves"].footnote)

    def write(self, folder: str | Path) -> Path:
        """Write the tables, each subject's material, the figures and report.html, and return the report's path."""
        with writing(Path(folder), "fit", self.files) as aside:
            self._write(aside)
        return Path(folder) / "report.html"

    def _write(self, folder: Path) -> None:
        for name, material in zip(file_names(list(self.materials)), self.materials.values()):
            material.save(folder / "materials" / f"{name}.json")
        write_rows(folder / "table.csv", self.rows)
        write_rows(folder / "curves.csv", self.curves)
        write_rows(folder / "groups.csv", self.groups, HEADER)
        figures = page.write_plots(folder, self.plots)
        parameters = list(next(iter(self.materials.values())).parameters)
        shown = {name: name for name in parameters} | {name: MEASURES[name] for name in COMPARED}

        def cell(row: dict[str, Any], name: str) -> page.Cell | None:
            value, error = row.get(name, np.nan), row.get(f"{name}_sd", np.nan)
            digits = int(np.clip(1 - np.floor(np.log10(error)), 0, 4)) if error > 0 else 2
            words = f"{value:z.{digits}f} \u00b1\u00a0{error:.{digits}f}"
            return page.Cell(words, value) if np.isfinite(value) else None

        table, fits, group = [], [], ["group"] if any(row["group"] for row in self.rows) else []
        for i, row in enumerate(sorted(self.rows, key=lambda row: row.get("r2") or -np.inf)):
            name, anchor = row["subject"], f"subject-{i}"
            first = page.Cell(name, name, f"#{anchor}") if name in self.materials else name
            table.append([first, *(row[one] for one in group), row.get("r2"), *(cell(row, one) for one in shown)])
            fits += [page.image(self._fit(name), anchor=anchor)] if name in self.materials else []
        words = (
            f"The measures are those at {self.load}. Stiffness is the slope of the Cauchy stress in the logarithmic "
            "strain, with the other direction held, and anisotropy is the circumferential over the axial one. "
            "The onset "
            "is where the first and the last tangent of the equibiaxial curve meet. Errors are standard deviations."
        )
        remarks = [SYNTHETIC] if any(one.provenance.synthetic for one in self.materials.values()) else []
        if beyond := sum(row.get("beyond_data", False) for row in self.rows):
            remarks.append(
                f"That load stretches {beyond} subject(s) beyond their tests, so their measures extrapolate."
            )
        sections = {
            "": [page.text(words), *page.warnings(*remarks)],
            "Subjects, the worst fit first": [
                page.text("A heading sorts the table, and a name leads to its curves."),
                page.table(["Subject", *map(str.title, group), "R\u00b2", *shown.values()], table, ".3f", sorts=True),
            ],
            "Mean curves": [figures["curves"]],
            "Groups": group_section(figures.get("groups"), self.groups, MEASURES),
            "Remarks": page.warnings(*(f"{row['subject']}: {row['message']}" for row in self.rows if row["message"])),
            "Each subject's curves": fits,
        }
        page.write_page(folder / "report.html", f"Fits to {self.source}", sections)


def _row(material: Material, tests: Tests, load: StatedLoad) -> dict[str, Any]:
    row: dict[str, Any] = {"protocols": len(tests.protocols), "points": len(tests), "r2": material.r2}
    row |= {"strength_kPa": tests.strengths.get(tests.subjects[0])} if tests.strengths else {}
    errors = np.sqrt(np.diag(material.uncertainty.covariance)).tolist() if material.uncertainty else []
    for (name, value), error in zip(material.parameters.items(), errors):
        row |= {name: float(value), f"{name}_sd": error}
    row |= measures(material, load)
    reached, tested = [row[f"stretch_{name}"] for name in ("circumferential", "axial")], tests.provenance.stretch_range
    beyond = bool((np.array(reached) > np.array(tested)[:, 1]).any())
    notes = [*material.notes, "The stated load stretches it farther than it was tested."] if beyond else material.notes
    return row | {
        "beyond_data": beyond,
        "next_protocol": next_protocol(material, tests)[0].protocol if len(tests.protocols) == 1 else "",
        "law": material.law.name,
        "stated_load": str(load),
        "synthetic": material.provenance.synthetic,
        "message": " ".join(notes),
    }


def _mean_curves(members: dict[str, list[Material]], top: float) -> tuple[list[dict[str, Any]], list[Panel]]:
    """Stretches are averaged at equal stress, which every subject reaches, and not stresses at equal stretch."""
    from scipy.stats import t

    stress, rows = top * np.linspace(0, 1, 41) ** 2, []
    marks: tuple[list[Line | Band], ...] = [], []
    for (group, materials), colour in zip(members.items(), 2 * COLOURS):
        curves = np.array([stretches_at(m.law, m.weights, np.repeat(stress[:, None], 2, axis=1)) for m in materials])
        mean, count = curves.mean(0), len(materials)
        half = (
            t.ppf((1 + CONFIDENCE) / 2, count - 1) * curves.std(0, ddof=1) / count**0.5 if count > 1 else np.nan * mean
        )
        for i, direction in enumerate(("circumferential", "axial")):
            low, high = mean[:, i] - half[:, i], mean[:, i] + half[:, i]
            marks[i].extend(
                [
                    Band(stress, low, high, "", colour, sideways=True),
                    Line(mean[:, i], stress, f"{group} ({count})", colour),
                ]
            )
            columns = {"cauchy_kPa": stress, "mean_stretch": mean[:, i], "low": low, "high": high}
            rows += [{"group": group, "direction": direction, **dict(zip(columns, x))} for x in zip(*columns.values())]
    labels = "Circumferential stretch", "Axial stretch"
    return rows, [Panel(own, label, "Equibiaxial Cauchy stress (kPa)") for own, label in zip(marks, labels)]


def fit_cohort(
    tests: Tests,
    model: ModelLike,
    *,
    refine: bool | None = None,
    at_stress: Quantity | None = None,
    at_pressure: Quantity | None = None,
    tube: tuple[Quantity, Quantity] | None = None,
    prestretch: float = 1.0,
    progress: bool = False,
) -> CohortFit:
    """Fit every subject, take the measures that compare across laws, and compare the groups of `tests.groups`.

    The measures are those at an equibiaxial Cauchy stress, by default 100 kPa, or `at_pressure` in a `tube` of some
    unloaded inner diameter and thickness, held at an axial `prestretch`. A subject that fails gets its message.
    """
    if (at_pressure is None) != (tube is None) or (at_stress is not None if tube else prestretch != 1):
        raise InputError("state the load as --at-stress, or as --at-pressure with --tube")
    if at_pressure is None or tube is None:
        usual = DEFAULT_STRESS if tests.in_tension else float(np.median(abs(scored_stresses(tests))))
        load = StatedLoad(units.parse(usual if at_stress is None else at_stress, units.STRESS, "--at-stress"))
    else:
        load = StatedLoad(units.parse(at_pressure, units.STRESS, "--at-pressure"), Tube.parse(*tube, prestretch))
    files = [*tests.files, Path(model)] if isinstance(model, str | Path) else [*tests.files]
    model, subjects, materials, rows = load_model(model), tests.by_subject(), {}, []
    if len(grouped(list(tests.groups.values()))) > MAX_GROUPS:
        raise InputError(f"{tests.source} has more than {MAX_GROUPS} groups; name another column with --group")
    with threadpool_limits(1):
        for name, own in tqdm(subjects.items(), "fitting", disable=not progress):
            row = {"subject": name, "group": tests.groups.get(name, "")}
            try:
                materials[name] = fit(own, model, refine=refine)
                rows.append(row | _row(materials[name], own, load))
            except NNMatError as error:
                rows.append(row | {"message": f"Not fitted: {error}"})
    if not materials:
        raise InputError(rows[0]["message"])
    groups = grouped([row["group"] if row["subject"] in materials else "" for row in rows])
    members = {name: [materials[rows[i]["subject"]] for i in own] for name, own in groups.items()}
    peak = float(np.median([abs(scored_stresses(subjects[name])).max() for name in materials]))
    curves, panels = _mean_curves(members or {"all": list(materials.values())}, peak)
    synthetic = any(one.provenance.synthetic for one in materials.values())
    footnote = "These curves rest on synthetic data." if synthetic else ""
    caption = f"Each group's mean stretch at equal stress, with the {CONFIDENCE:.0%} confidence interval of that mean."
    plots = {"curves": Plot([panels], caption, 300, footnote=footnote)}
    values = {name: [row.get(name) for row in rows] for name in COMPARED}
    if groups:
        plots["groups"] = strip_plot(
            values, groups, MEASURES, "One dot for each subject, and each group's median.", footnote
        )
    return CohortFit(materials, rows, compared(values, groups), curves, load, tests.source, plots, subjects, files)
