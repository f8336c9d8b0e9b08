"""Geometry files as other programs save them."""

from dataclasses import replace

import gmsh
import meshio
import nibabel
import numpy as np
import pytest
import pyvista
import SimpleITK as sitk
from dolfinx import fem, io, mesh
from mpi4py import MPI
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from shapes import untagged

import nnmat
from nnmat.meshes.io.domain import dolfinx_mesh

WALL = nnmat.aneurysm(around=12, along=10, bend=30)
SAC = WALL.points[WALL.cells, 2].mean(1) > 50


def grid(**cell_data):
    made = pyvista.UnstructuredGrid({pyvista.CellType.HEXAHEDRON: WALL.cells}, WALL.points)
    made.cell_data.update(cell_data)
    return made


def matched(wall, expected=WALL, points=None):
    """For each expected cell, the wall's cell in the same place."""
    points = expected.points if points is None else points
    gaps, rows = KDTree(wall.points[wall.cells].mean(1)).query(points[expected.cells].mean(1))
    assert (len(wall.cells), len(wall.points), len(wall.ends)) == (len(expected.cells), len(points), 2)
    assert gaps.max() < 1e-4
    return rows


@pytest.mark.parametrize("suffix", ["vtu", "xdmf", "inp"])
@pytest.mark.parametrize("seed", range(4))
def test_every_writer_keeps_cells_tags_axes_and_coordinates(suffix, seed, tmp_path):
    random = np.random.default_rng(seed)
    made = nnmat.aneurysm(around=int(random.integers(12, 20)), along=12, bend=random.uniform(0, 60), layers=1 + seed)
    points = Rotation.random(rng=random).apply(made.points) + random.normal(0, 300, 3)
    cells = made.cells[:, [(0, 1, 2, 6), (0, 2, 3, 6), (0, 3, 7, 6), (0, 7, 4, 6), (0, 4, 5, 6), (0, 5, 1, 6)]]
    block = ("tetra", cells.reshape(-1, 4)) if seed % 2 else ("hexahedron", made.cells)
    meshio.write(tmp_path / "in.vtu", meshio.Mesh(points, [block]))
    count = len(block[1])
    fields = {"region": random.integers(1, 5, count), "plaque": random.integers(0, 2, count)}
    made = replace(nnmat.mesh(tmp_path / "in.vtu"), fields=fields, axes=Rotation.random(count, rng=random).as_matrix())
    made.write(tmp_path / f"wall.{suffix}")
    wall = nnmat.mesh(tmp_path / f"wall.{suffix}")
    assert (wall.cells == made.cells).all() and wall.points == pytest.approx(made.points, abs=1e-9)
    assert wall.axes == pytest.approx(made.axes, abs=1e-9) and len(wall.lumen) == len(made.lumen)
    assert all((wall.fields[name] == values).all() for name, values in fields.items())


def inp(*lines):
    return "\n".join(line if isinstance(line, str) else "\n".join(line) for line in lines) + "\n"


def numbered(table, first=1, step=1):
    return [", ".join(map(str, [first + step * i, *row])) for i, row in enumerate(table.tolist())]


