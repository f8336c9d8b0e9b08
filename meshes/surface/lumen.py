"""From a clean lumen surface to a smooth, open one, and on to quadrilaterals."""

from collections.abc import Sequence
from typing import NamedTuple

import igl
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nnmat.errors import InputError
from nnmat.meshes import cells
from nnmat.meshes.surface import remesh as remeshing
from nnmat.meshes.surface.ends import EndChoices, with_open_ends
from nnmat.meshes.surface.repair import largest_piece
from nnmat.meshes.surface.triangles import Surface, ring, solver

# Lengths in mm for a vessel of `FULL_RADIUS` or more. They shrink in proportion for a narrower one.
FULL_RADIUS = 12.0
DEFAULT_SIZE = 2.0
SMOOTHING = 1.5
ROUNDING = 1.5  # smoothing lengths, the depth to which a sharp edge is rounded
SPACING = 1.3  # of the triangles that carry the smooth shape
# Radii of curvature below which cells shrink. Stress gathers in a hollow, so they shrink in proportion there. In a
# narrow tube it is low, and its error goes with the cells' sag, so they shrink only with the root.
TIGHT_HOLLOW, NARROW_TUBE, SMALLEST = 8.0, 6.0, 0.4
GRADING = 0.08  # of the size, by which it may change in each mm
ENOUGH_FACES = 5000
GROWTH = 1.5  # of the size, outside aneurysms: that moves the public scans' 99th percentiles by about 1%
MAX_FACES = 500_000
TRIANGLE_EDGE = (12 / np.sqrt(3)) ** 0.5  # of the triangle whose three quadrilaterals have unit area


class Finer(NamedTuple):
    """A ball in which the cells are to change by a factor."""

    centre: np.ndarray
    radius: float
    factor: float


def relative_size(radius: float) -> float:
    """The factor on the default lengths for a vessel of this radius."""
    return min(1.0, radius / FULL_RADIUS)


def default_size(shape: Surface, scale: float) -> float:
    """The size of the cells. A short vessel gets up to twice as many, or its 99th percentile would rest on too few."""
    usual = DEFAULT_SIZE * scale
    return float(np.clip(np.sqrt(shape.areas.sum() / ENOUGH_FACES), 0.7 * usual, usual))


def default_growth(shape: Surface, size: float) -> float:
    """By how much cells may grow outside aneurysms. They do not in a vessel that has no more than `ENOUGH_FACES`."""
    return float(np.clip(shape.areas.sum() / size**2 / ENOUGH_FACES, 1, GROWTH).round(9))


def _smoothed(surface: Surface, lengths: np.ndarray) -> Surface:
    """Remove ripples shorter than about 5 `lengths`, with the boundary fixed.

    The filter S = 1 / (1 + (l^2 Laplacian)^2) is the real part of one complex solve. Applied as
    2 S - S^2, it shrinks a tube of radius r by only (l / r)^8.
    """
    laplacian = -igl.intrinsic_delaunay_cotmatrix(surface.points, surface.triangles)[0].tocsr()
    free = np.setdiff1d(np.arange(len(lengths)), surface.border)
    mass = sparse.diags_array((surface.vertex_areas / lengths**2)[free])
    solve = solver(mass + 1j * laplacian[free][:, free])
    ripples = surface.points
    for _ in range(2):
        bent, ripples = 1j * (laplacian @ ripples)[free], np.zeros_like(ripples)
        ripples[free] = solve(bent).real
    return surface.moved(surface.points - ripples)


def _cropped(surface: Surface, box: Sequence[float]) -> Surface:
    for axis, side in np.ndindex(3, 2):
        level = (surface.points[:, axis] - box[2 * axis + side]) * (1 - 2 * side)
        if not (level > 0).any():
            raise InputError("the region of interest holds none of the vessel; give it in mm, in the file's axes")
        if (level <= 0).any():
            divided, keep = remeshing.cut(surface, level)
            surface = divided.only(keep)
    return largest_piece(surface)


def smooth_lumen(
    surface: Surface,
    voxel: float,
    box: Sequence[float] | None,
    choices: EndChoices,
    notes: list[str],
    *,
    came_open: bool,
) -> Surface:
    """The shape to be meshed: smooth and open at its ends. It does not depend on the size of the cells."""
    scale = relative_size(surface.radius)
    if surface.areas.sum() > MAX_FACES * (SPACING * scale) ** 2:
        raise InputError("the surface is far too long for its width to be an aorta; crop it")
    spacing = np.clip(0.6 * surface.calibre, 0.3 * SPACING * scale, SPACING * scale)
    surface = remeshing.remesh(surface, spacing, rounds=1)
    smoothing = max(SMOOTHING * scale, 2 * voxel)
    surface = _smoothed(surface, np.minimum(smoothing, 0.6 * surface.calibre))
    notes.append(f"Smoothed ripples shorter than about {5 * smoothing:.2g} mm.")
    surface = with_open_ends(surface, ROUNDING * smoothing, choices, notes, came_open=came_open)
    if box is not None:
        surface = _cropped(surface, box)
        if len(surface.loops) < 2:
            raise InputError("the region of interest cuts the vessel lengthwise; widen it")
    return surface


def _graded(surface: Surface, sizes: np.ndarray, slope: float) -> np.ndarray:
    """The largest sizes below the given ones that change by at most `slope` per unit of distance."""
    graph = sparse.block_array(
        [[surface.graph * slope, None], [sparse.csr_array(sizes[None]), sparse.csr_array((1, 1))]]
    )
    return csgraph.dijkstra(graph.tocsr(), indices=len(sizes))[:-1]


def quadrilaterals(
    shape: Surface, size: float, growth: np.ndarray | float, scale: float, finer: Sequence[Sequence[Finer]]
) -> tuple[np.ndarray, np.ndarray]:
    """Points and quadrilaterals of about this size, smaller where the shape is curved and in each round of `finer`.

    Where it is flat enough, they are larger by up to a factor `growth`, which may have a value for each vertex.
    """
    sides, turns = (np.diff(x[shape.edges], axis=1)[:, 0] for x in (shape.points, shape.normals))
    curvature = scale * np.vecdot(sides, turns) / np.maximum(shape.lengths, 0.5 * SPACING * scale) ** 2

    def radius(sign: int) -> np.ndarray:
        np.maximum.at(bend := np.zeros(len(shape.points)), shape.edges.ravel(), np.repeat(sign * curvature, 2))
        return 1 / (shape.averaged(bend, 2) + 1e-9)

    share = np.clip(np.minimum(radius(-1) / TIGHT_HOLLOW, np.sqrt(radius(1) / NARROW_TUBE)), SMALLEST, growth)
    # However large the cells asked for, a tube needs a few of them around it.
    sizes = np.minimum(size * share, 0.4 * shape.calibre)
    for loop in shape.loops:
        sizes[loop] = np.minimum(sizes[loop], 0.35 * ring(shape.points[loop])[2])
    for balls in finer:
        within = [np.where(cells.length(shape.points - at) < reach, factor, np.inf) for at, reach, factor in balls]
        sizes *= np.nan_to_num(np.min(within, 0), posinf=1)
    sizes = _graded(shape, sizes, GRADING * size / scale)
    if (count := (shape.vertex_areas / sizes**2).sum()) > MAX_FACES:
        raise InputError(f"--size gives {count:,.0f} faces, above the limit of {MAX_FACES:,}; choose a larger one")
    return remeshing.quadrangulate(remeshing.remesh(shape, TRIANGLE_EDGE * sizes, rounds=8), shape)
