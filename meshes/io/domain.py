"""A wall as a dolfinx mesh with its tags and axes, and back."""

from dataclasses import dataclass
from functools import cached_property

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem
from dolfinx import mesh as dolfinx_meshes
from dolfinx.mesh import Mesh, MeshTags
from mpi4py import MPI

from nnmat.errors import InputError
from nnmat.meshes import cells as topology
from nnmat.meshes.io.source import Source, rows_of
from nnmat.meshes.options import mesh_settings
from nnmat.meshes.wall.mesher import wall_of
from nnmat.meshes.wall.wall import Wall

# By the number of corners: the cell, the swap between VTK's order and basix's, the degree of a displacement that
# does not lock, and the degrees of quadrature in the cell and on its faces.
_SHAPES = {8: ("hexahedron", [0, 1, 3, 2, 4, 5, 7, 6], 1, 3, 3), 4: ("tetrahedron", [0, 1, 2, 3], 2, 2, 4)}


def dolfinx_mesh(comm: MPI.Comm, points: np.ndarray, cells: np.ndarray) -> Mesh:
    """A distributed dolfinx mesh from linear cells, in VTK's node order, that every rank holds."""
    name, order = _SHAPES[cells.shape[1]][:2]
    own_points, own_cells = (np.array_split(array, comm.size)[comm.rank] for array in (points, cells))
    element = basix.ufl.element("Lagrange", name, 1, shape=(3,))
    return dolfinx_meshes.create_mesh(comm, own_cells[:, order].astype(np.int64), element, own_points)


def _shape(mesh: Mesh) -> tuple[str, list[int], int, int, int]:
    for shape in _SHAPES.values():
        if shape[0] == mesh.topology.cell_name() and mesh.geometry.dim == 3:
            return shape
    raise InputError(f"a wall needs a mesh of hexahedra or tetrahedra, not of {mesh.topology.cell_name()} cells")


def displacement_space(mesh: Mesh) -> fem.FunctionSpace:
    """Trilinear vectors on hexahedra, and quadratic ones on tetrahedra."""
    return fem.functionspace(mesh, ("Lagrange", _shape(mesh)[2], (3,)))


def cell_function(mesh: Mesh, values: np.ndarray, name: str, *, by_point: bool = False) -> fem.Function:
    """A field with one value for each local cell (cells, ...) or for each of its quadrature points (cells, q, ...)."""
    cell, shape = mesh.basix_cell(), values.shape[1 + by_point :]
    if by_point:
        element = basix.ufl.quadrature_element(cell, value_shape=shape, degree=_shape(mesh)[3])
    else:
        element = basix.ufl.element("DG", cell, 0, shape=shape or None)
    function = fem.Function(fem.functionspace(mesh, element), name=name)
    dofmap = function.function_space.dofmap
    function.x.array.reshape(-1, dofmap.bs)[dofmap.list.ravel()] = values.reshape(-1, dofmap.bs)
    return function


@dataclass(frozen=True, eq=False)
class Domain:
    """A wall in dolfinx, in mm. `tags` numbers the facets of "lumen", "outer", "end_1", "end_2" and so on.

    `cell_tags` are the input's tags, or 1 throughout. The two axes are constant in each cell.
    """

    mesh: Mesh
    facet_tags: MeshTags
    cell_tags: MeshTags
    tags: dict[str, int]
    circumferential: fem.Function
    axial: fem.Function

    def __repr__(self) -> str:
        return f"<Domain of {self.mesh.topology.index_map(3).size_global:,} cells: {', '.join(self.tags)}>"

    @cached_property
    def space(self) -> fem.FunctionSpace:
        """The space of the displacement: trilinear on hexahedra, and quadratic on tetrahedra."""
        return displacement_space(self.mesh)

    @property
    def dx(self) -> ufl.Measure:
        """The measure of the cells, by `cell_tags`, with the quadrature points that a prestrain has."""
        return ufl.Measure(
            "dx", self.mesh, metadata={"quadrature_degree": _shape(self.mesh)[3]}, subdomain_data=self.cell_tags
        )

    def ds(self, name: str) -> ufl.Measure:
        """The measure of one of `tags`."""
        rule = {"quadrature_degree": _shape(self.mesh)[4]}
        return ufl.Measure("ds", self.mesh, self.tags[name], metadata=rule, subdomain_data=self.facet_tags)

    def facets(self, name: str) -> np.ndarray:
        """This rank's facets of one of `tags`, or of all "ends"."""
        tags = [tag for key, tag in self.tags.items() if key == name or (name == "ends" and key.startswith("end_"))]
        return self.facet_tags.indices[np.isin(self.facet_tags.values, tags or self.tags[name])]

    def clamp(self, name: str = "ends") -> fem.DirichletBC:
        """The condition that holds some `facets` in place."""
        return fem.dirichletbc(np.zeros(3), fem.locate_dofs_topological(self.space, 2, self.facets(name)), self.space)


