"""The fast kernel as forms that dolfinx assembles, with a user's own UFL terms beside it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, cast

import basix
import basix.ufl
import cffi
import numpy as np
import ufl
from dolfinx import fem
from dolfinx.mesh import Mesh, MeshTags
from ufl.core.expr import Expr

from nnmat.errors import InputError
from nnmat.fem_plugin.forms.energy import UFL, Vector, check_axes, frame, isochoric, weights_of
from nnmat.fem_plugin.forms.point_kernel import point_kernel
from nnmat.materials.files import MaterialLike, load_material
from nnmat.materials.material import BULK_MODULUS, Material

type ByTag[T] = T | Mapping[int, T]
"""One for all cells, or one for each of the tags in `cells`."""
_LOW = {fem.IntegralType.vertex: 0, fem.IntegralType.ridge: 1}  # by their dimension


class _Piece(NamedTuple):
    """One material's cells, FFCx's function for what it reads at the points, that function's data, and the kernel."""

    cells: np.ndarray
    expression: fem.Expression
    fields: list[fem.Function]
    constants: list[fem.Constant]
    kernel: Callable[[int, int, int], int]


def _low_entities(terms: ufl.Form, mesh: Mesh, kind: fem.IntegralType, tag: int) -> np.ndarray:
    """Those of an integral over vertices or ridges, which a compiled form does not give back."""
    tags = next(filter(None, terms.subdomain_data()[mesh.ufl_domain()][kind.name]), None)
    for pair in (_LOW[kind], 3), (3, _LOW[kind]):
        mesh.topology.create_connectivity(*pair)
    owned = np.arange(mesh.topology.index_map(_LOW[kind]).size_local, dtype=np.int32)
    chosen = owned if tag < 0 or tags is None else np.intersect1d(owned, tags.find(tag))
    return np.array(fem.compute_integration_domains(kind, mesh.topology, chosen), dtype=np.int32)


def _form(terms: ufl.Form | None, spaces: list[fem.FunctionSpace], pieces: list[_Piece]) -> fem.Form:
    """One form with the integrals that FFCx compiles of some terms, and one more for each piece.

    FFCx's kernels find their data at the start of the arrays that dolfinx packs, so ours come after them.
    """
    integrals: dict[fem.IntegralType, list[tuple[int, int, np.ndarray, np.ndarray]]] = {fem.IntegralType.cell: []}
    fields, constants, theirs, permuted = [], [], None, False
    if terms is not None and not (terms := ufl.algorithms.expand_derivatives(terms)).empty():
        theirs = fem.form(terms)
        ufcx, ffi = theirs.ufcx_form, theirs.module.ffi
        fields = [terms.coefficients()[ufcx.original_coefficient_positions[i]] for i in range(ufcx.num_coefficients)]
        constants, permuted = list(terms.constants()), theirs._cpp_object.needs_facet_permutations
        for kind in fem.IntegralType:
            first, last = (ufcx.form_integral_offsets[kind.value + i] for i in (0, 1))
            for index, integral in enumerate(ufcx.form_integrals[j] for j in range(first, last)):
                active = np.array([i for i in range(len(fields)) if integral.enabled_coefficients[i]], np.int8)
                address = int(ffi.cast("uintptr_t", integral.tabulate_tensor_float64))
                if kind in _LOW:
                    entities = _low_entities(terms, spaces[0].mesh, kind, ufcx.form_integral_ids[first + index])
                else:
                    entities = np.array(theirs._cpp_object.domains(kind, index), dtype=np.int32).ravel()
                integrals.setdefault(kind, []).append((index, address, entities, active))
    for piece in pieces:
        offsets = sum(f.function_space.element.space_dimension for f in fields), sum(c.value.size for c in constants)
        own, in_cells = np.arange(len(piece.fields), dtype=np.int8) + len(fields), integrals[fem.IntegralType.cell]
        in_cells.append((len(in_cells), piece.kernel(len(spaces), *offsets), piece.cells, own))
        fields, constants = fields + piece.fields, constants + piece.constants
    compiled = fem.form_cpp_class(np.float64)(
        [space._cpp_object for space in spaces],
        integrals,
        [field._cpp_object for field in fields],
        [constant._cpp_object for constant in constants],
        permuted,
        [],
        spaces[0].mesh._cpp_object,
    )
    return fem.Form(compiled, module=(theirs, pieces))  # keeps FFCx's libraries loaded


