"""A finished analysis, and its files."""

import tempfile
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from dolfinx.mesh import Mesh
from mpi4py import MPI

from nnmat.errors import place
from nnmat.fem_plugin.post.functions import Functions, functions_of
from nnmat.fem_plugin.post.recovery import Recovery, measures
from nnmat.fem_plugin.prestress.inflation import Solution
from nnmat.fem_plugin.prestress.unloaded import Unloaded
from nnmat.fem_plugin.solver.ranks import on_root
from nnmat.io.output import write_json
from nnmat.meshes import cells as topology
from nnmat.meshes.io.domain import Domain
from nnmat.meshes.wall.wall import Wall

# The files of a result, each with words that tell it from a user's file of that name.
FILES = {
    "wall.vtu": b'Name="wall_mean_principal_kPa"',
    "unloaded.vtu": b'Name="thickness_mm"',
    "report.html": b"Made by nnmat",
    "summary.json": b'"p99_stress_kPa"',
}


def remove_results(folder: Path, names: Iterable[str] = FILES, *, but: Path | None = None) -> None:
    """Remove what an earlier run wrote into a folder, and nothing else."""
    summary = folder / "summary.json"
    had_unloaded = summary.is_file() and b'"return_error_mm"' in summary.read_bytes()
    for file in (folder / name for name in names if had_unloaded or name != "unloaded.vtu"):
        if file.is_file() and not (but and file.resolve() == but.resolve()) and FILES[file.name] in file.read_bytes():
            file.unlink()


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
        peak = np.where(self.recovery.counted, self.recovery.stress["principal"], -np.inf).argmax()
        if figures["peak_stress_kPa"] > 1.8 * figures["p99_stress_kPa"]:
            warnings.append(
                f"The peak is a local concentration, on a wall {wall.thickness[peak]:.2g} mm thick, and depends on "
                "the mesh. Compare patients by the 99th percentile."
            )
        if (patient := self.recovery.patient) and not self.recovery.strength and None in astuple(patient):
            warnings.append(
                "The strength lacks --sex or --family-history, and takes the middle of each that is missing."
            )
        if not wall.interior.any():
            warnings.append("The vessel is so short that its held ends affect all of it.")
        return {
            "geometry": wall.source,
            "pressure_kPa": case.loading.pressure,
            "imaged_at_kPa": case.loading.imaged_at,
            "synthetic_material": any(part.material.provenance.synthetic for part in case.parts),
            "warnings": warnings,
            **figures,
            "uncertainty": self.uncertainty,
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
            "needs_support": recovery.needs_support[foot].astype(np.uint8),
            "counted": (recovery.counted[foot] & self.wall.in_wall).astype(np.uint8),
            **{name: values for name, values in optional.items() if values is not None},
        }

    def _write(self, folder: Path) -> None:
        from nnmat.fem_plugin.post.report import write_report

        folder.mkdir(parents=True, exist_ok=True)
        # Everything is made aside first, so that a failure leaves an earlier result whole.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as name:
            aside = Path(name)
            self.wall.write(aside / "wall.vtu", {"displacement_mm": self.solution.displacement}, self._cell_data())
            if isinstance(self.unloaded, Unloaded):
                marks = {name: values for name, values in self._cell_data().items() if name == "synthetic_material"}
                self.unloaded.wall.write(aside / "unloaded.vtu", cell_data=marks)
            write_report(aside / "report.html", self.recovery, self.summary)
            write_json(aside / "summary.json", self.summary)
            if not (aside / "unloaded.vtu").exists():
                remove_results(folder, ["unloaded.vtu"], but=folder / self.wall.source)
            for file in FILES:
                if (aside / file).exists():
                    (aside / file).replace(folder / file)

    def write(self, folder: str | Path) -> Path:
        """Write wall.vtu, summary.json and report.html, and return the report's path. Call it on every rank."""
        on_root(self.comm, lambda: self._write(Path(folder)))
        return Path(folder) / "report.html"
