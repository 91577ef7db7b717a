"""What can be known of an uploaded Python function without running it."""

import ast
import warnings
from collections.abc import Collection, Mapping

from orchestrator.errors import BadInputError, choices

REFERENCE_PATTERN = r"^([\w-]+/)*\w+\.py:\w+$"
MAX_BYTES = 1_000_000


def require_function(files: Mapping[str, bytes], reference: str, offered: Collection[str]) -> None:
    """`reference` is `file.py:name`. Raises BadInputError, which names a file only if that is at fault."""
    path, _, name = reference.partition(":")
    if path not in files:
        known = (known for known in files if known.endswith(".py"))
        raise BadInputError.at(f"there is no file {path!r}; {choices(path, known)}")
    if len(files[path]) > MAX_BYTES:
        raise BadInputError.at(f"a Python file has at most {MAX_BYTES:,} bytes", file=path)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(files[path], path)
    except SyntaxError as error:
        raise BadInputError.at(f"SyntaxError: {error.msg}", file=path, line=error.lineno) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise BadInputError.at(f"cannot be read as Python: {error}", file=path) from None
    defined = set(filter(None, map(_defined_by, ast.walk(tree))))
    if defined.isdisjoint((name, "*")):
        raise BadInputError.at(f"{path} does not define {name!r}; {choices(name, defined)}")
    plain = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == name]
    if plain and not plain[-1].decorator_list:
        arguments = plain[-1].args
        for needed in arguments.args[: max(len(arguments.args) - len(arguments.defaults), 0)]:
            if needed.arg not in offered:
                message = (
                    f"there is no value for the parameter {needed.arg!r}; {choices(needed.arg, offered)}"
                )
                raise BadInputError.at(message, file=path, line=needed.lineno)


def _defined_by(node: ast.AST) -> str | None:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return node.name
        case ast.alias():
            return node.asname or node.name
        case ast.Name(ctx=ast.Store()):
            return node.id
    return None