def _elements(u: fem.Function) -> list[Any]:
    """That of the displacement, and that of the mean stress if the space is mixed."""
    element = u.function_space.ufl_element()
    parts = element.sub_elements if element.is_mixed else [element]
    lagrange = all(part.element_family == basix.ElementFamily.P for part in parts)
    if (
        not lagrange
        or [part.reference_value_shape for part in parts] not in ([(3,)], [(3,), ()])
        or u.function_space.mesh.topology.dim != 3
    ):
        raise InputError("u must be a Lagrange vector in 3D, or the mixed function of such a vector and a pressure")
    return parts


def _rule(u: fem.Function, degree: int | None) -> tuple[int, np.ndarray, np.ndarray]:
    """A degree of quadrature, its points and its weights. The default is the least at which no cell is too soft."""
    cell, order = u.function_space.mesh.basix_cell(), _elements(u)[0].degree
    degree = degree or (2 * order + 1 if cell == basix.CellType.hexahedron else max(1, 2 * order - 2))
    points, weights = basix.make_quadrature(cell, degree)
    return degree, points, weights


def _cells(mesh: Mesh, cells: np.ndarray | None) -> np.ndarray:
    """Those that this rank owns, from numbers or from a mask."""
    index = mesh.topology.index_map(3)
    owned, known = np.arange(index.size_local, dtype=np.int32), index.size_local + index.num_ghosts
    given = owned if cells is None else np.asarray(cells)
    if given.dtype == bool and given.shape in ((len(owned),), (known,)):
        given = np.flatnonzero(given)
    sound = not given.size or (given.dtype.kind in "iu" and given.min() >= 0 and given.max() < known)
    if not all(mesh.comm.allgather(sound)):
        raise InputError("cells must be numbers of this rank's cells, or a mask with one entry for each of them")
    return np.intersect1d(owned, given).astype(np.int32)


def _of_tag(given: Any, tag: int | None) -> Any:
    by_tag = isinstance(given, Mapping) and not any(isinstance(key, str) for key in given)
    return given.get(tag) if by_tag else given


def _piece(
    material: Material, u: fem.Function, cells: np.ndarray, scalars: list[Any], weights: Any, degree: int | None
) -> _Piece:
    """`scalars` are the entries of `POINT` from the axes on, without a mixed space's mean stress."""
    mesh, elements, (_, points, quadrature) = u.function_space.mesh, _elements(u), _rule(u, degree)
    displacement, p = ufl.split(u) if len(elements) > 1 else (u, 0)
    dX, rows = (
        ufl.Jacobian(mesh),
        ([weights[k, i] for i in range(len(material.law.columns))] for k in range(len(material.weights))),
    )
    slopes = [matrix[ij] for matrix in (dX, dX + ufl.grad(displacement) * dX) for ij in np.ndindex(3, 3)]
    constants = [value for row in rows for value in vars(material.law.constants(UFL, row)).values()]
    given = ufl.as_vector([*slopes, *scalars, p, *constants])
    expression = fem.Expression(given, points, mesh.comm)
    ufcx, read = expression.ufcx_expression, ufl.algorithms.extract_coefficients(given)
    address = fem.Constant(mesh, float(int(cffi.FFI().cast("uintptr_t", ufcx.tabulate_tensor_float64))))
    shapes = [
        basix.ufl.element("P", e.cell_type, e.degree, e.lagrange_variant, discontinuous=e.discontinuous)
        for e in elements
    ]
    tables = {
        "weights": quadrature,
        "slopes": np.moveaxis(shapes[0].tabulate(1, points)[1:], 0, -1),
        "shapes": shapes[1].tabulate(0, points)[0] if len(shapes) > 1 else np.zeros((len(points), 0)),
    }
    return _Piece(
        cells,
        expression,
        [read[ufcx.original_coefficient_positions[i]] for i in range(ufcx.num_coefficients)],
        [address, *ufl.algorithms.analysis.extract_constants(given)],
        partial(point_kernel, material.law, len(material.weights), tables),
    )


