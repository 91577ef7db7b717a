"""Which of a pipeline's files hold a test set's answers, and so never enter its sandbox."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from pathlib import PurePosixPath
from typing import Self

import sqlalchemy as sa
from pydantic import JsonValue

from orchestrator.documents import load_yaml, marked_encoding, read_json, read_json_lines
from orchestrator.errors import BadInputError
from orchestrator.importing import cells
from orchestrator.importing.columns import TEXT_FILES
from orchestrator.importing.drafts import Setting
from orchestrator.importing.formats import read_drafts
from orchestrator.importing.headers import ANSWER_NAMES, LIKELY_ANSWERS
from orchestrator.importing.options import JSON_LINES, SUFFIXES, YAML, suffix_of
from orchestrator.retention.gaps import NOT_ERASED
from orchestrator.testsets.attachments import ATTACHMENT_PATHS
from orchestrator.testsets.cases import Expected
from orchestrator.testsets.reading import ENVIRONMENT, HEALTH
from orchestrator.testsets.store import StoredTestSet
from orchestrator.testsets.tables import cases
from orchestrator.versions import store as versions
from orchestrator.versions.tables import version_files

_MANIFESTS = ("test-set.yaml", "test-set.yml")
_TABLES = (".csv", ".tsv")
_DATA = (".json", *JSON_LINES, *YAML, *_TABLES)
_WORDS = r"expected|ideal|ground[ _]?truths?|gold"
_MAY_EXPECT = re.compile(_WORDS, re.IGNORECASE)
_MAY_ANSWER = re.compile("|".join((*ANSWER_NAMES, *LIKELY_ANSWERS)), re.IGNORECASE)
_EXPECTATION = re.compile(rf"\s*_*(?i:{_WORDS})(?![a-z]).*")
_ANSWER = re.compile(
    r"(?i)_*(expected([ _]?(answer|output|response|result)s?|\..+)?|ideal|ground[ _]?truths?)"
)
_PACKAGE_LISTS = ("requirements.txt", "pyproject.toml")
_ROWS_LOOKED_AT = 20


@dataclass
class _Clues:
    """The texts by which a file's answers can be matched with a test set's cases."""

    inputs: set[str] = field(default_factory=set)
    ids: set[str] = field(default_factory=set)
    answers: set[str] = field(default_factory=set)
    """Of a file, only those with no text or a file's path beside them. Examples share labels with cases."""
    numbers: set[frozenset[str]] = field(default_factory=set)
    """Of each case whose input has no text, the values that it has."""
    rows: int = 0
    column: Counter[str] = field(default_factory=Counter)
    """How many of the rows expect each text."""

    def meet(self, of_cases: Self) -> bool:
        return bool(
            self.inputs & of_cases.inputs
            or self.ids & of_cases.ids
            or self.answers & of_cases.answers
            or any(values <= self.inputs for values in of_cases.numbers)
            # Whatever the importer made of the inputs, the cases' own file has their answers, row for row.
            or (1 < self.rows == of_cases.rows and self.column and self.column <= of_cases.column)
        )


def answer_files(files: Mapping[str, bytes]) -> dict[str, str]:
    """Gives the reason for each file that holds answers whatever the test set is."""
    found = {}
    for path, raw in sorted(files.items()):
        file = PurePosixPath(path.lower())
        if file.name in _MANIFESTS:
            found[path] = "it holds a test set's grading rules"
        elif file.match(HEALTH):
            found[path] = "it holds a test set's health checks"
        elif (file.stem == "cases" and _reads_as_cases(path, raw)) or _has_native_cases(path, raw):
            found[path] = "it holds test cases and what they expect"
    return found


