"""The skeleton of a lumen: the largest balls that fit inside it, and the most central paths through them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csgraph
from scipy.spatial import Delaunay, KDTree

from nnmat.meshes.cells import along, length
from nnmat.meshes.surface.triangles import Surface

SAMPLING = 0.3  # of the local radius, between the points of the wall that define the balls: radii are then within 2%
STEP = 0.1  # of a path's first radius, between its stations


class Path(NamedTuple):
    """Evenly spaced centres (n, 3) along the skeleton, their balls' radii, and the spacing."""

    centres: np.ndarray
    radii: np.ndarray
    step: float

    def beyond(self, station: int) -> Path:
        """The path from a station on."""
        return Path(self.centres[station:], self.radii[station:], self.step)

    def station(self, distance: float) -> int:
        """The station that far along, or the last."""
        return min(round(distance / self.step), len(self.radii) - 1)


@dataclass(frozen=True, eq=False)
class Skeleton:
    """The inner vertices of the wall's Voronoi diagram. Its edges are weighted so that paths keep to the middle.

    `poles` gives, for each of the points of the wall in `samples`, the largest ball that touches it.
    """

    centres: np.ndarray
    radii: np.ndarray
    graph: sparse.csr_array
    samples: KDTree
    poles: np.ndarray

    def paths(self, start: np.ndarray, goals: np.ndarray) -> list[Path]:
        """From the ball at one point of the wall to the ball at each of some others (n, 3) that it can reach."""
        first = self.poles[self.samples.query(start)[1]]
        before = csgraph.dijkstra(self.graph, indices=first, return_predecessors=True)[1].tolist()
        found = []
        for goal in np.unique(self.poles[self.samples.query(goals)[1]]):
            nodes = [goal]
            while before[nodes[-1]] >= 0:
                nodes.append(before[nodes[-1]])
            if len(nodes) > 1:
                found.append(self._even(np.array(nodes[::-1])))
        return found

    def _even(self, nodes: np.ndarray) -> Path:
        balls, step = np.column_stack([self.centres[nodes], self.radii[nodes]]), STEP * self.radii[nodes[0]]
        # Voronoi edges zigzag, which would lengthen the path: smooth it, and measure it again.
        for blur in 2.0, 0.5:
            distance = along(balls[:, :3])
            even = np.arange(0, distance[-1] + step, step)
            balls = np.column_stack([np.interp(even, distance, column) for column in balls.T])
            balls = gaussian_filter1d(balls, blur, axis=0, mode="nearest")
        return Path(balls[:, :3], balls[:, 3], step)


def _sampled(surface: Surface) -> np.ndarray:
    """One vertex from each box of a grid that is as fine as the local radius asks."""
    level = np.round(2 * np.log2(SAMPLING * surface.calibre))
    boxes = np.floor((surface.points - surface.centre) / 2 ** (level[:, None] / 2))
    return np.unique(np.column_stack([level, boxes]), axis=0, return_index=True)[1]


def skeleton(surface: Surface) -> Skeleton:
    """The skeleton of an evenly meshed lumen. Each opening counts as closed by a lid."""
    chosen = _sampled(surface)
    closed = surface.capped(surface.loops)
    chosen = np.append(chosen, np.arange(len(surface.points), len(closed.points)))
    # Points on one sphere or circle, as on a drawn tube, would make the diagram degenerate.
    points = closed.points[chosen] + np.random.default_rng(0).normal(0, 1e-4 * surface.radius, (len(chosen), 3))
    diagram = Delaunay(points)
    corners = points[diagram.simplices]
    arms = corners[:, 1:] - corners[:, :1]
    normals = np.cross(arms[:, [1, 2, 0]], arms[:, [2, 0, 1]])
    volumes = (arms[:, 0] * normals[:, 0]).sum(1)
    offsets = np.einsum("ta,tai->ti", (arms**2).sum(2), normals) / np.where(volumes == 0, np.nan, 2 * volumes)[:, None]
    centres, radii = corners[:, 0] + offsets, length(offsets)
    facing = np.einsum("tai,tai->ta", corners - centres[:, None], closed.normals[chosen][diagram.simplices])
    inner = np.append((facing > 0.3 * radii[:, None]).all(1), False)
    a, b = np.repeat(np.arange(len(radii)), 4), diagram.neighbors.ravel()
    a, b = (x[inner[a] & inner[b]] for x in (a, b))
    cost = (length(centres[a] - centres[b]) + 1e-9) / np.minimum(radii[a], radii[b]) ** 3
    graph = sparse.csr_array((cost, (a, b)), shape=(len(radii),) * 2)
    piece = csgraph.connected_components(graph, directed=False)[1]
    # Stray balls in the wall's roughness form pieces of their own, which lead nowhere.
    usable = np.flatnonzero(inner[:-1] & (np.bincount(piece)[piece] >= min(50, np.bincount(piece).max())))
    poles, usable = np.full(len(points), -1), usable[np.argsort(radii[usable])]
    poles[diagram.simplices[usable].ravel()] = np.repeat(usable, 4)
    return Skeleton(centres, radii, graph, KDTree(points[poles >= 0]), poles[poles >= 0])
