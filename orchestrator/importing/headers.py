"""What each column of a table, or key of a flat record, stands for."""

import re
from collections.abc import Sequence

from orchestrator.errors import choices
from orchestrator.importing.drafts import Setting

Target = tuple[str, ...]
"""Such as ("input",) or ("steps", "detect", "fields", "is_request")."""

REST = "case_json"
"""The column in which an export puts what no plain cell can hold."""
ANSWER_NAMES = (
    *("answer", "answers", "expected", "expected_answer", "expected_output", "expected_response", "ideal"),
    *("expected_result", "target", "reference", "reference_answer", "ground_truth", "gold", "correct_answer"),
)
LIKELY_ANSWERS = ("output", "label", "response", "completion", "solution")

_WHOLE = (
    *("id", "input", "customer", "source_file", "source_text", "answer", "contains", "judge", "fields"),
    *("uncertain", "derived", "tags", "origin", "holdout", "metadata", "ignore", REST),
)
_TARGET = re.compile(
    rf"{'|'.join(_WHOLE)}|(?:input|metadata|fields)\.[^.].*|steps\.[^.]+\.(?:answer|skipped|fields\.[^.].*)"
)
_USUAL = {
    **{name: name for name in _WHOLE if name not in ("ignore", "origin", "customer")},
    **dict.fromkeys(("case_id", "test_id"), "id"),
    **dict.fromkeys(
        ("question", "prompt", "query", "problem", "user_input", "input_text", "messages"), "input"
    ),
    **dict.fromkeys(ANSWER_NAMES, "answer"),
    **dict.fromkeys(("file", "attachment", "attachments", "image", "pdf"), "source_file"),
    **dict.fromkeys(("reply_contains", "must_contain", "expected_contains"), "contains"),
    **dict.fromkeys(("rubric", "pass_condition"), "judge"),
    **dict.fromkeys(("held_out", "hold_out"), "holdout"),
    **{name: f"metadata.{name}" for name in ("note", "notes", "comment", "comments")},
    "expected_fields": "fields",
    "tag": "tags",
    "origin": "origin",
}
_LIKELY_INPUTS = {
    **dict.fromkeys(
        ("text", "email", "message", "body", "transcript", "document", "content", "request"), "input"
    ),
    **dict.fromkeys(("source", "path", "filename", "file_name"), "source_file"),
    "customer": "customer",
}
_BESIDE_INPUT = ("context", "contexts", "passage", "choices", "options")
_PREFIXED = re.compile(
    r"(?:(?P<input>inputs?|vars?)[.:]|(?P<metadata>metadata|meta)[.:]"
    r"|(?P<fields>(?:expected[._])?fields?[.:]|expected[.:_]|outputs?\.))_*(?P<name>.+)",
    re.IGNORECASE,
)
_OF_STEP = re.compile(r"(?:expected\.)?steps?[.:]_*([^.:]+)[.:]_*(.+)", re.IGNORECASE)
_CAMEL = re.compile(r"[a-z][a-z0-9]*(?:[A-Z][a-z0-9]*)+")
_EXPECTATIONS = ("answer", "contains", "judge", "fields", "steps", REST)
_ASKING = ("input", "source_file", "customer")
_REPEATABLE = ("ignore", "source_file", "contains", "judge", "tags")


def key_of(header: str) -> str:
    """The same for every way of typing a header."""
    return re.sub(r"[\W_]+", "", header.casefold()) or header


def name_of(header: str) -> str:
    """`Due Date` names `due_date`. A name in camel case was written for a program, and is kept."""
    name = "_".join(header.split())
    return name if _CAMEL.fullmatch(name) else name.lower()


_BY_KEY = {key_of(name): target for name, target in _USUAL.items()}
_KNOWN_KEYS = {*_BY_KEY, *map(key_of, (*_LIKELY_INPUTS, *LIKELY_ANSWERS))}


def familiarity(cells: Sequence[str], setting: Setting) -> int:
    """How many of these cells read as headers."""
    keys = _KNOWN_KEYS | set(map(key_of, (*setting.options.columns, *setting.declared_fields)))
    short = (name_of(cell) for cell in cells if len(cell) < 100)
    return sum(
        key_of(name) in keys or name.startswith(("__", "input_", "output_")) or bool(_PREFIXED.match(name))
        for name in short
        if not re.search(r"[,;\t|]", name) or key_of(name) in keys
    )


def targets_of(headers: Sequence[str], setting: Setting, line: int, *, typed: bool) -> dict[str, Target]:
    """Headers that a person `typed` have their case and spaces evened out; the keys of JSON are kept."""
    names = {header: name_of(header) if typed else header for header in headers}
    found = _mapped(headers, setting, line, all_present=typed)
    declared = {key_of(name): name for name in setting.declared_fields}
    taken = set(found.values()) - set(_REPEATABLE)
    paired = all(any(name.startswith(start) for name in names.values()) for start in ("input_", "output_"))
    for header, name in names.items():
        if header in found:
            continue
        if key_of(name) in declared and key_of(name) not in ("id", "input") and REST not in headers:
            found[header] = f"fields.{declared[key_of(name)]}"
        elif (
            target := _usual(name, header if typed else name, declared, paired=paired)
        ) and target not in taken:
            found[header] = target
    _guess({header: name for header, name in names.items() if header not in found}, found, setting, line)
    inputs = [header for header in headers if found[header].partition(".")[0] == "input"]
    if len(inputs) > 1:
        found |= {header: f"input.{names[header]}" for header in inputs if found[header] == "input"}
    for header in headers:
        if re.search(r"fields\.[^.]+\.(?:.*\.)?[0-9]+(?:\.|$)", found[header]):
            raise setting.error(
                "a list cannot be spread over columns; put it in one cell, as JSON", line, header
            )
    first: dict[str, str] = {}
    for header in headers:
        if first.setdefault(found[header], header) != header and found[header] not in _REPEATABLE:
            both = f"{first[found[header]]!r} and {header!r}"
            raise setting.error(f"the columns {both} could both be the {found[header]}; {_HOW}", line)
    return {header: _split(found[header]) for header in headers}


