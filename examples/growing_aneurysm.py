"""A synthetic aneurysm that grows where its stress is above normal. Nothing is compiled in the loop. Units: mm, kPa."""

import matplotlib.pyplot as plt
import numpy as np
import ufl
from dolfinx import fem
from dolfinx.fem.petsc import NonlinearProblem

import nnmat

material = nnmat.load_material("human-aorta-synthetic")
domain = nnmat.aneurysm(radius=10, bulge=3, bend=0, length=80, around=24, along=24).to_dolfinx()
u, v, pressure = fem.Function(domain.space), ufl.TestFunction(domain.space), fem.Constant(domain.mesh, 0.0)
axes = {"circumferential": domain.circumferential, "axial": domain.axial}

grown = fem.Function(fem.functionspace(domain.mesh, ("DG", 0)))  # the circumferential stretch of growth
grown.x.array[:] = 1
prestrain = ufl.inv(ufl.Identity(3) + (grown - 1) * ufl.outer(domain.circumferential, domain.circumferential))
load = nnmat.follower_pressure(pressure, u, v, domain.ds("lumen"))
residual, jacobian = nnmat.compiled_forms(material, u, prestrain=prestrain, terms=load, bulk_modulus=5000, **axes)
options = {"pc_type": "lu", "pc_factor_mat_solver_type": "mumps", "snes_linesearch_type": "none", "snes_rtol": 1e-9}
options |= {"snes_stol": 1e-10, "snes_error_if_not_converged": True}
problem = NonlinearProblem(
    residual, u, bcs=[domain.clamp()], J=jacobian, petsc_options=options, petsc_options_prefix="g_"
)
for pressure.value in 13.3 * np.linspace(0, 1, 16)[1:] ** 2:
    problem.solve()

stress = material.cauchy_stress((ufl.Identity(3) + ufl.grad(u)) * prestrain, material_axes=True, **axes)
hoop = fem.Expression(stress[0, 0] - stress[2, 2], grown.function_space.element.interpolation_points)
now, x, widths = fem.Function(grown.function_space), domain.space.tabulate_dof_coordinates(), []
figure, panel = plt.subplots(figsize=(7, 3.2), layout="constrained")
outline = np.flatnonzero((abs(x[:, 1]) < 1e-6) & (x[:, 0] > 0))
for year in range(9):
    moved = (x + u.x.array.reshape(-1, 3))[outline[np.lexsort((x[outline, 0], x[outline, 2].round(6)))][::3]]
    widths.append(2 * moved[:, 0].max())
    panel.plot(
        moved[:, 2], 2 * moved[:, 0], color=plt.cm.viridis(year / 9), label=f"year {year}" if year % 4 == 0 else ""
    )
    now.interpolate(hoop)
    for _quarter in range(4):
        grown.x.array[:] *= 1 + 0.0001 * np.clip(now.x.array - 110, 0, 60)
        problem.solve()
panel.set(xlabel="Along the vessel (mm)", ylabel="Lumen's diameter (mm)", title="Synthetic growth")
panel.legend()
figure.savefig("growing_aneurysm.png")
