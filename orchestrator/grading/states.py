"""The states that a grader compares. Each shares with the starting state whatever was not written to.

ValueError
    UnappliableError    a change names a place that the state does not have
"""

from collections.abc import Iterable

from pydantic import JsonValue

from orchestrator.testsets.cases import Case, Edit, Expected
from orchestrator.testsets.environment import Change
from orchestrator.testsets.pointers import Keys, index_of, keys_of, pointer_to

State = dict[str, JsonValue]
_Container = State | list[JsonValue]

_APPEND = "-"


class UnappliableError(ValueError):
    pass


def after(state: State, changes: Iterable[Change]) -> State:
    """A new state. Neither the old one nor the changes are altered."""
    draft = _Draft(state)
    for change in changes:
        if change.removed:
            draft.remove(change.path)
        else:
            draft.write(change.path, change.value)
    return draft.state


def setup_of(case: Case) -> tuple[Change, ...]:
    return changes_of(case.setup)


def changes_of(edits: Iterable[Edit]) -> tuple[Change, ...]:
    return tuple(Change(path=keys_of(one.path), value=one.value, removed=one.remove) for one in edits)


def start_of(case: Case, state: State) -> State:
    """The state that a case starts from, given its environment's."""
    return after(state, setup_of(case)) if case.setup else state


def stated_changes(expected: Expected) -> list[Change]:
    """A case's `changes` and `removed`, in an order in which no removal shifts a later one's index."""
    writes = [Change(path=keys_of(path), value=value) for path, value in (expected.changes or {}).items()]
    removals = [Change(path=keys_of(path), removed=True) for path in expected.removed or ()]
    return sorted(writes, key=_position) + sorted(removals, key=_position, reverse=True)


def _position(change: Change) -> list[tuple[bool, int, str]]:
    return [(key == _APPEND, len(key), key) for key in change.path]


class _Draft:
    """A state that copies each object or list the first time it is written to."""

    def __init__(self, state: State) -> None:
        self.state = dict(state)
        # Holding the copies keeps their ids from being used again.
        self._copies: dict[int, _Container] = {}

    def write(self, path: Keys, value: JsonValue) -> None:
        parent = self._parent(path)
        if isinstance(parent, dict):
            parent[path[-1]] = value
        elif path[-1] in (_APPEND, str(len(parent))):
            parent.append(value)
        else:
            parent[_index(parent, path)] = value

    def remove(self, path: Keys) -> None:
        parent = self._parent(path)
        if isinstance(parent, dict):
            del parent[_key(parent, path)]
        else:
            del parent[_index(parent, path)]

    def _parent(self, path: Keys) -> _Container:
        if not path:
            raise UnappliableError("the whole state cannot be replaced")
        parent: _Container = self.state
        for depth in range(1, len(path)):
            at = path[:depth]
            child: _Container
            if isinstance(parent, dict):
                child = parent[at[-1]] = self._own(parent[_key(parent, at)], at)
            else:
                index = _index(parent, at)
                child = parent[index] = self._own(parent[index], at)
            parent = child
        return parent

    def _own(self, value: JsonValue, at: Keys) -> _Container:
        if not isinstance(value, dict | list):
            raise UnappliableError(f"{pointer_to(at)!r} is not an object or a list")
        if id(value) not in self._copies:
            value = value.copy()
            self._copies[id(value)] = value
        return value


def _key(parent: State, path: Keys) -> str:
    if path[-1] not in parent:
        raise UnappliableError(f"the state has no {pointer_to(path)!r}")
    return path[-1]


def _index(parent: list[JsonValue], path: Keys) -> int:
    index = index_of(path[-1])
    if index is None or index >= len(parent):
        raise UnappliableError(f"the state has no {pointer_to(path)!r}")
    return index
