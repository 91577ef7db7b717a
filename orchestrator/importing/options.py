"""How a file of cases is to be read, where that cannot be told from the file."""

import codecs
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import Field, field_validator

from orchestrator.errors import BadInputError, choices
from orchestrator.shapes import Input

Format = Literal[
    "trialyard",
    "columns",
    "promptfoo",
    "inspect",
    "openai-evals",
    "langfuse",
    "langsmith",
    "pydantic-evals",
    "tau-bench",
    "tau2-bench",
]
Match = Literal["equal", "contains", "judge"]
DecimalMark = Literal["point", "comma"]

TABLES = (".csv", ".tsv", ".xlsx", ".xlsm")
JSON_LINES = (".jsonl", ".ndjson")
YAML = (".yaml", ".yml")
SUFFIXES = (*JSON_LINES, *TABLES, ".json", *YAML)

_NEVER_CASES = ("schema.json", *(f"test{gap}set{end}" for gap in ("-", "_", "") for end in YAML))
_NOT_CHARACTER_SETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape", "utf-7", "undefined")


class ImportOptions(Input):
    file: str | None = None
    """The file that holds the cases."""
    format: Format | None = None
    columns: dict[str, str] = Field(default_factory=dict, max_length=1000)
    """What each column is, by its header."""
    match: Match | None = None
    """How an output is held against a reference answer."""
    sheet: str | None = None
    header_row: int | None = Field(default=None, ge=1)
    delimiter: Literal[",", ";", "\t", "|"] | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            if name is not None and (codecs.lookup(name).name in _NOT_CHARACTER_SETS or not "a".encode(name)):
                raise LookupError(name)
        except LookupError:
            raise ValueError("is not a known encoding, such as utf-8, windows-1250 or shift-jis") from None
        return name

    def over(self, declared: Self) -> Self:
        """These options, and the declared ones where these say nothing."""
        given = self.model_dump(exclude_defaults=True) | {"columns": declared.columns | self.columns}
        return declared.model_copy(update=given)


def suffix_of(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def find_cases_file(paths: Collection[str], named: str | None) -> str:
    if named is not None:
        if named not in paths:
            raise BadInputError.at(
                f"there is no file {named!r}; {choices(named, paths)}", field="import.file"
            )
        return named
    top = sorted(path for path in paths if "/" not in path and not path.lower().endswith(_NEVER_CASES))
    for found in (
        [path for path in top if path.lower() in (f"cases{suffix}" for suffix in SUFFIXES)],
        [path for path in top if suffix_of(path) in (*JSON_LINES, *TABLES)],
        [path for path in top if suffix_of(path) in SUFFIXES],
        top if len(paths) == 1 else [],
    ):
        if len(found) > 1:
            raise BadInputError.at(
                f"any of {', '.join(found[:5])} could hold the cases; keep one, call it cases.jsonl, "
                "cases.csv or the like, or name it under `import.file` in test-set.yaml"
            )
        if found:
            return found[0]
    raise BadInputError.at(
        "a test set is a CSV, TSV, XLSX, JSON, JSON Lines or YAML file of cases, "
        "or a folder with one, such as cases.jsonl, at its top"
    )
