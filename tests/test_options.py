"""Options are declared once, and nothing is guessed or swallowed."""

import json

import numpy as np
import pytest
from conftest import HGO
from shapes import open_tube, save, untagged

import nnmat
from nnmat.cli import main
from nnmat.trainer.fit import posterior

WALL = nnmat.tube(around=12, along=8)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pressure": 120}, '900.1 mmHg; write "120 mmHg"'),
        ({"pressure": "120 Pa"}, '"120 mmHg"'),
        ({"imaged_at": "80kPa"}, "did you mean 80 mmHg"),
        ({"sweep": [16, 130]}, '"130 mmHg"'),
        ({"strength": "820Pa"}, "did you mean 820 kPa"),
        ({"strength": (900, 1.2)}, "did you mean 1.2 MPa"),
        ({"normal_diameter": "2.2mm"}, "did you mean 2.2 cm"),
        ({"bulk_modulus": "50kPa"}, "did you mean 50 MPa"),
        ({"samples": 20, "pressure_sd": 10}, '"10 mmHg"'),
        ({"inlet": (0, 0, 1e6)}, "no end is near"),
        ({"material": [(0.7, HGO), (0.1, HGO)]}, "add up to 0.8"),
        ({"presure": 16}, "presure is no option"),
    ],
)
def test_a_slip_is_refused_with_its_likely_meaning(options, words):
    with pytest.raises(nnmat.InputError, match=words):
        nnmat.wall_stress(WALL, **options)


def test_an_unusual_value_is_solved_with_a_remark():
    result = nnmat.wall_stress(WALL, HGO, pressure="400 mmHg")
    assert "--pressure is 400 mmHg, where 30 to 300 mmHg is usual." in result.warnings
    assert not any("usual" in warning for warning in nnmat.wall_stress(WALL, HGO, pressure=16.0).warnings)


def test_the_summary_and_the_report_follow_from_attributes_and_options(tmp_path):
    result = nnmat.wall_stress(WALL, HGO, support="0.2kPa/mm", sex="F")
    report, summary = result.write(tmp_path).read_text(), json.loads((tmp_path / "summary.json").read_text())
    assert (summary["p99_stress_kPa"], summary["mesh"]) == (result.p99_stress_kPa, result.mesh)
    assert "0.2 kPa/mm" in report and "--sex female" in report
    assert "support: of the tissue around" in nnmat.wall_stress.__doc__


@pytest.mark.parametrize("name", ["calcification", "thrombus", "solid_share"])
def test_a_point_field_with_the_name_of_a_tissue_changes_no_material(name, tmp_path):
    surface = open_tube(length=30)
    paths = [
        save(surface, tmp_path / "s.vtp", **{name: 1.0 * (surface.points[:, 2] > 15)}),
        untagged(WALL, tmp_path / "w.vtu", point_data={name: 1.0 * (WALL.points[:, 2] > 50)}),
    ]
    for path, options in zip(paths, ({"size": "4mm"}, {})):
        result = nnmat.wall_stress(path, HGO, **options)
        (part,) = result.recovery.case.parts
        assert len(part.weights) == 1 and f'"{name}" changes no material' in str(result)
    assert len(nnmat.wall_stress(paths[1], HGO, regions={name: "calcification"}).materials) == 2


def test_s11_is_asked_about_unless_its_strain_says_what_it_is(tmp_path):
    stretch = np.linspace(1, 1.3, 9)
    rows = [f"{x},{100 * (x - 1)}" for x in stretch]
    (path := tmp_path / "t.csv").write_text("\n".join(["stretch_1,S11_kPa", *rows]))
    with pytest.raises(nnmat.InputError, match=r"S11_kPa.*--stress-measure"):
        nnmat.read_tests(path)
    assert nnmat.read_tests(path, stress_measure="cauchy").cauchy[-1, 0] == pytest.approx(30)
    path.write_text("\n".join(["F11,S11_kPa", *rows]))
    assert nnmat.read_tests(path).cauchy[-1, 0] == pytest.approx(30 * 1.3**2)


@pytest.mark.parametrize("model", ["four-fiber", "mouse-aorta"])
def test_a_fit_that_did_not_converge_says_so(model, patient, tmp_path, monkeypatch, capsys):
    patient.write(tests := tmp_path / "t.csv")
    command = ["fit", str(tests), "--model", model, "-o", str(tmp_path / "m.json")]
    assert main(command) == 0 and "converge" not in capsys.readouterr().out
    solve = posterior.least_squares
    monkeypatch.setattr(
        posterior, "least_squares", lambda *given, **options: solve(*given, **options | {"max_nfev": 2})
    )
    assert main(command) == 1 and "did not converge" in capsys.readouterr().out
    assert not nnmat.load_material(tmp_path / "m.json").converged
