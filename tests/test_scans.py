"""Scans as clinics have them, and the result back on the image."""

import tracemalloc

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
import pyvista
import SimpleITK as sitk
from pydicom import Dataset
from shapes import lofted, mask, save, union

import nnmat
from nnmat.cli import main
from nnmat.meshes import cells
from nnmat.meshes.io.images import read_image
from nnmat.meshes.surface.triangles import Surface, contour
from nnmat.verification.references import damage

LOW, STEP, RAS = np.array([5.0, -50, 100]), np.array([1.0, 1.2, 1.5]), np.array([-1, -1, 1])
X, Y, Z = (low + step * i for low, step, i in zip(LOW, STEP, np.ogrid[:64, :52, :64]))
AXIS = np.hypot(X - 36, Y + 19)
OUTER = 11 + 12 * np.exp(-(((Z - 147) / 18) ** 2)) > AXIS
LUMEN = OUTER & (np.hypot(X - 36 - 8 * np.exp(-(((Z - 147) / 18) ** 2)), Y + 19) < 11)
AFFINE = np.block([[np.diag(STEP), LOW[:, None]], [np.eye(4)[3:]]])


def nifti(path, voxels):
    nibabel.Nifti1Image(voxels.astype(np.uint8), np.diag([*RAS, 1]) @ AFFINE).to_filename(path)
    return path


def slicer(path, voxels, *names, scale=1, **header):
    for i, name in enumerate(names):
        header |= {f"Segment{i}_Name": name, f"Segment{i}_LabelValue": i + 1, f"Segment{i}_Layer": 0}
    header |= {"space": "LPS", "space directions": np.diag(STEP) / scale, "space origin": LOW / scale}
    nrrd.write(str(path), voxels.astype(np.uint8), header)
    return path


def dicom_seg(path, voxels):
    def item(**values):
        (one := Dataset()).update(values)
        return [one]

    frames = [item(PlanePositionSequence=item(ImagePositionPatient=[*LOW[:2], z]))[0] for z in Z.ravel()[::-1].tolist()]
    (file,) = item(
        SOPClassUID=pydicom.uid.SegmentationStorage, SOPInstanceUID="1.2.3", Modality="SEG", SegmentationType="BINARY",
        PatientName="Secret^Name", PatientID="SecretID", Rows=voxels.shape[1], Columns=voxels.shape[0],
        NumberOfFrames=len(frames), BitsAllocated=1, BitsStored=1, HighBit=0, SamplesPerPixel=1, PixelRepresentation=0,
        PhotometricInterpretation="MONOCHROME2", PixelData=pydicom.pixels.pack_bits(voxels.T[::-1].astype(np.uint8)),
        SegmentSequence=item(SegmentNumber=1, SegmentLabel="Aorta"), PerFrameFunctionalGroupsSequence=frames,
        SharedFunctionalGroupsSequence=item(
            PlaneOrientationSequence=item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
            PixelMeasuresSequence=item(PixelSpacing=[STEP[1], STEP[0]]),
            SegmentIdentificationSequence=item(ReferencedSegmentNumber=1),
        ),
    )  # fmt: skip
    file.file_meta = pydicom.dataset.FileMetaDataset()
    file.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    file.save_as(path, enforce_file_format=True)
    return path


def stl(frame):
    def write(path, voxels):
        padded = AFFINE @ np.block([[np.eye(3), -np.ones((3, 1))], [np.eye(4)[3:]]])
        surface = contour(np.pad(voxels, 1).astype(np.float32) - 0.5, padded)
        save(Surface(surface.points * (RAS if frame == "RAS" else 1), surface.triangles), path)
        path.write_bytes(f"3D Slicer output. SPACE={frame}".encode().ljust(80) + path.read_bytes()[80:])
        return path

    return write


FORMS = {"a.nii.gz": nifti, "b.nrrd": slicer, "c.dcm": dicom_seg, "lps.stl": stl("LPS"), "ras.stl": stl("RAS")}