def test_an_abaqus_assembly_is_read_whole_and_in_place(tmp_path):
    elements, last = numbered(7 + 2 * WALL.cells, 100), np.flatnonzero(SAC) + 100
    (tmp_path / "nodes.txt").write_text(inp(numbered(WALL.points, 7, 2)))
    text = inp(
        "*Heading\n a title, with a comma\n** Job name: aorta\n*Preprint, echo=NO\n*Part, name=Unused\n*End Part",
        '*part, name="Aortic wall"\n*node\n*Include, input=nodes.txt\n*Element,\n type=c3d8rh',
        elements[:50],
        "** a comment",
        [line.replace(", ", ",\n", 3) for line in elements[50:90]],
        "*ELEMENT, TYPE=C3D8I, ELSET=Rest",
        elements[90:],
        "*Elset, elset=first, generate\n100, 108, 2\n*Elset, elset=both\nfirst, 101,\n*End Part\n*Assembly, name=A",
        '*Instance, name=W-1, part="Aortic wall"\n10., 0., -5.\n1., 2., 0., 1., 2., 1., 90.\n*End Instance',
        "*Node\n1, 999., 0., 0.\n*Elset, elset=Sac, instance=W-1",
        map(str, last),
        "*Elset, elset=one\nW-1.103\n*End Assembly\n*Step\n*Static\n1., 1.\n*Node Output\nU\n*End Step",
    )
    (tmp_path / "job.inp").write_bytes(text.replace("\n", "\r\n").encode())
    x, y, z = (WALL.points + (10, 0, -5)).T
    wall = nnmat.mesh(tmp_path / "job.inp")
    rows = matched(wall, points=np.column_stack([1 - (y - 2), 2 + (x - 1), z]))
    members = {name: np.flatnonzero(wall.fields[name][rows]).tolist() for name in ("sac", "both", "rest", "one")}
    assert members == {
        "sac": np.flatnonzero(SAC).tolist(),
        "both": [0, 1, 2, 4, 6, 8],
        "rest": list(range(90, len(rows))),
        "one": [3],
    }


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("*ELEMENT, TYPE=B31\n9001, 1, 2", "line .*type B31"),
        ("*NODE\n9001, 0, 0, 0\n*ELEMENT, TYPE=S3\n9001, 1, 2, 9001", r"triangle cells near \(0, 0, 0\)"),
        ("*ELEMENT, TYPE=C3D6\n9001, 1, 2, 14, 133, 134, 146", "240 hexahedron, 1 wedge"),
        ("*ELEMENT, TYPE=C3D8\n9001, 1, 2, 3", "has 8 nodes"),
        ("*ELEMENT, TYPE=C3D8\n9001, 1, 2, 3, 4, 5, 6, 7, 8888", "node 8888"),
        ("*NGEN\n1, 5", r"\*NGEN: this keyword is not read"),
        ("*SYSTEM\n1., 0., 0.", r"\*SYSTEM"),
        ("*INCLUDE, INPUT=absent.inp", "absent.inp is missing"),
        ("*INCLUDE, INPUT=job.inp", "includes itself"),
    ],
)
def test_what_an_input_file_has_and_we_cannot_use_is_named(more, message, tmp_path):
    text = inp("*NODE", numbered(WALL.points), "*ELEMENT, TYPE=C3D8", numbered(WALL.cells + 1), more)
    (tmp_path / "job.inp").write_text(text)
    with pytest.raises(nnmat.InputError, match=message):
        nnmat.mesh(tmp_path / "job.inp")


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.vtu", {"compression": kind}) for kind in ("lz4", "lzma")] + [("a.vtk", {"binary": b}) for b in (True, False)],
)
def test_vtk_files_are_read_in_any_compression(name, options, tmp_path):
    grid(region=1 + SAC).save(tmp_path / name, **options)
    wall = nnmat.mesh(tmp_path / name)
    assert (wall.fields["region"][matched(wall)] == 1 + SAC).all()
    (tmp_path / name).write_bytes((content := (tmp_path / name).read_bytes())[: len(content) * 3 // 4])
    with pytest.raises(nnmat.InputError, match="truncated"):
        nnmat.mesh(tmp_path / name)


def test_the_pieces_of_a_parallel_run_are_joined(tmp_path):
    for name, rows in ("a", SAC), ("b", ~SAC):
        grid(region=1 + SAC).extract_cells(rows).save(tmp_path / f"{name}.vtu")
    (tmp_path / "all.pvtu").write_text(
        '<VTKFile type="PUnstructuredGrid"><PUnstructuredGrid GhostLevel="0">'
        '<PCellData><PDataArray type="Int64" Name="region"/></PCellData>'
        '<PPoints><PDataArray type="Float64" NumberOfComponents="3"/></PPoints>'
        '<Piece Source="a.vtu"/><Piece Source="b.vtu"/></PUnstructuredGrid></VTKFile>'
    )
    wall = nnmat.mesh(tmp_path / "all.pvtu")
    assert (wall.fields["region"][matched(wall)] == 1 + SAC).all()
    (tmp_path / "b.vtu").unlink()
    with pytest.raises(nnmat.InputError, match="a piece"):
        nnmat.mesh(tmp_path / "all.pvtu")


@pytest.mark.parametrize("form", ["xdmf", "pvd"])
def test_dolfinx_files_keep_their_tags(form, tmp_path):
    domain = dolfinx_mesh(MPI.COMM_SELF, WALL.points, WALL.cells)
    marked = np.flatnonzero(SAC[domain.topology.original_cell_index]).astype(np.int32)
    field = fem.Function(fem.functionspace(domain, ("DG", 0)), name="stiffness")
    field.x.array[marked] = 2
    with (io.XDMFFile if form == "xdmf" else io.VTKFile)(MPI.COMM_SELF, tmp_path / f"m.{form}", "w") as file:
        if form == "xdmf":
            file.write_mesh(domain)
            file.write_meshtags(mesh.meshtags(domain, 3, marked, 2), domain.geometry)
            domain.topology.create_connectivity(2, 3)
            facets = mesh.meshtags(domain, 2, np.arange(9, dtype=np.int32), 5)
            facets.name = "facets"
            file.write_meshtags(facets, domain.geometry)
        file.write_function(field)
    wall = nnmat.mesh(tmp_path / f"m.{form}")
    for name in ["stiffness", "cell_tags"][: 1 + (form == "xdmf")]:
        assert (wall.fields[name][matched(wall)] == 2 * SAC).all()


def gmsh_cylinder(path, *, hollow, filled, scale=1.0, order=1):
    gmsh.initialize(interruptible=False)
    gmsh.option.setNumber("General.Terminal", 0)
    outer, inner = ((3, gmsh.model.occ.addCylinder(0, 0, 0, 0, 0, 40 * scale, r * scale)) for r in (14, 12))
    volumes = gmsh.model.occ.fragment([outer], [inner])[0]
    blood, wall = sorted(volumes, key=lambda volume: -gmsh.model.occ.getMass(*volume))
    gmsh.model.occ.remove([blood] * (not filled) + [wall] * (not hollow), recursive=True)
    gmsh.model.occ.addPoint(0, 0, -9)
    gmsh.model.occ.synchronize()
    if hollow:
        gmsh.model.addPhysicalGroup(3, [wall[1]], 7, "media")
    for option, value in {"MeshSizeMax": 3 * scale, "SaveAll": 1, "ElementOrder": order}.items():
        gmsh.option.setNumber(f"Mesh.{option}", value)
    gmsh.model.mesh.generate(3)
    gmsh.write(str(path))
    gmsh.finalize()
    return path


def test_a_gmsh_wall_saved_with_all_its_elements_keeps_its_group(tmp_path):
    wall = nnmat.mesh(gmsh_cylinder(tmp_path / "w.msh", hollow=True, filled=False, order=2))
    assert len(wall.ends) == 2 and (wall.fields["gmsh:physical"] == 7).all() and wall.fields["media"].all()


def test_a_filled_mesh_is_the_lumen(tmp_path):
    path = gmsh_cylinder(tmp_path / "blood.msh", hollow=False, filled=True, scale=1e-3)
    with pytest.raises(nnmat.InputError, match="--unit m"):
        nnmat.mesh(path)
    wall = nnmat.mesh(path, unit="m", thickness="1mm")
    assert np.hypot(*wall.points[wall.outer.ravel(), :2].T) == pytest.approx(13, abs=0.2)


def test_blood_and_wall_in_one_mesh_are_not_taken_for_a_wide_lumen(tmp_path):
    path = gmsh_cylinder(tmp_path / "both.msh", hollow=True, filled=True)
    with pytest.raises(nnmat.InputError, match="--label"):
        nnmat.mesh(path)
    assert np.median(nnmat.mesh(path, label="media").thickness) == pytest.approx(2, abs=0.1)


def test_a_gmsh_script_is_never_run(tmp_path):
    script = f'Printf("ran") > "{tmp_path / "ran"}";\n'
    (tmp_path / "script.msh").write_text(script)
    with pytest.raises(nnmat.InputError, match="MeshFormat"):
        nnmat.mesh(tmp_path / "script.msh")
    (tmp_path / "w.msh.opt").write_text(script)
    nnmat.mesh(gmsh_cylinder(tmp_path / "w.msh", hollow=True, filled=False))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd"])
def test_a_tilted_gantry_does_not_bend_the_vessel(suffix, tmp_path):
    affine = np.array([[1, 0, 0, -16], [0, 1, 0.35, -26], [0, 0, 1, 0], [0, 0, 0, 1.0]])
    x, y, _ = np.einsum("ij,j...->i...", affine[:3, :3], np.indices((32, 52, 50))) + affine[:3, 3, None, None, None]
    voxels, path = (np.hypot(x, y) < 10).astype(np.uint8), tmp_path / f"m.{suffix}"
    if suffix == "nrrd":
        header = "NRRD0004\ntype: uchar\ndimension: 3\nspace: LPS\nsizes: 32 52 50\nencoding: raw\n"
        header += "space directions: (1,0,0) (0,1,0) (0,0.35,1)\nspace origin: (-16,-26,0)\n\n"
        path.write_bytes(header.encode() + voxels.tobytes("F"))
    else:
        nibabel.save(nibabel.Nifti1Image(voxels, affine), path)
    assert np.hypot(*nnmat.mesh(path, size="3mm").lumen_surface().points[:, :2].T) == pytest.approx(10, abs=0.5)


def test_slicer_segments_overlap_and_are_chosen_by_name(tmp_path):
    _, y, x = np.indices((40, 30, 44))
    layers = [np.hypot(x - 22, y - 15) < 8, 2 * (np.hypot(x - 14, y - 15) < 10) + (x > 38)]
    image = sitk.GetImageFromArray(np.stack(layers, axis=-1).astype(np.uint8), isVector=True)
    for i, (name, layer, value) in enumerate([("Spine", 0, 1), ("Vein", 1, 1), ("Aorta", 1, 2)]):
        for key, text in {"Name": name, "Layer": layer, "LabelValue": value}.items():
            image.SetMetaData(f"Segment{i}_{key}", str(text))
    sitk.WriteImage(image, tmp_path / "m.nrrd")
    path = (tmp_path / "m.nrrd").rename(tmp_path / "scan.nii.gz.seg.nrrd")
    for label in 1, "liver":
        with pytest.raises(nnmat.InputError, match="segments Spine, Vein, Aorta"):
            nnmat.mesh(path, label=label)
    points = nnmat.mesh(path, label="aorta", ignore="spine", size="3mm").lumen_surface().points
    assert np.hypot(*(points[:, :2] - (14, 15)).T) == pytest.approx(10, abs=0.5)


def test_a_file_s_own_axes_are_used_when_named_and_mentioned_when_not(tmp_path):
    around, along = WALL.axes[..., 0], WALL.axes[..., 1]
    first, second = 0.96 * around + 0.28 * along, 0.96 * along - 0.28 * around
    fields = {"e1": [first], "e2": [second], "a": [0.8 * first + 0.6 * second], "b": [0.6 * second - 0.8 * first]}
    path = untagged(WALL, tmp_path / "w.vtu", cell_data=fields)
    assert "e1, e2, a, b went unused" in nnmat.mesh(path).notes[-1]
    for options in {"circumferential": "E1"}, {"axial": "e2"}, {"fibres": ("a", "b")}:
        assert np.median(np.abs((nnmat.mesh(path, **options).axes[..., 0] * first).sum(1))) > 0.995
    with pytest.raises(nnmat.InputError, match='no vector field "f0"; it has e1'):
        nnmat.mesh(path, circumferential="f0")
