"""Problem 2 of Land and others 2015 as an axisymmetric problem in plain UFL. It shares no code with the product."""

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import NonlinearProblem
from mpi4py import MPI


def apex() -> float:
    """The height in mm of the mid-wall's apex at 10 kPa."""
    section = mesh.create_unit_square(MPI.COMM_SELF, 30, 3, mesh.CellType.quadrilateral)
    s, t = ufl.SpatialCoordinate(section)
    turn = s * ufl.acos(-5 / (17 + 3 * t))
    X = ufl.as_vector([(7 + 3 * t) * ufl.sin(turn), -(17 + 3 * t) * ufl.cos(turn)])
    parts = [basix.ufl.element("P", "quadrilateral", n, shape=shape) for n, shape in ((2, (2,)), (1, None))]
    state = fem.Function(space := fem.functionspace(section, basix.ufl.mixed_element(parts)))
    (u, p), (v, _), pressure = ufl.split(state), ufl.TestFunctions(space), fem.Constant(section, 0.0)
    x = X + u
    F, hoop = ufl.grad(x) * ufl.inv(ufl.grad(X)), x[0] / X[0]
    Q = ((F.T * F - ufl.Identity(2)) ** 2 + (hoop**2 - 1) ** 2) / 4
    energy = (5 * ufl.exp(Q) + p * (hoop * ufl.det(F) - 1)) * X[0] * abs(ufl.det(ufl.grad(X))) * ufl.dx(degree=5)
    push = ufl.conditional(t < 1e-9, pressure, 0) * x[0] * (x[1].dx(0) * v[0] - x[0].dx(0) * v[1]) * ufl.ds(degree=5)

    def held(component: int, side: int) -> fem.DirichletBC:
        facets = mesh.locate_entities_boundary(section, 1, lambda place: np.isclose(place[0], side))
        return fem.dirichletbc(0.0, fem.locate_dofs_topological(part := space.sub(0).sub(component), 1, facets), part)

    options = {"pc_type": "lu", "pc_factor_mat_solver_type": "mumps", "snes_error_if_not_converged": True}
    options |= {"ksp_type": "preonly", "snes_linesearch_type": "none", "mat_mumps_icntl_14": 200, "snes_rtol": 1e-9}
    bcs, residual = [held(0, 0), held(0, 1), held(1, 1)], ufl.derivative(energy, state) - push
    problem = NonlinearProblem(residual, state, bcs=bcs, petsc_options=options, petsc_options_prefix="ventricle_")
    for pressure.value in np.linspace(0, 10, 81)[1:]:
        problem.solve()
    moved = state.sub(0).collapse()
    node = np.linalg.norm(moved.function_space.tabulate_dof_coordinates() - (0, 0.5, 0), axis=1).argmin()
    return float(moved.x.array[2 * node + 1] - 18.5)
