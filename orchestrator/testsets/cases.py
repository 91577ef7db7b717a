"""The cases of a test set and its `test-set.yaml`, as their authors write them."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    StrictBool,
    field_validator,
    model_serializer,
    model_validator,
)

from orchestrator.grading.fields.form import DateOrder, Fields, FieldType
from orchestrator.sandboxes.images import ImageName
from orchestrator.shapes import Input, Name
from orchestrator.testsets.graders import Graders, GraderSpec
from orchestrator.testsets.pointers import keys_of, pointer_to
from orchestrator.testsets.words import CaseId, Phrase, Pointer, Tag, Text, integer_as_text

MAX_TAGS_PER_CASE = 20
MAX_ATTACHMENTS = 20

Party = Literal["agent", "customer"]


def _call_from_name(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _check_answer(answer: JsonValue) -> JsonValue:
    accepted = answer if isinstance(answer, list) else [answer]
    blank = any(isinstance(one, str) and not one.strip() for one in accepted)
    if answer is not None and (blank or not accepted or None in accepted):
        raise ValueError("an accepted answer is empty")
    return answer


def _check_time(written: str) -> str:
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        raise ValueError("must be a time such as 2026-05-15T15:00:00-05:00") from None
    if not 1900 <= moment.year <= 9000:
        raise ValueError("must be between the years 1900 and 9000")
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()


Answer = Annotated[JsonValue, AfterValidator(_check_answer)]


class Action(Input):
    name: Text
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    by: Party = Field(default="agent", exclude_if=lambda party: party == "agent")


class Edit(Input):
    """One change that a case makes to the starting state."""

    path: Pointer
    value: JsonValue = None
    remove: StrictBool = False

    @model_validator(mode="after")
    def _check_one_thing_is_done(self) -> Self:
        if self.remove == ("value" in self.model_fields_set):
            raise ValueError('give either a `value` or "remove": true')
        return self

    @model_serializer
    def _as_written(self) -> dict[str, JsonValue]:
        """A value of null is kept even where defaults are left out."""
        return (
            {"path": self.path, "remove": True} if self.remove else {"path": self.path, "value": self.value}
        )


CallRule = Annotated[Action, BeforeValidator(_call_from_name)]


class Rules(Input):
    """Grading rules that hold for one case, or under `grading` for all. Paths are JSON Pointers."""

    unchanged: tuple[Pointer, ...] = ()
    ignore: tuple[Pointer, ...] = ()
    unordered: tuple[Pointer, ...] = ()
    required_calls: tuple[CallRule, ...] = ()
    forbidden_calls: tuple[CallRule, ...] = ()
    graders: Graders = ()

    @property
    def can_fail(self) -> bool:
        return bool(self.unchanged or self.required_calls or self.forbidden_calls or self.graders)


class StepExpected(Input):
    answer: Answer = None
    fields: Fields = Field(default_factory=dict)
    graders: Graders = ()
    skipped: StrictBool | None = None

    @model_validator(mode="after")
    def _check_something_is_expected(self) -> Self:
        if self.answer is None and self.skipped is None and not (self.fields or self.graders):
            raise ValueError("nothing is expected of this step")
        return self


class Expected(Rules):
    answer: Answer = None
    fields: Fields = Field(default_factory=dict)
    steps: dict[Name, StepExpected] = Field(default_factory=dict)
    actions: tuple[Action, ...] | None = None
    changes: dict[Pointer, JsonValue] | None = None
    removed: tuple[Pointer, ...] | None = None
    reply_contains: tuple[Phrase, ...] = ()
    handoff: StrictBool | None = None
    healthy: StrictBool = False
    """The end state is graded on its health, and `actions` are only the proof that it can be reached."""

    @model_validator(mode="after")
    def _check_health_stands_alone(self) -> Self:
        if self.healthy and not (self.changes is None and self.removed is None):
            raise ValueError("`healthy` takes any repair, so it cannot go with `changes` or `removed`")
        return self

    @model_validator(mode="after")
    def _check_paths_are_apart(self) -> Self:
        """Otherwise the order of the keys in `changes` would decide what is expected."""
        if self.changes or self.removed:
            paths = sorted(keys_of(pointer) for pointer in (*(self.changes or ()), *(self.removed or ())))
            for outer, inner in pairwise(paths):
                if inner[: len(outer)] == outer:
                    raise ValueError(f"the paths {pointer_to(outer)!r} and {pointer_to(inner)!r} overlap")
        return self

    @property
    def fixes_state(self) -> bool:
        """Whether the whole end state is known, so that any other change is a failure."""
        stated = not (self.actions is None and self.changes is None and self.removed is None)
        return stated and not self.healthy

    @property
    def can_fail(self) -> bool:
        stated = self.answer is not None or self.handoff is not None or bool(self.reply_contains)
        return (
            stated or bool(self.fields or self.steps or self.healthy) or self.fixes_state or super().can_fail
        )

    def forms(self) -> Iterator[tuple[str | None, Fields]]:
        """The expected fields of the pipeline's output, under None, and of each step's."""
        if self.fields:
            yield None, self.fields
        yield from ((name, step.fields) for name, step in self.steps.items() if step.fields)

    def all_graders(self) -> Iterator[GraderSpec]:
        """Those listed under a step have it as their `step`."""
        yield from self.graders
        for name, step in self.steps.items():
            yield from (grader.model_copy(update={"step": name}) for grader in step.graders)

    def plus(self, rules: Rules) -> Self:
        """With a test set's rules added to the case's own."""
        added = {name: getattr(self, name) + shared for name, shared in vars(rules).items() if shared}
        return self.model_copy(update=added) if added else self


class LikelyWrong(Input):
    """The likeliest plausible wrong result, which the case's graders ought to fail. No trial sees it."""

    output: JsonValue = None
    """The pipeline's output, or an agent's last reply."""
    changes: dict[Pointer, JsonValue] = Field(default_factory=dict)
    removed: tuple[Pointer, ...] = ()
    why: str = Field(default="", max_length=2000)


