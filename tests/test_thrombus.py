"""Synthetic abdominal aneurysms with thrombus and calcification."""

import json
import subprocess
import sys
from pathlib import Path

import meshio
import numpy as np
import pytest
import ufl
from shapes import mask

import nnmat
from nnmat.cli import main
from nnmat.meshes import cells as topology
from nnmat.patients.results.rupture import FLOOR, Patient
from nnmat.verification.references.sacs import small_sac

BOX = (-29, -29, -45), (29, 29, 45)
STIFF = {"thrombus_material": "neo-hooke:c10=100kPa", "bulk_modulus": 1e6, "ends": "sliding", "imaged_at": 16.0}


def labels(x, y, z):
    """A lumen of radius 10 in thrombus of radius 25."""
    return 2 * (np.hypot(x, y) < 25) - (np.hypot(x, y) < 10)


def p99(*arguments, **options):
    return nnmat.wall_stress(*arguments, **options).summary["p99_stress_kPa"]


@pytest.fixture(scope="module")
def tube(tmp_path_factory):
    path = mask(tmp_path_factory.mktemp("tube") / "tube.nrrd", labels, *BOX, spacing=(0.55, 0.55, 1.0))
    return nnmat.mesh(path, label=1, thrombus=2, thickness=1.5)


@pytest.fixture(scope="module")
def sac(tmp_path_factory):
    return nnmat.wall_stress(small_sac(tmp_path_factory.mktemp("sac")), sex="Female", family_history="no")


def test_a_segmented_tube_with_thrombus_gives_lames_stress_and_its_sizes(tube):
    summary = nnmat.wall_stress(tube, "neo-hooke:c10=2000kPa", pressure=16.0, **STIFF).summary
    assert summary["median_stress_kPa"] == pytest.approx(78.8, rel=0.03)
    assert summary["p99_stress_kPa"] == pytest.approx(78.8, rel=0.03)
    assert (summary["max_diameter_mm"], summary["max_outer_diameter_mm"]) == pytest.approx((20, 50), rel=0.02)
    assert summary["thrombus_volume_ml"] / summary["sac_volume_ml"] == pytest.approx(1 - 0.4**2, rel=0.02)
    assert summary["max_thrombus_thickness_mm"] == pytest.approx(15, rel=0.05)


def test_porous_thrombus_hands_the_pressure_to_the_wall(tube):
    stiff = {"pressure": 16.0, **STIFF, "thrombus_material": "thrombus"}
    laplace = 16 * 25 / 1.5
    assert p99(tube, "neo-hooke:c10=9000kPa", porous_thrombus=True, **stiff) == pytest.approx(laplace, rel=0.03)


def test_the_same_sac_as_labels_masks_and_surfaces_has_the_same_stress(sac, tmp_path):
    for form in "labels", "masks":
        assert p99(small_sac(tmp_path, form=form)) == pytest.approx(sac.summary["p99_stress_kPa"], rel=0.03)
    assert topology.quality(sac.wall.points, sac.wall.cells).min() > 0.04


def test_thinning_thrombus_tends_to_the_bare_wall(sac, tmp_path):
    thin = p99(small_sac(tmp_path, 0.9))
    bare = p99(tmp_path / "level.stl", "abdominal-aneurysm-synthetic", size=3.0)
    assert sac.summary["p99_stress_kPa"] < 0.9 * bare < 0.99 * bare < thin < bare


def test_an_outer_surface_may_include_the_wall(tmp_path):
    path = mask(tmp_path / "tube.nrrd", labels, *BOX)
    wall = nnmat.mesh(path, label=1, thrombus=2, size=4, outer_includes_wall=True)
    assert np.median(np.hypot(*wall.points[wall.outer.ravel(), :2].T)) == pytest.approx(25, abs=0.25)


def test_a_wrapping_label_stops_the_run_and_a_touching_one_does_not(tmp_path):
    def crescent(x, y, z):
        return np.where(np.hypot(x, y) < 12, 1, 2 * (np.hypot(x - 8, y) < 17))

    def vertebra(x, y, z):
        return np.where(np.hypot(x, y) < 12, 1, 2 * (x > 8))

    with pytest.raises(nnmat.InputError, match=r"--thrombus 2 .* --ignore 2"):
        nnmat.mesh(path := mask(tmp_path / "a.nrrd", crescent, *BOX), label=1)
    for wall in (
        nnmat.mesh(path, label=1, ignore=2, size=4),
        nnmat.mesh(mask(tmp_path / "b.nrrd", vertebra, *BOX), label=1, size=4),
    ):
        assert wall.lumen_surface().radius == pytest.approx(12, rel=0.03)


def test_a_lumen_outside_the_outer_mask_is_kept_or_refused_with_its_place(tmp_path):
    lumen = mask(tmp_path / "lumen.nrrd", lambda x, y, z: np.hypot(x - 12, y) < 10, *BOX)
    outer = mask(tmp_path / "outer.nrrd", lambda x, y, z: np.hypot(x, y) < 14, *BOX, spacing=(1.0, 1.0, 1.0))
    with pytest.raises(nnmat.InputError, match=r"leaves the outer surface near \(2\d"):
        nnmat.mesh(lumen, outer=outer, size=4)


