"""From a scan to a prestressed solve in your own dolfinx program, with a spine behind the vessel. Units: mm, kPa.

Run it as `python prestressed_arch.py arch.vtp`, or under mpiexec.
"""

import sys

import numpy as np
import ufl
from dolfinx import fem
from dolfinx.fem.petsc import NonlinearProblem

import nnmat

material = nnmat.load_material("human-aorta-synthetic")
imaged = nnmat.wall_stress(sys.argv[1], material, pressure="80 mmHg", imaged_at="80 mmHg")
domain = imaged.wall.to_dolfinx()
state = imaged.to_dolfinx(domain)

u, v = fem.Function(domain.space), ufl.TestFunction(domain.space)
pressure = fem.Constant(domain.mesh, imaged.summary["pressure_kPa"])

# A term of our own: springs that resist motion along the normal, and stiffen toward the back of the vessel.
normal, y = ufl.FacetNormal(domain.mesh), ufl.SpatialCoordinate(domain.mesh)[1]
stiffness = 0.5 * (1 + ufl.tanh((y - imaged.wall.points[:, 1].mean()) / 10))
spine = stiffness * ufl.dot(u, normal) * ufl.dot(v, normal) * domain.ds("outer")

residual, jacobian = nnmat.compiled_forms(
    material,
    u,
    circumferential=domain.circumferential,
    axial=domain.axial,
    prestrain=state.prestrain,
    mean_stress=state.mean_stress,
    terms=nnmat.follower_pressure(pressure, u, v, domain.ds("lumen")) + spine,
)
options = {"pc_type": "lu", "pc_factor_mat_solver_type": "mumps", "snes_linesearch_type": "none", "snes_rtol": 1e-6}
problem = NonlinearProblem(
    residual,
    u,
    bcs=[domain.clamp("ends")],
    J=jacobian,
    kind="baij",
    petsc_options=options | {"snes_error_if_not_converged": True},
    petsc_options_prefix="arch_",
)
for mmHg in 90, 100, 110, 120:
    pressure.value = 0.133322 * mmHg
    problem.solve()

largest = domain.mesh.comm.allreduce(np.linalg.norm(u.x.array.reshape(-1, 3), axis=1).max(), op=max)
if domain.mesh.comm.rank == 0:
    print(f"Largest displacement from the image, for a synthetic material: {largest:.3f} mm")
