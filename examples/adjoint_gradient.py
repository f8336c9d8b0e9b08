"""The gradient of a displacement misfit in m1, m2 and the angle, by one adjoint solve. Units: mm, kPa.

The "measured" displacement is synthetic: it is that of another subject of the same synthetic class.
"""

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem
from dolfinx.fem.petsc import LinearProblem, NonlinearProblem

import nnmat

material = nnmat.load_material("human-aorta-synthetic")
domain = nnmat.aneurysm(around=12, along=10, bend=0, length=60, bulge=4, layers=1).to_dolfinx()
mesh, dx = domain.mesh, domain.dx
space = fem.functionspace(
    mesh, basix.ufl.mixed_element([domain.space.ufl_element(), basix.ufl.element("DG", "hexahedron", 0)])
)
state, adjoint, test = fem.Function(space), fem.Function(space), ufl.TestFunction(space)
(u, p), pressure = ufl.split(state), fem.Constant(mesh, 0.0)

subject = fem.Constant(mesh, np.array(list(material.parameters.values())))
parameters = ufl.variable(subject)
F = ufl.Identity(3) + ufl.grad(u)
psi = material.strain_energy(
    F, circumferential=domain.circumferential, axial=domain.axial, parameters=dict(zip(material.parameters, parameters))
)
residual = ufl.derivative((psi + p * (ufl.det(F) - 1) - p**2 / 1e5) * dx, state, test)
residual += nnmat.follower_pressure(pressure, u, ufl.split(test)[0], domain.ds("lumen"))

ends = fem.locate_dofs_topological((space.sub(0), domain.space), 2, domain.facets("ends"))
bcs = [fem.dirichletbc(fem.Function(domain.space), ends, space.sub(0))]
direct = {"ksp_type": "preonly", "pc_type": "lu", "pc_factor_mat_solver_type": "mumps"}
newton = direct | {"snes_linesearch_type": "none", "snes_rtol": 1e-10, "snes_error_if_not_converged": True}
problem = NonlinearProblem(residual, state, bcs=bcs, petsc_options=newton, petsc_options_prefix="forward_")
for pressure.value in np.linspace(1, 10, 10):
    problem.solve()

measured = fem.Function(domain.space)
misfit = ufl.dot(u - measured, u - measured) * dx


def misfit_at(values):
    subject.value = values
    problem.solve()
    return mesh.comm.allreduce(fem.assemble_scalar(fem.form(misfit)))


guess = subject.value.copy()
misfit_at(guess + (0.3, -0.2, 2.0))
measured.interpolate(state.sub(0))
misfit_at(guess)

# One solve with the transposed tangent gives the gradient in all three parameters.
sides = ufl.adjoint(ufl.derivative(residual, state)), -ufl.derivative(misfit, state)
LinearProblem(*sides, bcs=bcs, u=adjoint, petsc_options=direct, petsc_options_prefix="adjoint_").solve()
slopes = ufl.diff(psi, parameters)
work = [ufl.derivative(slope * dx, state, adjoint) for slope in slopes]
gradient = np.array([mesh.comm.allreduce(fem.assemble_scalar(fem.form(form))) for form in work])

differences = np.array([(misfit_at(guess + step) - misfit_at(guess - step)) / 2e-4 for step in 1e-4 * np.eye(3)])
print(f"By the adjoint: {gradient}\nBy differences: {differences}")
