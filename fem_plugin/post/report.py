"""The report of a wall stress analysis."""

from pathlib import Path
from typing import Any

import numpy as np

from nnmat.errors import place
from nnmat.fem_plugin.post.fields import CRITERIA, NAMES, STRAINS, STRESSES, WallFields
from nnmat.fem_plugin.post.recovery import Recovery
from nnmat.fem_plugin.post.rupture import CAUTION
from nnmat.fem_plugin.post.sac_report import sac_section
from nnmat.io import page
from nnmat.io.plots import RISING
from nnmat.meshes import cells as topology
from nnmat.meshes.coordinates.chart import CURVE
from nnmat.meshes.coordinates.segments import CURVES
from nnmat.units import MMHG

PRINTED_SEGMENTS = 8  # rows: more would not leave room on the second page
SAMPLED = {
    "p99_stress_kPa": "99th-percentile stress (kPa)",
    "p99_strain": "99th-percentile strain",
    "p99_stress_over_strength": "99th-percentile stress over strength",
    "p99_tsai_hill": "99th-percentile Tsai-Hill index",
    "p99_rupture_index": "99th-percentile rupture index",
    "diameter_change_mm": "Mean change in diameter (mm)",
}


def _pressure(kPa: float) -> str:
    return f"{kPa / MMHG:.4g} mmHg ({kPa:.3g} kPa)"


def reached(pressure: float | None, sweep: dict[str, Any]) -> str:
    """A failure pressure in words."""
    return f"{pressure:.0f} mmHg" if pressure is not None else f"above {max(sweep['pressure_mmHg']):.0f} mmHg"


def _answer(recovery: Recovery, summary: dict[str, Any]) -> list[page.Block]:
    intervals = (summary["uncertainty"] or {"intervals": {}})["intervals"]

    def tile(key: str, figure: str, words: str, style: str) -> tuple[str, str]:
        found = intervals.get(key)
        return figure, words + (f"; 90% within {found['low']:{style}} to {found['high']:{style}}" if found else "")

    tiles = [
        tile("p99_stress_kPa", f"{summary['p99_stress_kPa']:.0f} kPa", "Wall stress, 99th percentile", ".0f"),
        (f"{summary['peak_stress_kPa']:.0f} kPa", "Peak wall stress"),
        (
            f"{summary['max_outer_diameter_mm']:.3g} mm",
            "Largest diameter, " + ("with thrombus" if recovery.case.wall.thrombus else "of the lumen"),
        ),
    ]
    for name in recovery.criteria:
        tiles.append(tile(f"p99_{name}", f"{summary[name]['p99']:.2f}", f"{CRITERIA[name]}, 99th percentile", ".2f"))
    if failures := summary["sweep"] and summary["sweep"]["failure_pressure_mmHg"]:
        first = min((found["p99"] for found in failures.values() if found["p99"] is not None), default=None)
        tiles.append((reached(first, summary["sweep"]), "Pressure at which 1% of the wall reaches its strength"))
    distance, angle, branch = summary["peak_coordinates"].values()
    side = "the outer curve" if abs(angle) <= CURVE else "the inner curve" if abs(angle) >= 180 - CURVE else "the side"
    words = (
        f"The stress peaks {distance:.0f} mm from the inlet (end {summary['mesh']['inlet']}), on "
        f"{f'the branch to end {branch}' if branch else side}. The 99th percentile is exceeded on only 1% of the wall, "
        "and is the better figure for comparing patients."
    )
    return [page.Block("tiles", tiles), page.text(words + f" {CAUTION}" * bool(recovery.patient))]


def _segments(found: dict[str, dict[str, Any]]) -> page.Block:
    criteria = [name for name in CRITERIA if any(name in one for one in found.values())]
    header = ["Region", "From (mm)", "To (mm)", "Median (kPa)", "99th percentile", "Peak"]
    rows = [
        [
            name + " (within an end's zone)" * (not one["share_counted"]),
            round(one["from_mm"]),
            round(one["to_mm"]),
            *(round(one["principal_kPa"][level]) for level in ("median", "p99", "peak")),
            *(one[criterion]["p99"] for criterion in criteria),
        ]
        for name, one in found.items()
    ]
    return page.table(header + [CRITERIA[name] for name in criteria], rows, ".2f")


