"""Users' JSON, JSON Lines and YAML files, read strictly. Every error is a BadInputError that says where."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from typing import TypeVar

import jiter
from pydantic import BaseModel, JsonValue, ValidationError
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from orchestrator.errors import BadInputError, Problem, TooLargeError, problems_of

M = TypeVar("M", bound=BaseModel)
Keys = tuple[str, ...]

MAX_DEPTH = 100
MAX_VALUES = 10_000_000
"""In one JSON document. Parsed, an empty list takes over twenty times the bytes that it was written in."""
MAX_YAML_SIZE = 250_000
"""In characters, with each alias counted as what it stands for."""

_LONGEST_FIELD = 300
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it begins with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LINE_END = re.compile(r"\r\n?|\n")
_JSON_PLACE = re.compile(r"(.*) at line (\d+) column (\d+)", re.DOTALL)
_JSON_TEXT = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|-?[0-9]++[.eE][-+.eE0-9]*+|[0-9]++')
_MAY_OVERFLOW = re.compile(r"[0-9](?:[eE]\+?[0-9]{3}|[0-9]{200})")
_YAML_WORDS: dict[str, JsonValue] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_YAML_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_YAML_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|nan)", re.IGNORECASE)
_PASTED_SPACE = re.compile(r"(?:^ *-?|:)\xa0", re.MULTILINE)
_YAML_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")


def marked_encoding(raw: bytes) -> str | None:
    """The encoding that a byte-order mark declares."""
    return next((name for mark, name in _MARKS if raw.startswith(mark)), None)


def decode(path: str, raw: bytes) -> str:
    """UTF-8, or UTF-16 or -32 with a byte-order mark. A guess at any other would change a case unseen."""
    encoding = marked_encoding(raw) or "utf-8"
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, errors="replace")
        message = f"byte 0x{error.object[error.start]:02X} is not {error.encoding.upper()}"
        raise BadInputError.at(
            f"{message}; save the file as UTF-8", file=path, line=_line_at(before, len(before))
        ) from None
    if "\0" in text:
        message = "has a NUL byte, so it is binary or UTF-16 with no byte-order mark; save it as UTF-8 text"
        raise BadInputError.at(message, file=path, line=_line_at(text, text.index("\0")))
    return text


def read_json(path: str, raw: bytes) -> JsonValue:
    return parse_json(path, decode(path, raw))


def read_json_lines(path: str, raw: bytes) -> Iterator[tuple[int, JsonValue]]:
    """Each value with its line number."""
    for number, line in text_lines(path, raw):
        yield number, parse_json(path, line, first_line=number)


def text_lines(path: str, raw: bytes) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. Unlike `str.splitlines`, this does not split at U+2028."""
    lines = io.TextIOWrapper(io.BytesIO(raw), marked_encoding(raw) or "utf-8")
    try:
        for number, line in enumerate(lines, start=1):
            if "\0" in line:
                break
            # Files joined with `cat` keep each one's byte-order mark.
            if (line := line.removeprefix("\ufeff").removesuffix("\n")).strip():
                yield number, line
        else:
            return
    except UnicodeDecodeError:
        pass
    decode(path, raw)  # Only the whole text tells where the fault is. This raises.


def unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_json(path: str, text: str, *, first_line: int = 1) -> JsonValue:
    """Parse text that begins on the given line of a file."""
    check_value_count(path, text, first_line)
    try:
        value: JsonValue = jiter.from_json(text.encode(), allow_inf_nan=False, catch_duplicate_keys=True)
    except ValueError as error:
        raise BadInputError(_json_problem(path, text, first_line, str(error))) from None
    if text.count("[") + text.count("{") > MAX_DEPTH or _MAY_OVERFLOW.search(text):
        _check_json_bounds(path, text, first_line)
    return value


def check_value_count(path: str, text: str, line: int = 1) -> None:
    """Of JSON, without parsing it."""
    if len(text) > MAX_VALUES and _has_too_many_values(text):
        raise TooLargeError.at(f"holds more than {MAX_VALUES:,} values", file=path, line=line)


def load_yaml(path: str, raw: bytes) -> JsonValue:
    """An empty file gives None."""
    return YamlFile(path, raw).value


def read_yaml(path: str, raw: bytes, model: type[M]) -> M:
    """An empty file counts as an empty mapping."""
    return YamlFile(path, raw).validate(model)


