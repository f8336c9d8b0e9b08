"""The report of a wall stress analysis."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nnmat.errors import place, sentences
from nnmat.io import page
from nnmat.io.plots import RISING
from nnmat.meshes import cells as topology
from nnmat.meshes.coordinates.chart import CURVE, CURVES
from nnmat.patients.report.methods import assumptions, methods
from nnmat.patients.report.remarks import NONE_FOUND, named, reached, warnings
from nnmat.patients.report.sac_report import sac_section
from nnmat.patients.results.fields import WallFields
from nnmat.patients.results.registry import CRITERIA, FIELDS
from nnmat.patients.results.rupture import CAUTION
from nnmat.patients.results.summary import Summary
from nnmat.units import MMHG

PRINTED_SEGMENTS = 8  # rows: more would not leave room on the second page
SAMPLED = {
    "p99_stress_kPa": "99th-percentile stress (kPa)",
    "p99_strain": "99th-percentile strain",
    **{f"p99_{name}": f"{title}, 99th percentile" for name, title in CRITERIA.items()},
    "diameter_change_mm": "Mean change in diameter (mm)",
}
SAMPLED |= {f"aneurysm_{name}": f"{title}, in the aneurysm" for name, title in SAMPLED.items()}


class Member(NamedTuple):
    """Whose scan a report of a study shows, and what the study's table left open."""

    name: str
    remark: str


def _pressure(kPa: float) -> str:
    return f"{kPa / MMHG:.4g} mmHg ({kPa:.3g} kPa)"


def _answer(s: Summary) -> list[page.Block]:
    """The first aneurysm's figures or, with none, the whole vessel's."""
    intervals, sac = (s.uncertainty or {"intervals": {}})["intervals"], next(iter(s.aneurysms), None)
    whose, faces = ("Aneurysm's", s.recovery.aneurysms[0].faces) if sac else ("Whole vessel's", None)

    def tile(key: str, figure: str, words: str, style: str) -> tuple[str, str]:
        found = intervals.get(f"aneurysm_{key}" if sac else key)
        return figure, words + (f"; 90% within {found['low']:{style}} to {found['high']:{style}}" if found else "")

    stress = s.recovery.statistics(s.recovery.stress["principal"], faces)
    caliper = f"; {sac['caliper_diameter_mm']:.1f} mm by caliper" if sac else ""
    tiles = [
        tile("p99_stress_kPa", f"{stress['p99']:.0f} kPa", f"{whose} wall stress, 99th percentile", ".0f"),
        (f"{stress['peak']:.0f} kPa", f"{whose} peak wall stress"),
        (f"{sac['max_diameter_mm'] if sac else s.max_outer_diameter_mm:.1f} mm", f"Largest diameter, by area{caliper}"),
    ]
    for name, values in s.recovery.criteria.items():
        if np.isfinite(values[s.recovery.chosen(faces)]).any():
            index = s.recovery.statistics(values, faces)["p99"]
            tiles.append(tile(f"p99_{name}", f"{index:.2f}", f"{CRITERIA[name]}, 99th percentile", ".2f"))
    if s.sweep and (failures := s.sweep["failure_pressure_mmHg"]):
        first = min((found["p99"] for found in failures.values() if found["p99"] is not None), default=None)
        tiles.append((reached(first, s.sweep), "Pressure at which 1% of the wall reaches its strength"))
    distance, angle, branch = s.peak_coordinates.values()
    side = "the outer curve" if abs(angle) <= CURVE else "the inner curve" if abs(angle) >= 180 - CURVE else "the side"
    words = sentences(
        f"{named(sac)} (end {s.mesh['inlet']})." if sac else NONE_FOUND,
        sac and f"In the whole vessel the 99th percentile is {s.p99_stress_kPa:.0f} kPa.",
        f"The whole vessel's peak, {s.peak_stress_kPa:.0f} kPa, lies {distance:.0f} mm from the inlet, on "
        f"{f'the branch to end {branch}' if branch else side}.",
        s.recovery.patient and CAUTION,
    )
    return [page.Block("tiles", tiles), page.text(words)]


