"""The cases of a test set, kept as JSON until they are needed: as objects they take ten times the memory."""

from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.testsets.cases import Case
from orchestrator.testsets.hashes import case_digest
from orchestrator.text import dump_json


@dataclass(frozen=True, slots=True)
class Entry:
    line: int
    body: bytes
    digest: str

    @classmethod
    def of(cls, case: Case, line: int) -> "Entry":
        written = case.model_dump(mode="json", exclude_defaults=True)
        return cls(line, dump_json(written).encode(), case_digest(written))

    def case(self) -> Case:
        return Case.model_validate_json(self.body)


class CaseList:
    def __init__(self) -> None:
        self.entries: list[Entry] = []

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> Case:
        return self.entries[index].case()

    def __iter__(self) -> Iterator[Case]:
        return map(Entry.case, self.entries)
