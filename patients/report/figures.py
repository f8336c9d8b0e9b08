"""The figures of one result."""

from dataclasses import replace
from typing import Any

import numpy as np

from nnmat.errors import sentences
from nnmat.fem_plugin.model.case import Part
from nnmat.io.plots import COLOURS, Band, Line, Note, Panel, Patches, Plot, Scale, in_rows
from nnmat.materials.material import Material
from nnmat.mechanics.sheet import stretches_at
from nnmat.meshes import cells as topology
from nnmat.meshes.coordinates.chart import wrapped
from nnmat.patients.report.sac_report import cuts
from nnmat.patients.results.fields import WallFields
from nnmat.patients.results.recovery import Recovery
from nnmat.patients.results.registry import CRITERIA, FIELDS
from nnmat.patients.results.summary import Mesh, Summary

MINUS = "\N{MINUS SIGN}"
# Where the eye is, with z up. In a scanner's own axes, LPS, these are the front, left, back and right.
EYES = {f"{MINUS}y": (0, -1, 0), "+x": (1, 0, 0), "+y": (0, 1, 0), f"{MINUS}x": (-1, 0, 0)}
SIDES = ("Front", "Left", "Back", "Right")
ANGLES = {-180.0: "inner", -90.0: f"{MINUS}90\u00b0", 0.0: "outer", 90.0: "90\u00b0", 180.0: "inner"}
DISTANCE = "Distance from the inlet (mm)"
MARKED = (255, 59, 31)
VARIED = 0.1  # of the median: a wall whose thickness varies less gets no map of it


def painted(fields: WallFields, scale: Scale, values: np.ndarray) -> np.ndarray:
    """Each face's colour: pale where it is not counted, and red at the edge of what needs support from outside."""
    rgb = scale.rgb(values)
    rgb = np.where(fields.counted[:, None], rgb, 0.4 * rgb + 140)
    outside = np.isin(fields.faces, fields.faces[~fields.needs_support]).any(1)
    return np.where((fields.needs_support & outside)[:, None], MARKED, rgb)


def _legend(fields: WallFields) -> str:
    ring = "A ring marks the " + ("aneurysm's peak." if fields.aneurysms.any() else "peak.")
    return sentences(ring, fields.needs_support.any() and "Red surrounds what needs support from outside.")


def _apart(places: np.ndarray, gap: float) -> np.ndarray:
    """Labels' places (n, 2), pushed away from each other until they are legible."""
    places = places + 1e-3 * gap * np.arange(len(places))[:, None]
    for _ in range(20):
        arms = places[:, None] - places
        places = places + (topology.unit(arms) * np.maximum(gap - topology.length(arms), 0)[..., None]).sum(1) / 2
    return places


def seen(fields: WallFields, rgb: np.ndarray, eye: np.ndarray) -> tuple[Patches, np.ndarray]:
    """The shaded surface from far along a level direction, and the matrix (3, 2) that projects on the picture."""
    frame = np.column_stack([np.cross((0, 0, 1), eye), (0, 0, 1)])
    facing = topology.unit(topology.area_vectors(fields.points, fields.faces)) @ eye
    order = (fields.points @ eye)[fields.faces].sum(1).argsort()
    shaded = np.where(facing[:, None] > 0, rgb, 200) * (0.6 + 0.4 * np.abs(facing[:, None]))
    return Patches((fields.points @ frame)[fields.faces[order]], shaded[order]), frame


def views(fields: WallFields, name: str = "principal") -> Plot:
    """The vessel from four sides. They have anatomical names if the file has an orientation."""
    scale = fields.scale(name)
    rgb, peak = painted(fields, scale, fields[name]), fields.points[fields.faces[fields.peak(name)]].mean(0)
    normal, panels = topology.area_vectors(fields.points, fields.faces[fields.peak(name)]), []
    gap = max(np.ptp(fields.points[:, 2]) / 16, np.ptp(fields.points[:, :2], axis=0).max() / 10)
    for side, (axis, way) in zip(SIDES, EYES.items()):
        eye = np.array(way) * (-1 if fields.frame == "RAS" else 1)
        patches, frame = seen(fields, rgb, eye)
        notes = [Note(x, y, str(i)) for i, (x, y) in enumerate(_apart(fields.ends @ frame, gap).tolist(), 1)]
        if normal @ eye > 0:
            notes.append(Note(float(frame[:, 0] @ peak), float(peak[2]), "peak", ring=True))
        panels.append(Panel([patches, *notes], title=side if fields.frame else f"From {axis}", bare=True))
    # One magnification for all four.
    half = np.ptp(fields.points[:, :2], axis=0).max() / 2
    panels = [replace(p, x_limits=((middle := sum(p.axis(0)[:2]) / 2) - half, middle + half)) for p in panels]
    caption = (
        f"{FIELDS[name].title}, with z upward. Numbers mark the ends, and the pale zones next to them are not counted. "
        + _legend(fields)
    )
    return Plot(in_rows(panels, 4, scale), caption, 250, footnote=fields.footnote)


