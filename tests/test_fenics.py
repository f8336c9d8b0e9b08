"""A FEniCS user's way in and out: meshes, the UFL engine, the kernel as forms, and results as functions."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import ufl
from conftest import HGO, MATERIALS
from dolfinx import fem, io, mesh
from dolfinx.fem import petsc
from mpi4py import MPI

import nnmat
from nnmat.cli import main
from nnmat.meshes import cells
from nnmat.meshes.io.domain import dolfinx_mesh
from nnmat.meshes.io.source import Source
from nnmat.meshes.wall.solids import solid_wall
from nnmat.verification.cases.check import tetrahedra, tissue
from nnmat.verification.references import closed_forms
from nnmat.verification.references.calculix import program

ON_RANKS = """
import numpy as np, nnmat, ufl
from dolfinx import fem
from mpi4py import MPI
from nnmat.verification.cases import vessels
comm = MPI.COMM_WORLD
checks = list(vessels.engines(nnmat.load_material({material!r}), tetrahedral={tetrahedral}, around=12, comm=comm))
assert [check.passed for check in checks] == [True, True], checks
wall = nnmat.tube(around=16, along=12)
domain = wall.to_dolfinx()
assert np.isclose(comm.allreduce(fem.assemble_scalar(fem.form(1 * domain.ds("lumen")))), wall.areas.sum())
back = nnmat.from_dolfinx(domain.mesh, domain.facet_tags, circumferential=domain.circumferential, axial=domain.axial)
assert (back.cells == wall.cells).all() and np.allclose(back.axes, wall.axes)
u = nnmat.wall_stress(wall, {material!r}).to_dolfinx(domain).displacement
assert np.isfinite(u.x.array).all() and comm.allreduce(abs(u.x.array).max(), MPI.MAX) > 0.05
"""


def wall_of(kind, **shape):
    wall = nnmat.tube(**({"around": 24, "along": 5, "length": 30} | shape))
    return wall if kind == "hexahedra" else solid_wall(Source(wall.points, tetrahedra(wall.cells)), [])


def total(form):
    return fem.assemble_scalar(fem.form(form))


@pytest.mark.parametrize("tetrahedral", [False, True])
@pytest.mark.parametrize("law", ["nnmat", "hgo"])
def test_the_engines_agree_with_prestress_on_one_rank_and_on_two(law, tetrahedral):
    code = ON_RANKS.format(material=MATERIALS[law], tetrahedral=tetrahedral)
    for ranks in "12":
        subprocess.run([program("mpiexec"), "-n", ranks, sys.executable, "-c", code], check=True, timeout=900)


@pytest.mark.parametrize("kind", ["hexahedra", "tetrahedra"])
def test_a_domain_has_the_wall_s_surfaces_tags_and_axes(kind, tmp_path):
    wall = wall_of(kind, around=96)
    wall = replace(wall, fields={"region": 3 + (wall.points[wall.cells, 2].mean(1) > 18)})
    domain = wall.to_dolfinx(MPI.COMM_SELF)
    areas = [total(1 * domain.ds(name)) / np.pi for name in ("lumen", "outer", "end_1", "end_2")]
    assert areas == pytest.approx([24 * 30, 28 * 30, 52, 52], rel=1e-3)
    assert total(1 * domain.dx(4)) == pytest.approx(np.pi * 52 * 12, rel=1e-3)
    assert total(domain.axial[2] ** 2 * domain.dx) == pytest.approx(np.pi * 52 * 30, rel=2e-3)

    wall.write(tmp_path / "wall.xdmf")
    with io.XDMFFile(MPI.COMM_SELF, tmp_path / "wall.xdmf", "r") as file:
        own = file.read_mesh()
        own.topology.create_connectivity(2, 3)
        back = nnmat.from_dolfinx(own, file.read_meshtags(own, "facet_tags"), file.read_meshtags(own, "cell_tags"))
    assert back.areas.sum() == pytest.approx(wall.areas.sum()) and (back.cell_tags == wall.cell_tags).all()


def test_a_user_s_own_mesh_is_solved_and_gets_its_fields_back():
    made = wall_of("tetrahedra")
    own = dolfinx_mesh(MPI.COMM_SELF, made.points, made.cells[::-1, [1, 0, 2, 3]])
    result = nnmat.wall_stress(nnmat.from_dolfinx(own), HGO)
    state, dx = result.to_dolfinx(own), ufl.dx(metadata={"quadrature_degree": 2})
    F = (ufl.Identity(3) + ufl.grad(state.displacement)) * state.prestrain
    hoop = ufl.dot(state.circumferential, F * state.circumferential)
    volumes = cells.volumes(result.wall.points, result.wall.cells)
    assert total(hoop * dx) == pytest.approx(
        np.einsum("c,ci,ci", volumes, result.wall.axes[..., 0], result.solution.F[..., 0])
    )
    with pytest.raises(nnmat.InputError, match="not the result's wall"):
        result.to_dolfinx(mesh.create_unit_cube(MPI.COMM_SELF, 1, 1, 1))


@pytest.mark.parametrize("kind", ["hexahedra", "tetrahedra"])
def test_the_compiled_forms_are_at_rest_in_the_image_and_have_their_own_jacobian(kind):
    result = nnmat.wall_stress(wall_of(kind, around=16, along=5), HGO, imaged_at=10.0)
    domain = result.wall.to_dolfinx()
    state, u, v = result.to_dolfinx(domain), fem.Function(domain.space), ufl.TestFunction(domain.space)
    spring = fem.Function(fem.functionspace(domain.mesh, ("DG", 0)))
    spring.x.array[:] = 3.0
    terms = nnmat.follower_pressure(fem.Constant(domain.mesh, 10.0), u, v, domain.ds("lumen"))
    terms += spring * ufl.dot(u, u) * ufl.dot(u, v) * domain.dx
    axes = {"circumferential": domain.circumferential, "axial": domain.axial}
    residual, jacobian = nnmat.compiled_forms(
        HGO, u, **axes, terms=terms, prestrain=state.prestrain, mean_stress=state.mean_stress
    )

    def forces(values):
        u.x.array[:] = values
        return fem.assemble_vector(residual).array

    at_rest = forces(0)
    reactions = np.abs(at_rest).max()
    domain.clamp().set(at_rest)
    assert np.abs(at_rest).max() < 1e-4 * reactions
    step, moved = np.random.default_rng(0).normal(size=len(at_rest)), state.displacement.x.array
    differences = (forces(moved + 1e-6 * step) - forces(moved - 1e-6 * step)) / 2e-6
    forces(moved)
    matrix = petsc.assemble_matrix(jacobian)
    matrix.assemble()
    assert matrix.convert("dense").getDenseArray() @ step == pytest.approx(
        differences, abs=1e-6 * abs(differences).max()
    )


def test_conditions_and_terms_of_the_user_s_own_give_the_exact_stretched_tube():
    """One end is pulled 3 mm, and a term of the user's own takes 4 kPa off the pressure."""

    def bcs(domain):
        def fixed(component, value, where):
            dofs = fem.locate_dofs_topological(
                domain.space.sub(component), 0, mesh.locate_entities(domain.mesh, 0, where)
            )
            return fem.dirichletbc(value, dofs, domain.space.sub(component))

        domain.mesh.topology.create_connectivity(0, 3)
        return [
            *(fixed(2, z / 10, lambda x, z=z: np.isclose(x[2], z)) for z in (0.0, 30.0)),
            *(fixed(i, 0.0, lambda x, i=i: abs(x[i]) < 1e-9) for i in (0, 1)),
        ]

    def terms(domain, u, v):
        return nnmat.follower_pressure(-4.0, u, v, domain.ds("lumen"))

    wall = wall_of("hexahedra", around=64, along=2)
    result = nnmat.wall_stress(
        wall, HGO, pressure=16.0, imaged_at=0, ends="free", bcs=bcs, terms=terms, bulk_modulus=5e6
    )
    exact = closed_forms.tube(12, [(2, tissue(nnmat.load_material(HGO)))], 12.0, 1.1)
    moved = (wall.points + result.solution.displacement)[np.unique(wall.lumen)]
    assert np.hypot(*moved[:, :2].T) == pytest.approx(exact.radius, rel=1e-3) and moved[:, 2].max() == pytest.approx(33)


def test_the_command_solves_with_an_exported_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    material = nnmat.load_material(HGO)
    replace(material, provenance=replace(material.provenance, synthetic=True)).save("m.json")
    wall_of("hexahedra").write("w.vtu")
    for line in (
        "export m.json --to ufl -o law.py",
        "stress w.vtu --energy law.py -o a",
        "stress w.vtu --material m.json -o b",
    ):
        assert main(line.split()) == 0
    exported, own = (json.loads((tmp_path / name / "summary.json").read_text()) for name in "ab")
    assert exported["max_displacement_mm"] == pytest.approx(own["max_displacement_mm"], rel=1e-4)
    assert exported["solver"]["engine"] == "ufl" and exported["synthetic_material"]


def test_every_public_name_loads_and_has_a_short_repr(model, patient):
    result = nnmat.wall_stress(wall_of("hexahedra"), HGO)
    things = model, model.material(), patient, result, result.wall, result.solution, result.to_dolfinx()
    assert max(len(repr(thing)) for thing in things) < 120
    assert all(callable(getattr(nnmat, name)) for name in nnmat.__all__) and len(nnmat.__all__) > 30
