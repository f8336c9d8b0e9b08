"""Forward differentiation over any back end, so that a law's stress and tangent are never written out."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from nnmat.laws.ops import Ops, Value

Terms = dict[Any, Value]


def _times(a: Value, b: Value) -> Value:
    return b if type(a) is int and a == 1 else a if type(b) is int and b == 1 else a * b


def _scaled(terms: Terms, factor: Value) -> Terms:
    return {key: _times(term, factor) for key, term in terms.items()}


def _merged(a: Terms, b: Terms) -> Terms:
    return a | {key: a[key] + term if key in a else term for key, term in b.items()}


class Jet:
    """A value with its non-zero derivatives: `first[i]`, and `second[i, j]` for i <= j if wanted."""

    __slots__ = ("first", "second", "value")
    __array_ufunc__ = None

    def __init__(self, value: Value, first: Terms, second: Terms | None = None) -> None:
        self.value, self.first, self.second = value, first, second

    def chain(self, value: Value, slope: Value, curvature: Callable[[], Value]) -> Jet:
        """f(self), from the value and the two derivatives of f."""
        second = None
        if self.second is not None:
            bent, first = _scaled(self.first, curvature()), self.first
            outer = {(i, j): _times(bent[i], first[j]) for i in first for j in first if i <= j}
            second = _merged(_scaled(self.second, slope), outer)
        return Jet(value, _scaled(self.first, slope), second)

    def __add__(self, other: Value) -> Jet:
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.first, self.second)
        second = None if self.second is None else _merged(self.second, other.second or {})
        return Jet(self.value + other.value, _merged(self.first, other.first), second)

    def __mul__(self, other: Value) -> Jet:
        if isinstance(other, Jet):
            return self._times(other)
        second = None if self.second is None else _scaled(self.second, other)
        return Jet(self.value * other, _scaled(self.first, other), second)

    def _times(self, other: Jet) -> Jet:
        second = None
        if self.second is not None and other.second is not None:
            second = _merged(_scaled(self.second, other.value), _scaled(other.second, self.value))
            for (i, a), (j, b) in product(self.first.items(), other.first.items()):
                second = _merged(second, {(min(i, j), max(i, j)): _times(a, b) * (2 if i == j else 1)})
        first = _merged(_scaled(self.first, other.value), _scaled(other.first, self.value))
        return Jet(self.value * other.value, first, second)

    def __pow__(self, power: Value) -> Jet:
        x = self.value
        if isinstance(power, int | float) and power in (1, 2):
            return self if power == 1 else self.chain(x * x, 2 * x, lambda: 2)
        x = x + 1e-100 * (x == 0) if isinstance(x, np.ndarray | float) else x  # see `off_zero`
        return self.chain(x**power, x ** (power - 1) * power, lambda: x ** (power - 2) * (power * (power - 1)))

    def __neg__(self) -> Jet:
        return self * -1

    def __rtruediv__(self, other: Value) -> Jet:
        inverse = 1 / self.value
        return self.chain(inverse, -inverse * inverse, lambda: 2 * inverse * inverse * inverse) * other

    def __sub__(self, other: Value) -> Jet:
        return self + other * -1

    def __rsub__(self, other: Value) -> Jet:
        return self * -1 + other

    def __truediv__(self, other: Value) -> Jet:
        return self * (1 / other)

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True)
class JetOps(Ops):
    """Operations on jets. `sheared=False` promises equal strains in both families, which halves the work."""

    sheared: bool = True

    def pair(self, f: Callable[..., Value], mean: Value, shear: Value, w: Value) -> Value:
        def family(x: Jet) -> Jet:
            # Differentiating f in its one argument and chaining once is far cheaper than carrying x through it.
            y = f(self, Jet(x.value, {0: 1}, None if x.second is None else {}), w)
            return x.chain(y.value, y.first[0], lambda: y.second.get((0, 0), 0.0))

        return family(mean + shear) + family(mean - shear) if self.sheared else family(mean) * 2


def differentiating(ops: Ops, *, sheared: bool = True) -> JetOps:
    """The back end whose values are jets over `ops`."""

    def exp(x: Jet) -> Jet:
        y = ops.exp(x.value)
        return x.chain(y, y, lambda: y)

    def log(x: Jet) -> Jet:
        slope = 1 / x.value
        return x.chain(ops.log(x.value), slope, lambda: -slope * slope)

    def lifted(plain: Callable[[Value], Value], of_jet: Callable[[Jet], Jet]) -> Callable[[Value], Value]:
        return lambda x: of_jet(x) if isinstance(x, Jet) else plain(x)

    def select(test: Value, a: Value, b: Value) -> Value:
        if not (jets := [x for x in (test, a, b) if isinstance(x, Jet)]):
            return ops.select(test, a, b)
        test = test.value if isinstance(test, Jet) else test

        def chosen(p: Terms, q: Terms) -> Terms:
            return {key: ops.select(test, p.get(key, 0.0), q.get(key, 0.0)) for key in p | q}

        a, b = (x if isinstance(x, Jet) else Jet(x, {}) for x in (a, b))
        second = None if jets[0].second is None else chosen(a.second or {}, b.second or {})
        return Jet(ops.select(test, a.value, b.value), chosen(a.first, b.first), second)

    return JetOps(lifted(ops.exp, exp), lifted(ops.log, log), ops.cos, ops.sin, select, sheared)
