"""Two trials of one case, lined up from where they part."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from typing import Generic, TypeVar

from orchestrator.trials.record import Speech, StepRun, Turn

T = TypeVar("T")

_MOST_ALIGNED = 400


@dataclass(frozen=True)
class Pair(Generic[T]):
    left: T | None
    right: T | None
    same_deed: bool
    """False when they differ by more than wording: in a tool call, or in a step's output."""


@dataclass(frozen=True)
class Parting(Generic[T]):
    shared: Sequence[T]
    """What both did, word for word, before they parted."""
    pairs: Sequence[Pair[T]]

    @property
    def first_deed(self) -> int | None:
        """Two runs of a model seldom share their wording, so this is mostly the place that matters."""
        return next((position for position, pair in enumerate(self.pairs) if not pair.same_deed), None)


def part_turns(left: Sequence[Turn], right: Sequence[Turn]) -> Parting[Turn]:
    def words(turn: Turn) -> str:
        return turn.role + turn.text if isinstance(turn, Speech) else _deed(turn) + turn.result

    def same_deed(one: Turn | None, other: Turn | None) -> bool:
        return (
            len({None if not turn or isinstance(turn, Speech) else _deed(turn) for turn in (one, other)}) == 1
        )

    shared = _shared(left, right, words)
    rest = _aligned(left[shared:], right[shared:])
    return Parting(left[:shared], [Pair(one, other, same_deed(one, other)) for one, other in rest])


def part_steps(left: Sequence[StepRun], right: Sequence[StepRun]) -> Parting[StepRun]:
    def outcome(run: StepRun | None) -> str:
        return json.dumps(run and [run.name, run.skipped, run.output], sort_keys=True)

    shared = _shared(left, right, outcome)
    rest = zip_longest(left[shared:], right[shared:])
    return Parting(left[:shared], [Pair(one, other, outcome(one) == outcome(other)) for one, other in rest])


def _deed(turn: Turn) -> str:
    if isinstance(turn, Speech):
        return turn.role
    return json.dumps([turn.by, turn.name, turn.arguments], sort_keys=True)


def _shared(left: Sequence[T], right: Sequence[T], key: Callable[[T], str]) -> int:
    return len(list(takewhile(lambda both: key(both[0]) == key(both[1]), zip(left, right, strict=False))))


def _aligned(left: Sequence[Turn], right: Sequence[Turn]) -> list[tuple[Turn | None, Turn | None]]:
    """So that one more question in one trial does not put every later call beside the wrong one."""
    if max(len(left), len(right)) > _MOST_ALIGNED:
        return list(zip_longest(left, right))
    matcher = SequenceMatcher(None, [*map(_deed, left)], [*map(_deed, right)], autojunk=False)
    return [pair for _, a, b, c, d in matcher.get_opcodes() for pair in zip_longest(left[a:b], right[c:d])]
