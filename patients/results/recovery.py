"""From a solution to what is reported: wall means, percentiles, diameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nnmat.fem_plugin.model.case import Case
from nnmat.fem_plugin.prestress.dents import Patch, compressed_patches
from nnmat.fem_plugin.prestress.solution import Solution
from nnmat.materials.material import orthonormal_axes
from nnmat.meshes import cells as topology
from nnmat.meshes.coordinates.aneurysms import Aneurysm
from nnmat.meshes.coordinates.centreline import Centreline, equivalent_diameter
from nnmat.meshes.coordinates.landmarks import DIAPHRAGM
from nnmat.meshes.wall.wall import Wall
from nnmat.patients.results.equilibrium import Imbalance, imbalance
from nnmat.patients.results.registry import CRITERIA, FIELDS
from nnmat.patients.results.rupture import NORMAL_DIAMETER, Patient
from nnmat.patients.results.sac import lumen_diameters
from nnmat.patients.results.statistics import Patches, Statistics, statistics

PATCH = 2.5  # wall thicknesses, the radius of the patch whose mean is the peak: stress evens out over less than that
STRETCH_MARGIN = 0.05  # of the tested strain: so little extrapolation is within a fit's own scatter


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
    aneurysms: Sequence[Aneurysm] = ()
    segments: dict[str, np.ndarray] = field(default_factory=dict)
    """The lumen faces of each segment that the user has named."""

    def __repr__(self) -> str:
        return f"<Recovery of {self.wall.source}>"

    @property
    def wall(self) -> Wall:
        """As imaged."""
        return self.case.wall

    @property
    def strength(self) -> list[float]:
        """None, one for the largest principal stress, or a circumferential, an axial and perhaps a shear one."""
        return self.case.loading.strength

    @property
    def synthetic(self) -> bool:
        """Whether any material rests on synthetic data."""
        return any(part.material.provenance.synthetic for part in self.case.parts)

    @cached_property
    def patient(self) -> Patient | None:
        """Given for an abdominal aneurysm, whose strength then follows from its shape.

        A vessel with neither an aneurysm nor an arch counts as one if it has thrombus, or if the user says so.
        """
        s, necks = self.case.loading, [one.neck + self.wall.inset for one in self.aneurysms if one.site == "abdominal"]
        told = self.wall.thrombus or s.sex or s.family_history is not None or s.normal_diameter
        if not (necks or (told and not self.aneurysms and not self.wall.landmarks.arch)):
            return None
        return Patient(s.sex and s.sex == "male", s.family_history, s.normal_diameter or [*necks, NORMAL_DIAMETER][0])

    @cached_property
    def fields(self) -> dict[str, np.ndarray]:
        """Those of `FIELDS` that apply."""
        return {name: values for name, one in FIELDS.items() if (values := one.of(self)) is not None}

    def through_wall(self, values: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
        """The mean of a field of cells (cells, ...) under each lumen face; NaN where none of `cells` lies."""
        columns, flat = self.wall.columns, values.reshape(len(values), -1)
        weight = np.ones((len(flat), 1)) if cells is None else cells[:, None].astype(float)
        with np.errstate(invalid="ignore"):
            return (columns @ (flat * weight) / (columns @ weight)).reshape(-1, *values.shape[1:])

    def stresses(self, cells: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """The measures of the stress averaged through the wall, or through some of its cells."""
        cauchy = self.through_wall(self.solution.cauchy, cells)
        F = self.solution.F[self.wall.lumen_cells]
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

    @property
    def criteria(self) -> dict[str, np.ndarray]:
        """The fields that are 1 where the wall fails."""
        return {name: values for name, values in self.fields.items() if name in CRITERIA}

    @cached_property
    def local_strength(self) -> np.ndarray | None:
        """The strength at each face, in kPa. It is NaN where the regression for abdominal aneurysms does not hold."""
        if self.patient is None or self.strength:
            return None
        wall, where = self.wall, self.wall.coordinates
        widths = np.interp(where.distance, self.centreline.distance, wall.outer_diameter) * (where.branch == 0)
        ratios = np.where(wall.landmarks.past_arch(where.distance) > DIAPHRAGM, widths, np.nan)
        ratios /= self.patient.normal_diameter
        for one in self.aneurysms:
            neck = self.case.loading.normal_diameter or one.neck + wall.inset
            ratios[one.faces] = widths[one.faces] / neck if one.site == "abdominal" else np.nan
        return self.patient.strength(wall.thrombus.thickness if wall.thrombus else 0 * widths, ratios)

    @cached_property
    def rupture_index(self) -> np.ndarray | None:
        """Wall-mean stress over that strength."""
        return None if self.local_strength is None else self.stress["principal"] / self.local_strength

    @cached_property
    def lumen_diameter(self) -> np.ndarray:
        """The diameter of the blood at each station, in the image."""
        thrombus = self.wall.thrombus
        return lumen_diameters(thrombus, self.centreline) if thrombus else self.centreline.diameter

    @cached_property
    def counted(self) -> np.ndarray:
        """The lumen faces that statistics cover: all but the zones at the ends, unless nothing else is left."""
        interior = self.wall.interior
        return interior if interior.any() else ~interior

    @cached_property
    def unheld(self) -> list[Patch]:
        """What something outside the model must hold: dents and, if the wall would buckle, all in compression."""
        patches = compressed_patches(self.wall, self.solution.imaged_cauchy) if self.case.loading.imaged_at else []
        return [patch for patch in patches if patch.dent or self.solution.held]

    @cached_property
    def needs_support(self) -> np.ndarray:
        """The lumen faces of those patches, and of the zones that they disturb."""
        return np.any([np.zeros_like(self.counted), *(patch.faces for patch in self.unheld)], axis=0)

    @cached_property
    def imbalance(self) -> Imbalance:
        """How far the stresses are from balancing the loads."""
        return imbalance(self.case, self.solution)

    @cached_property
    def patch_radius(self) -> float:
        """In mm."""
        return PATCH * float(np.median(self.wall.thickness))

    @cached_property
    def _patches(self) -> Patches:
        return Patches(topology.centres(self.wall.points, self.wall.lumen), self.wall.areas, self.patch_radius)

    def chosen(self, faces: np.ndarray | None) -> np.ndarray:
        """Of some lumen faces, those that are counted, unless none is."""
        return self.counted if faces is None else faces & self.counted if (faces & self.counted).any() else faces

    def statistics(self, values: np.ndarray, faces: np.ndarray | None = None) -> Statistics:
        """Of a field on some lumen faces, by area. NaN is left out, unless there is nothing else."""
        chosen = self.chosen(faces)
        chosen = known if (known := chosen & np.isfinite(values)).any() else chosen
        found = statistics((values := np.nan_to_num(values))[chosen], self.wall.areas[chosen])
        # A small sac's 99th percentile can exceed any patch's mean, and the whole vessel's peak is never below a sac's.
        sacs = [one.faces & chosen for one in self.aneurysms] if faces is None else []
        peaks = [self.statistics(values, own)["peak"] for own in sacs if own.any()]
        return {**found, "peak": max(found["p99"], self._patches.highest(values, chosen)[0], *peaks)}

    def peak(self, values: np.ndarray, faces: np.ndarray | None = None) -> int:
        """The face at the centre of the patch where a field peaks."""
        chosen = self.chosen(faces)
        return self._patches.highest(values, known if (known := chosen & np.isfinite(values)).any() else chosen)[1]

    def regional(self, faces: np.ndarray) -> dict[str, Any]:
        """The figures of some lumen faces, for each field that has a value there."""
        wall, line, chosen = self.wall, self.centreline, self.chosen(faces)
        fields = {FIELDS[name].key(name): values for name, values in self.fields.items()}
        distance, main = wall.coordinates.distance[faces], (wall.coordinates.branch[faces] == 0).any()
        within = line.closed & (line.distance >= distance.min()) & (line.distance <= distance.max()) & main
        return {
            "from_mm": float(distance.min()),
            "to_mm": float(distance.max()),
            "area_mm2": float(wall.areas[faces].sum()),
            "share_counted": float(np.average(self.counted[faces], weights=wall.areas[faces])),
            "max_diameter_mm": float(line.diameter[within].max()) if within.any() else None,
            **{
                name: {
                    **self.statistics(values, faces),
                    "mean": float(np.average(values[own], weights=wall.areas[own])),
                }
                for name, values in fields.items()
                if (own := chosen & np.isfinite(values)).any()
            },
        }

    @property
    def centreline(self) -> Centreline:
        """The centreline of the imaged lumen."""
        return self.wall.centreline

    @cached_property
    def loaded_diameter(self) -> np.ndarray:
        """The diameter of each imaged cross-section, at the case's pressure."""
        wall, outlines = self.wall, self.centreline.outlines
        lumen, points = wall.lumen_surface(), outlines.reshape(-1, 3)
        moved = lumen.interpolate(self.solution.displacement[np.unique(wall.lumen)], points)
        return equivalent_diameter(outlines + moved.reshape(outlines.shape))
