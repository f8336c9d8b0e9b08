"""The programs that the benchmarks time, each as a process of its own. They print one number."""

import sys
import time
from typing import Any

import numpy as np
from mpi4py import MPI

import nnmat


def reference_wall(around: int) -> nnmat.Wall:
    """The reference case's aneurysm, with so many cells around."""
    return nnmat.aneurysm(around=around, along=around * 3 // 2)


def plain_dolfinx(around: str, material: str, steps: str, search: str, factor: str) -> float:
    """The reference case as dolfinx's tutorials would write it: a mixed element, Newton's method and MUMPS."""
    import basix.ufl
    import ufl
    from dolfinx import fem
    from dolfinx.fem.petsc import NonlinearProblem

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


def _strained(wall: Any) -> tuple[Any, Any]:
    from dolfinx import fem

    domain = wall.to_dolfinx()
    u = fem.Function(domain.space)
    u.interpolate(lambda x: x * np.array([[0.1], [0.05], [-0.13]]))
    return domain, u


def _tangent(wall: Any, energy: Any) -> Any:
    import ufl
    from dolfinx import fem

    domain, u = _strained(wall)
    total = energy(ufl.Identity(3) + ufl.grad(u), domain.circumferential, domain.axial) * domain.dx
    return fem.form(ufl.derivative(ufl.derivative(total, u), u))


def assembly(material: str, how: str) -> float:
    """Microseconds a cell for dolfinx to assemble the tangent: of `compiled_forms`, or of `ufl.derivative` twice.

    Both fill a block matrix. The UFL form is spared the prestrain and the mean stress, which the kernel includes.
    """
    from dolfinx.fem.petsc import assemble_matrix

    wall, times = reference_wall(64), []
    if how == "ufl":
        form = _tangent(wall, lambda F, c, z: nnmat.strain_energy(material, F, circumferential=c, axial=z))
    else:
        domain, u = _strained(wall)
        form = nnmat.compiled_forms(material, u, circumferential=domain.circumferential, axial=domain.axial)[1]
    matrix = assemble_matrix(form, kind="baij")
    for _ in range(4):
        matrix.assemble()
        start = time.perf_counter()
        assemble_matrix(matrix, form).assemble()
        times.append(time.perf_counter() - start)
    return 1e6 * min(times) / len(wall.cells)


def compilation(material: str) -> float:
    """Seconds to make the solver's kernels or, for "naive", the tangent of a 1 x 16 network written in UFL."""
    import ufl

    from nnmat.fem_plugin.forms.elements import force_kernel, stiffness_kernel

    def network(F: Any, circumferential: Any, axial: Any) -> Any:
        C = ufl.det(F) ** (-2 / 3) * F.T * F
        weights = np.random.default_rng(0).random((16, 6)).tolist()
        fibres = [ufl.dot(a, C * a) for a in (0.8 * circumferential + 0.6 * axial, 0.8 * circumferential - 0.6 * axial)]
        inputs = [1, ufl.tr(C), (ufl.tr(C) ** 2 - ufl.tr(C * C)) / 2, *fibres]
        return sum(row[5] * ufl.ln(1 + ufl.exp(sum(w * x for w, x in zip(row, inputs)))) for row in weights)

    wall, start = reference_wall(8), time.perf_counter()
    if material == "naive":
        _tangent(wall, network)
    else:
        law = nnmat.load_material(material)
        for kernel in force_kernel, stiffness_kernel:
            kernel(law.law, len(law.weights), 8)
    return time.perf_counter() - start


if __name__ == "__main__":
    figure = globals()[sys.argv[1]](*sys.argv[2:])
    if MPI.COMM_WORLD.rank == 0:
        print(figure)
