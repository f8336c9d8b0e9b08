"""The report of a wall stress analysis."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np

from nnmat import units
from nnmat.errors import place
from nnmat.fem_plugin.post.recovery import Recovery, quantile
from nnmat.fem_plugin.post.sac_report import sac_section
from nnmat.io import page
from nnmat.laws.material import Material
from nnmat.mechanics.sheet import stretches_at
from nnmat.meshes import cells as topology

MMHG = units.STRESS["mmHg"]
STRESSES = {
    "principal": "Largest principal stress",
    "circumferential": "Circumferential stress",
    "axial": "Axial stress",
    "von_mises": "Von Mises stress",
}
STRAINS = {"strain": "Green strain from the stress-free state", "strain_from_image": "Green strain from the image"}
SAMPLED = {
    "p99_stress_kPa": "99th-percentile stress (kPa)",
    "p99_strain": "99th-percentile strain",
    "p99_stress_over_strength": "99th-percentile stress over strength",
    "p99_rupture_index": "99th-percentile rupture index",
    "diameter_change_mm": "Mean change in diameter (mm)",
}


def _pressure(kPa: float) -> str:
    return f"{kPa / MMHG:.4g} mmHg ({kPa:.3g} kPa)"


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


def _viewer(recovery: Recovery, summary: dict[str, Any]) -> page.Block:
    wall = recovery.case.wall
    points, faces = topology.compact(wall.points, wall.lumen)
    axes = np.linalg.svd(points - points.mean(0), full_matrices=False)[2]
    axes[2] = np.cross(axes[0], axes[1])
    turned = np.vstack([points, summary["peak_location_mm"]]) @ axes.T
    turned -= (turned.max(0) + turned.min(0)) / 2
    turned = (turned / (turned.max(0)[:2] / (1.35, 1)).max()).round(4)
    shown = [(STRESSES[name], "kPa", values) for name, values in recovery.stress.items()]
    shown += [(STRAINS[name], "", values) for name, values in recovery.strain.items()]
    shown += [] if recovery.over_strength is None else [("Stress over strength", "", recovery.over_strength)]
    shown += [("Displacement", "mm", topology.length(recovery.solution.displacement)[wall.lumen].mean(1))]
    if recovery.local_strength is not None and recovery.rupture_index is not None:
        shown += [("Rupture index", "", recovery.rupture_index), ("Strength", "kPa", recovery.local_strength)]
    shown += [("Thrombus thickness", "mm", wall.thrombus.thickness)] if wall.thrombus else []
    shown += [("Thickness", "mm", wall.thickness)]
    marked = np.flatnonzero(recovery.needs_support)
    edges = topology.half_edges(faces[marked])
    fields = []
    for name, unit, values in shown:
        low, high = (quantile(values, wall.areas, share) for share in (0.002, 0.995))
        rounded = values.round(1 if unit == "kPa" else 4).tolist()
        fields.append({"name": name, "unit": unit, "values": rounded, "low": min(low, 0.0), "high": high})
    return page.Block(
        "viewer",
        {
            "points": turned[:-1].tolist(),
            "peak": turned[-1].tolist(),
            "faces": faces.tolist(),
            "counted": recovery.counted.astype(int).tolist(),
            "outline": edges[topology.twins(edges) < 0].tolist(),
            "outlined": np.repeat(marked, faces.shape[1])[topology.twins(edges) < 0].tolist(),
            "fields": fields,
            "colours": matplotlib.colormaps["viridis"](np.linspace(0, 1, 128), bytes=True)[:, :3].tolist(),
            "caption": "Means through the wall, drawn on its inner surface. Drag to turn; Ctrl and the wheel zoom. The "
            "ring marks the peak, on either side. Pale zones, next to the ends, are left out of the statistics."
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


def _along(recovery: Recovery) -> page.Block:
    wall, line = recovery.case.wall, recovery.centreline
    station = np.where(recovery.counted, line.stations(wall.points[wall.lumen].mean(1)), -1)
    rings = [recovery.stress["principal"][(abs(station - i) <= 1) & (station >= 0)] for i in range(len(line.points))]
    levels = np.array(
        [np.quantile(ring, [0.05, 0.5, 0.95, 1]) if len(ring) else np.full(4, np.nan) for ring in rings]
    ).T
    with page.figure(2, 1, width=9.5, height=2.3) as (figure, ((top,), (bottom,))):
        top.fill_between(line.distance, levels[0], levels[2], alpha=0.25, lw=0, label="5th to 95th percentile")
        top.plot(line.distance, levels[1], label="median")
        top.plot(line.distance, levels[3], "C3", lw=0.8, label="greatest")
        top.set(ylabel="principal stress (kPa)", ylim=(0, None))
        bottom.plot(line.distance, line.diameter, label="imaged")
        bottom.plot(
            line.distance, recovery.loaded_diameter, label=f"at {recovery.case.loading.pressure / MMHG:.4g} mmHg"
        )
        if wall.thrombus:
            bottom.plot(line.distance, recovery.lumen_diameter, "C3", label="the lumen alone")
        bottom.set(xlabel="distance from the widest end (mm)", ylabel="diameter inside the wall (mm)")
        bottom.sharex(top)
        for axis in (top, bottom):
            axis.legend(loc="upper left", bbox_to_anchor=(1, 1))
        return page.image(
            figure, "Wall-mean stress around, and area-equivalent diameter of, the main vessel's cross-sections."
        )


def _materials(recovery: Recovery, summary: dict[str, Any]) -> list[page.Block]:
    blocks = []
    stress = np.linspace(0, 1, 40)[:, None] ** 2 * max(1.3 * summary["p99_stress_kPa"], 1.0)
    for part in (
        part
        for part in recovery.case.parts
        if isinstance(part.material, Material) and recovery.case.wall.in_wall[part.cells].any()
    ):
        material, reached = part.known, recovery.stretches[part.cells]
        with page.figure(1, 2, width=4.7) as (figure, (axes,)):
            for ratio, name in ((1, 1), "equal stresses"), ((1, 0.5), "as in a closed tube, 2 : 1"):
                curve = stretches_at(material.law, material.weights, stress * ratio)
                for i, axis in enumerate(axes):
                    axis.plot(curve[:, i], stress[:, 0] * ratio[i], label=name)
            for i, (axis, name) in enumerate(zip(axes, ("circumferential", "axial"))):
                axis.axvspan(
                    *np.quantile(reached[:, i], [0.01, 0.99]), color="C2", alpha=0.15, lw=0, label="98% of the cells"
                )
                for j, limit in enumerate(
                    material.provenance.stretch_range[i] if material.provenance.stretch_range else ()
                ):
                    axis.axvline(limit, color="gray", ls=":", label=None if j else "limits of the data")
                axis.set(xlabel=f"{name} stretch", ylabel=f"{name} Cauchy stress (kPa)")
            axes[0].legend()
            blocks.append(page.image(figure, f"The {part.name}: {material.law.name}, {material.provenance.source}."))
    return blocks


def _numerics(recovery: Recovery, summary: dict[str, Any]) -> list[page.Block]:
    wall = recovery.case.wall
    mesh = summary["mesh"]
    history = recovery.solution.history
    with page.figure(1, 2, width=4.7, height=2.4) as (figure, ((left, right),)):
        left.hist(topology.quality(wall.points, wall.cells), bins=np.linspace(0, 1.0001, 41))
        left.set(xlabel="scaled Jacobian (1 is a box)", ylabel="cells")
        shares, residuals = np.reshape(history, (-1, 2)).T
        right.plot(np.arange(len(history)) + 1, np.log10(np.maximum(residuals, 1e-16)), "o-")
        for i in np.flatnonzero(np.diff(shares, prepend=1)):
            right.annotate(
                f" {shares[i]:.0%} of the load", (i + 1, np.log10(max(residuals[i], 1e-16))), va="bottom", size=7
            )
        right.set(xlabel="Newton iteration", ylabel="log10 of the relative residual")
        right.xaxis.get_major_locator().set_params(integer=True)
        caption = (
            f"{mesh['cells']:,} {mesh['cell_type']}, {mesh['unknowns']:,} unknowns; least scaled Jacobian "
            f"{mesh['least_quality']:.2g}. Converged in {len(history)} iterations."
        )
        return [page.image(figure, caption)]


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
        "(mesh and prestress). Errors of segmentation, and of the assumptions below, are not included."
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
        ("Ends", f"{len(wall.ends)}, {case.loading.ends}"),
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
        ("Layers", "divided at " + ", ".join(f"{depth:.0%}" for depth in case.layers) + " of the thickness"),
        (
            "Not modelled",
            "thrombus, calcification, " * (not wall.thrombus)
            + "blood flow, residual stress, axial tethering, root motion, contact",
        ),
    ]
    return page.table(["Assumption", "Value"], rows)


def write_report(path: Path, recovery: Recovery, summary: dict[str, Any]) -> None:
    """Write report.html."""
    sections = {
        "": [*page.warnings(summary["warnings"]), _viewer(recovery, summary), _headline(summary)],
        "The sac": sac_section(recovery, summary),
        "Support from outside": summary["outside_support"] and _outside_support(summary["outside_support"]),
        "Uncertainty": summary["uncertainty"] and _uncertainty(summary["uncertainty"]),
        "Along the vessel": [_along(recovery)],
        "Stress and strain": _statistics(summary),
        "Unloaded shape": summary["unloaded"] and _unloaded(summary["unloaded"]),
        "Material": _materials(recovery, summary),
        "Mesh and convergence": _numerics(recovery, summary),
        "Assumptions": [_assumptions(recovery, summary)],
    }
    title = f"Wall stress of {recovery.case.wall.source} at {recovery.case.loading.pressure / MMHG:.4g} mmHg"
    page.write_page(path, title, {heading: blocks for heading, blocks in sections.items() if blocks})
