import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import torch_energy
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import nnmat
from nnmat.laws.law import NNMAT
from nnmat.laws.ops import NUMPY
from nnmat.materials.material import Material, Provenance
from nnmat.mechanics.sheet import Sheet, stretched, stretches_at
from nnmat.verification.cases.check import tissue
from nnmat.verification.references import closed_forms

seeds = st.integers(0, 10**6).map(np.random.default_rng)


def any_nnmat(random):
    """Random weights, or a subject far outside a shipped cohort."""
    if random.random() < 0.5:
        return Material(NNMAT, NNMAT.from_raw(1.5 * random.normal(size=(4, 6))), {}, Provenance("random"))
    m1, m2, angle = random.normal(size=3) * (4, 4, 90)
    return nnmat.load_model("mouse-aorta").material(m1=m1, m2=m2, angle=angle)


def any_deformation(random, spread=0.35):
    left, right = Rotation.random(2, rng=random).as_matrix()
    return left @ np.diag(np.exp(spread * random.normal(size=3))) @ right


def test_stress_is_the_closed_form(material, deformations):
    expected = closed_forms.cauchy(tissue(material), deformations, 500.0)
    assert material.response(deformations, bulk_modulus=500.0).cauchy == pytest.approx(expected, rel=1e-10, abs=1e-10)


def test_torch_and_numpy_agree_in_energy_and_stress(material, deformations):
    F = torch.tensor(deformations, requires_grad=True)
    energy = torch_energy(material, F.permute(1, 2, 0))
    energy.sum().backward()
    response = material.response(deformations)
    assert energy.detach().numpy() == pytest.approx(response.energy, rel=1e-10)
    assert F.grad.numpy() == pytest.approx(response.stress, rel=1e-10, abs=1e-10)


def test_the_tangent_is_the_slope_of_the_stress(material, deformations):
    options = {"circumferential": (1, 0.2, 0.1), "axial": (0, 1, 0.3), "bulk_modulus": 800.0}
    step = 1e-6 * np.random.default_rng(1).normal(size=deformations.shape)
    ahead, behind = (material.response(deformations + sign * step, **options).stress for sign in (1, -1))
    tangent = material.response(deformations, **options).tangent
    assert np.einsum("nijkl,nkl->nij", tangent, step) == pytest.approx((ahead - behind) / 2, rel=1e-5, abs=1e-9)


def test_a_sheet_with_shear_is_in_plane_stress(material, deformations):
    F = np.zeros_like(deformations)
    F[:, :2, :2] = deformations[:, :2, :2]
    F[:, 2, 2] = 1 / np.linalg.det(F[:, :2, :2])
    stress = closed_forms.cauchy(tissue(material), F)
    expected = np.column_stack([stress[:, 0, 0] - stress[:, 2, 2], stress[:, 1, 1] - stress[:, 2, 2], stress[:, 0, 1]])
    assert Sheet(F[:, :2, :2]).stress(material.law, material.weights) == pytest.approx(expected, rel=1e-10)


def test_stretches_are_found_for_given_stresses(material):
    wanted = np.array([[0, 0], [200, 100], [50, 0], [0, 900]], float)
    found = stretched(stretches_at(material.law, material.weights, wanted))
    assert Sheet(found).stress(material.law, material.weights) == pytest.approx(wanted, abs=1e-6)


@given(seeds)
def test_nnmat_is_objective(random):
    material = any_nnmat(random)
    F = any_deformation(random)
    Q = Rotation.random(rng=random).as_matrix()
    before, after = material.response(F), material.response(Q @ F)
    assert after.energy == pytest.approx(before.energy, rel=1e-9)
    assert after.cauchy == pytest.approx(Q @ before.cauchy @ Q.T, abs=1e-9 * np.abs(before.cauchy).max())


@given(seeds)
def test_nnmat_has_no_energy_or_stress_at_rest(random):
    rest = any_nnmat(random).response(Rotation.random(rng=random).as_matrix())
    assert max(abs(rest.energy), np.abs(rest.stress).max()) < 1e-13 * np.abs(rest.tangent).max()


@given(seeds)
def test_nnmat_treats_its_two_fibre_families_alike(random):
    material, F = any_nnmat(random), any_deformation(random)
    assert material.response(F, axial=(0, -1, 0)).energy == pytest.approx(material.response(F).energy, rel=1e-10)


@given(seeds)
def test_nnmat_is_convex_in_its_polyconvex_arguments(random):
    material = any_nnmat(random)

    def energy(F, J):
        C = F.T @ F / J ** (2 / 3)
        invariants = type("I", (), {"I1": np.trace(C), "cc": C[0, 0], "zz": C[1, 1], "cz": C[0, 1]})
        return NNMAT.unit(NUMPY, invariants, NNMAT.array_constants(material.weights)).sum()

    A, B = (any_deformation(random) for _ in "AB")
    a, b = random.uniform(0.3, 3, 2)
    share = random.random()
    assert energy(A, np.linalg.det(A)) == pytest.approx(material.response(A).energy, rel=1e-9)
    chord = share * energy(A, a) + (1 - share) * energy(B, b)
    assert energy(share * A + (1 - share) * B, share * a + (1 - share) * b) <= chord + 1e-9 * abs(chord)


@given(seeds)
def test_the_acoustic_tensor_of_nnmat_is_positive(random):
    tangent = any_nnmat(random).response(any_deformation(random)).tangent
    normals = random.normal(size=(20, 3))
    assert np.linalg.eigvalsh(np.einsum("ijkl,nj,nl->nik", tangent, normals, normals)).min() > 0


@given(seeds)
def test_nnmat_stays_finite_under_wild_steps(random):
    assert all(np.isfinite(part).all() for part in any_nnmat(random).response(any_deformation(random, spread=4)))


def test_far_beyond_its_data_nnmat_grows_as_a_power():
    stretches = np.array([20.0, 40.0])
    energy = (
        nnmat.load_material("human-aorta-synthetic")
        .response([np.diag([s, s**-0.5, s**-0.5]) for s in stretches])
        .energy
    )
    assert np.log2(energy[1] / energy[0]) == pytest.approx(8, abs=0.05)


def test_materials_load_and_fit_without_torch_or_dolfinx():
    program = (
        "import sys, nnmat; nnmat.fit(nnmat.synthetic_cohort(1), 'human-aorta-synthetic');"
        "assert not {'torch', 'dolfinx'} & set(sys.modules); nnmat.strain_energy; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("stiffening", [10, 3000, 1e6])
def test_an_overflow_is_never_taken_for_a_uniaxial_state(stiffening):
    """The first guess stretches the fibres until they overflow. The true state has a free side."""
    values = f"c10=50kPa,k1=100kPa,k2={stiffening},angle=62"
    material, pulled = nnmat.load_material(f"hgo:{values}"), np.array([1.05, 1.3, 1.6, 2.0])
    known = np.column_stack([pulled, np.nan * pulled])
    found = stretches_at(material.law, material.weights, np.zeros((4, 2)), known)
    F = np.column_stack([found, 1 / found.prod(1)])[..., None] * np.eye(3)
    stress = np.einsum("nii->ni", closed_forms.cauchy(tissue(material), F))
    assert found[:, 0] == pytest.approx(pulled) and stress[:, 1] == pytest.approx(stress[:, 2], abs=1e-4)
