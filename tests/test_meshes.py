from dataclasses import replace

import numpy as np
import pytest
import pyvista
import SimpleITK as sitk
from scipy.spatial.transform import Rotation
from shapes import capsule, open_tube, save, union, untagged

import nnmat
from nnmat.meshes import cells
from nnmat.meshes.coordinates.centreline import centreline
from nnmat.meshes.surface.remesh import cut
from nnmat.meshes.surface.triangles import Surface


def radii(wall, faces):
    return np.hypot(*wall.points[np.unique(faces), :2].T)


@pytest.mark.parametrize("suffix", ["stl", "vtp", "ply", "obj"])
def test_a_tube_gets_its_wall_and_its_axes(suffix, tmp_path):
    wall = nnmat.mesh(save(open_tube(), tmp_path / f"tube.{suffix}"), thickness="1.5mm", size="3mm")
    assert len(wall.ends) == 2
    assert radii(wall, wall.lumen) == pytest.approx(12, abs=0.08)
    assert radii(wall, wall.outer) == pytest.approx(13.5, abs=0.08)
    assert np.abs(wall.axes[:, 2, 1]).min() > 0.995
    assert np.linalg.det(wall.axes) == pytest.approx(1)


@pytest.mark.parametrize("roughness", [0.2, 0.4])
def test_fan_caps_on_rough_rims_are_opened(roughness, tmp_path):
    tube = open_tube()
    points, rim = tube.points.copy(), tube.border[:, 0]
    points[rim, 2] += np.random.default_rng(0).uniform(-roughness, roughness, len(rim))
    wall = nnmat.mesh(save(Surface(points, tube.triangles).capped(tube.loops), tmp_path / "capped.stl"))
    assert "Opened 2 flat cap(s)." in wall.notes and len(wall.ends) == 2
    assert wall.areas.sum() == pytest.approx(2 * np.pi * 12 * 80, rel=0.02)


def test_a_rounded_end_beside_two_flat_caps_is_found_and_a_dome_stays(tmp_path):
    trunk, branch, sac = ((0, 0, 0), (0, 0, 110), 10), ((0, 0, 35), (45, 0, 50), 6), ((-11, 0, 70), (-11, 0, 70), 13)
    surface = union(trunk, branch, sac)
    for side in 1, -1:
        divided, keep = cut(surface, 50.1 - side * (surface.points[:, 2] - 55))
        surface = divided.only(keep)
    wall = nnmat.mesh(save(surface.capped(surface.loops), tmp_path / "capped.stl"))
    assert "Opened 2 flat cap(s)." in wall.notes and len(wall.ends) == 3
    assert wall.points[:, 0].min() < -25


def test_flipped_normals_holes_and_stray_pieces_are_mended(tmp_path):
    tube, random = open_tube(), np.random.default_rng(0)
    triangles = np.where(random.random((len(tube.triangles), 1)) < 0.5, tube.triangles[:, ::-1], tube.triangles)
    speck = np.array([[0, 1, 2], [0, 2, 3], [0, 3, 1], [1, 3, 2]]) + len(tube.points)
    points = np.vstack([tube.points, 40 + np.eye(4, 3)])
    wall = nnmat.mesh(
        save(Surface(points, np.vstack([np.delete(triangles, [1000, 1500], 0), speck])), tmp_path / "t.stl")
    )
    assert len(wall.ends) == 2 and radii(wall, wall.outer) == pytest.approx(14, abs=0.1)
    assert "Drew the surface anew" in wall.notes[0]


@pytest.mark.parametrize("sac", [((0, 0, 55), 24), ((21, 0, 55), 16), ((14, 0, 55), 12)])
def test_a_dome_is_not_taken_for_an_end(sac, tmp_path):
    centre, radius = sac
    surface = union(((0, 0, 0), (0, 0, 110), 9), (centre, centre, radius))
    wall = nnmat.mesh(save(surface, tmp_path / "closed.vtp"), size="3mm")
    assert sorted(wall.points[end, 2].mean() for end in wall.ends) == pytest.approx([0, 110], abs=9)
    assert wall.points[wall.lumen, 0].max() == pytest.approx(centre[0] + radius, abs=0.5)


