"""Recover a map of stiffness from displacements, by adjoint gradients. All data are synthetic. Units: mm, kPa."""

import matplotlib.pyplot as plt
import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem, NonlinearProblem
from mpi4py import MPI
from scipy.optimize import minimize

import nnmat

material = nnmat.load_material("human-aorta-synthetic")
sheet = mesh.create_box(MPI.COMM_SELF, [(0, 0, 0), (20, 20, 2)], (12, 12, 1), mesh.CellType.hexahedron)
space, maps = fem.functionspace(sheet, ("P", 1, (3,))), fem.functionspace(sheet, ("DG", 0))
u, adjoint, measured, edges, m1 = *(fem.Function(space) for _ in range(4)), fem.Function(maps)
edges.interpolate(lambda x: (x - [[0], [0], [1]]) * [[0.1], [0.1], [-0.17]])
bcs = [fem.dirichletbc(edges, fem.locate_dofs_geometrical(space, lambda x: abs(x[:2] - 10).max(0) > 9.99))]

given = {"circumferential": (1, 0, 0), "axial": (0, 1, 0), "parameters": {"m1": m1}}
residual, jacobian = nnmat.compiled_forms(material, u, **given)
options = {"pc_type": "lu", "pc_factor_mat_solver_type": "mumps", "snes_linesearch_type": "none", "snes_rtol": 1e-9}
options |= {"snes_stol": 1e-10, "snes_error_if_not_converged": True}
problem = NonlinearProblem(residual, u, bcs=bcs, J=jacobian, petsc_options=options, petsc_options_prefix="sheet_")
m1.interpolate(lambda x: 2 * np.exp(-((x[0] - 12) ** 2 + (x[1] - 8) ** 2) / 16))
u.interpolate(edges)
problem.solve()
truth, measured.x.array[:] = m1.x.array.copy(), u.x.array

misfit = 1e3 * (u - measured) ** 2 * ufl.dx
held = [fem.dirichletbc(np.zeros(3), bcs[0].dof_indices()[0][::3] // 3, space)]
backward = LinearProblem(  # the Jacobian is symmetric
    jacobian,
    -ufl.derivative(misfit, u),
    bcs=held,
    u=adjoint,
    petsc_options={"pc_type": "lu"},
    petsc_options_prefix="back_",
)
value, gradient = fem.form([misfit, ufl.action(ufl.adjoint(nnmat.parameter_slope(material, u, m1, **given)), adjoint)])


def cost(values):
    m1.x.array[:] = values
    problem.solve()
    backward.solve()
    return fem.assemble_scalar(value), fem.assemble_vector(gradient).array


found = minimize(cost, 0 * truth, jac=True, method="L-BFGS-B", bounds=[(0, 3)] * len(truth), options={"maxiter": 60}).x

figure, panels = plt.subplots(1, 2, figsize=(7, 3.2), layout="constrained")
order = np.lexsort(maps.tabulate_dof_coordinates()[:, :2].round(6).T)
for panel, values, title in zip(panels, (truth, found), ("True (synthetic)", "Recovered")):
    image = panel.imshow(values[order].reshape(12, 12), origin="lower", extent=(0, 20, 0, 20), vmin=0, vmax=2)
    panel.set(title=title, xlabel="mm")
figure.colorbar(image, label="m1")
figure.savefig("stiffness_map.png")
