"""The laws: each energy with the names, units and ranges of its weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, get_args

import numpy as np

import nnmat
from nnmat.errors import InputError
from nnmat.laws import energies
from nnmat.laws.ops import NUMPY, Ops, Value

if TYPE_CHECKING:
    from nnmat.materials.material import Material

Kind = Literal["stress", "signed", "positive", "real", "fraction", "kappa", "angle"]
"""Of a weight: kPa and not negative; kPa of any sign; a number, positive or any; 0 to 1; 0 to 1/3; degrees."""
INVARIANTS = ("I1", "cc", "zz", "cz", "cr", "zr", "I2")
STRESSES = ("stress", "signed")
UPPER = {"fraction": 1.0, "kappa": 1 / 3}
RAW_LIMIT = 30.0


@dataclass(frozen=True, eq=False)
class Law:
    """An energy that is a sum over units. Its weights are an array (..., units, columns).

    `unit(ops, I, w)` gives the isochoric energy in kPa. It may use + - * / and **, the functions of `ops`, the
    invariants `I.I1`, `I.I2`, `I.cc`, `I.zz`, `I.cz`, `I.cr` and `I.zr`, and the weights of `columns`, as `w.NAME`.
    Optimisers and Gaussians work on raw weights, which may be any real numbers: the logarithm of a
    positive weight, the logit of a fraction, the inverse sinh of a signed one, an angle in radians.
    """

    name: str
    unit: Callable[[Ops, Value, Value], Value]
    columns: dict[str, Kind]
    derive: Callable[[Ops, Value], dict[str, Value]] = energies.direction

    def __post_init__(self) -> None:
        for name, kind in self.columns.items():
            if not (name.isascii() and name.isidentifier()) or name in INVARIANTS or kind not in get_args(Kind):
                raise InputError(f"{self.name}: a weight needs a plain name and a kind of {', '.join(get_args(Kind))}")

    def __repr__(self) -> str:
        return f"<Law {self.name}: {', '.join(self.columns)}>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """In another process, a shipped law is that process's own."""
        return (_shipped, (self.name,)) if self is LAWS.get(self.name) else super().__reduce_ex__(protocol)

    @cached_property
    def invariants(self) -> tuple[str, ...]:
        """Those that the energy reads. The others cost nothing."""
        read: set[str] = set()

        class Watched:
            def __getattr__(self, name: str) -> Value:
                read.add(name)
                return np.float64(3.1 if name in ("I1", "I2") else 1.01)

        with np.errstate(all="ignore"):
            self.unit(NUMPY, Watched(), self.array_constants(np.full(len(self.columns), 0.2)))
        if not read or read - set(INVARIANTS):
            raise InputError(f"{self.name}: the energy must depend on some of the invariants {', '.join(INVARIANTS)}")
        return tuple(name for name in INVARIANTS if name in read)

    def constants(self, ops: Ops, row: Value) -> SimpleNamespace:
        """One unit's weights by name, with what is derived from them. `row[i]` is column i."""
        named = {name: row[i] for i, name in enumerate(self.columns)}
        return SimpleNamespace(**named, **self.derive(ops, SimpleNamespace(**named)))

    def energy(self, ops: Ops, I: Value, weights: Value, units: int) -> Value:
        """The sum over units, in any back end. `weights[k, i]` is column i of unit k."""
        rows = ([weights[k, i] for i in range(len(self.columns))] for k in range(units))
        return sum(self.unit(ops, I, self.constants(ops, row)) for row in rows)

    def array_constants(self, weights: np.ndarray) -> SimpleNamespace:
        """`constants` for all units at once, as arrays (..., units)."""
        return self.constants(NUMPY, np.moveaxis(weights, -1, 0))

    @cached_property
    def _kinds(self) -> tuple[np.ndarray, ...]:
        """For each column: 1 for an angle, 1 for a signed weight, and its upper bound or 0."""
        kinds = np.array(list(self.columns.values()))
        signed = np.isin(kinds, ("signed", "real"))
        return 1.0 * (kinds == "angle"), 1.0 * signed, np.array([UPPER.get(kind, 0.0) for kind in kinds])

    def from_raw(self, raw: np.ndarray, ops: Ops = NUMPY) -> np.ndarray:
        """Admissible weights from raw ones (..., columns), which may be another back end's scalars."""
        angle, signed, upper = self._kinds
        grown = np.exp(np.clip(raw, -RAW_LIMIT, RAW_LIMIT)) if ops is NUMPY else ops.each(ops.exp, raw)
        bounded = grown * np.where(upper > 0, upper, 1 - angle - signed) / (grown * (1.0 * (upper > 0)) + 1)
        return bounded + raw * np.degrees(angle) + ((grown - 1 / grown) * (signed / 2) if signed.any() else 0.0)

    def to_raw(self, weights: np.ndarray) -> np.ndarray:
        """The inverse of `from_raw`."""
        angle, signed, upper = self._kinds
        with np.errstate(divide="ignore", invalid="ignore"):
            logarithm = np.clip(
                np.log(np.where(upper > 0, weights / (upper - weights), weights)), -RAW_LIMIT, RAW_LIMIT
            )
        return np.where(angle, np.radians(weights), np.where(signed, np.arcsinh(weights), logarithm))

    def material(self, **weights: float) -> Material:
        """The material with these weights, in kPa and degrees."""
        return nnmat.Material.stated(self, weights)

    def check(self, weights: np.ndarray) -> None:
        """Refuse weights for which the energy is undefined or that are out of their range."""
        if weights.ndim < 2 or weights.shape[-1] != len(self.columns) or not weights.size:
            raise InputError(f"{self.name} needs the weights {', '.join(self.columns)}")
        for (name, kind), values in zip(self.columns.items(), np.moveaxis(weights, -1, 0)):
            if kind in UPPER:
                allowed = (values >= 0) & (values <= UPPER[kind])
                words = f"from 0 to {UPPER[kind]:.4g}"
            elif kind == "stress":
                allowed, words = values >= 0, "zero or more"
            else:
                allowed, words = (values > 0, "positive") if kind == "positive" else (True, "finite")
            if not np.all(allowed & np.isfinite(values)):
                raise InputError(f"{self.name}: {name} must be {words}")