def map_panel(fields: WallFields, rgb: np.ndarray, scale: Scale, peak: int) -> Panel:
    """The main vessel, slit along the inner curve. A face that lies across the slit is drawn on both sides."""
    where, main = fields.coordinates, fields.branch == 0
    polygons, rgb = where.corners[main], rgb[main]
    across = np.abs(polygons[..., 1]).max(1) > 180
    twins = polygons[across] - np.sign(polygons[across, :1, 1:]) * (0, 360)
    marks: list[Note | Patches | Line] = [
        Patches(np.concatenate([polygons, twins]), np.concatenate([rgb, rgb[across]]))
    ]
    rim = np.isin(fields.faces, fields.faces[main]) & ~main[:, None]
    for end in np.unique(where.branch[rim.any(1)]):
        distance, angle = where.corners[rim & (where.branch == end)[:, None]].T
        marks.append(Note(distance.mean(), np.angle(np.exp(1j * np.radians(angle)).sum(), deg=True), str(end)))
    for number in np.unique(fields.aneurysms[main & (fields.aneurysms > 0)]):
        own = where.distance[main & (fields.aneurysms == number)]
        marks += [Line(edge, [-180, 180], colour="#ffffff", style="--") for edge in (own.min(), own.max())]
    if main[peak]:
        marks.append(Note(where.distance[peak], float(wrapped(where.angle[peak])), "peak", ring=True))
    limits = polygons[..., 0].min(), polygons[..., 0].max()
    return Panel(marks, DISTANCE, "Angle from the outer curve", "", limits, (-180, 180), y_ticks=ANGLES, scale=scale)


def unrolled(fields: WallFields, name: str = "principal") -> Plot:
    """The map of a field."""
    scale = fields.scale(name)
    caption = f"{FIELDS[name].title} on the main vessel, slit along its inner curve and laid flat. {_legend(fields)}"
    if fields.aneurysms.any():
        caption += " Dashed lines bound each aneurysm."
    if fields.branch.any():
        caption += " White holes are the mouths of branches, with the numbers of their ends."
    panel = map_panel(fields, painted(fields, scale, fields[name]), scale, fields.peak(name))
    return Plot([[panel]], caption, 220, footnote=fields.footnote)


def levels(fields: WallFields, name: str, faces: np.ndarray, shares: list[float]) -> np.ndarray:
    """Quantiles (shares, stations) of a field, over the counted main faces that are nearest each station."""
    distance = fields.coordinates.distance
    chosen = np.flatnonzero(faces & fields.counted & (fields.branch == 0))
    chosen = chosen[distance[chosen].argsort()]
    reach = max(fields.stations[1] - fields.stations[0], np.median(np.ptp(fields.corners[..., 0], axis=1)))
    bounds = np.searchsorted(distance[chosen], fields.stations[:, None] + (-reach, reach))
    rings = [np.sort(fields[name][chosen[a:b]]) if b > a else np.array([np.nan]) for a, b in bounds]
    return np.array([np.interp(np.multiply(shares, len(ring) - 1), np.arange(len(ring)), ring) for ring in rings]).T


def profile(fields: WallFields, name: str = "principal") -> Plot:
    """A field and the diameter along the main vessel."""
    x, where = fields.stations, fields.coordinates
    low, high = levels(fields, name, fields.counted, [0.05, 0.95])
    around: list[Line | Band] = [
        Band(x, low, high, "90% of the ring", COLOURS[7]),
        Line(x, levels(fields, name, where.outer_curve, [0.5])[0], "outer curve"),
        Line(x, levels(fields, name, where.inner_curve, [0.5])[0], "inner curve", COLOURS[1], "--"),
    ]
    widths = [
        Line(x, fields.diameter, "imaged", COLOURS[6]),
        Line(x, fields.loaded_diameter, "loaded", COLOURS[2], "--"),
    ]
    if "thrombus_thickness" in fields.values:
        widths.append(Line(x, fields.lumen_diameter, "lumen", COLOURS[3]))
    span = 0, x[-1] + x[0]
    panels = [
        Panel(around, DISTANCE, FIELDS[name].label, "", span, (None if (low < 0).any() else 0, None)),
        Panel(widths, DISTANCE, "Diameter inside the wall (mm)", "", span),
    ]
    caption = f"{FIELDS[name].title} and area-equivalent diameter along the main vessel."
    return Plot([panels], caption, 230, footnote=fields.footnote)


