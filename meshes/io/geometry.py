"""Any geometry file, by its suffix. Each reader is loaded only when it is needed."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from copy import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nnmat.errors import InputError, reading
from nnmat.meshes.io.source import Content, Sac, Source, assembled, turned
from nnmat.meshes.surface.triangles import Surface
from nnmat.options import Settings

if TYPE_CHECKING:
    from nnmat.meshes.io.images import Image

MASKS = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".dcm")
VTK = (".stl", ".obj", ".vtp", ".pvtp", ".vtu", ".pvtu", ".vtk", ".pvd")
SUFFIXES = (*VTK, ".ply", ".msh", ".xdmf", ".xmf", ".inp", *MASKS)
REFERRING = (".inp", ".pvtp", ".pvtu", ".pvd", ".xdmf", ".xmf", ".nhdr", ".mhd")
DATA = (".h5", ".raw", ".zraw", ".gz", ".vtu", ".vtp")
_REFERENCE = re.compile(
    r'(?i)input\s*=\s*"?([^,"\n]+)|(?:source|file)="([^"]+)|>\s*([^<>:\n]+):/|data ?file\s*[:=](.+)'
)
MAX_BYTES = 2e9


@contextmanager
def _in_ascii(path: Path) -> Iterator[Path]:
    """The file under a name that C++ libraries take in any locale, beside links to the files that it may refer to."""
    if str(path).isascii():
        yield path
        return
    with tempfile.TemporaryDirectory() as name:
        alias = Path(name) / ("geometry" + next(suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)))
        for entry in path.absolute().parent.iterdir():
            if entry.name != alias.name:
                os.symlink(entry, alias.with_name(entry.name))
        alias.symlink_to(path.absolute())
        yield alias


def _masks_in(folder: Path) -> dict[str, Path]:
    """By the names of their structures."""
    files = [
        path for path in sorted(folder.iterdir()) if path.name.lower().endswith(MASKS[:-1]) and path.name[0] != "."
    ]
    return {Path(path.name.removesuffix(".gz")).stem: path for path in files}


def is_geometry(path: Path) -> bool:
    """Whether a file is of a known kind, or a folder holds masks."""
    return bool(_masks_in(path)) if path.is_dir() else path.is_file() and path.name.lower().endswith(SUFFIXES)


def files_of(path: Path | None) -> list[Path]:
    """A file, if it exists, and those that it refers to: includes, pieces and data files."""
    if path and path.is_dir():
        return list(_masks_in(path).values())
    found = [path] if path and path.is_file() else []
    for file in found:
        if file.stat().st_size > MAX_BYTES or (file == path and not file.name.lower().endswith(REFERRING)):
            break
        text = "" if file.suffix.lower() in DATA else file.read_text(encoding="utf-8", errors="replace")
        named = [file.parent / "".join(groups).strip() for groups in _REFERENCE.findall(text)]
        found += [one for one in dict.fromkeys(map(Path.resolve, named)) if os.path.isfile(one) and one not in found]
    return found


def _content(path: Path, notes: list[str]) -> Content:
    suffix = path.suffix.lower()
    if suffix == ".inp":
        from nnmat.meshes.io.abaqus import read_abaqus

        return read_abaqus(path, notes)
    if suffix == ".msh":
        from nnmat.meshes.io.gmsh_files import read_gmsh

        return read_gmsh(path)
    if suffix in (".xdmf", ".xmf"):
        from nnmat.meshes.io.xdmf import read_xdmf

        return read_xdmf(path)
    from nnmat.meshes.io.vtk_files import read_ply, read_vtk

    return read_ply(path) if suffix == ".ply" else read_vtk(path)


def _frame(path: Path, content: Content) -> str | None:
    """3D Slicer states it in a mesh's header or, in VTK's XML formats, as field data."""
    with path.open("rb") as file:
        found = re.search(rb"SPACE=(LPS|RAS)", file.read(1024))
    return found[1].decode() if found else content.frame


def _image(path: Path, settings: Settings) -> Image:
    """In the unit of --unit. One that the file states overrules that."""
    from nnmat.meshes.io.images import read_folder, read_image

    image = read_folder(_masks_in(path)) if path.is_dir() else read_image(path)
    scaled = np.diag([image.unit / settings.scale] * 3 + [1]) @ image.grid.affine
    return image if image.unit == 1 else replace(image, grid=image.grid._replace(affine=scaled))


def _read(path: Path, settings: Settings, notes: list[str]) -> Source | Image:
    if path.is_dir() and not _masks_in(path):
        raise InputError(f"{path}: a folder must hold a mask for each structure, such as aorta.nii.gz")
    with reading(path, "a geometry", folder=True):
        if not is_geometry(path):
            raise InputError(f"not a known kind of geometry; use one of {', '.join(SUFFIXES)}")
        if path.is_dir():
            return _image(path, settings)
        if not 0 < path.stat().st_size <= MAX_BYTES:
            raise InputError(f"the file is empty, or larger than {MAX_BYTES / 1e9:.0f} GB")
        with _in_ascii(path) as plain:
            if path.name.lower().endswith(MASKS):
                return _image(plain, settings)
            return replace(assembled(content := _content(plain, notes), settings, notes), frame=_frame(plain, content))


def read_labels(path: Path, settings: Settings, frame: str | None) -> tuple[dict[str, np.ndarray], float]:
    """The centres of the voxels of each label of a segmentation, in a frame and in mm, and a voxel's diagonal."""
    if not path.name.lower().endswith(MASKS):
        raise InputError(f"{path} is no segmentation; use one of {', '.join(MASKS)}")
    with reading(path, "a segmentation"), _in_ascii(path) as plain:
        image = _image(plain, settings)
        factors = turned(image.frame, frame) * settings.scale
        found = {one.name: image.places(voxels) * factors for one in image.segments if len(voxels := one.voxels())}
        return found, float(np.linalg.norm(image.grid.affine[:3, :3])) * settings.scale


