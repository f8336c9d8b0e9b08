"""Benchmarks that others published, each solved as a user would: by `compiled_forms` in a plain dolfinx program."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import NonlinearProblem
from mpi4py import MPI
from scipy.optimize import newton

import nnmat
from nnmat.laws.ops import Ops, Value
from nnmat.materials.files import DEFAULT_MATERIAL
from nnmat.units import MMHG
from nnmat.verification.cases.check import Check, compared, tissue
from nnmat.verification.cases.exact import CAROTID
from nnmat.verification.references import closed_forms, ventricle

AXES: dict[str, Any] = {"circumferential": (1, 0, 0), "axial": (0, 1, 0)}
NEWTON = {"snes_linesearch_type": "none", "snes_rtol": 1e-9, "snes_atol": 1e-11, "snes_stol": 1e-10}
DIRECT = {"ksp_type": "preonly", "pc_type": "lu", "pc_factor_mat_solver_type": "mumps", "mat_mumps_icntl_14": 200}

type Where = Callable[[np.ndarray], np.ndarray]


def _guccione(ops: Ops, I: Value, w: Value) -> Value:
    normal = w.bf * (I.cc - 1) ** 2 + w.bt * ((I.zz - 1) ** 2 + (I.I1 - I.cc - I.zz - 1) ** 2)
    return w.C / 2 * (ops.exp((normal + 2 * w.bt * I.zr**2 + 2 * w.bfs * (I.cz**2 + I.cr**2)) / 4) - 1)


GUCCIONE = nnmat.Law("guccione", _guccione, {"C": "stress", "bf": "positive", "bt": "positive", "bfs": "positive"})


class _Block:
    """A unit cube of hexahedra, which `shape` maps to the body. Faces are named by their place in the cube."""

    def __init__(self, counts: Sequence[int], shape: Where, degree: int = 2, *, mixed: bool = True) -> None:
        cube = mesh.create_unit_cube(MPI.COMM_SELF, *counts, mesh.CellType.hexahedron)
        nodes, vector = fem.functionspace(cube, ("P", degree)), basix.ufl.element("P", "hexahedron", degree, shape=(3,))
        self.mesh = mesh.create_mesh(
            cube.comm, nodes.dofmap.list.astype(np.int64), vector, nodes.tabulate_dof_coordinates()
        )
        elements = basix.ufl.mixed_element([vector, basix.ufl.element("P", "hexahedron", 1)])
        self.state = fem.Function(space := fem.functionspace(self.mesh, elements if mixed else vector))
        self.u, self.v = (ufl.split(f)[0] if mixed else f for f in (self.state, ufl.TestFunction(space)))
        self._space = space.sub(0) if mixed else space
        self._faces = {
            (axis, side): mesh.locate_entities_boundary(self.mesh, 2, lambda x, a=axis, s=side: np.isclose(x[a], s))  # type: ignore[misc]
            for axis, side in np.ndindex(3, 2)
        }
        self.mesh.geometry.x[:] = shape(self.mesh.geometry.x.T).T

    def held(self, face: tuple[int, int], component: int, value: Any = 0.0) -> fem.DirichletBC:
        part = self._space.sub(component)
        return fem.dirichletbc(value, fem.locate_dofs_topological(part, 2, self._faces[face]), part)

    def pressed(self, face: tuple[int, int], pressure: fem.Constant) -> ufl.Form:
        tags = mesh.meshtags(self.mesh, 2, self._faces[face], 1)
        return nnmat.follower_pressure(
            pressure, self.u, self.v, ufl.ds(1, domain=self.mesh, subdomain_data=tags, degree=5)
        )

    def problem(self, material: Any, bcs: list[fem.DirichletBC], **options: Any) -> NonlinearProblem:
        residual, jacobian = nnmat.compiled_forms(material, self.state, **(AXES | options))
        settings = NEWTON | DIRECT | {"snes_error_if_not_converged": True}
        return NonlinearProblem(
            residual, self.state, bcs=bcs, J=jacobian, petsc_options=settings, petsc_options_prefix="block_"
        )

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Their places, and their displacements."""
        u = self.state if self._space is self.state.function_space else self.state.sub(0).collapse()
        return u.function_space.tabulate_dof_coordinates(), u.x.array.reshape(-1, 3)

    def moved(self, point: Sequence[float]) -> np.ndarray:
        """Where the node at a point has gone."""
        x, u = self.nodes()
        return (x + u)[np.linalg.norm(x - point, axis=1).argmin()]


