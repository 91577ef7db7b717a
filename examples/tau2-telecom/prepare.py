"""Copy the telecom policy and manual from a clone of τ²-bench, and list its tools without running it."""

import argparse
import ast
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DOCUMENTS = Path("data/tau2/domains/telecom")
POLICIES = ("main_policy.md", "tech_support_manual.md")
CODE = Path("src/tau2/domains/telecom")
TOOLKITS = {"agent": "tools.py", "customer": "user_tools.py"}
TYPES = {"int": "integer", "float": "number", "bool": "boolean"}


def prepare(clone: Path, out: Path) -> None:
    files = {name: (clone / DOCUMENTS / name).read_bytes() for name in POLICIES}
    tools = [tool for used_by, name in TOOLKITS.items() for tool in _tools(clone / CODE / name, used_by)]
    files["tools.json"] = json.dumps(tools, indent=1).encode()
    out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (out / name).write_bytes(content)


def _tools(module: Path, used_by: str) -> Iterator[dict[str, Any]]:
    for node in ast.walk(ast.parse(module.read_bytes(), module.name)):
        if isinstance(node, ast.FunctionDef) and "is_tool" in " ".join(map(ast.unparse, node.decorator_list)):
            inputs = {one.arg: one.annotation and ast.unparse(one.annotation) for one in node.args.args[1:]}
            parameters = {
                "type": "object",
                "properties": {
                    name: {"type": TYPES.get(hint or "", "string")} for name, hint in inputs.items()
                },
                "required": list(inputs)[: len(inputs) - len(node.args.defaults)],
            }
            description = ast.get_docstring(node)
            yield {
                "name": node.name,
                "used_by": used_by,
                "description": description,
                "parameters": parameters,
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, help="a clone of sierra-research/tau2-bench")
    parser.add_argument("out", type=Path, help="the folder to write to")
    arguments = parser.parse_args()
    if not (arguments.clone / DOCUMENTS).is_dir():
        parser.error(f"{arguments.clone} is not a clone of tau2-bench: it has no {DOCUMENTS}")
    try:
        prepare(arguments.clone, arguments.out)
    except (OSError, SyntaxError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
