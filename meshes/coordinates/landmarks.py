"""Where on a human aorta a scan lies, from its arch and its bifurcation."""

from typing import NamedTuple

import numpy as np

from nnmat.meshes.cells import length, unit
from nnmat.meshes.coordinates.centreline import Centreline
from nnmat.meshes.surface.triangles import Surface

TURN = np.radians(120)  # an arch turns by about 180 degrees, and an aneurysm's neck by under 100
ROOT_LIMB = (30.0, 220.0)  # mm, from the cut through the root to the top of the arch
ROOT_WIDTH = 25.0  # mm: an adult's ascending aorta is wider, and a tortuous neck is not
DIAPHRAGM = 260.0  # mm from the top of the arch
ILIAC_WIDTH, PEER = 17.0, 0.6  # mm, at an iliac artery's end; and the other's end has this share of that
WIDENED_ILIAC, TWIN = 24.0, 0.82  # the same for widened ones: no branch of an arch is so nearly as wide as the aorta
ABDOMINAL_NECK = 30.0  # mm: with no landmark in the scan, a wider neck is a thoracic aorta's


class Landmarks(NamedTuple):
    """The distances along the centreline of the arch's top and of the bifurcation, where the scan has them.

    `root` is 0 if the heart lies at the line's start, and 1 if at its end.
    """

    arch: float | None
    root: int
    fork: float | None

    def past_arch(self, distance: np.ndarray | float) -> np.ndarray:
        """How far downstream of the arch's top some places lie; infinite if the scan has no arch."""
        return np.subtract(distance, self.arch or -np.inf) * (1 - 2 * self.root)

    def site(self, distance: float, neck: float) -> str:
        """The site of a sac at this distance on the main vessel."""
        if self.fork and distance > self.fork:
            return "iliac"
        if self.arch:
            past = self.past_arch(distance)
            return "ascending" if past < 0 else "descending" if past < DIAPHRAGM else "abdominal"
        return "abdominal" if self.fork or neck < ABDOMINAL_NECK else "thoracic"


def mouths(surface: Surface, line: Centreline) -> dict[int, float]:
    """The distance at which the branch to each boundary loop leaves the line."""
    pairs = np.sort(line.branches[surface.edges], axis=1)
    rims = (pairs[:, 0] < 0) & (pairs[:, 1] >= 0)
    centres = {
        loop: surface.points[surface.edges[rims & (pairs[:, 1] == loop)]].mean((0, 1))
        for loop in np.unique(pairs[rims, 1]).tolist()
    }
    return {loop: float(line.distance[length(line.outlines - at).min(1).argmin()]) for loop, at in centres.items()}


def _arch(distance: np.ndarray, points: np.ndarray, diameter: np.ndarray) -> float | None:
    """The top of an arch whose root lies at the start: halfway through the turn from there."""
    tangents = unit(np.gradient(points, axis=0))
    starts = tangents[distance < ROOT_LIMB[0] + distance[0]]
    turns = np.arccos(np.clip(starts @ tangents[distance < 2 * ROOT_LIMB[1]].T, -1, 1)).max(0)
    top = int(np.argmax(turns > turns.max() / 2))
    wide = np.quantile(diameter[: top + 1], 0.25) > ROOT_WIDTH
    return float(distance[top]) if turns.max() > TURN and wide and ROOT_LIMB[0] < distance[top] < ROOT_LIMB[1] else None


def landmarks(surface: Surface, line: Centreline) -> Landmarks:
    """Of a lumen. If an arch could start at either end, the root is at the shorter limb."""
    widths, outlet = [2 * radius for *_, radius in surface.rings], line.ends[1]
    peers = {
        at: at * widths[loop]
        for loop, at in mouths(surface, line).items()
        if (PEER * widths[outlet] < widths[loop] and widths[outlet] < min(ILIAC_WIDTH, 0.8 * widths[line.ends[0]]))
        or (TWIN * widths[outlet] < widths[loop] and widths[outlet] < WIDENED_ILIAC)
    }
    fork, whole = max(peers, key=peers.__getitem__, default=None), float(line.distance[0] + line.distance[-1])
    ahead = _arch(line.distance, line.points, line.diameter)
    back = None if fork else _arch(whole - line.distance[::-1], line.points[::-1], line.diameter[::-1])
    if back and (not ahead or back < ahead / 2):
        return Landmarks(whole - back, 1, None)
    return Landmarks(ahead if not (ahead and fork and fork - ahead < DIAPHRAGM) else None, 0, fork)
