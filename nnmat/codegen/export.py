"""A material as source code for another solver, generated from the law's one definition."""

import textwrap
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from nnmat import units
from nnmat.errors import InputError
from nnmat.io.writer import write_text
from nnmat.materials.files import MaterialLike, load_material
from nnmat.materials.formula import formula_of
from nnmat.materials.material import BULK_MODULUS, Material
from nnmat.mechanics.response import SLOT, VOIGT, response
from nnmat.mechanics.trace import FORTRAN, Trace, unit_loop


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


def _scales(material: Material, unit: float) -> list[float]:
    """Each parameter in the project's units, over its value in PROPS."""
    return [unit if material.law.columns.get(name) in ("stress", "signed") else 1.0 for name in material.parameters]


def properties(material: Material, unit: float) -> list[str]:
    """The parameters and the bulk modulus, as a UMAT takes them whose unit of stress is so many kPa."""
    values = [value / scale for value, scale in zip(material.parameters.values(), _scales(material, unit))]
    return [f"{value:.12g}" for value in (*values, BULK_MODULUS / unit)]


def _fortran(code: str, *, free: bool) -> str:
    """Statements within 72 columns, so that a compiler may take that many or 132."""
    joint, lines = " &\n      " if free else "\n     &", []
    for line in code.splitlines():
        parts = textwrap.wrap(line, 64, break_on_hyphens=False)
        lines.append(line if line[:1] in ("", "!") else "      " + joint.join(parts))
    return "\n".join(lines) + "\n"


def _umat(material: Material, unit: float) -> dict[str, Any]:
    law, trace = material.law, Trace(FORTRAN)
    scaled = zip(material.parameters, _scales(material, unit))
    given = {name: trace.element("props", i) * scale for i, (name, scale) in enumerate(scaled)}
    rows = (vars(law.constants(trace.ops, row)).values() for row in material.weights_in(trace.ops, given))
    for i, constant in enumerate([constant for row in rows for constant in row]):
        trace.assign(trace.element("w", i), constant)
    over_units, size = unit_loop(trace, law, len(material.weights))
    F = [[trace.element("f", i + 3 * j) for j in range(3)] for i in range(3)]
    energy, tau, tangent = response(law, trace.ops, F, over_units, 0.0, 2)
    trace.assign(trace.element("energy", 0), energy / unit)
    for v, (i, j) in enumerate(VOIGT):
        trace.assign(trace.element("tau", v), tau[v] / unit)
        for u, (k, l) in enumerate(VOIGT):
            spin = sum(tau[SLOT[b][d]] for a, b in ((i, j), (j, i)) for c, d in ((k, l), (l, k)) if a == c)
            trace.assign(trace.element("c", v + 6 * u), tangent[v][u] / unit)
            trace.assign(trace.element("spin", v + 6 * u), spin / (2 * unit))
    return {
        "lines": trace.lines,
        "size": size,
        "pressure": f"{16 / unit:g}",
        "names": list(material.parameters),
        "values": properties(material, unit),
    }


def export(material: MaterialLike, path: str | Path, *, to: str, stress_unit: str = "kPa") -> None:
    """Write a Python module that needs only UFL (`to="ufl"`), or an Abaqus UMAT in Fortran (`to="umat"`).

    The UMAT works in `stress_unit`. It is in free form if the file ends in .f90, and else in fixed form.
    """
    material, unit = load_material(material), units.factor(stress_unit, units.STRESS, "--stress-unit")
    if to not in ("ufl", "umat"):
        raise InputError(f'cannot export to "{to}"; choose ufl or umat')
    if to == "ufl" and unit != 1:
        raise InputError("the UFL module is in kPa; scale its energy in your own form")
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    environment.filters["fortran"] = partial(_fortran, free=Path(path).suffix.lower() == ".f90")
    content = _ufl(material) if to == "ufl" else _umat(material, unit) | {"unit": stress_unit}
    write_text(path, environment.get_template(f"{to}.jinja").render(description=_description(material), **content))
