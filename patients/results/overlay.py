"""A result where the scan is: the wall's surface for 3D Slicer, and its stress on the segmentation's own grid."""

from pathlib import Path

import numpy as np

from nnmat.meshes import cells as topology
from nnmat.meshes.io.source import Grid
from nnmat.meshes.wall.wall import Wall
from nnmat.patients.results.fields import WallFields
from nnmat.patients.results.registry import FIELDS

SAMPLING = 0.6  # of a voxel, between the points at which the wall is sampled, so that no voxel inside it is missed


def write_surface(path: Path, fields: WallFields) -> None:
    """The wall's inner surface as legacy VTK. Slicer reads the frame from its title, and takes LPS if there is none."""
    triangles = topology.triangulated(fields.faces)
    frame = f" SPACE={fields.frame}" if fields.frame else ""
    with path.open("wb") as file:

        def block(title: str, values: np.ndarray, kind: str) -> None:
            file.write(title.encode() + b"\n" + values.astype(kind).tobytes() + b"\n")

        file.write(
            f"# vtk DataFile Version 4.2\nnnmat, mm.{frame} {fields.footnote}\nBINARY\nDATASET POLYDATA\n".encode()
        )
        block(f"POINTS {len(fields.points)} float", fields.points, ">f4")
        block(f"POLYGONS {len(triangles)} {4 * len(triangles)}", np.insert(triangles, 0, 3, axis=1), ">i4")
        at_points = topology.mean_at(fields.faces, np.column_stack([*fields.values.values()]), len(fields.points))
        names = [FIELDS[name].key(name) for name in fields.values]
        block(f"POINT_DATA {len(at_points)}\nSCALARS {names[0]} float\nLOOKUP_TABLE default", at_points[:, 0], ">f4")
        file.write(f"FIELD FieldData {len(names) - 1}\n".encode())
        for name, values in zip(names[1:], at_points.T[1:]):
            block(f"{name} 1 {len(values)} float", values, ">f4")


def _voxels(wall: Wall, stress: np.ndarray, grid: Grid, scale: float) -> np.ndarray:
    """The wall-mean stress, in whole kPa, in each voxel that the wall passes through, and 0 elsewhere."""
    to_voxels = np.linalg.inv(grid.affine)
    corners = (wall.points / scale @ to_voxels[:3, :3].T + to_voxels[:3, 3])[wall.cells[wall.in_wall]]
    volume = np.zeros(grid.shape, np.uint16, order="F" if grid.suffix == ".nii.gz" else "C")
    values = np.clip(np.rint(stress[wall.foot[wall.in_wall]]), 1, 2**16 - 1)
    counts = np.ceil(np.abs(corners[:, [2, 2, 4]] - corners[:, [0, 0, 0]]).max(2) / SAMPLING).astype(int)
    box = np.array([(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))])
    for count in np.unique(counts, axis=0):
        steps = (np.indices(count).reshape(3, -1).T + 0.5) / count
        own = (counts == count).all(1)
        voxels = np.rint(np.abs(1 - box - steps[:, None]).prod(2) @ corners[own]).astype(int)
        inside = ((voxels >= 0) & (voxels < grid.shape)).all(2)
        volume[*voxels[inside].T] = np.broadcast_to(values[own, None], inside.shape)[inside]
    return volume


def write_volume(folder: Path, wall: Wall, stress: np.ndarray, scale: float) -> None:
    """stress_kPa.nii.gz for a NIfTI, and stress_kPa.nrrd for any other segmentation. `scale` is its unit in mm."""
    if not (grid := wall.grid):
        return
    volume, path = _voxels(wall, stress, grid, scale), folder / f"stress_kPa{grid.suffix}"
    affine = np.diag([scale] * 3 + [1]) @ grid.affine
    if grid.suffix == ".nii.gz":
        import nibabel

        image = nibabel.Nifti1Image(volume, affine)
        image.header.set_xyzt_units("mm")
        image.to_filename(path)
        return
    import nrrd

    space = {"space": "left-posterior-superior"} if wall.frame else {"space dimension": 3}
    header = space | {"space directions": affine[:3, 2::-1].T, "space origin": affine[:3, 3], "kinds": ["domain"] * 3}
    nrrd.write(str(path), volume, header, index_order="C", compression_level=1)