def answer_files_of(
    db: sa.Connection, files: Mapping[str, bytes], pipeline_id: int, test_set_id: int
) -> dict[str, str]:
    """Gives the reason for each further file that may hold the answers of this test set."""
    found = {
        path: f"it is the test set's {theirs}, which only graders may read"
        for path, theirs in _shared(db, pipeline_id, test_set_id)
        if path in files and files[path].strip() and (theirs == HEALTH or not _is_harmless(path, files[path]))
    }
    of_cases = cache(partial(_clues_of_cases, db, test_set_id))
    for path, raw in files.items():
        if path not in found and (clues := _clues_in(path, raw)).inputs and clues.meet(of_cases()):
            found[path] = "it holds what cases of the test set expect"
    return found


def _shared(db: sa.Connection, pipeline_id: int, test_set_id: int) -> Iterator[tuple[str, str]]:
    """The path in each, of the files that both have. What a trial is given anyway is left out."""
    ours, theirs = version_files.alias(), version_files.alias()
    query = (
        sa.select(ours.c.path, theirs.c.path)
        .join_from(ours, theirs, ours.c.blob_hash == theirs.c.blob_hash)
        .where(ours.c.version_id == pipeline_id, theirs.c.version_id == test_set_id)
    )
    schemas = StoredTestSet.model_validate(versions.load(db, test_set_id).content).needs.schemas
    for path, other in db.execute(query).all():
        of_the_world = other.startswith(ENVIRONMENT) and other != HEALTH
        if not (of_the_world or other in schemas or re.search(ATTACHMENT_PATHS, other.lower())):
            yield path, other


def _is_harmless(path: str, raw: bytes) -> bool:
    if path.endswith(".py") or PurePosixPath(path).name in _PACKAGE_LISTS:
        return True
    with suppress(BadInputError):
        match _parsed(path, raw):
            case {"$schema": str(dialect)}:
                return "json-schema.org" in dialect
            case {"type": "object", "properties": dict()} | {"type": "array", "items": dict()}:
                return True
    return False


def _reads_as_cases(path: str, raw: bytes) -> bool:
    """A help desk has cases too, but a file that the importer cannot read may only need its options."""
    if suffix_of(path) not in SUFFIXES:
        return False
    with suppress(BadInputError):
        drafts = list(islice(read_drafts(raw, Setting(path, {}), count_first=False), _ROWS_LOOKED_AT))
        if any(draft.case.get("expected") or draft.case.get("customer") for draft in drafts):
            return True
    return suffix_of(path) not in _DATA or bool(_MAY_ANSWER.search(_text(raw)))


def _has_native_cases(path: str, raw: bytes) -> bool:
    with suppress(BadInputError):
        return _may_expect(path, raw) and any(map(_is_case, _parts(_parsed(path, raw))))
    return False


def _is_case(value: JsonValue) -> bool:
    if not isinstance(value, dict) or value.keys().isdisjoint(("input", "customer", "attachments")):
        return False
    expected = value.get("expected")
    return isinstance(expected, dict) and bool(expected.keys() & Expected.model_fields.keys())


def _clues_in(path: str, raw: bytes) -> _Clues:
    """What a file with a key or column such as `expected` could be telling the answers to."""
    if not _may_expect(path, raw):
        return _Clues()
    try:
        parts = list(_parts(_parsed(path, raw)))
    except BadInputError:
        parts = _pieces(_text(raw))
    records = [part for part in parts if isinstance(part, dict)]
    keys = {key for record in records for key in record}
    if not any(map(_EXPECTATION.fullmatch, keys)):
        return _Clues()
    texts = _texts([*keys, *(meant for part in parts for meant in _readings(part))])
    clues = _Clues(inputs=texts)
    # A case keeps the text of its source file and not the path, so only the answers can be compared.
    for record in records:
        expected = [value for key, value in record.items() if _EXPECTATION.fullmatch(key)]
        if expected and _names_a_text_file(record):
            clues.answers |= _texts(meant for part in _parts(expected) for meant in _readings(part))
    # An id such as 1 says little, and `expected_delivery` is no answer.
    if named := set(filter(_ANSWER.fullmatch, keys)):
        clues.ids = texts
        for record in (record for record in records if not named.isdisjoint(record)):
            answers = _texts(part for key in record.keys() & named for part in _parts(record[key]))
            clues.rows += 1
            clues.column.update(answers)
            if not any(
                isinstance(part, str) for key in record.keys() - named for part in _parts(record[key])
            ):
                clues.answers |= answers
    return clues


