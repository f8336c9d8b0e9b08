"""XDMF as dolfinx, meshio and ParaView write it: a mesh, and further grids that tag it or carry fields on it."""

from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np

from nnmat.errors import InputError
from nnmat.meshes import cells as topology
from nnmat.meshes.io.source import KINDS, Block, Content, Fields

_KINDS = {"polyvertex": "vertex", "polyline": "line", "edge": "line"}
# The cells of a mixed topology: their kind and their nodes. With none, the count follows in the data.
_MIXED = {
    1: ("vertex", 0),
    2: ("line", 0),
    4: ("triangle", 3),
    5: ("quadrilateral", 4),
    6: ("tetrahedron", 4),
    7: ("pyramid", 5),
    8: ("wedge", 6),
    9: ("hexahedron", 8),
    36: ("triangle", 6),
    38: ("tetrahedron", 10),
    48: ("hexahedron", 20),
}


def _values(parent: ElementTree.Element, folder: Path) -> np.ndarray:
    (item,) = parent.findall("DataItem")
    text, form = (item.text or "").strip(), item.get("Format", "XML")
    if item.get("ItemType", "Uniform") != "Uniform" or item.get("Reference") or form not in ("XML", "HDF"):
        raise InputError(f"its {parent.tag} is no plain XML or HDF5 array; save it again with HDF5 data")
    if form == "HDF":
        name, _, key = text.rpartition(":")
        if not (folder / name).is_file():
            raise InputError(f"its data file {name} is missing; keep the two together")
        with h5py.File(folder / name, "r") as file:
            values = file[key][()]
    else:
        whole = "Int" in item.get("NumberType", item.get("DataType", "Float"))
        values = np.array(text.split(), dtype=np.int64 if whole else float)
    return values.reshape([int(size) for size in item.get("Dimensions", "-1").split()])


def _blocks(element: ElementTree.Element, values: np.ndarray, fields: Fields) -> list[Block]:
    name = element.get("TopologyType", element.get("Type", "")).lower()
    if name != "mixed":
        kind, _, count = name.partition("_")
        if (kind := _KINDS.get(kind, kind)) not in KINDS:
            raise InputError(f"its {name} cells cannot be used; convert them to tetrahedra")
        nodes = values.shape[1] if values.ndim == 2 else int(count or KINDS[kind][1])
        return [Block(kind, values.reshape(-1, nodes), fields)]
    stream, at, row, found = values.ravel().tolist(), 0, 0, dict[tuple[str, int], list[list[int]]]()
    while at < len(stream):
        if stream[at] not in _MIXED:
            raise InputError(f"its cells of XDMF type {stream[at]} cannot be used; convert them to tetrahedra")
        kind, nodes = _MIXED[stream[at]]
        at, nodes = (at + 1, nodes) if nodes else (at + 2, stream[at + 1])
        found.setdefault((kind, nodes), []).append([row, *stream[at : at + nodes]])
        at, row = at + nodes, row + 1
    tables = [(kind, np.array(rows)) for (kind, _), rows in found.items()]
    return [Block(kind, t[:, 1:], {name: v[t[:, 0]] for name, v in fields.items()}) for kind, t in tables]


def _tags(mesh: Block, marked: Block) -> Fields:
    """The values that a grid gives to some cells of the mesh, in any order; zero elsewhere."""
    twin = topology.twins(np.vstack([mesh.cells, marked.cells]))[len(mesh.cells) :]
    if ((twin < 0) | (twin >= len(mesh.cells))).any():
        raise InputError("it tags cells that its mesh does not have; write the mesh and its tags together")
    fields = {name: np.zeros_like(v, shape=(len(mesh.cells), *v.shape[1:])) for name, v in marked.fields.items()}
    for name, values in marked.fields.items():
        fields[name][twin] = values
    return fields


def read_xdmf(path: Path) -> Content:
    """Every mesh of a file, with its tags and the first step of its fields."""
    root = ElementTree.parse(path).getroot()
    series = [grid for grid in root.iter("Grid") if grid.get("CollectionType") == "Temporal"]
    later = {step for grid in series for other in grid.findall("Grid")[1:] for step in other.iter("Grid")}
    meshes: dict[str, Content] = {}
    for grid in (grid for grid in root.iter("Grid") if grid not in later and grid.find("Grid") is None):
        data: dict[str, Fields] = {"Node": {}, "Cell": {}}
        for item in grid.findall("Attribute"):
            data.get(item.get("Center", "Node"), {})[item.get("Name", "")] = _values(item, path.parent)
        geometry, cells = grid.find("Geometry"), grid.find("Topology")
        blocks = [] if cells is None else _blocks(cells, _values(cells, path.parent), data["Cell"])
        # A grid with no points of its own, or with the same ones, lies on the mesh before it.
        key = next(reversed(meshes), "") if geometry is None else "".join(geometry.itertext()).strip()
        if geometry is not None and key not in meshes:
            if geometry.get("GeometryType", geometry.get("Type", "XYZ")) != "XYZ":
                raise InputError("its points are not of type XYZ; give a mesh in three dimensions")
            meshes[key] = Content(_values(geometry, path.parent).reshape(-1, 3), blocks, data["Node"])
            continue
        if key not in meshes:
            raise InputError("it holds tags or fields but no mesh; write the mesh into the same file")
        mesh = meshes[key].blocks[0]
        meshes[key].point_data.update(data["Node"])
        if cells is None:
            mesh.fields.update(data["Cell"])
        for block in blocks:
            if block.kind == mesh.kind:
                tags = _tags(mesh, block)
                # dolfinx calls tags "mesh_tags" unless they are named, and numbers in --region need a known name.
                mesh.fields.update(dict(zip(["cell_tags"], tags.values())) | mesh.fields | tags)
    if len(meshes) != 1:
        raise InputError(f"it holds {len(meshes)} meshes; save the wall alone, or all pieces as one VTU")
    return next(iter(meshes.values()))
