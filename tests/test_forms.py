"""The energy and the kernel in a user's own program: no silent wrong answer, on any cell and with any input."""

import json
import subprocess
import sys

import basix.ufl
import numpy as np
import pytest
import ufl
from conftest import HGO
from dolfinx import fem, io, mesh
from mpi4py import MPI

import nnmat
from nnmat.verification.cases.check import tissue
from nnmat.verification.references import closed_forms
from nnmat.verification.references.calculix import program

AXES = {"circumferential": (1, 0, 0), "axial": (0, 1, 0)}
F0 = np.array([[1.15, 0.1, 0], [0.02, 1.05, 0.05], [0, 0.03, 0.83]])
MATERIAL = nnmat.load_material(HGO)


def box(cell="hexahedron", degree=1, comm=MPI.COMM_WORLD):
    cube = mesh.create_unit_cube(comm, 2, 2, 2, mesh.CellType[cell])
    u = fem.Function(fem.functionspace(cube, ("P", degree, (3,))))
    u.interpolate(lambda x: (F0 - np.eye(3)) @ x)
    return cube, u, ufl.Identity(3) + ufl.grad(u)


def mean(tensor):
    (function,) = nnmat.cell_means(field=tensor)
    return function.x.array.reshape(-1, *tensor.ufl_shape)[0]


def vector(form):
    return fem.assemble_vector(fem.form(form)).array


def test_slip_axes_that_span_no_plane_are_refused():
    cube, u, F = box()
    field = fem.Function(fem.functionspace(cube, ("DG", 0, (3,))))
    field.interpolate(lambda x: np.array([x.min(0) < 0.5, 1 + 0 * x[0], 0 * x[0]]))
    for circumferential in (0, 0, 0), field:
        for build, given in (nnmat.strain_energy, F), (nnmat.compiled_forms, u):
            with pytest.raises(nnmat.InputError, match="zero or parallel"):
                build(HGO, given, circumferential=circumferential, axial=(0, 1, 0))


def test_slip_the_slope_in_a_variable_C_is_the_symmetric_stress():
    F = box()[2]
    C = ufl.variable(F.T * F)
    expected = np.linalg.solve(F0, MATERIAL.response(F0, bulk_modulus=100).stress)
    assert mean(2 * ufl.diff(MATERIAL.strain_energy(C=C, bulk_modulus=100, **AXES), C)) == pytest.approx(expected)


def test_slip_a_real_power_of_a_slack_fibre_is_zero(tmp_path):
    def energy(ops, I, w):
        return w.c * (I.I1 - 3) + w.c * ops.select(I.cc - 1, I.cc - 1, 0.0) ** w.n

    own = nnmat.Law("power", energy, {"c": "stress", "n": "positive"}).material(c=10, n=1.5)
    own.save(path := tmp_path / f"{MPI.COMM_WORLD.rank}.json")
    content = json.loads(path.read_text())
    old = ["t0 = I1 - 3.0", "t1 = cc - 1.0", "t2 = log(select(t1, t1, 0.0)) * w_n", "W = (t0 + exp(t2)) * w_c"]
    path.with_suffix(".old").write_text(json.dumps(content | {"formula": old}))
    (_, u, F), axes = box(), {"circumferential": (0, 0, 1), "axial": (0, 1, 0)}
    expected = nnmat.load_material("neo-hooke:c10=10kPa").response(F0)
    for material in own, nnmat.load_material(path), nnmat.load_material(path.with_suffix(".old")):
        assert material.response(F0, **axes).tangent == pytest.approx(expected.tangent)
        assert mean(material.cauchy_stress(F, **axes)) == pytest.approx(expected.cauchy)
        assert np.isfinite(fem.assemble_matrix(nnmat.compiled_forms(material, u, **axes)[1]).data).all()


def test_slip_growth_that_nothing_holds_back_is_free_of_stress():
    cube, u, _ = box()
    growth = fem.Constant(cube, F0 * 1.2)
    residual = nnmat.compiled_forms(HGO, u, prestrain=ufl.inv(growth), **AXES)[0]
    assert abs(vector(residual)).max() > 100
    growth.value = F0
    assert abs(vector(residual)).max() < 1e-8