def test_calcification_takes_load_off_the_wall(tube, tmp_path):
    def ringed(x, y, z):
        return np.where((np.abs(np.hypot(x, y) - 22) < 3) & (np.abs(z) < 10), 3, labels(x, y, z))

    path = mask(tmp_path / "tube.nrrd", ringed, *BOX)
    result = nnmat.wall_stress(nnmat.mesh(path, label=1, thrombus=2, calcification=3, thickness=1.5, size=3))
    middle = np.abs(result.wall.points[result.wall.lumen].mean(1)[:, 2]) < 4
    assert result.recovery.stress["principal"][middle].mean() < 0.6 * p99(tube)
    regions = result.summary["region_stress_kPa"]
    assert regions["calcification"]["median"] > 10 * regions["thrombus"]["median"]


def test_a_mesh_of_ones_own_names_its_thrombus(tmp_path):
    whole = nnmat.tube(radius=10, thickness=16.5, length=80, around=48, along=16, layers=[1.5] * 10 + [0.75] * 2)
    tags = np.where(whole.depth < 15 / 16.5, 7, 1)
    meshio.write(tmp_path / "own.vtu", meshio.Mesh(whole.points, [("hexahedron", whole.cells)], {}, {"region": [tags]}))
    found = p99(tmp_path / "own.vtu", "neo-hooke:c10=2000kPa", thrombus=7, pressure=16.0, **STIFF)
    assert found == pytest.approx(78.8, rel=0.03)


def test_strength_follows_vande_geest_down_to_a_floor():
    strength = Patient(male=True, family_history=False).strength(np.array([10.0]), np.array([2.5]))
    assert strength == pytest.approx(719 - 379 * 0.19 - 156 * 0.04 + 106.5 + 96.5)
    assert Patient(male=False, family_history=True).strength(np.array([40.0]), np.array([4.1])) == FLOOR


def test_the_written_sac_holds_the_index_and_solves_again(sac, tmp_path):
    sac.write(tmp_path)
    cells = {name: values[0] for name, values in meshio.read(tmp_path / "wall.vtu").cell_data.items()}
    assert cells["rupture_index"] == pytest.approx(cells["wall_mean_principal_kPa"] / cells["strength_kPa"], rel=1e-5)
    assert not cells["counted"][cells["thrombus"] == 1].any()
    report = (tmp_path / "report.html").read_text()
    assert "no basis for a clinical decision" in report and "abdominal" in json.dumps(sac.summary).lower()
    main(["stress", str(tmp_path / "wall.vtu"), "--sex", "f", "--family-history", "no", "-o", str(tmp_path / "again")])
    again = json.loads((tmp_path / "again/summary.json").read_text())
    assert again["rupture_index"]["p99"] == pytest.approx(sac.summary["rupture_index"]["p99"], rel=0.03)


def test_two_ranks_mesh_and_solve_a_sac_as_one_does(sac, tmp_path):
    small_sac(tmp_path)
    programs = Path(sys.executable).parent
    command = [programs / "mpiexec", "-n", "2", programs / "nnmat", "stress", "lumen.stl", "--outer", "level.stl"]
    subprocess.run([*command, "--size", "3mm", "-o", "out"], cwd=tmp_path, check=True)
    found = json.loads((tmp_path / "out/summary.json").read_text())["p99_stress_kPa"]
    assert found == pytest.approx(sac.summary["p99_stress_kPa"], rel=1e-4)


def test_thrombus_may_have_an_energy_in_ufl(sac):
    def energy(F, circumferential, axial):
        return 9 * (ufl.det(F) ** (-2 / 3) * ufl.inner(F, F) - 3)

    own, named = (p99(sac.wall, "neo-hooke:c10=900kPa", thrombus_material=m) for m in (energy, "neo-hooke:c10=9kPa"))
    assert own == pytest.approx(named, rel=1e-4)


def test_intervals_cover_the_thrombus_and_the_strength(sac):
    intervals = nnmat.wall_stress(sac.wall, samples=40).summary["uncertainty"]["intervals"]
    assert intervals["p99_stress_kPa"]["shares"]["thrombus"] > intervals["p99_stress_kPa"]["shares"]["material"]
    assert intervals["p99_rupture_index"]["dominant"] == "strength"


def distensibility(diameter, *material, **options):
    wall = nnmat.tube(radius=diameter / 2, length=10, around=64, along=1)
    solution = nnmat.wall_stress(wall, *material, ends="sliding", **options).solution
    return (np.hypot(*(wall.points + solution.displacement)[wall.lumen[0, 0], :2]) ** 2 / (diameter / 2) ** 2 - 1) / 40


def test_the_classes_have_the_published_distensibility():
    assert distensibility(50, "abdominal-aneurysm-synthetic") == pytest.approx(0.65e-3, rel=0.1)
    assert distensibility(30, age=32) == pytest.approx(6.2e-3, rel=0.1)
    assert distensibility(30, age=42) == pytest.approx(6.2e-3 - 1.8e-3, rel=0.1)


@pytest.mark.parametrize("given", [{"distensibility": "1.4e-3/mmHg"}, {"pulse_wave_velocity": "9.48 m/s"}])
def test_a_distensibility_or_a_pulse_wave_velocity_calibrates(given):
    material = nnmat.calibrate("25mm", None, "human-aorta-synthetic", pressures=("80 mmHg", "120 mmHg"), **given)
    assert distensibility(25, material) == pytest.approx(1.4e-3, rel=0.05)


def test_a_stray_piece_of_the_lumen_inside_thrombus_is_mentioned(tmp_path):
    def with_an_island(x, y, z):
        return labels(x, y, z) - (np.sqrt((x - 18) ** 2 + y**2 + z**2) < 3)

    wall = nnmat.mesh(mask(tmp_path / "island.nrrd", with_an_island, *BOX), label=1, thrombus=2, size=4)
    assert any(note.startswith("In the lumen: left out stray pieces") for note in wall.notes)
