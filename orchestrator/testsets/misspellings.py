"""Paths that are allowed, as a tool may make the place that they name, but look like slips."""

import difflib
from collections.abc import Iterator

from orchestrator.grading.states import State
from orchestrator.testsets.cases import Expected, Rules
from orchestrator.testsets.pointers import ANY, find, keys_of

_MOST_KEYS = 200


def doubtful_paths(rules: Rules, start: State) -> Iterator[tuple[str, str]]:
    """A message, and the key of the rules that it is about."""
    paths = {"ignore": rules.ignore, "unordered": rules.unordered}
    if isinstance(rules, Expected):
        paths["changes"] = tuple(rules.changes or ())
    for name, pointers in paths.items():
        for pointer in pointers:
            if hint := _hint(pointer, start):
                yield f"the starting state has no {pointer!r}{hint}", name


def _hint(pointer: str, start: State) -> str | None:
    keys = keys_of(pointer)
    depth = next((at for at in range(len(keys)) if not next(find(start, keys[: at + 1]), None)), None)
    # A key with a digit is most likely the id of a record that is still to be made.
    if depth is None or keys[depth] == ANY or any(map(str.isdigit, keys[depth])):
        return None
    _, parent = next(find(start, keys[:depth]))
    known = list(parent)[:_MOST_KEYS] if isinstance(parent, dict) else []
    if close := difflib.get_close_matches(keys[depth], known, n=1, cutoff=0.8):
        return f"; did you mean {close[0]!r}?"
    return None if depth else f", nor any {keys[0]!r}"
