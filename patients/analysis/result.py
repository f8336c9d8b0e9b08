"""A finished analysis, and its files."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from dolfinx.mesh import Mesh
from mpi4py import MPI

from nnmat import progress
from nnmat.errors import InputError
from nnmat.fem_plugin.prestress.functions import Functions, functions_of
from nnmat.fem_plugin.prestress.unloaded import Unloaded
from nnmat.fem_plugin.solver.ranks import on_root
from nnmat.io.mpl import drawn, figure_named
from nnmat.io.output import write_json
from nnmat.io.page import write_plots
from nnmat.io.writer import writing
from nnmat.meshes import cells as topology
from nnmat.meshes.coordinates.segments import between
from nnmat.meshes.io.domain import Domain
from nnmat.patients.options import Bound, bounds
from nnmat.patients.report import remarks
from nnmat.patients.report.figures import plots_of, profile, unrolled, views
from nnmat.patients.report.methods import assumptions, methods
from nnmat.patients.report.report import Member, write_report
from nnmat.patients.results.fields import WallFields, fields_of
from nnmat.patients.results.overlay import write_surface, write_volume
from nnmat.patients.results.recovery import Recovery, measures
from nnmat.patients.results.registry import FIELDS
from nnmat.patients.results.summary import Summary, entry

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The keys that summary.json has for some options.
STATED = {
    "pressure_kPa": "pressure",
    "imaged_at_kPa": "imaged_at",
    "prestretch": "prestretch",
    "ends": "ends",
    "support_kPa_per_mm": "support",
    "bulk_modulus_kPa": "bulk_modulus",
    "strength_kPa": "strength",
}


@dataclass(frozen=True, eq=False, repr=False)
class Result(Summary):
    """A converged analysis. `unloaded` is the stress-free shape, the reason why none was found, or None."""

    unloaded: Unloaded | str | None
    comm: MPI.Comm

    def __repr__(self) -> str:
        return f"<Result of {self.wall.source} at {self.settings.pressure:.4g} kPa>"

    def __str__(self) -> str:
        failed = [f"No unloaded shape was found: {self.unloaded}."] if isinstance(self.unloaded, str) else []
        return "\n".join([*self.wall.notes, *remarks.headlines(self), *failed, *self.warnings])

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader must be told."""
        return list(remarks.warnings(self))

    @cached_property
    def fields(self) -> WallFields:
        """The wall-mean fields on the wall's inner surface, with its coordinates."""
        return fields_of(self.recovery)

    def to_dolfinx(self, mesh: Domain | Mesh | None = None) -> Functions:
        """The prestrain, displacement and stress on a domain or mesh of this wall; by default on a new one."""
        mesh = self.wall.to_dolfinx(self.comm) if mesh is None else mesh
        return functions_of(self.wall, self.solution, mesh.mesh if isinstance(mesh, Domain) else mesh)

    def segment(self, start: Bound, stop: Bound) -> dict[str, Any]:
        """The statistics of the main vessel between two distances from the inlet, or two points."""
        return self.recovery.regional(between(self.wall, bounds((start, stop), "a segment"), "the segment"))

    def figure(self, name: str, field: str | None = None) -> Figure:
        """A figure of the report, by its file's name. "views", "map" and "profile" can show another `field`."""
        kinds = {"views": views, "map": unrolled, "profile": profile}
        if name in kinds:
            return drawn(kinds[name](self.fields, field or "principal"))
        if field:
            raise InputError(f'no figure "{name}" that takes a field')
        return figure_named(plots_of(self, self.fields), name)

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
        return {
            "geometry": self.wall.source,
            "frame": self.wall.frame,
            "synthetic_material": self.recovery.synthetic,
            "warnings": self.warnings,
            **{name: self.statistics.get(name) for name, field in FIELDS.items() if not field.unit},
            **{name: getattr(self, name) for name, one in vars(Summary).items() if isinstance(one, entry)},
            "uncertainty": self.uncertainty,
            "sweep": self.sweep,
            "unloaded": self._unloaded_summary(),
            **{key: getattr(self.settings, name) for key, name in STATED.items()},
            "assumptions": assumptions(self),
            "methods": methods(self),
        }

    def _cell_data(self) -> dict[str, np.ndarray | None]:
        """Every array that a result can have; None where it does not apply."""
        recovery, wall, foot = self.recovery, self.wall, self.wall.foot
        arrays: dict[str, np.ndarray | None] = {"cauchy_kPa": self.solution.cauchy.reshape(-1, 9)}
        arrays |= {f"{name}_kPa": values for name, values in measures(self.solution.cauchy, self.solution.F).items()}
        for name, field in FIELDS.items():
            values, own = recovery.fields.get(name), wall.in_wall if field.prefix or field.criterion else 1
            arrays[field.prefix + field.key(name)] = None if values is None else values[foot] * own
        return arrays | {
            **recovery.cell_strain,
            "distance_mm": wall.coordinates.distance[foot],
            "angle_deg": wall.coordinates.angle[foot],
            "branch": wall.coordinates.branch[foot],
            "aneurysm": self.fields.aneurysms[foot],
            "needs_support": recovery.needs_support[foot].astype(np.uint8),
            "counted": (recovery.counted[foot] & wall.in_wall).astype(np.uint8),
            "beyond_data": None if recovery.beyond_data is None else recovery.beyond_data.astype(np.uint8),
            "synthetic_material": np.ones(len(foot), np.uint8) if recovery.synthetic else None,
        }

    def _write(self, folder: Path, inputs: Iterable[Path], member: Member | None) -> None:
        progress.step("Writing the report")
        every = self._cell_data()
        arrays = {name: values for name, values in every.items() if values is not None}
        # If the wall was read from a result, that result's fields are no part of this one.
        own = {name: values for name, values in self.wall.fields.items() if name not in {*every, "displacement_mm"}}
        with writing(folder, "stress", [*self.wall.files, *inputs]) as aside:
            replace(self.wall, fields=own).write(
                aside / "wall.vtu", {"displacement_mm": self.solution.displacement}, arrays
            )
            if isinstance(self.unloaded, Unloaded):
                marks = {name: values for name, values in arrays.items() if name == "synthetic_material"}
                replace(self.unloaded.wall, fields=own).write(aside / "unloaded.vtu", cell_data=marks)
            self.fields.save(aside / "surface.npz")
            write_surface(aside / "wall_surface.vtk", self.fields)
            write_volume(aside, self.wall, self.fields["principal"], self.settings.scale)
            figures = write_plots(aside, plots_of(self, self.fields))
            write_report(aside / "report.html", self, self.fields, figures, self.summary["unloaded"], member)
            write_json(aside / "summary.json", self.summary)

    def write(self, folder: str | Path, *, inputs: Iterable[Path] = (), member: Member | None = None) -> Path:
        """Write the report, its figures and the fields, and return the report's path. Call it on every rank.

        An earlier result in the folder is replaced, but none of its files that is the wall's or one of `inputs`.
        A study names its `member`, and the report then leads back to the index.
        """
        on_root(self.comm, lambda: self._write(Path(folder), inputs, member))
        return Path(folder) / "report.html"
