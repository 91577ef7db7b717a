"""Examples of completed work on the user's disk: the rows of a file, or the text files in a folder."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from orchestrator.curation.spec import MAX_EXAMPLES, check_example, id_of
from orchestrator.documents import decode, unix_line_ends
from orchestrator.errors import BadInputError, Problem
from orchestrator.importing.delimited import read_delimited
from orchestrator.importing.drafts import EmptyFileError, Setting
from orchestrator.importing.emails import readable
from orchestrator.importing.headers import name_of
from orchestrator.importing.options import SUFFIXES, TABLES, ImportOptions, suffix_of
from orchestrator.importing.records import read_records
from trialyard.cli.terminal import tell

_TEXTS = (".txt", ".md", ".eml")

_Read = Iterator[tuple[Path, int | None, Any]]
"""Each value with its file and line. One that could not be parsed is a Problem."""


def read_examples(path: Path) -> list[JsonValue]:
    examples: dict[str, JsonValue] = {}
    for file, line, value in _folder(path) if path.is_dir() else _lone_file(path):
        if isinstance(value, Problem):
            raise BadInputError(value)
        try:
            if len(examples) == MAX_EXAMPLES:
                raise ValueError(f"one draft takes at most {MAX_EXAMPLES} examples; split them")
            example = check_example(value)
            if (name := id_of(example, len(examples))) in examples:
                raise ValueError(f"the id {name!r} is used twice")
        except ValueError as error:
            raise BadInputError.at(str(error), file=str(file), line=line) from None
        examples[name] = example
    if not examples:
        raise BadInputError.at("has no examples", file=str(path))
    return list(examples.values())


def _folder(folder: Path) -> _Read:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_file() and not entry.is_symlink() and suffix_of(entry.name) in _TEXTS:
            yield from _file(entry, entry.read_bytes())
        else:
            tell(f"{entry}: left out; a folder's examples are its own {', '.join(_TEXTS)} files", "yellow")


def _lone_file(path: Path) -> _Read:
    if (raw := path.read_bytes()).strip():
        with suppress(EmptyFileError):
            yield from _file(path, raw)
            return
    raise BadInputError.at("the examples file is empty", file=str(path))


def _file(path: Path, raw: bytes) -> _Read:
    suffix = suffix_of(path.name)
    if suffix in _TEXTS:
        text, attached = (suffix == ".eml" and readable(raw)) or (decode(str(path), raw), [])
        if attached:
            tell(f"{path}: its attachments are left out", "yellow")
        yield path, None, {"id": path.stem, "text": unix_line_ends(text)}
        return
    if suffix not in SUFFIXES:
        message = f"the name of a file of examples ends in one of {', '.join((*SUFFIXES, *_TEXTS))}"
        raise BadInputError.at(message, file=str(path))
    # A model reads the cells, so their numbers stay as they were typed.
    setting = Setting(str(path), {}, ImportOptions(decimal="point"))
    rows = _rows(raw, setting) if suffix in TABLES else read_records(raw, setting).items
    yield from ((path, line, value) for line, value in rows)
    for notice in setting.notices:
        place = f"{path}:{notice.line}" if notice.line else path
        tell(f"{place}: {'left out ' * (notice.kind == 'dropped')}{notice.message}", "yellow")


def _rows(raw: bytes, setting: Setting) -> Iterator[tuple[int, Any]]:
    if suffix_of(setting.path) in (".csv", ".tsv"):
        table = read_delimited(raw, setting)
    else:
        # The library takes a third of a second to load, which no other command should pay.
        from orchestrator.importing.workbooks import read_workbook

        table = read_workbook(raw, setting)
    for line, row in table.rows:
        if isinstance(row, Problem):
            yield line, row
        else:
            yield line, {_key(header): cell.strip() for header, cell in row.items() if cell.strip()}


def _key(header: str) -> str:
    return name if (name := name_of(header)) in ("id", "input") else header
