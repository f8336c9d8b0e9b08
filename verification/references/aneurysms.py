"""Varied synthetic aneurysms whose anatomy is known, saved as users' files, and a judge of what nnmat makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyvista
import SimpleITK as sitk
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from nnmat.meshes.cells import length, unit
from nnmat.meshes.coordinates.chart import projected
from nnmat.meshes.wall.wall import Wall

KINDS = ("fusiform", "saccular", "dented", "tortuous", "stenosed", "branched")
STEP = 0.25  # mm, between the stations of the trunk's axis
BLEND = 1.5  # mm, over which a sac or a branch merges with the trunk
DIAMETER_TOLERANCE, EXTENT_TOLERANCE = 0.03, 10.0  # relative, and in mm
GAP = 1.5  # mm: no part of the true lumen may lie farther from the mesh than this and half a slice


class Limb(NamedTuple):
    """A straight tube from the trunk's axis to an end."""

    start: np.ndarray
    stop: np.ndarray
    radius: float


def saved_mask(grid: pyvista.ImageData, labels: np.ndarray, path: Path) -> Path:
    """Write a label for each point of a grid."""
    image = sitk.GetImageFromArray(labels.reshape(grid.dimensions[::-1]).astype(np.uint8))
    image.SetSpacing(grid.spacing)
    image.SetOrigin(grid.origin)
    sitk.WriteImage(image, path, useCompression=True)
    return path