def _headline(summary: dict[str, Any]) -> page.Block:
    beyond, widening, ratio, error = (
        summary[k]
        for k in ("share_beyond_data", "distensibility_per_mmHg", "stress_over_strength", "equilibrium_error")
    )
    rows = [
        ("99th-percentile stress", f"{summary['p99_stress_kPa']:.4g} kPa"),
        (
            "Peak stress",
            f"{summary['peak_stress_kPa']:.4g} kPa, at {place(np.round(summary['peak_location_mm'], 1))} mm",
        ),
        ("Median stress", f"{summary['median_stress_kPa']:.4g} kPa"),
        (
            "Stress over strength",
            ratio and f"{ratio['p99']:.2f} at the 99th percentile, {ratio['peak']:.2f} at the peak",
        ),
        ("Largest diameter of the lumen in the image", f"{summary['max_diameter_mm']:.3g} mm"),
        ("Largest displacement from the image", f"{summary['max_displacement_mm']:.3g} mm"),
        (
            "Area distensibility, median",
            widening and f"{1e3 * widening:.3g} \N{MULTIPLICATION SIGN} 10\u207b\u00b3 / mmHg",
        ),
        ("Wall strained beyond the material's data", None if beyond is None else f"{beyond:.1%}"),
        ("Load carried by tissue support", f"{summary['support_share']:.1%}"),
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
        whole = (values / step).round().astype(int).tolist()
        title, unit = NAMES[name]
        shown.append({"name": title, "unit": unit, "step": step, "values": whole, "ticks": ticks.round(9).tolist()})
    return page.Block(
        "viewer",
        {
            "points": (1e4 * turned / (turned.max(0)[:2] / (1.45, 1)).max()).round().astype(int).tolist(),
            "peak": fields.peak,
            "faces": fields.faces.tolist(),
            "counted": fields.counted.astype(int).tolist(),
            "distance": where.distance.round().astype(int).tolist(),
            "angle": where.angle.round().astype(int).tolist(),
            "outline": edges[topology.twins(edges) < 0].tolist(),
            "outlined": np.repeat(marked, fields.faces.shape[1])[topology.twins(edges) < 0].tolist(),
            "fields": shown,
            "colours": RISING,
            "caption": "Means through the wall, drawn on its inner surface. Point to read a value, and drag to turn; "
            "Ctrl and the wheel zoom. The ring marks the peak, on either side."
            + " A red line surrounds what needs support from outside."
            * bool(len(marked)),
        },
    )


def _statistics(summary: dict[str, Any]) -> list[page.Block]:
    groups = {"wall mean": summary["stress_kPa"]}
    groups |= {f"layer {i + 1}{' (inner)' * (i == 0)}": layer for i, layer in enumerate(summary["layer_stress_kPa"])}
    rows = [[f"{STRESSES[name]} (kPa)", where, *groups[where][name].values()] for name in STRESSES for where in groups]
    rows += [[title, "wall mean", *summary[name].values()] for name, title in STRAINS.items()]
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
    return [
        page.table(["Place", "Location (mm)", "Area in compression (mm\u00b2)"], places),
        page.table(["Largest principal stress (kPa)", "Median", "99th percentile", "Peak"], rows),
    ] * bool(places)


def _unloaded(found: dict[str, Any]) -> list[page.Block]:
    if not found["found"]:
        return page.warnings([f"No unloaded shape was found: {found['reason']}. The results above do not need one."])
    words = (
        f"The unloaded shape (unloaded.vtu) lies up to {found['max_distance_mm']:.3g} mm from the image, and "
        "inflates back "
        f"to within {found['return_error_mm']:.2g} mm of it. Loaded from there, with no tissue support, the wall has a "
        f"99th-percentile stress of {found['p99_stress_kPa']:.4g} kPa "
        f"and a median of {found['median_stress_kPa']:.4g} kPa."
    )
    return [page.text(words)]


def _assumptions(recovery: Recovery, summary: dict[str, Any]) -> page.Block:
    case, wall = recovery.case, recovery.case.wall
    low, middle, high = np.quantile(wall.thickness, [0.01, 0.5, 0.99])
    imaged = (
        f"{_pressure(case.loading.imaged_at)}, with no support from outside" if case.loading.imaged_at else "unloaded"
    )
    moved = summary["end_motion"]
    acting = "on the imaged shape" if recovery.solution.shape_kept else "following the wall"
    acting += ", through porous thrombus" * case.loading.porous
    rows = [
        ("Geometry", " ".join([f"{wall.source}.", *wall.notes])),
        ("Imaged state", imaged),
        ("Pressure", f"{_pressure(case.loading.pressure)}, uniform and static, {acting}"),
        ("Thickness in the image", f"median {middle:.3g} mm; 98% from {low:.3g} to {high:.3g} mm"),
        *(
            (
                f"Material of the {p.name}",
                f"{p.law_name}, {p.material.provenance.source}: "
                + ", ".join(f"{name} = {value:.4g}" for name, value in p.material.parameters.items())
                + " (kPa, degrees)",
            )
            for p in case.parts
        ),
        ("Bulk modulus", f"{case.loading.bulk_modulus / 1e3:.4g} MPa"),
        ("Ends", f"{len(wall.ends)}, {case.loading.ends}" + (f"; end {moved['end']} moves" if moved else "")),
        (
            "Tissue support",
            f"{case.loading.support:.3g} kPa/mm, anchored at the image" if case.loading.support else "none",
        ),
        (
            "Strength",
            " and ".join(f"{x:.4g} kPa" for x in recovery.strength)
            or ("by Vande Geest's regression" if recovery.patient else "not stated"),
        ),
        ("Statistics", f"by area, over the {summary['share_counted']:.0%} of the wall that is away from the ends"),
        ("Axial prestretch", f"{case.loading.prestretch:g}"),
        ("Layers", "divided at " + ", ".join(f"{depth:.0%}" for depth in case.layers) + " of the thickness"),
        (
            "Not modelled",
            "thrombus, calcification, " * (not wall.thrombus)
            + "blood flow, residual stress, axial tethering, "
            + "root motion, " * (not moved)
            + "contact",
        ),
    ]
    return page.table(["Assumption", "Value"], rows)


def write_report(
    path: Path, recovery: Recovery, fields: WallFields, summary: dict[str, Any], figures: dict[str, page.Block]
) -> None:
    """Write report.html. The first sections print on two pages, and the rest are for the screen."""

    def drawn(prefix: str) -> list[page.Block]:
        return [block for name, block in figures.items() if name.startswith(prefix)]

    regions = summary["segments"]
    named = [*recovery.segments, *CURVES]
    first = {name: regions[name] for name in named[:PRINTED_SEGMENTS] if name in regions}
    printed = {
        "": [*_answer(recovery, summary), *page.warnings(summary["warnings"])],
        "Where the stress is": [figures["views"], figures["map"], _segments(first)],
        "Along the vessel": [figures["profile"]],
        "Assumptions": [_assumptions(recovery, summary)],
        "Methods": [page.text(summary["methods"])],
    }
    further = {
        "In three dimensions": [_viewer(fields)],
        "Further maps": drawn("map_"),
        "All regions": [_segments(regions)] * (len(regions) > len(first)),
        "Pressure and diameter": drawn("sweep"),
        "The sac": sac_section(recovery, summary, figures.get("sac")),
        "Support from outside": summary["outside_support"] and _outside_support(summary["outside_support"]),
        "Uncertainty": summary["uncertainty"] and _uncertainty(summary["uncertainty"]),
        "Stress and strain": [_headline(summary), *_statistics(summary)],
        "Unloaded shape": summary["unloaded"] and _unloaded(summary["unloaded"]),
        "Material": drawn("material_"),
        "Mesh and convergence": drawn("numerics"),
    }
    title = f"Wall stress of {recovery.case.wall.source} at {recovery.case.loading.pressure / MMHG:.4g} mmHg"
    page.write_page(path, title, printed | further, unprinted=further)
