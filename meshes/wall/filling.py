"""Hexahedra that fill a grown wall, and share its inner faces.

Those faces are triangles, each split into three quadrilaterals. A tetrahedron splits into four hexahedra in the same
way, so any mesh of tetrahedra on the triangles conforms, whatever the vessel's shape or branches.
"""

import numpy as np
from scipy.spatial import Delaunay, KDTree

from nnmat.errors import InputError
from nnmat.meshes import cells as topology
from nnmat.meshes.surface.triangles import Surface, ring
from nnmat.meshes.wall.wall import Wall

# The hexahedron at each corner of a tetrahedron. Each of its nodes is the centre of some of the tetrahedron's corners.
_CENTRES = [
    [(a,), (a, b), (a, b, c), (a, c), (a, d), (a, b, d), (a, b, c, d), (a, c, d)]
    for a, b, c, d in topology.CORNERS[4].tolist()
]


def _lid(points: np.ndarray, loop: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
    """New points, numbered from `first`, and even triangles across an end."""
    rim = points[loop]
    centre, normal, _ = ring(rim)
    along = topology.unit(np.cross(normal, rim[0] - centre))
    plane = np.array([np.cross(along, normal), along])
    flat, spacing = (rim - centre) @ plane.T, float(topology.length(rim - np.roll(rim, 1, axis=0)).mean())

    def inside(places: np.ndarray) -> np.ndarray:
        arms = (flat - places[:, None]) @ np.array([1, 1j])
        return np.abs(np.angle(np.roll(arms, -1, axis=1) / arms).sum(1)) > np.pi

    count = int(np.abs(flat).max() / spacing * 1.6) + 1
    grid = (np.indices((2 * count + 1,) * 2).reshape(2, -1).T - count) @ np.array([[1, 0], [0.5, 0.866]]) * spacing
    grid = grid[inside(grid) & (KDTree(flat).query(grid)[0] > 0.8 * spacing)]
    places = np.vstack([flat, grid])
    triangles = Delaunay(places).simplices
    numbers = np.append(loop, first + np.arange(len(grid)))
    return centre + grid @ plane, numbers[triangles[inside(places[triangles].mean(1))]]


def _tetrahedra(points: np.ndarray, triangles: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Points, which begin with the given ones, and tetrahedra inside a closed surface."""
    import gmsh

    from nnmat.meshes.io.gmsh_session import gmsh_model

    options = {"MeshSizeMax": size, "MeshSizeExtendFromBoundary": 0, "Renumber": 0, "OptimizeThreshold": 0.5}
    with gmsh_model({f"Mesh.{name}": value for name, value in options.items()}):
        skin = gmsh.model.addDiscreteEntity(2)
        gmsh.model.mesh.addNodes(2, skin, 1 + np.arange(len(points)), points.ravel())
        gmsh.model.mesh.addElementsByType(skin, 2, [], 1 + triangles.ravel())
        gmsh.model.geo.addVolume([gmsh.model.geo.addSurfaceLoop([skin])])
        gmsh.model.geo.synchronize()
        try:
            gmsh.model.mesh.generate(3)
        except Exception as error:  # Gmsh raises no narrower type
            raise InputError(f"the sac cannot be filled with cells ({error}); try a smaller --size") from error
        tags, coordinates, _ = gmsh.model.mesh.getNodes()
        cells = gmsh.model.mesh.getElementsByType(4)[1].astype(np.int64).reshape(-1, 4) - 1
    if not len(cells):
        raise InputError("the sac cannot be filled with cells, as its surface crosses itself; try a smaller --size")
    filled = np.zeros((int(tags.max()), 3))
    filled[tags - 1] = coordinates.reshape(-1, 3)
    return filled, np.where(topology.volumes(filled, cells)[:, None] < 0, cells[:, [0, 2, 1, 3]], cells)


def filling(wall: Wall, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Points, which begin with the wall's, and hexahedra of about half of `size`, in all that the wall encloses."""
    quads = wall.lumen.reshape(-1, 3, 4)
    coarse = Surface.of(wall.points, quads[:, :, 0])
    points, triangles = [coarse.points], [coarse.triangles]
    for loop in coarse.loops:
        inner, lid = _lid(coarse.points, loop, sum(map(len, points)))
        points, triangles = [*points, inner], [*triangles, lid]
    corners, tetrahedra = _tetrahedra(np.vstack(points), np.vstack(triangles), size)

    def keys(cells: np.ndarray, centres: list[tuple[int, ...]]) -> np.ndarray:
        """The corners, sorted and padded with -1, of which each node is the centre."""
        padded = np.pad(cells, ((0, 0), (0, 1)), constant_values=-1)
        return np.sort(padded[:, [[*centre, -1, -1, -1][:4] for centre in centres]], axis=-1).reshape(-1, 4)

    on_wall = keys(coarse.triangles, [(0,), (0, 1), (0, 1, 2), (1,), (1, 2), (0, 1, 2), (2,), (2, 0), (0, 1, 2)])
    inside = keys(tetrahedra, [centre for cell in _CENTRES for centre in cell])
    centres, node = np.unique(np.vstack([on_wall, inside]), axis=0, return_inverse=True)
    numbers = np.full(len(centres), -1)
    numbers[node[: len(on_wall)]] = quads[:, :, :3].ravel()
    own = centres[numbers < 0]
    numbers[numbers < 0] = len(wall.points) + np.arange(len(own))
    added = (corners[own] * (own >= 0)[..., None]).sum(1) / (own >= 0).sum(1, keepdims=True)
    return np.vstack([wall.points, added]), numbers[node[len(on_wall) :]].reshape(-1, 8)
