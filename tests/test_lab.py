import csv
from dataclasses import replace

import numpy as np
import pytest
from conftest import HGO, ROOT

import nnmat
from nnmat.cli import main
from nnmat.laws.law import FOUR_FIBER, NNMAT, NNMAT_1
from nnmat.materials.material import Material, Provenance
from nnmat.mechanics.sheet import Sheet, stretched
from nnmat.trainer.data.cohorts import biaxial_tests, synthetic_humans
from nnmat.trainer.data.tests import joined
from nnmat.trainer.evaluate.ceiling import ceiling
from nnmat.trainer.fit.measures import StatedLoad, measures
from nnmat.verification.cases.check import tissue
from nnmat.verification.references import closed_forms


def test_before_its_onset_a_unit_is_hgo_and_after_it_stays_finite():
    hgo = nnmat.load_material(HGO)
    unit = Material(NNMAT, np.array([[60, 300, 10**0.5, 5, 0, 38]]), {}, Provenance("stated"))
    F = stretched(np.array([[1.1, 1.05], [1.2, 1.15]]))
    assert Sheet(F).stress(NNMAT, unit.weights) == pytest.approx(Sheet(F).stress(hgo.law, hgo.weights), rel=2e-3)
    assert np.isfinite(unit.response(np.diag([30, 30, 1 / 900])).tangent).all()


def test_a_cohorts_prior_rescues_an_expert_law_from_one_protocol(cohort, patient, tmp_path):
    cohort.write(tmp_path / "cohort.csv")
    assert main(["train", str(tmp_path / "cohort.csv"), "--law", "four-fibre", "-o", str(tmp_path / "m.json")]) == 0
    seen = patient.protocol == "equibiaxial"
    material = nnmat.fit(patient[seen], tmp_path / "m.json")
    assert material.law is FOUR_FIBER and list(material.parameters) == list(FOUR_FIBER.columns)
    errors = [1 - nnmat.r_squared(m, patient[~seen]) for m in (material, nnmat.fit(patient[seen], "four-fiber"))]
    assert errors[0] < min(0.05, errors[1] / 2)
    material.save(tmp_path / "own.json")
    assert nnmat.load_material(tmp_path / "own.json").weights == pytest.approx(material.weights)


def test_few_noisy_protocols_get_a_firm_restraint_and_are_still_predicted(data, model):
    evaluation = nnmat.evaluate(nnmat.read_tests(data / "biaxial/porcine_skin.csv"), laws="nnmat")
    assert evaluation.scores["nnmat"]["held_out"]["mean"] > 0.42
    assert evaluation.models[0].restraint.strength > model.restraint.strength


def test_the_ceiling_is_the_score_of_the_true_law():
    """Curves at constant stretch cross in a grid, and each is off by a few percent."""
    random, sweep, found, true = np.random.default_rng(0), np.linspace(1.02, 1.2, 30), [], []
    paths = [np.column_stack([sweep, np.full(30, held)]) for held in np.linspace(1.031, 1.191, 5)]
    F = stretched(np.vstack([*paths, *(path[:, ::-1] for path in paths)]))
    clean = nnmat.predict(HGO, nnmat.Tests(np.full(300, "s"), np.repeat(list("abcdefghij"), 30), F, np.zeros((300, 3))))
    for _ in range(20):
        tests = replace(clean, cauchy=clean.cauchy * np.repeat(random.normal(1, 0.05, (10, 3)), 30, axis=0))
        found.append(1 - ceiling(tests))
        true.append(1 - nnmat.r_squared(HGO, tests))
    assert np.mean(found) == pytest.approx(np.mean(true), rel=0.25)
    assert ceiling(nnmat.synthetic_cohort(1)) is None


def test_the_measures_of_a_rubber_are_the_textbook_ones():
    stretch, c = 1.3, 40
    found = measures(nnmat.load_material(f"neo-hooke:c10={c}kPa"), StatedLoad(2 * c * (stretch**2 - stretch**-4)))
    assert found["stretch_axial"] == pytest.approx(stretch) and found["anisotropy"] == pytest.approx(1)
    assert found["stiffness_circumferential_kPa"] == pytest.approx(4 * c * (stretch**2 + stretch**-4), rel=1e-5)
    assert found["stored_energy_kPa"] == pytest.approx(c * (2 * stretch**2 + stretch**-4 - 3))
    assert np.isnan(found["onset_stretch_axial"])


def test_the_onset_of_stiffening_is_where_fibres_are_recruited():
    abrupt = Material(NNMAT_1, np.array([[20, 1e6, 2000, 1.2**2 - 1, 0, 45]]), {}, Provenance("stated"))
    assert measures(abrupt, StatedLoad(400))["onset_stretch_circumferential"] == pytest.approx(1.2, abs=0.003)


