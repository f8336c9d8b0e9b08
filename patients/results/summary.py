"""The figures of an analysis. Each `entry` is a typed attribute of the result, and a key of summary.json."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from nnmat import units
from nnmat.fem_plugin.prestress.solution import Solution
from nnmat.meshes import cells as topology
from nnmat.meshes.coordinates.chart import CURVES
from nnmat.meshes.wall.wall import Wall
from nnmat.options import Settings
from nnmat.patients.results.aneurysms import AneurysmFigures, figures_of
from nnmat.patients.results.recovery import Recovery
from nnmat.patients.results.statistics import Statistics, statistics


class entry[T](cached_property[T]):
    """A figure that is worked out once, and that summary.json holds under the same name."""


class Mesh(TypedDict):
    """`inlet` is the number of the end from which distances count."""

    cells: int
    cell_type: str
    unknowns: int
    ends: int
    end_locations_mm: list[list[float]]
    inlet: int
    least_quality: float
    median_thickness_mm: float
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Summary:
    """Stress is the largest principal value of the mean through the wall, unless a name says otherwise."""

    recovery: Recovery
    uncertainty: dict[str, Any] | None
    sweep: dict[str, Any] | None

    @property
    def wall(self) -> Wall:
        """The wall, as imaged."""
        return self.recovery.wall

    @property
    def solution(self) -> Solution:
        """The displacement at the wall's points, and the stress and deformation in its cells."""
        return self.recovery.solution

    @property
    def settings(self) -> Settings:
        """The value of each option, in mm and kPa."""
        return self.recovery.case.loading

    @cached_property
    def _sound(self) -> np.ndarray:
        closed = self.wall.centreline.closed
        return closed if closed.any() else ~closed

    @cached_property
    def _peak(self) -> int:
        return self.recovery.peak(self.recovery.stress["principal"])

    @entry
    def aneurysms(self) -> list[AneurysmFigures]:
        """The most dilated first; none in a normal vessel."""
        return [figures_of(one, self.recovery) for one in self.recovery.aneurysms]

    @entry
    def statistics(self) -> dict[str, Statistics]:
        """Of each field, by area."""
        return {name: self.recovery.statistics(values) for name, values in self.recovery.fields.items()}

    @entry
    def p99_stress_kPa(self) -> float:
        """The stress that 1% of the wall exceeds."""
        return self.statistics["principal"]["p99"]

    @entry
    def peak_stress_kPa(self) -> float:
        """The highest mean over a patch."""
        return self.statistics["principal"]["peak"]

    @entry
    def median_stress_kPa(self) -> float:
        """The stress that half of the wall exceeds."""
        return self.statistics["principal"]["median"]

    @entry
    def peak_location_mm(self) -> list[float]:
        """In the file's axes."""
        return self.wall.points[self.wall.lumen[self._peak]].mean(0).tolist()

    @entry
    def peak_coordinates(self) -> dict[str, float]:
        """In the wall's coordinates."""
        where, peak = self.wall.coordinates, self._peak
        return {
            "distance_mm": float(where.distance[peak]),
            "angle_deg": float(where.angle[peak]),
            "branch": int(where.branch[peak]),
        }

    @entry
    def max_displacement_mm(self) -> float:
        """From the image."""
        return float(topology.length(self.solution.displacement).max())

    @entry
    def equilibrium_error(self) -> float | None:
        """None if no patch could be checked."""
        return self.recovery.imbalance.worst

    @entry
    def outside_support(self) -> dict[str, Any] | None:
        """The wall that something outside the model must hold."""
        recovery, stress = self.recovery, self.recovery.stress["principal"]
        if not (recovery.unheld or self.solution.held):
            return None
        return {
            "held": self.solution.held,
            "share": float(np.average(recovery.needs_support, weights=self.wall.areas)),
            "places": [
                {"kind": "dent" if p.dent else "compression", "location_mm": p.location.tolist(), "area_mm2": p.area}
                for p in recovery.unheld
            ],
            "stress_kPa_with": self.statistics["principal"],
            "stress_kPa_without": recovery.statistics(np.where(recovery.needs_support, np.nan, stress)),
        }

    @entry
    def stress_kPa(self) -> dict[str, Statistics]:
        """Each measure of stress."""
        return {name: self.statistics[name] for name in self.recovery.stress}

    @entry
    def layer_stress_kPa(self) -> list[dict[str, Statistics]]:
        """The same in each layer, or in each half of the wall, from the lumen outward."""
        layer = np.searchsorted(depths := list(self.settings.interfaces) or [0.5], self.wall.depth)
        layers = (self.recovery.stresses(layer == i) for i in range(len(depths) + 1))
        return [{name: self.recovery.statistics(values) for name, values in one.items()} for one in layers]

    @entry
    def region_stress_kPa(self) -> dict[str, Statistics] | None:
        """With several materials, the stress in each one's own cells, by volume."""
        if len(parts := self.recovery.case.parts) == 1:
            return None
        wall, principal = self.wall, np.linalg.eigvalsh(self.solution.cauchy)[:, 2]
        volumes, counted = topology.volumes(wall.points, wall.cells), self.recovery.counted[wall.foot]
        chosen = {part.name: part.cells[counted[part.cells]] for part in parts}
        return {name: statistics(principal[cells], volumes[cells]) for name, cells in chosen.items() if len(cells)}

    @entry
    def rupture_index(self) -> Statistics | None:
        """Over the regression's strength, or over one that was stated."""
        return self.statistics.get("rupture_index") or self.statistics.get("stress_over_strength")

    @entry
    def segments(self) -> dict[str, dict[str, Any]]:
        """The user's segments, the two curves, each segment's part of those, and the branches."""
        where, regions = self.wall.coordinates, dict[str, np.ndarray]()
        curves = dict(zip(CURVES, (where.outer_curve, where.inner_curve)))
        for name, faces in self.recovery.segments.items():
            regions |= {name: faces} | {f"{name}, {side}": faces & curve for side, curve in curves.items()}
        regions |= curves | {f"branch to end {end}": where.branch == end for end in np.unique(where.branch) if end}
        return {name: self.recovery.regional(faces) for name, faces in regions.items() if faces.any()}

    @entry
    def imaged_axial_stretch(self) -> float:
        """The median."""
        return self.recovery.statistics(self.wall.columns @ topology.length(self.solution.imaged_F[..., 1]))["median"]

    @entry
    def share_beyond_data(self) -> float | None:
        """Of the wall's volume. None if no material came from data."""
        wall, beyond = self.wall, self.recovery.beyond_data
        if beyond is None:
            return None
        return float(np.average(beyond, weights=topology.volumes(wall.points, wall.cells) * wall.in_wall))

    @entry
    def share_counted(self) -> float:
        """The area away from the ends."""
        return float(np.average(self.recovery.counted, weights=self.wall.areas))

    @entry
    def support_share(self) -> float:
        """The part of the pressure that the tissue around carries."""
        wall, u = self.wall, self.solution.displacement
        outward = np.vdot(u[wall.outer].mean(1), topology.area_vectors(wall.points, wall.outer))
        pushed = self.settings.pressure * topology.length(topology.area_vectors(wall.points + u, wall.lumen)).sum()
        return float(self.settings.support * outward / pushed) if pushed else 0.0

    @entry
    def max_diameter_mm(self) -> float:
        """Of the blood, by equal area."""
        return float(self.recovery.lumen_diameter[self._sound].max())

    @entry
    def max_outer_diameter_mm(self) -> float:
        """Of the surface that was segmented around blood and thrombus."""
        return float(self.wall.outer_diameter[self._sound].max())

    @entry
    def sac_volume_ml(self) -> float:
        """Inside the wall."""
        return self.wall.lumen_surface().volume / 1e3

    @entry
    def thrombus_volume_ml(self) -> float:
        """Without calcification."""
        return self.wall.thrombus.volume / 1e3 if self.wall.thrombus else 0.0

    @entry
    def calcification_volume_ml(self) -> float:
        """Inside the wall."""
        return self.wall.thrombus.calcified / 1e3 if self.wall.thrombus else 0.0

    @entry
    def lumen_volume_ml(self) -> float:
        """Of the blood."""
        return self.sac_volume_ml - self.thrombus_volume_ml - self.calcification_volume_ml

    @entry
    def max_thrombus_thickness_mm(self) -> float:
        """Zero with none."""
        return float(self.wall.thrombus.thickness.max()) if self.wall.thrombus else 0.0

    @entry
    def distensibility_per_mmHg(self) -> float | None:
        """The median relative change of the area inside the wall, over the change of pressure."""
        rise = (self.settings.pressure - self.settings.imaged_at) / units.MMHG
        widening = np.median((self.recovery.loaded_diameter / self.wall.centreline.diameter)[self._sound] ** 2 - 1)
        return float(widening / rise) if rise else None

    @entry
    def centreline(self) -> dict[str, list[float]]:
        """Diameters along the main vessel."""
        return {
            "distance_mm": self.wall.centreline.distance.round(3).tolist(),
            "imaged_diameter_mm": self.wall.centreline.diameter.round(4).tolist(),
            "lumen_diameter_mm": self.recovery.lumen_diameter.round(4).tolist(),
            "loaded_diameter_mm": self.recovery.loaded_diameter.round(4).tolist(),
        }

    @entry
    def strength_inputs(self) -> dict[str, Any] | None:
        """What the regression of strength was given."""
        patient, settings = self.recovery.patient, self.settings
        if not patient or settings.strength:
            return None
        return {
            "sex": settings.sex,
            "family_history": patient.family_history,
            "normal_diameter_mm": patient.normal_diameter,
        }

    @entry
    def end_motion(self) -> dict[str, Any] | None:
        """The end that moves, and by how much."""
        moved = self.recovery.case.end_motion
        return {"end": moved[0], "displacement_mm": moved[1].tolist()} if moved else None

    @entry
    def materials(self) -> dict[str, dict[str, Any]]:
        """Each part's law, source and parameters."""
        return {
            part.name: {"law": part.law_name, "source": part.material.provenance.source, **part.material.parameters}
            for part in self.recovery.case.parts
        }

    @entry
    def mesh(self) -> Mesh:
        """What was solved on."""
        wall = self.wall
        return {
            "cells": len(wall.cells),
            "cell_type": "hexahedra" if wall.cells.shape[1] == 8 else "quadratic tetrahedra",
            "unknowns": self.solution.unknowns,
            "ends": len(wall.ends),
            "end_locations_mm": [wall.points[end].mean(0).tolist() for end in wall.ends],
            "inlet": int(wall.end_numbers[wall.centreline.ends[0]]),
            "least_quality": float(topology.quality(wall.points, wall.cells).min()),
            "median_thickness_mm": float(np.median(wall.thickness)),
            "notes": wall.notes,
        }

    @entry
    def solver(self) -> dict[str, Any]:
        """The effort."""
        effort = {"iterations": len(self.solution.history), "factorisations": self.solution.factorisations}
        return {"engine": self.settings.engine, **effort}
