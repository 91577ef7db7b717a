"""Reading a list of tools as OpenAI's, Anthropic's and MCP's users have it."""

import keyword
import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import JsonValue

from orchestrator.builds.views import DeclaredTool
from orchestrator.errors import BadInputError, Problem
from orchestrator.json_schemas import check_schema
from orchestrator.testsets.cases import Party

MAX_TOOLS = 200
SHARED = "shared"
"""The module of helpers, whose name no tool can have."""

_PARTIES: tuple[Party, ...] = get_args(Party)
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_BAD_NAME = "providers accept only names of at most 64 ASCII letters, digits, dashes and underscores"
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_MISTAKEN_KEYS = re.compile(r"(?i)arg(ument)?s|param(eter)?s?|inputs?|(input[-_]?)?schema|properties")


def read_tools(listed: JsonValue, *, file: str | None = None) -> tuple[DeclaredTool, ...]:
    """Raises BadInputError, with all that is wrong."""
    tools: dict[str, DeclaredTool] = {}
    problems = []
    try:
        entries = list(_entries(listed))
    except ValueError as error:
        raise BadInputError.at(str(error), file=file, field=None if file else "tools") from None
    some_marked = any(_marked(entry) is not None for _, entry, _ in entries)
    for place, entry, party in entries:
        try:
            tool = _tool(entry, party or (None if some_marked else "agent"))
            if other := tools.get(function_name(tool.name)):
                raise ValueError(f"{tool.name} cannot be told from {other.name}, which is listed before it")
            tools[function_name(tool.name)] = tool
        except ValueError as error:
            problems.append(Problem(message=str(error), file=file, field=place))
    if problems:
        raise BadInputError(*problems)
    if all(tool.used_by != "agent" for tool in tools.values()):
        raise BadInputError.at("lists no tool of the agent's", file=file, field=None if file else "tools")
    return tuple(tools.values())


def function_name(tool: str) -> str:
    """What Python can call it."""
    name = tool.replace("-", "_")
    return name if is_identifier(name) else f"tool_{name}"


def is_identifier(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _entries(listed: Any) -> Iterator[tuple[str, Any, Party | None]]:
    """Each with its place, and with its party if the list is by party."""
    groups: dict[Party | None, Any] = {None: listed}
    if isinstance(listed, dict) and listed and listed.keys() <= set(_PARTIES):
        groups = dict(listed)
    count = 0
    for party, group in groups.items():
        entries = group
        for wrapper in ("result", "tools"):
            entries = entries.get(wrapper, entries) if isinstance(entries, dict) else entries
        if not isinstance(entries, list):
            raise ValueError(
                'must be a list of tools, {"tools": [...]} or {"agent": [...], "customer": [...]}'
            )
        if (count := count + len(entries)) > MAX_TOOLS:
            raise ValueError(f"lists more than {MAX_TOOLS} tools")
        yield from ((f"{party or 'tools'}.{index}", entry, party) for index, entry in enumerate(entries))


def _flat(entry: dict[str, Any]) -> dict[str, Any]:
    return entry | entry["function"] if isinstance(entry.get("function"), dict) else entry


def _marked(entry: Any) -> Any:
    return _flat(entry).get("used_by") if isinstance(entry, dict) else None


def _tool(entry: Any, party: Party | None) -> DeclaredTool:
    if not isinstance(entry, dict) or not isinstance(name := _flat(entry).get("name"), str):
        raise ValueError("a tool must be an object with a name")
    entry = _flat(entry)
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name[:80]!r}: {_BAD_NAME}")
    if name == SHARED or name.startswith(("_", "-")):
        raise ValueError(f"{name}: a tool's name starts with a letter or a digit, and is not {SHARED!r}")
    if (used_by := entry.get("used_by", party)) not in _PARTIES:
        raise ValueError(f'{name}: `used_by` must be "agent" or "customer"')
    if party and used_by != party:
        raise ValueError(f"{name}: `used_by` is {used_by}, but it is listed under {party}")
    if not isinstance(description := entry.get("description") or "", str):
        raise ValueError(f"{name}: its description must be text")
    return DeclaredTool(name=name, description=description, parameters=_schema(name, entry), used_by=used_by)


def _schema(name: str, entry: dict[str, Any]) -> dict[str, JsonValue]:
    given: Any = next((entry[key] for key in _SCHEMA_KEYS if entry.get(key) is not None), {})
    unread = [
        key for key in entry if key not in _SCHEMA_KEYS and _MISTAKEN_KEYS.fullmatch(key) and entry[key]
    ]
    if unread and not given:
        raise ValueError(f"{name}: its inputs are under `{unread[0]}`; give a JSON Schema under `parameters`")
    if not isinstance(given, dict) or given.get("type", "object") != "object":
        raise ValueError(f"{name}: its inputs must be a JSON Schema of the type object")
    if given and not given.keys() & {"type", "properties"}:
        raise ValueError(f"{name}: its inputs must be a JSON Schema, with each input under `properties`")
    schema: dict[str, JsonValue] = {"type": "object", "properties": {}, **given}
    try:
        check_schema(schema)
    except BadInputError as error:
        raise ValueError(f"{name}: {error}") from None
    properties: Any = schema["properties"]
    for key in properties:
        if not _NAME.fullmatch(key):
            raise ValueError(f"{name}: the input {key[:80]!r}: {_BAD_NAME}")
    required = given.get("required", [])
    if not isinstance(required, list) or any(key not in properties for key in required):
        raise ValueError(f"{name}: `required` must list only inputs that are among its `properties`")
    return schema
