"""The laws: each energy with the names, units and ranges of its weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Literal

import numpy as np

from nnmat.errors import InputError
from nnmat.laws import energies
from nnmat.laws.ops import NUMPY, Ops, Value

Kind = Literal["stress", "positive", "fraction", "kappa", "angle"]
UPPER = {"fraction": 1.0, "kappa": 1 / 3}
RAW_LIMIT = 30.0


@dataclass(frozen=True, eq=False)
class Law:
    """An energy that is a sum over units. Its weights are an array (..., units, columns).

    Optimisers and Gaussians work on raw weights, which may be any real numbers: the logarithm of a
    positive weight, the logit of a fraction, an angle in radians.
    """

    name: str
    unit: Callable[[Ops, Value, Value], Value]
    columns: dict[str, Kind]
    derive: Callable[[Ops, Value], dict[str, Value]] = energies.direction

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
    def _kinds(self) -> tuple[np.ndarray, np.ndarray]:
        kinds = list(self.columns.values())
        return np.array(kinds) == "angle", np.array([UPPER.get(kind, 0.0) for kind in kinds])

    def from_raw(self, raw: np.ndarray) -> np.ndarray:
        """Admissible weights from raw ones."""
        angle, upper = self._kinds
        positive = np.exp(np.clip(raw, -RAW_LIMIT, RAW_LIMIT))
        return np.where(angle, np.degrees(raw), np.where(upper > 0, upper * positive / (1 + positive), positive))

    def to_raw(self, weights: np.ndarray) -> np.ndarray:
        """The inverse of `from_raw`."""
        angle, upper = self._kinds
        with np.errstate(divide="ignore", invalid="ignore"):
            logarithm = np.log(np.where(upper > 0, weights / (upper - weights), weights))
        return np.where(angle, np.radians(weights), np.clip(logarithm, -RAW_LIMIT, RAW_LIMIT))

    def check(self, weights: np.ndarray) -> None:
        """Refuse weights for which the energy is undefined or not polyconvex."""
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
HGO = Law("hgo", energies.hgo, _HGO)
GOH = Law("goh", energies.goh, {**_HGO, "kappa": "kappa"})
FOUR_FIBER = Law(
    "four-fiber",
    energies.four_fiber,
    {**_HGO, "k1_circ": "stress", "k2_circ": "positive", "k1_axial": "stress", "k2_axial": "positive"},
)
EXPERT_LAWS = {law.name: law for law in (HGO, GOH, FOUR_FIBER)}
LAWS = {NNMAT.name: NNMAT, **EXPERT_LAWS}
