import json
from pathlib import Path

import numpy as np
import pytest

import nnmat
from nnmat.materials.files import record


@pytest.mark.parametrize("kind", ["model", "plain", "refined", "goh"])
def test_a_file_reads_back_whole(kind, model, patient, tmp_path):
    item = model if kind == "model" else nnmat.fit(patient, "goh" if kind == "goh" else model, refine=kind == "refined")
    item.save(tmp_path / "a.json")
    (nnmat.load_model if kind == "model" else nnmat.load_material)(tmp_path / "a.json").save(tmp_path / "b.json")
    assert (tmp_path / "a.json").read_text() == (tmp_path / "b.json").read_text()
    assert json.loads((tmp_path / "a.json").read_text())["provenance"]["synthetic"]


def test_a_material_of_format_1_keeps_its_stress_and_is_saved_as_it_was(tmp_path):
    material = nnmat.load_material(path := Path(__file__).parent / "formats/synthetic_material_v1.json")
    material.save(tmp_path / "again.json")
    again, original = (json.loads(file.read_text()) for file in (tmp_path / "again.json", path))
    assert [*again["model"].pop("subjects").values()] == [*original["model"].pop("subjects").values()]
    assert again == original and "synthetic" in next(iter(material.model.subjects))
    patient = nnmat.synthetic_cohort(1, seed=6)
    assert nnmat.r_squared(material, patient) == pytest.approx(material.r2, abs=1e-9)
    assert material.model.fit(patient).r2 > 0.99


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.update(version=99), "newer"),
        (lambda c: c.pop("weights"), "damaged"),
        (lambda c: c.update(format="other"), "not an nnmat"),
        (lambda c: c["units"].update(stress="MPa"), "units"),
        (lambda c: c["weights"]["stiffness"].__setitem__(0, -1), "stiffness must be"),
        (lambda c: c["weights"]["onset"].pop(), "cannot be read"),
        (lambda c: c["model"]["network"]["output"].pop(), "cannot be read"),
        (lambda c: c["parameters"].update(m1=5), "disagree"),
    ],
)
def test_a_damaged_file_is_named(change, message, tmp_path):
    content = json.loads(json.dumps(record(nnmat.load_material("mouse-aorta")), default=np.ndarray.tolist))
    change(content)
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(nnmat.InputError, match=f"bad.json.*{message}"):
        nnmat.load_material(tmp_path / "bad.json")


def test_inline_materials_take_any_unit_of_stress():
    assert nnmat.load_material("HGO: c10=0.06MPa, k1=300000 Pa, k2=10, angle=38").weights.tolist() == [
        [60, 300, 10, 38]
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hgo:c10=60,k1=300kPa,k2=10,angle=38", "no unit"),
        ("hgo:c10=60kPa", "each of its parameters"),
        ("hgo:c10=60kPa,k1=300kPa,k2=nan,angle=38", "k2 must be"),
        ("goh:c10=60kPa,k1=300kPa,k2=10,angle=38,kappa=0.5", "kappa must be"),
        ("human-aorta", "not a shipped model"),
    ],
)
def test_a_bad_material_is_refused(text, message):
    with pytest.raises(nnmat.InputError, match=message):
        nnmat.load_material(text)
