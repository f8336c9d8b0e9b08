"""From the results of a study to its tables, its figures and its index."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np

from nnmat.errors import sentences
from nnmat.io import page
from nnmat.io.groups import compared, group_section, grouped, strip_plot
from nnmat.io.mpl import figure_named
from nnmat.io.output import write_rows
from nnmat.io.plots import COLOURS, Line, Panel, Plot, Scale, round_ticks
from nnmat.io.svg import picture
from nnmat.materials.material import SYNTHETIC
from nnmat.patients.report.figures import painted, seen
from nnmat.patients.results.fields import WallFields
from nnmat.patients.results.registry import CRITERIA, FIELDS
from nnmat.patients.study.follow_up import GROWTH, aligned, followed_figures, on_one_map
from nnmat.patients.study.rows import Outcome, table_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = ("table.csv", "groups.csv", "growth.csv", "index.html")
# What the index shows and compares.
SHOWN = {
    "aneurysm_p99_stress_kPa": "Aneurysm's stress, 99th percentile (kPa)",
    "aneurysm_max_diameter_mm": "Aneurysm's diameter (mm)",
    "aneurysm_peak_stress_kPa": "Aneurysm's peak stress (kPa)",
    "aneurysm_p99_rupture_index": "Aneurysm's rupture index",
    "p99_stress_kPa": "Whole vessel's stress, 99th percentile (kPa)",
    "max_outer_diameter_mm": "Whole vessel's diameter (mm)",
    "peak_stress_kPa": "Whole vessel's peak stress (kPa)",
    **{f"p99_{name}": f"Whole vessel's {title[0].lower()}{title[1:]}" for name, title in CRITERIA.items()},
    "thrombus_volume_ml": "Thrombus (ml)",
}
RATES = dict(zip(GROWTH, ("Diameter (mm a year)", "Volume (ml a year)", "Stress (kPa a year)")))
THUMBNAIL = 128  # dots


@dataclass(frozen=True, eq=False)
class Study:
    """The rows of table.csv, groups.csv and growth.csv, and the path of index.html."""

    rows: list[dict[str, Any]]
    groups: list[dict[str, Any]]
    growth: list[dict[str, Any]]
    index: Path
    plots: dict[str, Plot]

    def __repr__(self) -> str:
        return f"<Study of {len(self.rows)} scans: {self.index}>"

    def figure(self, name: str) -> Figure:
        """A figure of the index, by its file's name. `nnmat.plot_scans` gives those of a patient's scans."""
        return figure_named(self.plots, name)


def _followed(series: list[Outcome], figures: Path) -> tuple[dict[str, Any], page.Block]:
    """The growth of one patient, by least squares over the scans that have dates, and the map of all."""
    first = series[0].fields
    scans = [first, *(aligned(first, one.fields) for one in series[1:])]
    titles = [
        f"{one.scan.patient}, {one.scan.cells.get('date') or fields.source}" for one, fields in zip(series, scans)
    ]
    (block,) = page.write_plots(figures, {f"scans_{series[0].folder.name}": on_one_map(scans, titles)}).values()
    what, values = followed_figures(scans, [one.summary or {} for one in series])
    years = np.array([one.scan.date.toordinal() / 365.25 if one.scan.date else np.nan for one in series])
    dated = np.flatnonzero(np.isfinite(years + values.sum(1)))
    if len(set(years := years[dated])) < 2:
        return {}, block
    slopes = np.polyfit(years - years[0], values[dated], 1)[0].tolist()
    return {
        "patient": series[0].scan.patient,
        "scans": len(dated),
        "years": np.ptp(years),
        **dict(zip(GROWTH, slopes)),
        "of": what,
    }, block


def _thumbnail(fields: WallFields, scale: Scale) -> str:
    """From the level direction in which the vessel is widest."""
    narrow = np.linalg.eigh(np.cov(fields.points[:, :2].T))[1][:, 0]
    polygons, rgb = seen(fields, painted(fields, scale, fields["principal"]), np.append(narrow, 0))[0]
    low, high = polygons.min((0, 1)), polygons.max((0, 1))
    dots = THUMBNAIL * (0.5 + (polygons - (low + high) / 2) * (1, -1) / (high - low).max())
    return picture(dots, rgb, THUMBNAIL, THUMBNAIL)


def _table(outcomes: Sequence[Outcome], rows: list[dict[str, Any]], group: str | None) -> page.Block:
    # Nine in ten scans fit on the scale, so that one extreme does not leave the others dark.
    stresses = [row["p99_stress_kPa"] for row in rows if row["p99_stress_kPa"] is not None]
    scale = Scale(FIELDS["principal"].label, round_ticks(0, np.quantile(stresses or [1], 0.9), 7))
    typed = {name: name.capitalize() for name in ("patient", "date", group) if name and name in rows[0]}
    shown = typed | {name: title for name, title in SHOWN.items() if any(row.get(name) for row in rows)}

    def cell(one: Outcome, row: dict[str, Any], name: str) -> tuple[object, str]:
        value, low, high = (row.get(name + side) for side in ("", "_low", "_high"))
        if not isinstance(value, float):
            return (one.scan.date if name == "date" else None) or value or "", value or ""
        style = ".0f" if name.endswith("kPa") else ".1f" if name.endswith(("mm", "ml")) else ".2f"
        return value, f"{value:{style}}" + (f" ({low:{style}} to {high:{style}})" if low is not None else "")

    lines = []
    for one, row in zip(outcomes, rows):
        warnings = len(one.summary["warnings"]) if one.summary else 0
        remark = "failed" if not one.summary else f"{warnings} note(s)"
        cells = [*(cell(one, row, name) for name in shown), (remark, remark)]
        link = quote(os.fsencode(one.folder.name)) + "/report.html"
        lines.append((link, _thumbnail(one.fields, scale), cells) if one.summary else ("", "", cells))
    content = {"header": [*shown.values(), "Remarks"], "rows": lines, "colours": scale.colours, "ticks": scale.ticks}
    return page.Block("index", content)


def _against_diameter(rows: list[dict[str, Any]], groups: dict[str, list[int]], series: list[list[int]]) -> Panel:
    sacs = any(row.get("aneurysms") for row in rows)
    names = (
        ("aneurysm_max_diameter_mm", "aneurysm_p99_stress_kPa") if sacs else ("max_outer_diameter_mm", "p99_stress_kPa")
    )
    x, y = (np.array([row.get(name) for row in rows], dtype=float) for name in names)
    rest = sorted(set(range(len(rows))).difference(*groups.values()))
    marks = [Line(x[scans], y[scans], colour="#bbbbbb") for scans in series]
    for i, (name, members) in enumerate([*groups.items(), ("no group" if groups and rest else "", rest)]):
        marks.append(Line(x[members], y[members], name, COLOURS[i % len(COLOURS)], "o"))
    return Panel(marks, SHOWN[names[0]], SHOWN[names[1]], y_limits=(0, None))


def summarised(outcomes: Sequence[Outcome], folder: Path, title: str, group: str | None, kept: str) -> Study:
    """Write the tables, the figures and the index. `kept` is the status of a scan that an earlier run solved."""
    names = [one.scan.patient if one.summary else "" for one in outcomes]
    series = [
        sorted(scans, key=lambda i: (not outcomes[i].scan.date, outcomes[i].scan.date or 0))
        for scans in grouped(names).values()
    ]
    followed = [_followed([outcomes[i] for i in scans], folder) for scans in series if len(scans) > 1]
    growth = [rates for rates, _ in followed if rates]
    rows = table_rows(outcomes, {rates["patient"].casefold(): rates for rates in growth}, kept)
    labels = [one.scan.cells[group] if group else "" for one in outcomes]
    firsts = {scans[0] for scans in series}
    groups = {name: sorted(firsts & set(members)) for name, members in grouped(labels).items()}
    titles = {name: words for name, words in (SHOWN | RATES).items() if groups and any(row.get(name) for row in rows)}
    measures = {name: [row[name] for row in rows] for name in titles}
    comparison = compared(measures, groups) if groups else []

    synthetic = any(row["synthetic_material"] for row in rows)
    footnote, plots = "A material rests on synthetic data." if synthetic else "", {}
    if series:
        caption = sentences("One dot for each scan.", followed and "Grey lines join the scans of a patient.")
        plots["stress_against_diameter"] = Plot(
            [[_against_diameter(rows, grouped(labels), series)]], caption, 340, footnote=footnote
        )
    if measures:
        caption = "Each patient's first scan, and each group's median."
        plots["groups"] = strip_plot(measures, groups, titles, caption, footnote)
    figures = page.write_plots(folder, plots)

    for name, table in zip(FILES, (rows, comparison, growth)):
        if table:
            write_rows(folder / name, table)
    failures = [f"{one.scan.patient} failed: {one.message}" for one in outcomes if not one.summary]
    undated = "Growth needs a column date, with two dates for a patient." if len(growth) < len(followed) else None
    words = (
        f"{len(rows) - len(failures)} of {len(rows)} scans are solved, of {len(series)} patients. A heading sorts the "
        "table, and a name opens its report. The pictures show the largest principal stress in kPa, on one scale."
    )
    rates = [list(one.values()) for one in growth]
    sections: dict[str, list[page.Block]] = {
        "": [
            page.text(words),
            *page.warnings(SYNTHETIC if synthetic else None, *failures),
            _table(outcomes, rows, group),
        ],
        "Stress against diameter": [figures["stress_against_diameter"]] if series else [],
        "Groups": group_section(figures.get("groups"), comparison, titles),
        "Growth": [
            *page.warnings(undated),
            *([page.table(["Patient", "Scans", "Years", *RATES.values(), "Of"], rates, "z.2f")] if rates else []),
            *(block for _, block in followed),
        ],
    }
    page.write_page(folder / "index.html", title, sections)
    return Study(rows, comparison, growth, folder / "index.html", plots)
