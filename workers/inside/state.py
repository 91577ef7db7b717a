"""An environment's state, with each tool call as a transaction.

Tools get plain dicts and lists, so their writes can only be found by looking. A copy or a walk in Python
is too slow for a state of megabytes. Instead each record (a value two keys deep) is kept as its marshalled
bytes, which are quick to make and to compare, can be loaded again, and tell 1 from true as `==` does not.
"""

from __future__ import annotations

import marshal

from .values import plain, plain_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeAlias

    Change: TypeAlias = dict[str, Any]
    Picture: TypeAlias = bytes | dict[str, "Picture"]

# Later versions write back-references, which are slow and make the bytes depend on reference counts.
_FORMAT = 2


class State:
    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self._picture = _picture(data)

    def commit(self) -> list[Change]:
        """The writes since the last commit. Raises NotJsonError.

        What was written is replaced by a plain copy, so that it is tied to no argument, global or other
        part of the state.
        """
        changes: list[Change] = []
        data, self._picture = _settle(self.data, _picture(self.data), self._picture, (), changes)
        self._become(data)
        return changes

    def roll_back(self) -> None:
        self._become(_restore(self.data, _picture(self.data), self._picture))

    def _become(self, data: dict[str, Any]) -> None:
        if data is not self.data:
            self.data.clear()
            self.data.update(data)


def _picture(data: dict[str, Any]) -> Picture:
    return {
        name: {key: _freeze(record) for key, record in table.items()}
        if type(table) is dict
        else _freeze(table)
        for name, table in data.items()
    }


def _freeze(value: Any) -> bytes:
    try:
        return marshal.dumps(value, _FORMAT)
    except ValueError:
        return b""  # Unlike the bytes of any plain value, so it is looked at more closely.


def _thaw(picture: Picture) -> Any:
    if isinstance(picture, bytes):
        return marshal.loads(picture)
    return {key: _thaw(part) for key, part in picture.items()}


def _settle(
    value: Any, now: Picture, before: Picture, path: tuple[str, ...], changes: list[Change]
) -> tuple[Any, Picture]:
    """The plain form of a value and its picture. Its differences from `before` are added to `changes`."""
    if now == before:
        return value, now
    if isinstance(now, bytes) or isinstance(before, bytes):
        value = plain(value, path)
        _compare(_thaw(before), value, path, changes)
        return value, _picture_at(value, path)
    changes += [{"path": (*path, key), "removed": True} for key in before if key not in now]
    settled: dict[str, Any] = {}
    pictures: dict[str, Picture] = {}
    for key, part in now.items():
        name = key if type(key) is str else plain_key(key, path)
        if key not in before:
            settled[name] = plain(value[key], (*path, name))
            pictures[name] = _picture_at(settled[name], (*path, name))
            changes.append(_write((*path, name), settled[name]))
        elif part == before[key]:
            settled[name], pictures[name] = value[key], part
        else:
            settled[name], pictures[name] = _settle(value[key], part, before[key], (*path, name), changes)
    return settled, pictures


def _picture_at(value: Any, path: tuple[str, ...]) -> Picture:
    if len(path) == 1 and isinstance(value, dict):
        return {key: _freeze(record) for key, record in value.items()}
    return _freeze(value)


def _compare(old: Any, new: Any, path: tuple[str, ...], changes: list[Change]) -> None:
    if _freeze(old) == _freeze(new):
        return
    if not (isinstance(old, dict) and isinstance(new, dict)):
        changes.append(_write(path, new))
        return
    changes += [{"path": (*path, key), "removed": True} for key in old if key not in new]
    for key, item in new.items():
        if key in old:
            _compare(old[key], item, (*path, key), changes)
        else:
            changes.append(_write((*path, key), item))


def _write(path: tuple[str, ...], value: Any) -> Change:
    return {"path": path, "value": plain(value)}


def _restore(value: Any, now: Picture | None, before: Picture) -> Any:
    """Nothing is mended in place: the tool may have put the same object in two places."""
    if isinstance(now, dict) and isinstance(before, dict):
        return {key: _restore(value.get(key), now.get(key), part) for key, part in before.items()}
    return value if now == before else _thaw(before)
