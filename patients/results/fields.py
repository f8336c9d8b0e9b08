"""The fields of a result on the wall's inner surface: all that its pictures need, small enough to keep."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from nnmat.errors import InputError, reading
from nnmat.io.plots import Scale, round_ticks
from nnmat.meshes import cells as topology
from nnmat.meshes.coordinates.chart import Coordinates
from nnmat.patients.results.recovery import Recovery
from nnmat.patients.results.registry import FIELDS
from nnmat.patients.results.statistics import quantile


@dataclass(frozen=True, eq=False)
class WallFields:
    """`values` holds a wall mean by face for some of `FIELDS`. `corners` and `branch` are those of `Coordinates`.

    `stations` are distances along the centreline, each with a diameter inside the wall. `ends` are in their order.
    """

    points: np.ndarray
    faces: np.ndarray
    corners: np.ndarray
    branch: np.ndarray
    counted: np.ndarray
    needs_support: np.ndarray
    ends: np.ndarray
    stations: np.ndarray
    diameter: np.ndarray
    loaded_diameter: np.ndarray
    lumen_diameter: np.ndarray
    aneurysms: np.ndarray
    """For each face, the number of its aneurysm, from 1, or 0."""
    peaks: np.ndarray
    """For each of `values`, the face where it peaks: in the first aneurysm, if there is one."""
    inset: float
    frame: str
    source: str
    synthetic: bool
    values: dict[str, np.ndarray]

    def __repr__(self) -> str:
        return f"<WallFields of {self.source}: {', '.join(self.values)}>"

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.values:
            raise InputError(f'the result of {self.source} has no field "{name}"; it has {", ".join(self.values)}')
        return self.values[name]

    @property
    def coordinates(self) -> Coordinates:
        """Each face's distance, angle and branch."""
        return Coordinates(self.corners, self.branch)

    @property
    def areas(self) -> np.ndarray:
        """Each face's."""
        return topology.length(topology.area_vectors(self.points, self.faces))

    @property
    def footnote(self) -> str:
        """What a figure must say when it stands alone."""
        return "The material rests on synthetic data." if self.synthetic else ""

    def scale(self, name: str) -> Scale:
        """A colour scale that takes in zero, and all but the extremes of the counted wall."""
        known = own if (own := self.counted & np.isfinite(self[name])).any() else np.isfinite(self[name])
        low, high = (quantile(self[name][known], self.areas[known], share) for share in (0.005, 0.995))
        ticks = round_ticks(low if low < -0.05 * high else 0, max(high, 0), 7)
        return Scale(FIELDS[name].label, ticks, clipped=bool(np.nanmax(self[name]) > ticks[-1]))

    def peak(self, name: str) -> int:
        """The face where a field peaks."""
        return int(self.peaks[list(self.values).index(name)])

    def save(self, path: Path) -> None:
        """Write a NumPy archive, which holds no code."""
        arrays = {name: value for name, value in vars(self).items() if name != "values"}
        np.savez(path, allow_pickle=False, **arrays, **self.values)

    @staticmethod
    def load(path: Path) -> WallFields:
        """Read what `save` wrote."""
        with reading(path, "the surface of a result"), np.load(path) as file:
            own = {one.name: file[one.name] for one in fields(WallFields)[:-1]}
            values = {name: file[name] for name in FIELDS if name in file}
            return WallFields(**{name: x if x.ndim else x.item() for name, x in own.items()}, values=values)


def fields_of(recovery: Recovery) -> WallFields:
    """Those of a solved case."""
    wall, line = recovery.case.wall, recovery.centreline
    points, faces = topology.compact(wall.points, wall.lumen)
    sac = recovery.aneurysms[0].faces if recovery.aneurysms else None
    return WallFields(
        points,
        faces,
        wall.coordinates.corners,
        wall.coordinates.branch,
        recovery.counted,
        recovery.needs_support,
        np.array([wall.points[end].mean(0) for end in wall.ends]),
        line.distance,
        line.diameter,
        recovery.loaded_diameter,
        recovery.lumen_diameter,
        sum((i * one.faces for i, one in enumerate(recovery.aneurysms, 1)), np.zeros(len(faces), int)),
        np.array([recovery.peak(values, sac) for values in recovery.fields.values()]),
        wall.inset,
        wall.frame or "",
        wall.source,
        recovery.synthetic,
        recovery.fields,
    )
