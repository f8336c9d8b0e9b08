"""The options of reading tests: what a header does not say."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from nnmat import units
from nnmat.options import Measure, Option, yes_or_no
from nnmat.units import Quantity

SIZE = Measure(units.LENGTH, "mm")


def _names(given: str | Sequence[str], flag: str) -> list[str]:
    return [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]


class ReadOptions(TypedDict, total=False):
    """The keywords of `nnmat.read_tests`."""

    columns: Annotated[
        str | Sequence[str] | None, Option("in place of a header, by commas; skip for one to ignore", "NAMES", _names)
    ]
    stress_unit: Annotated[str | None, Option("Pa, kPa or MPa", "UNIT")]
    stress_measure: Annotated[str | None, Option("cauchy, nominal or pk2", "NAME", lambda word, _: word.lower())]
    strain_measure: Annotated[str | None, Option("engineering or green", "NAME", lambda word, _: word.lower())]
    thickness: Annotated[Quantity | None, Option("of the unloaded sample, such as 1.5mm", "LENGTH", SIZE)]
    width: Annotated[
        Quantity | Sequence[Quantity] | None,
        Option("of the unloaded sample: one, or one along each axis", "LENGTH", SIZE, nargs="+"),
    ]
    length: Annotated[Quantity | None, Option("of the unloaded strip, between the grips", "LENGTH", SIZE)]
    outer_diameter: Annotated[Quantity | None, Option("of the unloaded tube", "LENGTH", SIZE)]
    inner_diameter: Annotated[Quantity | None, Option("of the unloaded tube", "LENGTH", SIZE)]
    tare: Annotated[
        str | bool | None,
        Option("subtract the load that a curve has at rest, or keep it", "yes|no", yes_or_no, nargs="?"),
    ]
    group: Annotated[str | None, Option("the column of the subjects' groups (default group)", "COLUMN")]
