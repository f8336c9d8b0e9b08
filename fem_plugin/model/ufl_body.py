"""The UFL engine: a body whose forces and tangent dolfinx assembles from the weak form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import ufl
from dolfinx import fem, la
from dolfinx.fem import petsc
from petsc4py import PETSc

from nnmat.fem_plugin.forms import weak_form
from nnmat.fem_plugin.forms.elements import CellSums, at_points
from nnmat.fem_plugin.forms.energy import strain_energy
from nnmat.fem_plugin.model.body import Body, Forces, Load
from nnmat.fem_plugin.model.case import Loading, Part, UflEnergy
from nnmat.fem_plugin.model.partition import Partition
from nnmat.fem_plugin.solver.linear import LinearSystem
from nnmat.meshes.io.domain import Domain, cell_function, set_cell_values


def _energy(part: Part, domain: Domain, cell_ids: np.ndarray) -> weak_form.Energy:
    axes = domain.circumferential, domain.axial
    if len(part.weights) == 1:
        weights = fem.Constant(domain.mesh, np.array(part.weights[0], order="C"))
    else:
        rows = np.minimum(np.searchsorted(part.cells, cell_ids), len(part.cells) - 1)
        weights = cell_function(domain.mesh, part.weights[rows], "weights")
    if isinstance(material := part.material, UflEnergy):
        return lambda F: weights[0, 0] * material.function(F, *axes)
    return partial(strain_energy, material, circumferential=axes[0], axial=axes[1], weights=weights)


def _vector(forms: Sequence[fem.Form]) -> np.ndarray:
    """The sum of some linear forms at the owned nodes or cells (n, components)."""
    space = forms[0].function_spaces[0]
    total = la.vector(space.dofmap.index_map, space.dofmap.index_map_bs)
    for form in forms:
        fem.assemble_vector(total.array, form)
    total.scatter_reverse(la.InsertMode.add)
    return total.array.reshape(-1, total.block_size)[: space.dofmap.index_map.size_local]


def _matrix(form: fem.Form) -> PETSc.Mat:
    matrix = petsc.assemble_matrix(form)
    matrix.assemble()
    return matrix


class Forms:
    """The weak form of a case, compiled, and the functions that it reads.

    Each integral is a form of its own: FFCx can miscompile one that mixes rules of quadrature on hexahedra.
    """

    def __init__(self, parts: Sequence[Part], loading: Loading, domain: Domain, partition: Partition) -> None:
        mesh, count = domain.mesh, len(partition.cells)
        self.u, self.step = fem.Function(domain.space), fem.Function(domain.space)
        self.p, self.pressure = cell_function(mesh, np.zeros(count), "p"), fem.Constant(mesh, 0.0)
        unstrained = at_points(np.tile(np.eye(3), (count, 1, 1)), partition.cells.shape[1])
        self.prestrain = cell_function(mesh, unstrained, "prestrain", by_point=True)
        self.cell_dofs = self.p.function_space.dofmap.list[:, 0]
        u, v, q = self.u, ufl.TestFunction(domain.space), ufl.TestFunction(self.p.function_space)

        own = [
            (i, np.flatnonzero(np.isin(partition.cell_ids, part.cells)).astype(np.int32))
            for i, part in enumerate(parts)
        ]
        dx = ufl.Measure("dx", mesh, metadata=domain.dx.metadata(), subdomain_data=own)
        self._parts = [(_energy(part, domain, partition.cell_ids), dx(i)) for i, part in enumerate(parts)]
        self.wall = [
            weak_form.wall_forces(energy, u, self.p, self.prestrain, v, own_dx) for energy, own_dx in self._parts
        ]
        self.terms = [loading.terms(domain, u, v)] if loading.terms else []
        if loading.support:
            self.terms.append(weak_form.tissue_support(fem.Constant(mesh, loading.support), u, v, domain.ds("outer")))
        self.blood = weak_form.follower_pressure(self.pressure, u, v, domain.ds("lumen"))
        volumes = weak_form.cell_volumes(u, q, domain.dx)

        self.wall_forces, self.term_forces, self.blood_forces = map(fem.form, (self.wall, self.terms, [self.blood]))
        self.volumes, self.volume_gradient = fem.form([volumes]), fem.form(ufl.derivative(volumes, u))
        self.volume_change = fem.form([ufl.derivative(volumes, u, self.step)])
        self.imaged_volumes = self.by_cell(self.volumes)[:, 0]

    @cached_property
    def tangents(self) -> list[fem.Form]:
        """The derivatives of every term by the displacement."""
        return fem.form(
            [
                ufl.derivative(form, self.u)
                for form in (*self.wall, self.blood, *self.terms)
                if self.u in form.coefficients()
            ]
        )

    @cached_property
    def prestrain_slopes(self) -> fem.Function:
        """The derivatives (3, 3, 3, 3) of the prestrain by the gradient that it is made of."""
        count = len(self.prestrain.x.array) // 9
        return cell_function(self.u.function_space.mesh, np.zeros((1, count, 3, 3, 3, 3)), "slopes", by_point=True)

    @cached_property
    def imaged_tangents(self) -> list[fem.Form]:
        """The derivatives of the wall's forces by the field that gives the prestrain."""
        i, j, k, l = ufl.indices(4)
        gradient = ufl.grad(ufl.TrialFunction(self.u.function_space))
        change = ufl.as_tensor(self.prestrain_slopes[i, j, k, l] * gradient[k, l], (i, j))
        return fem.form([ufl.derivative(form, self.prestrain, change) for form in self.wall])

    @cached_property
    def moments(self) -> tuple[list[fem.Form], list[fem.Form]]:
        """Each cell's integrals of the Kirchhoff stress's deviator, and of F from the stress-free state."""
        T = ufl.TestFunction(fem.functionspace(self.u.function_space.mesh, ("DG", 0, (3, 3))))
        F = weak_form.deformation_gradient(self.u) * self.prestrain
        stress = [ufl.inner(weak_form.kirchhoff_stress(W, self.u, self.prestrain), T) * dx for W, dx in self._parts]
        return fem.form(stress), fem.form([ufl.inner(F, T) * dx for _, dx in self._parts])

    def by_cell(self, forms: Sequence[fem.Form]) -> np.ndarray:
        """The sum of some forms of a test function that is constant in each cell, in the order of the cells."""
        return _vector(forms)[self.cell_dofs]


