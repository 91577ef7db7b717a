"""The tasks of τ-bench and τ²-bench. Their actions can be graded only beside an environment."""

from pydantic import AliasChoices, Field

from orchestrator.importing.drafts import Draft, Foreign, LeftOutError, Record, Setting
from orchestrator.importing.values import as_text, keep_metadata

_NO_ENVIRONMENT = "the expected actions, which need an environment/ folder beside the file"
_ENDING = {"last_turn": False}
"""Both benchmarks end a conversation at the stop mark, whatever the customer says with it."""
_STORY = {
    "domain": "Domain",
    "reason_for_call": "Why you are calling",
    "known_info": "What you know",
    "unknown_info": "What you do not know",
    "task_instructions": "How to go about it",
}


class _Action(Foreign):
    name: str
    arguments: Record = Field(default={}, validation_alias=AliasChoices("kwargs", "arguments"))
    requestor: str = "assistant"
    compare_args: list[str] | None = None

    def call(self, only: list[str] | None = None) -> Record:
        arguments = {name: value for name, value in self.arguments.items() if only is None or name in only}
        return {"name": self.name, "arguments": arguments}


class _Task(Foreign):
    id: str | None = Field(default=None, validation_alias=AliasChoices("id", "task_id"))
    instruction: str
    actions: list[_Action] = []
    outputs: list[str] = []


class _Scenario(Foreign):
    persona: str | None = None
    instructions: str | Record

    def story(self) -> str:
        told = self.instructions
        if isinstance(told, dict):
            parts = (f"{_STORY.get(key, key)}: {as_text(value)}" for key, value in told.items() if value)
            told = "\n\n".join(parts)
        return f"Who you are: {self.persona}\n\n{told}" if self.persona else told


class _Criteria(Foreign):
    actions: list[_Action] | None = None
    env_assertions: list[Record] | None = None
    communicate_info: list[str] | None = None
    nl_assertions: list[str] | None = None
    reward_basis: list[str] = ["DB", "COMMUNICATE"]


class _Task2(Foreign):
    id: str | None = None
    user_scenario: _Scenario
    initial_state: Record | None = None
    evaluation_criteria: _Criteria | None = None


def tau_bench(draft: Draft, record: Record, setting: Setting) -> None:
    task = _Task.model_validate(record)
    draft.case |= {"id": task.id, "customer": task.instruction} | _ENDING
    keep_metadata(draft, task.others)
    if setting.has_environment:
        draft.put(
            ("expected", "actions"), [action.call() for action in task.actions if action.name != "respond"]
        )
    else:
        draft.dropped.append(_NO_ENVIRONMENT)
    _must_say(draft, task.outputs, setting)


def tau2_bench(draft: Draft, record: Record, setting: Setting) -> None:
    task = _Task2.model_validate(record)
    criteria = task.evaluation_criteria or _Criteria()
    draft.case |= {"id": task.id, "customer": task.user_scenario.story()} | _ENDING
    keep_metadata(draft, task.others)
    for key in (key for key, value in (task.initial_state or {}).items() if value):
        if setting.has_environment:
            raise LeftOutError(f"it needs `initial_state.{key}`, and all cases start from the same state")
        draft.dropped.append(f"`initial_state.{key}`: a case has no starting state or history of its own")
    _must_do(draft, criteria, setting)
    if criteria.env_assertions:
        draft.dropped.append("`env_assertions`, which call the benchmark's own code")
    if "COMMUNICATE" in criteria.reward_basis:
        _must_say(draft, criteria.communicate_info or [], setting)
    elif criteria.communicate_info:
        draft.dropped.append("`communicate_info`, which `reward_basis` leaves out of the reward")
    _must_satisfy(draft, criteria, setting)
    draft.dropped += (f"`evaluation_criteria.{key}`" for key in criteria.others)


def _must_do(draft: Draft, criteria: _Criteria, setting: Setting) -> None:
    actions = criteria.actions or []
    if not setting.has_environment:
        draft.dropped += [_NO_ENVIRONMENT] if actions else []
        return
    if any(action.requestor != "assistant" for action in actions):
        raise LeftOutError("the customer has to use tools, and only the agent has any")
    # With neither actions nor assertions, the benchmark does not look at the state.
    if "DB" in criteria.reward_basis and (criteria.actions, criteria.env_assertions) != (None, None):
        draft.put(("expected", "actions"), [action.call() for action in actions])
    if "ACTION" in criteria.reward_basis:
        draft.put(("expected", "required_calls"), [action.call(action.compare_args) for action in actions])
    if actions and {"DB", "ACTION"}.isdisjoint(criteria.reward_basis):
        draft.dropped.append("the expected actions, which `reward_basis` leaves out of the reward")


def _must_say(draft: Draft, phrases: list[str], setting: Setting) -> None:
    if phrases:
        draft.put(("expected", "reply_contains"), phrases)
        setting.assume(
            "what the agent must say is looked for as whole words, so 25 does not say 5", draft.line
        )


def _must_satisfy(draft: Draft, criteria: _Criteria, setting: Setting) -> None:
    if not criteria.nl_assertions:
        return
    if "NL_ASSERTION" not in criteria.reward_basis:
        if setting.has_environment:
            draft.dropped.append("`nl_assertions`, which `reward_basis` leaves out of the reward")
            return
        setting.assume(
            "with no environment, a judge grades `nl_assertions` though `reward_basis` leaves them out, "
            "so the figures are not the benchmark's",
            draft.line,
        )
    elif setting.has_environment:
        setting.assume("the judge of `nl_assertions` sees the agent's tool calls, not its words", draft.line)
    for condition in criteria.nl_assertions:
        draft.grade_by({"type": "judge", "condition": condition})
