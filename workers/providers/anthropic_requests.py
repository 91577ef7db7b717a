"""A request, as Anthropic's Messages API takes it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from orchestrator.calls.messages import Message, Options, Request, Tool, ToolCall
from orchestrator.providers.model_settings import ModelSettings
from workers.providers import files, replies
from workers.providers.preserved_thinking import BLOCKS, Prefix, instruction_before
from workers.providers.provider import Call
from workers.providers.schemas import for_anthropic

EMPTY = "(empty)"
THINKING = ("thinking", "redacted_thinking")

_NOT_IN_AN_ID = re.compile(r"[^A-Za-z0-9_-]")

Block = dict[str, Any]


@dataclass(frozen=True)
class Outgoing:
    body: dict[str, object]
    prefix: Prefix
    instruction: str
    """What was added to the last turn."""


def outgoing(call: Call, kind: str, *, binds_thinking: bool) -> Outgoing:
    """For a model that binds its thinking, nothing that comes later may change the system prompt."""
    request, settings, messages = call.request, call.settings, call.request.messages
    leading = next((at for at, message in enumerate(messages) if message.role != "system"), len(messages))
    if binds_thinking:
        texts, spoken = [message.content for message in messages[:leading]], list(messages[leading:])
    else:
        texts = [*(message.content for message in messages if message.role == "system"), call.instruction]
        spoken = [message for message in messages if message.role != "system"]
    system = "\n\n".join(text for text in texts if text.strip())
    tools = [_tool(tool) for tool in request.tools]
    prefix, instruction = Prefix(system, tools), call.instruction if binds_thinking else ""
    # The clouds are not known to take a system message among the turns.
    has_system_turns = call.traits.binds_thinking and kind == "anthropic"
    turns = _turns(
        spoken, instruction, prefix, binds_thinking=binds_thinking, has_system_turns=has_system_turns
    )
    body: dict[str, object] = {
        "model": settings.name,
        "max_tokens": call.max_tokens,
        "stream": True,
        "system": system or None,
        "messages": turns,
        "tools": tools or None,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "stop_sequences": settings.stop or None,
        "output_config": _output_config(request, settings) or None,
    }
    if tools:
        body["tool_choice"] = _tool_choice(request.options, settings.parallel_tool_calls)
    if isinstance(settings.thinking, int):
        body["thinking"] = {"type": "enabled", "budget_tokens": settings.thinking}
    elif settings.thinking == "disabled" and "between_tools" in call.traits.thinking:
        body["thinking"] = {"type": "between_tools"}
    elif settings.thinking is not None:
        body["thinking"] = {"type": settings.thinking}
    if settings.cache is not None:
        # One entry grows with the conversation. The other ends at what all of a job's trials share.
        mark = {"type": "ephemeral", "ttl": settings.cache}
        if kind in ("bedrock", "vertex"):
            _mark_the_end(turns[-1], mark)
        else:
            body["cache_control"] = mark
        if system:
            body["system"] = [{"type": "text", "text": system, "cache_control": mark}]
        elif tools:
            tools[-1]["cache_control"] = mark
    return Outgoing({name: value for name, value in body.items() if value is not None}, prefix, instruction)


def _tool(tool: Tool) -> Block:
    """A tool whose schema has no strict form is sent as it is, and its own code checks the arguments."""
    plain = {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
    strict = for_anthropic(tool.parameters) if tool.strict else None
    return plain | {"input_schema": strict, "strict": True} if strict else plain


def _mark_the_end(turn: Block, mark: Block) -> None:
    """For the clouds that take a cache mark only on a block, and on none that is thinking."""
    if isinstance(turn["content"], str):
        turn["content"] = [_text(turn["content"])]
    if markable := [block for block in turn["content"] if block["type"] not in THINKING]:
        markable[-1]["cache_control"] = mark


def _tool_choice(options: Options, parallel: bool | None) -> Block | None:
    if options.tool_choice == "none":
        return {"type": "none"}
    choice: Block = {} if parallel is None else {"type": "auto", "disable_parallel_tool_use": not parallel}
    if options.forced_tool:
        return choice | {"type": "tool", "name": options.forced_tool}
    return choice | {"type": "any"} if options.tool_choice else choice or None


def _output_config(request: Request, settings: ModelSettings) -> dict[str, object]:
    config: dict[str, object] = {}
    if settings.reasoning_effort is not None:
        config["effort"] = settings.reasoning_effort
    if request.output_schema is not None:
        schema, named = dict(request.output_schema), request.options.output
        if named and named.description:
            schema.setdefault("description", named.description)
        config["format"] = {"type": "json_schema", "schema": schema}
    return config


def _turns(
    messages: Sequence[Message],
    instruction: str,
    prefix: Prefix,
    *,
    binds_thinking: bool,
    has_system_turns: bool,
) -> list[Block]:
    """Roles alternate, and no turn is blank. Each turn is added to `prefix`."""
    turns: list[Block] = []

    def add(*more: Block) -> None:
        for turn in more:
            turns.append(turn)
            prefix.add(turn)

    asked: list[Message] = []
    for is_reply, grouped in groupby(messages, lambda message: message.role == "assistant"):
        group = list(grouped)
        if not is_reply:
            asked = group
            continue
        if asked:
            add(*_asking(asked, instruction_before(group[0]), has_system_turns))
        asked = []
        if prefix.has_changed_for(group[0]) and (binds_thinking or not group[0].tool_calls):
            group[0] = group[0].model_copy(update={"native": None})
        blocks = [block for message in group for block in _blocks(message)]
        if not blocks or blocks[-1]["type"] in THINKING:
            blocks.append(_text(EMPTY))
        add(_turn("assistant", blocks))
    if asked or instruction or not turns:
        add(*_asking(asked, instruction, has_system_turns))
    return turns


def _asking(messages: Sequence[Message], instruction: str, has_system_turns: bool) -> list[Block]:
    """Tool results come first in their turn. A system turn can only follow a user's."""
    apart = [m for m in messages if m.role == "system"] if has_system_turns else []
    said = [block for m in messages if not (apart and m.role == "system") for block in _blocks(m)]
    said += [_text(instruction)] if instruction else []
    said.sort(key=lambda block: block["type"] != "tool_result")
    system = [block for message in apart for block in _blocks(message)]
    return [_turn("user", said or [_text(EMPTY)]), *([_turn("system", system)] if system else [])]


