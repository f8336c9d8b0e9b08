import json
import os
import subprocess
import sys

import numpy as np
import pytest
import ufl
from conftest import HGO
from dolfinx import fem
from mpi4py import MPI

import nnmat
from nnmat.fem_plugin.model.terms import Load
from nnmat.fem_plugin.prestress import inflation
from nnmat.materials.material import orthonormal_axes
from nnmat.meshes import cells as topology
from nnmat.meshes.io.domain import dolfinx_mesh
from nnmat.verification.cases.check import faces_where, solving, tetrahedra
from nnmat.verification.cases.exact import distorted_cube
from nnmat.verification.references.calculix import program

AXES = {"circumferential": (2.0, 1.0, 0.5), "axial": (-1.0, 2.0, 1.0)}


def test_ufl_and_numpy_agree_in_energy_and_stress(material, deformations):
    domain = dolfinx_mesh(MPI.COMM_SELF, *distorted_cube(1)[:2])
    constant = fem.Constant(domain, np.eye(3))
    F = ufl.variable(constant)
    energy = material.strain_energy(F, **AXES, bulk_modulus=700.0)
    both = fem.Expression(
        ufl.as_vector([energy, *np.ravel([[ufl.diff(energy, F)[i, j] for j in range(3)] for i in range(3)])]),
        np.full((1, 3), 0.5),
    )
    for constant.value in deformations:
        expected = material.response(constant.value, **AXES, bulk_modulus=700.0)
        assert both.eval(domain, np.zeros(1, np.int32)).ravel() == pytest.approx(
            np.append(expected.energy, expected.stress), rel=1e-10, abs=1e-10
        )


def test_another_subject_or_class_is_the_same_form():
    domain = dolfinx_mesh(MPI.COMM_SELF, *distorted_cube(1)[:2])
    F = ufl.Identity(3) + ufl.grad(fem.Function(fem.functionspace(domain, ("Lagrange", 1, (3,)))))
    mouse = nnmat.load_model("mouse-aorta")
    subjects = mouse.material(), mouse.material(m1=1.0, angle=20.0), "human-aorta-synthetic"
    assert len({(nnmat.strain_energy(subject, F, **AXES) * ufl.dx).signature() for subject in subjects}) == 1


def test_the_kernel_gives_the_forces_of_the_ufl_energy(material):
    points, cells, _ = distorted_cube(2)
    field = lambda x: np.array([0.15 * x[0] + 0.05 * x[1] ** 2, 0.1 * x[1] + 0.05 * x[0] * x[2], -0.2 * x[2]])  # noqa: E731
    domain = dolfinx_mesh(MPI.COMM_SELF, points, cells)
    u = fem.Function(space := fem.functionspace(domain, ("Lagrange", 1, (3,))))
    u.interpolate(field)
    energy = material.strain_energy(ufl.Identity(3) + ufl.grad(u), **AXES) * ufl.dx(metadata={"quadrature_degree": 2})
    expected = fem.assemble_vector(fem.form(ufl.derivative(energy, u))).array.reshape(-1, 3)
    axes = orthonormal_axes(*AXES.values())
    free = np.zeros((len(points), 3, 3))
    with solving(points, cells, [(np.arange(8), material)], free, bulk=1.0, axes=axes) as solver:
        x = solver.body.partition.points
        found = solver.body.residual(solver.body.forces(field(x.T).T, Load()), np.zeros(8))
    assert found[np.argsort(x[:, 0])] == pytest.approx(
        expected[np.argsort(space.tabulate_dof_coordinates()[:, 0])], abs=1e-9
    )


@pytest.mark.parametrize("kind", ["hexahedra", "tetrahedra"])
def test_the_tangent_matches_differences_on_distorted_cells(kind, material):
    points, cells, surface = distorted_cube(2)
    cells = cells if kind == "hexahedra" else tetrahedra(cells)
    loaded_faces = faces_where(cells, surface)
    if kind == "tetrahedra":
        points, cells, loaded_faces = topology.quadratic(points, cells, loaded_faces)
    random = np.random.default_rng(0)
    load = Load(30.0)
    free = np.zeros((len(points), 3, 3))
    with solving(
        points, cells, [(np.arange(len(cells)), material)], free, bulk=900.0, loaded_faces=loaded_faces
    ) as solver:
        body, system = solver.body, solver.system
        u = body.partition.points * (0.15, 0.1, -0.2) + 0.004 * random.normal(size=points.shape)
        step = random.normal(size=points.shape)
        system.begin(0 * u)
        body.assemble(system, u, body.volumetric_stress(body.forces(u, load)), load)
        system.finish()
        vector, product = system.matrix.createVecs()
        vector.array[:] = step.ravel()
        system.matrix.mult(vector, product)
        ahead, behind = (
            body.residual(f, body.volumetric_stress(f))
            for f in (body.forces(u + h * step, load) for h in (1e-7, -1e-7))
        )
        assert product.array == pytest.approx((ahead - behind).ravel() / 2e-7, abs=1e-6 * np.abs(product.array).max())


def test_a_load_too_large_for_one_step_is_reached_in_several(monkeypatch):
    monkeypatch.setattr(inflation, "laplace_strain", lambda *_, **__: None)  # that guess would reach it in one
    wall = nnmat.aneurysm(around=32, along=48, thickness=0.5)
    result = nnmat.wall_stress(wall, "goh:c10=4kPa,k1=1000kPa,k2=500,angle=45,kappa=0.2", imaged_at=0)
    shares = [share for share, _ in result.solution.history]
    assert min(shares) < 0.3, "no step was rolled back"
    assert shares[-1] == 1 and result.solution.history[-1][1] < 1e-6 and result.summary["equilibrium_error"] < 0.03


@pytest.mark.parametrize("imaged_at", ["0", "80mmHg"])
def test_a_balloon_past_its_limit_gives_no_result(imaged_at):
    with pytest.raises(nnmat.SolveError, match="no equilibrium"):
        nnmat.wall_stress(nnmat.tube(around=12, along=10), "hgo:c10=10kPa,k1=0,k2=1,angle=0", imaged_at=imaged_at)


def test_rival_and_killed_runs_do_not_spoil_the_cache(tmp_path):
    program = (
        f"import nnmat; print(nnmat.wall_stress(nnmat.tube(around=8, along=4), {HGO!r}).solution.displacement.max())"
    )

    def start():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.Popen(
            [sys.executable, "-c", program], env=environment, stdout=subprocess.PIPE, start_new_session=True
        )

    victim = start()
    while victim.poll() is None and not (tmp_path / "nnmat").exists():
        pass
    os.killpg(victim.pid, 9)
    first, second = (float(process.communicate()[0]) for process in [start(), start()])
    assert first == second > 0


def test_a_large_wall_on_two_ranks_gives_the_reference_displacement(tmp_path):
    """Past 100,000 unknowns the factor is ordered in parallel and compressed. Tutorial dolfinx gives 2.420 mm."""
    nnmat.aneurysm(around=88, along=132).write(wall := tmp_path / "wall.vtu")
    options = "--material", HGO, "--pressure", "16kPa", "--imaged-at", "0", "-o", tmp_path / "out"
    subprocess.run([program("mpiexec"), "-n", "2", program("nnmat"), "stress", wall, *options], check=True, timeout=300)
    assert json.loads((tmp_path / "out/summary.json").read_text())["max_displacement_mm"] == pytest.approx(
        2.420, rel=2e-3
    )
