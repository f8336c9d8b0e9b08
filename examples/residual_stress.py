"""The stress through a pressurised artery, with an opening angle and without. Units: mm, kPa."""

import matplotlib.pyplot as plt
import numpy as np
import ufl
from dolfinx import fem
from dolfinx.fem.petsc import NonlinearProblem

import nnmat

material = nnmat.load_material("hgo:c10=60kPa,k1=300kPa,k2=10,angle=38")
domain = nnmat.tube(radius=10, thickness=2, length=2, around=48, along=1, layers=8).to_dolfinx()
u, v, x = fem.Function(domain.space), ufl.TestFunction(domain.space), ufl.SpatialCoordinate(domain.mesh)
pressure, angle = fem.Constant(domain.mesh, 0.0), fem.Constant(domain.mesh, 0.0)
axes = {"circumferential": ufl.as_vector([-x[1], x[0], 0]), "axial": (0, 0, 1)}

# The middle of the wall keeps its length as the sector is closed.
sizes = {"inner_radius": 10, "opened_radius": 11 * 360 / (360 - angle) - 1, "opening_angle": angle}
prestrain = nnmat.opening_prestrain(ufl.sqrt(x[0] ** 2 + x[1] ** 2), **sizes, **axes)
load = nnmat.follower_pressure(pressure, u, v, domain.ds("lumen"))
residual, jacobian = nnmat.compiled_forms(material, u, prestrain=prestrain, terms=load, **axes)

places = domain.space.tabulate_dof_coordinates()
planes = [np.flatnonzero(abs(places[:, 0]) < 1e-6), np.flatnonzero(abs(places[:, 1]) < 1e-6), np.arange(len(places))]
bcs = [fem.dirichletbc(0.0, (3 * rows + i).astype(np.int32), domain.space.sub(i)) for i, rows in enumerate(planes)]
options = {"pc_type": "lu", "pc_factor_mat_solver_type": "mumps", "snes_linesearch_type": "none", "snes_rtol": 1e-9}
options |= {"snes_stol": 1e-10, "snes_error_if_not_converged": True}
problem = NonlinearProblem(residual, u, bcs=bcs, J=jacobian, petsc_options=options, petsc_options_prefix="ring_")
for pressure.value in np.linspace(0, 16, 5)[1:]:
    problem.solve()

F = (ufl.Identity(3) + ufl.grad(u)) * prestrain
stress = material.cauchy_stress(F, bulk_modulus=50_000, material_axes=True, **axes)[0, 0]
figure, panel, profiles = *plt.subplots(figsize=(7, 3.2), layout="constrained"), {}
for angle.value in 0, 60, 120:
    problem.solve()
    radius, hoop = (one.x.array for one in nnmat.cell_means(radius=ufl.sqrt(x[0] ** 2 + x[1] ** 2), hoop=stress))
    profiles[int(angle.value)] = hoop[radius.argsort()]
    panel.plot(np.sort(radius), hoop[radius.argsort()], "o-", label=f"{angle.value:.0f} degrees")
panel.set(xlabel="Radius in the unloaded tube (mm)", ylabel="Circumferential stress (kPa)")
panel.legend(title="Opening angle")
figure.savefig("residual_stress.png")
