"""Choosing which faults to put together: sizes in turn, and the least used faults first."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from orchestrator.builds.views import BuiltFault, BuiltScenario
from orchestrator.testsets.pointers import keys_of

SIZES = (2, 3, 4, 5)
_MOST_REPEATS = 200


def combinations_wanted(scenarios: int, faults: int) -> int:
    """A third at least, or a long list of faults would leave no scenario that is hard."""
    return max(scenarios - faults, scenarios // 3)


def combinations(faults: Sequence[BuiltFault]) -> Iterator[tuple[BuiltFault, ...]]:
    """Each once, and always in the same order. Ends when it finds no more."""
    repairable = [fault for fault in faults if not fault.handoff]
    chance = random.Random(0)
    uses: Counter[str] = Counter()
    seen: set[frozenset[str]] = set()
    repeats = 0
    for size in cycle(SIZES):
        if repeats > _MOST_REPEATS:
            return
        # Each repeat lets chance count for more, and use for less.
        ranked = sorted(repairable, key=lambda fault: uses[fault.id] + chance.random() * (1 + repeats))
        ids = frozenset(fault.id for fault in islice(_apart(ranked), size))
        if len(ids) < 2 or ids in seen:
            repeats += 1
            continue
        seen.add(ids)
        uses.update(ids)
        repeats = 0
        yield tuple(fault for fault in repairable if fault.id in ids)


def difficulty_of(scenario: BuiltScenario) -> str:
    if len(scenario.faults) >= 3 or len(scenario.actions) >= 5:
        return "hard"
    return "easy" if len(scenario.faults) == 1 and len(scenario.actions) <= 2 else "medium"


def _apart(ranked: list[BuiltFault]) -> Iterator[BuiltFault]:
    """Those that write nowhere that an earlier one does, since one would then undo the other."""
    taken: list[tuple[str, ...]] = []
    for fault in ranked:
        # Removing an item of a list moves those after it.
        paths = [
            keys[:-1] if edit.remove and keys[-1].isdigit() else keys
            for edit in fault.setup
            for keys in [keys_of(edit.path)]
        ]
        if not any(one[: len(other)] == other[: len(one)] for one in paths for other in taken):
            taken += paths
            yield fault
