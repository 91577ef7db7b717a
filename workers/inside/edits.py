"""Writing changes into a state from outside any tool: a case's setup, or all that a trial changed."""

from __future__ import annotations

from .values import plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def apply(data: dict[str, Any], changes: list[dict[str, Any]]) -> None:
    """In place. Raises ValueError for a place that the state does not have."""
    for change in changes:
        *above, last = change["path"]
        try:
            parent: Any = data
            for key in above:
                parent = parent[_key(parent, key)]
            if change.get("removed"):
                del parent[_key(parent, last)]
            elif isinstance(parent, list) and last in ("-", str(len(parent))):
                parent.append(plain(change["value"]))
            else:
                parent[_key(parent, last)] = plain(change["value"])
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"the state has no /{'/'.join(change['path'])}") from None


def _key(parent: object, key: str) -> str | int:
    return int(key) if isinstance(parent, list) else key
