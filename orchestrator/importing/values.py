"""Inputs and reference answers, in the shapes that other tools allow them."""

from typing import Any

from orchestrator.importing.drafts import Draft, LeftOutError, Record, Setting
from orchestrator.importing.headers import ANSWER_NAMES, LIKELY_ANSWERS
from orchestrator.text import dump_json

_ROLES = {"human": "user", "ai": "assistant", "developer": "system"}
_BOOKKEEPING = ("role", "type", "content", "id", "source")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dump_json(value)


def as_input(value: Any, draft: Draft) -> Any:
    if isinstance(value, dict) and value.keys() == {"messages"}:
        value = value["messages"]
    if value is None or isinstance(value, str | dict):
        return value
    if not (isinstance(value, list) and all(isinstance(one, dict) and "content" in one for one in value)):
        return as_text(value)
    messages = [_message(one, draft) for one in value]
    if messages and all(message["role"] == "system" for message in messages):
        draft.dropped.append(
            "the role of the last message: a model needs a user's message, so it is sent as one"
        )
        messages[-1]["role"] = "user"
    return messages


def expect_answer(draft: Draft, answer: Any, setting: Setting) -> None:
    """A list holds the accepted answers."""
    accepted = answer if isinstance(answer, list) else [answer]
    if answer is None or all(one == "" for one in accepted):
        return
    if setting.options.match == "contains":
        draft.grade_by({"type": "contains", "value": [*map(as_text, accepted)], "match": "any"})
    elif setting.options.match == "judge":
        references = "\nor with this one:\n".join(map(as_text, accepted))
        condition = f"The output agrees in substance with this reference answer:\n{references}"
        draft.grade_by({"type": "judge", "condition": condition})
    else:
        draft.put(("expected", "answer"), answer)


def expect_reference(draft: Draft, answer: Any, setting: Setting) -> None:
    """For the tools that keep how an answer is scored in code, apart from the cases."""
    if setting.options.match is None and answer is not None:
        setting.assume(
            "the file does not say how answers are scored, so the whole output must be the answer, "
            "apart from case and spacing; the option `match` also takes `contains` and `judge`",
            draft.line,
        )
    expect_answer(draft, answer, setting)


def expect_output(draft: Draft, output: Any, setting: Setting) -> None:
    """One expected output of any shape, so a list is one answer and an object is a form."""
    if isinstance(output, dict) and len(output) == 1 and {*output} <= {*ANSWER_NAMES, *LIKELY_ANSWERS}:
        [output] = output.values()
    if (
        isinstance(output, dict)
        and output.get("role") == "assistant"
        and output.keys() == {"role", "content"}
    ):
        output = output["content"]
    if isinstance(output, dict) and setting.options.match is None:
        setting.assume(
            "an expected object is graded field by field; `match: equal` compares it whole", draft.line
        )
        draft.put(("expected", "fields"), output)
    else:
        expect_reference(draft, [output] if isinstance(output, list) else output, setting)


def keep_metadata(draft: Draft, metadata: Any, **more: Any) -> None:
    kept = metadata if isinstance(metadata, dict) else {"metadata": metadata} if metadata is not None else {}
    draft.put(("metadata",), {name: value for name, value in more.items() if value is not None} | kept)


def _message(message: Record, draft: Draft) -> Record:
    role, content = str(message.get("role") or message.get("type")), message["content"]
    if role in ("tool", "function") or message.get("tool_calls"):
        raise LeftOutError("its messages hold tool calls, which an input cannot")
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, dict) else part for part in content]
        if not all(isinstance(part, str) for part in parts):
            raise LeftOutError("a message holds more than text; send images and PDFs as `attachments`")
        content = "\n".join(map(str, parts))
    draft.dropped += (f"a message's {key!r}" for key in message if key not in _BOOKKEEPING and message[key])
    return {"role": _ROLES.get(role, role), "content": content}
