"""A vessel's wall: its cells, its surfaces and ends, and its circumferential, axial and radial axes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import igl
import numpy as np
from scipy import sparse

from nnmat.errors import InputError, place
from nnmat.materials.material import orthonormal_axes
from nnmat.meshes import cells as topology
from nnmat.meshes.cells import length, unit
from nnmat.meshes.coordinates.centreline import Centreline, centreline
from nnmat.meshes.coordinates.chart import Coordinates, coordinates
from nnmat.meshes.coordinates.landmarks import Landmarks, landmarks
from nnmat.meshes.io.source import OWN, TAG_FIELDS, Grid
from nnmat.meshes.surface.triangles import Surface, flow_potential

if TYPE_CHECKING:
    from mpi4py import MPI

    from nnmat.meshes.io.domain import Domain

NEAR = 0.25  # of the vessel's extent: a point that is farther from every end is in another unit or frame


@dataclass(frozen=True, eq=False)
class Thrombus:
    """The faces that the blood wets, their cells, the true lumen, the thickness over each of the wall's inner faces,
    and the volumes of thrombus and of calcification in mm^3.

    The wall's inner surface lies `inset` inside the outer one that was given.
    """

    wetted: np.ndarray
    wetted_cells: np.ndarray
    lumen: Surface
    thickness: np.ndarray
    volume: float
    calcified: float = 0.0
    inset: float = 0.0


@dataclass(frozen=True, eq=False)
class Wall:
    """Hexahedra or tetrahedra in VTK's node order, in mm.

    `lumen` and `outer` are faces whose normals point away from the blood. `ends` lists the nodes of each end.
    By cell: `axes` (3, 3) has the three axes as columns, `depth` runs from 0 at the lumen to 1 outside,
    and `foot` is the lumen face under it. By lumen face: `thickness`, and the rows of `columns`, which
    average a field of cells through the wall. By node: `roots`, the point of the lumen under it.
    """

    points: np.ndarray
    cells: np.ndarray
    lumen: np.ndarray
    lumen_cells: np.ndarray
    outer: np.ndarray
    ends: list[np.ndarray]
    axes: np.ndarray
    depth: np.ndarray
    foot: np.ndarray
    thickness: np.ndarray
    columns: sparse.csr_array
    roots: np.ndarray
    source: str = "a wall"
    files: tuple[Path, ...] = ()
    """Those that it was read from, which no output may replace."""
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    """The input's scalar fields and tags, by cell."""
    notes: list[str] = field(default_factory=list)
    """What was done to the input."""
    thrombus: Thrombus | None = None
    """With thrombus, `lumen` is the wall's inner surface. The cells inside it are in no column, and are marked in the
    field "thrombus". "solid_share" is the part of each that is not blood, and "calcification" the part that is that."""
    frame: str | None = None
    """LPS or RAS, if its file says which way the patient lies."""
    grid: Grid | None = None
    """That of the segmentation which it was made of."""
    grown: bool = False
    """Whether nnmat chose its cells."""
    inlet: Sequence[float] | None = None
    """A point near the end from which distances count. By default that is the widest end."""

    @cached_property
    def in_wall(self) -> np.ndarray:
        """Which cells are the wall's own, and not thrombus or calcification inside it."""
        return self.fields["thrombus"] == 0 if self.thrombus else np.ones(len(self.cells), dtype=bool)

    def loaded(self, *, porous: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The faces that the blood presses on, and their cells. It passes through `porous` thrombus to the wall."""
        if self.thrombus and not porous:
            return self.thrombus.wetted, self.thrombus.wetted_cells
        return self.lumen, self.lumen_cells

    def __repr__(self) -> str:
        kind = "hexahedra" if self.cells.shape[1] == 8 else "tetrahedra"
        return f"<Wall of {self.source}: {len(self.cells):,} {kind}, {len(self.ends)} ends>"

    @cached_property
    def _surface(self) -> Surface:
        return Surface.of(self.points, self.lumen)

    def lumen_surface(self, displacement: np.ndarray | None = None) -> Surface:
        """The lumen as triangles; triangle i lies on face i modulo the number of faces."""
        return self._surface if displacement is None else Surface.of(self.points + displacement, self.lumen)

    @cached_property
    def centreline(self) -> Centreline:
        """The centreline of the main vessel, with the lumen's cross-sections."""
        return centreline(self._surface, self.inlet)

    @cached_property
    def landmarks(self) -> Landmarks:
        """The arch and the bifurcation."""
        return landmarks(self._surface, self.centreline)

    @property
    def inset(self) -> float:
        """How much wider the surface that was segmented is than the wall's inner one."""
        return 2 * self.thrombus.inset if self.thrombus else 0.0

    @property
    def outer_diameter(self) -> np.ndarray:
        """At each station, that of the surface which was segmented around blood and thrombus."""
        return self.centreline.diameter + self.inset

    @cached_property
    def end_numbers(self) -> np.ndarray:
        """The number, from 1, of the end at each boundary loop of `lumen_surface`."""
        nodes = np.unique(self.lumen)
        shared = [[np.isin(nodes[loop], end).sum() for end in self.ends] for loop in self._surface.loops]
        return 1 + np.argmax(shared, axis=1)

    @cached_property
    def coordinates(self) -> Coordinates:
        """Each lumen face's distance along the centreline, angle from the outer curve, and branch."""
        faces = topology.compact(self.points, self.lumen)[1]
        return coordinates(self._surface, faces, self.centreline, self.end_numbers)

    def end_near(self, point: Sequence[float], flag: str) -> int:
        """The boundary loop of `lumen_surface` that a user's point means."""
        centres, _, radii = map(np.array, zip(*self._surface.rings))
        loop = int((gaps := length(centres - point)).argmin())
        if gaps[loop] > max(2 * radii[loop], NEAR * length(np.ptp(self.points, axis=0))):
            where = ", ".join(map(place, centres.round(1) + 0))
            raise InputError(f"{flag}: no end is near {place(point)}; in mm, they are at {where}")
        return loop

    def field_named(self, name: str) -> np.ndarray:
        """A field or set of the input, whatever the case of its name."""
        for known, values in self.fields.items():
            if name.casefold() in (known.casefold(), known.casefold().removeprefix(OWN)):
                return values
        raise InputError(f'{self.source} has no field or set "{name}"; it has {", ".join(self.fields) or "none"}')

    def thickened(self, factor: float) -> Wall:
        """The wall on the same lumen, with its thickness scaled."""
        return replace(self, points=self.roots + factor * (self.points - self.roots), thickness=factor * self.thickness)

    @cached_property
    def areas(self) -> np.ndarray:
        """The area of each lumen face."""
        return length(topology.area_vectors(self.points, self.lumen))

    @cached_property
    def interior(self) -> np.ndarray:
        """Which lumen faces lie beyond the bending that a held end causes: 2 sqrt(radius * thickness) from it."""
        surface = self.lumen_surface()
        thickness = topology.mean_at(surface.triangles[: len(self.lumen)], self.thickness[:, None], len(surface.points))
        near = np.zeros(len(surface.points))
        for loop, (*_, radius) in zip(surface.loops, surface.rings):
            reach = 2 * np.sqrt(radius * np.median(thickness[loop]))
            near = np.maximum(near, 2 - np.minimum(surface.distance_from(loop, limit=2 * reach) / reach, 2))
        return near[surface.triangles].reshape(-1, len(self.lumen), 3).mean((0, 2)) < 1

    @property
    def cell_tags(self) -> np.ndarray:
        """Each cell's number: the input's tag, or else 1 in the wall, 2 in thrombus and 3 in calcification."""
        tags = next((self.fields[name] for name in TAG_FIELDS if name in self.fields), None)
        if tags is None:
            tags = 2 - self.in_wall + (self.fields.get("calcification", 0) >= 0.5)
        return tags.astype(np.int32)

    @property
    def sets(self) -> dict[str, np.ndarray]:
        """The fields that only mark some cells."""
        marks = {name: values for name, values in self.fields.items() if np.isin(values, (0, 1)).all()}
        return {name: values != 0 for name, values in marks.items() if values.any() and name not in TAG_FIELDS}

    @property
    def face_tags(self) -> dict[str, int]:
        """The numbers of the surfaces "lumen", "outer", "end_1", "end_2" and so on."""
        return {"lumen": 1, "outer": 2} | {f"end_{i}": 2 + i for i in range(1, len(self.ends) + 1)}

    def tagged_faces(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The boundary's faces, their cells, and their `face_tags`."""
        faces, owners = topology.boundary_faces(self.cells)
        known = np.vstack([wetted := self.loaded()[0], self.outer])
        twin = topology.twins(np.vstack([known, faces]))[len(known) :]
        ends = 3 + np.argmax([np.isin(faces, end).sum(1) for end in self.ends], axis=0)
        return faces, owners, np.select([twin < 0, twin < len(wetted)], [ends, 1], 2).astype(np.int32)

    def to_dolfinx(self, comm: MPI.Comm | None = None) -> Domain:
        """The wall as a dolfinx mesh with tags and axes, shared among the ranks. Call it on every rank."""
        from nnmat.meshes.io.domain import domain_of

        return domain_of(self, comm)

    def write(
        self,
        path: str | Path,
        point_data: dict[str, np.ndarray] | None = None,
        cell_data: dict[str, np.ndarray] | None = None,
    ) -> None:
        """Write the wall with its axes, tags and surfaces: .vtu for ParaView, .xdmf for dolfinx, or .inp for Abaqus."""
        from nnmat.meshes.io.writers import write_wall

        write_wall(Path(path), self, point_data or {}, cell_data or {})


def face_axes(points: np.ndarray, lumen: np.ndarray) -> np.ndarray:
    """The axes (faces, 3, 3) of the lumen's faces.

    The axial direction follows a flow along the wall, in at the widest end and out at the others by their area.
    """
    surface = Surface.of(points, lumen)
    faces = len(lumen)
    if len(surface.loops) < 2:
        raise InputError("the lumen has fewer than two open ends")
    flux = np.array([radius**2 for *_, radius in surface.rings])
    flux[flux.argmax()] -= flux.sum()
    slope = igl.grad(surface.points, surface.triangles) @ flow_potential(surface, dict(enumerate(flux)))
    weighted = slope.reshape(3, -1).T * surface.areas[:, None]
    axial, radial = (unit(vectors.reshape(-1, faces, 3).sum(0)) for vectors in (weighted, surface.area_vectors))
    # Where the flow stands still, any direction in the wall will do.
    around = np.cross(axial, radial) + 1e-9 * np.diff(surface.points[surface.triangles[:faces, :2]], axis=1)[:, 0]
    return orthonormal_axes(around, np.cross(radial, around))
