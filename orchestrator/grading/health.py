"""The grader of a scenario: the end state is healthy, and nothing else is damaged.

A lasting change is damage when the proof does not make it, and the trial's calls would have ended just as
healthy without the one that made it. That is found out by making those calls again.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from orchestrator.grading.differences import Leeway, Mismatch, differ, mismatches
from orchestrator.grading.end_state import expected_state
from orchestrator.grading.findings import Context, Finding, GraderError
from orchestrator.grading.states import State, after
from orchestrator.testsets.cases import Action, Expected
from orchestrator.testsets.environment import ActionList, Change, Examination
from orchestrator.testsets.pointers import Keys, pointer_to
from orchestrator.trials.record import Record, ToolUse

MAX_REPLAYS = 500


def check_health(record: Record, expected: Expected, context: Context) -> Finding | None:
    if not expected.healthy:
        return None
    changes = record.changes()
    actual, proven = after(context.start, changes), expected_state(expected, context)
    if failing := _failing(changes, actual, proven, context):
        found = [Mismatch((), "different", {name: True}, {name: False}) for name in failing]
        return Finding("unhealthy", f"these health checks fail: {', '.join(failing)}", found, "health")
    leeway = Leeway.of(expected)
    unproven = [one.at for one in mismatches(proven, actual, leeway)]
    stray = _among(list(mismatches(context.start, actual, leeway)), unproven)
    if left := _among(stray, [change.path for change in record.left]):
        return Finding("damaged", f"{pointer_to(left[0].at)!r} was changed, and the proof leaves it", left)
    return _needless_change(record.writes(), stray, actual, leeway, context) if stray else None


def _failing(changes: tuple[Change, ...], actual: State, proven: State, context: Context) -> tuple[str, ...]:
    if known := context.end_state and context.end_state.examination:
        if not differ(context.start, actual, Leeway()):
            return known.failing_before
        if not differ(proven, actual, Leeway()):
            return known.failing_after
    return _examined(ActionList(setup=changes, examined=True), context)[0].failing_after


def _needless_change(
    writes: list[ToolUse], stray: list[Mismatch], actual: State, leeway: Leeway, context: Context
) -> Finding | None:
    def touched_by(positions: Sequence[int]) -> list[Mismatch]:
        return _among(stray, [change.path for at in positions for change in writes[at].changes])

    def replayed(without: set[int]) -> State | None:
        """None unless it ends healthy."""
        kept = (use for at, use in enumerate(writes) if at not in without)
        actions = tuple(Action.model_validate(use, from_attributes=True) for use in kept)
        seen, changes = _examined(ActionList(actions=actions, examined=True, past_refusals=True), context)
        return None if seen.failing_after else after(context.start, changes)

    dropped: set[int] = set()
    groups = _groups(writes, [at for at in reversed(range(len(writes))) if touched_by([at])])
    for group in islice(groups, MAX_REPLAYS):
        if dropped.isdisjoint(group) and (state := replayed(dropped | {*group})) is not None:
            dropped.update(group)
            moved = [one.at for one in mismatches(state, actual, leeway)]
            if damage := _among(touched_by(list(dropped)), moved):
                use, place = writes[group[0]], pointer_to(damage[0].at)
                cause = f"the {use.by}'s call to {use.name} changed {place!r}, and the repair did not need it"
                return Finding("damaged", cause, damage)
    if next(groups, None):
        raise GraderError(f"{MAX_REPLAYS} replays did not tell which of the trial's changes the repair needs")
    if replayed(dropped) is None:
        raise GraderError(
            "made again, the trial's calls end unhealthy; a tool must give the same result twice"
        )
    return None


def _groups(writes: list[ToolUse], suspects: list[int]) -> Iterator[tuple[int, ...]]:
    """Each alone, then in pairs, since a call that puts something back is needed only by what moved it."""
    yield from ((at,) for at in suspects)
    for at in suspects:
        yield from (
            (at, other) for other, use in enumerate(writes) if other != at and _may_undo(writes[at], use)
        )


def _may_undo(one: ToolUse, other: ToolUse) -> bool:
    written = [Mismatch(change.path, "different") for change in one.changes]
    return one.name == other.name or bool(_among(written, [change.path for change in other.changes]))


def _examined(action_list: ActionList, context: Context) -> tuple[Examination, tuple[Change, ...]]:
    assert context.examine, "only a worker grades a trial that changed something"
    end_state = context.examine(action_list)
    if end_state.examination is None:
        raise GraderError(end_state.broken)
    return end_state.examination, end_state.changes


def _among(found: list[Mismatch], paths: list[Keys]) -> list[Mismatch]:
    """Those at, inside or around any of the paths."""
    exact = set(paths)
    around = {path[:length] for path in paths for length in range(1, len(path))}
    return [
        one
        for one in found
        if one.at in around or any(one.at[: length + 1] in exact for length in range(len(one.at)))
    ]
