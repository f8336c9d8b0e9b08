"""Any geometry file, by its suffix. Each reader is loaded only when it is needed."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from copy import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nnmat.errors import InputError, reading
from nnmat.meshes.io.source import Content, Sac, Source, assembled
from nnmat.meshes.surface.triangles import Surface
from nnmat.options import Settings

if TYPE_CHECKING:
    from nnmat.meshes.io.images import Image

MASKS = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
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


def files_of(path: Path | None) -> list[Path]:
    """A file, if it exists, and those that it refers to: includes, pieces and data files."""
    found = [path] if path and path.is_file() else []
    for file in found:
        if file == path and not file.name.lower().endswith(REFERRING):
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


def _read(path: Path, settings: Settings, notes: list[str]) -> Source | Image:
    with reading(path, "a geometry"):
        if not path.name.lower().endswith(SUFFIXES):
            raise InputError(f"not a known kind of geometry; use one of {', '.join(SUFFIXES)}")
        if not 0 < path.stat().st_size <= MAX_BYTES:
            raise InputError(f"the file is empty, or larger than {MAX_BYTES / 1e9:.0f} GB")
        with _in_ascii(path) as plain:
            if not path.name.lower().endswith(MASKS):
                return assembled(_content(plain, notes), settings, notes)
            from nnmat.meshes.io.images import read_image

            return read_image(plain)


def read_labels(path: Path) -> tuple[dict[str, np.ndarray], float]:
    """The centres of the voxels on the surface of each label of a segmentation, and a voxel's diagonal."""
    if not path.name.lower().endswith(MASKS):
        raise InputError(f"{path} is no segmentation; use one of {', '.join(MASKS)}")
    from nnmat.meshes.io.images import read_image

    with reading(path, "a segmentation"), _in_ascii(path) as plain:
        image = read_image(plain)
        return image.shells(), float(np.linalg.norm(image.affine[:3, :3]))


def _source(path: Path, found: Source | Image, outer: Image | None, settings: Settings, notes: list[str]) -> Source:
    if isinstance(found, Source):
        return found
    from nnmat.meshes.io.sacs import image_source

    with reading(path, "a segmentation"):
        return image_source(found, outer, settings, notes)


def read_source(path: Path, settings: Settings, notes: list[str]) -> Source:
    """Read any supported geometry, in the file's own unit. With an outer file, that is the surface, around a `sac`."""
    inner = _read(path, settings, notes)
    if settings.outer is None:
        return _source(path, inner, None, settings, notes)
    plain = replace(settings, label=None, thrombus=None, calcification=None, ignore=None)
    outer = _read(settings.outer, plain, notes)
    if not (isinstance(inner, Source) or isinstance(outer, Source)) and inner.same_grid(outer):
        return _source(path, inner, outer, settings, notes)
    if settings.thrombus or settings.calcification:
        raise InputError("with --outer, labels of thrombus and calcification need two masks on the same grid")
    if not isinstance(outer, Source):
        plain = replace(plain, label=",".join(one.name for one in outer.labels))
    lumen, around = _source(path, inner, None, settings, []), _source(settings.outer, outer, None, plain, notes)
    if {lumen.cells.shape[1], around.cells.shape[1]} != {3}:
        raise InputError("--outer takes two surfaces or masks; in a wall mesh, name the thrombus with --thrombus")
    return replace(around, sac=Sac(Surface(lumen.points * settings.scale, lumen.cells)))
