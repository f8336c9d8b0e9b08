import csv
import hashlib
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import pyvista
import SimpleITK as sitk
from conftest import HGO
from scipy.spatial.transform import Rotation
from shapes import open_tube, save, tetrahedral_tube, untagged

import nnmat
from nnmat.cli import main
from nnmat.io.writer import writing
from nnmat.materials.files import record
from nnmat.meshes.surface.triangles import Surface
from nnmat.patients.analysis import analysis
from nnmat.patients.results.equilibrium import imbalance
from nnmat.verification.cases.check import tissue
from nnmat.verification.references import closed_forms

BIN = Path(sys.executable).parent
SOFT = "hgo:c10=20kPa,k1=100kPa,k2=5,angle=50"


def exact_tube(*layers, pressure=16.0):
    state = closed_forms.tube(12, [(t, tissue(nnmat.load_material(m))) for t, m in layers], pressure, 1.0)
    return state.radius, pressure * state.radius / (state.deformed[-1] - state.radius)


def test_a_tube_matches_the_exact_thick_walled_solution():
    result = nnmat.wall_stress(nnmat.tube(along=10), HGO, pressure=16.0, imaged_at=0, ends="sliding")
    radius, stress = exact_tube((2, HGO))
    assert result.summary["max_displacement_mm"] == pytest.approx(radius - 12, rel=0.01)
    assert result.summary["median_stress_kPa"] == pytest.approx(stress, rel=0.01)
    assert result.summary["distensibility_per_mmHg"] == pytest.approx((radius**2 / 144 - 1) / 120, rel=0.015)


def test_layers_have_their_own_materials(tmp_path):
    layers = [(0.7, HGO), (0.3, SOFT)]
    result = nnmat.wall_stress(
        save(open_tube(length=40), tmp_path / "t.stl"), layers, pressure=16.0, imaged_at=0, ends="sliding"
    )
    assert np.median(result.recovery.loaded_diameter) == pytest.approx(
        2 * exact_tube((1.4, HGO), (0.6, SOFT))[0], rel=0.003
    )
    inner, outer = (layer["circumferential"]["median"] for layer in result.summary["layer_stress_kPa"])
    assert inner > 3 * outer


def test_regions_and_fields_change_the_material_in_place(tmp_path):
    made = nnmat.tube(length=160, along=40, around=48)
    far = made.points[made.cells, 2].mean(1) > 80
    path = untagged(made, tmp_path / "w.vtu", cell_data={"region": [far + 1], "stiff": [np.where(far, 120.0, 60.0)]})
    stiffer = HGO.replace("60", "120")
    by_tag, by_field = (
        nnmat.wall_stress(path, HGO, imaged_at=0, **o) for o in ({"regions": {2: stiffer}}, {"vary": {"c10": "stiff"}})
    )
    assert by_tag.solution.displacement == pytest.approx(by_field.solution.displacement, abs=1e-5)
    radial = np.hypot(*by_tag.solution.displacement[:, :2].T)
    for z, material in (40, HGO), (120, stiffer):
        assert radial[made.points[:, 2] == z].max() == pytest.approx(exact_tube((2, material))[0] - 12, rel=0.04)


def test_the_imaged_state_does_not_move_and_obeys_laplace():
    summary = nnmat.wall_stress(nnmat.tube(along=25), pressure=10.0, imaged_at=10.0, support="1kPa/mm").summary
    assert summary["max_displacement_mm"] < 1e-6 and abs(summary["support_share"]) < 1e-6
    assert summary["median_stress_kPa"] == pytest.approx(10 * 12 / 2, rel=0.005)


def test_tissue_support_carries_its_share():
    result = nnmat.wall_stress(nnmat.tube(along=10), HGO, pressure=16.0, imaged_at=0, ends="sliding", support="3kPa/mm")
    inner, outer = (
        np.hypot(*result.solution.displacement[faces[0, 0], :2]) for faces in (result.wall.lumen, result.wall.outer)
    )
    share = 3 * outer * 14 / (16 * (12 + inner))
    assert result.summary["support_share"] == pytest.approx(share, rel=0.005) and share > 0.1
    assert result.summary["median_stress_kPa"] == pytest.approx(
        (1 - share) * 16 * (12 + inner) / (2 + outer - inner), rel=0.01
    )
    assert result.summary["equilibrium_error"] < 0.01


