"""Options, each declared once as `name: Annotated[type, Option(...)]` in a TypedDict.

That line is the keyword's type in an editor. The command line, a study's columns, the docstring, the checks and the
report's assumptions all follow from it. This module loads nothing slow, so that `--help` is quick.
"""

import argparse
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

from nnmat import units
from nnmat.errors import InputError
from nnmat.units import Quantity

type Reader = Callable[[Any, str], Any]
"""From a value as it was given, and the option's flag, to the value as the code takes it."""


@dataclass(frozen=True)
class Measure:
    """Reads a quantity. People state it in `unit`, and `usual` and `limits` are in that unit.

    A value beyond the limits is refused. So is an unusual one in another unit, if its number would be usual with a
    third. Any other unusual value gets a remark.
    """

    units: dict[str, float]
    unit: str
    usual: tuple[float, float] = (0, math.inf)
    limits: tuple[float, float] = (0, math.inf)
    zero: bool = False
    cure: str = "check it"

    def _within(self, bounds: tuple[float, float], value: float) -> bool:
        return (self.zero and not value) or bounds[0] <= round(value / self.units[self.unit], 9) <= bounds[1]

    def shown(self, value: float) -> str:
        """A value in words."""
        return f"{value / self.units[self.unit]:.4g} {self.unit}".strip()

    def __call__(self, given: Quantity, flag: str) -> float:
        signed = self.limits[0] < 0
        value = (
            units.signed(given, self.units, flag) if signed else units.parse(given, self.units, flag, zero=self.zero)
        )
        if self._within(self.usual, value):
            return value
        number, size = units.split(given, self.units, flag)
        meant = [f"{number:g} {unit}".strip() for unit, x in self.units.items() if self._within(self.usual, number * x)]
        if not self._within(self.limits, value):
            cure = f"did you mean {meant[0]}?" if meant else self.cure
            low, high = (f"{limit:g} {self.unit}".strip() for limit in self.limits)
            beyond = f"above {high}" if value > self.limits[1] * self.units[self.unit] else f"below {low}"
            raise InputError(f"{flag} is {self.shown(value)}, which is {beyond}; {cure}")
        if meant and size != self.units[self.unit]:
            raise InputError(
                f'{flag}: {given} is {self.shown(value)}; write "{meant[0]}" or, if so, "{self.shown(value)}"'
            )
        return value

    def remarks(self, values: Iterable[float], flag: str) -> list[str]:
        """On those that are unusual."""
        usual = f"{self.usual[0]:g} to {self.usual[1]:g} {self.unit}".strip()
        unusual = [value for value in values if not self._within(self.usual, value)]
        return [f"{flag} is {self.shown(value)}, where {usual} is usual." for value in unusual[:1]]


@dataclass(frozen=True)
class Option:
    """`default` is written as a user would. With `nargs="+"`, `read` takes each of one value or more.

    `metavar`, `nargs`, `choices` and `number` are argparse's; with no `metavar`, the option is a switch. One that is
    `repeated` on the command line, perhaps by a singular `name`, is gathered by that function. An option with a
    `title` always stands among a report's assumptions, and any other does if it was given.
    """

    help: str
    metavar: str | tuple[str, ...] | None = None
    read: Reader = lambda value, flag: value
    default: Any = None
    title: str = ""
    nargs: int | str | None = None
    choices: Sequence[str] = ()
    number: type | None = None
    repeated: Callable[[list[Any]], Any] | None = None
    name: str = ""
    python_only: bool = False

    def flag(self, keyword: str) -> str:
        """As on the command line."""
        return keyword if self.python_only else "--" + (self.name or keyword).replace("_", "-")

    @property
    def description(self) -> str:
        """The help, with the default."""
        return self.help if self.default is None else f"{self.help} (default {self.default})"

    def parsed(self, given: Any, flag: str) -> Any:
        """The checked value. An option of several values that is not given has none."""
        value = self.default if given is None else given
        if self.nargs == "+" and not self.repeated:
            several = (
                [] if value is None else [value] if isinstance(value, str) or not hasattr(value, "__len__") else value
            )
            return [self.read(one, flag) for one in several]
        if self.choices and value is not None and value not in self.choices:
            raise InputError(f'{flag} is "{value}"; it must be {" or ".join(self.choices)}')
        return None if value is None else self.read(value, flag)

    def shown(self, value: Any) -> str:
        """A checked value in words, with no folder of the user's."""
        match value:
            case bool() | None:
                return {True: "yes", False: "no", None: "none"}[value]
            case int() | float():
                return self.read.shown(value) if isinstance(self.read, Measure) else f"{value:.6g}"
            case dict():
                return "; ".join(f"{name}: {self.shown(one)}" for name, one in value.items())
            case list() | tuple():
                return ", ".join(map(self.shown, value)) or "none"
            case str() | Path():
                return value if isinstance(value, str) else value.name
        if hasattr(value, "tolist"):
            return self.shown(value.tolist())
        return "a function" if callable(value) else value.provenance.source


