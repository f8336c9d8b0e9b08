"""The headline is the aneurysm's own, and nothing far from it moves it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from shapes import capsule, lofted, mask, save, union

import nnmat
from nnmat.cli import main
from nnmat.meshes import cells
from nnmat.meshes.coordinates.aneurysms import found_in
from nnmat.meshes.surface.triangles import Surface
from nnmat.verification.cases import imaged
from nnmat.verification.references.aneurysms import aneurysm, normal_aorta

SOFT = "human-aorta-synthetic"


def bell(z, at, width):
    return np.exp(-(((z - at) / width) ** 2))


def sac(height=14, width=20, length=130, more=lambda turn, z: 0):
    return lofted(lambda turn, z: 12 + height * bell(z, 0, width) + more(turn, z), length, along=length // 2)


@settings(max_examples=2)
@given(height=st.floats(9, 15), width=st.floats(16, 22), seed=st.integers(0, 99))
def test_what_lies_far_from_an_aneurysm_does_not_move_it(height, width, seed, tmp_path_factory):
    path, long = tmp_path_factory.mktemp("sac") / "s.stl", sac(height, width, 250)
    changed = {
        "longer": long,
        "second sac": sac(height, width, 250, lambda turn, z: 6 * bell(z, 88, 12)),
        "dent": sac(height, width, 250, lambda turn, z: -4 * bell(z, 90, 9) * bell(turn, 0, 0.6)),
        "turned": Surface(Rotation.random(rng=seed).apply(long.points), long.triangles),
    }
    (first,) = nnmat.wall_stress(save(sac(height, width, 150), path), size=3).aneurysms
    assert (first["max_diameter_mm"], first["neck_diameter_mm"]) == pytest.approx((24 + 2 * height, 24), abs=0.5)
    for name, surface in changed.items():
        found = nnmat.wall_stress(save(surface, path), size=3).aneurysms
        assert len(found) == 1 + (name == "second sac")
        for key, value in first.items():
            bound = {"p99_stress_kPa": {"rel": 0.02}, "peak_stress_kPa": {"rel": 0.05}}.get(key)
            if bound or key.endswith("diameter_mm"):
                assert found[0][key] == pytest.approx(value, **(bound or {"abs": 0.5})), (name, key)


def test_an_oval_sac_has_its_caliper_its_volume_and_its_own_neck_for_the_strength(tmp_path):
    def half_axes(z):
        return 13 + 20 * bell(z, 0, 22), 13 + 6 * bell(z, 0, 22)

    oval = lofted(
        lambda turn, z: 1 / np.hypot(np.cos(turn) / half_axes(z)[0], np.sin(turn) / half_axes(z)[1]), 150, 160
    )
    result = nnmat.wall_stress(save(oval, tmp_path / "o.stl"), size=3)
    (one,) = result.aneurysms
    z = np.linspace(one["from_mm"], one["to_mm"]) - 75
    assert (one["caliper_diameter_mm"], one["max_diameter_mm"]) == pytest.approx((66, 2 * np.sqrt(33 * 19)), abs=0.5)
    assert one["volume_ml"] == pytest.approx(np.trapezoid(np.pi * np.prod(half_axes(z), 0), z) / 1e3, rel=0.02)
    weakest = 719 + 379 * 0.81 - 156 * (2 * np.sqrt(33 * 19) / 26 - 2.46)
    assert result.fields["strength"].min() == pytest.approx(weakest, rel=0.005)
    assert str(result).index("Abdominal aneurysm") < str(result).index("All of")


@pytest.mark.parametrize("seed", range(3))
def test_a_normal_aorta_has_an_arch_and_no_aneurysm(seed, tmp_path):
    wall = nnmat.mesh(normal_aorta(seed, tmp_path / "n.stl"), size=4)
    assert wall.landmarks.arch and not found_in(wall)


def test_an_ascending_aneurysm_gets_no_abdominal_regression():
    result = nnmat.wall_stress(
        nnmat.aneurysm(bulge=10, length=150, bend=170, position=0.3, width=0.15, around=32), sex="f"
    )
    assert [(one["site"], one["rupture_index"]) for one in result.aneurysms] == [("ascending", None)]


def test_an_aneurysm_on_either_iliac_is_found(tmp_path):
    limbs = [((0, 0, 0), (0, 0, 90), 10), *(((0, 0, 0), (side * 50, 0, -110), 6) for side in (-1, 1))]
    sacs = [((side * 25, 0, -55), (side * 27, 0, -60), 12 + side) for side in (-1, 1)]
    found = found_in(nnmat.mesh(save(union(*limbs, *sacs), tmp_path / "i.stl"), size=3))
    assert [(one.site, round(one.diameter)) for one in found] == [("iliac", 26), ("iliac", 22)]


def test_the_user_overrules_the_search(tmp_path, capsys):
    path = save(sac(1), tmp_path / "s.stl")
    assert main(["stress", str(path), "--size", "4mm", "-o", str(tmp_path / "a")]) == 0
    assert (
        "No aneurysm was found" in capsys.readouterr().out and "No aneurysm" in (tmp_path / "a/report.html").read_text()
    )
    result = nnmat.wall_stress(path, size=4, aneurysm=("40mm", "90mm"))
    assert result.aneurysms[0]["p99_stress_kPa"] == result.segment("40mm", "90mm")["principal_kPa"]["p99"]


def test_growth_is_the_sacs_though_another_part_is_wider(tmp_path):
    for year, height in (2021, 6), (2022, 8):
        vessel = lofted(
            lambda turn, z, h=height: np.interp(z, (-90, 10), (19, 10)) + h * bell(z, 70, 16), 240, along=99
        )
        save(vessel, tmp_path / f"{year}.stl")
    (tmp_path / "p.csv").write_text("patient,geometry,date\nA,2021.stl,2021-01-01\nA,2022.stl,2022-01-01\n")
    (growth,) = nnmat.study(tmp_path / "p.csv", tmp_path / "out", size=4).growth
    assert (
        growth["diameter_growth_mm_per_year"] == pytest.approx(4, abs=0.2) and growth["stress_growth_kPa_per_year"] > 5
    )


def test_a_tube_that_bows_when_bare_has_its_true_stress():
    assert [check.passed for check in imaged.bowing(24)] == [True] * 3


def test_stress_and_widening_are_continuous_where_the_bare_wall_starts_to_buckle():
    wall = nnmat.aneurysm(radius=12, bulge=14, width=0.17, length=120, bend=0, around=32, along=48)
    mmHg = np.arange(90, 181, 10)
    result = nnmat.wall_stress(wall, SOFT, pressure="180mmHg", sweep=[f"{p}mmHg" for p in mmHg])
    assert result.solution.held > 0.3 and not nnmat.wall_stress(wall, SOFT, pressure="90mmHg").solution.held
    ratio = np.array(result.sweep["aneurysm_p99_stress_kPa"]) / mmHg
    assert np.abs(np.diff(ratio, 2)).max() < 0.005 * ratio.mean() and (np.diff(result.sweep["diameter_mm"]) > 0).all()


@pytest.mark.parametrize("options", [{}, {"prestretch": 1.1}, {"prestretch": 1.1, "imaged_at": 0}])
def test_a_material_that_balloons_is_an_error(options):
    with pytest.raises(nnmat.SolveError):
        nnmat.wall_stress(nnmat.tube(around=24, along=12), "neo-hooke:c10=25kPa", **options)


def test_a_flat_side_is_refined_until_it_is_resolved(tmp_path):
    flat = lofted(lambda t, z: np.minimum(11 + 13 * bell(z, 0, 22), 13 / np.maximum(np.cos(t), 1e-3)), 100, 128)
    result = nnmat.wall_stress(save(flat, tmp_path / "f.stl"), size=3)
    assert result.equilibrium_error < 0.02 and "refined" in " ".join(result.wall.notes)


def test_a_given_mesh_that_is_too_coarse_for_a_result_is_cut_finer():
    result = nnmat.wall_stress(wall := nnmat.tube(around=12, along=8))
    assert result.equilibrium_error < 0.05 and len(result.wall.cells) == 8 * len(wall.cells)


def test_a_narrow_crotch_keeps_its_thickness_and_has_a_peak_that_converges(tmp_path):
    limbs = ((0, 0, 0), (0, 0, 40), 9), *(((0, 0, 0), (side * 16, 0, -55), 6) for side in (-1, 1))
    coarse, fine = (nnmat.wall_stress(save(union(*limbs), tmp_path / "y.stl"), size=size) for size in (2.4, 1.2))
    assert min(coarse.wall.thickness.min(), fine.wall.thickness.min()) > 1.8
    assert coarse.peak_stress_kPa == pytest.approx(fine.peak_stress_kPa, rel=0.05)


def labelled(tmp_path, speck=0.0, plaque=0.0):
    def labels(x, y, z):
        depth, at = 11 + 12 * bell(z, 0, 20) - np.hypot(x, y), np.stack([x, y, z], axis=-1)
        hard = (depth < plaque) & (abs(z) < 15) & (x > 10)
        return (depth > 0) * np.where(hard, 3, 1 + (capsule(at, (-23, 0, 0), (-23, 0, 0), speck) < 0))

    return mask(tmp_path / "m.nrrd", labels, (-26, -26, -55), (26, 26, 55))


def test_a_speck_of_thrombus_changes_neither_material_nor_stress(tmp_path):
    bare = nnmat.wall_stress(labelled(tmp_path), size=3, age=70)
    speck = nnmat.wall_stress(labelled(tmp_path, speck=5.5), size=3, age=70, label=1, thrombus=2)
    assert 0.1 < speck.thrombus_volume_ml < 0.4 and speck.materials["wall"] == bare.materials["wall"]
    for name in "p99_stress_kPa", "distensibility_per_mmHg":
        assert speck.aneurysms[0][name] == pytest.approx(bare.aneurysms[0][name], rel=0.02)


def test_a_thin_plaque_keeps_its_volume(tmp_path):
    wall, z = nnmat.mesh(labelled(tmp_path, plaque=1.5), size=3, label=1, calcification=3), np.linspace(-15, 15)
    middle = 11 + 12 * bell(z, 0, 20) - 0.75
    volume = np.trapezoid(1.5 * middle * 2 * np.arccos(10 / middle), z)
    assert wall.fields["calcification"] @ cells.volumes(wall.points, wall.cells) == pytest.approx(volume, rel=0.12)


def test_an_age_gives_the_measured_distensibility():
    result = nnmat.wall_stress(nnmat.tube(radius=15, along=8), age=60, ends="sliding")
    assert result.distensibility_per_mmHg == pytest.approx(1.33e-3, rel=0.05)


def test_a_protocol_sets_defaults_that_options_overrule(tmp_path):
    path = save(lofted(lambda turn, z: 12 + 0 * z, 60), tmp_path / "t.stl")
    for options, thickness in ({}, 1.5), ({"thickness": 2.0}, 2.0):
        result = nnmat.wall_stress(path, protocol="bioparr", size=3, **options)
        assert result.median_stress_kPa == pytest.approx(16 * 12 / thickness, rel=0.015)


def arch():
    return nnmat.aneurysm(radius=14, bulge=1, length=170, bend=180, around=32, along=60)


def test_the_roots_descent_stretches_the_ascending_aorta():
    still, moved = (nnmat.wall_stress(arch(), end_motion=motion) for motion in (None, "5mm"))
    before, after = (result.segment(15, 45)["axial_kPa"]["mean"] for result in (still, moved))
    assert after > 1.15 * before and moved.equilibrium_error < 0.02


def test_the_roots_descent_is_not_taken_for_compliance(tmp_path):
    truth = nnmat.calibrate(30, 30.9, SOFT, pressures=("80mmHg", "120mmHg"), diameter_sd=0.01)
    systole = nnmat.wall_stress(wall := arch(), truth, end_motion="5mm")
    scans = [
        save(wall.lumen_surface(u), tmp_path / f"{i}.stl") for i, u in enumerate((None, systole.solution.displacement))
    ]
    found = nnmat.calibrate(*scans, SOFT, pressures=("80mmHg", "120mmHg"), size=3)
    expected, result = (nnmat.wall_stress(wall, one).distensibility_per_mmHg for one in (truth, found))
    assert result == pytest.approx(expected, rel=0.1)


def test_the_whole_vessels_peak_is_not_below_that_of_a_small_sac(tmp_path):
    result = nnmat.wall_stress(aneurysm(1003)[0].save(tmp_path / "a", 0), size=2.5)
    assert result.peak_stress_kPa >= result.aneurysms[0]["peak_stress_kPa"] > 1.2 * result.p99_stress_kPa


def test_a_stenosis_just_before_the_scan_stops_is_no_neck(tmp_path):
    truth, slices = aneurysm(2014)
    (sac,) = found_in(wall := nnmat.mesh(truth.save(tmp_path / "a", slices)))
    assert truth.miss(wall, {"from_mm": sac.start, "to_mm": sac.stop}) < 10
