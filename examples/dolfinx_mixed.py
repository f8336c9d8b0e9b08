"""Stretch a clamped strip of aortic wall in plain dolfinx, with a Taylor-Hood element. Units: mm, kPa, mN."""

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import NonlinearProblem
from mpi4py import MPI

import nnmat

material = nnmat.load_material("human-aorta-synthetic")
domain = mesh.create_box(MPI.COMM_WORLD, [(0, 0, 0), (30, 4, 2)], (12, 2, 1))
elements = [basix.ufl.element("P", "tetrahedron", 2, shape=(3,)), basix.ufl.element("P", "tetrahedron", 1)]
space = fem.functionspace(domain, basix.ufl.mixed_element(elements))
state = fem.Function(space)
u, p = ufl.split(state)

F = ufl.variable(ufl.Identity(3) + ufl.grad(u))
psi = material.strain_energy(F, circumferential=(1, 0, 0), axial=(0, 1, 0)) + p * (ufl.det(F) - 1)
dx = ufl.dx(metadata={"quadrature_degree": 4})  # always set it: UFL's own estimate is far too high

moved = fem.Function(space.sub(0).collapse()[0])
ends = fem.locate_dofs_geometrical((space.sub(0), moved.function_space), lambda x: abs(x[0] - 15) > 14.99)
options = {"pc_type": "lu", "pc_factor_mat_solver_type": "mumps", "snes_error_if_not_converged": True}
problem = NonlinearProblem(
    ufl.derivative(psi * dx, state),
    state,
    bcs=[fem.dirichletbc(moved, ends, space.sub(0))],
    petsc_options={**options, "snes_linesearch_type": "none"},
    petsc_options_prefix="strip_",
)
for stretch in np.linspace(1.02, 1.2, 10):
    moved.interpolate(lambda x, stretch=stretch: x * np.array([[stretch - 1], [0], [0]]))
    problem.solve()

force = domain.comm.allreduce(fem.assemble_scalar(fem.form(ufl.diff(psi, F)[0, 0] / 30 * dx)))
print(f"Force at a stretch of 1.2, for a synthetic material: {force:.1f} mN")
