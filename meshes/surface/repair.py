"""From the triangles in a file to one oriented manifold. What is no clean sheet is drawn anew."""

from collections.abc import Callable

import igl
import numpy as np
from scipy.spatial import KDTree

from nnmat.errors import InputError, place
from nnmat.meshes import cells
from nnmat.meshes.surface.solid import oriented, rebuilt
from nnmat.meshes.surface.triangles import Surface, groups, ring

STRAY = 0.1  # of the largest piece: a smaller one is debris of the segmentation, and a larger one is anatomy
MOST_EDGES = 60_000  # that are tried for crossings: a finer surface that crosses itself does so with hundreds
DENSE = 120_000  # triangles: more only repeat what smoothing removes, so they are merged first
SPIKE = 0.5  # the cosine of a rim's sharpest corner: a slit's tip is sharper
IN_PLANE = 0.95  # the cosine to a rim's plane above which a triangle lies in it: an oblique cut leaves less
RAGGED = 1.3  # times the girth of a circle of its area: an oval of 3 to 1 has a shorter rim


def welded(surface: Surface) -> Surface:
    """Coincident points as one, with no repeated or collapsed triangle."""
    tolerance = 1e-7 * float(np.ptp(surface.points, axis=0).max())
    points, _, index = igl.remove_duplicate_vertices(surface.points, tolerance)
    triangles = index[surface.triangles]
    triangles = triangles[cells.across(np.logical_and, triangles != np.roll(triangles, 1, axis=1))]
    if len(triangles) < 12:
        raise InputError("too few triangles for a vessel's surface")
    return Surface(points, triangles).only(np.sort(igl.unique_simplices(triangles)[1].ravel()))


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


def _crosses_itself(surface: Surface) -> bool:
    """Tiny folds, which smoothing removes, do not count."""
    step = 1 + len(surface.edges) // MOST_EDGES
    edges = surface.edges[::step]
    start, stop = np.moveaxis(surface.points[edges], 1, 0)
    triangle, share = surface.cast(start + 0.001 * (stop - start), stop - start, exact=True)
    hits = np.flatnonzero(share < 0.998)
    hits = hits[~(surface.triangles[triangle[hits], :, None] == edges[hits, None]).any((1, 2))]
    if len(hits) < 8:
        return False
    places = start[hits] + share[hits, None] * (stop - start)[hits]
    reach = 2 * step * np.median(cells.length(stop - start)[hits])
    cluster = groups(len(places), KDTree(places[:5000]).query_pairs(reach, output_type="ndarray"))
    largest = places[cluster == np.bincount(cluster).argmax()]
    return len(largest) >= 8 and np.ptp(largest, axis=0).max() > 0.4 * surface.radius


def _is_an_end(surface: Surface, loop: np.ndarray) -> bool:
    """Whether a boundary loop is an even rim across a tube, and no hole, slit or leftover of a cap."""
    rim, (_, normal, radius) = surface.points[loop], ring(surface.points[loop])
    before, after = (np.roll(rim, shift, axis=0) - rim for shift in (1, -1))
    flat = np.abs(surface.area_vectors @ normal) > IN_PLANE * surface.areas
    return bool(
        len(loop) >= 6
        and np.vecdot(cells.unit(before), cells.unit(after)).max() < SPIKE
        and cells.length(after).sum() < RAGGED * 2 * np.pi * radius
        and surface.areas[flat & np.isin(surface.triangles, loop).any(1)].sum() < 0.02 * np.pi * radius**2
    )


def sheet(surface: Surface) -> Surface | None:
    """The surface with outward normals, if it is one manifold piece that is open only at ends."""
    if not (igl.is_edge_manifold(surface.triangles)[0] and igl.is_vertex_manifold(surface.triangles).all()):
        return None
    surface = Surface(surface.points, igl.bfs_orient(surface.triangles)[0])
    if len(_pieces(surface)[1]) > 1 or not all(_is_an_end(surface, loop) for loop in surface.loops):
        return None
    return surface if surface.volume > 0 else Surface(surface.points, surface.triangles[:, ::-1].copy())


def _merged(surface: Surface) -> Surface:
    """A dense surface with all the points in each box of a grid as one."""
    box = np.sqrt(3 * surface.areas.sum() / DENSE)
    keys = ((surface.points - surface.points.min(0)) // box).astype(np.int64) @ [1 << 42, 1 << 21, 1]
    index = np.unique(keys, return_inverse=True)[1]
    return Surface(cells.mean_at(index[:, None], surface.points, int(index.max()) + 1), index[surface.triangles])


def cleaned(
    soup: Surface, notes: list[str], check: Callable[[float], None], largest_only: bool
) -> tuple[Surface, bool]:
    """One piece with outward normals, open only at ends, and whether it was drawn anew. `check` judges its radius."""
    soup = welded(_merged(soup) if len(soup.triangles) > 2 * DENSE else soup)
    if (surface := sheet(soup)) and not _crosses_itself(surface):
        if not surface.radius > 1e-3 * np.ptp(surface.points, axis=0).max():
            raise InputError("the surface encloses no lumen, so it is not a vessel")
        return surface, False
    if not soup.areas.sum() or not len((soup := oriented(soup)).triangles):
        raise InputError("its triangles have no area")
    if not soup.rough_radius > 1e-3 * np.ptp(soup.points, axis=0).max():
        raise InputError("the surface encloses no lumen, so it is not a vessel")
    check(soup.rough_radius)
    piece, shares = _pieces(surface := rebuilt(soup, notes))
    # A piece that faces inward is a cavity.
    arms = surface.points[surface.triangles[:, 0]] - surface.centre
    shares *= np.bincount(piece, np.vecdot(arms, surface.area_vectors)) > 0
    if (shares > STRAY).sum() > 1 and not largest_only:
        where = place(surface.only(piece == np.argsort(shares)[-2]).centre)
        raise InputError(
            f"it holds several large, separate surfaces, one of them at {where} mm; keep only the lumen to analyse, "
            "or pass --largest-piece"
        )
    if (count := np.count_nonzero(shares > 1e-4) - 1) > 0:
        notes.append(f"Left out {count} stray piece(s), {1 - 1 / shares.sum():.1%} of the area.")
    return surface.only(piece == shares.argmax()), True
