"""The fast kernel as forms that dolfinx assembles, with a user's own UFL terms beside it."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial

import basix
import numpy as np
import ufl
from dolfinx import fem
from ufl.core.expr import Expr

from nnmat.codegen.ufl_backend import orthonormal
from nnmat.errors import InputError
from nnmat.fem_plugin.forms.compiler import PRELUDE, library
from nnmat.fem_plugin.forms.elements import CELLS, CellTrace, at_points, condensed, entries, hyperelastic_sums
from nnmat.laws.law import Law
from nnmat.laws.ops import Value
from nnmat.materials.files import MaterialLike, load_material
from nnmat.materials.material import BULK_MODULUS
from nnmat.mechanics.response import Matrix, determinant, product, transposed
from nnmat.mechanics.trace import Variable, packed_constants
from nnmat.meshes.io.domain import cell_function, displacement_space

LANES = 4
# dolfinx hands over one cell at a time, so here the lanes of each variable hold four of its quadrature points.
_FRAME = """
#define SPREAD(name, from, size) v name[size]; for (int i = 0; i < size; i++) name[i] = ZERO + (from)[i];
#define TOTAL(x) (ZERO + (x[0] + x[1] + x[2] + x[3]))
%(tables)s
void kernel(double *restrict A, const double *fields, const double *constants, const double *coordinates) {
fields += %(fields)d; constants += %(constants)d;
SPREAD(X, coordinates, 3 * %(corners)d) SPREAD(u, fields, %(size)d) SPREAD(axes, fields + %(size)d, 9)
SPREAD(p0, fields + %(size)d + 9, 1) SPREAD(bulk, constants, 1) SPREAD(w, constants + 1, %(weights)d)
v prestrain[9 * %(groups)d];
for (int q = 0; q < %(groups)d; q++) for (int i = 0; i < 9; i++) {
  const double *at = fields + %(size)d + 10 + 36 * q + i;
  prestrain[9 * q + i] = (v){at[0], at[9], at[18], at[27]};
}
%(lines)s
}
"""


class _PointLanes(CellTrace):
    """A cell in basix's node order, with straight edges and either orientation."""

    def __init__(self, nodes: int) -> None:
        super().__init__(nodes)
        shape = CELLS[nodes]
        linear = basix.create_element(basix.ElementFamily.P, shape.cell, 1).tabulate(1, shape.quadrature[0])
        self.corners = linear.shape[2]
        self.tables = {
            "slopes": self.slopes[:, np.argsort(shape.order)],
            "corner_slopes": np.moveaxis(linear[1:, ..., 0], 0, -1),
            "weights": self.weights,
        }

    def at_point(self) -> tuple[Matrix, Matrix, Matrix]:
        dN = self.matrix("slopes", self.nodes, f"{3 * self.nodes} * q")
        straight = self.matrix("corner_slopes", self.corners, f"{3 * self.corners} * q")
        dX = product(transposed(self.matrix("X", self.corners)), straight)
        return dN, dX, product(transposed(self.matrix("u", self.nodes)), dN)

    def weight(self, volume: Value) -> Value:
        return self.ops.select(volume, self.element("weights", "q"), -self.element("weights", "q"))

    def integral(self, terms: Callable[[], list[Value]]) -> list[Value]:
        totals = self.sum("q", len(self.weights) // LANES, terms)
        return [self.emit("TOTAL({})", total) if isinstance(total, Variable) else total for total in totals]

    def declarations(self) -> str:
        """The tables as C arrays of lanes."""
        lines = []
        for name, table in self.tables.items():
            lanes = table.reshape(len(table) // LANES, LANES, -1).swapaxes(1, 2).reshape(-1, LANES)
            lines.append(f"static const v {name}[] = " + str(lanes.tolist()).translate(str.maketrans("[]", "{}")) + ";")
        return "\n".join(lines)


@cache
def _kernel(law: Law, units: int, nodes: int, order: int, fields: int, constants: int) -> int:
    """The address of a UFCx kernel of the residual (order 1) or its Jacobian, whose data start at these offsets."""
    trace = _PointLanes(nodes)
    bulk = trace.element("bulk", 0)

    def volumes() -> list[Value]:
        _, dX, du = trace.at_point()
        before, after = determinant(dX), determinant([[a + b for a, b in zip(*rows)] for rows in zip(dX, du)])
        return [before * trace.weight(before), after * trace.weight(before)]

    before, after = trace.integral(volumes)
    p = trace.element("p0", 0) + bulk * (after / before - 1)

    def strained() -> Matrix:
        return product(trace.matrix("prestrain", 3, "9 * q"), trace.matrix("axes", 3))

    (force, gradient, _, rest), weights = hyperelastic_sums(trace, law, units, order, strained, p)
    if order == 1:
        outputs = [f + p * b for f, b in zip(force, gradient)]
    else:
        outputs = condensed(rest, entries(3 * nodes, symmetric=True), gradient, bulk / before)
    lines = [*trace.lines, *(f"A[{i}] += {trace.text(value)}[0];" for i, value in enumerate(outputs))]
    sizes = {"corners": trace.corners, "size": 3 * nodes, "weights": weights, "groups": len(trace.weights) // LANES}
    parts = {"tables": trace.declarations(), "fields": fields, "constants": constants, "lines": "\n".join(lines)}
    return ctypes.cast(library(PRELUDE + _FRAME % (sizes | parts)).kernel, ctypes.c_void_p).value or 0


def _beside(
    terms: ufl.Form | None,
    spaces: list[fem.FunctionSpace],
    kernel: Callable[[int, int], int],
    fields: list[fem.Function],
    constants: list[fem.Constant],
    cells: np.ndarray,
) -> fem.Form:
    """One form with the integrals that FFCx compiles of some terms, and one more over some cells.

    FFCx's kernels find their data at the start of the arrays that dolfinx packs, so ours come after them.
    """
    integrals: dict[fem.IntegralType, list[tuple[int, int, np.ndarray, np.ndarray]]] = {fem.IntegralType.cell: []}
    their_fields, their_constants, theirs, permuted = [], [], None, False
    if terms is not None and not (terms := ufl.algorithms.expand_derivatives(terms)).empty():
        theirs = fem.form(terms)
        ufcx, ffi = theirs.ufcx_form, theirs.module.ffi
        their_fields = [
            terms.coefficients()[ufcx.original_coefficient_positions[i]] for i in range(ufcx.num_coefficients)
        ]
        their_constants, permuted = list(terms.constants()), theirs._cpp_object.needs_facet_permutations
        for kind in fem.IntegralType:
            first, last = (ufcx.form_integral_offsets[kind.value + i] for i in (0, 1))
            for index, integral in enumerate(ufcx.form_integrals[j] for j in range(first, last)):
                active = np.array([i for i in range(len(their_fields)) if integral.enabled_coefficients[i]], np.int8)
                address = int(ffi.cast("uintptr_t", integral.tabulate_tensor_float64))
                entities = np.array(theirs._cpp_object.domains(kind, index), dtype=np.int32).ravel()
                integrals.setdefault(kind, []).append((index, address, entities, active))
    offsets = (
        sum(f.function_space.element.space_dimension for f in their_fields),
        sum(c.value.size for c in their_constants),
    )
    own = np.arange(len(their_fields), len(their_fields) + len(fields), dtype=np.int8)
    integrals[fem.IntegralType.cell].append((len(integrals[fem.IntegralType.cell]), kernel(*offsets), cells, own))
    compiled = fem.form_cpp_class(np.float64)(
        [space._cpp_object for space in spaces],
        integrals,
        [field._cpp_object for field in their_fields + fields],
        [constant._cpp_object for constant in their_constants + constants],
        permuted,
        [],
        spaces[0].mesh._cpp_object,
    )
    return fem.Form(compiled, module=theirs and theirs.module)  # keeps FFCx's library loaded


def compiled_forms(
    material: MaterialLike,
    u: fem.Function,
    *,
    circumferential: Expr | Sequence[float],
    axial: Expr | Sequence[float],
    terms: ufl.Form | None = None,
    prestrain: fem.Function | None = None,
    mean_stress: fem.Function | None = None,
    bulk_modulus: float = BULK_MODULUS,
    cells: np.ndarray | None = None,
) -> tuple[fem.Form, fem.Form]:
    """The residual and the Jacobian of a wall by the fast kernel, as forms for dolfinx's assembly and solvers.

    `u` is trilinear on hexahedra or quadratic on tetrahedra. Each cell's mean stress, `mean_stress` plus
    `bulk_modulus` (kPa) times its change of volume, is condensed out, so the cells do not lock. `terms` is the
    rest of your residual in UFL; it is added, and differentiated for the Jacobian. The axes are taken once, at the
    cells' centres. `prestrain` and `mean_stress` are those of `Result.to_dolfinx`. `cells` limits the material to
    some of this rank's cells.
    """
    material, space = load_material(material), u.function_space
    mesh, nodes = space.mesh, space.dofmap.list.shape[1]
    if space.ufl_element() != displacement_space(mesh).ufl_element() or mesh.geometry.dofmaps[0].shape[1] not in (4, 8):
        raise InputError(
            "u must be a Lagrange vector, of degree 1 on hexahedra or 2 on tetrahedra, with straight edges"
        )
    count = len(space.dofmap.list)
    axes = cell_function(mesh, np.zeros((count, 3, 3)), "axes")
    given_axes = (
        fem.Constant(mesh, np.array(v, float)) if not isinstance(v, Expr) else v for v in (circumferential, axial)
    )
    c, z = orthonormal(*given_axes)
    frame = ufl.as_tensor([c, z, ufl.cross(c, z)]).T
    axes.interpolate(fem.Expression(frame, axes.function_space.element.interpolation_points, mesh.comm))
    unstrained = cell_function(mesh, at_points(np.tile(np.eye(3), (count, 1, 1)), nodes), "prestrain", by_point=True)
    fields = [u, axes, cell_function(mesh, np.zeros(count), "mean_stress"), unstrained]
    for i, given in (2, mean_stress), (3, prestrain):
        if given is not None and given.ufl_element() != fields[i].ufl_element():
            raise InputError(f"{fields[i].name} is not in the space that Result.to_dolfinx gives it")
        fields[i] = fields[i] if given is None else given
    constants = [fem.Constant(mesh, np.append(bulk_modulus, packed_constants(material.law, material.weights)))]
    owned = np.arange(mesh.topology.index_map(3).size_local, dtype=np.int32)
    cells = owned if cells is None else np.intersect1d(owned, cells).astype(np.int32)
    sides = terms, None if terms is None or u not in terms.coefficients() else ufl.derivative(terms, u)
    residual, jacobian = (
        _beside(
            side,
            [space] * order,
            partial(_kernel, material.law, len(material.weights), nodes, order),
            fields,
            constants,
            cells,
        )
        for order, side in enumerate(sides, 1)
    )
    return residual, jacobian