def _sweep(found: dict[str, Any]) -> Plot:
    x = found["pressure_mmHg"]
    widths = [Line(found["diameter_mm"], x), Line(found["diameter_mm"], x, style="o")]
    lines = [
        Line(x, index["p99"], CRITERIA[name], colour)
        for (name, index), colour in zip(found["criteria"].items(), COLOURS)
    ]
    right = [*lines, Line(x, np.ones(len(x)), "", COLOURS[7], "--")] if lines else [Line(x, found["p99_stress_kPa"])]
    panels = [
        Panel(widths, "Diameter of the sac or widest section (mm)", "Pressure (mmHg)"),
        Panel(
            right,
            "Pressure (mmHg)",
            "99th percentile" if lines else "99th percentile of stress (kPa)",
            y_limits=(0, None),
        ),
    ]
    return Plot([panels], "The sweep of pressures, from one imaged state.", 210)


def _material(recovery: Recovery, part: Part, highest: float) -> Plot:
    material, stress = part.known, np.linspace(0, 1, 40)[:, None] ** 2 * highest
    ratios = {"equal stresses": (1, 1), "2 : 1, as in a tube": (1, 0.5)}
    loads = np.vstack([stress * ratio for ratio in ratios.values()])
    curves, panels = np.split(np.hstack([stretches_at(material.law, material.weights, loads), loads]), 2), []
    for i, name in enumerate(("Circumferential", "Axial")):
        reached = np.quantile(recovery.stretches[part.cells, i], [0.01, 0.99])
        marks: list[Line | Band] = [Band(reached, 0, highest, "98% of the cells", COLOURS[2])]
        marks += [Line(c[:, i], c[:, 2 + i], words, colour) for c, words, colour in zip(curves, ratios, COLOURS)]
        if tested := material.provenance.stretch_range:
            marks.append(Line(tested[i][1], [0, highest], "limit of the data", COLOURS[7], "--"))
        panels.append(Panel(marks, f"{name} stretch", "Cauchy stress (kPa)"))
    return Plot([panels], f"The {part.name}: {material.law.name}, {material.provenance.source}.", 240)


def _numerics(recovery: Recovery, mesh: Mesh) -> Plot:
    wall, history = recovery.case.wall, recovery.solution.history
    counts, edges = np.histogram(topology.quality(wall.points, wall.cells), 40, (0, 1 + 1e-9))
    steps = np.arange(len(history)) + 1
    residuals = np.log10(np.maximum(np.reshape(history, (-1, 2))[:, 1], 1e-16))
    panels = [
        Panel(
            [Band(np.repeat(edges, 2)[1:-1], 0, np.repeat(counts, 2))],
            "Scaled Jacobian (1 is a box)",
            "Cells",
            "",
            (0, 1),
        ),
        Panel(
            [Line(steps, residuals), Line(steps, residuals, style="o")],
            "Newton iteration",
            "log10 of the residual",
            x_limits=(0, max(7, len(history) + 1)),
        ),
    ]
    caption = (
        f"{mesh['cells']:,} {mesh['cell_type']}, {mesh['unknowns']:,} unknowns; least scaled Jacobian "
        f"{mesh['least_quality']:.2g}. Converged in {len(history)} iterations."
    )
    return Plot([panels], caption, 190)


def plots_of(s: Summary, fields: WallFields) -> dict[str, Plot]:
    """Every figure of the report, by its file's name."""
    recovery, wall = s.recovery, s.wall
    mapped = [name for name in fields.values if FIELDS[name].mapped]
    if np.ptp(np.quantile(wall.thickness, [0.05, 0.95])) <= VARIED * np.median(wall.thickness):
        mapped.remove("thickness")
    plots = {"views": views(fields), "map": unrolled(fields), "profile": profile(fields)}
    plots |= {f"map_{name}": unrolled(fields, name) for name in mapped}
    plots |= {"sweep": _sweep(s.sweep)} if s.sweep else {}
    plots |= {"sac": cuts(recovery)} if wall.thrombus else {}
    parts = [p for p in recovery.case.parts if isinstance(p.material, Material) and wall.in_wall[p.cells].any()]
    for i, part in enumerate(parts, 1):
        plots[f"material_{i}"] = _material(recovery, part, max(1.3 * s.p99_stress_kPa, 1.0))
    plots["numerics"] = _numerics(recovery, s.mesh)
    return {name: replace(plot, footnote=fields.footnote) for name, plot in plots.items()}
