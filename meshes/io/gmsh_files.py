"""Gmsh's meshes, read by Gmsh."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gmsh
import numpy as np

from nnmat.errors import InputError
from nnmat.meshes.io.gmsh_session import gmsh_model
from nnmat.meshes.io.source import KINDS, Block, Content, Fields, rows_of

_KINDS = {"point": "vertex", "prism": "wedge"}


@contextmanager
def _opened(path: Path) -> Iterator[list[int]]:
    """The file as Gmsh's current model, and its views."""
    with path.open("rb") as file:
        if not file.read(16).startswith((b"$MeshFormat", b"$NOD", b"$Comments")):
            # Gmsh would run anything else as a script.
            raise InputError("cannot be read as a Gmsh mesh, as it does not begin with $MeshFormat")
    # The copy lies away from any script of options beside the file, which Gmsh would run too.
    with gmsh_model({}), tempfile.TemporaryDirectory() as folder:
        views = set(gmsh.view.getTags())
        try:
            gmsh.merge(str(shutil.copyfile(path, Path(folder) / "mesh.msh")))
            yield sorted(set(gmsh.view.getTags()) - views)
        finally:
            for view in set(gmsh.view.getTags()) - views:
                gmsh.view.remove(view)


def _view(view: int, kind: str, wanted: np.ndarray) -> Fields:
    """A view's first step at the wanted nodes or elements, if it is of that kind and covers them."""
    found, tags, values, _, width = gmsh.view.getHomogeneousModelData(view, 0)
    if found != kind or not np.isin(wanted, tags).all():
        return {}
    return {gmsh.view.option.getString(view, "Name"): values.reshape(-1, width)[rows_of(tags, wanted, "entry")]}


def read_gmsh(path: Path) -> Content:
    """All elements, in physical groups or not. A group's number is a tag, and its name a set."""
    with _opened(path) as views:
        nodes, points, _ = gmsh.model.mesh.getNodes()
        blocks = []
        for dimension, entity in gmsh.model.getEntities():
            groups = gmsh.model.getPhysicalGroupsForEntity(dimension, entity)
            names = filter(None, [gmsh.model.getPhysicalName(dimension, group) for group in groups])
            marks = dict.fromkeys(names, np.int8(1)) | ({"gmsh:physical": groups[0]} if len(groups) else {})
            for number, tags, cells in zip(*gmsh.model.mesh.getElements(dimension, entity)):
                name = gmsh.model.mesh.getElementProperties(number)[0].split()[0].lower()
                if (kind := _KINDS.get(name, name)) not in KINDS:
                    raise InputError(f"its {name} elements cannot be used; convert them to tetrahedra")
                fields = {key: np.full(len(tags), value) for key, value in marks.items()}
                for view in views:
                    fields |= _view(view, "ElementData", tags)
                blocks.append(Block(kind, rows_of(nodes, cells, "node").reshape(len(tags), -1), fields))
        point_data = {name: values for view in views for name, values in _view(view, "NodeData", nodes).items()}
    return Content(points.reshape(-1, 3), blocks, point_data)
