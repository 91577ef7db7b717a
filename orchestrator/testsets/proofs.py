"""A case's proof: its expected actions, carried out in a sandbox from its own starting state."""

from orchestrator.grading.states import setup_of
from orchestrator.testsets.cases import Case
from orchestrator.testsets.environment import ActionList


def has_proof(case: Case) -> bool:
    """Whether its actions, even none, are all that it takes to reach the state that it expects."""
    expected = case.expected
    return expected.actions is not None and not (expected.changes or expected.removed)


def action_list_of(case: Case) -> ActionList | None:
    """None when a sandbox has nothing to find out."""
    expected = case.expected
    if not (case.setup or expected.actions or expected.healthy):
        return None
    examined = expected.healthy or bool(case.setup and expected.handoff)
    return ActionList(setup=setup_of(case), actions=expected.actions or (), examined=examined)
