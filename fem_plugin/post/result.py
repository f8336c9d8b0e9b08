"""A finished analysis, and its files."""

from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from dolfinx.mesh import Mesh
from mpi4py import MPI

from nnmat import progress
from nnmat.errors import InputError, place
from nnmat.fem_plugin.post.fields import WallFields, fields_of
from nnmat.fem_plugin.post.figures import plots_of, profile, unrolled, views
from nnmat.fem_plugin.post.files import results_in
from nnmat.fem_plugin.post.functions import Functions, functions_of
from nnmat.fem_plugin.post.methods import methods
from nnmat.fem_plugin.post.recovery import Recovery, measures
from nnmat.fem_plugin.post.report import reached, write_report
from nnmat.fem_plugin.prestress.inflation import Solution
from nnmat.fem_plugin.prestress.unloaded import Unloaded
from nnmat.fem_plugin.solver.ranks import on_root
from nnmat.io.output import write_json
from nnmat.io.page import write_plots
from nnmat.io.plots import figure_named
from nnmat.meshes import cells as topology
from nnmat.meshes.coordinates.segments import Bound, Segments
from nnmat.meshes.io.domain import Domain
from nnmat.meshes.wall.wall import Wall

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Of the prestretch's strain. A bend that nothing tethers straightens a little, and sheds its axial tension.
PRESTRETCH_LOST = 0.25


def _support_warning(found: dict[str, Any]) -> str:
    kinds = {"dent": "a dent", "compression": "wall in compression"}
    places = sorted(found["places"], key=lambda item: item["kind"] != "dent")
    named = [f"{kinds[item['kind']]} at {place(np.round(item['location_mm']) + 0)} mm" for item in places[:3]]
    where = "; ".join(named) + (f"; and {len(places) - 3} more" if len(places) > 3 else "")
    if found["shape_kept"]:
        words = (
            f"A bare wall could not hold the imaged shape ({where or 'it would buckle as a whole'}). Something outside "
            "the model, such as thrombus or the spine, must hold it. The stress is that on the imaged shape, with no "
            "displacement, and so without the few percent that widening adds."
        )
    else:
        words = (
            f"The wall is in compression ({where}). Something outside the model, such as thrombus or the spine, "
            "probably holds it; here the wall carries the pressure alone."
        )
    if places and found["stress_kPa_without"]:
        words += (
            f" The 99th-percentile stress is {found['stress_kPa_with']['p99']:.4g} kPa with the {found['share']:.0%} "
            f"of the wall that is marked, and {found['stress_kPa_without']['p99']:.4g} kPa without it."
        )
    return words


