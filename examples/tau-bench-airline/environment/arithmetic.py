"""The four operations and brackets, worked out without running the text as code."""

import ast
import operator
from collections.abc import Callable

_SIGNS: dict[type, Callable[[float], float]] = {ast.UAdd: operator.pos, ast.USub: operator.neg}
_OPERATIONS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}


def evaluate(expression: str) -> float:
    if not set(expression) <= set("0123456789+-*/(). "):
        raise ValueError("invalid characters in expression")
    try:
        return _value(ast.parse(expression.strip(), mode="eval").body)
    except SyntaxError:
        raise ValueError("not an arithmetic expression") from None


def _value(node: ast.expr) -> float:
    # Floats throughout, so that 9**9**9 overflows at once instead of running for hours.
    match node:
        case ast.Constant(int(number) | float(number)):
            return float(number)
        case ast.UnaryOp(sign, operand):
            return _SIGNS[type(sign)](_value(operand))
        case ast.BinOp(left, operation, right):
            return _OPERATIONS[type(operation)](_value(left), _value(right))
    raise ValueError("not an arithmetic expression")
