"""Synthetic geometries in the forms that users bring."""

import meshio
import numpy as np
import pyvista
import SimpleITK as sitk

import nnmat
from nnmat.meshes.surface.triangles import Surface


def open_tube(radius=12.0, length=80.0):
    return nnmat.tube(radius=radius, length=length, around=72, along=40).lumen_surface()


def save(surface, path, **point_data):
    data = pyvista.PolyData.from_regular_faces(surface.points, surface.triangles)
    data.point_data.update(point_data)
    data.save(path)
    return path


def capsule(x, a, b, radius):
    """The signed distance to a tube with round ends."""
    a, b = np.array(a, float), np.array(b, float)
    share = np.clip((x - a) @ (b - a) / max((b - a) @ (b - a), 1e-9), 0, 1)
    return np.linalg.norm(x - a - share[..., None] * (b - a), axis=-1) - radius


def union(*capsules, spacing=1.2):
    """The closed surface of some (start, stop, radius) capsules."""
    ends = np.array([end for a, b, _ in capsules for end in (a, b)], float)
    margin = max(radius for *_, radius in capsules) + 3.1
    shape = ((np.ptp(ends, axis=0) + 2 * margin) / spacing).astype(int) + 2
    grid = pyvista.ImageData(dimensions=shape, spacing=[spacing] * 3, origin=ends.min(0) - margin)
    grid["distance"] = np.min([capsule(np.array(grid.points), *one) for one in capsules], axis=0)
    contour = grid.contour([0.0])
    return Surface(np.array(contour.points, float), contour.regular_faces.astype(np.int64))


def tetrahedral_tube(path, radius=12.0, length=80.0, size=2.5):
    import gmsh

    gmsh.initialize(interruptible=False)
    gmsh.option.setNumber("General.Terminal", 0)
    outer, inner = (gmsh.model.occ.addCylinder(0, 0, 0, 0, 0, length, r) for r in (radius + 2, radius))
    gmsh.model.occ.cut([(3, outer)], [(3, inner)])
    gmsh.model.occ.synchronize()
    gmsh.option.setNumber("Mesh.MeshSizeMax", size)
    gmsh.model.mesh.generate(3)
    gmsh.write(str(path))
    gmsh.finalize()
    return path


def untagged(wall, path, **options):
    meshio.write(path, meshio.Mesh(wall.points, [("hexahedron", wall.cells)], **options))
    return path


def mask(path, inside, low, high, spacing=(0.8, 0.8, 1.0)):
    """Save the voxels of a box at whose centres `inside(x, y, z)` holds."""
    z, y, x = np.meshgrid(*(np.arange(low[i], high[i], spacing[i]) for i in (2, 1, 0)), indexing="ij")
    image = sitk.GetImageFromArray(inside(x, y, z).astype(np.uint8))
    image.SetSpacing(spacing), image.SetOrigin(np.array(low, float))
    sitk.WriteImage(image, path)
    return path


def lofted(radius, length=120.0, around=64, along=70):
    """The open surface with `radius(turn, z)` about the z axis, from z = -length / 2 to length / 2."""
    tube = nnmat.tube(radius=1, thickness=0.1, length=length, around=around, along=along).lumen_surface()
    x, y, z = (tube.points - (0, 0, length / 2)).T
    r = radius(np.arctan2(y, x), z)
    return Surface(np.column_stack([r * x, r * y, z]), tube.triangles)