@pytest.mark.parametrize("first", range(5))
def test_one_patient_in_any_two_forms_has_one_thrombus_in_one_place(first, tmp_path):
    inner = list(FORMS)[first]
    for outer in (list(FORMS) * 2)[first + 1 : first + 3]:
        paths = FORMS[inner](tmp_path / inner, LUMEN), FORMS[outer](tmp_path / f"outer_{outer}", OUTER)
        wall = nnmat.mesh(paths[0], outer=paths[1], size=4)
        assert wall.frame == ("RAS" if inner in ("a.nii.gz", "ras.stl") else "LPS")
        thickest = wall.points[wall.lumen[wall.thrombus.thickness.argmax()]].mean(0)
        assert thickest * (RAS if wall.frame == "RAS" else 1) == pytest.approx((13, -19, 147), abs=6)
        assert wall.thrombus.volume == pytest.approx((OUTER & ~LUMEN).sum() * STEP.prod(), rel=0.07)


@pytest.mark.parametrize("name", ["a.nii.gz", "c.dcm"])
def test_the_result_lies_on_the_scan_and_names_no_patient(name, tmp_path):
    out = tmp_path / "o"
    assert main(["stress", str(FORMS[name](tmp_path / name, OUTER)), "--size", "4mm", "-o", str(out)]) == 0
    image = sitk.ReadImage(next(out.glob("stress_kPa.*")))  # ITK, as in Slicer, gives every image in LPS
    assert np.allclose([image.GetOrigin(), image.GetSpacing(), image.GetSize()], [LOW, STEP, OUTER.shape])
    stress, surface = sitk.GetArrayFromImage(image).T, pyvista.read(out / "wall_surface.vtk")
    depth = (AXIS - 11 - 12 * np.exp(-(((Z - 147) / 18) ** 2)))[stress > 0]
    assert np.median(depth) == pytest.approx(1, abs=0.4) and np.abs(depth - 1).max() < 3
    frame = "RAS" if name == "a.nii.gz" else "LPS"
    assert f"SPACE={frame}".encode() in (out / "wall_surface.vtk").read_bytes().split(b"\n")[1]
    assert surface.center[:2] * (RAS[:2] if frame == "RAS" else np.ones(2)) == pytest.approx((36, -19), abs=0.5)
    assert surface.active_scalars.max() == pytest.approx(stress.max(), rel=0.05)
    assert not any(b"Secret" in file.read_bytes() for file in out.iterdir() if file.is_file())


def test_units_slopes_commas_and_folders_give_the_clean_files_wall(tmp_path):
    clean = nnmat.mesh(slicer(tmp_path / "clean.nrrd", OUTER), size=4)
    image = nibabel.Nifti1Image(OUTER * np.float32(1.00000006), AFFINE)
    image.to_filename(tmp_path / "slope.nii.gz")
    (folder := tmp_path / "structures").mkdir()
    for name, part in {
        "aorta": OUTER & (Z > 120),
        "iliac_artery_left": OUTER & (Z <= 120),
        "liver": (AXIS > 35) & (Z > 0),
    }.items():
        nifti(folder / f"{name}.nii.gz", part)
    halves = OUTER * np.where(abs(X - 40) < 1, 0, 1 + (X > 40))
    for path, options in (
        (slicer(tmp_path / "cm.nrrd", OUTER, scale=10, **{"space units": ["cm"] * 3}), {}),
        (
            slicer(tmp_path / "comma.seg.nrrd", OUTER + 2 * (AXIS > 35), "Aorta, lumen", "Bone"),
            {"label": "Aorta, lumen"},
        ),
        (slicer(tmp_path / "dissection.seg.nrrd", halves, "True lumen", "false_lumen"), {}),
        (tmp_path / "slope.nii.gz", {}),
        (folder, {}),
    ):
        assert nnmat.mesh(path, size=4, **options).outer_diameter.max() == pytest.approx(
            clean.outer_diameter.max(), abs=0.2
        )


def test_a_crescent_is_used_if_its_name_says_thrombus_and_is_asked_about_if_not(tmp_path):
    labels = OUTER * (1 + (X > 50))
    wall = nnmat.mesh(slicer(tmp_path / "a.seg.nrrd", labels, "lumen", "Thrombus"), label="lumen", size=4)
    assert wall.thrombus.volume == pytest.approx((labels == 2).sum() * STEP.prod(), rel=0.1)
    with pytest.raises(nnmat.InputError, match=r"--thrombus 2 .* --ignore 2"):
        nnmat.mesh(slicer(tmp_path / "b.nrrd", labels), label=1)


def test_an_sform_that_contradicts_the_voxels_size_is_named(tmp_path):
    image = nibabel.Nifti1Image(OUTER.astype(np.uint8), None)
    image.header.set_zooms((0.8, 0.8, 1))
    image.header.set_sform(np.eye(4), 1)
    image.to_filename(tmp_path / "s.nii")
    with pytest.raises(nnmat.InputError, match=r"sform has voxels of 1 x 1 x 1, but its pixdim of 0.8"):
        nnmat.mesh(tmp_path / "s.nii")


