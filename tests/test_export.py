import ctypes
import re
import runpy
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import ufl
from conftest import HGO
from scipy.linalg import logm, polar
from scipy.spatial.transform import Rotation

import nnmat
from nnmat.verification.references import closed_forms
from nnmat.verification.references.calculix import program

ORDER = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
TURN = Rotation.from_rotvec([1.0, -2.0, 0.7]).as_matrix()


def compiled(material, folder, suffix="f", columns=72, **options):
    """The UMAT as a function of F and PROPS, and the PROPS of its sample blocks."""
    nnmat.export(material, source := folder / f"umat.{suffix}", to="umat", **options)
    (folder / "aba_param.inc").write_text("      implicit real*8(a-h,o-z)\n      parameter (nprecd=2)\n")
    flags = ["-shared", "-fPIC", "-fcheck=bounds", "-finit-real=nan", "-Werror=line-truncation"]
    flags += [f"-ffixed-line-length-{columns}"] * (suffix == "f")
    subprocess.run([program("gfortran"), *flags, source, "-o", folder / "umat.so"], check=True)
    blocks = re.findall(r"CONSTANTS=\d+.*\n((?:! [-\d].*\n)+)", source.read_text())
    library = ctypes.CDLL(str(folder / "umat.so"))

    def umat(F, props, ntens=6, strain=0, volume=None):
        a = [np.zeros(36) for _ in range(37)]
        a[19], a[20], a[21], a[24] = (np.array([n], np.int32) for n in (3, ntens - 3, ntens, len(props)))
        a[23], a[27], a[30] = np.array(props), np.ones(1), F.T.copy()
        a[11][:6], a[0][ntens] = strain, volume or 0
        library.umat_(*(ctypes.c_void_p(x.ctypes.data) for x in a), ctypes.c_size_t(80))
        return a[3][0], a[0][: ntens + 3 * bool(volume)], a[2][: ntens**2].reshape(ntens, ntens).T, a[27][0]

    return umat, [[float(x) for x in re.findall(r"[-\d.e+]+", block)] for block in blocks]


def voigt(tensor):
    return np.array([tensor[i] for i in ORDER])


def test_the_umat_gives_the_stress_and_the_jaumann_tangent(material, deformations, tmp_path):
    umat, (props, *_) = compiled(material, tmp_path)
    for F in TURN @ deformations:
        energy, stress, tangent, _ = umat(F, props)
        expected = material.response(F, bulk_modulus=5e4)
        assert energy == pytest.approx(expected.energy, rel=1e-9)
        assert stress == pytest.approx(voigt(expected.cauchy), rel=1e-8, abs=1e-7)
        for column, (k, l) in enumerate(ORDER):
            rate = np.zeros((3, 3))
            rate[k, l] = rate[l, k] = 1e-6 if k == l else 0.5e-6  # shear strains are engineering strains
            ahead, behind = (
                np.linalg.det(G) * material.response(G, bulk_modulus=5e4).cauchy for G in (F + rate @ F, F - rate @ F)
            )
            assert tangent[:, column] == pytest.approx(
                voigt(ahead - behind) / 2e-6 / np.linalg.det(F), abs=1e-6 * np.abs(tangent).max()
            )


def test_with_an_orientation_the_umat_works_in_the_turning_basis(deformations, tmp_path):
    material, F = nnmat.load_material("mouse-aorta"), TURN @ deformations[0]
    umat, (_, props, *_) = compiled(material, tmp_path, "f90")
    R = polar(F)[0]
    expected = voigt(R.T @ material.response(F, bulk_modulus=5e4).cauchy @ R)
    assert umat(R.T @ F @ R, props)[1] == pytest.approx(expected, rel=1e-8)
    assert umat(R.T @ F @ R, props, ntens=4)[1] == pytest.approx(expected[:4], rel=1e-8)
    assert umat(-F, props)[3] < 1