def _aneurysms(s: Summary) -> list[page.Block]:
    lengths = {"from_mm": "From", "to_mm": "To", "max_diameter_mm": "Diameter", "caliper_diameter_mm": "Caliper"}
    columns = {key: f"{title} (mm)" for key, title in (lengths | {"neck_diameter_mm": "Neck"}).items()}
    columns |= {"volume_ml": "Volume (ml)", "p99_stress_kPa": "99th percentile (kPa)", "peak_stress_kPa": "Peak (kPa)"}
    rows = [[one["site"], *map(one.get, columns)] for one in s.aneurysms]
    return [page.table(["Aneurysm", *columns.values()], rows, ".1f")] if rows else []


def _segments(found: dict[str, dict[str, Any]]) -> page.Block:
    criteria = [name for name in CRITERIA if any(name in one for one in found.values())]
    header = ["Region", "From (mm)", "To (mm)", "Median (kPa)", "99th percentile", "Peak"]
    rows = [
        [
            name if one["share_counted"] else f"{name} (within an end's zone)",
            round(one["from_mm"]),
            round(one["to_mm"]),
            *(round(one["principal_kPa"][level]) for level in ("median", "p99", "peak")),
            *(one[name]["p99"] if name in one else None for name in criteria),
        ]
        for name, one in found.items()
    ]
    return page.table(header + [CRITERIA[name] for name in criteria], rows, ".2f")


def _headline(s: Summary) -> page.Block:
    beyond, widening, error = s.share_beyond_data, s.distensibility_per_mmHg, s.equilibrium_error
    rows = [
        ("Place of the peak", f"{place(np.round(s.peak_location_mm, 1))} mm"),
        ("Largest diameter of the lumen in the image", f"{s.max_diameter_mm:.3g} mm"),
        ("Largest displacement from the image", f"{s.max_displacement_mm:.3g} mm"),
        (
            "Area distensibility, median",
            widening and f"{1e3 * widening:.3g} \N{MULTIPLICATION SIGN} 10\u207b\u00b3 / mmHg",
        ),
        ("Wall strained beyond the material's data", None if beyond is None else f"{beyond:.1%}"),
        ("Load carried by tissue support", f"{s.support_share:.1%}"),
        ("Equilibrium error", "not checked" if error is None else f"{error:.2%}"),
    ]
    return page.table(["Result", "Value"], [row for row in rows if row[1] is not None])


def _viewer(fields: WallFields) -> page.Block:
    axes = np.linalg.svd(fields.points - fields.points.mean(0), full_matrices=False)[2]
    turned = fields.points @ np.array([axes[0], axes[1], np.cross(axes[0], axes[1])]).T
    turned -= (turned.max(0) + turned.min(0)) / 2
    marked, where = np.flatnonzero(fields.needs_support), fields.coordinates
    edges = topology.half_edges(fields.faces[marked])
    shown = []
    for name, values in fields.values.items():
        ticks = fields.scale(name).ticks
        step = 10.0 ** np.floor(np.log10(np.ptp(ticks)) - 3)  # whole numbers of it are short, and quick to write
        whole = [None if math.isnan(x) else round(x) for x in (values / step).tolist()]
        title, unit, *_ = FIELDS[name]
        shown.append({"name": title, "unit": unit, "step": step, "values": whole, "peak": fields.peak(name)})
        shown[-1] |= {"limits": ticks[[0, -1]].tolist(), "labels": fields.scale(name).labels}
    return page.Block(
        "viewer",
        {
            "points": (1e4 * turned / (turned.max(0)[:2] / (1.45, 1)).max()).round().astype(int).tolist(),
            "faces": fields.faces.tolist(),
            "counted": fields.counted.astype(int).tolist(),
            "distance": where.distance.round().astype(int).tolist(),
            "angle": where.angle.round().astype(int).tolist(),
            "outline": edges[topology.twins(edges) < 0].tolist(),
            "outlined": np.repeat(marked, fields.faces.shape[1])[topology.twins(edges) < 0].tolist(),
            "fields": shown,
            "colours": RISING,
            "caption": sentences(
                "Means through the wall, drawn on its inner surface. Point to read a value, and drag to turn. Shift or "
                "two fingers pan, and Ctrl with the wheel or a pinch zooms. The ring marks the field's peak.",
                len(marked) and "A red line surrounds what needs support from outside.",
            ),
        },
    )


def _statistics(s: Summary) -> list[page.Block]:
    rows = []
    for name, found in s.statistics.items():
        layers = {f"layer {i} from the lumen": one[name] for i, one in enumerate(s.layer_stress_kPa, 1) if name in one}
        rows += [[FIELDS[name].label, where, *one.values()] for where, one in ({"the wall": found} | layers).items()]
    return [page.table(["Quantity", "Through", "Median", "99th percentile", "Peak"], rows, ".3g")]


