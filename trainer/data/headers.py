"""What a column's name says: its quantity, its component and its unit."""

import re
import unicodedata
from typing import NamedTuple

from nnmat import units

_PLAIN = {"%": 0.01, "percent": 0.01, "pct": 0.01}
_OUTER, _INNER = "(outer|external|outside|ext)", "(inner|internal|inside|int|lumen|luminal)"
STRESSES = ("cauchy", "nominal", "pk2")
STRAINS = ("engineering", "green")

# quantity: (its spellings, without separators; its units)
QUANTITIES: dict[str, tuple[str, dict[str, float]]] = {
    "subject": ("(subject|specimen|sample|patient|animal)(id|name)?", {}),
    "protocol": ("(protocol|test|set)(id|name)?", {}),
    "cycle": ("cycle", {}),
    "origin": ("origin", {}),
    "shear_mode": ("shearmode", {}),
    "shear_strain": ("amountofshear|gamma", _PLAIN),
    "shear_stress": ("tau", units.STRESS),
    "F": ("f|deformationgradient", {}),
    "stretch": ("stretch(ratio)?|lambda|lam|\N{GREEK SMALL LETTER LAMDA}", {}),
    "green": ("green(lagrange)?(strain)?e?", _PLAIN),
    "engineering": ("(engineering|eng|nominal)strain", _PLAIN),
    "strain": ("strain|e|eps|epsilon|\N{GREEK SMALL LETTER EPSILON}", _PLAIN),
    "size": ("size|length", units.LENGTH),
    "displacement": ("displacement|disp", units.LENGTH),
    "position": ("(crosshead|actuator|grip)?(position|pos)", units.LENGTH),
    "cauchy": ("cauchy(stress)?|truestress|sigma|\N{GREEK SMALL LETTER SIGMA}", units.STRESS),
    "nominal": ("(nominal|pk1|1stpk|firstpiola(kirchhoff)?)(stress)?|(engineering|eng)stress|p", units.STRESS),
    "pk2": ("(pk2|2ndpk|secondpiola(kirchhoff)?|secondpk)(stress)?", units.STRESS),
    "S": ("s", units.STRESS),
    "stress": ("stress", units.STRESS),
    "force": ("force|load", units.FORCE),
    "pressure": ("pressure", units.STRESS),
    "outer_diameter": (f"{_OUTER}diameter|diameter{_OUTER}|od", units.LENGTH),
    "inner_diameter": (f"{_INNER}diameter|diameter{_INNER}", units.LENGTH),
    "diameter": ("diameter", units.LENGTH),
    "outer_radius": (f"{_OUTER}radius|radius{_OUTER}", units.LENGTH),
    "inner_radius": (f"{_INNER}radius|radius{_INNER}", units.LENGTH),
    "radius": ("radius", units.LENGTH),
    "gauge_length": ("(gauge|gage|initial)length", units.LENGTH),
    "thickness": ("thickness", units.LENGTH),
    "width": ("width", units.LENGTH),
}
TEXT = ("subject", "protocol", "cycle", "origin")
_COMPONENTS = {
    "11": "11|1|xx|x|circumferential|circ|theta|hoop|\N{GREEK SMALL LETTER THETA}",
    "22": "22|2|yy|y|axial|longitudinal|long|zz|z",
    "33": "33|3|radial",
    "12": "12|xy|shear",
    "21": "21|yx",
    "": "",
}
_UNITS = {unit.lower() for _, known in QUANTITIES.values() for unit in known}
_NAMES = [
    (quantity, component, re.compile(f"(?:{axis})(?:{spelling})|(?:{spelling})(?:{axis})"))
    for quantity, (spelling, _) in QUANTITIES.items()
    for component, axis in _COMPONENTS.items()
    if not (quantity in TEXT and component)
]


class Column(NamedTuple):
    """A column that was understood. `component` is 11, 22, 33, 12, 21 or empty; `unit` may be empty."""

    name: str
    quantity: str
    component: str
    unit: str


def _match(name: str, words: list[str], unit: str) -> Column | None:
    compact = "".join(words)
    for quantity, component, pattern in _NAMES:
        if pattern.fullmatch(compact):
            if quantity == "F" and unit in ("n", "mn"):
                quantity = "force"
            elif quantity == "nominal" and compact == "p":
                quantity = "pressure"
            elif quantity in ("position", "radius") and not unit:
                return None  # more likely a place on the aorta, or a remark
            elif quantity in ("F", "S") and len(compact) == 1:
                return None
            return Column(name, quantity, component, unit)
    return None


def understand(name: str) -> Column | None:
    """The meaning of a name such as "stretch_1", "Cauchy stress 2 [kPa]" or "XForce_mN", if it has one."""
    text = unicodedata.normalize("NFKC", name).lower().replace("\N{GREEK SMALL LETTER MU}", "u")
    text = re.sub(r"[(\[]\s*(mm/mm|m/m|1|-)\s*[)\]]\s*$", "", text)
    text = re.sub(r"n/mm\^?2", "mpa", text)
    text = re.sub(r"(?<![a-z])([km])[ _](pa|n)(?![a-z])", r"\1\2", text)
    words = re.findall(r"%|[^\W_]+", text)
    if column := _match(name, words, ""):
        return column
    # A bracket holds a unit even if it is not one of ours: the column must then be refused, not skipped.
    if words and (words[-1] in _UNITS or text.rstrip().endswith((")", "]"))):
        return _match(name, words[:-1], words[-1])
    return None
