"""Quantities as users type them, to mm, kPa and mN."""

import math
import re

from nnmat.errors import InputError

STRESS = {"Pa": 1e-3, "kPa": 1.0, "MPa": 1e3, "mmHg": 0.133322387415}
LENGTH = {"um": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1e3}
FORCE = {"mN": 1.0, "N": 1e3}  # 1 mN on 1 mm^2 is 1 kPa
SUPPORT = {"kPa/mm": 1.0, "Pa/mm": 1e-3, "MPa/mm": 1e3, "MPa/m": 1.0}
DISTENSIBILITY = {"/mmHg": 1 / STRESS["mmHg"], "/kPa": 1.0, "%/mmHg": 0.01 / STRESS["mmHg"], "/Pa": 1e3}
RATIO = {"": 1.0, "%": 0.01}
SPEED = {"m/s": 1.0, "cm/s": 0.01}

MMHG = STRESS["mmHg"]

Quantity = str | float
"""Text with a unit, such as "120 mmHg", or a number in mm or kPa."""


def factor(unit: str, units: dict[str, float], name: str) -> float:
    """The size of `unit` in the project's units."""
    for known, size in units.items():
        if known.lower() == unit.lower().replace("\N{MICRO SIGN}", "u").replace("\N{GREEK SMALL LETTER MU}", "u"):
            return size
    raise InputError(f'{name}: "{unit}" is not a unit for it; use one of {", ".join(units)}')


def split(value: Quantity, units: dict[str, float], name: str) -> tuple[float, float]:
    """A quantity's number, and the size of its unit. Text needs a unit unless it is 0."""
    if not isinstance(value, str):
        return float(value), 1.0
    match = re.fullmatch(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\d\s,.]*)\s*", value)
    if not match:
        raise InputError(f'{name}: "{value}" is not a number with a unit ({", ".join(units)})')
    if not match[2] and float(match[1]) != 0 and "" not in units:
        raise InputError(f'{name}: "{value}" has no unit; add one of {", ".join(units)}')
    return float(match[1]), factor(match[2], units, name) if match[2] else 1.0


def signed(value: Quantity, units: dict[str, float], name: str) -> float:
    """A quantity of either sign in the project's units."""
    if not math.isfinite(number := math.prod(split(value, units, name))):
        raise InputError(f"{name}: {value} must be finite")
    return number


def parse(value: Quantity, units: dict[str, float], name: str, *, zero: bool = False) -> float:
    """Like `signed`, for a quantity that must be positive (or zero, if allowed)."""
    if (number := signed(value, units, name)) < 0 or (number == 0 and not zero):
        raise InputError(f"{name}: {value} must be {'zero or more' if zero else 'positive'}")
    return number