def test_every_form_of_a_tube_gives_the_closed_form_stress(tmp_path):
    tube = open_tube()
    x = np.stack(np.indices((80, 44, 44))[::-1], axis=-1) * (0.7, 0.7, 1) - (15.1, 15.2, 0)
    image = sitk.GetImageFromArray((np.hypot(x[..., 0], x[..., 1]) < 12).astype(np.uint8))
    image.SetSpacing((0.7, 0.7, 1))
    sitk.WriteImage(image, tmp_path / "mask.nrrd")
    forms = [
        save(tube, tmp_path / "open.stl"),
        save(tube.capped(tube.loops), tmp_path / "capped.stl"),
        tmp_path / "mask.nrrd",
    ]
    for path in [*forms, tetrahedral_tube(tmp_path / "tets.msh")]:
        summary = nnmat.wall_stress(path, HGO, pressure=16.0, imaged_at=0).summary
        assert summary["median_stress_kPa"] == pytest.approx(exact_tube((2, HGO))[1], rel=0.015), path
        assert summary["equilibrium_error"] < 0.02


def test_the_equilibrium_error_sees_a_wrong_stress():
    result = nnmat.wall_stress(nnmat.aneurysm(around=32, along=48))
    case, solution = result.recovery.case, result.solution
    assert imbalance(case, solution).worst < 0.01
    assert imbalance(case, replace(solution, cauchy=1.05 * solution.cauchy)).worst > 0.045


def test_the_unloaded_shape_is_the_one_that_was_inflated(tmp_path):
    wall = nnmat.tube(around=24, along=16, length=60)
    moved = nnmat.wall_stress(wall, HGO, pressure="80mmHg", imaged_at=0).solution.displacement
    result = nnmat.wall_stress(
        untagged(replace(wall, points=wall.points + moved), tmp_path / "w.vtu"), HGO, unloaded=True
    )
    assert result.unloaded.wall.points == pytest.approx(wall.points, abs=0.01 * np.abs(moved).max())
    result.write(tmp_path)
    assert (tmp_path / "unloaded.vtu").exists() and result.summary["unloaded"]["return_error_mm"] < 1e-3


def test_where_no_unloaded_shape_is_found_the_result_says_so(monkeypatch):
    flat = nnmat.tube(around=20, along=10, thickness=1.0, length=60)
    flat = replace(flat, points=flat.points * (1.5, 0.6, 1))
    monkeypatch.setattr(analysis, "UNRESOLVED", 1.0)  # on cells that resolve so flat a wall, the search takes minutes
    result = nnmat.wall_stress(flat, HGO, imaged_at="80mmHg", pressure="80mmHg", unloaded=True)
    assert result.summary["unloaded"]["found"] is False and "No unloaded shape" in str(result)


def test_strain_beyond_the_data_and_stress_over_strength_are_reported():
    material = nnmat.load_material(HGO)
    for highest, share in (1.02, 1), (1.3, 0):
        tested = replace(material, provenance=replace(material.provenance, stretch_range=[[1, highest]] * 2))
        options = {"imaged_at": 0, "ends": "sliding", "strength": ("0.5MPa", "10kPa")}
        summary = nnmat.wall_stress(nnmat.tube(around=16, along=8), tested, **options).summary
        assert summary["share_beyond_data"] == share
        assert summary["stress_over_strength"]["peak"] == pytest.approx(summary["stress_kPa"]["axial"]["peak"] / 10)


def test_a_batch_goes_past_a_failure_and_redoes_only_what_changed(tmp_path):
    paths = [tmp_path / name for name in ("a/w.vtu", "bad.stl", "b/w.vtu")]
    paths[1].write_text("")
    for path in paths[::2]:
        nnmat.tube(around=12, along=8).write(path)

    def statuses(*options):
        assert main(["stress", *map(str, paths), "-o", str(tmp_path / "out"), *options]) == 1
        return [row["status"] for row in csv.DictReader((tmp_path / "out/table.csv").open())]

    assert statuses() == ["solved", "failed", "solved"]
    nnmat.tube(around=12, along=9).write(paths[2])
    assert statuses() == ["unchanged", "failed", "solved"]
    assert statuses("--pressure", "130mmHg") == ["solved", "failed", "solved"]


