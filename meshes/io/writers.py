"""A wall as a file for ParaView, dolfinx or Abaqus, with its axes, tags and surfaces."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from nnmat.errors import InputError
from nnmat.io.writer import write_text, writing_file
from nnmat.meshes.io.abaqus_writer import model_lines
from nnmat.meshes.io.source import Fields
from nnmat.meshes.wall.wall import Wall


def cell_fields(wall: Wall) -> Fields:
    """The wall's own fields, with its axes."""
    axes = dict(zip(("circumferential", "axial", "radial"), np.moveaxis(wall.axes, -1, 0)))
    return wall.fields | axes | {"depth": wall.depth, "thickness_mm": wall.thickness[wall.foot]}


def node_marks(wall: Wall) -> Fields:
    """Which nodes lie on the lumen, outside, and on each end."""
    marks = {name: np.zeros(len(wall.points), dtype=np.int32) for name in ("lumen", "outer", "end")}
    marks["lumen"][wall.lumen], marks["outer"][wall.outer] = 1, 1
    for number, nodes in enumerate(wall.ends, 1):
        marks["end"][nodes] = number
    return marks


def _vtu(path: Path, wall: Wall, point_data: Fields, cell_data: Fields) -> None:
    """By meshio, which loads in a fifth of VTK's time."""
    import meshio

    # The writer does not escape names, and the input's are the user's own text.
    arrays = {name.translate(dict.fromkeys(b'<>&"', "_")): [values] for name, values in cell_data.items()}
    block = ("hexahedron" if wall.cells.shape[1] == 8 else "tetra", wall.cells)
    meshio.write(path, meshio.Mesh(wall.points, [block], point_data, arrays), "vtu", compression=None)
    if wall.frame:
        path.write_bytes(path.read_bytes().replace(b"<!--", f"<!--SPACE={wall.frame}. ".encode(), 1))


def _xdmf(path: Path, wall: Wall, point_data: Fields, cell_data: Fields) -> None:
    """The grids "mesh", "cell_tags" and "facet_tags", as dolfinx's XDMFFile reads them."""
    import h5py

    root, data = ElementTree.Element("Xdmf", Version="3.0"), path.with_suffix(".h5")
    domain, (faces, _, tags) = ElementTree.SubElement(root, "Domain"), wall.tagged_faces()
    solid, face = ("Hexahedron", "Quadrilateral") if wall.cells.shape[1] == 8 else ("Tetrahedron", "Triangle")
    with h5py.File(data, "w") as file:

        def add(grid: ElementTree.Element, tag: str, values: np.ndarray, **details: str) -> None:
            key, values = f"data{len(file)}", values.reshape(len(values), -1)
            whole = values.dtype.kind != "f"
            file[key] = values.astype(np.int64 if whole else float)
            kind = {"NumberType": "Int" if whole else "Float", "Precision": "8", "Format": "HDF"}
            item = ElementTree.SubElement(ElementTree.SubElement(grid, tag, details), "DataItem", kind)
            item.set("Dimensions", "{} {}".format(*values.shape))
            item.text = f"{data.name}:/{key}"

        for name, kind, rows, by_node, by_cell in (
            ("mesh", solid, wall.cells, point_data, cell_data),
            ("cell_tags", solid, wall.cells, {}, {"cell_tags": wall.cell_tags}),
            ("facet_tags", face, faces, {}, {"facet_tags": tags}),
        ):
            grid = ElementTree.SubElement(domain, "Grid", Name=name, GridType="Uniform")
            add(grid, "Topology", rows, TopologyType=kind, NumberOfElements=str(len(rows)))
            if name == "mesh":
                add(grid, "Geometry", wall.points, GeometryType="XYZ")
            else:
                grid.append(domain[0][1])
            for centre, fields in ("Node", by_node), ("Cell", by_cell):
                for key, values in fields.items():
                    shape = {3: "Vector", 9: "Tensor"}.get(values[0].size, "Scalar")
                    add(grid, "Attribute", values, Name=key, AttributeType=shape, Center=centre)
    root.extend([ElementTree.Comment(f"SPACE={wall.frame}")] if wall.frame else [])
    root[:] = root[::-1]
    ElementTree.indent(root)
    write_text(path, ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n")


def write_wall(path: Path, wall: Wall, point_data: Fields, cell_data: Fields) -> None:
    """See `Wall.write`."""
    writer = {".vtu": _vtu, ".xdmf": _xdmf}.get(path.suffix.lower())
    if not writer and (path.suffix.lower() != ".inp" or point_data or cell_data):
        raise InputError(f"{path}: a wall is written as .vtu, .xdmf or, without further fields, .inp")
    with writing_file(path, wall.files) as aside:
        if writer:
            writer(aside, wall, node_marks(wall) | point_data, cell_fields(wall) | cell_data)
        else:
            write_text(aside, "\n".join(model_lines(wall, f"C3D{wall.cells.shape[1]}H")) + "\n")
