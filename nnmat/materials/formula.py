"""A law's energy as plain arithmetic, so that a material file can carry a law of the user's own as data.

A formula is a list of steps such as "t3 = t1 * I1". Reading one parses it and interprets the few operations
below; nothing in it is ever executed.
"""

import ast
import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace

from nnmat.laws.law import INVARIANTS, Kind, Law
from nnmat.laws.ops import Ops, Value, off_zero
from nnmat.mechanics.trace import PYTHON, Trace, Variable

MAX_STEPS = 10_000  # a thousand times a usual law's
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_FUNCTIONS = ("exp", "cos", "sin", "select")

Step = Callable[[Ops, dict[str, Value]], Value]


def formula_of(law: Law) -> list[str]:
    """The steps from the invariants and one unit's weights, w_NAME, to its energy, W."""
    trace = Trace(PYTHON)
    I = SimpleNamespace(**{name: Variable(trace, name) for name in INVARIANTS})
    energy = law.unit(trace.ops, I, law.constants(trace.ops, [Variable(trace, f"w_{name}") for name in law.columns]))
    return [*trace.lines, f"W = {trace.text(energy)}"]


def _step(node: ast.expr) -> Step:
    match node:
        case ast.Name(name):
            return lambda ops, known: known[name]
        case ast.Constant(float(number)):
            return lambda ops, known: number
        case ast.UnaryOp(ast.USub(), operand):
            inner = _step(operand)
            return lambda ops, known: inner(ops, known) * -1
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            a, b, combine = _step(left), _step(right), _OPERATORS[type(sign)]
            return lambda ops, known: combine(a(ops, known), b(ops, known))
        case ast.Call(ast.Name("log"), [argument], []):
            inner = _step(argument)
            return lambda ops, known: ops.log(off_zero(ops, inner(ops, known)))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            parts = [_step(argument) for argument in arguments]
            return lambda ops, known: getattr(ops, name)(*(part(ops, known) for part in parts))
    raise ValueError(f"its formula has {ast.unparse(node)[:40]}, which is no arithmetic")


def law_of(name: str, formula: Sequence[str], columns: dict[str, Kind]) -> Law:
    """The law that has this formula."""
    if len(formula) > MAX_STEPS:
        raise ValueError(f"its formula has more than {MAX_STEPS:,} steps")
    sides = [str(line).split(" = ") for line in formula]
    trees = {target: ast.parse(text, mode="eval").body for target, text in sides}
    steps = {target: _step(tree) for target, tree in trees.items()}
    read = {node.id for tree in trees.values() for node in ast.walk(tree) if isinstance(node, ast.Name)}

    def unit(ops: Ops, I: Value, w: Value) -> Value:
        known = {key: getattr(I, key) for key in INVARIANTS if key in read}
        known |= {f"w_{key}": getattr(w, key) for key in columns}
        for target, step in steps.items():
            known[target] = step(ops, known)
        return known["W"]

    return Law(name, unit, columns)
