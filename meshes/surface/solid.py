"""Any soup of triangles as a solid, by generalised winding numbers, and one clean surface drawn from that solid.

The surface is drawn a little inside the solid, which parts vessels that just touch, and then laid back on the
triangles. Where there are none to lay it on, the soup had a hole. A hole as wide as a branch is opened again.
"""

import igl
import numpy as np
from igl import embree
from scipy import ndimage
from scipy.spatial import KDTree

from nnmat.errors import InputError
from nnmat.meshes import cells
from nnmat.meshes.surface.remesh import cut
from nnmat.meshes.surface.triangles import Surface, contour, groups

VOXEL = (0.06, 0.7)  # of the vessel's radius, and at most so many mm: a branch 3 mm wide then stays whole
MOST_VOXELS = 150e6
FEWEST_STEPS = 12  # across a surface that is taken for a mask's; a drawn box has fewer
COARSE = 3  # voxels, at which the grid is first sampled, to find the band around the triangles
INSET = 0.7  # voxels: two sheets that touch then have a whole voxel between them
WITNESSES, RAYS = 12, 16  # triangles of each patch, and rays from each side of those, that tell inside from outside
SEEN = 0.08  # of its sky: a patch that sees less from either side is a leftover inside the lumen
DIM = 0.65  # the same: what lies inside an open end sees at most half, give or take the scatter of a few rays
JOINED = 0.3  # voxels: triangles whose corners lie so near are one patch
# Radii of the narrowest end, in voxels: where it lies across a tube, and where it is a hole in the wall's side.
ACROSS, FLUSH = 1.8, 0.3 / VOXEL[0]


def oriented(soup: Surface) -> Surface:
    """The patches that can be seen from outside, each turned to face that way."""
    triangles, patch = igl.bfs_orient(soup.triangles)
    soup, patch = Surface(soup.points, triangles), patch.ravel()
    chosen = np.flatnonzero(np.random.default_rng(0).random(len(patch)) * np.bincount(patch)[patch] < WITNESSES)
    centred, normals = soup.points - soup.points.mean(0), cells.unit(soup.area_vectors[chosen])
    centres, lift = cells.centres(centred, triangles[chosen]), 1e-4 * np.ptp(centred, axis=0).max()
    front, back = (
        np.bincount(
            patch[chosen],
            1 - embree.ambient_occlusion(centred, triangles, centres + lift * n, n, RAYS),
            patch.max() + 1,
        )
        / np.maximum(np.bincount(patch[chosen], minlength=patch.max() + 1), 1)
        for n in (normals, -normals)
    )
    triangles = np.where((back > front)[patch, None], triangles[:, ::-1], triangles)
    return Surface(soup.points, triangles).only(np.maximum(front, back)[patch] > SEEN)


def _inside(soup: Surface, points: np.ndarray) -> np.ndarray:
    return igl.fast_winding_number(soup.points, soup.triangles, np.ascontiguousarray(points))


def _without_shreds(soup: Surface, voxel: float) -> Surface:
    """Just outside a wall the winding number is whole. Beside a shred it is not, and only an end lets in any light.

    Each patch goes or stays as a whole, by most of its area.
    """
    normals = cells.unit(soup.area_vectors)
    places = cells.centres(soup.points, soup.triangles) + 0.02 * voxel * normals
    shred = np.abs(_inside(soup, places) - 0.5) < 0.4
    if not shred.any():
        return soup
    # The library's own rays are random, and a triangle in doubt would come and go between runs.
    rays = cells.unit(np.random.default_rng(0).normal(size=(2 * RAYS, 3)))
    rays = rays * np.sign(normals[shred] @ rays.T)[..., None]
    hits = soup.cast(places[shred].repeat(2 * RAYS, 0), rays.reshape(-1, 3))[0]
    shred[shred] = (hits.reshape(-1, 2 * RAYS) < 0).mean(1) < DIM
    joints = KDTree(soup.points).query_pairs(JOINED * voxel, output_type="ndarray")
    patch = groups(len(soup.points), np.vstack([soup.half_edges, joints]))[soup.triangles[:, 0]]
    return soup.only(np.bincount(patch, soup.areas * (shred - 0.5))[patch] <= 0)


def _walls(soup: Surface, depth: float) -> Surface:
    """Without the triangles that lie inside another part, as where two solids were never united."""
    centres, step = cells.centres(soup.points, soup.triangles), depth * cells.unit(soup.area_vectors)
    ahead, behind = np.split(_inside(soup, np.vstack([centres + step, centres - step])), 2)
    return soup.only((ahead < 0.6) | (behind < 1.5))


