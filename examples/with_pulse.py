"""Inflate a synthetic aneurysm in fenicsx-pulse, with nnmat's UFL energy. The mesh is in mm; pulse works in Pa."""

import basix.ufl
import numpy as np
import pulse
from dolfinx import fem, mesh
from mpi4py import MPI
from scipy.spatial import KDTree

import nnmat

material = nnmat.load_material("human-aorta-synthetic")
wall = nnmat.aneurysm(around=16, along=20, bend=45)
element = basix.ufl.element("P", "hexahedron", 1, shape=(3,))
domain = mesh.create_mesh(MPI.COMM_SELF, wall.cells[:, [0, 1, 3, 2, 4, 5, 7, 6]], element, wall.points)
circumferential, axial = (fem.Function(fem.functionspace(domain, ("DG", 0, (3,)))) for _ in range(2))
for i, axis in enumerate((circumferential, axial)):
    axis.x.array[:] = wall.axes[domain.topology.original_cell_index, :, i].ravel()


class Aorta(pulse.HyperElasticMaterial):
    def strain_energy(self, C):  # pulse passes C, whatever its base class says
        return 1000 * material.strain_energy(C=C, circumferential=circumferential, axial=axial)


def at(nodes):
    return lambda x: KDTree(wall.points[nodes]).query(x.T)[0] < 1e-9


def clamp(space):
    return [fem.dirichletbc(np.zeros(3), fem.locate_dofs_geometrical(space, at(np.concatenate(wall.ends))), space)]


lumen = pulse.Marker(name="lumen", marker=1, dim=2, locator=at(np.unique(wall.lumen)))
pressure = pulse.Variable(fem.Constant(domain, 0.0), "kPa")
problem = pulse.StaticProblem(
    model=pulse.CardiacModel(Aorta(), pulse.Passive(), pulse.Incompressible()),
    geometry=pulse.Geometry(mesh=domain, boundaries=[lumen], metadata={"quadrature_degree": 2}),
    bcs=pulse.BoundaryConditions(dirichlet=[clamp], neumann=[pulse.NeumannBC(traction=pressure, marker=1)]),
    parameters={"u_space": "P_1", "p_space": "DG_0", "raise_on_failure": True},
)
for value in 16 * np.linspace(0.1, 1, 10) ** 2:
    pressure.assign(value)
    problem.solve()

order = KDTree(problem.u.function_space.tabulate_dof_coordinates()).query(wall.points)[1]
displacement = problem.u.x.array.reshape(-1, 3)[order]
print(f"Largest displacement, for a synthetic material: {np.linalg.norm(displacement, axis=1).max():.4f} mm")
