"""Giving a wall that is already meshed a sheet of nodes between each two of its materials' layers."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from nnmat.meshes import cells as topology
from nnmat.meshes.wall.solids import stack_steps
from nnmat.meshes.wall.wall import Wall

IN_PLACE = 0.02  # of the thickness: a sheet this near to an interface lies on it, as inflation alone shifts it so far


def _stacks(wall: Wall) -> np.ndarray | None:
    """The cells (faces, layers) over each lumen face, inside first, if the wall is such stacks of hexahedra."""
    counts = np.diff(wall.columns.indptr)
    if wall.cells.shape[1] != 8 or np.ptp(counts) or wall.columns.nnz != len(wall.cells):
        return None
    stacks = wall.columns.indices.reshape(len(counts), -1)
    return np.take_along_axis(stacks, wall.depth[stacks].argsort(1), 1)


def _sheets(wall: Wall) -> np.ndarray:
    """The nodes (layers + 1, faces * 4) over the corners of each lumen face."""
    sheets, above = [wall.lumen.ravel()], np.arange(len(wall.points))
    for *_, bottom, top in stack_steps(wall.cells, wall.lumen, wall.lumen_cells):
        above[bottom] = top
        sheets.append(above[sheets[-1]])
    return np.array(sheets)


def with_interfaces(wall: Wall, depths: np.ndarray) -> Wall:
    """The wall with its inner sheets of nodes moved to these depths, where it is stacked and has enough of them."""
    stacks = _stacks(wall) if len(depths) else None
    if stacks is None or stacks.shape[1] <= len(depths):
        return wall
    faces, count = np.arange(len(stacks))[:, None], stacks.shape[1]
    levels = np.pad(wall.columns[faces, stacks].toarray().cumsum(1), ((0, 0), (1, 0)))
    misses = np.abs(levels[:, 1:-1, None] - depths).mean(0)
    if misses.min(0).max() < IN_PLACE and len(set(misses.argmin(0))) == len(depths):
        return wall
    # The nearest sheet to each interface, leaving a layer of cells for every material.
    order = np.arange(len(depths))
    chosen = np.maximum.accumulate(np.clip(misses.argmin(0) - order, 0, count - 1 - len(depths))) + order + 1
    wanted = np.interp(np.arange(count + 1), [0, *chosen, count], [0, *depths, 1])

    nodes = _sheets(wall)
    lines, points = wall.points[nodes], wall.points.copy()
    sides = np.diff(lines, axis=0)
    heights = topology.length(sides)
    for sheet, depth in zip(nodes[1:-1], wanted[1:-1]):
        covered = np.clip((depth * heights.sum(0) - (heights.cumsum(0) - heights)) / heights, 0, 1)
        points[sheet] = lines[0] + (covered[..., None] * sides).sum(0)
    shares, depth = np.broadcast_to(np.diff(wanted), stacks.shape), np.empty_like(wall.depth)
    depth[stacks] = wanted[1:] - shares / 2
    columns = sparse.csr_array((shares.ravel(), (np.repeat(faces, count), stacks.ravel())))
    note = f"Moved the wall's inner nodes to lie between its layers, at {', '.join(f'{d:.0%}' for d in depths)}."
    return replace(wall, points=points, depth=depth, columns=columns, notes=[*wall.notes, note])