class YamlFile:
    """A YAML document as JSON values, with the line of each.

    It is built from the parser's events because the library's own loader makes a number of 007 and a date of
    2024-05-15, and forgets the lines. Here only what JSON would write as a number becomes one.
    """

    def __init__(self, path: str, raw: bytes, *, limit: int = MAX_YAML_SIZE) -> None:
        self.path = path
        self._limit = limit
        self.value: JsonValue = None
        self._lines: dict[str, int] = {"": 1}
        self._anchors: dict[str, tuple[JsonValue, int, int]] = {}
        """The value, size and depth of each anchor."""
        self._size = 0
        text = decode(path, raw)
        if len(text) > limit:
            raise TooLargeError.at(f"is longer than {limit:,} characters", file=path)
        self._events: Iterator[events.Event] = YAML(typ="safe", pure=True).parse(text)
        try:
            self._read_document()
        except MarkedYAMLError as error:
            message = f"not valid YAML: {error.problem}"
            if error.context and error.context_mark:
                message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
            if pasted := _PASTED_SPACE.search(text):
                message += f"; line {_line_at(text, pasted.start())} has a no-break space in place of a space"
            raise BadInputError.at(message, file=path, line=error.problem_mark.line + 1) from None
        except ReaderError as error:
            message = f"not valid YAML: the character U+{error.character:04X} is not allowed"
            raise BadInputError.at(message, file=path, line=_line_at(text, error.position)) from None
        except (ValueError, OverflowError, AssertionError):
            # The scanner lets these out for an escape beyond Unicode and for an unknown %YAML version.
            message = "not valid YAML: an escape or a %YAML version at or after this line is out of range"
            raise BadInputError.at(message, file=path, line=max(self._lines.values())) from None

    def validate(self, model: type[M]) -> M:
        try:
            return model.model_validate({} if self.value is None else self.value)
        except ValidationError as error:
            problems = (self.problem(item.message, item.field) for item in problems_of(error))
            raise BadInputError(*problems) from None

    def problem(self, message: str, field: str | None) -> Problem:
        return Problem(message=message, field=field, file=self.path, line=self.line(field))

    def line(self, field: str | None) -> int:
        """The line of a dotted field, or of the nearest one around it that the file has."""
        written = (field or "")[:_LONGEST_FIELD]
        while written not in self._lines:
            written = written.rpartition(".")[0]
        return self._lines[written]

    def _read_document(self) -> None:
        starts = (event for event in self._events if isinstance(event, events.DocumentStartEvent))
        if next(starts, None):
            self.value, _ = self._node(next(self._events), ())
        for _ in starts:
            event = next(self._events)
            if not isinstance(event, events.ScalarEvent) or event.value:
                raise self._error(event, (), "a second document; a file holds only one")

    def _node(self, event: events.Event, keys: Keys) -> tuple[JsonValue, int]:
        """The value that begins with this event, and how deep it goes."""
        assert isinstance(event, events.NodeEvent)
        self._note_line(event, keys)
        size_before = self._size
        self._size += 1
        value: JsonValue
        if isinstance(event, events.AliasEvent):
            return self._alias(event, keys)
        if isinstance(event, events.ScalarEvent):
            value, depth = self._scalar(event, keys), 0
        elif len(keys) >= MAX_DEPTH:
            raise self._error(event, keys[:1], _TOO_DEEP)
        elif isinstance(event, events.CollectionStartEvent) and event.tag is not None:
            raise self._error(event, keys, f"the tag {event.tag!r} is not supported")
        elif isinstance(event, events.SequenceStartEvent):
            items = [self._node(item, (*keys, str(i))) for i, item in enumerate(self._members())]
            value, depth = [item for item, _ in items], 1 + max((below for _, below in items), default=0)
        else:
            value, depth = self._mapping(keys)
        if event.anchor is not None:
            self._anchors[event.anchor] = (value, self._size - size_before, depth)
        return value, depth

    def _note_line(self, event: events.Event, keys: Keys) -> None:
        # Unbounded, a long key would be stored again for each of the values under it.
        if sum(len(key) + 1 for key in keys) <= _LONGEST_FIELD:
            self._lines.setdefault(".".join(keys), event.start_mark.line + 1)

    def _members(self) -> Iterator[events.Event]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _mapping(self, keys: Keys) -> tuple[JsonValue, int]:
        own: dict[str, JsonValue] = {}
        merged: dict[str, JsonValue] = {}
        depth = 0
        for event in self._members():
            if not isinstance(event, events.ScalarEvent):
                raise self._error(event, keys, "a key must be text; quote a value that starts with { or [")
            key = self._text(event, keys)
            if key in own:
                raise self._error(event, (*keys, key), "duplicate key")
            self._note_line(event, (*keys, key))
            value, below = self._node(next(self._events), (*keys, key))
            depth = max(depth, below)
            if key != "<<" or event.style:
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self._error(event, keys, "<< takes a mapping or a list of mappings")
                merged = source | merged
        return merged | own, depth + 1

    def _alias(self, event: events.AliasEvent, keys: Keys) -> tuple[JsonValue, int]:
        if event.anchor not in self._anchors:
            message = f"no anchor {event.anchor!r} ends before this; quote text that starts with *"
            raise self._error(event, keys, message)
        value, size, depth = self._anchors[event.anchor]
        self._size += size
        if self._size > self._limit:
            raise self._error(event, keys, f"aliases expand to more than {self._limit:,} characters")
        if len(keys) + depth > MAX_DEPTH:
            raise self._error(event, keys[:1], _TOO_DEEP)
        return value, depth

    def _scalar(self, event: events.ScalarEvent, keys: Keys) -> JsonValue:
        text = self._text(event, keys)
        if event.tag is not None and event.tag not in _YAML_TEXT_TAGS:
            raise self._error(event, keys, f"the tag {event.tag!r} is not supported")
        if event.style or event.tag is not None:
            return text
        if text in _YAML_WORDS:
            return _YAML_WORDS[text]
        is_number = _YAML_NUMBER.fullmatch(text)
        if _YAML_NOT_FINITE.fullmatch(text) or (is_number and math.isinf(float(text))):
            raise self._error(event, keys, "not a finite number; quote it if it is text")
        if is_number:
            return int(text) if text.removeprefix("-").isdigit() else float(text)
        return text

    def _text(self, event: events.ScalarEvent, keys: Keys) -> str:
        self._size += len(event.value)
        try:
            # The parser leaves an escaped surrogate pair as two halves.
            return str(event.value).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise self._error(event, keys, "has a lone surrogate escape") from None

    def _error(self, event: events.Event, keys: Keys, message: str) -> BadInputError:
        field = ".".join(keys) or None
        return BadInputError.at(message, field=field, file=self.path, line=event.start_mark.line + 1)


