import re
import runpy
import shlex
import shutil
import sys

import numpy as np
import pytest
import ufl
from conftest import ROOT
from shapes import save

import nnmat
from nnmat.cli import main
from nnmat.mechanics.sheet import Sheet, stretched, stretches_at


def test_the_plain_dolfinx_program_is_short_and_pulls_like_a_uniaxial_test():
    path = ROOT / "examples/dolfinx_mixed.py"
    program = runpy.run_path(path)
    law, weights = program["material"].law, program["material"].weights
    free = stretches_at(law, weights, np.zeros((1, 2)), np.array([[1.2, np.nan]]))
    uniaxial = 8 * Sheet(stretched(free)).stress(law, weights)[0, 0] / 1.2
    assert uniaxial < program["force"] < 1.2 * uniaxial  # clamped ends stiffen it a little
    assert len(path.read_text().splitlines()) < 50


def test_the_short_prestressed_program_solves_a_real_arch_as_the_ufl_engine_does(data, monkeypatch):
    path = ROOT / "examples/prestressed_arch.py"
    monkeypatch.setattr(sys, "argv", [str(path), str(data / "geometry/arch.vtp")])
    program = runpy.run_path(path)

    def spine(domain, u, v):
        normal, y = ufl.FacetNormal(domain.mesh), ufl.SpatialCoordinate(domain.mesh)[1]
        middle = program["imaged"].wall.points[:, 1].mean()
        return 0.5 * (1 + ufl.tanh((y - middle) / 10)) * ufl.dot(u, normal) * ufl.dot(v, normal) * domain.ds("outer")

    expected = nnmat.wall_stress(program["imaged"].wall, terms=spine).to_dolfinx(program["domain"]).displacement
    assert program["u"].x.array == pytest.approx(expected.x.array, abs=1e-3 * program["largest"])
    assert len(path.read_text().splitlines()) < 60


def test_the_adjoint_gradient_matches_differences():
    program = runpy.run_path(ROOT / "examples/adjoint_gradient.py")
    assert program["gradient"] == pytest.approx(program["differences"], rel=1e-5) and program["gradient"].all()


def example(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    program = runpy.run_path(ROOT / f"examples/{name}.py")
    assert (folder / f"{name}.png").is_file() and (ROOT / f"docs/figures/{name}.png").is_file()
    return program


def test_a_stiffness_map_is_recovered(tmp_path, monkeypatch):
    program = example("stiffness_map", tmp_path, monkeypatch)
    assert np.std(program["found"] - program["truth"]) < 0.15 * program["truth"].std()


def test_an_aneurysm_grows(tmp_path, monkeypatch):
    assert (np.diff(example("growing_aneurysm", tmp_path, monkeypatch)["widths"]) > 0.05).all()


def test_an_opening_angle_moves_the_stress_outward_and_keeps_its_mean(tmp_path, monkeypatch):
    closed, _, opened = example("residual_stress", tmp_path, monkeypatch)["profiles"].values()
    assert closed[0] > closed[-1] and opened[0] < opened[-1] and opened.mean() == pytest.approx(closed.mean(), rel=0.03)


@pytest.mark.parametrize("package", ["felupe", "pulse"])
def test_another_solver_agrees_with_ours(package):
    pytest.importorskip(package)
    program = runpy.run_path(ROOT / f"examples/with_{package}.py")
    ours = nnmat.wall_stress(program["wall"], program["material"], pressure=16.0, imaged_at=0).solution.displacement
    assert np.linalg.norm(program["displacement"] - ours, axis=1).max() < 0.01 * np.linalg.norm(ours, axis=1).max()


def test_the_manual_includes_every_example():
    included = re.findall(r'^--8<-- "examples/(.+)"$', (ROOT / "docs/examples.md").read_text(), re.M)
    assert set(included) == {path.name for path in (ROOT / "examples").glob("*.py")}


def test_the_api_reference_has_every_public_name():
    assert set(re.findall(r"::: nnmat\.(\w+)", (ROOT / "docs/api.md").read_text())) == set(nnmat.__all__)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda p: p.name)
def test_the_manual_runs(page, cohort, patient, tmp_path, monkeypatch):
    """Run each python block, and each nnmat command of an sh block, on synthetic stand-ins for the user's files."""
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```(python|sh|csv)\n(.*?)^```", page.read_text(), re.S | re.M)
    assert all((page.parent / link).exists() for link in re.findall(r"]\(([^)#:]+)[)#]", page.read_text()))
    cohort[np.isin(cohort.subject, cohort.subjects[:5])].write("cohort.csv")
    patient.write("patient.csv")
    for name, radius in ("aorta.stl", 13), ("diastole.stl", 13), ("systole.stl", 13.5), ("later.stl", 14):
        save(nnmat.aneurysm(radius=radius, bulge=3, length=55, bend=20, along=30).lumen_surface(), name)
    shutil.copy(ROOT / "examples/own_law.py", ".")
    names = {}
    for language, code in blocks:
        if language == "csv":
            (tmp_path / "patients.csv").write_text(code)
        if language == "python":
            exec(code, names)
        for line in code.replace("\\\n", " ").splitlines():
            if language == "sh" and line.startswith("nnmat "):
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
