"""From the triangles in a file to one oriented manifold, or to a refusal that says why."""

import igl
import numpy as np

from nnmat.errors import InputError
from nnmat.meshes import cells
from nnmat.meshes.surface import Surface, groups, ring


def welded(surface: Surface) -> Surface:
    """Coincident points as one, with no repeated or collapsed triangle."""
    tolerance = 1e-7 * float(np.ptp(surface.points, axis=0).max())
    points, _, index = igl.remove_duplicate_vertices(surface.points, tolerance)
    triangles = index[surface.triangles]
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(1)]
    if len(triangles) < 12:
        raise InputError("too few triangles for a vessel's surface")
    return Surface(points, triangles).only(np.sort(np.unique(np.sort(triangles, 1), axis=0, return_index=True)[1]))


def _pieces(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """Each triangle's connected piece, and each piece's area over the largest's."""
    inner = np.flatnonzero(surface.twins >= 0)
    piece = groups(len(surface.triangles), np.column_stack([inner, surface.twins[inner]]) // 3)
    areas = np.bincount(piece, surface.areas)
    if not areas.max() > 0:
        raise InputError("its triangles have no area")
    return piece, areas / areas.max()


def largest_piece(surface: Surface) -> Surface:
    """The connected piece with the most area."""
    piece, shares = _pieces(surface)
    return surface.only(piece == shares.argmax())


def _manifold(surface: Surface) -> Surface:
    """Cut out the triangles at edges of more than two, and at pinched vertices. The holes are filled later."""
    for _ in range(10):
        keys = np.sort(surface.half_edges, axis=1) @ np.array([len(surface.points), 1])
        _, index, counts = np.unique(keys, return_inverse=True, return_counts=True)
        bad = (counts[index] > 2).reshape(-1, 3).any(1)
        if not bad.any():
            bad = ~igl.is_vertex_manifold(surface.triangles)[surface.triangles].all(1)
        if not bad.any():
            return surface
        if bad.mean() > 0.2:
            break
        surface = surface.only(~bad)
    raise InputError("its triangles do not form one sheet; export the lumen's surface alone")


def _refuse_crossings(surface: Surface) -> None:
    """Tiny folds, which smoothing removes, pass."""
    start, stop = np.moveaxis(surface.points[surface.edges], 1, 0)
    triangle, share = surface.cast(start + 0.001 * (stop - start), stop - start)
    hits = np.flatnonzero(share < 0.998)
    hits = hits[~(surface.triangles[triangle[hits], :, None] == surface.edges[hits, None]).any((1, 2))]
    if len(hits) >= 8:
        from scipy.spatial import KDTree

        places = start[hits] + share[hits, None] * (stop - start)[hits]
        pairs = KDTree(places[:5000]).query_pairs(2 * np.median(surface.lengths[hits]), output_type="ndarray")
        cluster = groups(len(places), pairs)
        largest = places[cluster == np.bincount(cluster).argmax()]
        if len(largest) >= 8 and np.ptp(largest, axis=0).max() > 0.4 * surface.radius:
            place = ", ".join(f"{x:.4g}" for x in largest[0])
            raise InputError(f"the surface intersects itself near ({place}); separate or merge the parts that cross")


def _is_hole(surface: Surface, loop: np.ndarray, vessel_radius: float) -> bool:
    """A hole lies in the wall; an end lies across a tube."""
    _, normal, radius = ring(surface.points[loop])
    return len(loop) < 6 or (radius < 0.6 * vessel_radius and abs(surface.normals[loop] @ normal).mean() > 0.9)


def cleaned(surface: Surface, notes: list[str], *, may_cross: bool = True) -> Surface:
    """One piece with outward normals, open only at ends. If it `may_cross` itself, that is checked."""
    surface = _manifold(welded(surface))
    surface = Surface(surface.points, igl.bfs_orient(surface.triangles)[0])
    piece, shares = _pieces(surface)
    if may_cross:
        _refuse_crossings(surface.only(shares[piece] > 0.1))
    if (shares > 0.5).sum() > 1:
        raise InputError("it holds several large, separate surfaces; keep only the lumen to analyse")
    if len(shares) > 1:
        notes.append(f"Left out {len(shares) - 1} stray piece(s), {1 - 1 / shares.sum():.1%} of the area.")
    surface = surface.only(piece == shares.argmax())
    if surface.volume < 0:
        surface = Surface(surface.points, surface.triangles[:, ::-1].copy())
    if not surface.radius > 1e-3 * np.ptp(surface.points, axis=0).max():
        raise InputError("the surface encloses no lumen, so it is not a vessel")
    if holes := [loop for loop in surface.loops if _is_hole(surface, loop, surface.radius)]:
        notes.append(f"Closed {len(holes)} hole(s) in the wall.")
        surface = surface.capped(holes)
    for loop in surface.loops:
        points = surface.points[loop]
        if cells.length(points - np.roll(points, 1, axis=0)).sum() > 2.5 * 2 * np.pi * ring(points)[2]:
            raise InputError("the surface is torn: an opening is no vessel's end; export it again, whole")
    return surface
