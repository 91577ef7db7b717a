"""What a caller asks for, to learn whether a suite discriminates."""

from typing import Annotated

from pydantic import AfterValidator, Field

from orchestrator.jobs.spec import JobSpec
from orchestrator.shapes import Input

ONE_SENTENCE = "You are a customer service agent; help the customer."


def _check_instruction(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError("must be one line of text")
    if any(mark in text for mark in ("{{", "{%", "{#")):
        raise ValueError("must be plain words, not a template")
    return text


class DiscriminationSpec(Input):
    job: JobSpec
    """Its `budget_usd` is for both jobs together."""
    instruction: Annotated[str, Field(max_length=500), AfterValidator(_check_instruction)] = ONE_SENTENCE
    """What the agent is told in place of its policy."""