def test_slip_terms_cells_and_constants_mean_what_they_say():
    cube, u, F = box()
    with pytest.raises(nnmat.InputError, match="of an energy"):
        nnmat.compiled_forms(HGO, u, terms=ufl.det(F) * ufl.dx, **AXES)
    chosen = np.arange(cube.topology.index_map(3).size_local) % 3 == 2
    by_mask, by_number = (
        vector(nnmat.compiled_forms(HGO, u, cells=c, **AXES)[0]) for c in (chosen, chosen.nonzero()[0])
    )
    assert by_mask == pytest.approx(by_number) and by_mask.any()
    around, v = fem.Constant(cube, (0.0, 0, 1)), ufl.TestFunction(u.function_space)
    springs = ufl.dot(u, v) * ufl.dP
    residual, jacobian = nnmat.compiled_forms(HGO, u, circumferential=around, axial=(0, 1, 0), terms=springs)
    around.value = 1, 0, 0
    assert vector(residual) == pytest.approx(vector(nnmat.compiled_forms(HGO, u, **AXES)[0]) + vector(springs))
    assert np.isfinite(fem.assemble_matrix(jacobian).data).all()


def test_the_same_holds_on_two_ranks():
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", "test_slip", __file__]
    subprocess.run([program("mpiexec"), "-n", "2", *command], check=True, timeout=600)


def curved(cell):
    """Two or more cells whose geometry is quadratic."""
    straight = mesh.create_unit_cube(MPI.COMM_SELF, 2, 1, 1, mesh.CellType[cell])
    nodes = fem.functionspace(straight, ("P", 2))
    x, element = nodes.tabulate_dof_coordinates(), basix.ufl.element("P", cell, 2, shape=(3,))
    return mesh.create_mesh(
        MPI.COMM_SELF, nodes.dofmap.list.astype(np.int64), element, x + 0.05 * np.sin(3 * x[:, [1, 2, 0]])
    )


@pytest.mark.parametrize(
    ("cell", "degree", "rule"), [("hexahedron", 1, 3), ("hexahedron", 2, 5), ("tetrahedron", 2, 2)]
)
def test_the_kernel_is_ufl_s_derivative_on_curved_cells_with_inputs_that_vary(cell, degree, rule):
    cube, elements = curved(cell), [basix.ufl.element("P", cell, degree, shape=(3,)), basix.ufl.element("P", cell, 1)]
    state = fem.Function(fem.functionspace(cube, basix.ufl.mixed_element(elements)))
    state.x.array[:] = 0.01 * np.random.default_rng(0).normal(size=len(state.x.array))
    (u, p), x, k1 = ufl.split(state), ufl.SpatialCoordinate(cube), fem.Function(fem.functionspace(cube, ("P", 1)))
    prestrain, bulk = fem.Constant(cube, 1.02 * F0), 900 + k1
    given = {"circumferential": ufl.as_vector([1, x[0], 0]), "axial": (0, 1, 0.2), "parameters": {"k1": k1}}
    residual, jacobian = nnmat.compiled_forms(HGO, state, prestrain=prestrain, bulk_modulus=bulk, **given)
    k1.interpolate(lambda x: 300 + 100 * x[0])
    F = (ufl.Identity(3) + ufl.grad(u)) * prestrain
    energy = (MATERIAL.strain_energy(F, **given) + p * (ufl.det(F) - 1) - p**2 / (2 * bulk)) / ufl.det(prestrain)
    expected = ufl.derivative(energy * ufl.dx(degree=rule), state)
    assert vector(residual) == pytest.approx(vector(expected), abs=1e-10 * abs(vector(expected)).max())
    ours, theirs = (fem.assemble_matrix(fem.form(f)).to_dense() for f in (jacobian, ufl.derivative(expected, state)))
    assert ours == pytest.approx(theirs, abs=1e-10 * abs(theirs).max())
    slope, before = nnmat.parameter_slope(HGO, state, k1, prestrain=prestrain, **given), vector(residual)
    k1.x.array[:] += 1
    assert fem.assemble_matrix(fem.form(slope)).to_dense().sum(1) == pytest.approx(vector(residual) - before, abs=1e-9)


