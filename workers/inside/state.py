"""An environment's state, with each tool call as a transaction.

Tools write to ordinary dicts and lists, so their writes can only be found by looking. Two things make that
quick enough for a state of megabytes. Values are compared as marshalled bytes, which also tell 1 from true
as `==` does not. And a record of a large table is looked at only once the table has handed it out.
"""

from __future__ import annotations

import marshal

from .edits import apply
from .values import NotJsonError, plain, plain_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Change = dict[str, Any]
    Path = tuple[str, ...]

LARGE_TABLE = 100
"""A top-level object with this many keys."""


class State:
    def __init__(self, data: dict[str, Any]) -> None:
        parts: dict[str, _Leaf | _Branch] = {}
        for name, value in data.items():
            if isinstance(value, dict) and len(value) >= LARGE_TABLE:
                table = _Table(value)
                parts[name] = table.branch = _Branch(table, {key: _Leaf(item) for key, item in value.items()})
            else:
                parts[name] = _Leaf(value)
                parts[name].watch()
        self.data = {name: part.live for name, part in parts.items()}
        self._root = _Branch(self.data, parts)

    def set_up(self, changes: list[Change]) -> None:
        """Raises ValueError."""
        apply(self.data, changes)
        self.commit()

    def finish_call(self) -> None:
        """Nothing can be refused at the last moment here, as it can in a database."""

    def commit(self) -> list[Change]:
        """The writes since the last commit. Raises NotJsonError."""
        changes: list[Change] = []
        self._root.commit((), changes)
        return changes

    def roll_back(self) -> None:
        self._root.roll_back()


class _Leaf:
    """A value, and once a tool may have it in hand, what it was at the last commit."""

    __slots__ = ("_saved", "_seen", "live")

    def __init__(self, live: Any) -> None:
        self.live = live
        self._saved = self._seen = b""

    def watch(self) -> None:
        if not self._saved:
            self._saved = self._seen = marshal.dumps(self.live)

    def save(self, copy: Any) -> None:
        self._saved, self._seen = marshal.dumps(copy), _glance(self.live)

    def committed(self) -> Any:
        return marshal.loads(self._saved) if self._saved else self.live

    def commit(self, path: Path, changes: list[Change]) -> None:
        if self._may_differ():
            copy = plain(self.live, path)
            compare(self.committed(), copy, path, changes)
            self.save(copy)

    def roll_back(self) -> None:
        if not self._may_differ():
            return
        before = self.committed()
        try:
            if _identical(plain(self.live), before):
                return
        except NotJsonError:
            pass
        self.live = before
        self.save(before)

    def _may_differ(self) -> bool:
        return bool(self._saved) and not (self._seen and self._seen == _glance(self.live))


class _Branch:
    """The state or a large table, and the parts that it had at the last commit."""

    def __init__(self, live: dict[str, Any], parts: dict[str, _Leaf | _Branch]) -> None:
        self.live = live
        self.parts = parts

    def watch(self) -> None:
        for part in self.parts.values():
            part.watch()

    def committed(self) -> Any:
        return {key: part.committed() for key, part in self.parts.items()}

    def commit(self, path: Path, changes: list[Change]) -> None:
        changes += [{"path": (*path, key), "removed": True} for key in self.parts if key not in self.live]
        parts = {}
        for key, value in dict.items(self.live):
            part = self.parts.get(key)
            if part is not None and part.live is value:
                part.commit((*path, key), changes)
            else:
                part = _replace(part, value, (*path, plain_key(key, path)), changes)
            parts[key] = part
        self.parts = parts

    def roll_back(self) -> None:
        for part in self.parts.values():
            part.roll_back()
        self.live.clear()
        self.live.update({key: part.live for key, part in self.parts.items()})


class _Table(dict):  # type: ignore[type-arg]
    """A dict that has each record watched before it hands that record out."""

    branch = _Branch({}, {})

    def __getitem__(self, key: Any) -> Any:
        self._watch(key)
        return super().__getitem__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        self._watch(key)
        return super().get(key, default)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        self._watch(key)
        return super().setdefault(key, default)

    def pop(self, key: Any, *default: Any) -> Any:
        self._watch(key)
        return super().pop(key, *default)

    def popitem(self) -> Any:
        self._watch(next(reversed(self), None))
        return super().popitem()

    def values(self) -> Any:
        self.branch.watch()
        return super().values()

    def items(self) -> Any:
        self.branch.watch()
        return super().items()

    def __iter__(self) -> Iterator[str]:
        # Because this is overridden, `copy()`, `dict()`, `|` and `**` go through __getitem__ too.
        return super().__iter__()

    def __reduce_ex__(self, protocol: object) -> Any:
        return dict, (dict(self),)

    def _watch(self, key: Any) -> None:
        if part := self.branch.parts.get(key):
            part.watch()


def _replace(old: _Leaf | _Branch | None, value: Any, path: Path, changes: list[Change]) -> _Leaf:
    copy = plain(value, path)
    if old is None:
        changes.append({"path": path, "value": copy})
    else:
        compare(old.committed(), copy, path, changes)
    leaf = _Leaf(value)
    leaf.save(copy)
    return leaf


def compare(old: Any, new: Any, path: Path, changes: list[Change]) -> None:
    if _identical(old, new):
        return
    if not (isinstance(old, dict) and isinstance(new, dict)):
        changes.append({"path": path, "value": new})
        return
    changes += [{"path": (*path, key), "removed": True} for key in old if key not in new]
    for key, item in new.items():
        if key in old:
            compare(old[key], item, (*path, key), changes)
        else:
            changes.append({"path": (*path, key), "value": item})


def _glance(value: Any) -> bytes:
    """The same bytes mean the same value. Other bytes may mean no more than another reference count."""
    try:
        return marshal.dumps(value)
    except ValueError:
        return b""


def _identical(one: Any, other: Any) -> bool:
    # Format 2 is slower, but depends on nothing except the value.
    return marshal.dumps(one, 2) == marshal.dumps(other, 2)
