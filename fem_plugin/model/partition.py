"""Sharing a mesh among MPI ranks, with dolfinx, and collecting results from them."""

import numpy as np
from dolfinx import fem, la
from mpi4py import MPI

from nnmat.fem_plugin.forms.elements import CELLS


class Partition:
    """This rank's cells and nodes. `cell_ids` and `node_ids` are their numbers in the whole mesh.

    The first `owned` nodes are this rank's own; the rest are ghosts.
    """

    def __init__(self, space: fem.FunctionSpace, points: np.ndarray, cells: np.ndarray) -> None:
        """From a displacement space, and the nodes and cells of the whole mesh in VTK's order."""
        self.comm, self.index_map = space.mesh.comm, space.dofmap.index_map
        self.owned, self.mesh_cells = self.index_map.size_local, cells
        self.cell_ids = np.array(space.mesh.topology.original_cell_index)
        self.cells = np.ascontiguousarray(space.dofmap.list[:, CELLS[cells.shape[1]].order])
        self.node_ids = np.empty(self.owned + self.index_map.num_ghosts, dtype=np.int64)
        self.node_ids[self.cells] = cells[self.cell_ids]
        self._local = np.full(len(points), -1, dtype=np.int32)
        self._local[self.node_ids] = np.arange(len(self.node_ids))
        self.points, self._space = points[self.node_ids], space  # the space owns the communicator
        self._vector = la.vector(self.index_map, 3)

    def faces(self, faces: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Of the faces of the given cells, those on this rank, in its node numbers."""
        return self._local[faces[np.isin(cells, self.cell_ids)]]

    def within(self, cells: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of some cells of the whole mesh, those on this rank in its numbers, with their rows unless all share one."""
        _, local, own = np.intersect1d(self.cell_ids, cells, assume_unique=True, return_indices=True)
        order = np.argsort(local)
        return local[order], rows if len(rows) == 1 else rows[own[order]]

    def scatter(self, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """This rank's sum (local nodes, 3) of values given at each entry of `nodes`."""
        index, values = nodes.ravel(), values.reshape(-1, 3)
        return np.stack([np.bincount(index, values[:, i], len(self.points)) for i in range(3)], axis=1, dtype=float)

    def summed(self, values: np.ndarray) -> np.ndarray:
        """The sum over ranks of values at local nodes, at the owned nodes."""
        self._vector.array[:] = values.ravel()
        self._vector.scatter_reverse(la.InsertMode.add)
        return self._vector.array.reshape(-1, 3)[: self.owned].copy()

    def with_ghosts(self, values: np.ndarray) -> np.ndarray:
        """Values at all local nodes, from those at the owned ones."""
        self._vector.array[: values.size] = values.ravel()
        self._vector.scatter_forward()
        return self._vector.array.reshape(-1, 3).copy()

    def dot(self, a: np.ndarray, b: np.ndarray) -> float:
        """The inner product over all ranks."""
        return float(self.comm.allreduce(np.vdot(a, b)))

    def norm(self, a: np.ndarray) -> float:
        """The Euclidean norm over all ranks."""
        return float(np.sqrt(self.dot(a, a)))

    def largest(self, values: np.ndarray) -> float:
        """The largest magnitude over all ranks; infinite if any value is NaN."""
        return float(self.comm.allreduce(np.nan_to_num(np.abs(values).max(initial=0), nan=np.inf), op=MPI.MAX))

    def _whole(self, ids: np.ndarray, values: np.ndarray) -> np.ndarray:
        ids, values = (np.concatenate(self.comm.allgather(part)) for part in (ids, values))
        return values[np.argsort(ids)]

    def whole_nodes(self, values: np.ndarray) -> np.ndarray:
        """A nodal field on the whole mesh."""
        return self._whole(self.node_ids[: self.owned], values[: self.owned])

    def whole_cells(self, values: np.ndarray) -> np.ndarray:
        """A field of cells on the whole mesh."""
        return self._whole(self.cell_ids, values)