def _shipped(name: str) -> Law:
    return LAWS[name]


_HGO: dict[str, Kind] = {"c10": "stress", "k1": "stress", "k2": "positive", "angle": "angle"}

NNMAT = Law(
    "nnmat",
    energies.nnmat,
    {
        "matrix": "stress",
        "stiffness": "stress",
        "sharpness": "positive",
        "onset": "positive",
        "dispersion": "fraction",
        "angle": "angle",
    },
    energies.nnmat_constants,
)
NNMAT_1 = Law("nnmat-1", energies.nnmat_1, NNMAT.columns, energies.nnmat_1_constants)
HGO = Law("hgo", energies.hgo, _HGO)
GOH = Law("goh", energies.goh, {**_HGO, "kappa": "kappa"})
FOUR_FIBER = Law(
    "four-fiber",
    energies.four_fiber,
    {**_HGO, "k1_circ": "stress", "k2_circ": "positive", "k1_axial": "stress", "k2_axial": "positive"},
)
NEO_HOOKE = Law("neo-hooke", energies.neo_hooke, {"c10": "stress"})
MOONEY_RIVLIN = Law("mooney-rivlin", energies.mooney_rivlin, {"c10": "stress", "c01": "stress"})
YEOH = Law("yeoh", energies.yeoh, {"c10": "stress", "c20": "signed", "c30": "stress"})
QUARTIC = Law("quartic", energies.quartic, {"c": "stress"})
OGDEN = Law("ogden", energies.ogden, {"mu": "stress", "alpha": "real"})
_PAIR: dict[str, Kind] = {"a": "stress", "b": "positive"}
HOLZAPFEL_OGDEN = Law(
    "holzapfel-ogden",
    energies.holzapfel_ogden,
    {name + part: kind for part in ("", "_f", "_s", "_fs") for name, kind in _PAIR.items()},
)
EXPERT_LAWS = {
    law.name: law for law in (HGO, GOH, FOUR_FIBER, NEO_HOOKE, MOONEY_RIVLIN, YEOH, QUARTIC, OGDEN, HOLZAPFEL_OGDEN)
}
LAWS = {NNMAT.name: NNMAT, NNMAT_1.name: NNMAT_1, **EXPERT_LAWS}
