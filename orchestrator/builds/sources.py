"""Generated Python as text: what can be told without running it, and the modules that it is put into."""

import ast
import re
import warnings
from collections.abc import Iterable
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
    return _module(summary, (_under_its_name(name, code.strip("\n").rstrip()) for name, code in tools))


def allowed_module(tools: Iterable[tuple[str, str]]) -> str:
    summary = "The calls that the policy permits in a state, by tool. The search tried these, and no others."
    opening = re.compile(rf"^def[\s\\]+{ALLOWED}\b", re.MULTILINE)
    return _module(summary, (opening.sub(f"def {chooser_of(name)}", code.strip()) for name, code in tools))


def chooser_of(tool: str) -> str:
    return f"{ALLOWED}_{function_name(tool)}"


def _imports_shared(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import) and ast.unparse(node) == f"import {SHARED}"


def _under_its_name(name: str, code: str) -> str:
    function = function_name(name)
    return code if function == name else f'{code}\n\n\nglobals()["{name}"] = globals().pop("{function}")'


def _module(summary: str, functions: Iterable[str]) -> str:
    return "\n\n\n".join([f'"""{summary} Model-written."""\n\nimport {SHARED}', *functions]) + "\n"
