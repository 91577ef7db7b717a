"""How many of a case's expected actions a trial carried out. It is reported, and decides no grade."""

from collections import Counter

from orchestrator.grading.differences import includes
from orchestrator.grading.findings import Context
from orchestrator.grading.grade import ActionCount
from orchestrator.testsets.cases import Action, Expected, Party
from orchestrator.trials.record import Record, ToolUse


def count_actions(record: Record, expected: Expected, context: Context) -> dict[Party, ActionCount]:
    """In any order. A call counts once, and only for the party that made it."""
    actions = expected.actions or ()
    seen = context.end_state and context.end_state.examination
    handoffs = context.manifest.environment.handoff_tools

    def has_its_arguments(use: ToolUse, at: int) -> bool:
        return includes(use.arguments, actions[at].arguments)

    def has_its_effect(use: ToolUse, at: int) -> bool:
        """No two agents word a reason or a summary alike."""
        return use.name in handoffs or bool(seen and use.changes and use.changes == seen.effects[at].changes)

    unused = [turn for turn in record.turns if isinstance(turn, ToolUse) and not turn.refused]
    # The most particular first, so that an action with no arguments takes no call that another needs.
    undone = sorted(range(len(actions)), key=lambda at: -len(actions[at].arguments))
    for fits in (has_its_arguments, has_its_effect):
        for at in list(undone):
            if use := next((use for use in unused if _is(use, actions[at]) and fits(use, at)), None):
                unused.remove(use)
                undone.remove(at)
    missed = Counter(actions[at].by for at in undone)
    required = Counter(action.by for action in actions)
    return {
        by: ActionCount(done=count - missed[by], required=count) for by, count in sorted(required.items())
    }


def _is(use: ToolUse, action: Action) -> bool:
    return (use.by, use.name) == (action.by, action.name)