@dataclass(frozen=True, eq=False)
class Result:
    """A converged analysis. `unloaded` is the stress-free shape, the reason why none was found, or None."""

    recovery: Recovery
    comm: MPI.Comm
    unloaded: Unloaded | str | None = None
    uncertainty: dict[str, Any] | None = None
    sweep: dict[str, Any] | None = None

    @property
    def wall(self) -> Wall:
        """The wall, as imaged."""
        return self.recovery.case.wall

    @property
    def solution(self) -> Solution:
        """The displacement at the wall's points, and the stress and deformation in its cells."""
        return self.recovery.solution

    def __repr__(self) -> str:
        return f"<Result of {self.wall.source} at {self.recovery.case.loading.pressure:.4g} kPa>"

    def to_dolfinx(self, mesh: Domain | Mesh | None = None) -> Functions:
        """The prestrain, displacement and stress on a domain or mesh of this wall; by default on a new one."""
        mesh = self.wall.to_dolfinx(self.comm) if mesh is None else mesh
        return functions_of(self.wall, self.solution, mesh.mesh if isinstance(mesh, Domain) else mesh)

    @cached_property
    def fields(self) -> WallFields:
        """The wall-mean fields on the wall's inner surface, with its coordinates."""
        return fields_of(self.recovery)

    def segment(self, start: Bound, stop: Bound) -> dict[str, Any]:
        """The statistics of the main vessel between two distances from the inlet, or two points."""
        return self.recovery.regional(Segments.parse({"segment": (start, stop)}, None, 1.0).of(self.wall)["segment"])

    def figure(self, name: str, field: str | None = None) -> Figure:
        """A figure of the report, by its file's name. "views", "map" and "profile" can show another `field`."""
        kinds = {"views": views, "map": unrolled, "profile": profile}
        if name in kinds:
            return kinds[name](self.fields, field or "principal").figure()
        if field:
            raise InputError(f'no figure "{name}" that takes a field')
        return figure_named(plots_of(self.recovery, self.fields, self.summary), name)

    def _unloaded_summary(self) -> dict[str, Any] | None:
        if not isinstance(self.unloaded, Unloaded):
            return {"found": False, "reason": self.unloaded} if self.unloaded else None
        other = Recovery(self.recovery.case, self.unloaded.solution)
        return {
            "found": True,
            "return_error_mm": self.unloaded.return_error,
            "max_distance_mm": float(topology.length(self.unloaded.wall.points - self.wall.points).max()),
            **{f"{name}_stress_kPa": value for name, value in other.statistics(other.stress["principal"]).items()},
        }

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        case = self.recovery.case
        wall = self.wall
        figures = self.recovery.summary()
        warnings = list(dict.fromkeys(remark for part in case.parts for remark in part.material.remarks))
        if (figures["share_beyond_data"] or 0) > 0.05:
            warnings.append(f"{figures['share_beyond_data']:.0%} of the wall is strained beyond the material's data.")
        if figures["outside_support"]:
            warnings.insert(0, _support_warning(figures["outside_support"]))
        if figures["equilibrium_error"] is None:
            reason = "under conditions of your own" if case.loading.is_custom else "on so few cells; use smaller ones"
            warnings.append(f"Equilibrium could not be checked {reason}.")
        elif figures["equilibrium_error"] > 0.02:
            warnings.append(f"The stresses miss equilibrium by {figures['equilibrium_error']:.1%}; use smaller cells.")
        if figures["peak_stress_kPa"] > 1.8 * figures["p99_stress_kPa"]:
            warnings.append(
                f"The peak is a local concentration, on a wall {wall.thickness[self.recovery.peak]:.2g} mm thick, "
                "and depends on "
                "the mesh. Compare patients by the 99th percentile."
            )
        if (patient := self.recovery.patient) and not self.recovery.strength and None in astuple(patient):
            warnings.append(
                "The strength lacks --sex or --family-history, and takes the middle of each that is missing."
            )
        asked, found = case.loading.prestretch, figures["imaged_axial_stretch"]
        if asked != 1 and abs(found - asked) > PRESTRETCH_LOST * abs(asked - 1):
            warnings.append(
                f"The median axial stretch in the image is {found:.3g}, not {asked:.3g}. With nothing to tether it, "
                "only a straight vessel keeps a prestretch. In a bend or a sac, "
                "equilibrium sets the axial stress."
            )
        if self.sweep and self.sweep["no_equilibrium_mmHg"]:
            warnings.append(f"The sweep found no equilibrium at {self.sweep['no_equilibrium_mmHg'][0]:.4g} mmHg.")
        moved = case.loading.end_motion and case.loading.end_motion.on(wall)
        if not wall.interior.any():
            warnings.append("The vessel is so short that its held ends affect all of it.")
        summary = {
            "geometry": wall.source,
            "pressure_kPa": case.loading.pressure,
            "imaged_at_kPa": case.loading.imaged_at,
            "synthetic_material": any(part.material.provenance.synthetic for part in case.parts),
            "warnings": warnings,
            **figures,
            "uncertainty": self.uncertainty,
            "sweep": self.sweep,
            "prestretch": case.loading.prestretch,
            "end_motion": {"end": moved[0], "displacement_mm": moved[1].tolist()} if moved else None,
            "unloaded": self._unloaded_summary(),
            "materials": {
                part.name: {"law": part.law_name, "source": part.material.provenance.source, **part.material.parameters}
                for part in case.parts
            },
            "ends": case.loading.ends,
            "support_kPa_per_mm": case.loading.support,
            "bulk_modulus_kPa": case.loading.bulk_modulus,
            "strength_kPa": list(self.recovery.strength),
            "mesh": {
                "cells": len(wall.cells),
                "cell_type": "hexahedra" if wall.cells.shape[1] == 8 else "quadratic tetrahedra",
                "unknowns": self.solution.unknowns,
                "ends": len(wall.ends),
                "end_locations_mm": [wall.points[end].mean(0).tolist() for end in wall.ends],
                "inlet": int(wall.end_numbers[wall.centreline.ends[0]]),
                "least_quality": float(topology.quality(wall.points, wall.cells).min()),
                "median_thickness_mm": float(np.median(wall.thickness)),
                "notes": wall.notes,
            },
            "solver": {
                "engine": case.engine,
                "iterations": len(self.solution.history),
                "factorisations": self.solution.factorisations,
            },
        }
        return summary | {"methods": methods(self.recovery, summary)}

    def __str__(self) -> str:
        s = self.summary
        error = "not checked" if s["equilibrium_error"] is None else f"{s['equilibrium_error']:.2%}"
        lines = [
            f"{s['geometry']}: stress {s['p99_stress_kPa']:.4g} kPa at the 99th percentile, {s['peak_stress_kPa']:.4g} "
            f"kPa at the peak, {s['median_stress_kPa']:.4g} kPa median; equilibrium error {error}"
        ]
        if self.wall.thrombus:
            lines.append(
                f"Outer diameter {s['max_outer_diameter_mm']:.3g} mm, with {s['thrombus_volume_ml']:.3g} ml of thrombus"
            )
        if self.recovery.patient:
            lines.append(
                "Rupture index {p99:.2f} at the 99th percentile, and {peak:.2f} at the peak".format(
                    **s["rupture_index"]
                )
            )
        for name in self.recovery.segments:
            found = s["segments"][name]["principal_kPa"]
            lines.append(f"{name}: {found['p99']:.4g} kPa at the 99th percentile, {found['median']:.4g} kPa median")
        for name, found in (self.sweep or {"failure_pressure_mmHg": {}})["failure_pressure_mmHg"].items():
            lines.append(f"{name} reaches 1 at the 99th percentile: {reached(found['p99'], s['sweep'])}")
        for name, item in (s["uncertainty"] or {"intervals": {}})["intervals"].items():
            lines.append(
                f"{name}: 90% within {item['low']:.4g} to {item['high']:.4g}; dominant input: {item['dominant']}"
            )
        if isinstance(self.unloaded, str):
            lines.append(f"No unloaded shape was found: {self.unloaded}.")
        return "\n".join([*self.wall.notes, *lines, *s["warnings"]])

    def _cell_data(self) -> dict[str, np.ndarray]:
        recovery, foot = self.recovery, self.wall.foot
        optional = {
            "stress_over_strength": None if recovery.over_strength is None else recovery.over_strength[foot],
            "tsai_hill": None if recovery.tsai_hill is None else recovery.tsai_hill[foot],
            "rupture_index": None
            if recovery.rupture_index is None
            else recovery.rupture_index[foot] * self.wall.in_wall,
            "strength_kPa": None if recovery.local_strength is None else recovery.local_strength[foot],
            "thrombus_thickness_mm": self.wall.thrombus and self.wall.thrombus.thickness[foot],
            "beyond_data": None if recovery.beyond_data is None else recovery.beyond_data.astype(np.uint8),
            "synthetic_material": np.ones(len(foot), np.uint8) if self.summary["synthetic_material"] else None,
        }
        return {
            "cauchy_kPa": self.solution.cauchy.reshape(-1, 9),
            **{f"{name}_kPa": values for name, values in measures(self.solution.cauchy, self.solution.F).items()},
            **{f"wall_mean_{name}_kPa": values[foot] * self.wall.in_wall for name, values in recovery.stress.items()},
            **recovery.cell_strain,
            "distance_mm": self.wall.coordinates.distance[foot],
            "angle_deg": self.wall.coordinates.angle[foot],
            "branch": self.wall.coordinates.branch[foot],
            "needs_support": recovery.needs_support[foot].astype(np.uint8),
            "counted": (recovery.counted[foot] & self.wall.in_wall).astype(np.uint8),
            **{name: values for name, values in optional.items() if values is not None},
        }

    def _write(self, folder: Path) -> None:
        progress.step("Writing the report")
        with results_in(folder, but=folder / self.wall.source) as aside:
            self.wall.write(aside / "wall.vtu", {"displacement_mm": self.solution.displacement}, self._cell_data())
            if isinstance(self.unloaded, Unloaded):
                marks = {name: values for name, values in self._cell_data().items() if name == "synthetic_material"}
                self.unloaded.wall.write(aside / "unloaded.vtu", cell_data=marks)
            self.fields.save(aside / "surface.npz")
            figures = write_plots(aside / "figures", plots_of(self.recovery, self.fields, self.summary))
            write_report(aside / "report.html", self.recovery, self.fields, self.summary, figures)
            write_json(aside / "summary.json", self.summary)

    def write(self, folder: str | Path) -> Path:
        """Write the report, its figures and the fields, and return the report's path. Call it on every rank."""
        on_root(self.comm, lambda: self._write(Path(folder)))
        return Path(folder) / "report.html"