def gripped_strip() -> Iterator[Check]:
    """An eighth of the adventitia strip of Gasser, Ogden and Holzapfel 2006, between rigid grips, at 0.5 N.

    FEBio's test suite solves it on these cells as ma34, and records the norm of all its unknowns.
    """
    block = _Block((20, 10, 2), lambda x: x * np.array([[5], [1.5], [0.25]]), 1, mixed=False)
    travel, material = fem.Constant(block.mesh, 0.0), "goh:c10=3.82kPa,k1=996.6kPa,k2=524.6,angle=49.98,kappa=0.226"
    bcs = [*(block.held((i, 0), i) for i in range(3)), *(block.held((0, 1), i) for i in (1, 2))]
    bulk = fem.Constant(block.mesh, 1e3)
    problem, (x, u) = block.problem(material, [*bcs, block.held((0, 1), 0, travel)], bulk_modulus=bulk), block.nodes()
    gripped = x[:, 0] > 4.99

    def force(reach: float) -> float:
        """In mN, once each grip has moved so far."""
        start = float(travel.value)
        for travel.value in np.linspace(start, reach, 2 + int(abs(reach - start) / 0.02))[1:]:
            problem.solve()
        return 4 * fem.assemble_vector(problem.F).array[::3][gripped].sum()

    force(1.1)
    for bulk.value in np.geomspace(1e3, 1e7, 13):  # FEBio augments its pressure until no volume changes
        problem.solve()
    reach = newton(lambda reach: force(reach) - 500, 1.1, x1=1.11, tol=1e-6)
    # Each free node stands for its mirror images, and FEBio holds one grip still.
    squares = ((u**2).sum(1) + reach**2) * np.where(x > 1e-9, 2, 1).prod(1)
    norm = np.sqrt(squares[~gripped].sum() + (2 * reach) ** 2)
    yield compared("GOH strip between rigid grips: norm of the displacements (mm)", "FEBio's ma34", 89.3264, norm, 0.01)


def opened_carotid() -> Iterator[Check]:
    """A quarter of the carotid of Holzapfel, Gasser and Ogden 2000, opened by 160 degrees, at 100 mmHg."""
    layers = [(thickness, nnmat.load_material(text)) for thickness, text in CAROTID]
    opened, prestretch, closing = 1.43, 1.7, 360 / (360 - 160)

    def closed(depth: np.ndarray) -> np.ndarray:
        return np.sqrt(0.8**2 + ((opened + 0.39 * depth) ** 2 - opened**2) / (closing * prestretch))

    def shape(x: np.ndarray) -> np.ndarray:
        return np.array([closed(x[0]) * np.cos(x[1] * np.pi / 2), closed(x[0]) * np.sin(x[1] * np.pi / 2), 0.1 * x[2]])

    block = _Block((6, 6, 1), shape)
    x, pressure = ufl.SpatialCoordinate(block.mesh), fem.Constant(block.mesh, 0.0)
    axes: dict[str, Any] = {"circumferential": ufl.as_vector([-x[1], x[0], 0]), "axial": (0, 0, 1)}
    sizes: dict[str, Any] = {
        "inner_radius": 0.8,
        "opened_radius": opened,
        "opening_angle": 160,
        "prestretch": prestretch,
    }
    cells = np.arange(block.mesh.topology.index_map(3).size_local, dtype=np.int32)
    outer = np.hypot(*mesh.compute_midpoints(block.mesh, 3, cells)[:, :2].T) > closed(np.array(2 / 3)) * 0.99
    problem = block.problem(
        dict(enumerate(material for _, material in layers)),
        [block.held((1, 0), 1), block.held((1, 1), 0), block.held((2, 0), 2), block.held((2, 1), 2)],
        cells=mesh.meshtags(block.mesh, 3, cells, outer.astype(np.int32)),
        prestrain=nnmat.opening_prestrain(ufl.sqrt(x[0] ** 2 + x[1] ** 2), **sizes, **axes),
        terms=block.pressed((0, 0), pressure),
        bulk_modulus=np.inf,
        **axes,
    )
    for pressure.value in np.linspace(0, 1, 21) ** 2 * 100 * MMHG:
        problem.solve()
    exact = closed_forms.tube(opened, [(t, tissue(m)) for t, m in layers], 100 * MMHG, prestretch, 160).radius
    case = "HGO carotid from its opening angle's prestrain: inner radius (mm)"
    yield compared(case, "radial quadrature", exact, block.moved((0.8, 0, 0))[0], 0.001)


