"""The small set of operations that a law may use, and their NumPy version."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Value = Any
"""A scalar of any back end: an array, a tensor, a UFL expression, a traced variable or a `Jet`."""


@dataclass(frozen=True)
class Ops:
    """A back end. Besides these, a law uses +, -, *, / and **."""

    exp: Callable[[Value], Value]
    log: Callable[[Value], Value]
    cos: Callable[[Value], Value]
    sin: Callable[[Value], Value]
    select: Callable[[Value, Value, Value], Value]
    """select(test, a, b) is a where test >= 0, and b elsewhere."""

    @staticmethod
    def each(function: Callable[[Value], Value], values: np.ndarray) -> np.ndarray:
        """A function of each scalar in an array of another back end's."""
        results = np.empty(values.shape, dtype=object)
        for index in np.ndindex(values.shape):
            results[index] = function(values[index])
        return results

    def pair(self, f: Callable[..., Value], mean: Value, shear: Value, w: Value) -> Value:
        """The energy of two mirrored fibre families, whose strains are mean + shear and mean - shear."""
        return f(self, mean + shear, w) + f(self, mean - shear, w)


def off_zero(ops: Ops, x: Value) -> Value:
    """x, or a tiny constant where it is zero, so that a real power of a slack fibre's strain has slopes of zero."""
    return ops.select(x * x - 1e-200, x, 1e-100)


NUMPY = Ops(np.exp, np.log, np.cos, np.sin, lambda test, a, b: np.where(test >= 0, a, b))
