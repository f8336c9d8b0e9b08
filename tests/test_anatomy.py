"""No part of a patient is cut away, and diameters are those of true cross-sections."""

import numpy as np
import pytest
from shapes import capsule, lofted, mask, open_tube, save, union

import nnmat
from nnmat.cli import main
from nnmat.meshes.coordinates.aneurysms import found_in
from nnmat.meshes.coordinates.centreline import centreline
from nnmat.meshes.surface.triangles import Surface
from nnmat.verification.references.aneurysms import aneurysm


def extent(wall):
    points = wall.lumen_surface().points
    return points.min(0), points.max(0)


def diameter(wall):
    line = centreline(wall.lumen_surface())
    return line.diameter[line.closed].max()


def sacs(wall):
    return [{"from_mm": one.start, "to_mm": one.stop, "max_diameter_mm": one.diameter} for one in found_in(wall)]


def tube(x, y, z, a, b, radius):
    return capsule(np.stack([x, y, z], axis=-1), a, b, radius) < 0


def meshed(tmp_path, inside, low, high, spacing=(0.8, 0.8, 1.0), **options):
    return nnmat.mesh(mask(tmp_path / "m.nrrd", inside, low, high, spacing), **({"size": "3mm"} | options))


def test_narrow_iliacs_do_not_cost_a_wide_sac_its_lower_half(tmp_path):
    def inside(x, y, z):
        sac = (x**2 + y**2) / 42**2 + z**2 / 50**2 < 1
        return sac | ((np.hypot(x, y) < 11) & (z > 0)) | tube(abs(x), y, z, (5, 0, -40), (28, 0, -110), 4)

    wall = meshed(tmp_path, inside, (-45, -45, -90), (45, 45, 75), (1, 1, 1))
    assert len(wall.ends) == 3 and extent(wall)[0][2] < -85
    assert diameter(wall) == pytest.approx(84, rel=0.01)


@pytest.mark.parametrize("neck", [0, 4, 8])
def test_a_label_that_stops_just_past_a_sac_keeps_the_sac(neck, tmp_path):
    def inside(x, y, z):
        return (((x**2 + y**2) / 26**2 + z**2 / 36**2 < 1) | (np.hypot(x, y) < 10)) & (z > -33 - neck)

    wall = meshed(tmp_path, inside, (-30, -30, -50), (30, 30, 60))
    assert len(wall.ends) == 2 and extent(wall)[0][2] == pytest.approx(-33 - neck, abs=4)


def test_a_vessel_that_stops_in_a_sac_keeps_the_sac(tmp_path):
    def inside(x, y, z):
        return ((x**2 + y**2) / 26**2 + z**2 / 36**2 < 1) | ((np.hypot(x, y) < 10) & (z > 0))

    wall = meshed(tmp_path, inside, (-30, -30, -50), (30, 30, 70))
    assert len(wall.ends) == 2 and extent(wall)[0][2] < -32


@pytest.mark.parametrize(("centre", "long", "wide"), [(26, 22, 14), (17, 12, 6), (30, 26, 11), (8, 12, 12)])
def test_a_saccular_aneurysm_is_no_end(centre, long, wide, tmp_path):
    def inside(x, y, z):
        return (np.hypot(x, y) < 10) | ((x - centre) ** 2 / long**2 + (y**2 + z**2) / wide**2 < 1)

    wall = meshed(tmp_path, inside, (-13, -17, -50), (60, 17, 50))
    assert len(wall.ends) == 2 and extent(wall)[1][0] == pytest.approx(centre + long, abs=1)


@pytest.mark.parametrize("narrowest", [1.6, 2.5])
def test_both_sides_of_a_coarctation_stay(narrowest, tmp_path):
    def inside(x, y, z):
        return np.hypot(x, y) < narrowest + (np.where(z > 0, 17, 10) - narrowest) * (1 - np.exp(-((z / 11) ** 2)))

    low, high = extent(meshed(tmp_path, inside, (-20, -20, -50), (20, 20, 50)))
    assert low[2] < -47 and high[2] > 45


@pytest.mark.parametrize("past", [0, 5])
def test_a_blunt_main_end_beside_a_branch_is_an_end(past, tmp_path):
    def inside(x, y, z):
        return tube(x, y, z, (0, 0, 0), (0, 0, 99), 10) | tube(x, y, z, (0, 0, past), (50, 0, past), 2.6)

    wall = meshed(tmp_path, inside, (-13, -13, -13), (30, 13, 70))
    centres = sorted((wall.points[end].mean(0)[[0, 2]] for end in wall.ends), key=sum)
    assert np.array(centres) == pytest.approx(np.array([(0, -3), (28, past), (0, 67)]), abs=3.5)


def test_thick_slices_do_not_flatten_a_sac(tmp_path):
    def inside(x, y, z):
        return (np.hypot(x, y) < 10) | ((x - 11) ** 2 + y**2 + z**2 < 13**2)

    walls = [meshed(tmp_path, inside, (-13, -16, -39), (28, 16, 40), (0.8, 0.8, dz), size=None) for dz in (1, 3)]
    assert [extent(wall)[1][0] for wall in walls] == pytest.approx([24, 24], abs=0.4)
    thin, thick = (nnmat.wall_stress(wall).summary["p99_stress_kPa"] for wall in walls)
    assert thick == pytest.approx(thin, rel=0.15)


