"""NNMat's class network: from a subject's few parameters to the raw weights of its energy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nnmat.laws.law import NNMAT
from nnmat.laws.ops import NUMPY, Ops, Value

COLUMNS = len(NNMAT.columns)


def input_scale(count: int, angular: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The offset and the scale that take subject parameters to the network's inputs. The last may be an angle."""
    offset, scale = (45.0, 6.0) if angular else (0.0, 1.0)
    return np.append(np.zeros(count - 1), offset), np.append(np.ones(count - 1), scale)


def folded(ops: Ops, angle: Value) -> Value:
    """The angle from 0 to 90 degrees that gives the same pair of fibres, for any within four turns."""
    angle = ops.select(angle, angle, -angle)
    for turn in 1440, 720, 360, 180:
        angle = ops.select(angle - turn / 2, turn - angle, angle)
    return angle


def forward(hidden: Value, output: Value, inputs: Value, tanh: Callable[[Value], Value]) -> Value:
    """Raw weights (..., units * columns), in NumPy or torch. Row 0 of each matrix is its bias.

    The inputs reach the output twice: through the hidden layer, and by a skip connection.
    """
    count, row = hidden.shape[-2], inputs[..., None, :]
    features = tanh(hidden[..., :1, :] + row @ hidden[..., 1:, :])
    return output[..., 0, :] + (row @ output[..., 1:count, :] + features @ output[..., count:, :])[..., 0, :]


@dataclass(frozen=True, eq=False)
class ClassNetwork:
    """The class weights: `hidden` (1 + parameters, width) and `output` (1 + parameters + width, weights)."""

    hidden: np.ndarray
    output: np.ndarray
    columns: int = COLUMNS
    angular: bool = True
    """Whether the last parameter is the fibres' angle."""

    @staticmethod
    def identity(count: int) -> ClassNetwork:
        """That of an expert law, whose subject parameters are its raw weights."""
        offset, scale = input_scale(count)
        return ClassNetwork(np.zeros((1 + count, 0)), np.vstack([offset, np.diag(scale)]), count)

    @property
    def names(self) -> list[str]:
        """The names of the subject parameters."""
        names = [f"m{i}" for i in range(1, len(self.hidden))]
        return [*names[:-1], "angle"] if self.angular else names

    def raw(self, parameters: np.ndarray, ops: Ops = NUMPY) -> np.ndarray:
        """Raw energy weights (..., units, columns) for subject parameters (..., parameters)."""
        offset, scale = input_scale(len(self.hidden) - 1, self.angular)
        if self.angular and self.hidden.size:
            angle = parameters[..., -1:]
            angle = folded(ops, angle) if ops is NUMPY else ops.each(partial(folded, ops), angle)
            parameters = np.concatenate([parameters[..., :-1], angle], axis=-1)
        tanh = np.tanh if ops is NUMPY else partial(ops.each, lambda x: 1 - 2 / (1 + ops.exp(2 * x)))
        raw = forward(self.hidden, self.output, (parameters - offset) / scale, tanh)
        return raw.reshape(*raw.shape[:-1], -1, self.columns)

    def linearise(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Raw weights (units, columns) and their slope in the parameters (units * columns, parameters)."""
        raw = self.raw(parameters + 1e-6 * np.eye(len(parameters) + 1, len(parameters), -1))
        return raw[0], (raw[1:] - raw[0]).reshape(len(parameters), -1).T * 1e6