@pytest.mark.parametrize("kind", damage.KINDS)
def test_a_damaged_surface_gives_the_clean_ones_wall(kind, tmp_path):
    sac = lofted(lambda turn, z: 11 + 10 * np.exp(-((z / 16) ** 2)), 80, along=50)
    wall = nnmat.mesh(damage.save_damaged(sac, [kind], 1, tmp_path / "d.stl"), size=4)
    clean = nnmat.mesh(save(sac, tmp_path / "clean.stl"), size=4)
    assert len(wall.ends) == 2 and wall.outer_diameter.max() == pytest.approx(clean.outer_diameter.max(), abs=0.2)
    assert cells.length(sac.closest(points := wall.lumen_surface().points)[1] - points).max() < 0.5


def test_solids_that_were_never_united_are_one_vessel(tmp_path):
    tube, ball = union(((0, 0, -50), (0, 0, 50), 9)), union(((0, 0, 0), (0, 0, 0), 20))
    both = Surface(
        np.vstack([tube.points, ball.points]), np.vstack([tube.triangles, ball.triangles + len(tube.points)])
    )
    wall = nnmat.mesh(save(both, tmp_path / "b.stl"), size=4)
    assert len(wall.ends) == 2 and wall.outer_diameter.max() == pytest.approx(40, abs=0.5)


def test_a_flattened_lumen_has_two_ends(tmp_path):
    def inside(x, y, z):
        return (np.hypot(x / 13, y / np.interp(z, (40, 80), (4.5, 13))) < 1) & (z > 0) & (z < 130)

    assert len(nnmat.mesh(mask(tmp_path / "f.nrrd", inside, (-16, -16, -3), (16, 16, 133)), size=4).ends) == 2


def test_an_abaqus_file_keeps_thrombus_shares_and_names(tmp_path):
    wall = nnmat.mesh(slicer(tmp_path / "a.nrrd", OUTER * (2 - LUMEN)), label=1, thrombus=2, size=4)
    wall.fields["2nd layer"] = (wall.depth > 0.5).astype(np.int8)
    wall.write(path := tmp_path / "sac.inp")
    again = nnmat.mesh(path)
    assert again.frame == "LPS" and again.fields["wall"].sum() == wall.in_wall.sum() and "set_2nd_layer" in again.fields
    assert np.sort(again.fields["solid_share"]) == pytest.approx(np.sort(wall.fields["solid_share"]))


def test_an_abaqus_orientation_gives_the_axes(tmp_path):
    (tube := nnmat.tube(around=24, along=8)).write(path := tmp_path / "t.inp")
    cards = (
        "*Orientation, name=o, system=CYLINDRICAL\n0,0,0, 0,0,1\n1, 20.\n*Solid Section, elset=wall, orientation=o\n"
    )
    path.write_text(path.read_text().partition("*DISTRIBUTION")[0] + cards)
    cosines = np.abs(nnmat.mesh(path).axes.mT @ tube.axes)
    assert cosines[:, 0, 0] == pytest.approx(np.cos(np.radians(20))) and cosines[:, 2, 2] == pytest.approx(1)


def test_a_shred_that_can_be_seen_through_an_open_end_is_no_wall(tmp_path):
    tube = lofted(lambda turn, z: 10 + 0 * z, 60, along=40)
    corners = tube.points[tube.triangles]
    shred = corners[cells.length(corners.mean(1) - (10, 0, 25)) < 4] - (1, 0, 0)
    wall = nnmat.mesh(
        damage.save_damaged(tube, [lambda own, _: np.vstack([own, shred])], 0, tmp_path / "d.stl"), size=3
    )
    assert np.hypot(*wall.lumen_surface().points[:, :2].T) == pytest.approx(10, abs=0.3)


def test_stray_voxels_in_opposite_corners_take_no_memory(tmp_path):
    voxels = np.zeros((200, 200, 200), np.uint8)
    voxels[90:110, 90:110, 90:110] = voxels[0, 0, 0] = voxels[-1, -1, -1] = 1
    (segment,) = read_image(nifti(tmp_path / "a.nii.gz", voxels)).segments
    tracemalloc.start()
    found, peak = segment.voxels(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 8002 and voxels[*found.T].all() and peak < voxels.nbytes / 8
