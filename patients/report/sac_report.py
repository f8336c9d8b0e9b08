"""The report's section on thrombus: its sizes, its stress, and a cut through it."""

import numpy as np

from nnmat.io import page
from nnmat.io.plots import Panel, Patches, Plot, Scale, round_ticks
from nnmat.meshes import cells as topology
from nnmat.patients.results.recovery import Recovery, measures
from nnmat.patients.results.summary import Summary

THROMBUS_COLOUR, CALCIUM_COLOUR = (0.72, 0.66, 0.6), (0.1, 0.1, 0.1)


def cuts(recovery: Recovery) -> Plot:
    """Two cuts through a sac with thrombus."""
    import pyvista

    wall, line = recovery.case.wall, recovery.centreline
    grid = pyvista.UnstructuredGrid({12 if wall.cells.shape[1] == 8 else 10: wall.cells}, wall.points)
    grid.cell_data["cell"] = np.arange(len(wall.cells))
    sacs = [one.widest for one in recovery.aneurysms if not one.branch]
    widest = [*sacs, int(np.where(line.closed, line.diameter, 0).argmax())][0]
    centre, along = line.outlines[widest].mean(0), topology.unit(np.gradient(line.points, axis=0)[widest])
    thickest = wall.points[wall.lumen[wall.thrombus.thickness.argmax() if wall.thrombus else 0]].mean(0)
    across = topology.unit(np.cross(along, thickest - centre))
    stress = measures(recovery.solution.cauchy, recovery.solution.F)["principal"]
    scale = Scale("Principal stress in the wall (kPa)", round_ticks(0, np.quantile(stress[wall.in_wall], 0.995)))
    shares = wall.fields.get("solid_share", np.ones(len(stress)))[:, None]
    hard = wall.fields.get("calcification", 0 * stress)[:, None]
    fill = 1 - (shares - hard) * np.subtract(1, THROMBUS_COLOUR) - hard * np.subtract(1, CALCIUM_COLOUR)
    rgb, panels = np.where(wall.in_wall[:, None], scale.rgb(stress), 255 * fill), list[Panel]()
    for normal, title in (along, "Across the widest place"), (across, "Along the sac"):
        cut = grid.slice(normal, origin=centre, generate_triangles=True)
        frame = np.array([across if normal is along else along, np.cross(across, along)])
        patches = Patches(((cut.points - centre) @ frame.T)[cut.regular_faces], rgb[cut.cell_data["cell"]])
        panels.append(Panel([patches], title=title, bare=True, scale=scale if panels else None))
    return Plot([panels], "Two cuts through the imaged sac. Thrombus is grey-brown, and calcification black.", 260)


def sac_section(s: Summary, cut: page.Block | None) -> list[page.Block]:
    """Nothing, unless the vessel has thrombus."""
    if not s.wall.thrombus:
        return []
    sizes = [
        ("Largest outer diameter, as segmented", f"{s.max_outer_diameter_mm:.3g} mm"),
        ("Volume inside the wall", f"{s.sac_volume_ml:.3g} ml"),
        ("Volume of the lumen", f"{s.lumen_volume_ml:.3g} ml"),
        ("Volume of thrombus", f"{s.thrombus_volume_ml:.3g} ml"),
        ("Thickest thrombus", f"{s.max_thrombus_thickness_mm:.3g} mm"),
    ]
    rows = [
        [f"Principal stress in the cells of the {name} (kPa)", *found.values()]
        for name, found in (s.region_stress_kPa or {}).items()
    ]
    return [
        *([cut] if cut else []),
        page.table(["Size", "Value"], sizes),
        page.table(["Quantity", "Median", "99th percentile", "Peak"], rows, ".3g"),
    ]
