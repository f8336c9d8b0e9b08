import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import HGO

import nnmat
from nnmat.cli import main
from nnmat.trainer.data.cohorts import biaxial_tests, synthetic_humans
from nnmat.trainer.data.tests import joined
from nnmat.trainer.evaluate.scores import convexity
from nnmat.trainer.train import paper


def test_three_parameters_predict_an_unseen_subject_on_unseen_protocols(model, patient):
    seen = np.isin(patient.protocol, patient.protocols[::3])
    material = model.fit(patient[seen])
    assert list(material.parameters) == ["m1", "m2", "angle"]
    assert nnmat.r_squared(material, patient[~seen]) > 0.98


def test_refining_fits_more_closely(model, patient):
    assert model.fit(patient, refine=True).r2 > model.fit(patient, refine=False).r2


def test_training_is_seeded(cohort, model):
    assert (nnmat.train(cohort).network.output == model.network.output).all()
    assert (nnmat.train(cohort, seed=1).network.hidden != model.network.hidden).any()


def test_no_default_depends_on_the_scale_of_stress(cohort, model, patient):
    def scaled(tests):
        return replace(tests, cauchy=1e3 * tests.cauchy)

    assert nnmat.train(scaled(cohort)).fit(scaled(patient)).r2 == pytest.approx(model.fit(patient).r2, abs=2e-4)


@pytest.mark.parametrize(("factors", "reach"), [((0.3, 0.02, 0.01), (2, 5)), ((30, 50, 200), (1, 1.1))])
def test_tissues_of_other_extensibility_are_learned_too(factors, reach):
    def scaled(m):
        return m.with_parameters(**{name: f * m.parameters[name] for name, f in zip(("c10", "k1", "k2"), factors)})

    tests = biaxial_tests([scaled(m) for m in synthetic_humans(15, seed=4)], noise=0.02, seed=4)
    assert reach[0] < tests.stretches.max() < reach[1]
    model = nnmat.train(tests[np.isin(tests.subject, tests.subjects[5:])])
    scores = [model.fit(tests, subject=name).r2 for name in tests.subjects[:5]]
    assert min(scores) > 0.95 and np.median(scores) > 0.99


def test_the_number_of_subject_parameters_is_an_option(cohort, patient):
    material = nnmat.train(cohort, parameters=5).fit(patient)
    assert list(material.parameters) == ["m1", "m2", "m3", "m4", "angle"] and material.r2 > 0.99


def test_an_expert_fit_recovers_its_own_law():
    fitted = nnmat.fit(biaxial_tests([nnmat.load_material(HGO)], noise=0, seed=0), "hgo")
    assert fitted.weights[0] == pytest.approx([60, 300, 10, 38], rel=1e-3)


def sheared_and_uniaxial(material, name):
    load = np.linspace(0.1, 1, 12)[:, None, None]
    F = np.concatenate(
        [
            np.eye(2) + load * np.array(H)
            for H in ([[0.15, 0.1], [0.05, 0.1]], [[0.25, 0], [0, np.nan]], [[np.nan, 0], [0, 0.35]])
        ]
    )
    blank = nnmat.Tests(np.full(36, name), np.repeat(["shear", "x", "y"], 12), F, np.zeros((36, 3)), synthetic=True)
    cauchy = nnmat.predict(material, blank).cauchy
    cauchy[12:, 2] = cauchy[12:24, 1] = cauchy[24:, 0] = np.nan
    return replace(blank, cauchy=cauchy)


def test_a_uniaxial_test_of_a_rubber_has_the_textbook_stress():
    tests = sheared_and_uniaxial("hgo:c10=50kPa,k1=0,k2=1,angle=0", "rubber")[12:24]
    assert tests.cauchy[:, 0] == pytest.approx(100 * (tests.F[:, 0, 0] ** 2 - 1 / tests.F[:, 0, 0]))


def test_shear_and_uniaxial_tests_train_and_fit_through_a_file(tmp_path):
    new, *others = (sheared_and_uniaxial(m, f"synthetic_{i}") for i, m in enumerate(synthetic_humans(5, seed=3)))
    joined(others).write(tmp_path / "cohort.csv")
    model = nnmat.train(nnmat.read_tests(tmp_path / "cohort.csv"))
    material = model.fit(new, refine=True)
    assert material.r2 > 0.99
    assert nnmat.predict(material, new).cauchy[:12, 2] == pytest.approx(new.cauchy[:12, 2], rel=0.15, abs=2)


def test_a_fit_says_when_the_subject_is_outside_or_unidentified(model, patient):
    assert model.fit(patient).notes == []
    assert "outside the cohort" in model.fit(replace(patient, cauchy=20 * patient.cauchy)).notes[0]
    slack = replace(patient[:3], cauchy=patient.cauchy[:3] * [[1], [0.5], [1.5]])
    assert any("cannot identify" in note for note in model.fit(slack).notes)


