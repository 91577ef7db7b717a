"""Checks of a filled form that need no model. A team's code imports them from `trialyard.checks`.

A field is bare or `{"value": ..., "quote": ...}`, and is named by its keys joined with dots. A list on the
way stands for each of its items. A form that is None, as a skipped step's is, has no problems.

RejectedError    raised by a code step, it fails the trial as `rejected`
"""

from __future__ import annotations

import unicodedata

from .values import plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    Problem = dict[str, Any]
    """Has `check`, `field`, `message`, and `path`, the keys and positions that lead to the field."""
    Path = tuple[Any, ...]

_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014", "''\"\"---")


class RejectedError(Exception):
    pass


def required(form: Any, fields: Iterable[str]) -> list[Problem]:
    return [
        _problem("required", path, "is required, and is blank")
        for path, field in _named(form, fields)
        if _is_blank(field)
    ]


def allowed(form: Any, choices: dict[str, Any]) -> list[Problem]:
    """A blank is always allowed."""
    return [
        _problem("allowed", place, f"is {value!r:.100}, which is not among the allowed values")
        for name, options in choices.items()
        for path, field in _named(form, [name])
        for place, value in _items(field, path)
        if not _is_blank(value) and not any(_same(value, option) for option in options)
    ]


def quotes(form: Any, source: Any, fields: Iterable[str] | None = None) -> list[Problem]:
    """A value's quote must be in `source` word for word, with any spacing.

    With no `fields`, this goes for each field that has a place for a quote.
    """
    text = _evened("\n".join(_texts(source)))
    problems = []
    for path, field in _quoted(form, ()) if fields is None else _named(form, fields):
        for place, item in _members(field, path):
            if _is_blank(item):
                continue
            quote = item.get("quote") if isinstance(item, dict) else None
            if not isinstance(quote, str) or not quote.strip():
                problems.append(_problem("quotes", place, "has no quote"))
            elif not _occurs(_evened(quote), text):
                problems.append(
                    _problem("quotes", place, f"quotes {quote!r:.100}, which is not in the input")
                )
    return problems


def blank(form: Any, problems: Iterable[Problem]) -> Any:
    """A copy of the form without the values that have a problem. An item of a list is taken out."""
    paths = {tuple(problem["path"]) for problem in problems if problem["check"] != "required"}
    return _without(plain(form), (), paths)


def verdict(problems: Iterable[Problem]) -> dict[str, Any]:
    """For a code step to return when it leaves the form as it is."""
    messages = [problem["message"] for problem in problems]
    return {"pass": not messages, "problems": messages}


def _problem(check: str, path: Path, what: str) -> Problem:
    field = ".".join(str(key) for key in path)
    return {"check": check, "field": field, "path": list(path), "message": f"{field or 'the output'} {what}"}


def _is_wrapped(field: Any) -> bool:
    return isinstance(field, dict) and "value" in field and ("quote" in field or len(field) == 1)


def _is_blank(field: Any) -> bool:
    value = field["value"] if _is_wrapped(field) else field
    return not value.strip() if isinstance(value, str) else value in (None, [], {})


def _same(value: object, option: object) -> bool:
    return value == option and isinstance(value, bool) == isinstance(option, bool)


def _named(form: Any, fields: Iterable[str]) -> Iterator[tuple[Path, Any]]:
    for name in [fields] if isinstance(fields, str) else fields:
        if form is not None:
            yield from _find(form, name, ())


def _find(part: Any, name: str, path: Path) -> Iterator[tuple[Path, Any]]:
    if path and _is_wrapped(part) and name not in part:
        part = part["value"]
    if isinstance(part, list):
        for index, item in enumerate(part):
            yield from _find(item, name, (*path, index))
        return
    members = part if isinstance(part, dict) else {}
    key, _, rest = (name, "", "") if name in members else name.partition(".")
    if rest:
        yield from _find(members.get(key), rest, (*path, key))
    else:
        yield (*path, key), members.get(key)


def _members(field: Any, path: Path) -> list[tuple[Path, Any]]:
    if isinstance(field, list):
        return [((*path, index), item) for index, item in enumerate(field)]
    return [(path, field)]


def _items(field: Any, path: Path) -> list[tuple[Path, Any]]:
    members = _members(field["value"] if _is_wrapped(field) else field, path)
    return [(place, item["value"] if _is_wrapped(item) else item) for place, item in members]


def _quoted(part: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if _is_wrapped(part):
        if "quote" in part:
            yield path, part
        part = part["value"]
    if isinstance(part, (dict, list)):
        for key, item in part.items() if isinstance(part, dict) else enumerate(part):
            yield from _quoted(item, (*path, key))


def _without(part: Any, path: Path, paths: set[Path]) -> Any:
    if path in paths:
        return dict.fromkeys(part) if _is_wrapped(part) else None
    if _is_wrapped(part) and (*path, "value") not in paths:
        return part | {"value": _without(part["value"], path, paths)}
    if isinstance(part, dict):
        return {key: _without(item, (*path, key), paths) for key, item in part.items()}
    if isinstance(part, list):
        return [_without(item, place, paths) for place, item in _members(part, path) if place not in paths]
    return part


def _texts(source: Any) -> Iterator[str]:
    if isinstance(source, (dict, list)):
        for item in source.values() if isinstance(source, dict) else source:
            yield from _texts(item)
    elif source is not None:
        yield str(source)


def _evened(text: str) -> str:
    """Without typographic marks, or the > that starts each line of a quoted email."""
    lines = unicodedata.normalize("NFC", text).translate(_PLAIN_MARKS).split("\n")
    return " ".join(" ".join(line.lstrip("> \t") for line in lines).split())


def _occurs(quote: str, text: str) -> bool:
    """As whole words: "5 boxes" is not in "25 boxes"."""
    start = text.find(quote)
    while start >= 0:
        end = start + len(quote)
        if not (_splits(text, start) or _splits(text, end)):
            return True
        start = text.find(quote, start + 1)
    return False


def _splits(text: str, at: int) -> bool:
    """Whether this place is inside a word, or inside a number such as 1,250.75."""
    before, after = text[max(at - 2, 0) : at], text[at : at + 2]
    around = (before[-1:] + after, before + after[:1])
    in_number = any(len(three) == 3 and three[1] in ".,:" and three[::2].isdigit() for three in around)
    return in_number or _one_word(before[-1:], after[:1])


def _one_word(left: str, right: str) -> bool:
    """Scripts without letter case are mostly written without spaces too, so a quote may start anywhere."""
    return all(letter.isdigit() or letter.lower() != letter.upper() for letter in (left, right))
