"""Generated Python as text: what can be told without running it, and the modules that it is put into."""

import ast
import builtins
import re
import symtable
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from orchestrator.builds.replies import RejectedError
from orchestrator.builds.tool_lists import SHARED, function_name, is_identifier
from orchestrator.builds.views import DeclaredTool

ALLOWED = "allowed"


def signature_of(tool: DeclaredTool) -> str:
    schema: dict[str, Any] = tool.parameters
    inputs, required = list(schema["properties"]), schema.get("required", [])
    named = [name for name in inputs if is_identifier(name)]
    parameters = [
        "_state" if "state" in inputs else "state",
        *(name for name in named if name in required),
        *(f"{name}=None" for name in named if name not in required),
        *(["**others"] if named != inputs else []),
    ]
    return f"def {function_name(tool.name)}({', '.join(parameters)}):"


def require_one_function(source: str, name: str, key: str) -> None:
    """Anything beside it could collide with another tool's code, once they share a file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source).body
    except SyntaxError as error:
        line = f", line {error.lineno}" if error.lineno else ""
        raise RejectedError(f"`{key}`{line}: SyntaxError: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise RejectedError(f"`{key}` cannot be read as Python: {error}") from None
    match [node for node in body if not _imports_shared(node)]:
        case [ast.FunctionDef(name=found, decorator_list=[])] if found == name:
            return
    raise RejectedError(
        f"`{key}` must be exactly one plain function, named {name}; imports and helpers go inside it"
    )


def tools_module(summary: str, tools: Iterable[tuple[str, str]]) -> str:
    """`tools` are names, each with its code."""
    codes = {name: code.strip("\n").rstrip() for name, code in tools}
    hidden = {name for name in codes if hasattr(builtins, name)}
    # Last, so that the annotations and defaults of the others still mean the builtin.
    names = sorted(codes, key=hidden.__contains__)
    return _module(summary, (_under_its_name(name, _with_builtins(codes[name], hidden)) for name in names))


def allowed_module(tools: Iterable[tuple[str, str]]) -> str:
    summary = "The calls that the policy permits in a state, by tool. The search tried these, and no others."
    opening = re.compile(rf"^def[\s\\]+{ALLOWED}\b", re.MULTILINE)
    return _module(summary, (opening.sub(f"def {chooser_of(name)}", code.strip()) for name, code in tools))


def chooser_of(tool: str) -> str:
    return f"{ALLOWED}_{function_name(tool)}"


def _imports_shared(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import) and ast.unparse(node) == f"import {SHARED}"


def _with_builtins(code: str, hidden: set[str]) -> str:
    """Each tool is written alone, so by `list` it means Python's, even if a tool has that name."""
    if not hidden:
        return code
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(code)
        try:
            scope = symtable.symtable(code, "tool", "exec").get_children()[-1]
        except SyntaxError:
            # Loading it in the sandbox reports this, with the line.
            return code
    if not (used := sorted(hidden.intersection(_globals_of(scope)))):
        return code
    (function,) = (node for node in module.body if isinstance(node, ast.FunctionDef))
    restoring = ast.ImportFrom("builtins", [ast.alias(name) for name in used], 0)
    function.body.insert(int(ast.get_docstring(function) is not None), restoring)
    return ast.unparse(module)


def _globals_of(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
    for inner in scope.get_children():
        yield from _globals_of(inner)


def _under_its_name(name: str, code: str) -> str:
    function = function_name(name)
    return code if function == name else f'{code}\n\n\nglobals()["{name}"] = globals().pop("{function}")'


def _module(summary: str, functions: Iterable[str]) -> str:
    return "\n\n\n".join([f'"""{summary} Model-written."""\n\nimport {SHARED}', *functions]) + "\n"
