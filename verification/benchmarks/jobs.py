"""The programs that the benchmarks time, each as a process of its own. They print one number."""

import sys
import time
from typing import Any

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import NonlinearProblem, assemble_matrix
from mpi4py import MPI

import nnmat


def reference_wall(around: int) -> nnmat.Wall:
    """The reference case's aneurysm, with so many cells around."""
    return nnmat.aneurysm(around=around, along=around * 3 // 2)


def plain_dolfinx(around: str, material: str, steps: str, search: str, factor: str) -> float:
    """The reference case as dolfinx's tutorials would write it: a mixed element, Newton's method and MUMPS."""
    wall = reference_wall(int(around))
    tagged = wall.to_dolfinx()
    domain, circumferential, axial = tagged.mesh, tagged.circumferential, tagged.axial

    elements = [basix.ufl.element("Lagrange", "hexahedron", 1, shape=(3,)), basix.ufl.element("DG", "hexahedron", 0)]
    space = fem.functionspace(domain, basix.ufl.mixed_element(elements))
    state = fem.Function(space)
    test = ufl.TestFunction(space)
    pressure = fem.Constant(domain, 0.0)
    u, p = ufl.split(state)
    F = ufl.Identity(3) + ufl.grad(u)
    energy = (
        nnmat.strain_energy(material, F, circumferential=circumferential, axial=axial)
        + p * (ufl.det(F) - 1)
        - p**2 / 1e5
    )
    lumen = tagged.facet_tags
    rule = {"quadrature_degree": 2}
    push = pressure * ufl.dot(ufl.cofac(F) * ufl.FacetNormal(domain), ufl.split(test)[0])
    residual = ufl.derivative(energy * ufl.dx(metadata=rule), state, test) + push * ufl.ds(
        1, subdomain_data=lumen, metadata=rule
    )
    displacements = space.sub(0).collapse()[0]
    constrained = fem.locate_dofs_topological((space.sub(0), displacements), 2, tagged.facets("ends"))
    options = {"snes_linesearch_type": search, "snes_rtol": 1e-6, "snes_error_if_not_converged": True}
    options |= {"ksp_type": "preonly", "pc_type": factor, "pc_factor_mat_solver_type": "mumps"}
    clamp = fem.dirichletbc(fem.Function(displacements), constrained, space.sub(0))
    problem = NonlinearProblem(residual, state, bcs=[clamp], petsc_options=options, petsc_options_prefix="tutorial_")
    for pressure.value in np.linspace(0, 16, int(steps) + 1)[1:]:
        problem.solve()
    return float(np.linalg.norm(state.sub(0).collapse().x.array.reshape(-1, 3), axis=1).max())


def assembly(material: str, how: str, cell: str, degree: str) -> float:
    """Microseconds a cell for dolfinx to assemble the tangent: of `compiled_forms`, or of `ufl.derivative` twice.

    The weights vary in space, and both fill a block matrix. The UFL form is spared the mean stress.
    """
    law, times, order = nnmat.load_material(material), [], int(degree)
    cube = mesh.create_unit_cube(MPI.COMM_SELF, *[12 // order] * 3, mesh.CellType[cell])
    u, weights = (fem.Function(fem.functionspace(cube, e)) for e in (("P", order, (3,)), ("P", 1, law.weights.shape)))
    u.interpolate(lambda x: x * np.array([[0.1], [0.05], [-0.13]]))
    weights.interpolate(lambda x: law.weights_for({"m1": x[0]}).reshape(x.shape[1], -1).T)
    given: dict[str, Any] = {"circumferential": (1, 0, 0), "axial": (0, 1, 0), "weights": weights}
    rule = 2 * order + 1 if cell == "hexahedron" else 2
    if how == "ufl":
        total = law.strain_energy(ufl.Identity(3) + ufl.grad(u), **given) * ufl.dx(degree=rule)
        form = fem.form(ufl.derivative(ufl.derivative(total, u), u))
    else:
        form = nnmat.compiled_forms(law, u, **given)[1]
    matrix = assemble_matrix(form, kind="baij")
    for _ in range(4):
        matrix.assemble()
        start = time.perf_counter()
        assemble_matrix(matrix, form).assemble()
        times.append(time.perf_counter() - start)
    return 1e6 * min(times) / cube.topology.index_map(3).size_local


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
