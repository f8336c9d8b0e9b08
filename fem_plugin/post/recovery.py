"""From a solution to what is reported: wall means, percentiles, diameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nnmat import units
from nnmat.fem_plugin.model.case import Case
from nnmat.fem_plugin.post.equilibrium import equilibrium_error
from nnmat.fem_plugin.post.rupture import Patient, tsai_hill
from nnmat.fem_plugin.post.sac import lumen_diameters, sizes
from nnmat.fem_plugin.prestress.dents import Patch, compressed_patches
from nnmat.fem_plugin.prestress.inflation import Solution
from nnmat.laws.material import orthonormal_axes
from nnmat.meshes import cells as topology
from nnmat.meshes.coordinates.centreline import Centreline, equivalent_diameter
from nnmat.meshes.coordinates.segments import CURVES

STRETCH_MARGIN = 0.05  # of the tested strain: so little extrapolation is within a fit's own scatter


def quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """A weighted quantile, continuous in the values."""
    order = np.argsort(values)
    return float(np.interp(share * weights.sum(), np.cumsum(weights[order]) - weights[order] / 2, values[order]))


def _statistics(values: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    return {
        "median": quantile(values, weights, 0.5),
        "p99": quantile(values, weights, 0.99),
        "peak": float(values.max()),
    }


def measures(cauchy: np.ndarray, F: np.ndarray) -> dict[str, np.ndarray]:
    """Scalar stresses in kPa. The circumferential and axial directions are those that F (n, 3, 3) leads to."""
    axes = orthonormal_axes(F[..., 0], F[..., 1])
    principal = np.linalg.eigvalsh(cauchy)
    local = axes.mT @ cauchy @ axes
    mises = np.sqrt(((principal - np.roll(principal, 1, axis=1)) ** 2).sum(1) / 2)
    return {
        "principal": principal[:, 2],
        "circumferential": local[:, 0, 0],
        "axial": local[:, 1, 1],
        "von_mises": mises,
        "shear": np.abs(local[:, 0, 1]),
    }


@dataclass(frozen=True, eq=False)
class Recovery:
    """The fields of a solved case. Those of the lumen's faces are means through the wall."""

    case: Case
    solution: Solution
    strength: Sequence[float] = ()
    """None, one for the largest principal stress, or a circumferential, an axial and perhaps a shear one, in kPa."""
    patient: Patient | None = None
    """Given for an abdominal aneurysm, whose strength then follows from its shape."""
    segments: dict[str, np.ndarray] = field(default_factory=dict)
    """The lumen faces of each segment that the user has named."""

    def __repr__(self) -> str:
        return f"<Recovery of {self.case.wall.source}>"

    def through_wall(self, values: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
        """The mean of a field of cells (cells, ...) under each lumen face; NaN where none of `cells` lies."""
        columns, flat = self.case.wall.columns, values.reshape(len(values), -1)
        weight = np.ones((len(flat), 1)) if cells is None else cells[:, None].astype(float)
        with np.errstate(invalid="ignore"):
            return (columns @ (flat * weight) / (columns @ weight)).reshape(-1, *values.shape[1:])

    def stresses(self, cells: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """The measures of the stress averaged through the wall, or through some of its cells."""
        cauchy = self.through_wall(self.solution.cauchy, cells)
        F = self.solution.F[self.case.wall.lumen_cells]
        return {
            name: np.where(np.isnan(cauchy[:, 0, 0]), np.nan, v)
            for name, v in measures(np.nan_to_num(cauchy), F).items()
        }

    @cached_property
    def stress(self) -> dict[str, np.ndarray]:
        """The wall-mean stresses."""
        return self.stresses()

    @cached_property
    def cell_strain(self) -> dict[str, np.ndarray]:
        """The largest principal Green strain in the wall's plane, from the stress-free state and from the image."""
        plane = self.solution.F[..., :2]
        from_image = plane @ np.linalg.inv(np.linalg.qr(self.solution.imaged_F[..., :2], mode="r"))
        return {
            name: (np.linalg.eigvalsh(F.mT @ F)[:, 1] - 1) / 2
            for name, F in (("strain", plane), ("strain_from_image", from_image))
        }

    @cached_property
    def strain(self) -> dict[str, np.ndarray]:
        """The wall means of `cell_strain`."""
        return {name: self.through_wall(values) for name, values in self.cell_strain.items()}

    @cached_property
    def stretches(self) -> np.ndarray:
        """Each cell's circumferential and axial stretch from the stress-free state (cells, 2)."""
        return np.linalg.norm(self.solution.F[..., :2], axis=1)

    @cached_property
    def beyond_data(self) -> np.ndarray | None:
        """Whether each cell is stretched farther than its material was tested. None if no material came from data.

        Shortening does not count: fibres are then slack, whatever the law has learned.
        """
        tested = [(p.cells, np.array(r)) for p in self.case.parts if (r := p.material.provenance.stretch_range)]
        beyond = np.zeros(len(self.stretches), dtype=bool)
        for cells, limits in tested:
            beyond[cells] = (self.stretches[cells] > limits[:, 1] + STRETCH_MARGIN * (limits[:, 1] - 1)).any(1)
        return beyond if tested else None

    @cached_property
    def over_strength(self) -> np.ndarray | None:
        """Wall-mean stress over strength; with two strengths, the larger of the two ratios."""
        names = ["principal"] if len(self.strength) == 1 else ["circumferential", "axial"]
        ratios = [self.stress[name] / strength for name, strength in zip(names, self.strength)]
        return np.max(ratios, axis=0) if ratios else None

    @cached_property
    def tsai_hill(self) -> np.ndarray | None:
        """The Tsai-Hill index of the wall-mean stress, if the strength has directions."""
        return tsai_hill(self.stress, self.strength) if len(self.strength) > 1 else None

    @property
    def criteria(self) -> dict[str, np.ndarray]:
        """The fields that apply, of those that are 1 where the wall fails."""
        index = None if self.strength else self.rupture_index
        known = {"stress_over_strength": self.over_strength, "tsai_hill": self.tsai_hill, "rupture_index": index}
        return {name: values for name, values in known.items() if values is not None}

    @cached_property
    def local_strength(self) -> np.ndarray | None:
        """The strength of an abdominal aneurysm at each face, in kPa. A branch counts as of normal width."""
        if self.patient is None:
            return None
        wall, line = self.case.wall, self.centreline
        station = line.stations(wall.points[wall.lumen].mean(1))
        diameters = np.where(station < 0, 0, line.diameter[station] + (2 * wall.thrombus.inset if wall.thrombus else 0))
        return self.patient.strength(wall.thrombus.thickness if wall.thrombus else 0 * diameters, diameters)

    @cached_property
    def rupture_index(self) -> np.ndarray | None:
        """Wall-mean stress over the local strength, or over the strength that was stated."""
        if self.strength or self.local_strength is None:
            return self.over_strength
        return self.stress["principal"] / self.local_strength

    @cached_property
    def lumen_diameter(self) -> np.ndarray:
        """The diameter of the blood at each station, in the image."""
        thrombus = self.case.wall.thrombus
        return lumen_diameters(thrombus, self.centreline) if thrombus else self.centreline.diameter

    def _by_region(self) -> dict[str, dict[str, float]]:
        """The largest principal stress in each part's own cells, by volume."""
        wall, principal = self.case.wall, np.linalg.eigvalsh(self.solution.cauchy)[:, 2]
        volumes, counted = topology.volumes(wall.points, wall.cells), self.counted[wall.foot]
        chosen = {part.name: part.cells[counted[part.cells]] for part in self.case.parts}
        return {name: _statistics(principal[cells], volumes[cells]) for name, cells in chosen.items() if len(cells)}

    @cached_property
    def counted(self) -> np.ndarray:
        """The lumen faces that statistics cover: all but the zones at the ends, unless nothing else is left."""
        interior = self.case.wall.interior
        return interior if interior.any() else ~interior

    @cached_property
    def unheld(self) -> list[Patch]:
        """What something outside the model must hold: dents and, if the wall buckles, all that is in compression."""
        patches = compressed_patches(self.case.wall, self.solution.imaged_cauchy) if self.case.loading.imaged_at else []
        return [patch for patch in patches if patch.dent or self.solution.shape_kept]

    @cached_property
    def needs_support(self) -> np.ndarray:
        """The lumen faces of those patches, and of the zones that they disturb."""
        return np.any([np.zeros_like(self.counted), *(patch.faces for patch in self.unheld)], axis=0)

    def statistics(self, values: np.ndarray) -> dict[str, float]:
        """The median and the 99th percentile, by area, and the peak of a field of lumen faces. NaN is left out."""
        counted = self.counted & np.isfinite(values)
        if not counted.any():
            return {}
        return _statistics(values[counted], self.case.wall.areas[counted])

    def regional(self, faces: np.ndarray) -> dict[str, Any]:
        """The figures of some lumen faces. Those in the zones at the ends are left out, unless there is no other."""
        wall, line = self.case.wall, self.centreline
        chosen = faces & self.counted if (faces & self.counted).any() else faces
        fields = {f"{name}_kPa": values for name, values in self.stress.items()} | self.strain | self.criteria
        distance, main = wall.coordinates.distance[faces], (wall.coordinates.branch[faces] == 0).any()
        within = line.closed & (line.distance >= distance.min()) & (line.distance <= distance.max()) & main
        return {
            "from_mm": float(distance.min()),
            "to_mm": float(distance.max()),
            "area_mm2": float(wall.areas[faces].sum()),
            "share_counted": float(np.average(self.counted[faces], weights=wall.areas[faces])),
            "max_diameter_mm": float(line.diameter[within].max()) if within.any() else None,
            **{
                name: _statistics(values[chosen], wall.areas[chosen])
                | {"mean": float(np.average(values[chosen], weights=wall.areas[chosen]))}
                for name, values in fields.items()
            },
        }

    def _regions(self) -> dict[str, dict[str, Any]]:
        """The user's segments, the two curves, each segment's part of those, and the branches."""
        where = self.case.wall.coordinates
        curves = dict(zip(CURVES, (where.outer_curve, where.inner_curve)))
        regions: dict[str, np.ndarray] = {}
        for name, faces in self.segments.items():
            regions |= {name: faces} | {f"{name}, {side}": faces & curve for side, curve in curves.items()}
        regions |= curves | {f"branch to end {end}": where.branch == end for end in np.unique(where.branch) if end}
        return {name: self.regional(faces) for name, faces in regions.items() if faces.any()}

    @property
    def centreline(self) -> Centreline:
        """The centreline of the imaged lumen."""
        return self.case.wall.centreline

    @cached_property
    def peak(self) -> int:
        """The counted face with the largest principal stress."""
        return int(np.where(self.counted, self.stress["principal"], -np.inf).argmax())

    @cached_property
    def loaded_diameter(self) -> np.ndarray:
        """The diameter of each imaged cross-section, at the case's pressure.

        Where the shape is kept, it follows from the rise in circumferential strain.
        """
        wall, outlines = self.case.wall, self.centreline.outlines
        lumen, points = wall.lumen_surface(), outlines.reshape(-1, 3)
        if self.solution.shape_kept:
            gain = self.through_wall(self.stretches[:, 0] / topology.length(self.solution.imaged_F[..., 0]))
            around = gain[lumen.closest(points)[0] % len(gain)].reshape(len(outlines), -1)
            return self.centreline.diameter * np.median(around, axis=1)
        moved = lumen.interpolate(self.solution.displacement[np.unique(wall.lumen)], points)
        return equivalent_diameter(outlines + moved.reshape(outlines.shape))

    def _outside_support(self) -> dict[str, Any] | None:
        if not (self.unheld or self.solution.shape_kept):
            return None
        return {
            "shape_kept": self.solution.shape_kept,
            "share": float(np.average(self.needs_support, weights=self.case.wall.areas)),
            "places": [
                {"kind": "dent" if p.dent else "compression", "location_mm": p.location.tolist(), "area_mm2": p.area}
                for p in self.unheld
            ],
            "stress_kPa_with": self.statistics(self.stress["principal"]),
            "stress_kPa_without": self.statistics(np.where(self.needs_support, np.nan, self.stress["principal"])),
        }

    def _support_share(self) -> float:
        wall, u = self.case.wall, self.solution.displacement
        outward = np.vdot(u[wall.outer].mean(1), topology.area_vectors(wall.points, wall.outer))
        pushed = self.case.loading.pressure * topology.length(topology.area_vectors(wall.points + u, wall.lumen)).sum()
        return float(self.case.loading.support * outward / pushed) if pushed else 0.0

    def summary(self) -> dict[str, Any]:
        """The figures of summary.json that follow from the fields."""
        case, wall, line = self.case, self.case.wall, self.centreline
        principal = self.statistics(self.stress["principal"])
        layer = np.searchsorted(case.layers, wall.depth)
        place = wall.points[wall.lumen[self.peak]].mean(0)
        rise = (case.loading.pressure - case.loading.imaged_at) / units.MMHG
        sound = line.closed if line.closed.any() else ~line.closed
        widening = np.median((self.loaded_diameter[sound] / line.diameter[sound]) ** 2 - 1)
        volumes = topology.volumes(wall.points, wall.cells)
        by_layer = [self.stresses(layer == i) for i in range(len(case.layers) + 1)]
        return {
            **{f"{name}_stress_kPa": principal[name] for name in ("p99", "peak", "median")},
            "peak_location_mm": place.tolist(),
            "peak_coordinates": {
                "distance_mm": float(wall.coordinates.distance[self.peak]),
                "angle_deg": float(wall.coordinates.angle[self.peak]),
                "branch": int(wall.coordinates.branch[self.peak]),
            },
            "max_displacement_mm": float(topology.length(self.solution.displacement).max()),
            "equilibrium_error": equilibrium_error(case, self.solution.displacement, self.solution.cauchy),
            "outside_support": self._outside_support(),
            "stress_kPa": {name: self.statistics(values) for name, values in self.stress.items()},
            "layer_stress_kPa": [{name: self.statistics(v) for name, v in stress.items()} for stress in by_layer],
            **{name: self.statistics(values) for name, values in self.strain.items()},
            "stress_over_strength": None if self.over_strength is None else self.statistics(self.over_strength),
            "tsai_hill": None if self.tsai_hill is None else self.statistics(self.tsai_hill),
            "segments": self._regions(),
            "imaged_axial_stretch": self.statistics(self.through_wall(topology.length(self.solution.imaged_F[..., 1])))[
                "median"
            ],
            "share_beyond_data": None
            if self.beyond_data is None
            else float(np.average(self.beyond_data, weights=volumes * wall.in_wall)),
            "share_counted": float(np.average(self.counted, weights=wall.areas)),
            "support_share": self._support_share(),
            **sizes(wall, line, self.lumen_diameter, sound),
            "rupture_index": None if self.rupture_index is None else self.statistics(self.rupture_index),
            "region_stress_kPa": self._by_region() if len(case.parts) > 1 else None,
            "distensibility_per_mmHg": float(widening / rise) if rise and not self.solution.shape_kept else None,
            "centreline": {
                "distance_mm": line.distance.round(3).tolist(),
                "imaged_diameter_mm": line.diameter.round(4).tolist(),
                "lumen_diameter_mm": self.lumen_diameter.round(4).tolist(),
                "loaded_diameter_mm": self.loaded_diameter.round(4).tolist(),
            },
        }