def test_axes_follow_each_branch_and_no_cell_inverts_in_a_tight_crotch(tmp_path):
    branches = ((0, 0, -40), (0, 0, 0), 9), ((3, 0, 0), (20, 0, 65), 6), ((-3, 0, 0), (-20, 0, 65), 6)
    wall = nnmat.mesh(save(union(*branches), tmp_path / "y.stl"))
    assert len(wall.ends) == 3 and cells.quality(wall.points, wall.cells).min() > 0
    centres = wall.points[wall.cells].mean(1)
    for a, b, radius in branches:
        a, b = np.array(a, float), np.array(b, float)
        own = (capsule(centres, a, b, radius) < 3) & (np.abs(centres[:, 2]) > 0.7 * max(abs(a[2]), abs(b[2])))
        assert np.abs(wall.axes[own, :, 1] @ cells.unit(b - a)).min() > 0.98


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd", "mha"])
def test_a_mask_keeps_its_place_and_its_width_and_loses_a_twig(suffix, tmp_path):
    spacing = np.array([0.8, 0.8, 1.5])
    origin = np.array([10.0, -20, 5])
    turn = Rotation.from_euler("x", 30, degrees=True)
    x = np.stack(np.indices((70, 60, 80))[::-1], axis=-1) * spacing
    inside = (capsule(x, (22, 24, -20), (22, 24, 85), 11) < 0) | (capsule(x, (22, 24, 45), (60, 24, 45), 1) < 0)
    image = sitk.GetImageFromArray(np.where(inside, 3, x[..., 0] > 62).astype(np.uint8))
    image.SetSpacing(spacing), image.SetOrigin(origin), image.SetDirection(turn.as_matrix().ravel())
    sitk.WriteImage(image, path := tmp_path / f"mask.{suffix}")
    with pytest.raises(nnmat.InputError, match="labels 1, 3"):
        nnmat.mesh(path)
    wall = nnmat.mesh(path, label=3, size="3mm")
    points = turn.inv().apply(wall.lumen_surface().points * ((-1, -1, 1) if "nii" in suffix else 1) - origin)
    assert np.median(np.hypot(*(points[:, :2] - (22, 24)).T)) == pytest.approx(11, abs=0.1)
    assert len(wall.ends) == 2 and "Trimmed" in wall.notes[0]


@pytest.mark.parametrize("suffix", ["vtu", "xdmf", "inp", "msh"])
def test_an_untagged_hexahedral_wall_keeps_its_cells(suffix, tmp_path):
    import meshio

    made = nnmat.aneurysm(around=20, along=24)
    mesh = meshio.Mesh(made.points, [("hexahedron", made.cells)])
    meshio.write(path := tmp_path / f"wall.{suffix}", mesh, file_format="gmsh" if suffix == "msh" else None)
    wall = nnmat.mesh(path)
    assert (wall.cells == made.cells).all() and (np.unique(wall.lumen) == np.unique(made.lumen)).all()
    assert sorted(map(sorted, wall.ends)) == sorted(map(sorted, made.ends))


def test_a_written_wall_reads_back(tmp_path):
    made = replace(nnmat.aneurysm(around=12, along=16), fields={'a<"b': np.arange(384.0)})
    made.write(tmp_path / "wall.vtu")
    wall = nnmat.mesh(tmp_path / "wall.vtu")
    assert wall.axes == pytest.approx(made.axes) and wall.fields["a__b"] == pytest.approx(np.arange(384))
    assert pyvista.read(tmp_path / "wall.vtu").n_cells == 384


