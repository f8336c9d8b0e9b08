import json
from dataclasses import replace

import pytest

import nnmat
from nnmat.cli import main
from nnmat.fem_plugin.model import regions, terms
from nnmat.verification.cases import exact, vessels


def test_the_quick_suite_passes(tmp_path):
    assert main(["verify", "--quick", "-o", str(tmp_path)]) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert len(results) > 20 and all(r["passed"] and r["error"] <= r["tolerance"] for r in results)


def with_weights(monkeypatch, change):
    original = regions.packed_constants
    monkeypatch.setattr(regions, "packed_constants", lambda law, weights: original(law, change(weights)))


FAULTS = {
    "flipped fibre angle": lambda patch: with_weights(patch, lambda w: w * [1, 1, 1, -1] + [0, 0, 0, 90]),
    "stiffness 5% off": lambda patch: with_weights(patch, lambda w: w * [1.05, 1.05, 1, 1]),
    "dead pressure": lambda patch: (
        patch.setattr(terms.Pressure, "_points", lambda self, u: self.partition.points[self.faces]),
        patch.setattr(terms.Pressure, "assemble", lambda *_: None),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_suite_catches(fault, monkeypatch):
    assert all(check.passed for check in exact.carotid())
    FAULTS[fault](monkeypatch)
    assert not all(check.passed for check in exact.carotid(stretches=[1.5]))


def test_a_miss_sets_the_exit_code(monkeypatch, tmp_path):
    FAULTS["stiffness 5% off"](monkeypatch)
    assert main(["verify", "--quick", "--material", vessels.REFERENCE_HGO, "-o", str(tmp_path)]) == 1
    assert "FAILED" in (tmp_path / "report.html").read_text()


def test_calculix_agrees_on_a_coarse_aneurysm_with_both_engines_and_the_exported_module():
    assert [replace(check, tolerance=0.03).passed for check in vessels.against_calculix(16, 24)] == [True] * 6


def test_nnmat_learned_from_hgo_tests_solves_like_hgo():
    checks = list(
        vessels.against_hgo("aneurysm", nnmat.aneurysm(around=24, along=32), vessels.hgo_twins(seed=1), "80mmHg")
    )
    assert len(checks) == 3 and all(check.passed for check in checks)