@dataclass(frozen=True, eq=False)
class UflBody(Body):
    """See `Body`."""

    forms: Forms = field(kw_only=True)

    def _take(self, u: np.ndarray) -> None:
        """Set the forms' displacement and prestrain."""
        self.forms.u.x.array[:] = u.ravel()
        axes = at_points(self.axes, self.partition.cells.shape[1])
        set_cell_values(self.forms.prestrain, (axes if self.prestrain is None else self.prestrain) @ axes.mT)

    def _volumes(self, u: np.ndarray) -> np.ndarray:
        self._take(u)
        volumes = self.forms.by_cell(self.forms.volumes)[:, 0]
        return np.where(volumes > 0, volumes, np.nan)

    def _internal(self) -> list[fem.Form]:
        return self.forms.wall_forces + self.forms.term_forces

    def _tangents(self, u: np.ndarray) -> list[fem.Form]:
        return self.forms.tangents

    def forces(self, u: np.ndarray, load: Load) -> Forces:
        volumes, unused = np.column_stack([self.forms.imaged_volumes, self._volumes(u)]), np.empty(0)
        return Forces(CellSums(unused, unused, volumes, unused), self.external(u, load), unused, u)

    def external(self, u: np.ndarray, load: Load) -> np.ndarray:
        self.forms.u.x.array[:], self.forms.pressure.value = u.ravel(), load.pressure
        return np.broadcast_to(load.force, u.shape)[: self.partition.owned] - _vector(self.forms.blood_forces)

    def idle_force(self) -> np.ndarray | float:
        self.forms.u.x.array[:] = 0
        return self.partition.with_ghosts(_vector(self.forms.term_forces)) if self.forms.terms else 0.0

    def residual(self, forces: Forces, p: np.ndarray) -> np.ndarray:
        self._take(forces.u)
        set_cell_values(self.forms.p, p)
        return _vector(self._internal()) - forces.external

    def volumetric_change(self, forces: Forces, step: np.ndarray) -> np.ndarray:
        self._take(forces.u)
        self.forms.step.x.array[:] = step.ravel()
        return self.bulk_modulus * self.forms.by_cell(self.forms.volume_change)[:, 0] / self.forms.imaged_volumes

    def assemble(self, system: LinearSystem, u: np.ndarray, p: np.ndarray, load: Load) -> None:
        forms, tangents = self.forms, self._tangents(u)
        self._take(u)
        set_cell_values(forms.p, p)
        forms.pressure.value = load.pressure
        # The mean stress is condensed out: with B the slope of the cells' volumes, it adds B^T (K / V) B.
        gradient = _matrix(forms.volume_gradient)
        scale = gradient.createVecLeft()
        scale.array[forms.cell_dofs] = np.sqrt(self.bulk_modulus / forms.imaged_volumes)
        gradient.diagonalScale(scale)
        total = gradient.transposeMatMult(gradient)
        for part in map(_matrix, tangents):
            total.axpy(1.0, part)
            part.destroy()
        system.take(total)
        for item in gradient, scale, total:
            item.destroy()

    def fields(self, forces: Forces) -> tuple[np.ndarray, np.ndarray]:
        self._take(forces.u)
        before, after = forces.cells.volumes.T[..., None, None]
        stress, F = (self.forms.by_cell(forms).reshape(-1, 3, 3) for forms in self.forms.moments)
        return stress / after + self.volumetric_stress(forces)[:, None, None] * np.eye(3), F @ self.axes / before
