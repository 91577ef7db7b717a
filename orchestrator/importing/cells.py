"""What the text of one cell says."""

import re
from typing import Any

from orchestrator.documents import parse_json
from orchestrator.errors import BadInputError

NOT_GRADED = "(not graded)"

_MARKED = re.compile(r"(uncertain|any[ _-]?of|derived|literal)\s*:(.*)", re.IGNORECASE | re.DOTALL)
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_YES = ("true", "yes", "y", "1", "x", "wahr", "vrai")
_NO = ("false", "no", "n", "0", "falsch", "faux")


def defused(cell: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def restored(cell: str) -> str:
    """The cell that `defused` was given."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def structure(cell: str, opening: str = "[{") -> Any:
    """The list or object that a cell holds as JSON, or else the cell."""
    text = cell.strip()
    if text[:1] and text[0] in opening and text[-1] in "]}":
        try:
            return parse_json("", text)
        except BadInputError:
            return cell
    return cell


def field_value(cell: str) -> Any:
    text = cell.strip()
    if not (marked := _MARKED.fullmatch(text)):
        return {"uncertain": []} if text.lower() == "(uncertain)" else structure(text) if text else None
    mark, rest = marked[1].lower(), marked[2].strip()
    if mark == "literal":
        return rest
    if not rest and mark != "uncertain":
        raise BadInputError.at(f"nothing follows {text!r}")
    if mark == "derived":
        return {"derived": field_value(rest)}
    return {"uncertain" if mark == "uncertain" else "any_of": items(rest, "|")}


def answer_value(cell: str) -> Any:
    """A list in a cell is the text of one answer. Several accepted answers need `any of:`."""
    text = cell.strip()
    marked = _MARKED.fullmatch(text)
    if marked and marked[1].lower() == "literal":
        return marked[2].strip()
    if marked and marked[1].lower().startswith("any"):
        return items(marked[2], "|")
    return structure(text, "{")


def items(value: Any, separators: str) -> list[Any]:
    if isinstance(value, str):
        value = structure(value, "[")
    if isinstance(value, str):
        return [item.strip() for item in re.split(f"[{separators}]", value) if item.strip()]
    return value if isinstance(value, list) else [value]


def flag(value: Any) -> bool:
    if (word := str(value).strip().lower()) not in _YES + _NO:
        raise BadInputError.at(f"must be yes or no, not {word[:40]!r}")
    return word in _YES
