"""A triangulated surface, and the questions that several steps ask of one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import igl
import numpy as np
from igl import embree
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from nnmat.meshes import cells

MOST_RAYS = 30_000  # for the local radius: more would only sample the same radii again


@dataclass(frozen=True, eq=False)
class Surface:
    """Points (n, 3) and triangles (m, 3). A lumen's normals point out of it."""

    points: np.ndarray
    triangles: np.ndarray

    def __reduce__(self) -> tuple[type[Surface], tuple[np.ndarray, np.ndarray]]:
        """Other ranks get no cached values, since a search tree cannot be sent."""
        return Surface, (self.points, self.triangles)

    @staticmethod
    def of(points: np.ndarray, faces: np.ndarray) -> Surface:
        """Some triangles or quadrilaterals of a mesh; triangle i lies on face i modulo the number of faces."""
        return Surface(*cells.compact(points, cells.triangulated(faces)))

    def moved(self, points: np.ndarray, *kept: str) -> Surface:
        """The same triangles on other points. What is known of their topology stays, and so do the values `kept`."""
        other = Surface(points, self.triangles)
        known = {"half_edges", "twins", "edge_ids", "edges", "border", "loops", *kept} & vars(self).keys()
        vars(other).update({name: vars(self)[name] for name in known})
        return other

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """Each triangle's area times its normal."""
        return cells.area_vectors(self.points, self.triangles)

    @cached_property
    def areas(self) -> np.ndarray:
        """Each triangle's area."""
        return cells.length(self.area_vectors)

    @cached_property
    def vertex_areas(self) -> np.ndarray:
        """A third of the area around each vertex."""
        return cells.sum_at(self.triangles, self.areas[:, None] / 3, len(self.points))[:, 0]

    @cached_property
    def normals(self) -> np.ndarray:
        """Unit normals at the vertices."""
        return cells.unit(cells.sum_at(self.triangles, self.area_vectors, len(self.points)))

    @cached_property
    def half_edges(self) -> np.ndarray:
        """Directed edges (3 m, 2). Edge h belongs to triangle h // 3."""
        return cells.half_edges(self.triangles)

    @cached_property
    def twins(self) -> np.ndarray:
        """Each directed edge's opposite, or -1 on the boundary."""
        return cells.twins(self.half_edges)

    @cached_property
    def edge_ids(self) -> np.ndarray:
        """One directed edge for each edge."""
        return np.flatnonzero(self.twins < np.arange(len(self.twins)))

    @cached_property
    def edges(self) -> np.ndarray:
        """Each edge once (k, 2)."""
        return self.half_edges[self.edge_ids]

    @cached_property
    def lengths(self) -> np.ndarray:
        """The lengths of `edges`."""
        return cells.length(self.points[self.edges[:, 0]] - self.points[self.edges[:, 1]])

    @cached_property
    def border(self) -> np.ndarray:
        """The directed edges of the boundary."""
        return self.half_edges[self.twins < 0]

    @cached_property
    def loops(self) -> list[np.ndarray]:
        """The vertices of each boundary loop, in order."""
        return [np.array(loop) for loop in igl.boundary_loop_all(self.triangles)] if len(self.border) else []

    @cached_property
    def rings(self) -> list[tuple[np.ndarray, np.ndarray, float]]:
        """The `ring` of each boundary loop."""
        return [ring(self.points[loop]) for loop in self.loops]

    @cached_property
    def graph(self) -> sparse.csr_array:
        """Edge lengths as a symmetric matrix."""
        a, b = self.edges.T
        weights = np.tile(np.maximum(self.lengths, 1e-12), 2)
        return sparse.csr_array((weights, (np.append(a, b), np.append(b, a))), shape=(len(self.points),) * 2)

    @cached_property
    def volume(self) -> float:
        """The signed volume enclosed, with every opening capped."""
        closed = self.capped(self.loops)
        return float(np.vdot(closed.points[closed.triangles[:, 0]] - self.points.mean(0), closed.area_vectors) / 3)

    @cached_property
    def centre(self) -> np.ndarray:
        """The centroid of the area."""
        return np.average(self.points, axis=0, weights=self.vertex_areas)

    @cached_property
    def radius(self) -> float:
        """The radius of the tube that has this volume and this area."""
        return 2 * abs(self.volume) / float(self.areas.sum())

    @property
    def rough_radius(self) -> float:
        """About `radius`, for triangles that face outward but need not form a sheet."""
        arms = self.points[self.triangles[:, 0]] - self.centre
        return abs(2 * float(np.vdot(arms, self.area_vectors)) / 3 / float(self.areas.sum()))

    def concavity(self, normals: np.ndarray | None = None) -> np.ndarray:
        """The largest concave curvature at each vertex, from how its own normals or the given ones turn around it."""
        (a, b), (m, n) = (
            [x[self.triangles[:, i]] - x[self.triangles[:, 0]] for i in (1, 2)]
            for x in (self.points, self.normals if normals is None else normals)
        )
        E, F, G = np.vecdot(a, a), np.vecdot(a, b), np.vecdot(b, b)
        L, M, N = -np.vecdot(a, m), -(np.vecdot(a, n) + np.vecdot(b, m)) / 2, -np.vecdot(b, n)
        mean, gauss = np.array([(E * N + G * L) / 2 - F * M, L * N - M * M]) / np.maximum(4 * self.areas**2, 1e-24)
        largest = (mean + np.sqrt(np.maximum(mean**2 - gauss, 0))) * self.areas / 3
        return cells.sum_at(self.triangles, largest[:, None], len(self.points))[:, 0] / (self.vertex_areas + 1e-300)

    @cached_property
    def _tree(self) -> igl.AABB:
        tree = igl.AABB()
        tree.init(self.points, self.triangles)
        return tree

    def closest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each point, the nearest triangle and the nearest point on it."""
        return tuple(self._tree.squared_distance(self.points, self.triangles, np.ascontiguousarray(points))[1:])

    def interpolate(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Vertex values (n, ...) at the surface's nearest points."""
        triangle, foot = self.closest(points)
        arms = self.points[self.triangles[triangle]] - foot[:, None]
        weights = cells.length(np.cross(arms[:, [1, 2, 0]], arms[:, [2, 0, 1]])) + 1e-300
        return np.einsum("pc,pc...->p...", weights / weights.sum(1, keepdims=True), values[self.triangles[triangle]])

    def cast(
        self, origins: np.ndarray, directions: np.ndarray, *, exact: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each ray's first triangle and its distance, in lengths of the direction; -1 and infinity for a miss."""
        if exact:
            arrays = self.points, self.triangles, np.ascontiguousarray(origins), np.ascontiguousarray(directions)
            triangle, distance, _ = self._tree.intersect_ray_first(*arrays)
            return triangle, np.where(triangle >= 0, distance, np.inf)
        # Embree builds its tree twenty times faster. Its single precision will do for rays that do not graze the wall.
        tracer, centre = embree.EmbreeIntersector(), self.points.mean(0)
        tracer.init(self.points - centre, self.triangles)
        rays = (np.ascontiguousarray(x, np.float32) for x in (origins - centre, directions))
        hits = np.array([hit[:2] for hit in map(tracer.intersectRay_first, *rays)]).reshape(-1, 2)
        return hits[:, 0].astype(int), np.where(hits[:, 0] >= 0, hits[:, 1], np.inf)

    def distance_from(self, vertices: np.ndarray | np.integer | int, limit: float = np.inf) -> np.ndarray:
        """The distance along edges from the nearest of some vertices."""
        return csgraph.dijkstra(self.graph, indices=vertices, min_only=True, limit=limit)

    def averaged(self, values: np.ndarray, passes: int) -> np.ndarray:
        """Vertex values (n,) after some passes of averaging over neighbours."""
        corners = self.triangles.ravel()
        table = sparse.csr_array(
            (np.ones(len(corners)), corners, np.arange(0, len(corners) + 1, 3)), (len(corners) // 3, len(values))
        )
        counts = 3 * np.maximum(np.bincount(corners, minlength=len(values)), 1)
        for _ in range(passes):
            values = table.T @ (table @ values) / counts
        return values

    @cached_property
    def calibre(self) -> np.ndarray:
        """The lumen's local radius at each vertex, from the distance to the opposite wall; at most `radius`."""
        step = 1 + len(self.points) // MOST_RAYS
        origins, inward = self.points[::step], -self.normals[::step]
        across = self.cast(origins + 1e-3 * self.radius * inward, inward)[1]
        if step > 1:
            across = across[
                csgraph.dijkstra(
                    self.graph, indices=np.arange(0, len(self.points), step), min_only=True, return_predecessors=True
                )[2].clip(0)
                // step
            ]
        return self.averaged(np.clip(across / 2, 0.03 * self.radius, self.radius), 6)

    def around(self, vertex: int | np.integer, chosen: np.ndarray) -> np.ndarray:
        """Which of the chosen vertices are joined to one vertex through chosen vertices."""
        label = groups(len(chosen), self.edges[chosen[self.edges[:, 0]] & chosen[self.edges[:, 1]]])
        return chosen & (label == label[vertex])

    def only(self, keep: np.ndarray) -> Surface:
        """The surface of some of the triangles."""
        return Surface(*cells.compact(self.points, self.triangles[keep]))

    def capped(self, loops: list[np.ndarray]) -> Surface:
        """The surface with a fan of triangles across each of these boundary loops."""
        if not loops:
            return self
        fans = [
            np.column_stack([np.roll(loop, -1), loop, np.full(len(loop), len(self.points) + i)])
            for i, loop in enumerate(loops)
        ]
        centres = [self.points[loop].mean(0) for loop in loops]
        return Surface(np.vstack([self.points, *centres]), np.vstack([self.triangles, *fans]))


def contour(field: np.ndarray, affine: np.ndarray) -> Surface:
    """The surface around the positive voxels of a field, facing out. `affine` (4, 4) takes their indices to space."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

    grid = vtkImageData(dimensions=field.shape[::-1])
    grid.GetPointData().SetScalars(numpy_to_vtk(field.ravel()))
    cubes = vtkFlyingEdges3D(compute_normals=False, compute_scalars=False)
    cubes.SetValue(0, 1e-4)
    drawn = cubes(grid)
    if not drawn.GetNumberOfCells():
        return Surface(np.zeros((0, 3)), np.zeros((0, 3), dtype=int))
    points = vtk_to_numpy(drawn.GetPoints().GetData())[:, ::-1] @ affine[:3, :3].T + affine[:3, 3]
    triangles = vtk_to_numpy(drawn.GetPolys().GetConnectivityArray()).reshape(-1, 3).astype(np.int64)
    inward = np.vdot(points[triangles[:, 0]] - points.mean(0), cells.area_vectors(points, triangles)) < 0
    return Surface(points, np.ascontiguousarray(triangles[:, ::-1]) if inward else triangles)


def solver(matrix: sparse.sparray) -> Callable[[np.ndarray], np.ndarray]:
    """The inverse of a symmetric, definite matrix, as a function."""
    matrix = sparse.csc_array(matrix)
    return splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve


def ring(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The centre and unit normal of a closed polygon, and the radius of the circle with its area."""
    following = np.roll(points, -1, axis=0)
    centre = np.average((points + following) / 2, axis=0, weights=cells.length(following - points) + 1e-300)
    area = np.cross(points - centre, following - centre).sum(0) / 2
    return centre, cells.unit(area), float(np.sqrt(cells.length(area) / np.pi))


def flow_potential(surface: Surface, outflow: dict[int, float]) -> np.ndarray:
    """The harmonic function whose flux leaves through each boundary loop as `outflow` says, evenly along it."""
    source = np.zeros(len(surface.points))
    for index, flux in outflow.items():
        loop = surface.loops[index]
        sides = cells.length(surface.points[loop] - surface.points[np.roll(loop, 1)])
        source[loop] = flux * (sides + np.roll(sides, -1)) / (2 * sides.sum())
    laplacian = -igl.cotmatrix(surface.points, surface.triangles)[1:, 1:]
    return np.append(0, solver(laplacian)(source[1:]))


def groups(count: int, pairs: np.ndarray) -> np.ndarray:
    """A label for each of `count` items, equal for items that the pairs (k, 2) connect."""
    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return csgraph.connected_components(links, directed=False)[1]


def creases(points: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of faces that share an edge (k, 2), and the angle between their normals in degrees."""
    twin = cells.twins(cells.half_edges(faces))
    first = np.flatnonzero(twin > np.arange(len(twin)))
    pairs = np.column_stack([first, twin[first]]) // faces.shape[1]
    normals = cells.unit(cells.area_vectors(points, faces))[pairs]
    return pairs, np.degrees(np.arccos(np.clip((normals[:, 0] * normals[:, 1]).sum(1), -1, 1)))
