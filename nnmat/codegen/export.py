"""A material as source code for another solver, generated from the law's one definition."""

import textwrap
from pathlib import Path
from typing import Any

import jinja2

from nnmat.codegen.trace import FORTRAN, Trace, unit_loop
from nnmat.errors import InputError
from nnmat.io.materials import MaterialLike, load_material
from nnmat.io.output import write_text
from nnmat.laws.formula import formula_of
from nnmat.laws.material import BULK_MODULUS, Material
from nnmat.mechanics.response import SLOT, VOIGT, compressible, determinant


def _description(material: Material) -> list[str]:
    """Lines for a comment. Only printable ASCII is kept, so that no name can end the comment."""
    parameters = ", ".join(f"{name} = {value:.6g}" for name, value in material.parameters.items())
    paragraphs = [f"{material.law.name}: {material.provenance.source}.", parameters, *material.remarks]
    cleaned = (
        "".join(c if c.isascii() and c.isprintable() and c != "\\" else "?" for c in text) for text in paragraphs
    )
    return [line for text in cleaned for line in textwrap.wrap(text, 68)]


def _ufl(material: Material) -> dict[str, Any]:
    backend = Path(__file__).with_name("ufl_backend.py").read_text(encoding="utf-8").partition("\n")[2]
    own = {"formula": formula_of(material.law), "columns": list(material.law.columns)}
    return own | {"backend": backend, "weights": material.weights.tolist(), "synthetic": material.provenance.synthetic}


def _umat(material: Material) -> dict[str, Any]:
    law, trace = material.law, Trace(FORTRAN)
    given = {name: trace.element("props", i) for i, name in enumerate(material.parameters)}
    rows = (vars(law.constants(trace.ops, row)).values() for row in material.weights_in(trace.ops, given))
    for i, constant in enumerate([constant for row in rows for constant in row]):
        trace.assign(trace.element("w", i), constant)
    over_units, size = unit_loop(trace, law, len(material.weights))
    F = [[trace.element("f", i + 3 * j) for j in range(3)] for i in range(3)]
    energy, tau, tangent = compressible(
        law, trace.ops, F, over_units, trace.element("props", len(material.parameters)), 2
    )
    J = determinant(F)
    trace.assign(trace.element("energy", 0), energy)
    for v, (i, j) in enumerate(VOIGT):
        trace.assign(trace.element("sigma", v), tau[v] / J)
        for u, (k, l) in enumerate(VOIGT):
            # Abaqus wants the Jaumann rate of the Kirchhoff stress, over J.
            spin = sum(tau[SLOT[b][d]] for a, b in ((i, j), (j, i)) for c, d in ((k, l), (l, k)) if a == c)
            trace.assign(trace.element("c", v + 6 * u), (tangent[v][u] + 0.5 * spin) / J)
    values = [f"{value:.12g}" for value in (*material.parameters.values(), BULK_MODULUS)]
    return {"lines": trace.lines, "size": size, "names": list(material.parameters), "values": values}


def export(material: MaterialLike, path: str | Path, *, to: str) -> None:
    """Write a Python module that needs only UFL (`to="ufl"`), or an Abaqus UMAT in Fortran (`to="umat"`)."""
    writers = {"ufl": _ufl, "umat": _umat}
    material = load_material(material)
    if to not in writers:
        raise InputError(f'cannot export to "{to}"; choose ufl or umat')
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    write_text(
        path,
        environment.get_template(f"{to}.jinja").render(description=_description(material), **writers[to](material)),
    )