def test_diameters_are_those_of_the_whole_section_without_its_branches(tmp_path):
    oval = lofted(
        lambda t, z: 1 / np.hypot(np.cos(t) / (11 + 22 * (g := np.exp(-((z / 25) ** 2)))), np.sin(t) / (11 + 6 * g))
    )
    assert diameter(nnmat.mesh(save(oval, tmp_path / "o.stl"))) == pytest.approx(2 * np.sqrt(33 * 17), rel=0.005)
    trunk = (0, 0, -50), (0, 0, 50), 10
    # Two circles that touch add up their areas; a 1 mm overlap takes 0.5% off.
    sac = union(trunk, ((25, 0, 0), (25, 0, 0), 16), ((0, 0, 0), (20, 0, 0), 5))
    assert diameter(nnmat.mesh(save(sac, tmp_path / "s.stl"))) == pytest.approx(2 * np.hypot(10, 16), rel=0.015)
    branched = union(trunk, ((-40, 0, 0), (40, 0, 0), 3.5))
    assert diameter(nnmat.mesh(save(branched, tmp_path / "b.stl"))) == pytest.approx(20, rel=0.05)


def test_the_user_names_and_removes_ends_by_a_point(tmp_path):
    limbs = ((0, 0, 0), (0, 0, 100), 10), ((0, 0, 30), (40, 0, 30), 4), ((0, 0, 70), (-16, 0, 70), 9.5)
    path = save(union(*limbs), tmp_path / "v.stl")
    assert len(nnmat.mesh(path, size="3mm").ends) == 3
    options = ["--end", "-25", "0", "70", "--not-end", "43", "0", "30", "--size", "3mm"]
    assert main(["mesh", str(path), *options, "-o", str(tmp_path / "w.vtu")]) == 0
    wall = nnmat.mesh(tmp_path / "w.vtu")
    assert sorted(wall.points[end, 0].mean() for end in wall.ends) == pytest.approx([-19, 0, 0], abs=4)
    assert extent(wall)[1][0] == pytest.approx(44, abs=0.5)
    with pytest.raises(nnmat.InputError, match="far from the vessel"):
        nnmat.mesh(path, end=[(500, 0, 0)])


def test_a_large_separate_piece_is_left_out_only_when_asked(tmp_path):
    def inside(x, y, z):
        return (np.hypot(x, y) < 10) & (abs(z - 60) > 2)

    with pytest.raises(nnmat.InputError, match=r"separate pieces.*, 7\d.*\) mm.*--largest-piece"):
        meshed(tmp_path, inside, (-13, -13, 0), (13, 13, 90))
    assert extent(meshed(tmp_path, inside, (-13, -13, 0), (13, 13, 90), largest_piece=True))[1][2] < 60


def slit(width, low, high):
    """A tube that is slit along x > 0, y = 0, from one height to another."""
    whole = open_tube()
    x, y, z = whole.points.T
    seam = np.flatnonzero((x > 0) & (abs(y) < 1e-9) & (z > low) & (z < high))
    twin = np.arange(len(x))
    twin[seam] = len(x) + np.arange(len(seam))
    triangles = np.where(y[whole.triangles].mean(1, keepdims=True) > 0, twin[whole.triangles], whole.triangles)
    return Surface(np.vstack([whole.points, whole.points[seam] + (0, width, 0)]), triangles)


@pytest.mark.parametrize(("width", "low", "high"), [(0.01, -1, 60), (0.3, -1, 25), (0.05, 10, 70)])
def test_a_hairline_slit_is_mended(width, low, high, tmp_path):
    wall = nnmat.mesh(save(slit(width, low, high), tmp_path / "t.vtp"), size="3mm")
    assert len(wall.ends) == 2 and wall.areas.sum() == pytest.approx(
        2 * np.pi * 12 * np.ptp(wall.points[:, 2]), rel=0.02
    )
    assert np.ptp(wall.points[:, 2]) > 76
    assert max(np.ptp(wall.points[end, 2]) for end in wall.ends) < 0.5


def test_a_tear_that_runs_into_an_end_is_mended(tmp_path):
    whole = open_tube()
    x, y, z = whole.points[whole.triangles].mean(1).T
    wall = nnmat.mesh(save(whole.only(~((x > 0) & (abs(y) < 2) & (z < 60))), tmp_path / "t.vtp"))
    assert len(wall.ends) == 2 and max(np.ptp(wall.points[end, 2]) for end in wall.ends) < 15


def test_a_giant_sac_is_still_a_human_aorta(tmp_path):
    giant = lofted(lambda t, z: 10 + 40 * np.exp(-((z / 45) ** 4)), length=140)
    assert diameter(nnmat.mesh(save(giant, tmp_path / "g.stl"), size="4mm")) == pytest.approx(100, rel=0.005)


@pytest.mark.parametrize("seed", range(6, 12))
def test_a_generated_aneurysm_of_each_kind_is_meshed_whole(seed, tmp_path):
    truth, slices = aneurysm(seed)
    wall = nnmat.mesh(truth.save(tmp_path / "a", slices), size="3mm")
    assert truth.faults(wall, sacs(wall), slices) == []


def test_the_judge_of_generated_aneurysms_sees_a_lost_half(tmp_path):
    truth, _ = aneurysm(0)
    wall = nnmat.mesh(truth.save(tmp_path / "a", 0), size="3mm", box=(-99, 99, -99, 99, -99, 45))
    assert len(truth.faults(wall, sacs(wall), 0)) >= 3


@pytest.mark.parametrize("name", ["aaa_folded_neck_m.stl", "aaa_slit_rim_m.stl"])
def test_a_real_aneurysm_solves_with_its_five_ends(name, data):
    summary = nnmat.wall_stress(data / "aneurysms" / name, unit="m").summary
    assert summary["mesh"]["ends"] == 5 and summary["equilibrium_error"] < 0.02
