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
from nnmat.patients.study.accounting import UNMEASURED, Account, Entry, account_row, accounted, flags_of, flow
from nnmat.patients.study.adjusted import adjusted, adjusted_section
from nnmat.patients.study.follow_up import GROWTH, aligned, followed_figures, on_one_map
from nnmat.patients.study.rows import Outcome, table_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = ("table.csv", "groups.csv", "growth.csv", "accounting.csv", "adjusted.csv", "index.html")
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
    """The rows of table.csv and of the other tables by their names, and the path of index.html."""

    rows: list[dict[str, Any]]
    groups: list[dict[str, Any]]
    growth: list[dict[str, Any]]
    accounting: list[dict[str, Any]]
    adjusted: list[dict[str, Any]]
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
    scans = [first, *(aligned(first, one.fields)[0] for one in series[1:])]
    titles = [one.scan.title if one.scan.date else fields.source for one, fields in zip(series, scans)]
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


def _table(
    outcomes: Sequence[Outcome], rows: list[dict[str, Any]], accounts: list[Account], group: str | None
) -> list[page.Block]:
    # Nine in ten scans fit on the scale, so that one extreme does not leave the others dark.
    stresses = [row["p99_stress_kPa"] for row in rows if row["p99_stress_kPa"] is not None]
    scale = Scale(FIELDS["principal"].label, round_ticks(0, np.quantile(stresses or [1], 0.9), 7), clipped=True)
    typed = [name for name in dict.fromkeys(("date", group)) if name and name in outcomes[0].scan.cells]
    shown = {name: title for name, title in SHOWN.items() if any(row.get(name) for row in rows)}

    def figure(row: dict[str, Any], name: str) -> page.Cell | None:
        value, low, high = (row.get(name + side) for side in ("", "_low", "_high"))
        style = ".0f" if name.endswith("kPa") else ".1f" if name.endswith(("mm", "ml")) else ".2f"
        interval = "" if low is None else f" ({low:{style}} to {high:{style}})"
        return None if value is None else page.Cell(f"{value:{style}}{interval}", value)

    lines = []
    for one, row, account in zip(outcomes, rows, accounts):
        scan, link = one.scan, quote(os.fsencode(one.folder.name)) + "/report.html"
        name = page.Cell(scan.patient, scan.patient, *(link, _thumbnail(one.fields, scale)) if one.summary else ())
        given = [page.Cell(scan.cells[n], scan.date if n == "date" and scan.date else scan.cells[n]) for n in typed]
        remarks = [f"default {option}" for option in scan.defaults] + (["flagged"] if account.flags else [])
        remarks.append(f"{len(one.summary['warnings'])} note(s)" if one.summary else "failed")
        lines.append([name, *given, *(figure(row, name) for name in shown), "; ".join(remarks)])
    header = ["Patient", *map(str.capitalize, typed), *shown.values(), "Remarks"]
    return [page.table(header, lines, sorts=True), page.Block("scale", scale)]


def _diameter(measure: str, rows: list[dict[str, Any]]) -> str:
    """The diameter that a measure is set against."""
    of_sac = measure.startswith("aneurysm_") or (measure in RATES and any(row.get("aneurysms") for row in rows))
    return "aneurysm_max_diameter_mm" if of_sac else "max_outer_diameter_mm"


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


def _growth(
    outcomes: Sequence[Outcome], accounts: list[Account], series: list[list[int]], folder: Path
) -> tuple[dict[int, dict[str, Any]], list[page.Block]]:
    """The rates of each patient, by the first scan's row, and the maps."""
    growth, maps = {}, []
    for scans in (scans for scans in series if len(scans) > 1):
        rates, block = _followed([outcomes[i] for i in scans], folder)
        maps.append(block)
        if rates and not accounts[scans[0]].growth:
            growth[accounts[scans[0]].patient] = rates
        for i in () if rates else scans:
            accounts[i].growth = accounts[i].growth or UNMEASURED
    return growth, maps


def summarised(outcomes: Sequence[Outcome], folder: Path, title: str, group: str | None, kept: str) -> Study:
    """Write the tables, the figures and the index. `kept` is the status of a scan that an earlier run solved."""
    entries = [
        Entry(scan.patient, scan.date, scan.cells.get(group or "", ""), bool(found), bool(found and found["aneurysms"]))
        for scan, _, found, *_ in outcomes
    ]
    accounts, series = accounted(
        entries, lambda scans: all(aligned(outcomes[scans[0]].fields, outcomes[i].fields)[1] for i in scans[1:])
    )
    growth, maps = _growth(outcomes, accounts, series, folder)
    rows = table_rows(outcomes, {i: growth.get(one.patient, {}) for i, one in enumerate(accounts)}, kept)
    accounting = [
        {"row": one.scan.place, "patient": one.scan.patient, **{n: row[n] for n in ("folder", "status", "defaults")}}
        | account_row(account)
        | {"failure": "" if one.summary else one.message}
        for one, row, account in zip(outcomes, rows, accounts)
    ]
    labels = grouped([one.group for one in accounts])
    groups = {name: [i for i in members if not accounts[i].groups] for name, members in labels.items()}
    titles = {name: words for name, words in (SHOWN | RATES).items() if groups and any(row.get(name) for row in rows)}
    measures = {name: [row.get(name) for row in rows] for name in titles}
    comparison = compared(measures, groups) if groups else []
    differences = [one for name in titles for one in adjusted(rows, name, _diameter(name, rows), groups)]

    synthetic = any(row["synthetic_material"] for row in rows)
    footnote, plots = "A material rests on synthetic data." if synthetic else "", {}
    if solved := any(one.summary for one in outcomes):
        caption = sentences("One dot for each scan.", maps and "Grey lines join the scans of a patient.")
        plots["stress_against_diameter"] = Plot(
            [[_against_diameter(rows, labels, series)]], caption, 340, footnote=footnote
        )
    if measures:
        caption = "Each patient's first scan, and each group's median."
        plots["groups"] = strip_plot(measures, groups, titles, caption, footnote)
    figures = page.write_plots(folder, plots)

    tables = rows, comparison, list(growth.values()), accounting, differences
    for name, table in zip(FILES, tables):
        if table:
            write_rows(folder / name, table)
    remarks = [f"{one.scan.patient} failed: {one.message}" for one in outcomes if not one.summary]
    remarks += flags_of(accounting)
    words = (
        "A heading sorts the table, and a name opens its report. The pictures show the largest principal stress in "
        "kPa, on one scale. A default stands in for a value that the table lacks."
    )
    rates = [list(one.values()) for one in growth.values()]
    sections: dict[str, list[page.Block]] = {
        "": page.warnings(SYNTHETIC if synthetic else None, *remarks),
        "What was compared": [
            flow(accounts, groups=bool(group), growth=len(series) < len(outcomes)),
            page.text("accounting.csv has a line for each row of the table."),
        ],
        "Scans": [page.text(words), *_table(outcomes, rows, accounts, group)],
        "Stress against diameter": [figures["stress_against_diameter"]] if solved else [],
        "Groups": group_section(figures.get("groups"), comparison, titles),
        "Groups at equal diameter": adjusted_section(differences, titles),
        "Growth": [
            *([page.table(["Patient", "Scans", "Years", *RATES.values(), "Of"], rates, "z.2f")] if rates else []),
            *maps,
        ],
    }
    page.write_page(folder / "index.html", title, sections)
    return Study(*tables, folder / "index.html", plots)