def test_thickness_can_be_a_field_and_a_box_crops(tmp_path):
    tube = open_tube()
    path = save(Surface(tube.points / 10, tube.triangles), tmp_path / "t.vtp", wall=0.1 + tube.points[:, 2] / 400)
    wall = nnmat.mesh(path, unit="cm", thickness="field:wall", box=(-50, 50, -50, 50, 20, 60))
    z = wall.points[np.unique(wall.outer), 2]
    assert (z.min(), z.max()) == pytest.approx((20, 60), abs=0.1)
    assert radii(wall, wall.outer) == pytest.approx(13 + z / 40, abs=0.06)


def test_a_size_that_no_aorta_has_names_the_likely_unit(tmp_path):
    tube = open_tube()
    for scale, unit in (0.1, "cm"), (1e-3, "m"), (1e3, "um"):
        with pytest.raises(nnmat.InputError, match=f"pass --unit {unit}"):
            nnmat.mesh(save(Surface(tube.points * scale, tube.triangles), tmp_path / "t.stl"))
    mouse = save(Surface(tube.points / 20, tube.triangles), tmp_path / "mouse.stl")
    with pytest.raises(nnmat.InputError, match="--thickness"):
        nnmat.mesh(mouse, unit="mm")
    wall = nnmat.mesh(mouse, unit="mm", thickness="50um")
    assert radii(wall, wall.outer) == pytest.approx(0.65, abs=0.005)


def test_the_centreline_gives_the_diameter_along_a_bend():
    line = centreline(nnmat.aneurysm().lumen_surface())
    s = np.arctan2(line.points[:, 2], 48 - line.points[:, 0]) / np.radians(135)
    assert line.diameter == pytest.approx(28 + 16 * np.exp(-(((s - 0.45) / 0.22) ** 2)), rel=0.01)


def _crossing(path):
    tube = open_tube()
    points = tube.points.copy()
    points[:, 0] -= 32 * np.exp(-(((points[:, 2] - 40) / 12) ** 2)) * np.maximum(points[:, 0] / 12, 0) ** 4
    save(Surface(points, tube.triangles), path)


def _halved(path):
    content = save(open_tube(), path).read_bytes()
    path.write_bytes(content[: len(content) // 2])


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.stl", lambda p: p.write_bytes(b""), "empty"),
        ("a.stl", _halved, "truncated"),
        ("a.vtp", _halved, "truncated"),
        ("a.ply", _halved, "cannot be read"),
        ("a.stl", _crossing, r"near \(-\d"),
        ("a.stl", lambda p: pyvista.Sphere(radius=20).save(p), "not a vessel"),
        ("a.stl", lambda p: pyvista.Plane(i_size=50, j_size=50).triangulate().save(p), "not a vessel"),
        ("a.stl", lambda p: pyvista.Box((0, 40) * 3, level=3, quads=False).save(p), "not a vessel"),
        ("a.stl", lambda p: pyvista.ParametricTorus(40, 10).save(p), "not a vessel"),
        (
            "a.stl",
            lambda p: (
                pyvista.read(untagged(nnmat.tube(), p.with_suffix(".vtu")))
                .extract_surface(algorithm=None)
                .triangulate()
                .save(p)
            ),
            "skin of a wall",
        ),
        ("a.vtu", lambda p: pyvista.ImageData(dimensions=(5, 5, 5)).to_hexahedra().save(p), "no lumen"),
        ("a.nii.gz", lambda p: sitk.WriteImage(sitk.Image(9, 9, 9, sitk.sitkUInt8), p), "empty"),
        ("a.msh", lambda p: p.write_text("nonsense"), "cannot be read"),
        ("a.docx", lambda p: p.write_text("nonsense"), "not a known kind"),
    ],
)
def test_a_bad_geometry_gets_one_clear_message(name, make, message, tmp_path, capfd):
    make(tmp_path / name)
    capfd.readouterr()
    with pytest.raises(nnmat.InputError, match=f"{name}: .*{message}"):
        nnmat.mesh(tmp_path / name)
    assert capfd.readouterr() == ("", "")
