"""Finding the calls that make a broken world healthy, by trying them.

The search is breadth first, and pruned by novelty (iterated width): at width k, a state is explored only if
it is the first to have some k changed values together. Switches that have nothing to do with the fault then
add a number of states that grows with the k-th power of their count, and does not double with each.
"""

from __future__ import annotations

import marshal
from collections import deque
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from .state import compare

if TYPE_CHECKING:
    from collections.abc import Iterator

    Call = dict[str, Any]
    Facts = dict[tuple[str, ...], bytes]

WIDTHS = (1, 2, 3)
MOST_STEPS = 8
MOST_CALLS = 20_000
_MOST_WAITING_BYTES = 200 << 20


class World(Protocol):
    """States are packed, so that they can be compared and kept."""

    def allowed(self, state: bytes) -> list[Call]: ...

    def after(self, state: bytes, call: Call) -> bytes:
        """The same state if the call is refused."""

    def failing(self, state: bytes) -> list[str]: ...


class _Node(NamedTuple):
    state: bytes
    calls: tuple[Call, ...]
    facts: Facts
    """The last value of each place that the calls wrote to."""


def pack(state: dict[str, Any]) -> bytes:
    # Format 2 depends on nothing except the value.
    return marshal.dumps(state, 2)


class Search:
    def __init__(self, world: World, start: bytes, among: list[Call] | None) -> None:
        """With `among`, only those calls are tried, and in every order."""
        self._world = world
        self._start = start
        self._among = among
        self._most_steps = MOST_STEPS if among is None else max(MOST_STEPS, len(among))
        self._tried = 0

    def repair(self) -> list[Call] | None:
        for width in WIDTHS if self._among is None else (None,):
            for node in self._reachable(width):
                if not self._world.failing(node.state):
                    return self._shortened(list(node.calls))
        return None

    def skippable(self, repair: list[Call]) -> list[Call]:
        """The calls that only the policy asks for: the tools and the health checks do without them."""
        skipped = list(repair)
        for call in self._shortened(repair, by_policy=False):
            skipped.remove(call)
        return skipped

    def _reachable(self, width: int | None) -> Iterator[_Node]:
        waiting = deque([_Node(self._start, (), {})])
        seen = {hash(self._start)}
        known: set[object] = set()
        while waiting:
            node = waiting.popleft()
            for call in self._world.allowed(node.state):
                if self._among is not None and call not in self._among:
                    continue
                if self._tried >= MOST_CALLS:
                    return
                self._tried += 1
                state = self._world.after(node.state, call)
                if hash(state) in seen:
                    continue
                seen.add(hash(state))
                facts = {**node.facts, **_written(node.state, state)} if width else {}
                child = _Node(state, (*node.calls, call), facts)
                yield child
                has_room = (
                    len(child.calls) < self._most_steps and len(waiting) * len(state) < _MOST_WAITING_BYTES
                )
                if has_room and (width is None or _is_new(facts, width, known)):
                    waiting.append(child)

    def _shortened(self, calls: list[Call], *, by_policy: bool = True) -> list[Call]:
        """Pruning can lead the long way round, and a needless call in a proof would excuse it in a trial."""
        for size in (1, 2):
            for skipped in combinations(range(len(calls)), size):
                rest = [call for at, call in enumerate(calls) if at not in skipped]
                if self._repairs(rest, by_policy=by_policy):
                    return self._shortened(rest, by_policy=by_policy)
        return calls

    def _repairs(self, calls: list[Call], *, by_policy: bool) -> bool:
        state = self._start
        for call in calls:
            forbidden = by_policy and call not in self._world.allowed(state)
            if forbidden or (after := self._world.after(state, call)) == state:
                return False
            state = after
        return not self._world.failing(state)


def _written(before: bytes, after: bytes) -> Facts:
    changes: list[dict[str, Any]] = []
    compare(marshal.loads(before), marshal.loads(after), (), changes)
    return {change["path"]: pack(change) for change in changes}


def _is_new(facts: Facts, width: int, known: set[object]) -> bool:
    values = sorted(facts.values())
    count = len(known)
    known.update(combinations(values, min(width, len(values))))
    return len(known) > count
