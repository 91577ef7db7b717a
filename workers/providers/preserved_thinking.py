"""Keeping what comes before a thinking block as it was, which newer Claude models demand.

A reply's thinking is marked with a digest of the request that it answered. When a program has changed its
prompt since, the thinking that the gateway puts back for it no longer holds, and is left out.
"""

from pydantic import JsonValue

from orchestrator.calls.messages import Message
from orchestrator.text import digest

BLOCKS = "anthropic"
_PREFIX = "anthropic_prefix"
_INSTRUCTION = "anthropic_instruction"


class Prefix:
    """The digest of a request's system prompt, its tools, and its turns so far."""

    def __init__(self, system: str, tools: object) -> None:
        self._digest = digest([system, tools], ordered=True)

    def add(self, turn: object) -> None:
        self._digest = digest([self._digest, turn], ordered=True)

    def has_changed_for(self, reply: Message) -> bool:
        """Thinking that a program sends back itself has no mark, and is the program's to keep valid."""
        return (reply.native or {}).get(_PREFIX, self._digest) != self._digest

    def marked(self, blocks: JsonValue, instruction: str) -> dict[str, JsonValue]:
        """`instruction` was added to the last turn, and must stay there for as long as this thinking does."""
        return {BLOCKS: blocks, _PREFIX: self._digest} | ({_INSTRUCTION: instruction} if instruction else {})


def instruction_before(reply: Message) -> str:
    instruction = (reply.native or {}).get(_INSTRUCTION)
    return instruction if isinstance(instruction, str) else ""