def test_a_domain_holds_a_material_for_each_tag():
    cube, u, _ = box(comm=MPI.COMM_SELF)
    tags = mesh.meshtags(cube, 3, np.arange(8), np.arange(8, dtype=np.int32) % 2 + 1)
    materials = {1: HGO, 2: "neo-hooke:c10=9kPa"}
    parts = [vector(nnmat.compiled_forms(one, u, cells=tags.find(tag), **AXES)[0]) for tag, one in materials.items()]
    assert vector(nnmat.compiled_forms(materials, u, cells=tags, **AXES)[0]) == pytest.approx(sum(parts))
    with pytest.raises(nnmat.InputError, match="no material"):
        nnmat.compiled_forms({1: HGO}, u, cells=tags, **AXES)


def test_the_stresses_are_the_closed_form_s_in_global_and_in_material_axes(tmp_path):
    cube, _, F = box()
    sigma, J = closed_forms.cauchy(tissue(MATERIAL), F0, 500), np.linalg.det(F0)
    P, axes = J * sigma @ np.linalg.inv(F0).T, np.linalg.qr(F0)[0]
    assert mean(MATERIAL.first_piola(F, bulk_modulus=500, **AXES)) == pytest.approx(P)
    assert mean(MATERIAL.second_piola(F, mean_stress=500 * (J - 1), **AXES)) == pytest.approx(np.linalg.solve(F0, P))
    turned = MATERIAL.cauchy_stress(F, bulk_modulus=500, material_axes=True, **AXES)
    assert abs(mean(turned)) == pytest.approx(abs(axes.T @ sigma @ axes))
    with io.VTXWriter(cube.comm, tmp_path / "out.bp", nnmat.cell_means(stress=turned, volume=ufl.det(F))) as file:
        file.write(0.0)
    both = MATERIAL.response(F0, weights=MATERIAL.weights_for({"k1": [300, 0]}), bulk_modulus=500).cauchy
    assert both[0] == pytest.approx(sigma) and both[1, 0, 0] < sigma[0, 0] / 2


@pytest.mark.parametrize("plane", ["strain", "stress"])
def test_plane_problems_have_the_stress_of_their_solid(plane):
    F = fem.Constant(mesh.create_unit_square(MPI.COMM_SELF, 1, 1), F0[:2, :2].copy())
    whole = np.diag([0, 0, 1 / np.linalg.det(F.value) if plane == "stress" else 1]) + np.pad(F.value, (0, 1))
    sigma = closed_forms.cauchy(tissue(MATERIAL), whole, 500)
    found = MATERIAL.cauchy_stress(F, circumferential=(1, 0), axial=(0, 1), bulk_modulus=500, plane=plane)
    assert mean(found) == pytest.approx(sigma[:2, :2] - (plane == "stress") * sigma[2, 2] * np.eye(2))


def test_an_opening_angle_gives_the_closed_form_s_stress_through_an_unloaded_wall():
    wall = nnmat.tube(radius=10, thickness=2, around=64, along=1, length=2, layers=8)
    options = {"imaged_at": 0, "ends": "sliding", "opening_angle": 120, "bulk_modulus": 5e6}
    result, layers = nnmat.wall_stress(wall, HGO, pressure=12.0, **options), [(2, tissue(MATERIAL))]
    opened = np.linspace(14, 17, 7)
    inner = np.interp(10, [closed_forms.tube(R, layers, 0, 1, 120).radius for R in opened], opened)
    exact = closed_forms.tube(inner, layers, 12.0, 1, 120)
    hoop = np.linalg.eigvalsh(result.solution.cauchy)[::64, 2]
    assert hoop == pytest.approx(
        np.interp(inner + 2 * wall.depth[::64], exact.undeformed, exact.stress[:, 0]), rel=0.03
    )
    with pytest.raises(nnmat.InputError, match="--imaged-at 0"):
        nnmat.wall_stress(wall, HGO, opening_angle=120)