class Settings(SimpleNamespace):
    """The checked value of each option, in mm and kPa. `given` names those that were, and `remarks` the unusual."""


@cache
def declared(options: type) -> dict[str, Option]:
    """The options of a TypedDict."""
    return {name: hint.__metadata__[0] for name, hint in options.__annotations__.items()}


def parse(options: type, given: Mapping[str, Any]) -> Settings:
    """Check keywords against their declaration. None counts as not given."""
    known = declared(options)
    if unknown := set(given) - set(known):
        raise InputError(f"{min(unknown)} is no option; there are {', '.join(known)}")
    values, remarks = {name: one.parsed(given.get(name), one.flag(name)) for name, one in known.items()}, []
    for name, one in known.items():
        if isinstance(one.read, Measure) and isinstance(value := values[name], float | list):
            remarks += one.read.remarks(value if isinstance(value, list) else [value], one.flag(name))
    return Settings(**values, given=[name for name in known if given.get(name) is not None], remarks=remarks)


def documented[F: Callable[..., Any]](options: type) -> Callable[[F], F]:
    """Add a line for each option to a function's docstring."""

    def decorate(function: F) -> F:
        lines = (f"{name}: {one.description}" for name, one in declared(options).items())
        function.__doc__ = "\n".join([function.__doc__ or "", *lines])
        return function

    return decorate


class Parser(argparse.ArgumentParser):
    """Raises its errors."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def add_options(parser: argparse._ActionsContainer, options: Mapping[str, Option]) -> None:
    """Add options to a command."""
    for name, one in ((name, one) for name, one in options.items() if not one.python_only):
        details: dict[str, Any] = {"action": "store_true"}
        if one.metavar:
            details = {"action": "append" if one.repeated else "store", "metavar": one.metavar, "nargs": one.nargs}
            details |= {
                "type": one.number,
                "choices": one.choices or None,
                "const": "yes" if one.nargs == "?" else None,
            }
        parser.add_argument(one.flag(name), help=one.description.replace("%", "%%"), **details)


def keywords(parsed: Mapping[str, Any], options: Mapping[str, Option]) -> dict[str, Any]:
    """Parsed arguments as Python takes them."""
    found = dict(parsed)
    for name, one in options.items():
        if one.repeated and (typed := one.name or name) in found:
            found[name] = one.repeated(found.pop(typed))
    return found


def point(given: Sequence[float | str], flag: str) -> tuple[float, ...]:
    """Three coordinates in mm."""
    if not hasattr(given, "__len__") or len(given) != 3:
        raise InputError(f"{flag} takes points of three coordinates, in mm")
    return tuple(units.signed(x, units.LENGTH | {"": 1.0}, flag) for x in given)


def yes_or_no(given: str | bool, flag: str) -> bool:
    """As people type it."""
    if (word := str(given).strip().casefold()) not in ("yes", "y", "true", "1", "x", "no", "n", "false", "0"):
        raise InputError(f'{flag} is "{given}"; it must be yes or no')
    return word[0] in "yt1x"


def existing(given: str | Path, flag: str) -> Path:
    """A file that is there."""
    if not Path(given).is_file():
        raise InputError(f"{given}: no such file")
    return Path(given)