def _merged(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.minimum(a, b) - np.maximum(BLEND - np.abs(a - b), 0) ** 2 / (4 * BLEND)


@dataclass(frozen=True, eq=False)
class Aneurysm:
    """A trunk of stations with frames (n, 3, 3), whose last column is the tangent, and what is joined to it.

    The trunk's radius is `radius` + `bulge` (1 + `lean` cos t + `oval` cos 2t) - `dent` near t = 0, at angle t.
    `sac` is the centre and the half axes, as columns, of an ellipsoid. With `forked`, limbs continue the trunk.
    """

    kind: str
    axis: np.ndarray
    frames: np.ndarray
    radius: np.ndarray
    bulge: np.ndarray
    lean: float
    oval: float
    dent: np.ndarray
    sac: tuple[np.ndarray, np.ndarray] | None
    limbs: list[Limb]
    forked: bool
    rounded: bool

    @cached_property
    def ends(self) -> list[tuple[np.ndarray, float]]:
        """The centre and the radius of each end."""
        own = [(self.axis[i], float(self.radius[i])) for i in ((0,) if self.forked else (0, -1))]
        return own + [(limb.stop, limb.radius) for limb in self.limbs]

    def trunk(self, x: np.ndarray) -> np.ndarray:
        """A function of points (n, 3) that is negative in the trunk and its sac, and about a distance near them."""
        i = KDTree(self.axis[::4]).query(x)[1] * 4
        for _ in range(2):
            ahead = ((x - self.axis[i]) * self.frames[i, :, 2]).sum(1)
            i = np.clip(i + np.round(ahead / STEP).astype(int), 0, len(self.axis) - 1)
        a, b, ahead = np.einsum("ni,nij->jn", x - self.axis[i], self.frames[i])
        turn = np.arctan2(b, a)
        wall = self.radius[i] + self.bulge[i] * (1 + self.lean * np.cos(turn) + self.oval * np.cos(2 * turn))
        wall -= self.dent[i] * np.exp(-((turn / 0.7) ** 2))
        value = np.sqrt(a**2 + b**2 + ahead**2) - wall
        if not self.rounded:
            beyond = np.where(i == 0, -ahead, np.where((i == len(self.axis) - 1) & (not self.forked), ahead, -np.inf))
            value = np.maximum(value, beyond)
        if self.sac:
            centre, axes = self.sac
            value = _merged(value, (length((x - centre) @ np.linalg.inv(axes).T) - 1) * length(axes.T).min())
        return value

    def level(self, x: np.ndarray) -> np.ndarray:
        """Like `trunk`, with the limbs."""
        value = self.trunk(x)
        for start, stop, radius in self.limbs:
            along = (x - start) @ unit(stop - start)
            own = length(x - start - np.clip(along, 0, length(stop - start))[:, None] * unit(stop - start)) - radius
            value = _merged(value, own if self.rounded else np.maximum(own, along - length(stop - start)))
        return value

    @cached_property
    def diameter(self) -> float:
        """The largest area-equivalent diameter across the trunk's own axis, by counting points in each plane."""
        places = 0.4 * np.indices((350, 350)).reshape(2, -1).T - 70
        widest = self.bulge.argmax() if self.sac is None else length(self.axis - self.sac[0]).argmin()
        planes = range(widest - 24, widest + 25, 12)
        counts = [(self.trunk(self.axis[i] + places @ self.frames[i, :, :2].T) < 0).sum() for i in planes]
        return float(2 * 0.4 * np.sqrt(max(counts) / np.pi))

    @cached_property
    def extent(self) -> np.ndarray:
        """The points of the axis between which the sac rises above the trunk by a tenth of its greatest height."""
        if self.sac is None:
            return self.axis[np.flatnonzero(self.bulge > 0.1 * self.bulge.max())[[0, -1]]]
        along = self.sac[1][:, 2]
        return self.axis[length(self.axis - self.sac[0]).argmin()] + np.array([-along, along])

    def sampled(self, spacing: tuple[float, ...]) -> pyvista.ImageData:
        """`level` on a grid around the whole vessel."""
        reach = self.radius + 2 * self.bulge + 3
        corners = [self.axis - reach[:, None], self.axis + reach[:, None]]
        corners += [np.array([centre + side * (radius + 3)]) for centre, radius in self.ends for side in (-1, 1)]
        corners += [self.sac[0] + [[-1], [1]] * (length(self.sac[1]) + 3)] if self.sac else []
        low, high = np.vstack(corners).min(0) - spacing, np.vstack(corners).max(0) + spacing
        grid = pyvista.ImageData(dimensions=((high - low) / spacing).astype(int) + 2, spacing=spacing, origin=low)
        grid["level"] = self.level(np.array(grid.points))
        return grid

    def save(self, path: Path, slices: float) -> Path:
        """Write a segmentation with slices this thick or, for 0, a closed surface. The suffix is added."""
        if not slices:
            self.sampled((1.0, 1.0, 1.0)).contour([0.0]).save(path := path.with_suffix(".stl"))
            return path
        grid = self.sampled((0.8, 0.8, slices))
        return saved_mask(grid, grid["level"] < 0, path.with_suffix(".nrrd"))

    def faults(self, wall: Wall, sacs: Sequence[Mapping[str, Any]], slices: float) -> list[str]:
        """How a wall and its reported aneurysms depart from this anatomy."""
        found = np.array([wall.points[end].mean(0) for end in wall.ends])
        faults = [f"{len(found)} ends for {len(self.ends)}"] if len(found) != len(self.ends) else []
        if any(length(found - centre).min() > radius + slices for centre, radius in self.ends):
            faults.append("an end is missing or misplaced")
        true = np.array(self.sampled((2.0, 2.0, 2.0)).contour([0.0]).points)
        true = true[np.all([length(true - centre) > 1.6 * radius + slices + 1 for centre, radius in self.ends], 0)]
        if (gap := length(wall.lumen_surface().closest(true)[1] - true).max()) > GAP + slices / 2:
            faults.append(f"part of the lumen is {gap:.1f} mm from the mesh")
        if len(sacs) != 1:
            return [*faults, f"{len(sacs)} aneurysms"]
        if abs((diameter := sacs[0]["max_diameter_mm"]) / self.diameter - 1) > DIAMETER_TOLERANCE:
            faults.append(f"diameter {diameter:.1f} for {self.diameter:.1f} mm")
        if (miss := self.miss(wall, sacs[0])) > EXTENT_TOLERANCE:
            faults.append(f"its extent is {miss:.0f} mm off")
        return faults

    def miss(self, wall: Wall, sac: Mapping[str, Any]) -> float:
        """How far the worse of a reported aneurysm's two ends lies from the true one, in mm."""
        true = np.sort(projected(wall.centreline, self.extent)[:, 0])
        return float(np.abs(true - (sac["from_mm"], sac["to_mm"])).max())


def normal_aorta(seed: int, path: Path) -> Path:
    """Save a random aorta with no aneurysm: an arch, a taper, a gentle sway, and perhaps a root's sinuses."""
    uniform = np.random.default_rng([seed, 2]).uniform
    rise, arch, s = uniform(35, 70), uniform(28, 42), np.arange(0, uniform(280, 480), 2.0)
    turn = np.clip((s - rise) / arch, 0, uniform(2.8, 3.4))
    sway = uniform(0, 0.3) * np.sin(s / uniform(30, 60))
    tangents = unit(np.column_stack([np.sin(turn), sway, np.cos(turn)]))
    radius = np.interp(s, (0, rise, rise + 110, 420), np.array([1, 1, 0.76, 0.58]) * uniform(14, 18.5))
    radius += uniform(0, 1.5) * (np.exp(-(((s - 14) / 8) ** 2)) - 2 * np.exp(-((s / 6) ** 2)))
    across, angle = unit(np.cross((0, 1, 0), tangents)), np.linspace(0, 2 * np.pi, 49)[:, None, None]
    rings = np.cos(angle) * across + np.sin(angle) * np.cross(tangents, across)
    points = 2 * np.cumsum(tangents, axis=0) + radius[:, None] * rings
    pyvista.StructuredGrid(*points.T).extract_surface(algorithm=None).triangulate().save(path)
    return path


def aneurysm(seed: int) -> tuple[Aneurysm, float]:
    """A random aneurysm, of each kind in turn, and the slice thickness to save it with: 1 to 5 mm, or 0."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    uniform = random.uniform
    normal, half = uniform(8.5, 12.5), uniform(30, 48)
    above, below = uniform(45, 60) if kind in ("stenosed", "branched") else uniform(12, 45), uniform(12, 45)
    s = np.arange(-half - above - 25 * (kind == "tortuous"), half + below + 25 * (kind == "tortuous"), STEP)
    bell = np.cos(np.pi / 2 * np.minimum(np.abs(s) / half, 1)) ** uniform(1.5, 2.5)
    bulge = bell * (0 if kind == "saccular" else uniform(8, 24))
    radius = np.full(len(s), normal)
    if kind == "stenosed":
        radius -= (normal - uniform(2.5, 5)) * np.exp(-(((s + half + 14) / uniform(7, 12)) ** 2))
    dent = bulge.max() * uniform(0.4, 0.9) * np.exp(-((s / uniform(12, 22)) ** 2)) * (kind == "dented")

    # The axis bends less where the vessel is wide, so that the tube does not fold into itself.
    bend = (0.4 if kind == "tortuous" else 0.1) / (normal + 5 * bulge)
    turns = bend[:, None] * np.sin(s[:, None] / uniform(14, 25, 2) + uniform(0, 7, 2))
    pose = Rotation.from_rotvec(uniform(-0.3, 0.3, 3)) * Rotation.from_euler("z", uniform(0, 7))
    frames = [pose.as_matrix()]
    for turn in Rotation.from_rotvec(STEP * np.pad(turns[1:], ((0, 0), (0, 1)))).as_matrix():
        frames.append(frames[-1] @ turn)
    axis = STEP * np.cumsum(np.array(frames)[:, :, 2], axis=0)

    def limb(at: int, around: float, tilt: float, reach: float, width: float) -> Limb:
        way = frames[at] @ [np.cos(around) * np.sin(tilt), np.sin(around) * np.sin(tilt), np.cos(tilt)]
        return Limb(axis[at], axis[at] + reach * way, width)

    sac, limbs, side = None, [], uniform(0, 7)
    if kind == "saccular":
        middle, width = int(np.abs(s).argmin()), uniform(8, 19)
        halves = width * np.array([uniform(1, 1.5), 1, 1])
        sac = axis[middle] + frames[middle][:, 0] * (normal + uniform(0, 0.7) * halves[0]), frames[middle] * halves
    forked = kind == "branched" and uniform() < 0.7
    if kind == "branched":
        for way in side, side + uniform(2.3, 3.1):
            limbs.append(limb(int(uniform(12, 28) / STEP), way, uniform(1, 1.5), uniform(28, 42), uniform(3, 4)))
    if forked:
        limbs += [limb(-1, way, uniform(0.4, 0.6), uniform(40, 55), uniform(4.5, 7)) for way in (side, side + np.pi)]
    shape = uniform(0, 0.4), uniform(0, 0.25)
    made = Aneurysm(
        kind, axis, np.array(frames), radius, bulge, shape[0], shape[1], dent, sac, limbs, forked, uniform() < 0.4
    )
    return made, float(random.choice([0, 0, 0, 1, 2, 3, 4, 5]))