def _readings(value: JsonValue) -> Iterator[JsonValue]:
    """The importer may take a text as it is, or as JSON."""
    yield value
    if isinstance(value, str):
        yield from _parts(cells.structure(value))


def _names_a_text_file(record: JsonValue) -> bool:
    texts = (meant for part in _parts(record) for meant in _readings(part) if isinstance(meant, str))
    return any(text.strip().lower().endswith(TEXT_FILES) for text in texts)


def _clues_of_cases(db: sa.Connection, test_set_id: int) -> _Clues:
    clues = _Clues()
    for body in db.scalars(sa.select(cases.c.body).where(cases.c.version_id == test_set_id, NOT_ERASED)):
        given = body.get("input")
        if isinstance(given, list):
            given = [message["content"] for message in given if message["role"] == "user"]
        longest = max((part for part in _parts(given) if isinstance(part, str)), key=len, default=None)
        clues.inputs |= _texts([longest, body.get("customer"), *body.get("attachments", ())])
        clues.ids |= _texts([body["id"]])
        if longest is None and (values := _texts(_parts(given))):
            clues.numbers.add(frozenset(values))
        clues.rows += 1
        clues.column.update(_texts(_parts(body["expected"])))
    clues.answers = set(clues.column)
    return clues


def _pieces(text: str) -> list[JsonValue]:
    """A program can read the answers in a file that is too long for our parsers, or not quite valid."""
    keys = re.findall(r"""(?:^[ -]*|["'])(\w+)["']?[ \t]*:""", text, re.MULTILINE)
    quoted = re.findall(r'"((?:[^"\\\n]|\\.)*)"', text)
    bare = (piece.strip(" '") for line in text.splitlines() for piece in line.lstrip(" -").split(":", 1))
    return [dict.fromkeys(keys), *quoted, *bare]


def _rows(text: str) -> Iterator[JsonValue]:
    """Under every delimiter, with the first row that names an expectation as the header."""
    for delimiter in ",;\t|":
        with suppress(csv.Error):
            header: list[str] = []
            for at, row in enumerate(csv.reader(io.StringIO(text, newline=None), delimiter=delimiter)):
                if header:
                    yield dict(zip(header, row, strict=False))
                elif at < _ROWS_LOOKED_AT and any(map(_EXPECTATION.fullmatch, row)):
                    header = [f"{cell.strip() or column}" for column, cell in enumerate(row)]


def _may_expect(path: str, raw: bytes) -> bool:
    return suffix_of(path) in _DATA and bool(_MAY_EXPECT.search(_text(raw)))


def _parsed(path: str, raw: bytes) -> JsonValue:
    suffix = suffix_of(path)
    if suffix in JSON_LINES:
        return [value for _, value in read_json_lines(path, raw)]
    if suffix in _TABLES:
        return list(_rows(_text(raw)))
    if suffix in YAML:
        return load_yaml(path, raw)
    return read_json(path, raw) if suffix == ".json" else None


def _parts(value: JsonValue) -> Iterator[JsonValue]:
    yield value
    members: Sequence[JsonValue] = value if isinstance(value, list) else ()
    for member in value.values() if isinstance(value, dict) else members:
        yield from _parts(member)


def _text(raw: bytes) -> str:
    return raw.decode(marked_encoding(raw) or "utf-8", errors="replace")


def _texts(values: Iterable[JsonValue]) -> set[str]:
    return {_plain(value) for value in values if isinstance(value, str | int | float)} - {""}


def _plain(text: object) -> str:
    """A text in Latin letters loses its accented ones, as a table may be in any encoding."""
    whole = " ".join(str(text).lower().split())
    unaccented = whole.encode("ascii", "ignore").decode()
    return unaccented if 2 * len(unaccented) > len(whole) else whole
