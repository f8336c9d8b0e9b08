"""A law of the user's own works everywhere, and travels in a material file as data."""

import json
import runpy

import numpy as np
import pytest
import torch
import ufl
from conftest import ROOT, torch_energy
from test_export import compiled, voigt

import nnmat
from nnmat.cli import main
from nnmat.trainer.data.cohorts import biaxial_tests

EXAMPLE = ROOT / "examples/own_law.py"


def awkward(ops, I, w):
    fibre = I.cc * w.cc + I.zz * w.zz + I.cz * w.cz
    mixed = (I.I1 - 3) * (I.I2 - 3) / I.I1 - (1 - 3 / I.I2) * w.b / 9
    return (
        w.a * (I.I1**w.n - 3**w.n + I.I2**1.5) + ops.exp(w.n) * w.b * mixed + ops.select(w.n, -((1 - fibre) ** 4), 0.0)
    )


AWKWARD = nnmat.Law("awkward", awkward, {"a": "stress", "b": "signed", "n": "positive", "angle": "angle"})


@pytest.mark.parametrize("saved", [False, True])
def test_any_arithmetic_is_differentiated_as_torch_does_it(saved, deformations, tmp_path):
    material = original = AWKWARD.material(a=30, b=-7, n=1.3, angle=25)
    if saved:
        original.save(tmp_path / "m.json")
        material = nnmat.load_material(tmp_path / "m.json")

    def energy(F):
        return torch_energy(original, F)

    F = torch.tensor(deformations[0])
    found = material.response(deformations[0])
    assert found.stress == pytest.approx(torch.autograd.functional.jacobian(energy, F).numpy(), rel=1e-9)
    assert found.tangent == pytest.approx(torch.autograd.functional.hessian(energy, F).numpy(), rel=1e-9, abs=1e-9)
    umat, (props, *_) = compiled(material, tmp_path)
    assert umat(deformations[0], props)[1] == pytest.approx(voigt(original.response(F, bulk_modulus=5e4).cauchy))
    nnmat.export(material, tmp_path / "law.py", to="ufl")
    exported = runpy.run_path(tmp_path / "law.py")["strain_energy"](ufl.as_matrix(F.tolist()), (1, 0, 0), (0, 1, 0))
    assert exported((0, 0, 0)) == pytest.approx(float(energy(F)))


def test_a_law_in_a_file_serves_fit_evaluate_stress_and_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    true = {"c01": 20.0, "a": 90.0, "b": 4.0, "k": 150.0}
    biaxial_tests([nnmat.load_model(EXAMPLE).material(**true)], noise=0, seed=0).write("t.csv")
    nnmat.tube(around=32, along=3).write("w.vtu")
    for line in (
        f"fit t.csv --model {EXAMPLE} -o m.json",
        f"evaluate t.csv --laws {EXAMPLE},yeoh -o scores",
        "stress w.vtu --material m.json --imaged-at 0 --ends sliding -o out",
        "export m.json --to ufl -o law.py",
    ):
        assert main(line.split()) == 0
    assert nnmat.load_material("m.json").parameters == pytest.approx(true, rel=1e-3)
    scores = json.loads((tmp_path / "scores/scores.json").read_text())
    assert scores["demiray-fibre"]["held_out"]["mean"] > 0.9999 > scores["yeoh"]["held_out"]["mean"]
    # A thin tube in plane strain, by hand: sigma = p r / t, with the stretch x at mid-wall.
    inner = 12 + json.loads((tmp_path / "out/summary.json").read_text())["max_displacement_mm"]
    outer = np.sqrt(inner**2 + 52)
    x = (inner + outer) / 26
    hoop = (2 * 20 + 90 * np.exp(4 * (x - 1 / x) ** 2)) * (x**2 - x**-2) + 4 * 150 * (x**2 - 1) * x**2
    assert hoop == pytest.approx(16 / np.log(outer / inner), rel=0.03)


@pytest.mark.parametrize("step", ["W = __import__('os').getcwd()", "W = I1.real", "W = [I1]", "W = missing * I1"])
def test_a_formula_is_never_run(step, tmp_path):
    AWKWARD.material(a=1, b=1, n=1, angle=0).save(tmp_path / "m.json")
    content = json.loads((tmp_path / "m.json").read_text())
    (tmp_path / "m.json").write_text(json.dumps(content | {"formula": [step]}))
    with pytest.raises(nnmat.InputError, match=r"no arithmetic|damaged"):
        nnmat.load_material(tmp_path / "m.json")


def test_a_python_file_is_no_material(tmp_path):
    (tmp_path / "m.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(nnmat.InputError):
        nnmat.load_material(tmp_path / "m.py")
    assert not (tmp_path / "ran").exists()


def test_an_expert_law_is_still_saved_as_version_1(material, tmp_path):
    material.save(tmp_path / "m.json")
    assert json.loads((tmp_path / "m.json").read_text())["version"] == 1 + (material.law.name == "nnmat")