def _json_problem(path: str, text: str, first_line: int, complaint: str) -> Problem:
    place = _JSON_PLACE.fullmatch(complaint)
    if place is None:
        return Problem(message=f"not valid JSON: {complaint}", file=path, line=first_line)
    what, line, offset = place[1], int(place[2]), max(int(place[3]) - 1, 0)
    written = text.encode().split(b"\n")[line - 1]
    column = len(written[:offset].decode(errors="ignore")) + 1
    if what.startswith("recursion limit"):
        what = _TOO_DEEP
    elif written[offset:].startswith((b"NaN", b"Infinity")):
        what = "NaN and Infinity are not JSON; write null or text"
    elif written[offset:].startswith((b"//", b"/*", b"#")):
        what = "JSON has no comments"
    elif written[offset:].startswith(b"```"):
        what = "remove the Markdown code fence"
    elif not text.strip():
        what = "the file is empty"
    elif "hex escape" in what:
        what = "a lone surrogate escape"
    what = what.replace("Detected duplicate", "duplicate").replace("EOF while parsing", "it ends inside")
    message = f"not valid JSON at column {column}: {what[:200]}"
    return Problem(message=message, file=path, line=first_line + line - 1)


def _has_too_many_values(text: str) -> bool:
    def begun(start: int, end: int) -> int:
        return sum(text.count(mark, start, end) for mark in "[{,")

    count, start = 0, 0
    for quoted in _JSON_TEXT.finditer(text) if begun(0, len(text)) > MAX_VALUES else ():
        count, start = count + begun(start, quoted.start()), quoted.end()
        if count > MAX_VALUES:
            return True
    return count + begun(start, len(text)) > MAX_VALUES


def _check_json_bounds(path: str, text: str, first_line: int) -> None:
    """The parser allows more depth than we do, and reads 1e999 as infinity."""
    depth = 0
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        depth += (token in "[{") - (token in "]}")
        is_float = token[0] in "-0123456789" and not token.isdigit()
        if depth > MAX_DEPTH or (is_float and math.isinf(float(token))):
            message = _TOO_DEEP if depth > MAX_DEPTH else f"{token[:40]} is too large a number"
            raise BadInputError.at(message, file=path, line=first_line - 1 + _line_at(text, match.start()))


def _line_at(text: str, position: int) -> int:
    return len(_LINE_END.findall(text, 0, position)) + 1
