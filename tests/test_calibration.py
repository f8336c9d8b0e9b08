import re

import numpy as np
import pytest
from conftest import HGO

import nnmat
from nnmat.trainer.data.cohorts import synthetic_humans
from nnmat.verification.benchmarks import patients

MODEL, PRESSURES = "human-aorta-synthetic", ("80mmHg", "120mmHg")


def test_two_scans_predict_an_unseen_patient_at_a_higher_pressure(tmp_path):
    figures = patients.patient(synthetic_humans(1, seed=77)[0], 100, tmp_path)
    assert figures["calibrated error"] < min(0.1, figures["typical error"] / 3)
    assert figures["diameter_change_mm held"]


@pytest.mark.parametrize("change", [0.9, 1.8])
def test_two_diameters_give_a_material_that_widens_so(change):
    material = nnmat.calibrate("36mm", f"{36 + change}mm", MODEL, pressures=PRESSURES, diameter_sd="0.01mm")
    recovery = nnmat.wall_stress(nnmat.tube(radius=18, along=6), material, ends="sliding").recovery
    assert np.mean(recovery.loaded_diameter - recovery.centreline.diameter) == pytest.approx(change, rel=0.02)
    assert [sum(words in note for note in material.notes) for words in ("constrained by", "left at the prior")] == [
        1,
        2,
    ]


@pytest.mark.parametrize(("change", "error", "least"), [(1.5, "0.4mm", 1.6), (0.6, None, 0.6)])
def test_a_calibration_reports_what_its_material_does(change, error, least):
    material = nnmat.calibrate(55, 55 + change, MODEL, pressures=("80mmHg", "140mmHg"), diameter_sd=error)
    recovery = nnmat.wall_stress(
        nnmat.tube(radius=27.5, along=6), material, pressure="140mmHg", ends="sliding"
    ).recovery
    reported, measured = map(float, re.findall(r"([\d.]+) mm", material.provenance.source))
    assert np.mean(recovery.loaded_diameter - recovery.centreline.diameter) == pytest.approx(reported, rel=0.02)
    assert measured == change and least < reported < 1.2 * least


@pytest.mark.parametrize(
    ("first", "second", "pressures", "message"),
    [
        ("40mm", "39mm", PRESSURES, "no wider"),
        ("40mm", "41mm", PRESSURES[::-1], "diastolic one first"),
        ("40mm", "80mm", PRESSURES, "no heartbeat"),
        ("55mm", "65mm", ("80mmHg", "90mmHg"), "no likely subject of this model widens by 10.00 mm"),
        ("40", "41", PRESSURES, "no unit"),
        ("40mm", "scan.stl", PRESSURES, "not one of each"),
    ],
)
def test_a_pair_that_cannot_be_right_is_refused(first, second, pressures, message):
    with pytest.raises(nnmat.InputError, match=message):
        nnmat.calibrate(first, second, MODEL, pressures=pressures)


def test_scans_in_the_wrong_order_are_refused():
    with pytest.raises(nnmat.InputError, match="no wider"):
        nnmat.calibrate(nnmat.tube(radius=12.5), nnmat.tube(radius=12), MODEL, pressures=PRESSURES)


def test_intervals_are_as_wide_as_brute_force_makes_them():
    assert list(dict(patients.against_brute_force(samples=30, around=12)).values()) == pytest.approx([1] * 12, abs=0.15)


def test_the_interval_of_stress_follows_laplace_and_names_its_cause():
    found = nnmat.wall_stress(nnmat.tube(around=16, along=12), HGO, samples=400, thickness_sd="0.3mm").uncertainty
    stress = found["intervals"]["p99_stress_kPa"]
    assert stress["dominant"] == "thickness"
    assert np.log(stress["high"] / stress["low"]) == pytest.approx(2 * 1.645 * 0.15, rel=0.1)


@pytest.mark.parametrize("samples", [50, 100])
def test_few_samples_give_the_width_of_independent_errors(samples):
    options = {"samples": samples, "thickness_sd": "0.2mm", "pressure_sd": "12mmHg"}
    found = nnmat.wall_stress(nnmat.tube(around=16, along=12), HGO, **options).uncertainty["intervals"][
        "p99_stress_kPa"
    ]
    # By Laplace's law the two errors of 10% and the method's 3% add in squares.
    assert np.log(found["high"] / found["low"]) == pytest.approx(3.29 * np.linalg.norm([0.1, 0.1, 0.03]), rel=0.15)