def _source(path: Path, found: Source | Image, outer: Image | None, settings: Settings, notes: list[str]) -> Source:
    if isinstance(found, Source):
        return found
    from nnmat.meshes.io.sacs import image_source

    with reading(path, "a segmentation", folder=True):
        return image_source(found, outer, settings, notes)


def read_source(path: Path, settings: Settings, notes: list[str]) -> Source:
    """Read any supported geometry, in the file's own unit. With an outer file, that is the surface, around a `sac`.

    The outer file is turned into the frame of the first.
    """
    inner = _read(path, settings, notes)
    if settings.outer is None:
        return _source(path, inner, None, settings, notes)
    plain = replace(settings, label=None, thrombus=None, calcification=None, ignore=None)
    outer = _read(settings.outer, plain, notes)
    if ((signs := turned(outer.frame, inner.frame)) < 0).any():
        notes.append(f"Turned the outer surface from {outer.frame} into {inner.frame}.")
    if not isinstance(outer, Source):
        affine = np.append(signs, 1)[:, None] * outer.grid.affine
        if (
            not isinstance(inner, Source)
            and inner.grid.shape == outer.grid.shape
            and np.allclose(inner.grid.affine, affine, atol=1e-3)
        ):
            return _source(path, inner, outer, settings, notes)
        whole = outer.segments[0]._replace(name="1", voxels=partial(_all_voxels, outer))
        outer = replace(outer, segments=[whole])
    lumen, around = _source(path, inner, None, settings, []), _source(settings.outer, outer, None, plain, notes)
    if {lumen.cells.shape[1], around.cells.shape[1]} != {3}:
        raise InputError("--outer takes two surfaces or masks; in a wall mesh, name the thrombus with --thrombus")
    sac = lumen.sac or Sac(Surface(lumen.points * settings.scale, lumen.cells), bool(lumen.voxel))
    return replace(around, points=around.points * signs, sac=sac, frame=lumen.frame, grid=lumen.grid)


def _all_voxels(image: Image) -> np.ndarray:
    return np.vstack([one.voxels() for one in image.segments])
