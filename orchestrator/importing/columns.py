"""From a row of a table, or a flat record, to a case."""

import re
from collections.abc import Mapping
from typing import Any

from orchestrator.errors import BadInputError, choices
from orchestrator.importing import cells, emails
from orchestrator.importing.drafts import CASE_TOO_LARGE, MAX_CASE_BYTES, Draft, Record, Setting
from orchestrator.importing.headers import REST, Target, key_of
from orchestrator.importing.options import suffix_of
from orchestrator.importing.values import as_input, expect_answer

TEXT_FILES = (
    ".txt",
    ".text",
    ".md",
    ".eml",
    ".html",
    ".htm",
    ".xml",
    ".json",
    ".csv",
    ".log",
    ".vtt",
    ".srt",
)
_SUSPECT = re.compile(
    r"(?P<error>#(?:DIV/0!|N/A|NAME\?|NUM!|REF!|VALUE!))|(?P<rounded>[0-9][.,][0-9]{2,5}E\+[12][0-9])"
    r"|(?P<assertion>(?:not-)?(?:i?contains(?:-all|-any)?|equals|regex|starts-with|llm-rubric):)"
    r"|(?P<candidates>(?i:uncertain|any[ _-]?of): *[^|\[]*(?:, | or )[^|]*$)"
)
_SUSPICIONS = {
    "candidates": "several values, which are told apart only by |",
    "error": "a spreadsheet's error",
    "rounded": "a long number that a spreadsheet has rounded",
    "assertion": "a promptfoo assertion, whose header would be `__expected`",
}
_MARKS = ("uncertain", "derived")


def fill(
    draft: Draft, record: Record, setting: Setting, *, targets: Mapping[str, Target], typed: bool
) -> None:
    """Values that were `typed` into cells are all text, which may carry marks or JSON."""
    later = []
    for header, target in targets.items():
        if typed and target[0] in ("answer", "fields", "steps") and (odd := _SUSPECT.match(record[header])):
            looks_like = _SUSPICIONS[str(odd.lastgroup)]
            setting.assume(
                f"a cell under {header!r} is expected as it is, but looks like {looks_like}", draft.line
            )
        if target[0] in ("source_file", REST, *_MARKS):
            later.append(header)
        else:
            _place(draft, header, record[header], target, setting, typed)
    for header in later:
        _place(draft, header, record[header], targets[header], setting, typed)


def _place(draft: Draft, header: str, value: Any, target: Target, setting: Setting, typed: bool) -> None:
    try:
        if len(target) > 1 and (target[0] == "fields" or target[2:3] == ("fields",)):
            if not typed:
                draft.put(("expected", *target), value)
            elif value.strip().lower() != cells.NOT_GRADED:
                draft.put(("expected", *target), cells.field_value(value))
        elif target[0] == "input" and len(target) > 1:
            draft.put(target, value)
        elif value is not None and (not isinstance(value, str) or value.strip()):
            _place_filled(draft, value, target, setting, typed)
    except BadInputError as error:
        raise BadInputError.at(str(error), field=header) from None


def _place_filled(draft: Draft, value: Any, target: Target, setting: Setting, typed: bool) -> None:
    match target:
        case ("id",):
            draft.put(target, value.strip() if typed else value)
        case ("input",):
            chat = cells.structure(value, "[") if typed else value
            draft.put(target, as_input(chat if _is_chat(chat) else value, draft))
        case ("answer",):
            expect_answer(draft, cells.answer_value(value) if typed else value, setting)
        case ("steps", _, "answer"):
            draft.put(("expected", *target), cells.answer_value(value) if typed else value)
        case ("steps", _, "skipped"):
            draft.put(("expected", *target), cells.flag(value))
        case ("fields",):
            draft.put(("expected", "fields"), _object(value))
        case ("contains",):
            draft.case.setdefault("expected", {}).setdefault("reply_contains", []).extend(
                cells.items(value, "|")
            )
        case ("judge",):
            draft.grade_by({"type": "judge", "condition": value})
        case ("tags",):
            draft.case.setdefault("tags", []).extend(cells.items(value, ",;|"))
        case ("holdout",):
            draft.put(target, cells.flag(value))
        case ("origin",):
            if (origin := str(value).strip().lower()) not in ("real", "synthetic"):
                raise BadInputError.at("must be real or synthetic; for a field, call it expected_origin")
            draft.put(target, origin)
        case ("metadata",):
            value = cells.structure(value, "{") if typed else value
            draft.put(target, value if isinstance(value, dict) else {"metadata": value})
        case ("source_file",):
            for written in cells.items(value, ";|\n"):
                _add_source(draft, setting.locate(str(written)), setting)
        case ("uncertain" | "derived" as mark,):
            for name in cells.items(value, ",;|"):
                _mark(draft, str(name), mark)
        case (name,) if name == REST:
            _merge(draft.case, _object(value))
        case ("ignore",):
            pass
        case _:
            draft.put(target, value)


def _is_chat(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(one, dict) and "role" in one for one in value)
    )


def _object(value: Any) -> Record:
    value = cells.structure(value, "{") if isinstance(value, str) else value
    if not isinstance(value, dict):
        raise BadInputError.at("must be a JSON object")
    return value


def _merge(holder: Record, more: Record) -> None:
    for key, value in more.items():
        if isinstance(holder.get(key), dict) and isinstance(value, dict):
            _merge(holder[key], value)
        elif holder.setdefault(key, value) is not value:
            raise BadInputError.at(f"{key!r} is also given in a column of its own")


def _add_source(draft: Draft, path: str, setting: Setting) -> None:
    if suffix_of(path) not in TEXT_FILES:
        draft.case.setdefault("attachments", []).append(path)
        return
    text, known = setting.inline(path), draft.case.get("input")
    if suffix_of(path) == ".eml" and (email := emails.readable(setting.files[path])):
        text, attached = email
        if attached:
            setting.drop(f"the attachments of {path}: {', '.join(attached)[:200]}", draft.line)
    if len(str(known)) > MAX_CASE_BYTES:
        raise BadInputError.at(CASE_TOO_LARGE)
    if isinstance(known, dict):
        known["source"] = f"{known['source']}\n\n{text}" if known.get("source") else text
    elif isinstance(known, list):
        known.append({"role": "user", "content": text})
    else:
        draft.case["input"] = f"{known}\n\n{text}" if known else text


def _mark(draft: Draft, written: str, mark: str) -> None:
    fields = draft.case.get("expected", {}).get("fields", {})
    name = next((name for name in fields if key_of(name) == key_of(written)), None)
    if name is None:
        raise BadInputError.at(f"there is no field {written!r}; {choices(written, fields)}")
    if mark == "uncertain":
        fields[name] = {mark: [] if fields[name] is None else cells.items(fields[name], "|")}
    elif fields[name] is not None:
        fields[name] = {mark: fields[name]}
