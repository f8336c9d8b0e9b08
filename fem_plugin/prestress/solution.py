"""A solver for a body, and its state collected from all ranks."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from nnmat.fem_plugin.model.body import Body
from nnmat.fem_plugin.solver.linear import LinearSystem
from nnmat.fem_plugin.solver.newton import Solver
from nnmat.fem_plugin.solver.ranks import together
from nnmat.meshes import cells as topology
from nnmat.meshes.wall.wall import Wall


@dataclass(frozen=True, eq=False)
class Solution:
    """On the whole wall: displacement from the image (nodes, 3), and by cell the mean Cauchy stress (3, 3)
    and the deformation gradient from the stress-free material's axes (3, 3), now and in the image.

    `held` is 0 for a wall that is stable when bare, and rises to 1 for one whose shape springs had to hold.
    """

    displacement: np.ndarray
    cauchy: np.ndarray
    F: np.ndarray
    imaged_cauchy: np.ndarray
    imaged_F: np.ndarray
    history: list[tuple[float, float]]
    factorisations: int
    nodal_displacement: np.ndarray
    """At the wall's points and, for tetrahedra, at the midpoints of their edges."""
    prestrain: np.ndarray | None
    """`imaged_F` at each quadrature point, if the wall was imaged under pressure."""
    outside: np.ndarray
    """The force at the wall's points, in mN, of all but the pressure and the held ends."""
    held: float = 0.0

    def __repr__(self) -> str:
        return f"<Solution: {self.unknowns:,} unknowns, {len(self.history)} iterations>"

    @property
    def unknowns(self) -> int:
        """The number of displacement components."""
        return self.nodal_displacement.size


@contextmanager
def solver_for(body: Body, *, symmetric: bool = True, exact: bool = False) -> Iterator[Solver]:
    """A solver whose factorisation is freed afterwards. Each rank gets one BLAS thread: the ranks own the cores."""
    system = LinearSystem(body.partition, body.constrained, symmetric=symmetric, exact=exact)
    # Freeing is collective, so a rank that fails alone must end the job before it gets there.
    with closing(system), together(body.partition.comm), threadpool_limits(1):
        yield Solver(body, system)


class Image(NamedTuple):
    """The state of the whole wall before it is loaded on."""

    cauchy: np.ndarray
    F: np.ndarray
    prestrain: np.ndarray | None


def fields_of(solver: Solver) -> list[np.ndarray]:
    """The stress and the deformation in the cells of the whole wall."""
    return list(map(solver.body.partition.whole_cells, solver.body.fields(solver.state.forces)))


def solution_of(solver: Solver, wall: Wall, imaged: Image | None = None) -> Solution:
    """Collect a solver's state from all ranks. With no `imaged` state, it began free of stress."""
    partition = solver.body.partition
    u, (cauchy, F) = partition.whole_nodes(solver.body.kinematics.displacement(solver.state.u)), fields_of(solver)
    before = imaged or Image(np.zeros_like(cauchy), partition.whole_cells(solver.body.axes), None)
    effort = list(solver.history), solver.system.factorisations
    outside = partition.whole_nodes(solver.body.outside(solver.state.u, solver.state.load))
    outside = topology.at_corners(partition.mesh_cells, outside, len(wall.points))
    return Solution(u[: len(wall.points)], cauchy, F, before.cauchy, before.F, *effort, u, before.prestrain, outside)