def land_beam() -> Iterator[Check]:
    """Problem 1 of Land and others 2015. The expected value is that which fenicsx-pulse quotes for it."""
    block = _Block((30, 3, 3), lambda x: x * np.array([[10], [1], [1]]))
    pressure, bcs = fem.Constant(block.mesh, 0.0), [block.held((0, 0), i) for i in range(3)]
    material = GUCCIONE.material(C=2, bf=8, bt=2, bfs=4)
    problem = block.problem(material, bcs, terms=block.pressed((2, 0), pressure), bulk_modulus=np.inf)
    for pressure.value in 0.001, 0.0025, 0.004:
        problem.solve()
    yield compared("Land's beam: height of the tip (mm)", "fenicsx-pulse", 4.17, block.moved((10, 0.5, 1))[2], 0.01)


def land_ventricle() -> Iterator[Check]:
    """A quarter of problem 2 of Land and others 2015. solids4foam states its own result to 5%."""

    def shape(x: np.ndarray) -> np.ndarray:
        short, long = 7 + 3 * x[2], 17 + 3 * x[2]
        # A square whose two far sides bend into the base's quarter circle, so that no cell collapses at the apex.
        a, b = x[0] * np.sqrt(1 - x[1] ** 2 / 2), x[1] * np.sqrt(1 - x[0] ** 2 / 2)
        share, top = np.hypot(a, b), np.arccos(-5 / long)
        across = short * top * np.sinc(share * top / np.pi)
        return np.array([across * a, across * b, -long * np.cos(share * top)])

    block = _Block((8, 8, 2), shape)
    pressure, base = fem.Constant(block.mesh, 0.0), [block.held((a, 1), i) for a, i in np.ndindex(2, 3)]
    problem = block.problem(
        GUCCIONE.material(C=10, bf=1, bt=1, bfs=1),
        [*base, block.held((0, 0), 0), block.held((1, 0), 1)],
        terms=block.pressed((2, 0), pressure),
        bulk_modulus=np.inf,
    )
    for pressure.value in np.linspace(0, 10, 21)[1:]:
        problem.solve()
    case, found = "Land's ventricle: apex of the mid-wall (mm)", block.moved((0, 0, -18.5))[2]
    yield compared(case, "an axisymmetric solve", ventricle.apex(), found, 0.01)
    yield compared(case, "solids4foam", -27.045, found, 0.05)


def quadratic_convergence() -> Iterator[Check]:
    """A manufactured solution with NNMat on triquadratic cells, whose error must fall as the cube of their size."""
    material, errors = nnmat.load_material(DEFAULT_MATERIAL), []
    for count in 3, 6:
        block = _Block([count] * 3, lambda x: x)
        element = basix.ufl.quadrature_element("hexahedron", value_shape=(3, 3), degree=5)
        stress, exact = (fem.Function(fem.functionspace(block.mesh, e)) for e in (element, ("P", 4, (3,))))
        F = np.eye(3) + closed_forms.manufactured(stress.function_space.tabulate_dof_coordinates())[1]
        P = np.linalg.det(F)[:, None, None] * closed_forms.cauchy(tissue(material), F, 1e3) @ np.linalg.inv(F).mT
        stress.x.array[:] = P.ravel()
        exact.interpolate(lambda x: closed_forms.manufactured(x.T)[0].T)
        space = block.state.function_space.sub(0)
        (given := fem.Function(space.collapse()[0])).interpolate(exact)
        block.state.sub(0).interpolate(given)
        dofs = fem.locate_dofs_topological(
            (space, given.function_space), 2, mesh.exterior_facet_indices(block.mesh.topology)
        )
        load = -ufl.inner(stress, ufl.grad(block.v)) * ufl.dx(degree=5)
        block.problem(material, [fem.dirichletbc(given, dofs, space)], terms=load, bulk_modulus=1e3).solve()
        errors.append(fem.assemble_scalar(fem.form((block.u - exact) ** 2 * ufl.dx(degree=8))))
    order = float(np.log2(errors[0] / errors[1]) / 2)
    yield Check("manufactured solution, nnmat, quadratic cells: order", "theory", 3, order, max(3 - order, 0), 0.15)
