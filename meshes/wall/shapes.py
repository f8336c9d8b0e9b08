"""Parametric, synthetic vessels with structured meshes. Lengths are in mm and angles in degrees."""

from collections.abc import Sequence

import numpy as np

from nnmat.errors import InputError
from nnmat.materials.material import orthonormal_axes
from nnmat.meshes.cells import quality
from nnmat.meshes.wall.extrusion import layer_depths, stacked
from nnmat.meshes.wall.wall import Wall


def aneurysm(
    *,
    radius: float = 14.0,
    bulge: float = 8.0,
    position: float = 0.45,
    width: float = 0.22,
    length: float = 48 * np.radians(135),
    bend: float = 135.0,
    thickness: float = 2.0,
    around: int = 64,
    along: int = 96,
    layers: int | Sequence[float] = 2,
) -> Wall:
    """A tube along a circular arc, of inner radius `radius` + `bulge` exp(-((s - position) / width)^2).

    s runs from 0 to 1. The wall's `thickness` is measured in the planes across the arc, which starts
    at the origin along z and bends toward x. The wall's axes follow the cells.
    The defaults give the reference case of the benchmarks.
    """
    if min(radius, radius + bulge, width, length, thickness) <= 0 or around < 6 or along < 1:
        raise InputError("an aneurysm needs positive lengths, at least 6 cells around and 1 along")
    s = np.linspace(0, 1, along + 1)[:, None, None]
    turn = 2 * np.pi * np.arange(around)[:, None] / around
    angle, (x, y, z) = np.radians(bend) * s, np.eye(3)
    centre = length * s * np.sinc(angle / (2 * np.pi)) * (np.sin(angle / 2) * x + np.cos(angle / 2) * z)
    outward = np.cos(turn) * (np.cos(angle) * x - np.sin(angle) * z) + np.sin(turn) * y
    inner = radius + bulge * np.exp(-(((s - position) / width) ** 2))
    sheets = np.array([(centre + (inner + thickness * d) * outward).reshape(-1, 3) for d in layer_depths(layers)])
    node = np.arange((along + 1) * around).reshape(along + 1, around)
    beside = np.roll(node, -1, axis=1)
    quads = np.stack([node[:-1], beside[:-1], beside[1:], node[1:]], axis=-1).reshape(-1, 4)
    a, b, c, d = (sheets[1:] + sheets[:-1])[:, quads].reshape(-1, 4, 3).swapaxes(0, 1)
    axes = orthonormal_axes(b + c - a - d, c + d - a - b)
    wall = stacked(sheets, quads, axes, source="a synthetic aneurysm" if bulge else "a synthetic tube")
    if quality(wall.points, wall.cells).min() <= 0:
        raise InputError("the aneurysm is wider than its bend allows; lengthen it, or bend it less")
    return wall


def tube(
    *,
    radius: float = 12.0,
    length: float = 100.0,
    thickness: float = 2.0,
    around: int = 64,
    along: int = 50,
    layers: int | Sequence[float] = 2,
) -> Wall:
    """A straight tube along z, from 0 to `length`."""
    return aneurysm(
        radius=radius, bulge=0, length=length, bend=0, thickness=thickness, around=around, along=along, layers=layers
    )
