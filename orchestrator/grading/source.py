"""What a pipeline was given to work from, as the text in which values and quotes are looked for."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import JsonValue

from orchestrator.testsets.attachments import Attached
from orchestrator.testsets.cases import Case
from orchestrator.testsets.pointers import members
from orchestrator.trials.record import Record, Speech, seen_by_agent


@dataclass(frozen=True, slots=True)
class Source:
    text: str = ""
    complete: bool = True
    """False when an attachment says things that are not in `text`, so that absence proves nothing."""
    as_sent: str = ""
    """An input that is an object, as the JSON that a model reads and may quote."""


def source_of(case: Case, attached: Attached, record: Record | None = None) -> Source:
    """With a record, what the customer said and the tools returned count too."""
    given = case.input
    if isinstance(given, list):
        given = [message["content"] for message in given if isinstance(message, dict)]
    parts = [*texts(given), case.source_text or attached.text]
    if record is None or case.customer is None:
        parts.append(case.customer or "")
    for turn in seen_by_agent(record.turns) if record else ():
        if not isinstance(turn, Speech):
            parts.append(turn.result)
        elif turn.role == "customer" and turn.text not in parts:
            parts.append(turn.text)
    as_sent = json.dumps(case.input, ensure_ascii=False) if record and isinstance(case.input, dict) else ""
    return Source("\n".join(filter(None, parts)), attached.readable or case.source_text is not None, as_sent)


def source_document(case: Case, attached: Attached, record: Record) -> dict[str, JsonValue]:
    """The same with its keys and roles, for a judge."""
    heard: list[JsonValue] = [
        {"customer": turn.text} if isinstance(turn, Speech) else {"tool": turn.name, "result": turn.result}
        for turn in seen_by_agent(record.turns)
        if turn.role == "tool" or (turn.role == "customer" and case.customer is not None)
    ]
    parts: dict[str, JsonValue] = {"input": case.input, "attached": case.source_text or attached.text}
    return {name: part for name, part in (parts | {"heard": heard}).items() if part}


def texts(value: JsonValue) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in members(value).values():
            yield from texts(member)
    elif value is not None:
        yield str(value)
