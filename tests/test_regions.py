from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from conftest import HGO
from scipy.spatial.transform import Rotation
from shapes import save

import nnmat
from nnmat.cli import main
from nnmat.meshes.coordinates.chart import map_areas, wrapped
from nnmat.patients.results.rupture import tsai_hill
from nnmat.patients.study.follow_up import aligned, followed_figures
from nnmat.units import MMHG
from nnmat.verification.cases import ascending
from nnmat.verification.references import closed_forms
from nnmat.verification.references.aneurysms import aneurysm

TURN = Rotation.from_rotvec([2.0, -0.7, 1.1])


def assert_flat(wall):
    """No face is turned over, and with the branches' mouths the faces cover the map once."""
    where = wall.coordinates
    main = where.branch == 0
    assert (map_areas(where.corners[main]) > 0).all()
    assert np.ptp(where.corners[main, :, 1], axis=1).max() < 90
    covered = map_areas(where.corners[main]).sum() / (360 * np.ptp(wall.centreline.distance))
    assert 0.93 < covered < 1.07
    assert len(np.unique(where.branch)) == len(wall.ends) - 1


@pytest.fixture(scope="module")
def bent():
    return nnmat.wall_stress(nnmat.aneurysm(around=32, along=48))


def test_coordinates_on_a_bend_are_its_arc_and_the_angle_from_its_outside():
    wall = nnmat.aneurysm(around=32, along=48)
    x, y, z = wall.points[wall.lumen].mean(1).T
    assert wall.coordinates.distance == pytest.approx(48 * np.arctan2(z, 48 - x), abs=0.8)
    assert np.abs(wrapped(wall.coordinates.angle + np.degrees(np.arctan2(y, np.hypot(z, 48 - x) - 48)))).max() < 1
    other = replace(wall, inlet=wall.points[-1])
    assert np.ptp(other.coordinates.distance + wall.coordinates.distance) < 1


@pytest.mark.parametrize(
    "file", ["geometry/arch.vtp", "aneurysms/aaa_folded_neck_m.stl", "aneurysms/aaa_slit_rim_m.stl"]
)
def test_real_vessels_unroll_without_folds(file, data):
    assert_flat(wall := nnmat.mesh(data / file, unit="m" if "_m." in file else "mm", size="3mm"))
    if "arch" in file:
        assert np.abs(wall.coordinates.angle[wall.coordinates.branch > 0]).mean() < 45, "branches leave the outer curve"


@pytest.mark.parametrize(("seed", "size"), [(1, 3), (3, 3), (5, 3), (1003, 1)])
def test_overhanging_sacs_and_branches_unroll_without_folds(seed, size, tmp_path):
    assert_flat(nnmat.mesh(aneurysm(seed)[0].save(tmp_path / "a", 0), size=size))


def test_segments_and_coordinates_do_not_depend_on_the_pose(tmp_path):
    lumen = nnmat.aneurysm(bend=100).lumen_surface()
    results = [
        nnmat.wall_stress(save(replace(lumen, points=points), tmp_path / "a.stl"), segments={"sac": ("35 mm", 70)})
        for points in (lumen.points, TURN.apply(lumen.points) + 100)
    ]
    one, other = (result.summary["segments"] for result in results)
    for name in "sac", "sac, inner curve", "sac, outer curve", "inner curve":
        for level in "median", "p99":
            assert other[name]["principal_kPa"][level] == pytest.approx(one[name]["principal_kPa"][level], rel=0.02)
    a, b = (result.wall for result in results)
    twin = a.lumen_surface().closest(TURN.inv().apply(b.points[b.lumen].mean(1) - 100))[0] % len(a.lumen)
    assert np.abs(b.coordinates.distance - a.coordinates.distance[twin]).max() < 0.02 * a.coordinates.distance.max()
    assert np.abs(wrapped(b.coordinates.angle - a.coordinates.angle[twin])).max() < 0.02 * 360


def test_distances_points_and_labels_name_the_same_segment(tmp_path):
    wall = nnmat.aneurysm(bend=0, length=80, around=32, along=40)
    labels = np.broadcast_to(np.digitize(np.arange(80) + 0.5, [20, 50])[:, None, None] + 1, (80, 50, 50))
    image = sitk.GetImageFromArray(labels * (np.hypot(*np.indices((50, 50)) - 24.5) < 23).astype(np.int64))
    image.SetOrigin((-24.5, -24.5, 0.5))
    sitk.WriteImage(sitk.Cast(image, sitk.sitkUInt8), tmp_path / "parts.nrrd")
    segments = {"distances": ("2 cm", "50mm"), "points": ((14, 0, 50), (0, 0, 20))}
    result = nnmat.wall_stress(wall, segments=segments, segment_labels=tmp_path / "parts.nrrd", inlet=(0, 0, -5))
    found = result.summary["segments"]
    assert found["distances"] == found["points"] == found["label 2"] == result.segment(20, 50)
    z = wall.points[wall.lumen].mean(1)[:, 2]
    whole = nnmat.wall_stress(wall).recovery.stress["principal"]
    assert found["distances"]["principal_kPa"]["peak"] == pytest.approx(whole[(z > 20) & (z < 50)].max())
    assert found["distances"]["max_diameter_mm"] == pytest.approx(44, rel=0.01)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--segment a 200mm 300mm", "holds no wall"),
        ("--segment a 20 30", "no unit"),
        ("--segment a 0 0 900 0 0 10", "far from the vessel"),
        ("--segment a 20mm", "two distances or two points"),
        ("--end-motion -2mm --moving-end 7", "has 2 ends"),
        ("--prestretch 18", "a ratio of lengths"),
        ("--sweep 300kPa", "above 1000 mmHg"),
    ],
)
def test_a_bad_segment_or_load_is_named(options, words, tmp_path, capsys):
    nnmat.tube(around=12, along=8).write(tmp_path / "w.vtu")
    assert main(["stress", str(tmp_path / "w.vtu"), *options.split(), "-o", str(tmp_path / "out")]) == 2
    assert words in capsys.readouterr().err