def _drawn(soup: Surface, walls: Surface, voxel: float) -> Surface:
    """The solid's surface, `INSET` inside the walls. The grid lies along the vessel."""
    axes = np.linalg.eigh(np.cov(walls.points.T))[1]
    low, high = (walls.points @ axes).min(0) - 2 * COARSE * voxel, (walls.points @ axes).max(0) + 2 * COARSE * voxel
    shape = np.ceil((high - low) / (COARSE * voxel)).astype(int)
    if shape.prod(dtype=float) * COARSE**3 > MOST_VOXELS:
        raise InputError("the surface is far too long for its width to be an aorta, or a piece lies far off; crop it")
    affine = np.block([[axes * voxel, axes @ low[:, None]], [np.eye(4)[3:]]])

    def places(indices: np.ndarray) -> np.ndarray:
        return indices @ affine[:3, :3].T + affine[:3, 3]

    def depths(points: np.ndarray) -> np.ndarray:
        return cells.length(walls.closest(points)[1] - points) / voxel

    winding = _inside(soup, places(COARSE * np.indices(shape).reshape(3, -1).T + 1.0)).reshape(shape)
    rough = winding > 0.5
    band = ndimage.binary_dilation(rough, np.ones((3, 3, 3))) & ~ndimage.binary_erosion(rough, np.ones((3, 3, 3)))
    # A contact between two vessels, or a branch finer than the coarse grid, has no change of sign.
    corners = np.vstack([walls.points, cells.centres(walls.points, walls.triangles)])
    band[*(((corners @ axes - low) / voxel + 0.5) // COARSE).astype(int).T] = True
    field = np.where(rough, np.float32(2), np.float32(-2)).repeat(COARSE, 0).repeat(COARSE, 1).repeat(COARSE, 2)
    voxels = (COARSE * np.argwhere(band)[:, None] + np.indices([COARSE] * 3).reshape(3, -1).T).reshape(-1, 3)
    # A block is all on one side unless a wall passes through it, or it lies in a hole.
    split = (depths(places(COARSE * np.argwhere(band) + 1.0)) < np.sqrt(3)) | (np.abs(winding[band] - 0.5) < 0.25)
    within, split = rough[band].repeat(COARSE**3), split.repeat(COARSE**3)
    within[split] = _inside(soup, places(voxels[split])) > 0.5
    field[*voxels.T] = -INSET
    field[*voxels[within].T] = np.minimum(depths(places(voxels[within])) - INSET, 2)
    return contour(field, affine)


def rebuilt(soup: Surface, notes: list[str]) -> Surface:
    """One or more manifold pieces with outward normals, from an `oriented` soup."""
    voxel = min(VOXEL[0] * soup.rough_radius, VOXEL[1])
    soup = _without_shreds(soup, voxel)
    surface = _drawn(soup, walls := _walls(soup, voxel), voxel)
    if not len(surface.triangles):
        raise InputError("the surface encloses no lumen, so it is not a vessel")
    feet = walls.closest(surface.points)[1]
    gaps = cells.length(feet - surface.points) / voxel
    bare = gaps > INSET + 0.6
    hole = groups(len(bare), surface.edges[bare[surface.edges].all(1)])
    lids, ends = np.bincount(hole, surface.vertex_areas * bare), np.zeros(len(bare), dtype=bool)
    for label in np.flatnonzero(lids > 0):
        own = hole == label
        radius = gaps[own].max()
        # A narrow tear that runs into an end is no part of it.
        own &= np.isfinite(surface.distance_from(np.flatnonzero(own & (gaps > radius / 2)), limit=1.2 * radius * voxel))
        distance = surface.distance_from(np.flatnonzero(own), limit=(2 * INSET + 3) * voxel)
        around = np.isfinite(distance) & (distance > (2 * INSET + 1) * voxel)
        facing = np.abs(surface.normals[around] @ cells.unit(surface.normals[own].sum(0))).sum() / max(around.sum(), 1)
        ends |= own & (radius > (FLUSH if facing > 0.8 else ACROSS))
    notes.append(f"Drew the surface anew, on voxels of {voxel:.2g} mm, as its triangles formed no clean sheet.")
    # Beside a hole, the nearest triangle is only its rim. The surface moves out along its own normals there.
    outward = np.column_stack([surface.averaged(part, 3) for part in surface.normals.T])
    lift = surface.averaged(np.where(bare, INSET, np.minimum(gaps, 2 * INSET)), 1) * voxel
    moved = Surface(surface.points + lift[:, None] * cells.unit(outward), surface.triangles)
    if not ends.any():
        return moved
    level = np.minimum(surface.distance_from(np.flatnonzero(ends), limit=12 * voxel), 12 * voxel)
    divided, keep = cut(moved, surface.averaged(level, 8) - 3.2 * voxel)
    return divided.only(keep)


def voxels_of(surface: Surface) -> tuple[np.ndarray, np.ndarray] | None:
    """The mask and its affine, if a surface is a mask's own steps, as marching cubes draws them."""
    low, extent = surface.points.min(0), np.ptp(surface.points, axis=0)
    gaps = np.diff(np.sort(surface.points, axis=0), axis=0)
    counts = np.rint(extent / np.where(gaps > 1e-4 * extent.max(), gaps, np.inf).min(0))
    if not (counts.min() >= FEWEST_STEPS and counts.prod() / 8 < MOST_VOXELS / 3):
        return None
    steps = (surface.points - low) / (half := extent / counts)
    # Each vertex lies halfway between two voxels: on their lattice in two axes, and off it in one.
    phases = np.indices((2, 2, 2)).reshape(3, -1).T
    odd = np.rint(steps[:: 1 + len(steps) // 5000]) % 2
    misfit = ((odd != phases[:, None]).sum(2) != 1).mean(1)
    if np.abs(steps - np.rint(steps)).max() > 0.02 or misfit.min() > 0.01:
        return None
    first = low + half * phases[misfit.argmin()]
    affine = np.vstack([np.column_stack([np.diag(2 * half), first]), np.eye(4)[3]])
    centres = np.indices(shape := (counts // 2 + 1).astype(int)).reshape(3, -1).T * (2 * half) + first
    winding = igl.fast_winding_number(surface.points, surface.triangles, np.ascontiguousarray(centres))
    return (np.abs(winding) > 0.6).reshape(shape), affine