def _turn(role: str, blocks: list[Block]) -> Block:
    is_plain = len(blocks) == 1 and blocks[0]["type"] == "text"
    return {"role": role, "content": blocks[0]["text"] if is_plain else blocks}


def _blocks(message: Message) -> list[Block]:
    if message.role == "tool":
        result: Block = {"type": "tool_result", "tool_use_id": _id(message.tool_call_id or "")}
        if message.is_error:
            return [result | {"content": message.content.strip() or EMPTY, "is_error": True}]
        return [result | {"content": message.content} if message.content.strip() else result]
    native = (message.native or {}).get(BLOCKS)
    if message.role == "assistant" and isinstance(native, list):
        return _as_written(native, message.tool_calls)
    text = [_text(message.content)] if message.content.strip() else []
    return [*map(files.anthropic_block, message.attachments), *text, *map(_tool_use, message.tool_calls)]


def _as_written(native: Sequence[Any], calls: Sequence[ToolCall]) -> list[Block]:
    """Thinking is signed, so it goes back in its place among the text and the calls.

    These blocks come through a sandbox. Any other kind, or a cache mark, could cost more than was reserved.
    """
    unplaced = iter(calls)
    blocks: list[Block] = []
    for block in native:
        match block:
            case {"type": kind} if kind in THINKING:
                blocks.append({name: value for name, value in block.items() if name != "cache_control"})
            case {"type": "text", "text": str(text)} if text.strip():
                blocks.append(_text(text))
            case {"type": "tool_use"} if call := next(unplaced, None):
                blocks.append(_tool_use(call))
    return blocks + [_tool_use(call) for call in unplaced]


def _text(text: str) -> Block:
    return {"type": "text", "text": text}


def _tool_use(call: ToolCall) -> Block:
    arguments = replies.arguments_object(call.arguments)
    if arguments is None:
        arguments = replies.wrapped_arguments(call.arguments)
    return {"type": "tool_use", "id": _id(call.id), "name": call.name or "unnamed", "input": arguments}


def _id(call_id: str) -> str:
    return _NOT_IN_AN_ID.sub(lambda found: f"_{ord(found[0]):x}", call_id)