def test_a_torus_has_the_membrane_stress_on_both_curves():
    assert [check.passed for check in ascending.torus(48)] == [True, True]


@pytest.mark.parametrize(
    ("prestretch", "motion", "engine"), [(1.15, 0, "kernel"), (1, 0.1, "kernel"), (1.1, 0.05, "ufl")]
)
def test_prestretch_and_end_motion_match_the_exact_tube(prestretch, motion, engine):
    checks = list(ascending.pulled_tube(nnmat.load_material(HGO), prestretch, motion, engine=engine))
    assert [check for check in checks if not check.passed] == [] and len(checks) == 3


def test_a_chosen_end_moves_by_its_vector():
    wall = nnmat.aneurysm(around=16, along=24)
    moved = nnmat.wall_stress(wall, end_motion=("1 mm", 0, -2), moving_end=wall.points[-1]).solution.displacement
    far = [end for end in wall.ends if len(wall.points) - 1 in end]
    assert moved[far[0]] == pytest.approx(np.tile([1, 0, -2], (len(far[0]), 1))) and not moved[0].any()


def test_a_sweep_follows_the_exact_tube_to_its_failure_pressure():
    layers = [(2.0, closed_forms.Tissue("hgo", nnmat.load_material(HGO).weights))]
    image, last = (closed_forms.tube(11, layers, mmHg * MMHG, 1.0) for mmHg in (80, 250))
    hoop, axial, _ = np.trapezoid(last.stress, image.deformed, axis=0) / np.ptp(image.deformed)
    wall = nnmat.tube(radius=image.radius, thickness=np.ptp(image.deformed), length=30, along=6, layers=4)
    options = {"ends": "sliding", "bulk_modulus": "1000 MPa", "strength": (hoop, 2 * hoop)}
    result = nnmat.wall_stress(wall, HGO, sweep=[f"{p} mmHg" for p in range(40, 300, 20)], **options)
    sweep = result.summary["sweep"]
    exact = [2 * closed_forms.tube(11, layers, p * MMHG, 1.0).radius for p in sweep["pressure_mmHg"]]
    assert sweep["diameter_mm"] == pytest.approx(exact, rel=0.003) and len(exact) == 13
    assert sweep["failure_pressure_mmHg"]["stress_over_strength"]["p99"] == pytest.approx(250, rel=0.01)
    index = np.interp(250, sweep["pressure_mmHg"], sweep["criteria"]["tsai_hill"]["p99"])
    assert index == pytest.approx(np.sqrt(1 - axial / hoop / 4 + (axial / hoop / 2) ** 2), rel=0.01)
    assert result.summary["p99_stress_kPa"] == nnmat.wall_stress(wall, HGO, **options).summary["p99_stress_kPa"]


def test_tsai_hill_of_equal_strengths_is_von_mises_in_the_plane_and_sees_shear(bent):
    stress = bent.recovery.stress
    c, a, shear = stress["circumferential"], stress["axial"], stress["shear"]
    mean, radius = (c + a) / 2, np.hypot((c - a) / 2, shear)
    assert tsai_hill(stress, (500, 500)) == pytest.approx(np.sqrt(mean**2 + 3 * radius**2) / 500)
    assert tsai_hill(stress, (1e9, 1e9, 10)) == pytest.approx(shear / 10, abs=1e-6)


def test_a_later_scan_is_laid_on_the_first_whatever_its_pose_extent_and_inlet(bent):
    """The later scan reaches 20% farther along the same arc, and its sac has grown."""
    arc = 48 * np.radians(135)
    grown = nnmat.aneurysm(
        bulge=10, length=1.2 * arc, bend=162, position=0.45 / 1.2, width=0.22 / 1.2, around=32, along=58
    )
    posed = replace(grown, points=TURN.apply(grown.points), axes=TURN.as_matrix() @ grown.axes)
    later = nnmat.wall_stress(posed, inlet=posed.points[-1])
    matched, match = aligned(bent.fields, later.fields)
    assert match
    assert matched.coordinates.distance == pytest.approx(grown.coordinates.distance, abs=2)
    assert np.abs(wrapped(matched.coordinates.angle - grown.coordinates.angle)).max() < 6
    s = np.linspace(0, 1, 999)
    exact = [np.pi * arc * np.mean((14 + bulge * np.exp(-(((s - 0.45) / 0.22) ** 2))) ** 2) / 1e3 for bulge in (8, 10)]
    _, figures = followed_figures([bent.fields, matched], [bent.summary, later.summary])
    assert np.diff(figures[:, :2], axis=0)[0] == pytest.approx([4, *np.diff(exact)], rel=0.08)
    assert len(nnmat.plot_scans(bent, later, field="strain").axes) == 6