def _uncertainty(found: dict[str, Any]) -> list[page.Block]:
    rows = [
        [
            SAMPLED[name],
            item["low"],
            item["median"],
            item["high"],
            *(f"{x:.0%}" for x in item["shares"].values()),
            item["dominant"],
        ]
        for name, item in found["intervals"].items()
    ]
    header = [
        "Quantity",
        "5%",
        "Median",
        "95%",
        *(f"From {name}" for name in next(iter(found["intervals"].values()))["shares"]),
        "Dominant input",
    ]
    words = (
        f"90% intervals from {found['samples']} samples, and each input's share of the variance. Standard deviations: "
        f"thickness {found['thickness_sd_mm']:.3g} mm, pressure {_pressure(found['pressure_sd_kPa'])}, method 3% "
        "(mesh and prestress). Errors of segmentation, and of the assumptions, are not included."
    )
    return [page.text(words), page.table(header, rows, ".3g")]


def _outside_support(found: dict[str, Any]) -> list[page.Block]:
    places = [[p["kind"], place(np.round(p["location_mm"], 1)), f"{p['area_mm2']:.0f}"] for p in found["places"]]
    rows = [[f"{word} the marked wall", *found[f"stress_kPa_{word}"].values()] for word in ("with", "without")]
    tables = [
        page.table(["Place", "Location (mm)", "Area in compression (mm\u00b2)"], places),
        page.table(["Largest principal stress (kPa)", "Median", "99th percentile", "Peak"], rows),
    ]
    return tables if places else []


def _unloaded(found: dict[str, Any]) -> list[page.Block]:
    if not found["found"]:
        return page.warnings(f"No unloaded shape was found: {found['reason']}. The results above do not need one.")
    words = (
        f"The unloaded shape (unloaded.vtu) lies up to {found['max_distance_mm']:.3g} mm from the image, and "
        "inflates back "
        f"to within {found['return_error_mm']:.2g} mm of it. Loaded from there, with no tissue support, the wall has a "
        f"99th-percentile stress of {found['p99_stress_kPa']:.4g} kPa "
        f"and a median of {found['median_stress_kPa']:.4g} kPa."
    )
    return [page.text(words)]


def write_report(
    path: Path,
    s: Summary,
    fields: WallFields,
    figures: dict[str, page.Block],
    unloaded: dict[str, Any] | None,
    member: Member | None,
) -> None:
    """Write report.html. The first sections print on two pages, and the rest are for the screen."""

    def drawn(prefix: str) -> list[page.Block]:
        return [block for name, block in figures.items() if name.startswith(prefix)]

    regions = s.segments
    first = {name: regions[name] for name in [*s.recovery.segments, *CURVES][:PRINTED_SEGMENTS] if name in regions}
    printed = {
        "": [*_answer(s), *_aneurysms(s), *page.warnings(*warnings(s))],
        "Where the stress is": [figures["views"], figures["map"], _segments(first)],
        "Along the vessel": [figures["profile"]],
        "Assumptions": [page.table(["Assumption", "Value"], list(assumptions(s).items()))],
        "Methods": [page.text(methods(s))],
    }
    further: dict[str, list[page.Block] | None] = {
        "In three dimensions": [_viewer(fields)],
        "Further maps": drawn("map_"),
        "All regions": [_segments(regions)] if len(regions) > len(first) else None,
        "Pressure and diameter": drawn("sweep"),
        "The sac": sac_section(s, figures.get("sac")),
        "Support from outside": _outside_support(s.outside_support) if s.outside_support else None,
        "Uncertainty": _uncertainty(s.uncertainty) if s.uncertainty else None,
        "Stress and strain": [_headline(s), *_statistics(s)],
        "Unloaded shape": _unloaded(unloaded) if unloaded else None,
        "Material": drawn("material_"),
        "Mesh and convergence": drawn("numerics"),
    }
    title = f"Wall stress of {s.wall.source} at {s.settings.pressure / MMHG:.4g} mmHg"
    if member:
        title = f"{member.name}: {title[0].lower()}{title[1:]}"
        printed[""] = [page.Block("back", "Back to the study"), *printed[""], *page.warnings(member.remark)]
    page.write_page(path, title, printed | further, unprinted=further)
