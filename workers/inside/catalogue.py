"""Finds the tools that a tools.py or customer_tools.py defines, and all that is wrong with them."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from .arguments import resolve
from .environment import HEALTH, LoadError, read_json
from .schemas import AnnotationError, read_docstring, schema_of_parameter
from .values import NotJsonError, plain

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_BAD_NAME = "providers accept only names of at most 64 ASCII letters, digits and underscores"
_NO_FILE = object()


class Function:
    def __init__(self, name: str, function: Any, stem: str) -> None:
        self.name = name
        self.stem = stem
        self.noun = _noun(stem)
        self.source = inspect.unwrap(function)
        self.docstring = function.__doc__ or ""
        self.all_parameters = list(inspect.signature(function).parameters.values())
        rest = self.all_parameters[1:]
        self.takes_any = any(each.kind is each.VAR_KEYWORD for each in rest)
        self.parameters = [each for each in rest if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        self.required = [each.name for each in self.parameters if each.default is each.empty]

    def problem(self, message: str, parameter: str | None = None) -> LoadError:
        field = f"{self.name}.{parameter}" if parameter else self.name
        return LoadError(message, f"{self.stem}.py", self.source.__code__.co_firstlineno, field)


def _noun(stem: str) -> str:
    return "health check" if stem == HEALTH else "tool"


def public_functions(module: ModuleType, stem: str) -> dict[str, Function]:
    functions = {
        name: Function(name, value, stem)
        for name, value in list(vars(module).items())
        if not name.startswith("_") and _defined_in(module, value)
    }
    if not functions:
        example = "has_signal" if stem == HEALTH else "cancel"
        message = f"defines no {_noun(stem)}s: each public function is one, as in def {example}(state)"
        raise LoadError(message, f"{stem}.py")
    return functions


def find_tools(module: ModuleType) -> tuple[list[dict[str, Any]], list[LoadError]]:
    stem = module.__name__
    functions = public_functions(module, stem)
    problems = [problem for function in functions.values() for problem in signature_problems(function)]
    if problems:
        return [], problems
    listed = read_json(f"{stem}.json", _NO_FILE)
    if listed is _NO_FILE:
        return [_from_annotations(function, problems) for function in functions.values()], problems
    tools = _from_list(listed, f"{stem}.json")
    return tools, list(_disagreements(tools, functions, stem))


def _defined_in(module: ModuleType, value: Any) -> bool:
    if not callable(value) or isinstance(value, type):
        return False
    source = inspect.unwrap(value)
    return inspect.isfunction(source) and source.__globals__ is vars(module)


def signature_problems(function: Function) -> Iterator[LoadError]:
    if not _NAME.fullmatch(function.name):
        yield function.problem(_BAD_NAME)
    first = next(iter(function.all_parameters), None)
    # With an argument named `state`, as an address has, the first parameter needs another name.
    renamed = any(each.name == "state" and _is_argument(each) for each in function.parameters)
    is_named = first is not None and (first.name in ("state", "_state") or renamed)
    if first is None or not is_named or first.kind > first.POSITIONAL_OR_KEYWORD:
        yield function.problem(
            f"a {function.noun}'s first parameter must be `state`; "
            f"if this is no {function.noun}, start its name with an underscore"
        )
    elif first.annotation in (str, "str"):
        yield function.problem(
            f"a {function.noun}'s first parameter gets the environment's state, which is not text; "
            f"put one before it, as in def {function.name}(_state, {first.name}: str)"
        )
    delayed = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(test(function.source) for test in delayed):
        yield function.problem(f"a {function.noun} must be a plain function, neither async nor a generator")
    for parameter in function.parameters:
        if not _NAME.fullmatch(parameter.name):
            yield function.problem(_BAD_NAME, parameter.name)
        if parameter.kind is parameter.POSITIONAL_ONLY:
            yield function.problem("is positional-only, but arguments are passed by name", parameter.name)


def _is_argument(parameter: inspect.Parameter) -> bool:
    """Otherwise it is the environment's state, in the wrong place."""
    annotation = parameter.annotation
    return annotation is not parameter.empty and not re.match(r"(<class '|typing\.)?[dD]ict", str(annotation))


def _from_annotations(function: Function, problems: list[LoadError]) -> dict[str, Any]:
    description, notes = read_docstring(function.docstring)
    properties = {}
    for parameter in function.parameters:
        try:
            properties[parameter.name] = schema_of_parameter(parameter, function.source.__globals__)
        except AnnotationError as error:
            problems.append(function.problem(str(error), parameter.name))
        else:
            if notes.get(parameter.name):
                properties[parameter.name].setdefault("description", notes[parameter.name])
    schema = {"type": "object", "properties": properties, "required": function.required}
    return {"name": function.name, "description": description, "parameters": schema}


def _from_list(listed: object, file: str) -> list[dict[str, Any]]:
    if not isinstance(listed, list):
        raise LoadError("must hold a list of tools, in OpenAI's or Anthropic's form", file)
    try:
        return [_from_entry(entry, str(index), file) for index, entry in enumerate(plain(listed))]
    except NotJsonError as error:
        raise LoadError(f"is not JSON: it has {error}", file) from None


def _from_entry(entry: Any, index: str, file: str) -> dict[str, Any]:
    if isinstance(entry, dict):
        entry = entry.get("function", entry)
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        raise LoadError("a tool must be an object with a name", file, field=index)
    name, description = entry["name"], entry.get("description") or ""
    schema = entry.get("parameters", entry.get("input_schema", {"type": "object", "properties": {}}))
    if not isinstance(description, str):
        raise LoadError("its description must be text", file, field=name)
    if not (
        isinstance(schema, dict)
        and schema.get("type") == "object"
        and isinstance(schema.get("properties", {}), dict)
        and isinstance(schema.get("required", []), list)
    ):
        message = "its schema must have the type object, an object of properties and a list of those required"
        raise LoadError(message, file, field=name)
    try:
        _check_references(schema, schema)
    except (LookupError, re.error) as error:
        raise LoadError(f"its schema has a bad $ref or pattern: {error}", file, field=name) from None
    return {"name": name, "description": description, "parameters": schema}


def _check_references(part: object, root: dict[str, Any]) -> None:
    if isinstance(part, dict):
        if isinstance(part.get("$ref"), str):
            resolve(part["$ref"], root)
        if isinstance(part.get("pattern"), str):
            re.compile(part["pattern"])
        part = [value for key, value in part.items() if key not in ("const", "default", "enum", "examples")]
    if isinstance(part, list):
        for item in part:
            _check_references(item, root)


def _disagreements(
    tools: list[dict[str, Any]], functions: dict[str, Function], stem: str
) -> Iterator[LoadError]:
    file = f"{stem}.json"
    names = [tool["name"] for tool in tools]
    for name, function in functions.items():
        if name not in names:
            yield function.problem(f"is not in {file}; if it is no tool, start its name with an underscore")
        elif names.count(name) > 1:
            yield LoadError("is listed more than once", file, field=name)
    for tool in tools:
        name, schema = tool["name"], tool["parameters"]
        if name not in functions:
            yield LoadError(f"{stem}.py defines no such function", file, field=name)
            continue
        function = functions[name]
        taken = [parameter.name for parameter in function.parameters]
        offered = schema.get("properties", {})
        for key in offered:
            if key not in taken and not function.takes_any:
                yield LoadError("the function takes no such argument", file, field=f"{name}.{key}")
        for key in function.required:
            if key not in offered or key not in schema.get("required", ()):
                message = "must be a required property, as the function has no default for it"
                yield LoadError(message, file, field=f"{name}.{key}")
