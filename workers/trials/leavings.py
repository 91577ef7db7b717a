"""The state of a program that keeps its own: the files that it starts with, and what it changes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pydantic import JsonValue

from orchestrator.grading.states import State
from orchestrator.pipelines.steps import Program
from orchestrator.testsets.environment import Change
from orchestrator.testsets.reading import DATABASES
from orchestrator.text import dump_json
from workers.gateway.endings import FaultError
from workers.sandbox.frames import Exited

_SQLITE, _SQL = DATABASES


@dataclass(frozen=True)
class Start:
    state: State = field(default_factory=dict)
    environment: Mapping[str, bytes] = field(default_factory=dict)
    has_setup: bool = False

    def files_for(self, program: Program) -> dict[str, bytes]:
        if program.database and self.has_setup:
            cause = "a program with a `database` of its own cannot start from a case's `setup`"
            raise FaultError("broken_case", cause, retry=False)
        given = {name: self.state[name] for name in program.leaves if name in self.state}
        files = {name: _written(name, value).encode() for name, value in given.items()}
        if program.database and _SQLITE in self.environment:
            files[program.database] = self.environment[_SQLITE]
        return files

    def script_for(self, program: Program) -> str | None:
        return self.environment[_SQL].decode() if program.database and _SQL in self.environment else None

    def changes(self, program: Program, exited: Exited) -> tuple[Change, ...]:
        """A part of the state that the program was never given stays as it started."""
        before = {
            key: value for key, value in self.state.items() if program.database or key in program.leaves
        }
        after = {name: exited.files[name] for name in program.leaves if name in exited.files}
        return tuple(changes_between(before, (exited.tables if program.database else {}) | after))


def _written(name: str, value: JsonValue) -> str:
    return value if isinstance(value, str) and not name.endswith(".json") else dump_json(value)


def changes_between(before: State, after: State, path: tuple[str, ...] = ()) -> Iterator[Change]:
    yield from (Change(path=(*path, key), removed=True) for key in before if key not in after)
    for key, new in after.items():
        old = before.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from changes_between(old, new, (*path, key))
        # To Python, true equals 1.
        elif key not in before or repr(old) != repr(new):
            yield Change(path=(*path, key), value=new)