def test_the_pressure_diameter_curve_is_the_exact_tubes(material):
    curve = material.pressure_diameter([0, "80 mmHg", 16], inner_diameter="2 cm", thickness=2.5, prestretch=1.1)
    for i, pressure in enumerate(curve.pressure):
        exact = closed_forms.tube(10, [(2.5, tissue(material))], pressure, 1.1)
        assert (curve.inner_diameter[i], curve.outer_diameter[i]) == pytest.approx(
            2 * exact.deformed[[0, -1]], rel=1e-4
        )
        assert curve.force[i] == pytest.approx(exact.force - np.pi * exact.radius**2 * pressure, rel=2e-3, abs=1)


def test_a_tube_that_balloons_has_no_diameter(tmp_path, capsys):
    """A thin neo-Hookean tube at its own length holds less than 2 c10 thickness / radius, here 30 mmHg."""
    out = tmp_path / "curve.csv"
    assert main(["inflate", "neo-hooke:c10=100kPa", "--tube", "20mm", "0.2mm", "-o", str(out)]) == 0
    held = [float(row["pressure_mmHg"]) for row in csv.DictReader(out.open()) if row["inner_diameter_mm"]]
    assert max(held) == pytest.approx(25) and "balloons before 30 mmHg" in capsys.readouterr().out


def test_a_cohorts_table_has_each_subject_with_honest_errors_and_compares_its_groups(tmp_path):
    soft = synthetic_humans(12, seed=8)
    truths = soft[:6] + [m.with_parameters(k1=4 * m.parameters["k1"], k2=4 * m.parameters["k2"]) for m in soft[6:]]
    tests = biaxial_tests(truths, noise=0.02, seed=8)
    replace(tests, groups=dict(zip(tests.subjects, ["young"] * 6 + ["old"] * 6))).write(table := tmp_path / "c.csv")
    table.write_text(table.read_text().replace(",group,", ",Age class,"))
    options = ["--model", "goh", "--group", "age class", "--at-stress", "0.2MPa", "-o", str(tmp_path / "out")]
    assert main(["fit", str(table), *options]) == 0
    rows = list(csv.DictReader((tmp_path / "out/table.csv").open()))
    name = "stiffness_circumferential_kPa"
    true = np.array([measures(truth, StatedLoad(200))[name] for truth in truths])
    found, errors = np.array([[row[name], row[f"{name}_sd"]] for row in rows], dtype=float).T
    assert (np.abs(found - true) < 3 * errors).all() and (errors < 0.1 * true).all()
    young, old = (row for row in csv.DictReader((tmp_path / "out/groups.csv").open()) if row["measure"] == name)
    assert float(old["median"]) == pytest.approx(np.median(true[6:]), rel=0.05) and float(young["p"]) < 0.05
    assert nnmat.load_material(tmp_path / f"out/materials/{rows[3]['subject']}.json").r2 == pytest.approx(
        float(rows[3]["r2"])
    )
    assert "synthetic" in (tmp_path / "out/figures/curves.svg").read_text()


def test_a_subject_that_cannot_be_fitted_keeps_its_row(cohort, model):
    broken = replace(one := cohort.one(cohort.subjects[0]), cauchy=-one.cauchy)
    fitted = nnmat.fit_cohort(joined([broken, cohort.one(cohort.subjects[1])]), model, at_pressure=13, tube=(24, 2))
    assert "tension must be positive" in fitted.rows[0]["message"] and fitted.rows[1]["stretch_axial"] == 1


def test_the_advised_protocol_narrows_the_posterior_more_than_the_last_ranked_one(model):
    patient = biaxial_tests([model.material(m1=0.5, m2=-0.5)], noise=0.02, seed=1)
    first = patient[patient.protocol == "ratio_1_to_0.3"]
    ranked = [
        a for a in nnmat.next_protocol(model.fit(first, refine=False), first) if a.protocol.startswith("stress ratio")
    ]

    def volume(advice):
        added = patient[patient.protocol == advice.protocol.replace("stress ratio ", "ratio_").replace(":", "_to_")]
        return np.linalg.det(
            model.fit(joined([first, replace(added, protocol=np.full(20, "new"))]), refine=False).uncertainty.covariance
        )

    assert ranked[-1].protocol in ("stress ratio 1:0.3", "stress ratio 1:0.5")
    assert volume(ranked[0]) < volume(ranked[-1]) / 2


def test_the_mouse_weights_ship_with_their_datas_licence():
    assert "Enrui Zhang" in (ROOT / "nnmat/models/mouse-aorta.LICENSE").read_text()