def test_the_sample_blocks_put_the_fibres_right_in_MPa_at_132_columns(material, deformations, tmp_path):
    umat, (_, _, cylindrical, _, axisymmetric, _) = compiled(material, tmp_path, columns=132, stress_unit="MPa")
    _, y, z = np.eye(3)
    U = polar(deformations[0])[1]
    expected = material.response(U, circumferential=y, axial=z, bulk_modulus=5e4).cauchy
    assert umat(U, cylindrical)[1] == pytest.approx(voigt(expected) / 1e3, rel=1e-8)
    F = np.array([[0.8, 0.1, 0], [-0.05, 1.05, 0], [0, 0, 1.2]])
    expected = material.response(F, circumferential=z, axial=y, bulk_modulus=5e4).cauchy
    assert umat(F, axisymmetric, ntens=4)[1] == pytest.approx(voigt(expected)[:4] / 1e3, rel=1e-8)


def test_without_nlgeom_the_umat_takes_the_strain(deformations, tmp_path):
    umat, (props, *_) = compiled(nnmat.load_material("mouse-aorta"), tmp_path)
    U = polar(deformations[0])[1]
    found = umat(np.eye(3), props, strain=voigt(logm(U)) * [1, 1, 1, 2, 2, 2])[1]
    assert found == pytest.approx(umat(U, props)[1], rel=1e-9) and found.all()


def test_in_the_total_hybrid_formulation_the_pressure_follows_the_elements_own_volume(deformations, tmp_path):
    material, U = nnmat.load_material("mouse-aorta"), polar(deformations[0])[1]
    umat, (_, _, plain, hybrid, *_) = compiled(material, tmp_path)
    _, stress, tangent, _ = umat(U, hybrid, volume=1.002)
    _, deviator, isochoric, _ = umat(U, [*plain[:3], 0.0, *plain[4:]])
    J, normal = np.linalg.det(U), voigt(np.eye(3))
    assert stress == pytest.approx([*(deviator + 5e4 * 0.002 * normal), 1.002, J * 5e4, 0])
    assert tangent == pytest.approx(isochoric + J * 5e4 * np.outer(normal, normal))


def test_a_job_starts_from_the_unloaded_shape_and_has_its_load_in_MPa(tmp_path):
    layers = [(2.0, closed_forms.Tissue("hgo", nnmat.load_material(HGO).weights))]
    image = closed_forms.tube(11, layers, 10.0, 1.0)
    wall = nnmat.tube(radius=image.radius, thickness=np.ptp(image.deformed), length=150, around=48, along=30)
    nnmat.write_job(wall, job := tmp_path / "job.inp", HGO, imaged_at="10 kPa", pressure="15 kPa")
    written = nnmat.mesh(job)
    middle = written.points[np.abs(written.points[:, 2] - 75) < 20]
    assert np.hypot(*middle[:, :2].T).min() == pytest.approx(11, rel=0.02) and image.radius > 11.5
    assert "lumen, P, 0.015\n" in job.read_text() and "0.06, 0.3, 10, 38, 50, 1, 1, 2\n1\n" in job.read_text()
    assert "Stress is in MPa" in job.with_suffix(".f").read_text()


def test_props_choose_the_subject_and_keep_a_refinement(model, patient, deformations, tmp_path):
    refined, F = model.fit(patient, refine=True), deformations[0]
    umat, _ = compiled(refined, tmp_path)
    expected = refined.with_parameters(m1=0.7, m2=-0.4, angle=30.0).response(F, bulk_modulus=100.0).cauchy
    assert umat(F, [0.7, -0.4, 30.0, 100.0, 0.0])[1] == pytest.approx(voigt(expected), rel=1e-9)


def test_the_ufl_module_stands_alone_and_keeps_names_as_text(material, deformations, tmp_path):
    source = '"""\nraise SystemExit # \\'
    nnmat.export(
        replace(material, provenance=replace(material.provenance, source=source)), tmp_path / "law.py", to="ufl"
    )
    assert re.findall(r"^(?:import|from) (\w+)", (tmp_path / "law.py").read_text(), re.M) == ["types", "typing", "ufl"]
    F, axes = deformations[0], ((2.0, 1.0, 0.5), (-1.0, 2.0, 1.0))
    energy = runpy.run_path(tmp_path / "law.py")["strain_energy"](ufl.as_matrix(F.tolist()), *axes, bulk_modulus=300.0)
    expected = material.response(F, circumferential=axes[0], axial=axes[1], bulk_modulus=300.0).energy
    assert energy((0, 0, 0)) == pytest.approx(expected, rel=1e-10)