def test_a_batch_trusts_neither_a_function_nor_another_release(tmp_path):
    path = save(open_tube(length=30), tmp_path / "t.stl")

    def row(**options):
        return nnmat.wall_stress_table([path], tmp_path / "out", size="4mm", **options)[0]

    def thickness(points):
        return wall

    stresses = []
    for wall in 1.0, 2.0:  # noqa: B007
        stresses.append(row(thickness=thickness)["median_stress_kPa"])
    assert stresses[0] == pytest.approx(2 * stresses[1], rel=0.1)
    assert [row()["status"], row()["status"]] == ["solved", "unchanged"]
    # The key under which release 0.1.0 knew this very run.
    summary = json.loads((file := tmp_path / "out/t/summary.json").read_text())
    material = [[1.0, record(nnmat.load_material("human-aorta-synthetic"))]]
    settings = json.dumps(["0.1.0", material, {"size": "4mm"}], default=lambda x: x.tolist())
    summary["inputs_sha256"] = hashlib.sha256(settings.encode() + path.read_bytes()).hexdigest()
    file.write_text(json.dumps(summary))
    assert row()["status"] == "solved"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--pressure", "120"], "no unit"),
        (["--pressure", "120MPa"], "above 1000 mmHg"),
        (["--material", "nothing.json"], "no such file"),
        (["--thickness", "1mm"], "does not apply"),
        (["--region", "7", HGO], "no field or set"),
        (["--samples", "3"], "--samples from"),
        (["--bogus"], "unrecognized"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_earlier_results(options, message, tmp_path, capsys):
    nnmat.tube(around=12, along=8).write(wall := tmp_path / "w.vtu")
    with writing(tmp_path, "stress") as aside:
        (aside / "summary.json").write_text("earlier")
    assert main(["stress", str(wall), "-o", str(tmp_path), *options]) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert (tmp_path / "summary.json").read_text() == "earlier"


@pytest.mark.parametrize(
    ("name", "material", "ranks"), [("arch.vtp", "human-aorta-synthetic", 2), ("thoracic.stl", HGO, 1)]
)
def test_a_real_aorta_runs_by_the_command(name, material, ranks, data, tmp_path):
    command = [
        BIN / "mpiexec",
        "-n",
        str(ranks),
        BIN / "nnmat",
        "stress",
        data / "geometry" / name,
        "--material",
        material,
    ]
    printed = subprocess.run([*command, "-o", tmp_path], check=True, capture_output=True, text=True).stdout
    summary = json.loads((tmp_path / "summary.json").read_text())
    wall = pyvista.read(tmp_path / "wall.vtu")
    assert summary["equilibrium_error"] < 0.02 and printed.count("Report:") == 1
    highest = wall["wall_mean_principal_kPa"][wall["counted"] > 0].max()
    assert 0.9 * summary["p99_stress_kPa"] < summary["peak_stress_kPa"] < highest
    says = [
        "synthetic" in text for text in (printed, (tmp_path / "report.html").read_text(), " ".join(wall.array_names))
    ]
    assert says == [summary["synthetic_material"]] * 3 == [material != HGO] * 3


@pytest.mark.parametrize(
    ("name", "ends"), [("bifurcation_open.stl", 3), ("bifurcation_closed.vtp", 3), ("aortoiliac_cm.vtp", 3)]
)
def test_real_bifurcations_are_in_equilibrium(name, ends, data):
    summary = nnmat.wall_stress(data / "geometry" / name, unit="cm" if "_cm" in name else None).summary
    assert summary["mesh"]["ends"] == ends and summary["equilibrium_error"] < 0.02


def test_pose_numbering_and_mesh_size_hardly_move_a_real_aneurysm(data, tmp_path):
    path = data / "geometry/aaa_capped.stl"
    random = np.random.default_rng(0)
    read = pyvista.read(path)
    moved = Surface(Rotation.random(rng=random).apply(read.points) + 100, random.permutation(read.regular_faces))
    cases = (path, {}), (save(moved, tmp_path / "m.stl"), {}), (path, {"size": "1mm"})
    default, turned, fine = (nnmat.wall_stress(p, **options).summary["p99_stress_kPa"] for p, options in cases)
    # Each pose is meshed anew, and the percentile lies on the flank of one hot spot of some 45 faces. Two meshes
    # each miss the converged value by up to 1%, so no bound below that on their difference would be sound.
    assert turned == pytest.approx(default, rel=0.015) and fine == pytest.approx(default, rel=0.03)