def tagged_domain(
    mesh: Mesh, faces: np.ndarray, face_tags: np.ndarray, names: dict[str, int], cell_tags: np.ndarray, axes: np.ndarray
) -> Domain:
    """The domain of a `dolfinx_mesh`, from tagged faces and the cells' tags and axes, all numbered as its input."""
    cell_ids = np.array(mesh.topology.original_cell_index)
    mesh.topology.create_connectivity(2, 3)
    facets = dolfinx_meshes.exterior_facet_indices(mesh.topology)
    nodes = np.array(mesh.geometry.input_global_indices)[dolfinx_meshes.entities_to_geometry(mesh, 2, facets)]
    own = topology.twins(np.vstack([faces, nodes.reshape(-1, faces.shape[1])]))[len(faces) :]
    return Domain(
        mesh,
        dolfinx_meshes.meshtags(mesh, 2, facets[own >= 0], face_tags[own[own >= 0]].astype(np.int32)),
        dolfinx_meshes.meshtags(
            mesh, 3, np.arange(len(cell_ids), dtype=np.int32), cell_tags[cell_ids].astype(np.int32)
        ),
        names,
        cell_function(mesh, axes[cell_ids, :, 0], "circumferential"),
        cell_function(mesh, axes[cell_ids, :, 1], "axial"),
    )


def domain_of(wall: Wall, comm: MPI.Comm | None, mesh: Mesh | None = None) -> Domain:
    """See `Wall.to_dolfinx`. The wall's `dolfinx_mesh` may be made already."""
    mesh, (faces, _, tags) = mesh or dolfinx_mesh(comm or MPI.COMM_WORLD, wall.points, wall.cells), wall.tagged_faces()
    return tagged_domain(mesh, faces, tags, wall.face_tags, wall.cell_tags, wall.axes)


def from_dolfinx(
    mesh: Mesh,
    facet_tags: MeshTags | None = None,
    cell_tags: MeshTags | None = None,
    *,
    lumen: int = 1,
    outer: int = 2,
    circumferential: fem.Function | None = None,
    axial: fem.Function | None = None,
    unit: str | None = None,
) -> Wall:
    """The wall of a dolfinx mesh, on every rank. It is in mm, whatever the mesh's `unit`.

    With `facet_tags`, the facets tagged `lumen` and `outer` are those surfaces, and all others are ends; without,
    they are found from creases. `cell_tags` serve as regions. Axes that are not given follow the vessel.
    """
    order, count = _shape(mesh)[1], mesh.topology.index_map(3).size_local
    node_ids = np.array(mesh.geometry.input_global_indices)

    def gathered(values: np.ndarray) -> np.ndarray:
        return np.concatenate(mesh.comm.allgather(values))

    by_cell = np.argsort(gathered(np.array(mesh.topology.original_cell_index)[:count]))
    used, cells = np.unique(gathered(node_ids[mesh.geometry.dofmaps[0][:count, order]])[by_cell], return_inverse=True)
    points = gathered(mesh.geometry.x)[rows_of(gathered(node_ids), used, "node")].astype(float)
    point_data, cell_data = {}, {}
    if facet_tags is not None:
        mesh.topology.create_connectivity(2, 3)
        for name, tag in {"lumen": lumen, "outer": outer}.items():
            nodes = gathered(node_ids[dolfinx_meshes.entities_to_geometry(mesh, 2, facet_tags.find(tag))].ravel())
            if not len(nodes):
                raise InputError(f"no facet has the tag {tag}; pass the tag of the {name} surface as {name}=")
            point_data[name] = np.isin(used, nodes)
        point_data["end"] = np.zeros(len(used), dtype=bool)
    if cell_tags is not None:
        tags = np.zeros(len(mesh.geometry.dofmaps[0]), dtype=np.int32)
        tags[cell_tags.indices] = cell_tags.values
        cell_data["cell_tags"] = gathered(tags[:count])[by_cell]
    axes = {
        name: field for name, field in {"circumferential": circumferential, "axial": axial}.items() if field is not None
    }
    for name, field in axes.items():
        at_centres = fem.Function(fem.functionspace(mesh, ("DG", 0, (3,))))
        at_centres.interpolate(field)
        cell_data[name] = gathered(at_centres.x.array.reshape(-1, 3)[at_centres.function_space.dofmap.list[:count, 0]])[
            by_cell
        ]
    settings = mesh_settings({"unit": unit} | {name: name for name in axes})
    return wall_of(
        Source(points, cells.reshape(len(by_cell), -1), point_data, cell_data), settings, "a dolfinx mesh", []
    )
