"""Any soft tissue and any usual test: shear, compression, real records, and the sparse network."""

import json
import runpy
from dataclasses import replace

import numpy as np
import pytest
import ufl
from dolfinx import fem, mesh
from hypothesis import given
from hypothesis import strategies as st
from mpi4py import MPI
from scipy.spatial.transform import Rotation
from test_export import compiled, voigt

import nnmat
from nnmat.cli import main
from nnmat.laws.terms import NETWORKS, WIDE
from nnmat.verification.cases import learned
from nnmat.verification.cases.check import tissue
from nnmat.verification.references import closed_forms

HEART = "holzapfel-ogden:a=0.06kPa,b=8,a_f=18kPa,b_f=16,a_s=2.5kPa,b_s=11,a_fs=0.2kPa,b_fs=11"
STRIP = {"length": "20mm", "width": "5mm", "thickness": "2mm"}


def sparse(network, *terms):
    return NETWORKS[network].law(list(terms)).material(**dict.fromkeys(terms, 2.0))


NEW = {
    "ogden": nnmat.load_material("ogden:mu=1.5kPa,alpha=-17.3"),
    "heart": nnmat.load_material(HEART),
    "wide": sparse("nnmat-wide", "stretch_minus_12", "I2_1", "fibre_13_45_3", "area_3_2", "area_23_22_4"),
    "cann": sparse("cann-invariant", "exp4_I2_1", "I8_23", "exp3_I4_3"),
}


@pytest.mark.parametrize("name", NEW)
def test_every_back_end_gives_one_stress_and_an_exact_tangent_at_equal_stretches(name, deformations, tmp_path):
    NEW[name].save(tmp_path / "m.json")
    material = nnmat.load_material(tmp_path / "m.json")
    umat, (props, *_) = compiled(material, tmp_path)
    nnmat.export(material, tmp_path / "law.py", to="ufl")
    cube = mesh.create_unit_cube(MPI.COMM_SELF, 1, 1, 1, mesh.CellType.hexahedron)
    F = ufl.variable(fem.Constant(cube, np.eye(3)))
    exported = runpy.run_path(tmp_path / "law.py")["strain_energy"](F, (1, 0, 0), (0, 1, 0), 5e4)
    stress = fem.Expression(ufl.diff(exported, F) * F.T / ufl.det(F), np.zeros((1, 3)))
    for F.ufl_operands[0].value in deformations[0], np.diag([1.21, 1 / 1.1, 1 / 1.1]):
        G, step = F.ufl_operands[0].value, deformations[1]
        expected = material.response(G, bulk_modulus=5e4).cauchy
        assert stress.eval(cube, np.zeros(1, np.int32)).reshape(3, 3) == pytest.approx(expected, rel=1e-8, abs=1e-8)
        assert umat(G, props)[1] == pytest.approx(voigt(expected), rel=1e-8, abs=1e-8)
        ahead, behind = (material.response(G + h * step).stress for h in (1e-6, -1e-6))
        slope = np.tensordot(material.response(G).tangent, step)
        assert slope == pytest.approx((ahead - behind) / 2e-6, abs=1e-6 * abs(slope).max())


@pytest.mark.parametrize("name", ["ogden", "heart"])
def test_the_new_expert_laws_have_their_closed_forms(name, deformations):
    expected = closed_forms.cauchy(tissue(NEW[name]), deformations)
    assert NEW[name].response(deformations).cauchy == pytest.approx(expected, abs=1e-9 * abs(expected).max())


@given(st.sampled_from(list(WIDE.terms)), st.integers(0, 999))
def test_every_term_is_objective_free_of_stress_at_rest_and_convex_along_rank_one(term, seed):
    material, random = sparse("nnmat-wide", term), np.random.default_rng(seed)
    F, (a, b) = np.eye(3) + 0.2 * random.uniform(-1, 1, (200, 3, 3)), random.normal(size=(2, 200, 3))
    rest, state = material.response(np.eye(3)), material.response(F)
    assert abs(rest.energy) < 1e-9 and abs(rest.stress).max() < 1e-9
    assert material.response(Rotation.random(rng=seed).as_matrix() @ F).energy == pytest.approx(state.energy, abs=1e-8)
    assert np.einsum("nijkl,ni,nj,nk,nl->n", state.tangent, a, b, a, b).min() >= -1e-9 * abs(state.tangent).max()


