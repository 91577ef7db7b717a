"""The formats that hold an input and a reference: Inspect, OpenAI evals, Langfuse and LangSmith."""

from string import ascii_uppercase
from typing import Any

from pydantic import AliasChoices, Field

from orchestrator.importing.drafts import Draft, Foreign, LeftOutError, Record, Setting
from orchestrator.importing.values import as_input, expect_output, expect_reference, keep_metadata


class _Item(Foreign):
    id: str | None = None
    metadata: Any = None

    def begin(self, draft: Draft, given: Any, **metadata: Any) -> None:
        draft.case |= {"id": self.id, "input": as_input(given, draft)}
        keep_metadata(draft, self.metadata, **(self.others | metadata))


class _InspectSample(_Item):
    input: Any
    target: Any = None
    choices: list[str] | None = Field(default=None, max_length=len(ascii_uppercase))
    sandbox: Any = None
    files: Any = None
    setup: Any = None


class _OpenAiSample(_Item):
    input: Any
    ideal: Any = None


class _LangfuseItem(_Item):
    input: Any
    expected: Any = Field(default=None, validation_alias=AliasChoices("expectedOutput", "expected_output"))
    status: str | None = None


class _LangSmithExample(_Item):
    inputs: Any
    outputs: Any = None
    attachments: Any = Field(default=None, validation_alias=AliasChoices("attachments", "attachment_urls"))


def inspect(draft: Draft, record: Record, setting: Setting) -> None:
    sample = _InspectSample.model_validate(record)
    sample.begin(draft, sample.input)
    draft.dropped += (
        f"`{key}`: a case has no sandbox of its own"
        for key in ("sandbox", "files", "setup")
        if record.get(key)
    )
    if not sample.choices:
        expect_reference(draft, sample.target, setting)
        return
    letters = ascii_uppercase[: len(sample.choices)]
    targets = sample.target if isinstance(sample.target, list) else [sample.target]
    if len(targets) != 1 or str(targets[0]).upper() not in list(letters):
        raise LeftOutError("it has `choices`, and its target is not the letter of exactly one")
    options = "\n".join(f"{letter}) {choice}" for letter, choice in zip(letters, sample.choices, strict=True))
    question = f"\n\n{options}\n\nAnswer with the letter alone."
    match draft.case["input"]:
        case str():
            draft.case["input"] += question
        case [*_, {"content": str()} as last]:
            last["content"] += question
        case _:
            raise LeftOutError("it has `choices`, and its input is neither text nor messages")
    setting.assume(
        "`choices` are added to the input by letter, and the output must be the letter", draft.line
    )
    draft.put(("expected", "answer"), str(targets[0]).upper())


def openai_evals(draft: Draft, record: Record, setting: Setting) -> None:
    sample = _OpenAiSample.model_validate(record)
    sample.begin(draft, sample.input)
    expect_reference(draft, sample.ideal, setting)


def langfuse(draft: Draft, record: Record, setting: Setting) -> None:
    item = _LangfuseItem.model_validate(record)
    item.begin(draft, item.input)
    if (item.status or "").upper() == "ARCHIVED":
        raise LeftOutError("it is archived")
    expect_output(draft, item.expected, setting)


def langsmith(draft: Draft, record: Record, setting: Setting) -> None:
    example = _LangSmithExample.model_validate(record)
    example.begin(draft, example.inputs)
    if example.attachments:
        raise LeftOutError("its attachments are not in the file")
    if isinstance(splits := draft.case["metadata"].get("dataset_split"), list):
        draft.case["tags"] = splits
    expect_output(draft, example.outputs, setting)
