"""From the triangles in a file to one oriented manifold, or to a refusal that says why."""

import igl
import numpy as np

from nnmat.errors import InputError, place
from nnmat.meshes import cells
from nnmat.meshes.surface.triangles import Surface, groups, ring

STRAY = 0.1  # of the largest piece: a smaller one is debris of the segmentation, and a larger one is anatomy
MOST_EDGES = 200_000  # that are tried for crossings: a finer surface that crosses itself does so with hundreds
HAIRLINE = 0.06  # of the vessel's radius: about a pixel of the scan, so no real opening is as narrow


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
    step = 1 + len(surface.edges) // MOST_EDGES
    edges = surface.edges[::step]
    start, stop = np.moveaxis(surface.points[edges], 1, 0)
    triangle, share = surface.cast(start + 0.001 * (stop - start), stop - start, exact=True)
    hits = np.flatnonzero(share < 0.998)
    hits = hits[~(surface.triangles[triangle[hits], :, None] == edges[hits, None]).any((1, 2))]
    if len(hits) >= 8:
        from scipy.spatial import KDTree

        places = start[hits] + share[hits, None] * (stop - start)[hits]
        pairs = KDTree(places[:5000]).query_pairs(
            2 * step * np.median(cells.length(stop - start)[hits]), output_type="ndarray"
        )
        cluster = groups(len(places), pairs)
        largest = places[cluster == np.bincount(cluster).argmax()]
        if len(largest) >= 8 and np.ptp(largest, axis=0).max() > 0.4 * surface.radius:
            raise InputError(
                f"the surface intersects itself near {place(largest[0])}; separate or merge the parts that cross"
            )


def _is_hole(surface: Surface, loop: np.ndarray, vessel_radius: float) -> bool:
    """A hole lies in the wall; an end lies across a tube."""
    _, normal, radius = ring(surface.points[loop])
    return len(loop) < 6 or (radius < 0.6 * vessel_radius and abs(surface.normals[loop] @ normal).mean() > 0.9)


def _zipped(points: np.ndarray, normals: np.ndarray, loop: np.ndarray, width: float) -> list[list[int]]:
    """The triangles that close a boundary loop's slits, each from its tip for as long as it is a hairline."""
    left, added = loop, []
    seams = np.zeros(len(points), dtype=bool)
    while len(left) >= 3:
        before, after = (points[np.roll(left, shift)] - points[left] for shift in (1, -1))
        sharp = (cells.unit(before) * cells.unit(after)).sum(1) > 0.95
        turn = (np.cross(before, after) * normals[left]).sum(1)
        sides = np.maximum(cells.length(before), cells.length(after))
        narrow = cells.length(np.cross(before, after)) < width * sides
        # The tip of a slit turns the other way than the tip of a tooth; with no width at all, it does not turn.
        tips = np.flatnonzero(sharp & narrow & (turn > -1e-6 * sides**2))
        zipping = np.flatnonzero(seams[left] & narrow & (cells.length(before - after) < np.hypot(sides, width)))
        zipping = zipping[np.minimum(cells.length(before), cells.length(after))[zipping] < width]
        if not len(corners := np.append(zipping, tips)):
            break
        i = corners[cells.length(before - after)[corners].argmin()]
        added.append([left[(i + 1) % len(left)], left[i], left[i - 1]])
        seams[added[-1]], left = True, np.delete(left, i)
    return added


def _without_slits(surface: Surface, notes: list[str]) -> Surface:
    width = HAIRLINE * surface.radius
    added = [triangle for loop in surface.loops for triangle in _zipped(surface.points, surface.normals, loop, width)]
    if not added:
        return surface
    notes.append(f"Mended hairline slits, the first near {place(surface.points[added[0][1]])} mm.")
    return _manifold(Surface(surface.points, np.vstack([surface.triangles, added])))


def _refuse_tear(rim: np.ndarray) -> None:
    """The two lips of a tear lie close together for a long way. Those of an end, however ragged or oval, do not."""
    radius, points = ring(rim)[2], cells.resampled(np.vstack([rim, rim[:1]]), 200)
    along = cells.along(points)
    way = np.abs(along[:, None] - along)
    way, gap = np.minimum(way, along[-1] - way), cells.length(points[:, None] - points)
    lips = (gap < 0.5 * radius) & (way > 2 * radius) & (way > 5 * gap)
    if lips.any() or along[-1] > 2.5 * 2 * np.pi * radius:
        where = place(points[cells.length(points - np.median(points, axis=0)).argmax()].round(1))
        raise InputError(f"the surface is torn near {where} mm: that opening is no vessel's end; close the tear")


def cleaned(surface: Surface, notes: list[str], *, may_cross: bool = True, largest_only: bool = False) -> Surface:
    """One piece with outward normals, open only at ends. If it `may_cross` itself, that is checked."""
    surface = _manifold(welded(surface))
    surface = Surface(surface.points, igl.bfs_orient(surface.triangles)[0])
    piece, shares = _pieces(surface)
    if may_cross:  # a surface that stays as it is keeps its search tree for the remeshing
        _refuse_crossings(surface if len(shares) == 1 else surface.only(shares[piece] > STRAY))
    if (shares > STRAY).sum() > 1 and not largest_only:
        where = place(surface.only(piece == np.argsort(shares)[-2]).centre)
        raise InputError(
            f"it holds several large, separate surfaces, one of them at {where} mm; keep only the lumen to analyse, "
            "or pass --largest-piece"
        )
    if len(shares) > 1:
        notes.append(f"Left out {len(shares) - 1} stray piece(s), {1 - 1 / shares.sum():.1%} of the area.")
        surface = surface.only(piece == shares.argmax())
    if surface.volume < 0:
        surface = Surface(surface.points, surface.triangles[:, ::-1].copy())
    if not surface.radius > 1e-3 * np.ptp(surface.points, axis=0).max():
        raise InputError("the surface encloses no lumen, so it is not a vessel")
    surface = _without_slits(surface, notes)
    if holes := [loop for loop in surface.loops if _is_hole(surface, loop, surface.radius)]:
        notes.append(f"Closed {len(holes)} hole(s) in the wall.")
        surface = surface.capped(holes)
    for loop in surface.loops:
        _refuse_tear(surface.points[loop])
    return surface
