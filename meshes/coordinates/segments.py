"""Stretches of the wall that the user names: between two distances or two points, or by the labels of a mask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from nnmat import units
from nnmat.errors import InputError, place, readable
from nnmat.meshes.cells import length
from nnmat.meshes.coordinates.chart import projected
from nnmat.meshes.io.geometry import read_labels
from nnmat.meshes.wall.wall import Wall
from nnmat.units import Quantity

Bound = Quantity | Sequence[float]
"""A distance along the centreline, or a point in mm."""
CURVES = ("outer curve", "inner curve")
LABEL_REACH = 2.0  # voxel diagonals: smoothing moves the lumen less far than this from its own voxels


def point(given: Sequence[float | str], option: str) -> np.ndarray:
    """Three coordinates in mm."""
    if len(given) != 3:
        raise InputError(f"{option} takes points of three coordinates, in mm")
    return np.array([units.signed(x, units.LENGTH | {"": 1.0}, option) for x in given])


def _bound(given: Bound, option: str) -> float | np.ndarray:
    return point(given, option) if np.ndim(given) else units.parse(given, units.LENGTH, option, zero=True)  # type: ignore[arg-type]


def _distance(wall: Wall, bound: float | np.ndarray, name: str) -> float:
    if not isinstance(bound, np.ndarray):
        return bound
    line = wall.centreline
    if length(line.outlines - bound).min() > line.diameter.max():
        raise InputError(f'the point {place(bound)} of segment "{name}" is far from the vessel; give it in mm')
    return float(projected(line, bound[None])[0, 0])


def _labelled(wall: Wall, path: Path, scale: float) -> dict[str, np.ndarray]:
    """Each face takes the label of the nearest voxel that has one, and any label that overlaps that one."""
    labels, diagonal = read_labels(path)
    centres = wall.points[wall.lumen].mean(1) / scale
    gaps = {name: KDTree(voxels).query(centres)[0] for name, voxels in labels.items()}
    nearest = np.min(list(gaps.values()), axis=0)
    near = nearest < LABEL_REACH * diagonal + (wall.thrombus.thickness / scale if wall.thrombus else 0)
    found = {name: near & (gap <= nearest + 1e-6) for name, gap in gaps.items()}
    if not near.any():
        raise InputError(f"no label of {path} touches the wall; save it in the same axes and unit as the geometry")
    return {f"label {name}" if name.isdigit() else name: faces for name, faces in found.items() if faces.any()}


@dataclass(frozen=True, eq=False)
class Segments:
    """Two bounds for each name, and a mask whose lengths times `scale` are in mm."""

    bounds: dict[str, list[float | np.ndarray]] = field(default_factory=dict)
    mask: Path | None = None
    scale: float = 1.0

    @staticmethod
    def parse(given: Mapping[str, Sequence[Bound]] | None, mask: str | Path | None, scale: float) -> Segments:
        """Check `segments` and `segment_labels` of `nnmat.wall_stress`."""
        bounds = {}
        for name, pair in (given or {}).items():
            if len(pair) != 2 or name in CURVES:
                raise InputError(f'--segment "{name}" needs a name of its own, and two distances or two points')
            bounds[readable(name)] = [_bound(one, f"--segment {name}") for one in pair]
        if mask is not None and not Path(mask).is_file():
            raise InputError(f"{mask}: no such file")
        return Segments(bounds, None if mask is None else Path(mask), scale)

    def of(self, wall: Wall) -> dict[str, np.ndarray]:
        """The inner faces of each segment. Two bounds take the main vessel between them, and no branch."""
        found = {}
        for name, pair in self.bounds.items():
            low, high = sorted(_distance(wall, bound, name) for bound in pair)
            distance, main = wall.coordinates.distance, wall.coordinates.branch == 0
            found[name] = main & (distance >= low) & (distance < high)
            if not found[name].any():
                raise InputError(
                    f'segment "{name}", from {low:.4g} to {high:.4g} mm, holds no wall of {wall.source}, '
                    f"whose main vessel is {distance[main].max():.4g} mm long"
                )
        return (_labelled(wall, self.mask, self.scale) if self.mask else {}) | found
