"""The two engines that integrate a wall's energy: the compiled kernels, and dolfinx's assembly of the weak form.

Both take, by cell, the nodes' positions X and displacements u, and `axes` (points, 3, 3), which take the stress-free
material's axes to the mesh. Both give each cell's own integrals.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem

from nnmat.fem_plugin.forms import weak_form
from nnmat.fem_plugin.forms.elements import CELLS, CellSums, force_kernel, stiffness_kernel
from nnmat.fem_plugin.forms.prestrain import NUDGE, imaged_kernel, prestrain_kernel
from nnmat.laws.law import Law
from nnmat.mechanics.response import VOIGT
from nnmat.mechanics.trace import packed_constants
from nnmat.meshes.io.domain import Domain, cell_function


@dataclass(frozen=True, eq=False)
class KernelRegion:
    """Local cells of one law. `weights` and their `constants` have one row, or one for each cell."""

    cells: np.ndarray
    law: Law
    weights: np.ndarray
    constants: np.ndarray

    @staticmethod
    def of(cells: np.ndarray, law: Law, weights: np.ndarray) -> KernelRegion:
        """From weights (rows, units, columns)."""
        return KernelRegion(cells, law, weights, packed_constants(law, weights))

    def pieces(self, size: int) -> Iterator[KernelRegion]:
        """Regions of up to so many cells."""
        for rows in (slice(start, start + size) for start in range(0, len(self.cells), size)):
            own = rows if len(self.weights) > 1 else slice(1)
            yield KernelRegion(self.cells[rows], self.law, self.weights[own], self.constants[own])

    def sums(self, X: np.ndarray, u: np.ndarray, axes: np.ndarray) -> CellSums:
        """The integrals."""
        return CellSums(*force_kernel(self.law, self.weights.shape[1], X.shape[1])(X, u, axes, self.constants))

    def stiffness(self, X: np.ndarray, u: np.ndarray, axes: np.ndarray, p: np.ndarray, bulk: np.ndarray) -> np.ndarray:
        """The matrices at the mean stress p, which is condensed out."""
        return stiffness_kernel(self.law, self.weights.shape[1], X.shape[1])(X, u, axes, self.constants, p, bulk)[0]

    def imaged_stiffness(self, inputs: tuple[np.ndarray, ...], bulk: np.ndarray, symmetric: bool) -> np.ndarray:
        """The matrices of the imaged state, from the inputs of `prestrain_kernel`."""
        kernel = imaged_kernel(self.law, self.weights.shape[1], inputs[0].shape[1], symmetric)
        return kernel(*inputs, bulk, self.constants)[0]


class UflRegion:
    """Local cells of any energy, with the wall's own axes. Its space is broken, so that each cell keeps its integrals.

    Each integral is a form of its own: FFCx can miscompile one that mixes rules of quadrature on hexahedra.
    """

    def __init__(self, cells: np.ndarray, energy: weak_form.Energy, domain: Domain, axes: np.ndarray) -> None:
        mesh, (count, nodes) = domain.mesh, domain.space.dofmap.list.shape
        self.cells, self._axes, shape = cells, axes[cells, None], CELLS[nodes]
        element = basix.ufl.element("Lagrange", shape.cell, shape.degree, shape=(3,), discontinuous=True)
        space = fem.functionspace(mesh, element)
        self._dofs, self._u = space.dofmap.list[cells][:, shape.order], fem.Function(space)
        self._p = cell_function(mesh, np.zeros(count), "p")
        self._prestrain = cell_function(mesh, np.zeros((count, shape.points, 3, 3)), "prestrain", by_point=True)
        u, v = self._u, ufl.TestFunction(space)
        dx = ufl.Measure("dx", mesh, 1, domain.dx.metadata(), [(1, cells.astype(np.int32))])
        self._work = weak_form.wall_forces(energy, u, self._p, self._prestrain, v, dx)
        F, tau = weak_form.deformation_gradient(u), weak_form.kirchhoff_stress(energy, u, self._prestrain)
        moments = [1, ufl.det(F), *(tau[ij] for ij in VOIGT), *((F * self._prestrain)[ij] for ij in np.ndindex(3, 3))]
        by_cell = fem.functionspace(mesh, ("DG", 0, (len(moments),)))
        self._force, self._gradient = fem.form([self._work, ufl.derivative(ufl.det(F) * dx, u, v)])
        self._moments = fem.form(ufl.dot(ufl.as_vector(moments), ufl.TestFunction(by_cell)) * dx)
        self._cell_dofs = by_cell.dofmap.list[cells, 0]

    def pieces(self, size: int) -> Iterator[UflRegion]:
        """dolfinx takes all cells at once."""
        yield self

    @cached_property
    def _tangent(self) -> fem.Form:
        return fem.form(ufl.derivative(self._work, self._u))

    @cached_property
    def _imaged_tangent(self) -> tuple[fem.Form, fem.Function]:
        """The slope of the forces in the field that gives the prestrain, and the prestrain's slope in its gradient."""
        space, (i, j, k, l) = self._u.function_space, ufl.indices(4)
        slopes = cell_function(
            space.mesh, np.zeros((1, self._prestrain.x.array.size // 9, 3, 3, 3, 3)), "slopes", by_point=True
        )
        change = ufl.as_tensor(slopes[i, j, k, l] * ufl.grad(ufl.TrialFunction(space))[k, l], (i, j))
        return fem.form(ufl.derivative(self._work, self._prestrain, change)), slopes

    def _set(self, function: fem.Function, values: np.ndarray) -> None:
        dofmap = function.function_space.dofmap
        function.x.array.reshape(-1, dofmap.bs)[dofmap.list[self.cells].ravel()] = values.reshape(-1, dofmap.bs)

    def sums(self, X: np.ndarray, u: np.ndarray, axes: np.ndarray) -> CellSums:
        """See `KernelRegion`."""
        self._u.x.array.reshape(-1, 3)[self._dofs], self._p.x.array[:] = u, 0
        self._set(self._prestrain, axes @ self._axes.mT)
        force, gradient = (
            fem.assemble_vector(form).array.reshape(-1, 3)[self._dofs].reshape(len(u), 3 * u.shape[1])
            for form in (self._force, self._gradient)
        )
        moments = fem.assemble_vector(self._moments).array.reshape(-1, 17)[self._cell_dofs]
        volumes, tau, F = np.split(moments, [2, 8], axis=1)
        F = (F.reshape(-1, 1, 3, 3) @ self._axes).reshape(-1, 9)
        return CellSums(force, gradient, np.where(volumes > 0, volumes, np.nan), np.hstack([tau, F]))

    def _matrices(self, form: fem.Form, sums: CellSums, bulk: np.ndarray) -> np.ndarray:
        """With B the slope of a cell's volume V, its condensed mean stress adds B B^T bulk / V."""
        matrix, B = fem.assemble_matrix(form), sums.volume_gradient
        places = matrix.indptr[self._dofs][:, :, None] + self._dofs.argsort(1).argsort(1)[:, None]
        blocks = matrix.data.reshape(-1, 3, 3)[places].swapaxes(2, 3).reshape(*B.shape, B.shape[1])
        return blocks + B[:, :, None] * (B * (bulk / sums.volumes[:, 0])[:, None])[:, None]

    def stiffness(self, X: np.ndarray, u: np.ndarray, axes: np.ndarray, p: np.ndarray, bulk: np.ndarray) -> np.ndarray:
        """See `KernelRegion`."""
        sums = self.sums(X, u, axes)
        self._set(self._p, p)
        return self._matrices(self._tangent, sums, bulk)

    def imaged_stiffness(self, inputs: tuple[np.ndarray, ...], bulk: np.ndarray, symmetric: bool) -> np.ndarray:
        """See `KernelRegion`."""
        (X, u, *rest), (form, slopes) = inputs, self._imaged_tangent
        shape, kernel = (len(X), CELLS[X.shape[1]].points, 3, 3), prestrain_kernel(X.shape[1])
        F, values = kernel(*inputs)[0].reshape(shape), np.empty((*shape, 3, 3))
        for k, l in np.ndindex(3, 3):
            nudged = kernel(X, u + NUDGE * X[..., l, None] * np.eye(3)[k], *rest)[0].reshape(shape)
            values[..., k, l] = (nudged - F) @ self._axes.mT / NUDGE
        self._set(slopes, values)
        matrices = self._matrices(form, self.sums(X, rest[0], F), bulk)
        return (matrices + matrices.mT) / 2 if symmetric else matrices


type Region = KernelRegion | UflRegion