def compiled_forms(
    material: ByTag[MaterialLike],
    u: fem.Function,
    *,
    circumferential: Vector,
    axial: Vector,
    terms: ufl.Form | None = None,
    prestrain: Expr | None = None,
    mean_stress: Expr | float | None = None,
    bulk_modulus: ByTag[Expr | float] = BULK_MODULUS,
    weights: ByTag[Expr] | None = None,
    parameters: ByTag[Mapping[str, Expr | float]] | None = None,
    cells: np.ndarray | MeshTags | None = None,
    quadrature_degree: int | None = None,
) -> tuple[fem.Form, fem.Form]:
    """The residual and the Jacobian of a solid by the fast kernel, as forms for dolfinx's assembly and solvers.

    `u` is a Lagrange vector on hexahedra or tetrahedra, which may be curved. Each cell's mean stress, `mean_stress`
    plus `bulk_modulus` (kPa) times its change of volume, is then condensed out, so the cells do not lock. Or `u` is
    the mixed function of a displacement and that mean stress, and `bulk_modulus` may be infinite.

    The energy is that of F times `prestrain`, for each unit of stress-free volume: for a growth tensor, pass its
    inverse. Any of these inputs may be a UFL expression of constants and functions, which may change between solves.
    `terms` is the rest of your residual in UFL; it is added, and differentiated for the Jacobian. `cells` limits the
    material to some of this rank's cells or, as cell tags, says where each material of a mapping lies.
    """
    space, mesh, mixed = u.function_space, u.function_space.mesh, len(_elements(u)) > 1
    if terms is not None and (
        not isinstance(terms, ufl.Form) or [a.ufl_function_space() for a in terms.arguments()] != [space]
    ):
        raise InputError(
            "terms must be linear in a test function of u's space; of an energy, pass ufl.derivative(energy, u)"
        )
    if prestrain is not None and getattr(prestrain, "ufl_shape", None) != (3, 3):
        raise InputError("prestrain must be a UFL matrix of shape (3, 3)")
    if isinstance(material, Mapping) != isinstance(cells, MeshTags):
        raise InputError("materials by tag need the cell tags as cells, and cell tags need a material for each tag")
    tags: Any = cells
    several = isinstance(material, Mapping)
    where = (
        {tag: _cells(mesh, tags.find(tag)) for tag in cast(Any, material)} if several else {None: _cells(mesh, tags)}
    )
    if (
        None not in where
        and mesh.comm.allreduce(sum(map(len, where.values()))) < mesh.topology.index_map(3).size_global
    ):
        raise InputError(f"some cells have none of the tags {', '.join(map(str, where))}, and so no material")

    def changeable(value: Any) -> Expr:
        return value if isinstance(value, Expr) else fem.Constant(mesh, np.array(value, float))

    pieces = []
    for tag, own in where.items():
        law, bulk = load_material(_of_tag(material, tag)), _of_tag(bulk_modulus, tag)
        axes = ufl.Identity(3)
        if set(law.law.invariants) - {"I1", "I2"}:
            check_axes(circumferential, axial, mesh.ufl_domain())
            axes = frame(changeable(circumferential), changeable(axial))
        axes, bulk = axes if prestrain is None else prestrain * axes, changeable(BULK_MODULUS if bulk is None else bulk)
        scalars = [
            *(axes[ij] for ij in np.ndindex(3, 3)),
            changeable(0 if mean_stress is None else mean_stress),
            1 / bulk if mixed else bulk,
        ]
        values = weights_of(law, mesh.ufl_domain(), _of_tag(weights, tag), _of_tag(parameters, tag))
        pieces.append(_piece(law, u, own, scalars, values, quadrature_degree))
    slope = None if terms is None or u not in terms.coefficients() else ufl.derivative(terms, u)
    return _form(terms, [space], pieces), _form(slope, [space] * 2, pieces)


def parameter_slope(
    material: MaterialLike,
    u: fem.Function,
    by: fem.Function,
    *,
    circumferential: Vector,
    axial: Vector,
    prestrain: Expr | None = None,
    weights: Expr | None = None,
    parameters: Mapping[str, Expr | float] | None = None,
    quadrature_degree: int | None = None,
) -> ufl.Form:
    """The derivative of the residual of `compiled_forms` by a function that `parameters` or `weights` hold.

    It is a UFL form in a test function of u and a trial function of `by`. For one value throughout, take a real space.
    """
    material, mesh, prestrain = (
        load_material(material),
        u.function_space.mesh,
        ufl.Identity(3) if prestrain is None else prestrain,
    )
    F = (ufl.Identity(3) + ufl.grad(ufl.split(u)[0] if len(_elements(u)) > 1 else u)) * prestrain
    values = weights_of(material, mesh.ufl_domain(), weights, parameters)
    energy = isochoric(material, F.T * F, ufl.det(F), (circumferential, axial), values) / ufl.det(prestrain)
    residual = ufl.derivative(energy * ufl.dx(mesh, degree=_rule(u, quadrature_degree)[0]), u)
    if by not in residual.coefficients():
        raise InputError("the residual does not depend on that function; pass it in parameters or as weights")
    return ufl.derivative(residual, by)
