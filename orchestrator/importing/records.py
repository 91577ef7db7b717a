"""The records of a JSON, JSON Lines or YAML file, each with its line."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

from orchestrator.documents import YamlFile, decode, marked_encoding, parse_json, text_lines, unix_line_ends
from orchestrator.errors import BadInputError, Problem
from orchestrator.importing.drafts import CASE_TOO_LARGE, MAX_CASE_BYTES, Record, Setting
from orchestrator.importing.encodings import encoding_of
from orchestrator.importing.options import JSON_LINES, YAML, suffix_of

MAX_YAML_CASES_SIZE = 2_000_000

_LIST_KEYS = ("cases", "tests", "tasks", "examples", "samples", "items", "data", "rows")
_SPACE = re.compile(r"[ \t\n]*")
_DECODER = json.JSONDecoder()

_Texts = Iterator[tuple[int, str]]


@dataclass(frozen=True)
class Records:
    items: Iterator[tuple[int, Any]]
    """A value that could not be parsed is a Problem."""
    lines: Iterable[int]
    """The line of each item, for counting them ahead at little cost."""
    key: str | None = None
    around: Record = field(default_factory=dict)
    """The other keys of the object that holds the list under `key`."""


def read_records(raw: bytes, setting: Setting) -> Records:
    path = setting.path
    if setting.options.encoding and not marked_encoding(raw):
        raw = raw.decode(encoding_of(path, raw, setting.options.encoding)[0]).encode()
    if suffix_of(path) in YAML:
        return _from_yaml(YamlFile(path, raw, limit=MAX_YAML_CASES_SIZE), setting)
    lines = text_lines(path, raw)
    if (first := next(lines, None)) is None:
        raise setting.empty()
    if suffix_of(path) in JSON_LINES:
        if (opening := first[1].strip()) == "{" or opening.startswith("["):
            message = "each case must be one JSON object on a line of its own, with no list around them"
            raise setting.error(f"{message}; or call the file .json", first[0])
    elif (second := next(lines, None)) and _is_object(first[1]):
        lines = chain([second], lines)
    else:
        return _from_json(unix_line_ends(decode(path, raw)), setting)
    return _from_texts(path, chain([first], lines), text_lines(path, raw))


def _from_texts(path: str, texts: _Texts, again: _Texts) -> Records:
    return Records(((line, _parsed(path, line, text)) for line, text in texts), (line for line, _ in again))


def _is_object(text: str) -> bool:
    return text.lstrip().startswith("{") and isinstance(_parsed("", 1, text), dict)


def _parsed(path: str, line: int, text: str) -> Any:
    if len(text) > MAX_CASE_BYTES // 4 and len(text.encode()) > MAX_CASE_BYTES:
        return Problem(message=CASE_TOO_LARGE, file=path, line=line)
    try:
        return parse_json(path, text, first_line=line)
    except BadInputError as error:
        return error.problems[0]


def _from_yaml(file: YamlFile, setting: Setting) -> Records:
    key, items, around = _unwrap(file.value, setting)
    prefix = f"{key}." if key else ""
    lines = [file.line(f"{prefix}{at}") for at in range(len(items))]
    return Records(zip(lines, items, strict=True), lines, key, around)


def _from_json(text: str, setting: Setting) -> Records:
    start = _skip(text, 0)
    if text.startswith("[", start):
        return _from_list(text, start, setting.path, alone=True)
    key, items, around = _unwrap(parse_json(setting.path, text), setting)
    if key is None:
        return Records(iter([(1, item) for item in items]), [1] * len(items))
    while True:
        name, end = _DECODER.raw_decode(text, _skip(text, start + 1))
        start = _skip(text, _skip(text, end) + 1)
        if name == key:
            return replace(_from_list(text, start, setting.path, alone=False), key=key, around=around)
        start = _skip(text, _DECODER.raw_decode(text, start)[1])


def _unwrap(value: Any, setting: Setting) -> tuple[str | None, list[Any], Record]:
    if isinstance(value, list | None):
        return None, value or [], {}
    if isinstance(value, dict):
        if "input" in value or "customer" in value:
            return None, [value], {}
        keys = [key for key in _LIST_KEYS if isinstance(value.get(key), list)]
        if len(keys) == 1:
            return keys[0], value[keys[0]], {key: item for key, item in value.items() if key != keys[0]}
        if isinstance(value.get("tests"), str):
            raise setting.error(f"the tests are in {value['tests'][:100]}; push that file", name="tests")
    raise setting.error(
        f"must be a list of cases, or have one under exactly one of {', '.join(_LIST_KEYS)}", 1
    )


def _from_list(text: str, start: int, path: str, *, alone: bool) -> Records:
    elements = partial(_elements, text, start, path, alone=alone)
    return _from_texts(path, elements(), elements())


def _elements(text: str, start: int, path: str, *, alone: bool) -> _Texts:
    """One at a time, since a long list takes many times its size once it is parsed."""
    line, counted = 1, 0
    end = _skip(text, start + 1)
    with suppress(ValueError, RecursionError):
        while not text.startswith("]", end):
            start = _skip(text, end + 1) if counted else end
            if counted and not text.startswith(",", end):
                break
            end = _DECODER.raw_decode(text, start)[1]
            line, counted = line + text.count("\n", counted, start), start
            yield line, text[start:end]
            end = _skip(text, end)
        else:
            if not alone or _skip(text, end + 1) == len(text):
                return
    parse_json(path, text)
    raise BadInputError.at("not valid JSON", file=path, line=line)


def _skip(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