_HOW = "say what each is with `--column HEADER=TARGET`, or under `import.columns` in test-set.yaml"


def _mapped(headers: Sequence[str], setting: Setting, line: int, *, all_present: bool) -> dict[str, str]:
    by_key = {key_of(header): header for header in headers}
    found = {}
    for written, target in setting.options.columns.items():
        if not _TARGET.fullmatch(target):
            known = f"{', '.join(_WHOLE)}, input.NAME, fields.NAME, metadata.NAME or steps.STEP.fields.NAME"
            raise setting.error(f"{target!r} is none of {known}", name=f"import.columns.{written}")
        if header := written if written in headers else by_key.get(key_of(written)):
            found[header] = target
        elif all_present:
            raise setting.error(f"there is no column {written!r}; {choices(written, headers)}", line)
    return found


def _usual(name: str, header: str, declared: dict[str, str], *, paired: bool) -> str | None:
    def field(written: str) -> str:
        # The header as a whole is not in camel case, though the name at its end may be.
        tail = header.strip()[-len(written) :]
        return declared.get(key_of(written), tail if _CAMEL.fullmatch(tail) else written)

    if trailing := re.fullmatch(r"(.+?)_*\(expected\)", name):
        return f"fields.{declared.get(key_of(trailing[1]), trailing[1])}"
    if paired and name.startswith(("input_", "output_")):
        name = name.replace("_", ".", 1)
    if step := _OF_STEP.fullmatch(name):
        part = (
            step[2]
            if step[2] in ("answer", "skipped")
            else f"fields.{field(step[2].removeprefix('fields.'))}"
        )
        return f"steps.{step[1]}.{part}"
    if not re.search(r"^(?:input|field)s?[.:]", name) and (usual := _BY_KEY.get(key_of(name))):
        return usual
    if not (prefixed := _PREFIXED.fullmatch(name)):
        return None
    if name.startswith("output") and prefixed["name"] in (*ANSWER_NAMES, *LIKELY_ANSWERS):
        return "answer"
    kind = next(kind for kind in ("input", "metadata", "fields") if prefixed[kind])
    return f"{kind}.{field(prefixed['name'])}"


def _guess(unknown: dict[str, str], found: dict[str, str], setting: Setting, line: int) -> None:
    """Give every other column a part, by what the table still lacks."""

    def has(kinds: Sequence[str]) -> bool:
        return any(target.partition(".")[0] in kinds for target in found.values())

    def take(wanted: dict[str, str], what: str) -> None:
        fitting = [header for header, name in unknown.items() if name in wanted]
        if len(fitting) > 1:
            raise setting.error(f"any of the columns {_listed(fitting)} could be the {what}; {_HOW}", line)
        for header in fitting:
            found[header] = wanted[unknown.pop(header)]

    if REST in found.values() or setting.has_environment:
        take({"customer": "customer"}, "customer")
    if not has(_ASKING):
        take({name: target for name, target in _LIKELY_INPUTS.items() if target == "input"}, "input")
    if not has(_ASKING):
        take(_LIKELY_INPUTS, "input")
    if not has(_EXPECTATIONS) and len(unknown) == 1 + (not has(_ASKING)):
        take(dict.fromkeys(LIKELY_ANSWERS, "answer"), "answer")
    elif not has(_EXPECTATIONS):
        take(dict.fromkeys(set(LIKELY_ANSWERS) - {"label"}, "answer"), "answer")
    asks, expects = has(_ASKING), has(_EXPECTATIONS) or setting.has_shared_graders
    if not (asks or expects) or not (unknown or (asks and expects)):
        lacking = "what is expected" if asks else "the input"
        raise setting.error(
            f"none of the columns {_listed([*found, *unknown])} is known as {lacking}; {_HOW}", line
        )
    for header in [header for header, name in unknown.items() if name in _BESIDE_INPUT]:
        found[header] = f"input.{unknown.pop(header)}"
    if unknown:
        kind, meaning = (
            ("metadata", "metadata, which is not graded") if expects else ("fields", "expected fields")
        )
        if not asks:
            kind, meaning = "input", "the input"
        setting.guessed_fields |= kind == "fields"
        found |= {header: f"{kind}.{name}" for header, name in unknown.items()}
        setting.assume(f"{_listed([*unknown.values()])}: read as {meaning}; to change that, {_HOW}", line)


def _listed(headers: Sequence[str]) -> str:
    return ", ".join(repr(header[:60]) for header in headers[:20]) + (", ..." if len(headers) > 20 else "")


def _split(target: str) -> Target:
    """A dot in a field's name nests it. The names of inputs and metadata are flat."""
    return tuple(target.split(".", 1 if target.startswith(("input.", "metadata.")) else 20))
