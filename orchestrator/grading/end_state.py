"""The grader of the state that a trial leaves behind."""

from collections import Counter
from collections.abc import Iterable

from orchestrator.grading.differences import Leeway, Mismatch, changed_at, differ, mismatches
from orchestrator.grading.findings import Context, Finding
from orchestrator.grading.states import State, after, stated_changes
from orchestrator.testsets.cases import Expected
from orchestrator.testsets.pointers import Keys, keys_of, pointer_to
from orchestrator.trials.record import Record, ToolUse


def check_state(record: Record, expected: Expected, context: Context) -> Finding | None:
    if not (expected.fixes_state or expected.unchanged):
        return None
    leeway = Leeway.of(expected)
    writes = record.writes()
    actual = after(context.start, record.changes())
    wanted = expected_state(expected, context) if expected.fixes_state else actual
    found = list(mismatches(wanted, actual, leeway))
    protected = protected_changes(expected, context.start, actual)
    if found:
        sorting: tuple[str, str] | None
        if not differ(context.start, actual, leeway):
            sorting = "no_change", "the state was left as it started"
        elif expected.changes or expected.removed or record.left or context.end_state is None:
            sorting = _sort_by_paths(context.start, wanted, actual, leeway)
        else:
            sorting = _sort_by_tools(context.start, writes, Counter(context.end_state.changed_by), leeway)
        category, cause = sorting or ("wrong_details", f"{pointer_to(found[0].at)!r} is not as expected")
        reported = {mismatch.at for mismatch in found}
        return Finding(category, cause, found + [one for one in protected if one.at not in reported])
    if protected:
        return Finding("unwanted_change", f"{pointer_to(protected[0].at)!r} must not change", protected)
    return None


def expected_state(expected: Expected, context: Context) -> State:
    """Raises UnappliableError if the case names a place that the state does not have."""
    by_actions = context.end_state.changes if context.end_state else ()
    return after(context.start, (*by_actions, *stated_changes(expected)))


def protected_changes(expected: Expected, start: State, end: State) -> list[Mismatch]:
    """What differs at the `unchanged` paths."""
    leeway = Leeway.of(expected)
    found = (one for path in expected.unchanged for one in changed_at(keys_of(path), start, end, leeway))
    return list({mismatch.at: mismatch for mismatch in found}.values())


def _sort_by_tools(
    state: State, writes: list[ToolUse], needed: Counter[str], leeway: Leeway
) -> tuple[str, str] | None:
    # `needed` counts actions that wrote only to ignored paths, so such a call can meet a need.
    used = Counter(turn.name for turn in writes)
    for name in needed - used:
        return "skipped_change", f"changes by {name}: {used[name]} made, {needed[name]} expected"
    counted: Counter[str] = Counter()
    for turn in writes:
        before, state = state, after(state, turn.changes)
        counted[turn.name] += differ(before, state, leeway)
    for name in counted - needed:
        return "unwanted_change", f"changes by {name}: {counted[name]} made, {needed[name]} expected"
    return None


def _sort_by_paths(start: State, wanted: State, actual: State, leeway: Leeway) -> tuple[str, str] | None:
    due, made = ([one.at for one in mismatches(start, end, leeway)] for end in (wanted, actual))
    if skipped := _first_apart(due, made):
        return "skipped_change", f"{pointer_to(skipped)!r} was left as it started"
    if unwanted := _first_apart(made, due):
        return "unwanted_change", f"{pointer_to(unwanted)!r} was not meant to change"
    return None


def _first_apart(paths: list[Keys], others: list[Keys]) -> Keys | None:
    """The first path that is neither at, inside nor around any of the others."""
    exact = set(others)
    around = {prefix for path in others for prefix in _prefixes(path)}
    return next((path for path in paths if path not in around and exact.isdisjoint(_prefixes(path))), None)


def _prefixes(path: Keys) -> Iterable[Keys]:
    return (path[:length] for length in range(1, len(path) + 1))