def test_unusable_tests_are_refused(model, cohort, patient):
    with pytest.raises(nnmat.InputError, match="--subject"):
        model.fit(cohort)
    with pytest.raises(nnmat.InputError, match="at least 3 subjects"):
        nnmat.train(patient)
    with pytest.raises(nnmat.InputError, match="tension must be positive"):
        model.fit(replace(patient, cauchy=-patient.cauchy))


def test_the_published_network_gives_the_stress_of_its_derivatives(cohort, patient):
    import torch

    network = paper.Network(list(cohort.by_subject().values())).double().requires_grad_(False)
    network.layers[-1].weight.zero_()
    network.layers[-1].bias.copy_(torch.tensor([1.0, 0.5, 2.0, 2.0]))
    W1, W2, W4, _ = np.logaddexp(0, [1.0, 0.5, 2.0, 2.0]) * network.stress / 8
    a, b = patient.stretches.T**2
    expected = 2 * (W1 + W2 * b) * (a - 1 / (a * b)) + 4 * W4 * a * np.cos(0.6) ** 2
    assert paper.PaperSubject(network, np.array([0, 0, 0.6])).cauchy(patient.F)[:, 0] == pytest.approx(expected)


def test_the_soundness_check_sees_a_law_with_no_energy():
    crooked = type("Law", (), {"cauchy": lambda _, F: F[:, [0, 1], [0, 1]] ** 2 * (F[:, [1], [1]] * [1, -1])})()
    least, asymmetry = convexity(crooked, np.array([[0.1, 0.1]]))
    assert least[0] < 0 and asymmetry[0] > 0.5


def test_evaluate_scores_every_law_and_lists_what_it_cannot(cohort, tmp_path, monkeypatch):
    for name, value in {"GRID": (0.1,), "SEARCH_EPOCHS": 30, "EPOCHS": 200}.items():
        monkeypatch.setattr(paper, name, value)
    first, second = cohort.subjects[:2]
    kept = np.isin(cohort.protocol, cohort.protocols[::3]) & (
        (cohort.subject != second) | (cohort.protocol == "equibiaxial")
    )
    evaluation = nnmat.evaluate(cohort[kept], test_subjects=[first, second])
    assert not {first, second} & set(evaluation.models[0].subjects)
    report = evaluation.write(tmp_path).read_text()
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert list(scores) == ["nnmat", "nnmat-plain", "paper", "hgo", "goh", "four-fiber", "four-fiber-prior"]
    assert all(law["fit"]["min"] > 0.8 and set(law["held_out"]) == {"mean", "median", "min"} for law in scores.values())
    assert f"{second} has no held_out score" in report and "synthetic" in report
    assert len(list(csv.DictReader((tmp_path / "subjects.csv").open()))) == 14


def test_the_commands_fit_a_measured_mouse(data, tmp_path):
    table = data / "biaxial/mouse_aorta.csv"
    model, material, out = (tmp_path / n for n in ("m.json", "s.json", "p.csv"))
    for line in (
        ["train", table, "-o", model],
        ["fit", table, "--model", model, "--subject", "g1_m03", "-o", material],
        ["predict", material, table, "--subject", "g1_m03", "-o", out],
    ):
        assert main(list(map(str, line))) == 0
    measured = nnmat.read_tests(table).one("g1_m03").cauchy[:, :2]
    predicted = nnmat.read_tests(out).cauchy[:, :2]
    assert 1 - np.mean((predicted - measured) ** 2) / measured.var() > 0.97
    assert (tmp_path / "m.png").exists() and (tmp_path / "s.png").exists()


def test_on_measured_mice_nnmat_predicts_and_its_band_covers(data):
    evaluation = nnmat.evaluate(nnmat.read_tests(data / "biaxial/mouse_aorta.csv"), laws="nnmat")
    means = {name: score["mean"] for name, score in evaluation.scores["nnmat"].items()}
    assert means["fit"] > 0.975 and means["held_out"] > 0.965 and means["one_protocol"] > 0.93
    assert 0.85 < evaluation.details()["laws"]["nnmat"]["band_coverage"] < 0.95


def test_several_subjects_are_never_pooled_into_one_score(cohort, tmp_path):
    first, material = cohort.subjects[0], "human-aorta-synthetic"
    assert nnmat.r_squared(material, cohort, subject=first) == nnmat.r_squared(material, cohort.one(first))
    with pytest.raises(nnmat.InputError, match="several subjects"):
        nnmat.r_squared(material, cohort)
    with pytest.raises(nnmat.InputError, match="several subjects"):
        nnmat.plot_fit(material, cohort, tmp_path / "fit.png")