class Case(Input):
    id: CaseId
    input: JsonValue = None
    customer: Text | None = None
    last_turn: StrictBool = Field(default=True, exclude_if=bool)
    """Whether the agent gets a turn on a message that the customer ends the conversation with."""
    attachments: tuple[Text, ...] = Field(default=(), max_length=MAX_ATTACHMENTS)
    """Images and PDFs among the test set's files."""
    source_text: Text | None = None
    """What the attachments say, for the graders alone."""
    setup: tuple[Edit, ...] = ()
    """How its starting state differs from the environment's."""
    expected: Expected
    likely_wrong: LikelyWrong | None = None
    tags: tuple[Tag, ...] = Field(default=(), max_length=MAX_TAGS_PER_CASE)
    origin: Literal["real", "synthetic"] = "real"
    holdout: StrictBool = False
    metadata: dict[str, JsonValue] = Field(default_factory=dict)

    @field_validator("input")
    @classmethod
    def _check_input(cls, value: JsonValue) -> JsonValue:
        if isinstance(value, int | float):
            raise ValueError("must be text, an object or a list of chat messages")
        if value is not None and not (value.strip() if isinstance(value, str) else value):
            raise ValueError("is empty")
        if isinstance(value, list):
            _check_messages(value)
        return value

    @field_validator("tags")
    @classmethod
    def _count_each_tag_once(cls, tags: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(tags))

    @model_validator(mode="after")
    def _check_something_is_asked(self) -> Self:
        if self.input is None and self.customer is None and not self.attachments:
            raise ValueError("a case needs an `input`, a `customer` or `attachments`")
        return self


class EnvironmentSettings(Input):
    ends_conversation: tuple[Text, ...] = ()
    handoffs: tuple[Text, ...] | None = None
    """The tools that hand over to a person. Left out, those that end the conversation."""
    own_tools: tuple[Text, ...] | None = Field(default=None, exclude_if=lambda names: names is None)
    """Those that the agent brings along. With these, even none, a test set needs no tools.py."""

    @property
    def handoff_tools(self) -> tuple[str, ...]:
        return self.ends_conversation if self.handoffs is None else self.handoffs


class Manifest(Input):
    name: Annotated[Name, BeforeValidator(integer_as_text)] | None = None
    description: str = Field(default="", max_length=10_000)
    environment: EnvironmentSettings = EnvironmentSettings()
    grading: Rules = Rules()
    fields: dict[Tag, FieldType] = Field(default_factory=dict)
    date_order: DateOrder | None = None
    image: ImageName | None = None
    now: Annotated[str, AfterValidator(_check_time)] | None = None
    """The current time, for the tools and the agent."""

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_keys(cls, value: Any) -> Any:
        """YAML gives null for a key whose lines are all commented out."""
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item is not None or key not in cls.model_fields}


def _check_messages(messages: list[JsonValue]) -> None:
    roles = []
    for number, message in enumerate(messages, start=1):
        if not isinstance(message, dict) or message.keys() != {"role", "content"}:
            raise ValueError(f"message {number} must have the keys `role` and `content`, and no others")
        if message["role"] not in ("system", "user", "assistant"):
            raise ValueError(f"the role of message {number} must be system, user or assistant")
        if not isinstance(message["content"], str) or not message["content"].strip():
            raise ValueError(f"the content of message {number} must be text, and not empty")
        roles.append(message["role"])
    if "user" not in roles:
        raise ValueError("no message has the role user")
