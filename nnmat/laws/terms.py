"""Networks whose energy is a sum of fixed terms with weights that are not negative, most of which the data switch off.

The wide form of NNMat is one. Each of its terms is polyconvex, and has neither energy nor stress at rest. The two
published constitutive artificial neural networks (CANNs) are the others.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations, product
from math import cos, radians, sin
from typing import Any, NamedTuple, SupportsIndex

from nnmat.laws.energies import tension
from nnmat.laws.law import Law
from nnmat.laws.ops import Ops, Value

# A term must earn this many times more to be kept if it has a direction.
RELUCTANCE = 10.0
EXPONENTS = (2, 4, 6, 8, 12, 16, 20, 24)  # of the principal stretches; even ones need no eigenvalues
POWERS, ANGLES = (2, 3, 4), (22.5, 45.0, 67.5)  # of a fibre's strain, and of its direction in each plane
STEEP = (6, 8, 12, 16)  # further powers, for a curve with a sharp knee
RATES = range(-3, 10)  # the powers of 2 by which a CANN's exponentials may multiply their argument


class Term(NamedTuple):
    """An energy of (ops, I) for a weight of 1 kPa, its formula, and the factor on its penalty."""

    energy: Callable[[Ops, Value], Value]
    text: str
    reluctance: float = 1.0
    steep: bool = False


def _power_sum(exponent: int, ops: Ops, I: Value) -> Value:
    a, b = (I.I1, I.I2) if exponent > 0 else (I.I2, I.I1)
    sums = [b, 3.0, a]
    for _ in range(1, abs(exponent) // 2):
        sums.append(a * sums[-1] - b * sums[-2] + sums[-3])
    return sums[-1] - 3


def _stretches(exponents: list[int]) -> dict[str, Term]:
    return {
        f"stretch_{a}".replace("-", "minus_"): Term(partial(_power_sum, a), f"(sum stretch^{a} - 3)") for a in exponents
    }


def _component(I: Value, i: int, j: int, inverse: bool = False) -> Value:
    """Of the isochoric C in the material's axes or, as its determinant is 1, of its inverse."""
    if inverse:
        a, b, c, d = (_component(I, (i + k) % 3, (j + l) % 3) for k, l in ((1, 1), (2, 2), (1, 2), (2, 1)))
        return a * b - c * d
    return I.I1 - I.cc - I.zz if i == j == 2 else getattr(I, "czr"[min(i, j)] + "czr"[max(i, j)])


def _fibres(i: int, j: int, angle: float, inverse: bool, power: int, ops: Ops, I: Value) -> Value:
    def family(ops: Ops, square: Value, w: None = None) -> Value:
        # An isochoric area is polyconvex only from the power 3/2 of its square on.
        return tension(ops, (square**1.5 if inverse else square) - 1) ** power

    if i == j:
        return family(ops, _component(I, i, i, inverse))
    c, s = cos(radians(angle)), sin(radians(angle))
    mean = _component(I, i, i, inverse) * (c * c) + _component(I, j, j, inverse) * (s * s)
    return ops.pair(family, mean, _component(I, i, j, inverse) * (2 * c * s), None)


def _wide() -> Iterator[tuple[str, Term]]:
    yield from _stretches([*EXPONENTS[1:], *(-a for a in EXPONENTS[1:])]).items()
    for n in 1, 2, 3:
        power = f"^{n}" if n > 1 else ""
        yield f"I1_{n}", Term(partial(lambda n, ops, I: (I.I1 - 3) ** n, n), f"(I1 - 3){power}")
        yield f"I2_{n}", Term(partial(lambda n, ops, I: (I.I2**1.5 - 3**1.5) ** n, n), f"(I2^1.5 - 3^1.5){power}")
    directions = [(i, i, 0.0) for i in range(3)] + [(*pair, a) for pair in combinations(range(3), 2) for a in ANGLES]
    for (i, j, angle), inverse, n in product(directions, (False, True), POWERS + STEEP):
        if inverse and n in STEEP:
            continue
        where = f"{i + 1}" if i == j else f"{i + 1} to {j + 1} at +-{angle:g}"
        name = f"{'area' if inverse else 'fibre'}_{i + 1}{f'{j + 1}_{int(angle)}' if angle else ''}_{n}"
        text = f"<K[{where}]^1.5 - 1>^{n}" if inverse else f"<C[{where}] - 1>^{n}"
        yield name, Term(partial(_fibres, i, j, angle, inverse, n), text, RELUCTANCE, n in STEEP)


def _invariant_cann() -> Iterator[tuple[str, Term]]:
    """Linka and Kuhl 2023, with the orthotropic terms of Martonova and others 2024."""
    plain = {
        f"{name}_{n}": Term(partial(lambda name, n, ops, I: (getattr(I, name) - 3) ** n, name, n), f"({name} - 3)^{n}")
        for name, n in product(("I1", "I2"), (1, 2))
    }
    for i in range(3):
        plain[f"I4_{i + 1}"] = Term(partial(_fibres, i, i, 0.0, False, 2), f"<C[{i + 1}] - 1>^2", RELUCTANCE)
    for i, j in combinations(range(3), 2):
        square = partial(lambda i, j, ops, I: _component(I, i, j) ** 2, i, j)
        plain[f"I8_{i + 1}{j + 1}"] = Term(square, f"C{i + 1}{j + 1}^2", RELUCTANCE)
    yield from plain.items()
    for (name, term), (number, k) in product(plain.items(), enumerate(RATES)):
        grown = partial(lambda inner, rate, ops, I: ops.exp(inner(ops, I) * rate) - 1, term.energy, 2.0**k)
        yield f"exp{number}_{name}", Term(grown, f"(exp({2.0**k:g} {term.text}) - 1)", term.reluctance)


@dataclass(frozen=True, eq=False)
class Network:
    """All the terms that a fit may choose from."""

    name: str
    terms: dict[str, Term]

    def __repr__(self) -> str:
        return f"<Network {self.name} of {len(self.terms)} terms>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _network, (self.name,)

    def law(self, terms: list[str]) -> SparseLaw:
        """The law of some of the terms. The others cost nothing."""
        return _sparse(self.name, tuple(terms))


class SparseLaw(Law):
    """Its weights are named after its terms."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _sparse, (self.name, tuple(self.columns))

    def text(self, name: str) -> str:
        """The formula of a term."""
        return NETWORKS[self.name].terms[name].text


WIDE = Network("nnmat-wide", dict(_wide()))
CANNS = (
    Network("cann-invariant", dict(_invariant_cann())),
    Network("cann-stretch", _stretches([a for a in range(-30, 11, 2) if a])),
)
NETWORKS = {one.name: one for one in (WIDE, *CANNS)}


def _network(name: str) -> Network:
    return NETWORKS[name]


@cache
def _sparse(network: str, names: tuple[str, ...]) -> SparseLaw:
    terms = {name: NETWORKS[network].terms[name].energy for name in names}

    def unit(ops: Ops, I: Value, w: Value) -> Value:
        return sum(term(ops, I) * getattr(w, name) for name, term in terms.items())

    return SparseLaw(network, unit, dict.fromkeys(names, "stress"))