def test_one_table_mixes_every_kind_of_test_and_is_answered_row_for_row(tmp_path):
    header = "protocol,stretch_1,stretch_2,stretch_3,cauchy_1_kPa,cauchy_2_kPa,cauchy_3_kPa,shear_mode,shear_strain,"
    rows, expected = [header + "shear_stress_kPa"], []
    for mode in 12, 21, 13, 31, 23, 32:
        (F := np.eye(3))[at := (mode // 10 - 1, mode % 10 - 1)] = 0.3
        expected.append(closed_forms.cauchy(tissue(NEW["heart"]), F)[at])
        rows.append(f"shear {mode},,,,,,,{mode},0.3,1")
    stress = closed_forms.cauchy(tissue(NEW["heart"]), np.diag([1.1, 1, 1 / 1.1]))
    rows += ["held,1.1,1,,1,,,,,", "Pure shear,1.1,,,1,,,,,", "across,,,0.9,,,-1,,,"]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    assert main(["predict", HEART, str(tmp_path / "t.csv"), "-o", str(tmp_path / "p.csv")]) == 0
    found = np.genfromtxt(tmp_path / "p.csv", delimiter=",", names=True)
    assert found["shear_stress_kPa"][:6] == pytest.approx(expected) and found["shear_mode"][3] == 31
    assert found["cauchy_1_kPa"][6:8] == pytest.approx(stress[0, 0] - stress[2, 2])
    squeezed = nnmat.predict("neo-hooke:c10=5kPa", nnmat.read_tests(tmp_path / "p.csv")).cauchy[-1, 1]
    assert squeezed == pytest.approx(10 * (0.9**2 - 1 / 0.9))


def strip(path, displacement, factor=1.0, offset=0.0):
    stretch = 1 + displacement / 20
    force = 2 * (stretch - stretch**-2) * factor + offset
    np.savetxt(path, np.column_stack([displacement, force]), "%.6f", ",", header="displacement_mm,force_N", comments="")
    return path


def test_a_strip_is_fitted_up_to_its_tear_and_has_its_strength(tmp_path):
    travel = np.linspace(0, 12, 121)
    path = strip(tmp_path / "s.csv", travel, np.exp(-8 * np.maximum(travel - 10, 0)))
    material = nnmat.fit(nnmat.read_tests(path, **STRIP), "neo-hooke")
    assert material.parameters["c10"] == pytest.approx(100, rel=1e-3) and "317 kPa" in str(material)


def test_only_the_last_loading_of_several_cycles_counts(tmp_path):
    travel = np.tile(np.append(np.linspace(0, 10, 50), np.linspace(10, 0, 50)), 3)
    path = strip(tmp_path / "s.csv", travel, np.repeat([1.3, 0.8, 1.1, 0.8, 1, 0.8], 50))
    tests = nnmat.read_tests(path, **STRIP)
    assert nnmat.fit(tests, "neo-hooke").parameters["c10"] == pytest.approx(100, rel=1e-3) and "last" in tests.notes[-1]


def test_an_untared_load_cell_is_named_and_can_be_tared(tmp_path):
    path = strip(tmp_path / "s.csv", np.linspace(0, 10, 101), offset=0.2)
    with pytest.raises(nnmat.InputError, match=r"offset of 20 kPa.*--tare"):
        nnmat.read_tests(path, **STRIP)
    assert nnmat.fit(nnmat.read_tests(path, tare=True, **STRIP), "neo-hooke").parameters["c10"] == pytest.approx(100)


def test_one_specimen_alone_gives_a_short_formula_by_the_command(tmp_path, capsys):
    learned.brain_tests().write(tmp_path / "t.csv")
    assert main(["fit", str(tmp_path / "t.csv"), "--model", "nnmat", "-o", str(tmp_path / "m.json")]) == 0
    material = nnmat.load_material(tmp_path / "m.json")
    assert material.r2 > 0.9999 and len(material.parameters) < 5 and "sum stretch^-" in capsys.readouterr().out


def test_a_class_of_brains_predicts_a_protocol_that_it_has_not_seen(data, tmp_path):
    brains = nnmat.read_tests(data / "tissues/brain.csv")
    nnmat.train(brains[brains.subject != "corona_radiata"]).save(tmp_path / "m.json")
    own = brains.one("corona_radiata")
    nnmat.fit(own[own.protocol != "compression"], tmp_path / "m.json").save(tmp_path / "own.json")
    assert nnmat.r_squared(tmp_path / "own.json", own) > 0.977


def test_every_region_of_the_brain_is_predicted(data):
    scores = nnmat.evaluate(nnmat.read_tests(data / "tissues/brain.csv"), laws="nnmat", jobs=1).values(
        "nnmat", "held_out"
    )
    assert scores.mean() > 0.977 and scores.min() > 0.95


def test_the_heart_alone_leaves_half_of_what_the_invariant_cann_leaves(data, tmp_path):
    evaluation = nnmat.evaluate(nnmat.read_tests(data / "tissues/heart.csv"), laws="nnmat,cann-invariant")
    ours, theirs = (1 - evaluation.values(law, "held_out")[0] for law in evaluation.outcomes)
    assert theirs < 0.15  # the rival is at its best
    assert ours < min(theirs / 2, 1 - 0.948) and evaluation.write(tmp_path).is_file()


def test_dispersed_fibres_are_learned_from_planar_tests():
    assert [check.passed for check in learned.dispersed_fibres(seed=2, around=16)] == [True] * 3


def test_an_angle_is_an_angle_and_an_old_file_keeps_its_stress(tmp_path):
    material, F = nnmat.load_material("mouse-aorta"), np.diag([1.5, 1.4, 1 / 2.1])
    stresses = [material.with_parameters(angle=a).response(F).cauchy for a in (40, -40, 140, 220)]
    assert np.ptp(stresses, axis=0) == pytest.approx(0, abs=1e-8)
    replace(material, weights=material.weights * 1.01).save(tmp_path / "m.json")
    content = json.loads((tmp_path / "m.json").read_text())
    (tmp_path / "m.json").write_text(json.dumps(content | {"parameters": content["parameters"] | {"angle": -5}}))
    assert nnmat.load_material(tmp_path / "m.json").weights_for({}) == pytest.approx(material.weights * 1.01)
