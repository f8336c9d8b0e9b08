"""The back end that writes code: running Python arithmetic on `Variable`s records it as C, Fortran or Python."""

import math
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from nnmat.laws.law import Law
from nnmat.laws.ops import Ops, Value, off_zero


@dataclass(frozen=True)
class Language:
    """Templates for the few statements that a trace holds."""

    define: str
    accumulator: str
    assign: str
    loop: str
    end: str
    element: str
    function: str
    select: str
    number: Callable[[float], str]


C = Language(
    define="const v {} = {};",
    accumulator="v {} = ZERO;",
    assign="{} = {};",
    loop="for (int {0} = 0; {0} < {1}; {0}++) {{",
    end="}",
    element="{}[{}]",
    function="EACH({}, {})",
    select="SELECT({}, {}, {})",
    number=repr,
)
FORTRAN = Language(
    define="{} = {}",
    accumulator="{} = 0d0",
    assign="{} = {}",
    loop="do {0} = 0, {1} - 1",
    end="end do",
    element="{}({} + 1)",
    function="{}({})",
    select="merge({1}, {2}, {0} >= 0d0)",
    number=lambda x: repr(x).replace("e", "d") if "e" in repr(x) else f"{x!r}d0",
)
PYTHON = replace(FORTRAN, select="select({}, {}, {})", number=repr)
"""For straight arithmetic only: it has no loops."""


def _is(x: Value, number: float) -> bool:
    return isinstance(x, int | float) and x == number


class Variable:
    """A named scalar of the generated code."""

    __slots__ = ("name", "trace")

    def __init__(self, trace: Trace, name: str) -> None:
        self.trace, self.name = trace, name

    def _with(self, template: str, other: Value) -> Value:
        return self.trace.emit(template, self, other) if isinstance(other, Variable | int | float) else NotImplemented

    def __add__(self, other: Value) -> Value:
        return self if _is(other, 0) else self._with("{} + {}", other)

    def __sub__(self, other: Value) -> Value:
        return self if _is(other, 0) else self._with("{} - {}", other)

    def __rsub__(self, other: Value) -> Value:
        return self.trace.emit("{} - {}", other, self)

    def __neg__(self) -> Value:
        return self.trace.emit("-{}", self)

    def __mul__(self, other: Value) -> Value:
        return 0.0 if _is(other, 0) else self if _is(other, 1) else self._with("{} * {}", other)

    def __pow__(self, power: Value) -> Value:
        if isinstance(power, Variable) or power != round(power):
            return self.trace.ops.exp(self.trace.ops.log(off_zero(self.trace.ops, self)) * power)
        return 1 / self**-power if power < 0 else math.prod([self] * round(power))

    def __rpow__(self, base: float) -> Value:
        return self.trace.ops.exp(self * math.log(base))

    def __truediv__(self, other: Value) -> Value:
        return self * (1 / other)

    def __rtruediv__(self, other: Value) -> Value:
        return self.trace.emit("{} / {}", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


class Trace:
    """The statements recorded so far. Equal expressions are computed once."""

    def __init__(self, language: Language) -> None:
        self.language = language
        self.lines: list[str] = []
        self._known: ChainMap[str, Variable] = ChainMap()

        def function(name: str) -> Callable[[Value], Value]:
            template = language.function.format(name, "{}")
            return lambda x: self.emit(template, x) if isinstance(x, Variable) else getattr(math, name)(x)

        exp, log, cos, sin, self.sqrt = map(function, ("exp", "log", "cos", "sin", "sqrt"))
        self.ops = Ops(exp, log, cos, sin, self._select)

    def _select(self, test: Value, a: Value, b: Value) -> Value:
        if not isinstance(test, Variable):
            return a if test >= 0 else b
        return a if _is(a, 0) and _is(b, 0) else self.emit(self.language.select, test, a, b)

    def text(self, value: Value) -> str:
        """A variable's name, or a number's literal."""
        if isinstance(value, Variable):
            return value.name
        return f"({self.language.number(float(value))})" if value < 0 else self.language.number(float(value))

    def _new(self) -> Variable:
        return Variable(self, f"t{len(self.lines)}")

    def emit(self, template: str, *operands: Value) -> Variable:
        """The variable that holds an expression."""
        expression = template.format(*map(self.text, operands))
        if expression not in self._known:
            self._known[expression] = self._new()
            self.lines.append(self.language.define.format(self._known[expression].name, expression))
        return self._known[expression]

    def element(self, array: str, index: int | str) -> Variable:
        """An element of an array, counted from 0."""
        return Variable(self, self.language.element.format(array, index))

    def assign(self, target: Variable, value: Value) -> None:
        """Store a result."""
        source = value if isinstance(value, Variable) else self.emit(self.language.select, 0.0, value, value)
        self.lines.append(self.language.assign.format(target.name, source.name))

    def sum(self, index: str, count: int | str, terms: Callable[[], list[Value]]) -> list[Value]:
        """A loop over `index` that adds up each of the terms."""
        start, self._known = len(self.lines), self._known.new_child()
        self.lines.append(self.language.loop.format(index, count))
        totals: list[Value] = []
        for term in terms():
            totals.append(0.0 if _is(term, 0) else self._new())
            if not _is(term, 0):
                name = totals[-1].name
                self.lines.append(self.language.assign.format(name, f"{name} + {self.text(term)}"))
        self.lines.append(self.language.end)
        self.lines[start:start] = [self.language.accumulator.format(t.name) for t in totals if not _is(t, 0)]
        self._known = self._known.parents
        return totals


def packed_constants(law: Law, weights: np.ndarray) -> np.ndarray:
    """The law's constants as the kernel takes them (..., units, constants)."""
    return np.stack(list(vars(law.array_constants(weights)).values()), axis=-1)


def unit_loop(trace: Trace, law: Law, units: int) -> tuple[Callable[..., list[Value]], int]:
    """The traced sum over a law's units, which reads `packed_constants` from the array w, and that array's size."""
    names = list(vars(law.array_constants(np.ones((1, len(law.columns))))))
    w = SimpleNamespace(**{name: trace.element("w", f"{len(names)} * k + {i}") for i, name in enumerate(names)})
    return lambda unit: trace.sum("k", units, lambda: unit(w)), units * len(names)
