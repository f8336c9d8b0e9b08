"""Stretches of the wall that the user names: between two distances or two points, or by the labels of a mask."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from nnmat.errors import InputError, place
from nnmat.meshes.cells import length
from nnmat.meshes.coordinates.chart import projected
from nnmat.meshes.io.geometry import read_labels
from nnmat.meshes.wall.wall import Wall
from nnmat.options import Settings

LABEL_REACH = 2.0  # voxel diagonals: smoothing moves the lumen less far than this from its own voxels


def _distance(wall: Wall, bound: float | tuple[float, ...], name: str) -> float:
    if not isinstance(bound, tuple):
        return bound
    line = wall.centreline
    if length(line.outlines - bound).min() > line.diameter.max():
        raise InputError(f"the point {place(bound)} of {name} is far from the vessel; give it in mm")
    return float(projected(line, np.array([bound]))[0, 0])


def distances(wall: Wall, bounds: Sequence[float | tuple[float, ...]], name: str) -> list[float]:
    """Distances along the main vessel, or points, as distances in rising order."""
    return sorted(_distance(wall, bound, name) for bound in bounds)


def labelled(wall: Wall, settings: Settings) -> dict[str, np.ndarray]:
    """Each face takes the label of the nearest voxel that has one, and any label that overlaps that one."""
    labels, diagonal = read_labels(path := settings.segment_labels, settings, wall.frame)
    centres = wall.points[wall.lumen].mean(1)
    gaps = {name: KDTree(voxels, balanced_tree=False).query(centres)[0] for name, voxels in labels.items()}
    nearest = np.min(list(gaps.values()), axis=0)
    near = nearest < LABEL_REACH * diagonal + (wall.thrombus.thickness if wall.thrombus else 0)
    found = {name: near & (gap <= nearest + 1e-6) for name, gap in gaps.items()}
    if not near.any():
        raise InputError(f"no label of {path} touches the wall; save it in the same axes and unit as the geometry")
    return {f"label {name}" if name.isdigit() else name: faces for name, faces in found.items() if faces.any()}


def between(wall: Wall, bounds: Sequence[float | tuple[float, ...]], name: str) -> np.ndarray:
    """The inner faces of the main vessel between two distances along it, or two points."""
    low, high = distances(wall, bounds, name)
    distance, main = wall.coordinates.distance, wall.coordinates.branch == 0
    if not (faces := main & (distance >= low) & (distance < high)).any():
        raise InputError(
            f"{name}, from {low:.4g} to {high:.4g} mm, holds no wall of {wall.source}, "
            f"whose main vessel is {distance[main].max():.4g} mm long"
        )
    return faces
